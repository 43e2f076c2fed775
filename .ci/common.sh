# shellcheck shell=bash
# What the stages share. Each installs what it needs, so that it can be run alone.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
mkdir -p target

step() { printf '\n== %s, after %d s\n' "$*" "$SECONDS"; }
stop() { echo "$*" >&2; exit 1; }

command -v cargo >/dev/null || stop 'CI needs Rust, with clippy and rustfmt: cargo is not on PATH.'

missing_packages() {
    local package
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == 'install ok installed' ]] || echo "$package"
    done
}

# packages NAME...: Debian's. Root is needed only if some are missing.
packages() {
    local missing
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
        stop "Install these packages of Debian's, or run this as root on Debian: ${missing[*]}"
    fi
    # Stages may run side by side.
    DEBIAN_FRONTEND=noninteractive flock target/apt.lock \
        sh -c 'apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@"' sh "${missing[@]}" >/dev/null
}

# python_tool NAME VERSION: installs it in target/NAME.
python_tool() {
    [[ -x target/$1/bin/pip ]] || /usr/bin/python3 -m venv "target/$1"
    "target/$1/bin/pip" install -q --disable-pip-version-check "$1==$2"
}

need_micromamba() {
    command -v micromamba >/dev/null || stop 'This stage takes programs from conda-forge: install micromamba.'
}

# Installs visdev in $prefix, a temporary folder that it was moved to. Only the first stage that asks has to build it.
install_visdev() {
    packages build-essential ca-certificates git jq pkg-config python3 util-linux
    export CI=true
    scratch=$(mktemp -d)
    # munged wants every folder above its socket open to all.
    chmod 755 "$scratch"
    trap 'rm -rf "$scratch"' EXIT
    make -j2 install PREFIX=/opt/visdev DESTDIR="$scratch/stage" >/dev/null
    cargo build -q --locked --all-features --example mkroot
    export MKROOT=$scratch/mkroot
    cp target/debug/examples/mkroot "$MKROOT"
    prefix=$scratch/moved
    mv "$scratch/stage/opt/visdev" "$prefix"
}
