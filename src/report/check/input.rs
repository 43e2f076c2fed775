//! Finds the picks in a job's output, among launchers' labels and whatever else was printed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{BufRead, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

const LONGEST_LINE: usize = 1 << 20;
/// Braces tried on one line before it counts as damaged, which keeps the work linear.
const MOST_FALSE_STARTS: usize = 16;

#[derive(Deserialize)]
struct PickLine<'a> {
    format: u32,
    #[serde(borrow)]
    host: Cow<'a, str>,
    rank: Option<u32>,
    size: Option<u32>,
    local_rank: u32,
    node_devices: u32,
    #[serde(borrow)]
    device: DeviceLine<'a>,
}

#[derive(Deserialize)]
struct DeviceLine<'a> {
    #[serde(borrow)]
    key: Option<Borrowed<'a>>,
    index: Option<u32>,
    part: Option<u32>,
    #[serde(borrow)]
    name: Option<Borrowed<'a>>,
}

/// Serde borrows a `Cow` only where it is a field itself.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

/// One pick, small enough to keep a million of. Texts are positions in the job's tables.
#[derive(Clone, Copy)]
pub(super) struct JobPick {
    pub host: u32,
    pub key: u32,
    pub name: u32,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub rank: Option<u32>,
    pub local_rank: u32,
    pub node_devices: u32,
}

#[derive(Default)]
pub(super) struct Table {
    pub texts: Vec<Box<str>>,
    positions: HashMap<Box<str>, u32>,
}

impl Table {
    fn position(&mut self, text: &str) -> u32 {
        self.positions.get(text).copied().unwrap_or_else(|| {
            let position = self.texts.len() as u32;
            self.texts.push(text.into());
            self.positions.insert(text.into(), position);
            position
        })
    }
}

#[derive(Default)]
pub(super) struct Job {
    pub picks: Vec<JobPick>,
    pub hosts: Table,
    /// Keys and product names.
    pub words: Table,
    pub size: Option<u32>,
    /// The numbers of the lines that hold a pick which cannot be read.
    pub damaged: Vec<u64>,
}

pub(super) fn read(mut input: impl BufRead) -> Result<Job, String> {
    let mut job = Job::default();
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        match input.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line) {
            Ok(0) => break,
            Ok(length) if length > LONGEST_LINE => {
                return Err(format!("line {number} is over the limit of {} MiB", LONGEST_LINE >> 20));
            }
            Ok(_) => {}
            Err(error) => return Err(format!("cannot read line {number}: {error}")),
        }
        // Picks are ASCII, so this is all that a log saved as UTF-16 needs.
        if line.contains(&0) {
            line.retain(|&byte| byte != 0);
        }
        let text = String::from_utf8_lossy(&line);
        if !job.take_picks(&text).map_err(|why| format!("line {number} {why}"))? {
            job.damaged.push(number);
        }
    }
    Ok(job)
}

/// The first JSON value in `text`, and what follows it.
fn leading<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, &text[values.byte_offset()..]))
}

/// Whether text that is no whole pick holds a piece of one.
fn has_piece(text: &str) -> bool {
    text.contains("\"node_devices\"")
        || text.contains("\"launcher\"") && text.contains("\"host\"")
        || text.contains("\"device\":{\"ordinal\"")
}

impl Job {
    /// False if the line holds a damaged pick.
    fn take_picks(&mut self, mut rest: &str) -> Result<bool, String> {
        let mut is_whole = true;
        let mut false_starts = 0;
        while false_starts < MOST_FALSE_STARTS {
            let Some(brace) = rest.find('{') else { break };
            let (before, object) = rest.split_at(brace);
            is_whole &= !has_piece(before);
            rest = if let Some((pick, after)) = leading::<PickLine>(object) {
                self.add(pick)?;
                after
            } else if let Some((IgnoredAny, after)) = leading(object) {
                is_whole &= !object[..object.len() - after.len()].contains("\"node_devices\"");
                after
            } else {
                const START: &str = "{\"format\":";
                let start = object.trim_end();
                is_whole &= !(start.starts_with(START) || start.len() > 1 && START.starts_with(start));
                false_starts += 1;
                &object[1..]
            };
        }
        Ok(is_whole && !has_piece(rest))
    }

    fn add(&mut self, line: PickLine) -> Result<(), String> {
        if line.format != 1 {
            return Err(format!("has a pick of format {}, and this visdev reads format 1", line.format));
        }
        let DeviceLine { key, index, part, name } = line.device;
        let Borrowed(key) = key.ok_or("has a pick of a device with no key, which cannot be told from others")?;
        let (host, key) = (self.hosts.position(&line.host), self.words.position(&key));
        let name = self.words.position(name.as_ref().map_or("", |Borrowed(name)| name));
        self.size = self.size.max(line.size);
        self.picks.push(JobPick {
            host,
            key,
            name,
            index,
            part,
            rank: line.rank,
            local_rank: line.local_rank,
            node_devices: line.node_devices,
        });
        Ok(())
    }
}
