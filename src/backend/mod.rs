//! The back ends, one for each vendor. A back end knows which kernel files describe the vendor's GPUs, how the vendor's
//! runtimes apply their masks, and how to ask those runtimes for their devices.
//!
//! | File | Job |
//! |---|---|
//! | `table.rs` | defines the [`Backend`] table, through which the rest of visdev reaches a vendor. Start here. |
//! | `nvidia/`, `amd/`, `intel/` | each fill in one table. Each `mod.rs` explains how that vendor numbers its GPUs. |
//! | `opencl.rs` | fills in the table for OpenCL, which can only be probed |
//! | `registry.rs` | lists the tables, and finds the one for a vendor or a runtime |
//! | `variables.rs` | answers questions about the environment variables of all the back ends together |

mod amd;
mod intel;
mod nvidia;
mod opencl;
mod registry;
mod table;
pub(crate) mod variables;

pub(crate) use amd::{KFD_NODES, LAYERS, check_layer, parse_layer};
pub(crate) use intel::sycl;
pub(crate) use nvidia::{ask_nvml, may_support_mig, nvlinks};
pub(crate) use registry::{ALL, for_runtime, for_vendor, main_runtime, predict, probe, vendors};
pub(crate) use table::{Backend, Context, DriverState, LinksByDevice, Mask, Revision};
