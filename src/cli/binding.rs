//! Binds the process of `visdev run` to CPUs and NUMA nodes, for `--bind-cpus` and `--bind-memory`.
//!
//! The pick has already chosen the CPUs and the nodes. `run` creates a [`Binding`] from the pick and applies it just
//! before `exec`, and the program inherits it. The system calls themselves are in `sys/binding.rs`.

use std::{env, fmt, io};

use super::print::Failure;
use super::sys::binding::{self, MemoryPolicy};
use crate::model::{Change, Code, CpuSet, Note};
use crate::output::table::cell;
use crate::place::Pick;
use crate::place::bind::{CPUS, NUMA};
use crate::text::join;

/// The variables that can make an OpenMP runtime bind threads to particular CPUs. In order, they belong to GCC, to
/// Intel and LLVM, to the OpenMP standard, and to NVIDIA's compilers.
const OPENMP_AFFINITY_VARIABLES: [&str; 4] = ["GOMP_CPU_AFFINITY", "KMP_AFFINITY", "OMP_PLACES", "MP_BLIST"];

/// Returns whether an OpenMP setting could move threads outside the process's affinity, as `OMP_PLACES={0},{1}` can.
/// Settings such as `OMP_PLACES=cores` and `KMP_AFFINITY=compact` only choose among the process's own CPUs.
fn overrides_affinity(variable: &str, value: &str) -> bool {
    match variable {
        "KMP_AFFINITY" => ["proclist", "norespect"].iter().any(|word| value.to_ascii_lowercase().contains(word)),
        "OMP_PLACES" => !value.trim_start().starts_with(char::is_alphabetic),
        _ => true,
    }
}

/// The CPUs and the memory that the process is bound to. `None` leaves the inherited setting unchanged.
pub struct Binding {
    cpus: Option<CpuSet>,
    memory: Option<MemoryBinding>,
}

struct MemoryBinding {
    policy: MemoryPolicy,
    /// The numbers of the NUMA nodes.
    nodes: Vec<u32>,
}

impl Binding {
    /// Takes the pick's CPUs if `binds_cpus` is true, and the pick's NUMA nodes if there is a `memory_policy`. Fails if
    /// the pick has none, because the node's topology is not known.
    pub fn new(pick: &Pick, binds_cpus: bool, memory_policy: Option<MemoryPolicy>) -> Result<Self, Failure> {
        let unknown = |flag: &str, what: &str| {
            Failure::bad_input(format!("cannot apply {flag}: the kernel's files do not list this node's {what}"))
        };
        let mut binding = Self { cpus: None, memory: None };
        if binds_cpus {
            if pick.cpus.is_empty() {
                return Err(unknown("--bind-cpus", "CPUs"));
            }
            binding.cpus = Some(pick.cpus.clone());
        }
        if let Some(policy) = memory_policy {
            if pick.memory().is_empty() {
                return Err(unknown("--bind-memory", "NUMA nodes"));
            }
            binding.memory = Some(MemoryBinding { policy, nodes: pick.memory().to_vec() });
        }
        Ok(binding)
    }

    /// Returns the change that unsets the OpenMP variables that could move the program's threads off the bound CPUs.
    pub fn openmp_change(&self) -> Change {
        if self.cpus.is_none() {
            return Change::default();
        }
        let conflicts =
            |name: &&str| env::var_os(name).is_some_and(|value| overrides_affinity(name, &value.to_string_lossy()));
        Change::default().with_unset(OPENMP_AFFINITY_VARIABLES.into_iter().filter(conflicts))
    }

    /// Binds the current process.
    pub fn apply(&self) -> Result<(), Failure> {
        if let Some(cpus) = &self.cpus {
            binding::set_affinity(cpus).map_err(|error| bind_error(&format!("CPUs {cpus}"), &error))?;
        }
        if let Some(MemoryBinding { policy, nodes }) = &self.memory {
            binding::set_memory_policy(*policy, nodes)
                .map_err(|error| bind_error(&format!("the memory of NUMA node {}", join(nodes, ",")), &error))?;
        }
        Ok(())
    }

    /// Updates `self` to the binding that is really in force after [`Self::apply`]. The two can differ, because the
    /// kernel silently drops the CPUs and nodes that a cpuset forbids.
    ///
    /// Returns a change that sets the variables with the rank's CPUs and NUMA nodes to the real values. The change has
    /// a warning if those differ from the plan.
    pub fn read_back(&mut self) -> Change {
        let planned = self.describe();
        let mut change = Change::default();
        if let Some(cpus) = &mut self.cpus {
            if let Ok(real_cpus) = crate::sys::affinity() {
                change = change.with_set(CPUS, &real_cpus);
                *cpus = real_cpus;
            }
        }
        if let Some(memory) = &mut self.memory {
            if let Ok(real_nodes) = binding::memory_nodes() {
                change = change.with_list(NUMA, &real_nodes);
                memory.nodes = real_nodes;
            }
        }
        let real = self.describe();
        if real != planned {
            change.notes.push(Note::warning(
                Code::FEW_CPUS,
                format!("the kernel has bound the program to {real} instead of {planned}"),
            ));
        }
        change
    }

    /// Returns a phrase such as "CPUs 0-7 and NUMA node 0".
    fn describe(&self) -> String {
        let memory = self.memory.as_ref().map(|memory| format!("NUMA node {}", join(&memory.nodes, ",")));
        join(self.cpus.iter().map(|cpus| format!("CPUs {cpus}")).chain(memory), " and ")
    }

    /// Returns the arguments that make numactl do the same binding, such as `numactl --all --physcpubind=0-7 --`.
    /// `--dry-run` prints them in front of the command. The result is empty if nothing is bound.
    pub fn numactl_prefix(&self) -> Vec<String> {
        let mut flags = Vec::from_iter(self.cpus.as_ref().map(|cpus| format!("--physcpubind={cpus}")));
        if let Some(MemoryBinding { policy, nodes }) = &self.memory {
            let flag = match policy {
                MemoryPolicy::Bind => "membind",
                MemoryPolicy::Interleave => "interleave",
                MemoryPolicy::Preferred if nodes.len() == 1 => "preferred",
                MemoryPolicy::Preferred => "preferred-many",
            };
            flags.push(format!("--{flag}={}", join(nodes, ",")));
        }
        if flags.is_empty() {
            return Vec::new();
        }
        // Without `--all`, numactl accepts only CPUs that are within the launcher's binding.
        [vec!["numactl".into(), "--all".into()], flags, vec!["--".into()]].concat()
    }
}

/// Shows the CPUs and the memory that the program will have, such as `CPUs 0-7; memory default (inherited)`.
impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cpus {
            Some(cpus) => write!(f, "CPUs {cpus}")?,
            None => write!(f, "CPUs {} (inherited)", cell(crate::affinity()))?,
        }
        let Some(MemoryBinding { policy, nodes }) = &self.memory else {
            return write!(f, "; memory {} (inherited)", cell(binding::memory_policy()));
        };
        let suffix = match policy {
            MemoryPolicy::Bind => "",
            MemoryPolicy::Preferred => " (preferred)",
            MemoryPolicy::Interleave => " (interleaved)",
        };
        write!(f, "; memory {}{suffix}", join(nodes, ","))
    }
}

/// Returns the error for a failed attempt to bind to `target`, with the likely cause.
fn bind_error(target: &str, error: &io::Error) -> Failure {
    let likely_cause = match error.kind() {
        io::ErrorKind::InvalidInput => {
            "; the CPUs or NUMA nodes are offline, do not exist, or are outside this process's cgroup"
        }
        io::ErrorKind::PermissionDenied => "; a container's seccomp filter may forbid the call",
        _ => "",
    };
    Failure::bad_input(format!("the kernel refuses to bind to {target}: {error}{likely_cause}"))
}
