//! Tests a ledger that is damaged, locked, removed or unavailable. The ledger is the folder in /dev/shm that records a
//! user's claims. tests/system/claims tests other users' ledgers.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use crate::support::{
    Finish, Holder, Node, PRINT_INDEX, PROGRAM, command, parse_env, skip_outside_ci, standin_cuda, start, wait_until,
};

/// A node whose programs see a private folder as `/dev/shm`, so that a test can damage its ledger without affecting
/// other tests.
struct Sandbox(Node);

impl Sandbox {
    /// Returns `None`, after reporting a skip, if this machine cannot make the private mount.
    fn new() -> Option<Self> {
        let sandbox = Self(Node::nvidia(2));
        sandbox.0.make("shm");
        let works = sandbox.run("", "true").output().is_ok_and(|output| output.status.success());
        if !works {
            skip_outside_ci("a private /dev/shm needs unshare and user namespaces");
        }
        works.then_some(sandbox)
    }

    fn run(&self, flags: &str, script: &str) -> Command {
        let line = format!("mount --bind \"$VISDEV_ROOT/shm\" /dev/shm && exec {PROGRAM} run {flags} -- sh -c \"$0\"");
        let mut unshare = command("unshare", "");
        unshare.args(["-Urm", "sh", "-c", &line, script]).env("VISDEV_ROOT", self.0.root());
        unshare
    }

    fn hold(&self, flags: &str) -> Holder {
        Holder(start(&mut self.run(flags, Holder::SCRIPT)))
    }

    fn folder(&self) -> PathBuf {
        fs::read_dir(self.0.path("shm")).unwrap().next().unwrap().unwrap().path()
    }

    fn waiters(&self) -> usize {
        let record = fs::read(self.folder().join("record")).unwrap_or_default();
        serde_json::from_slice::<serde_json::Value>(&record)
            .map_or(0, |record| record["queue"].as_array().unwrap().len())
    }

    /// A plain `run` starts on this device, after a warning with these words.
    #[track_caller]
    fn warns(&self, index: &str, words: &str) {
        let outcome = self.run("", PRINT_INDEX).finish();
        assert_contains!(outcome.err, "warning[no-claims]");
        assert_contains!(outcome.err, words);
        assert_eq!(outcome.ok().trim(), index);
    }
}

fn make_fifo(path: &std::path::Path) {
    command("mkfifo", "").arg(path).finish().ok();
}

#[test]
fn a_bad_record_gives_a_warning_and_is_replaced() {
    let Some(sandbox) = Sandbox::new() else { return };
    let (record, target) = (sandbox.folder().join("record"), sandbox.0.path("target"));
    let damages: [(&dyn Fn(), &str); 5] = [
        (&|| fs::write(&record, b"{\"claims\":[\x1b[2J").unwrap(), "damaged"),
        (&|| fs::write(&record, "[".repeat(1 << 20)).unwrap(), "damaged"),
        (&|| File::create(&record).unwrap().set_len(1 << 40).unwrap(), "larger than"),
        (&|| make_fifo(&record), "not a regular file"),
        (&|| symlink(&target, &record).unwrap(), "symbolic links"),
    ];
    for (damage, words) in damages {
        fs::remove_file(&record).unwrap();
        damage();
        sandbox.warns("0", words);
        assert_eq!(sandbox.run("", PRINT_INDEX).finish().err, "");
    }
    assert!(!target.exists(), "visdev has written through the symbolic link to {target:?}");
}

#[test]
fn with_no_usable_ledger_run_warns_and_a_wait_is_refused() {
    let Some(sandbox) = Sandbox::new() else { return };
    let (folder, lock) = (sandbox.folder(), sandbox.folder().join("lock"));
    let check = |words: &str| {
        sandbox.warns("0", words);
        sandbox.run("--wait", PRINT_INDEX).finish().fails(1, "--wait needs the ledger");
    };
    command("chmod", "").arg("666").arg(&lock).finish().ok();
    check("other users have access");
    fs::remove_file(&lock).unwrap();
    make_fifo(&lock);
    check("not a regular file");
    fs::remove_dir_all(&folder).and_then(|()| symlink(sandbox.0.root(), &folder)).unwrap();
    check("not a directory");
}

/// Locks the ledger as a process would that was stopped while it held the lock.
#[expect(unsafe_code)]
fn lock_ledger(sandbox: &Sandbox) -> File {
    let file = File::options().write(true).open(sandbox.folder().join("lock")).unwrap();
    // SAFETY: the struct is plain numbers, and the command reads one such struct.
    unsafe {
        let first_byte = libc::flock { l_type: libc::F_WRLCK as _, l_len: 1, ..std::mem::zeroed() };
        assert_eq!(libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLKW, &raw const first_byte), 0);
    }
    file
}

#[test]
fn with_a_stuck_lock_programs_still_get_different_gpus_and_a_waiter_retries() {
    let Some(sandbox) = Sandbox::new() else { return };
    let (lock, started) = (lock_ledger(&sandbox), Instant::now());
    let mut waiter = sandbox.hold("--wait");
    let mut programs = [(); 3].map(|()| sandbox.hold(""));
    let mut indices: Vec<String> = programs.iter_mut().filter_map(Holder::line).collect();
    indices.sort();
    assert_eq!(indices, ["0", "1"]);
    assert!(started.elapsed().as_secs() >= 5, "the programs waited only {:?} for the lock", started.elapsed());
    drop(programs);
    sandbox.warns("0", "locked for 5 s");
    sandbox.run("--wait-timeout 0.1", PRINT_INDEX).finish().fails(1, "gave up");
    assert_eq!(waiter.0.try_wait().unwrap(), None, "the waiter has given up");
    drop(lock);
    assert_eq!(waiter.line().unwrap(), "0");
}

#[test]
fn a_waiter_outlives_the_removal_of_the_ledger() {
    let Some(sandbox) = Sandbox::new() else { return };
    let mut holder = sandbox.hold("--gpus 2");
    holder.line().unwrap();
    let mut waiter = sandbox.hold("--wait");
    wait_until(|| (sandbox.waiters() == 1).then_some(()));
    fs::rename(sandbox.folder(), sandbox.0.path("removed")).unwrap();
    assert_eq!(waiter.line().unwrap(), "0");
    assert_eq!(sandbox.run("", PRINT_INDEX).finish().ok(), "1\n");
}

#[test]
fn other_users_may_read_the_record_which_has_no_command_line() {
    let Some(sandbox) = Sandbox::new() else { return };
    sandbox.run("", "true secret").finish().ok();
    let modes = command("stat", "").current_dir(sandbox.folder()).args(["-c%a", ".", "record", "lock"]).finish().ok();
    assert_eq!(modes, "755\n644\n600\n");
    assert_not_contains!(fs::read_to_string(sandbox.folder().join("record")).unwrap(), "secret");
}

#[test]
fn the_stored_hash_of_the_launchers_variables_does_not_depend_on_the_compiler() {
    let Some(sandbox) = Sandbox::new() else { return };
    // With no launcher, all ten hashed values are missing. This number is the FNV-1a hash of ten zero bytes.
    assert_contains!(fs::read_to_string(sandbox.folder().join("record")).unwrap(), "7625447167376158605");
}

#[test]
fn the_drafts_of_killed_writers_are_deleted() {
    let Some(sandbox) = Sandbox::new() else { return };
    let drafts = ["draft-1", "nvml-draft-1"].map(|name| sandbox.folder().join(name));
    for draft in &drafts {
        fs::write(draft, "").unwrap();
    }
    sandbox.run("", "true").envs(parse_env(&standin_cuda(true))).finish().ok();
    assert_eq!(drafts.map(|draft| draft.exists()), [false, false]);
}

#[test]
fn a_full_queue_refuses_a_waiter_and_loses_no_claim() {
    let Some(sandbox) = Sandbox::new() else { return };
    let mut holder = sandbox.hold("");
    assert_eq!(holder.line().unwrap(), "0");
    let _waiter = sandbox.hold("--wait --gpus 2");
    wait_until(|| (sandbox.waiters() == 1).then_some(()));
    // Copies of a live waiter stand for thousands of processes, and fill the record almost to its limit of 4 MiB.
    let path = sandbox.folder().join("record");
    let mut record: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    let waiter = record["queue"][0].clone();
    let copies = ((4 << 20) - record.to_string().len()) / (waiter.to_string().len() + 1);
    record["queue"] = vec![waiter; copies + 1].into();
    fs::write(path.with_extension("new"), record.to_string()).unwrap();
    fs::rename(path.with_extension("new"), &path).unwrap();

    sandbox.run("--wait-timeout 10", PRINT_INDEX).finish().fails(1, "the queue is full");
    sandbox.run("--devices 0", PRINT_INDEX).finish().fails(1, "no device is free");
}
