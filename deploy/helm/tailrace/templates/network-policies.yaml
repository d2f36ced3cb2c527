{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $release := dict "podSelector" (dict "matchLabels" (include "tailrace.selector" (list $ "") | fromYaml)) }}
{{- $workers := dict "podSelector" (dict "matchLabels" (include "tailrace.selector" (list $ "worker") | fromYaml)) }}
# Shuts out all that the next two do not let in. A node can always probe its own pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tailrace.metadata" (list $ "") | nindent 2 }}
spec:
  {{- toYaml $release | nindent 2 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  {{- with .egress }}
  egress:
    - to:
        {{- list $release | toYaml | nindent 8 }}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $callers := dict "controller" (concat (list $release) .clients .monitoring) "worker" (concat (list $workers) .monitoring) }}
{{- range $component, $peers := $callers }}
{{- $this := list $ $component }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "tailrace.metadata" $this | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "tailrace.selector" $this | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- toYaml $peers | nindent 8 }}
      ports:
        - {port: {{ include "tailrace.port" $this }}, protocol: TCP}
{{- end }}
{{- end }}
{{- end }}
