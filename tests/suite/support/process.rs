//! Runs the program, and builds C code against the library under test.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;

use super::{Node, vars};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_visdev");
pub const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Outcome {
    /// The exit status, or minus the signal.
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let out = self.ok();
        assert_eq!(out.lines().count(), 1, "{out}");
        serde_json::from_str(&out).unwrap()
    }

    #[track_caller]
    pub fn fails(self, status: i32, words: &str) {
        // `env` prints a command that fails.
        assert_eq!((self.status, self.out.trim_start_matches("false;\n")), (status, ""), "{}", self.err);
        assert_contains!(self.err, words, "no {words:?} in {:?}", self.err);
    }
}

pub trait Finish {
    fn feed(&mut self, input: &[u8]) -> Outcome;

    fn finish(&mut self) -> Outcome {
        self.feed(b"")
    }
}

impl Finish for Command {
    fn feed(&mut self, input: &[u8]) -> Outcome {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        std::thread::scope(|scope| {
            // A refusal may come before the input has been read.
            scope.spawn(move || stdin.write_all(input).is_ok());
            outcome_of(child)
        })
    }
}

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

/// A program with no variables but `env` and the system's PATH.
pub fn command(program: impl AsRef<Path>, env: &str) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", "/usr/bin:/bin").envs(vars(env));
    command
}

pub fn visdev(arguments: &str, env: &str) -> Command {
    let mut command = command(PROGRAM, env);
    command.args(arguments.split_whitespace());
    command
}

impl Node {
    /// The program on this node. `REFUSE` and `TRACE` in `env` go to tests/c/refuse.c.
    pub fn visdev(&self, arguments: &str, env: &str) -> Command {
        let mut command = visdev(arguments, env);
        if env.contains("REFUSE=") || env.contains("TRACE=") {
            command.env("LD_PRELOAD", refusals());
        }
        command.env("VISDEV_ROOT", self.root());
        command
    }
}

/// The library to preload for the kernel's refusals.
pub fn refusals() -> PathBuf {
    library("refuse.c", "refuse.so")
}

/// The folder of the `libvisdev.so` that Cargo built with these tests.
pub fn library_folder() -> PathBuf {
    std::env::current_exe().unwrap().parent().unwrap().into()
}

/// Builds `name` once for the whole test process, in a folder of its own.
fn build(name: &str, compiler: &str, arguments: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let make = || {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("c-{name}"));
        std::fs::create_dir_all(&folder).unwrap();
        // Another test process may be running the old file.
        let fresh = folder.join(std::process::id().to_string());
        let flags = ["-Wall", "-Wextra", "-Werror", "-Iinclude", "-o"];
        Command::new(compiler).current_dir(CHECKOUT).args(flags).arg(&fresh).args(arguments).finish().ok();
        std::fs::rename(fresh, folder.join(name)).unwrap();
        folder.join(name)
    };
    built.entry(name.into()).or_insert_with(make).clone()
}

pub fn library(source: &str, name: &str) -> PathBuf {
    build(name, "cc", &["-shared", "-fPIC", &format!("tests/c/{source}")])
}

/// A C99 or C++11 program linked to libvisdev.
pub fn linked(source: &str) -> PathBuf {
    let (compiler, standard) = if source.ends_with(".cpp") { ("c++", "-std=c++11") } else { ("cc", "-std=c99") };
    linked_as(Path::new(source).file_stem().unwrap().to_str().unwrap(), compiler, &[standard, source])
}

pub fn linked_as(name: &str, compiler: &str, arguments: &[&str]) -> PathBuf {
    let folder = library_folder().display().to_string();
    let linking = ["-pedantic", "-L", &folder, &format!("-Wl,-rpath,{folder}"), "-lvisdev", "-pthread"];
    build(name, compiler, &[arguments, &linking].concat())
}

/// The variables that make a probe find the stand-in for CUDA, and for NVML too if `nvml`.
pub fn standin_cuda(nvml: bool) -> String {
    let names = ["libcuda.so.1", "libnvidia-ml.so.1"].into_iter().take(1 + usize::from(nvml));
    let folders: Vec<String> =
        names.map(|name| library("standin_cuda.c", name).parent().unwrap().display().to_string()).collect();
    format!("VISDEV_PROBE=auto|LD_LIBRARY_PATH={}", folders.join(":"))
}

/// The values of one field of each item, separated by blanks.
pub fn each(items: &Value, field: &str) -> String {
    let text = |item: &Value| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned);
    items.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(" ")
}

/// A script that stands for the probe's child.
/// Copied by another process: a file that one of our threads holds open for writing during a fork cannot be run.
pub fn helper(node: &Node, script: &str) -> PathBuf {
    node.write("script", format!("#!/bin/sh\n{script}"));
    command("install", "").args([node.path("script"), node.path("helper")]).finish().ok();
    node.path("helper")
}

/// The variables for a CUDA that has only these cards.
pub fn showing(cards: &[u32]) -> String {
    let gpus: Vec<String> = cards.iter().map(|card| format!("a{card}@{}", Node::pci(*card))).collect();
    format!("{}|STANDIN_GPUS={}", standin_cuda(false), gpus.join(" "))
}
