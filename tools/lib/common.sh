# shellcheck shell=bash
# What the scripts in tools/ share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# Python compiles only the modules that are used, and keeps them out of the sources.
export PYTHONPYCACHEPREFIX=$PWD/build/pycache

say() { printf '\n== %s\n' "$*" >&2; }
die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Installs those of the given Debian packages that are missing. Only this ever uses sudo.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so these are taken to be installed: $*" >&2
    return
  fi
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  local as_root=()
  if ((EUID == 0)); then
    say "Installing ${missing[*]}"
  else
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    say "Installing ${missing[*]} with sudo apt-get, which may ask for your password"
    as_root=(sudo)
  fi
  # Scripts may run side by side, and apt fails if another holds its lock.
  flock tools/lib "${as_root[@]}" apt-get update -qq >&2
  flock tools/lib "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

need_build_packages() {
  need_packages g++ ccache cmake ninja-build libboost-graph-dev libcli11-dev libfmt-dev libsimdjson-dev \
    nlohmann-json3-dev libyaml-cpp-dev libtomlplusplus-dev libeigen3-dev zlib1g-dev doctest-dev procps iproute2
  # A cluster has an MPI of its own.
  command -v mpicxx >/dev/null || need_packages libopenmpi-dev openmpi-bin
}

# configure FOLDER [CMAKE OPTION]...
configure() {
  local folder=$1
  shift
  need_build_packages
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DPIPEVET_TESTS=ON -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DPIPEVET_STRICT="${PIPEVET_STRICT:-OFF}" "$@" >/dev/null
}

# need_conda FOLDER PACKAGE...: makes the folder an environment with these packages of conda-forge.
need_conda() {
  local prefix=$1
  shift
  [[ -f $prefix/installed.txt && $(<"$prefix/installed.txt") == "$*" ]] && return
  command -v micromamba >/dev/null || die "this needs micromamba, to install $*"
  say "Installing $* into $prefix"
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$@" >&2 || die "micromamba could not install $*"
  echo "$*" >"$prefix/installed.txt"
}

# python_of VERSION: prints the path of such a Python, from conda-forge if the system has none.
python_of() {
  local prefix=$PWD/build/python$1
  "python$1" -c 'import sys; print(sys.executable)' 2>/dev/null && return
  [[ -x $prefix/bin/python ]] || need_conda "$prefix" "python=$1"
  echo "$prefix/bin/python"
}

# need_python NAME [VERSION]: makes build/venv/NAME hold tools/requirements/NAME.txt, on the system's Python or
# on that version.
need_python() {
  local venv=build/venv/$1 wanted=tools/requirements/$1.txt python=python3
  cmp -s "$wanted" "$venv/installed.txt" && return
  need_packages python3 python3-dev python3-venv
  [[ -z ${2-} ]] || python=$(python_of "$2")
  say "Installing $wanted into $venv"
  "$python" -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --no-compile --requirement "$wanted" >&2
  cp "$wanted" "$venv/installed.txt"
}

# Megatron-Core needs Python 3.12 from 0.19 on.
need_peers() { need_python peers 3.12; }

# install_package NAME: builds the Python package, and puts it into build/venv/NAME.
install_package() {
  local python=$PWD/build/venv/$1/bin/python packages
  packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
  configure build -U '*Python*' -U 'NB_*' -DPIPEVET_PYTHON=ON -DPython_EXECUTABLE="$python"
  cmake --build build --target _core
  rm -rf "${packages:?}/pipevet"
  cmake --install build --component python --prefix "$packages" >/dev/null
}
