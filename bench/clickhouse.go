package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

const (
	// chdbVersion is of the npm package in which ClickHouse's makers publish its engine. chdb 3.4.0 uses it.
	chdbVersion = "26.7.3-stable.1"
	// largeInsert is the rows in an insert with which ClickHouse is at its best.
	largeInsert = 100_000
	durable     = " SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
)

// clickHouse is ClickHouse's engine in a process of its own, so that its CPU and memory can be read.
type clickHouse struct {
	*testenv.Process
	url string
}

func (r *run) startClickHouse(dir string) *clickHouse {
	name := "@chdb/lib-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + "-gnu"
	library, port := filepath.Join(testenv.NPM(r, name+"@"+chdbVersion), "..", name, "libchdb.so"), testenv.FreePort(r)
	cmd := exec.Command("python3", filepath.Join(testenv.Root(), "bench", "clickhouse.py"), library, dir, strconv.Itoa(port))
	c := &clickHouse{Process: testenv.Start(r, cmd), url: "http://" + testenv.Addr(port) + "/"}
	c.AwaitPort(r, port)
	return c
}

// post runs a statement, with the rows of an insert if it is one. It returns the result, and the seconds in the engine.
func (c *clickHouse) post(statement string, body []byte) (rows [][]any, seconds float64, err error) {
	resp, err := httpClient.Post(c.url+url.PathEscape(statement), "application/octet-stream", bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(resp.Body) // it only explains the status
		return nil, 0, fmt.Errorf("ClickHouse: %.200s: %s", statement, message)
	}
	for lines := json.NewDecoder(resp.Body); lines.More(); {
		rows = append(rows, nil)
		if err := lines.Decode(&rows[len(rows)-1]); err != nil {
			return nil, 0, err
		}
	}
	seconds, err = strconv.ParseFloat(resp.Header.Get("Seconds"), 64)
	return rows, seconds, err
}

func (c *clickHouse) exec(r *run, statement string) [][]any {
	rows, _, err := c.post(statement, nil)
	r.must(err)
	return rows
}

func (c *clickHouse) number(r *run, query string) int { return int(c.exec(r, query)[0][0].(float64)) }

func (c *clickHouse) insert(d *dataset, rowBinary []byte) error {
	_, _, err := c.post("INSERT INTO "+d.table+" FORMAT RowBinary", rowBinary)
	return err
}

// settle waits until ClickHouse has no merge left to do, and returns its CPU seconds.
func (c *clickHouse) settle(r *run) float64 {
	c.Until(r, "its merges have ended", func() bool {
		r.settle(c.Process)
		return c.number(r, "SELECT count() FROM system.merges") == 0
	})
	return r.cpu(c.Process)
}

var clickHouseTypes = map[column.Type]string{
	column.String: "String", column.JSON: "String", column.Int32: "Int32", column.Int64: "Int64", column.Float64: "Float64", column.Bool: "Bool",
}

// createTable returns the statement that makes a data set's table in ClickHouse.
func (d *dataset) createTable() string {
	var columns []string
	for _, f := range d.schema {
		t := clickHouseTypes[f.Type]
		if d.nullable.MatchString(f.Name) {
			t = "Nullable(" + t + ")"
		}
		if d.fewValues.MatchString(f.Name) {
			t = "LowCardinality(" + t + ")"
		}
		columns = append(columns, f.Name+" "+t)
	}
	return fmt.Sprintf("CREATE TABLE %s (%s) ENGINE = MergeTree ORDER BY (%s, time)", d.table, strings.Join(columns, ", "), d.hashBy)
}

// inserts encodes batches as ClickHouse's inserts of that many rows.
func (d *dataset) inserts(batches []*column.Batch, rows int) [][]byte {
	groups := slices.Collect(slices.Chunk(batches, rows/bulkRows))
	return encodeAll(len(groups), func(i int, _ *rand.Rand) (body []byte) {
		for _, b := range groups[i] {
			body = d.appendRowBinary(body, b)
		}
		return body
	})
}

func (d *dataset) appendRowBinary(dst []byte, b *column.Batch) []byte {
	nullable := make([]bool, len(b.Columns))
	for i := range b.Columns {
		nullable[i] = d.nullable.MatchString(b.Columns[i].Name)
	}
	for row := range b.Rows {
		for i := range b.Columns {
			c := &b.Columns[i]
			if c.IsNull(row) {
				dst = append(dst, 1)
				continue
			} else if nullable[i] {
				dst = append(dst, 0)
			}
			switch c.Type {
			case column.String, column.JSON:
				dst = append(binary.AppendUvarint(dst, uint64(len(c.Bytes(row)))), c.Bytes(row)...)
			case column.Float64:
				dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(c.Floats[row]))
			case column.Int32:
				dst = binary.LittleEndian.AppendUint32(dst, uint32(c.Ints[row]))
			case column.Bool:
				dst = append(dst, byte(c.Ints[row]))
			default:
				dst = binary.LittleEndian.AppendUint64(dst, uint64(c.Ints[row]))
			}
		}
	}
	return dst
}

// measureClickHouse ingests some batches of the clickstream, into a table with some settings.
func (r *run) measureClickHouse(system string, batches []*column.Batch, rowsPerInsert int, settings string) {
	bodies := clicks.inserts(batches, rowsPerInsert)
	r.fillClickHouse(system, clicks, settings, len(batches)*bulkRows, len(bodies), func(c *clickHouse, i int) error { return c.insert(clicks, bodies[i]) })
}

// fillClickHouse measures some inserts into a new table, which must then have that many events.
func (r *run) fillClickHouse(system string, d *dataset, settings string, events, inserts int, insert func(c *clickHouse, i int) error) *clickHouse {
	c := r.startClickHouse(r.TempDir())
	c.exec(r, d.createTable()+settings)
	idle := r.cpu(c.Process)
	seconds, err := drive(inserts, bulkConnections, func(_, i int) error { return insert(c, i) })
	r.must(err)
	r.record(eventsPerSecond, system, float64(events)/seconds)
	r.record(cpuPerMillion, system, (c.settle(r)-idle)/float64(events)*1e6)
	r.record(peakMemory, system, r.peakMiB(c.Process))
	r.expect("rows in ClickHouse", c.number(r, "SELECT count() FROM eventlog"), events)
	r.record(diskPerEvent, system, float64(c.number(r, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active"))/float64(events))
	return c
}
