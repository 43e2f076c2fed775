# shellcheck shell=bash
# What the tarballs and the wheel share: they are linked by zig, which can aim at an older glibc than the host's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
glibc=2.17

lacks() {
    echo "$0 needs $1; see docs/installing.md" >&2
    exit 1
}

if ! command -v cargo-zigbuild >/dev/null; then
    python3 -m venv target/zig || lacks "Python's venv, or cargo-zigbuild and zig on PATH"
    target/zig/bin/pip install -q --disable-pip-version-check cargo-zigbuild==0.24.1 ziglang==0.13.0
    PATH=$PWD/target/zig/bin:$PATH
fi

need_rust_for() {
    [[ -d $(rustc --print target-libdir --target "$1-unknown-linux-gnu") ]] || lacks "Rust's target $1-unknown-linux-gnu"
}

# linker_for ARCH: prints the command.
linker_for() { echo "cargo-zigbuild zig cc -- -target $1-linux-gnu.$glibc"; }

# check_glibc FILE...
check_glibc() {
    local newest
    newest=$({ readelf -V "$@" && echo "GLIBC_$glibc"; } | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
    if [[ $newest != "GLIBC_$glibc" ]]; then
        echo "one of $* needs $newest, which is newer than $glibc" >&2
        exit 1
    fi
}
