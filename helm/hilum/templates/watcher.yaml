{{- if .Values.watcher.incoming }}
{{- $it := list $ "watcher" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hilum.metadata" $it | nindent 2 }}
spec:
  # Without a database, two at once would announce a delivery twice.
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "hilum.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "hilum.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "hilum.pod" $it | nindent 6 }}
      containers:
        - name: watcher
          {{- include "hilum.image" $it | nindent 10 }}
          command: [hilum, watch]
          ports:
            - { name: index, containerPort: 8080 }
            - { name: metrics, containerPort: 9090 }
          {{- include "hilum.env" $it | nindent 10 }}
          {{- include "hilum.probes" $it | nindent 10 }}
          resources: {{ toJson .Values.watcher.resources }}
          {{- include "hilum.container" $it | nindent 10 }}
          {{- include "hilum.mounts" $it | nindent 10 }}
      {{- include "hilum.volumes" $it | nindent 6 }}
---
{{ include "hilum.service" (list $ "index" 8080 "watcher") }}
{{- end }}
