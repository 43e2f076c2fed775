//! Both sides of the exchange with the child: `visdev --probe-child RUNTIME SECONDS [MODE [HOME]]`.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::reply::{Failure, Reply};
use super::spawn::{Ending, REPLY_DESCRIPTOR};
use super::{Launch, ProbeMode, ProbeRequest, helper, spawn};
use crate::model::{Code, Note};
use crate::text::escaped_path;

pub(super) const FLAG: &str = "--probe-child";

/// The runtime's reply, or a note on why there is none.
pub(crate) fn ask_child(request: ProbeRequest, launch: &Launch) -> Result<Reply, Note> {
    let helper = helper::find(launch)?;
    let failure = |why: &str| {
        Note::warning(
            Code::PROBE_FAILED,
            format!("{} could not be asked: {} {why}", request.title(), escaped_path(&helper.name)),
        )
    };
    let seconds = launch.deadline.saturating_duration_since(Instant::now()).as_millis().div_ceil(1000).to_string();
    let words = [helper.flag, request.runtime.as_str(), &seconds, request.mode.as_argument()].map(OsStr::new);
    let arguments = [helper.name.as_os_str()].into_iter().chain(words).chain(request.home.map(Path::as_os_str));
    let arguments: Vec<CString> = arguments.filter_map(|word| CString::new(word.as_bytes()).ok()).collect();
    let env = launch.environ.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let env: Vec<CString> = env.filter_map(|entry| CString::new(entry).ok()).collect();

    let say_slow = || launch.on_wait.map_or((), |say| say(request.title(), &seconds));
    let (output, ending) = spawn::run(&helper.path, &arguments, &env, launch.deadline, say_slow)
        .map_err(|error| failure(&format!("did not start: {error}")))?;
    let output = String::from_utf8_lossy(&output);
    match (Reply::parse(&output), ending) {
        (_, Ending::Flooded) => Err(failure("wrote without end")),
        (Some(reply), _) => Ok(reply),
        (None, Ending::TimedOut) => {
            Err(failure(&format!("gave no answer in {seconds} s; VISDEV_PROBE_TIMEOUT allows longer")))
        }
        // The header alone means that the child was sound until it loaded the runtime. Anyone may have sent SIGKILL.
        (None, Ending::Signalled(signal)) if output == Reply::HEADER && signal != libc::SIGKILL => {
            Ok(Reply::Crashed(Failure::Other(format!("it died of signal {signal}"))))
        }
        (None, Ending::Exited(None)) if output == Reply::HEADER => Ok(Reply::Crashed(Failure::Other("it died".into()))),
        (None, Ending::Signalled(signal)) => Err(failure(&format!("died of signal {signal}"))),
        (None, Ending::Exited(Some(status @ 1..))) => Err(failure(&format!("exited with status {status}"))),
        (None, Ending::Exited(_)) => Err(failure("gave no reply that this version of the library can read")),
    }
}

/// For the tool's `main`. If `arguments` are those of a probe child, answers with `probe` and ends the process.
pub(crate) fn serve(arguments: &[OsString], probe: fn(ProbeRequest) -> Reply) {
    helper::IS_THIS_PROGRAM.store(true, std::sync::atomic::Ordering::Relaxed);
    if arguments.get(1).is_some_and(|word| word == FLAG) {
        answer(arguments, probe);
    }
}

/// Answers the parent and ends the process. Returns only if there is no parent to answer, or the arguments are bad.
pub(super) fn answer(arguments: &[OsString], probe: fn(ProbeRequest) -> Reply) {
    let word = |at: usize| arguments.get(at).and_then(|word| word.to_str());
    let (Some(Ok(runtime)), Some(Ok(seconds))) = (word(2).map(str::parse), word(3).map(str::parse::<u32>)) else {
        return;
    };
    // SAFETY: plain calls on this process's own state. The descriptor is checked to be open, and has no other owner.
    let mut parent = unsafe {
        if libc::fcntl(REPLY_DESCRIPTOR, libc::F_SETFD, libc::FD_CLOEXEC) != 0 {
            return;
        }
        // Some masks crash a runtime, and a job must not leave a core file for each rank.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        File::from_raw_fd(REPLY_DESCRIPTOR)
    };
    // In case the parent is killed before its deadline. An alarm would take its signal from a preloaded profiler.
    let _ = std::thread::Builder::new().spawn(move || {
        std::thread::sleep(Duration::from_secs(u64::from(seconds) + 5));
        end(1)
    });
    let request = ProbeRequest {
        runtime,
        mode: ProbeMode::from_argument(word(4).unwrap_or_default()),
        home: arguments.get(5).map(Path::new),
    };
    let sent =
        write!(parent, "{}", Reply::HEADER).and_then(|()| parent.write_all(probe(request).to_string().as_bytes()));
    end(sent.is_err().into())
}

pub(super) fn end(status: i32) -> ! {
    // SAFETY: ends the process without the runtime's teardown, which can hang.
    unsafe { libc::_exit(status) }
}
