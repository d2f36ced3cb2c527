# promtool test rules deploy/prometheus/alerts.test.yaml
#
# Each test has a case that must fire, and beside it the near misses that must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: no leader, but not during an election or for one controller that is cut off
    interval: 1m
    input_series:
      - {series: 'tailrace_controller_has_leader{job="lost", instance="c1"}', values: 1x4 0x10}
      - {series: 'tailrace_controller_has_leader{job="lost", instance="c2"}', values: 1x4 0x10}
      - {series: 'tailrace_controller_has_leader{job="election", instance="c1"}', values: 1x5 0 1x8}
      - {series: 'tailrace_controller_has_leader{job="cut-off", instance="c1"}', values: 0x15}
      - {series: 'tailrace_controller_has_leader{job="cut-off", instance="c2"}', values: 1x15}
      - {series: 'tailrace_worker_leader_silence_seconds{job="cut-off", instance="w1"}', values: 0+60x15}
      - {series: 'tailrace_worker_leader_silence_seconds{job="cut-off", instance="w2"}', values: 0x15}
      - {series: 'tailrace_worker_leader_silence_seconds{job="all-dead", instance="w1"}', values: 0x4 60+60x10}
    alert_rule_test:
      - {alertname: TailraceNoLeader, eval_time: 5m}
      - alertname: TailraceNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: lost, severity: critical}
            exp_annotations: &no-leader
              summary: No Tailrace controller leads.
              description: Running jobs go on, but none is replaced if it fails. Check the controllers, etcd and the store.
          - exp_labels: {job: all-dead, severity: critical}
            exp_annotations: *no-leader

  - name: a paused job, once for all controllers, but not a short outage or a user's pause
    interval: 1m
    input_series:
      - {series: 'tailrace_computation_jobs{pipeline="outage", state="paused", instance="c1"}', values: 0 2x9}
      - {series: 'tailrace_computation_jobs{pipeline="outage", state="paused", instance="c2"}', values: 0 2x9}
      - {series: 'tailrace_computation_jobs{pipeline="blip", state="paused"}', values: 0 0 0 1 0x6}
      - {series: 'tailrace_computation_jobs{pipeline="fine", state="running"}', values: 4x10}
      - {series: 'tailrace_pipeline_state{pipeline="fault", state="paused"}', values: 0 1x9}
      - {series: 'tailrace_pipeline_reason{pipeline="fault", reason_code="bad_record"}', values: _ 1x9}
      - {series: 'tailrace_pipeline_state{pipeline="by-user", state="paused"}', values: 1x10}
      - {series: 'tailrace_pipeline_reason{pipeline="by-user", reason_code="paused_by_user"}', values: 1x10}
    alert_rule_test:
      - {alertname: TailraceJobPaused, eval_time: 2m}
      - alertname: TailraceJobPaused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {pipeline: outage, severity: critical}
            exp_annotations:
              summary: A job of outage is paused.
              description: It waits for an outage to end, or for a person. `tailrace status outage` says which.
          - exp_labels: {pipeline: fault, severity: critical}
            exp_annotations:
              summary: A job of fault is paused.
              description: It waits for an outage to end, or for a person. `tailrace status fault` says which.

  - name: a job with no worker, but not one that is being moved
    interval: 1m
    input_series:
      - {series: 'tailrace_computation_jobs{pipeline="waiting", state="need_schedule"}', values: 1x10}
      - {series: 'tailrace_pipeline_reason{pipeline="unplaced", reason_code="no_workers"}', values: 1x10}
      - {series: 'tailrace_computation_jobs{pipeline="moved", state="need_schedule"}', values: 0 1 0 1 0 1 1 0x3}
    alert_rule_test:
      - alertname: TailraceJobUnscheduled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {pipeline: waiting, severity: critical}
            exp_annotations:
              summary: A job of waiting has no worker.
              description: Check that workers are running, and that they reach the controllers.
          - exp_labels: {pipeline: unplaced, severity: critical}
            exp_annotations:
              summary: A job of unplaced has no worker.
              description: Check that workers are running, and that they reach the controllers.

  - name: lag that grows or is stuck, but not lag that is small, shrinking or a stopped pipeline's
    interval: 1m
    input_series:
      - {series: 'tailrace_pipeline_lag_records{pipeline="slow"}', values: 100000+5000x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="slow"}', values: 0+60000x20}
      - {series: 'tailrace_pipeline_state{pipeline="slow", state="working"}', values: 1x20}
      - {series: 'tailrace_pipeline_lag_records{pipeline="stuck"}', values: 500x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="stuck"}', values: 9000x20}
      - {series: 'tailrace_pipeline_state{pipeline="stuck", state="working"}', values: 1x20}
      - {series: 'tailrace_pipeline_lag_records{pipeline="small"}', values: 100+10x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="small"}', values: 0+60000x20}
      - {series: 'tailrace_pipeline_state{pipeline="small", state="working"}', values: 1x20}
      - {series: 'tailrace_pipeline_lag_records{pipeline="quiet"}', values: 0x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="quiet"}', values: 9000x20}
      - {series: 'tailrace_pipeline_state{pipeline="quiet", state="working"}', values: 1x20}
      - {series: 'tailrace_pipeline_lag_records{pipeline="backfill"}', values: 9000000-50000x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="backfill"}', values: 0+60000x20}
      - {series: 'tailrace_pipeline_state{pipeline="backfill", state="working"}', values: 1x20}
      - {series: 'tailrace_pipeline_lag_records{pipeline="stopped"}', values: 500x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="stopped"}', values: 9000x20}
      - {series: 'tailrace_pipeline_state{pipeline="stopped", state="working"}', values: 0x20}
    alert_rule_test:
      - {alertname: TailraceLagGrowing, eval_time: 10m}
      - alertname: TailraceLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {pipeline: slow, severity: warning}
            exp_annotations:
              summary: slow is 200k records behind, and not catching up.
              description: The console marks the bottleneck, and `tailrace status slow` says what to raise.
          - exp_labels: {pipeline: stuck, severity: warning}
            exp_annotations:
              summary: stuck is 500 records behind, and not catching up.
              description: The console marks the bottleneck, and `tailrace status stuck` says what to raise.

  - name: a stalled watermark, but not an old one that moves, or one with no input
    interval: 1m
    input_series:
      - {series: 'tailrace_pipeline_watermark_timestamp_seconds{pipeline="stalled"}', values: 0+60x4 240x20}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="stalled"}', values: 0+600x25}
      - {series: 'tailrace_pipeline_state{pipeline="stalled", state="working"}', values: 1x25}
      - {series: 'tailrace_pipeline_watermark_timestamp_seconds{pipeline="backfill"}', values: -9000000+600x25}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="backfill"}', values: 0+600x25}
      - {series: 'tailrace_pipeline_state{pipeline="backfill", state="working"}', values: 1x25}
      - {series: 'tailrace_pipeline_watermark_timestamp_seconds{pipeline="quiet"}', values: 240x25}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="quiet"}', values: 600x25}
      - {series: 'tailrace_pipeline_lag_records{pipeline="quiet"}', values: 0x25}
      - {series: 'tailrace_pipeline_state{pipeline="quiet", state="working"}', values: 1x25}
      - {series: 'tailrace_pipeline_watermark_timestamp_seconds{pipeline="stopped"}', values: 240x25}
      - {series: 'tailrace_pipeline_lag_records{pipeline="stopped"}', values: 70x25}
      - {series: 'tailrace_pipeline_state{pipeline="stopped", state="working"}', values: 0x25}
    alert_rule_test:
      - {alertname: TailraceWatermarkStalled, eval_time: 15m}
      - alertname: TailraceWatermarkStalled
        eval_time: 22m
        exp_alerts:
          - exp_labels: {pipeline: stalled, severity: warning}
            exp_annotations:
              summary: The watermark of stalled stands still, though it has input.
              description: Its windows do not close. Look for the job with the lowest watermark.

  - name: many bad records, and a worker that is nearly full
    interval: 1m
    input_series:
      - {series: 'tailrace_pipeline_records_bad_total{pipeline="many"}', values: 0+20x15}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="many"}', values: 0+1000x15}
      - {series: 'tailrace_pipeline_records_bad_total{pipeline="few"}', values: 0+5x15}
      - {series: 'tailrace_pipeline_records_read_total{pipeline="few"}', values: 0+1000x15}
      - {series: 'tailrace_cluster_worker_state_bytes{worker="w1"}', values: 900x15}
      - {series: 'tailrace_cluster_worker_budget_bytes{worker="w1"}', values: 1000x15}
      - {series: 'tailrace_cluster_worker_state_bytes{worker="w2"}', values: 700x15}
      - {series: 'tailrace_cluster_worker_budget_bytes{worker="w2"}', values: 1000x15}
    alert_rule_test:
      - alertname: TailraceBadRecords
        eval_time: 15m
        exp_alerts:
          - exp_labels: {pipeline: many, severity: warning}
            exp_annotations:
              summary: More than 1% of the records of many are bad.
              description: They go to its `on_error` streams. The console shows the latest, with their errors.
      - alertname: TailraceWorkerMemory
        eval_time: 15m
        exp_alerts:
          - exp_labels: {worker: w1, severity: warning}
            exp_annotations:
              summary: State takes 90% of the budget of worker w1.
              description: Add workers, or give them more memory.
