/* Chooses a GPU and a NIC for every rank, and builds one topology string for the whole job.
 *
 *     mpicc mpi_pick.c $(pkg-config --cflags --libs visdev) -o mpi_pick
 *     mpirun -n 4 ./mpi_pick [OPTION VALUE]...        for instance: policy closest
 */
#include <stdio.h>

#include <visdev_mpi.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    visdev_options *options = visdev_options_new();
    visdev_list *gpus = NULL;
    int status = VISDEV_OK;
    for (int i = 1; i + 1 < argc && status == VISDEV_OK; i += 2)
        status = visdev_options_set(options, argv[i], argv[i + 1]);
    if (status == VISDEV_OK) status = visdev_open(options, &gpus);
    if (status != VISDEV_OK) fprintf(stderr, "rank %d: %s\n", rank, visdev_last_error());

    /* A rank whose list is NULL must still make the collective calls, so that all ranks fail together. */
    visdev_pick *pick;
    char topology[128];
    const int grid[4] = {1, 1, 1, size};
    int failed = visdev_mpi_pick_open(MPI_COMM_WORLD, gpus, options, &pick) != VISDEV_OK ||
                 visdev_mpi_topology_string(MPI_COMM_WORLD, gpus, grid, 4, topology, sizeof topology) < 0;
    if (failed) {
        fprintf(stderr, "rank %d: %s\n", rank, visdev_last_error());
    } else {
        /* A real program would now call cudaSetDevice(ordinal) or hipSetDevice(ordinal). */
        int ordinal = visdev_pick_ordinal(pick);
        const char *nic = visdev_nic(gpus, ordinal);
        printf("rank %d local %d ordinal %d index %d nic %s %s\n", rank, visdev_pick_local_rank(pick), ordinal,
               visdev_index(gpus, ordinal), nic && *nic ? nic : "none", topology);
    }

    visdev_pick_close(pick);
    visdev_close(gpus);
    visdev_options_free(options);
    MPI_Finalize();
    return failed;
}
