version: 1
name: totals
spec:
  resources:
    kafka: {type: kafka, bootstrap_servers: "${KAFKA}"}
  computations:
    read:
      source:
        type: kafka
        resource: kafka
        topic: payments
        schema: {account: int64, amount: int64}
      output: payments
    total:
      input: payments
      group_by: [account]
      aggregate:
        payments: count(*)
        total: sum(amount)
      output: totals
  sinks:
    out: {type: kafka, input: totals, resource: kafka, topic: totals, message_key: account}
