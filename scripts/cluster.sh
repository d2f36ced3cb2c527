#!/usr/bin/env bash
# Runs etcd, PostgreSQL, Kafka, two controllers and three workers on loopback until it is
# interrupted, and then removes their data. It uses the dev build, or TAILRACE_TEST_BINARY.
set -euo pipefail

# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

binary=$(realpath "${TAILRACE_TEST_BINARY:-$(built_binary debug)}")
services=(etcd postgres kafka)
folder=$(mktemp -d)
# Under root, PostgreSQL runs as another user, who must be able to reach its folder.
chmod a+x "$folder"
cd "$folder"

finish() {
  local name pid
  trap '' INT TERM HUP
  set +e
  echo "Stopping the cluster" >&2
  {
    for pid in $(jobs -p); do kill -KILL "$pid"; done
    wait
  } 2>/dev/null
  for name in "${services[@]}"; do "$checkout/tests/services/$name.sh" stop "$folder/$name"; done
  rm -rf "$folder"
}
trap finish EXIT
trap 'exit 0' INT TERM HUP

# Sets `address`, and adds a line to `servers`.
serve() { # NAME ARGUMENT...
  : >"$1.log"
  "$binary" "${@:2}" --store "$TAILRACE_TEST_POSTGRES" --listen 127.0.0.1:0 >>"$1.log" 2>&1 &
  until [[ $(<"$1.log") =~ listening\ on\ ([0-9.:]+) ]]; do
    if ! kill -0 $! 2>/dev/null; then
      cat "$1.log" >&2
      exit 1
    fi
    sleep 0.1
  done
  address=${BASH_REMATCH[1]}
  printf -v servers '%s  %-14s%-18spid %s\n' "${servers:-}" "$1" "$address" $!
}

for name in "${services[@]}"; do
  echo "Starting $name" >&2
  "$checkout/tests/services/$name.sh" start "$folder/$name" >/dev/null
  # shellcheck source=/dev/null
  source "$name/env"
done
"$(python_environment)/bin/python" - "$TAILRACE_TEST_KAFKA" <<'PYTHON'
import sys
from confluent_kafka.admin import AdminClient, NewTopic

admin = AdminClient({"bootstrap.servers": sys.argv[1]})
for creation in admin.create_topics([NewTopic(name, 4, 1) for name in ("bids", "totals")]).values():
    creation.result(60)
PYTHON

controllers=
for name in controller-1 controller-2; do
  serve "$name" controller --etcd "$TAILRACE_TEST_ETCD"
  controllers+=${controllers:+,}$address
done
mkdir out
for name in worker-1 worker-2 worker-3; do
  serve "$name" worker --id "$name" --controller "$controllers" --allow-path "$folder/out"
done
deadline=$((SECONDS + 60))
until (($("$binary" workers --controller "$controllers" | grep -c worker-) == 3)); do
  if ((SECONDS > deadline)); then
    tail ./*.log >&2
    exit 1
  fi
  sleep 0.1
done

mkdir bin
ln -s "$binary" bin/tailrace
# shellcheck disable=SC2016
printf 'export TAILRACE_CONTROLLER=%q KAFKA=%q OUT=%q PATH=%q:$PATH\n' \
  "$controllers" "$TAILRACE_TEST_KAFKA" "$folder/out" "$folder/bin" >./env

cat <<TEXT

The cluster is up. Its logs are in $folder, and specs may use files in \$OUT.

$servers
The console is at http://${controllers%%,*}/

In another terminal, in this checkout:

  source $folder/env
  tailrace workers
  tailrace apply -f specs/bid-feed.yaml                # 1,000 bids a second into Kafka
  tailrace apply -f specs/auction-totals.yaml          # their totals, every ten seconds
  tailrace status auction-totals
  tailrace tail auction-totals totals                  # until Ctrl-C
  RATE=5000/s tailrace apply -f specs/bid-feed.yaml    # a live change
  $(printf '%-53s' "kill -9 $!")# worker-3's jobs move within seconds
  tailrace stop auction-totals

Ctrl-C stops everything and removes its data.
TEXT
wait
