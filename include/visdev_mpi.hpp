// visdev for MPI programs in C++17: places the ranks of each node on its GPUs.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// This file is a header-only wrapper around visdev_mpi.h, which describes each function in more detail. The result
// types and the error handling are those of visdev.hpp.
//
//     auto plan = visdev::mpi_plan(comm);
//     cudaSetDevice(*plan.find(rank)->ordinal());
//     if (auto next = plan.find(rank + 1)) std::cout << next->ordinal().value_or(-1);
//     std::string key = visdev::mpi_topology_string(comm, plan, {1, 1, 1, 4});
//
// Every function is collective over `comm`. It either succeeds on all ranks, or fails on all ranks with one message.
//
// An overload that takes no List calls visdev::visible() itself, and fails on all ranks if that fails on any rank. If
// you call visdev::visible() yourself, pass it an Error. Otherwise a rank whose list fails would throw before it
// reaches the collective call, and the other ranks would wait for it.
#ifndef VISDEV_MPI_HPP
#define VISDEV_MPI_HPP

#include "visdev.hpp"
#include "visdev_mpi.h"

namespace visdev {
inline namespace VISDEV_NAMESPACE_ {
namespace detail {

// Places the ranks, and returns a Pick or a Plan. `local_error` holds any earlier failure on this rank. A rank that has
// failed still takes part in the collective calls.
template <class Result, class T>
Result mpi_place(MPI_Comm comm, const List &list, const Options &options, Error local_error,
                 void (*destroy)(T *), Error *error) {
    const OwnedOptions c_options = to_c_options(options, &local_error);
    const int status =
        local_error ? visdev_set_error(local_error.status(), local_error.what()) : visdev_mpi_check_list_(list.get());
    const auto open = [&](T **out) {
        if constexpr (std::is_same_v<T, visdev_plan>)
            return visdev_mpi_place_(comm, status, list.get(), c_options.get(), nullptr, out);
        else
            return visdev_mpi_place_(comm, status, list.get(), c_options.get(), out, nullptr);
    };
    return Access::make<Result>(Access::handle(list), call_for_handle(open, destroy, error));
}

// Calls one of the topology string functions of visdev_mpi.h.
template <class T>
std::string mpi_string(int (*write)(MPI_Comm, const T *, const int *, int, char *, std::size_t), MPI_Comm comm,
                       const T *source, const std::vector<int> &grid, Error *error) {
    char text[256] = "";
    const int status = write(comm, source, grid.data(), static_cast<int>(grid.size()), text, sizeof text);
    return succeeded(status, error) ? text : "";
}

} // namespace detail

// Places the ranks of `comm` on GPUs, and returns the picks of all the ranks on the caller's node.
inline Plan mpi_plan(MPI_Comm comm, const List &list, const Options &options = {}, Error *error = nullptr) {
    return detail::mpi_place<Plan>(comm, list, options, Error(), visdev_plan_close, error);
}

inline Plan mpi_plan(MPI_Comm comm, const Options &options = {}, Error *error = nullptr) {
    Error local_error;
    const List list = visible(options, &local_error);
    return detail::mpi_place<Plan>(comm, list, options, local_error, visdev_plan_close, error);
}

// Places the ranks as mpi_plan() does, but returns only the caller's own pick.
inline Pick mpi_pick(MPI_Comm comm, const List &list, const Options &options = {}, Error *error = nullptr) {
    return detail::mpi_place<Pick>(comm, list, options, Error(), visdev_pick_close, error);
}

inline Pick mpi_pick(MPI_Comm comm, const Options &options = {}, Error *error = nullptr) {
    Error local_error;
    const List list = visible(options, &local_error);
    return detail::mpi_place<Pick>(comm, list, options, local_error, visdev_pick_close, error);
}

// Returns one key for a tuning cache on every rank. The key describes the plan of rank 0's node.
inline std::string mpi_topology_string(MPI_Comm comm, const Plan &plan, const std::vector<int> &grid,
                                       Error *error = nullptr) {
    return detail::mpi_string(visdev_mpi_plan_topology_string, comm, plan.get(), grid, error);
}

// Returns one key for a tuning cache on every rank, for a program that has no plan. The key describes the lists of the
// ranks on rank 0's node.
inline std::string mpi_topology_string(MPI_Comm comm, const List &list, const std::vector<int> &grid,
                                       Error *error = nullptr) {
    return detail::mpi_string(visdev_mpi_topology_string, comm, list.get(), grid, error);
}

// Returns rank 0's List::quda_topology_string() on every rank.
inline std::string mpi_quda_topology_string(MPI_Comm comm, const List &list, const std::vector<int> &grid,
                                            Error *error = nullptr) {
    return detail::mpi_string(visdev_mpi_quda_topology_string, comm, list.get(), grid, error);
}

} // inline namespace
} // namespace visdev

#endif // VISDEV_MPI_HPP
