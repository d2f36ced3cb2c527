# Alerts when an account's payments of the last 24 hours pass a threshold, and not again until the
# total has been back at or under it.
#
#   pip install ./companion-sdk/python    # in a virtual environment
#   tailrace run -f specs/spending-alerts.yaml
#
# The threshold is in the dynamic_spec, so on a cluster `tailrace apply` changes it with no restart.
version: 1
name: spending-alerts
spec:
  resources:
    py:
      type: companion
      command: [python3, specs/spending_alerts.py]
  streams:
    alerts:
      schema:
        account: string
        ts: timestamp
        total: decimal(18,2)
        threshold: decimal(18,2)
  computations:
    read:
      source:
        type: file
        path: specs/data/payments.jsonl
        schema:
          account: string
          amount: {type: "decimal(12,2)", required: true}
          ts: timestamp
      event_time: {column: ts, out_of_orderness: 5m}
      output: payments
    watch:
      input: payments
      group_by: [account]
      function: {resource: py, name: watch}
      output: alerts
  sinks:
    out: {type: stdout, input: alerts}
dynamic_spec:
  computations:
    watch:
      parameters:
        threshold: ${THRESHOLD:-1000}
