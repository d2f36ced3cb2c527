#!/usr/bin/env bash
# Every linter, the quickest first.
set -euo pipefail

# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"
cd "$checkout"
PATH=$(python_environment)/bin:$PATH

set -x
cargo fmt --all --check
"$(biome_program)" ci --error-on-warnings
ruff format --check
ruff check
shellcheck --external-sources .ci/run bench/run bench/cluster bench/stores scripts/*.sh tests/services/*.sh
shellcheck companion-sdk/python/*.sh deploy/helm/tailrace/files/*.sh
companion-sdk/python/generate.sh --check
mypy
scripts/check-sdks.sh lint
cargo clippy --workspace --all-targets --locked -- -D warnings
