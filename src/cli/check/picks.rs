//! Collects the picks that the scan finds. A job can have a million ranks, so each pick is stored compactly.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;
use std::io::{BufReader, Read};
use std::ops::Index;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::scan::{Found, Line, scan};
use super::verdict::MAX_NAMED;
use crate::model::{Error, Result, Uuid, UuidStyle, keys_collide};
use crate::text::{escaped_keeping_letters, is_digits};

const BUFFER: usize = 64 << 10;

/// All the picks that have been read so far, from any number of logs.
#[derive(Default)]
pub struct PickLog {
    pub(super) picks: Picks,
    pub(super) strings: StringTable,
    /// The hash of every pick, so that a pick that is in the logs twice counts once.
    seen: HashSet<u64>,
}

/// The picks that are checked together, and the lines that should have held more.
#[derive(Default)]
pub(super) struct Picks {
    pub(super) ranks: Vec<LoggedPick>,
    /// For each job id in the picks, that job's number of ranks. Usually all the picks are from one job.
    pub(super) sizes: BTreeMap<Option<StringId>, Option<u32>>,
    /// How many lines hold a damaged pick.
    pub(super) damaged: usize,
    /// The file name and the line number of the first few of those lines. Standard input has no file name.
    pub(super) first_damaged: Vec<(Option<String>, u64)>,
}

impl Picks {
    /// Splits the picks by their job ids, in the order in which the logs first name those.
    ///
    /// A damaged line does not say which job it is from, so the damaged lines form a last group, which has no picks. If
    /// there are no picks at all, that is the only group.
    pub(super) fn split_by_job(mut self) -> Vec<Self> {
        let mut by_job = BTreeMap::<Option<StringId>, Self>::new();
        for rank in std::mem::take(&mut self.ranks) {
            by_job.entry(rank.job).or_default().ranks.push(rank);
        }
        for (job, size) in std::mem::take(&mut self.sizes) {
            by_job.entry(job).or_default().sizes.insert(job, size);
        }
        let mut groups: Vec<Self> = by_job.into_values().collect();
        if self.damaged > 0 || groups.is_empty() {
            groups.push(self);
        }
        groups
    }
}

/// The fields of one rank's pick that the check needs.
pub(super) struct LoggedPick {
    pub host: StringId,
    pub boot: Option<StringId>,
    pub job: Option<StringId>,
    pub rank: Option<u32>,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub node_devices: u32,
    /// The key of the rank's first device. `index`, `part`, `name` and `uuid` describe that device too.
    pub key: Option<StringId>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub name: Option<StringId>,
    /// The keys of the rank's other devices, of which a line says nothing more.
    pub other_keys: Box<[StringId]>,
    /// Whether `key` is a card's key that the line gave in place of the keys of all the card's parts.
    pub is_card_for_parts: bool,
    /// The UUID, but only if it is NVIDIA's. The other vendors' UUIDs can repeat on different nodes.
    pub uuid: Option<Uuid>,
    pub is_far: bool,
    /// For a rank that is far from its device, the CPUs that the rank runs on and the CPUs near the device.
    pub cpus: Option<[StringId; 2]>,
}

/// A string's position in a [`StringTable`]. An id takes a quarter of the memory of an `Rc<str>`, a pick has seven
/// strings, and sorting by ids compares no text.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct StringId(u32);

/// Stores each distinct string once, escaped so that it is safe to print.
#[derive(Default)]
pub(super) struct StringTable {
    all: Vec<Rc<str>>,
    ids: HashMap<Rc<str>, StringId>,
}

impl StringTable {
    /// Returns the id of `text`, and adds the text if it is new.
    fn id(&mut self, text: &str) -> StringId {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let (id, printable) = (StringId(self.all.len() as u32), Rc::<str>::from(escaped_keeping_letters(text)));
            self.ids.insert(if *printable == *text { printable.clone() } else { text.into() }, id);
            self.all.push(printable);
            id
        })
    }
}

impl Index<StringId> for StringTable {
    type Output = str;

    fn index(&self, StringId(position): StringId) -> &str {
        &self.all[position as usize]
    }
}

impl PickLog {
    /// Adds the picks in one log. `file` is the log's name, or `None` for standard input.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if the log cannot be read, or has a pick that cannot be checked.
    pub fn read(&mut self, file: Option<&str>, log: impl Read) -> Result<()> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(log);
        let result = scan(BufReader::with_capacity(BUFFER, text), |number, found| match found {
            Found::Pick(line, before) => self.add(line, before),
            Found::Damage => {
                self.picks.damaged += 1;
                if self.picks.damaged <= MAX_NAMED {
                    self.picks.first_damaged.push((file.map(escaped_keeping_letters), number));
                }
                Ok(())
            }
        });
        result.map_err(|reason| {
            Error::input(format!("{}: {reason}", escaped_keeping_letters(file.unwrap_or("the standard input"))))
        })
    }

    /// Adds one pick. `before` is the text in front of the pick on its line. An error completes the phrase "line N
    /// ...".
    fn add(&mut self, line: &Line, before: &[u8]) -> std::result::Result<(), String> {
        if line.format != 1 {
            return Err(format!(
                "has a pick in format {}, but this version of visdev reads only format 1",
                line.format
            ));
        }
        let keys =
            line.all_keys().ok_or("has a pick whose device has no key (PCI address), so sharing cannot be checked")?;
        // Identical lines are one pick, as when a script both echoes and saves its pick. But ranks that do not know
        // their numbers can print identical lines, and then only the launcher's labels tell those ranks apart.
        let label = if line.is_unnumbered() { rank_label(before) } else { None };
        if !self.seen.insert(self.seen.hasher().hash_one((line, label))) {
            return Ok(());
        }
        let (device, strings, is_far) = (line.device.as_ref(), &mut self.strings, line.is_far());
        let first_key = device.and_then(|device| device.key.as_deref());
        let key = first_key
            .map(|first_key| keys.iter().copied().find(|key| keys_collide(key, first_key)).unwrap_or(first_key));
        let uuid = device.and_then(|device| Uuid::parse(device.uuid.as_deref()?));
        let job = line.job.as_deref().map(|job| strings.id(job));
        let size = self.picks.sizes.entry(job).or_default();
        *size = line.size.max(*size);
        self.picks.ranks.push(LoggedPick {
            host: strings.id(&line.host),
            boot: line.boot.as_deref().map(|boot| strings.id(boot)),
            job,
            rank: line.rank,
            local_rank: line.local_rank,
            local_size: line.local_size,
            node_devices: line.node_devices,
            key: key.map(|key| strings.id(key)),
            index: device.and_then(|device| device.index),
            part: device.and_then(|device| device.part).filter(|_| key == first_key),
            name: device.and_then(|device| Some(strings.id(device.name.as_deref()?))),
            other_keys: keys.iter().filter(|&&other| Some(other) != key).map(|other| strings.id(other)).collect(),
            is_card_for_parts: key != first_key,
            uuid: uuid.filter(|uuid| matches!(uuid.style, UuidStyle::Nvidia | UuidStyle::Mig)),
            is_far,
            cpus: line.cpus().filter(|_| is_far).map(|(own, near)| [strings.id(own), strings.id(near)]),
        });
        Ok(())
    }
}

/// Extracts the rank from a launcher's label, which is `3: ` for Slurm, `[3] ` for Hydra and `[1,3]<stdout>:` for Open
/// MPI.
fn rank_label(before: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(before).ok()?.trim_start();
    let rank = match text.strip_prefix('[') {
        Some(inside) => inside.split_once(']')?.0.rsplit(',').next()?,
        None => text.split_once(": ")?.0,
    };
    is_digits(rank).then_some(rank)
}
