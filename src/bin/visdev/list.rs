//! `visdev list`.

use clap::ArgMatches;
use visdev::{Certainty, List, Startup};

use crate::arguments;
use crate::output::{self, Failure, Status};
use crate::words::counted;

pub fn main(matches: &ArgMatches) -> Result<Status, Failure> {
    let query = arguments::query(matches)?;
    let lists = if arguments::wants_all_runtimes(matches) { query.run_all()? } else { vec![query.run()?] };
    for (position, list) in lists.iter().enumerate() {
        if matches.get_flag("json") {
            output::print_json(list)?;
        } else {
            let replay = list.notes().iter().find(|note| note.code() == "replay");
            let replay = replay.map_or(String::new(), |note| format!("({})\n", note.message()));
            output::print(format_args!("{}{}\n{list}{replay}", if position == 0 { "" } else { "\n" }, heading(list)))?;
            output::warn(list.notes(), if lists.len() == 1 { &["other-vendor", "other-devices"] } else { &[] });
        }
    }
    Ok(Status::Success)
}

pub fn heading(list: &List) -> String {
    let Some(runtime) = list.runtime() else {
        return match list.certainty() {
            Certainty::Unknown => "It is unknown whether this machine has a GPU.".into(),
            _ => "This machine has no GPU. To see an invented one: visdev list --node example:nvidia \
                  (or example:amd, example:intel)"
                .into(),
        };
    };
    let outcome = match (list.startup(), list.certainty()) {
        (Startup::Fails, _) => "fails at start-up".into(),
        (_, Certainty::Unknown) if list.is_empty() => "GPUs not known".into(),
        (_, Certainty::Unknown) => format!("a guess of {}", counted(list.len(), "GPU")),
        _ => format!("{} visible", counted(list.len(), "GPU")),
    };
    format!("{runtime}: {outcome} (certainty: {}, source: {})", list.certainty(), list.source())
}
