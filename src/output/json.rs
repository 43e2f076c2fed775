//! The serialised form of each result, which is what `--json` prints.
//!
//! No public type derives `Serialize`, because its private fields must be free to change. Instead, each type is copied
//! into a struct here, such as [`DeviceJson`], whose fields are exactly the JSON fields in their order.
//!
//! The JSON is part of the compatibility promise: a field may be added, but never removed or changed. To add a field,
//! add it to the struct, fill it in where the struct is built, and list it in tests/data/interface.txt.

use std::borrow::Cow;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::explain::Explanation;
use super::table::DistanceMatrix;
use crate::advice::tokens;
use crate::list::{List, Plan};
use crate::model::{
    Access, Certainty, Change, Device, Distance, Effect, Gpu, Interpretation, Link, LinkKind, Nic, Note, Runtime,
    Selector, Severity, Source, Stage, Startup, Token, Vendor,
};
use crate::place::Pick;
use crate::text::escaped;
use crate::topology::Locality;

/// The value of the field `format`, with which every top-level object starts.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// A JSON object whose keys are data, such as the names of variables. The keys keep their order.
struct OrderedMap<'a, V>(Vec<(&'a str, V)>);

impl<V: Serialize> Serialize for OrderedMap<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

// Types that occur in several results.

#[derive(Serialize)]
struct DeviceJson<'a> {
    /// Null for another rank's device that the caller's list does not show.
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
    /// Null, and not an empty array, for a device that has no tiles.
    tiles: Option<&'a [u32]>,
}

impl Serialize for Device {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = DeviceJson {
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
            tiles: if self.tiles().is_empty() { None } else { Some(self.tiles()) },
        };
        json.serialize(serializer)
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
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = NoteJson {
            code: self.code(),
            severity: self.severity,
            variable: self.variable(),
            message: self.message(),
            fix: self.fix(),
        };
        json.serialize(serializer)
    }
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    set: OrderedMap<'a, &'a str>,
    unset: Vec<&'a str>,
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ChangeJson { set: OrderedMap(self.set().collect()), unset: self.unset().collect() }.serialize(serializer)
    }
}

/// A selector is serialised as its text, such as `"index:3"`.
impl Serialize for Selector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Selector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

// `visdev list --json`

#[derive(Serialize)]
struct ListJson<'a> {
    format: u32,
    runtime: Option<Runtime>,
    source: Source,
    certainty: Certainty,
    startup: Startup,
    devices: &'a [Device],
    notes: &'a [Note],
}

impl<'a> ListJson<'a> {
    /// `notes` is a separate argument because an explanation has more notes than its list.
    fn new(list: &'a List, notes: &'a [Note]) -> Self {
        let List { source, certainty, startup, .. } = *list;
        Self { format: FORMAT_VERSION, runtime: list.runtime(), source, certainty, startup, devices: list, notes }
    }
}

impl Serialize for List {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ListJson::new(self, self.notes()).serialize(serializer)
    }
}

// `visdev explain --json`

#[derive(Serialize)]
struct ExplanationJson<'a> {
    #[serde(flatten)]
    list: ListJson<'a>,
    /// All the GPUs of the runtime's vendor, visible or not.
    node: Vec<GpuJson>,
    /// One stage for each mask that applies, and one for SYCL's selector.
    stages: Vec<StageJson>,
}

#[derive(Serialize)]
struct GpuJson {
    index: Option<u32>,
    part: Option<u32>,
    pci: Option<String>,
    uuid: Option<String>,
    device_node: Option<String>,
    nvml_index: Option<u32>,
    access: Access,
}

#[derive(Serialize)]
struct StageJson {
    variable: &'static str,
    value: String,
    /// Whether the runtime treats this value as if the variable were not set.
    ignored: bool,
    tokens: Vec<TokenJson>,
}

/// One entry of a mask.
#[derive(Serialize)]
struct TokenJson {
    text: String,
    /// The entry is the bytes `start..end` of the variable's value, before any escaping.
    start: usize,
    end: usize,
    /// What the entry does, as a fixed word for programs. `message` says the same for people.
    fate: &'static str,
    message: String,
}

impl Serialize for Explanation<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let list = self.list;
        let notes = self.notes();
        let json = ExplanationJson {
            list: ListJson::new(list, &notes),
            node: list.node.gpus.iter().map(|gpu| GpuJson::new(list, gpu)).collect(),
            stages: list.prediction.all_stages().map(|stage| StageJson::new(list, stage)).collect(),
        };
        json.serialize(serializer)
    }
}

impl GpuJson {
    fn new(list: &List, gpu: &Gpu) -> Self {
        Self {
            index: list.vendor().zip(gpu.pci).and_then(|(vendor, pci)| list.node.card_index(vendor, pci)),
            part: gpu.part,
            pci: gpu.pci.map(|pci| pci.to_string()),
            uuid: gpu.uuid.map(|uuid| uuid.to_string()),
            device_node: gpu.device_node.as_deref().map(escaped),
            nvml_index: gpu.nvidia.and_then(|nvidia| nvidia.nvml_index),
            access: gpu.access,
        }
    }
}

impl StageJson {
    fn new(list: &List, stage: &Stage) -> Self {
        Self {
            variable: stage.variable,
            value: escaped(&stage.value),
            ignored: stage.tokens.is_none(),
            tokens: stage.tokens().iter().map(|token| TokenJson::new(list, stage, token)).collect(),
        }
    }
}

impl TokenJson {
    fn new(list: &List, stage: &Stage, token: &Token) -> Self {
        let fate_name = if token.interpretation == Interpretation::Unread {
            "unread"
        } else {
            match token.effect {
                Effect::Keeps => "keeps",
                Effect::Skipped => "skipped",
                Effect::EndsList => "ends-list",
                Effect::HidesAll => "hides-all",
                Effect::PreventsStartup => "crashes",
            }
        };
        Self {
            text: escaped(stage.token_text(token)),
            start: token.span.start,
            end: token.span.end,
            fate: fate_name,
            message: tokens::describe(stage, token, &list.prediction.unmasked),
        }
    }
}

// `visdev pick --json`

/// One rank's pick, as a line of JSON. `visdev pick` writes these lines, and `visdev check` reads them from a job's
/// log.
///
/// `D` is the type of the device and `N` is the type of a note. The writer uses [`Device`] and `&Note`, and the reader
/// uses small structs with only the fields that it needs. A line from an earlier version lacks some of the optional
/// fields. Most fields are described by the method of [`Pick`] with the same name.
#[derive(Serialize, Deserialize, Hash)]
#[serde(bound(deserialize = "'de: 'a, D: Deserialize<'de>, N: Deserialize<'de>"))]
pub(crate) struct PickLine<'a, D, N> {
    pub format: u32,
    pub host: JsonStr<'a>,
    pub launcher: Option<JsonStr<'a>>,
    pub job: Option<JsonStr<'a>>,
    pub rank: Option<u32>,
    pub size: Option<u32>,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub node_devices: u32,
    pub boot: Option<JsonStr<'a>>,
    pub affinity: Option<JsonStr<'a>>,
    /// Whether none of the rank's CPUs is near any of its devices.
    pub far: Option<bool>,
    /// The rank's first device, or null for a rank that needs no GPU. `deserialize_with` makes a missing field an
    /// error.
    #[serde(deserialize_with = "Option::deserialize")]
    pub device: Option<D>,
    /// The keys of all the rank's devices. The field is left out unless the rank has several devices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<Option<JsonStr<'a>>>>,
    pub notes: Option<Vec<N>>,
}

impl<'a> PickLine<'a, Device, &'a Note> {
    pub(crate) fn from_pick(pick: &'a Pick) -> Self {
        let keys = pick.devices().iter().map(|device| device.key().map(JsonStr::from));
        Self {
            format: FORMAT_VERSION,
            host: pick.host().into(),
            launcher: pick.launcher().map(|launcher| launcher.as_str().into()),
            job: pick.job().map(JsonStr::from),
            rank: pick.rank(),
            size: pick.size(),
            local_rank: pick.local_rank(),
            local_size: pick.local_size(),
            node_devices: pick.node_devices() as u32,
            boot: pick.boot().map(JsonStr::from),
            affinity: pick.affinity().map(JsonStr::from),
            far: Some(pick.is_far),
            device: pick.devices().first().cloned(),
            keys: (keys.len() > 1).then(|| keys.collect()),
            notes: Some(pick.notes().iter().collect()),
        }
    }
}

impl Serialize for Pick {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        PickLine::from_pick(self).serialize(serializer)
    }
}

/// A string that is borrowed from the JSON input unless it has escapes, so that reading a large log seldom allocates.
///
/// The wrapper is needed because serde borrows a `Cow` only if it is a field itself, and not inside an `Option` or a
/// `Vec`.
#[derive(Serialize, Deserialize, Hash)]
pub(crate) struct JsonStr<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> From<&'a str> for JsonStr<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl Deref for JsonStr<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

// `visdev plan --json`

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
    /// The ids of the NUMA nodes for the rank's memory.
    memory: &'a [u32],
    nics: Vec<&'a str>,
    /// Whether none of the rank's CPUs is near any of its devices.
    far: bool,
}

impl Serialize for Plan {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ranks = self.picks().iter().enumerate().map(|(local_rank, pick)| RankJson {
            local_rank,
            devices: pick.devices(),
            cpus: pick.cpus(),
            memory: pick.memory(),
            nics: self.nics(local_rank).collect(),
            far: pick.is_far,
        });
        PlanJson { format: FORMAT_VERSION, ranks: ranks.collect(), notes: self.notes() }.serialize(serializer)
    }
}

// `visdev topo --json`

#[derive(Serialize)]
struct LocalityJson<'a> {
    format: u32,
    certainty: Certainty,
    devices: Vec<LocatedDeviceJson<'a>>,
    nics: &'a [Nic],
    notes: Vec<&'a Note>,
}

/// A device's usual fields, followed by its NICs and its links.
#[derive(Serialize)]
struct LocatedDeviceJson<'a> {
    #[serde(flatten)]
    device: &'a Device,
    /// The distance to each NIC, by the NIC's name.
    distance: OrderedMap<'a, Option<Distance>>,
    nearest: Vec<&'a str>,
    nic: Option<&'a str>,
    /// Null if the links are not known.
    links: Option<Vec<LinkJson<'a>>>,
}

#[derive(Serialize)]
struct LinkJson<'a> {
    /// The key of the device at the other end of the link.
    key: Option<&'a str>,
    kind: LinkKind,
    count: Option<u32>,
    switched: bool,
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
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let json = NicJson {
            name: self.name(),
            pci: self.pci(),
            active: self.is_active(),
            fit: self.is_fit(),
            accessible: self.is_accessible(),
        };
        json.serialize(serializer)
    }
}

/// Gives the JSON of `visdev topo`, except that every device's `links` field is null.
impl Serialize for Locality {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        DistanceMatrix::without_links(self).serialize(serializer)
    }
}

impl Serialize for DistanceMatrix<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let locality = self.locality;
        let nics = locality.nics();
        let link_json = |link: &Link| LinkJson {
            key: locality.devices[link.peer()].key(),
            kind: link.kind(),
            count: link.count(),
            switched: link.is_switched(),
        };
        let mut devices = Vec::with_capacity(locality.devices.len());
        for (ordinal, device) in locality.devices.iter().enumerate() {
            let distances = (0..nics.len()).map(|nic| (nics[nic].name(), locality.distance(ordinal, nic)));
            devices.push(LocatedDeviceJson {
                device,
                distance: OrderedMap(distances.collect()),
                nearest: locality.nearest(ordinal).iter().map(|&nic| nics[nic].name()).collect(),
                nic: locality.nic(ordinal).map(Nic::name),
                links: self.links_of(ordinal).map(|links| links.iter().map(link_json).collect()),
            });
        }
        let notes = self.notes().collect();
        LocalityJson { format: FORMAT_VERSION, certainty: locality.certainty(), devices, nics, notes }
            .serialize(serializer)
    }
}
