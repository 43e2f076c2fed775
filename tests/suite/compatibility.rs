//! The promise that programs keep working: every line of tests/data/interface.txt must stay true, and so must the Rust
//! API. tests/system/interface does the same for C, C++ and Fortran.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Finish, Node, PROGRAM, library_folder, standin_cuda, visdev};

const PROMISED: &str = include_str!("../data/interface.txt");

/// Each field's path and type. Those of `set`, `distance`, `env`, `replies` and `files` are data, not names.
fn fields(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Null => return,
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(items) => {
            items.iter().for_each(|item| fields(&format!("{path}[]"), item, lines));
            "array"
        }
        Value::Object(entries) => {
            let is_data =
                [".set", ".distance", "capture.env", ".replies", ".files"].iter().any(|end| path.ends_with(end));
            entries
                .iter()
                .for_each(|(name, item)| fields(&format!("{path}.{}", if is_data { "*" } else { name }), item, lines));
            "object"
        }
    };
    lines.insert(format!("json {path} {kind}"));
}

fn json(lines: &mut BTreeSet<String>) {
    let mut add = |name: &str, out: String| fields(name, &serde_json::from_str(&out).unwrap(), lines);
    let rank = "MPI_LOCALRANKID=0|MPI_LOCALNRANKS=2|PMI_RANK=0|PMI_SIZE=9|PBS_JOBID=7";
    let nodes = [
        (Node::intel(2, 2).with_nics(1), "HIERARCHY=COMPOSITE|ZE=0,1.1,1-1|HIP=0"),
        (Node::partitioned_amd(), "ROCR=1,0"),
        (Node::intel(1, 2), "ZE=1"),
    ];
    for (node, env) in nodes {
        for arguments in [
            "list", "explain", "env --uuid", "topo", "string --grid 1", "pick --meet never", "plan --ranks 1",
            "capture",
        ] {
            let out = node.visdev(&format!("{arguments} --json"), &format!("{env}|{rank}")).finish().out;
            if arguments.starts_with("pick") {
                let other = out.replace("\"local_rank\":0", "\"local_rank\":1");
                add("check", visdev("check --json", "").feed(format!("{out}{other}{}", &out[..40]).as_bytes()).out);
            }
            add(arguments.split(' ').next().unwrap(), out);
        }
    }
    let linked = Node::amd(4).with_a_link();
    add("topo", linked.visdev("topo --json", "").finish().out);
    linked
        .make("proc/7/fd")
        .write("proc/7/status", "Uid:\t0")
        .write("proc/7/cgroup", "0::/job_1")
        .write("sys/class/kfd/kfd/proc/7/vram_1037", 1);
    std::fs::write(linked.path("proc/7/environ"), "HOME=/").unwrap();
    std::os::unix::fs::symlink("/dev/dri/renderD128", linked.path("proc/7/fd/3")).unwrap();
    let ps = format!("'{PROGRAM}' ps --json; :");
    add("ps", linked.visdev("run -- sh -c", "").arg(ps).finish().out);
    let status = format!(
        "'{PROGRAM}' run --wait -- true & until '{PROGRAM}' status | grep -q queue; do :; done; '{PROGRAM}' status --json"
    );
    add(
        "status",
        Node::nvidia(1).visdev("run -- sh -c", "").arg(format!("unset VISDEV_CLAIM; {status}; kill $!")).finish().out,
    );
    for command in ["list", "explain", "topo", "pick", "plan --ranks 1"] {
        add(command.split(' ').next().unwrap(), Node::nvidia(1).visdev(&format!("{command} --json"), "").finish().out);
    }
    let node = Node::amd(2);
    node.write("proc/sys/kernel/random/boot_id", "1");
    add("pick", node.visdev("pick --json --devices-per-rank 2", "").finish().out);
    node.write(&format!("{}/local_cpulist", Node::card(0)), "0").write("sys/devices/system/cpu/online", "0-599");
    let far: Vec<String> = (1..600).step_by(2).map(|cpu| cpu.to_string()).collect();
    add("pick", node.visdev(&format!("pick --json --cpus {}", far.join(",")), "").finish().out);
    let pick = Node::nvidia(1).visdev("pick --json", "").finish().out;
    let twins = format!("{pick}{}", pick.replace("\"host\":\"", "\"host\":\"other"));
    add("check", visdev("check --json", "").feed(twins.as_bytes()).out);
    add(
        "verify",
        Node::nvidia(1)
            .visdev("verify --json", &format!("{}|STANDIN_GPUS=a0@0000:10:00.0", standin_cuda(false)))
            .finish()
            .out,
    );
}

#[test]
fn every_promised_name_is_there_and_every_name_is_promised() {
    let mut lines = BTreeSet::new();
    json(&mut lines);
    // A test of the layout ties this page to the library's codes.
    let codes =
        include_str!("../../docs/notes.md").lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    lines.extend(codes.map(|code| format!("note {code}")));

    // The flags have a test beside their definition.
    let names = PROMISED.lines().filter(|line| !line.starts_with('#')).map(|line| line.split_once(' ').unwrap().1);
    let promised: BTreeSet<&str> = names.filter(|name| !name.starts_with("flag ")).collect();
    let broken: Vec<_> = promised.iter().filter(|line| !lines.contains(**line)).collect();
    assert!(broken.is_empty(), "released names have gone or changed: {broken:#?}");
    let new: Vec<_> = lines
        .iter()
        .filter(|line| !promised.contains(line.as_str()))
        .map(|line| format!("{} {line}", env!("CARGO_PKG_VERSION")))
        .collect();
    assert!(new.is_empty(), "add these lines to tests/data/interface.txt:\n{}", new.join("\n"));
}

#[test]
fn the_library_exports_exactly_the_symbols_of_its_version_script() {
    let listing = std::process::Command::new("nm")
        .args(["-D", "--defined-only"])
        .arg(library_folder().join("libvisdev.so"))
        .finish()
        .ok();
    let exported: BTreeSet<&str> = listing.lines().filter_map(|line| line.split(' ').nth(2)).collect();
    assert_eq!(
        exported,
        include_str!("../../packaging/exports.map")
            .split([' ', ';'])
            .filter(|word| word.starts_with("visdev_"))
            .collect()
    );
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
        assert!(variants.iter().map(T::to_string).eq(names.split(' ')));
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
