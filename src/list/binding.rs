//! The variables that bind a rank to its pick.

use super::List;
use crate::fabric::transport;
use crate::files::{Reader, nccl_settings};
use crate::grammar::Naming;
use crate::model::{Change, Device, Error, Result};
use crate::place::{Bind, Pick, bind};

impl List {
    /// The variables that `visdev run` sets for a pick from this list: the masks, `VISDEV_ORDINAL` and its kin.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for another list's pick; [`Refused`](crate::ErrorKind::Refused) if no
    /// mask can give the order that `bind` asks for; and those of [`List::narrow`].
    #[doc(alias = "visdev_bind")]
    pub fn bind(&self, pick: &Pick, bind: Bind) -> Result<Change> {
        if !self.lists(pick)? && bind != Bind::Only {
            return Err(bind::refusal(bind, "the pick has a device that only a mask of its own can show"));
        }
        let order = bind::order(pick, bind, self, self.runtime)?;
        let masks = match bind {
            Bind::None => Change::default(),
            Bind::Only => {
                self.write_mask(pick.devices().iter().map(|device| &device.unit).collect(), Naming::Plainest)?
            }
            Bind::First | Bind::Rank => self.narrow(&order)?,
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
        self.lists(pick)?;
        let locality = self.locality()?;
        let setting = nccl_settings::read(&mut Reader::new(&self.machine.files), &self.env, transport::NCCL);
        let allotment = locality.allot(pick.devices(), &self.machine.node);
        Ok(transport::bind(allotment, locality.nics(), &self.env, setting.and_then(|setting| setting.file).as_deref()))
    }

    /// Whether the picked devices are the list's own, and not its tiles or spares.
    fn lists(&self, pick: &Pick) -> Result<bool> {
        let is_listed = |device: &Device| self.get(device.ordinal()) == Some(device);
        if pick.devices().iter().all(is_listed) {
            return Ok(true);
        }
        let mut reader = Reader::new(&self.machine.files);
        let others = [self.spare_devices(&mut reader), self.tile_devices(&mut reader)].concat();
        if pick.devices().iter().all(|device| others.contains(device)) {
            return Ok(false);
        }
        Err(Error::argument("the pick was made from another list"))
    }
}
