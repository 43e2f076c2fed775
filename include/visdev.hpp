// visdev for C++17: the GPUs that this process will see. Header-only, over visdev.h, which has the options' keys.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
//     auto gpus = visdev::visible();
//     for (auto gpu : gpus) std::cout << gpu.ordinal() << ' ' << gpu.uuid().value_or("") << '\n';
//
// - Every object is a value that keeps alive what it points into. None changes, and threads can share them.
// - A failure throws visdev::Error. Given an `error` as its last argument, a function stores the failure there instead
//   and returns an empty result, which is safe to use. The first failure stays, so one check serves several calls.
// - Built without exceptions, a function that was given no `error` leaves its sentence in visdev_last_error().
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

// Each kind of build has functions of its own, so that the linker cannot take one kind's for another's.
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

enum class Certainty { exact = VISDEV_EXACT, assumed = VISDEV_ASSUMED, unknown = VISDEV_UNKNOWN };
enum class Startup { ok = VISDEV_STARTUP_OK, fails = VISDEV_STARTUP_FAILS };
enum class Severity { info = VISDEV_SEVERITY_INFO, warning = VISDEV_SEVERITY_WARNING, error = VISDEV_SEVERITY_ERROR };

// A failure, with its sentence in what(). As a bool, it tells whether there has been one.
class Error : public std::runtime_error {
public:
    Error() : Error(VISDEV_OK, "") {}
    Error(int status, const char *sentence) : std::runtime_error(sentence), status_(status) {}

    // One of the VISDEV_ERROR_ constants.
    int status() const { return status_; }
    explicit operator bool() const { return status_ != VISDEV_OK; }

private:
    int status_;
};

// The keys and values of visdev_options_set(), as in {{"policy", "closest"}}. They are checked when they are used.
struct Options {
    Options() = default;
    Options(std::initializer_list<std::pair<const std::string, std::string>> given) : values(given) {}

    std::map<std::string, std::string> values;
    // Asks "what if": variables in place of the process's own.
    std::optional<std::map<std::string, std::string>> env;
};

namespace detail {

template <class T> using Handle = std::shared_ptr<const T>;
using OwnedOptions = std::unique_ptr<visdev_options, void (*)(visdev_options *)>;

// Whether a C function has succeeded. If it has not, reports that.
inline bool succeeded(int status, Error *error) {
    if (status >= VISDEV_NONE) return true;
    if (error && !*error) *error = Error(status, visdev_last_error());
#ifdef __cpp_exceptions
    if (!error) throw Error(status, visdev_last_error());
#endif
    return false;
}

// C would take a NUL for the end of the text.
inline bool is_c_string(const std::string &text, Error *error) {
    return text.find('\0') == std::string::npos ||
           succeeded(visdev_set_error(VISDEV_ERROR_ARGUMENT, "an argument holds a NUL character"), error);
}

inline std::optional<std::string> text(const char *fact) {
    return fact && *fact ? std::optional<std::string>(fact) : std::nullopt;
}

inline std::optional<int> number(int fact) { return fact >= 0 ? std::optional<int>(fact) : std::nullopt; }

// What `get` gives for 0, 1 and so on, until it gives nothing.
template <class T, class Get> std::vector<T> sequence(Get get) {
    std::vector<T> items;
    while (std::optional<T> item = get(static_cast<int>(items.size()))) items.push_back(std::move(*item));
    return items;
}

// The text of a function that works as snprintf does.
template <class Write> std::string written(Write write, Error *error) {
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
    return written([&](char *text, std::size_t room) { return write(source, grid.data(), dimensions, text, room); }, error);
}

// The object that `make` stores through its argument.
template <class T, class Make> Handle<T> made(Make make, void (*end)(T *), Error *error) {
    T *object = nullptr;
    return succeeded(make(&object), error) ? Handle<T>(object, end) : nullptr;
}

// Null after a failure.
inline OwnedOptions convert(const Options &options, Error *error) {
    OwnedOptions converted(visdev_options_new(), visdev_options_free), none(nullptr, visdev_options_free);
    // Under visdev_dlopen.h, there are no options until the library is loaded.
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

// Makes the classes below, whose constructors are not for callers.
struct Access {
    template <class T, class... Arguments> static T make(Arguments &&...arguments) {
        return T(std::forward<Arguments>(arguments)...);
    }
    template <class T> static Handle<visdev_list> handle(const T &owner) { return owner.list_; }
};

} // namespace detail

class Note;

// Variables to set and to unset. visdev never applies a change; the caller does.
class Change {
public:
    // Each variable with its value, or with none if it is to be unset.
    std::vector<std::pair<std::string, std::optional<std::string>>> variables() const {
        std::vector<std::pair<std::string, std::optional<std::string>>> all;
        for (int at = 0; at < visdev_change_count(get()); at++)
            all.emplace_back(visdev_change_name(get(), at), detail::text(visdev_change_value(get(), at)));
        return all;
    }
    // What the change cannot do as asked.
    inline std::vector<Note> notes() const;
    const visdev_change *get() const { return change_.get(); }

private:
    friend detail::Access;
    explicit Change(detail::Handle<visdev_change> change) : change_(std::move(change)) {}
    detail::Handle<visdev_change> change_;
};

// A mistake in a mask, an assumption, or a fact worth knowing.
class Note {
public:
    // The kind of note, such as "double-filter". Codes are stable.
    std::string code() const { return detail::text(visdev_note_code(note_.get())).value_or(""); }
    Severity severity() const { return static_cast<Severity>(visdev_note_severity(note_.get())); }
    std::string message() const { return detail::text(visdev_note_message(note_.get())).value_or(""); }
    std::optional<std::string> variable() const { return detail::text(visdev_note_variable(note_.get())); }
    // A change that, applied alone, gives what the user most plainly meant.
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

template <class T> std::vector<Note> notes(const Handle<T> &owner, const visdev_note *(*get)(const T *, int)) {
    std::vector<Note> all;
    while (const visdev_note *note = get(owner.get(), static_cast<int>(all.size())))
        all.push_back(Access::make<Note>(Handle<visdev_note>(owner, note)));
    return all;
}

} // namespace detail

inline std::vector<Note> Change::notes() const { return detail::notes(change_, visdev_change_note); }

// The way from one device to another that does not go over PCI.
struct Link {
    // The ordinal of the device at the far end.
    int peer;
    // "nvlink" or "xgmi".
    std::string kind;
    // How many links run side by side. Through switches it is the device's total, which all its peers share.
    std::optional<int> count;
    bool switched;
};

// A GPU, or a part of one.
class Device {
public:
    // The number that the runtime's API takes. It is VISDEV_NONE for another rank's device that the caller cannot see,
    // and only index(), part(), key(), pci() and uuid() then describe the device.
    int ordinal() const { return ordinal_; }
    // The card's position, by PCI address, among its vendor's cards. No mask or cgroup changes it.
    std::optional<int> index() const { return detail::number(fact(visdev_index, visdev_pick_index)); }
    // The tile, partition or GPU instance. A whole card has none.
    std::optional<int> part() const { return detail::number(fact(visdev_part, visdev_pick_part)); }
    // The device's identity on its node.
    std::optional<std::string> key() const { return detail::text(fact(visdev_key, visdev_pick_key)); }
    std::optional<std::string> pci() const { return detail::text(fact(visdev_pci, visdev_pick_pci)); }
    std::optional<std::string> uuid() const { return detail::text(fact(visdev_uuid, visdev_pick_uuid)); }
    std::optional<std::string> vendor() const { return detail::text(visdev_vendor(list_.get(), ordinal_)); }
    std::optional<std::string> name() const { return detail::text(visdev_name(list_.get(), ordinal_)); }
    std::optional<int> numa() const { return detail::number(visdev_numa(list_.get(), ordinal_)); }
    // The CPUs near the device, as in "16-31,80-95".
    std::optional<std::string> cpus() const { return detail::text(visdev_cpus(list_.get(), ordinal_)); }
    // The file that a container needs for it, such as "/dev/nvidia2" or "/dev/dri/renderD128".
    std::optional<std::string> device_node() const { return detail::text(visdev_device_node(list_.get(), ordinal_)); }
    // The number that nvidia-smi gives its card here.
    std::optional<int> nvml_index() const { return detail::number(visdev_nvml_index(list_.get(), ordinal_)); }
    // Whether it is the graphics of a desktop or laptop processor.
    bool integrated() const { return visdev_is_integrated(list_.get(), ordinal_) == 1; }
    // Its links to the list's other devices, if they are known. The first call reads them, or asks NVML.
    std::optional<std::vector<Link>> links() const {
        if (visdev_peer_count(list_.get(), ordinal_) < 0) return std::nullopt;
        std::vector<Link> all;
        for (int peer = 0; peer < visdev_count(list_.get()); peer++)
            if (auto kind = detail::text(visdev_link(list_.get(), ordinal_, peer)))
                all.push_back({peer, *kind, detail::number(visdev_link_count(list_.get(), ordinal_, peer)),
                               visdev_link_is_switched(list_.get(), ordinal_, peer) == 1});
        return all;
    }
    // The tiles that are kept, when the runtime shows a card of several as one device.
    std::vector<int> tiles() const {
        std::vector<int> all;
        for (int at = 0; !part() && at < visdev_tile_count(list_.get(), ordinal_); at++)
            all.push_back(visdev_tile(list_.get(), ordinal_, at));
        return all;
    }

private:
    friend detail::Access;
    Device(detail::Handle<visdev_list> list, int ordinal, detail::Handle<visdev_pick> pick = nullptr, int position = 0)
        : list_(std::move(list)), pick_(std::move(pick)), ordinal_(ordinal), position_(position) {}

    // A pick can have a tile of the list's device, and then knows better.
    template <class T> T fact(T (*of_list)(const visdev_list *, int), T (*of_pick)(const visdev_pick *, int)) const {
        return pick_ ? of_pick(pick_.get(), position_) : of_list(list_.get(), ordinal_);
    }

    detail::Handle<visdev_list> list_;
    detail::Handle<visdev_pick> pick_;
    int ordinal_, position_;
};

// A rank's devices, CPUs and memory, and the rank's place in its job.
class Pick {
public:
    // The ordinal of the device, or of the first of several, in the caller's list. There is none if the rank has no
    // device, or if this is another rank's pick and the caller cannot see its device.
    std::optional<int> ordinal() const { return detail::number(visdev_pick_ordinal(get())); }
    // How many of the plan's ranks use that device, counting this one. A rank that picked alone may not know.
    std::optional<int> sharers() const { return detail::number(visdev_pick_sharers(get())); }
    // The device, or the first of several. After a failure its ordinal is negative.
    Device device() const { return device_at(0); }
    std::vector<Device> devices() const {
        std::vector<Device> all;
        for (int at = 0; at < visdev_pick_count(get()); at++) all.push_back(device_at(at));
        return all;
    }
    // The rank's share of the CPUs near its devices, and the NUMA nodes whose memory goes with them.
    std::optional<std::string> cpus() const { return detail::text(visdev_pick_cpus(get())); }
    std::vector<int> memory() const {
        return detail::sequence<int>([&](int at) { return detail::number(visdev_pick_memory(get(), at)); });
    }
    std::optional<std::string> launcher() const { return detail::text(visdev_pick_launcher(get())); }
    int local_rank() const { return visdev_pick_local_rank(get()); }
    std::optional<int> local_size() const { return detail::number(visdev_pick_local_size(get())); }
    std::optional<int> rank() const { return detail::number(visdev_pick_rank(get())); }
    std::optional<int> size() const { return detail::number(visdev_pick_size(get())); }
    // The list's notes, then the pick's own.
    std::vector<Note> notes() const { return detail::notes(pick_, visdev_pick_note); }
    const visdev_pick *get() const { return pick_.get(); }

private:
    friend detail::Access;
    Pick(detail::Handle<visdev_list> list, detail::Handle<visdev_pick> pick)
        : list_(std::move(list)), pick_(std::move(pick)) {}
    Device device_at(int at) const {
        return detail::Access::make<Device>(list_, pick_ ? visdev_pick_device(get(), at) : VISDEV_NONE, pick_, at);
    }

    detail::Handle<visdev_list> list_;
    detail::Handle<visdev_pick> pick_;
};

class List;

// The picks of all the ranks of a node: real ones from mpi_plan(), or a preview from List::plan().
class Plan {
public:
    // One for each local rank, in order.
    std::vector<Pick> picks() const {
        std::vector<Pick> all;
        for (int rank = 0; rank < visdev_plan_count(get()); rank++) all.push_back(wrap(visdev_plan_pick(get(), rank)));
        return all;
    }
    // The pick of a rank, by its number in the communicator. There is none if that rank is on another node.
    std::optional<Pick> find(int rank) const {
        const visdev_pick *pick = visdev_plan_find(get(), rank);
        return pick ? std::optional<Pick>(wrap(pick)) : std::nullopt;
    }
    // How two local ranks' devices are connected: "same", "nvlink", "xgmi" or a PCI distance. There is none if a rank is
    // not in the plan or has no device. The first call reads the links, or asks NVML.
    std::optional<std::string> link(int local_rank, int other_local_rank) const {
        return detail::text(visdev_plan_link(get(), local_rank, other_local_rank));
    }
    // The process grid and the ranks' devices by local rank, as in ",topo=1x1x1x4,order=0:5:3:6".
    std::string topology_string(const std::vector<int> &grid, Error *error = nullptr) const {
        return detail::topology_string(visdev_plan_topology_string, get(), grid, error);
    }
    // The names of the NICs that a rank's devices should use.
    std::vector<std::string> nics(int local_rank, Error *error = nullptr) const {
        if (!visdev_plan_pick(get(), local_rank)) detail::succeeded(VISDEV_ERROR_ARGUMENT, error);
        return detail::sequence<std::string>(
            [&](int at) { return detail::text(visdev_plan_nic(get(), local_rank, at)); });
    }
    std::vector<Note> notes() const { return detail::notes(plan_, visdev_plan_note); }
    // The caller's list, in which the picks' ordinals count.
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

// The devices that one runtime will show, as a range in the order of their ordinals.
class List {
public:
    std::vector<Device>::const_iterator begin() const & { return devices_.begin(); }
    std::vector<Device>::const_iterator end() const & { return devices_.end(); }
    // Such an iterator would outlive its list.
    void begin() const && = delete;
    void end() const && = delete;
    std::size_t size() const { return devices_.size(); }
    bool empty() const { return devices_.empty(); }
    Device at(int ordinal, Error *error = nullptr) const {
        return device(detail::succeeded(visdev_index(get(), ordinal), error) ? ordinal : VISDEV_NONE);
    }
    Device operator[](int ordinal) const { return at(ordinal); }

    // Whose view this is. There is none if the node has no sign of a GPU.
    std::optional<std::string> runtime() const { return detail::text(visdev_runtime(get())); }
    // "kernel" for a prediction, or "runtime" if the real runtime was asked.
    std::string source() const { return list_ ? visdev_source(get()) : ""; }
    Certainty certainty() const { return list_ ? static_cast<Certainty>(visdev_certainty(get())) : Certainty::unknown; }
    Startup startup() const { return list_ ? static_cast<Startup>(visdev_startup(get())) : Startup::fails; }
    // The most severe come first.
    std::vector<Note> notes() const { return detail::notes(list_, visdev_list_note); }
    // The text of `visdev explain`.
    std::string explain(Error *error = nullptr) const {
        return detail::written([&](char *text, std::size_t room) { return visdev_explain(get(), text, room); }, error);
    }

    // The one device that `selector` names, as for visdev_find().
    Device find(const std::string &selector, Error *error = nullptr) const {
        const int ordinal = detail::is_c_string(selector, error) ? visdev_find(get(), selector.c_str()) : VISDEV_NONE;
        return device(detail::succeeded(ordinal, error) ? ordinal : VISDEV_NONE);
    }

    // The process grid and the order of the devices, as in ",topo=1x1x2x2,order=3:1:0.1".
    std::string topology_string(const std::vector<int> &grid, Error *error = nullptr) const {
        return detail::topology_string(visdev_topology_string, get(), grid, error);
    }
    // QUDA's own string, byte for byte, as in ",topo=1122,order=102".
    std::string quda_topology_string(const std::vector<int> &grid, Error *error = nullptr) const {
        return detail::topology_string(visdev_quda_topology_string, get(), grid, error);
    }

    // Chooses this rank's devices.
    Pick pick(const Options &options = {}, Error *error = nullptr) const {
        const detail::OwnedOptions given = detail::convert(options, error);
        const auto open = [&](visdev_pick **out) { return visdev_pick_open(get(), given.get(), out); };
        return detail::Access::make<Pick>(list_, given ? detail::made(open, visdev_pick_close, error) : nullptr);
    }
    // A preview of what each of `ranks` ranks would get if all saw this list.
    Plan plan(int ranks, const Options &options = {}, Error *error = nullptr) const {
        const detail::OwnedOptions given = detail::convert(options, error);
        const auto open = [&](visdev_plan **out) { return visdev_plan_open(get(), given.get(), ranks, out); };
        return detail::Access::make<Plan>(list_, given ? detail::made(open, visdev_plan_close, error) : nullptr);
    }
    // The variables that `visdev run --bind HOW` sets for a pick from this list.
    Change bind(const Pick &pick, const std::string &how = "only", Error *error = nullptr) const {
        const auto make = [&](visdev_change **out) { return visdev_bind(get(), pick.get(), how.c_str(), out); };
        const bool is_valid = detail::is_c_string(how, error);
        return detail::Access::make<Change>(is_valid ? detail::made(make, visdev_change_free, error) : nullptr);
    }
    // The variables that `visdev run --nic` adds.
    Change bind_nic(const Pick &pick, Error *error = nullptr) const {
        const auto make = [&](visdev_change **out) { return visdev_bind_nic(get(), pick.get(), out); };
        return detail::Access::make<Change>(detail::made(make, visdev_change_free, error));
    }

    // For the functions of visdev.h. It is null after a failure.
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

// The visible GPUs. A node with no GPU, or a malformed mask, is no failure: look at the certainty and the notes.
inline List visible(const Options &options = {}, Error *error = nullptr) {
    const detail::OwnedOptions given = detail::convert(options, error);
    const auto open = [&](visdev_list **out) { return visdev_open(given.get(), out); };
    return detail::Access::make<List>(given ? detail::made(open, visdev_close, error) : nullptr);
}

} // inline namespace
} // namespace visdev

#endif // VISDEV_HPP
