//! Notes on the node itself, and on what this process may use of it.

use super::Situation;
use crate::model::code::Code;
use crate::model::node::Access;
use crate::model::note::Note;
use crate::model::text::{counted, some_of, visible};
use crate::model::words::{Runtime, Severity};

pub(super) fn notes(situation: Situation) -> Vec<Note> {
    let Situation { node, runtime, .. } = situation;
    let mut notes: Vec<Note> = node.blocker.clone().or_else(|| access(situation)).into_iter().collect();
    for &vendor in node.vendors.iter().filter(|&&vendor| runtime.vendor().is_some_and(|own| own != vendor)) {
        let message =
            format!("this node also has {} GPUs, which the runtime {} lists", vendor.title(), vendor.runtime());
        notes.push(Note::info(Code::OtherVendor, message));
    }
    if node.gpus.is_empty() && node.is_settled() && node.blocker.is_none() && runtime != Runtime::OpenCl {
        let whose = runtime.vendor().map_or(String::new(), |vendor| format!("{} ", vendor.title()));
        notes.push(Note::info(Code::NoGpu, format!("this node has no {whose}GPU")));
    }
    notes
}

fn access(Situation { node, runtime, .. }: Situation) -> Option<Note> {
    let granted = node.gpus.iter().filter(|gpu| gpu.is_granted()).count();
    if granted == node.gpus.len() || !node.is_settled() {
        return None;
    }
    let forbidden = node.gpus.iter().filter(|gpu| gpu.access == Access::Forbidden);
    let forbidden = some_of(forbidden.filter_map(|gpu| gpu.device_node.as_ref()).map(visible));
    if !forbidden.is_empty() {
        // A site may withhold some cards on purpose, but hardly all.
        let severity = if granted == 0 { Severity::Error } else { Severity::Info };
        let message = format!(
            "this user may not use {forbidden} (is it in the owning group?), so {} does without",
            runtime.title()
        );
        return Some(Note::new(severity, Code::PermissionDenied, message));
    }
    let numbering = if granted == 0 { "" } else { ", and masks count from 0 among those" };
    let message =
        format!("this process may use {granted} of the node's {}{numbering}", counted(node.gpus.len(), "GPU"));
    Some(Note::info(Code::LimitedAccess, message))
}
