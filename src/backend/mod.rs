//! The back ends, one for each vendor. A back end knows which kernel files describe the vendor's GPUs, how the vendor's
//! runtimes apply their masks, and how to ask those runtimes for their devices.
//!
//! Start with `table.rs`, which defines the [`Backend`] table. Each vendor's `mod.rs` fills in one such table, and
//! `registry.rs` finds the table for a vendor, a runtime or a variable.

mod amd;
mod intel;
mod nvidia;
mod opencl;
mod registry;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod start_up;
mod table;
pub(crate) mod variables;

pub(crate) use amd::{KFD_NODES, LAYERS, check_layer, parse_layer};
pub(crate) use intel::sycl;
pub(crate) use nvidia::{ask_nvml, links as nvlinks, may_support_mig};
pub(crate) use registry::{ALL, for_runtime, for_vendor, main_runtime, predict, probe, vendors};
pub(crate) use table::{Backend, Context, DriverState, LinksByDevice, Mask, Revision};
