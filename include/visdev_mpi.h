/* visdev for MPI programs: places the ranks of each node on its GPUs.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * These functions exchange information between the ranks with MPI, and call the functions of visdev.h for the rest.
 * They are defined in this header so that libvisdev does not have to link against any MPI library. The top of visdev.h
 * has a short example, and c_examples/halo.c is a complete program.
 *
 *     visdev_mpi_plan_open              places the ranks, and returns the picks of all ranks on the caller's node
 *     visdev_mpi_pick_open              places the ranks, and returns only the caller's pick
 *     visdev_mpi_plan_topology_string   returns one tuning cache key for the whole job, from a plan
 *     visdev_mpi_topology_string        returns such a key for a program that has no plan
 *     visdev_mpi_quda_topology_string   returns the topology string that QUDA would build
 *     visdev_mpi_local_rank             returns the caller's rank on its node
 *     visdev_mpi_agree                  turns a failure on one rank into a failure on all ranks
 *
 * Every function is collective over `comm`, and follows the conventions of visdev.h. A function either succeeds on all
 * ranks or fails on all ranks, so no rank is left waiting. If visdev_open() has failed on a rank, that rank must still
 * make the call, with NULL as its list. After a failure, all ranks have the same status and the same
 * visdev_last_error(). The message names the lowest rank on which a failure originated:
 *
 *     rank 3 on node07: no GPU is visible to pick from: CUDA_VISIBLE_DEVICES ...
 *
 * Errors in MPI itself go to the communicator's error handler, which by default aborts the job. If the handler returns,
 * the function returns VISDEV_ERROR_MPI. Names that end with an underscore are internal.
 */
#ifndef VISDEV_MPI_H
#define VISDEV_MPI_H

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "visdev.h"

/* This file uses C casts, and so do MPICH's constants such as MPI_INT. Keep C++ compilers from warning about them. */
#if defined(__cplusplus) && defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

/* An MPI call failed, or there was not enough memory for the ranks' messages. */
#define VISDEV_ERROR_MPI (-100)

/* Internal functions, which are defined after the public ones. */
static inline int visdev_mpi_place_(MPI_Comm comm, int status, const visdev_list *list, const visdev_options *options,
                                    visdev_pick **pick, visdev_plan **plan);
static inline int visdev_mpi_check_list_(const visdev_list *list);
static inline int visdev_mpi_failed_(void);
static inline int visdev_mpi_split_(MPI_Comm comm, MPI_Comm *node);
static inline int visdev_mpi_gather_(MPI_Comm node, const char *line, char **lines);
static inline int visdev_mpi_broadcast_(MPI_Comm comm, int status, char (*text)[256], char *buffer, size_t size);

/* Places the ranks of `comm` on GPUs, and stores the picks of all the ranks on the caller's node in `out`. Free the
 * plan with visdev_plan_close(). `options` may be NULL.
 *
 * The ranks on each node exchange their devices and CPUs, and are placed together even if each has a different mask.
 * Ranks that are bound to CPUs get nearby GPUs. If ranks would have to share a device, the call fails with
 * VISDEV_ERROR_REFUSED, unless the option "share" is 1.
 *
 * To get a rank's pick, including the caller's own, pass its rank in `comm` to visdev_plan_find().
 *
 * If `comm` holds only some of a node's ranks, each rank prefers the device that matches the local rank that its
 * launcher gave it. Separate communicators therefore get separate devices. */
static inline int visdev_mpi_plan_open(MPI_Comm comm, const visdev_list *list, const visdev_options *options,
                                       visdev_plan **out) {
    return visdev_mpi_place_(comm, visdev_mpi_check_list_(list), list, options, NULL, out);
}

/* Places the ranks as visdev_mpi_plan_open() does, but stores only the caller's own pick in `out`. Free the pick with
 * visdev_pick_close(). */
static inline int visdev_mpi_pick_open(MPI_Comm comm, const visdev_list *list, const visdev_options *options,
                                       visdev_pick **out) {
    return visdev_mpi_place_(comm, visdev_mpi_check_list_(list), list, options, out, NULL);
}

/* Writes rank 0's visdev_plan_topology_string() to `buffer` on every rank, so that all ranks use one key for their
 * tuning cache. Returns the length, as snprintf does. Only rank 0 needs a plan. */
static inline int visdev_mpi_plan_topology_string(MPI_Comm comm, const visdev_plan *plan, const int *grid,
                                                  int dimensions, char *buffer, size_t size) {
    char text[256] = "";
    int rank = 0, status = VISDEV_OK;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (rank == 0) status = visdev_plan_topology_string(plan, grid, dimensions, text, sizeof text);
    return visdev_mpi_broadcast_(comm, status, &text, buffer, size);
}

/* Writes one tuning cache key to `buffer` on every rank, for a program that has no plan. Returns the length, as
 * snprintf does. Only rank 0 needs a list.
 *
 * Each rank on rank 0's node contributes the devices that `visdev run` gave it, or otherwise its whole list. If all the
 * contributions are equal, the result is rank 0's visdev_topology_string(). If they differ, the string lists them by
 * local rank. For example, four ranks with the masks 0, 5, 3 and 6 get ",topo=1x1x1x4,order=0:5:3:6". */
static inline int visdev_mpi_topology_string(MPI_Comm comm, const visdev_list *list, const int *grid, int dimensions,
                                             char *buffer, size_t size) {
    char text[256] = "", *orders = NULL, *order;
    MPI_Comm node;
    int rank = 0, length = list ? visdev_rank_order(list, NULL, 0) : 0, status;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS || visdev_mpi_split_(comm, &node) != VISDEV_OK)
        return visdev_mpi_failed_();
    order = (char *)calloc(length > 0 ? (size_t)length + 1 : 1, 1);
    if (order && length > 0) visdev_rank_order(list, order, (size_t)length + 1);
    status = visdev_mpi_gather_(node, order, &orders);
    MPI_Comm_free(&node);
    if (rank == 0 && status == VISDEV_OK) status = visdev_mpi_check_list_(list);
    if (rank == 0 && status == VISDEV_OK)
        status = visdev_node_topology_string(list, orders, grid, dimensions, text, sizeof text);
    free(order);
    free(orders);
    return visdev_mpi_broadcast_(comm, status, &text, buffer, size);
}

/* Writes rank 0's visdev_quda_topology_string() to `buffer` on every rank, just as QUDA broadcasts its own string.
 * Returns the length, as snprintf does. Only rank 0 needs a list. */
static inline int visdev_mpi_quda_topology_string(MPI_Comm comm, const visdev_list *list, const int *grid,
                                                  int dimensions, char *buffer, size_t size) {
    char text[256] = "";
    int rank = 0, status = VISDEV_OK;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (rank == 0) status = visdev_mpi_check_list_(list);
    if (rank == 0 && status == VISDEV_OK)
        status = visdev_quda_topology_string(list, grid, dimensions, text, sizeof text);
    return visdev_mpi_broadcast_(comm, status, &text, buffer, size);
}

/* Stores the caller's rank among the ranks of `comm` on its node in `local_rank`, and the number of those ranks in
 * `local_size`. Either pointer may be NULL. */
static inline int visdev_mpi_local_rank(MPI_Comm comm, int *local_rank, int *local_size) {
    MPI_Comm node;
    int failed = 0;
    if (visdev_mpi_split_(comm, &node) != VISDEV_OK) return VISDEV_ERROR_MPI;
    if (local_rank) failed |= MPI_Comm_rank(node, local_rank) != MPI_SUCCESS;
    if (local_size) failed |= MPI_Comm_size(node, local_size) != MPI_SUCCESS;
    MPI_Comm_free(&node);
    return failed ? visdev_mpi_failed_() : VISDEV_OK;
}

/* Turns a failure on any rank into a failure on all ranks. Each rank passes the result of a visdev function as
 * `status`. Returns VISDEV_OK if no rank has failed. Otherwise every rank gets the status of the lowest rank that
 * failed, and visdev_last_error() gives that rank's number, host and message. */
static inline int visdev_mpi_agree(MPI_Comm comm, int status) {
    char host[MPI_MAX_PROCESSOR_NAME + 1] = "", message[1024] = "";
    int rank = 0, rank_if_failed, lowest = INT_MAX, length = 0;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return visdev_mpi_failed_();
    rank_if_failed = status < VISDEV_NONE ? rank : INT_MAX;
    if (MPI_Allreduce(&rank_if_failed, &lowest, 1, MPI_INT, MPI_MIN, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (lowest == INT_MAX) return VISDEV_OK;
    if (rank == lowest) {
        MPI_Get_processor_name(host, &length);
        snprintf(message, sizeof message, "rank %d on %.64s: %.900s", rank, host, visdev_last_error());
    }
    if (MPI_Bcast(&status, 1, MPI_INT, lowest, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (MPI_Bcast(message, (int)sizeof message, MPI_CHAR, lowest, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    return visdev_set_error(status, message);
}

/* ==== Internal functions ========================================================================================== */

static inline int visdev_mpi_failed_(void) { return visdev_set_error(VISDEV_ERROR_MPI, "an MPI call has failed"); }

/* Fails if `list` is NULL. A list is usually NULL because visdev_open() has failed, so the message includes the
 * thread's last error. */
static inline int visdev_mpi_check_list_(const visdev_list *list) {
    char message[1024];
    const char *cause = visdev_last_error();
    if (list) return VISDEV_OK;
    snprintf(message, sizeof message, "its list is NULL%s%.900s", *cause ? ", after this error: " : "", cause);
    return visdev_set_error(VISDEV_ERROR_ARGUMENT, message);
}

/* Creates a communicator of the ranks of `comm` that are on the caller's node, in the same order as in `comm`. */
static inline int visdev_mpi_split_(MPI_Comm comm, MPI_Comm *node) {
    const int result = MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node);
    return result == MPI_SUCCESS ? VISDEV_OK : visdev_mpi_failed_();
}

/* Gathers one line from each rank of `node`. Every rank gets all the lines in `lines`, in rank order and separated by
 * newlines, and must free them. A NULL `line` means that the rank could not allocate its line. The function fails on
 * all ranks of `node` or on none. */
static inline int visdev_mpi_gather_(MPI_Comm node, const char *line, char **lines) {
    int length = line ? (int)strlen(line) + 1 : 1, width = 0, rank = 0, size = 0, has_memory, all_have_memory = 0, i;
    size_t used = 0;
    char *slots;
    *lines = NULL;
    if (MPI_Comm_rank(node, &rank) != MPI_SUCCESS || MPI_Comm_size(node, &size) != MPI_SUCCESS)
        return visdev_mpi_failed_();
    if (MPI_Allreduce(&length, &width, 1, MPI_INT, MPI_MAX, node) != MPI_SUCCESS) return visdev_mpi_failed_();

    /* Each rank gets a slot of `width` bytes, padded with NULs. After the gather, the slots are packed in place. For
     * the lines "ab", "" and "c", the width is 3, and "ab\0" "\0\0\0" "c\0\0" becomes "ab\n\nc". */
    slots = (char *)calloc((size_t)size, (size_t)width);
    has_memory = slots && line;
    if (has_memory) memcpy(slots + (size_t)rank * (size_t)width, line, (size_t)length);
    MPI_Allreduce(&has_memory, &all_have_memory, 1, MPI_INT, MPI_MIN, node);
    if (!slots || !all_have_memory ||
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, slots, width, MPI_CHAR, node) != MPI_SUCCESS) {
        free(slots);
        return visdev_set_error(VISDEV_ERROR_MPI,
                                "the node's ranks could not exchange their devices: out of memory, or MPI has failed");
    }
    for (i = 0; i < size; i++) {
        const char *slot = slots + (size_t)i * (size_t)width;
        const size_t bytes = strlen(slot);
        memmove(slots + used, slot, bytes);
        used += bytes;
        slots[used++] = i + 1 < size ? '\n' : '\0';
    }
    *lines = slots;
    return VISDEV_OK;
}

static inline int visdev_mpi_set_number_(visdev_options *options, const char *key, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return visdev_options_set(options, key, text);
}

/* Stores this rank's visdev_offer() in `offer`, which the caller must free. On failure, including a lack of memory,
 * `offer` is NULL. */
static inline int visdev_mpi_offer_(const visdev_list *list, const visdev_options *options, char **offer) {
    /* Start with a large buffer instead of asking for the length first, because each visdev_offer() reads files. */
    int capacity = 4096, length = 0;
    for (*offer = (char *)malloc((size_t)capacity); *offer; *offer = (char *)malloc((size_t)capacity)) {
        length = visdev_offer(list, options, *offer, (size_t)capacity);
        if (length >= 0 && length < capacity) return VISDEV_OK;
        free(*offer);
        *offer = NULL;
        if (length < 0) return length;
        capacity = length + 1;
    }
    return visdev_set_error(VISDEV_ERROR_MPI, "cannot allocate memory for this rank's offer");
}

/* Returns whether any line is empty, which is how a rank signals that it has failed. */
static inline int visdev_mpi_has_empty_line_(const char *lines) {
    return !*lines || *lines == '\n' || strstr(lines, "\n\n") || lines[strlen(lines) - 1] == '\n';
}

/* Implements visdev_mpi_pick_open() and visdev_mpi_plan_open(). At most one of `pick` and `plan` is not NULL.
 *
 * 1. Each rank makes an offer, which is one line of text that describes its devices, CPUs and options.
 * 2. The ranks on each node gather each other's offers.
 * 3. Each rank computes the same placement from the offers.
 * 4. All the ranks of `comm` agree on whether any of them has failed.
 *
 * `status` is this rank's result so far. A rank that has failed still makes every collective call, and sends an empty
 * offer. */
static inline int visdev_mpi_place_(MPI_Comm comm, int status, const visdev_list *list, const visdev_options *options,
                                    visdev_pick **pick, visdev_plan **plan) {
    MPI_Comm node;
    visdev_options *rank_options;
    char *offer = NULL, *offers = NULL;
    int rank = 0, local_rank = 0, local_size = 0, gather_status;
    if (pick) *pick = NULL;
    if (plan) *plan = NULL;
    if (status == VISDEV_OK && !pick && !plan)
        status = visdev_set_error(VISDEV_ERROR_ARGUMENT, "the argument `out` is NULL");
    if (visdev_mpi_split_(comm, &node) != VISDEV_OK) return VISDEV_ERROR_MPI;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_size(node, &local_size);

    rank_options = visdev_options_copy(options);
    if (status == VISDEV_OK) status = visdev_options_set(rank_options, "offers", NULL);
    if (status == VISDEV_OK) status = visdev_mpi_set_number_(rank_options, "comm-rank", rank);
    if (status == VISDEV_OK) status = visdev_mpi_set_number_(rank_options, "local-rank", local_rank);
    if (status == VISDEV_OK) status = visdev_mpi_set_number_(rank_options, "local-size", local_size);
    if (status == VISDEV_OK) status = visdev_mpi_offer_(list, rank_options, &offer);
    gather_status = visdev_mpi_gather_(node, offer ? offer : "", &offers);
    MPI_Comm_free(&node);
    if (status == VISDEV_OK) status = gather_status;

    /* If another rank on the node has failed, skip the placement. visdev_mpi_agree() then reports that rank's error. */
    if (status == VISDEV_OK && !visdev_mpi_has_empty_line_(offers)) {
        status = visdev_options_set(rank_options, "offers", offers);
        if (status == VISDEV_OK)
            status = plan ? visdev_plan_open(list, rank_options, local_size, plan)
                          : visdev_pick_open(list, rank_options, pick);
    }
    free(offer);
    free(offers);
    visdev_options_free(rank_options);

    status = visdev_mpi_agree(comm, status);
    if (status != VISDEV_OK && pick) {
        visdev_pick_close(*pick);
        *pick = NULL;
    }
    if (status != VISDEV_OK && plan) {
        visdev_plan_close(*plan);
        *plan = NULL;
    }
    return status;
}

/* Copies rank 0's `text` to every rank's `buffer`, and returns its length. Fails on all ranks if any rank's `status` is
 * a failure. Every topology string fits in `text`. */
static inline int visdev_mpi_broadcast_(MPI_Comm comm, int status, char (*text)[256], char *buffer, size_t size) {
    size_t length;
    if (status >= VISDEV_NONE && size > 0 && !buffer)
        status = visdev_set_error(VISDEV_ERROR_ARGUMENT, "the argument `buffer` is NULL");
    status = visdev_mpi_agree(comm, status);
    if (status != VISDEV_OK) return status;
    if (MPI_Bcast(*text, (int)sizeof *text, MPI_CHAR, 0, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    length = strlen(*text);
    if (size > 0 && length >= size) visdev_set_error(VISDEV_OK, "the buffer is too short for the topology string");
    if (size > 0 && buffer) {
        memcpy(buffer, *text, length < size ? length : size - 1);
        buffer[length < size ? length : size - 1] = '\0';
    }
    return (int)length;
}

#if defined(__cplusplus) && defined(__GNUC__)
#pragma GCC diagnostic pop
#endif

#endif /* VISDEV_MPI_H */
