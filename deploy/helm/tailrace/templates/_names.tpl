{{/* Short enough for a StatefulSet's name with its revision hash to fit in a label. */}}
{{- define "tailrace.name" -}}
{{- $name := contains "tailrace" .Release.Name | ternary .Release.Name (printf "%s-tailrace" .Release.Name) -}}
{{- if or (gt (len $name) 41) (not (regexMatch "^[a-z][-a-z0-9]*$" $name)) -}}
{{- fail (printf "%s cannot name a Service and its pods: choose a release name of up to 32 letters, digits and dashes that starts with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The controllers' Service, and the one name that the certificate needs. */}}
{{- define "tailrace.host" -}}
{{ include "tailrace.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "tailrace.tokensSecret" -}}
{{- if not (or .Values.tokens.secret .Values.generateSecrets) -}}
{{- fail "set tokens.secret to a Secret with the keys admin, read and worker, or set generateSecrets" -}}
{{- end -}}
{{- .Values.tokens.secret | default (printf "%s-generated-tokens" (include "tailrace.name" .)) -}}
{{- end -}}

{{- define "tailrace.tlsSecret" -}}
{{- if not (or .Values.tls.secret .Values.generateSecrets) -}}
{{- fail "set tls.secret to a Secret with the keys ca.crt, tls.crt and tls.key, or set generateSecrets" -}}
{{- end -}}
{{- .Values.tls.secret | default (printf "%s-generated-tls" (include "tailrace.name" .)) -}}
{{- end -}}

{{/* These take (list ROOT COMPONENT). An empty component stands for the whole release. */}}
{{- define "tailrace.selector" -}}
app.kubernetes.io/name: tailrace
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "tailrace.labels" -}}
{{- $ := first . -}}
{{ include "tailrace.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end -}}

{{- define "tailrace.metadata" -}}
{{- $ := first . -}}
name: {{ include "tailrace.name" $ }}{{ with last . }}-{{ . }}{{ end }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "tailrace.labels" . | nindent 2 }}
{{- end -}}
