{{- /* Each is looked up first: an upgrade that changed one would cut old pods off from new. */ -}}
{{- if not .Values.tokens.secret }}
{{- $name := include "tailrace.tokensSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tailrace.metadata" (list . "generated-tokens") | nindent 2 }}
data:
  {{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- range list "admin" "read" "worker" }}
  {{ . }}: {{ randAlphaNum 48 | b64enc }}
  {{- end }}
  {{- end }}
{{- end }}
{{- if not .Values.tls.secret }}
{{- $name := include "tailrace.tlsSecret" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "tailrace.metadata" (list . "generated-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "tailrace-authority" 825 }}
  {{- /* The loopback names are for `kubectl port-forward`. */}}
  {{- $server := genSignedCert "tailrace" (list "127.0.0.1") (list (include "tailrace.host" .) "localhost") 825 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  {{- end }}
{{- end }}
