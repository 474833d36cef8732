# Everything in one small cluster: no GPU, and S3 and Temporal bundled. It fits a node with 3 cores and 8 GiB free.
gpu: { enabled: false }
s3:
  bundled: { enabled: true }
temporal:
  bundled: { enabled: true }
watcher: { incoming: s3://incoming }
triton:
  resources: { requests: { cpu: 500m, memory: 1Gi } }
services:
  orchestrator: &small
    replicas: 1
    resources: { requests: { cpu: 200m, memory: 960Mi } }
  ingestion: *small
  segmentation: *small
  classifier: *small
  attribution: *small
  training: *small
