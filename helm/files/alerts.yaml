groups:
  - name: hotfoot
    rules:
      - alert: HotfootNodeDown
        expr: up{job="hotfoot"} == 0 or hotfoot_cluster_unreachable_nodes > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A node is unreachable, so queries fail. Bring it back, or forget it if its disk is lost."}
      - alert: HotfootNotReady
        expr: hotfoot_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} takes no writes. Its /readyz says why."}
      - alert: HotfootBucketUnreachable
        expr: hotfoot_bucket_unreachable > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach storage.bucket, so it refuses writes. Queries go on."}
      - alert: HotfootRepeatedTakeovers
        expr: sum(increase(hotfoot_cluster_takeovers_total[15m])) > 2 * max(hotfoot_cluster_nodes)
        labels: {severity: warning}
        annotations: {summary: "Logs keep changing hands: nodes are crashing, stalling or losing sight of each other."}
      - alert: HotfootDiskFilling
        expr: hotfoot_disk_free_bytes / hotfoot_disk_total_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has under 15% of its disk free, and will refuse writes before it is full."}
      - alert: HotfootSinkBehind
        expr: hotfoot_sink_failing == 1 or hotfoot_sink_lag_seconds > 900
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.sink }} is not getting the rows of {{ $labels.table }}. They stay on disk until it does."}
      - alert: HotfootSourceDown
        expr: hotfoot_source_up == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The source {{ $labels.source }} is not running."}
      - alert: HotfootRowsRejected
        expr: increase(hotfoot_source_rejected_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Messages from {{ $labels.source }} are waiting in the table rejected."}
      - alert: HotfootWritesRefused
        expr: sum by (instance) (rate(hotfoot_ingest_requests_total{code!="OK"}[5m])) / sum by (instance) (rate(hotfoot_ingest_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refuses over 5% of writes."}
      - alert: HotfootSlowDisk
        expr: histogram_quantile(0.99, rate(hotfoot_fsync_seconds_bucket[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Syncs on {{ $labels.instance }} are slow, and so is every acknowledgement."}
      - alert: HotfootStateStuck
        expr: hotfoot_state_failing == 1 or hotfoot_state_parked_keys > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The state table {{ $labels.table }} is failing or has parked keys."}
      - alert: HotfootReloadFailed
        expr: hotfoot_reload_failed == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} could not take up its changed config. `hotfoot status` says why."}
      - alert: HotfootCertificateExpiring
        expr: hotfoot_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "The certificate of {{ $labels.instance }} expires within two weeks."}
