#!/bin/bash
# usage: wrapper.sh CMD [ARG...]
# A binding wrapper of the kind that sites write by hand: takes this rank's GPU from CUDA_VISIBLE_DEVICES, assumes
# that each two GPUs share a NIC, and runs CMD. It uses builtins only, so it is as fast as such a script gets.
rank=${OMPI_COMM_WORLD_LOCAL_RANK:-0}
gpu=$rank
if [[ -n $CUDA_VISIBLE_DEVICES ]]; then
    # shellcheck disable=SC2206  # split as such scripts do
    visible=(${CUDA_VISIBLE_DEVICES//,/ })
    gpu=${visible[rank % ${#visible[@]}]}
fi
export UCX_NET_DEVICES=mlx5_$((gpu / 2)):1
echo "rank $rank uses $UCX_NET_DEVICES"
exec "$@"
