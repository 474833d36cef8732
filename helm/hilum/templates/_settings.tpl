{{/* The environment, files and probes of a container that runs `hilum`. Each template takes (list $ COMPONENT). */}}

{{- define "hilum.shutdownSeconds" -}}
{{ dig "HILUM_SHUTDOWN_SECONDS" 60 (first .).Values.settings }}
{{- end }}

{{- define "hilum.env" -}}
{{- $ := first . -}}
{{- $component := last . -}}
{{- $name := include "hilum.name" $ -}}
{{- $plain := dict -}}
{{- $secret := dict -}}

{{- with $.Values.s3 -}}
{{- $keys := .existingSecret -}}
{{- $_ := merge $plain (dict "HILUM_S3_REGION" .region "HILUM_BUCKETS" (join "," .readable)) -}}
{{- if .bundled.enabled -}}
{{- $keys = printf "%s-s3" $name -}}
{{- $_ := merge $plain (dict "HILUM_STORE" "s3://hilum" "HILUM_S3_ENDPOINT" (printf "http://%s:9000" (include "hilum.host" (list $ "s3")))) -}}
{{- else -}}
{{- $_ := merge $plain (dict "HILUM_STORE" .store "HILUM_S3_ENDPOINT" .endpoint "HILUM_S3_IAM" .iam) -}}
{{- if .caSecret }}{{ $_ := set $plain "HILUM_S3_CA" "/etc/hilum/s3/ca.crt" }}{{ end -}}
{{- end -}}
{{- if $keys -}}
{{- $_ := merge $secret (dict "HILUM_S3_ACCESS_KEY" (list $keys "access-key") "HILUM_S3_SECRET_KEY" (list $keys "secret-key")) -}}
{{- end -}}
{{- end -}}

{{- if not (hasPrefix "expire" $component) -}}
{{- $_ := merge $plain (dict "HILUM_METRICS_LISTEN" "0.0.0.0:9090" "HILUM_SHUTDOWN_SECONDS" (include "hilum.shutdownSeconds" .)) -}}
{{- with $.Values.temporal -}}
{{- if .bundled.enabled -}}
{{- $_ := set $plain "HILUM_TEMPORAL" (printf "%s:7233" (include "hilum.host" (list $ "temporal"))) -}}
{{- else -}}
{{- $_ := merge $plain (dict "HILUM_TEMPORAL" .address "HILUM_TEMPORAL_NAMESPACE" .namespace "HILUM_TEMPORAL_TLS" .tls) -}}
{{- with .existingSecret }}{{ $_ := set $secret "HILUM_TEMPORAL_API_KEY" (list . "api-key") }}{{ end -}}
{{- end -}}
{{- end -}}
{{- with include "hilum.databaseSecret" $ }}{{ $_ := set $secret "HILUM_DATABASE" (list . "url") }}{{ end -}}
{{- if $.Values.database.caSecret }}{{ $_ := set $plain "PGSSLROOTCERT" "/etc/hilum/database/ca.crt" }}{{ end -}}
{{- $_ := set $secret "HILUM_TOKEN" (list (include "hilum.tokenSecret" $) "token") -}}
{{- if $.Values.tls.enabled -}}
{{- $_ := merge $plain (dict "HILUM_TLS_CERT" "/etc/hilum/tls/tls.crt" "HILUM_TLS_KEY" "/etc/hilum/tls/tls.key") -}}
{{- $asking := ternary $.Values.gateway $.Values.tls (eq $component "gateway") -}}
{{- if $asking.clientCertificates }}{{ $_ := set $plain "HILUM_TLS_CLIENT_CA" "/etc/hilum/tls/ca.crt" }}{{ end -}}
{{- else -}}
{{- $_ := set $plain "HILUM_INSECURE" true -}}
{{- end -}}
{{- end -}}

{{- with get $.Values.services $component -}}
{{- $_ := merge $plain (dict "HILUM_LISTEN" "0.0.0.0:50051" "HILUM_WORKERS" .workers "HILUM_DEDICATED_TRAINING" true) -}}
{{- end -}}
{{- if and $.Values.triton.enabled (has $component (include "hilum.tritonCallers" $ | splitList " ")) -}}
{{- $_ := set $plain "HILUM_TRITON" (printf "%s:8001" (include "hilum.host" (list $ "triton"))) -}}
{{- end -}}
{{- if eq $component "watcher" }}{{ $_ := set $plain "HILUM_INDEX_LISTEN" "0.0.0.0:8080" }}{{ end -}}
{{- /* Leases in the database choose which of these watches, and which calls the webhook. */ -}}
{{- if has $component (list "watcher" "gateway") -}}
{{- $_ := merge $plain (dict "HILUM_INCOMING" $.Values.watcher.incoming "HILUM_WEBHOOK_URL" $.Values.watcher.webhook.url) -}}
{{- with $.Values.watcher.webhook.existingSecret }}{{ $_ := set $secret "HILUM_WEBHOOK_SECRET" (list . "secret") }}{{ end -}}
{{- end -}}
{{- if eq $component "gateway" -}}
{{- with $.Values.gateway -}}
{{- $_ := merge $plain (dict "HILUM_HTTP_LISTEN" "0.0.0.0:8080" "HILUM_PUBLIC_URL" .publicUrl) -}}
{{- $_ := merge $plain (dict "HILUM_WORKERS" .workers "HILUM_MAX_UPLOAD_GIGABYTES" .maxUploadGigabytes) -}}
{{- if .oidc.issuer -}}
{{- $_ := merge $plain (dict "HILUM_OIDC_ISSUER" .oidc.issuer "HILUM_OIDC_CLIENT_ID" .oidc.clientId "HILUM_OIDC_CLAIM" .oidc.claim) -}}
{{- with .oidc.existingSecret }}{{ $_ := set $secret "HILUM_OIDC_CLIENT_SECRET" (list . "client-secret") }}{{ end -}}
{{- end -}}
{{- if .dicom.enabled -}}
{{- $_ := merge $plain (dict "HILUM_DICOM_LISTEN" "0.0.0.0:11112" "HILUM_DICOM_PLAIN" .dicom.plain) -}}
{{- if .dicom.clientCaSecret }}{{ $_ := set $plain "HILUM_DICOM_CLIENT_CA" "/etc/hilum/dicom/ca.crt" }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- /* toJson, because Go would print a million as 1e+06. */ -}}
{{- range $variable, $value := $.Values.settings -}}
{{- $_ := set $plain $variable (ternary $value (toJson $value) (kindIs "string" $value)) -}}
{{- end -}}
env:
  {{- range $variable, $value := $plain }}
  {{- if $value }}
  - { name: {{ $variable }}, value: {{ quote $value }} }
  {{- end }}
  {{- end }}
  {{- range $variable, $source := $secret }}
  - { name: {{ $variable }}, valueFrom: { secretKeyRef: { name: {{ first $source | quote }}, key: {{ last $source }} } } }
  {{- end }}
{{- end }}

{{/* The Secret that each folder under /etc/hilum holds. */}}
{{- define "hilum.secretFolders" -}}
{{- $ := first . -}}
{{- if and $.Values.tls.enabled (not (hasPrefix "expire" (last .))) }}
tls: {{ include "hilum.tlsSecret" $ | quote }}
{{- end }}
{{- if and $.Values.s3.caSecret (not $.Values.s3.bundled.enabled) (ne (last .) "test") }}
s3: {{ quote $.Values.s3.caSecret }}
{{- end }}
{{- if and $.Values.database.caSecret (not (hasPrefix "expire" (last .))) (ne (last .) "test") }}
database: {{ quote $.Values.database.caSecret }}
{{- end }}
{{- if and (eq (last .) "gateway") $.Values.gateway.dicom.enabled $.Values.gateway.dicom.clientCaSecret }}
dicom: {{ quote $.Values.gateway.dicom.clientCaSecret }}
{{- end }}
{{- end }}

{{- define "hilum.mounts" -}}
volumeMounts:
  - { name: tmp, mountPath: /tmp }
  {{- range $folder, $_ := include "hilum.secretFolders" . | fromYaml }}
  - { name: {{ $folder }}, mountPath: /etc/hilum/{{ $folder }}, readOnly: true }
  {{- end }}
{{- end }}

{{- define "hilum.volumes" -}}
{{- $values := (first .).Values -}}
volumes:
  - { name: tmp, emptyDir: { sizeLimit: {{ ternary $values.gateway.scratchSize $values.scratchSize (eq (last .) "gateway") }} } }
  {{- range $folder, $secret := include "hilum.secretFolders" . | fromYaml }}
  - { name: {{ $folder }}, secret: { secretName: {{ quote $secret }}, defaultMode: 0440 } }
  {{- end }}
{{- end }}

{{/* /healthz fails while the store or the database is awaited, which a restart would not mend; so liveness asks only for an answer. */}}
{{- define "hilum.probes" -}}
startupProbe:
  httpGet: { path: /metrics, port: metrics }
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 150
readinessProbe:
  httpGet: { path: /healthz, port: metrics }
  periodSeconds: 10
  timeoutSeconds: 10
livenessProbe:
  httpGet: { path: /metrics, port: metrics }
  periodSeconds: 30
  timeoutSeconds: 20
  failureThreshold: 10
{{- end }}
