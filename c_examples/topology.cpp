// Builds the topology string for the key of a tuning cache, as a lattice QCD code such as QUDA does at start-up.
// This example is C++11, and uses the C interface directly.
//
//     c++ topology.cpp $(pkg-config --cflags --libs visdev) -o topology
#include <array>
#include <iostream>
#include <memory>
#include <stdexcept>

#include <visdev.h>

class Communicator {
public:
    explicit Communicator(const std::array<int, 4> &grid) {
        visdev_list *opened;
        check(visdev_open(nullptr, &opened));
        std::unique_ptr<visdev_list, void (*)(visdev_list *)> gpus(opened, visdev_close);

        const int dimensions = static_cast<int>(grid.size());
        check(visdev_topology_string(gpus.get(), grid.data(), dimensions, topology_, sizeof topology_));
        // A cache that QUDA has already written can be found only with QUDA's own form of the string.
        check(visdev_quda_topology_string(gpus.get(), grid.data(), dimensions, quda_topology_, sizeof quda_topology_));
    }

    const char *topology() const { return topology_; }
    const char *quda_topology() const { return quda_topology_; }

private:
    static void check(int result) {
        if (result < 0) throw std::runtime_error(visdev_last_error());
    }

    char topology_[256];
    char quda_topology_[256];
};

int main() {
    try {
        const std::array<int, 4> grid = {{1, 1, 2, 2}};
        const Communicator communicator(grid);
        std::cout << communicator.topology() << '\n' << communicator.quda_topology() << '\n';
        return 0;
    } catch (const std::runtime_error &error) {
        std::cerr << "visdev: " << error.what() << '\n';
        return 1;
    }
}
