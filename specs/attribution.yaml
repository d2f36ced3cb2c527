# Joins each show of an advertisement to the clicks of the 30 minutes that follow it.
#
#   pip install ./companion-sdk/python    # in a virtual environment
#   tailrace run -f specs/attribution.yaml
version: 1
name: attribution
spec:
  resources:
    py:
      type: companion
      command: [python3, specs/attribution.py]
      processes: 2
  streams:
    outcomes:
      schema: {show_id: int64, clicks: int64}
  computations:
    read_shows:
      source:
        type: file
        path: specs/data/shows.jsonl
        schema: {show_id: int64, ts: timestamp}
      event_time: {column: ts, out_of_orderness: 5m}
      output: shows
    read_clicks:
      source:
        type: file
        path: specs/data/clicks.jsonl
        schema: {show_id: int64, ts: timestamp}
      event_time: {column: ts, out_of_orderness: 5m}
      output: clicks
    attribute:
      inputs: [shows, clicks]
      group_by: [show_id]
      function: {resource: py, name: attribute}
      output: outcomes
  sinks:
    out: {type: stdout, input: outcomes}
