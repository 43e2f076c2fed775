# shellcheck shell=bash
# usage: source common.sh PREFIX
# What the checks in the guest share. The users nobody and daemon must be able to read PREFIX.
[[ -d /sys/class/standin ]] || { echo 'this changes cgroups and CPUs, so it runs only under tests/kernel/boot' >&2; exit 2; }
# shellcheck source=tests/system/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../system/common.sh"
# shellcheck source=tests/system/holders.sh
source "$checkout/tests/system/holders.sh"
export CUDA_DEVICE_ORDER=PCI_BUS_ID
chmod 1777 "$scratch"

cat >show <<'SCRIPT'
while read -r name value; do [ "$name" != Cpus_allowed_list: ] || cpus=$value; done </proc/self/status
read -r _ policy _ </proc/self/numa_maps
echo "${VISDEV_INDEX-}/$cpus/$policy"
SCRIPT

# bound OPTION...: what the kernel has in force for a program under `run`, as INDEX/CPUS/POLICY.
bound() { visdev run --meet-timeout 30 --bind-cpus --bind-memory "$@" -- sh show; }
export -f bound

# ranks CMD...: runs CMD four times at once, with Open MPI's variables.
ranks() {
    for rank in 0 1 2 3; do
        OMPI_COMM_WORLD_LOCAL_RANK=$rank OMPI_COMM_WORLD_LOCAL_SIZE=4 PMIX_NAMESPACE=$$ "$@" &
    done | sort | xargs
}

# group NAME [CPUS [MEMORY]]: makes a cgroup.
group() {
    mkdir "/sys/fs/cgroup/$1"
    [[ -z ${2-} ]] || echo "$2" >"/sys/fs/cgroup/$1/cpuset.cpus"
    [[ -z ${3-} ]] || echo "$3" >"/sys/fs/cgroup/$1/cpuset.mems"
}

# These wrap a command.
inside() (echo $BASHPID >"/sys/fs/cgroup/$1/cgroup.procs" && "${@:2}")
on_cpus() (taskset -pc "$1" $BASHPID >/dev/null && "${@:2}")
as_nobody() { setpriv --reuid=nobody --regid=nogroup --clear-groups "$@"; }
listed() { "${@:2}" --json | jq -r "[.devices[].$1] | join(\" \")"; }

# refusal PATTERN CMD...: CMD fails, starts no program that prints, and gives a reason that matches.
refusal() {
    local printed
    ! printed=$("${@:2}" 2>said) && [[ -z $printed ]] && grep -qE "$1" said && echo refused && return
    echo "$printed" | cat - said
}
