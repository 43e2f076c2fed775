//! Probes on Linux. This file is the parent's side: it finds a helper program, runs the helper as a child process, and
//! interprets the result. The parent module describes the whole life of a probe.

pub(crate) mod child;
mod library;
mod spawn;

pub(crate) use child::serve;
pub(crate) use library::Library;

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::protocol::{ChildOptions, Failure, ProbeRequest, Reply};
use crate::model::{Code, Note};
use crate::sys;
use crate::text::escaped_path;
use spawn::Termination;

/// Runs a probe in a child process, and waits for the reply.
///
/// A runtime that fails, crashes or is not installed still gives a reply. The error is a warning that says why there is
/// no reply, for example because no helper was found or the deadline passed.
pub(crate) fn ask_child(request: ProbeRequest, options: &ChildOptions) -> Result<Reply, Note> {
    let helper = find_helper(options)?;
    let warning = |reason: &str| {
        let message = format!("{} could not be asked: {} {reason}", request.title(), escaped_path(&helper.name));
        Note::warning(Code::PROBE_FAILED, message)
    };
    let seconds = options.deadline.saturating_duration_since(Instant::now()).as_millis().div_ceil(1000).to_string();
    let arguments = command_line(&helper, request, &seconds);
    let variables = options.environ.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let environment: Vec<CString> = variables.filter_map(|variable| CString::new(variable).ok()).collect();
    let on_slow = || {
        if let Some(on_wait) = options.on_wait {
            on_wait(request.title(), &seconds);
        }
    };

    let (output, termination) = spawn::run(&helper.path, &arguments, &environment, options.deadline, on_slow)
        .map_err(|error| warning(&format!("did not start: {error}")))?;
    let output = String::from_utf8_lossy(&output);
    // The child writes the header just before it loads the runtime. If nothing follows, the child died in the runtime.
    let died_in_runtime = output == Reply::HEADER;
    match (Reply::parse(&output), termination) {
        (_, Termination::TooMuchOutput) => Err(warning("wrote too much output")),
        (Some(reply), _) => Ok(reply),
        (None, Termination::TimedOut) => {
            Err(warning(&format!("gave no answer in {seconds} s; set VISDEV_PROBE_TIMEOUT to wait longer")))
        }
        // SIGKILL is not blamed on the runtime, because anyone may have sent that signal.
        (None, Termination::Signalled(signal)) if died_in_runtime && signal != libc::SIGKILL => {
            Ok(Reply::Crashed(Failure::Other(format!("it was killed by signal {signal}"))))
        }
        (None, Termination::StatusLost) if died_in_runtime => Ok(Reply::Crashed(Failure::Other("it crashed".into()))),
        (None, Termination::Signalled(signal)) => Err(warning(&format!("was killed by signal {signal}"))),
        (None, Termination::Exited(status @ 1..)) => Err(warning(&format!("exited with status {status}"))),
        (None, Termination::Exited(_) | Termination::StatusLost) => {
            Err(warning("gave no reply that this version of the library can read"))
        }
    }
}

/// Returns the child's command line, in the form that `child.rs` describes.
fn command_line(helper: &Helper, request: ProbeRequest, seconds: &str) -> Vec<CString> {
    let arguments = [
        helper.name.as_os_str(),
        OsStr::new(helper.flag),
        OsStr::new(request.runtime.as_str()),
        OsStr::new(seconds),
        OsStr::new(request.mode.as_argument()),
    ];
    let arguments = arguments.into_iter().chain(request.install_dir.map(Path::as_os_str));
    arguments.filter_map(|argument| CString::new(argument.as_bytes()).ok()).collect()
}

/// A program that can serve as the probe child.
struct Helper {
    /// The file to start.
    path: PathBuf,
    /// The program's name in messages and in the list of processes.
    name: PathBuf,
    /// The first argument, which makes the program act as a probe child.
    flag: &'static str,
}

impl Helper {
    /// Returns the helper for the `visdev` tool at `path`.
    fn tool(path: PathBuf) -> Self {
        Self { name: path.clone(), path, flag: child::TOOL_FLAG }
    }
}

/// Chooses the helper: the one that the user named, or else an installed `visdev` tool, or else the host's own
/// executable. The error is a warning that says what the user can do.
fn find_helper(options: &ChildOptions) -> Result<Helper, Note> {
    if let Some(path) = options.helper.as_deref().map(Path::new) {
        if sys::is_program(path) {
            return Ok(Helper::tool(path.into()));
        }
        let message = format!(
            "VISDEV_HELPER or the option helper is {}, which is not an executable file, so visdev cannot probe the \
             runtime",
            escaped_path(path)
        );
        return Err(Note::warning(Code::NO_HELPER, message).with_variable("VISDEV_HELPER"));
    }
    if let Some(path) = possible_tool_paths(options).into_iter().find(|path| sys::is_program(path)) {
        return Ok(Helper::tool(path));
    }
    if let Some(name) = child::own_executable_if_usable() {
        return Ok(Helper { path: child::OWN_EXECUTABLE.into(), name, flag: child::OWN_EXECUTABLE_FLAG });
    }
    let message = "cannot probe the runtime, because the visdev program was not found and this program cannot be \
                   used instead; put visdev on PATH, set VISDEV_HELPER to its path, or start the runtime first";
    Err(Note::warning(Code::NO_HELPER, message))
}

/// Returns the paths where the `visdev` tool may be, with the most likely first: the current program if that is the
/// tool, then next to libvisdev.so, then next to the current program, and then on `PATH`.
fn possible_tool_paths(options: &ChildOptions) -> Vec<PathBuf> {
    let program = std::env::current_exe().ok();
    let mut paths = Vec::new();
    if child::is_current_program_the_tool() {
        paths.extend(program.clone());
    }
    for file in own_library_path().into_iter().chain(program) {
        paths.extend(["./visdev", "../bin/visdev"].map(|path| file.with_file_name(path)));
        // A library may be installed one level deeper, as in lib/x86_64-linux-gnu.
        if file.parent().and_then(Path::file_name).is_some_and(|name| name.to_string_lossy().contains("-linux-")) {
            paths.push(file.with_file_name("../../bin/visdev"));
        }
    }
    // A relative entry in PATH is skipped, because it would run whatever is in the working directory.
    let directories = options.search_path.iter().flat_map(std::env::split_paths);
    paths.extend(directories.filter(|directory| directory.is_absolute()).map(|directory| directory.join("visdev")));
    paths
}

/// Returns the path of the shared library that contains this code. Returns `None` if visdev is linked into the program
/// itself, or if the process is privileged.
fn own_library_path() -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain data. `dladdr` sets the name to NULL, or to a C string that lives as long as the
    // library.
    let name = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(own_library_path as *const libc::c_void, &mut info);
        CStr::from_ptr(info.dli_fname.as_ref()?)
    };
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    // For code in a program, `dladdr` returns argv[0]. Whoever starts the program chooses that, so it cannot be
    // trusted.
    let is_library = path.file_name()?.as_bytes().windows(3).any(|part| part == b".so");
    if is_library && !sys::is_privileged() { path.canonicalize().ok() } else { None }
}
