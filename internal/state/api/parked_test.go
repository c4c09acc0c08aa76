package api

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/state"
	"github.com/hotfootdb/hotfoot/internal/state/document"
	"github.com/hotfootdb/hotfoot/internal/state/kv"
	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/storagetest"
)

func TestAParkedEventIsShownOnlyToThoseWhoMayReadIt(t *testing.T) {
	events := storagetest.Open(t, storage.TableConfig{Name: "orders", Cursors: []string{state.CursorName("spend")}})
	store, err := kv.OpenPebble(events.FS(), "/data/state", slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	sum, err := document.ParseTemplate([]byte(`{"$increment":{"total":"amount"}}`))
	require.NoError(t, err)
	engine, err := state.New(t.Context(), state.Options{
		Events: events, Store: store, Tables: []state.TableConfig{{Name: "spend", From: "orders", Key: document.NewKey("user"), Mutate: sum}},
	})
	require.NoError(t, err)
	stopped := make(chan struct{})
	go func() { engine.Run(t.Context()); close(stopped) }()
	t.Cleanup(func() { <-stopped; require.NoError(t, store.Close()) })
	storagetest.Add(t, events, "orders", column.Row{"user": "ana", "amount": "much", "street": "Elm Row"})
	require.Eventually(t, func() bool { return engine.Tables()[0].Status().Parked == 1 }, time.Minute, 10*time.Millisecond)

	list := func(also string) string {
		service, mux := &Service{Engine: engine, Allow: func(_ context.Context, _, table string) error {
			if table != "spend" && table != also {
				return errors.New("denied")
			}
			return nil
		}}, http.NewServeMux()
		for _, route := range service.Routes() {
			mux.HandleFunc(route.Pattern, route.Handler)
		}
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/parked/spend", nil))
		require.Contains(t, w.Body.String(), `"key":"ana"`)
		return w.Body.String()
	}
	require.NotContains(t, list("other"), "Elm Row")
	require.Contains(t, list("orders"), "Elm Row")
	require.Contains(t, list(config.ParkedTable), "Elm Row")
}
