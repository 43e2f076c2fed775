// Prints the UUID of each GPU that this process will see, and the topology string for a tuning cache.
//
//     c++ -std=c++17 list.cpp $(pkg-config --cflags --libs visdev) -o list
#include <iostream>

#include <visdev.hpp>

int main() try {
    const auto gpus = visdev::visible();
    for (const auto &note : gpus.notes()) {
        if (note.severity() != visdev::Severity::info) std::cerr << note.code() << ": " << note.message() << '\n';
    }
    // This throws if the list's certainty is unknown, which means that the list is only a guess.
    const auto topology = gpus.topology_string({1, 1, 2, 2});
    for (const auto &gpu : gpus) std::cout << gpu.uuid().value_or("") << '\n';
    std::cout << topology << '\n';
} catch (const visdev::Error &error) {
    std::cerr << "visdev: " << error.what() << '\n';
    return 1;
}
