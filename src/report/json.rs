//! The serialised form of each result, which is what `--json` prints. Fields may be added, never changed.

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde::{Deserialize, Deserializer, de};

use super::explain::Explanation;
use crate::advice::fate;
use crate::list::List;
use crate::model::{Access, Change, Device, Effect, Gpu, Note, Reading, Selector, Stage, Token};
use crate::place::{Pick, Plan};
use crate::text::visible;
use crate::topology::{Locality, Nic};

pub(crate) const FORMAT: u32 = 1;

/// Writes entries to a map.
macro_rules! entries {
    ($map:expr, $($name:literal: $value:expr),+ $(,)?) => {{ $($map.serialize_entry($name, &$value)?;)+ }};
}

/// Implements `Serialize` as a map whose entries the body writes.
macro_rules! object {
    ($type:ty, |$this:pat_param, $map:ident| $body:expr) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let ($this, mut $map) = (self, to.serialize_map(None)?);
                $body;
                $map.end()
            }
        }
    };
}

fn device_entries<M: SerializeMap>(map: &mut M, device: &Device) -> Result<(), M::Error> {
    entries!(map,
        "ordinal": device.ordinal(), "index": device.index(), "part": device.part(), "key": device.key(),
        "pci": device.pci(), "uuid": device.uuid(), "vendor": device.vendor(), "name": device.name(),
        "numa": device.numa(), "cpus": device.cpus(), "tiles": Some(device.tiles()).filter(|tiles| !tiles.is_empty()));
    Ok(())
}

fn list_entries<M: SerializeMap>(map: &mut M, list: &List, notes: &[Note]) -> Result<(), M::Error> {
    entries!(map,
        "format": FORMAT, "runtime": list.runtime(), "source": list.source(), "certainty": list.certainty(),
        "startup": list.startup(), "devices": list.devices, "notes": notes);
    Ok(())
}

/// A map that keeps its order.
struct Pairs<'a, V>(Vec<(&'a str, V)>);

impl<V: Serialize> Serialize for Pairs<'_, V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

object!(Device, |device, map| device_entries(&mut map, device)?);
object!(List, |list, map| list_entries(&mut map, list, list.notes())?);

object!(Note, |note, map| entries!(map,
    "code": note.code(), "severity": note.severity(), "variable": note.variable(), "message": note.message(),
    "fix": note.fix()));

object!(Change, |change, map| entries!(map,
    "set": Pairs(change.set().collect()), "unset": change.unset().collect::<Vec<_>>()));

struct PlannedRank<'a>(&'a Plan, usize, &'a Pick);

object!(PlannedRank<'_>, |&PlannedRank(plan, rank, pick), map| entries!(map,
    "local_rank": rank, "devices": pick.devices(), "cpus": pick.cpus(), "memory": pick.memory(),
    "nics": plan.nics(rank).collect::<Vec<_>>(), "far": pick.is_far));

object!(Plan, |plan, map| entries!(map,
    "format": FORMAT,
    "ranks": plan.picks().iter().enumerate().map(|(rank, pick)| PlannedRank(plan, rank, pick)).collect::<Vec<_>>(),
    "notes": plan.notes()));

object!(
    Nic,
    |nic, map| entries!(map, "name": nic.name(), "pci": nic.pci(), "active": nic.is_active(), "fit": nic.is_fit(),
        "accessible": nic.is_accessible())
);

struct LocatedDevice<'a>(&'a Locality, &'a Device);

object!(LocatedDevice<'_>, |LocatedDevice(locality, device), map| {
    let (ordinal, nics) = (device.ordinal(), locality.nics());
    device_entries(&mut map, device)?;
    entries!(map,
        "distance": Pairs(nics.iter().enumerate().map(|(at, nic)| (nic.name(), locality.distance(ordinal, at))).collect()),
        "nearest": locality.nearest(ordinal).iter().map(|&at| nics[at].name()).collect::<Vec<_>>(),
        "nic": locality.nic(ordinal).map(Nic::name));
});

object!(Locality, |locality, map| entries!(map,
    "format": FORMAT, "certainty": locality.certainty(),
    "devices": locality.devices.iter().map(|device| LocatedDevice(locality, device)).collect::<Vec<_>>(),
    "nics": locality.nics(), "notes": locality.notes()));

struct NodeGpu<'a>(&'a List, &'a Gpu);
struct ListStage<'a>(&'a List, &'a Stage);
struct StageToken<'a>(&'a List, &'a Stage, &'a Token);

object!(Explanation<'_>, |explanation @ Explanation { list, .. }, map| {
    list_entries(&mut map, list, &explanation.notes())?;
    entries!(map,
        "node": list.machine.node.gpus.iter().map(|gpu| NodeGpu(list, gpu)).collect::<Vec<_>>(),
        "stages": list.prediction.all_stages().map(|stage| ListStage(list, stage)).collect::<Vec<_>>());
});

object!(NodeGpu<'_>, |NodeGpu(list, gpu), map| entries!(map,
"index": list.vendor().zip(gpu.pci).and_then(|(vendor, pci)| list.machine.node.index(vendor, pci)),
"part": gpu.part, "pci": gpu.pci.map(|pci| pci.to_string()), "uuid": gpu.uuid.map(|uuid| uuid.to_string()),
"access": match gpu.access {
    Access::Granted => "granted",
    Access::Denied => "denied",
    Access::Forbidden => "forbidden",
    Access::Absent => "absent",
    Access::Excluded => "excluded",
}));

object!(ListStage<'_>, |ListStage(list, stage), map| entries!(map,
    "variable": stage.variable, "value": visible(&stage.value), "ignored": stage.tokens.is_none(),
    "tokens": stage.tokens().iter().map(|token| StageToken(list, stage, token)).collect::<Vec<_>>()));

object!(StageToken<'_>, |StageToken(list, stage, token), map| entries!(map,
    "text": visible(stage.text(token)), "start": token.span.start, "end": token.span.end,
    "fate": match token.effect {
        _ if token.reading == Reading::Unread => "unread",
        Effect::Keeps => "keeps",
        Effect::Skipped => "skipped",
        Effect::EndsList => "ends-list",
        Effect::HidesAll => "hides-all",
        Effect::Crashes => "crashes",
    },
    "message": fate::describe(stage, token, &list.prediction.base)));

impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}
