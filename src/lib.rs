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
//! The library never prints, exits, forks or changes the environment, and starts no thread of its own.
//!
//! Ranks that exchange [offers](List::offer), as over MPI, get the [`Plan`] of their whole node: each rank's device, its
//! ordinal in the caller's list, and the links between them.
//!
//! A runtime that has already started in this process is asked in place. Otherwise the child process is the `visdev`
//! program or, where that is not installed, this program's own executable, which then ends before its `main`.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` (default) | the `visdev` program, with `serde` and `topology-file` |
//! | `capi` (default) | the C symbols |
//! | `serde` | `Serialize` for results, `Deserialize` for [`Selector`], and node files |
//! | `topology-file` | NCCL's topology file, for virtual machines |
//! | `header` | the C header, generated for comparison with the committed one |

// Many private items are used only by the tool or by the C ABI. The build with both still reports code that nothing uses.
#![cfg_attr(not(all(feature = "cli", feature = "capi", target_os = "linux")), allow(dead_code, unused_imports))]

mod advice;
mod backend;
mod caller;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "capi")]
mod ffi;
mod files;
mod list;
mod mask;
mod model;
mod output;
mod place;
mod probe;
mod query;
mod sort;
mod sys;
mod text;
mod topology;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as __main;
pub use files::NodeFile;
pub use list::placement::affinity;
pub use list::{List, Plan};
pub use model::{
    Certainty, Change, Connection, Device, Distance, Error, ErrorKind, Link, LinkKind, Nic, Note, Result, Runtime,
    Selector, Severity, Shell, Source, Startup, Vendor, keys_collide,
};
pub use output::Explanation;
pub use place::{Bind, Launcher, Pick, PickOptions, Policy};
pub use probe::Probe;
pub use query::{Query, visible};
pub use topology::Locality;
