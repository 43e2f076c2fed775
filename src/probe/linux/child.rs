//! The child's side of a probe: recognises the child's command line, runs the probe, and writes the reply to the
//! parent.
//!
//! ```text
//! PROGRAM FLAG RUNTIME SECONDS [MODE [INSTALL_DIR]]
//! ```
//!
//! `SECONDS` is the parent's timeout, and the other arguments are the fields of a [`ProbeRequest`]. The parent may be
//! another release of visdev, so this command line must never change. Two kinds of program can be the child:
//!
//! - **The `visdev` tool**, with the flag `--probe-child`. The tool's `main` calls [`serve`] before anything else.
//! - **The host's own executable**, with the flag `--visdev-probe-child`, if visdev is linked into that executable and
//!   no tool is installed. visdev has an *init function*: an entry in the ELF section `.init_array`, which glibc runs
//!   before the program's own constructors and before `main`. The init function, in `backend/registry.rs`, calls
//!   [`on_program_start`], which answers the parent and exits. So the host needs no code for this, and none of the
//!   executable's own code runs in the child.
//!
//! Starting the host's executable is safe only if the new process is certain to run the init function. Otherwise the
//! whole program would run a second time. [`own_executable_if_usable`] checks the conditions.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use super::spawn::REPLY_FD;
use crate::probe::protocol::{PROBE_CHILD_VARIABLE, ProbeMode, ProbeRequest, Reply};
use crate::sys;
use crate::text::parse_hex;

/// The function that loads a runtime and asks it. This is `backend::probe`, which is passed in because the back ends
/// are in a higher layer than this module.
type ProbeFunction = fn(ProbeRequest) -> Reply;

/// How many seconds after the parent's timeout the child ends itself.
const WATCHDOG_EXTRA_SECONDS: u64 = 5;

/// Runs the probe that `arguments` describe, writes the reply to the parent, and ends the process. Returns only if the
/// arguments are invalid, or if there is no pipe to a parent.
fn answer_parent(arguments: &[OsString], probe: ProbeFunction) {
    let argument = |position: usize| arguments.get(position).and_then(|argument| argument.to_str());
    let Some(Ok(runtime)) = argument(2).map(str::parse) else { return };
    let Some(Ok(timeout_seconds)) = argument(3).map(str::parse::<u32>) else { return };
    let mode = ProbeMode::from_argument(argument(4).unwrap_or_default());
    let request = ProbeRequest { runtime, mode, install_dir: arguments.get(5).map(Path::new) };

    // SAFETY: these calls only change this process's own state. `fcntl` succeeds only if the descriptor is open, and
    // nothing else in this process owns the descriptor.
    let mut to_parent = unsafe {
        if libc::fcntl(REPLY_FD, libc::F_SETFD, libc::FD_CLOEXEC) != 0 {
            return;
        }
        // Some masks crash a runtime, and a job must not leave a core file for each rank.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        File::from_raw_fd(REPLY_FD)
    };
    // This watchdog thread ends a hung child whose parent was killed before the deadline. `alarm` is not used, because
    // a preloaded profiler may need SIGALRM.
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(Duration::from_secs(u64::from(timeout_seconds) + WATCHDOG_EXTRA_SECONDS));
        exit_immediately(1)
    });

    // The header goes first, so that the parent can tell a crash in the runtime from a child that never got this far.
    let result = write!(to_parent, "{}", Reply::HEADER)
        .and_then(|()| to_parent.write_all(probe(request).to_string().as_bytes()));
    exit_immediately(if result.is_ok() { 0 } else { 1 })
}

/// Ends the process without running any exit handler, because a runtime's exit handlers can hang.
fn exit_immediately(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}

// The `visdev` tool as the child.

/// The first argument that makes the `visdev` tool act as a probe child.
pub(super) const TOOL_FLAG: &str = "--probe-child";

/// Set once [`serve`] has been called, which only the tool does.
static IS_TOOL: AtomicBool = AtomicBool::new(false);

/// If `arguments` are the command line of a probe child, answers the parent and ends the process. Otherwise returns.
/// The tool's `main` must call this function first.
pub(crate) fn serve(arguments: &[OsString], probe: ProbeFunction) {
    IS_TOOL.store(true, Ordering::Relaxed);
    if arguments.get(1).is_some_and(|argument| argument == TOOL_FLAG) {
        answer_parent(arguments, probe);
    }
}

/// Returns whether the current program is the `visdev` tool, which can be its own child whatever its file is called.
pub(super) fn is_current_program_the_tool() -> bool {
    IS_TOOL.load(Ordering::Relaxed)
}

// The host's own executable as the child.

/// The first argument that makes the host's executable act as a probe child.
pub(super) const OWN_EXECUTABLE_FLAG: &str = "--visdev-probe-child";

/// The file that the kernel started for this process.
///
/// The `/./` is deliberate. Valgrind and qemu-user report the program that they are running as the target of
/// `/proc/self/exe`, although starting that path would start Valgrind or qemu. They do not recognise this spelling.
pub(super) const OWN_EXECUTABLE: &str = "/proc/self/./exe";

/// The address of visdev's entry in `.init_array`, or 0 if the init function has not run in this process.
static INIT_ENTRY_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// The type of an entry in `.init_array`. glibc passes the `argc`, `argv` and `envp` of `main`.
pub(crate) type InitFunction = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);

/// Does the work of visdev's init function. In a probe child, answers the parent and ends the process. In any other
/// process, only records the address of `init_entry`.
///
/// # Safety
/// `argv` and `envp` must each be NULL, or an array of C strings that ends with NULL.
pub(crate) unsafe fn on_program_start(
    init_entry: &'static InitFunction,
    argv: *const *const c_char,
    envp: *const *const c_char,
    probe: ProbeFunction,
) {
    INIT_ENTRY_ADDRESS.store(std::ptr::from_ref(init_entry).addr(), Ordering::Relaxed);
    let strings_in = |array: *const *const c_char| {
        (0..).map_while(move |position: usize| {
            if array.is_null() {
                return None;
            }
            // SAFETY: the caller guarantees the array's form, and the iteration stops at the first NULL.
            unsafe { Some(CStr::from_ptr((*array.add(position)).as_ref()?).to_bytes()) }
        })
    };
    let is_probe_child = strings_in(argv).nth(1) == Some(OWN_EXECUTABLE_FLAG.as_bytes())
        && strings_in(envp).any(|variable| variable.starts_with(PROBE_CHILD_VARIABLE.as_bytes()));
    if !is_probe_child {
        return;
    }
    // Anyone can start a set-uid program with these arguments, so such a program must not load the library that they
    // name.
    if !sys::is_privileged() {
        let arguments: Vec<OsString> = strings_in(argv).map(|argument| OsStr::from_bytes(argument).into()).collect();
        answer_parent(&arguments, probe);
    }
    // Even if the probe could not run, the host's `main` must not.
    exit_immediately(1)
}

/// Returns the real path of the host's executable, if starting [`OWN_EXECUTABLE`] is certain to run the init function
/// and to answer. Returns `None` otherwise.
pub(super) fn own_executable_if_usable() -> Option<PathBuf> {
    let address = INIT_ENTRY_ADDRESS.load(Ordering::Relaxed);
    if address == 0 || sys::is_privileged() {
        return None;
    }
    let is_set_id = fs::metadata(OWN_EXECUTABLE).ok()?.mode() & (libc::S_ISUID | libc::S_ISGID) != 0;
    if is_set_id {
        return None;
    }
    // The init function must be in the executable itself. That is not so if visdev is in a shared library, or if the
    // program was started as `ld.so ./app` or under Valgrind.
    let executable = fs::read_link(OWN_EXECUTABLE).ok()?;
    (file_mapped_at(address)? == executable).then_some(executable)
}

/// Returns the file that is mapped at `address`, from a line of /proc/self/maps such as this one:
///
/// ```text
/// 55d0c8a00000-55d0c8a21000 r--p 00000000 08:01 131090      /usr/bin/app
/// ```
fn file_mapped_at(address: usize) -> Option<PathBuf> {
    let lines = BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n');
    lines.map_while(Result::ok).find_map(|line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let path = fields.nth(4)?.trim_ascii_start();
        (parse_hex(start)?..parse_hex(end)?).contains(&(address as u64)).then(|| OsStr::from_bytes(path).into())
    })
}
