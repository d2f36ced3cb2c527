# Each stage has a sink, so that a violation shows where it began.
name: chaos
spec:
  resources:
    kafka: {type: kafka, bootstrap_servers: "${KAFKA}"}
    py: {type: companion, command: ["${PYTHON}", "${COMPANION}"]}
  streams:
    entries:
      schema: {auction: int64, id: int64, number: int64, previous: int64}
    totals:
      schema: {auction: int64, window_end: timestamp, bids: int64, spent: int64}
  computations:
    read:
      source:
        type: kafka
        resource: kafka
        topic: bids
        schema: {id: int64, auction: int64, price: int64, ts: timestamp}
      event_time: {column: ts, out_of_orderness: 100ms}
      where: price > 0
      output: bids
    pick: {input: bids, select: {auction: auction, id: id, price: price}, output: copies}
    tally:
      input: bids
      group_by: [auction]
      function: {resource: py, name: tally}
      outputs: [entries, totals]
    shelve: {input: totals, derive: {shelf: auction % 500}, output: shelved}
    rank:
      input: shelved
      group_by: [shelf]
      window: {size: 4s, every: 2s}
      aggregate:
        totals: count(*)
        bids: sum(bids)
        spent: sum(spent)
        # So that the windows spill too.
        ballast: length(max(repeat('x', 4000 + bids)))
      output: league
  sinks:
    to_copies: {type: kafka, resource: kafka, input: copies, topic: copies, message_key: auction}
    to_entries: {type: kafka, resource: kafka, input: entries, topic: entries, message_key: auction}
    to_totals: {type: kafka, resource: kafka, input: totals, topic: totals, message_key: auction}
    to_league: {type: kafka, resource: kafka, input: league, topic: league, message_key: shelf}
dynamic_spec:
  computations:
    # No partition may count as idle, or which bids are late would depend on timing.
    read: {idle_timeout: 1h}
    # A message that is in hand at each of `tries` kills would be blamed for them.
    tally: {standbys: 1, tries: 20}
    rank: {standbys: 1}
