# Adds each customer's country to orders, asking an HTTP service at most 20 times a second. The
# script starts a stand-in for that service, unless DIRECTORY_URL names one.
#
#   pip install ./companion-sdk/python    # in a virtual environment
#   tailrace run -f specs/enrichment.yaml
version: 1
name: enrichment
spec:
  resources:
    py:
      type: companion
      command: [python3, specs/enrichment.py]
      env:
        DIRECTORY_URL: "${DIRECTORY_URL:-}"
  streams:
    enriched:
      schema: {order_id: int64, customer: int64, country: string}
  computations:
    read:
      source:
        type: file
        path: specs/data/orders.jsonl
        schema:
          order_id: int64
          customer: {type: int64, required: true}
      output: orders
    enrich:
      input: orders
      group_by: [customer]
      function: {resource: py, name: enrich, throttlers: [directory]}
      on_error: {to: not_enriched}
      output: enriched
  sinks:
    out: {type: stdout, input: enriched}
    bad: {type: file, input: not_enriched, path: out/not-enriched}
dynamic_spec:
  throttlers:
    directory: {rate: 20/s}
