// Gives every rank a GPU of its own, and prints its local rank and ordinal. A failure on any rank fails all ranks.
//
//     mpicxx -std=c++17 mpi_pick.cpp $(pkg-config --cflags --libs visdev) -o mpi_pick
#include <cstdio>

#include <visdev_mpi.hpp>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    visdev::Error error;
    const auto pick = visdev::mpi_pick(MPI_COMM_WORLD, {}, &error);
    if (error) {
        std::fprintf(stderr, "visdev: %s\n", error.what());
    } else {
        // A real program would now call cudaSetDevice or hipSetDevice with this ordinal.
        std::printf("%d %d\n", pick.local_rank(), pick.device().ordinal());
    }
    MPI_Finalize();
    return error ? 1 : 0;
}
