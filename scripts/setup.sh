#!/usr/bin/env bash
# Installs what is missing, and nothing else, to build, test, lint or benchmark Tailrace.
set -euo pipefail

# shellcheck source=scripts/cache.sh
source "$(dirname "$0")/cache.sh"

purpose=${1:-test}
if [[ $# -gt 1 || ! $purpose =~ ^(build|test|lint|bench|deploy)$ ]]; then
  echo "usage: setup.sh [build|test|lint|bench|deploy]" >&2
  exit 2
fi

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

has() { command -v "$1"; }

has_java() {
  [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

has_python() {
  python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))'
}

# Debian packages these apart from protoc.
has_standard_protos() {
  protoc --descriptor_set_out=/dev/null google/protobuf/descriptor.proto
}

need() { # DESCRIPTION DEBIAN_PACKAGE CHECK...
  "${@:3}" >/dev/null 2>&1 && return
  missing+=("  - $1")
  packages+=("$2")
}

find_missing() {
  missing=()
  packages=()
  need "a C compiler" build-essential has cc
  need "a C++ compiler" build-essential has c++
  need "make" make has make
  need "pkg-config" pkg-config has pkg-config
  need "protoc" protobuf-compiler has protoc
  need "protobuf's standard .proto files" libprotobuf-dev has_standard_protos
  need "OpenSSL's headers" libssl-dev pkg-config --exists openssl
  need "zlib's headers" zlib1g-dev pkg-config --exists zlib
  [[ $purpose == build ]] && return
  need "Python 3.11 or later, with venv" python3-venv has_python
  [[ $purpose == bench ]] || need "npm" npm has npm
  [[ $purpose == lint ]] && return
  need "a JDK, 17 or later" default-jdk-headless has_java
  need "Maven" maven has mvn
  need "the openssl command" openssl has openssl
  need "ps" procps has ps
  need "PostgreSQL's server" postgresql postgres_programs
  need "etcd" etcd-server has etcd
  [[ $purpose == bench ]] && return
  need "Chromium" chromium has chromium
  need "curl" curl has curl
  need "Prometheus, with promtool" prometheus has promtool
  [[ $purpose == deploy ]] || return 0
  need "ip" iproute2 env PATH="$PATH:/usr/sbin" ip -Version
  need "bubblewrap" bubblewrap has bwrap
  need "socat" socat has socat
  need "tini" tini has tini
}

install_packages() {
  local root=(env DEBIAN_FRONTEND=noninteractive)
  find_missing
  ((${#missing[@]})) || return 0

  has apt-get >/dev/null ||
    fail "Install these with your system's package manager, then try again:" "${missing[@]}" \
      "With Homebrew: brew install pkgconf protobuf openssl zlib python openjdk maven node postgresql etcd"
  if ((EUID != 0)); then
    has sudo >/dev/null || fail "Run this as root, then try again: apt-get install ${packages[*]}"
    root=(sudo "${root[@]}")
  fi
  echo "Installing ${packages[*]}" >&2
  "${root[@]}" apt-get update -qq >&2
  "${root[@]}" apt-get install -qq --yes --no-install-recommends "${packages[@]}" >&2

  find_missing
  ((${#missing[@]} == 0)) ||
    fail "This system's packages are too old. Put these on PATH, then try again:" "${missing[@]}"
}

check_rust() {
  local wanted found
  wanted=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")
  found=$(rustc --version 2>/dev/null | cut -d' ' -f2) ||
    fail "Tailrace needs Rust $wanted or later. Install it from https://rustup.rs and try again."
  printf '%s\n' "$wanted" "$found" | sort -C -V ||
    fail "Tailrace needs Rust $wanted or later, and this is $found. Run: rustup update"
  if [[ $purpose == lint ]] && ! { cargo fmt --version && cargo clippy --version; } &>/dev/null; then
    rustup component add rustfmt clippy
  fi
}

install_packages
check_rust
[[ $purpose == build ]] || python_environment >/dev/null
[[ $purpose == build || $purpose == lint ]] ||
  jars kafka "$checkout/tests/services/kafka.pom.xml" >/dev/null
[[ $purpose != test ]] || vega_datasets >/dev/null
[[ $purpose != test && $purpose != deploy ]] || chart_tools >/dev/null
[[ $purpose != deploy ]] || kubernetes_servers >/dev/null
[[ $purpose != test ]] || seaweedfs >/dev/null
[[ $purpose != test && $purpose != lint ]] || "$checkout/scripts/check-sdks.sh" setup
