//! The stable code of each kind of note. `docs/notes.md` gives their causes and cures.

macro_rules! codes {
    ($($variant:ident = $code:literal,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Code { $($variant,)+ }

        impl Code {
            #[cfg(test)]
            const ALL: &[&str] = &[$($code,)+];

            pub(crate) fn with_nul(self) -> &'static str {
                match self { $(Self::$variant => concat!($code, "\0"),)+ }
            }
        }
    };
}

codes! {
    // The node
    NoGpu = "no-gpu",
    OtherVendor = "other-vendor",
    Replay = "replay",
    LimitedAccess = "limited-access",
    PermissionDenied = "permission-denied",
    MissingDeviceNode = "missing-device-node",
    BadKernelFile = "bad-kernel-file",
    NoKernelFiles = "no-kernel-files",
    MigEnabled = "mig-enabled",
    MpsDaemon = "mps-daemon",
    UuidUnread = "uuid-unread",
    UnknownProduct = "unknown-product",
    DriverOverride = "driver-override",
    // Order and assumptions
    OrderAssumed = "order-assumed",
    OrderUnknown = "order-unknown",
    OrderIgnored = "order-ignored",
    GroupedByFamily = "grouped-by-family",
    HierarchyAssumed = "hierarchy-assumed",
    GrammarAssumed = "grammar-assumed",
    VersionDependent = "version-dependent",
    // Masks
    RuntimeCrash = "runtime-crash",
    DoubleFilter = "double-filter",
    HostNumbers = "host-numbers",
    OutOfRange = "out-of-range",
    MaskRange = "mask-range",
    MaskSyntax = "mask-syntax",
    MaskIgnored = "mask-ignored",
    EntriesDropped = "entries-dropped",
    RepeatedDevice = "repeated-device",
    ForeignIdentifier = "foreign-identifier",
    UnknownDevice = "unknown-device",
    AmbiguousUuid = "ambiguous-uuid",
    MixedKinds = "mixed-kinds",
    TileUnderFlat = "tile-under-flat",
    // Variables
    MisspeltVariable = "misspelt-variable",
    ShadowedVariable = "shadowed-variable",
    IgnoredVariable = "ignored-variable",
    BadValue = "bad-value",
    FiltersAgain = "filters-again",
    UuidNotUsed = "uuid-not-used",
    // The probe
    Probed = "probed",
    NoHelper = "no-helper",
    NoRuntime = "no-runtime",
    ProbeFailed = "probe-failed",
    ProbeUnsafe = "probe-unsafe",
    RuntimeFailed = "runtime-failed",
    OtherDevices = "other-devices",
    // Placement
    NoLauncher = "no-launcher",
    LaunchersDisagree = "launchers-disagree",
    MayShare = "may-share",
    NoNearGpu = "no-near-gpu",
    FlatTopology = "flat-topology",
    NicDown = "nic-down",
    NoNic = "no-nic",
    KeptVariable = "kept-variable",
}

#[cfg(test)]
mod tests {
    use super::Code;

    #[test]
    fn the_manual_lists_every_code_with_a_cause_and_a_cure() {
        let rows = include_str!("../../docs/notes.md").lines().filter_map(|line| line.strip_prefix("| `"));
        let mut documented = Vec::new();
        for row in rows {
            let cells: Vec<_> = row.split(" | ").collect();
            assert!(cells.len() == 4 && cells.iter().all(|cell| cell.len() > 3), "{row}");
            documented.push(cells[0].trim_end_matches('`'));
        }
        assert_eq!(documented, Code::ALL);
    }
}
