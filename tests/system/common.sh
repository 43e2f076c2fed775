# shellcheck shell=bash
# What the system tests share. Each is given an installed prefix, and prints one "N passed, N failed" line.
set -uo pipefail

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
prefix=${1:?give the prefix that visdev is installed in}
scratch=$(mktemp -d)
passed=0 failed=0
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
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

# root MACHINE: prints the folder of that machine's kernel files, which are written on first use.
root() {
    [[ -d $scratch/$1 ]] || "$checkout/tests/mkroot" "$1" "$scratch/$1"
    echo "$scratch/$1"
}

# released: unpacks the headers and examples of the last release, from the history, into the folder `released`.
released() {
    mkdir released
    git -C "$checkout" archive 764cb9f include c_examples python/examples | tar -x -C released
}

# skip WHAT: announces a check that cannot run here. Under CI that is a failure.
skip() {
    echo "skipped: $1"
    [[ -z ${CI:-} ]] || failed=$((failed + 1))
}
