# shellcheck shell=bash
# What the system tests share. Each is given an installed prefix, and prints one "N passed, N failed" line.
set -uo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
reference=${VISDEV_REFERENCE:-$checkout/../shared}
prefix=${1:?give the prefix that visdev is installed in}
scratch=$(mktemp -d)
passed=0 failed=0
export reference PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
cd "$scratch" || exit

finish() {
    rm -rf "$scratch"
    echo "$(basename "$0"): $passed passed, $failed failed"
    exit $((failed > 0 || passed == 0))
}
trap finish EXIT

# expect WHAT OUTPUT CMD...: CMD succeeds and prints exactly OUTPUT.
expect() {
    local what=$1 wanted=$2 got
    if got=$("${@:3}" 2>"$scratch/stderr") && [[ $got == "$wanted" ]]; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        printf 'FAILED: %s\n--- wanted\n%s\n--- got\n%s\n--- standard error\n' "$what" "$wanted" "$got"
        tail -n 30 "$scratch/stderr"
    fi
}

# These wrap a command for `expect`.
status() { "$@" >&2; echo $?; }
sorted() { "$@" | sort -V; }
count() { "${@:2}" | { grep -c -E -- "$1" || true; }; }

# compile COMPILER ARGUMENT...: against the installed shared library.
compile() {
    # shellcheck disable=SC2046
    "$@" -Wall -Wextra -Werror $(pkg-config --cflags --libs visdev) -Wl,-rpath,"$prefix/lib"
}

# make_node DIR GFX: the kernel's files for two AMD GPUs.
make_node() {
    local nodes=$1/sys/devices/virtual/kfd/kfd/topology/nodes gpu
    mkdir -p "$1/dev/dri" "$nodes"/{0,1}
    touch "$1/dev/kfd" "$1"/dev/dri/renderD{128,129}
    for gpu in 0 1; do
        printf '%s\n' 'simd_count 440' "gfx_target_version $2" 'device_id 29704' "location_id $(((16 + gpu) << 8))" \
            "drm_render_minor $((128 + gpu))" "unique_id $((1 + gpu))" >"$nodes/$gpu/properties"
    done
}
