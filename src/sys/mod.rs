//! The few system calls that `std` lacks, and the one place where the environment is read.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

use crate::model::Environ;

#[cfg(target_os = "linux")]
pub(crate) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(crate) use other::*;

pub(crate) fn environ() -> Environ {
    std::env::vars_os().collect()
}
