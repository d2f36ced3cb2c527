version: 1
name: hopping
spec:
  resources:
    kafka: {type: kafka, bootstrap_servers: "${KAFKA}"}
  computations:
    read:
      source:
        type: kafka
        resource: kafka
        topic: ${INPUT}
        finite: true
        schema: {auction: int64, price: int64, ts: timestamp}
      event_time: {column: ts, out_of_orderness: 1s}
      output: bids
    total:
      input: bids
      group_by: [auction]
      window: {size: 1m, every: 30s}
      aggregate:
        bids: count(*)
        spent: sum(price)
      output: results
  sinks:
    out: {type: kafka, input: results, resource: kafka, topic: "${OUTPUT}", message_key: auction}
