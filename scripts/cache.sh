# shellcheck shell=bash
# Sourced. Whatever is fetched lives outside the checkout, so that every clone shares it.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tailrace

# The cache folder for what FILE pins. Changing the pins gives a new folder.
pinned_folder() { # NAME FILE
  echo "$cache/$1-$(cksum <"$2" | cut -d' ' -f1)"
}

# Runs COMMAND with a scratch folder as its last argument, then renames that to FOLDER, so an
# interrupted fetch is never taken for a whole one.
fill_once() { # FOLDER COMMAND...
  local folder=$1 scratch
  shift
  [[ -d $folder ]] && return
  mkdir -p "$cache"
  scratch=$(mktemp -d "$cache/.partial.XXXXXX")
  if ! "$@" "$scratch" >&2; then
    rm -rf "$scratch"
    return 1
  fi
  [[ -d $folder ]] || mv "$scratch" "$folder"
  rm -rf "$scratch"
}

copy_jars() { # POM FOLDER
  echo "Fetching the jars of ${1#"$checkout"/}"
  mvn --batch-mode --quiet --file "$1" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$2"
}

# Prints the folder that holds the dependencies of POM, fetching them the first time.
jars() { # NAME POM
  local folder
  folder=$(pinned_folder "$1" "$2")
  fill_once "$folder" copy_jars "$2" && echo "$folder"
}

# Prints the folder of a Python environment, making it the first time. It cannot be renamed into
# place, since its scripts hold its path.
pinned_environment() ( # NAME REQUIREMENTS
  pins=$2
  folder=$(pinned_folder "$1" "$pins")
  mkdir -p "$cache"
  exec 9>"$cache/$1.lock"
  if command -v flock >/dev/null; then flock 9; fi
  if [[ ! -f $folder/complete || ! -x $folder/bin/python ]]; then
    echo "Installing the Python packages of ${pins#"$checkout"/}" >&2
    python3 -m venv --clear "$folder" >&2 || return
    "$folder/bin/pip" install --quiet --requirement "$pins" >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder"
)

python_environment() { pinned_environment python "$checkout/scripts/requirements.txt"; }

unpack_npm() { # PACKAGE@VERSION FOLDER
  echo "Fetching $1"
  (cd "$2" && npm pack --loglevel=error "$1" && tar -xzf ./*.tgz --strip-components=1 && rm ./*.tgz)
}

# Prints the folder of the public data sets, fetching them the first time.
vega_datasets() {
  local version=3.3.1
  local folder=$cache/vega-datasets-$version
  fill_once "$folder" unpack_npm "vega-datasets@$version" && echo "$folder/data"
}

install_npm() { # PACKAGE@VERSION FOLDER
  echo "Fetching $1"
  npm install --loglevel=error --no-audit --no-fund --ignore-scripts --prefix "$2" "$1"
}

# Prints the path of the console's formatter and linter, fetching it the first time.
biome_program() {
  local version=2.6.11
  local folder=$cache/biome-$version
  fill_once "$folder" install_npm "@biomejs/biome@$version" && echo "$folder/node_modules/.bin/biome"
}

# Prints the path of the binary that cargo builds in the profile folder `debug` or `release`.
built_binary() { # FOLDER
  local target
  target=$(cargo metadata --format-version 1 --no-deps --manifest-path "$checkout/Cargo.toml" |
    sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
  echo "$target/$1/tailrace"
}

# Prints the folder of PostgreSQL's server programs, which Debian keeps off the PATH.
postgres_programs() {
  local program
  for program in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb; do
    [[ -x $program ]] && dirname "$(realpath "$program")" && return
  done
  return 1
}

# Prints the folder of a conda-forge environment, making it the first time. It cannot be renamed
# into place, since its programs may hold its path.
conda_environment() ( # NAME PACKAGE=VERSION...
  folder=$cache/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
  mkdir -p "$cache"
  exec 9>"$cache/$1.lock"
  if command -v flock >/dev/null; then flock 9; fi
  if [[ ! -f $folder/complete ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Install micromamba, which fetches ${*:2} from conda-forge, then try again." >&2
      return 1
    fi
    echo "Installing ${*:2}" >&2
    rm -rf "$folder"
    micromamba create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge \
      "${@:2}" >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder"
)

chart_tools() { conda_environment chart kubernetes-helm=4.2.0 docker-compose=5.5.1; }
kubernetes_servers() { conda_environment kubernetes kubernetes-server=1.34.3; }

# Prints the path of the one program of SeaweedFS, the S3-compatible server that tests run against.
seaweedfs() {
  local folder
  folder=$(conda_environment seaweedfs seaweedfs=4.18) && echo "$folder/bin/weed"
}
