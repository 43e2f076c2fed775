/* visdev, loaded at run time. A project can copy visdev's headers into its tree, link nothing but -ldl, and use the
 * library wherever it is installed.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Include this file in place of visdev.h, and before visdev_mpi.h, visdev.hpp or visdev_mpi.hpp. It has every function
 * of visdev.h, which describes them, and adds visdev_load().
 *
 *     #include "visdev_dlopen.h"
 *     #include "visdev_mpi.h"
 *
 *     if (visdev_mpi_agree(comm, visdev_load(NULL)) == VISDEV_OK) choose_with_visdev();
 *     else choose_as_before();                              // visdev_last_error() says why.
 *
 * The library may be installed on some nodes only, so an MPI program should let its ranks agree, as above.
 *
 * Until visdev_load() has succeeded, every function fails with VISDEV_ERROR_UNSUPPORTED or gives NULL. The header needs
 * GCC's attributes, which Clang and the compilers of Intel, NVIDIA, AMD and Cray have too. Names that end with an
 * underscore are not for callers.
 *
 * include/visdev_dlopen.h is generated from src/ffi, and is not edited by hand.
 */

#ifndef VISDEV_DLOPEN_H
#define VISDEV_DLOPEN_H

#ifdef VISDEV_H
#error "include visdev_dlopen.h in place of visdev.h, and before visdev's other headers"
#endif
// visdev's other headers include visdev.h, which now adds nothing.
#define VISDEV_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

// The version of this header. The header of version 1.0 does not define these macros.
#define VISDEV_VERSION_MAJOR 1
#define VISDEV_VERSION_MINOR 3
#define VISDEV_VERSION_PATCH 0

// The visible devices of one runtime.
typedef struct visdev_list visdev_list;
// A rank's devices, CPUs and memory, and the rank's place in its job.
typedef struct visdev_pick visdev_pick;
// The picks of all the ranks of a node.
typedef struct visdev_plan visdev_plan;
// A remark, a warning or an error, such as a mistake in a mask.
typedef struct visdev_note visdev_note;
// Options for lists, picks and plans.
typedef struct visdev_options visdev_options;
// Environment variables to set and to unset.
typedef struct visdev_change visdev_change;

#define VISDEV_EXACT 0
#define VISDEV_ASSUMED 1
#define VISDEV_UNKNOWN 2
#define VISDEV_STARTUP_OK 0
#define VISDEV_STARTUP_FAILS 1
#define VISDEV_OK 0
#define VISDEV_NONE -1
#define VISDEV_ERROR_ARGUMENT -2
#define VISDEV_ERROR_INPUT -3
#define VISDEV_ERROR_UNKNOWN_LIST -4
#define VISDEV_ERROR_NOT_FOUND -5
#define VISDEV_ERROR_AMBIGUOUS -6
#define VISDEV_ERROR_REFUSED -7
#define VISDEV_ERROR_UNSUPPORTED -8
#define VISDEV_ERROR_INTERNAL -9
#define VISDEV_SEVERITY_INFO 0
#define VISDEV_SEVERITY_WARNING 1
#define VISDEV_SEVERITY_ERROR 2

// VALUE(type, name, parameters, arguments, result while the library is not loaded) and VOID(name, parameter, argument).
#define VISDEV_FUNCTIONS_(VALUE, VOID) \
    VALUE(int, visdev_open, (const visdev_options *options, visdev_list **out), (options, out), visdev_unloaded_out_(out)) \
    VOID(visdev_close, (visdev_list *list), (list)) \
    VALUE(int, visdev_count, (const visdev_list *list), (list), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_runtime, (const visdev_list *list), (list), NULL) \
    VALUE(const char *, visdev_source, (const visdev_list *list), (list), NULL) \
    VALUE(int, visdev_certainty, (const visdev_list *list), (list), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_startup, (const visdev_list *list), (list), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_explain, (const visdev_list *list, char *buffer, size_t size), (list, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_last_error, (void), (), visdev_unloaded_last_error_()) \
    VALUE(const char *, visdev_version, (void), (), NULL) \
    VALUE(int, visdev_index, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_part, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_key, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(const char *, visdev_pci, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(const char *, visdev_uuid, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(const unsigned char *, visdev_uuid_bytes, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(const char *, visdev_vendor, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(const char *, visdev_name, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(int, visdev_numa, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_cpus, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(const char *, visdev_device_node, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(int, visdev_nvml_index, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_is_integrated, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_tile_count, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_tile, (const visdev_list *list, int ordinal, int position), (list, ordinal, position), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_open, (const visdev_list *list, const visdev_options *options, visdev_pick **out), (list, options, out), visdev_unloaded_out_(out)) \
    VOID(visdev_pick_close, (visdev_pick *pick), (pick)) \
    VALUE(int, visdev_pick_ordinal, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_sharers, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_count, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_device, (const visdev_pick *pick, int position), (pick, position), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_index, (const visdev_pick *pick, int position), (pick, position), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_part, (const visdev_pick *pick, int position), (pick, position), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_pick_key, (const visdev_pick *pick, int position), (pick, position), NULL) \
    VALUE(const char *, visdev_pick_pci, (const visdev_pick *pick, int position), (pick, position), NULL) \
    VALUE(const char *, visdev_pick_uuid, (const visdev_pick *pick, int position), (pick, position), NULL) \
    VALUE(const char *, visdev_pick_cpus, (const visdev_pick *pick), (pick), NULL) \
    VALUE(int, visdev_pick_memory, (const visdev_pick *pick, int position), (pick, position), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_pick_affinity, (const visdev_pick *pick), (pick), NULL) \
    VALUE(const char *, visdev_pick_boot, (const visdev_pick *pick), (pick), NULL) \
    VALUE(const char *, visdev_pick_job, (const visdev_pick *pick), (pick), NULL) \
    VALUE(int, visdev_pick_is_far, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_pick_host, (const visdev_pick *pick), (pick), NULL) \
    VALUE(const char *, visdev_pick_launcher, (const visdev_pick *pick), (pick), NULL) \
    VALUE(int, visdev_pick_local_rank, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_local_size, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_rank, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_size, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_pick_node_devices, (const visdev_pick *pick), (pick), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const visdev_note *, visdev_pick_note, (const visdev_pick *pick, int position), (pick, position), NULL) \
    VALUE(int, visdev_plan_open, (const visdev_list *list, const visdev_options *options, int ranks, visdev_plan **out), (list, options, ranks, out), visdev_unloaded_out_(out)) \
    VOID(visdev_plan_close, (visdev_plan *plan), (plan)) \
    VALUE(const visdev_pick *, visdev_plan_find, (const visdev_plan *plan, int rank), (plan, rank), NULL) \
    VALUE(const char *, visdev_plan_link, (const visdev_plan *plan, int local_rank, int other_local_rank), (plan, local_rank, other_local_rank), NULL) \
    VALUE(int, visdev_plan_count, (const visdev_plan *plan), (plan), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const visdev_pick *, visdev_plan_pick, (const visdev_plan *plan, int local_rank), (plan, local_rank), NULL) \
    VALUE(const char *, visdev_plan_nic, (const visdev_plan *plan, int local_rank, int position), (plan, local_rank, position), NULL) \
    VALUE(const visdev_note *, visdev_plan_note, (const visdev_plan *plan, int position), (plan, position), NULL) \
    VALUE(int, visdev_plan_topology_string, (const visdev_plan *plan, const int *grid, int dimensions, char *buffer, size_t size), (plan, grid, dimensions, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_topology_string, (const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size), (list, grid, dimensions, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_quda_topology_string, (const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size), (list, grid, dimensions, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const visdev_note *, visdev_list_note, (const visdev_list *list, int position), (list, position), NULL) \
    VALUE(const char *, visdev_note_code, (const visdev_note *note), (note), NULL) \
    VALUE(int, visdev_note_severity, (const visdev_note *note), (note), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_note_message, (const visdev_note *note), (note), NULL) \
    VALUE(const char *, visdev_note_variable, (const visdev_note *note), (note), NULL) \
    VALUE(const visdev_change *, visdev_note_fix, (const visdev_note *note), (note), NULL) \
    VALUE(visdev_options *, visdev_options_new, (void), (), NULL) \
    VALUE(visdev_options *, visdev_options_copy, (const visdev_options *options), (options), NULL) \
    VALUE(int, visdev_options_set, (visdev_options *options, const char *key, const char *value), (options, key, value), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_options_get, (const visdev_options *options, const char *key), (options, key), NULL) \
    VALUE(int, visdev_options_set_env, (visdev_options *options, const char *const *env), (options, env), VISDEV_ERROR_UNSUPPORTED) \
    VOID(visdev_options_free, (visdev_options *options), (options)) \
    VALUE(int, visdev_find, (const visdev_list *list, const char *selector), (list, selector), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_find_index, (const visdev_list *list, int index, int part), (list, index, part), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_find_uuid_bytes, (const visdev_list *list, const unsigned char *bytes), (list, bytes), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_find_list, (const visdev_list *list, const char *selectors, int *ordinals, size_t size), (list, selectors, ordinals, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_peer_count, (const visdev_list *list, int ordinal), (list, ordinal), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_link, (const visdev_list *list, int ordinal, int other), (list, ordinal, other), NULL) \
    VALUE(int, visdev_link_count, (const visdev_list *list, int ordinal, int other), (list, ordinal, other), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_link_is_switched, (const visdev_list *list, int ordinal, int other), (list, ordinal, other), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_nic, (const visdev_list *list, int ordinal), (list, ordinal), NULL) \
    VALUE(int, visdev_nic_count, (const visdev_list *list), (list), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_nic_name, (const visdev_list *list, int nic), (list, nic), NULL) \
    VALUE(const char *, visdev_nic_pci, (const visdev_list *list, int nic), (list, nic), NULL) \
    VALUE(int, visdev_nic_is_active, (const visdev_list *list, int nic), (list, nic), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_nic_is_accessible, (const visdev_list *list, int nic), (list, nic), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_nic_is_fit, (const visdev_list *list, int nic), (list, nic), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_is_nearest, (const visdev_list *list, int ordinal, int nic), (list, ordinal, nic), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_distance, (const visdev_list *list, int ordinal, int nic), (list, ordinal, nic), NULL) \
    VALUE(const char *, visdev_device_distance, (const visdev_list *list, int ordinal, int other), (list, ordinal, other), NULL) \
    VALUE(const char *, visdev_nic_distance, (const visdev_list *list, int nic, int other), (list, nic, other), NULL) \
    VALUE(int, visdev_locality_certainty, (const visdev_list *list), (list), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const visdev_note *, visdev_locality_note, (const visdev_list *list, int position), (list, position), NULL) \
    VALUE(int, visdev_normal_form, (const visdev_list *list, visdev_change **out), (list, out), visdev_unloaded_out_(out)) \
    VALUE(int, visdev_narrow, (const visdev_list *list, const int *ordinals, int count, visdev_change **out), (list, ordinals, count, out), visdev_unloaded_out_(out)) \
    VALUE(int, visdev_narrow_by_uuid, (const visdev_list *list, const int *ordinals, int count, visdev_change **out), (list, ordinals, count, out), visdev_unloaded_out_(out)) \
    VALUE(int, visdev_bind, (const visdev_list *list, const visdev_pick *pick, const char *bind, visdev_change **out), (list, pick, bind, out), visdev_unloaded_out_(out)) \
    VALUE(int, visdev_bind_nic, (const visdev_list *list, const visdev_pick *pick, visdev_change **out), (list, pick, out), visdev_unloaded_out_(out)) \
    VALUE(int, visdev_change_count, (const visdev_change *change), (change), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const char *, visdev_change_name, (const visdev_change *change, int position), (change, position), NULL) \
    VALUE(const char *, visdev_change_value, (const visdev_change *change, int position), (change, position), NULL) \
    VALUE(int, visdev_change_script, (const visdev_change *change, const char *shell, char *buffer, size_t size), (change, shell, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(const visdev_note *, visdev_change_note, (const visdev_change *change, int position), (change, position), NULL) \
    VALUE(const char *, visdev_started_reader, (const char *variable), (variable), NULL) \
    VOID(visdev_change_free, (visdev_change *change), (change)) \
    VALUE(int, visdev_offer, (const visdev_list *list, const visdev_options *options, char *buffer, size_t size), (list, options, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_rank_order, (const visdev_list *list, char *buffer, size_t size), (list, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_node_topology_string, (const visdev_list *list, const char *orders, const int *grid, int dimensions, char *buffer, size_t size), (list, orders, grid, dimensions, buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_set_error, (int status, const char *sentence), (status, sentence), visdev_unloaded_set_error_(status, sentence)) \
    VALUE(int, visdev_affinity, (char *buffer, size_t size), (buffer, size), VISDEV_ERROR_UNSUPPORTED) \
    VALUE(int, visdev_check_keys, (const char *const *keys, int count, int share), (keys, count, share), VISDEV_ERROR_UNSUPPORTED)

#ifdef __cplusplus
extern "C" {
#endif

#define VISDEV_VALUE_POINTER_(type, name, parameters, arguments, unloaded) type(*name) parameters;
#define VISDEV_VOID_POINTER_(name, parameter, argument) void(*name) parameter;
struct visdev_table_112_type_ {
    VISDEV_FUNCTIONS_(VISDEV_VALUE_POINTER_, VISDEV_VOID_POINTER_)
};

// Every translation unit defines these two, and the linker keeps one of each. The table's name has the number of its
// functions, so that two projects in one program can carry different versions of this header.
#define VISDEV_TABLE_ visdev_table_112_
#define VISDEV_SHARED_ __attribute__((weak, visibility("default")))
extern VISDEV_SHARED_ struct visdev_table_112_type_ VISDEV_TABLE_;
struct visdev_table_112_type_ VISDEV_TABLE_;
// The last error, for as long as there is no library to keep it.
extern VISDEV_SHARED_ char visdev_load_error_[1024];
char visdev_load_error_[1024];

// What the functions give while the library is not loaded.
static inline const char *visdev_unloaded_last_error_(void) {
    return *visdev_load_error_ ? visdev_load_error_ : "the visdev library is not loaded; call visdev_load() first";
}

static inline int visdev_unloaded_set_error_(int status, const char *sentence) {
    if (sentence && sentence != visdev_load_error_) snprintf(visdev_load_error_, sizeof visdev_load_error_, "%.1023s", sentence);
    return status;
}

static inline int visdev_unloaded_out_(void *out) {
    void *const nothing = NULL;
    if (out) memcpy(out, &nothing, sizeof nothing);
    return VISDEV_ERROR_UNSUPPORTED;
}

#define VISDEV_VALUE_FUNCTION_(type, name, parameters, arguments, unloaded) \
    static inline type name parameters { return VISDEV_TABLE_.name ? VISDEV_TABLE_.name arguments : unloaded; }
#define VISDEV_VOID_FUNCTION_(name, parameter, argument) \
    static inline void name parameter { if (VISDEV_TABLE_.name) VISDEV_TABLE_.name argument; }
VISDEV_FUNCTIONS_(VISDEV_VALUE_FUNCTION_, VISDEV_VOID_FUNCTION_)

// Stores a function's address in `pointer`, or its name in `missing`. ISO C has no cast from dlsym's result.
static inline void visdev_look_up_(void *library, const char *name, void *pointer, const char **missing) {
    void *address = dlsym(library, name);
    memcpy(pointer, &address, sizeof address);
    if (!address) *missing = name;
}

#define VISDEV_VALUE_LOOK_UP_(type, name, parameters, arguments, unloaded) VISDEV_VOID_LOOK_UP_(name, , )
#define VISDEV_VOID_LOOK_UP_(name, parameter, argument) visdev_look_up_(library, #name, &table.name, &missing);

// Loads the library at `path`, where NULL means "libvisdev.so.1" on the loader's search path. One call serves all of the
// program's translation units, and after a success further calls do nothing. No other thread may use visdev meanwhile.
//
// Returns VISDEV_OK, or VISDEV_ERROR_INPUT if the library cannot be loaded, or VISDEV_ERROR_UNSUPPORTED if it lacks a
// function, as one older than this header does. visdev_last_error() then says which.
static inline int visdev_load(const char *path) {
    struct visdev_table_112_type_ table;
    const char *missing = NULL, *why;
    void *library;
    if (VISDEV_TABLE_.visdev_open) return VISDEV_OK;
    if (!path) path = "libvisdev.so.1";
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        why = dlerror();
        snprintf(visdev_load_error_, sizeof visdev_load_error_, "visdev cannot be loaded: %.900s", why ? why : path);
        return VISDEV_ERROR_INPUT;
    }
    VISDEV_FUNCTIONS_(VISDEV_VALUE_LOOK_UP_, VISDEV_VOID_LOOK_UP_)
    if (missing) {
        snprintf(visdev_load_error_, sizeof visdev_load_error_,
                 "%.800s has no function %.64s, so it is older than this program needs, or is not visdev", path, missing);
        dlclose(library);
        return VISDEV_ERROR_UNSUPPORTED;
    }
    VISDEV_TABLE_ = table;
    return VISDEV_OK;
}

#ifdef __cplusplus
}
#endif

#endif /* VISDEV_DLOPEN_H */
