global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: hilum
    static_configs:
      - { targets: ["server:9090"], labels: { component: server } }
      - { targets: ["gateway:9090"], labels: { component: gateway } }
      - { targets: ["watcher:9090"], labels: { component: watcher } }
    # By DNS, so that under the cpu profile Triton is absent rather than down.
    dns_sd_configs:
      - { names: [triton], type: A, port: 8002 }
    relabel_configs:
      - { target_label: component, source_labels: [__meta_dns_name], regex: (.+) }
      - { target_label: namespace, replacement: compose }
      - { target_label: release, replacement: hilum }
