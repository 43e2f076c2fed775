//! Runs the tool and other programs, and builds the C code that the tests need.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;

use super::{Node, parse_env};

/// The path of the tool under test.
pub const PROGRAM: &str = env!("CARGO_BIN_EXE_visdev");
/// The root of the repository.
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The result of a program that has ended.
pub struct Outcome {
    /// The exit status, or the negated number of the signal that killed the program.
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Outcome {
    /// Asserts that the program succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.out, self.err);
        self.out
    }

    /// Asserts that the program succeeded and printed one line, and parses that line as JSON.
    #[track_caller]
    pub fn json(self) -> Value {
        let out = self.ok();
        assert_eq!(out.lines().count(), 1, "{out}");
        serde_json::from_str(&out).unwrap()
    }

    /// Asserts that the program exited with `status`, printed no result, and wrote `words` to standard error.
    #[track_caller]
    pub fn fails(self, status: i32, words: &str) {
        // On failure `visdev env` prints the command `false`, so that `eval` fails too.
        assert_eq!((self.status, self.out.trim_start_matches("false;\n")), (status, ""), "{}", self.err);
        assert_contains!(self.err, words, "no {words:?} in {:?}", self.err);
    }
}

/// Runs a command to its end and collects its output.
pub trait Finish {
    /// Runs the command with `input` as its standard input.
    fn feed(&mut self, input: &[u8]) -> Outcome;

    /// Runs the command with an empty standard input.
    fn finish(&mut self) -> Outcome {
        self.feed(b"")
    }
}

impl Finish for Command {
    fn feed(&mut self, input: &[u8]) -> Outcome {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // The write may fail, because the program may exit before it has read its input.
            scope.spawn(move || stdin.write_all(input).is_ok());
            outcome_of(child)
        })
    }
}

/// Waits for the child process to end, and collects its output.
pub fn outcome_of(child: Child) -> Outcome {
    use std::os::unix::process::ExitStatusExt;
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome {
        status: output.status.code().unwrap_or_else(|| -output.status.signal().unwrap()),
        out: text(&output.stdout),
        err: text(&output.stderr),
    }
}

/// Prepares a command with no environment variables except `env` and a standard `PATH`.
pub fn command(program: impl AsRef<Path>, env: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").envs(parse_env(env));
    command
}

/// Prepares a command for the tool without a simulated node. `arguments` is split at white space.
pub fn visdev(arguments: &str, env: &str) -> Command {
    let mut command = command(PROGRAM, env);
    command.args(arguments.split_whitespace());
    command
}

impl Node {
    /// Prepares a command for the tool on this node.
    ///
    /// `REFUSE=` or `TRACE=` in `env` preloads tests/c/refuse.c. For example, `REFUSE=dev/kfd:13` makes that file fail
    /// with errno 13 (EACCES), and `TRACE=1` prints each path that the tool opens.
    pub fn visdev(&self, arguments: &str, env: &str) -> Command {
        let mut command = visdev(arguments, env);
        if env.contains("REFUSE=") || env.contains("TRACE=") {
            command.env("LD_PRELOAD", refusal_library());
        }
        command.env("VISDEV_ROOT", self.root());
        command
    }
}

/// Builds tests/c/refuse.c, which makes chosen files fail with a chosen error when it is preloaded.
pub fn refusal_library() -> PathBuf {
    build_library("refuse.c", "refuse.so")
}

/// Returns the folder of the `libvisdev.so` that Cargo built with these tests.
pub fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

/// Compiles the file `name` once for each test process, in a folder of its own, and returns its path.
fn build(name: &str, compiler: &str, arguments: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let make = || {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("c-{name}"));
        std::fs::create_dir_all(&folder).unwrap();
        // Another test process may be running the old file, so the new file replaces it by a rename.
        let fresh = folder.join(std::process::id().to_string());
        let flags = ["-Wall", "-Wextra", "-Werror", "-Iinclude", "-o"];
        Command::new(compiler).current_dir(CHECKOUT).args(flags).arg(&fresh).args(arguments).finish().ok();
        std::fs::rename(fresh, folder.join(name)).unwrap();
        folder.join(name)
    };
    built.entry(name.into()).or_insert_with(make).clone()
}

/// Builds the shared library `name` from the file `source` in tests/c, and returns its path.
pub fn build_library(source: &str, name: &str) -> PathBuf {
    build(name, "cc", &["-shared", "-fPIC", &format!("tests/c/{source}")])
}

/// Builds a C99 or C++11 program that is linked to libvisdev. `source` is relative to the root of the repository.
pub fn build_program(source: &str) -> PathBuf {
    let (compiler, standard) = if source.ends_with(".cpp") { ("c++", "-std=c++11") } else { ("cc", "-std=c99") };
    build_program_with(Path::new(source).file_stem().unwrap().to_str().unwrap(), compiler, &[standard, source])
}

/// Builds the program `name` with the given compiler and arguments, and links it to libvisdev.
pub fn build_program_with(name: &str, compiler: &str, arguments: &[&str]) -> PathBuf {
    let folder = library_folder().display().to_string();
    let linking = ["-pedantic", "-L", &folder, &format!("-Wl,-rpath,{folder}"), "-lvisdev", "-pthread"];
    build(name, compiler, &[arguments, &linking].concat())
}

/// Returns the variables that make a probe load tests/c/standin_cuda.c as libcuda, and also as NVML if `nvml` is true.
/// `STANDIN_GPUS` then says which GPUs the stand-in reports.
pub fn standin_cuda(nvml: bool) -> String {
    let names = ["libcuda.so.1", "libnvidia-ml.so.1"].into_iter().take(1 + usize::from(nvml));
    let folders: Vec<String> =
        names.map(|name| build_library("standin_cuda.c", name).parent().unwrap().display().to_string()).collect();
    format!("VISDEV_PROBE=auto|LD_LIBRARY_PATH={}", folders.join(":"))
}

/// Returns the value of `field` in each object of the JSON array `items`, separated by spaces.
pub fn field_values(items: &Value, field: &str) -> String {
    let text = |item: &Value| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned);
    items.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ")
}

/// Writes a shell script that can replace the probe's child process, and returns its path for `VISDEV_HELPER`.
///
/// A separate process copies the script into place. If this process had the file open for writing while another of its
/// threads forked, running the script could fail with ETXTBSY.
pub fn fake_probe_child(node: &Node, script: &str) -> PathBuf {
    node.write("script", format!("#!/bin/sh\n{script}"));
    command("install", "").args([node.path("script"), node.path("helper")]).finish().ok();
    node.path("helper")
}

/// Returns the variables for a stand-in CUDA that reports only these cards of a small node.
pub fn standin_cuda_with(cards: &[u32]) -> String {
    let gpus: Vec<String> = cards.iter().map(|card| format!("a{card}@{}", Node::pci(*card))).collect();
    format!("{}|STANDIN_GPUS={}", standin_cuda(false), gpus.join(" "))
}
