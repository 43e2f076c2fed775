//! The committed header, man pages, completions and pictures are what their generators give. `make generated` rewrites them.

use std::path::Path;
use std::process::Command;

use clap_complete::Shell;

#[path = "../src/bin/visdev/cli.rs"]
mod cli;

fn compare(path: &str, generated: &[u8]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if std::env::var_os("VISDEV_REGENERATE").is_some() {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, generated).unwrap();
    }
    assert!(
        std::fs::read(&path).is_ok_and(|committed| committed == generated),
        "{} is stale: run `make generated`",
        path.display()
    );
}

#[test]
#[cfg_attr(not(feature = "header"), ignore = "needs --features header")]
fn the_header() {
    compare("include/visdev.h", &std::fs::read(concat!(env!("OUT_DIR"), "/visdev.h")).unwrap());
}

#[test]
fn the_man_pages() {
    let mut program = cli::command().disable_help_subcommand(true);
    program.build();
    for command in program.get_subcommands().chain([&program]) {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()).source("visdev"), Vec::new());
        page.render(&mut text).unwrap();
        compare(&format!("share/man/man1/{}", page.get_filename()), &text);
    }
}

#[test]
fn the_completions() {
    let places = [
        (Shell::Bash, "bash-completion/completions/visdev"),
        (Shell::Zsh, "zsh/site-functions/_visdev"),
        (Shell::Fish, "fish/vendor_completions.d/visdev.fish"),
    ];
    for (shell, path) in places {
        let mut text = Vec::new();
        clap_complete::generate(shell, &mut cli::command(), "visdev", &mut text);
        compare(&format!("share/{path}"), &text);
    }
}

#[test]
fn the_pictures() {
    let pictures = [
        ("topo", "topo --node example:nvidia", Some("0,1,3")),
        ("plan", "plan --node example:nvidia --ranks 5 --share --cpus 0-7;8-15;16-23;32-39;24-31", None),
    ];
    for (name, arguments, mask) in pictures {
        let mut visdev = Command::new(env!("CARGO_BIN_EXE_visdev"));
        visdev
            .args(arguments.split(' '))
            .arg("--svg")
            .env_clear()
            .envs(mask.map(|mask| ("CUDA_VISIBLE_DEVICES", mask)));
        let output = visdev.output().unwrap();
        assert!(output.status.success(), "{arguments}");
        compare(&format!("docs/{name}.svg"), &output.stdout);
    }
}
