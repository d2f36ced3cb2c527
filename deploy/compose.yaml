# A cluster for a laptop, running example/pipeline.yaml:
#
#   docker compose -f deploy/compose.yaml up --build
#
# It has no tokens and no TLS, so its one published port is on loopback.
name: tailrace

x-store: &store
  TAILRACE_STORE: postgres://tailrace@postgres:5432/tailrace?sslmode=disable
  PGPASSWORD: &password ${POSTGRES_PASSWORD:-tailrace}
  TAILRACE_INSECURE: "true"

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-example: &example
  <<: *confined
  build:
    context: ..
    dockerfile: deploy/example/Dockerfile
    args: {TAILRACE: base}
    additional_contexts: {base: "service:controller"}

x-worker: &worker
  <<: *example
  environment:
    <<: *store
    TAILRACE_CONTROLLER: controller:7400
    TAILRACE_LISTEN: 0.0.0.0:7401
    TAILRACE_MEMORY: 256MiB
    TAILRACE_ALLOW_COMMAND: python3 /opt/app/*.py
  # The workers then stop first, while there is a leader to tell.
  depends_on: [controller]
  # Longer than --leave-timeout.
  stop_grace_period: 75s
  restart: unless-stopped

services:
  etcd:
    build:
      dockerfile_inline: |
        FROM debian:bookworm-slim
        RUN apt-get update && apt-get install --yes --no-install-recommends etcd-server
        USER etcd
    # It has no volume: the store holds all that matters.
    command:
      - etcd
      - --data-dir=/tmp/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-retention=1
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment: {POSTGRES_USER: tailrace, POSTGRES_PASSWORD: *password}
    volumes: ["store:/var/lib/postgresql/data"]
    restart: unless-stopped

  controller:
    <<: *confined
    image: tailrace:0.1.0
    pull_policy: build
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [controller, --etcd, "http://etcd:2379", --listen, "0.0.0.0:7400", --advertise, "controller:7400"]
    environment:
      <<: *store
      # For `docker compose exec controller tailrace list`.
      TAILRACE_CONTROLLER: 127.0.0.1:7400
    ports: ["127.0.0.1:7400:7400"]
    depends_on: [etcd, postgres]
    restart: unless-stopped

  worker-1:
    <<: *worker
    command: [worker, --id, worker-1, --advertise, "worker-1:7401"]

  worker-2:
    <<: *worker
    command: [worker, --id, worker-2, --advertise, "worker-2:7401"]

  apply:
    <<: *example
    command: [apply, -f, /opt/app/pipeline.yaml, --restart, --controller, "controller:7400"]
    depends_on: [worker-1, worker-2]
    # It fails while the controller is still starting.
    restart: on-failure:10

volumes:
  store:
