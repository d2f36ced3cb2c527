dynamic_spec:
  computations:
    read: {desired_concurrency: 1}
    total: {partitions: 1}
