# docs/operations.md is the manual. deploy/values/ has files to start from.

image:
  # Required: where you pushed the images of docker/Dockerfile.
  repository: ""
  # Default: the chart's appVersion. Pods with a GPU run TAG-gpu.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, for every image in the chart.
  pullSecrets: []

# The pool for Triton, attribution and training. Each of their pods takes one GPU.
gpu:
  # false runs everything on CPU nodes.
  enabled: true
  # Other pods keep off the nodes that match, tainted or not.
  nodeSelector: {}
  tolerations:
    - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
  # Such as nvidia.com/mig-1g.10gb for a slice.
  resource: nvidia.com/gpu
  runtimeClassName: ""

# The pool for everything else.
cpu:
  nodeSelector: {}
  tolerations: []

s3:
  # For evaluation: one MinIO on one volume, with the buckets hilum and incoming. It replaces the next five values.
  bundled:
    enabled: false
    image: pgsty/minio:RELEASE.2026-08-04T00-00-00Z
    size: 50Gi
    storageClass: ""
  endpoint: ""
  # s3://BUCKET or s3://BUCKET/PREFIX. The bucket must exist.
  store: ""
  # A Secret with the keys access-key and secret-key.
  existingSecret: ""
  # Take the pod's AWS role instead of keys. See serviceAccount.annotations.
  iam: false
  # A Secret whose ca.crt signed the endpoint's certificate.
  caSecret: ""
  region: us-east-1
  # Buckets or prefixes in which callers may name datasets and models.
  readable: []

temporal:
  # For evaluation: Temporal's development server. It replaces the next four values.
  bundled:
    enabled: false
    image: temporalio/temporal:1.7.0
  # HOST:PORT.
  address: ""
  # It must exist.
  namespace: default
  tls: false
  # A Secret with the key api-key.
  existingSecret: ""

tls:
  # false sends the token and the images in the clear. It is for a mesh that encrypts by itself.
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt. Default: the chart makes one, and keeps it across upgrades.
  existingSecret: ""
  # More DNS names for the certificate that the chart makes.
  extraNames: []
  # Callers must also show a certificate that ca.crt signed. Needs existingSecret.
  clientCertificates: false

token:
  # A Secret with the key token. Default: the chart makes one, and keeps it across upgrades.
  existingSecret: ""

# replicas is the fixed number, or the least under autoscaling. 0 scales from zero under KEDA, and is 1 otherwise.
# workers is how many steps a pod runs at once, each on one core. Training runs one step on that many cores.
services:
  orchestrator:
    replicas: 2
    maxReplicas: 4
    workers: 2
    resources: { requests: { cpu: 1, memory: 3Gi }, limits: { memory: 8Gi } }
  ingestion:
    replicas: 1
    maxReplicas: 16
    workers: 2
    resources: { requests: { cpu: 2, memory: 2Gi }, limits: { memory: 8Gi } }
  segmentation:
    replicas: 1
    maxReplicas: 8
    workers: 2
    resources: { requests: { cpu: 1, memory: 1Gi }, limits: { memory: 4Gi } }
  classifier:
    replicas: 1
    maxReplicas: 8
    workers: 2
    resources: { requests: { cpu: 2, memory: 2Gi }, limits: { memory: 8Gi } }
  attribution:
    replicas: 1
    maxReplicas: 2
    workers: 2
    resources: { requests: { cpu: 1, memory: 4Gi }, limits: { memory: 12Gi } }
  training:
    replicas: 0
    maxReplicas: 2
    workers: 3
    resources: { requests: { cpu: 3, memory: 6Gi }, limits: { memory: 12Gi } }

triton:
  # false runs networks on ONNX Runtime inside the services.
  enabled: true
  image: nvcr.io/nvidia/tritonserver:26.02-py3
  replicas: 1
  resources: { requests: { cpu: 2, memory: 4Gi }, limits: { memory: 12Gi } }

watcher:
  # s3://BUCKET/PREFIX, which holds SITE/DELIVERY. Empty runs no watcher.
  incoming: ""
  webhook:
    url: ""
    # A Secret with the key secret, which signs the calls.
    existingSecret: ""
  resources: { requests: { cpu: 100m, memory: 512Mi }, limits: { memory: 2Gi } }

expiry:
  # Delete finished jobs and uploads after this many days, nightly. 0 keeps them.
  days: 0
  # Then also forget the pictures of deliveries that old.
  fingerprints: false
  # A cron schedule for emptying the cache, which holds a copy of every picture. Empty never does.
  cacheSchedule: ""

autoscaling:
  # none; keda; or adapter, for plain autoscalers fed by deploy/monitoring/prometheus-adapter.yaml.
  method: none
  # For keda: the URL of the Prometheus that scrapes this release.
  prometheus: ""

monitoring:
  # A Grafana dashboard, and where the Prometheus Operator is installed, a PodMonitor and alert rules.
  enabled: true
  # Labels by which your Prometheus selects those two.
  labels: {}

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may call the services and read the watcher's page. Default: the release's namespace.
  clients:
    - podSelector: {}
  # Peers that may read metrics. Default: every namespace.
  scrapers:
    - namespaceSelector: {}

serviceAccount:
  annotations: {}

# The most that a pod may keep in /tmp: copies of shards, files being uploaded, and models.
scratchSize: 20Gi

# More HILUM_* variables for every Hilum pod; see docs/service.md. They outrank the chart's own.
settings: {}

# For every pod.
podLabels: {}
podAnnotations: {}
