/* visdev for MPI programs. Header-only, so that libvisdev links no MPI.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *     visdev_mpi_plan_open              places the ranks of each node, and tells each rank about the others
 *     visdev_mpi_pick_open              the same, for a rank that needs only its own device
 *     visdev_mpi_plan_topology_string   one tuning key for the whole job, from the plan
 *     visdev_mpi_topology_string        the same, for a program that has no plan
 *     visdev_mpi_quda_topology_string   QUDA's own string
 *     visdev_mpi_local_rank             a rank's number on its node
 *     visdev_mpi_agree                  turns one rank's failure into a failure of all
 *
 * Every function is collective over `comm`, and follows the conventions of visdev.h. It fails on all ranks or on none,
 * so no rank is left waiting. A rank whose list did not open must still call it, with NULL. After a failure every rank
 * has the same status and the same visdev_last_error(), which names the lowest rank that has a cause of its own:
 *
 *     rank 3 on node07: no GPU is visible to pick from: CUDA_VISIBLE_DEVICES ...
 *
 * MPI's own errors go to the communicator's error handler, which by default ends the job. If the handler returns, the
 * function returns VISDEV_ERROR_MPI. Names that end with an underscore are not for callers.
 */
#ifndef VISDEV_MPI_H
#define VISDEV_MPI_H

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "visdev.h"

/* This file is C, and so are the casts inside MPICH's own constants, such as MPI_INT. */
#if defined(__cplusplus) && defined(__GNUC__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wold-style-cast"
#endif

/* An MPI call failed, or there was no memory for the ranks' messages. */
#define VISDEV_ERROR_MPI (-100)

static inline int visdev_mpi_place_(MPI_Comm comm, int status, const visdev_list *list, const visdev_options *options,
                                    visdev_pick **pick, visdev_plan **plan);
static inline int visdev_mpi_check_list_(const visdev_list *list);
static inline int visdev_mpi_failed_(void);
static inline int visdev_mpi_split_(MPI_Comm comm, MPI_Comm *node);
static inline int visdev_mpi_gather_(MPI_Comm node, const char *line, char **lines);
static inline int visdev_mpi_broadcast_(MPI_Comm comm, int status, char (*text)[256], char *buffer, size_t size);

/* Places the ranks of `comm`, and gives each rank the picks of all those on its own node.
 *
 * The ranks of each node exchange their devices and CPUs, and are placed together whatever masks each was given. Ranks
 * that are bound to CPUs get near GPUs. Unless the option "share" is 1, sharing that cannot be avoided is
 * VISDEV_ERROR_REFUSED. `options` may be NULL.
 *
 * visdev_plan_find() takes ranks of `comm`, and gives the caller's own pick too. If `comm` has only some of a node's
 * ranks, each prefers the device of its launcher's local rank, so that separate communicators get separate devices. */
static inline int visdev_mpi_plan_open(MPI_Comm comm, const visdev_list *list, const visdev_options *options,
                                       visdev_plan **out) {
    return visdev_mpi_place_(comm, visdev_mpi_check_list_(list), list, options, NULL, out);
}

/* As visdev_mpi_plan_open(), but gives only the caller's own pick. */
static inline int visdev_mpi_pick_open(MPI_Comm comm, const visdev_list *list, const visdev_options *options,
                                       visdev_pick **out) {
    return visdev_mpi_place_(comm, visdev_mpi_check_list_(list), list, options, out, NULL);
}

/* Rank 0's visdev_plan_topology_string(), on every rank, so that all share one tuning key. Only rank 0 needs a plan. */
static inline int visdev_mpi_plan_topology_string(MPI_Comm comm, const visdev_plan *plan, const int *grid,
                                                  int dimensions, char *buffer, size_t size) {
    char text[256] = "";
    int rank = 0, status = VISDEV_OK;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (rank == 0) status = visdev_plan_topology_string(plan, grid, dimensions, text, sizeof text);
    return visdev_mpi_broadcast_(comm, status, &text, buffer, size);
}

/* One tuning key on every rank, for a program that has no plan. Only rank 0 needs a list.
 *
 * Each rank of rank 0's node contributes the devices that `visdev run` gave it, or else its whole list. If all contribute
 * the same, the result is rank 0's visdev_topology_string(). Otherwise the order lists the contributions by local rank,
 * so that four ranks with the masks 0, 5, 3 and 6 get ",topo=1x1x1x4,order=0:5:3:6". */
static inline int visdev_mpi_topology_string(MPI_Comm comm, const visdev_list *list, const int *grid, int dimensions,
                                             char *buffer, size_t size) {
    char text[256] = "", *orders = NULL, *order;
    MPI_Comm node;
    int rank = 0, length = list ? visdev_rank_order(list, NULL, 0) : 0, status;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS || visdev_mpi_split_(comm, &node) != VISDEV_OK) return visdev_mpi_failed_();
    order = (char *)calloc(length > 0 ? (size_t)length + 1 : 1, 1);
    if (order && length > 0) visdev_rank_order(list, order, (size_t)length + 1);
    status = visdev_mpi_gather_(node, order, &orders);
    MPI_Comm_free(&node);
    if (rank == 0 && status == VISDEV_OK) status = visdev_mpi_check_list_(list);
    if (rank == 0 && status == VISDEV_OK) status = visdev_node_topology_string(list, orders, grid, dimensions, text, sizeof text);
    free(order);
    free(orders);
    return visdev_mpi_broadcast_(comm, status, &text, buffer, size);
}

/* Rank 0's visdev_quda_topology_string(), on every rank, as QUDA broadcasts it. Only rank 0 needs a list. */
static inline int visdev_mpi_quda_topology_string(MPI_Comm comm, const visdev_list *list, const int *grid,
                                                  int dimensions, char *buffer, size_t size) {
    char text[256] = "";
    int rank = 0, status = VISDEV_OK;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (rank == 0) status = visdev_mpi_check_list_(list);
    if (rank == 0 && status == VISDEV_OK) status = visdev_quda_topology_string(list, grid, dimensions, text, sizeof text);
    return visdev_mpi_broadcast_(comm, status, &text, buffer, size);
}

/* This rank's number among those of `comm` that share its node, and how many they are. Either pointer may be NULL. */
static inline int visdev_mpi_local_rank(MPI_Comm comm, int *local_rank, int *local_size) {
    MPI_Comm node;
    int failed = 0;
    if (visdev_mpi_split_(comm, &node) != VISDEV_OK) return VISDEV_ERROR_MPI;
    if (local_rank) failed |= MPI_Comm_rank(node, local_rank) != MPI_SUCCESS;
    if (local_size) failed |= MPI_Comm_size(node, local_size) != MPI_SUCCESS;
    MPI_Comm_free(&node);
    return failed ? visdev_mpi_failed_() : VISDEV_OK;
}

/* Each rank passes the result of a visdev function. Returns VISDEV_OK if none is a failure. Otherwise every rank gets the
 * status of the lowest rank that failed, and a last error with that rank's number, host and cause. */
static inline int visdev_mpi_agree(MPI_Comm comm, int status) {
    char host[MPI_MAX_PROCESSOR_NAME + 1] = "", sentence[1024] = "";
    int rank = 0, own, lowest = INT_MAX, length = 0;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return visdev_mpi_failed_();
    own = status < VISDEV_NONE ? rank : INT_MAX;
    if (MPI_Allreduce(&own, &lowest, 1, MPI_INT, MPI_MIN, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (lowest == INT_MAX) return VISDEV_OK;
    if (rank == lowest) {
        MPI_Get_processor_name(host, &length);
        snprintf(sentence, sizeof sentence, "rank %d on %.64s: %.900s", rank, host, visdev_last_error());
    }
    if (MPI_Bcast(&status, 1, MPI_INT, lowest, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (MPI_Bcast(sentence, (int)sizeof sentence, MPI_CHAR, lowest, comm) != MPI_SUCCESS) return visdev_mpi_failed_();
    return visdev_set_error(status, sentence);
}

/* ==== The rest is not for callers. ================================================================================ */

static inline int visdev_mpi_failed_(void) { return visdev_set_error(VISDEV_ERROR_MPI, "an MPI call has failed"); }

/* A list is NULL because it did not open, so the cause is most likely still the thread's last error. */
static inline int visdev_mpi_check_list_(const visdev_list *list) {
    char sentence[1024];
    const char *cause = visdev_last_error();
    if (list) return VISDEV_OK;
    snprintf(sentence, sizeof sentence, "its list is NULL%s%.900s", *cause ? ", after this error: " : "", cause);
    return visdev_set_error(VISDEV_ERROR_ARGUMENT, sentence);
}

/* The ranks of `comm` on the caller's node, in the order that they have in `comm`. */
static inline int visdev_mpi_split_(MPI_Comm comm, MPI_Comm *node) {
    return MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, node) == MPI_SUCCESS ? VISDEV_OK : visdev_mpi_failed_();
}

/* Gives every rank all the ranks' lines, separated by line ends, for the caller to free. A NULL `line` says that the rank
 * had no memory for it. This fails on all the node's ranks or on none. */
static inline int visdev_mpi_gather_(MPI_Comm node, const char *line, char **lines) {
    int length = line ? (int)strlen(line) + 1 : 1, width = 0, rank = 0, size = 0, has_memory, all_have_memory = 0, i;
    size_t used = 0;
    char *slots;
    *lines = NULL;
    if (MPI_Comm_rank(node, &rank) != MPI_SUCCESS || MPI_Comm_size(node, &size) != MPI_SUCCESS) return visdev_mpi_failed_();
    if (MPI_Allreduce(&length, &width, 1, MPI_INT, MPI_MAX, node) != MPI_SUCCESS) return visdev_mpi_failed_();

    /* Each rank has a slot of `width` bytes, with its line and at least one NUL. */
    slots = (char *)calloc((size_t)size, (size_t)width);
    has_memory = slots && line;
    if (has_memory) memcpy(slots + (size_t)rank * (size_t)width, line, (size_t)length);
    MPI_Allreduce(&has_memory, &all_have_memory, 1, MPI_INT, MPI_MIN, node);
    if (!slots || !all_have_memory || MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, slots, width, MPI_CHAR, node) != MPI_SUCCESS) {
        free(slots);
        return visdev_set_error(VISDEV_ERROR_MPI, "the node's ranks could not exchange their devices: memory or MPI has failed");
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

/* Makes this rank's offer, for the caller to free. `offer` is NULL after a failure, and also if there is no memory. */
static inline int visdev_mpi_offer_(const visdev_list *list, const visdev_options *options, char **offer) {
    /* Making an offer reads files, so it is made again only if it does not fit. */
    int room = 4096, length = 0;
    for (*offer = (char *)malloc((size_t)room); *offer; *offer = (char *)malloc((size_t)room)) {
        length = visdev_offer(list, options, *offer, (size_t)room);
        if (length >= 0 && length < room) return VISDEV_OK;
        free(*offer);
        *offer = NULL;
        if (length < 0) return length;
        room = length + 1;
    }
    return visdev_set_error(VISDEV_ERROR_MPI, "there is no memory for this rank's offer");
}

/* Whether some rank has left its line empty. */
static inline int visdev_mpi_has_empty_line_(const char *lines) {
    return !*lines || *lines == '\n' || strstr(lines, "\n\n") || lines[strlen(lines) - 1] == '\n';
}

/* Makes a pick or a plan. `status` is a failure if the rank has failed already: it then only takes part. */
static inline int visdev_mpi_place_(MPI_Comm comm, int status, const visdev_list *list, const visdev_options *options,
                                    visdev_pick **pick, visdev_plan **plan) {
    MPI_Comm node;
    visdev_options *own;
    char *offer = NULL, *offers = NULL;
    int rank = 0, local_rank = 0, local_size = 0, gathered;
    if (pick) *pick = NULL;
    if (plan) *plan = NULL;
    if (status == VISDEV_OK && !pick && !plan) status = visdev_set_error(VISDEV_ERROR_ARGUMENT, "the argument `out` is NULL");
    if (visdev_mpi_split_(comm, &node) != VISDEV_OK) return VISDEV_ERROR_MPI;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_size(node, &local_size);

    own = visdev_options_copy(options);
    if (status == VISDEV_OK) status = visdev_options_set(own, "offers", NULL);
    if (status == VISDEV_OK) status = visdev_mpi_set_number_(own, "comm-rank", rank);
    if (status == VISDEV_OK) status = visdev_mpi_set_number_(own, "local-rank", local_rank);
    if (status == VISDEV_OK) status = visdev_mpi_set_number_(own, "local-size", local_size);
    if (status == VISDEV_OK) status = visdev_mpi_offer_(list, own, &offer);
    gathered = visdev_mpi_gather_(node, offer ? offer : "", &offers);
    MPI_Comm_free(&node);
    if (status == VISDEV_OK) status = gathered;

    /* If another rank of the node has failed, this one has no cause of its own, and hears of that one's below. */
    if (status == VISDEV_OK && !visdev_mpi_has_empty_line_(offers)) {
        status = visdev_options_set(own, "offers", offers);
        if (status == VISDEV_OK) status = plan ? visdev_plan_open(list, own, local_size, plan) : visdev_pick_open(list, own, pick);
    }
    free(offer);
    free(offers);
    visdev_options_free(own);

    status = visdev_mpi_agree(comm, status);
    if (status != VISDEV_OK && pick) visdev_pick_close(*pick), *pick = NULL;
    if (status != VISDEV_OK && plan) visdev_plan_close(*plan), *plan = NULL;
    return status;
}

/* Copies rank 0's `text`, in which either string fits, to every rank's buffer, unless some rank's `status` is a failure. */
static inline int visdev_mpi_broadcast_(MPI_Comm comm, int status, char (*text)[256], char *buffer, size_t size) {
    size_t length;
    if (status >= VISDEV_NONE && size > 0 && !buffer) status = visdev_set_error(VISDEV_ERROR_ARGUMENT, "the argument `buffer` is NULL");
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
