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
  # Left as it is, it gives way to the region in an AWS endpoint's name.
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

# PostgreSQL, which the gateway needs. Every pod gets it. Once a store has had a database, it needs that one for good.
database:
  # For evaluation: one PostgreSQL on one volume. It replaces the next two values.
  bundled:
    enabled: false
    image: postgres:18.6
    size: 10Gi
    storageClass: ""
  # A Secret whose key url is postgresql://USER:PASSWORD@HOST/NAME. The database must exist.
  existingSecret: ""
  # A Secret whose ca.crt signed the server's certificate. End the url with ?sslmode=verify-full.
  caSecret: ""

tls:
  # false sends the token and the images in the clear. It is for a mesh that encrypts by itself.
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt. Default: the chart makes one, and keeps it across upgrades.
  existingSecret: ""
  # More DNS names for the certificate that the chart makes.
  extraNames: []
  # Callers of gRPC and of the watcher's page must also show a certificate that ca.crt signed. Needs existingSecret.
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

# The console, the HTTP API and the DICOM receiver.
gateway:
  # Needs a database.
  enabled: false
  replicas: 2
  # How many single images a pod works on at once.
  workers: 2
  resources: { requests: { cpu: 1, memory: 2Gi }, limits: { memory: 8Gi } }
  # An upload lies whole in /tmp before it goes to the store, and a pod that outgrows scratchSize is evicted.
  maxUploadGigabytes: 20
  scratchSize: 64Gi
  # What people type, such as https://hilum.example.org. An Ingress and OpenID Connect need it.
  publicUrl: ""
  # Programs and browsers must also show a certificate that the ca.crt of tls.existingSecret signed.
  clientCertificates: false
  # On port 443, or 80 without TLS.
  service:
    # ClusterIP, NodePort or LoadBalancer. The last two keep the caller's address, and need sourceRanges.
    type: ClusterIP
    annotations: {}
    # The networks that may connect, such as 10.20.0.0/16.
    sourceRanges: []
  # For the host of publicUrl. Needs networkPolicy.ingressControllers.
  ingress:
    enabled: false
    className: ""
    # The controller must speak TLS to the gateway, and allow large, slow requests. See deploy/values/gateway.yaml.
    annotations: {}
    # A Secret with tls.crt and tls.key for that host. Default: the controller's own certificate.
    tlsSecret: ""
  # Signing in with OpenID Connect. Register PUBLIC-URL/sign-in/callback with the issuer.
  oidc:
    issuer: ""
    clientId: ""
    # A Secret with the key client-secret.
    existingSecret: ""
    # The claim that names a person.
    claim: email
  # C-ECHO and C-STORE. STOW-RS is part of the HTTP API, and needs none of this.
  dicom:
    enabled: false
    port: 11112
    # No TLS, for senders that have none. Use it only inside a VPN.
    plain: false
    # A Secret with ca.crt. Every sender must then show a certificate that it signed.
    clientCaSecret: ""
    # As gateway.service.
    service:
      type: ClusterIP
      annotations: {}
      sourceRanges: []

watcher:
  # s3://BUCKET/PREFIX, which holds SITE/DELIVERY. Empty runs no watcher. A gateway shares the watching.
  incoming: ""
  # Called for the gateway's deliveries too.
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
  # NetworkPolicy peers that may call the services, the gateway and the watcher's page. Default: the release's namespace.
  clients:
    - podSelector: {}
  # Peers that may reach the gateway's HTTP port, and no other.
  ingressControllers: []
  # Peers that may read metrics. Default: every namespace.
  scrapers:
    - namespaceSelector: {}

serviceAccount:
  annotations: {}

# The most that a pod other than the gateway may keep in /tmp: copies of shards, files being uploaded, and models.
scratchSize: 20Gi

# More HILUM_* variables for every Hilum pod; see docs/service.md and docs/gateway.md. They outrank the chart's own.
settings: {}

# For every pod.
podLabels: {}
podAnnotations: {}
