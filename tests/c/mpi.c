/* What the MPI example does not use of visdev_mpi.h, on 3 ranks of one NVIDIA node. */
#define _GNU_SOURCE
#include <visdev_mpi.h>

#include "check.h"

int main(int argc, char **argv) {
    int rank, local_rank = -1, local_size = -1, grid[4] = {1, 1, 1, 3};
    char mask[64], job_rank[64], text[64];
    const char *env[] = {mask, "MPI_LOCALRANKID=0", job_rank, NULL};
    visdev_options *options = visdev_options_new();
    visdev_list *list;
    visdev_pick *pick;
    visdev_plan *plan;
    MPI_Comm reversed;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    CHECK(visdev_mpi_local_rank(MPI_COMM_WORLD, &local_rank, &local_size) == VISDEV_OK && local_rank == rank && local_size == 3);

    /* Each rank has a mask of its own, as under a scheduler. */
    snprintf(mask, sizeof mask, "CUDA_VISIBLE_DEVICES=%d", 5 - rank);
    snprintf(job_rank, sizeof job_rank, "PMI_RANK=%d", rank);
    CHECK(visdev_options_set_env(options, env) == VISDEV_OK && visdev_open(options, &list) == VISDEV_OK);
    CHECK(visdev_mpi_pick_open(MPI_COMM_WORLD, list, NULL, &pick) == VISDEV_OK && visdev_pick_ordinal(pick) == 0);
    visdev_pick_close(pick);
    CHECK(visdev_mpi_quda_topology_string(MPI_COMM_WORLD, rank ? NULL : list, grid, 4, text, sizeof text) == 18);
    SAME(text, ",topo=1113,order=5");

    CHECK(visdev_mpi_topology_string(MPI_COMM_WORLD, rank == 1 ? NULL : list, grid, 4, text, sizeof text) == 23);
    SAME(text, ",topo=1x1x1x3,order=5:3");

    /* A plan finds ranks by their numbers in the communicator, which here are those of the job in reverse. */
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    CHECK(visdev_mpi_plan_open(reversed, list, NULL, &plan) == VISDEV_OK && visdev_plan_count(plan) == 3);
    for (int other = 0; other < 3; other++) {
        const visdev_pick *found = visdev_plan_find(plan, 2 - other);
        CHECK(visdev_pick_index(found, 0) == 5 - other && visdev_pick_rank(found) == other && visdev_pick_sharers(found) == 1);
        CHECK(visdev_pick_ordinal(found) == (other == rank ? 0 : VISDEV_NONE));
    }
    CHECK(visdev_plan_find(plan, 3) == NULL && visdev_plan_find(plan, MPI_PROC_NULL) == NULL);
    CHECK(visdev_mpi_plan_topology_string(reversed, rank == 2 ? plan : NULL, grid, 4, text, 14) == 25);
    SAME(text, ",topo=1x1x1x3");
    visdev_plan_close(plan);
    MPI_Comm_free(&reversed);

    /* One rank's failure is everyone's, with the same cause. */
    FAILS(visdev_mpi_topology_string(MPI_COMM_WORLD, list, grid, 0, text, sizeof text), VISDEV_ERROR_ARGUMENT, "rank 0 on ");
    FAILS(visdev_mpi_topology_string(MPI_COMM_WORLD, list, grid, 4, rank == 2 ? NULL : text, sizeof text), VISDEV_ERROR_ARGUMENT, "rank 2 on ");
    FAILS(visdev_mpi_plan_open(MPI_COMM_WORLD, list, NULL, rank == 1 ? NULL : &plan), VISDEV_ERROR_ARGUMENT, "`out` is NULL");
    visdev_set_error(VISDEV_ERROR_INPUT, "the cause");
    FAILS(visdev_mpi_pick_open(MPI_COMM_WORLD, rank ? NULL : list, NULL, &pick), VISDEV_ERROR_ARGUMENT, "after this error: the cause");
    CHECK(pick == NULL && strncmp(visdev_last_error(), "rank 1 on ", 10) == 0);
    CHECK(visdev_mpi_agree(MPI_COMM_WORLD, rank - 1) == VISDEV_OK);

    visdev_close(list);
    visdev_options_free(options);
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
