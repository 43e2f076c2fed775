//! Runs a child process with a deadline and collects its output, while disturbing the host program as little as
//! possible.
//!
//! `ask_child` is the only caller, and [`run`] is the entry point. `std::process::Command` cannot be used, for two
//! reasons. With an old glibc, `Command` calls `fork`, which runs the host's `pthread_atfork` handlers. And `Command`
//! fails to wait for the child if the host ignores SIGCHLD. This module calls `posix_spawn` instead, and installs no
//! signal handler.

use std::ffi::{CStr, CString, c_char, c_int, c_short};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::text::parse_decimal;

/// The file descriptor on which the child writes its reply. Runtimes print their own messages on stdout and stderr, so
/// the child's three standard descriptors are connected to /dev/null.
pub(super) const REPLY_FD: c_int = 3;
/// A child that writes more bytes than this is killed.
const MAX_OUTPUT: usize = 4 << 20;

/// How the child process ended.
pub(super) enum Termination {
    /// The child exited with this status.
    Exited(c_int),
    /// This signal killed the child.
    Signalled(c_int),
    /// The child has ended, but its status is not known: the host ignores SIGCHLD, or has reaped the child itself.
    StatusLost,
    /// The child was killed at the deadline.
    TimedOut,
    /// The child wrote more than [`MAX_OUTPUT`] bytes, and was killed if it was still running.
    TooMuchOutput,
}

/// Runs `program` until it ends or the deadline passes, and returns what it wrote to [`REPLY_FD`].
///
/// `arguments` includes `argv[0]`, and `environment` has entries of the form `NAME=value`. `on_slow` is called once if
/// the child takes more than a second. An error means that the child could not be started.
pub(super) fn run(
    program: &Path,
    arguments: &[CString],
    environment: &[CString],
    deadline: Instant,
    on_slow: impl FnOnce(),
) -> io::Result<(Vec<u8>, Termination)> {
    let (mut from_child, to_parent) = create_pipe()?;
    let pid = spawn(&CString::new(program.as_os_str().as_encoded_bytes())?, arguments, environment, &to_parent)?;
    drop(to_parent);

    let mut output = Vec::new();
    let mut sleep_time = Duration::from_micros(200);
    let slow_from = Instant::now() + Duration::from_secs(1);
    let mut on_slow = Some(on_slow);
    // The loop waits for the process to end, and not for the end of the pipe. If another thread of the host forks, the
    // forked process can keep the pipe open forever.
    loop {
        if let Some(on_slow) = on_slow.take_if(|_| Instant::now() >= slow_from) {
            on_slow();
        }
        // The pipe is read after the check, so that the output is complete if the child has ended.
        let termination = try_wait(pid);
        let is_pipe_open = read_available(&mut from_child, &mut output);

        if output.len() > MAX_OUTPUT {
            // A child that has been reaped must not be killed, because its id may already belong to another process.
            if termination.is_none() {
                kill_and_wait(pid);
            }
            return Ok((output, Termination::TooMuchOutput));
        }
        if let Some(termination) = termination {
            return Ok((output, termination));
        }
        if Instant::now() >= deadline {
            kill_and_wait(pid);
            return Ok((output, Termination::TimedOut));
        }
        if is_pipe_open {
            wait_for_input(&from_child);
        } else {
            // The child has closed the pipe and is probably about to exit. `poll` would return at once, so sleep
            // instead.
            std::thread::sleep(sleep_time);
            sleep_time = (2 * sleep_time).min(Duration::from_millis(10));
        }
    }
}

/// Converts the result of a system call that returns -1 and sets `errno` on failure.
fn check_errno(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Creates a pipe, and returns its read end, which does not block, and its write end.
///
/// Both ends are moved above [`REPLY_FD`]. If the host has closed its standard descriptors, a new pipe gets numbers
/// from 0 to 3, which would collide with the descriptors that [`spawn`] sets up for the child.
fn create_pipe() -> io::Result<(File, OwnedFd)> {
    let mut ends = [0; 2];
    // SAFETY: `pipe2` fills `ends` with two new descriptors, and `F_DUPFD_CLOEXEC` returns another new one. Each of
    // these descriptors gets exactly one owner.
    unsafe {
        check_errno(libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC))?;
        let move_up = |end: OwnedFd| {
            check_errno(libc::fcntl(end.as_raw_fd(), libc::F_DUPFD_CLOEXEC, REPLY_FD + 1))
                .map(|copy| OwnedFd::from_raw_fd(copy))
        };
        let [read_end, write_end] = ends.map(|end| OwnedFd::from_raw_fd(end)).map(move_up);
        let read_end = read_end?;
        check_errno(libc::fcntl(read_end.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK))?;
        Ok((read_end.into(), write_end?))
    }
}

/// Starts `program` with `reply_pipe` as its [`REPLY_FD`], and returns the child's process id.
fn spawn(
    program: &CStr,
    arguments: &[CString],
    environment: &[CString],
    reply_pipe: &OwnedFd,
) -> io::Result<libc::pid_t> {
    // Without this flag, glibc before 2.24 calls `fork`.
    const POSIX_SPAWN_USEVFORK: c_int = 0x40;
    // The child gets a process group of its own, so that a timeout also kills any process that the child has started.
    const FLAGS: c_int = POSIX_SPAWN_USEVFORK | libc::POSIX_SPAWN_SETPGROUP | libc::POSIX_SPAWN_SETSIGMASK;

    let argv = null_terminated_pointers(arguments);
    let envp = null_terminated_pointers(environment);
    let host_descriptors = open_descriptors();
    let mut actions = MaybeUninit::zeroed();
    let actions = actions.as_mut_ptr();
    let mut attributes = MaybeUninit::zeroed();
    let attributes = attributes.as_mut_ptr();
    let mut blocked_signals = MaybeUninit::zeroed();
    let blocked_signals = blocked_signals.as_mut_ptr();
    let mut pid = 0;

    // SAFETY: each object is initialised before its use and destroyed afterwards. `argv` and `envp` end with NULL, and
    // their strings outlive the call.
    let error = unsafe {
        // The signals that timers use are blocked. The timer of a preloaded profiler would otherwise interrupt the
        // runtime, and would kill a helper that is a script at the moment when the script calls `exec`.
        libc::sigemptyset(blocked_signals);
        let real_time_signals = libc::SIGRTMIN()..=libc::SIGRTMAX();
        for signal in [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF].into_iter().chain(real_time_signals) {
            libc::sigaddset(blocked_signals, signal);
        }
        // Each of these calls returns 0 or an error number.
        let setup_results = [
            libc::posix_spawn_file_actions_init(actions),
            libc::posix_spawnattr_init(attributes),
            libc::posix_spawnattr_setsigmask(attributes, blocked_signals),
            libc::posix_spawnattr_setflags(attributes, FLAGS as c_short),
            libc::posix_spawn_file_actions_adddup2(actions, reply_pipe.as_raw_fd(), REPLY_FD),
            libc::posix_spawn_file_actions_addopen(actions, 0, c"/dev/null".as_ptr(), libc::O_RDWR, 0),
            libc::posix_spawn_file_actions_adddup2(actions, 0, 1),
            libc::posix_spawn_file_actions_adddup2(actions, 0, 2),
        ];
        let mut error = setup_results.into_iter().find(|&result| result != 0).unwrap_or(0);
        if error == 0 {
            // MPI libraries leave sockets and shared memory open across `exec`, and a hung child would hold on to them.
            // The descriptors are closed one by one, because glibc can close a whole range only from version 2.34 on.
            for descriptor in host_descriptors.into_iter().filter(|&descriptor| descriptor > REPLY_FD) {
                libc::posix_spawn_file_actions_addclose(actions, descriptor);
            }
            error = libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv.as_ptr(), envp.as_ptr());
        }
        libc::posix_spawnattr_destroy(attributes);
        libc::posix_spawn_file_actions_destroy(actions);
        error
    };
    if error == 0 { Ok(pid) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// Returns an array in the form of `argv`. The pointers are valid as long as `strings` is.
fn null_terminated_pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
}

/// Returns the file descriptors that are open in this process, or none if /proc cannot be read.
fn open_descriptors() -> Vec<c_int> {
    let Ok(entries) = std::fs::read_dir("/proc/self/fd") else { return Vec::new() };
    entries.flatten().filter_map(|entry| parse_decimal(entry.file_name().to_str()?)).collect()
}

/// Appends the bytes that are waiting in the pipe to `output`, up to one byte more than [`MAX_OUTPUT`] in total.
/// Returns whether more bytes may come.
fn read_available(pipe: &mut File, output: &mut Vec<u8>) -> bool {
    let limit = (MAX_OUTPUT + 1).saturating_sub(output.len());
    // The pipe does not block. So `read_to_end` fails with `WouldBlock` while the pipe is open, and succeeds at its
    // end.
    pipe.take(limit as u64).read_to_end(output).is_err()
}

/// Waits until the pipe has input or is closed, but for no longer than 20 ms.
fn wait_for_input(pipe: &File) {
    const TIMEOUT_MS: c_int = 20;
    let mut request = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `request` is one valid `pollfd`. If a signal interrupts the wait, the caller only checks again sooner.
    unsafe { libc::poll(&mut request, 1, TIMEOUT_MS) };
}

/// Reaps the child and returns how it ended. Returns `None` at once if the child is still running.
fn try_wait(pid: libc::pid_t) -> Option<Termination> {
    let mut status = 0;
    // SAFETY: `status` is a valid `int`.
    match unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG) } {
        0 => None,
        ..0 => Some(Termination::StatusLost),
        _ if libc::WIFSIGNALED(status) => Some(Termination::Signalled(libc::WTERMSIG(status))),
        _ => Some(Termination::Exited(libc::WEXITSTATUS(status))),
    }
}

/// Kills the child's process group, and waits up to two seconds for the child to end. The wait has a limit because a
/// process that is stuck in a GPU driver may never die, and the host must not hang too.
fn kill_and_wait(pid: libc::pid_t) {
    // SAFETY: the signal goes only to the process group that `spawn` created.
    unsafe { libc::kill(-pid, libc::SIGKILL) };
    let deadline = Instant::now() + Duration::from_secs(2);
    while try_wait(pid).is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(1));
    }
}
