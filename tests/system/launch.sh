# shellcheck shell=bash
# usage: source launch.sh PREFIX
# What the tests under real launchers share. slurm-up gives them a network with loopback alone.
# shellcheck source=tests/system/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
: "${SLURM_CONF:?run this under slurm-up}"

VISDEV_ROOT=$(root dgx1-v100)
export VISDEV_ROOT OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 UCX_LOG_LEVEL=error
export OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_btl=self,vader OMPI_MCA_pml=ob1
# The MPI launchers get the ranks to themselves, and Slurm places its own.
openmpi() { timeout 120 mpirun.openmpi --oversubscribe --bind-to none "$@" </dev/null; }
mpich() { timeout 120 mpiexec.mpich -launcher fork "$@" </dev/null; }
slurm() { timeout 120 srun --overcommit --mpi=pmi2 "$@" </dev/null; }

checked() { "$@" | visdev check; }
# refusal WORDS CMD...: CMD fails, and says so.
refusal() { ! "${@:2}" >said 2>&1 && grep -q "$1" said && echo refused; }
# placed CMD...: what each rank prints after its local rank, in their order. A warning spoils it.
placed() { "$@" 2>&1 | sort -V | cut -d' ' -f2- | xargs; }
# shellcheck disable=SC2016,SC2034  # the ranks' shells expand it
index=(sh -c 'echo "$VISDEV_LOCAL_RANK $VISDEV_INDEX"')

# by-rank 'A B ...' CMD...: runs CMD with each @ replaced by this rank's word. It stays as its parent, as wrappers do.
cat >by-rank <<'SCRIPT'
#!/bin/bash
read -ra words <<<"$1"
rank=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-$SLURM_LOCALID}}
shift
"${@//@/${words[rank]}}"
exit $?
SCRIPT
chmod +x by-rank
