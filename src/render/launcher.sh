# Runs a script, and stops the programs that it has started when the container is told to stop.
#
#   launcher --default-shell SCRIPT [ARGUMENT...]
#   launcher INTERPRETER [OPTION...] SCRIPT [ARGUMENT...]
#
# A runtime signals only a container's first process, and kills all others when that one ends. A shell passes no
# signal on. So this shell is the first process, and it stays until the script's processes have ended.
#
# It must work in dash, BusyBox and bash. It sets no variable before the script has started, since the script
# would see that in place of a param of the same name. Lines that start with `#` are not shipped.
# shellcheck shell=sh disable=SC2086,SC2172,SC2317,SC2329

has() {
  command -v "$1" >/dev/null
}

require_interpreter() {
  has "$1" && return
  set -- "the script's interpreter $1 is not in the image"
  echo "$1" >&2
  [ -w /dev/termination-log ] && echo "$1" >>/dev/termination-log
  exit 127
}

# Prints, quoted, the variables with names such as `log.level`. A shell drops them, but other languages read them.
dropped_variables() {
  export LC_ALL=C
  tr '\n\0' '\1\n' </proc/$$/environ |
    sed "/^[A-Za-z_][A-Za-z0-9_]*=/d; /^-/d; s/'/'\\\\''/g; s/.*/'&'/" |
    tr '\n\1' ' \n'
}

start() {
  if [ "$1" = --default-shell ]; then
    shift
    # A shell without pipefail exits on being asked for it, so a subshell asks.
    # shellcheck disable=SC3040
    (set -o pipefail) 2>/dev/null && set -- -o pipefail "$@"
    set -- sh -e "$@"
  else
    require_interpreter "$1"
    case "$1 $2" in
      */env\ -* | */env\ *=*) ;;
      */env\ *) require_interpreter "$2" ;;
    esac
    has env && eval "set -- $(dropped_variables 2>/dev/null) \"\$@\""
  fi
  # A shell starts what is in the background with INT and QUIT ignored. Only bash and GNU env can undo that.
  trap - INT QUIT
  env --default-signal true 2>/dev/null && set -- --default-signal=INT,QUIT "$@"
  has env && set -- env "$@"
  # In a session of its own, the script's `kill 0` does not reach this shell.
  has setsid && set -- setsid "$@"
  exec "$@"
}

# Sets `state`, `parent` and `session` to those of a process.
inspect() {
  read -r line <"/proc/$1/stat" || return
  set -- ${line##*) }
  state=$1 parent=$2 session=$4
}

# Sets `processes` to the script's living processes, each as ` ID:PARENT`.
list_processes() {
  processes=
  for id in /proc/[0-9]*; do
    id=${id#/proc/}
    inspect $id || continue
    [ $state = Z ] || [ $id = $$ ] || [ $id = $PPID ] && continue
    [ $id = $! ] || [ $session = $script_session ] && processes="$processes $id:$parent"
  done
}

is_shell() {
  case $(readlink "/proc/$1/exe") in
    */sh | */ash | */bash | */busybox | */dash | */ksh | */mksh | */zsh) ;;
    *) false ;;
  esac
}

# A shell gives what it starts with `&` a read-only /dev/null as its input. The script's own is also writable.
is_in_background() {
  # shellcheck disable=SC3013
  [ "/proc/$1/fd/0" -ef /dev/null ] || return
  { read -r line && read -r line; } <"/proc/$1/fdinfo/0"
  [ "${line%0}" != "$line" ]
}

# Adds a process to `due`, once. A shell runs no trap until the program in its foreground has ended, so that program
# is due too. One in the background is left to the trap, since many programs take a second TERM as "abort".
make_due() {
  case "$seen " in *" $1 "*) return ;; esac
  seen="$seen $1" due="$1 $due"
  is_shell $1 || return
  # Paused, it cannot start another program in the meantime.
  kill -STOP $1
  list_processes
  for entry in $processes; do
    [ ${entry#*:} = $1 ] && ! is_in_background ${entry%:*} && make_due ${entry%:*}
  done
}

# Sends TERM to the script, and then to each process whose parent has ended. Exits when none is left.
stop() {
  trap '' INT QUIT TERM HUP USR1 USR2 WINCH 37
  exec 2>/dev/null
  [ "$!" ] || exit 143
  script_session=$! seen=
  has setsid || { inspect $$ && script_session=$session; }
  PATH=$PATH:/bin:/usr/bin
  while list_processes; [ "$processes" ]; do
    due=
    for process in $processes; do
      case $processes in *" ${process#*:}:"*) ;; *) make_due ${process%:*} ;; esac
    done
    # All at once, so that the end of a pipeline does not take a stream that was cut short for a whole one.
    [ "$due" ] && { kill -TERM $due; kill -CONT $due; }
    sleep 0.1 || sleep 1
  done
  wait $!
  exit $?
}

# An image's STOPSIGNAL can be any signal. The mark of the preStop hook tells that from one meant for the script.
stop_or_forward() {
  case $(cat /dev/termination-log) in *baton.run/told-to-stop*) stop ;; esac
  kill -$1 $!
  interrupted=true
}

trap stop INT QUIT TERM
trap 'stop_or_forward HUP' HUP
trap 'stop_or_forward USR1' USR1
trap 'stop_or_forward USR2' USR2
trap 'stop_or_forward WINCH' WINCH
# RTMIN+3, with which images that have systemd are stopped.
trap 'stop_or_forward 37' 37

start "$@" <>/dev/null &
# From here on the log is the script's alone, and options that the environment gave to bash do not hold.
exec 2>/dev/null
set +eu
interrupted=true
while $interrupted; do
  interrupted=false
  wait $!
  code=$?
done
exit $code
