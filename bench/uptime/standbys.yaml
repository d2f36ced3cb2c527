dynamic_spec:
  computations:
    read: {standbys: 1}
    total: {standbys: 1}
