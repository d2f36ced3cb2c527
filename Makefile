# Each target first installs whatever it needs and the machine lacks.
.PHONY: demo cluster test test-s3-store simulate simulate-scale fuzz chaos lint bench bench-functions bench-cluster bench-state bench-stores check-deploy check-install check-new check-wheel

# Run a windowed pipeline on a dev build, with no outside service, and print its console's address.
demo:
	@scripts/setup.sh build
	@scripts/demo.sh

# Run a cluster on this machine, with its etcd, PostgreSQL and Kafka, until Ctrl-C.
cluster:
	@scripts/setup.sh bench
	@cargo build --locked
	@scripts/cluster.sh

# Run every test, against real services. Building comes first, so that they do not wait on it.
# End-to-end tests mostly wait, so several run at once.
AT_ONCE ?= 3
test:
	scripts/setup.sh test
	cargo build --locked
	cargo test --workspace --locked --no-run
	scripts/check-sdks.sh test
	scripts/with-services.sh sh -c 'cargo test --workspace --locked && \
	  pytest companion-sdk/python/tests companion-sdk/conformance tests/chaos tests/compatibility && \
	  pytest --numprocesses $(AT_ONCE) tests/e2e'

# Run the cluster's fault and availability tests with S3 as the store, and count its requests.
test-s3-store:
	scripts/setup.sh test
	cargo build --locked
	TAILRACE_TEST_STORE=s3 scripts/with-services.sh pytest -rP \
	  tests/e2e/test_cluster.py tests/e2e/test_availability.py tests/e2e/s3_requests.py

# Run the simulator on 10,000 seeds, or on others with SEEDS=FIRST..END.
SEEDS ?= 0..10000
simulate:
	scripts/setup.sh build
	SIMULATION_SEEDS=$(SEEDS) cargo test --release --workspace --locked --test simulation -- --nocapture

# Measure the controller's CPU time with 1,000 simulated workers and 50,000 partitions. It is a dev
# build with the controller's own crates optimised, or a release build with PROFILE=--release.
PROFILE ?= $(foreach crate,controller proto,--config profile.dev.package.tailrace-$(crate).opt-level=3)
simulate-scale:
	scripts/setup.sh build
	cargo test $(PROFILE) --workspace --locked --test scale -- --ignored --nocapture

# Fuzz each of the project's parsers for a minute, or for SECONDS_EACH, from a random seed.
SECONDS_EACH ?= 60
fuzz:
	scripts/setup.sh build
	FUZZ_SECONDS=$(SECONDS_EACH) FUZZ_SEED=$$(date +%s)000000 \
	  cargo test --workspace --locked --lib fuzz_ -- --show-output

# Run a release build through 500 faults, on Linux. For options: make chaos OPTIONS=--help
chaos:
	scripts/setup.sh bench
	cargo build --release --locked
	bash -c 'source scripts/cache.sh && PYTHONPATH=tests/e2e "$$(python_environment)/bin/python" \
	  tests/chaos/main.py --binary "$$(built_binary release)" $(OPTIONS)'

lint:
	scripts/setup.sh lint
	scripts/lint.sh

# Compare a release build with Flink and Kafka Streams. For options: bench/run --help
bench:
	bench/run

# Compare functions in each language with the built-in aggregate, Quix Streams and PyFlink.
bench-functions:
	bench/run --workload running-sum

# Measure a cluster against its bars. For options: bench/cluster --help
bench-cluster:
	bench/run --workload tumbling --engines tailrace tailrace-cluster
	bench/cluster failover
	bench/cluster throttler
	bench/cluster stall
	bench/cluster rolling
	bench/cluster crash
	bench/cluster table

# Measure state that does not fit in memory.
bench-state:
	bench/cluster spill
	bench/cluster recovery
	bench/run --workload large-state

# Measure each store's latency.
bench-stores:
	scripts/setup.sh test
	cargo build --release --workspace --locked --example store_latency
	scripts/with-services.sh bench/stores

# Build, test and run each language's `tailrace new` project, or one with ONLY=LANGUAGE.
check-new:
	scripts/setup.sh test
	cargo build --locked
	bash -c 'source scripts/cache.sh && TAILRACE_TEST_BINARY=$$(built_binary debug) \
	  "$$(python_environment)/bin/pytest" tests/projects -k "$(ONLY)"'

# Install and upgrade the Helm chart on Kubernetes' own servers, and run its pods and the Compose
# file's services as local processes. It needs Linux, and root or sudo.
check-deploy:
	scripts/setup.sh deploy
	cargo build --locked
	scripts/check-deploy.sh

# Check that `cargo install` gives a binary that works on its own.
check-install:
	scripts/setup.sh build
	scripts/check-install.sh

# Check that the Python SDK's wheel, in a fresh environment, runs an example.
check-wheel:
	scripts/setup.sh lint
	cargo build --locked
	bash -c 'source scripts/cache.sh && companion-sdk/python/check-wheel.sh "$$(built_binary debug)"'
