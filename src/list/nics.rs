//! Reads what `fabric` needs.

use super::List;
use crate::fabric::{Layout, Locality};
use crate::files::{Reader, nic, topology_file};
use crate::model::{Card, Certainty, Code, ErrorKind, Note, PciAddress, Result, Route, Site};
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
    /// [`Input`](crate::ErrorKind::Input) for a broken topology file;
    /// [`NotFound`](crate::ErrorKind::NotFound) if the NIC filter matches no NIC that is up.
    pub fn locality(&self) -> Result<&Locality> {
        self.locality.get_or_init(|| Box::new(self.read_locality())).as_ref().map_err(Clone::clone)
    }

    fn read_locality(&self) -> Result<Locality> {
        let mut reader = Reader::new(&self.machine.files);
        let mut notes = Vec::new();
        let route =
            |reader: &mut Reader, card: &Card, site: &Site| Some((card.pci, nic::route(reader, card.pci, site.numa)));
        let routes = self.machine.for_each_card(&mut reader, self, route);
        let layout = self.read_layout(&mut reader, routes, &mut notes)?;
        let mut certainty = self.certainty;
        if let Some(note) = reader.mishap_note() {
            certainty = certainty.weakest(Certainty::Assumed);
            notes.push(note);
        }
        Ok(Locality::new(layout, notes, &self.machine.node, self, &self.notes, certainty))
    }

    /// `routes` is as for `Layout::new`.
    pub(crate) fn read_layout(
        &self,
        reader: &mut Reader,
        routes: Vec<Option<(PciAddress, Route)>>,
        notes: &mut Vec<Note>,
    ) -> Result<Layout> {
        let has_cards = routes.iter().any(Option::is_some);
        let mut layout = Layout::new(routes, nic::adapters(reader, notes), self.nic_filter.as_deref())?;
        if has_cards && !layout.has_switches() {
            match topology_file::read(reader, &self.env, vendor::topology_file()) {
                Ok(Some(overlay)) => notes.push(layout.apply(&overlay)),
                Ok(None) => notes.extend(layout.flat_note()),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    notes.push(Note::warning(
                        Code::FLAT_TOPOLOGY,
                        format!("{error}, so distances come from the kernel"),
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(layout)
    }
}
