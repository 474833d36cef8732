{{- if .Values.database.bundled.enabled }}
{{- $it := list $ "database" }}
{{- $name := printf "%s-database" (include "hilum.name" .) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "hilum.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}
  replicas: 1
  selector:
    matchLabels:
      {{- include "hilum.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "hilum.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "hilum.pod" $it | nindent 6 }}
      containers:
        - name: database
          image: {{ quote .Values.database.bundled.image }}
          command:
            - sh
            - -c
            - {{ .Files.Get "files/bundled_database.sh" | quote }}
            - postgres
            - --listen_addresses=0.0.0.0
            - --port=5432
            - --unix_socket_directories=
            # Each of Hilum's pods may open 15, and an upgrade doubles the pods.
            - --max_connections=400
          # With these, psql and pg_dump in the container need no arguments.
          env:
            - { name: PGDATA, value: /data/postgresql }
            - { name: PGHOST, value: 127.0.0.1 }
            - { name: PGUSER, value: hilum }
            - { name: PGPASSWORD, valueFrom: { secretKeyRef: { name: {{ $name }}, key: password } } }
          ports:
            - { name: postgresql, containerPort: 5432 }
          readinessProbe: { tcpSocket: { port: postgresql }, periodSeconds: 5 }
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 2Gi } }
          {{- include "hilum.container" $it | nindent 10 }}
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
            - { name: data, mountPath: /data }
      volumes:
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.database.bundled.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ .Values.database.bundled.size }} } }
---
{{ include "hilum.service" (list $ "postgresql" 5432 "database") }}
{{- end }}
