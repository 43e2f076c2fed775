# shellcheck shell=bash disable=SC2016,SC2034  # the programs' shells expand these, and the scripts use them
# usage: source holders.sh, after common.sh
# Programs that hold a GPU until a test lets them go, so that no test depends on how long something takes.

# await CMD...: polls until CMD succeeds, for at most 30 s.
await() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2 && return 1; }
        sleep 0.02
    done
}

# "${holder[@]}" NAME: adds its GPU's index to the file NAME, and stays for as long as NAME.stay does.
holder=(sh -c 'echo "$VISDEV_INDEX" >>"$0"; while [ -e "$0.stay" ]; do sleep 0.05; done')
declare -A held

# start NAME CMD...: starts CMD, which ends in `visdev run ... --`, on a holder. Its id is ${held[NAME]}.
start() {
    install -m 666 /dev/null "$1"
    : >"$1.stay"
    "${@:2}" "${holder[@]}" "$1" >"$1.said" 2>&1 &
    held[$1]=$!
}

# started NAME N: waits for N holders, and prints their GPUs and whatever they have said.
started() {
    await has_settled "$1" "$2"
    sort -V "$1" | cat - "$1.said" | paste -sd' '
}
has_settled() { (($(wc -l <"$1") >= $2)) || ! kill -0 "${held[$1]}" 2>/dev/null; }

# hold WHAT INDEX NAME CMD...: starts one holder, which must get that GPU in silence.
hold() {
    start "${@:3}"
    expect "$1" "$2" started "$3" 1
}

# release NAME...: lets the holders end, and waits for them.
release() {
    local name
    for name; do
        rm "$name.stay"
        wait "${held[$name]}"
    done
}

# next CMD...: the GPU of a program under CMD, which ends in `visdev run ...`, after the codes of any warnings.
next() { timeout 20 "$@" -- printenv VISDEV_INDEX 2>&1 | sed 's/.*warning\[\([a-z-]*\)\].*/\1/' | paste -sd' '; }

# gpu_status FILTER [CMD...]: that part of `visdev status`, which runs under CMD.
gpu_status() { timeout 20 "${@:2}" visdev status --json | jq -c "$1"; }
queue_is() { [[ $(gpu_status '.queue | length' "${@:2}") == "$1" ]]; }

# nvml_loads CMD...: how many processes load NVML while CMD runs, by the dynamic loader's log.
nvml_loads() {
    local logs
    logs=$(mktemp -d -p .)
    LD_DEBUG=libs LD_DEBUG_OUTPUT=$PWD/$logs/log "$@" >&2 && nvml_loads_in "$logs"
}
nvml_loads_in() { count . grep -r 'calling init: .*/libnvidia-ml' "$1" || true; }
