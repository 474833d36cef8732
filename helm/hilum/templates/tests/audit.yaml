{{- $it := list $ "test" }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
apiVersion: v1
kind: Pod
metadata: {{ merge (include "hilum.metadata" $it | fromYaml) (dict "annotations" $hook) (include "hilum.podMetadata" $it | fromYaml) | toJson }}
spec:
  {{- include "hilum.pod" $it | nindent 2 }}
  restartPolicy: Never
  activeDeadlineSeconds: 1800
  containers:
    - name: test
      {{- include "hilum.image" $it | nindent 6 }}
      command:
        - python
        - -c
        - {{ .Files.Get "files/small_audit.py" | quote }}
        - {{ include "hilum.host" (list $ "orchestrator") }}:50051
        {{- if .Values.gateway.enabled }}
        - {{ include "hilum.gatewayScheme" . }}://{{ include "hilum.host" (list $ "gateway") }}:{{ include "hilum.gatewayPort" . }}
        {{- end }}
      env:
        - { name: HILUM_TOKEN, valueFrom: { secretKeyRef: { name: {{ include "hilum.tokenSecret" . | quote }}, key: token } } }
        {{- if .Values.tls.enabled }}
        - { name: HILUM_TLS_CA, value: /etc/hilum/tls/ca.crt }
        {{- else }}
        - { name: HILUM_INSECURE, value: "true" }
        {{- end }}
        {{- if or .Values.tls.clientCertificates (and .Values.gateway.enabled .Values.gateway.clientCertificates) }}
        - { name: HILUM_TLS_CERT, value: /etc/hilum/tls/tls.crt }
        - { name: HILUM_TLS_KEY, value: /etc/hilum/tls/tls.key }
        {{- end }}
      resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 1Gi } }
      {{- include "hilum.container" $it | nindent 6 }}
      {{- include "hilum.mounts" $it | nindent 6 }}
  {{- include "hilum.volumes" $it | nindent 2 }}
