/* visdev for MPI programs. Header-only, so that libvisdev links no MPI.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Every function is collective over `comm`, and follows the conventions of visdev.h. MPI's own errors go to the
 * communicator's error handler, which by default ends the job. If it returns, so does the function, with
 * VISDEV_ERROR_MPI and no sentence. Names that end with an underscore are not for callers.
 */
#ifndef VISDEV_MPI_H
#define VISDEV_MPI_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "visdev.h"

/* An MPI call failed, or there was no memory for the ranks' messages. */
#define VISDEV_ERROR_MPI (-100)

/* This rank's number among those of `comm` that share its node, and how many they are. Either pointer may be NULL. */
static inline int visdev_mpi_local_rank(MPI_Comm comm, int *local_rank, int *local_size) {
    MPI_Comm node;
    int failed = 0;
    if (MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) != MPI_SUCCESS) return VISDEV_ERROR_MPI;
    if (local_rank) failed |= MPI_Comm_rank(node, local_rank) != MPI_SUCCESS;
    if (local_size) failed |= MPI_Comm_size(node, local_size) != MPI_SUCCESS;
    MPI_Comm_free(&node);
    return failed ? VISDEV_ERROR_MPI : VISDEV_OK;
}

/* Every rank's `text`, in one block to free: `count` pointers and then the strings. NULL on all ranks or on none. */
static inline char **visdev_mpi_gather_(MPI_Comm node, int count, const char *text) {
    int length = (int)strlen(text) + 1, width = 0, has_memory, all_have_memory = 0, rank = 0, i;
    char **texts, *strings;
    if (MPI_Allreduce(&length, &width, 1, MPI_INT, MPI_MAX, node) != MPI_SUCCESS) return NULL;
    texts = (char **)calloc((size_t)count, sizeof *texts + (size_t)width);
    has_memory = texts != NULL;
    MPI_Allreduce(&has_memory, &all_have_memory, 1, MPI_INT, MPI_MIN, node);
    if (texts && all_have_memory && MPI_Comm_rank(node, &rank) == MPI_SUCCESS) {
        strings = (char *)(texts + count);
        for (i = 0; i < count; i++) texts[i] = strings + (size_t)i * (size_t)width;
        memcpy(texts[rank], text, (size_t)length);
        if (MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, strings, width, MPI_CHAR, node) == MPI_SUCCESS) return texts;
    }
    free(texts);
    return NULL;
}

/* This rank's offer, for the caller to free. On a failure it is NULL, and `status` says why. */
static inline char *visdev_mpi_offer_(const visdev_list *list, const visdev_options *options, int *status) {
    int length = visdev_offer(list, options, NULL, 0);
    char *offer = length < 0 ? NULL : (char *)calloc((size_t)length + 1, 1);
    *status = length < 0 ? length : offer ? VISDEV_OK : VISDEV_ERROR_MPI;
    if (offer) visdev_offer(list, options, offer, (size_t)length + 1);
    return offer;
}

/* Sets "offers" to those of all the node's ranks. A rank that has none still takes part, so that none is left waiting. */
static inline int visdev_mpi_share_offers_(MPI_Comm node, int count, const visdev_list *list, visdev_options *options) {
    int status, i;
    char *own = visdev_mpi_offer_(list, options, &status), *joined;
    char **all = visdev_mpi_gather_(node, count, own ? own : "");
    size_t total = 1, used = 0;
    free(own);
    if (!all) return VISDEV_ERROR_MPI;
    for (i = 0; i < count; i++) total += strlen(all[i]) + 1;
    joined = (char *)malloc(total);
    for (i = 0; joined && i < count; i++) used += (size_t)snprintf(joined + used, total - used, "%s%s", i ? "\n" : "", all[i]);
    if (status == VISDEV_OK) status = joined ? visdev_options_set(options, "offers", joined) : VISDEV_ERROR_MPI;
    free(joined);
    free(all);
    return status;
}

static inline int visdev_mpi_set_number_(visdev_options *options, const char *key, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return visdev_options_set(options, key, text);
}

/* Picks devices for every rank, as visdev_pick_open() does, but with the local rank from MPI itself.
 *
 * The ranks of each node exchange their devices and CPUs, and are placed together whatever masks each was given.
 * Unless "share" is 1, sharing that cannot be avoided is VISDEV_ERROR_REFUSED. If `comm` has only some of a node's
 * ranks, each one's wish goes by its launcher's local rank, so that such groups keep apart.
 * If any rank of `comm` fails, all do, so none is left waiting. `options` may be NULL. */
static inline int visdev_mpi_pick_open(MPI_Comm comm, const visdev_list *list, const visdev_options *options,
                                       visdev_pick **out) {
    MPI_Comm node;
    visdev_options *own;
    visdev_pick *pick = NULL;
    int rank = 0, size = 0, status, failed, any_failed = 0;
    if (out) *out = NULL;
    if (MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node) != MPI_SUCCESS) return VISDEV_ERROR_MPI;
    MPI_Comm_rank(node, &rank);
    MPI_Comm_size(node, &size);

    own = visdev_options_copy(options);
    visdev_mpi_set_number_(own, "local-rank", rank);
    visdev_mpi_set_number_(own, "local-size", size);
    status = visdev_mpi_share_offers_(node, size, list, own);
    if (status == VISDEV_OK) status = visdev_pick_open(list, own, out ? &pick : NULL);
    visdev_options_free(own);
    MPI_Comm_free(&node);

    failed = status != VISDEV_OK;
    if (MPI_Allreduce(&failed, &any_failed, 1, MPI_INT, MPI_MAX, comm) != MPI_SUCCESS) status = VISDEV_ERROR_MPI;
    if (status == VISDEV_OK && any_failed) status = visdev_set_error(VISDEV_ERROR_REFUSED, "another rank got no device of its own");
    if (status == VISDEV_OK) *out = pick;
    else visdev_pick_close(pick);
    return status;
}

typedef int (*visdev_mpi_writer_)(const visdev_list *, const int *, int, char *, size_t);

static inline int visdev_mpi_broadcast_(MPI_Comm comm, visdev_mpi_writer_ writer, const visdev_list *list,
                                        const int *grid, int dimensions, char *buffer, size_t size) {
    /* Either string fits in 256 bytes; the rest is for rank 0's sentence, should it fail. */
    char text[1024] = "";
    int rank = 0, length = 0;
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS) return VISDEV_ERROR_MPI;
    if (rank == 0) length = writer(list, grid, dimensions, text, sizeof text);
    if (length < 0) snprintf(text, sizeof text, "on rank 0: %.1000s", visdev_last_error());
    if (MPI_Bcast(&length, 1, MPI_INT, 0, comm) != MPI_SUCCESS) return VISDEV_ERROR_MPI;
    if (MPI_Bcast(text, (int)sizeof text, MPI_CHAR, 0, comm) != MPI_SUCCESS) return VISDEV_ERROR_MPI;
    if (length < 0) return visdev_set_error(length, text);
    if (size > 0 && !buffer) return visdev_set_error(VISDEV_ERROR_ARGUMENT, "the argument `buffer` is NULL");
    if (size > 0 && (size_t)length >= size) visdev_set_error(VISDEV_OK, "the buffer is too short for the topology string");
    return snprintf(buffer, size, "%s", text);
}

/* Rank 0's visdev_topology_string(), on every rank, so that all share one tuning key. Only rank 0 needs a list. */
static inline int visdev_mpi_topology_string(MPI_Comm comm, const visdev_list *list, const int *grid, int dimensions,
                                             char *buffer, size_t size) {
    return visdev_mpi_broadcast_(comm, visdev_topology_string, list, grid, dimensions, buffer, size);
}

/* Rank 0's visdev_quda_topology_string(), on every rank, as QUDA broadcasts it. */
static inline int visdev_mpi_quda_topology_string(MPI_Comm comm, const visdev_list *list, const int *grid,
                                                  int dimensions, char *buffer, size_t size) {
    return visdev_mpi_broadcast_(comm, visdev_quda_topology_string, list, grid, dimensions, buffer, size);
}

#endif /* VISDEV_MPI_H */
