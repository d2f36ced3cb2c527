# Tailrace with a Python function. It serves as a worker's image, or as a sidecar's. From the root
# of the checkout, after building deploy/Dockerfile:
#
#   docker build -f deploy/example/Dockerfile -t tailrace-example:0.1.0 .

ARG TAILRACE=tailrace:0.1.0

FROM ${TAILRACE} AS packages
USER root
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
COPY companion-sdk/python /src/sdk
RUN python3 -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir /src/sdk

FROM ${TAILRACE}
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=packages /opt/venv /opt/venv
COPY deploy/example/leaders.py deploy/example/pipeline.yaml /opt/app/
ENV PATH=/opt/venv/bin:$PATH
USER 10001:10001
