//! Notes on variables that are misspelt, shadowed, ignored or given a value that means nothing.

use super::Situation;
use super::intent::{self, Intent};
use super::masks::NO_DEVICE;
use crate::model::change::Change;
use crate::model::code::Code;
use crate::model::env::Env;
use crate::model::note::Note;
use crate::model::prediction::Hierarchy;
use crate::model::text::{is_printable, quoted, visible};
use crate::model::variables::{
    CONTAINER_GRANT, CUDA, CUDA_ORDER, GPU_ORDINAL, HIP, MASKS, ONEAPI_SELECTOR, ROCR, ZE, ZE_HIERARCHY, ZE_MASKS,
    ZE_ORDERS, meant_name,
};
use crate::model::words::Runtime;

pub(super) fn findings(situation: Situation) -> Vec<Note> {
    let Situation { node, runtime, env, .. } = situation;
    let mut notes = bad_values(situation);
    notes.extend(env.iter().filter_map(|(name, value)| Some(misspelt(env, name, meant_name(name)?, value))));
    // Under OpenCL, or where not even the vendor is known, any mask may be read.
    if runtime.vendor().is_some() || runtime == Runtime::Auto && node.is_settled() {
        let unread =
            MASKS.into_iter().filter(|&name| situation.prediction.stages.iter().all(|stage| stage.variable != name));
        notes.extend(unread.filter_map(|name| Some(unread_mask(situation, name, env.get(name)?))));
    }
    if runtime == Runtime::Cuda && env.has(CONTAINER_GRANT) {
        let message =
            format!("{CONTAINER_GRANT} tells a container runtime what to grant; CUDA itself does not read it");
        notes.push(Note::info(Code::IgnoredVariable, message).about(CONTAINER_GRANT));
    }
    notes
}

/// Takes a value from `from` to `to`. A mask's own mistakes are mended by a later step.
/// A fix is pasted into a shell, so it cannot carry a value that is not printable.
fn moved(from: &str, to: &str, value: &[u8]) -> Option<Change> {
    let spellings = [String::from_utf8_lossy(value).into_owned(), intent::plain(value).trim().to_owned()];
    let change = Change::default().without([from]);
    Some(match spellings.into_iter().find(|text| is_printable(text))?.as_str() {
        "" if MASKS.contains(&to) => change.with(to, NO_DEVICE),
        "" => change,
        text => change.with(to, text),
    })
}

fn misspelt(env: &Env, name: &str, meant: &str, value: &[u8]) -> Note {
    let fix = if env.has(meant) { Some(Change::default().without([name])) } else { moved(name, meant, value) };
    let message = format!("no runtime reads {}; did you mean {meant}?", visible(name));
    Note::warning(Code::MisspeltVariable, message).about(name).fixed_by(fix)
}

fn unread_mask(situation: Situation, name: &'static str, value: &[u8]) -> Note {
    let Situation { runtime, prediction, env, .. } = situation;
    let title = runtime.title();
    let remark = |code, message: String| Note::info(code, message).about(name);
    if runtime == Runtime::Rocr && [HIP, CUDA].contains(&name) {
        return remark(
            Code::IgnoredVariable,
            format!("ROCr does not read {name}, but HIP applies it on top of this list"),
        );
    }
    if let Some(vendor) = situation.other_reader(name) {
        return remark(
            Code::IgnoredVariable,
            format!("{name} is for this node's {} GPUs, and has no effect on {title}", vendor.title()),
        );
    }
    let is_rival = runtime == Runtime::Hip && name == CUDA || runtime == Runtime::LevelZero && ZE_MASKS.contains(&name);
    let (code, cause) = match prediction.stages.last().filter(|_| is_rival) {
        Some(winner) => {
            (Code::ShadowedVariable, format!("{title} does not read {name} while {} is set", winner.variable))
        }
        None if runtime == Runtime::Auto => (Code::IgnoredVariable, format!("{name} is set, but this node has no GPU")),
        None if name == GPU_ORDINAL => {
            (Code::IgnoredVariable, format!("{title} does not read {name}, which is for AMD's OpenCL"))
        }
        None => (Code::IgnoredVariable, format!("{title} does not read {name}, and nothing else on this node does")),
    };
    // Schedulers write one list to every vendor's variable.
    let is_echo = prediction.stages.iter().any(|stage| stage.value == value)
        || runtime == Runtime::Rocr && env.first_of(&[HIP, CUDA]).is_some_and(|(_, mask)| mask == value);
    if is_echo {
        return remark(code, format!("{cause}; it only repeats the mask"));
    }
    if prediction.visible.is_empty() && intent::read(value) == Intent::Nothing {
        return remark(code, cause);
    }
    let own = match runtime {
        Runtime::Cuda => Some(CUDA),
        Runtime::Hip | Runtime::Rocr => Some(ROCR),
        Runtime::LevelZero => Some(ZE),
        Runtime::Auto | Runtime::OpenCl => None,
    };
    let fix = match own.filter(|_| prediction.stages.is_empty() && !prediction.base.is_empty()) {
        Some(own) => moved(name, own, value),
        None => Some(Change::default().without([name])),
    };
    Note::warning(code, cause).about(name).marked(0..value.len(), "this has no effect").fixed_by(fix)
}

fn bad_values(Situation { runtime, env, prediction, .. }: Situation) -> Vec<Note> {
    let complaint = |name: &str, value: &[u8], rule: String, meant: Option<&str>| {
        let fix = meant.map_or(Change::default().without([name]), |meant| Change::default().with(name, meant));
        let message = format!("{name} is {}, but {rule}", quoted(value));
        Note::warning(Code::BadValue, message).about(name).marked(0..value.len(), "not understood").fixed_by(fix)
    };
    let letters = |value: &[u8]| -> String {
        value
            .iter()
            .filter(|byte| byte.is_ascii_alphanumeric())
            .map(|byte| char::from(byte.to_ascii_uppercase()))
            .collect()
    };
    let mut notes = Vec::new();
    if let Some(value) = env
        .get(CUDA_ORDER)
        .filter(|&value| runtime == Runtime::Cuda && value != b"PCI_BUS_ID" && value != b"FASTEST_FIRST")
    {
        let meant = [("PCI", "PCI_BUS_ID"), ("BUS", "PCI_BUS_ID"), ("FAST", "FASTEST_FIRST")];
        let meant = meant.into_iter().find(|(sign, _)| letters(value).contains(sign)).map(|(_, word)| word);
        notes.push(complaint(CUDA_ORDER, value, "CUDA knows only PCI_BUS_ID and FASTEST_FIRST".into(), meant));
    }
    let Some(hierarchy) = prediction.hierarchy else { return notes };
    if let Some(value) = env.get(ZE_HIERARCHY).filter(|&value| value != hierarchy.as_str().as_bytes()) {
        let meant =
            Hierarchy::ALL.into_iter().map(Hierarchy::as_str).find(|word| letters(value).starts_with(&word[..4]));
        let rule = format!(
            "Level Zero knows only FLAT, COMPOSITE and COMBINED, exactly so, and falls back to {}",
            hierarchy.as_str()
        );
        notes.push(complaint(ZE_HIERARCHY, value, rule, meant));
    }
    if let Some((name, value)) =
        env.first_of(&ZE_ORDERS).filter(|(_, value)| ["TRUE", "YES", "ON"].contains(&&*letters(value)))
    {
        notes.push(complaint(name, value, "Level Zero reads it as a number, so that means off".into(), Some("1")));
    }
    notes
}

/// SYCL applies this variable to the list that the masks leave.
pub(crate) fn selector_note(runtime: Runtime, env: &Env) -> Option<Note> {
    let value = env.get(ONEAPI_SELECTOR).filter(|_| runtime != Runtime::Auto)?;
    let text = String::from_utf8_lossy(value).to_ascii_lowercase();
    let backend = match runtime {
        Runtime::LevelZero => "level_zero",
        Runtime::Rocr => "hip",
        other => other.as_str(),
    };
    let keeps_all = |term: &str| {
        term.split_once(':').is_some_and(|(named, items)| {
            ["*", backend].contains(&named.trim()) && items.split(',').any(|item| ["*", "gpu"].contains(&item.trim()))
        })
    };
    let message = format!("{ONEAPI_SELECTOR} is {}, so a SYCL program filters this list further", quoted(value));
    (text.contains('!') || !text.split(';').any(keeps_all))
        .then(|| Note::info(Code::FiltersAgain, message).about(ONEAPI_SELECTOR))
}
