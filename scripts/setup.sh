#!/usr/bin/env bash
# scripts/setup.sh GROUP...
# Installs what is missing of requirements/GROUP.apt (Debian packages) and requirements/GROUP.txt (Python, into $VENV).
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}

packages=()
lists=()
for group in "$@"; do
  if [ -f "requirements/$group.apt" ]; then
    mapfile -t -O "${#packages[@]}" packages < <(grep -v '^#' "requirements/$group.apt")
  fi
  if [ -f "requirements/$group.txt" ]; then
    lists+=("$group.txt")
    packages+=(python3-venv ca-certificates)
  fi
done

install_debian_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing is installed. You need your system's equivalents of: ${packages[*]}" >&2
    return
  fi
  for package in $(printf '%s\n' "${packages[@]}" | sort -u); do
    [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] || missing+=("$package")
  done
  [ "${#missing[@]}" -gt 0 ] || return 0

  if [ "$(id -u)" -ne 0 ]; then
    if ! command -v sudo >/dev/null; then
      echo "Packages are missing and there is no sudo. As root, run: apt-get install ${missing[*]}" >&2
      exit 2
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  # One unreachable source fails the update, yet the lists that matter may be fresh.
  "${apt[@]}" update || echo "apt-get update failed; trying with the package lists that are here" >&2
  "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

install_python_packages() {
  local list wanted stamp
  for list in "${lists[@]}"; do
    # The lists include one another, so a change to any of them counts.
    wanted=$(cat requirements/*.txt | cksum)
    stamp="$venv/.installed-$list"
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || continue
    echo "Installing requirements/$list into $venv" >&2
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -r "requirements/$list"
    echo "$wanted" >"$stamp"
  done
}

install_debian_packages
install_python_packages
