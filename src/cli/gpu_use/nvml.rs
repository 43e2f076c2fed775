//! Keeps NVML's answers on MIG modes and NVLinks in the ledger's folder for a minute.
//!
//! NVML can take more than a second to start. With these answers kept, a task farm of a thousand programs asks it once.

use serde::{Deserialize, Serialize};

use crate::cli::ledger::{self, Ledger, Lock};
use crate::list::List;
use crate::model::{Device, Severity};
use crate::probe::{NvmlCard, NvmlQuestion, Probe};
use crate::text::{fnv1a, join};

const FILE: &str = "nvml";

#[derive(Serialize, Deserialize)]
struct Answer {
    /// A hash of the root, of the path on which NVML is looked for, and of the GPUs that the asking process could open.
    view: u64,
    asked_at: u64,
    has_links: bool,
    /// A failure is kept too, since it may have taken the probe's whole time limit.
    cards: Result<Vec<String>, String>,
}

/// What NVML says about the `gpus`, which is nothing if NVML is absent or may not be asked. An error says why it failed.
pub(super) fn cards(list: &List, gpus: &[Device], needs_links: bool) -> Result<Vec<NvmlCard>, String> {
    let question = if needs_links { NvmlQuestion::Links } else { NvmlQuestion::Modes };
    let ask = || match list.ask_nvml(question) {
        Err((Severity::Info, _)) => Ok(Vec::new()),
        answer => answer.map_err(|(_, why)| why),
    };
    let root = list.files.root().filter(|_| list.caller.probe != Probe::Never);
    let Some((root, ledger)) = root.and_then(|root| Some((root, Ledger::create(ledger::new_id()).ok()?))) else {
        return ask();
    };
    let library_path = std::env::var_os("LD_LIBRARY_PATH");
    let view = fnv1a(
        format!("{} {library_path:?} {}", root.display(), join(gpus.iter().map(|gpu| &gpu.info), " ")).as_bytes(),
    );
    let recent = || {
        let answers: Vec<Answer> = ledger.read_file(FILE).unwrap_or_default();
        answers.into_iter().filter(|answer| ledger::is_recent(answer.asked_at))
    };
    let kept = || {
        let answer = recent().find(|answer| answer.view == view && (answer.has_links || !needs_links))?;
        Some(answer.cards.map(|lines| lines.iter().filter_map(|line| NvmlCard::parse(line)).collect()))
    };
    if let Some(cards) = kept() {
        return cards;
    }
    // Of the programs that start together, one asks, and the others wait for its answer.
    let _lock = ledger.lock(Lock::Nvml, ledger::PATIENCE);
    kept().unwrap_or_else(|| {
        let cards = ask();
        let lines = cards.clone().map(|cards| cards.iter().map(NvmlCard::to_string).collect());
        let answer = Answer { view, asked_at: ledger::now(), has_links: needs_links, cards: lines };
        // An answer that cannot be kept is merely asked for again.
        let _ = ledger.write_file(FILE, &Vec::from_iter(recent().filter(|old| old.view != view).chain([answer])));
        cards
    })
}
