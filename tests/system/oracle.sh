# shellcheck shell=bash disable=SC2034,SC2154  # the scripts use slurm, and set probe
# usage: source oracle.sh PREFIX VENDOR
# What the tests against a vendor's real runtime share.
# shellcheck source=tests/system/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

oracle=$checkout/tests/oracles/$2
# on MACHINE CMD...: CMD on that machine, under the real runtime.
on() { ZESIM_CHILDREN=1 "$oracle/exec" "$(root "$1")" env VISDEV_ROOT="$(root "$1")" "${@:2}"; }
slurm=(env SLURM_LOCALID=2 'SLURM_GTIDS=0,1,2' {CUDA,ROCR}_VISIBLE_DEVICES='0,1,2' 'ZE_AFFINITY_MASK=0,1,2' 'GPU_DEVICE_ORDINAL=0,1,2')
# field NAME CMD...: that field of each device in the JSON of the tool or of an oracle's own probe.
field() { verdict "[(.gpus // .devices)[].$1] | join(\" \")" "${@:2}"; }
verdict() { "${@:2}" | jq -r "$1"; }

compile cc "$checkout/c_examples/list.c" -o list
keys() { "$@" | cut -d' ' -f3 | xargs; }
# same_list MACHINE WANTED NAME=VALUE...: the oracle's own probe, the tool and the C example give these PCI addresses.
same_list() {
    expect "the runtime under ${*:3}" "$2" field pci on "$1" "${@:3}" "${probe[@]}"
    expect "the tool under ${*:3}" "$2" field pci on "$1" "${@:3}" visdev list --json
    expect "a C program under ${*:3}" "$2" keys on "$1" "${@:3}" ./list
}

# starts RUNTIME MACHINE VARIABLE LIBRARY INIT: the library can tell when a new mask comes too late.
starts() {
    compile cc "$checkout/tests/c/started_reader.c" -o started -ldl
    expect "$5 starts $1, and loading it does not" "[][][][$1]" on "$2" ./started "${@:3}"
}

compile cc "$checkout/tests/c/late_mask.c" -o late_mask -ldl
# late MACHINE 'NAME=VALUE...' LIBRARY INIT CHANGE...: the list of a program that starts the runtime under those variables
# and then changes them. No child process can be started.
late() {
    # shellcheck disable=SC2086
    on "$1" env VISDEV_PROBE=auto VISDEV_HELPER=/no/such/program $2 ./late_mask "${@:3}"
}

# bindings MACHINE FIRST SECOND: with its first two GPUs at these addresses, what the second of two ranks sees.
bindings() {
    local rank=(on "$1" visdev run --local-rank 1 --local-size 2 "${@:4}")
    expect "--bind first ${*:4}" "$3 $2" leading 2 field pci "${rank[@]}" --bind first -- "${probe[@]}"
    expect "--bind rank ${*:4}" "$3 $2" field pci "${rank[@]}" --bind rank --devices 1,0 -- "${probe[@]}"
    expect "--devices-per-rank ${*:4}" "$2 $3" field pci "${rank[@]}" --devices-per-rank 2 --devices 2,3,0,1 -- "${probe[@]}"
}
leading() { "${@:2}" | cut -d' ' -f"1-$1"; }
