#!/usr/bin/env bash
# Runs a command with the services, data sets and Python packages that tests need, then stops the
# services, however it ends. For example:
#
#   scripts/with-services.sh pytest -k flights
set -euo pipefail

# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

PATH=$(python_environment)/bin:$PATH
VEGA_DATASETS=$(vega_datasets)
TAILRACE_TEST_BINARY=${TAILRACE_TEST_BINARY:-$(built_binary debug)}
export VEGA_DATASETS TAILRACE_TEST_BINARY

names=(kafka etcd postgres s3)
services=$(mktemp -d)
# Under root, PostgreSQL runs as another user, who must be able to reach its folder.
chmod a+x "$services"
finish() {
  local status=$? name
  for name in "${names[@]}"; do "$checkout/tests/services/$name.sh" stop "$services/$name"; done
  if ((status == 0)); then
    rm -rf "$services"
  else
    rm -rf "$services"/*/data
    echo "The services' logs are in $services" >&2
  fi
}
trap finish EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

for name in "${names[@]}"; do
  "$checkout/tests/services/$name.sh" start "$services/$name" >/dev/null
  # shellcheck source=/dev/null
  source "$services/$name/env"
done
"$@"
