//! The variables that bind a rank to its pick.

use super::List;
use crate::files::{Reader, nccl_settings};
use crate::grammar::Naming;
use crate::model::{Change, Error, Result};
use crate::place::{Bind, Pick, bind};
use crate::topology::transport;

impl List {
    /// The variables that `visdev run` sets for a pick from this list: the masks, `VISDEV_ORDINAL` and its kin.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for another list's pick; [`Refused`](crate::ErrorKind::Refused) if no
    /// mask can give the order that `bind` asks for; and those of [`List::narrow`].
    #[doc(alias = "visdev_bind")]
    pub fn bind(&self, pick: &Pick, bind: Bind) -> Result<Change> {
        self.check_own(pick)?;
        if !pick.is_listed && bind != Bind::Only {
            return Err(bind::refusal(bind, "the pick has a device that only a mask of its own can show"));
        }
        let order = bind::order(pick, bind, self, self.runtime)?;
        let masks = match bind {
            _ if bind == Bind::Only || pick.devices().is_empty() => {
                self.write_mask(pick.devices().iter().map(|device| &device.unit).collect(), Naming::Plainest)?
            }
            Bind::None => Change::default(),
            _ => self.narrow(&order)?,
        };
        Ok(bind::complete(pick, bind, &order, masks, &self.env))
    }

    /// The variables that point UCX, NCCL and libfabric at the NICs of the picked devices, and `VISDEV_NIC`. Those of
    /// the transports that are already set, in the environment or in NCCL's files, are kept.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for another list's pick, and those of [`List::locality`].
    #[doc(alias = "visdev_bind_nic")]
    pub fn bind_nic(&self, pick: &Pick) -> Result<Change> {
        self.check_own(pick)?;
        let topology = self.topology_with_nics()?;
        let setting = nccl_settings::read(&mut Reader::new(&self.machine.files), &self.env, transport::NCCL);
        let nics: Vec<_> =
            pick.nics.iter().filter_map(|name| topology.nics.iter().find(|nic| nic.name == *name)).collect();
        let notes = topology.notes_on_nics(pick.devices().iter().map(|device| &device.unit));
        Ok(transport::bind(
            &nics,
            notes,
            &topology.nics,
            &self.env,
            setting.and_then(|setting| setting.file).as_deref(),
        ))
    }

    fn check_own(&self, pick: &Pick) -> Result<()> {
        let unlisted = if pick.is_listed { Vec::new() } else { self.unlisted_devices() };
        if pick.devices().iter().all(|device| self.get(device.ordinal()) == Some(device) || unlisted.contains(device)) {
            return Ok(());
        }
        Err(Error::argument("the pick was made from another list"))
    }
}
