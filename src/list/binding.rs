//! The variables that bind a rank to its pick.

use super::List;
use crate::advice;
use crate::files::{Reader, nccl};
use crate::mask::MaskRequest;
use crate::model::{Change, Code, Device, Error, Note, Result};
use crate::place::{Bind, Pick, Unlisted, bind};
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
        // The runtime skips a GPU that does not work, so the numbers in a mask would name other GPUs.
        let are_masks_stale = self.are_masks_stale || !pick.unusable.is_empty();
        let masks = |devices| {
            let request = MaskRequest { is_binding: true, are_masks_stale, ..self.wanted(devices, false) };
            advice::normal_form(self.context(), &request)
        };
        let masks = match bind {
            _ if bind == Bind::Only || pick.devices().is_empty() => {
                masks(pick.devices().iter().map(|device| &device.info).collect())?
            }
            Bind::None if !are_masks_stale => Change::default(),
            _ => masks(self.devices_at(&order)?)?,
        };
        Ok(bind::complete(pick, bind, &order, masks, &self.env))
    }

    /// The variables that point UCX at the NICs of the picked devices, and NCCL at all the node's that are fit for
    /// traffic, and `VISDEV_NIC`. Those of the transports that are already set, in the environment or in NCCL's files,
    /// are kept.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for another list's pick, and those of [`List::locality`].
    #[doc(alias = "visdev_bind_nic")]
    pub fn bind_nic(&self, pick: &Pick) -> Result<Change> {
        self.check_own(pick)?;
        let topology = self.topology_with_nics()?;
        let mut reader = Reader::new(&self.files);
        let file = nccl::setting(&mut reader, &self.env, transport::NCCL).and_then(|setting| setting.file);
        let by_file = file.map(|file| transport::kept(transport::NCCL, &format!("in {file}")));
        // A file that could not be read just now may hold the site's choice, which NCCL will find.
        let nccl_note = by_file.or_else(|| {
            let message = format!("{}, so {} is not set", reader.io_error_note()?.message(), transport::NCCL);
            Some(Note::warning(Code::BAD_KERNEL_FILE, message))
        });
        let nics: Vec<_> =
            pick.nics.iter().filter_map(|name| topology.nics.iter().find(|nic| nic.name == *name)).collect();
        let notes = topology.notes_on_nics(pick.devices().iter().map(|device| &device.info));
        Ok(transport::bind(&nics, notes, &topology.nics, &self.env, nccl_note))
    }

    fn check_own(&self, pick: &Pick) -> Result<()> {
        if pick.devices().iter().any(Device::is_hidden) {
            return Err(Error::argument("the pick is another rank's, and has a device that this list does not show"));
        }
        let unlisted = if pick.is_listed { Unlisted::default() } else { self.unlisted_devices() };
        let is_own =
            |device| self.get(Device::ordinal(device)) == Some(device) || unlisted.iter().any(|its| its == device);
        if pick.devices().iter().all(is_own) {
            return Ok(());
        }
        Err(Error::argument("the pick was made from another list"))
    }
}
