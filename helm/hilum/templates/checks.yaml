{{- /* What the schema cannot say, or cannot say clearly. */ -}}
{{- with .Values -}}
{{- if not .image.repository -}}
{{- fail "set image.repository to where you pushed the images of docker/Dockerfile" -}}
{{- end -}}
{{- if .s3.bundled.enabled -}}
{{- if or .s3.endpoint .s3.store .s3.existingSecret .s3.iam -}}
{{- fail "s3.bundled.enabled replaces s3.endpoint, s3.store, s3.existingSecret and s3.iam; set one or the other" -}}
{{- end -}}
{{- else if not (and .s3.endpoint .s3.store) -}}
{{- fail "set s3.endpoint and s3.store, or for evaluation s3.bundled.enabled" -}}
{{- else if eq (not .s3.existingSecret) (not .s3.iam) -}}
{{- fail "set either s3.existingSecret or s3.iam" -}}
{{- end -}}
{{- if eq (not .temporal.address) (not .temporal.bundled.enabled) -}}
{{- fail "set either temporal.address or, for evaluation, temporal.bundled.enabled" -}}
{{- end -}}
{{- if and .tls.clientCertificates (not (and .tls.enabled .tls.existingSecret)) -}}
{{- fail "tls.clientCertificates needs tls.enabled and tls.existingSecret: the chart's own authority can sign no client" -}}
{{- end -}}
{{- if and .database.bundled.enabled (or .database.existingSecret .database.caSecret) -}}
{{- fail "database.bundled.enabled replaces database.existingSecret and database.caSecret; set one or the other" -}}
{{- else if and .database.caSecret (not .database.existingSecret) -}}
{{- fail "database.caSecret needs database.existingSecret" -}}
{{- end -}}
{{- if and .watcher.webhook.url (not (and (or .watcher.incoming .gateway.enabled) .watcher.webhook.existingSecret)) -}}
{{- fail "watcher.webhook.url needs watcher.webhook.existingSecret, and watcher.incoming or gateway.enabled" -}}
{{- end -}}
{{- if and .expiry.fingerprints (not .expiry.days) -}}
{{- fail "expiry.fingerprints needs expiry.days" -}}
{{- end -}}
{{- if and (eq .autoscaling.method "keda") (not .autoscaling.prometheus) -}}
{{- fail "autoscaling.method keda needs autoscaling.prometheus" -}}
{{- end -}}
{{- range $name, $service := .services -}}
{{- if and (ne $.Values.autoscaling.method "none") (gt (int $service.replicas) (int $service.maxReplicas)) -}}
{{- fail (printf "services.%s.replicas is above its maxReplicas" $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- if .Values.gateway.enabled -}}
{{- $tls := .Values.tls -}}
{{- $policy := .Values.networkPolicy -}}
{{- with .Values.gateway -}}
{{- if not (include "hilum.databaseSecret" $) -}}
{{- fail "gateway.enabled needs database.existingSecret, or for evaluation database.bundled.enabled" -}}
{{- end -}}
{{- $gibibytes := dict "M" 0.00093 "Mi" 0.00097 "G" 0.93 "Gi" 1 "T" 931 "Ti" 1024 -}}
{{- $room := mulf (regexFind "\\d+" .scratchSize) (get $gibibytes (regexFind "\\D+" .scratchSize)) -}}
{{- if ge (dig "HILUM_MAX_UPLOAD_GIGABYTES" .maxUploadGigabytes $.Values.settings | float64) $room -}}
{{- fail "gateway.scratchSize must be above gateway.maxUploadGigabytes, or settings.HILUM_MAX_UPLOAD_GIGABYTES if that is set: one upload could get the pod evicted" -}}
{{- end -}}
{{- if and .clientCertificates (not (and $tls.enabled $tls.existingSecret)) -}}
{{- fail "gateway.clientCertificates needs tls.enabled and tls.existingSecret: the chart's own authority can sign no client" -}}
{{- end -}}
{{- if and .ingress.enabled (not .publicUrl) -}}
{{- fail "gateway.ingress.enabled needs gateway.publicUrl" -}}
{{- end -}}
{{- if and .ingress.enabled $policy.enabled (not $policy.ingressControllers) -}}
{{- fail "gateway.ingress.enabled needs networkPolicy.ingressControllers, or the controller could not reach the gateway" -}}
{{- end -}}
{{- if and (or .oidc.issuer .oidc.clientId .oidc.existingSecret) (not (and .oidc.issuer .oidc.clientId .publicUrl)) -}}
{{- fail "OpenID Connect needs gateway.oidc.issuer, gateway.oidc.clientId and gateway.publicUrl" -}}
{{- end -}}
{{- $services := dict "gateway.service" .service -}}
{{- if .dicom.enabled -}}
{{- $_ := set $services "gateway.dicom.service" .dicom.service -}}
{{- if and .dicom.clientCaSecret (or .dicom.plain (not $tls.enabled)) -}}
{{- fail "gateway.dicom.clientCaSecret needs tls.enabled, and no gateway.dicom.plain" -}}
{{- end -}}
{{- if not (or $tls.enabled .dicom.plain (eq .dicom.service.type "ClusterIP")) -}}
{{- fail "without tls.enabled, DICOM would cross the network in the clear; set gateway.dicom.plain if that is meant" -}}
{{- end -}}
{{- end -}}
{{- range $name, $service := $services -}}
{{- if and (ne $service.type "ClusterIP") (not $service.sourceRanges) -}}
{{- fail (printf "%s.type %s needs %s.sourceRanges; 0.0.0.0/0 is everyone" $name $service.type $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- else if or .Values.gateway.ingress.enabled .Values.gateway.dicom.enabled -}}
{{- fail "gateway.ingress.enabled and gateway.dicom.enabled need gateway.enabled" -}}
{{- end -}}
