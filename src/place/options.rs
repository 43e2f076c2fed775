//! The options of a pick.

use crate::model::{CpuSet, Error, Result, Selector, words};
use crate::text::quoted;

words! {
    /// How a rank's device is chosen.
    #[derive(Default)]
    Policy, "policy" {
        /// Local rank modulo the number of devices.
        #[default]
        RoundRobin = "round-robin",
        /// Neighbouring ranks share a device. Needs the local size.
        Block = "block",
        /// The device nearest to the rank's CPUs.
        Closest = "closest",
        /// The device that Kokkos would choose from its `KOKKOS_` variables.
        Kokkos = "kokkos",
    }
}

/// How [`List::pick`](crate::List::pick) chooses.
#[derive(Clone, Debug, Default)]
pub struct PickOptions {
    pub(crate) policy: Policy,
    pub(super) devices: Option<Vec<Selector>>,
    pub(super) share: bool,
    pub(super) local_rank: Option<u32>,
    pub(super) local_size: Option<u32>,
    pub(super) cpus: Option<String>,
}

impl PickOptions {
    /// Round robin over all visible devices, by the launcher's local rank, refusing to share.
    pub fn new() -> Self {
        Self::default()
    }

    /// The rule for choosing.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Chooses among these visible devices, in this order: an explicit map, or a single device.
    #[must_use]
    pub fn devices(self, selectors: impl IntoIterator<Item = Selector>) -> Self {
        Self { devices: Some(selectors.into_iter().collect()), ..self }
    }

    /// Lets ranks share a device.
    #[must_use]
    pub fn share(self, share: bool) -> Self {
        Self { share, ..self }
    }

    /// This rank's number on its node, in place of the launcher's. The launcher's local size is then not used either.
    #[must_use]
    pub fn local_rank(self, rank: u32) -> Self {
        Self { local_rank: Some(rank), ..self }
    }

    /// The number of ranks on this node, in place of the launcher's.
    #[must_use]
    pub fn local_size(self, size: u32) -> Self {
        Self { local_size: Some(size), ..self }
    }

    /// The CPUs for [`Policy::Closest`], as in `0-7,64-71`, in place of the calling thread's affinity.
    ///
    /// Give every local rank's, in order and parted by `;`, and the ranks are placed together, without collisions.
    #[must_use]
    pub fn cpus(self, cpus: impl Into<String>) -> Self {
        Self { cpus: Some(cpus.into()), ..self }
    }
}

/// Reads the value of [`PickOptions::cpus`].
pub(crate) fn parse_cpus(text: &str) -> Result<Vec<CpuSet>> {
    let one = |list: &str| match CpuSet::parse(list.trim()) {
        Some(cpus) if !cpus.is_empty() => Ok(cpus),
        _ => Err(Error::argument(format!(
            "{} is no list of CPUs such as 0-7,64-71 (the highest is 65535)",
            quoted(list)
        ))),
    };
    text.split(';').map(one).collect()
}

/// Reads a local rank or a local size, for a flag and C alike.
///
/// # Errors
/// [`Argument`](crate::ErrorKind::Argument) unless it fits in a C int and is not negative.
#[cfg(any(feature = "capi", feature = "cli"))]
pub fn parse_count(text: &str) -> Result<u32> {
    let count = text.trim().parse::<i32>().ok().and_then(|count| count.try_into().ok());
    count.ok_or_else(|| Error::argument(format!("{} is not a whole number from 0 up", quoted(text))))
}
