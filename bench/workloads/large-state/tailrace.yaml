version: 1
name: large-state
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
        schema: {key: string, value: int64}
      output: payments
    sum: {input: payments, group_by: [key], aggregate: {total: sum(value)}, output: sums}
  sinks:
    out: {type: kafka, input: sums, resource: kafka, topic: "${OUTPUT}", message_key: key}
