#!/bin/bash
# usage: hwloc-wrapper.sh CMD [ARG...]
# A binding wrapper that looks the node up, as portable scripts do: it asks hwloc-calc once for the CPUs near this rank's
# GPU, and runs CMD. It leaves out the NICs, which would take a second call.
gpu=${OMPI_COMM_WORLD_LOCAL_RANK:-0}
cpus=$(hwloc-calc --physical-output --intersect PU "pci=${GPU_PCI:?}") || exit
export CUDA_VISIBLE_DEVICES=$gpu RANK_CPUS=$cpus
exec "$@"
