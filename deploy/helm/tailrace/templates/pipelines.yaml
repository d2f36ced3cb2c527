{{- if .Values.pipelines }}
{{- $this := list . "apply" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "tailrace.metadata" $this | nindent 2 }}
data:
  apply.sh: {{ .Files.Get "files/apply.sh" | toJson }}
  {{- range $name, $files := .Values.pipelines }}
  {{- range $index, $text := kindIs "string" $files | ternary (list $files) $files }}
  {{ printf "%s.%d.yaml" $name $index | quote }}: {{ toJson $text }}
  {{- end }}
  {{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "tailrace.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade,post-rollback
    # It stays until the next, for its log.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  activeDeadlineSeconds: {{ int .Values.apply.timeoutSeconds }}
  backoffLimit: 2
  podFailurePolicy:
    rules:
      # A wrong spec is no better the second time.
      - action: FailJob
        onExitCodes: {containerName: apply, operator: In, values: [2]}
  template:
    metadata:
      labels:
        {{- include "tailrace.labels" $this | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "tailrace.pod" . | nindent 6 }}
      {{- include "tailrace.nodes" (list . "controller") | nindent 6 }}
      containers:
        - name: apply
          {{- include "tailrace.image" (list . "controller") | nindent 10 }}
          command: [tini, -g, --, sh, apply.sh]
          args: {{ prepend (keys .Values.pipelines | sortAlpha) (toString .Values.apply.restart) | toJson }}
          workingDir: /etc/tailrace/pipelines
          env:
            - {name: TAILRACE_CONTROLLER, value: "{{ include "tailrace.host" . }}:7400"}
            - {name: TAILRACE_TIMEOUT, value: {{ int .Values.apply.timeoutSeconds }}s}
            - {name: TAILRACE_TOKEN_FILE, value: /etc/tailrace/tokens/admin}
            - {name: TAILRACE_TLS_CA_FILE, value: /etc/tailrace/tls/ca.crt}
            {{- if .Values.tls.requireClientCertificate }}
            - {name: TAILRACE_TLS_CERT_FILE, value: /etc/tailrace/tls/tls.crt}
            - {name: TAILRACE_TLS_KEY_FILE, value: /etc/tailrace/tls/tls.key}
            {{- end }}
            {{- range $name, $value := .Values.apply.variables }}
            {{- /* toJson keeps a million from becoming 1e+06, and $$ keeps Kubernetes from expanding. */}}
            - name: {{ quote $name }}
              value: {{ kindIs "string" $value | ternary $value (toJson $value) | replace "$" "$$" | toJson }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.apply.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: pipelines, mountPath: /etc/tailrace/pipelines, readOnly: true}
            {{- include "tailrace.secretMounts" $this | trim | nindent 12 }}
      volumes:
        - name: pipelines
          configMap: {name: {{ include "tailrace.name" . }}-apply}
        {{- include "tailrace.secretVolumes" $this | trim | nindent 8 }}
{{- end }}
