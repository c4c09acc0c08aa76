package main

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/test/testenv"
)

// measureFlight sends the clickstream in record batches of the bulk size, a stream per connection.
func measureFlight(r *run) {
	records := r.arrowRecords()
	n := testenv.StartNode(r, "")
	idle := r.cpu(n.Process)
	clients := make([]*flightsql.Client, bulkConnections)
	for i := range clients {
		clients[i] = r.flight(n)
	}
	seconds, err := drive(len(clients), len(clients), func(_, i int) error {
		return flightIngest(clients[i], records[i*len(records)/len(clients):(i+1)*len(records)/len(clients)])
	})
	r.must(err)
	r.expectRows(n, config.DefaultTable, r.events)
	n.Stop()
	r.record(eventsPerSecond, flightLoad, float64(r.events)/seconds)
	r.record(cpuPerMillion, flightLoad, r.perMillion(r.cpu(n.Process)-idle))
}

// arrowRecords has a node of its own turn the clickstream into Arrow, with plain strings as a data frame has them.
func (r *run) arrowRecords() (records []arrow.RecordBatch) {
	r.do(func(r *run) {
		n := testenv.StartNode(r, "tables: {eventlog: {hashBy: none}}")
		r.send(n.GRPCPort, bulkConnections, r.bulk)
		records = r.flightRecords(r.flight(n), "FROM eventlog")
	})
	return records
}

func (r *run) flight(n *testenv.Node) *flightsql.Client {
	return &flightsql.Client{Client: flight.NewClientFromConn(r.dial(n.GRPCPort, 1)[0], nil), Alloc: memory.DefaultAllocator}
}

func flightIngest(client *flightsql.Client, records []arrow.RecordBatch) error {
	reader, err := array.NewRecordReader(records[0].Schema(), records)
	if err != nil {
		return err
	}
	_, err = client.ExecuteIngest(context.Background(), reader, &flightsql.ExecuteIngestOpts{
		Table: config.DefaultTable, TableDefinitionOptions: &flightsql.TableDefinitionOptions{
			IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionFail,
			IfExists:   flightsql.TableDefinitionOptionsTableExistsOptionAppend,
		},
	})
	return err
}

func (r *run) flightQuery(client *flightsql.Client, sql string, use func(arrow.RecordBatch)) {
	info, err := client.Execute(context.Background(), sql)
	r.must(err)
	reader, err := client.DoGet(context.Background(), info.Endpoint[0].Ticket)
	r.must(err)
	for reader.Next() {
		use(reader.RecordBatch())
	}
	r.must(reader.Err())
}

// flightRecords returns a query's result in record batches of the bulk size.
func (r *run) flightRecords(client *flightsql.Client, sql string) (records []arrow.RecordBatch) {
	r.flightQuery(client, sql, func(whole arrow.RecordBatch) {
		for at := int64(0); at < whole.NumRows(); at += bulkRows {
			records = append(records, whole.NewSlice(at, min(at+bulkRows, whole.NumRows())))
		}
	})
	return records
}

func (r *run) flightRows(client *flightsql.Client, sql string) (rows int) {
	r.flightQuery(client, sql, func(b arrow.RecordBatch) { rows += int(b.NumRows()) })
	return rows
}
