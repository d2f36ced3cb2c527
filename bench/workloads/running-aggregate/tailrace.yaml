version: 1
name: running-aggregate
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
        schema: {auction: int64, price: int64}
      output: bids
    total:
      input: bids
      group_by: [auction]
      aggregate:
        bids: count(*)
        spent: sum(price)
      output: results
  sinks:
    out: {type: kafka, input: results, resource: kafka, topic: "${OUTPUT}", message_key: auction}
dynamic_spec:
  computations:
    # A key is written once an epoch, as a peer writes it once a batch or a commit.
    total: {max_batch_interval: 2s}
