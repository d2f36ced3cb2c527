# Passes each order on once. Its id is remembered for an hour of event time, and then forgotten.
#
#   pip install ./companion-sdk/python    # in a virtual environment
#   tailrace run -f specs/deduplication.yaml
version: 1
name: deduplication
spec:
  resources:
    py:
      type: companion
      command: [python3, specs/deduplication.py]
  streams:
    unique_orders:
      schema: &order {order_id: int64, customer: int64, ts: timestamp}
  computations:
    read:
      source:
        type: file
        path: specs/data/orders.jsonl
        schema: *order
      event_time: {column: ts, out_of_orderness: 5m}
      output: orders
    deduplicate:
      input: orders
      group_by: [order_id]
      function: {resource: py, name: deduplicate, parameters: {minutes: 60}}
      output: unique_orders
  sinks:
    out: {type: stdout, input: unique_orders}
