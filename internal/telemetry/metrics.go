package telemetry

import "github.com/prometheus/client_golang/prometheus"

// Metric describes one of a node's metrics. The manual's reference is made from All.
type Metric struct {
	Name   string
	Kind   string // counter, gauge or histogram
	Help   string
	Labels []string

	buckets []float64
}

// All is every metric, in the order of their definitions below.
var All []*Metric

func define(kind string, buckets []float64) func(name, help string, labels ...string) *Metric {
	return func(name, help string, labels ...string) *Metric {
		m := &Metric{Name: "hotfoot_" + name, Kind: kind, Help: help, Labels: labels, buckets: buckets}
		All = append(All, m)
		return m
	}
}

var counter, gauge = define("counter", nil), define("gauge", nil)

// seconds defines a histogram of count buckets, each a factor longer than the last.
func seconds(first, factor float64, count int) func(name, help string, labels ...string) *Metric {
	return define("histogram", prometheus.ExponentialBuckets(first, factor, count))
}

var (
	buildInfo         = gauge("build_info", "Always 1.", "version")
	ready             = gauge("ready", "1 if /readyz succeeds.")
	reloadFailed      = gauge("reload_failed", "1 if the last reload of the config failed.")
	refusals          = counter("refusals_total", "Connections and requests turned away or cut off, by reason: credentials, connections, busy or slow.", "reason")
	certificateExpiry = gauge("tls_certificate_expiry_timestamp_seconds", "When the certificate that the node serves expires.")
	logRecords        = counter("log_records_total", "Records logged.", "level")
	logsDropped       = counter("log_records_dropped_total", "Records that were logged and are not in the table logs.")

	ingestRequests   = counter("ingest_requests_total", "Requests to store rows, by way in and gRPC code.", "source", "code")
	ingestRows       = counter("ingest_rows_total", "Rows stored, by table and way in.", "table", "source")
	ingestDuplicates = counter("ingest_duplicates_total", "Requests that were repeats and stored nothing.", "source")
	ingestLeftOut    = counter("ingest_undeclared_values_total", "Values left out because a static schema lacks their column.", "source")
	ingestRefused    = counter("ingest_refused_total", "Requests that were not stored, by table and gRPC code. The table is empty if the request named none that exists.", "table", "code")
	ingestSiblings   = counter("ingest_sibling_values_total", "Values stored in a sibling or repeat, such as level__string or host__2, by table and that column.", "table", "column")
	ingestEscaped    = counter("ingest_escaped_values_total", "Values whose bytes were not all UTF-8, and are stored with escapes.", "source")
	ingestCommit     = seconds(0.00025, 2, 16)("ingest_commit_seconds", "Time from a decoded request to its rows being on disk.", "source")
	rejectedRows     = gauge("rejected_rows", "Rows in the table rejected, which wait to be replayed or dismissed.")

	sourceRows     = counter("source_rows_total", "Rows stored from a queue.", "source")
	sourceRejected = counter("source_rejected_total", "Messages or rows from a queue that were set aside.", "source")
	sourceErrors   = counter("source_errors_total", "Errors that a queue source met.", "source")
	sourceLag      = gauge("source_lag_messages", "Messages that wait: in this node's partitions for Kafka, and in all for NATS and SQS.", "source")
	sourceUp       = gauge("source_up", "1 while a queue source is running, else 0.", "source")

	scriptFailures  = counter("script_failures_total", "Rows on which a script failed.", "script")
	refreshFailures = counter("refresh_failures_total", "Times that a script or schema could not be read again, so that the last good one stayed.", "source")

	fsync              = seconds(0.000125, 2, 16)("fsync_seconds", "Time to write and sync one group of requests.")
	diskFree           = gauge("disk_free_bytes", "Free space on the volume of storage.dir.")
	diskTotal          = gauge("disk_total_bytes", "The size of the volume of storage.dir.")
	storageMemory      = gauge("storage_memory_bytes", "Memory in rows not yet sealed.")
	storageMemoryLimit = gauge("storage_memory_limit_bytes", "storage.memory, at which writers wait for sealing.")
	walFiles           = gauge("wal_files", "Files of the write-ahead log.")
	tableRows          = gauge("table_rows", "Rows that queries see.", "table")
	tableColumns       = gauge("table_columns", "Columns.", "table")
	tableSegments      = gauge("table_segments", "Files of sealed rows.", "table")
	tableDisk          = gauge("table_disk_bytes", "Bytes in files of sealed rows, with expired rows that are still held.", "table")
	tableMemory        = gauge("table_memory_bytes", "Memory in rows not yet sealed.", "table")
	tableLastArrival   = gauge("table_last_arrival_timestamp_seconds", "When the newest row arrived.", "table")

	sinkLagRows    = gauge("sink_lag_rows", "Rows not yet delivered.", "table", "sink")
	sinkLagSeconds = gauge("sink_lag_seconds", "About how long the oldest undelivered row has waited.", "table", "sink")
	sinkFailing    = gauge("sink_failing", "1 if the last attempt failed, or the sink has been silent for five seconds.", "table", "sink")
	sinkRows       = counter("sink_rows_total", "Rows delivered.", "table", "sink")
	sinkFiles      = counter("sink_files_total", "Files or chunks delivered.", "table", "sink")
	sinkBytes      = counter("sink_bytes_total", "Bytes delivered.", "table", "sink")
	sinkRejected   = counter("sink_rejected_rows_total", "Rows that went to the table rejected instead.", "table", "sink")
	sinkErrors     = counter("sink_errors_total", "Failed attempts.", "table", "sink")
	lakeFiles      = gauge("lake_files", "Data files in an Iceberg sink's table, from all nodes.", "table", "sink")
	lakeBytes      = gauge("lake_bytes", "The size of those files.", "table", "sink")
	lakeSnapshots  = gauge("lake_snapshots", "Snapshots that the table keeps.", "table", "sink")
	lakeGapRows    = gauge("lake_gap_rows", "Rows that were given up, and that the table lacks.", "table", "sink")
	lakeUpkeep     = gauge("lake_upkeep_timestamp_seconds", "When any node last finished the table's upkeep with no error.", "table", "sink")
	lakeFailing    = gauge("lake_upkeep_failing", "1 if the table's last upkeep failed.", "table", "sink")

	stateLagRows    = gauge("state_lag_rows", "Events on this node that a state table does not yet reflect.", "table")
	stateLagSeconds = gauge("state_lag_seconds", "About how long the first of those events has waited.", "table")
	stateDocuments  = gauge("state_documents", "Documents in a state table, on all nodes.", "table")
	stateParked     = gauge("state_parked_keys", "Keys that wait to be retried or skipped, on all nodes.", "table")
	stateWaiting    = gauge("state_waiting_inputs", "Inputs that wait in the state store for a slow key's turn or for other logs, on all nodes.", "table")
	stateTimers     = gauge("state_timers", "Timers that are set in a state table, on all nodes.", "table")
	stateKeyless    = counter("state_keyless_events_total", "Events on this node that a state table has passed over for want of a key, since it was last rebuilt.", "table")
	rollupGroups    = gauge("rollup_groups", "Rows in a rollup, on all nodes. Its lag is among those of the state tables.", "table")
	rollupLeftOut   = counter("rollup_left_out_events_total", "Events that a rollup has left out, on all nodes, by reason: expired (their bucket had) or failed (the filter did).", "table", "reason")
	stateFailing    = gauge("state_failing", "1 while an error holds up a state table on this node, or another log its timers; the status gives the error.", "table")

	sqlSeconds    = seconds(0.001, 4, 9)("sql_seconds", "Time from a statement's arrival over HTTP or Flight SQL to its last row.", "outcome")
	thriftSeconds = seconds(0.0005, 2, 15)("thrift_call_seconds", "Time to answer a call from Trino or Presto.", "method", "outcome")
	subscriptions = gauge("subscriptions", "Open subscriptions.")

	clusterNodes       = gauge("cluster_nodes", "Nodes of the cluster, by state.", "state")
	clusterUnreachable = gauge("cluster_unreachable_nodes", "Nodes and adopted logs that this node cannot reach. Queries fail while there is one.")
	clusterAdopted     = gauge("cluster_adopted_logs", "Logs that this node has taken over and still runs. Their tables, sinks and state have the label `log`.")
	clusterTakeovers   = counter("cluster_takeovers_total", "Logs that this node has taken over from others.")

	bucketRequests = counter("bucket_requests_total", "Requests to storage.bucket for a log, by kind.", "kind")
	bucketFailures = counter("bucket_failures_total", "Such requests that failed. Each is tried again.")
	bucketDown     = gauge("bucket_unreachable", "1 while writes are refused because storage.bucket does not answer.")
)
