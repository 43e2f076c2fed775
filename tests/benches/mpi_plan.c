/* Times visdev_mpi_pick_open() and visdev_mpi_plan_open() in turns, with the closing of what each has made.
 * usage: mpirun -n N mpi_plan ROUNDS
 * Rank 0 prints both times of each round, in microseconds, from one barrier to the next. */
#include <stdio.h>
#include <stdlib.h>

#include <visdev_mpi.h>

static double time_one(const visdev_list *gpus, const visdev_options *options, int makes_plan) {
    visdev_pick *pick = NULL;
    visdev_plan *plan = NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    if (makes_plan ? visdev_mpi_plan_open(MPI_COMM_WORLD, gpus, options, &plan) : visdev_mpi_pick_open(MPI_COMM_WORLD, gpus, options, &pick)) {
        fprintf(stderr, "mpi_plan: %s\n", visdev_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    visdev_pick_close(pick);
    visdev_plan_close(plan);
    MPI_Barrier(MPI_COMM_WORLD);
    return (MPI_Wtime() - start) * 1e6;
}

int main(int argc, char **argv) {
    int rank;
    visdev_list *gpus;
    visdev_options *options = visdev_options_new();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    visdev_options_set(options, "share", "1");
    visdev_open(NULL, &gpus);
    for (int round = 0; argc == 2 && round < atoi(argv[1]); round++) {
        const double pick = time_one(gpus, options, 0), plan = time_one(gpus, options, 1);
        if (rank == 0) printf("%.1f %.1f\n", pick, plan);
    }
    visdev_close(gpus);
    visdev_options_free(options);
    return MPI_Finalize();
}
