// visdev for MPI programs in C++17. Header-only, over visdev_mpi.h and visdev.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
//     auto plan = visdev::mpi_plan(comm);
//     cudaSetDevice(*plan.find(rank)->ordinal());
//     if (auto next = plan.find(rank + 1)) std::cout << next->ordinal().value_or(-1);
//     std::string key = visdev::mpi_topology_string(comm, plan, {1, 1, 1, 4});
//
// Every function is collective over `comm`, and fails on all ranks or on none, with the same sentence. visdev_mpi.h says
// what each does.
//
// A function that takes no list makes one, and a failure to do so is a failure on all ranks. If you make the list
// yourself, give visdev::visible() an Error, so that a rank whose list fails still reaches the collective call.
#ifndef VISDEV_MPI_HPP
#define VISDEV_MPI_HPP

#include "visdev.hpp"
#include "visdev_mpi.h"

namespace visdev {
inline namespace VISDEV_NAMESPACE_ {
namespace detail {

// Makes a Pick or a Plan. `own` holds this rank's failure so far, with which the rank still takes part.
template <class Result, class T>
Result mpi_place(MPI_Comm comm, const List &list, const Options &options, Error own, void (*end)(T *), Error *error) {
    const OwnedOptions given = convert(options, &own);
    const int status = own ? visdev_set_error(own.status(), own.what()) : visdev_mpi_check_list_(list.get());
    const auto open = [&](T **out) {
        if constexpr (std::is_same_v<T, visdev_plan>) return visdev_mpi_place_(comm, status, list.get(), given.get(), nullptr, out);
        else return visdev_mpi_place_(comm, status, list.get(), given.get(), out, nullptr);
    };
    return Access::make<Result>(Access::handle(list), made(open, end, error));
}

template <class T>
std::string mpi_string(int (*write)(MPI_Comm, const T *, const int *, int, char *, std::size_t), MPI_Comm comm,
                       const T *source, const std::vector<int> &grid, Error *error) {
    char text[256] = "";
    return succeeded(write(comm, source, grid.data(), static_cast<int>(grid.size()), text, sizeof text), error) ? text : "";
}

} // namespace detail

// Places the ranks of `comm`, and gives each rank the picks of all those on its own node.
inline Plan mpi_plan(MPI_Comm comm, const List &list, const Options &options = {}, Error *error = nullptr) {
    return detail::mpi_place<Plan>(comm, list, options, Error(), visdev_plan_close, error);
}

inline Plan mpi_plan(MPI_Comm comm, const Options &options = {}, Error *error = nullptr) {
    Error own;
    const List list = visible(options, &own);
    return detail::mpi_place<Plan>(comm, list, options, own, visdev_plan_close, error);
}

// As mpi_plan(), but gives only the caller's own pick.
inline Pick mpi_pick(MPI_Comm comm, const List &list, const Options &options = {}, Error *error = nullptr) {
    return detail::mpi_place<Pick>(comm, list, options, Error(), visdev_pick_close, error);
}

inline Pick mpi_pick(MPI_Comm comm, const Options &options = {}, Error *error = nullptr) {
    Error own;
    const List list = visible(options, &own);
    return detail::mpi_place<Pick>(comm, list, options, own, visdev_pick_close, error);
}

// One tuning key for the whole job, from the plan of rank 0's node.
inline std::string mpi_topology_string(MPI_Comm comm, const Plan &plan, const std::vector<int> &grid,
                                       Error *error = nullptr) {
    return detail::mpi_string(visdev_mpi_plan_topology_string, comm, plan.get(), grid, error);
}

// The topology string for a program that has no plan, from the lists of rank 0's node.
inline std::string mpi_topology_string(MPI_Comm comm, const List &list, const std::vector<int> &grid,
                                       Error *error = nullptr) {
    return detail::mpi_string(visdev_mpi_topology_string, comm, list.get(), grid, error);
}

// QUDA's own string, as rank 0 has it.
inline std::string mpi_quda_topology_string(MPI_Comm comm, const List &list, const std::vector<int> &grid,
                                            Error *error = nullptr) {
    return detail::mpi_string(visdev_mpi_quda_topology_string, comm, list.get(), grid, error);
}

} // inline namespace
} // namespace visdev

#endif // VISDEV_MPI_HPP
