//! The environment that ties a program to its rank's device and NIC.

use super::kokkos;
use super::pick::Pick;
use crate::error::{Error, Result};
use crate::list::List;
use crate::model::change::Change;
use crate::model::code::Code;
use crate::model::fabric::Transport;
use crate::model::note::Note;
use crate::model::words::{Bind, Policy};

const UCX: &str = "UCX_NET_DEVICES";
const NCCL: &str = "NCCL_IB_HCA";
const VERBS: &str = "FI_VERBS_DEVICE_NAME";
const EFA: &str = "FI_EFA_IFACE";
const CXI: &str = "FI_CXI_DEVICE_NAME";
pub(super) const TRANSPORT_VARIABLES: [&str; 5] = [UCX, NCCL, VERBS, EFA, CXI];

impl List {
    /// The variables that `visdev run` sets for a pick from this list, `VISDEV_ORDINAL` among them.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for another list's pick, and those of [`List::narrow`].
    #[doc(alias = "visdev_bind")]
    pub fn bind(&self, pick: &Pick, bind: Bind) -> Result<Change> {
        let ordinal = self.ordinal_of(pick)?;
        if bind == Bind::None {
            return Ok(Change::default().with("VISDEV_ORDINAL", ordinal));
        }
        // Kokkos's variables have had their say, and would now point past the one device left.
        let spent = kokkos::VARIABLES.into_iter().filter(|name| pick.policy == Policy::Kokkos && self.env.has(name));
        Ok(self.narrow(&[ordinal])?.without(spent).with("VISDEV_ORDINAL", 0))
    }

    /// The variables that point UCX, NCCL and libfabric at the picked device's NIC. Those already set are kept.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for another list's pick, and those of [`List::locality`].
    #[doc(alias = "visdev_bind_nic")]
    pub fn bind_nic(&self, pick: &Pick) -> Result<Change> {
        let (ordinal, locality) = (self.ordinal_of(pick)?, self.locality()?);
        let mut change = Change { notes: locality.notes_for(ordinal), ..Change::default() };
        let Some(nic) = locality.nic(ordinal) else {
            change
                .notes
                .push(Note::warning(Code::NoNic, "no RDMA or Slingshot NIC is up, so no transport is pointed at one"));
            return Ok(change);
        };
        let (name, port) = (nic.name(), nic.adapter.active_port.unwrap_or(1));
        let settings = match nic.adapter.transport {
            // Without its `=`, NCCL would take mlx5_1 as a prefix of mlx5_10.
            Transport::Verbs => {
                vec![(UCX, format!("{name}:{port}")), (NCCL, format!("={name}:{port}")), (VERBS, name.into())]
            }
            Transport::Efa => vec![(EFA, name.into())],
            Transport::Slingshot => vec![(CXI, name.into())],
        };
        for (variable, value) in settings {
            if self.env.has(variable) {
                change.notes.push(
                    Note::info(Code::KeptVariable, format!("{variable} is set already, and is kept")).about(variable),
                );
            } else {
                change = change.with(variable, value);
            }
        }
        Ok(change)
    }

    fn ordinal_of(&self, pick: &Pick) -> Result<usize> {
        let ordinal = pick.device().ordinal();
        (self.get(ordinal) == Some(pick.device()))
            .then_some(ordinal)
            .ok_or_else(|| Error::argument("the pick was made from another list"))
    }
}
