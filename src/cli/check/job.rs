//! A job's picks, kept small enough that a million fit in memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::BuildHasher;
use std::io::{BufReader, Read};
use std::ops::Index;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::line::Line;
use super::scan::{Found, scan};
use super::verdict::MOST_NAMED;
use crate::model::{Error, Result, Uuid, UuidStyle, keys_collide};
use crate::text::{escaped_keeping_letters, is_digits};

const BUFFER: usize = 64 << 10;

/// The picks in any number of logs.
#[derive(Default)]
pub struct Job {
    pub(super) ranks: Vec<LoggedPick>,
    pub(super) texts: Texts,
    /// The number of ranks in each of the scheduler's jobs, of which there is one as a rule.
    pub(super) sizes: BTreeMap<Option<TextId>, Option<u32>>,
    /// How many lines hold a pick that cannot be read, and the first of them with their files.
    pub(super) damaged: usize,
    pub(super) first_damaged: Vec<(Option<String>, u64)>,
    /// The hashes of the picks so far.
    seen: HashSet<u64>,
}

pub(super) struct LoggedPick {
    pub host: TextId,
    pub boot: Option<TextId>,
    pub job: Option<TextId>,
    pub rank: Option<u32>,
    pub local_rank: u32,
    pub local_size: Option<u32>,
    pub node_devices: u32,
    /// The first device's key, index, part and name. The line says no more of the others than their keys.
    pub key: Option<TextId>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub name: Option<TextId>,
    pub other_keys: Box<[TextId]>,
    /// `key` is that of a whole card, which stands for all its parts.
    pub is_folded: bool,
    /// Only a UUID of a kind that no two cards in the world share.
    pub uuid: Option<Uuid>,
    pub is_far: bool,
    /// For a far rank, its CPUs and its device's, if the line had room for them.
    pub cpus: Option<[TextId; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TextId(u32);

/// Each text once, fit to show.
#[derive(Default)]
pub(super) struct Texts {
    all: Vec<Rc<str>>,
    ids: HashMap<Rc<str>, TextId>,
}

impl Texts {
    fn id(&mut self, text: &str) -> TextId {
        self.ids.get(text).copied().unwrap_or_else(|| {
            let (id, shown) = (TextId(self.all.len() as u32), Rc::<str>::from(escaped_keeping_letters(text)));
            self.ids.insert(if *shown == *text { shown.clone() } else { text.into() }, id);
            self.all.push(shown);
            id
        })
    }
}

impl Index<TextId> for Texts {
    type Output = str;

    fn index(&self, TextId(at): TextId) -> &str {
        &self.all[at as usize]
    }
}

impl Job {
    /// Adds the picks in a log. `file` is its name, unless it is the standard input.
    ///
    /// # Errors
    /// [`Input`](crate::ErrorKind::Input) if the log cannot be read, or has a pick that cannot be judged.
    pub fn read(&mut self, file: Option<&str>, log: impl Read) -> Result<()> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(log);
        let outcome = scan(BufReader::with_capacity(BUFFER, text), |number, found| match found {
            Found::Pick(line, before) => self.add(line, before),
            Found::Damage => {
                self.damaged += 1;
                if self.damaged <= MOST_NAMED {
                    self.first_damaged.push((file.map(escaped_keeping_letters), number));
                }
                Ok(())
            }
        });
        outcome.map_err(|why| {
            Error::input(format!("{}: {why}", escaped_keeping_letters(file.unwrap_or("the standard input"))))
        })
    }

    fn add(&mut self, line: &Line, before: &[u8]) -> std::result::Result<(), String> {
        if line.format != 1 {
            return Err(format!("has a pick of format {}, and this visdev reads format 1", line.format));
        }
        let keys = line.all_keys().ok_or("has a pick of a device with no key, which cannot be told from others")?;
        // The same line twice is one pick, unless a launcher's labels are all that can tell two ranks apart.
        let label = if line.is_unnumbered() { rank_label(before) } else { None };
        if !self.seen.insert(self.seen.hasher().hash_one((line, label))) {
            return Ok(());
        }
        let (device, texts, is_far) = (line.device.as_ref(), &mut self.texts, line.is_far());
        let own = device.and_then(|device| device.key.as_deref());
        let key = own.map(|own| keys.iter().copied().find(|key| keys_collide(key, own)).unwrap_or(own));
        let uuid = device.and_then(|device| Uuid::parse(device.uuid.as_deref()?));
        let job = line.job.as_deref().map(|job| texts.id(job));
        let size = self.sizes.entry(job).or_default();
        *size = line.size.max(*size);
        self.ranks.push(LoggedPick {
            host: texts.id(&line.host),
            boot: line.boot.as_deref().map(|boot| texts.id(boot)),
            job,
            rank: line.rank,
            local_rank: line.local_rank,
            local_size: line.local_size,
            node_devices: line.node_devices,
            key: key.map(|key| texts.id(key)),
            index: device.and_then(|device| device.index),
            part: device.and_then(|device| device.part).filter(|_| key == own),
            name: device.and_then(|device| Some(texts.id(device.name.as_deref()?))),
            other_keys: keys.iter().filter(|&&other| Some(other) != key).map(|other| texts.id(other)).collect(),
            is_folded: key != own,
            uuid: uuid.filter(|uuid| matches!(uuid.style, UuidStyle::Nvidia | UuidStyle::Mig)),
            is_far,
            cpus: line.cpus().filter(|_| is_far).map(|(own, near)| [texts.id(own), texts.id(near)]),
        });
        Ok(())
    }
}

/// The rank in a launcher's label: `3: ` for Slurm, `[3] ` for Hydra and `[1,3]<stdout>:` for Open MPI.
fn rank_label(before: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(before).ok()?.trim_start();
    let rank = match text.strip_prefix('[') {
        Some(inside) => inside.split_once(']')?.0.rsplit(',').next()?,
        None => text.split_once(": ")?.0,
    };
    is_digits(rank).then_some(rank)
}
