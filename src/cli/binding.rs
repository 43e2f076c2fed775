//! `--bind-cpus` and `--bind-memory`.

use std::io;

use clap::ArgMatches;

use crate::cli::arguments;
use crate::cli::output::Failure;
use crate::cli::sys::binding::{self, MemoryPolicy};
use crate::model::CpuSet;
use crate::place::Pick;
use crate::text::join;

/// What the process is to be bound to.
pub struct Binding<'a> {
    cpus: Option<&'a CpuSet>,
    memory: Option<(MemoryPolicy, &'a [u32])>,
}

impl<'a> Binding<'a> {
    pub fn new(matches: &ArgMatches, pick: &'a Pick) -> Result<Self, Failure> {
        let unknown = |flag: &str, what: &str| {
            Failure::bad_input(format!("{flag} cannot be done: the kernel's files do not tell this node's {what}"))
        };
        let mut binding = Self { cpus: None, memory: None };
        if matches.get_flag("bind-cpus") {
            binding.cpus =
                Some(Some(&pick.cpus).filter(|cpus| !cpus.is_empty()).ok_or_else(|| unknown("--bind-cpus", "CPUs"))?);
        }
        if let Some(word) = arguments::keyword(matches, "bind-memory") {
            if pick.memory().is_empty() {
                return Err(unknown("--bind-memory", "NUMA nodes"));
            }
            let policy = match word.as_str() {
                "preferred" => MemoryPolicy::Preferred,
                "interleave" => MemoryPolicy::Interleave,
                _ => MemoryPolicy::Bind,
            };
            binding.memory = Some((policy, pick.memory()));
        }
        Ok(binding)
    }

    pub fn apply(&self) -> Result<(), Failure> {
        if let Some(cpus) = self.cpus {
            binding::set_affinity(&Vec::from_iter(cpus.iter()))
                .map_err(|error| refusal(&format!("CPUs {cpus}"), &error))?;
        }
        if let Some((policy, nodes)) = self.memory {
            let what = || format!("the memory of NUMA node {}", join(nodes, ","));
            binding::set_memory_policy(policy, nodes).map_err(|error| refusal(&what(), &error))?;
        }
        Ok(())
    }

    /// The words that have numactl do the same before a command, for `--dry-run`.
    pub fn as_numactl(&self) -> Vec<String> {
        let mut words = Vec::from_iter(self.cpus.map(|cpus| format!("--physcpubind={cpus}")));
        if let Some((policy, nodes)) = self.memory {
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

fn refusal(what: &str, error: &io::Error) -> Failure {
    let hint = match error.kind() {
        io::ErrorKind::InvalidInput => "; it is offline, absent or outside this process's cgroup",
        io::ErrorKind::PermissionDenied => "; a container's seccomp filter may forbid the call",
        _ => "",
    };
    Failure::bad_input(format!("the kernel refuses to bind to {what}: {error}{hint}"))
}
