/* visdev: the GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show this process, and a GPU for each MPI rank.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Most programs need only these functions. The rest of this file has them, and all the others, in the order of use.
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
 * The library starts one short-lived child process, with posix_spawn, in two cases and no others:
 * - visdev_open() does if the kernel's files do not settle the list, as with MIG or two models of NVIDIA GPU, or if the
 *   option "probe" is always. Where no file names a vendor, as under WSL, it starts one for each vendor in turn. But if
 *   the runtime has already started in this process, it is asked in place, and no process is started.
 * - The first call of visdev_plan_link() for a plan does on NVIDIA's GPUs, to ask NVML about NVLinks. So does the first
 *   call of visdev_peer_count() or of a visdev_link function for a list.
 * With "probe" set to never or in-process, no process is ever started. The library never prints, exits, calls fork,
 * starts a thread of its own, installs a signal handler or changes the environment.
 *
 * Conventions
 * - An int below VISDEV_NONE is a failure, and visdev_last_error() names its cause. So is a NULL string.
 * - For a fact that is absent, a string getter gives "" and an integer getter VISDEV_NONE.
 * - Strings and notes belong to the object that they came from, and live as long as it does.
 * - An object made through `out` is the caller's to close or free. After a failure `out` holds NULL.
 * - Any pointer may be NULL, which is a failure unless the function says otherwise. Closing or freeing NULL is allowed.
 * - A function that writes to `buffer` does so as snprintf does: it returns the full length without the NUL, so the
 *   text was cut if that is `size` or more. With a `size` of 0, `buffer` may be NULL.
 * - Lists, picks, plans and changes never change, and threads can share them. Getters make no system call and do not
 *   allocate, except the first that asks about links or NICs.
 *
 * Terms
 * - A mask is a variable such as CUDA_VISIBLE_DEVICES, which hides and reorders GPUs.
 * - An ordinal is a GPU's number in this process, once the masks have applied. The runtime's API takes ordinals.
 * - An index is a card's position on the node, by PCI address. It is the same in every process.
 * - A part is an Intel tile, an AMD partition or a MIG GPU instance.
 * - The runtimes are "cuda", "hip", "rocr", "level-zero", "sycl" and "opencl".
 * - The vendors are "nvidia", "amd" and "intel".
 *
 * include/visdev.h is generated from src/ffi, and is not edited by hand.
 */

#ifndef VISDEV_H
#define VISDEV_H

#include <stddef.h>

// The version of this header. That of 1.0 has no such macros.
#define VISDEV_VERSION_MAJOR 1
#define VISDEV_VERSION_MINOR 2
#define VISDEV_VERSION_PATCH 0

// The visible devices of one runtime.
typedef struct visdev_list visdev_list;
// A rank's devices, CPUs and memory, and the rank's place in its job.
typedef struct visdev_pick visdev_pick;
// The picks of all the ranks of a node.
typedef struct visdev_plan visdev_plan;
// A mistake in a mask, an assumption, or a fact worth knowing.
typedef struct visdev_note visdev_note;
// Options for lists, picks and plans.
typedef struct visdev_options visdev_options;
// Variables to set and to unset.
typedef struct visdev_change visdev_change;

#ifdef __cplusplus
extern "C" {
#endif

// ==== Opening a list =================================================================================================

// Certainty: documented, recorded from the runtime, or probed.
#define VISDEV_EXACT 0

// Certainty: rests on something that nobody promises. A note says what.
#define VISDEV_ASSUMED 1

// Certainty: not settled. The devices are a best guess, and look-ups and picks fail.
#define VISDEV_UNKNOWN 2

// The runtime starts, though it may find no device.
#define VISDEV_STARTUP_OK 0

// The runtime's start-up aborts or breaks. The list is empty and an error note says why.
#define VISDEV_STARTUP_FAILS 1

// Makes the list of visible GPUs. `options` may be NULL. A node with no GPU, or a malformed mask, is no failure: look
// at visdev_certainty() and visdev_list_note(). This may start a process, as the top of this file explains.
int visdev_open(const visdev_options *options, visdev_list **out);

// Frees a list, with every string and note got from it.
void visdev_close(visdev_list *list);

// The number of devices. Their ordinals, from 0, are the numbers that the runtime's API takes.
int visdev_count(const visdev_list *list);

// The name of the runtime whose view this is; "" if "auto" found no sign of a GPU.
const char *visdev_runtime(const visdev_list *list);

// "kernel" for a prediction, or "runtime" if the real runtime was asked.
const char *visdev_source(const visdev_list *list);

// VISDEV_EXACT, VISDEV_ASSUMED or VISDEV_UNKNOWN.
int visdev_certainty(const visdev_list *list);

// VISDEV_STARTUP_OK or VISDEV_STARTUP_FAILS.
int visdev_startup(const visdev_list *list);

// Writes the text of `visdev explain`: each stage, the fate of each token, and the notes. Its wording may change.
int visdev_explain(const visdev_list *list, char *buffer, size_t size);

// ==== Errors, and the version ========================================================================================

// Success.
#define VISDEV_OK 0

// No failure: what an integer getter gives for a fact that is absent.
#define VISDEV_NONE -1

// A NULL, a bad ordinal, or an option's key or value that makes no sense.
#define VISDEV_ERROR_ARGUMENT -2

// A folder, a file or a variable is missing, broken or beyond a limit.
#define VISDEV_ERROR_INPUT -3

// The list's certainty is VISDEV_UNKNOWN, so nothing may be built on it.
#define VISDEV_ERROR_UNKNOWN_LIST -4

// No visible device matches.
#define VISDEV_ERROR_NOT_FOUND -5

// Several visible devices match.
#define VISDEV_ERROR_AMBIGUOUS -6

// This rank gets no device: there is none, or ranks would share one.
#define VISDEV_ERROR_REFUSED -7

// The runtime, or this build, has no way to do what was asked.
#define VISDEV_ERROR_UNSUPPORTED -8

// A bug in visdev.
#define VISDEV_ERROR_INTERNAL -9

// A sentence that names the cause of this thread's last failure, or "". It is valid until the thread's next one.
const char *visdev_last_error(void);

// The version of the library that is running, as in "1.2.0". The VISDEV_VERSION_ macros give the header's.
const char *visdev_version(void);

// ==== Devices ========================================================================================================

// The card's position, by PCI address, among its vendor's cards. No mask or cgroup changes it.
int visdev_index(const visdev_list *list, int ordinal);

// The tile, partition or GPU instance; VISDEV_NONE for a whole card, and for a MIG instance if NVML is missing.
int visdev_part(const visdev_list *list, int ordinal);

// The device's identity on its node: the PCI address, then "/part", and "/compute instance" under MIG. Where those are
// not known, the key is the UUID. Compare keys to tell whether two devices are the same: under MIG, two devices can
// have the same index and part.
const char *visdev_key(const visdev_list *list, int ordinal);

// The card's PCI address, as in "0000:c1:00.0".
const char *visdev_pci(const visdev_list *list, int ordinal);

// The UUID, in the form that the vendor's mask or tools use.
const char *visdev_uuid(const visdev_list *list, int ordinal);

// The UUID's 16 bytes, as the runtime's API returns them; NULL if the device has none.
const unsigned char *visdev_uuid_bytes(const visdev_list *list, int ordinal);

// The name of the vendor.
const char *visdev_vendor(const visdev_list *list, int ordinal);

// The product name, or failing that the architecture.
const char *visdev_name(const visdev_list *list, int ordinal);

// The NUMA node.
int visdev_numa(const visdev_list *list, int ordinal);

// The CPUs near the device, as in "16-31,80-95".
const char *visdev_cpus(const visdev_list *list, int ordinal);

// The file that a container needs for the device, such as "/dev/nvidia2" or "/dev/dri/renderD128".
const char *visdev_device_node(const visdev_list *list, int ordinal);

// The number that nvidia-smi gives the card here, which counts only the GPUs that the process may use.
int visdev_nvml_index(const visdev_list *list, int ordinal);

// 1 if the device is the graphics of a desktop or laptop processor, else 0.
int visdev_is_integrated(const visdev_list *list, int ordinal);

// How many tiles are kept, when the runtime shows a card of several as one device; otherwise 0.
int visdev_tile_count(const visdev_list *list, int ordinal);

// The kept tile at `position`.
int visdev_tile(const visdev_list *list, int ordinal, int position);

// ==== A rank's pick ==================================================================================================

// Chooses this rank's devices among the visible ones, from the launcher's local rank. An MPI program should call
// visdev_mpi_pick_open() or visdev_mpi_plan_open() instead, which also compare the ranks' masks and CPUs.
// Inside `visdev run`, the pick keeps the devices that `run` has chosen, unless "devices" or "policy" is set.
// `options` may be NULL. The pick stays valid after the list is closed.
int visdev_pick_open(const visdev_list *list, const visdev_options *options, visdev_pick **out);

// Frees a pick.
void visdev_pick_close(visdev_pick *pick);

// The number to give cudaSetDevice() or hipSetDevice(): the ordinal of the picked device, or of the first of several.
// For another rank's pick in a plan, this is the ordinal in the caller's list. VISDEV_NONE if the caller cannot see
// that device, or if the rank has no device.
int visdev_pick_ordinal(const visdev_pick *pick);

// How many of the plan's ranks use the pick's first device, counting this rank. VISDEV_NONE if the rank has no device,
// or if it picked alone and cannot tell what the node's other ranks take.
int visdev_pick_sharers(const visdev_pick *pick);

// The number of picked devices.
int visdev_pick_count(const visdev_pick *pick);

// As visdev_pick_ordinal(), for the picked device at `position`. With the option "bind" set to only, the device may
// be a tile of the list's device at this ordinal, or a MIG instance whose ordinal is beyond the list.
// The next five functions identify the picked device itself, whether or not the caller can see it.
int visdev_pick_device(const visdev_pick *pick, int position);

// As visdev_index().
int visdev_pick_index(const visdev_pick *pick, int position);

// As visdev_part().
int visdev_pick_part(const visdev_pick *pick, int position);

// As visdev_key().
const char *visdev_pick_key(const visdev_pick *pick, int position);

// As visdev_pci().
const char *visdev_pick_pci(const visdev_pick *pick, int position);

// As visdev_uuid().
const char *visdev_pick_uuid(const visdev_pick *pick, int position);

// The rank's share of the CPUs near its devices, as in "48-55,112-119".
const char *visdev_pick_cpus(const visdev_pick *pick);

// The NUMA node at `position` among those whose memory goes with these CPUs; VISDEV_NONE after the last.
int visdev_pick_memory(const visdev_pick *pick, int position);

// The CPUs that the rank was bound to when it picked, or those of the option "cpus".
const char *visdev_pick_affinity(const visdev_pick *pick);

// The kernel's boot id, which is the same in all of a node's containers.
const char *visdev_pick_boot(const visdev_pick *pick);

// The scheduler's name for the job, with the step if the ranks are Slurm's own tasks.
const char *visdev_pick_job(const visdev_pick *pick);

// 1 if none of the CPUs that the rank will run on is near any of its devices, else 0.
int visdev_pick_is_far(const visdev_pick *pick);

// The node's host name.
const char *visdev_pick_host(const visdev_pick *pick);

// The launcher that gave the local rank, such as "open-mpi"; "" if the caller gave it, or there is none.
const char *visdev_pick_launcher(const visdev_pick *pick);

// The rank's number on its node.
int visdev_pick_local_rank(const visdev_pick *pick);

// The number of ranks on the node.
int visdev_pick_local_size(const visdev_pick *pick);

// The rank's number in the job.
int visdev_pick_rank(const visdev_pick *pick);

// The number of ranks in the job.
int visdev_pick_size(const visdev_pick *pick);

// How many such devices the whole node has, hidden ones too.
int visdev_pick_node_devices(const visdev_pick *pick);

// The list's notes, then the pick's own; NULL after the last.
const visdev_note *visdev_pick_note(const visdev_pick *pick, int position);

// ==== The plan of a node's ranks =====================================================================================

// Makes the picks of a node's `ranks` ranks. With the option "offers" these are the real ranks, which is how
// visdev_mpi_plan_open() works. Otherwise the plan is a preview of what each rank would get if all saw this list.
// `options` may be NULL. The plan stays valid after the list is closed.
int visdev_plan_open(const visdev_list *list, const visdev_options *options, int ranks, visdev_plan **out);

// Frees a plan, and its picks.
void visdev_plan_close(visdev_plan *plan);

// The pick of a rank, by its number in the communicator. NULL, which is no failure, if that rank is on another node
// or is negative, as MPI_PROC_NULL is. The plan owns the pick.
const visdev_pick *visdev_plan_find(const visdev_plan *plan, int rank);

// How the first devices of two local ranks are connected: "same", "nvlink", "xgmi", or else their PCI distance, as for
// visdev_distance(). "" if one of the ranks has no device, and NULL if one is not in the plan.
// The first call reads the links. For NVIDIA's GPUs it starts a process that asks NVML, unless "probe" is never.
// Where the links cannot be read, the result is the PCI distance.
const char *visdev_plan_link(const visdev_plan *plan, int local_rank, int other_local_rank);

// The number of ranks in the plan.
int visdev_plan_count(const visdev_plan *plan);

// The pick of a rank, by its number on the node. The plan owns the pick.
const visdev_pick *visdev_plan_pick(const visdev_plan *plan, int local_rank);

// The name of a rank's NIC at `position`; "" after the last.
const char *visdev_plan_nic(const visdev_plan *plan, int local_rank, int position);

// The list's notes, then those on the ranks and on their NICs; NULL after the last.
const visdev_note *visdev_plan_note(const visdev_plan *plan, int position);

// ==== Topology strings ===============================================================================================

// Writes the process grid and the ranks' devices by local rank, as in ",topo=1x1x1x4,order=0:5:3:6". Use it in the
// key of a tuning cache: two jobs get the same string only if they place their ranks alike. Each device is written as
// its index, or as index.part. The string is at most 96 bytes long.
int visdev_plan_topology_string(const visdev_plan *plan, const int *grid, int dimensions, char *buffer, size_t size);

// The topology string of one list, as in ",topo=1x1x2x2,order=3:1:0.1". The string depends on the list alone,
// and not on how the masks spelt it.
int visdev_topology_string(const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size);

// Writes QUDA's own string, byte for byte, as in ",topo=1122,order=102". Where QUDA aborts, this fails.
int visdev_quda_topology_string(const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size);

// ==== Notes ==========================================================================================================

// Nothing is wrong.
#define VISDEV_SEVERITY_INFO 0

// The result is probably not what was meant.
#define VISDEV_SEVERITY_WARNING 1

// The process gets no GPU, or crashes.
#define VISDEV_SEVERITY_ERROR 2

// The list's note at `position`, the most severe first; NULL after the last.
const visdev_note *visdev_list_note(const visdev_list *list, int position);

// The kind of note, such as "double-filter". Codes are stable.
const char *visdev_note_code(const visdev_note *note);

// One of the VISDEV_SEVERITY_ constants.
int visdev_note_severity(const visdev_note *note);

// A sentence for people, safe to print. Its wording may change.
const char *visdev_note_message(const visdev_note *note);

// The environment variable that the note is about.
const char *visdev_note_variable(const visdev_note *note);

// A change that, applied alone, gives what the user most plainly meant; or NULL. The note owns it.
const visdev_change *visdev_note_fix(const visdev_note *note);

// ==== Options ========================================================================================================

// New options, all at their defaults. Wherever options are taken, NULL means the same.
visdev_options *visdev_options_new(void);

// A copy of `options`, which may be NULL.
visdev_options *visdev_options_copy(const visdev_options *options);

// Sets an option, or with a NULL `value` restores its default. A bad value is refused here, and the option then stays
// as it was. Most keys are also flags of the tool.
//
// For visdev_open():
//   runtime           auto, or the name of a runtime              default: VISDEV_RUNTIME, else auto
//   probe             auto, always, never or in-process           default: VISDEV_PROBE, else auto; never with a root
//   probe-timeout     seconds                                     default: VISDEV_PROBE_TIMEOUT, else 15
//   helper            the visdev program that asks a runtime,     default: beside the library, else on PATH, else
//                     unless VISDEV_HELPER names one              the calling program, if visdev is linked into it
//   root              a folder that stands for /                  default: VISDEV_ROOT
//   node              example:nvidia, example:amd or              default: this node
//                     example:intel, which are invented
//   nic-filter        a regular expression for the NICs to use    default: the kind with the most bandwidth
//   layer             on AMD, whose mask is written: rocr or hip  default: rocr, but for a binding hip if that
//                                                                 mask is set
//
// For picks and plans:
//   share             1 lets ranks share a device                 default: 0
//   policy            round-robin, block, closest, spread or      default: round-robin, or closest if the ranks know
//                     kokkos                                      each other's CPUs and only that gives them near GPUs
//   devices           selectors and ranges, as in 0-2,GPU-8932    default: every visible device
//   devices-per-rank  how many neighbouring devices, from 0 up    default: 1, or what Slurm gives each task
//   cpus              the rank's CPUs, as in 0-7,64-71; or every  default: the calling thread's affinity, and a share
//                     local rank's, separated by semicolons       of the cgroup's CPUs
//   cores-per-rank    how many cores of its share a rank keeps    default: all
//   no-smt            1 keeps one hardware thread of each core    default: 0
//   hbm               1 gives the memory of the nearest NUMA      default: 0
//                     node with no CPUs
//   bind              how visdev_bind() will be called. With      default: no binding for a pick, and only for a
//                     only, the pick may be a tile or a MIG       preview
//                     instance that only its new mask shows
//
// For ranks that are placed together. visdev_mpi.h sets these:
//   local-rank        this rank's number on its node              default: the launcher's
//   local-size        the number of ranks on the node             default: the launcher's, unless local-rank is set
//   comm-rank         this rank's number for visdev_plan_find()   default: the launcher's rank, else the local rank
//   offers            every local rank's visdev_offer(), in       default: the rank decides alone
//                     order and separated by line ends. A rank
//                     that has none gives "failed: CAUSE" or ""
int visdev_options_set(visdev_options *options, const char *key, const char *value);

// The value that an option was set to, or "". It lives until the option is set again or `options` is freed.
const char *visdev_options_get(const visdev_options *options, const char *key);

// Asks "what if": copies `env`, a NULL-terminated array of "NAME=value", for use in place of the process's own
// environment. NULL goes back to that.
int visdev_options_set_env(visdev_options *options, const char *const *env);

// Frees options. What was opened with them stays valid.
void visdev_options_free(visdev_options *options);

// ==== Finding a device ===============================================================================================

// The ordinal of the one device that `selector` names: an ordinal, "index:N[.P]", a key, a PCI address, a UUID or a
// unique start of one in any tool's spelling, or "name:REGEX".
int visdev_find(const visdev_list *list, const char *selector);

// The ordinal of the device with this index. `part` may be VISDEV_NONE if only one part of the card is visible.
int visdev_find_index(const visdev_list *list, int index, int part);

// The ordinal of the device whose UUID the runtime's API gives as these 16 bytes.
int visdev_find_uuid_bytes(const visdev_list *list, const unsigned char *bytes);

// Looks up a comma-separated list of selectors and ranges, such as "0-2,GPU-8932".
// Stores at most `size` ordinals, and returns how many there are.
int visdev_find_list(const visdev_list *list, const char *selectors, int *ordinals, size_t size);

// ==== Links between a list's devices =================================================================================

// How many of the list's other devices this one has links to; VISDEV_NONE if that is not known, as for Intel's.
// The first call of any function in this section reads the links. For NVIDIA's GPUs it starts a process that asks
// NVML, unless "probe" is never.
int visdev_peer_count(const visdev_list *list, int ordinal);

// What links two devices: "nvlink" or "xgmi", or "" if nothing is known to.
const char *visdev_link(const visdev_list *list, int ordinal, int other);

// How many links run side by side between two devices; VISDEV_NONE if there is none, or the kernel does not say.
int visdev_link_count(const visdev_list *list, int ordinal, int other);

// 1 if they go through switches, else 0. The count is then the device's total, which all its peers share.
int visdev_link_is_switched(const visdev_list *list, int ordinal, int other);

// ==== NICs and distances =============================================================================================

// The name of the NIC that a device should use, such as "mlx5_1"; "" if none is fit.
// The first call of this or any function below reads the node's NICs.
const char *visdev_nic(const visdev_list *list, int ordinal);

// The number of RDMA and Slingshot NICs. The functions below name one by its position, from 0.
int visdev_nic_count(const visdev_list *list);

// A NIC's name.
const char *visdev_nic_name(const visdev_list *list, int nic);

// A NIC's PCI address.
const char *visdev_nic_pci(const visdev_list *list, int nic);

// 1 if a port of the NIC is up, else 0.
int visdev_nic_is_active(const visdev_list *list, int nic);

// 1 if this process may open the NIC, else 0.
int visdev_nic_is_accessible(const visdev_list *list, int nic);

// 1 if the NIC is fit for traffic, else 0: active, accessible, and of the kind with the most bandwidth in all or
// matched by "nic-filter".
int visdev_nic_is_fit(const visdev_list *list, int nic);

// 1 if the NIC ties for closest to the device among those fit for traffic, else 0.
int visdev_is_nearest(const visdev_list *list, int ordinal, int nic);

// What lies between a device and a NIC, nearest first: "PIX", "PXB", "PHB", "NODE" or "SYS".
const char *visdev_distance(const visdev_list *list, int ordinal, int nic);

// What lies between two devices on PCI.
const char *visdev_device_distance(const visdev_list *list, int ordinal, int other);

// What lies between two NICs.
const char *visdev_nic_distance(const visdev_list *list, int nic, int other);

// The list's certainty, which is at best VISDEV_ASSUMED if a system error hid a file about the NICs.
int visdev_locality_certainty(const visdev_list *list);

// The list's notes, then those on the NICs and on the PCI tree; NULL after the last.
const visdev_note *visdev_locality_note(const visdev_list *list, int position);

// ==== Changes to the environment =====================================================================================

// Makes the normal form: the simplest masks that give this list. visdev never applies a change; the caller does.
int visdev_normal_form(const visdev_list *list, visdev_change **out);

// Makes the normal form of a list of just these devices, in this order.
int visdev_narrow(const visdev_list *list, const int *ordinals, int count, visdev_change **out);

// As visdev_narrow(), but naming the devices by UUID where the runtime takes one.
int visdev_narrow_by_uuid(const visdev_list *list, const int *ordinals, int count, visdev_change **out);

// Makes the variables that `visdev run` sets for a pick from this list. `bind` is "only", "none", "first" or
// "rank".
int visdev_bind(const visdev_list *list, const visdev_pick *pick, const char *bind, visdev_change **out);

// Makes the variables that point UCX, NCCL and libfabric at the picked devices' NICs. Those already set are kept.
int visdev_bind_nic(const visdev_list *list, const visdev_pick *pick, visdev_change **out);

// The number of variables that a change sets or unsets.
int visdev_change_count(const visdev_change *change);

// The name of the variable at `position`.
const char *visdev_change_name(const visdev_change *change, int position);

// The value to set it to, or "" to unset it. No change sets an empty value.
const char *visdev_change_value(const visdev_change *change, int position);

// Writes the change as lines for `shell`, which is "sh", "csh", "fish" or another name of those, such as "bash".
int visdev_change_script(const visdev_change *change, const char *shell, char *buffer, size_t size);

// A note on what the change cannot do as asked; NULL after the last.
const visdev_note *visdev_change_note(const visdev_change *change, int position);

// The runtime, such as "cuda", that has started in this process and has read `variable`, so that a change to that
// reaches only child processes; "" if there is none. It loads and starts nothing.
const char *visdev_started_reader(const char *variable);

// Frees a change that was made for the caller, which a note's fix is not.
void visdev_change_free(visdev_change *change);

// ==== For layers on top, such as visdev_mpi.h ========================================================================

// Writes one line that tells the other local ranks what this one can take, for the option "offers".
int visdev_offer(const visdev_list *list, const visdev_options *options, char *buffer, size_t size);

// Writes this rank's part of visdev_node_topology_string(), as in "3:1": the devices that `visdev run` gave the rank,
// or else its whole list. A list whose certainty is VISDEV_UNKNOWN gives "".
int visdev_rank_order(const visdev_list *list, char *buffer, size_t size);

// Writes the topology string of a node whose ranks have no plan. `orders` has each local rank's visdev_rank_order(),
// separated by line ends, and empty ones are skipped. If all are the same, this is visdev_topology_string(). Otherwise
// the string's order lists them one after another.
int visdev_node_topology_string(const visdev_list *list,
                                const char *orders,
                                const int *grid,
                                int dimensions,
                                char *buffer,
                                size_t size);

// Makes `sentence` this thread's last error, and returns `status`. For layers on top, such as visdev_mpi.h.
int visdev_set_error(int status, const char *sentence);

// Writes the CPUs that the calling thread may run on, as the option "cpus" takes them.
int visdev_affinity(char *buffer, size_t size);

// Checks the keys that one node's ranks have picked, by local rank. Fails with VISDEV_ERROR_REFUSED if a rank's key
// is "", or, unless `share` is set, if two are the same device or a card and a part of it.
int visdev_check_keys(const char *const *keys, int count, int share);

#ifdef __cplusplus
}
#endif

#endif /* VISDEV_H */
