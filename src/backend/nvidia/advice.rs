//! Notes on CUDA's other variables.

use super::mask::{LONGEST_EVERYWHERE, Order};
use super::{BY_ADDRESS, BY_SPEED, CONTAINER_GRANT, CUDA, ORDER};
use crate::backend::Context;
use crate::mask::{bad_value, letters, uuid_mask};
use crate::model::{Change, Code, Env, Note, Prediction, Severity, Uuid};
use crate::sort::CompactSort;
use crate::text::{counted, decimal};

pub(super) fn bad_order(Context { env, prediction, .. }: Context) -> Option<Note> {
    let value = env.get(ORDER)?;
    if matches!(Order::of(env), Order::ByAddress | Order::BySpeed) {
        return None;
    }
    let typed = letters(value);
    let meant = if typed.contains("PCI") || typed.contains("BUS") {
        Some(BY_ADDRESS)
    } else {
        typed.contains("FAST").then_some(BY_SPEED)
    };
    let (severity, outcome) =
        if prediction.is_refused { (Severity::Error, ", and will not start") } else { (Severity::Warning, "") };
    let rule = format!("CUDA knows only {BY_ADDRESS} and {BY_SPEED}, exactly so{outcome}");
    Some(Note { severity, ..bad_value(ORDER, value, &rule, meant) })
}

/// The GPUs that a container was given by UUID, as Kubernetes does it.
pub(crate) fn allotted_uuids(env: &Env) -> Vec<Uuid> {
    let value = String::from_utf8_lossy(env.get(CONTAINER_GRANT).unwrap_or_default());
    value.split(',').filter_map(|entry| Uuid::parse(entry.trim())).collect()
}

pub(super) fn container_grant(context: Context) -> Option<Note> {
    context.env.get(CONTAINER_GRANT)?;
    let message = format!("{CONTAINER_GRANT} tells a container runtime what to grant; CUDA itself does not read it");
    Some(beyond_the_grant(context).unwrap_or(Note::info(Code::IGNORED_VARIABLE, message)).about(CONTAINER_GRANT))
}

/// A privileged container can open every GPU, whatever it was allotted.
fn beyond_the_grant(Context { env, prediction, .. }: Context) -> Option<Note> {
    let (value, base) = (String::from_utf8_lossy(env.get(CONTAINER_GRANT)?), &prediction.base);
    let named = |entry: &str| {
        let (uuid, index) = (Uuid::parse(entry.trim()), decimal::<u32>(entry.trim()));
        base.iter().position(|device| uuid.is_some() && device.uuid == uuid || index.is_some() && device.index == index)
    };
    let mut allotted: Vec<usize> = value.split(',').map(named).collect::<Option<_>>()?;
    allotted.compact_sort();
    allotted.dedup();
    let others =
        prediction.visible.iter().filter(|device| allotted.iter().all(|&at| base[at].pci != device.pci)).count();
    if others == 0 {
        return None;
    }
    let message = format!(
        "{CONTAINER_GRANT} allots {}, but CUDA does not read it and shows {} besides, which may be other jobs'; \
         a privileged container can open them all",
        counted(allotted.len(), "GPU"),
        counted(others, "GPU"),
    );
    // Whoever has set a mask has chosen.
    if env.has(CUDA) {
        return Some(Note::info(Code::NOT_ALLOTTED, message));
    }
    let uuids: Option<Vec<Uuid>> = allotted.iter().map(|&at| base[at].uuid).collect();
    let mask = uuids.and_then(|uuids| uuid_mask(&uuids, base, LONGEST_EVERYWHERE));
    Some(Note::warning(Code::NOT_ALLOTTED, message).fixed_by(mask.map(|mask| Change::default().with(CUDA, mask))))
}

/// The prediction's doubt about the order, with its cure.
pub(super) fn unknown_order(prediction: &Prediction) -> Option<Note> {
    let doubt = prediction.doubts.iter().find(|doubt| doubt.note.code == Code::ORDER_UNKNOWN)?;
    Some(doubt.note.clone().fixed_by(Change::default().with(ORDER, BY_ADDRESS)))
}

/// The instances of a card under MIG divide its limit among them.
pub(crate) fn too_many_for_mps(model: &str, ranks: usize) -> Option<Note> {
    let limit = if is_before_volta(model) { 16 } else { 48 };
    let message = format!("{ranks} ranks share one GPU, but MPS is only sure to serve {limit}; use fewer, or no MPS");
    (ranks > limit).then(|| Note::warning(Code::MPS_LIMIT, message))
}

/// By names such as `Tesla P100`, `Quadro K620`, `GeForce GTX 1080` and `TITAN Xp`. A GTX 1650 is a Turing.
fn is_before_volta(model: &str) -> bool {
    let words: Vec<&str> = model.split(' ').collect();
    words.windows(2).any(|pair| match pair[0] {
        "Tesla" | "Quadro" | "GRID" => pair[1].starts_with(['K', 'M', 'P']) || pair[1].starts_with("GP"),
        "GT" | "GTX" => !pair[1].starts_with("16"),
        "TITAN" => pair[1].starts_with('X'),
        _ => false,
    })
}
