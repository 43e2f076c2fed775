// visdev for C++17: finds out which GPUs this process will see, and chooses a GPU for each MPI rank.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// This file is a header-only wrapper around the C interface in visdev.h, so link with -lvisdev. visdev.h lists the
// options and defines the terms mask, ordinal, index and part. MPI programs include visdev_mpi.hpp instead.
//
// Start with visdev::visible(), at the end of this file. It returns a List of Device objects:
//
//     auto gpus = visdev::visible();
//     for (auto gpu : gpus) std::cout << gpu.ordinal() << ' ' << gpu.uuid().value_or("") << '\n';
//
// Objects
// Lists, devices, picks, plans, notes and changes are immutable values, and threads can share them. Each one keeps
// the underlying C object alive, so a Device stays valid after its List has been destroyed. A property that is unknown
// or does not apply is std::nullopt.
//
// Errors
// A failure throws visdev::Error. To avoid exceptions, pass a pointer to an Error as the last argument. The function
// then stores the failure there and returns an empty result, which is safe to use. An Error keeps the first failure
// that is stored in it, so one check can cover several calls:
//
//     visdev::Error error;
//     auto pick = visdev::visible({}, &error).pick({{"policy", "closest"}}, &error);
//     if (error) std::cerr << error.what() << '\n';
//
// If exceptions are disabled and no Error is passed, a function that fails returns an empty result, and the message is
// in visdev_last_error().
#ifndef VISDEV_HPP
#define VISDEV_HPP

#include <cstddef>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "visdev.h"

// The inline functions below compile differently with and without exceptions, and with and without visdev_dlopen.h.
// Each combination gets its own inline namespace, so that the linker never merges functions from different
// combinations.
#if defined(VISDEV_DLOPEN_H) && defined(__cpp_exceptions)
#define VISDEV_NAMESPACE_ VISDEV_JOIN_(VISDEV_TABLE_, throwing)
#elif defined(VISDEV_DLOPEN_H)
#define VISDEV_NAMESPACE_ VISDEV_JOIN_(VISDEV_TABLE_, returning)
#elif defined(__cpp_exceptions)
#define VISDEV_NAMESPACE_ throwing
#else
#define VISDEV_NAMESPACE_ returning
#endif
#define VISDEV_JOIN_(one, other) VISDEV_JOIN_EXPANDED_(one, other)
#define VISDEV_JOIN_EXPANDED_(one, other) one##other

namespace visdev {
inline namespace VISDEV_NAMESPACE_ {

// visdev.h describes these values.
enum class Certainty { exact = VISDEV_EXACT, assumed = VISDEV_ASSUMED, unknown = VISDEV_UNKNOWN };
enum class Startup { ok = VISDEV_STARTUP_OK, fails = VISDEV_STARTUP_FAILS };
enum class Severity { info = VISDEV_SEVERITY_INFO, warning = VISDEV_SEVERITY_WARNING, error = VISDEV_SEVERITY_ERROR };

// A failure. what() returns the message. An Error converts to true if it holds a failure, and a default-constructed
// Error converts to false.
class Error : public std::runtime_error {
public:
    Error() : Error(VISDEV_OK, "") {}
    Error(int status, const char *message) : std::runtime_error(message), status_(status) {}

    // Returns one of the VISDEV_ERROR_ constants, or VISDEV_OK if there was no failure.
    int status() const { return status_; }
    explicit operator bool() const { return status_ != VISDEV_OK; }

private:
    int status_;
};

// Options as keys and values, such as {{"policy", "closest"}}. visdev_options_set() in visdev.h lists the keys. An
// invalid option is reported by the function that the options are passed to.
struct Options {
    Options() = default;
    Options(std::initializer_list<std::pair<const std::string, std::string>> given) : values(given) {}

    std::map<std::string, std::string> values;

    // If set, these environment variables are used instead of the process's own.
    std::optional<std::map<std::string, std::string>> env;
};

// Implementation details, which programs must not use.
namespace detail {

template <class T> using Handle = std::shared_ptr<const T>;
using OwnedOptions = std::unique_ptr<visdev_options, void (*)(visdev_options *)>;

// Returns whether `status`, the result of a C function, is a success. A failure is stored in `error`, or thrown if
// `error` is null and exceptions are enabled.
inline bool succeeded(int status, Error *error) {
    if (status >= VISDEV_NONE) return true;
    if (error && !*error) *error = Error(status, visdev_last_error());
#ifdef __cpp_exceptions
    if (!error) throw Error(status, visdev_last_error());
#endif
    return false;
}

// Reports a failure if `text` contains a NUL, which C would treat as the end of the string.
inline bool is_c_string(const std::string &text, Error *error) {
    return text.find('\0') == std::string::npos ||
           succeeded(visdev_set_error(VISDEV_ERROR_ARGUMENT, "an argument contains a NUL character"), error);
}

// Converts the result of a C getter. NULL and "" become std::nullopt.
inline std::optional<std::string> optional_string(const char *value) {
    return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

// Converts the result of a C getter. VISDEV_NONE and failures become std::nullopt.
inline std::optional<int> optional_int(int value) { return value >= 0 ? std::optional<int>(value) : std::nullopt; }

// Returns get(0), get(1) and so on, up to the first std::nullopt.
template <class T, class Get> std::vector<T> collect(Get get) {
    std::vector<T> items;
    while (std::optional<T> item = get(static_cast<int>(items.size()))) items.push_back(std::move(*item));
    return items;
}

// Calls a function that writes to a buffer as snprintf does: once for the length, and once for the text.
template <class Write> std::string call_for_text(Write write, Error *error) {
    const int length = write(nullptr, 0);
    if (!succeeded(length, error)) return {};
    std::string result(static_cast<std::size_t>(length), '\0');
    write(result.data(), result.size() + 1);
    return result;
}

template <class T>
std::string topology_string(int (*write)(const T *, const int *, int, char *, std::size_t), const T *source,
                            const std::vector<int> &grid, Error *error) {
    const int dimensions = static_cast<int>(grid.size());
    const auto fill = [&](char *text, std::size_t size) { return write(source, grid.data(), dimensions, text, size); };
    return call_for_text(fill, error);
}

// Calls `make`, which returns a new C object through its argument. `destroy` frees the object. Returns null on failure.
template <class T, class Make> Handle<T> call_for_handle(Make make, void (*destroy)(T *), Error *error) {
    T *object = nullptr;
    return succeeded(make(&object), error) ? Handle<T>(object, destroy) : nullptr;
}

// Converts Options to a visdev_options object. Returns null on failure.
inline OwnedOptions to_c_options(const Options &options, Error *error) {
    OwnedOptions converted(visdev_options_new(), visdev_options_free), none(nullptr, visdev_options_free);

    // With visdev_dlopen.h, visdev_options_new() returns NULL until the library has been loaded.
    if (!converted && !succeeded(VISDEV_ERROR_UNSUPPORTED, error)) return none;
    for (const auto &[key, value] : options.values) {
        if (!is_c_string(key + value, error)) return none;
        if (!succeeded(visdev_options_set(converted.get(), key.c_str(), value.c_str()), error)) return none;
    }
    if (!options.env) return converted;
    std::vector<std::string> entries;
    for (const auto &[name, value] : *options.env) entries.push_back(name + '=' + value);
    std::vector<const char *> pointers;
    for (const std::string &entry : entries) {
        if (!is_c_string(entry, error)) return none;
        pointers.push_back(entry.c_str());
    }
    pointers.push_back(nullptr);
    return succeeded(visdev_options_set_env(converted.get(), pointers.data()), error) ? std::move(converted)
                                                                                      : std::move(none);
}

// Gives this header and visdev_mpi.hpp access to the private constructors and members of the classes below.
struct Access {
    template <class T, class... Arguments> static T make(Arguments &&...arguments) {
        return T(std::forward<Arguments>(arguments)...);
    }
    template <class T> static Handle<visdev_list> handle(const T &owner) { return owner.list_; }
};

} // namespace detail

class Note;

// Environment variables to set and to unset. visdev never applies a change; the caller does.
class Change {
public:
    // Returns each variable's name and new value. A value of std::nullopt means that the variable must be unset.
    std::vector<std::pair<std::string, std::optional<std::string>>> variables() const {
        std::vector<std::pair<std::string, std::optional<std::string>>> all;
        for (int i = 0; i < visdev_change_count(get()); i++)
            all.emplace_back(visdev_change_name(get(), i), detail::optional_string(visdev_change_value(get(), i)));
        return all;
    }

    // Returns notes about anything that the change cannot do as requested.
    inline std::vector<Note> notes() const;
    const visdev_change *get() const { return change_.get(); }

private:
    friend detail::Access;
    explicit Change(detail::Handle<visdev_change> change) : change_(std::move(change)) {}
    detail::Handle<visdev_change> change_;
};

// A message about a result: a mistake in a mask, an assumption that visdev made, or other useful information.
class Note {
public:
    // Returns the kind of note, such as "double-filter". Codes stay the same between releases.
    std::string code() const { return detail::optional_string(visdev_note_code(note_.get())).value_or(""); }
    Severity severity() const { return static_cast<Severity>(visdev_note_severity(note_.get())); }

    // Returns the text for people to read. Its wording may change between releases.
    std::string message() const { return detail::optional_string(visdev_note_message(note_.get())).value_or(""); }

    // Returns the environment variable that the note is about.
    std::optional<std::string> variable() const { return detail::optional_string(visdev_note_variable(note_.get())); }

    // Returns a change that by itself gives what the user most likely meant.
    std::optional<Change> fix() const {
        const visdev_change *change = visdev_note_fix(note_.get());
        if (!change) return std::nullopt;
        return detail::Access::make<Change>(detail::Handle<visdev_change>(note_, change));
    }

private:
    friend detail::Access;
    explicit Note(detail::Handle<visdev_note> note) : note_(std::move(note)) {}
    detail::Handle<visdev_note> note_;
};

namespace detail {

// Returns all the notes of `owner`. Each Note shares ownership of `owner`, which holds the note's memory.
template <class T> std::vector<Note> notes(const Handle<T> &owner, const visdev_note *(*get)(const T *, int)) {
    std::vector<Note> all;
    while (const visdev_note *note = get(owner.get(), static_cast<int>(all.size())))
        all.push_back(Access::make<Note>(Handle<visdev_note>(owner, note)));
    return all;
}

} // namespace detail

inline std::vector<Note> Change::notes() const { return detail::notes(change_, visdev_change_note); }

// A connection from one device to another that does not go over PCI.
struct Link {
    // The ordinal of the device at the other end.
    int peer;

    // "nvlink" or "xgmi".
    std::string kind;

    // The number of parallel links. If `switched` is true, this is the device's total, which all its peers share.
    std::optional<int> count;

    // Whether the connection goes through switches.
    bool switched;
};

// A GPU, or a part of a GPU.
class Device {
public:
    // Returns the device number to pass to the runtime's API. For another rank's device that the caller cannot see, the
    // ordinal is VISDEV_NONE, and only index(), part(), key(), pci() and uuid() have values.
    int ordinal() const { return ordinal_; }

    // Returns the card's position among its vendor's cards, by PCI address. No mask or cgroup changes the index.
    std::optional<int> index() const { return detail::optional_int(identity(visdev_index, visdev_pick_index)); }

    // Returns the number of the Intel tile, AMD partition or MIG GPU instance, or std::nullopt for a whole card.
    std::optional<int> part() const { return detail::optional_int(identity(visdev_part, visdev_pick_part)); }

    // Returns a string that identifies the device on its node, such as "0000:18:00.0/1".
    std::optional<std::string> key() const { return detail::optional_string(identity(visdev_key, visdev_pick_key)); }
    std::optional<std::string> pci() const { return detail::optional_string(identity(visdev_pci, visdev_pick_pci)); }
    std::optional<std::string> uuid() const { return detail::optional_string(identity(visdev_uuid, visdev_pick_uuid)); }
    std::optional<std::string> vendor() const { return detail::optional_string(visdev_vendor(list_.get(), ordinal_)); }
    std::optional<std::string> name() const { return detail::optional_string(visdev_name(list_.get(), ordinal_)); }
    std::optional<int> numa() const { return detail::optional_int(visdev_numa(list_.get(), ordinal_)); }

    // Returns the CPUs near the device, such as "16-31,80-95".
    std::optional<std::string> cpus() const { return detail::optional_string(visdev_cpus(list_.get(), ordinal_)); }

    // Returns the device file that a container needs, such as "/dev/nvidia2" or "/dev/dri/renderD128".
    std::optional<std::string> device_node() const {
        return detail::optional_string(visdev_device_node(list_.get(), ordinal_));
    }

    // Returns the card's number in nvidia-smi, which counts only the GPUs that this process may use.
    std::optional<int> nvml_index() const { return detail::optional_int(visdev_nvml_index(list_.get(), ordinal_)); }

    // Returns whether this is the integrated GPU of a desktop or laptop processor.
    bool integrated() const { return visdev_is_integrated(list_.get(), ordinal_) == 1; }

    // Returns the device's links to the other devices in the list, or std::nullopt if the links are unknown. The first
    // call reads the links. For NVIDIA GPUs it asks NVML in a child process, unless the option "probe" is never.
    std::optional<std::vector<Link>> links() const {
        if (visdev_peer_count(list_.get(), ordinal_) < 0) return std::nullopt;
        std::vector<Link> all;
        for (int peer = 0; peer < visdev_count(list_.get()); peer++)
            if (auto kind = detail::optional_string(visdev_link(list_.get(), ordinal_, peer)))
                all.push_back({peer, *kind, detail::optional_int(visdev_link_count(list_.get(), ordinal_, peer)),
                               visdev_link_is_switched(list_.get(), ordinal_, peer) == 1});
        return all;
    }

    // Returns the visible tiles, if the runtime shows a card with several tiles as one device.
    std::vector<int> tiles() const {
        std::vector<int> all;
        for (int i = 0; !part() && i < visdev_tile_count(list_.get(), ordinal_); i++)
            all.push_back(visdev_tile(list_.get(), ordinal_, i));
        return all;
    }

private:
    friend detail::Access;
    Device(detail::Handle<visdev_list> list, int ordinal, detail::Handle<visdev_pick> pick = nullptr, int position = 0)
        : list_(std::move(list)), pick_(std::move(pick)), ordinal_(ordinal), position_(position) {}

    // Reads a property that identifies the device. A picked device is asked through its pick, because a pick may hold
    // a tile of the list's device, or a device that is not in the list.
    template <class T>
    T identity(T (*list_getter)(const visdev_list *, int), T (*pick_getter)(const visdev_pick *, int)) const {
        return pick_ ? pick_getter(pick_.get(), position_) : list_getter(list_.get(), ordinal_);
    }

    detail::Handle<visdev_list> list_;
    detail::Handle<visdev_pick> pick_;
    int ordinal_, position_;
};

// The devices, CPUs and memory that were chosen for one rank, and the rank's position in its job.
class Pick {
public:
    // Returns the ordinal of the rank's first device in the caller's list. Returns std::nullopt if the rank has no
    // device, or if this is another rank's pick and the caller cannot see its device.
    std::optional<int> ordinal() const { return detail::optional_int(visdev_pick_ordinal(get())); }

    // Returns how many ranks in the plan use the first device, including this rank. Returns std::nullopt if the rank
    // has no device, or if it picked alone and cannot know what the other ranks chose.
    std::optional<int> sharers() const { return detail::optional_int(visdev_pick_sharers(get())); }

    // Returns the rank's first device. If the pick failed, the device's ordinal is negative.
    Device device() const { return device_at(0); }
    std::vector<Device> devices() const {
        std::vector<Device> all;
        for (int i = 0; i < visdev_pick_count(get()); i++) all.push_back(device_at(i));
        return all;
    }

    // Returns the rank's share of the CPUs near its devices, such as "48-55,112-119".
    std::optional<std::string> cpus() const { return detail::optional_string(visdev_pick_cpus(get())); }

    // Returns the NUMA nodes whose memory goes with cpus().
    std::vector<int> memory() const {
        return detail::collect<int>([&](int i) { return detail::optional_int(visdev_pick_memory(get(), i)); });
    }

    // Returns the launcher whose variables gave the local rank, such as "open-mpi".
    std::optional<std::string> launcher() const { return detail::optional_string(visdev_pick_launcher(get())); }

    // local_rank() and local_size() count the ranks on this node. rank() and size() count the ranks of the whole job.
    int local_rank() const { return visdev_pick_local_rank(get()); }
    std::optional<int> local_size() const { return detail::optional_int(visdev_pick_local_size(get())); }
    std::optional<int> rank() const { return detail::optional_int(visdev_pick_rank(get())); }
    std::optional<int> size() const { return detail::optional_int(visdev_pick_size(get())); }

    // Returns the list's notes, followed by notes about the pick.
    std::vector<Note> notes() const { return detail::notes(pick_, visdev_pick_note); }
    const visdev_pick *get() const { return pick_.get(); }

private:
    friend detail::Access;
    Pick(detail::Handle<visdev_list> list, detail::Handle<visdev_pick> pick)
        : list_(std::move(list)), pick_(std::move(pick)) {}
    Device device_at(int i) const {
        return detail::Access::make<Device>(list_, pick_ ? visdev_pick_device(get(), i) : VISDEV_NONE, pick_, i);
    }

    detail::Handle<visdev_list> list_;
    detail::Handle<visdev_pick> pick_;
};

class List;

// The picks of all the ranks on one node. mpi_plan() returns a plan of the real ranks, and List::plan() a preview.
class Plan {
public:
    // Returns each rank's pick, indexed by local rank.
    std::vector<Pick> picks() const {
        std::vector<Pick> all;
        for (int rank = 0; rank < visdev_plan_count(get()); rank++) all.push_back(wrap(visdev_plan_pick(get(), rank)));
        return all;
    }

    // Returns the pick of a rank, given its number in the communicator, or std::nullopt if the rank is on another node.
    std::optional<Pick> find(int rank) const {
        const visdev_pick *pick = visdev_plan_find(get(), rank);
        return pick ? std::optional<Pick>(wrap(pick)) : std::nullopt;
    }

    // Returns how the first devices of two local ranks are connected: "same", "nvlink", "xgmi" or a PCI distance such
    // as "PIX". Returns std::nullopt if either rank has no device or is not in the plan. The first call reads the
    // links, as Device::links() does.
    std::optional<std::string> link(int local_rank, int other_local_rank) const {
        return detail::optional_string(visdev_plan_link(get(), local_rank, other_local_rank));
    }

    // Returns a key for a tuning cache that describes the process grid and each local rank's devices, such as
    // ",topo=1x1x1x4,order=0:5:3:6".
    std::string topology_string(const std::vector<int> &grid, Error *error = nullptr) const {
        return detail::topology_string(visdev_plan_topology_string, get(), grid, error);
    }

    // Returns the names of the NICs that a rank should use.
    std::vector<std::string> nics(int local_rank, Error *error = nullptr) const {
        if (!visdev_plan_pick(get(), local_rank)) detail::succeeded(VISDEV_ERROR_ARGUMENT, error);
        return detail::collect<std::string>(
            [&](int i) { return detail::optional_string(visdev_plan_nic(get(), local_rank, i)); });
    }
    std::vector<Note> notes() const { return detail::notes(plan_, visdev_plan_note); }

    // Returns the caller's list, which the picks' ordinals refer to.
    inline List list() const;
    const visdev_plan *get() const { return plan_.get(); }

private:
    friend detail::Access;
    Plan(detail::Handle<visdev_list> list, detail::Handle<visdev_plan> plan)
        : list_(std::move(list)), plan_(std::move(plan)) {}
    Pick wrap(const visdev_pick *pick) const {
        return detail::Access::make<Pick>(list_, detail::Handle<visdev_pick>(plan_, pick));
    }

    detail::Handle<visdev_list> list_;
    detail::Handle<visdev_plan> plan_;
};

// The devices that one runtime will show, as a range in the order of their ordinals. Call visible() to get one.
class List {
public:
    std::vector<Device>::const_iterator begin() const & { return devices_.begin(); }
    std::vector<Device>::const_iterator end() const & { return devices_.end(); }

    // Deleted for a temporary list, because the iterator would outlive the list.
    void begin() const && = delete;
    void end() const && = delete;
    std::size_t size() const { return devices_.size(); }
    bool empty() const { return devices_.empty(); }
    Device at(int ordinal, Error *error = nullptr) const {
        return device(detail::succeeded(visdev_index(get(), ordinal), error) ? ordinal : VISDEV_NONE);
    }
    Device operator[](int ordinal) const { return at(ordinal); }

    // Returns the runtime that the list is for, such as "cuda", or std::nullopt if the node has no sign of a GPU.
    std::optional<std::string> runtime() const { return detail::optional_string(visdev_runtime(get())); }

    // Returns where the list came from: "kernel" for a prediction from the kernel's files, "runtime" if the real
    // runtime was asked, or "file" for a node file.
    std::string source() const { return list_ ? visdev_source(get()) : ""; }
    Certainty certainty() const { return list_ ? static_cast<Certainty>(visdev_certainty(get())) : Certainty::unknown; }
    Startup startup() const { return list_ ? static_cast<Startup>(visdev_startup(get())) : Startup::fails; }

    // Returns mistakes in the masks, assumptions and other information, with the most severe first.
    std::vector<Note> notes() const { return detail::notes(list_, visdev_list_note); }

    // Returns the text that `visdev explain` prints.
    std::string explain(Error *error = nullptr) const {
        const auto write = [&](char *text, std::size_t capacity) { return visdev_explain(get(), text, capacity); };
        return detail::call_for_text(write, error);
    }

    // Returns the device that `selector` matches, and fails unless exactly one does. visdev_find() lists the selectors.
    Device find(const std::string &selector, Error *error = nullptr) const {
        const int ordinal = detail::is_c_string(selector, error) ? visdev_find(get(), selector.c_str()) : VISDEV_NONE;
        return device(detail::succeeded(ordinal, error) ? ordinal : VISDEV_NONE);
    }

    // Returns a key for a tuning cache that describes the process grid and the order of the devices, such as
    // ",topo=1x1x2x2,order=3:1:0.1".
    std::string topology_string(const std::vector<int> &grid, Error *error = nullptr) const {
        return detail::topology_string(visdev_topology_string, get(), grid, error);
    }

    // Returns exactly the topology string that QUDA would build, such as ",topo=1122,order=102".
    std::string quda_topology_string(const std::vector<int> &grid, Error *error = nullptr) const {
        return detail::topology_string(visdev_quda_topology_string, get(), grid, error);
    }

    // Chooses this rank's devices, using the local rank from the launcher's variables. MPI programs should call
    // mpi_pick() or mpi_plan() instead, which also compare the ranks' masks and CPUs.
    Pick pick(const Options &options = {}, Error *error = nullptr) const {
        const detail::OwnedOptions c_options = detail::to_c_options(options, error);
        const auto open = [&](visdev_pick **out) { return visdev_pick_open(get(), c_options.get(), out); };
        auto handle = c_options ? detail::call_for_handle(open, visdev_pick_close, error) : nullptr;
        return detail::Access::make<Pick>(list_, std::move(handle));
    }

    // Returns a preview of what each of `ranks` ranks would get if they all saw this list.
    Plan plan(int ranks, const Options &options = {}, Error *error = nullptr) const {
        const detail::OwnedOptions c_options = detail::to_c_options(options, error);
        const auto open = [&](visdev_plan **out) { return visdev_plan_open(get(), c_options.get(), ranks, out); };
        auto handle = c_options ? detail::call_for_handle(open, visdev_plan_close, error) : nullptr;
        return detail::Access::make<Plan>(list_, std::move(handle));
    }

    // Returns the environment variables that `visdev run --bind HOW` would set for a pick from this list. `how` is
    // "only", "none", "first" or "rank".
    Change bind(const Pick &pick, const std::string &how = "only", Error *error = nullptr) const {
        const auto make = [&](visdev_change **out) { return visdev_bind(get(), pick.get(), how.c_str(), out); };
        const bool is_valid = detail::is_c_string(how, error);
        auto handle = is_valid ? detail::call_for_handle(make, visdev_change_free, error) : nullptr;
        return detail::Access::make<Change>(std::move(handle));
    }

    // Returns the environment variables that `visdev run --nic` would add, which select NICs for the pick.
    Change bind_nic(const Pick &pick, Error *error = nullptr) const {
        const auto make = [&](visdev_change **out) { return visdev_bind_nic(get(), pick.get(), out); };
        return detail::Access::make<Change>(detail::call_for_handle(make, visdev_change_free, error));
    }

    // Returns the C object, for use with the functions of visdev.h. Returns null if the list failed to open.
    const visdev_list *get() const { return list_.get(); }

private:
    friend detail::Access;
    explicit List(detail::Handle<visdev_list> list) : list_(std::move(list)) {
        for (int ordinal = 0; list_ && ordinal < visdev_count(get()); ordinal++) devices_.push_back(device(ordinal));
    }
    Device device(int ordinal) const { return detail::Access::make<Device>(list_, ordinal); }

    detail::Handle<visdev_list> list_;
    std::vector<Device> devices_;
};

inline List Plan::list() const { return detail::Access::make<List>(list_); }

// Returns the GPUs that this process will see. A node with no GPU, or a malformed mask, is not a failure: check the
// list's certainty() and notes().
inline List visible(const Options &options = {}, Error *error = nullptr) {
    const detail::OwnedOptions c_options = detail::to_c_options(options, error);
    const auto open = [&](visdev_list **out) { return visdev_open(c_options.get(), out); };
    return detail::Access::make<List>(c_options ? detail::call_for_handle(open, visdev_close, error) : nullptr);
}

} // inline namespace
} // namespace visdev

#endif // VISDEV_HPP
