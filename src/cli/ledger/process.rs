//! Identifies the process that holds a claim, and tells whether it is still running.

use std::fs;
use std::sync::LazyLock;

use crate::cli::sys::process::{ProcessStatus, exists};
use crate::text::fnv1a;

/// No two processes since the node booted have had the same identity.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Process {
    id: u32,
    start_time: u64,
    /// A hash of its PID and time namespaces, in which the two numbers hold. It is 0 if they are not known.
    namespaces: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Running,
    Stopped,
    Ended,
    /// Some process has its id, but `/proc` hides that process, as under `hidepid`.
    Hidden,
    /// The process is in another PID namespace.
    Unknown,
}

/// This process's own namespaces. `None` if `/proc` is missing or belongs to another PID namespace.
static NAMESPACES: LazyLock<Option<u64>> = LazyLock::new(|| {
    let link = |path: &str| fs::read_link(path).ok().map(|target| target.into_os_string().into_encoded_bytes());
    let is_own = link("/proc/self")? == std::process::id().to_string().as_bytes();
    is_own.then_some(fnv1a(&[link("/proc/self/ns/pid")?, link("/proc/self/ns/time").unwrap_or_default()].concat()))
});

impl Process {
    /// A running process of this process's own PID namespace.
    pub fn new(id: u32) -> Self {
        match NAMESPACES.zip(ProcessStatus::read(id)) {
            Some((namespaces, status)) => Self { id, start_time: status.start_time, namespaces },
            None => Self { id, start_time: 0, namespaces: 0 },
        }
    }

    /// The process id, if that id means the same process to the caller.
    pub fn id(&self) -> Option<u32> {
        (*NAMESPACES == Some(self.namespaces)).then_some(self.id)
    }

    pub(super) fn life(&self) -> Life {
        let Some(id) = self.id() else { return Life::Unknown };
        match ProcessStatus::read(id) {
            Some(status) if status.start_time != self.start_time => Life::Ended,
            // The main thread of a live process can be a zombie too.
            Some(status) if status.is_zombie && status.threads <= 1 => Life::Ended,
            Some(status) if status.is_stopped => Life::Stopped,
            Some(_) => Life::Running,
            None if exists(id) => Life::Hidden,
            None => Life::Ended,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.life() == Life::Stopped
    }

    /// Whether all its threads have been killed or are exiting, so that its devices will be free in a moment.
    pub fn is_exiting(&self) -> bool {
        let Some(id) = self.id() else { return false };
        let Ok(threads) = fs::read_dir(format!("/proc/{id}/task")) else { return !exists(id) };
        let mut statuses = threads
            .flatten()
            .map(|thread| ProcessStatus::read(format!("{id}/task/{}", thread.file_name().to_string_lossy())));
        statuses.all(|status| status.is_none_or(|status| status.is_exiting))
    }
}
