/* visdev: the GPUs that CUDA, HIP, ROCr, Level Zero or SYCL will show this process.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *     visdev_list *gpus;
 *     if (visdev_open(NULL, &gpus) != VISDEV_OK) return fputs(visdev_last_error(), stderr), 1;
 *     for (int i = 0; i < visdev_count(gpus); i++) puts(visdev_uuid(gpus, i));
 *     visdev_close(gpus);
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
 *   allocate.
 * - The library never prints, exits, forks, starts a thread, installs a handler or changes the environment.
 *
 * Names
 * - The runtimes are "cuda", "hip", "rocr", "level-zero", "sycl" and "opencl".
 * - The vendors are "nvidia", "amd" and "intel".
 * - A part is an Intel tile, an AMD partition or a MIG GPU instance.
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
// Options for lists, picks and plans.
typedef struct visdev_options visdev_options;
// A mistake in a mask, an assumption, or a fact worth knowing.
typedef struct visdev_note visdev_note;
// Variables to set and to unset.
typedef struct visdev_change visdev_change;
// A rank's devices, CPUs and memory, and the rank's place in its job.
typedef struct visdev_pick visdev_pick;
// The picks of all the ranks of a node.
typedef struct visdev_plan visdev_plan;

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

// Makes the list of visible GPUs. A node with no GPU, or a malformed mask, is no failure.
// `options` may be NULL.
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

// ==== Devices ========================================================================================================

// The card's position, by PCI address, among its vendor's cards. No mask or cgroup changes it.
int visdev_index(const visdev_list *list, int ordinal);

// The tile, partition or GPU instance; VISDEV_NONE for a whole card.
int visdev_part(const visdev_list *list, int ordinal);

// The device's identity on its node: the PCI address, then "/part", and "/compute instance" if a part
// is split again.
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

// Makes `sentence` this thread's last error, and returns `status`. For layers on top, such as visdev_mpi.h.
int visdev_set_error(int status, const char *sentence);

// The version of the library that is running, as in "1.2.0". The VISDEV_VERSION_ macros give the header's.
const char *visdev_version(void);

// ==== Options ========================================================================================================

// New options, all at their defaults. Wherever options are taken, NULL means the same.
visdev_options *visdev_options_new(void);

// A copy of `options`, which may be NULL.
visdev_options *visdev_options_copy(const visdev_options *options);

// Sets an option to a copy of `value`, or with NULL back to its default. The keys are the tool's flags.
//
// For visdev_open():
//   runtime        auto, or the name of a runtime                 default: VISDEV_RUNTIME, else auto
//   root           a folder that stands for /                     default: VISDEV_ROOT
//   node           example:nvidia, example:amd or example:intel,  default: this node
//                  which are invented
//   helper         the visdev program that asks a runtime,        default: beside the library, else on PATH
//                  unless VISDEV_HELPER names one
//   probe          auto, always, never or in-process              default: VISDEV_PROBE, else auto (never with a root)
//   probe-timeout  seconds                                        default: VISDEV_PROBE_TIMEOUT, else 15
//   nic-filter     a regular expression for the NICs to use       default: the kind with the most bandwidth
//   layer          on AMD, whose mask is written: rocr or hip     default: rocr, but for a binding hip
//                                                                 if that mask is set
//
// For visdev_pick_open(), visdev_offer() and visdev_plan_open():
//   policy         round-robin, block, closest, spread or kokkos  default: round-robin
//   devices        selectors and ranges, as in 0-2,GPU-8932      default: every visible device
//   devices-per-rank  how many neighbouring devices, from 0 up    default: 1
//   share          1 lets ranks share a device                    default: 0
//   local-rank     this rank's number on its node                 default: the launcher's
//   local-size     the number of ranks on the node                default: the launcher's, unless local-rank is set
//   cpus           the rank's CPUs, as in 0-7,64-71; or every     default: the calling thread's affinity,
//                  local rank's, in order and separated by        and a share of the cgroup's CPUs
//                  semicolons
//   cores-per-rank how many cores of its share a rank keeps       default: all
//   no-smt         1 keeps one hardware thread of each core       default: 0
//   hbm            1 gives the memory of the nearest NUMA node    default: 0
//                  with no CPUs
//   bind           how the pick will be bound. Under only, it     default: none for a pick, only for a plan
//                  may be a tile or an instance that is not in
//                  the list, and that only its new mask shows
//   offers         every local rank's visdev_offer(), in order    default: the rank decides alone
//                  and separated by line ends; "" for a failed one
int visdev_options_set(visdev_options *options, const char *key, const char *value);

// The value that an option was set to, or "". It lives until the option is set again or `options` is freed.
const char *visdev_options_get(const visdev_options *options, const char *key);

// Asks "what if": copies `env`, a NULL-terminated array of "NAME=value", for use in place of the process's own
// environment. NULL goes back to that.
int visdev_options_set_env(visdev_options *options, const char *const *env);

// Frees options. What was opened with them stays valid.
void visdev_options_free(visdev_options *options);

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

// ==== Topology strings ===============================================================================================

// Writes the process grid and the order of the devices, as in ",topo=1x1x2x2,order=3:1:0.1".
// It depends on the list alone, not on how the masks spelt it, and is at most 96 bytes long.
int visdev_topology_string(const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size);

// Writes QUDA's own string, byte for byte, as in ",topo=1122,order=102". Where QUDA aborts, this fails.
int visdev_quda_topology_string(const visdev_list *list, const int *grid, int dimensions, char *buffer, size_t size);

// ==== Changes to the environment =====================================================================================

// Makes the plainest environment that gives this list. visdev never applies a change; the caller does.
int visdev_normal_form(const visdev_list *list, visdev_change **out);

// Makes the normal form of a list of just these devices, in this order.
int visdev_narrow(const visdev_list *list, const int *ordinals, int count, visdev_change **out);

// As visdev_narrow(), but naming the devices by UUID where the runtime takes one.
int visdev_narrow_by_uuid(const visdev_list *list, const int *ordinals, int count, visdev_change **out);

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

// ==== A rank's pick, and its binding =================================================================================

// Chooses this rank's devices among the visible ones. The pick stays valid after the list is closed.
int visdev_pick_open(const visdev_list *list, const visdev_options *options, visdev_pick **out);

// Frees a pick.
void visdev_pick_close(visdev_pick *pick);

// Writes one line that tells the other local ranks what this one can take, for the option "offers".
int visdev_offer(const visdev_list *list, const visdev_options *options, char *buffer, size_t size);

// The ordinal of the picked device, or of the first of several, for the runtime's API and for the list's getters.
// VISDEV_NONE for a rank that asked for no device.
int visdev_pick_ordinal(const visdev_pick *pick);

// The number of picked devices.
int visdev_pick_count(const visdev_pick *pick);

// The ordinal of the picked device at `position`.
// Under the binding "only" that may be a tile of the list's device at this ordinal, or an instance whose ordinal
// is beyond the list. The next five functions describe the picked device itself.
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

// Makes the variables that `visdev run` sets for a pick from this list. `bind` is "only", "none", "first" or
// "rank".
int visdev_bind(const visdev_list *list, const visdev_pick *pick, const char *bind, visdev_change **out);

// Makes the variables that point UCX, NCCL and libfabric at the picked devices' NICs. Those already set are kept.
int visdev_bind_nic(const visdev_list *list, const visdev_pick *pick, visdev_change **out);

// Writes the CPUs that the calling thread may run on, as the option "cpus" takes them.
int visdev_affinity(char *buffer, size_t size);

// Checks the keys that one node's ranks have picked, by local rank. Fails with VISDEV_ERROR_REFUSED if a rank's key
// is "", or, unless `share` is set, if two are the same device or a card and a part of it.
int visdev_check_keys(const char *const *keys, int count, int share);

// ==== The plan of a node's ranks =====================================================================================

// Works out what each of `ranks` ranks would get if all saw this list. The plan stays valid after the list is closed.
int visdev_plan_open(const visdev_list *list, const visdev_options *options, int ranks, visdev_plan **out);

// Frees a plan, and its picks.
void visdev_plan_close(visdev_plan *plan);

// The number of ranks.
int visdev_plan_count(const visdev_plan *plan);

// A rank's pick, for the pick's getters and for visdev_bind(). The plan owns it.
const visdev_pick *visdev_plan_pick(const visdev_plan *plan, int local_rank);

// The name of a rank's NIC at `position`; "" after the last.
const char *visdev_plan_nic(const visdev_plan *plan, int local_rank, int position);

// The list's notes, then those on the ranks and on their NICs; NULL after the last.
const visdev_note *visdev_plan_note(const visdev_plan *plan, int position);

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

// ==== Links between devices ==========================================================================================

// How many of the list's other devices this one has links to; VISDEV_NONE if that is not known, as for Intel's.
// The first call of this or any function below reads the links. For NVIDIA's it asks NVML, as "probe" allows.
int visdev_peer_count(const visdev_list *list, int ordinal);

// What links two devices: "nvlink" or "xgmi", or "" if nothing is known to.
const char *visdev_link(const visdev_list *list, int ordinal, int other);

// How many links run side by side between two devices; VISDEV_NONE if there is none, or the kernel does not say.
int visdev_link_count(const visdev_list *list, int ordinal, int other);

// 1 if they go through switches, else 0. The count is then the device's total, which all its peers share.
int visdev_link_is_switched(const visdev_list *list, int ordinal, int other);

#ifdef __cplusplus
}
#endif

#endif /* VISDEV_H */
