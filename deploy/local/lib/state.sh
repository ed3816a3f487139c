# shellcheck shell=bash
# Where a stack is. The state folder, in the checkout, holds only a lock, the settings for clients
# and the name of the data folder. The data is elsewhere, because the user that runs PostgreSQL for
# root may be unable to enter the checkout.

STACK_STATE=$(realpath -m "${STACK_STATE:-$HERE/../../.stack}")

state_lock() {
  mkdir -p "$STACK_STATE"
  exec 9>"$STACK_STATE/lock"
  flock -w 600 9 || die "another command has held $STACK_STATE/lock for ten minutes"
}

# Sets STACK_DIR, to nothing if there is no stack. The folder must name this state folder in turn,
# so that a copied checkout leaves the original's servers alone and a bad record deletes nothing.
state_load() {
  local recorded
  STACK_DIR=
  [[ -s $STACK_STATE/dir ]] || return 0
  recorded=$(<"$STACK_STATE/dir")
  if [[ -f $recorded/state && $(<"$recorded/state") == "$STACK_STATE" ]]; then
    [[ -O $recorded ]] || die "the stack in $recorded belongs to user $(stat -c %U "$recorded")"
    STACK_DIR=$recorded
  fi
}

# Not in /tmp, which is often held in memory, where fsync costs nothing and benchmarks mislead.
state_create() {
  STACK_DIR=$(mktemp -d "$(realpath "${STACK_TMPDIR:-/var/tmp}")/walrace-stack.XXXXXX")
  ((EUID != 0)) || chmod 711 "$STACK_DIR"
  echo "$STACK_STATE" >"$STACK_DIR/state"
  echo "$STACK_DIR" >"$STACK_STATE/dir"
}

state_remove() {
  [[ -z $STACK_DIR ]] || rm -rf "$STACK_DIR"
  rm -f "$STACK_STATE/env" "$STACK_STATE/dir"
}

# Replaced in one step, as tests may be reading it.
state_write_env() {
  (umask 077 && cat >"$STACK_STATE/env.draft")
  mv "$STACK_STATE/env.draft" "$STACK_STATE/env"
}

# state_setting NAME
state_setting() {
  sed -n "s/^$1=//p" "$STACK_STATE/env"
}
