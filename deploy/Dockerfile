# The image of controllers, workers and the client. From the root of the checkout:
#
#   docker build -f deploy/Dockerfile -t tailrace:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY scripts/setup.sh scripts/cache.sh scripts/
COPY Cargo.toml .
RUN scripts/setup.sh build
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/var/cache/tailrace \
    cargo install --locked --path cli --target-dir /var/cache/tailrace --root /out

# Not a smaller base: a shell guards each companion, and applies the chart's pipelines.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 tini zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tailrace \
    && useradd --uid 10001 --gid 10001 --no-log-init --home-dir /var/lib/tailrace tailrace \
    && install --directory --owner tailrace --group tailrace /var/lib/tailrace
COPY --from=build /out/bin/tailrace /usr/local/bin/tailrace
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/tailrace
# tini reaps what a killed companion leaves behind.
ENTRYPOINT ["tini", "--", "tailrace"]
CMD ["--help"]
