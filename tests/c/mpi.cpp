// visdev_mpi.hpp on 3 ranks of one NVIDIA node. With LIBRARY, the program loads that library at run time.
#ifdef LIBRARY
#include <visdev_dlopen.h>
#endif
#include <visdev_mpi.hpp>

#include "check.h"

static bool has(const visdev::Error &error, const char *words) { return strstr(error.what(), words) != nullptr; }

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#ifdef LIBRARY
    visdev::Error unloaded;
    visdev::mpi_plan(MPI_COMM_WORLD, {}, &unloaded);
    CHECK(unloaded.status() == VISDEV_ERROR_UNSUPPORTED && has(unloaded, "rank 0 on ") && has(unloaded, "visdev_load"));
    CHECK(visdev_load(LIBRARY) == VISDEV_OK);
#endif

    visdev::Options options{{"devices", "0"}};
    options.env = {{{"CUDA_VISIBLE_DEVICES", std::to_string(rank) + "," + std::to_string((rank + 1) % 3)}}};
    const visdev::List gpus = visdev::visible(options);
    for (const visdev::Plan &plan : {visdev::mpi_plan(MPI_COMM_WORLD, gpus, options), visdev::mpi_plan(MPI_COMM_WORLD, options)}) {
        const visdev::Pick own = *plan.find(rank), next = *plan.find((rank + 1) % 3), last = *plan.find((rank + 2) % 3);
        CHECK(own.ordinal() == 0 && own.sharers() == 1 && next.ordinal() == 1 && next.device().name());
        CHECK(!last.ordinal() && last.device().ordinal() == VISDEV_NONE && last.device().index() == (rank + 2) % 3);
        CHECK(!plan.find(3) && plan.link(0, 1) == "PIX" && plan.link(1, 1) == "same" && !plan.link(0, 3));
        CHECK(plan.list().size() == 2 && plan.topology_string({3}) == ",topo=3,order=0:1:2");
        CHECK(visdev::mpi_topology_string(MPI_COMM_WORLD, plan, {1, 3}) == ",topo=1x3,order=0:1:2");
    }
    CHECK(visdev::mpi_pick(MPI_COMM_WORLD, gpus, {{"devices", "1"}}).device().index() == (rank + 1) % 3);
    CHECK(visdev::mpi_pick(MPI_COMM_WORLD, {{"policy", "block"}, {"share", "1"}}).ordinal() == rank);
    CHECK(visdev::mpi_topology_string(MPI_COMM_WORLD, gpus, {3}) == ",topo=3,order=0:1:1:2:2:0");
    CHECK(visdev::mpi_quda_topology_string(MPI_COMM_WORLD, gpus, {1, 1, 1, 3}) == ",topo=1113,order=01");

    // One rank's bad option throws on all.
    try {
        visdev::mpi_plan(MPI_COMM_WORLD, gpus, {{"share", rank == 2 ? "maybe" : "1"}});
        CHECK(!"it throws");
    } catch (const visdev::Error &error) {
        CHECK(error.status() == VISDEV_ERROR_ARGUMENT && has(error, "rank 2 on ") && has(error, "`maybe`"));
    }

    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
