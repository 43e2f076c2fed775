// Builds the topology string of a tuning key, as a lattice code's communicator does at start-up.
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
        // Caches that QUDA has already written need its own spelling.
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
