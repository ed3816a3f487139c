# shellcheck shell=bash
# Messages go to standard error, so that a function's standard output can be its result.

say() {
  printf '%s\n' "$*" >&2
}

# die MESSAGE [ADVICE...]
die() {
  say "error: $1"
  shift
  (($# == 0)) || printf '  %s\n' "$@" >&2
  exit 1
}

# die_with_log MESSAGE FILE
die_with_log() {
  local lines
  mapfile -t lines < <(tail -n 20 "$2")
  die "$1; the end of $2:" "${lines[@]}"
}
