{{- $this := list . "worker" -}}
{{- $worker := .Values.worker -}}
{{- $set := printf "%s-controller" (include "tailrace.name" .) -}}
{{- $controllers := list -}}
{{- range until (int .Values.controller.replicas) -}}
{{- $controllers = append $controllers (printf "%s-%d.%s.%s.svc:7400" $set . $set $.Release.Namespace) -}}
{{- end -}}
{{ include "tailrace.statefulSet" $this }}
      terminationGracePeriodSeconds: {{ add $worker.leaveTimeoutSeconds 15 }}
      {{- with $worker.sidecars }}
      # As init containers that keep running, they start before the worker and end after its hand-over.
      initContainers:
        {{- $ports := list 7401 7402 }}
        {{- range $name, $sidecar := . }}
        {{- $port := int $sidecar.port }}
        {{- if has $port $ports }}
        {{- fail (printf "worker.sidecars.%s.port: the worker or another sidecar has port %d" $name $port) }}
        {{- end }}
        {{- $ports = append $ports $port }}
        {{- $address := dict "name" "TAILRACE_COMPANION_ADDRESS" "value" (printf "127.0.0.1:%d" $port) }}
        {{- $tmp := dict "name" (printf "tmp-%s" $name) "mountPath" "/tmp" }}
        - name: {{ quote $name }}
          restartPolicy: Always
          env:
            {{- prepend ($sidecar.env | default list) $address | toYaml | nindent 12 }}
          volumeMounts:
            {{- prepend ($sidecar.volumeMounts | default list) $tmp | toYaml | nindent 12 }}
          securityContext:
            {{- mergeOverwrite (deepCopy $.Values.securityContext) ($sidecar.securityContext | default dict) | toYaml | nindent 12 }}
          {{- omit $sidecar "port" "name" "restartPolicy" "env" "volumeMounts" "securityContext" | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      containers:
        - {{ include "tailrace.container" $this | indent 10 | trim }}
          env:
            {{- include "tailrace.serverEnv" $this | nindent 12 }}
            - name: TAILRACE_ID
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: TAILRACE_ZONE
              valueFrom:
                fieldRef:
                  fieldPath: {{ eq $worker.failureDomain "zone" | ternary "metadata.labels['topology.kubernetes.io/zone']" "spec.nodeName" }}
            # Each by name, so that one that is frozen does not hide the others.
            - {name: TAILRACE_CONTROLLER, value: {{ join "," $controllers | quote }}}
            - {name: TAILRACE_LEAVE_TIMEOUT, value: {{ int $worker.leaveTimeoutSeconds }}s}
            - name: TAILRACE_MEMORY_LIMIT
              valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
            {{- with $worker.allow }}
            {{- $optional := dict
              "TAILRACE_MEMORY" $worker.memory
              "TAILRACE_ALLOW_SECRET_ENV" (join "," .secretEnv)
              "TAILRACE_ALLOW_SECRET_FILE" (join ":" .secretFiles)
              "TAILRACE_ALLOW_PATH" (join ":" .paths)
              "TAILRACE_ALLOW_COMMAND" (join "," .commands)
              "TAILRACE_ALLOW_COMPANION_ENV" (join "," .companionEnv) }}
            {{- range $name, $value := $optional }}
            {{- if $value }}
            - {name: {{ $name }}, value: {{ replace "$" "$$" $value | quote }}}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- with $worker.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with $worker.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            # For the sockets of the companions that it starts.
            - {name: tmp, mountPath: /tmp}
            {{- include "tailrace.secretMounts" $this | trim | nindent 12 }}
            {{- with $worker.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $name, $_ := $worker.sidecars }}
        - {name: tmp-{{ $name }}, emptyDir: {}}
        {{- end }}
        {{- include "tailrace.secretVolumes" $this | trim | nindent 8 }}
        {{- with $worker.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
