{{/* What the pods have in common. Each takes (list ROOT COMPONENT), unless it says otherwise. */}}

{{/* Takes ROOT. */}}
{{- define "tailrace.pod" -}}
serviceAccountName: {{ include "tailrace.name" . }}
automountServiceAccountToken: false
# A Service whose name starts with `tailrace` would set TAILRACE_* variables.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{- define "tailrace.image" -}}
{{- $ := first . -}}
{{- $image := merge (deepCopy (get $.Values (last .)).image) $.Values.image -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{- define "tailrace.nodes" -}}
{{- with pick (get (first .).Values (last .)) "nodeSelector" "tolerations" "priorityClassName" }}
{{- toYaml . }}
{{- end }}
{{- end -}}

{{/* A server's StatefulSet, as far as its pod's containers. */}}
{{- define "tailrace.statefulSet" -}}
{{- $ := first . -}}
{{- $values := get $.Values (last .) -}}
{{- $peers := dict "matchLabels" (include "tailrace.selector" . | fromYaml) -}}
{{- $apart := dict "labelSelector" $peers "topologyKey" "kubernetes.io/hostname" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "tailrace.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "tailrace.name" $ }}-{{ last . }}
  replicas: {{ int $values.replicas }}
  # They start together, and a lost pod is replaced while another is unready. Updates still go one
  # pod at a time.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    {{- toYaml $peers | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (include "tailrace.labels" . | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "kubectl.kubernetes.io/default-container" (last .)) $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "tailrace.pod" $ | nindent 6 }}
      {{- include "tailrace.nodes" . | nindent 6 }}
      affinity:
        podAntiAffinity:
          {{- if eq $values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            {{- list $apart | toYaml | nindent 12 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 12 }}
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            {{- toYaml $peers | nindent 12 }}
{{- end -}}

{{- define "tailrace.port" -}}
{{ get (dict "controller" 7400 "worker" 7401) (last .) }}
{{- end -}}

{{/* A server's container, but for its variables and mounts. */}}
{{- define "tailrace.container" -}}
{{- $ := first . -}}
name: {{ last . }}
{{ include "tailrace.image" . }}
args: [{{ last . }}]
ports:
  - {name: api, containerPort: {{ include "tailrace.port" . }}}
  - {name: probes, containerPort: 7402}
startupProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 60
# Patient, since a busy process is not a dead one, and the cluster moves a silent worker's jobs itself.
livenessProbe:
  httpGet: {path: /healthz, port: probes}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: probes}
  periodSeconds: 2
  timeoutSeconds: 5
  failureThreshold: 3
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml (get $.Values (last .)).resources | nindent 2 }}
securityContext:
  {{- toYaml $.Values.securityContext | nindent 2 }}
{{- end -}}

{{- define "tailrace.serverEnv" -}}
{{- $ := first . -}}
{{- $port := include "tailrace.port" . -}}
{{- $any := $.Values.ipv6 | ternary "[::]" "0.0.0.0" -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
- {name: TAILRACE_LISTEN, value: "{{ $any }}:{{ $port }}"}
- {name: TAILRACE_PROBE_LISTEN, value: "{{ $any }}:7402"}
# Not its name, which resolvers would go on taking for the last pod's address.
- {name: TAILRACE_ADVERTISE, value: "{{ $.Values.ipv6 | ternary "[$(POD_IP)]" "$(POD_IP)" }}:{{ $port }}"}
- name: TAILRACE_STORE
  valueFrom:
    secretKeyRef:
      name: {{ required "set store.secret to a Secret whose key `url` names the store" $.Values.store.secret | quote }}
      key: url
- {name: TAILRACE_READ_TOKEN_FILE, value: /etc/tailrace/tokens/read}
- {name: TAILRACE_WORKER_TOKEN_FILE, value: /etc/tailrace/tokens/worker}
- {name: TAILRACE_TLS_CA_FILE, value: /etc/tailrace/tls/ca.crt}
- {name: TAILRACE_TLS_CERT_FILE, value: /etc/tailrace/tls/tls.crt}
- {name: TAILRACE_TLS_KEY_FILE, value: /etc/tailrace/tls/tls.key}
- {name: TAILRACE_TLS_SERVER_NAME, value: {{ include "tailrace.host" $ }}}
- {name: TAILRACE_TLS_REQUIRE_CLIENT_CERT, value: {{ quote $.Values.tls.requireClientCertificate }}}
- {name: TAILRACE_LOG_FORMAT, value: {{ $.Values.logFormat }}}
{{- end -}}

{{/*
The Secrets that a pod mounts under /etc/tailrace, by folder. Each pod gets only the keys that it
needs, and no keys stands for all.
*/}}
{{- define "tailrace.secrets" -}}
{{- $ := first . -}}
{{- $isServer := ne (last .) "apply" -}}
{{- $identity := list "ca.crt" "tls.crt" "tls.key" -}}
tokens:
  name: {{ include "tailrace.tokensSecret" $ | quote }}
  keys: {{ get (dict "controller" "[admin, read, worker]" "worker" "[read, worker]" "apply" "[admin]") (last .) }}
tls:
  name: {{ include "tailrace.tlsSecret" $ | quote }}
  keys: {{ or $isServer $.Values.tls.requireClientCertificate | ternary $identity (list "ca.crt") | toJson }}
{{- if and $isServer $.Values.store.tlsSecret }}
store:
  name: {{ quote $.Values.store.tlsSecret }}
{{- end }}
{{- if eq (last .) "controller" }}
{{- with $.Values.etcd.tlsSecret }}
etcd:
  name: {{ quote . }}
  keys: {{ $.Values.etcd.clientCertificate | ternary $identity (list "ca.crt") | toJson }}
{{- end }}
{{- with $.Values.etcd.userSecret }}
etcd-user:
  name: {{ quote . }}
  keys: [password]
{{- end }}
{{- end }}
{{- end -}}

{{- define "tailrace.secretMounts" -}}
{{- range $folder, $_ := include "tailrace.secrets" . | fromYaml }}
- {name: {{ $folder }}, mountPath: /etc/tailrace/{{ $folder }}, readOnly: true}
{{- end }}
{{- end -}}

{{- define "tailrace.secretVolumes" -}}
{{- range $folder, $secret := include "tailrace.secrets" . | fromYaml }}
- name: {{ $folder }}
  secret:
    secretName: {{ quote $secret.name }}
    # 0440
    defaultMode: 288
    {{- with get $secret "keys" }}
    items:
      {{- range . }}
      - {key: {{ . }}, path: {{ . }}}
      {{- end }}
    {{- end }}
{{- end }}
{{- end -}}
