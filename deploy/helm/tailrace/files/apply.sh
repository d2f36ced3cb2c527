#!/bin/sh
# Applies each named pipeline from the files NAME.*.yaml of the working directory.
#
#   apply.sh true|false NAME...      `true` allows a restart
#
# One that fails does not hold up the others. The status is the worst of theirs.
set -u

may_restart=$1
shift

apply() { # NAME
  pipeline=$1
  set --
  for file in "$pipeline".*.yaml; do set -- "$@" --file "$file"; done
  # --restart would also resume a pipeline that somebody has paused, so it is only for a change
  # that is refused without it.
  if [ "$may_restart" = true ]; then
    tailrace apply "$@" --dry-run >/dev/null 2>&1
    case $? in
    2) set -- "$@" --restart ;;
    esac
  fi
  tailrace apply "$@"
}

# On a first install the controllers may still be starting. The Job's deadline ends this wait.
until tailrace list >/dev/null; do sleep 2; done

worst=0
for name; do
  apply "$name"
  status=$?
  if [ "$status" -gt "$worst" ]; then worst=$status; fi
done
exit "$worst"
