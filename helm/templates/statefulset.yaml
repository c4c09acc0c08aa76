{{- $name := include "hotfoot.name" . }}
{{- $scheme := ternary "HTTPS" "HTTP" .Values.tls.enabled }}
{{- $bucket := include "hotfoot.bucket" . | empty | not }}
{{- $ephemeral := include "hotfoot.ephemeral" . }}
{{- $resources := deepCopy .Values.resources }}
{{- $annotations := .Values.podAnnotations | default dict | deepCopy }}
{{- if $ephemeral }}
{{- /* No limit, since a node sees only its machine's free space, and would be evicted without warning. */}}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" .Values.storage.size)) }}
{{- $annotations = merge $annotations (dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "true") }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- include "hotfoot.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "hotfoot.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  podManagementPolicy: Parallel   # no node is ready until it has met the others
  selector:
    matchLabels: {{- include "hotfoot.selector" . | nindent 6 }}
  template:
    metadata:
      {{- /* The chart's labels win, since its selectors depend on them. */}}
      labels: {{- merge (include "hotfoot.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ include "hotfoot.checksum" . | quote }}
        {{- with $annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds | default (ternary 60 600 $bucket) }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{- toYaml .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity: {{- toYaml .Values.affinity | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "hotfoot.selector" . | nindent 14 }}
      containers:
        - name: hotfoot
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --log-format, json, --watch, 10s]
          env:
            - {name: TALARIA, value: /etc/hotfoot/config/hotfoot.yaml}
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # The nodes' own token needs a restart, so it is not among the files that they read again.
            - name: TOKEN_CLUSTER
              valueFrom:
                secretKeyRef: {name: {{ include "hotfoot.tokenSecret" . }}, key: cluster}
            - {name: HOTFOOT_TOKEN_FILE, value: /etc/hotfoot/tokens/admin}   # for commands run with kubectl exec
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom: {{- toYaml .Values.envFrom | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 8080}
            - {name: thrift, containerPort: 8042}
            - {name: postgres, containerPort: 8432}
            - {name: http, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/hotfoot}
            - {name: config, mountPath: /etc/hotfoot/config, readOnly: true}
            - {name: tokens, mountPath: /etc/hotfoot/tokens, readOnly: true}
            {{- range $i, $secret := .Values.secrets }}
            - {name: secret-{{ $i }}, mountPath: {{ printf "/etc/hotfoot/secrets/%s" $secret | quote }}, readOnly: true}
            {{- end }}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/hotfoot/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tokens, secret: {secretName: {{ include "hotfoot.tokenSecret" . }}, defaultMode: 288}}   # 0440
        {{- range $i, $secret := .Values.secrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ quote $secret }}, defaultMode: 288}}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- if .Values.tls.enabled }}
        - {name: tls, secret: {secretName: {{ include "hotfoot.tlsSecret" . }}, defaultMode: 288}}   # 0440
        {{- end }}
  {{- if $ephemeral }}
        - {name: data, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "hotfoot.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  {{- if $bucket }}
  unhealthyPodEvictionPolicy: AlwaysAllow   # a pod that is not ready has nothing that the others need
  {{- end }}
  selector:
    matchLabels: {{- include "hotfoot.selector" . | nindent 6 }}
