{{- /* Takes (list $ SERVICE-VALUES PORT NAME). */ -}}
{{- define "hilum.gatewayService" -}}
{{- $ := first . -}}
{{- $service := index . 1 -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "hilum.metadata" . | nindent 2 }}
  annotations: {{ toJson $service.annotations }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  # Else a node would put its own address in place of the caller's, by which senders and sourceRanges are matched.
  externalTrafficPolicy: Local
  {{- end }}
  {{- if eq $service.type "LoadBalancer" }}
  loadBalancerSourceRanges: {{ toJson $service.sourceRanges }}
  {{- end }}
  selector:
    {{- include "hilum.selector" (list $ "gateway") | nindent 4 }}
  ports: [{{ index . 2 | toJson }}]
{{- end }}

{{- with .Values.gateway }}
{{- if .enabled }}
{{- $it := list $ "gateway" }}
{{- $scheme := include "hilum.gatewayScheme" $ }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hilum.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  {{- include "hilum.rollout" $it | nindent 2 }}
  selector:
    matchLabels:
      {{- include "hilum.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "hilum.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "hilum.pod" $it | nindent 6 }}
      {{- include "hilum.spread" $it | nindent 6 }}
      terminationGracePeriodSeconds: {{ include "hilum.shutdownSeconds" $it | float64 | ceil | add 30 }}
      containers:
        - name: gateway
          {{- include "hilum.image" $it | nindent 10 }}
          command: [hilum, serve, gateway]
          ports:
            - { name: web, containerPort: 8080 }
            {{- if .dicom.enabled }}
            - { name: dicom, containerPort: 11112 }
            {{- end }}
            - { name: metrics, containerPort: 9090 }
          # Long enough for an ingress or a load balancer to stop sending here before connections are refused.
          lifecycle: { preStop: { sleep: { seconds: 15 } } }
          {{- include "hilum.env" $it | nindent 10 }}
          {{- include "hilum.probes" $it | nindent 10 }}
          resources: {{ toJson .resources }}
          {{- include "hilum.container" $it | nindent 10 }}
          {{- include "hilum.mounts" $it | nindent 10 }}
      {{- include "hilum.volumes" $it | nindent 6 }}
---
{{ include "hilum.disruptionBudget" $it }}
---
{{- $port := dict "name" $scheme "appProtocol" $scheme "port" (include "hilum.gatewayPort" $ | int) "targetPort" "web" }}
{{ include "hilum.gatewayService" (list $ .service $port "gateway") }}
{{- if .dicom.enabled }}
---
{{ include "hilum.gatewayService" (list $ .dicom.service (dict "name" "dicom" "port" (int .dicom.port) "targetPort" "dicom") "dicom") }}
{{- end }}
{{- if .ingress.enabled }}
{{- $host := include "hilum.publicHost" $ }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "hilum.metadata" $it | nindent 2 }}
  annotations: {{ toJson .ingress.annotations }}
spec:
  {{- with .ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https:" .publicUrl }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with .ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "hilum.name" $ }}-gateway, port: { name: {{ $scheme }} } }
{{- end }}
{{- end }}
{{- end }}
