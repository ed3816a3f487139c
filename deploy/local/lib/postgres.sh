# shellcheck shell=bash
# The publisher and subscriber clusters.

CLUSTERS=(publisher subscriber)
declare -A POSTMASTERS

postgres_prepare() {
  postgres_locate
  echo "$PG_BIN" >"$STACK_DIR/pg_bin"
  [[ -s $STACK_DIR/password ]] ||
    (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$STACK_DIR/password")
  postgres_folder "$STACK_DIR/scratch"
}

postgres_start() {
  local name data
  for name in "${CLUSTERS[@]}"; do
    data=$STACK_DIR/$name
    POSTMASTERS[$name]=$(cluster_pid "$name") && continue
    say "Starting the $name"
    [[ -d $data ]] || cluster_create "$data" "$(cluster_bin "$name")"
    claim_port "$name"
    # PostgreSQL would take any process that reused the pid for a running server. It still finds
    # surviving backends by their shared memory.
    rm -f "$data/postmaster.pid"
    detach "$data.log" "${AS_PG_OWNER[@]}" "$(cluster_bin "$name")/postgres" -D "$data" -p "$(port_of "$name")"
    POSTMASTERS[$name]=$!
  done
}

postgres_await() {
  local name
  for name in "${CLUSTERS[@]}"; do
    await_start "the $name" "${POSTMASTERS[$name]}" "$STACK_DIR/$name.log" \
      grep -qs '^ready' "$STACK_DIR/$name/postmaster.pid"
  done
}

postgres_env() {
  local name
  for name in "${CLUSTERS[@]}"; do
    echo "${name^^}_URL=postgres://postgres:$(<"$STACK_DIR/password")@127.0.0.1:$(port_of "$name")/postgres"
  done
  echo "PG_BIN=$PG_BIN"
}

postgres_is_running() {
  cluster_pid publisher >/dev/null || cluster_pid subscriber >/dev/null
}

# An immediate shutdown, as the data is about to go. Unlike SIGKILL, it frees the shared memory.
postgres_discard() {
  local name pid
  for name in "${CLUSTERS[@]}"; do
    if pid=$(cluster_pid "$name"); then end_process "$pid" QUIT; fi
  done
}

postgres_run() {
  postgres_locate
  "${AS_PG_OWNER[@]}" test -x "$PWD" || cd /
  PATH=$PG_BIN:$PATH exec "${AS_PG_OWNER[@]}" "$@"
}

cluster_bin() {
  if [[ $1 == subscriber ]]; then echo "${SUBSCRIBER_PG_BIN:-$PG_BIN}"; else echo "$PG_BIN"; fi
}

cluster_pid() {
  own_pid "$STACK_DIR/$1/postmaster.pid" postgres "$STACK_DIR/$1"
}

# cluster_create FOLDER PROGRAMS: the folder takes its name only when it is whole, so an interrupted
# start leaves nothing to trip on.
cluster_create() {
  local data=$1 draft=$1.draft locale=C
  ! grep -qix 'C\.UTF-\?8' <(locale -a) || locale=C.UTF-8
  rm -rf "$draft"
  postgres_folder "$draft"
  install -m 600 -o "$PG_OWNER" "$STACK_DIR/password" "$draft/password"
  (cd / && "${AS_PG_OWNER[@]}" "$2/initdb" --pgdata "$draft/data" --no-sync \
    --username postgres --pwfile "$draft/password" --auth scram-sha-256 \
    --encoding UTF8 --locale "$locale") >"$data.log" 2>&1 ||
    die_with_log "initdb failed" "$data.log"
  cat "$HERE/postgresql.conf" >>"$draft/data/postgresql.conf"
  mv "$draft/data" "$data"
  rm -rf "$draft"
}

postgres_folder() {
  install -d -m 700 -o "$PG_OWNER" "$1"
}

# Sets PG_BIN, PG_OWNER and the command prefix AS_PG_OWNER.
postgres_locate() {
  if [[ -n $STACK_DIR && -s $STACK_DIR/pg_bin && -d $STACK_DIR/publisher ]]; then
    local recorded
    recorded=$(<"$STACK_DIR/pg_bin")
    [[ ${PG_BIN:-$recorded} -ef $recorded ]] ||
      die "this stack was made with the PostgreSQL in $recorded" "to change it, first run: make stack-down"
    PG_BIN=$recorded
  elif [[ -n ${PG_BIN:-} ]]; then
    postgres_is_usable "$PG_BIN" ||
      die "PG_BIN=$PG_BIN does not hold postgres, initdb, psql and pgbench of version 14 or later"
    PG_BIN=$(realpath "$PG_BIN")
  else
    ensure "PostgreSQL 14 or later" postgres_find postgresql "$CACHE/postgres" 'postgresql>=14' \
      "or set PG_BIN to the folder that holds initdb"
  fi

  PG_OWNER=$EUID
  AS_PG_OWNER=()
  ((EUID == 0)) || return 0
  PG_OWNER=$(id -u postgres 2>/dev/null || id -u nobody)
  AS_PG_OWNER=(setpriv --reuid "$PG_OWNER" --regid "$(id -g "$PG_OWNER")" --clear-groups --)
  "${AS_PG_OWNER[@]}" test -x "$PG_BIN/postgres" ||
    die "PostgreSQL refuses to run as root, and user $(id -un "$PG_OWNER") cannot reach $PG_BIN" \
      "set PG_BIN to an installation that every user can read"
}

postgres_find() {
  local folder folders=()
  ! have initdb || folders+=("$(dirname "$(realpath "$(command -v initdb)")")")
  mapfile -t -O "${#folders[@]}" folders \
    < <(printf '%s\n' /usr/lib/postgresql/*/bin /usr/pgsql-*/bin | sort -rV)
  for folder in "${folders[@]}" "$CACHE/postgres/bin"; do
    if postgres_is_usable "$folder"; then
      PG_BIN=$folder
      return
    fi
  done
  return 1
}

postgres_is_usable() {
  [[ -x $1/postgres && -x $1/initdb && -x $1/psql && -x $1/pgbench ]] &&
    [[ $("$1/postgres" --version) =~ \)\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 14))
}
