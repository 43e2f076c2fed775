/* What the MPI example does not use of visdev_mpi.h, on 3 ranks of one NVIDIA node. */
#define _GNU_SOURCE
#include <visdev_mpi.h>

#include "check.h"

int main(int argc, char **argv) {
    int rank, local_rank = -1, local_size = -1, grid[4] = {1, 1, 1, 3};
    char mask[64], text[64];
    const char *env[] = {mask, NULL};
    visdev_options *options = visdev_options_new();
    visdev_list *list;
    visdev_pick *pick;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(visdev_mpi_local_rank(MPI_COMM_WORLD, &local_rank, &local_size) == VISDEV_OK && local_rank == rank && local_size == 3);

    /* Each rank has a mask of its own, as under a scheduler. */
    snprintf(mask, sizeof mask, "CUDA_VISIBLE_DEVICES=%d", 5 - rank);
    CHECK(visdev_options_set_env(options, env) == VISDEV_OK && visdev_open(options, &list) == VISDEV_OK);
    CHECK(visdev_mpi_pick_open(MPI_COMM_WORLD, list, NULL, &pick) == VISDEV_OK && visdev_pick_ordinal(pick) == 0);
    visdev_pick_close(pick);
    CHECK(visdev_mpi_quda_topology_string(MPI_COMM_WORLD, rank ? NULL : list, grid, 4, text, sizeof text) == 18);
    SAME(text, ",topo=1113,order=5");

    /* One rank's failure is everyone's, with its cause. */
    FAILS(visdev_mpi_topology_string(MPI_COMM_WORLD, list, grid, 0, text, sizeof text), VISDEV_ERROR_ARGUMENT, "on rank 0: the grid");
    CHECK(visdev_mpi_pick_open(MPI_COMM_WORLD, rank == 1 ? NULL : list, NULL, &pick) < VISDEV_NONE && pick == NULL);
    CHECK(strstr(visdev_last_error(), rank == 1 ? "NULL" : "local rank 1 got no device"));

    visdev_close(list);
    visdev_options_free(options);
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
