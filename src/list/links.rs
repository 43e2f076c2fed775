//! The links between a list's devices, which are read on first use.

use super::List;
use crate::backend;
use crate::files::Reader;
use crate::model::{Code, DeviceInfo, Link, Note, Runtime, Severity, Vendor};
use crate::probe::{Listing, NvmlCard, NvmlQuestion, Probe, ProbeRequest, Reply};

/// The name under which a node file keeps NVML's reply.
const NVML_REPLY: &str = "probe:nvml";

#[derive(Clone, Debug)]
pub(crate) struct Links {
    /// For each device, or `None` where they are not known.
    pub by_ordinal: Vec<Option<Vec<Link>>>,
    /// Why some are not known.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the tool prints it"))]
    pub note: Option<Note>,
}

impl List {
    /// A device's NVLinks or XGMI links to the list's other devices. `None` if they are not known, as for Intel's GPUs.
    ///
    /// The first call reads them for all the devices. For NVIDIA's it asks NVML, as the query's [`Probe`] allows.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// let gpus = Query::new().node(NodeFile::open("example:amd")?).env([("HIP_VISIBLE_DEVICES", "0,1")]).run()?;
    /// let link = gpus.links(0).unwrap()[0];
    /// assert_eq!((link.peer(), link.to_string()), (1, "XGMI4".into()));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    #[doc(alias = "visdev_link")]
    pub fn links(&self, ordinal: usize) -> Option<&[Link]> {
        self.all_links().by_ordinal.get(ordinal)?.as_deref()
    }

    pub(crate) fn all_links(&self) -> &Links {
        let devices = || self.iter().map(|device| &device.info).collect::<Vec<_>>();
        self.links.get_or_init(|| Box::new(self.read_links(&mut Reader::new(&self.files), &devices())))
    }

    /// The links among `devices`, which need not be visible. A link's peer is a position in `devices`.
    pub(super) fn read_links(&self, reader: &mut Reader, devices: &[&DeviceInfo]) -> Links {
        let unknown = |note| Links { by_ordinal: vec![None; devices.len()], note };
        let by_ordinal = match self.vendor() {
            Some(Vendor::Amd) => backend::xgmi_links(reader, devices.iter().copied()),
            Some(Vendor::Nvidia) if devices.len() < 2 => vec![Some(Vec::new()); devices.len()],
            Some(Vendor::Nvidia) => match self.ask_nvml(reader, NvmlQuestion::Links) {
                Ok(cards) => backend::nvlinks(&cards, devices),
                Err((severity, why)) => {
                    let message = format!("the NVLinks are not known; {why}");
                    return unknown(Some(Note::new(severity, Code::LINKS_UNKNOWN, message)));
                }
            },
            Some(Vendor::Intel) | None => return unknown(None),
        };
        Links { by_ordinal, note: reader.io_error_note() }
    }

    /// What NVML says about every card that the process may use.
    ///
    /// An error says why there is no answer. Its severity is a warning if NVML has failed, and a remark if NVML is absent
    /// or may not be asked.
    pub(crate) fn ask_nvml(
        &self,
        reader: &mut Reader,
        question: NvmlQuestion,
    ) -> Result<Vec<NvmlCard>, (Severity, String)> {
        let mut failure_note = None;
        let text = reader.answer(NVML_REPLY, || {
            if self.caller.probe == Probe::Never {
                return None;
            }
            let request = ProbeRequest { runtime: Runtime::Cuda, hint: Some(question.hint()), home: None };
            let reply =
                self.caller.ask(request, &self.caller.launch(&self.env)).map_err(|note| failure_note = Some(note));
            Some(format!("{}{}", Reply::HEADER, reply.ok()?))
        });
        Err(match (text.as_deref().and_then(Reply::parse), failure_note) {
            (Some(Reply::Listed(Listing { cards: Some(cards), .. })), _) => return Ok(cards),
            (Some(Reply::Listed(_)), _) => (Severity::Warning, "the visdev program is too old to ask NVML".into()),
            (Some(Reply::Absent(why)), _) => (Severity::Info, format!("NVML could not be asked: {why}")),
            (Some(Reply::Failed(why) | Reply::Crashed(why)), _) => (Severity::Warning, format!("NVML failed: {why}")),
            (None, Some(note)) => (Severity::Warning, note.message().into()),
            (None, None) => (Severity::Info, "only NVML knows them, and it was not asked".into()),
        })
    }

    /// For a capture, whose replay may bring other masks.
    #[cfg(feature = "serde")]
    pub(crate) fn read_every_link(&self, reader: &mut Reader) {
        match self.runtime {
            Runtime::Cuda if !self.node.gpus.is_empty() => drop(self.ask_nvml(reader, NvmlQuestion::Links)),
            Runtime::Hip => drop(backend::xgmi_links(reader, &self.prediction.unmasked)),
            _ => {}
        }
    }
}
