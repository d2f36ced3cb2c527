{{- range list "controller" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "tailrace.metadata" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  # A pod that never gets ready must not hold up the drain of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tailrace.selector" (list $ .) | nindent 6 }}
{{- end }}
