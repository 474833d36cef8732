# Hilum on one machine, with its store and its SQLite database in a volume. docs/operations.md has the steps.
#
#   docker compose --profile cpu up --build     or --profile gpu; never both
name: hilum

x-locked: &locked
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  HILUM_TEMPORAL: temporal:7233
  HILUM_METRICS_LISTEN: 0.0.0.0:9090
  HILUM_TOKEN: ${HILUM_TOKEN:?choose a token, such as the output of openssl rand -hex 20}
  # Empty means SQLite, in the store. The volume must then be on a local disk.
  HILUM_DATABASE: ${HILUM_DATABASE:-}
  # No TLS: ports are published on this machine's loopback only.
  HILUM_INSECURE: "true"

x-build: &build
  context: ../..
  dockerfile: docker/Dockerfile

x-hilum: &hilum
  <<: *locked
  image: hilum:local
  pull_policy: build
  build:
    <<: *build
    args: { FLAVOUR: cpu, TORCH_INDEX: "${TORCH_INDEX:-}" }
  depends_on: [temporal]
  stop_grace_period: 30s
  volumes:
    - store:/data
    - /tmp
    - ${INCOMING:?name the folder that holds SITE/DELIVERY}:/incoming:ro
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/healthz')"]
    start_period: 60s

x-gpu: &gpu
  resources:
    reservations:
      devices:
        - { driver: nvidia, count: 1, capabilities: [gpu] }

services:
  server:
    <<: *hilum
    profiles: [cpu]
    command: [serve, --listen, "0.0.0.0:50051"]
    environment: *settings
    ports: ["127.0.0.1:50051:50051"]

  server-gpu:
    <<: *hilum
    profiles: [gpu]
    image: hilum:local-gpu
    build:
      <<: *build
      args: { FLAVOUR: gpu }
    command: [serve, --listen, "0.0.0.0:50051"]
    environment:
      <<: *settings
      HILUM_TRITON: triton:8001
    depends_on: [temporal, triton]
    deploy: *gpu
    ports: ["127.0.0.1:50051:50051"]
    networks:
      default: { aliases: [server] }
      triton: {}

  triton:
    <<: *locked
    profiles: [gpu]
    image: nvcr.io/nvidia/tritonserver:26.02-py3
    user: "10001:10001"
    entrypoint: [tritonserver]
    command: [--model-repository=/models, --model-control-mode=explicit, --strict-readiness=false, --allow-http=false]
    environment: { HOME: /tmp, NVIDIA_TF32_OVERRIDE: "0", ORT_DISABLE_TELEMETRY: "1" }
    tmpfs: [/tmp, "/models:mode=1777"]
    deploy: *gpu
    networks: [triton]

  # Under either profile it answers for single images on the CPU.
  gateway:
    <<: *hilum
    image: hilum:local-gateway
    command: [serve, gateway, --http, "0.0.0.0:8000", --dicom, "0.0.0.0:11112"]
    environment:
      <<: *settings
      HILUM_INCOMING: /incoming
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:11112:11112"]

  watcher:
    <<: *hilum
    image: hilum:local-watcher
    command: [watch, /incoming]
    environment:
      <<: *settings
      HILUM_INDEX_LISTEN: 0.0.0.0:8080
    ports: ["127.0.0.1:8080:8080"]

  # Its state may be lost: the store lists the unfinished jobs, and the server starts them again.
  temporal:
    <<: *locked
    image: temporalio/temporal:1.7.0
    command: [server, start-dev, --headless, --ip=0.0.0.0, --db-filename=/tmp/temporal.db]
    environment: { HOME: /tmp, TEMPORAL_VERSION_CHECK_DISABLED: "1" }
    volumes: [/tmp]

  prometheus:
    <<: *locked
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../helm/hilum/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    networks: [default, triton]

  grafana:
    <<: *locked
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${HILUM_TOKEN}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    tmpfs: [/tmp]
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/hilum.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/hilum.yaml:ro
      - ../../helm/hilum/files/dashboard.json:/etc/grafana/dashboards/hilum.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

networks:
  # Whoever can load a model can run code on Triton, so it has no port on the host and no way out.
  triton: { internal: true }

volumes:
  store: {}
  metrics: {}
  grafana: {}
