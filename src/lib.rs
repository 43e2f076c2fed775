//! Which GPUs will CUDA, HIP, ROCr, Level Zero or SYCL show this process, in which order, and why?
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
//! A query can also ask "what if", about another environment or another node:
//!
//! ```
//! use visdev::{NodeFile, PickOptions, Query, Runtime};
//!
//! let gpus = Query::new()
//!     .node(NodeFile::open("example:amd")?)
//!     .runtime(Runtime::Hip)
//!     .env([("ROCR_VISIBLE_DEVICES", "4,5,6,7"), ("HIP_VISIBLE_DEVICES", "3,1"), ("MPI_LOCALRANKID", "1")])
//!     .run()?;
//! assert_eq!(gpus[0].index(), Some(7));
//! assert_eq!(gpus.find(&"index:5".parse()?)?.ordinal(), 1);
//! assert!(gpus.normal_form()?.set().eq([("ROCR_VISIBLE_DEVICES", "7,5")]));
//! assert_eq!(gpus.topology_string(&[1, 1, 2, 2])?, ",topo=1x1x2x2,order=7:5");
//! assert_eq!(gpus.quda_topology_string(&[1, 1, 2, 2])?, ",topo=1122,order=4567");
//!
//! let pick = gpus.pick(&PickOptions::new())?;
//! assert_eq!((pick.device().ordinal(), pick.device().index()), (1, Some(5)));
//! assert_eq!(gpus.locality()?.nic(1).map(|nic| nic.name()), Some("mlx5_2"));
//!
//! let plan = gpus.plan(2, &PickOptions::new())?;
//! assert_eq!(plan.picks()[1].device(), pick.device());
//! assert!(plan.nics(1).eq(["mlx5_2"]));
//! # Ok::<(), visdev::Error>(())
//! ```
//!
//! A mistake in a mask is no error. The list is what the runtime will make of it, and a [`Note`] has the fix:
//!
//! ```
//! # use visdev::{NodeFile, Query};
//! let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "0-2")]).run()?;
//! let fix = gpus.notes().iter().find_map(|note| note.fix()).unwrap();
//! assert_eq!((gpus.len(), fix.to_string()), (1, "export CUDA_VISIBLE_DEVICES=0,1,2".into()));
//! assert!(gpus.explain().to_string().contains("CUDA has no ranges"));
//! # Ok::<(), visdev::Error>(())
//! ```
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
mod backend;
mod fabric;
#[cfg(feature = "capi")]
mod ffi;
mod files;
mod grammar;
mod list;
mod model;
mod place;
mod probe;
mod query;
mod report;
mod sys;
mod text;
mod vendor;

pub use fabric::{Locality, Nic};
pub use list::List;
pub use list::placement::affinity;
pub use model::{
    Certainty, Change, Device, Distance, Error, ErrorKind, Note, Result, Runtime, Selector, Severity, Shell, Source,
    Startup, Vendor,
};
pub use place::{Bind, Launcher, Pick, PickOptions, Plan, Policy, keys_collide};
pub use probe::Probe;
pub use query::{Query, visible};
pub use report::{Explanation, NodeFile};

/// For the `visdev` program alone: answers, and never returns, if `arguments` are those of a probe's child.
#[doc(hidden)]
pub fn __serve_probe(arguments: &[std::ffi::OsString]) {
    probe::serve(arguments, vendor::probe);
}

/// What the `visdev` program shares with the library. It is no part of the API, and may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod __tool {
    pub use crate::list::meeting::{pick_after, step};
    pub use crate::place::parse_count;
    pub use crate::place::step::Step;
    pub use crate::query::parse_timeout;
    pub use crate::report::check::{Job, Rules, Verdict, judge};
    pub use crate::report::example_names;
    pub use crate::report::outline::{Domain, Kind, Member, Outline, Rank, Slot, outline};
    pub use crate::report::pick_line::pick_line;
    pub use crate::report::summary::{binding_summary, heading, pick_summary};
    pub use crate::report::verify::Verification;
    pub use crate::text::{join, one_of, readable, some_of};
    pub use crate::vendor::layers;

    pub const RUNTIMES: &[&str] = crate::Runtime::NAMES;

    /// The CPUs in a list that the library wrote.
    pub fn cpu_numbers(list: &str) -> Vec<u32> {
        crate::model::CpuSet::parse(list).unwrap_or_default().iter().collect()
    }
}
