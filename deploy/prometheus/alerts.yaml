# Alert rules for Tailrace. docs/monitoring.md says what to do about each.
#
# Every controller reports the whole cluster, so each rule takes the `max` over them. `namespace` and
# `job` keep clusters apart.
groups:
  - name: tailrace
    rules:
      - alert: TailraceNoLeader
        # The second half holds when no controller is left to say so, and the workers are.
        expr: |
          max by (namespace, job) (tailrace_controller_has_leader) == 0
          or
          min by (namespace, job) (tailrace_worker_leader_silence_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No Tailrace controller leads.
          description: Running jobs go on, but none is replaced if it fails. Check the controllers, etcd and the store.

      - alert: TailraceJobPaused
        # A pipeline that has paused for a fault may have no jobs left to count.
        expr: |
          max by (namespace, job, pipeline) (tailrace_computation_jobs{state=~"paused|cancelled"}) > 0
          or
          (
            max by (namespace, job, pipeline) (tailrace_pipeline_state{state="paused"}) == 1
            unless on (namespace, job, pipeline)
            tailrace_pipeline_reason{reason_code="paused_by_user"}
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A job of {{ $labels.pipeline }} is paused.
          description: It waits for an outage to end, or for a person. `tailrace status {{ $labels.pipeline }}` says which.

      - alert: TailraceJobUnscheduled
        expr: |
          max by (namespace, job, pipeline) (tailrace_computation_jobs{state="need_schedule"}) > 0
          or
          max by (namespace, job, pipeline) (tailrace_pipeline_reason{reason_code="no_workers"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A job of {{ $labels.pipeline }} has no worker.
          description: Check that workers are running, and that they reach the controllers.

      - alert: TailraceLagGrowing
        # More than a minute's reading behind, and not catching up.
        expr: |
          max by (namespace, job, pipeline) (tailrace_pipeline_lag_records)
            > 60 * max by (namespace, job, pipeline) (rate(tailrace_pipeline_records_read_total[5m]))
          and
          max by (namespace, job, pipeline) (deriv(tailrace_pipeline_lag_records[5m])) >= 0
          and
          max by (namespace, job, pipeline) (tailrace_pipeline_state{state="working"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.pipeline }} is {{ $value | humanize }} records behind, and not catching up.'
          description: The console marks the bottleneck, and `tailrace status {{ $labels.pipeline }}` says what to raise.

      - alert: TailraceWatermarkStalled
        # With no input, a watermark that stands still is no fault.
        expr: |
          max by (namespace, job, pipeline) (changes(tailrace_pipeline_watermark_timestamp_seconds[5m])) == 0
          and
          (
            max by (namespace, job, pipeline) (rate(tailrace_pipeline_records_read_total[5m])) > 0
            or
            max by (namespace, job, pipeline) (tailrace_pipeline_lag_records) > 0
          )
          and
          max by (namespace, job, pipeline) (tailrace_pipeline_state{state="working"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The watermark of {{ $labels.pipeline }} stands still, though it has input.
          description: Its windows do not close. Look for the job with the lowest watermark.

      - alert: TailraceBadRecords
        expr: |
          max by (namespace, job, pipeline) (rate(tailrace_pipeline_records_bad_total[5m]))
            > 0.01 * max by (namespace, job, pipeline) (rate(tailrace_pipeline_records_read_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of the records of {{ $labels.pipeline }} are bad.
          description: They go to its `on_error` streams. The console shows the latest, with their errors.

      - alert: TailraceWorkerMemory
        expr: |
          max by (namespace, job, worker) (
            tailrace_cluster_worker_state_bytes / tailrace_cluster_worker_budget_bytes
          ) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: State takes {{ $value | humanizePercentage }} of the budget of worker {{ $labels.worker }}.
          description: Add workers, or give them more memory.
