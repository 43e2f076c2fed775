//! The variables that point UCX, NCCL and libfabric at a NIC.

use super::locality::Locality;
use crate::model::{Adapter, Change, Code, Env, Note, Transport};

const UCX: &str = "UCX_NET_DEVICES";
const NCCL: &str = "NCCL_IB_HCA";
const VERBS: &str = "FI_VERBS_DEVICE_NAME";
const EFA: &str = "FI_EFA_IFACE";
const CXI: &str = "FI_CXI_DEVICE_NAME";
pub(crate) const VARIABLES: [&str; 5] = [UCX, NCCL, VERBS, EFA, CXI];

/// For the NIC of the device at `ordinal`. A variable that `env` has already is kept.
pub(crate) fn bind(locality: &Locality, ordinal: usize, env: &Env) -> Change {
    let mut change = Change { notes: locality.notes_for(ordinal), ..Change::default() };
    let Some(nic) = locality.nic(ordinal) else {
        let message = "no RDMA or Slingshot NIC is up, so no transport is pointed at one";
        change.notes.push(Note::warning(Code::NO_NIC, message));
        return change;
    };
    for (variable, value) in settings(&nic.adapter) {
        if env.has(variable) {
            let message = format!("{variable} is set already, and is kept");
            change.notes.push(Note::info(Code::KEPT_VARIABLE, message).about(variable));
        } else {
            change = change.with(variable, value);
        }
    }
    change
}

fn settings(adapter: &Adapter) -> Vec<(&'static str, String)> {
    let (name, port) = (adapter.name.clone(), adapter.active_port.unwrap_or(1));
    match adapter.transport {
        // UCX needs the port, and without its `=` NCCL would take mlx5_1 as a prefix of mlx5_10.
        Transport::Verbs => vec![(UCX, format!("{name}:{port}")), (NCCL, format!("={name}:{port}")), (VERBS, name)],
        Transport::Efa => vec![(EFA, name)],
        Transport::Slingshot => vec![(CXI, name)],
    }
}
