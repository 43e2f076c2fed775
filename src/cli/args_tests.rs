//! The committed man pages and completions are what the definition gives, and it has every flag that was released.

use std::collections::BTreeSet;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;

/// `make generated` rewrites the file.
fn compare(path: &str, generated: &[u8]) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("packaging/share").join(path);
    if std::env::var_os("VISDEV_REGENERATE").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    let is_current = std::fs::read(&path).is_ok_and(|committed| committed == generated);
    assert!(is_current, "{} is stale: run `make generated`", path.display());
}

#[test]
fn the_man_pages() {
    let mut program = Cli::command().disable_help_subcommand(true);
    program.build();
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()).chain([&program]) {
        let (page, mut text) = (clap_mangen::Man::new(command.clone()).source("visdev"), Vec::new());
        page.render(&mut text).unwrap();
        compare(&format!("man/man1/{}", page.get_filename()), &text);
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
        clap_complete::generate(shell, &mut Cli::command(), "visdev", &mut text);
        compare(path, &text);
    }
}

#[test]
fn every_promised_flag_is_there_and_every_flag_is_promised() {
    let (mut program, mut flags) = (Cli::command().disable_help_flag(true), BTreeSet::new());
    program.build();
    for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
        for argument in command.get_arguments() {
            for name in argument.get_long_and_visible_aliases().into_iter().flatten() {
                let flag = format!("{} --{name}", command.get_name());
                if argument.get_action().takes_values() {
                    flags.extend(
                        argument.get_possible_values().iter().map(|value| format!("{flag} {}", value.get_name())),
                    );
                    flags.insert(format!("{flag} VALUE"));
                }
                if argument.get_num_args().is_some_and(|count| count.min_values() == 0) {
                    flags.insert(flag);
                }
            }
        }
    }
    let lines = include_str!("../../tests/data/interface.txt").lines().filter(|line| !line.starts_with('#'));
    let promised: BTreeSet<String> = lines.filter_map(|line| Some(line.split_once(" flag ")?.1.into())).collect();
    let gone: Vec<_> = promised.difference(&flags).collect();
    assert!(gone.is_empty(), "released flags have gone or changed: {gone:#?}");
    let new: Vec<_> = flags.difference(&promised).collect();
    assert!(new.is_empty(), "add these flags to tests/data/interface.txt: {new:#?}");
}
