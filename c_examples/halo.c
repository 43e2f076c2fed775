/* Shows how a program that exchanges halos would set up its GPUs.
 *
 * Each rank gets a GPU and finds the GPUs of its two neighbours in a ring. Rank 0 also prints the key under which the
 * job would look up its tuning results. The program works with no mask, with a different mask for each rank, and under
 * `visdev run`.
 *
 *     mpicc halo.c $(pkg-config --cflags --libs visdev) -o halo
 *     mpirun -n 4 ./halo
 */
#include <stdio.h>

#include <visdev_mpi.h>

/* Describes how this rank reaches a neighbour. A real program would choose its transfer method here. */
static void describe(const visdev_plan *plan, const visdev_pick *own, int neighbour, char *text, size_t size) {
    const visdev_pick *pick = visdev_plan_find(plan, neighbour);
    if (!pick) {
        snprintf(text, size, "rank %d on another node", neighbour);
        return;
    }
    const char *link = visdev_plan_link(plan, visdev_pick_local_rank(own), visdev_pick_local_rank(pick));

    /* This ordinal is the number of the neighbour's GPU in this process, which cudaDeviceEnablePeerAccess needs. Never
     * use the ordinal that the neighbour has in its own process: if each rank has its own mask, every rank has ordinal
     * 0. One rank may also see the other's GPU but not the reverse, so a transfer method that needs both ranks to see
     * both GPUs must ask the neighbour too. */
    int ordinal = visdev_pick_ordinal(pick);
    if (ordinal == VISDEV_NONE) {
        snprintf(text, size, "rank %d gpu %s hidden link %s", neighbour, visdev_pick_pci(pick, 0), link);
    } else {
        snprintf(text, size, "rank %d gpu %s ordinal %d link %s", neighbour, visdev_pick_pci(pick, 0), ordinal, link);
    }
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    /* If visdev_open fails, `gpus` is NULL, and visdev_mpi_plan_open then reports the error on every rank. */
    visdev_list *gpus;
    visdev_open(NULL, &gpus);

    visdev_plan *plan;
    char key[128];
    const int grid[4] = {1, 1, 1, size};
    int failed = visdev_mpi_plan_open(MPI_COMM_WORLD, gpus, NULL, &plan) != VISDEV_OK ||
                 visdev_mpi_plan_topology_string(MPI_COMM_WORLD, plan, grid, 4, key, sizeof key) < 0;
    if (failed) {
        if (rank == 0) fprintf(stderr, "halo: %s\n", visdev_last_error());
    } else {
        /* A real program would now pass this pick's ordinal to cudaSetDevice or hipSetDevice. */
        const visdev_pick *own = visdev_plan_find(plan, rank);
        char left[128], right[128];
        describe(plan, own, (rank + size - 1) % size, left, sizeof left);
        describe(plan, own, (rank + 1) % size, right, sizeof right);
        printf("rank %d gpu %s ordinal %d sharers %d; left: %s; right: %s\n", rank, visdev_pick_pci(own, 0),
               visdev_pick_ordinal(own), visdev_pick_sharers(own), left, right);
        if (rank == 0) printf("tuning key %s\n", key);
    }

    visdev_plan_close(plan);
    visdev_close(gpus);
    MPI_Finalize();
    return failed;
}
