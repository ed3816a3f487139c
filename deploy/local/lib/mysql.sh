# shellcheck shell=bash
# A MariaDB server to subscribe, or MySQL if MYSQLD names it. The client is MariaDB's either way.
# Its settings are the defaults wherever a subscriber could notice them, unless MYSQL_OPTION has one.

mysql_prepare() {
  ensure MariaDB mysql_find 'mariadb-server-core mariadb-client' "$CACHE/mariadb" mariadb \
    "or set STACK_SERVERS='kafka postgres clickhouse' to do without it"
  [[ -s $STACK_DIR/mysql.password ]] ||
    (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$STACK_DIR/mysql.password")
  MYSQL_NAME=MariaDB
  [[ -z ${MYSQLD:-} ]] || MYSQL_NAME=MySQL
  MYSQL_OWNER=$(id -un)
  ((EUID != 0)) || MYSQL_OWNER=nobody
}

mysql_start() {
  local home=$STACK_DIR/mysql as_owner=()
  MYSQL_PID=$(mysql_pid) && return
  say "Starting $MYSQL_NAME"
  ((EUID != 0)) || as_owner=(--user="$MYSQL_OWNER")
  [[ -d $home ]] || mysql_create "$home" "${as_owner[@]}" ${MYSQL_OPTION:+"$MYSQL_OPTION"}
  claim_port mysql
  detach "$home.log" "${MYSQLD:-$MARIADBD}" --no-defaults "${as_owner[@]}" --datadir="$home/data" --tmpdir="$home" \
    --socket="$home/socket" --bind-address=127.0.0.1 --port="$(port_of mysql)" --skip-name-resolve \
    --init-file="$home/init.sql" --max-connections=500 --ssl-cert="$home/server.pem" --ssl-key="$home/server.pem" \
    ${MYSQLD:+--mysqlx=OFF} ${MYSQL_OPTION:+"$MYSQL_OPTION"}
  MYSQL_PID=$!
  echo "$MYSQL_PID" >"$home.pid"
}

mysql_await() {
  local log=$STACK_DIR/mysql.log
  await_start "$MYSQL_NAME" "$MYSQL_PID" "$log" grep -q 'ready for connections' "$log"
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
  local data=--datadir=$STACK_DIR/mysql/data
  own_pid "$STACK_DIR/mysql.pid" mariadbd "$data" || own_pid "$STACK_DIR/mysql.pid" mysqld "$data"
}

# mysql_create FOLDER [OPTION...]: the folder takes its name only when it is whole.
mysql_create() {
  local home=$1 draft=$1.draft installer
  shift
  rm -rf "$draft"
  install -d -m 700 -o "$MYSQL_OWNER" "$draft"
  installer=("$MYSQL_INSTALLER" --no-defaults --basedir="$(dirname "$MYSQL_BIN")" --skip-test-db
    --auth-root-authentication-method=normal)
  [[ -z ${MYSQLD:-} ]] || installer=("$MYSQLD" --no-defaults --initialize-insecure)
  # A server that starts deletes the temporary tables in its tmpdir, whichever server made them.
  (cd / && TMPDIR=$draft "${installer[@]}" "$@" --datadir="$draft/data" --skip-name-resolve) >"$home.log" 2>&1 ||
    die_with_log "$MYSQL_NAME could not make its data folder" "$home.log"
  install -m 600 -o "$MYSQL_OWNER" "$STACK_DIR/tls/server.pem" "$draft"
  mysql_accounts | install -m 600 -o "$MYSQL_OWNER" /dev/stdin "$draft/init.sql"
  mv "$draft" "$home"
}

# The server runs this before it takes connections, so no account is ever open without a password.
mysql_accounts() {
  if [[ -n ${MYSQLD:-} ]]; then
    echo "UPDATE mysql.user SET host = '127.0.0.1' WHERE user = 'root';"
    echo "UPDATE mysql.global_grants SET host = '127.0.0.1' WHERE user = 'root';"
  else
    echo "DELETE FROM mysql.global_priv WHERE user = '' OR user = 'root' AND host <> '127.0.0.1';"
  fi
  echo "FLUSH PRIVILEGES;"
  echo "ALTER USER 'root'@'127.0.0.1' IDENTIFIED BY '$(<"$STACK_DIR/mysql.password")';"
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
