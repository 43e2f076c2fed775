//! Which GPUs will CUDA, HIP, ROCr or Level Zero show this process, in which order, and why?
//!
//! visdev reads `CUDA_VISIBLE_DEVICES`, `HIP_VISIBLE_DEVICES`, `ROCR_VISIBLE_DEVICES` and `ZE_AFFINITY_MASK` as each
//! vendor does, and applies them to the GPUs that the kernel's files show. It asks the real runtime, in a child
//! process, only when those files cannot settle the answer.
//!
//! ```
//! let gpus = visdev::visible()?;
//! for gpu in &gpus {
//!     println!("{} {:?} {:?}", gpu.ordinal(), gpu.pci(), gpu.uuid());
//! }
//! for note in gpus.notes() {
//!     eprintln!("{note}");
//! }
//! # Ok::<(), visdev::Error>(())
//! ```
//!
//! Start at [`visible`] or [`Query`]. A [`List`] then gives look-ups, [topology strings](List::topology_string), a
//! [device for each rank](List::pick) and [its NIC](List::locality). Check its [`Certainty`] before trusting it.
//!
//! The library never prints, exits, forks, starts a thread or changes the environment.
//!
//! The child process is the `visdev` program. Where that is not installed, let the runtime start in your own process:
//!
//! ```
//! let gpus = visdev::Query::new().probe(visdev::Probe::InProcess).run()?;
//! # Ok::<(), visdev::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` (default) | the `visdev` program, with `serde` and `topology-file` |
//! | `capi` (default) | the C symbols |
//! | `serde` | `Serialize` for results, `Deserialize` for [`Selector`], and node files |
//! | `topology-file` | NCCL's topology file, for virtual machines |
//! | `header` | the C header, generated for comparison with the committed one |

mod advice;
mod error;
mod explain;
#[cfg(feature = "capi")]
mod ffi;
#[cfg(feature = "serde")]
mod json;
mod kernel;
mod list;
mod machine;
mod mask;
mod model;
mod node_file;
mod place;
mod probe;
mod query;
mod sys;

pub use error::{Error, ErrorKind, Result};
pub use explain::Explanation;
pub use list::List;
pub use model::change::Change;
pub use model::device::Device;
pub use model::note::Note;
pub use model::words::{
    Bind, Certainty, Distance, Launcher, Policy, Probe, Runtime, Severity, Shell, Source, Startup, Vendor,
};
pub use node_file::NodeFile;
pub use place::locality::{Locality, Nic};
pub use place::pick::{Pick, PickOptions, affinity, keys_collide};
pub use place::selector::Selector;
pub use query::{Query, visible};

/// For the `visdev` program alone: answers, and never returns, if `arguments` are those of a probe's child.
#[doc(hidden)]
pub fn __serve_probe(arguments: &[std::ffi::OsString]) {
    probe::serve(arguments);
}
