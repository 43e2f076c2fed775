// visdev for MPI programs in C++17. Header-only, over visdev_mpi.h and visdev.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef VISDEV_MPI_HPP
#define VISDEV_MPI_HPP

#include "visdev.hpp"
#include "visdev_mpi.h"

namespace visdev {
#ifdef __cpp_exceptions
inline namespace throwing {
#else
inline namespace returning {
#endif

// Makes each rank's list, and places the ranks of each node together, as visdev_mpi_pick_open() does.
// It is collective over `comm`. If any rank fails, even to make its list, all do, so that none is left waiting.
inline Pick mpi_pick(MPI_Comm comm, const Options &options = {}, Error *error = nullptr) {
    Error own;
    const detail::OwnedOptions given = detail::convert(options, &own);
    const auto open = [&](visdev_list **out) { return visdev_open(given.get(), out); };
    const auto list = given ? detail::made(open, visdev_close, &own) : nullptr;
    const auto choose = [&](visdev_pick **out) { return visdev_mpi_pick_open(comm, list.get(), given.get(), out); };
    const auto pick = detail::made(choose, visdev_pick_close, &own);
    const char *sentence = own.status() == VISDEV_ERROR_MPI ? "an MPI call has failed" : own.what();
    if (own) detail::succeeded(visdev_set_error(own.status(), sentence), error);
    return detail::Access::make<Pick>(list, pick);
}

} // namespace throwing or returning
} // namespace visdev

#endif // VISDEV_MPI_HPP
