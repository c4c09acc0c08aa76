# Nodes share nothing, so each holds its own part of the rows. Without config.storage.bucket, drain a node before you lower this.
replicas: 3

image:
  repository: hotfoot   # build it from the Dockerfile and push it to your registry
  tag: ""               # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Hotfoot's config, as in docs/configuration.md. The chart adds the ports, bind, storage.dir,
# tls, cluster, and four tokens beside any under auth.tokens.
config: {}
# Secrets to mount, by name. The config reads one's key as ${file:/etc/hotfoot/secrets/NAME/KEY}, and takes up a new value with no restart.
secrets: []
# For ${VAR} in the config, and for cloud credentials. These are read only when a pod starts.
env: []
envFrom: []

auth:
  enabled: true
  # A Secret with the keys admin, app, write, read and cluster. By default the chart makes one and keeps
  # it across upgrades. Tools that only render templates, such as Argo CD, need their own.
  existingSecret: ""

tls:
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes. The certificate must be for both
  # servers and clients, and for *.RELEASE-nodes.NAMESPACE.svc. By default the chart makes a CA.
  existingSecret: ""

thrift:
  # Serve Trino with no client certificate. Whoever reaches the port can then read every table.
  open: false
  # The names in the client certificates that may read. The chart makes one for "trino".
  engines: [trino]

storage:
  # With false, pods have no volumes, and keep only a cache on their machine's disk. That needs
  # config.storage.bucket, and for state config.stateStore.postgres.
  persistent: true
  size: 50Gi      # of a volume, or of the disk that a pod asks of its machine
  className: ""

resources:
  requests: {cpu: "1", memory: 2Gi}
  limits: {memory: 2Gi}

service:
  type: ClusterIP
  annotations: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers for each port. The default is the release's namespace.
  grpcFrom: [{podSelector: {}}]
  thriftFrom: [{podSelector: {}}]
  httpFrom: [{podSelector: {}}]
  postgresFrom: []   # default: those of httpFrom, which can run the same SQL

serviceAccount:
  annotations: {}   # for a cloud identity

monitoring:
  serviceMonitor: false   # these two need the Prometheus operator
  rules: false
  dashboard: false        # a ConfigMap for Grafana's sidecar
  labels: {}

# A pod that stops first finishes the files from SQS that it has begun. If it is killed instead, another pod stores their rows again.
# With a bucket a kill does no harm. So 0 means 600, or 60 with a bucket.
terminationGracePeriodSeconds: 0

podLabels: {}       # Azure's workload identity needs azure.workload.identity/use: "true"
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
