//! Notes on the node itself, and on what this process may use of it.

use crate::backend;
use crate::backend::Context;
use crate::model::{Access, Code, Note, Severity, Vendor};
use crate::text::{abbreviated_list, count_of, escaped};

pub(super) fn notes(context: Context) -> Vec<Note> {
    let Context { backend, node, .. } = context;
    let mut notes: Vec<Note> =
        node.blocker.as_ref().map(|blocker| blocker.note.clone()).or_else(|| access(context)).into_iter().collect();
    for &other in node.vendors.iter().filter(|&&other| backend.vendor.is_some_and(|own| own != other)) {
        let runtime = backend::main_runtime(other);
        let message = format!("this node also has {} GPUs, which the runtime {runtime} lists", other.title());
        notes.push(Note::info(Code::OTHER_VENDOR, message));
    }
    if node.gpus.is_empty() && node.are_gpus_known() && node.blocker.is_none() {
        notes.push(Note::info(Code::NO_GPU, format!("this node has no {}", gpu_noun(backend.vendor))));
    }
    notes
}

/// "GPU", after the vendor's name if there is one.
pub(crate) fn gpu_noun(vendor: Option<Vendor>) -> String {
    match vendor {
        Some(vendor) => format!("{} GPU", vendor.title()),
        None => "GPU".into(),
    }
}

fn access(Context { node, runtime, .. }: Context) -> Option<Note> {
    let granted = node.gpus.iter().filter(|gpu| gpu.is_granted()).count();
    if granted == node.gpus.len() || !node.are_gpus_known() {
        return None;
    }
    let forbidden = node.gpus.iter().filter(|gpu| gpu.access == Access::Forbidden);
    let forbidden = abbreviated_list(forbidden.filter_map(|gpu| gpu.device_node.as_deref()).map(escaped));
    if !forbidden.is_empty() {
        // A site may withhold some cards on purpose, but hardly all.
        let severity = if granted == 0 { Severity::Error } else { Severity::Info };
        let message = format!(
            "this user may not use {forbidden} (is it in the owning group?), so {} does without",
            runtime.title()
        );
        return Some(Note::new(severity, Code::PERMISSION_DENIED, message));
    }
    let numbering = if granted == 0 { "" } else { ", and masks count from 0 among those" };
    let message =
        format!("this process may use {granted} of the node's {}{numbering}", count_of(node.gpus.len(), "GPU"));
    Some(Note::info(Code::LIMITED_ACCESS, message))
}
