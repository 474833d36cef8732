{{/* What all pods share. Each template takes (list $ COMPONENT). */}}

{{- define "hilum.podMetadata" -}}
{{- $ := first . -}}
{{- $own := dict "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes" "tmp,models" -}}
{{- if eq (last .) "training" -}}
{{- $own = dict "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" "karpenter.sh/do-not-disrupt" "true" -}}
{{- end -}}
labels:
  {{- merge (include "hilum.selector" . | fromYaml) $.Values.podLabels | toYaml | nindent 2 }}
annotations:
  {{- mergeOverwrite $own $.Values.podAnnotations | toYaml | nindent 2 }}
{{- end }}

{{- define "hilum.pod" -}}
{{- $ := first . -}}
{{- $onGpu := include "hilum.onGpu" . -}}
{{- $pool := ternary $.Values.gpu $.Values.cpu (not (empty $onGpu)) -}}
{{- /* initdb needs a user that its image knows by name. */ -}}
{{- $user := ternary 999 10001 (eq (last .) "database") -}}
{{- /* The account may carry a role for the store, which only Hilum's own code needs. */ -}}
{{- if not (has (last .) (list "triton" "s3" "temporal" "database" "test")) -}}
serviceAccountName: {{ include "hilum.name" $ }}
{{ end -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $pool.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $pool.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with $pool.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- if and (not $onGpu) $.Values.gpu.enabled $.Values.gpu.nodeSelector }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        {{- range $label, $value := $.Values.gpu.nodeSelector }}
        - matchExpressions: [{ key: {{ quote $label }}, operator: NotIn, values: [{{ quote $value }}] }]
        {{- end }}
{{- end }}
{{- end }}

{{- define "hilum.container" -}}
imagePullPolicy: {{ (first .).Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* Takes (list $ RESOURCES COMPONENT). */}}
{{- define "hilum.resources" -}}
{{- $resources := deepCopy (index . 1) -}}
{{- if include "hilum.onGpu" . -}}
{{- $resources = merge $resources (dict "limits" (dict (first .).Values.gpu.resource 1)) -}}
{{- end -}}
resources: {{ toJson $resources }}
{{- end }}

{{/* A GPU pod goes before its successor comes, since the pool may have no GPU to spare. */}}
{{- define "hilum.rollout" -}}
strategy:
  rollingUpdate:
    {{- if include "hilum.onGpu" . }}
    maxSurge: 0
    maxUnavailable: 1
    {{- else }}
    maxSurge: 100%
    maxUnavailable: 0
    {{- end }}
{{- end }}

{{- define "hilum.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "hilum.selector" . | nindent 8 }}
{{- end }}

{{- define "hilum.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "hilum.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "hilum.selector" . | nindent 6 }}
{{- end }}

{{/* Takes (list $ PORT-NAME PORT COMPONENT). Headless, because one virtual address would pin a gRPC client to one pod. */}}
{{- define "hilum.service" -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "hilum.metadata" . | nindent 2 }}
spec:
  {{- if eq (index . 1) "grpc" }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "hilum.selector" . | nindent 4 }}
  ports:
    - { name: {{ index . 1 }}, port: {{ index . 2 }}, targetPort: {{ index . 1 }} }
{{- end }}
