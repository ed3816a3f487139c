# shellcheck shell=bash
# Each listener keeps its port for the life of the stack, unless another program takes it meanwhile.

port_of() {
  cat "$STACK_DIR/$1.port"
}

# claim_port NAME: call only while that listener is down.
claim_port() {
  local file=$STACK_DIR/$1.port port
  if [[ -s $file ]]; then
    is_listening "$(<"$file")" || return 0
    say "Another program took port $(<"$file"), so $1 moves"
  fi
  port=$(free_port)
  echo "$port" >"$file"
}

is_listening() {
  grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6
}

# An ephemeral port could go to any client's connection while its server is down. The choice is
# random so that two stacks starting at once, or one that is stopped, are unlikely to collide.
free_port() {
  local first last port attempt
  read -r first last < <(cat /proc/sys/net/ipv4/ip_local_port_range)
  for ((attempt = 0; attempt < 1000; attempt++)); do
    port=$((10000 + (RANDOM << 15 | RANDOM) % 55536))
    # Some machines make every port ephemeral, so the second half of the attempts settles for one.
    ((port < first || port > last || attempt >= 500)) || continue
    if ! is_listening "$port" && ! grep -qsx "$port" "$STACK_DIR"/*.port; then
      echo "$port"
      return
    fi
  done
  die "found no free port"
}
