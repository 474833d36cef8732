{{/* Short enough that the longest suffix fits a CronJob's 52 characters. */}}
{{- define "hilum.name" -}}
{{- ternary .Release.Name (printf "%s-hilum" .Release.Name) (contains "hilum" .Release.Name) | trunc 39 | trimSuffix "-" -}}
{{- end }}

{{- define "hilum.releaseSelector" -}}
app.kubernetes.io/name: hilum
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* This and the templates below that name a component take (list $ COMPONENT). */}}
{{- define "hilum.selector" -}}
{{ include "hilum.releaseSelector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "hilum.metadata" -}}
{{- $ := first . -}}
name: {{ include "hilum.name" $ }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "hilum.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{- define "hilum.host" -}}
{{ include "hilum.name" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* Not empty for a component that gets a GPU. */}}
{{- define "hilum.onGpu" -}}
{{- if and (first .).Values.gpu.enabled (has (last .) (list "triton" "attribution" "training")) }}true{{ end -}}
{{- end }}

{{- define "hilum.tritonCallers" -}}
segmentation classifier attribution{{ if .Values.gateway.enabled }} gateway{{ end }}
{{- end }}

{{- define "hilum.image" -}}
{{- $ := first . -}}
image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}{{ if include "hilum.onGpu" . }}-gpu{{ end }}"
{{- end }}

{{- define "hilum.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "hilum.name" .)) }}
{{- end }}

{{- define "hilum.tokenSecret" -}}
{{ .Values.token.existingSecret | default (printf "%s-token" (include "hilum.name" .)) }}
{{- end }}

{{/* Empty for a release without a database. */}}
{{- define "hilum.databaseSecret" -}}
{{ ternary (printf "%s-database" (include "hilum.name" .)) .Values.database.existingSecret .Values.database.bundled.enabled }}
{{- end }}

{{- define "hilum.gatewayScheme" -}}
{{ ternary "https" "http" .Values.tls.enabled }}
{{- end }}

{{- define "hilum.gatewayPort" -}}
{{ ternary 443 80 .Values.tls.enabled }}
{{- end }}

{{- define "hilum.publicHost" -}}
{{ (urlParse .Values.gateway.publicUrl).hostname }}
{{- end }}

{{/* Selects this release's series. The PodMonitor gives them these labels. */}}
{{- define "hilum.series" -}}
job="hilum",namespace="{{ .Release.Namespace }}",release="{{ .Release.Name }}"
{{- end }}
