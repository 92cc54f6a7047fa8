#!/usr/bin/env bash
# scripts/setup.sh GROUP...
# Installs what is missing of requirements/GROUP.apt (Debian packages) and requirements/GROUP.txt (Python, into $VENV).
# A group that has requirements/GROUP.conda (conda-forge) gets an environment of its own, build-conda/GROUP.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=${VENV:-.venv}

packages=()
lists=()
environments=()
for group in "$@"; do
  if [ -f "requirements/$group.apt" ]; then
    mapfile -t -O "${#packages[@]}" packages < <(grep -v '^#' "requirements/$group.apt")
  fi
  if [ -f "requirements/$group.conda" ]; then
    environments+=("$group")
  elif [ -f "requirements/$group.txt" ]; then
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

install_conda_environments() {
  local group prefix wanted tool specs
  for group in "${environments[@]}"; do
    prefix="$PWD/build-conda/$group"
    wanted=$(cat "requirements/$group".* requirements/common.txt | cksum)
    [ "$(cat "$prefix/.installed" 2>/dev/null)" != "$wanted" ] || continue
    if ! tool=$(type -P micromamba || type -P mamba || type -P conda); then
      echo "requirements/$group.conda comes from conda-forge. Install micromamba, mamba or conda first." >&2
      exit 2
    fi
    mapfile -t specs < <(grep -v '^#' "requirements/$group.conda")
    if [ -f "requirements/$group.txt" ]; then
      specs+=(pip)
      # Unless the group names one, the version that brink's module is built for.
      grep -q '^python=' "requirements/$group.conda" ||
        specs+=("python=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')")
    fi
    echo "Installing requirements/$group.conda into build-conda/$group" >&2
    rm -rf "$prefix"
    "$tool" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "${specs[@]}" >/dev/null
    if [ -f "requirements/$group.txt" ]; then
      "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action=ignore \
        -r "requirements/$group.txt"
    fi
    echo "$wanted" >"$prefix/.installed"
  done
}

install_debian_packages
install_python_packages
install_conda_environments
