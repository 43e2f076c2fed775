//! The name of a meeting, which all of a step's local ranks arrive at, and no other step's.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, fs};

use crate::place::step::Step;

pub fn of(step: &Step) -> String {
    let mut hasher = DefaultHasher::new();
    match env::var_os("VISDEV_MEETING").filter(|name| !name.is_empty()) {
        Some(name) => name.hash(&mut hasher),
        None => (marks(step), step.local_size).hash(&mut hasher),
    }
    format!("visdev-{}-{:016x}", rustix::process::geteuid().as_raw(), hasher.finish())
}

/// The launcher's own name for the step, or else the launcher's process.
fn marks(step: &Step) -> Vec<OsString> {
    let values = |names: &&[&str]| names.iter().map(env::var_os).collect::<Option<Vec<_>>>();
    step.names.iter().find_map(values).unwrap_or_else(|| {
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        vec![namespace.into(), launcher_process(&step.own).to_string().into()]
    })
}

/// The nearest ancestor that did not start with this rank's variables. Those before it are the rank's own wrappers.
fn launcher_process(variables: &[&str]) -> u32 {
    let entry = |name: &&str| Some([name.as_bytes(), b"=", env::var_os(name)?.as_encoded_bytes()].concat());
    let entries: Vec<Vec<u8>> = variables.iter().filter_map(entry).collect();
    let is_wrapper = |process: u32| {
        let environ = fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        !entries.is_empty() && entries.iter().all(|entry| environ.split(|&byte| byte == 0).any(|its| its == entry))
    };
    let mut process = std::os::unix::process::parent_id();
    while is_wrapper(process) {
        let Some(parent) = parent_of(process) else { break };
        process = parent;
    }
    process
}

fn parent_of(process: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
}
