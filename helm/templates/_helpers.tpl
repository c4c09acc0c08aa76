{{/* The name leaves room for "-nodes" and for the hash in a StatefulSet's revision label. */}}
{{- define "hotfoot.name" -}}
{{ ternary .Release.Name (printf "%s-hotfoot" .Release.Name) (contains "hotfoot" .Release.Name) | trunc 52 | trimSuffix "-" }}
{{- end }}

{{- define "hotfoot.selector" -}}
app.kubernetes.io/name: hotfoot
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hotfoot.labels" -}}
{{ include "hotfoot.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "hotfoot.host" -}}
{{ include "hotfoot.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* A pod's DNS name is its own name and then this. */}}
{{- define "hotfoot.podDomain" -}}
{{ include "hotfoot.name" . }}-nodes.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "hotfoot.tokenSecret" -}}
{{ .Values.auth.existingSecret | default (printf "%s-tokens" (include "hotfoot.name" .)) }}
{{- end }}

{{- define "hotfoot.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "hotfoot.name" .)) }}
{{- end }}

{{/* Not empty if the log is in a bucket. */}}
{{- define "hotfoot.bucket" -}}
{{ dig "storage" "bucket" "" .Values.config }}
{{- end }}

{{/* Not empty if pods have no volumes. An upgrade that reuses older values has no storage.persistent. */}}
{{- define "hotfoot.ephemeral" -}}
{{ if not (dig "persistent" true .Values.storage) }}true{{ end }}
{{- end }}

{{/* The user's config, under the keys that the chart's other objects depend on. */}}
{{- define "hotfoot.config" -}}
{{- if not (or .Values.tls.enabled .Values.thrift.open) }}
{{- fail "Thrift has no tokens: with tls.enabled=false, say thrift.open=true outright" }}
{{- end }}
{{- if and (include "hotfoot.ephemeral" .) (not (include "hotfoot.bucket" .)) }}
{{- fail "with storage.persistent=false, set config.storage.bucket, or a pod's rows go with it" }}
{{- end }}
{{- if and (include "hotfoot.bucket" .) (or .Values.config.state .Values.config.rollups) (not (dig "stateStore" "postgres" "" .Values.config)) }}
{{- fail "with config.storage.bucket, state and rollups need config.stateStore.postgres" }}
{{- end }}
{{- $name := include "hotfoot.name" . }}
{{- $domain := include "hotfoot.podDomain" . }}
{{- $config := mergeOverwrite (deepCopy .Values.config) (dict
  "bind" "0.0.0.0"
  "http" (dict "port" 8081)
  "writers" (dict "grpc" (dict "port" 8080))
  "readers" (dict "presto" (dict "port" 8042 "open" .Values.thrift.open) "postgres" (dict "port" 8432))
  "storage" (dict "dir" "/var/lib/hotfoot/data")) }}
{{- if .Values.auth.enabled }}
{{- $tokens := dig "auth" "tokens" list $config }}
{{- range $key, $scopes := dict "admin" (list "admin") "app" (list "read" "write") "write" (list "write") "read" (list "read") }}
{{- $tokens = append $tokens (dict "name" $key "token" (printf "${file:/etc/hotfoot/tokens/%s}" $key) "scopes" $scopes) }}
{{- end }}
{{- $_ := set $config "auth" (dict "tokens" $tokens) }}
{{- else }}
{{- $_ := set $config "auth" "none" }}
{{- end }}
{{- if .Values.tls.enabled }}
{{- $config = mergeOverwrite $config (dict "tls" (dict "cert" "/etc/hotfoot/tls/tls.crt" "key" "/etc/hotfoot/tls/tls.key" "ca" "/etc/hotfoot/tls/ca.crt")) }}
{{- if not .Values.thrift.open }}
{{- $_ := set $config.tls "engines" .Values.thrift.engines }}
{{- end }}
{{- end }}
{{- $cluster := dict "name" $name }}
{{- if gt (int .Values.replicas) 1 }}
{{- $join := list }}
{{- range until (int .Values.replicas) }}
{{- $join = append $join (printf "%s-%d.%s" $name . $domain) }}
{{- end }}
{{- $cluster = merge $cluster (dict "join" $join "advertise" (printf "${POD_NAME}.%s" $domain) "token" "${TOKEN_CLUSTER}") }}
{{- end }}
{{- toYaml (mergeOverwrite $config (dict "cluster" $cluster)) }}
{{- end }}

{{/* Changes when the pods must restart. It leaves out the keys that they reload, and cluster.join, which only a node on an empty volume needs. */}}
{{- define "hotfoot.checksum" -}}
{{- $config := include "hotfoot.config" . | fromYaml }}
{{- $_ := unset $config.cluster "join" }}
{{- $_ := set $config "writers" (omit $config.writers "s3sqs" "nats" "kafka") }}
{{- toYaml (omit $config "uri" "tables" "computed" "views" "state" "rollups" "auth") | sha256sum }}
{{- end }}
