//! The variables that point UCX, NCCL and libfabric at a NIC.

use super::locality::Allotment;
use crate::model::{Adapter, Change, Code, Env, Note, Transport};

const UCX: &str = "UCX_NET_DEVICES";
const NCCL: &str = "NCCL_IB_HCA";
const VERBS: &str = "FI_VERBS_DEVICE_NAME";
const EFA: &str = "FI_EFA_IFACE";
const CXI: &str = "FI_CXI_DEVICE_NAME";
pub(crate) const VARIABLES: [&str; 5] = [UCX, NCCL, VERBS, EFA, CXI];
/// For scripts.
pub(crate) const NAMES: &str = "VISDEV_NIC";

/// A transport's variable that `env` has already is kept.
pub(crate) fn bind(Allotment { nics, notes }: Allotment, env: &Env) -> Change {
    let mut change = Change { notes, ..Change::default() };
    if nics.is_empty() {
        let message = "no RDMA or Slingshot NIC is up, so no transport is pointed at one";
        change.notes.push(Note::warning(Code::NO_NIC, message));
    }
    for variable in VARIABLES {
        let entries: Vec<String> = nics.iter().filter_map(|nic| entry(variable, &nic.adapter)).collect();
        if entries.is_empty() {
            continue;
        }
        if env.has(variable) {
            let message = format!("{variable} is set already, and is kept");
            change.notes.push(Note::info(Code::KEPT_VARIABLE, message).about(variable));
        } else {
            // Without its `=`, NCCL would take mlx5_1 as a prefix of mlx5_10.
            change =
                change.with(variable, format_args!("{}{}", if variable == NCCL { "=" } else { "" }, entries.join(",")));
        }
    }
    change.with_list(NAMES, nics.iter().map(|nic| nic.name()))
}

/// How `variable` names the NIC, if it is for that kind.
fn entry(variable: &str, adapter: &Adapter) -> Option<String> {
    match (variable, adapter.transport) {
        (UCX | NCCL, Transport::Verbs) => Some(format!("{}:{}", adapter.name, adapter.active_port.unwrap_or(1))),
        (VERBS, Transport::Verbs) | (EFA, Transport::Efa) | (CXI, Transport::Slingshot) => Some(adapter.name.clone()),
        _ => None,
    }
}
