# shellcheck shell=bash
# A new root of Debian or Ubuntu, with no compiler, no CUDA and none of pipevet's packages. It is removed on exit.
# Source this after common.sh. It starts the script again under sudo, unless it already runs as root.

need_packages debootstrap git
((EUID == 0)) || exec sudo --preserve-env "$0" "$@"

scratch=$(mktemp -d /var/tmp/pipevet-root.XXXXXX)
trap 'rm -rf --one-file-system "$scratch"' EXIT
chmod 755 "$scratch"
root=$scratch/root

# shellcheck disable=SC2016  # apt expands these.
read -r mirror suite < <(apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Label: Debian' 'Created-By: Packages' | grep -v -- '-[a-z]*$' | head -n 1) ||
  die "apt has no Debian mirror to make the root from"

# Prints the path of the keys that sign Ubuntu's packages. Debian 12 lacks them, so they come from Debian 13.
ubuntu_keys() {
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$scratch/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$scratch/lists" -o Dir::Cache=/dev/null -o APT::Sandbox::User=root)
  echo "deb $mirror trixie main" >"$scratch/sources.list"
  mkdir "$scratch/lists"
  (cd "$scratch" && "${apt[@]}" update && "${apt[@]}" download ubuntu-keyring && dpkg-deb --extract ubuntu-keyring_*.deb keys) >&2
  echo "$scratch/keys/usr/share/keyrings/ubuntu-archive-keyring.gpg"
}

# make_root debian|ubuntu: this machine's release of Debian, or Ubuntu 24.04.
make_root() {
  local arguments=("$suite" "$root" "$mirror")
  # Every release of Ubuntu uses the script of gutsy, which knows Ubuntu's mirror.
  [[ $1 == debian ]] || arguments=(--keyring="$(ubuntu_keys)" '--components=main,universe' noble "$root" '' gutsy)
  say "Making a root of $1 in $root"
  eval "$(apt-config shell proxy Acquire::http::Proxy)"
  http_proxy=${proxy:-${http_proxy:-}} debootstrap --variant=minbase "${arguments[@]}" >/dev/null
  # It reaches packages the way that this machine does.
  cp /etc/hosts "$root/etc"
  cp /etc/ssl/certs/ca-certificates.crt "$root/etc/host-certificates.crt"
  apt-config dump | grep '^Acquire::https\?::' >"$root/etc/apt/apt.conf.d/host" || true
}

# Copies the working tree to /pipevet in the root.
copy_sources() {
  mkdir "$root/pipevet"
  git ls-files -z --cached --others --exclude-standard | tar --null --files-from - --create | tar --extract --directory "$root/pipevet"
}

# in_root USER SCRIPT: runs a bash script there, with an empty environment. This machine's folder `shared`, if that is set,
# appears read-only as /mnt. The mounts end with their namespace.
in_root() {
  # shellcheck disable=SC2016
  unshare --mount sh -ec 'mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"
    if [ -n "$1" ]; then mount --bind --read-only "$1" "$0/mnt"; fi
    shift; exec "$@"' "$root" "${shared-}" \
    env -i PATH=/usr/sbin:/usr/bin HOME=/tmp PIP_CERT=/etc/host-certificates.crt ${PIP_INDEX_URL:+"PIP_INDEX_URL=$PIP_INDEX_URL"} \
    chroot --userspec="$1" "$root" bash -euo pipefail -c "$2"
}
