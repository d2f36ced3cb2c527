# Prints each generated bid that takes the lead in its auction, in the workers' logs.
version: 1
name: leaders
spec:
  resources:
    py: {type: companion, command: [python3, /opt/app/leaders.py]}
  streams:
    leaders:
      schema: {auction: int64, bidder: int64, price: int64}
  computations:
    read:
      source: {type: generator, rate: 200/s, auctions: 100}
      output: bids
    lead:
      input: bids
      group_by: [auction]
      function: {resource: py, name: lead}
      output: leaders
  sinks:
    out: {type: stdout, input: leaders}
dynamic_spec:
  computations:
    lead: {partitions: 2, standbys: 1}
