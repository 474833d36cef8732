# Your own S3, Temporal, Secrets and Prometheus. Copy it, replace every name, and add the file for your GPU pool.
# gateway.yaml adds the console, the HTTP API and the DICOM receiver.
s3:
  endpoint: https://s3.example.org
  store: s3://hilum/store
  existingSecret: hilum-s3-keys
  readable: [s3://datasets]
temporal:
  address: temporal-frontend.temporal.svc:7233
  namespace: hilum
tls: { existingSecret: hilum-certificate }
token: { existingSecret: hilum-api-token }
watcher:
  incoming: s3://deliveries/incoming
  webhook: { url: https://pipeline.example.org/hilum, existingSecret: hilum-webhook }
expiry: { days: 90, cacheSchedule: 47 3 * * 0 }
autoscaling:
  method: keda
  prometheus: http://prometheus-operated.monitoring.svc:9090
monitoring:
  labels: { release: kube-prometheus-stack }
networkPolicy:
  scrapers:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }
