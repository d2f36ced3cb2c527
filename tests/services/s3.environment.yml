# The S3-compatible server that tests run against.
channels: [conda-forge]
dependencies:
  - seaweedfs=4.18
