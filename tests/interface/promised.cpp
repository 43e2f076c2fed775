// Compiles only while the C++ headers have every released name.
#include <visdev_mpi.hpp>

using visdev::mpi_pick;
using visdev::mpi_plan;
using visdev::mpi_quda_topology_string;
using visdev::mpi_topology_string;
using visdev::visible;

static_assert(static_cast<int>(visdev::Certainty::assumed) == VISDEV_ASSUMED);
static_assert(static_cast<int>(visdev::Certainty::exact) == VISDEV_EXACT);
static_assert(static_cast<int>(visdev::Certainty::unknown) == VISDEV_UNKNOWN);
static_assert(static_cast<int>(visdev::Severity::error) == VISDEV_SEVERITY_ERROR);
static_assert(static_cast<int>(visdev::Severity::info) == VISDEV_SEVERITY_INFO);
static_assert(static_cast<int>(visdev::Severity::warning) == VISDEV_SEVERITY_WARNING);
static_assert(static_cast<int>(visdev::Startup::fails) == VISDEV_STARTUP_FAILS);
static_assert(static_cast<int>(visdev::Startup::ok) == VISDEV_STARTUP_OK);

// A using-declaration names a member whatever its overloads are.
struct PromisedChange : visdev::Change {
    using Change::get;
    using Change::notes;
    using Change::variables;
};
struct PromisedDevice : visdev::Device {
    using Device::cpus;
    using Device::device_node;
    using Device::index;
    using Device::integrated;
    using Device::key;
    using Device::links;
    using Device::name;
    using Device::numa;
    using Device::nvml_index;
    using Device::ordinal;
    using Device::part;
    using Device::pci;
    using Device::tiles;
    using Device::uuid;
    using Device::vendor;
};
struct PromisedError : visdev::Error {
    using Error::operator bool;
    using Error::status;
};
struct PromisedLink : visdev::Link {
    using Link::count;
    using Link::kind;
    using Link::peer;
    using Link::switched;
};
struct PromisedList : visdev::List {
    using List::at;
    using List::begin;
    using List::bind;
    using List::bind_nic;
    using List::certainty;
    using List::empty;
    using List::end;
    using List::explain;
    using List::find;
    using List::get;
    using List::notes;
    using List::operator[];
    using List::pick;
    using List::plan;
    using List::quda_topology_string;
    using List::runtime;
    using List::size;
    using List::source;
    using List::startup;
    using List::topology_string;
};
struct PromisedNote : visdev::Note {
    using Note::code;
    using Note::fix;
    using Note::message;
    using Note::severity;
    using Note::variable;
};
struct PromisedOptions : visdev::Options {
    using Options::env;
    using Options::values;
};
struct PromisedPick : visdev::Pick {
    using Pick::cpus;
    using Pick::device;
    using Pick::devices;
    using Pick::get;
    using Pick::launcher;
    using Pick::local_rank;
    using Pick::local_size;
    using Pick::memory;
    using Pick::notes;
    using Pick::ordinal;
    using Pick::rank;
    using Pick::sharers;
    using Pick::size;
};
struct PromisedPlan : visdev::Plan {
    using Plan::find;
    using Plan::get;
    using Plan::link;
    using Plan::list;
    using Plan::topology_string;
    using Plan::nics;
    using Plan::notes;
    using Plan::picks;
};
