//! The normal form: the plainest environment that shows some chosen devices.

use super::Situation;
use super::masks::NO_DEVICE;
use crate::error::{Error, ErrorKind, Result};
use crate::mask;
use crate::model::change::Change;
use crate::model::code::Code;
use crate::model::device::Unit;
use crate::model::note::Note;
use crate::model::prediction::{Choice, Hierarchy};
use crate::model::sort::Arrange;
use crate::model::text::{join, some_of};
use crate::model::uuid::Uuid;
use crate::model::variables::{
    CUDA, CUDA_ORDER, GPU_ORDINAL, HIP, MASKS, ROCR, ZE, ZE_HIERARCHY, ZE_ORDER, ZE_ORDERS, meant_name,
};
use crate::model::words::Runtime;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Naming {
    /// Numbers, where they are safe.
    Plainest,
    Uuids,
}

/// `is_confirmed` says that the real runtime has agreed with the prediction, so its numbering can be trusted.
pub(crate) fn write(situation: Situation, units: &[&Unit], naming: Naming, is_confirmed: bool) -> Result<Change> {
    let Situation { node, runtime, env, .. } = situation;
    let misspelt = env.iter().map(|(name, _)| name).filter(|name| meant_name(name).is_some());
    let unclaimed = |name: &&str| situation.other_reader(name).is_none();
    let cleared =
        Change::default().without(MASKS.into_iter().filter(|name| env.has(name)).filter(unclaimed).chain(misspelt));
    let writer = Writer { situation, units, naming, trusts_numbers: node.is_settled() || is_confirmed };
    match runtime {
        Runtime::Auto => Ok(cleared),
        Runtime::Cuda => writer.cuda(cleared),
        Runtime::Hip | Runtime::Rocr => {
            writer.amd(cleared.without([HIP, CUDA, GPU_ORDINAL].into_iter().filter(unclaimed)))
        }
        Runtime::LevelZero => writer.level_zero(cleared),
        Runtime::OpenCl => Err(unsupported("OpenCL has no mask of its own; choose the vendor's runtime instead")),
    }
}

pub(super) fn first_numbers(count: usize) -> String {
    listed(0..count)
}

/// The unit's UUID, unless another of `all` has it too, as AMD's partitions can.
pub(super) fn own_uuid(all: &[Unit], unit: &Unit) -> Option<Uuid> {
    unit.uuid.filter(|_| all.iter().filter(|other| other.uuid == unit.uuid).count() <= 1)
}

fn listed<T: std::fmt::Display>(entries: impl IntoIterator<Item = T>) -> String {
    Some(join(entries, ",")).filter(|mask| !mask.is_empty()).unwrap_or(NO_DEVICE.into())
}

fn unsupported(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, message)
}

struct Writer<'a> {
    situation: Situation<'a>,
    units: &'a [&'a Unit],
    naming: Naming,
    trusts_numbers: bool,
}

impl Writer<'_> {
    fn number(&self, unit: &Unit) -> Option<usize> {
        self.situation
            .prediction
            .base
            .iter()
            .position(|known| known.identity() == unit.identity())
            .filter(|_| self.trusts_numbers)
    }

    fn unnameable(&self, unit: &Unit) -> Error {
        unsupported(format!("no mask of {} is sure to name {unit} on this node", self.situation.runtime.title()))
    }

    fn note_numbers(&self, change: &mut Change, why: &str) {
        if self.naming == Naming::Uuids && !self.units.is_empty() {
            change.notes.push(Note::warning(Code::UuidNotUsed, format!("{why}, so the mask holds numbers")));
        }
    }

    fn cuda(&self, cleared: Change) -> Result<Change> {
        let node = self.situation.node;
        let mut change = cleared.with(CUDA_ORDER, "PCI_BUS_ID");
        // Numbers mean something else under MPS, and nobody knows what under MIG.
        let numbers: Option<Vec<usize>> =
            self.units.iter().map(|unit| self.number(unit).filter(|_| node.is_settled() && !node.mps)).collect();
        let uuids: Option<Vec<Uuid>> = self.units.iter().map(|unit| unit.uuid).collect();
        let mask = match (numbers, uuids) {
            (numbers, Some(uuids)) if numbers.is_none() || self.naming == Naming::Uuids => listed(uuids),
            (Some(numbers), _) => {
                self.note_numbers(&mut change, "the driver has not read every UUID yet");
                listed(numbers)
            }
            (None, _) => return Err(self.unnameable(self.units[0])),
        };
        Ok(change.with(CUDA, mask))
    }

    /// ROCr's is the layer written, since it binds HIP, OpenCL and OpenMP alike.
    fn amd(&self, mut change: Change) -> Result<Change> {
        let mut entries = Vec::new();
        let mut lacks_uuid = false;
        for unit in self.units {
            let uuid = || own_uuid(&self.situation.prediction.base, unit).map(|uuid| uuid.to_string());
            let number = || self.number(unit).map(|number| number.to_string());
            lacks_uuid |= self.naming == Naming::Uuids && uuid().is_none();
            let entry = if self.naming == Naming::Uuids { uuid().or_else(number) } else { number().or_else(uuid) };
            entries.push(entry.ok_or_else(|| self.unnameable(unit))?);
        }
        if lacks_uuid {
            self.note_numbers(&mut change, "some of these devices have no UUID of their own");
        }
        // CUDA's variable stays for the NVIDIA GPUs, so HIP must be kept from reading it.
        if self.situation.other_reader(CUDA).is_some() && self.situation.env.has(CUDA) {
            change = change.with(HIP, first_numbers(self.units.len()));
        }
        Ok(change.with(ROCR, listed(entries)))
    }

    fn level_zero(&self, cleared: Change) -> Result<Change> {
        let Situation { node, runtime, env, prediction } = self.situation;
        if node.mask_file {
            return Err(unsupported(
                "Level Zero ignores every mask while neo.config or igdrcl.config is in the working directory",
            ));
        }
        let hierarchy = prediction.hierarchy.unwrap_or(Hierarchy::Flat);
        let overriding = ZE_ORDERS.into_iter().filter(|&name| name != ZE_ORDER && env.has(name));
        let pinned = cleared.without(overriding).with(ZE_HIERARCHY, hierarchy.as_str()).with(ZE_ORDER, 1);
        let base = mask::predict(node, runtime, &env.changed(&pinned)).base;

        let mut entries = Vec::new();
        for unit in self.units {
            let at = base
                .iter()
                .position(|known| known.pci == unit.pci && (known.part == unit.part || known.part.is_none()));
            let at = at.filter(|_| self.trusts_numbers).ok_or_else(|| self.unnameable(unit))?;
            if base[at].identity() == unit.identity() {
                entries.push(Choice::whole(at));
            } else {
                entries.extend(unit.part.iter().chain(&unit.tiles).map(|&tile| Choice { at, tile: Some(tile) }));
            }
        }
        entries.arrange();
        let is_everything = entries.iter().copied().eq((0..base.len()).map(Choice::whole));
        let mask = listed(entries);
        let mut change = match mask.len() {
            ..mask::LEVEL_ZERO_TOO_LONG => pinned.with(ZE, mask),
            _ if is_everything => pinned,
            length => {
                return Err(unsupported(format!(
                    "the mask would be {length} bytes long, and Level Zero would ignore it"
                )));
            }
        };

        let shown = mask::predict(node, runtime, &env.changed(&change)).visible;
        if !shown.iter().map(Unit::identity).eq(self.units.iter().map(|unit| unit.identity())) {
            let message = format!("Level Zero has no way to set an order: it will show {}", some_of(&shown));
            change.notes.push(Note::warning(Code::OrderIgnored, message).about(ZE));
        }
        self.note_numbers(&mut change, "Level Zero's mask takes no UUIDs");
        Ok(change)
    }
}
