//! Tests that the Rust API keeps its signatures, and that its types have the traits that Rust programmers expect.

use std::collections::HashSet;

use visdev::{Device, PickOptions, Selector};

use crate::support::{Finish, Node, command};

#[test]
fn a_list_can_be_cloned_and_consumed_and_its_devices_hashed_and_shown() {
    let node = Node::amd(4).with_nics(2);
    let list = node.list("ROCR=3,1");
    let copy = list.clone();
    let devices: HashSet<Device> = list.into_iter().chain(copy.clone()).collect();
    assert_eq!(devices.len(), 2);
    assert_eq!(copy.locality().unwrap().nic(0).unwrap().name(), "mlx5_1");
    assert_eq!(format!("{:>56}", copy[0]), "  ordinal 0: AMD Instinct MI250X, index 3 (0000:13:00.0)");
}

#[test]
fn an_ordinal_is_a_selector() {
    let list = Node::amd(4).list("ROCR=3,1");
    assert_eq!(list.find(&1.into()).unwrap().index(), Some(1));
    list.find(&Selector::from(usize::MAX)).expect_err("no device has this ordinal");
    assert_eq!(list.pick(&PickOptions::new().devices([1, 0].map(Selector::from))).unwrap().device().ordinal(), 1);
}

#[test]
fn a_change_can_be_applied_to_a_command() {
    let change = Node::amd(4).list("HIP=3,1").narrow(&[1]).unwrap();
    let environment = change.apply(&mut command("env", "HIP=3,1")).finish().ok();
    assert_contains!(environment, "ROCR_VISIBLE_DEVICES=1\n");
    assert_not_contains!(environment, "HIP_");
}

/// Compiles only while each public Rust item keeps its signature and its traits.
#[test]
fn the_rust_api_keeps_its_shape() {
    use std::fmt::{Debug, Display};
    use std::panic::{RefUnwindSafe, UnwindSafe};
    use std::{hash::Hash, path::PathBuf, str::FromStr, time::Duration};
    use visdev::*;

    type Measure = fn(&Locality, usize, usize) -> Option<Distance>;
    macro_rules! signatures { ($($item:expr => $type:ty,)+) => { $(let _: $type = $item;)+ }; }
    signatures! {
        visible => fn() -> Result<List>, affinity => fn() -> Option<String>, keys_collide => fn(&str, &str) -> bool,
        Query::new => fn() -> Query, Query::runtime => fn(Query, Runtime) -> Query, Query::root => fn(Query, PathBuf) -> Query,
        Query::node => fn(Query, NodeFile) -> Query, Query::probe => fn(Query, Probe) -> Query,
        Query::probe_timeout => fn(Query, Duration) -> Query, Query::env => fn(Query, Vec<(String, String)>) -> Query,
        Query::nic_filter => fn(Query, String) -> Query, Query::run => fn(&Query) -> Result<List>,
        Query::run_all => fn(&Query) -> Result<Vec<List>>, Query::capture => fn(&Query) -> Result<NodeFile>,
        NodeFile::open => fn(PathBuf) -> Result<NodeFile>, NodeFile::from_json => fn(&[u8]) -> Result<NodeFile>, NodeFile::to_json => fn(&NodeFile) -> String,
        List::runtime => fn(&List) -> Option<Runtime>, List::source => fn(&List) -> Source, List::certainty => fn(&List) -> Certainty,
        List::startup => fn(&List) -> Startup, List::notes => fn(&List) -> &[Note], List::explain => fn(&List) -> Explanation,
        List::find => for<'a> fn(&'a List, &Selector) -> Result<&'a Device>, List::find_index => fn(&List, u32, Option<u32>) -> Result<&Device>,
        List::find_uuid_bytes => for<'a> fn(&'a List, &[u8; 16]) -> Result<&'a Device>, List::normal_form => fn(&List) -> Result<Change>,
        List::narrow => fn(&List, &[usize]) -> Result<Change>, List::narrow_by_uuid => fn(&List, &[usize]) -> Result<Change>,
        List::topology_string => fn(&List, &[u32]) -> Result<String>, List::quda_topology_string => fn(&List, &[u32]) -> Result<String>,
        List::locality => fn(&List) -> Result<&Locality>, List::pick => fn(&List, &PickOptions) -> Result<Pick>,
        List::bind => fn(&List, &Pick, Bind) -> Result<Change>, List::bind_nic => fn(&List, &Pick) -> Result<Change>,
        Device::ordinal => fn(&Device) -> usize, Device::vendor => fn(&Device) -> Option<Vendor>, Device::tiles => fn(&Device) -> &[u32],
        Device::uuid_bytes => fn(&Device) -> Option<&[u8; 16]>, [Device::index, Device::part, Device::numa] => [fn(&Device) -> Option<u32>; 3],
        [Device::key, Device::pci, Device::uuid, Device::name, Device::cpus] => [fn(&Device) -> Option<&str>; 5],
        Note::code => fn(&Note) -> &'static str, Note::severity => fn(&Note) -> Severity, Note::message => fn(&Note) -> &str,
        Note::variable => fn(&Note) -> Option<&str>, Note::fix => fn(&Note) -> Option<&Change>,
        Change::script => fn(&Change, Shell) -> String, Change::notes => fn(&Change) -> &[Note], Change::then => fn(Change, Change) -> Change,
        |change| change.set().collect() => fn(&Change) -> Vec<(&str, &str)>, |change| change.unset().collect() => fn(&Change) -> Vec<&str>,
        Explanation::color => fn(Explanation<'static>, bool) -> Explanation<'static>,
        Selector::parse_list => fn(&str) -> Result<Vec<Selector>>, Error::kind => fn(&Error) -> ErrorKind,
        PickOptions::new => fn() -> PickOptions, PickOptions::policy => fn(PickOptions, Policy) -> PickOptions,
        PickOptions::devices => fn(PickOptions, Vec<Selector>) -> PickOptions, PickOptions::share => fn(PickOptions, bool) -> PickOptions,
        [PickOptions::local_rank, PickOptions::local_size] => [fn(PickOptions, u32) -> PickOptions; 2], PickOptions::cpus => fn(PickOptions, String) -> PickOptions,
        Pick::device => fn(&Pick) -> &Device, Pick::host => fn(&Pick) -> &str, Pick::launcher => fn(&Pick) -> Option<Launcher>,
        Pick::local_rank => fn(&Pick) -> u32, [Pick::local_size, Pick::rank, Pick::size] => [fn(&Pick) -> Option<u32>; 3],
        Pick::node_devices => fn(&Pick) -> usize, Pick::notes => fn(&Pick) -> &[Note],
        Query::layer => fn(Query, Runtime) -> Query, List::offer => fn(&List, &PickOptions) -> Result<String>,
        List::plan => fn(&List, u32, &PickOptions) -> Result<Plan>, Plan::picks => fn(&Plan) -> &[Pick], Plan::notes => fn(&Plan) -> &[Note],
        |plan, rank| plan.nics(rank).collect() => fn(&Plan, usize) -> Vec<&str>,
        PickOptions::devices_per_rank => fn(PickOptions, u32) -> PickOptions, PickOptions::bind => fn(PickOptions, Bind) -> PickOptions,
        PickOptions::offers => fn(PickOptions, Vec<String>) -> PickOptions, Pick::devices => fn(&Pick) -> &[Device], Pick::memory => fn(&Pick) -> &[u32],
        PickOptions::cores_per_rank => fn(PickOptions, u32) -> PickOptions, [PickOptions::no_smt, PickOptions::hbm] => [fn(PickOptions, bool) -> PickOptions; 2],
        [Pick::cpus, Pick::affinity, Pick::boot] => [fn(&Pick) -> Option<&str>; 3],
        Locality::nics => fn(&Locality) -> &[Nic], Locality::nearest => fn(&Locality, usize) -> &[usize], Locality::notes => fn(&Locality) -> &[Note],
        Locality::certainty => fn(&Locality) -> Certainty, Locality::nic => fn(&Locality, usize) -> Option<&Nic>,
        [Locality::distance, Locality::device_distance, Locality::nic_distance] => [Measure; 3],
        List::links => fn(&List, usize) -> Option<&[Link]>, Link::peer => fn(&Link) -> usize, Link::kind => fn(&Link) -> LinkKind,
        Link::count => fn(&Link) -> Option<u32>, Link::is_switched => fn(&Link) -> bool, Device::is_integrated => fn(&Device) -> bool,
        Device::device_node => fn(&Device) -> Option<&str>, Device::nvml_index => fn(&Device) -> Option<u32>,
        Pick::job => fn(&Pick) -> Option<&str>, Pick::is_far => fn(&Pick) -> bool, Selector::from => fn(usize) -> Selector,
        Change::apply => for<'a> fn(&Change, &'a mut std::process::Command) -> &'a mut std::process::Command,
        Pick::ordinal => fn(&Pick) -> Option<usize>, Pick::sharers => fn(&Pick) -> Option<usize>, Device::is_hidden => fn(&Device) -> bool,
        Plan::find => fn(&Plan, u32) -> Option<&Pick>, Plan::link => fn(&Plan, usize, usize) -> Option<Connection>,
        Plan::topology_string => fn(&Plan, &[u32]) -> Result<String>, PickOptions::comm_rank => fn(PickOptions, u32) -> PickOptions,
        Nic::name => fn(&Nic) -> &str, Nic::pci => fn(&Nic) -> Option<&str>, [Nic::is_active, Nic::is_accessible, Nic::is_fit] => [fn(&Nic) -> bool; 3],
    }
    fn shareable<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + Debug>() {}
    shareable::<(List, Query, NodeFile, Pick, Plan, PickOptions, Locality, Change, Selector, Error)>();

    fn words<T: Copy + Eq + Hash + Debug + Display + FromStr<Err = Error>>(variants: &[T], names: &str) {
        assert_eq!(names.split(' ').map(|name| name.parse().unwrap()).collect::<Vec<T>>(), variants);
        assert_eq!(Vec::from_iter(variants.iter().map(T::to_string)), Vec::from_iter(names.split(' ')));
    }
    words(
        &[
            Runtime::Auto,
            Runtime::Cuda,
            Runtime::Hip,
            Runtime::Rocr,
            Runtime::LevelZero,
            Runtime::OpenCl,
            Runtime::Sycl,
        ],
        "auto cuda hip rocr level-zero opencl sycl",
    );
    words(&[Vendor::Nvidia, Vendor::Amd, Vendor::Intel], "nvidia amd intel");
    words(&[Probe::Auto, Probe::Always, Probe::Never, Probe::InProcess], "auto always never in-process");
    words(&[Source::Kernel, Source::Runtime, Source::File], "kernel runtime file");
    words(&[Certainty::Exact, Certainty::Assumed, Certainty::Unknown], "exact assumed unknown");
    words(&[LinkKind::NvLink, LinkKind::Xgmi], "nvlink xgmi");
    words(&[Startup::Ok, Startup::Fails], "ok fails");
    words(&[Severity::Info, Severity::Warning, Severity::Error], "info warning error");
    words(
        &[Policy::RoundRobin, Policy::Block, Policy::Closest, Policy::Kokkos, Policy::Spread],
        "round-robin block closest kokkos spread",
    );
    words(&[Bind::Only, Bind::None, Bind::First, Bind::Rank], "only none first rank");
    words(&[Shell::Sh, Shell::Csh, Shell::Fish], "sh csh fish");
    words(&[Distance::Pix, Distance::Pxb, Distance::Phb, Distance::Node, Distance::Sys], "PIX PXB PHB NODE SYS");
    use Launcher::*;
    words(
        &[Torchrun, OpenMpi, Mvapich2, Hydra, Jsrun, Pals, CrayPmi, Flux, Slurm, DeepSpeed, Mvapich],
        "torchrun open-mpi mvapich2 hydra jsrun pals cray-pmi flux slurm deepspeed mvapich",
    );
    use ErrorKind::*;
    let _ = [Argument, Input, UnknownList, NotFound, Ambiguous, Refused, Unsupported];
}
