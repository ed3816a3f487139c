# shellcheck shell=bash
# ClickHouse to subscribe. No distribution packages a modern server, so this runs its makers' embedded engine behind
# clickhouse-front.py, unless CLICKHOUSE_URL names a real server.

CHDB_VERSION=26.11.1

clickhouse_prepare() {
  clickhouse_is_given && return
  CLICKHOUSE_PYTHON=$("$HERE/python" -c 'import sys; print(sys.executable)')
  CHDB=$CACHE/chdb-$CHDB_VERSION
  (
    flock 8
    [[ ! -d $CHDB ]] || exit 0
    say "Installing ClickHouse's engine into $CHDB"
    rm -rf "$CHDB.draft"
    # Its dependencies are for data frames.
    "$CLICKHOUSE_PYTHON" -m pip install --quiet --disable-pip-version-check --no-deps --target "$CHDB.draft" \
      "chdb-core==$CHDB_VERSION" >&2 ||
      die "ClickHouse's engine could not be installed" "name a server in CLICKHOUSE_URL" \
        "or set STACK_SERVERS='kafka postgres mysql' to do without it"
    mv "$CHDB.draft" "$CHDB"
  ) 8>"$CHDB.lock"
  install -d -m 700 "$STACK_DIR/clickhouse"
  [[ -s $STACK_DIR/clickhouse/password ]] || od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$STACK_DIR/clickhouse/password"
}

clickhouse_start() {
  clickhouse_is_given && return
  CLICKHOUSE_PID=$(clickhouse_pid) && return
  say "Starting ClickHouse"
  claim_port clickhouse
  claim_port clickhouse-secure
  detach "$STACK_DIR/clickhouse.log" env PYTHONPATH="$CHDB" "$(dirname "$CLICKHOUSE_PYTHON")/python" \
    "$HERE/clickhouse-front.py" "$STACK_DIR/clickhouse" "$(port_of clickhouse)" "$(port_of clickhouse-secure)" \
    "$STACK_DIR/tls/server.pem"
  CLICKHOUSE_PID=$!
  echo "$CLICKHOUSE_PID" >"$STACK_DIR/clickhouse.pid"
}

clickhouse_await() {
  local log=$STACK_DIR/clickhouse.log
  clickhouse_is_given || await_start ClickHouse "$CLICKHOUSE_PID" "$log" grep -q '^ready' "$log"
}

clickhouse_env() {
  local login
  if clickhouse_is_given; then
    echo "CLICKHOUSE_URL=$CLICKHOUSE_URL"
  else
    login=clickhouse://default:$(<"$STACK_DIR/clickhouse/password")@127.0.0.1
    echo "CLICKHOUSE_URL=$login:$(port_of clickhouse)/default"
    echo "CLICKHOUSE_SECURE_URL=$login:$(port_of clickhouse-secure)/default?secure=true"
  fi
}

clickhouse_is_running() {
  clickhouse_pid >/dev/null
}

clickhouse_discard() {
  local pid
  if pid=$(clickhouse_pid); then end_process "$pid" KILL; fi
}

clickhouse_pid() {
  own_pid "$STACK_DIR/clickhouse.pid" python "$STACK_DIR/clickhouse"
}

# The variable may also be this stack's own, from .stack/env.
clickhouse_is_given() {
  [[ -n ${CLICKHOUSE_URL:-} && ! -d $STACK_DIR/clickhouse ]]
}
