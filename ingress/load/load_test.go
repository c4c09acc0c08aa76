package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/ingress"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/internal/format/csv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

const chunk = 32 << 10 // rows, where they are short; CSV may add most of a block

func newLoader(t *testing.T, tables ...storage.TableConfig) (*Loader, *storage.Table) {
	if len(tables) == 0 {
		tables = []storage.TableConfig{{Name: "t"}}
	}
	store := storagetest.Open(t, tables...)
	return New(&ingress.Pipeline{Store: store}, t.TempDir()), store.Table(tables[0].Name)
}

func (l *Loader) text(ctx context.Context, name, content string, r Request) (Progress, error) {
	return l.Stream(ctx, name, int64(len(content)), strings.NewReader(content), r)
}

func counting(rows int) string {
	text := []byte("n\n")
	for i := range rows {
		text = fmt.Appendf(text, "%d\n", i)
	}
	return string(text)
}

func count(table *storage.Table) int64 { return table.Snapshot().To - table.Snapshot().From }

func TestAnInterruptedLoadResumesWithoutDoublingARow(t *testing.T) {
	l, a := newLoader(t, storage.TableConfig{Name: "a"}, storage.TableConfig{Name: "b"})
	const total = 2 * chunk
	file := counting(total)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := l.text(ctx, "f", file, Request{Tables: []string{"a"}, Report: func(p Progress) {
		if p.Stored > 0 {
			cancel()
		}
	}})
	require.ErrorIs(t, err, context.Canceled)
	require.InDelta(t, chunk, count(a), chunk/4)

	p, err := l.text(t.Context(), "f", file, Request{Tables: []string{"a", "b"}})
	require.NoError(t, err)
	require.Equal(t, Progress{Rows: total, Stored: total, Run: ingress.Result{Rows: total}}, p)
	for _, table := range l.store.Tables() {
		rows := storagetest.Rows(t, table)
		require.Len(t, rows, total)
		for i, row := range rows {
			if row["n"] != int64(i) {
				t.Fatalf("row %d of %s is %v", i, table.Name(), row)
			}
		}
	}
}

func TestWhatMakesAnotherLoad(t *testing.T) {
	l, table := newLoader(t)
	load := func(name, content string, again bool, want int64) bool {
		t.Helper()
		p, err := l.text(t.Context(), name, content, Request{Again: again})
		require.NoError(t, err)
		require.Equal(t, want, count(table))
		return p.AlreadyLoaded
	}
	require.False(t, load("f", "n\n1\n", false, 1))
	require.True(t, load("f", "n\n1\n", false, 1))
	require.False(t, load("f", "n\n1\n", true, 2))
	require.True(t, load("f", "n\n1\n", false, 2))
	require.False(t, load("f", "n\n2\n", false, 3))
	require.False(t, load("g", "n\n1\n", false, 4))
	require.False(t, load("empty", "n\n", false, 4))
	require.NoError(t, table.Truncate(true))
	require.False(t, load("f", "n\n1\n", false, 1))
	left, err := os.ReadDir(l.dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestARefusedFileStoresNothing(t *testing.T) {
	l, table := newLoader(t, storage.TableConfig{Name: "t", MaxColumns: 1})
	storagetest.Add(t, l.store, "t", column.Row{"n": int64(1)})
	for content, cause := range map[string]string{
		counting(chunk) + "x\n":                      `table "t": column "n__string", data row 32769: a new column is over`,
		counting(chunk) + "1,2\n":                    "CSV line 32770",
		strings.Repeat(`{"n":1}`, chunk+1) + `{"n":`: "ends too early",
		"day\n03/04/2024\n":                          "--dates",
	} {
		_, err := l.text(t.Context(), "f", content, Request{File: format.Options{CSV: csv.Options{Strict: true, Syntax: csv.Flags}}})
		require.ErrorContains(t, err, cause)
		require.Equal(t, codes.InvalidArgument, ingress.Code(err))
	}
	_, err := l.Stream(t.Context(), "f", 100, strings.NewReader("n\n1\n"), Request{})
	require.ErrorContains(t, err, "announced with 100 bytes")
	_, err = l.Stream(t.Context(), "f", 1<<62, nil, Request{})
	require.ErrorIs(t, err, storage.ErrDiskFull)
	for _, tables := range [][]string{{"t"}, nil} {
		unread := iotest.ErrReader(errors.New("the file was read"))
		_, err = l.Stream(t.Context(), "f", 1, unread, Request{Tables: tables, Allow: func(string) error { return errors.New("no") }})
		require.Equal(t, codes.PermissionDenied, ingress.Code(err))
	}
	require.EqualValues(t, 1, count(table))
	require.Equal(t, column.Schema{{Name: "n", Type: column.Int64}}, table.Schema())
}

func TestAJSONFileFollowsTheRulesOfARequest(t *testing.T) {
	l, table := newLoader(t)
	file := `{"id":1,"x":2,"mixed":true}` + strings.Repeat("{}", chunk) + `{"id":98765432109876543211,"x":0.5,"late":1}{"late":"a","mixed":[]}`
	_, err := l.text(t.Context(), "f", file, Request{})
	require.NoError(t, err)
	rows := storagetest.Rows(t, table)
	require.Equal(t, column.Row{"id": int64(1), "x": 2.0, "mixed": true}, rows[0])
	require.Equal(t, []column.Row{
		{"id__string": "98765432109876543211", "x": 0.5, "late": int64(1)}, {"late__string": "a", "mixed__json": json.RawMessage("[]")},
	}, rows[chunk+1:])
}

func TestAColumnThatAppearsDuringTheCheckIsHeeded(t *testing.T) {
	l, table := newLoader(t)
	asked := 0
	_, err := l.text(t.Context(), "f", "price\n1.50\n", Request{Allow: func(string) error {
		if asked++; asked == 2 { // the first comes before the check
			storagetest.Add(t, l.store, "t", column.Row{"price": "free"})
		}
		return nil
	}})
	require.NoError(t, err)
	require.Equal(t, []column.Row{{"price": "free"}, {"price": "1.50"}}, storagetest.Rows(t, table))
}

func TestOneFileSentManyTimesAtOnceIsStoredOnce(t *testing.T) {
	l, table := newLoader(t)
	var loads sync.WaitGroup
	for range 8 {
		loads.Go(func() {
			if _, err := l.text(t.Context(), "f", counting(100), Request{}); err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	require.EqualValues(t, 100, count(table))
}

func TestRowsAreRoutedByHashColumn(t *testing.T) {
	l, a := newLoader(t, storage.TableConfig{Name: "a", HashBy: "x"},
		storage.TableConfig{Name: "b", HashBy: "y", Static: column.Schema{{Name: "y", Type: column.Int64}}})
	_, err := l.text(t.Context(), "f", `{"x":1}{"y":2}{"x":3}{"y":"four"}`, Request{})
	require.ErrorContains(t, err, `table "b": column "y", data row 4`)
	p, err := l.text(t.Context(), "f", `{"x":1}{"y":2,"z":3}`, Request{})
	require.NoError(t, err)
	require.Contains(t, p.Notes[0], "1 values were left out")
	require.Equal(t, []column.Row{{"x": int64(1)}}, storagetest.Rows(t, a))
	require.Equal(t, []column.Row{{"y": int64(2)}}, storagetest.Rows(t, l.store.Table("b")))
}

func TestURLsAreReadOnlyUnderAllowedPrefixes(t *testing.T) {
	dir := t.TempDir()
	for _, folder := range []string{"in", "inner"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, folder), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, folder, "f.csv"), []byte("from\n"+folder+"\n"), 0o600))
	}
	require.NoError(t, os.Symlink("../inner/f.csv", filepath.Join(dir, "in", "link.csv")))
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.Handle("/in/moved.csv", http.RedirectHandler("/inner/f.csv", http.StatusFound))
	web := httptest.NewServer(mux)
	defer web.Close()

	l, table := newLoader(t)
	s, local := &Service{Loader: l, Fetch: &fetch.Client{}}, "file://"+dir
	code := func(url string) codes.Code { return ingress.Code(s.LoadURL(t.Context(), url, nil, nil)) }
	require.Equal(t, codes.PermissionDenied, code(local+"/in/f.csv"), "none is allowed by default")
	var err error
	s.AllowURLs, err = fetch.NewAllowList([]string{local + "/in", web.URL + "/in"})
	require.NoError(t, err)
	for _, url := range []string{
		local + "/inner/f.csv", local + "/in/../inner/f.csv", local + "/in/link.csv",
		web.URL + "/inner/f.csv", web.URL + "/in/%2e%2e/inner/f.csv", web.URL + "/in/moved.csv",
	} {
		require.Contains(t, []codes.Code{codes.PermissionDenied, codes.InvalidArgument}, code(url), url)
	}
	require.Equal(t, codes.NotFound, code(local+"/in/missing.csv"))
	for range 2 {
		require.Equal(t, codes.OK, code(local+"/in/f.csv"))
		require.Equal(t, codes.OK, code(web.URL+"/in/f.csv"))
	}
	require.Equal(t, []column.Row{{"from": "in"}, {"from": "in"}}, storagetest.Rows(t, table))
}
