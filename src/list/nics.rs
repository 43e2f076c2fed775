//! Reads what `fabric` needs.

use super::List;
use crate::fabric::{Layout, Locality};
use crate::files::{Reader, nic, topology_file};
use crate::model::{Card, Certainty, Result, Site};
use crate::vendor;

impl List {
    /// The distances to the node's NICs. The first call reads them, and later ones cost nothing.
    ///
    /// ```
    /// let gpus = visdev::visible()?;
    /// for gpu in &gpus {
    ///     println!("{:?}", gpus.locality()?.nic(gpu.ordinal()).map(|nic| nic.name()));
    /// }
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) for a missing or broken topology file;
    /// [`NotFound`](crate::ErrorKind::NotFound) if the NIC filter matches no NIC that is up.
    pub fn locality(&self) -> Result<&Locality> {
        self.locality.get_or_init(|| Box::new(self.read_locality())).as_ref().map_err(Clone::clone)
    }

    fn read_locality(&self) -> Result<Locality> {
        let mut reader = Reader::new(&self.machine.files);
        let mut notes = Vec::new();
        let adapters = nic::adapters(&mut reader, &mut notes);
        let route =
            |reader: &mut Reader, card: &Card, site: &Site| Some((card.pci, nic::route(reader, card.pci, site.numa)));
        let routes = self.machine.for_each_card(&mut reader, self, route);
        let mut layout = Layout::new(routes, adapters, self.nic_filter.as_deref())?;
        if !self.is_empty() && !layout.has_switches() {
            match topology_file::read(&mut reader, &self.env, vendor::topology_file())? {
                Some(overlay) => notes.push(layout.apply(&overlay)),
                None => notes.extend(layout.flat_note()),
            }
        }
        let mut certainty = self.certainty;
        if let Some(note) = reader.mishap_note() {
            certainty = certainty.weakest(Certainty::Assumed);
            notes.push(note);
        }
        Ok(Locality::new(layout, notes, &self.machine.node, self, &self.notes, certainty))
    }
}
