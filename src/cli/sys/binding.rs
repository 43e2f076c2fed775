//! Reads and sets this process's CPU affinity and NUMA memory policy. A program inherits both through `exec`.
//!
//! `cli/binding.rs` decides what to bind to.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

pub use platform::*;

use crate::model::CpuSet;
use crate::sys::affinity;

crate::model::named_enum! {
    /// The value of `--bind-memory`: how the kernel allocates a process's memory from the chosen NUMA nodes.
    MemoryPolicy, "memory policy" {
        /// Only from the chosen nodes.
        Bind = "bind",
        /// From the chosen nodes, and from other nodes when the chosen ones are full.
        Preferred = "preferred",
        /// From each of the chosen nodes in turn, page by page.
        Interleave = "interleave",
    }
}

/// Returns the CPUs that this process's cpuset cgroup allows, which can be more than its current affinity.
///
/// A container may hide the cgroup's files. So this function asks the kernel for every CPU, reads back which CPUs were
/// granted, and then restores the affinity.
pub fn cpuset() -> Option<CpuSet> {
    let before = affinity().ok()?;
    allow_every_cpu().ok()?;
    let granted = affinity();
    if granted.as_ref().ok() != Some(&before) {
        set_affinity(&before).ok()?;
    }
    granted.ok()
}

/// Returns the memory policy that is in force, in the kernel's own words, such as `default` or `bind:0-1`.
pub fn memory_policy() -> Option<String> {
    // The first line looks like `55d0c0a00000 bind:0-1 file=/usr/bin/visdev mapped=3`. A policy can contain a space.
    let first_mapping = BufReader::new(File::open("/proc/self/numa_maps").ok()?).split(b'\n').next()?.ok()?;
    let line = String::from_utf8_lossy(&first_mapping);
    Some(line.split_once(' ')?.1.split(" file=").next()?.to_owned())
}

#[cfg(target_os = "linux")]
mod platform {
    use std::ffi::{c_int, c_long, c_ulong};

    use super::{CpuSet, MemoryPolicy, io};

    pub fn set_affinity(cpus: &CpuSet) -> io::Result<()> {
        set_affinity_mask(&bit_mask(&Vec::from_iter(cpus.iter())))
    }

    /// Asks for every possible CPU. The kernel grants those that the cpuset allows.
    pub fn allow_every_cpu() -> io::Result<()> {
        const MAX_CPUS: usize = 1 << 16;
        set_affinity_mask(&[c_ulong::MAX; MAX_CPUS / c_ulong::BITS as usize])
    }

    fn set_affinity_mask(mask: &[c_ulong]) -> io::Result<()> {
        // SAFETY: the size given is that of the mask.
        checked(unsafe { libc::sched_setaffinity(0, size_of_val(mask), mask.as_ptr().cast()) }.into())
    }

    pub fn set_memory_policy(policy: MemoryPolicy, nodes: &[u32]) -> io::Result<()> {
        const MPOL_PREFERRED_MANY: c_int = 5;
        let mask = bit_mask(nodes);
        // The kernel reads one bit fewer than the `maxnode` argument says.
        let bits = 8 * size_of_val(&mask[..]) + 1;
        // SAFETY: the mask has the bits that the kernel reads.
        let set = |mode: c_int| checked(unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), bits) });
        match policy {
            MemoryPolicy::Bind => set(libc::MPOL_BIND),
            MemoryPolicy::Interleave => set(libc::MPOL_INTERLEAVE),
            MemoryPolicy::Preferred if nodes.len() == 1 => set(libc::MPOL_PREFERRED),
            // Before Linux 5.15 only one node can be preferred, and the first is taken.
            MemoryPolicy::Preferred => set(MPOL_PREFERRED_MANY).or_else(|_| set(libc::MPOL_PREFERRED)),
        }
    }

    /// Returns the NUMA nodes of the memory policy that is in force.
    pub fn memory_nodes() -> io::Result<Vec<u32>> {
        const MAX_NODES: u32 = 1024;
        let mut mask = [0 as c_ulong; (MAX_NODES / c_ulong::BITS) as usize];
        let no_mode = std::ptr::null_mut::<c_int>();
        let bits = c_ulong::from(MAX_NODES + 1);
        // SAFETY: the kernel writes one bit fewer than it is told, which is the size of the mask.
        checked(unsafe { libc::syscall(libc::SYS_get_mempolicy, no_mode, mask.as_mut_ptr(), bits, 0usize, 0usize) })?;
        let is_set = |node: &u32| (mask[(node / c_ulong::BITS) as usize] >> (node % c_ulong::BITS)) & 1 == 1;
        Ok((0..MAX_NODES).filter(is_set).collect())
    }

    /// Returns the bit mask in which the bits `members` are set, in the layout that the kernel takes.
    fn bit_mask(members: &[u32]) -> Vec<c_ulong> {
        let mut words = vec![0; members.iter().max().map_or(1, |highest| highest / c_ulong::BITS + 1) as usize];
        for member in members {
            words[(member / c_ulong::BITS) as usize] |= 1 << (member % c_ulong::BITS);
        }
        words
    }

    /// Converts a system call's return value to a result.
    fn checked(status: c_long) -> io::Result<()> {
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{CpuSet, MemoryPolicy, io};

    pub fn set_affinity(_: &CpuSet) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn allow_every_cpu() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn memory_nodes() -> io::Result<Vec<u32>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn set_memory_policy(_: MemoryPolicy, _: &[u32]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
