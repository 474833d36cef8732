{{- /* Each is made once: an upgrade reads it back from the cluster. */ -}}
{{- $name := include "hilum.name" . -}}
{{- $secrets := dict -}}
{{- if not .Values.token.existingSecret -}}
{{- $_ := set $secrets "token" (dict "token" (randAlphaNum 40 | b64enc)) -}}
{{- end -}}
{{- if .Values.s3.bundled.enabled -}}
{{- $_ := set $secrets "s3" (dict "access-key" (b64enc "hilum") "secret-key" (randAlphaNum 40 | b64enc)) -}}
{{- end -}}
{{- if .Values.database.bundled.enabled -}}
{{- $password := randAlphaNum 40 -}}
{{- $url := printf "postgresql://hilum:%s@%s:5432/hilum" $password (include "hilum.host" (list $ "database")) -}}
{{- $_ := set $secrets "database" (dict "password" (b64enc $password) "url" (b64enc $url)) -}}
{{- end -}}
{{- if and .Values.tls.enabled (not .Values.tls.existingSecret) -}}
{{- $names := append .Values.tls.extraNames "localhost" -}}
{{- with include "hilum.publicHost" . }}{{ $names = append $names . }}{{ end -}}
{{- range concat (without (keys .Values.services | sortAlpha) "training") (list "watcher" "gateway" "dicom") -}}
{{- $short := printf "%s-%s" $name . -}}
{{- $host := include "hilum.host" (list $ .) -}}
{{- $names = concat $names (list $short (trimSuffix ".svc" $host) $host (printf "%s.cluster.local" $host)) -}}
{{- end -}}
{{- $authority := genCA (printf "%s authority" $name) 3650 -}}
{{- $pair := genSignedCert $name (list "127.0.0.1") $names 3650 $authority -}}
{{- $_ := set $secrets "tls" (dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key)) -}}
{{- end -}}
{{- range $suffix, $fresh := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "hilum.metadata" (list $ $suffix) | nindent 2 }}
type: {{ ternary "kubernetes.io/tls" "Opaque" (eq $suffix "tls") }}
data: {{ (lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s" $name $suffix)).data | default $fresh | toJson }}
{{- end }}
