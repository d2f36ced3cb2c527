#!/usr/bin/env bash
# Runs tests/deploy, as root in network and mount namespaces of its own. Arguments go to pytest.
set -euo pipefail

# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"
cd "$checkout"

binary=${TAILRACE_TEST_BINARY:-$(built_binary debug)}
path=$(python_environment)/bin:$(kubernetes_servers)/bin:$PATH:/usr/sbin
root=(env)
((EUID == 0)) || root=(sudo env)

# With a /run/netns of its own, the hosts that the tests make end with them.
"${root[@]}" PATH="$path" XDG_CACHE_HOME="${cache%/*}" TAILRACE_TEST_BINARY="$binary" \
  PYTHONDONTWRITEBYTECODE=1 \
  unshare --net --mount bash -ec '
    mkdir -p /run/netns
    mount -t tmpfs tmpfs /run/netns
    ip link set lo up
    exec pytest -p no:cacheprovider tests/deploy "$@"' bash "$@"
