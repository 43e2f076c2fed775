/* visdev: the GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show this process, and a GPU for each MPI rank.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Most programs need only these functions. The rest of this file declares all the functions, in the order of use.
 *
 *     visdev_list *gpus;                                        // 1. List the visible GPUs.
 *     if (visdev_open(NULL, &gpus) != VISDEV_OK) return fputs(visdev_last_error(), stderr), 1;
 *     for (int i = 0; i < visdev_count(gpus); i++) puts(visdev_uuid(gpus, i));
 *
 *     visdev_plan *plan;                                        // 2. Place the node's ranks; see visdev_mpi.h.
 *     if (visdev_mpi_plan_open(comm, gpus, NULL, &plan) != VISDEV_OK) return fputs(visdev_last_error(), stderr), 1;
 *     const visdev_pick *own = visdev_plan_find(plan, rank);
 *     cudaSetDevice(visdev_pick_ordinal(own));
 *
 *     const visdev_pick *next = visdev_plan_find(plan, rank + 1);   // 3. Find a neighbour; NULL on another node.
 *     if (next) puts(visdev_plan_link(plan, visdev_pick_local_rank(own), visdev_pick_local_rank(next)));
 *
 *     char key[128];                                            // 4. Name the placement, for a tuning cache.
 *     visdev_mpi_plan_topology_string(comm, plan, grid, 4, key, sizeof key);
 *
 *     visdev_plan_close(plan);
 *     visdev_close(gpus);
 *
 * Without MPI, visdev_pick_open() takes the place of step 2. c_examples/halo.c is a whole program. To make visdev
 * optional at run time, include visdev_dlopen.h in place of this file.
 *
 * When a process is started
 * The library starts a short-lived child process, with posix_spawn, in only two cases:
 * - visdev_open() starts one to ask the real runtime, if the kernel's files are not enough to predict the list or if
 *   the option "probe" is "always". The files are not enough with MIG, for example, or with two models of NVIDIA GPU.
 *   If no file names a vendor, as under WSL, the call starts one process for each vendor in turn. If the runtime has
 *   already started in this process, the call asks the runtime directly and starts no process.
 * - On NVIDIA's GPUs, the first call of visdev_plan_link() for a plan starts one, to ask NVML about NVLinks. The first
 *   call of visdev_peer_count() or of a visdev_link function for a list does the same.
 * If "probe" is "never" or "in-process", the library starts no process at all. The library never prints, exits, calls
 * fork, starts a thread of its own, installs a signal handler or changes the environment.
 *
 * Conventions
 * - A function fails by returning an int below VISDEV_NONE, or a NULL string. visdev_last_error() then gives the cause.
 * - If a property has no value, a string getter returns "" and an integer getter returns VISDEV_NONE.
 * - Strings and notes belong to the object that they came from, and are valid until that object is closed.
 * - The caller must close or free an object that a function stores in `out`. After a failure, `out` holds NULL.
 * - A NULL argument is a failure and not a crash, unless the function allows NULL. Closing or freeing NULL is allowed.
 * - A function that writes to `buffer` works like snprintf. It returns the full length of the text without the NUL, so
 *   the text was cut if the result is `size` or more. If `size` is 0, `buffer` may be NULL.
 * - Lists, picks, plans and changes are immutable, so threads can share them. Getters make no system call and do not
 *   allocate, except for the first call that asks about links or NICs.
 *
 * Terms
 * - A mask is a variable such as CUDA_VISIBLE_DEVICES, which hides and reorders GPUs.
 * - An ordinal is a GPU's number in this process, once the masks have applied. The runtime's API takes ordinals.
 * - An index is a card's position on the node, by PCI address. It is the same in every process.
 * - A part is an Intel tile, an AMD partition or a MIG GPU instance.
 * - A pick is the devices, CPUs and memory of one rank. A plan is the picks of all the ranks on a node.
 * - A note is a remark, a warning or an error that comes with a result.
 * - The runtimes are "cuda", "hip", "rocr", "level-zero", "sycl" and "opencl".
 * - The vendors are "nvidia", "amd" and "intel".
 *
 * include/visdev.h is generated from src/ffi, and is not edited by hand.
 */

#ifndef VISDEV_H
#define VISDEV_H

#include <stddef.h>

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

#ifdef __cplusplus
extern "C" {
#endif

// ==== Opening a list =================================================================================================

// The list follows from documented or tested behaviour of the runtime, or comes from the runtime itself.
#define VISDEV_EXACT 0

// The list depends on something that is usually true but is not guaranteed. A note says what.
#define VISDEV_ASSUMED 1

// The list is only a best guess. Look-ups, picks and plans fail with VISDEV_ERROR_UNKNOWN_LIST.
#define VISDEV_UNKNOWN 2

// The runtime will start, although it may find no device.
#define VISDEV_STARTUP_OK 0

// The runtime will fail or crash when it starts. The list is empty, and an error note says why.
#define VISDEV_STARTUP_FAILS 1

// Lists the GPUs that this process can see, and stores the list in `out`. `options` may be NULL. The call succeeds
// even if the node has no GPU or a mask is malformed, so check visdev_certainty() and visdev_list_note(). The call may
// start a child process, as the top of this file explains.
int visdev_open(const visdev_options *options, visdev_list **out);

// Frees a list, together with every string and note that came from the list.
void visdev_close(visdev_list *list);

// Returns the number of visible devices. Their ordinals run from 0, and are the numbers that cudaSetDevice() takes.
int visdev_count(const visdev_list *list);

// Returns the runtime that the list is for, such as "cuda". Returns "" if the runtime "auto" found no sign of a GPU.
const char *visdev_runtime(const visdev_list *list);

// Returns where the list came from: "kernel" for a prediction from the kernel's files, "runtime" if the real runtime
// was asked, or "file" for a node that the option "node" names.
const char *visdev_source(const visdev_list *list);

// Returns how far the list can be trusted: VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
int visdev_certainty(const visdev_list *list);

// Returns whether the runtime will start: VISDEV_STARTUP_OK or VISDEV_STARTUP_FAILS.
int visdev_startup(const visdev_list *list);

// Writes the text that `visdev explain` prints: the node's GPUs, the effect of each entry of each mask, and the notes.
// The text is for people, and its wording may change.
int visdev_explain(const visdev_list *list, char *buffer, size_t size);

// ==== Errors, and the version ========================================================================================

// Success.
#define VISDEV_OK 0

// Not a failure: an integer getter returns this when there is no value, such as the NUMA node of a device that has
// none.
#define VISDEV_NONE -1

// An argument is NULL or out of range, or an option has an unknown key or an invalid value.
#define VISDEV_ERROR_ARGUMENT -2

// A directory, a file or an environment variable is missing, malformed or too large.
#define VISDEV_ERROR_INPUT -3

// The call needs a reliable list, and the list's certainty is VISDEV_UNKNOWN.
#define VISDEV_ERROR_UNKNOWN_LIST -4

// No visible device matches.
#define VISDEV_ERROR_NOT_FOUND -5

// Several visible devices match.
#define VISDEV_ERROR_AMBIGUOUS -6

// This rank gets no device, because no device is visible or because ranks would have to share one.
#define VISDEV_ERROR_REFUSED -7

// The runtime, or this build of visdev, cannot do what was asked.
#define VISDEV_ERROR_UNSUPPORTED -8

// A bug in visdev.
#define VISDEV_ERROR_INTERNAL -9

// Returns a message that describes the calling thread's last failure, or "" if there has been none. The string is
// valid until the thread's next failure.
const char *visdev_last_error(void);

// Returns the version of the library that is loaded, such as "1.3.0". The VISDEV_VERSION_ macros give the version of
// the header that the program was compiled with.
const char *visdev_version(void);

// ==== Devices ========================================================================================================

// Returns the position of the device's card among that vendor's cards on the node, sorted by PCI address. The index is
// the same in every process, whatever its masks and its cgroup are.
int visdev_index(const visdev_list *list, int ordinal);

// Returns the number of the Intel tile, AMD partition or MIG GPU instance. Returns VISDEV_NONE for a whole card, and
// for a MIG instance if NVML is not installed.
int visdev_part(const visdev_list *list, int ordinal);

// Returns a string that identifies the device on its node: the PCI address, then "/part" if the device is part of a
// card, and then "/compute instance" under MIG. If those are not known, the key is the UUID. Compare keys to tell
// whether two devices are the same, because under MIG two devices can have the same index and part.
const char *visdev_key(const visdev_list *list, int ordinal);

// Returns the PCI address of the device's card, such as "0000:c1:00.0".
const char *visdev_pci(const visdev_list *list, int ordinal);

// Returns the device's UUID, written as the vendor's mask and tools write it.
const char *visdev_uuid(const visdev_list *list, int ordinal);

// Returns the 16 bytes of the UUID as the runtime's API gives them, or NULL if the device has no UUID.
const unsigned char *visdev_uuid_bytes(const visdev_list *list, int ordinal);

// Returns the device's vendor: "nvidia", "amd" or "intel".
const char *visdev_vendor(const visdev_list *list, int ordinal);

// Returns the product name. If that is not known, returns the architecture, such as "gfx90a".
const char *visdev_name(const visdev_list *list, int ordinal);

// Returns the NUMA node that the device is attached to.
int visdev_numa(const visdev_list *list, int ordinal);

// Returns all the CPUs that are near the device, such as "16-31,80-95", whether or not this process may use them.
const char *visdev_cpus(const visdev_list *list, int ordinal);

// Returns the device file that a container needs for this device, such as "/dev/nvidia2" or "/dev/dri/renderD128".
const char *visdev_device_node(const visdev_list *list, int ordinal);

// Returns the number that nvidia-smi shows for the card. nvidia-smi counts only the GPUs that this process may open.
int visdev_nvml_index(const visdev_list *list, int ordinal);

// Returns 1 if the device is the integrated graphics of a desktop or laptop processor, and 0 otherwise.
int visdev_is_integrated(const visdev_list *list, int ordinal);

// Level Zero can show an Intel card with several tiles as one device. Returns the number of visible tiles of such a
// device, and 0 for any other device.
int visdev_tile_count(const visdev_list *list, int ordinal);

// Returns the number of one of those tiles. `position` runs from 0 to visdev_tile_count() - 1.
int visdev_tile(const visdev_list *list, int ordinal, int position);

// ==== A rank's pick ==================================================================================================

// Chooses this rank's devices from the list, using the local rank that the launcher has set in the environment, and
// stores the pick in `out`. `options` may be NULL. The pick stays valid after the list is closed.
//
// An MPI program should call visdev_mpi_pick_open() or visdev_mpi_plan_open() instead, which also compare the ranks'
// masks and CPUs. In a program that `visdev run` has started, the pick has the devices that `run` chose, unless the
// option "devices" or "policy" is set.
int visdev_pick_open(const visdev_list *list, const visdev_options *options, visdev_pick **out);

// Frees a pick.
void visdev_pick_close(visdev_pick *pick);

// Returns the number to pass to cudaSetDevice() or hipSetDevice(): the ordinal of the pick's first device. For another
// rank's pick in a plan, this is the ordinal in the caller's list. Returns VISDEV_NONE if the caller cannot see that
// device, or if the rank has no device.
int visdev_pick_ordinal(const visdev_pick *pick);

// Returns how many of the plan's ranks use the pick's first device, including this rank. Returns VISDEV_NONE if the
// rank has no device, or if the rank picked by itself and cannot tell which devices the node's other ranks take.
int visdev_pick_sharers(const visdev_pick *pick);

// Returns the number of devices in the pick. The functions below take a `position` from 0 to this number - 1.
int visdev_pick_count(const visdev_pick *pick);

// Like visdev_pick_ordinal(), but for the pick's device at `position`. If the option "bind" is "only", that device may
// be one tile of the list's device with the returned ordinal, or a MIG instance whose ordinal is past the end of the
// list. The next five functions describe the picked device itself, even if the caller cannot see it.
int visdev_pick_device(const visdev_pick *pick, int position);

// Returns the index of the pick's device at `position`. See visdev_index().
int visdev_pick_index(const visdev_pick *pick, int position);

// Returns the part number of the pick's device at `position`. See visdev_part().
int visdev_pick_part(const visdev_pick *pick, int position);

// Returns the key of the pick's device at `position`. See visdev_key().
const char *visdev_pick_key(const visdev_pick *pick, int position);

// Returns the PCI address of the pick's device at `position`. See visdev_pci().
const char *visdev_pick_pci(const visdev_pick *pick, int position);

// Returns the UUID of the pick's device at `position`. See visdev_uuid().
const char *visdev_pick_uuid(const visdev_pick *pick, int position);

// Returns the CPUs that the rank should run on, such as "48-55,112-119". These are the rank's share of the CPUs near
// its devices. The library does not bind the process to them.
const char *visdev_pick_cpus(const visdev_pick *pick);

// Returns one of the NUMA nodes that the rank should allocate memory on. `position` counts from 0, and the function
// returns VISDEV_NONE after the last node.
int visdev_pick_memory(const visdev_pick *pick, int position);

// Returns the CPUs that the rank was bound to when it made the pick, or the CPUs from the option "cpus".
const char *visdev_pick_affinity(const visdev_pick *pick);

// Returns the kernel's boot id. Unlike the host name, the boot id is the same in all the containers on a node.
const char *visdev_pick_boot(const visdev_pick *pick);

// Returns the scheduler's id of the job. If srun has started the ranks, the id includes the step.
const char *visdev_pick_job(const visdev_pick *pick);

// Returns 1 if none of the CPUs that the rank will run on is near any of the rank's devices, and 0 otherwise.
int visdev_pick_is_far(const visdev_pick *pick);

// Returns the node's host name.
const char *visdev_pick_host(const visdev_pick *pick);

// Returns the launcher whose variables gave the local rank, such as "open-mpi". Returns "" if there is no launcher, or
// if the caller gave the local rank.
const char *visdev_pick_launcher(const visdev_pick *pick);

// Returns the local rank, which is the rank's number on its node.
int visdev_pick_local_rank(const visdev_pick *pick);

// Returns the number of ranks on the node.
int visdev_pick_local_size(const visdev_pick *pick);

// Returns the rank's number in the whole job.
int visdev_pick_rank(const visdev_pick *pick);

// Returns the number of ranks in the whole job.
int visdev_pick_size(const visdev_pick *pick);

// Returns how many devices of the picked kind the whole node has, including those that this process cannot see.
int visdev_pick_node_devices(const visdev_pick *pick);

// Returns the note at `position`, or NULL after the last note. The list's notes come first, and then the pick's own.
const visdev_note *visdev_pick_note(const visdev_pick *pick, int position);

// ==== The plan of a node's ranks =====================================================================================

// Places `ranks` ranks on this node, and stores the plan in `out`. With the option "offers", these are the real ranks,
// which is how visdev_mpi_plan_open() works. Otherwise the plan is a preview of what each rank would get if all the
// ranks saw this list. `options` may be NULL. The plan stays valid after the list is closed.
int visdev_plan_open(const visdev_list *list, const visdev_options *options, int ranks, visdev_plan **out);

// Frees a plan, together with its picks.
void visdev_plan_close(visdev_plan *plan);

// Returns the pick of the rank that has this number in the communicator. The plan owns the pick. Returns NULL if that
// rank is on another node or is negative, as MPI_PROC_NULL is; this is not a failure.
const visdev_pick *visdev_plan_find(const visdev_plan *plan, int rank);

// Returns how the first devices of two local ranks are connected: "same", "nvlink", "xgmi", or one of the PCI
// distances of visdev_distance(). Returns "" if one of the ranks has no device, and NULL if one is not in the plan.
//
// The first call reads the links. For NVIDIA's GPUs it starts a child process that asks NVML, unless the option
// "probe" is "never". If the links cannot be read, the result is the PCI distance.
const char *visdev_plan_link(const visdev_plan *plan, int local_rank, int other_local_rank);

// Returns the number of ranks in the plan.
int visdev_plan_count(const visdev_plan *plan);

// Returns the pick of the rank with this local rank. The plan owns the pick.
const visdev_pick *visdev_plan_pick(const visdev_plan *plan, int local_rank);

// Returns the name of one of a rank's NICs. `position` counts from 0, and the function returns "" after the last NIC.
const char *visdev_plan_nic(const visdev_plan *plan, int local_rank, int position);

// Returns the note at `position`, or NULL after the last note. The list's notes come first, and then the notes about
// the ranks and their NICs.
const visdev_note *visdev_plan_note(const visdev_plan *plan, int position);

// ==== Topology strings ===============================================================================================

// Writes the process grid and the ranks' devices by local rank, as in ",topo=1x1x1x4,order=0:5:3:6". Use it in the
// key of a tuning cache: two jobs get the same string only if they place their ranks alike. Each device is written as
// its index, or as index.part. The string is at most 96 bytes long.
int visdev_plan_topology_string(const visdev_plan *plan, const int *grid, int dimensions, char *buffer, size_t size);

// Writes the process grid and the devices of one list, such as ",topo=1x1x2x2,order=3:1:0.1". Two masks that give the
// same list give the same string.
int visdev_topology_string(const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size);

// Writes exactly the string that QUDA builds, such as ",topo=1122,order=102". Fails for a mask that makes QUDA abort.
int visdev_quda_topology_string(const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size);

// ==== Notes ==========================================================================================================

// Nothing is wrong.
#define VISDEV_SEVERITY_INFO 0

// The result is probably not what the user meant.
#define VISDEV_SEVERITY_WARNING 1

// The process will get no GPU, or will crash.
#define VISDEV_SEVERITY_ERROR 2

// Returns the list's note at `position`, or NULL after the last note. The most severe notes come first.
const visdev_note *visdev_list_note(const visdev_list *list, int position);

// Returns the kind of note, such as "double-filter". Codes never change, so a program can compare them.
const char *visdev_note_code(const visdev_note *note);

// Returns one of the VISDEV_SEVERITY_ constants.
int visdev_note_severity(const visdev_note *note);

// Returns the note's message, which is safe to print. The message is for people, and its wording may change.
const char *visdev_note_message(const visdev_note *note);

// Returns the name of the environment variable that the note is about.
const char *visdev_note_variable(const visdev_note *note);

// Returns a change to the environment that gives what the user most likely meant, or NULL if the note has no fix. This
// one change is enough: do not combine it with the fixes of other notes. The note owns the change.
const visdev_change *visdev_note_fix(const visdev_note *note);

// ==== Options ========================================================================================================

// Returns new options with their default values. A function that takes options also takes NULL for the defaults.
visdev_options *visdev_options_new(void);

// Returns a copy of `options`, which may be NULL. Free the copy with visdev_options_free().
visdev_options *visdev_options_copy(const visdev_options *options);

// Sets an option, or restores its default if `value` is NULL. An invalid value is a failure, and leaves the option
// unchanged. Most keys are also flags of the `visdev` program.
//
// Options of visdev_open():
//   runtime           The runtime to list the devices of, or "auto". Default: VISDEV_RUNTIME, or else "auto".
//   probe             When to ask the real runtime: "auto", "always", "never" or "in-process".
//                     Default: VISDEV_PROBE, or else "auto", but "never" with "root" or "node".
//   probe-timeout     How many seconds the runtime may take to answer. Default: VISDEV_PROBE_TIMEOUT, or else 15.
//   helper            The path of the `visdev` program, which asks the runtime. VISDEV_HELPER overrides this option.
//                     Default: the program beside the library or on PATH, or else the calling program itself if
//                     visdev is linked into it.
//   node              An invented node to use instead of this one: "example:nvidia", "example:amd" or "example:intel".
//                     Default: VISDEV_NODE, unless "root" is set.
//   root              A directory to read /sys, /proc and /dev under. Default: VISDEV_ROOT, or else /.
//   nic-filter        A regular expression for the names of the NICs to use.
//                     Default: the kind of NIC with the most total bandwidth.
//   layer             Which of AMD's masks a change writes: "rocr" or "hip".
//                     Default: "rocr", but visdev_bind() writes HIP's mask if that mask is already set.
//
// Options of picks and plans:
//   share             "1" allows several ranks on one device. Default: "0".
//   policy            "round-robin", "block", "closest", "spread" or "kokkos". Default: "round-robin", but "closest"
//                     if the ranks know each other's CPUs and round robin would give them distant GPUs.
//   devices           The devices to choose from, such as "0-2,GPU-8932". Default: every visible device.
//   devices-per-rank  How many devices each rank gets, which may be 0. Default: 1, or what Slurm gives each task.
//   cpus              The rank's CPUs, such as "0-7,64-71", or the CPUs of every local rank, separated by semicolons.
//                     Default: the thread's affinity guides the choice of GPU, and the rank gets a share of the job's CPUs.
//   cores-per-rank    The exact number of cores that each rank gets. Default: the rank's share of the job's cores.
//   no-smt            "1" gives the rank only one hardware thread of each core. Default: "0".
//   hbm               "1" gives the rank the memory of the nearest NUMA node that has no CPUs. Default: "0".
//   bind              The value that will be passed to visdev_bind(). With "only", the pick may be a tile or a MIG
//                     instance that is not in the list, and that only the new mask will show.
//                     Default: no binding for a pick or a plan of real ranks, and "only" for a preview.
//
// Options of ranks that are placed together, which visdev_mpi.h sets for you:
//   local-rank        This rank's number on its node. Default: from the launcher.
//   local-size        The number of ranks on the node. Default: from the launcher, unless "local-rank" is set.
//   comm-rank         The number that visdev_plan_find() knows this rank by.
//                     Default: the launcher's rank, or else the local rank.
//   offers            The visdev_offer() of every local rank, in order and separated by newlines. A rank that has no
//                     offer gives "failed: CAUSE" or "". Default: the rank decides by itself.
int visdev_options_set(visdev_options *options,
                       const char *key,
                       const char *value);

// Returns the value that an option was set to, or "" if the option is not set. The string is valid until the option is
// set again or `options` is freed.
const char *visdev_options_get(const visdev_options *options, const char *key);

// Makes visdev_open() use `env` instead of the process's environment, to find out what another mask would give. `env`
// is a NULL-terminated array of "NAME=value" strings, which this function copies. A NULL `env` restores the default.
int visdev_options_set_env(visdev_options *options, const char *const *env);

// Frees options. The lists, picks and plans that were opened with them stay valid.
void visdev_options_free(visdev_options *options);

// ==== Finding a device ===============================================================================================

// Returns the ordinal of the one device that `selector` names. A selector is an ordinal, "index:N" or "index:N.PART",
// a key, a PCI address, a UUID or a unique prefix of one as any vendor's tool prints it, or "name:REGEX".
int visdev_find(const visdev_list *list, const char *selector);

// Returns the ordinal of the device with this index and part. `part` may be VISDEV_NONE if the card is visible as only
// one device.
int visdev_find_index(const visdev_list *list, int index, int part);

// Returns the ordinal of the device whose UUID is these 16 bytes, as the runtime's API gives them.
int visdev_find_uuid_bytes(const visdev_list *list, const unsigned char *bytes);

// Looks up a comma-separated list of selectors and ranges, such as "0-2,GPU-8932". Stores the first `size` ordinals in
// `ordinals`, and returns the total number of ordinals.
int visdev_find_list(const visdev_list *list, const char *selectors, int *ordinals, size_t size);

// ==== Links between devices, NICs and distances ======================================================================

// Returns how many of the list's other devices have an NVLink or an XGMI link to this device. Returns VISDEV_NONE if
// the links are not known, as for Intel's GPUs.
//
// The first call of this function or of a visdev_link function reads the links. For NVIDIA's GPUs it starts a child
// process that asks NVML, unless the option "probe" is "never".
int visdev_peer_count(const visdev_list *list, int ordinal);

// Returns the kind of link between two devices: "nvlink" or "xgmi". Returns "" if no link is known.
const char *visdev_link(const visdev_list *list, int ordinal, int other);

// Returns the number of parallel links between two devices. Returns VISDEV_NONE if the devices have no link, or if the
// kernel does not give the number.
int visdev_link_count(const visdev_list *list, int ordinal, int other);

// Returns 1 if the links between two devices go through NVSwitches, and 0 otherwise. With switches,
// visdev_link_count() is the device's total number of links, which all its peers share.
int visdev_link_is_switched(const visdev_list *list, int ordinal, int other);

// Returns the name of the NIC that a device should use, such as "mlx5_1". Returns "" if no NIC is suitable; see
// visdev_nic_is_fit(). The first call of this function, or of a later one in this section, reads the node's NICs.
const char *visdev_nic(const visdev_list *list, int ordinal);

// Returns the number of RDMA and Slingshot NICs. The argument `nic` of the functions below runs from 0 to this number
// - 1.
int visdev_nic_count(const visdev_list *list);

// Returns a NIC's name.
const char *visdev_nic_name(const visdev_list *list, int nic);

// Returns a NIC's PCI address.
const char *visdev_nic_pci(const visdev_list *list, int nic);

// Returns 1 if a port of the NIC is up, and 0 otherwise.
int visdev_nic_is_active(const visdev_list *list, int nic);

// Returns 1 if this process may open the NIC, and 0 otherwise.
int visdev_nic_is_accessible(const visdev_list *list, int nic);

// Returns 1 if the NIC is suitable for the job's traffic, and 0 otherwise. A suitable NIC is active and accessible,
// and matches the option "nic-filter". Without that option, the NIC must be of the kind that has the most total
// bandwidth on the node, which leaves out storage and management NICs.
int visdev_nic_is_fit(const visdev_list *list, int nic);

// Returns 1 if the NIC is suitable and no suitable NIC is nearer to the device, and 0 otherwise.
int visdev_is_nearest(const visdev_list *list, int ordinal, int nic);

// Returns the PCI distance between a device and a NIC, with the names that `nvidia-smi topo -m` uses. From nearest to
// farthest, these are "PIX", "PXB", "PHB", "NODE" and "SYS".
const char *visdev_distance(const visdev_list *list, int ordinal, int nic);

// Returns the PCI distance between two devices.
const char *visdev_device_distance(const visdev_list *list, int ordinal, int other);

// Returns the PCI distance between two NICs.
const char *visdev_nic_distance(const visdev_list *list, int nic, int other);

// Returns how far the NICs and distances can be trusted. This is the list's certainty, lowered to VISDEV_ASSUMED if a
// system error prevented reading a file about the NICs.
int visdev_locality_certainty(const visdev_list *list);

// Returns the note at `position`, or NULL after the last note. The list's notes come first, and then the notes about
// the NICs and the PCI tree.
const visdev_note *visdev_locality_note(const visdev_list *list, int position);

// ==== Changes to the environment =====================================================================================

// Stores in `out` the list's normal form: the change to the environment that gives the same list with one simple mask.
// visdev never applies a change itself. The caller applies it, and frees it with visdev_change_free().
int visdev_normal_form(const visdev_list *list, visdev_change **out);

// Like visdev_normal_form(), but the change leaves only the devices with these ordinals visible, in this order.
int visdev_narrow(const visdev_list *list, const int *ordinals, int count, visdev_change **out);

// Like visdev_narrow(), but the mask names the devices by UUID if the runtime accepts UUIDs.
int visdev_narrow_by_uuid(const visdev_list *list, const int *ordinals, int count, visdev_change **out);

// Stores in `out` the variables that `visdev run` would set for a pick from this list. `bind` says what the mask
// shows: "only" the pick's devices, all devices with the pick's "first", local rank r's device at ordinal r ("rank"),
// or the same devices as now ("none").
int visdev_bind(const visdev_list *list, const visdev_pick *pick, const char *bind, visdev_change **out);

// Stores in `out` the variables that make UCX, NCCL and libfabric use the right NICs for the pick's devices. The
// change leaves alone any of those variables that is already set.
int visdev_bind_nic(const visdev_list *list, const visdev_pick *pick, visdev_change **out);

// Returns the number of variables that a change sets or unsets.
int visdev_change_count(const visdev_change *change);

// Returns the name of the change's variable at `position`.
const char *visdev_change_name(const visdev_change *change, int position);

// Returns the new value of the variable at `position`, or "" if the change unsets the variable. A change never sets a
// variable to an empty value.
const char *visdev_change_value(const visdev_change *change, int position);

// Writes the change as shell commands. `shell` is "sh", "csh", "fish", or a compatible shell such as "bash" or "tcsh".
int visdev_change_script(const visdev_change *change, const char *shell, char *buffer, size_t size);

// Returns the note at `position`, or NULL after the last note. A change's notes say what it cannot do as requested.
const visdev_note *visdev_change_note(const visdev_change *change, int position);

// Returns the runtime, such as "cuda", that has already started in this process and has read `variable`. A new value
// of that variable would affect only child processes. Returns "" if there is no such runtime. The call loads and
// starts nothing.
const char *visdev_started_reader(const char *variable);

// Frees a change. Do not free the result of visdev_note_fix(), which belongs to its note.
void visdev_change_free(visdev_change *change);

// ==== For layers on top, such as visdev_mpi.h ========================================================================

// Writes this rank's offer: one line of text with the devices and CPUs that the rank can use, and its options. Gather
// the offers of all the node's ranks, and pass them in the option "offers".
int visdev_offer(const visdev_list *list, const visdev_options *options, char *buffer, size_t size);

// Writes this rank's input for visdev_node_topology_string(), such as "3:1". These are the indices of the devices that
// `visdev run` gave the rank or, outside `run`, of the whole list. Writes "" if the list's certainty is
// VISDEV_UNKNOWN.
int visdev_rank_order(const visdev_list *list, char *buffer, size_t size);

// Writes the topology string of a node whose ranks have no plan. `orders` has the visdev_rank_order() of each local
// rank, separated by newlines; empty lines are skipped. If all the orders are the same, the result is that of
// visdev_topology_string(). Otherwise the string has all the orders, one after another.
int visdev_node_topology_string(const visdev_list *list,
                                const char *orders,
                                const int *grid,
                                int dimensions,
                                char *buffer,
                                size_t size);

// Makes `sentence` the message that visdev_last_error() returns in this thread, and returns `status`.
int visdev_set_error(int status, const char *sentence);

// Writes the CPUs that the calling thread may run on, in the format of the option "cpus".
int visdev_affinity(char *buffer, size_t size);

// Checks the keys of the devices that one node's ranks have picked, in the order of their local ranks. Fails with
// VISDEV_ERROR_REFUSED if a key is "". If `share` is 0, also fails if two keys are the same device, or are a card and
// a part of that card.
int visdev_check_keys(const char *const *keys, int count, int share);

#ifdef __cplusplus
}
#endif

#endif /* VISDEV_H */
