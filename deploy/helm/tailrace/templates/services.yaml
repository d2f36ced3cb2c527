# For clients. Any controller passes a call on to the leader.
apiVersion: v1
kind: Service
metadata:
  {{- include "tailrace.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "tailrace.selector" (list . "controller") | nindent 4 }}
  ports:
    - {name: api, port: 7400, targetPort: api}
{{- range list "controller" "worker" }}
{{- $this := list $ . }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "tailrace.metadata" $this | nindent 2 }}
spec:
  clusterIP: None
  # A controller may lead before it is seen to be ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "tailrace.selector" $this | nindent 4 }}
  ports:
    - {name: api, port: {{ include "tailrace.port" $this }}, targetPort: api}
{{- end }}
