//! Placement: decides which GPUs, CPUs, memory and NICs each rank of a node gets.
//!
//! The commands `visdev plan`, `pick` and `run` and the library's picks and plans all take the same three steps:
//!
//! ```text
//! let request = Request::resolve(inputs, &options, purpose)?;   // reads the launcher's variables, once
//! let placement = place(&request, peers, &states)?;             // decides for all known ranks, or refuses
//! let pick = placement.own_pick();                              // this rank's result, as users see it
//! ```
//!
//! The callers differ only in what they know about the other ranks ([`Peers`]) and about the devices
//! ([`DeviceStates`]). This module does no I/O of its own, and does not know the `List` type. The caller reads
//! everything beforehand, except the links between GPUs: those are seldom needed, so `Request::resolve` gets them from
//! the caller's callback `RequestInputs::read_links`.
//!
//! # An example
//!
//! A node has GPUs 0 and 1 next to cores 0-15, and GPUs 2 and 3 next to cores 16-31. Another program of the same user
//! has claimed GPU 1. The user runs `mpirun -n 3 --bind-to none visdev run -- ./app`.
//!
//! 1. Each process finds its local rank (0, 1 or 2) and the local size (3) in Open MPI's variables (`launcher.rs`).
//! 2. Each rank resolves its options into a `Request` (`request/`), which contains the rank's offer: "I need one of
//!    GPUs 0 to 3, by round robin, without sharing, and I may run on CPUs 0-31" (`offer.rs`).
//! 3. The ranks send their offers to one rank. That happens outside this module, in a meeting or over MPI.
//! 4. That rank calls [`place`] (`placement.rs`), which computes one assignment for each offer (`assignment.rs`):
//!    - GPUs first (`gpus/`). Round robin prefers GPUs 0, 1 and 2. GPU 1 is claimed, so rank 1 gets GPU 3 instead.
//!    - CPUs next (`cpus/`). Each GPU has a share of 8 cores, so the three ranks get CPUs 0-7, 24-31 and 16-23.
//!    - Memory last. Each rank gets the NUMA node of its CPUs.
//! 5. `place` checks that no rank shares a GPU against its options (`sharing.rs`). With `-n 4`, two programs would be
//!    on one GPU, and all four ranks would be refused.
//! 6. Each rank turns its assignment into a [`Pick`] (`pick.rs`) with any warnings (`notes.rs`), and the pick into
//!    environment variables, such as `CUDA_VISIBLE_DEVICES=3` for rank 1 (`bind.rs`).
//!
//! # Terms
//!
//! docs/glossary.md defines the words that users see, such as mask, ordinal, key, claim and meeting. The code also uses
//! these:
//!
//! - **The tool** is the `visdev` command (`cli/`), as opposed to the library.
//! - The **ledger** is the directory in /dev/shm in which the tool records a user's claims (`cli/ledger/`).
//! - A device is **listed** if it is in the process's list, so that the runtime shows the device now. A rank may also
//!   get an unlisted tile or MIG instance, which only a new mask will show.
//! - Two keys **collide** if they name the same device, or if one names a part of the other. A card collides with each
//!   of its tiles, but two tiles do not collide.
//! - A rank's **peers** are the other ranks on its node.
//! - An **offer** is what one rank tells the others: the devices and CPUs that it may take, and its settings.
//! - A **candidate** is a device in an offer. A **primary** candidate is one that is not a fallback tile (see below).
//! - Three filters narrow a rank's devices, in this order. The **eligible** devices are those that its options and its
//!   job's allocation leave, and become its candidates. The **allowed** devices are the candidates that work and lie
//!   within any enclosing claim. The **usable** devices are the allowed ones that one attempt in `gpus/` considers.
//! - A **slot** is what a policy chooses for one rank from an ordered list of devices: one device, or N consecutive
//!   devices if each rank takes N.
//! - An **assignment** is what one rank gets, in a compact form that can be sent to another process. A **placement**
//!   holds the assignments of all known ranks. The public `Pick` and `Plan` are made from those two.
//! - A **pool** is a set of CPUs that is divided among some ranks. Most jobs have one pool, which is their cpuset.
//! - A GPU's **share** is its part of a pool. The verb "to share" has its usual meaning: several ranks use one GPU.
//! - A **pinned** rank gets the GPU that it would get on an idle node, or else is refused. Its program may choose the
//!   GPU by itself, as under `--bind none`, so visdev must not move the rank to avoid a claim. Moving another rank
//!   could displace the pinned rank, so one pinned rank makes all GPUs look idle to all the ranks that are placed with
//!   it. Claims are still checked afterwards. Pinning has nothing to do with CPUs.
//! - A **bound** rank is one whose CPU affinity is restricted.
//! - A **fallback tile** is a tile (or an SR-IOV virtual function) that is offered together with its whole card.
//!   Fallback tiles are used only if ranks would otherwise share cards.
//! - A **kept place** is an assignment that is reserved for a rank that has missed its meeting (`late.rs`).
//! - A **device map** is a list of devices in an order that the user has given, with `--devices` or through Kokkos.
//! - A rank is **far** from a GPU if none of the rank's CPUs is among those that the topology counts as near the GPU.
//!
//! `index.rs` explains the different ways in which ranks and devices are numbered. docs/placement.md and
//! docs/binding.md state the rules for users.

mod assignment;
pub(crate) mod bind;
mod cpus;
mod gpus;
mod index;
mod kokkos;
#[cfg(feature = "cli")]
mod late;
pub(crate) mod launcher;
mod node_devices;
pub(crate) mod notes;
pub(crate) mod offer;
mod options;
mod pick;
mod placement;
mod request;
pub(crate) mod sharing;
pub(crate) mod slurm;
mod states;

pub use launcher::Launcher;
pub use options::{Bind, PickOptions, Policy};
pub(crate) use options::{parse_count, parse_cpus};
pub use pick::Pick;
pub(crate) use placement::{Peers, place};
pub(crate) use request::{ProcessResources, Purpose, Request, RequestInputs, UnlistedDevices};
pub(crate) use states::{DeviceStates, LinkWidth};
#[cfg(feature = "cli")]
pub(crate) use {
    assignment::{Assignment, JobDevices},
    late::KeptPlace,
    launcher::Rank,
    request::RankIdentity,
    states::Claim,
};

use crate::advice::allocation::{SLURM_LISTS, SLURM_OTHER_NODE};

/// Returns the names of the environment variables that can affect a pick.
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    launcher_variables().chain(kokkos::VARIABLES).chain(SLURM_LISTS).chain([SLURM_OTHER_NODE, notes::NIC_POLICY])
}

/// Returns whether a launcher, a scheduler or `visdev run` sets this variable to tell a process its place in a job.
pub(crate) fn is_launcher_variable(name: &str) -> bool {
    launcher_variables().any(|known| known == name)
}

fn launcher_variables() -> impl Iterator<Item = &'static str> {
    launcher::all_variables().chain(bind::RUN_VARIABLES)
}
