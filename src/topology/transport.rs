//! The variables that point UCX, NCCL and libfabric at NICs.
//!
//! Only UCX's differs from rank to rank. NCCL numbers a NIC by its place in the process's own list, and then fuses the
//! local ranks' topologies, so all must have one list. Under aws-ofi-nccl that list is libfabric's.

use crate::model::{Change, Code, Env, Nic, Note, Transport};
use crate::text::{abbreviated_list, join};

const UCX: &str = "UCX_NET_DEVICES";
pub(crate) const NCCL: &str = "NCCL_IB_HCA";
const EFA: &str = "FI_EFA_IFACE";
const CXI: &str = "FI_CXI_DEVICE_NAME";
pub(crate) const VARIABLES: [&str; 4] = [UCX, NCCL, EFA, CXI];
/// For scripts.
pub(crate) const NAMES: &str = "VISDEV_NIC";

/// `own` are the rank's NICs, with the `notes` on them, and `all` the node's. A transport's variable that `env` has
/// already is kept. If NCCL's is not ours to set for another reason, `nccl_note` gives that.
pub(crate) fn bind(own: &[&Nic], notes: Vec<Note>, all: &[Nic], env: &Env, nccl_note: Option<Note>) -> Change {
    let as_warning = |note: Note| {
        let message = format!("{}, so no transport is pointed at one", note.message());
        if note.code == Code::NO_NIC { Note::warning(Code::NO_NIC, message) } else { note }
    };
    let mut change = Change { notes: notes.into_iter().map(as_warning).collect(), ..Change::default() };
    let values = [
        (UCX, ports(own.iter().copied())),
        // Without its `=`, NCCL would take mlx5_1 as a prefix of mlx5_10.
        (NCCL, ports(all.iter().filter(|nic| nic.is_fit())).map(|list| format!("={list}"))),
        (EFA, narrowed(all, Transport::Efa)),
        (CXI, narrowed(all, Transport::Slingshot)),
    ];
    for (variable, value) in values {
        let Some(value) = value else { continue };
        if env.has(variable) {
            change.notes.push(kept(variable, "already"));
        } else if variable == NCCL && nccl_note.is_some() {
            change.notes.extend(nccl_note.clone());
        } else {
            change.notes.extend(inexact_note(&value, all).filter(|_| variable == CXI));
            change = change.with(variable, value);
        }
    }
    change.with_list(NAMES, own.iter().map(|nic| nic.name()))
}

pub(crate) fn kept(variable: &str, place: &str) -> Note {
    Note::info(Code::KEPT_VARIABLE, format!("{variable} is set {place}, and is kept")).with_variable(variable)
}

/// The InfiniBand and RoCE ones, as in `mlx5_0:1,mlx5_1:1`.
fn ports<'a>(nics: impl Iterator<Item = &'a Nic>) -> Option<String> {
    let verbs = nics.filter(|nic| nic.transport == Transport::Verbs);
    let list = join(verbs.map(|nic| format!("{}:{}", nic.name(), nic.active_port.unwrap_or(1))), ",");
    Some(list).filter(|list| !list.is_empty())
}

fn usable(all: &[Nic], transport: Transport) -> impl Iterator<Item = &Nic> {
    all.iter().filter(move |nic| nic.transport == transport && nic.is_usable())
}

/// The fit NICs of a kind, if libfabric would use others too.
fn narrowed(all: &[Nic], transport: Transport) -> Option<String> {
    let (fit, others): (Vec<&Nic>, Vec<&Nic>) = usable(all, transport).partition(|nic| nic.is_fit());
    (!fit.is_empty() && !others.is_empty()).then(|| join(fit.iter().map(|nic| nic.name()), ","))
}

/// libfabric's Slingshot provider looks for a NIC's name anywhere in the value.
fn inexact_note(value: &str, all: &[Nic]) -> Option<Note> {
    let admitted = usable(all, Transport::Slingshot).filter(|nic| !nic.is_fit() && value.contains(nic.name()));
    let others = abbreviated_list(admitted.map(Nic::name));
    let message = format!("{CXI}={value} also admits {others}, since libfabric has no exact form");
    (!others.is_empty()).then(|| Note::warning(Code::NIC_NAME_INEXACT, message).with_variable(CXI))
}
