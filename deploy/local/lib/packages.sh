# shellcheck shell=bash
# Installs what is missing: from Debian's packages where we may, else from conda-forge into a cache.

# Root's home is closed to the user that runs PostgreSQL for it, so root's cache is elsewhere.
# shellcheck disable=SC2034 # Read by the scripts that source this file.
if ((EUID == 0)); then
  CACHE=${WALRACE_CACHE:-/var/cache/walrace}
else
  CACHE=${WALRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/walrace}
fi

have() {
  command -v "$1" >/dev/null
}

openssl_is_usable() {
  have openssl
}

# ensure WHAT CHECK DEBIAN_PACKAGES CONDA_PREFIX CONDA_PACKAGES [ADVICE]
#
# CHECK is a function. It is asked again after each installation, because a distribution's
# package may be too old. An empty list means that this source has nothing suitable.
ensure() {
  local what=$1 check=$2 prefix=$4 debian conda advice=()
  read -ra debian <<<"$3"
  read -ra conda <<<"$5"
  "$check" && return

  if ((${#debian[@]})); then
    install_from_debian "${debian[@]}" && hash -r && "$check" && return
    advice+=("on Debian or Ubuntu:  sudo apt-get install ${debian[*]}")
  fi
  if ((${#conda[@]})); then
    install_from_conda "$prefix" "${conda[@]}" && hash -r && "$check" && return
    advice+=("from conda-forge:     micromamba create -p $prefix -c conda-forge ${conda[*]@Q}")
  fi
  die "$what is needed, and could not be installed" "${advice[@]}" "${@:6}"
}

install_from_debian() {
  local as_root=()
  have apt-get || return
  if ((EUID != 0)); then
    have sudo || return
    # Without a terminal, nobody is there to type a password.
    if [[ -t 0 ]]; then as_root=(sudo); else as_root=(sudo -n); fi
    "${as_root[@]}" true || return
  fi
  say "Installing $* with apt-get"
  # One broken source fails the update, yet the others may have what is needed.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# install_from_conda PREFIX PACKAGE...
install_from_conda() {
  local prefix=$1 action=create
  shift
  have micromamba || return
  [[ ! -d $prefix/conda-meta ]] || action=install
  say "Installing $* from conda-forge into $prefix"
  (umask 022 && micromamba "$action" -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2)
}
