{{- if .Values.podMonitor.enabled }}
{{- $tls := include "tailrace.tlsSecret" . | quote }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "tailrace.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "tailrace.labels" (list . "") | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "tailrace.selector" (list . "") | nindent 6 }}
  podMetricsEndpoints:
    - port: api
      path: /metrics
      scheme: https
      authorization:
        credentials: {name: {{ include "tailrace.tokensSecret" . | quote }}, key: read}
      tlsConfig:
        serverName: {{ include "tailrace.host" . }}
        ca:
          secret: {name: {{ $tls }}, key: ca.crt}
        {{- if .Values.tls.requireClientCertificate }}
        cert:
          secret: {name: {{ $tls }}, key: tls.crt}
        keySecret: {name: {{ $tls }}, key: tls.key}
        {{- end }}
{{- end }}
