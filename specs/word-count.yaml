# Counts words, with a Swift function that splits lines and a transform that keeps each count.
#
#   pip install ./companion-sdk/python    # in a virtual environment
#   tailrace run -f specs/word-count.yaml
version: 1
name: word-count
spec:
  resources:
    py:
      type: companion
      command: [python3, specs/word_count.py]
  streams:
    words:
      schema: {word: string}
    counts:
      schema: {word: string, count: int64}
  computations:
    read:
      source:
        type: file
        path: specs/data/lines.jsonl
        schema: {line: string}
      output: lines
    split:
      input: lines
      function: {resource: py, name: split}
      swift: true
      output: words
    count:
      input: words
      group_by: [word]
      function: {resource: py, name: count}
      output: counts
  sinks:
    out: {type: stdout, input: counts}
