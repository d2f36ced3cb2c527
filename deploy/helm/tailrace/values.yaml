# docs/kubernetes.md explains these. Start from values-testing.yaml or values-production.yaml.

# Built from deploy/Dockerfile, and pushed where your nodes can pull it.
image:
  repository: tailrace
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The chart installs neither etcd nor the store.
etcd:
  # Such as [https://etcd-0.etcd:2379].
  endpoints: []
  # Keeps clusters apart that share an etcd. The default is NAMESPACE.RELEASE.
  namespace: ""
  # A Secret with ca.crt, and with tls.crt and tls.key if clientCertificate is true.
  tlsSecret: ""
  clientCertificate: false
  # A Secret with username and password.
  userSecret: ""

store:
  # A Secret whose key `url` holds postgres://USER:PASSWORD@HOST/DATABASE, or an s3:// URL.
  secret: ""
  # A Secret that is mounted at /etc/tailrace/store, for the URL's sslrootcert, sslcert and sslkey.
  tlsSecret: ""

tokens:
  # A Secret with admin, read and worker.
  secret: ""
tls:
  # A Secret with ca.crt, tls.crt and tls.key. The certificate must name SERVICE.NAMESPACE.svc.
  secret: ""
  # Mutual TLS. A browser then needs a certificate for the console too.
  requireClientCertificate: false
# Makes whichever of those two Secrets is not named, and keeps it through upgrades.
generateSecrets: false

# For a cluster whose pods' first address is IPv6.
ipv6: false
# text or json.
logFormat: json

controller:
  replicas: 2
  # Overrides of `image`.
  image: {}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}
  # `required` gives each pod a node of its own, and `preferred` tries to.
  antiAffinity: preferred
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  env: []

worker:
  replicas: 2
  # Overrides of `image`, such as one that holds your functions.
  image: {}
  resources:
    requests: {cpu: "1", memory: 2Gi}
    # The memory budget follows this limit.
    limits: {memory: 2Gi}
  # A smaller budget, such as 1GiB, leaves room for companions that the worker starts.
  memory: ""
  # How long a hand-over may take. The pod's grace period is 15 s more.
  leaveTimeoutSeconds: 60
  # What standbys are kept apart by: the node's `zone`, which needs Kubernetes 1.35, or the `node`.
  failureDomain: zone
  # What a spec may use: see docs/spec.md.
  allow:
    secretEnv: []
    secretFiles: []
    paths: []
    commands: []
    companionEnv: []
  # Companions in containers of their own, by name. Each has a `port` on the pod's loopback, and
  # any fields of a container.
  sidecars: {}
  antiAffinity: preferred
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  env: []
  envFrom: []
  volumes: []
  volumeMounts: []

# Specs to apply after each install, upgrade and rollback: --set-file pipelines.totals=totals.yaml
# Each is a file's text, or a list of texts of which the later are overlays.
pipelines: {}
apply:
  # Drains and restarts a pipeline whose `spec` has changed. If false, that fails the upgrade.
  restart: true
  # For the specs' ${VARIABLES}.
  variables: {}
  timeoutSeconds: 600
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}

networkPolicy:
  enabled: true
  # Who may call the controllers, beside the release's own pods. Each is a NetworkPolicy peer.
  clients: []
  # Who may reach both controllers and workers, to read their metrics.
  monitoring: []
  # If there are any of these rules, pods may reach only what they allow, DNS and each other.
  egress: []

# For the Prometheus Operator. Let Prometheus in with networkPolicy.monitoring.
podMonitor:
  enabled: false
  labels: {}

serviceAccount:
  annotations: {}

# These two meet the restricted Pod Security Standard.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
