# Small, with tokens and a certificate of its own making. Add `etcd.endpoints` and `store.secret`.
generateSecrets: true
logFormat: text

controller:
  replicas: 1

worker:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 512Mi}
  leaveTimeoutSeconds: 20

networkPolicy:
  # Any pod of the namespace.
  clients:
    - podSelector: {}
