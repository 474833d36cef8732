{{- define "hilum.policy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "hilum.metadata" . | nindent 2 }}
{{- end }}

{{- /* Takes (list $ COMPONENTS). */ -}}
{{- define "hilum.pods" -}}
podSelector:
  matchLabels:
    {{- include "hilum.releaseSelector" (first .) | nindent 4 }}
  matchExpressions:
    - { key: app.kubernetes.io/component, operator: In, values: {{ toJson (last .) }} }
{{- end }}

{{- /* Takes (list PEERS SOURCE-RANGES PORT). A rule with no peers would let everyone in, so none is made. */ -}}
{{- define "hilum.gatewayRule" -}}
{{- $peers := first . -}}
{{- range index . 1 }}{{ $peers = append $peers (dict "ipBlock" (dict "cidr" .)) }}{{ end -}}
{{- if $peers -}}
- from: {{ toJson $peers }}
  ports: [{ port: {{ last . }} }]
{{- end -}}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $own := append (keys $.Values.services | sortAlpha) "watcher" }}
{{- if $.Values.gateway.enabled }}{{ $own = append $own "gateway" }}{{ end }}
# It selects every pod, so that what no policy below allows is refused.
{{ include "hilum.policy" (list $ "metrics") }}
spec:
  podSelector:
    matchLabels:
      {{- include "hilum.releaseSelector" $ | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .scrapers }}
  ingress:
    - from: {{ toJson . }}
      ports: [{ port: 9090 }, { port: 8002 }]
  {{- end }}
---
{{ include "hilum.policy" (list $ "clients") }}
spec:
  {{- include "hilum.pods" (list $ (without $own "training")) | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    - from: {{ append .clients (include "hilum.pods" (list $ (list "test")) | fromYaml) | toJson }}
      ports: [{ port: 50051 }, { port: 8080 }]
{{- if $.Values.gateway.enabled }}
---
{{ include "hilum.policy" (list $ "gateway") }}
spec:
  {{- include "hilum.pods" (list $ (list "gateway")) | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    {{- include "hilum.gatewayRule" (list .ingressControllers $.Values.gateway.service.sourceRanges 8080) | nindent 4 }}
    {{- if $.Values.gateway.dicom.enabled }}
    {{- include "hilum.gatewayRule" (list .clients $.Values.gateway.dicom.service.sourceRanges 11112) | nindent 4 }}
    {{- end }}
{{- end }}
{{- if $.Values.triton.enabled }}
---
# Whoever can load a model can run code on Triton. So few may reach it, and it may reach nothing.
{{ include "hilum.policy" (list $ "triton") }}
spec:
  {{- include "hilum.pods" (list $ (list "triton")) | nindent 2 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{{ include "hilum.pods" (list $ (include "hilum.tritonCallers" $ | splitList " ")) | fromYaml | toJson }}]
      ports: [{ port: 8001 }]
{{- end }}
{{- if or $.Values.s3.bundled.enabled $.Values.temporal.bundled.enabled }}
---
{{ include "hilum.policy" (list $ "bundled") }}
spec:
  {{- include "hilum.pods" (list $ (list "s3" "temporal")) | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    - from: [{{ include "hilum.pods" (list $ (concat $own (list "expire-jobs" "expire-cache"))) | fromYaml | toJson }}]
      ports: [{ port: 9000 }, { port: 7233 }]
{{- end }}
{{- if $.Values.database.bundled.enabled }}
---
{{ include "hilum.policy" (list $ "database") }}
spec:
  {{- include "hilum.pods" (list $ (list "database")) | nindent 2 }}
  policyTypes: [Ingress]
  ingress:
    - from: [{{ include "hilum.pods" (list $ $own) | fromYaml | toJson }}]
      ports: [{ port: 5432 }]
{{- end }}
{{- end }}
{{- end }}
