#!/usr/bin/env bash
# One SeaweedFS server, which speaks S3, on free loopback ports, with everything that it writes
# under DIR.
#
#   s3.sh start|stop|restart DIR      as kafka.sh does
#
# The keys are `tailrace` and `tailrace-secret`. With no keys, the bucket `public` may be read.
# The bucket `stores` is there from the start.
# TAILRACE_TEST_S3_TLS is the same server, with a certificate from DIR/ca.pem.
set -euo pipefail

# shellcheck source=tests/services/service.sh
source "$(dirname "$0")/service.sh"

configure() {
  local ports part at=0
  read -ra ports < <(free_ports 9)
  make_certificates server >setup.log 2>&1 || fail "openssl failed: see $dir/setup.log"
  cat >identities.json <<'JSON'
{"identities": [
  {"name": "tailrace", "actions": ["Admin", "Read", "List", "Write"],
   "credentials": [{"accessKey": "tailrace", "secretKey": "tailrace-secret"}]},
  {"name": "anonymous", "actions": ["Read:public", "List:public"]}
]}
JSON
  for part in s3 master volume filer; do
    printf '%s\n' "-$part.port=${ports[at]}" "-$part.port.grpc=${ports[at + 1]}"
    ((at += 2))
  done >flags
  # Each bucket takes seven volumes.
  printf '%s\n' -s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
    -master.volumeSizeLimitMB=256 -volume.max=1000 -volume.minFreeSpace=0 \
    -s3.config=identities.json -s3.port.iceberg=0 "-s3.port.https=${ports[8]}" \
    -s3.cert.file=server.pem -s3.key.file=server.key \
    -filer.localSocket=filer.sock -s3.localSocket=s3.sock >>flags
  printf 'export TAILRACE_TEST_S3%s=%q\n' '' "http://127.0.0.1:${ports[0]}" \
    _TLS "https://127.0.0.1:${ports[8]}" _DIR "$dir" >./env
}

signature() { echo "weed server -dir=$dir/data"; }

answers() {
  # shellcheck source=/dev/null
  source ./env
  local status
  status=$(curl --silent --noproxy '*' --max-time 30 --output /dev/null --write-out '%{http_code}' \
    --aws-sigv4 aws:amz:us-east-1:s3 --user tailrace:tailrace-secret \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --request PUT "$TAILRACE_TEST_S3/stores")
  [[ $status == 200 || $status == 409 ]]
}

start() {
  local flags weed
  weed=$(seaweedfs) || fail "SeaweedFS is not installed: run scripts/setup.sh"
  [[ -f env ]] || configure
  mapfile -t flags <flags
  mkdir -p data
  : >server.log
  TMPDIR=$dir nohup "$weed" server "-dir=$dir/data" "${flags[@]}" </dev/null >>server.log 2>&1 &
  echo $! >pid
  await server.log answers
}

main "$@"
