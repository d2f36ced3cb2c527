#!/usr/bin/env bash
# Runs specs/demo.yaml on a dev build, slowly enough to watch in the console.
# Its progress is thrown away, so every run prints the same.
set -euo pipefail

# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"
cd "$checkout"

cargo build --locked
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT
echo 'spec: {computations: {read: {source: {rate: 2000/s}}}}' >"$data/paced.yaml"
"$(built_binary debug)" run -f specs/demo.yaml -f "$data/paced.yaml" --data-dir "$data" \
  --listen "${TAILRACE_LISTEN:-127.0.0.1:0}"
