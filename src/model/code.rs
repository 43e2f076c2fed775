//! The stable code of each kind of note, such as `mask-range`.
//!
//! `docs/notes.md` gives the cause and the fix for each code. To add a code, add a constant here, a row there and a
//! line in `tests/data/interface.txt`. The test in `tests/suite/layout.rs` finds the codes by searching this file's
//! text, so write each constant in the same form as the others.

use std::ffi::CStr;

/// Identifies a kind of note. The text is a C string, so that the C ABI can return it without copying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(&'static CStr);

impl Code {
    // The node
    pub(crate) const NO_GPU: Self = Self(c"no-gpu");
    pub(crate) const OTHER_VENDOR: Self = Self(c"other-vendor");
    pub(crate) const REPLAY: Self = Self(c"replay");
    pub(crate) const LIMITED_ACCESS: Self = Self(c"limited-access");
    pub(crate) const PERMISSION_DENIED: Self = Self(c"permission-denied");
    pub(crate) const MISSING_DEVICE_NODE: Self = Self(c"missing-device-node");
    pub(crate) const BAD_KERNEL_FILE: Self = Self(c"bad-kernel-file");
    pub(crate) const NO_KERNEL_FILES: Self = Self(c"no-kernel-files");
    pub(crate) const UNKNOWN_PRODUCT: Self = Self(c"unknown-product");
    pub(crate) const DRIVER_OVERRIDE: Self = Self(c"driver-override");
    pub(crate) const NO_DRIVER: Self = Self(c"no-driver");
    pub(crate) const OTHER_DRIVER: Self = Self(c"other-driver");
    pub(crate) const OFF_THE_BUS: Self = Self(c"off-the-bus");
    pub(crate) const LINKS_UNKNOWN: Self = Self(c"links-unknown");
    pub(crate) const GPU_MISSING: Self = Self(c"gpu-missing");
    pub(crate) const OTHER_PROCESS: Self = Self(c"other-process");

    // Order and assumptions
    pub(crate) const ORDER_UNKNOWN: Self = Self(c"order-unknown");
    pub(crate) const VERSION_DEPENDENT: Self = Self(c"version-dependent");

    // Masks
    pub(crate) const RUNTIME_CRASH: Self = Self(c"runtime-crash");
    pub(crate) const DOUBLE_FILTER: Self = Self(c"double-filter");
    pub(crate) const HOST_NUMBERS: Self = Self(c"host-numbers");
    pub(crate) const OUT_OF_RANGE: Self = Self(c"out-of-range");
    pub(crate) const MASK_RANGE: Self = Self(c"mask-range");
    pub(crate) const MASK_SYNTAX: Self = Self(c"mask-syntax");
    pub(crate) const MASK_IGNORED: Self = Self(c"mask-ignored");
    pub(crate) const ENTRIES_DROPPED: Self = Self(c"entries-dropped");
    pub(crate) const REPEATED_DEVICE: Self = Self(c"repeated-device");
    pub(crate) const FOREIGN_IDENTIFIER: Self = Self(c"foreign-identifier");
    pub(crate) const UNKNOWN_DEVICE: Self = Self(c"unknown-device");
    pub(crate) const AMBIGUOUS_UUID: Self = Self(c"ambiguous-uuid");
    pub(crate) const MIXED_KINDS: Self = Self(c"mixed-kinds");
    pub(crate) const EMPTY_MASK: Self = Self(c"empty-mask");
    pub(crate) const INTEGRATED_ONLY: Self = Self(c"integrated-only");
    pub(crate) const INTEGRATED_SKIPPED: Self = Self(c"integrated-skipped");
    pub(crate) const INVALID_DEVICE_ORDINAL: Self = Self(c"invalid-device-ordinal");
    pub(crate) const SHARED_MASK: Self = Self(c"shared-mask");
    pub(crate) const NO_DEV_FILES: Self = Self(c"no-dev-files");
    pub(crate) const GRAPHICS_NUMBERING: Self = Self(c"graphics-numbering");
    pub(crate) const FIX_MOVES: Self = Self(c"fix-moves");

    // Variables
    pub(crate) const MISSPELT_VARIABLE: Self = Self(c"misspelt-variable");
    pub(crate) const SHADOWED_VARIABLE: Self = Self(c"shadowed-variable");
    pub(crate) const IGNORED_VARIABLE: Self = Self(c"ignored-variable");
    pub(crate) const BAD_VALUE: Self = Self(c"bad-value");
    pub(crate) const FILTERS_AGAIN: Self = Self(c"filters-again");
    pub(crate) const UUID_NOT_USED: Self = Self(c"uuid-not-used");

    // CUDA
    pub(crate) const MIG_ENABLED: Self = Self(c"mig-enabled");
    pub(crate) const EXCLUSIVE_PROCESS: Self = Self(c"exclusive-process");
    pub(crate) const MPS_DAEMON: Self = Self(c"mps-daemon");
    pub(crate) const MPS_LIMIT: Self = Self(c"mps-limit");
    pub(crate) const UUID_UNREAD: Self = Self(c"uuid-unread");
    pub(crate) const ORDER_ASSUMED: Self = Self(c"order-assumed");
    pub(crate) const MIXED_COHERENCY: Self = Self(c"mixed-coherency");
    pub(crate) const NOT_ALLOTTED: Self = Self(c"not-allotted");

    // Level Zero and SYCL
    pub(crate) const ORDER_IGNORED: Self = Self(c"order-ignored");
    pub(crate) const GROUPED_BY_FAMILY: Self = Self(c"grouped-by-family");
    pub(crate) const HIERARCHY_ASSUMED: Self = Self(c"hierarchy-assumed");
    pub(crate) const TILE_UNDER_FLAT: Self = Self(c"tile-under-flat");

    // The probe
    pub(crate) const PROBED: Self = Self(c"probed");
    pub(crate) const NO_HELPER: Self = Self(c"no-helper");
    pub(crate) const NO_RUNTIME: Self = Self(c"no-runtime");
    pub(crate) const PROBE_FAILED: Self = Self(c"probe-failed");
    pub(crate) const PROBE_UNSAFE: Self = Self(c"probe-unsafe");
    pub(crate) const RUNTIME_FAILED: Self = Self(c"runtime-failed");
    pub(crate) const RUNTIME_STARTED: Self = Self(c"runtime-started");
    pub(crate) const OTHER_DEVICES: Self = Self(c"other-devices");

    // Placement
    pub(crate) const NO_LAUNCHER: Self = Self(c"no-launcher");
    pub(crate) const LAUNCHERS_DISAGREE: Self = Self(c"launchers-disagree");
    pub(crate) const MAY_SHARE: Self = Self(c"may-share");
    pub(crate) const NO_NEAR_GPU: Self = Self(c"no-near-gpu");
    pub(crate) const PEERS_HIDDEN: Self = Self(c"peers-hidden");
    pub(crate) const DEVICES_DROPPED: Self = Self(c"devices-dropped");
    pub(crate) const ONE_OF_SEVERAL: Self = Self(c"one-of-several");
    pub(crate) const UNLIKE_MODELS: Self = Self(c"unlike-models");
    pub(crate) const CORES_UNKNOWN: Self = Self(c"cores-unknown");
    pub(crate) const FEW_CPUS: Self = Self(c"few-cpus");
    pub(crate) const NO_MEETING: Self = Self(c"no-meeting");
    pub(crate) const NO_CLAIMS: Self = Self(c"no-claims");
    pub(crate) const GPU_BUSY: Self = Self(c"gpu-busy");
    pub(crate) const GPU_UNUSABLE: Self = Self(c"gpu-unusable");
    pub(crate) const SPANS_NUMA_NODES: Self = Self(c"spans-numa-nodes");
    pub(crate) const TORCHRUN_BINDING: Self = Self(c"torchrun-binding");
    pub(crate) const NO_AFFINITY: Self = Self(c"no-affinity");
    pub(crate) const FLAT_TOPOLOGY: Self = Self(c"flat-topology");
    pub(crate) const NIC_DOWN: Self = Self(c"nic-down");
    pub(crate) const NIC_DENIED: Self = Self(c"nic-denied");
    pub(crate) const NIC_NAME_INEXACT: Self = Self(c"nic-name-inexact");
    pub(crate) const NO_NIC: Self = Self(c"no-nic");
    pub(crate) const KEPT_VARIABLE: Self = Self(c"kept-variable");

    pub(crate) fn as_c_str(self) -> &'static CStr {
        self.0
    }

    pub(crate) fn as_str(self) -> &'static str {
        self.0.to_str().unwrap_or_default()
    }
}
