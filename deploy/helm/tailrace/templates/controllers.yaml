{{- $this := list . "controller" -}}
{{- $etcd := .Values.etcd -}}
{{- if and $etcd.clientCertificate (not $etcd.tlsSecret) -}}
{{- fail "etcd.clientCertificate needs etcd.tlsSecret" -}}
{{- end -}}
{{ include "tailrace.statefulSet" $this }}
      # It resigns within 2 s.
      terminationGracePeriodSeconds: 15
      containers:
        - {{ include "tailrace.container" $this | indent 10 | trim }}
          env:
            {{- include "tailrace.serverEnv" $this | nindent 12 }}
            - {name: TAILRACE_ADMIN_TOKEN_FILE, value: /etc/tailrace/tokens/admin}
            - name: TAILRACE_ETCD
              value: {{ join "," $etcd.endpoints | required "set etcd.endpoints, such as {https://etcd:2379}" | quote }}
            - name: TAILRACE_NAMESPACE
              value: {{ $etcd.namespace | default (printf "%s.%s" .Release.Namespace .Release.Name) | quote }}
            {{- if $etcd.tlsSecret }}
            - {name: TAILRACE_ETCD_CA_FILE, value: /etc/tailrace/etcd/ca.crt}
            {{- end }}
            {{- if $etcd.clientCertificate }}
            - {name: TAILRACE_ETCD_CERT_FILE, value: /etc/tailrace/etcd/tls.crt}
            - {name: TAILRACE_ETCD_KEY_FILE, value: /etc/tailrace/etcd/tls.key}
            {{- end }}
            {{- with $etcd.userSecret }}
            - name: TAILRACE_ETCD_USER
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
            - {name: TAILRACE_ETCD_PASSWORD_FILE, value: /etc/tailrace/etcd-user/password}
            {{- end }}
            # For the client, under `kubectl exec`.
            - {name: TAILRACE_CONTROLLER, value: "{{ include "tailrace.host" . }}:7400"}
            - {name: TAILRACE_TOKEN_FILE, value: /etc/tailrace/tokens/admin}
            {{- with .Values.controller.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          volumeMounts:
            {{- include "tailrace.secretMounts" $this | trim | nindent 12 }}
      volumes:
        {{- include "tailrace.secretVolumes" $this | trim | nindent 8 }}
