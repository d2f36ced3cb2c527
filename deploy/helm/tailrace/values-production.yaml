# Outlasts the loss of a node. Make the three Secrets, and add `image`, `etcd.endpoints` and the
# peers of `networkPolicy`.
store:
  secret: tailrace-store
tokens:
  secret: tailrace-tokens
tls:
  secret: tailrace-tls

controller:
  replicas: 3
  antiAffinity: required
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 1Gi}

worker:
  replicas: 3
  antiAffinity: required
  # A worker counts its cores by its CPU limit, and with none by its node's.
  resources:
    requests: {cpu: "4", memory: 8Gi}
    limits: {cpu: "4", memory: 8Gi}
  # Longer than the cluster's move_timeout.
  leaveTimeoutSeconds: 150
