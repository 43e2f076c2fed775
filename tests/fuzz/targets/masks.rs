//! The four mask grammars, people's spellings, and the variables of launchers, Kokkos and SYCL.
//! An input is variables parted by NULs, each starting with a byte that chooses its name.
#![no_main]

mod exercise;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use visdev::{Change, Device, NodeFile, Query, Runtime, Severity};

static NODES: LazyLock<[NodeFile; 3]> =
    LazyLock::new(|| ["nvidia", "amd", "intel"].map(|name| NodeFile::open(format!("example:{name}")).unwrap()));
const NAMES: &str = "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK CUDA_DEVICE_ORDER \
    ZE_FLAT_DEVICE_HIERARCHY NEO_ZE_AFFINITY_MASK ROCM_VISIBLE_DEVICES ZE_ENABLE_PCI_ID_DEVICE_ORDER ZEX_NUMBER_OF_CCS \
    HSA_OVERRIDE_GFX_VERSION ONEAPI_DEVICE_SELECTOR KOKKOS_VISIBLE_DEVICES KOKKOS_DEVICE_ID SLURM_LOCALID SLURM_GTIDS \
    SLURM_NODEID SLURM_STEP_TASKS_PER_NODE UR_LOADER_PRELOAD_FILTER SYCL_DEVICE_FILTER";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&node, data)) = data.split_first() else { return };
    let names: Vec<&str> = NAMES.split(' ').collect();
    let variables = data.split(|&byte| byte == 0).filter_map(<[u8]>::split_first);
    let env: Vec<(&str, &OsStr)> =
        variables.map(|(&name, value)| (names[usize::from(name) % names.len()], OsStr::from_bytes(value))).collect();
    let run = |env: &[(&str, &OsStr)]| {
        let (file, runtime) = match usize::from(node) % 4 {
            3 => (&NODES[2], Runtime::Sycl),
            other => (&NODES[other], Runtime::Auto),
        };
        Query::new().node(file.clone()).runtime(runtime).env(env.iter().copied()).run().unwrap()
    };
    let list = run(&env);
    exercise::exercise(&list);

    let quiet_after = |change: &Change| {
        let kept = env.iter().copied().filter(|(name, _)| change.unset().all(|gone| gone != *name));
        let after = run(&kept.chain(change.set().map(|(name, value)| (name, value.as_ref()))).collect::<Vec<_>>());
        assert!(
            after.notes().iter().all(|note| note.severity() == Severity::Info),
            "{change} leaves {:?}",
            after.notes()
        );
        after
    };
    if let Some(fix) = list.notes().iter().find_map(|note| note.fix()) {
        quiet_after(fix);
    }
    if let Ok(form) = list.normal_form() {
        assert!(quiet_after(&form).iter().map(Device::key).eq(list.iter().map(Device::key)), "{form}");
    }
});
