//! The list's node beyond its GPUs, which is read on first use.

use std::sync::Arc;

use super::List;
use crate::files::Reader;
use crate::model::Result;
use crate::topology::{self, Locality, Topology};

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
        let topology = self.topology_with_nics()?;
        Ok(self.locality.get_or_init(|| Box::new(Locality::new(topology.clone(), self, &self.notes, self.certainty))))
    }

    pub(crate) fn topology(&self) -> &Arc<Topology> {
        self.topology.get_or_init(|| {
            let mut reader = Reader::new(&self.machine.files);
            let cards = self.machine.locations(&mut reader);
            Box::new(Arc::new(topology::read(&mut reader, self.situation(), cards, self.nic_filter.as_deref())))
        })
    }

    /// For a caller that cannot do without the choice of NICs.
    pub(crate) fn topology_with_nics(&self) -> Result<&Arc<Topology>> {
        let topology = self.topology();
        topology.nic_error.clone().map_or(Ok(topology), Err)
    }
}
