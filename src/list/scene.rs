//! Reads what a placement needs to know beyond the list.

use super::List;
use crate::files::{Reader, processors, topology_file};
use crate::model::{Code, Device, Error, ErrorKind, Home, Note, Processors, Result, Severity, Unit};
use crate::place::{self, Bind, PickOptions, Policy, Process, Scene};
use crate::{sys, vendor};

impl List {
    /// `bind` is how the picks will be bound, unless the options say. `is_crowded` is false for a rank with no
    /// neighbour.
    pub(super) fn scene(&self, options: &PickOptions, bind: Bind, is_crowded: bool) -> Result<Scene<'_>> {
        self.require_known("no device can be picked")?;
        if self.is_empty() {
            return Err(Error::new(ErrorKind::Refused, format!("no GPU is visible to pick from{}", self.reason())));
        }
        let mut reader = Reader::new(&self.machine.files);
        let (mut devices, mut tiles, mut notes) = (self.devices.clone(), Vec::new(), self.notes.clone());
        if options.bind.unwrap_or(bind) == Bind::Only && options.count() == 1 {
            devices.extend(self.spare_devices(&mut reader));
            tiles = self.tile_devices(&mut reader);
            if let Some(spares) = self.spares.as_ref().filter(|_| is_crowded) {
                notes.retain(|note| note.code != spares.warning || !note.is_complaint());
            }
        }
        let mut homes = self
            .machine
            .for_each_card(&mut reader, self, |_, _, site| Home { numa: site.numa, cpus: site.cpus.clone() });
        let (processors, allowance) = processors::read(&mut reader, &homes);
        if let Err(error) = self.apply_topology_file(&mut reader, &mut homes, &processors) {
            let severity = if options.policy == Policy::Closest { Severity::Warning } else { Severity::Info };
            notes.push(Note::new(severity, Code::FLAT_TOPOLOGY, format!("{error}, so all CPUs count as near")));
        }
        let process = Process {
            id: std::process::id(),
            host: sys::host_name(),
            boot: processors::boot_id(&mut reader),
            affinity: sys::affinity().unwrap_or_default(),
            allowance,
        };
        notes.extend(reader.mishap_note());
        let (runtime, counts_cards, node, env) =
            (self.runtime, self.prediction.counts_cards, &self.machine.node, &self.env);
        Ok(Scene { runtime, devices, tiles, counts_cards, node, homes, processors, env, process, notes })
    }

    /// The file counts where the kernel puts all the cards in one place, as that of a virtual machine may.
    fn apply_topology_file(&self, reader: &mut Reader, homes: &mut [Home], processors: &Processors) -> Result<()> {
        let node = &self.machine.node;
        let Some(own) = self.vendor().map(|vendor| node.span_of(vendor)) else { return Ok(()) };
        if homes[own].windows(2).all(|pair| pair[0] == pair[1]) {
            if let Some(overlay) = topology_file::read(reader, &self.env, vendor::topology_file())? {
                place::homes_by_file(homes, &node.cards, &overlay, processors);
            }
        }
        Ok(())
    }

    /// The devices that the runtime leaves unused, with the ordinals that follow the list's.
    pub(super) fn spare_devices(&self, reader: &mut Reader) -> Vec<Device> {
        let units = self.spares.iter().flat_map(|spares| &spares.units);
        units.zip(self.len()..).map(|(unit, ordinal)| self.device_of(reader, ordinal, unit.clone())).collect()
    }

    /// The tiles of the cards that are one device each.
    pub(super) fn tile_devices(&self, reader: &mut Reader) -> Vec<Device> {
        let mut tiles = Vec::new();
        for card in self {
            for unit in self.situation().backend.parts(&self.machine.node, &card.unit) {
                tiles.push(self.device_of(reader, card.ordinal(), unit));
            }
        }
        tiles
    }

    fn device_of(&self, reader: &mut Reader, ordinal: usize, unit: Unit) -> Device {
        let site = unit.card(&self.machine.node).map(|card| self.machine.site(reader, card));
        Device::new(ordinal, unit, site)
    }
}
