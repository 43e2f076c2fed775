//! The variables that point UCX, NCCL and libfabric at a NIC.

use super::nic::Nic;
use crate::model::{Adapter, Change, Code, Env, Note, Transport};
use crate::text::some_of;

const UCX: &str = "UCX_NET_DEVICES";
pub(crate) const NCCL: &str = "NCCL_IB_HCA";
const VERBS: &str = "FI_VERBS_DEVICE_NAME";
const EFA: &str = "FI_EFA_IFACE";
const CXI: &str = "FI_CXI_DEVICE_NAME";
pub(crate) const VARIABLES: [&str; 5] = [UCX, NCCL, VERBS, EFA, CXI];
/// For scripts.
pub(crate) const NAMES: &str = "VISDEV_NIC";

/// `nics` are the rank's, with the `notes` on them, and `all` the node's.
/// A transport's variable that `env` has already is kept, and so is NCCL's choice if
/// `nccl_file` has made one.
pub(crate) fn bind(nics: &[&Nic], notes: Vec<Note>, all: &[Nic], env: &Env, nccl_file: Option<&str>) -> Change {
    let graver = |note: Note| {
        let message = format!("{}, so no transport is pointed at one", note.message());
        if note.code == Code::NO_NIC { Note::warning(Code::NO_NIC, message) } else { note }
    };
    let mut change = Change { notes: notes.into_iter().map(graver).collect(), ..Change::default() };
    for variable in VARIABLES {
        let entries: Vec<String> = nics.iter().filter_map(|nic| entry(variable, &nic.adapter)).collect();
        if entries.is_empty() {
            continue;
        }
        let file = nccl_file.filter(|_| variable == NCCL);
        if env.has(variable) || file.is_some() {
            let place = file.map_or("already".into(), |file| format!("in {file}"));
            let message = format!("{variable} is set {place}, and is kept");
            change.notes.push(Note::info(Code::KEPT_VARIABLE, message).about(variable));
            continue;
        }
        // Without its `=`, NCCL would take mlx5_1 as a prefix of mlx5_10.
        let exact = if variable == NCCL { "=" } else { "" };
        change = change.with(variable, format_args!("{exact}{}", entries.join(",")));
        change.notes.extend(inexact_note(variable, &entries, all));
    }
    change.with_list(NAMES, nics.iter().map(|nic| nic.name()))
}

/// libfabric has no way to ask for an exact name. Its verbs provider takes each entry as a prefix, and its Slingshot
/// provider looks for a NIC's name anywhere in the value.
fn inexact_note(variable: &str, entries: &[String], all: &[Nic]) -> Option<Note> {
    let admits = |entry: &String, name: &String| match variable {
        VERBS => name.starts_with(entry),
        CXI => entry.contains(name),
        _ => false,
    };
    let names = all.iter().filter(|nic| nic.is_accessible()).filter_map(|nic| entry(variable, &nic.adapter));
    let others =
        some_of(names.filter(|name| !entries.contains(name) && entries.iter().any(|entry| admits(entry, name))));
    let message = format!("{variable}={} also admits {others}, since libfabric has no exact form", entries.join(","));
    (!others.is_empty()).then(|| Note::warning(Code::NIC_NAME_INEXACT, message).about(variable))
}

/// How `variable` names the NIC, if it is for that kind.
fn entry(variable: &str, adapter: &Adapter) -> Option<String> {
    match (variable, adapter.transport) {
        (UCX | NCCL, Transport::Verbs) => Some(format!("{}:{}", adapter.name, adapter.active_port.unwrap_or(1))),
        (VERBS, Transport::Verbs) | (EFA, Transport::Efa) | (CXI, Transport::Slingshot) => Some(adapter.name.clone()),
        _ => None,
    }
}
