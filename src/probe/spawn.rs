//! A child process that disturbs its host as little as one can.
//!
//! `std::process::Command` will not do: on old glibc it forks, which runs the host's atfork handlers, and it fails
//! when the host ignores SIGCHLD.

use std::ffi::{CStr, CString, c_char, c_int, c_short};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::text::parse_decimal;

/// The child's descriptor for its reply. Runtimes print on the standard ones, which lead nowhere.
pub(super) const REPLY_DESCRIPTOR: c_int = 3;
const MOST_OUTPUT: usize = 4 << 20;

pub(super) enum Ending {
    /// With its status, unless the host took that first.
    Exited(Option<c_int>),
    Signalled(c_int),
    TimedOut,
    Flooded,
}

/// Runs `program` to its end or to the deadline, and returns what it wrote. `on_slow` is called if that takes more than
/// a second.
pub(super) fn run(
    program: &Path,
    arguments: &[CString],
    env: &[CString],
    deadline: Instant,
    on_slow: impl FnOnce(),
) -> io::Result<(Vec<u8>, Ending)> {
    let (mut from_child, to_parent) = pipe()?;
    let pid = spawn(&CString::new(program.as_os_str().as_encoded_bytes())?, arguments, env, &to_parent)?;
    drop(to_parent);

    let mut output = Vec::new();
    let mut pause = Duration::from_micros(200);
    let (slow, mut on_slow) = (Instant::now() + Duration::from_secs(1), Some(on_slow));
    loop {
        if let Some(on_slow) = on_slow.take_if(|_| Instant::now() >= slow) {
            on_slow();
        }
        // The end of the pipe says little: a fork elsewhere in the host can hold it open.
        let ending = reap(pid);
        let is_open = drain(&mut from_child, &mut output);
        match ending {
            _ if output.len() > MOST_OUTPUT => return Ok((output, stop(pid, ending.is_some(), Ending::Flooded))),
            Some(ending) => return Ok((output, ending)),
            None if Instant::now() >= deadline => return Ok((output, stop(pid, false, Ending::TimedOut))),
            None if is_open => wait_for_input(&from_child),
            None => {
                std::thread::sleep(pause);
                pause = (2 * pause).min(Duration::from_millis(10));
            }
        }
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Both ends are kept clear of 0 to 3, which are free if the host has closed its standard descriptors.
fn pipe() -> io::Result<(File, OwnedFd)> {
    let mut ends = [0; 2];
    // SAFETY: pipe2 fills `ends` with two new descriptors, as fcntl returns one; each gets one owner.
    unsafe {
        checked(libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC))?;
        let [read, write] = ends.map(|end| OwnedFd::from_raw_fd(end)).map(|end| {
            checked(libc::fcntl(end.as_raw_fd(), libc::F_DUPFD_CLOEXEC, REPLY_DESCRIPTOR + 1))
                .map(|moved| OwnedFd::from_raw_fd(moved))
        });
        let read = read?;
        checked(libc::fcntl(read.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK))?;
        Ok((read.into(), write?))
    }
}

fn spawn(program: &CStr, arguments: &[CString], env: &[CString], reply: &OwnedFd) -> io::Result<libc::pid_t> {
    // Without this flag, glibc before 2.24 forks.
    const USE_VFORK: c_int = 0x40;
    // A group of its own lets a deadline end whatever the child has started too.
    const FLAGS: c_int = USE_VFORK | libc::POSIX_SPAWN_SETPGROUP | libc::POSIX_SPAWN_SETSIGMASK;
    let pointers = |strings: &[CString]| -> Vec<*mut c_char> {
        strings.iter().map(|text| text.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect()
    };
    let (argv, envp) = (pointers(arguments), pointers(env));
    let inherited = open_descriptors();
    let (mut actions, mut attributes, mut blocked) =
        (MaybeUninit::zeroed(), MaybeUninit::zeroed(), MaybeUninit::zeroed());
    let (actions, attributes, blocked) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), blocked.as_mut_ptr());
    let mut pid = 0;
    // SAFETY: each object is initialised before use and destroyed after it; the arrays end with NULL and outlive the call.
    let error = unsafe {
        // A preloaded profiler's timer would interrupt the runtime, and kill a helper that is a script when it execs.
        libc::sigemptyset(blocked);
        for signal in
            [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF].into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
        {
            libc::sigaddset(blocked, signal);
        }
        let steps = [
            libc::posix_spawn_file_actions_init(actions),
            libc::posix_spawnattr_init(attributes),
            libc::posix_spawnattr_setsigmask(attributes, blocked),
            libc::posix_spawnattr_setflags(attributes, FLAGS as c_short),
            libc::posix_spawn_file_actions_adddup2(actions, reply.as_raw_fd(), REPLY_DESCRIPTOR),
            libc::posix_spawn_file_actions_addopen(actions, 0, c"/dev/null".as_ptr(), libc::O_RDWR, 0),
            libc::posix_spawn_file_actions_adddup2(actions, 0, 1),
            libc::posix_spawn_file_actions_adddup2(actions, 0, 2),
        ];
        let failed = steps.into_iter().find(|&error| error != 0);
        if failed.is_none() {
            for descriptor in inherited.into_iter().filter(|&descriptor| descriptor > REPLY_DESCRIPTOR) {
                libc::posix_spawn_file_actions_addclose(actions, descriptor);
            }
        }
        let error = failed.unwrap_or_else(|| {
            libc::posix_spawn(&mut pid, program.as_ptr(), actions, attributes, argv.as_ptr(), envp.as_ptr())
        });
        libc::posix_spawnattr_destroy(attributes);
        libc::posix_spawn_file_actions_destroy(actions);
        error
    };
    if error == 0 { Ok(pid) } else { Err(io::Error::from_raw_os_error(error)) }
}

/// MPI libraries leave sockets and shared memory open across an exec, and a hung child would hold on to them.
/// glibc can close a whole range only from 2.34 on.
fn open_descriptors() -> Vec<c_int> {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| parse_decimal(entry.file_name().to_str()?)).collect()
}

/// Reads what is there. False once the pipe has ended.
fn drain(pipe: &mut File, output: &mut Vec<u8>) -> bool {
    pipe.take((MOST_OUTPUT + 1).saturating_sub(output.len()) as u64).read_to_end(output).is_err()
}

fn wait_for_input(pipe: &File) {
    let mut watched = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: one valid pollfd. An interrupted wait only makes the caller look again sooner.
    unsafe { libc::poll(&mut watched, 1, 20) };
}

/// How the child ended, if it has.
fn reap(pid: libc::pid_t) -> Option<Ending> {
    let mut status = 0;
    // SAFETY: `status` is a valid int.
    match unsafe { libc::waitpid(pid, &mut status, libc::WNOHANG) } {
        0 => None,
        // The host ignores SIGCHLD, or has reaped the child itself.
        ..0 => Some(Ending::Exited(None)),
        _ if libc::WIFSIGNALED(status) => Some(Ending::Signalled(libc::WTERMSIG(status))),
        _ => Some(Ending::Exited(Some(libc::WEXITSTATUS(status)))),
    }
}

fn stop(pid: libc::pid_t, is_reaped: bool, why: Ending) -> Ending {
    // Once reaped, the number may be another process's.
    if !is_reaped {
        // SAFETY: signals only the group that `spawn` made.
        unsafe { libc::kill(-pid, libc::SIGKILL) };
        // A process stuck in a GPU driver may never die, and the host must not wait with it.
        let patience = Instant::now() + Duration::from_secs(2);
        while reap(pid).is_none() && Instant::now() < patience {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    why
}
