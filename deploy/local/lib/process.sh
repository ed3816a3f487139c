# shellcheck shell=bash
# Detached servers. A pid file outlives its process and pids are reused, so a pid counts as ours
# only while it is the expected program with a path from this stack's folder as an argument.

# own_pid PID_FILE PROGRAM ARGUMENT: prints the pid, or fails if that server is not running.
own_pid() {
  local pid program
  {
    read -r pid <"$1" && read -r program <"/proc/$pid/comm" &&
      [[ $program == "$2" ]] && grep -qzxF -- "$3" "/proc/$pid/cmdline"
  } 2>/dev/null && echo "$pid"
}

# detach LOG COMMAND...: leaves the pid in $!.
#
# A server that kept our output would hang whoever reads it, and one that kept descriptor 9
# would hold the stack's lock for ever.
detach() {
  local log=$1
  shift
  [[ ! -e $log ]] || mv "$log" "$log.previous"
  : >"$log"
  (cd / && exec setsid "$@") </dev/null >>"$log" 2>&1 9>&- &
  disown
}

# wait_until SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}

# has_ended PID: a zombie has ended too, once its last thread has let go of its sockets and locks.
has_ended() {
  local status
  status=$(cat "/proc/$1/status" 2>/dev/null) || return 0
  [[ $status == *$'State:\tZ'* && $status == *$'Threads:\t1\n'* ]]
}

# await_start NAME PID LOG READY_COMMAND...
await_start() {
  local name=$1 pid=$2 log=$3 deadline=$((SECONDS + 180))
  shift 3
  until "$@"; do
    ! has_ended "$pid" || die_with_log "$name exited while starting" "$log"
    ((SECONDS < deadline)) || die_with_log "$name did not start in time" "$log"
    sleep 0.1
  done
}

# end_process PID SIGNAL
end_process() {
  kill -s "$2" "$1" 2>/dev/null || true
  wait_until 60 has_ended "$1" && return
  kill -s KILL "$1" 2>/dev/null || true
  wait_until 10 has_ended "$1" || die "process $1 does not end"
}
