//! What a list says about itself: where it came from, how far it can be trusted, and whether its runtime starts.

use super::word::named_enum;

named_enum! {
    /// Where a list came from.
    Source, "source" {
        /// Predicted from the kernel's files.
        Kernel = "kernel",
        /// Reported by the real runtime.
        Runtime = "runtime",
        /// Replayed from a node file or an example.
        File = "file",
    }
}

named_enum! {
    /// How far a list can be trusted.
    Certainty, "certainty" {
        /// Documented, recorded from the runtime, or probed.
        Exact = "exact",
        /// Rests on something that nobody promises. A note says what.
        Assumed = "assumed",
        /// Not settled. The devices are a best guess, and look-ups and picks fail.
        Unknown = "unknown",
    }
}

named_enum! {
    /// Whether the runtime will start.
    Startup, "start-up" {
        /// It starts, though it may find no device.
        Ok = "ok",
        /// Its start-up aborts or breaks. The list is empty and an error note says why.
        Fails = "fails",
    }
}

impl Certainty {
    pub(crate) fn weakest(self, other: Self) -> Self {
        if self == Self::Exact || other == Self::Unknown { other } else { self }
    }
}
