apiVersion: v2
name: tailrace
description: Exactly-once stream processing over Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
# For sidecars that outlive the worker's hand-over.
kubeVersion: ">=1.29.0-0"
