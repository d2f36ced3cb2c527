version: 1
name: filter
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
        schema: {auction: int64, bidder: int64, price: int64, channel: string}
      output: bids
    pick:
      input: bids
      where: channel = 'web'
      select: {auction: auction, bidder: bidder, cents: price * 100}
      output: results
  sinks:
    out: {type: kafka, input: results, resource: kafka, topic: "${OUTPUT}", message_key: auction}
