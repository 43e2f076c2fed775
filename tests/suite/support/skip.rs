//! Skips a test, or a part of one, that this machine cannot run.
//!
//! No test may skip in silence. Every skip prints a line with the test's name and the reason. If the variable `CI` is
//! set, a skip is a failure wherever CI could have provided what is missing.

use std::io::Write;
use std::process::Command;

use super::{Finish, command};

/// Reports a skip that CI cannot prevent either, such as one for the number of CPUs.
pub fn skip(reason: &str) {
    let line = format!("skipped: {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    // The test harness hides what a passing test prints with `eprintln!`, but not what it writes directly.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Reports a skip, or fails the test if the variable `CI` is set.
#[track_caller]
pub fn skip_outside_ci(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may not skip this check: {reason}");
    skip(reason);
}

/// Returns whether the program `tool` is installed. If not, reports a skip, which fails under CI.
#[track_caller]
pub fn has_tool(tool: &str) -> bool {
    let is_installed = Command::new("sh").args(["-c", "command -v \"$0\"", tool]).finish().status == 0;
    if !is_installed {
        skip_outside_ci(&format!("{tool} is not installed"));
    }
    is_installed
}

/// Returns whether the tests run as root. If not, reports a skip, which fails under CI.
#[track_caller]
pub fn is_root() -> bool {
    let is_root = command("id", "").arg("-u").finish().ok() == "0\n";
    if !is_root {
        skip_outside_ci("the test needs root");
    }
    is_root
}
