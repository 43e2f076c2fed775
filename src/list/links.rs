//! The links between a list's devices, which are read on first use.

use super::List;
use crate::backend;
use crate::files::Reader;
use crate::model::{DeviceInfo, Link, Note, Severity};
use crate::probe::{NvmlCard, NvmlQuestion, Probe, ProbeRequest, Reply};

#[derive(Clone, Debug)]
pub(crate) struct Links {
    /// For each device, or `None` where they are not known.
    pub by_ordinal: Vec<Option<Vec<Link>>>,
    /// Why some are not known.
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
        let backend = self.context().backend;
        let by_ordinal = match backend.probe_links {
            None => Ok((backend.read_links)(reader, devices)),
            // A single device has no links, which is not worth a child process.
            Some(_) if devices.len() < 2 => Ok(vec![Some(Vec::new()); devices.len()]),
            Some(probe_links) => probe_links(reader, &|request| self.probe(request), devices),
        };
        match by_ordinal {
            Ok(by_ordinal) => Links { by_ordinal, note: reader.io_error_note() },
            Err(note) => Links { by_ordinal: vec![None; devices.len()], note: Some(note) },
        }
    }

    /// Runs a further probe with this list's variables. `None` if the query's options forbid probes.
    fn probe(&self, request: ProbeRequest) -> Option<Result<Reply, Note>> {
        (self.caller.probe != Probe::Never).then(|| self.caller.ask(request, &self.caller.launch(&self.env)))
    }

    /// Asks NVML about every card that the process may use. See [`backend::ask_nvml`] for the error.
    pub(crate) fn ask_nvml(&self, question: NvmlQuestion) -> Result<Vec<NvmlCard>, (Severity, String)> {
        backend::ask_nvml(&mut Reader::new(&self.files), &|request| self.probe(request), question)
    }

    /// Reads the links of every accessible GPU into a capture, since the capture may be replayed under other masks.
    pub(crate) fn read_every_link(&self, reader: &mut Reader) {
        let (backend, devices) = (self.context().backend, Vec::from_iter(&self.prediction.unmasked));
        (backend.read_links)(reader, &devices);
        if let Some(probe_links) = backend.probe_links.filter(|_| !self.node.gpus.is_empty()) {
            let _ = probe_links(reader, &|request| self.probe(request), &devices);
        }
    }
}
