//! The serialised form of each result, which is what `--json` prints. Fields may be added, never changed.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::table::Matrix;
use crate::list::{List, Plan};
use crate::model::{
    Certainty, Change, Device, Distance, Link, LinkKind, Nic, Note, Runtime, Selector, Severity, Source, Startup,
    Vendor,
};
use crate::topology::Locality;

pub(crate) const FORMAT: u32 = 1;

/// A JSON object whose names are data, and keep their order.
struct Pairs<'a, V>(Vec<(&'a str, V)>);

impl<V: Serialize> Serialize for Pairs<'_, V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

#[derive(Serialize)]
struct DeviceJson<'a> {
    ordinal: Option<usize>,
    index: Option<u32>,
    part: Option<u32>,
    key: Option<&'a str>,
    pci: Option<&'a str>,
    uuid: Option<&'a str>,
    vendor: Option<Vendor>,
    name: Option<&'a str>,
    numa: Option<u32>,
    cpus: Option<&'a str>,
    device_node: Option<&'a str>,
    nvml_index: Option<u32>,
    integrated: bool,
    tiles: Option<&'a [u32]>,
}

impl Serialize for Device {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        DeviceJson {
            ordinal: self.ordinal,
            index: self.index(),
            part: self.part(),
            key: self.key(),
            pci: self.pci(),
            uuid: self.uuid(),
            vendor: self.vendor(),
            name: self.name(),
            numa: self.numa(),
            cpus: self.cpus(),
            device_node: self.device_node(),
            nvml_index: self.nvml_index(),
            integrated: self.is_integrated(),
            tiles: Some(self.tiles()).filter(|tiles| !tiles.is_empty()),
        }
        .serialize(to)
    }
}

#[derive(Serialize)]
pub(super) struct ListJson<'a> {
    format: u32,
    runtime: Option<Runtime>,
    source: Source,
    certainty: Certainty,
    startup: Startup,
    devices: &'a [Device],
    notes: &'a [Note],
}

impl<'a> ListJson<'a> {
    pub(super) fn new(list: &'a List, notes: &'a [Note]) -> Self {
        let List { source, certainty, startup, .. } = *list;
        Self { format: FORMAT, runtime: list.runtime(), source, certainty, startup, devices: list, notes }
    }
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        ListJson::new(self, self.notes()).serialize(to)
    }
}

#[derive(Serialize)]
struct NoteJson<'a> {
    code: &'a str,
    severity: Severity,
    variable: Option<&'a str>,
    message: &'a str,
    fix: Option<&'a Change>,
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (code, variable, message) = (self.code(), self.variable(), self.message());
        NoteJson { code, severity: self.severity, variable, message, fix: self.fix() }.serialize(to)
    }
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    set: Pairs<'a, &'a str>,
    unset: Vec<&'a str>,
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        ChangeJson { set: Pairs(self.set().collect()), unset: self.unset().collect() }.serialize(to)
    }
}

#[derive(Serialize)]
struct PlanJson<'a> {
    format: u32,
    ranks: Vec<RankJson<'a>>,
    notes: &'a [Note],
}

#[derive(Serialize)]
struct RankJson<'a> {
    local_rank: usize,
    devices: &'a [Device],
    cpus: Option<&'a str>,
    memory: &'a [u32],
    nics: Vec<&'a str>,
    far: bool,
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let ranks = self.picks().iter().enumerate().map(|(local_rank, pick)| RankJson {
            local_rank,
            devices: pick.devices(),
            cpus: pick.cpus(),
            memory: pick.memory(),
            nics: self.nics(local_rank).collect(),
            far: pick.is_far,
        });
        PlanJson { format: FORMAT, ranks: ranks.collect(), notes: self.notes() }.serialize(to)
    }
}

#[derive(Serialize)]
struct NicJson<'a> {
    name: &'a str,
    pci: Option<&'a str>,
    active: bool,
    fit: bool,
    accessible: bool,
}

impl Serialize for Nic {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (active, fit, accessible) = (self.is_active(), self.is_fit(), self.is_accessible());
        NicJson { name: self.name(), pci: self.pci(), active, fit, accessible }.serialize(to)
    }
}

#[derive(Serialize)]
struct LocalityJson<'a> {
    format: u32,
    certainty: Certainty,
    devices: Vec<LocatedDeviceJson<'a>>,
    nics: &'a [Nic],
    notes: Vec<&'a Note>,
}

#[derive(Serialize)]
struct LocatedDeviceJson<'a> {
    #[serde(flatten)]
    device: &'a Device,
    distance: Pairs<'a, Option<Distance>>,
    nearest: Vec<&'a str>,
    nic: Option<&'a str>,
    links: Option<Vec<LinkJson<'a>>>,
}

#[derive(Serialize)]
struct LinkJson<'a> {
    key: Option<&'a str>,
    kind: LinkKind,
    count: Option<u32>,
    switched: bool,
}

/// Its `links` are null.
impl Serialize for Locality {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        Matrix { locality: self, links: &[], note: None }.serialize(to)
    }
}

impl Serialize for Matrix<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let (locality, nics) = (self.locality, self.locality.nics());
        let link = |link: &Link| LinkJson {
            key: locality.devices[link.peer()].key(),
            kind: link.kind(),
            count: link.count(),
            switched: link.is_switched(),
        };
        let devices = locality.devices.iter().enumerate().map(|(ordinal, device)| LocatedDeviceJson {
            device,
            distance: Pairs((0..nics.len()).map(|at| (nics[at].name(), locality.distance(ordinal, at))).collect()),
            nearest: locality.nearest(ordinal).iter().map(|&at| nics[at].name()).collect(),
            nic: locality.nic(ordinal).map(Nic::name),
            links: self.links_of(ordinal).map(|links| links.iter().map(link).collect()),
        });
        let (certainty, notes) = (locality.certainty(), self.notes().collect());
        LocalityJson { format: FORMAT, certainty, devices: devices.collect(), nics, notes }.serialize(to)
    }
}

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
