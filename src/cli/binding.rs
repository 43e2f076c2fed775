//! `--bind-cpus` and `--bind-memory`.

use std::{env, fmt, io};

use crate::cli::print::Failure;
use crate::cli::sys::binding::{self, MemoryPolicy};
use crate::model::{Change, Code, CpuSet, Note};
use crate::output::table::cell;
use crate::place::Pick;
use crate::place::enclosing_run::{CPUS, NUMA};
use crate::text::join;

/// GCC's, Intel's and LLVM's, the standard's, and that of NVIDIA's compilers.
const OPENMP: [&str; 4] = ["GOMP_CPU_AFFINITY", "KMP_AFFINITY", "OMP_PLACES", "MP_BLIST"];

/// Settings such as `OMP_PLACES=cores` and `KMP_AFFINITY=compact` count within the process's own CPUs.
fn names_cpus(variable: &str, value: &str) -> bool {
    match variable {
        "KMP_AFFINITY" => ["proclist", "norespect"].iter().any(|word| value.to_ascii_lowercase().contains(word)),
        "OMP_PLACES" => !value.trim_start().starts_with(char::is_alphabetic),
        _ => true,
    }
}

/// What the process is to be bound to.
pub struct Binding {
    cpus: Option<CpuSet>,
    memory: Option<(MemoryPolicy, Vec<u32>)>,
}

impl Binding {
    pub fn new(pick: &Pick, binds_cpus: bool, memory: Option<MemoryPolicy>) -> Result<Self, Failure> {
        let unknown = |flag: &str, what: &str| {
            Failure::bad_input(format!("{flag} cannot be done: the kernel's files do not tell this node's {what}"))
        };
        let mut binding = Self { cpus: None, memory: None };
        if binds_cpus {
            if pick.cpus.is_empty() {
                return Err(unknown("--bind-cpus", "CPUs"));
            }
            binding.cpus = Some(pick.cpus.clone());
        }
        if let Some(policy) = memory {
            if pick.memory().is_empty() {
                return Err(unknown("--bind-memory", "NUMA nodes"));
            }
            binding.memory = Some((policy, pick.memory().to_vec()));
        }
        Ok(binding)
    }

    /// Unsets what would have an OpenMP runtime move the program's threads off its CPUs.
    pub fn openmp_change(&self) -> Change {
        let is_in_the_way =
            |name: &&str| env::var_os(name).is_some_and(|value| names_cpus(name, &value.to_string_lossy()));
        Change::default().without(OPENMP.into_iter().filter(|_| self.cpus.is_some()).filter(is_in_the_way))
    }

    pub fn apply(&self) -> Result<(), Failure> {
        if let Some(cpus) = &self.cpus {
            binding::set_affinity(cpus).map_err(|error| refusal(&format!("CPUs {cpus}"), &error))?;
        }
        if let Some((policy, nodes)) = &self.memory {
            let what = || format!("the memory of NUMA node {}", join(nodes, ","));
            binding::set_memory_policy(*policy, nodes).map_err(|error| refusal(&what(), &error))?;
        }
        Ok(())
    }

    /// Replaces the binding by what is really in force, since the kernel silently leaves out what a cpuset forbids. If
    /// that differs, the result corrects the variables that name the rank's CPUs and memory, and has a warning.
    pub fn read_back(&mut self) -> Change {
        let (planned, mut change) = (self.describe(), Change::default());
        if let Some((cpus, real)) = self.cpus.as_mut().and_then(|cpus| Some((cpus, crate::sys::affinity().ok()?))) {
            change = change.with(CPUS, &real);
            *cpus = real;
        }
        if let Some(((_, nodes), real)) =
            self.memory.as_mut().and_then(|memory| Some((memory, binding::memory_nodes().ok()?)))
        {
            change = change.with_list(NUMA, &real);
            *nodes = real;
        }
        let real = self.describe();
        if real != planned {
            change.notes.push(Note::warning(
                Code::FEW_CPUS,
                format!("the kernel has bound the program to {real}, and not to {planned}"),
            ));
        }
        change
    }

    /// As in "CPUs 0-7 and NUMA node 0".
    fn describe(&self) -> String {
        let memory = self.memory.as_ref().map(|(_, nodes)| format!("NUMA node {}", join(nodes, ",")));
        join(self.cpus.iter().map(|cpus| format!("CPUs {cpus}")).chain(memory), " and ")
    }

    /// The words that have numactl do the same before a command, for `--dry-run`.
    pub fn as_numactl(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.cpus.as_ref().map(|cpus| format!("--physcpubind={cpus}")));
        if let Some((policy, nodes)) = &self.memory {
            let flag = match policy {
                MemoryPolicy::Bind => "membind",
                MemoryPolicy::Interleave => "interleave",
                MemoryPolicy::Preferred if nodes.len() == 1 => "preferred",
                MemoryPolicy::Preferred => "preferred-many",
            };
            words.push(format!("--{flag}={}", join(nodes, ",")));
        }
        // Without --all, numactl stays within the launcher's binding.
        if words.is_empty() {
            words
        } else {
            [vec!["numactl".into(), "--all".into()], words, vec!["--".into()]].concat()
        }
    }
}

/// What the program runs with, which is what this process has inherited where nothing is bound.
impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cpus {
            Some(cpus) => write!(f, "CPUs {cpus}")?,
            None => write!(f, "CPUs {} (inherited)", cell(crate::affinity()))?,
        }
        match &self.memory {
            Some((MemoryPolicy::Bind, nodes)) => write!(f, "; memory {}", join(nodes, ",")),
            Some((MemoryPolicy::Preferred, nodes)) => write!(f, "; memory {} (preferred)", join(nodes, ",")),
            Some((MemoryPolicy::Interleave, nodes)) => write!(f, "; memory {} (interleaved)", join(nodes, ",")),
            None => write!(f, "; memory {} (inherited)", cell(binding::memory_policy())),
        }
    }
}

fn refusal(what: &str, error: &io::Error) -> Failure {
    let hint = match error.kind() {
        io::ErrorKind::InvalidInput => "; it is offline, absent or outside this process's cgroup",
        io::ErrorKind::PermissionDenied => "; a container's seccomp filter may forbid the call",
        _ => "",
    };
    Failure::bad_input(format!("the kernel refuses to bind to {what}: {error}{hint}"))
}
