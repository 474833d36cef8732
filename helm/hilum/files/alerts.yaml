# docs/operations.md says what to do about each. The chart narrows every selector to its own release.
groups:
  - name: hilum
    rules:
      - alert: HilumPodDown
        expr: up{job="hilum"} == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A {{ $labels.component }} pod does not answer for its metrics.
      - alert: HilumNoOrchestrator
        expr: absent(hilum_steps_waiting{job="hilum"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: No orchestrator has reached Temporal, so no job starts and nothing scales.
      - alert: HilumQueueUnserved
        expr: |
          max by (namespace, release, queue) (hilum_steps_waiting{job="hilum"}) > 0
          unless on (namespace, release, queue) hilum_steps_running{job="hilum"}
        for: 20m
        labels: { severity: critical }
        annotations:
          summary: Steps wait for {{ $labels.queue }}, and no pod pulls them.
      - alert: HilumJobsStalled
        expr: |
          max by (namespace, release) (hilum_jobs_unfinished{job="hilum"}) > 0
          unless on (namespace, release) hilum_steps_running{job="hilum"} > 0
          unless on (namespace, release) increase(hilum_steps_total{job="hilum",outcome="done"}[10m]) > 0
        for: 20m
        labels: { severity: critical }
        annotations:
          summary: Jobs are unfinished, and no step runs or ends.
      - alert: HilumJobOld
        expr: max by (namespace, release) (hilum_oldest_job_seconds{job="hilum"}) > 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A job has been unfinished for {{ $value | humanizeDuration }}.
      - alert: HilumJobFailed
        expr: sum by (namespace, release, kind) (increase(hilum_jobs_total{job="hilum",state="failed"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A job ({{ $labels.kind }}) failed, and not through its input.
      - alert: HilumStepsFailing
        expr: sum by (namespace, release, queue) (increase(hilum_steps_total{job="hilum",outcome="failed"}[10m])) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Steps of {{ $labels.queue }} keep failing and being retried.
      - alert: HilumCallsFailing
        expr: |
          sum by (namespace, release, component)
            (rate(hilum_grpc_calls_total{job="hilum",code=~"INTERNAL|UNKNOWN|UNAVAILABLE|RESOURCE_EXHAUSTED"}[10m]))
          / sum by (namespace, release, component) (rate(hilum_grpc_calls_total{job="hilum"}[10m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} fails or turns away {{ $value | humanizePercentage }} of its calls."
      - alert: HilumMixedBuilds
        expr: count by (namespace, release) (count by (namespace, release, build) (hilum_build_info{job="hilum"})) > 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Pods run different builds, which do not share work.
      - alert: HilumWatcherStalled
        # All but the process that watches report 0. That means "never" only where a watcher runs.
        expr: |
          time() - max by (namespace, release) (
            hilum_last_scan_timestamp_seconds{job="hilum"} > 0
            or hilum_last_scan_timestamp_seconds{job="hilum",component="watcher"}
          ) > 900
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: The watcher has not listed the incoming deliveries for half an hour.
      - alert: HilumIncomingNotAudited
        expr: max by (namespace, release) (hilum_incoming_troubles{job="hilum"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} things in the incoming folder are not audited."
      - alert: HilumDatabaseDown
        # The least, since the five services always report 1.
        expr: min by (namespace, release) (hilum_database_up{job="hilum"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The database does not answer a gateway or watcher, so deliveries are neither taken nor audited.
      - alert: HilumRequestsFailing
        expr: |
          sum by (namespace, release) (rate(hilum_http_requests_total{job="hilum",status=~"5.."}[10m]))
          / sum by (namespace, release) (rate(hilum_http_requests_total{job="hilum"}[10m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The gateway fails {{ $value | humanizePercentage }} of its HTTP requests.
      - alert: HilumDicomNotStored
        expr: |
          sum by (namespace, release, outcome)
            (increase(hilum_dicom_files_total{job="hilum",outcome=~"refused|failed"}[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: DICOM files were sent and not stored ({{ $labels.outcome }}).
      - alert: HilumDicomSenderUnknown
        expr: sum by (namespace, release) (increase(hilum_dicom_strangers_total{job="hilum"}[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: A DICOM sender that belongs to no site was refused.
      - alert: HilumDeliveryNotPassed
        expr: |
          sum by (namespace, release, outcome)
            (increase(hilum_deliveries_total{job="hilum",outcome!~"pass|warn"}[1h])) > 0
        labels: { severity: info }
        annotations:
          summary: A delivery ended as {{ $labels.outcome }}.
      - alert: HilumWebhookRefused
        expr: max by (namespace, release) (hilum_webhooks_waiting{job="hilum"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The webhook has not accepted {{ $value }} verdicts.
      - alert: HilumRecordUnreadable
        expr: max by (namespace, release) (hilum_unreadable_records{job="hilum"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} records in the store are damaged, or were written by a newer Hilum."
      - alert: HilumTritonSaturated
        expr: |
          sum by (namespace, release) (rate(nv_inference_queue_duration_us{job="hilum"}[10m]))
          / sum by (namespace, release) (rate(nv_inference_request_duration_us{job="hilum"}[10m])) > 0.75
        for: 30m
        labels: { severity: info }
        annotations:
          summary: Requests spend {{ $value | humanizePercentage }} of their time in Triton's queue.
