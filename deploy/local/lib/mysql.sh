# shellcheck shell=bash
# A MariaDB server, to subscribe. Its settings are the defaults wherever a subscriber could notice them.

mysql_prepare() {
  ensure MariaDB mysql_find 'mariadb-server-core mariadb-client' "$CACHE/mariadb" mariadb \
    "or set STACK_SERVERS='kafka postgres' to do without it"
  [[ -s $STACK_DIR/mysql.password ]] ||
    (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$STACK_DIR/mysql.password")
  MYSQL_OWNER=$(id -un)
  ((EUID != 0)) || MYSQL_OWNER=nobody
}

mysql_start() {
  local home=$STACK_DIR/mysql as_owner=()
  MARIADB=$(mysql_pid) && return
  say "Starting MariaDB"
  ((EUID != 0)) || as_owner=(--user="$MYSQL_OWNER")
  [[ -d $home ]] || mysql_create "$home" "${as_owner[@]}"
  claim_port mysql
  detach "$home.log" "$MARIADBD" --no-defaults "${as_owner[@]}" --datadir="$home/data" --tmpdir="$home" \
    --socket="$home/socket" --bind-address=127.0.0.1 --port="$(port_of mysql)" --skip-name-resolve \
    --init-file="$home/init.sql" --max-connections=500 --ssl-cert="$home/server.pem" --ssl-key="$home/server.pem"
  MARIADB=$!
  echo "$MARIADB" >"$home.pid"
}

mysql_await() {
  await_start MariaDB "$MARIADB" "$STACK_DIR/mysql.log" grep -q 'ready for connections' "$STACK_DIR/mysql.log"
}

mysql_env() {
  echo "MYSQL_URL=mysql://root:$(<"$STACK_DIR/mysql.password")@127.0.0.1:$(port_of mysql)/mysql"
  echo "MYSQL_BIN=$MYSQL_BIN"
}

mysql_is_running() {
  mysql_pid >/dev/null
}

mysql_discard() {
  local pid
  if pid=$(mysql_pid); then end_process "$pid" KILL; fi
}

mysql_pid() {
  own_pid "$STACK_DIR/mysql.pid" mariadbd "--datadir=$STACK_DIR/mysql/data"
}

# mysql_create FOLDER [OPTION...]: the folder takes its name only when it is whole.
mysql_create() {
  local home=$1 draft=$1.draft
  shift
  rm -rf "$draft"
  install -d -m 700 -o "$MYSQL_OWNER" "$draft"
  # A server that starts deletes the temporary tables in its tmpdir, whichever server made them.
  (cd / && TMPDIR=$draft "$MYSQL_INSTALLER" --no-defaults "$@" --basedir="$(dirname "$MYSQL_BIN")" --datadir="$draft/data" \
    --auth-root-authentication-method=normal --skip-name-resolve --skip-test-db) >"$home.log" 2>&1 ||
    die_with_log "mariadb-install-db failed" "$home.log"
  install -m 600 -o "$MYSQL_OWNER" "$STACK_DIR/tls/server.pem" "$draft"
  # The server runs this before it takes connections, so no account is ever open without a password.
  install -m 600 -o "$MYSQL_OWNER" /dev/stdin "$draft/init.sql" <<EOF
DELETE FROM mysql.global_priv WHERE user = '' OR user = 'root' AND host <> '127.0.0.1';
FLUSH PRIVILEGES;
ALTER USER 'root'@'127.0.0.1' IDENTIFIED BY '$(<"$STACK_DIR/mysql.password")';
EOF
  mv "$draft" "$home"
}

# Sets MARIADBD, MYSQL_INSTALLER and MYSQL_BIN, the folder of the client.
mysql_find() {
  local prefix
  for prefix in /usr /usr/local "$CACHE/mariadb"; do
    MYSQL_BIN=$prefix/bin
    [[ -x $MYSQL_BIN/mariadb ]] &&
      MARIADBD=$(PATH=$prefix/sbin:$prefix/libexec:$MYSQL_BIN command -v mariadbd) &&
      MYSQL_INSTALLER=$(PATH=$MYSQL_BIN:$prefix/scripts command -v mariadb-install-db) && return
  done
  return 1
}
