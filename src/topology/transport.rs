//! Writes the environment variables that point UCX, NCCL and libfabric at NICs, for `List::bind_nic`.
//!
//! For example, on a node with the fit NICs mlx5_0 and mlx5_1, the rank whose GPU has mlx5_1 gets:
//!
//! ```text
//! UCX_NET_DEVICES=mlx5_1:1
//! NCCL_IB_HCA==mlx5_0:1,mlx5_1:1
//! VISDEV_NIC=mlx5_1
//! ```
//!
//! Of the transports, only UCX gets a different value in each rank. NCCL numbers a NIC by its position in the process's
//! own list, and then merges the local ranks' topologies, so all the ranks must have the same list. Under aws-ofi-nccl
//! that list comes from libfabric, so libfabric's variables must not differ either.

use crate::model::{Change, Code, Env, Nic, Note, Transport};
use crate::text::{abbreviated_list, join};

const UCX_NET_DEVICES: &str = "UCX_NET_DEVICES";
pub(crate) const NCCL_IB_HCA: &str = "NCCL_IB_HCA";
/// libfabric's variable for AWS's EFA NICs.
const FI_EFA_IFACE: &str = "FI_EFA_IFACE";
/// libfabric's variable for Slingshot NICs.
const FI_CXI_DEVICE_NAME: &str = "FI_CXI_DEVICE_NAME";
/// The variables of all the transports. A query keeps these, so that [`bind`] can tell which ones the user has set.
pub(crate) const VARIABLES: [&str; 4] = [UCX_NET_DEVICES, NCCL_IB_HCA, FI_EFA_IFACE, FI_CXI_DEVICE_NAME];
/// The variable that gives the names of the rank's NICs to the user's scripts.
pub(crate) const VISDEV_NIC: &str = "VISDEV_NIC";

/// Returns the change that points the transports at NICs. A transport's variable that `env` already has is kept.
///
/// `rank_nics` are the NICs of the rank's devices, and `nic_notes` are the notes on them. If there is an `nccl_note`,
/// NCCL's variable is not set, and the change has that note as the reason.
pub(crate) fn bind(
    rank_nics: &[&Nic],
    nic_notes: Vec<Note>,
    node_nics: &[Nic],
    env: &Env,
    nccl_note: Option<Note>,
) -> Change {
    let mut change = Change { notes: nic_notes, ..Change::default() };
    // Having no NIC is normally just information, but here the user has asked for one.
    for note in change.notes.iter_mut().filter(|note| note.code == Code::NO_NIC) {
        *note =
            Note::warning(Code::NO_NIC, format!("{}, so no NIC is set for any communication library", note.message()));
    }

    let fit_nics = node_nics.iter().filter(|nic| nic.is_fit());
    let values = [
        (UCX_NET_DEVICES, verbs_ports(rank_nics.iter().copied())),
        // A leading `=` asks for exact names. Without it, NCCL takes mlx5_1 as a prefix, which also matches mlx5_10.
        (NCCL_IB_HCA, verbs_ports(fit_nics).map(|ports| format!("={ports}"))),
        (FI_EFA_IFACE, libfabric_names(node_nics, Transport::Efa)),
        (FI_CXI_DEVICE_NAME, libfabric_names(node_nics, Transport::Slingshot)),
    ];
    for (variable, value) in values {
        let Some(value) = value else { continue };
        if env.has(variable) {
            change.notes.push(kept_variable_note(variable, "already"));
        } else if variable == NCCL_IB_HCA && nccl_note.is_some() {
            change.notes.extend(nccl_note.clone());
        } else {
            if variable == FI_CXI_DEVICE_NAME {
                change.notes.extend(inexact_name_note(&value, node_nics));
            }
            change = change.with_set(variable, value);
        }
    }
    change.with_list(VISDEV_NIC, rank_nics.iter().map(|nic| nic.name()))
}

/// Returns the note that visdev leaves a variable as it is. `where_set` is a phrase such as "in /etc/nccl.conf".
pub(crate) fn kept_variable_note(variable: &str, where_set: &str) -> Note {
    Note::info(Code::KEPT_VARIABLE, format!("{variable} is set {where_set}, so visdev does not change it"))
        .with_variable(variable)
}

/// Lists the InfiniBand and RoCE NICs among `nics` with their ports, as in `mlx5_0:1,mlx5_1:1`. Returns `None` if there
/// is no such NIC.
fn verbs_ports<'a>(nics: impl Iterator<Item = &'a Nic>) -> Option<String> {
    let verbs_nics = nics.filter(|nic| nic.transport == Transport::Verbs);
    let ports = join(verbs_nics.map(|nic| format!("{}:{}", nic.name(), nic.active_port.unwrap_or(1))), ",");
    if ports.is_empty() { None } else { Some(ports) }
}

fn usable_nics(nics: &[Nic], transport: Transport) -> impl Iterator<Item = &Nic> {
    nics.iter().filter(move |nic| nic.transport == transport && nic.is_usable())
}

/// Lists the fit NICs of one transport, as in `cxi0,cxi3`.
///
/// Returns `None` if no NIC is fit. Also returns `None` if all the usable NICs are fit, since libfabric then needs no
/// setting.
fn libfabric_names(node_nics: &[Nic], transport: Transport) -> Option<String> {
    let (fit, unfit): (Vec<&Nic>, Vec<&Nic>) = usable_nics(node_nics, transport).partition(|nic| nic.is_fit());
    if fit.is_empty() || unfit.is_empty() {
        return None;
    }
    Some(join(fit.iter().map(|nic| nic.name()), ","))
}

/// Returns a warning if this value of `FI_CXI_DEVICE_NAME` also selects an unfit NIC.
///
/// libfabric's Slingshot provider looks for each NIC's name anywhere in the value, so `cxi10` selects cxi1 too.
fn inexact_name_note(value: &str, node_nics: &[Nic]) -> Option<Note> {
    let is_selected_by_mistake = |nic: &&Nic| !nic.is_fit() && value.contains(nic.name());
    let others =
        abbreviated_list(usable_nics(node_nics, Transport::Slingshot).filter(is_selected_by_mistake).map(Nic::name));
    if others.is_empty() {
        return None;
    }
    let message =
        format!("{FI_CXI_DEVICE_NAME}={value} also selects {others}, because libfabric cannot match a name exactly");
    Some(Note::warning(Code::NIC_NAME_INEXACT, message).with_variable(FI_CXI_DEVICE_NAME))
}
