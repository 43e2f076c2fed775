//! Finds the picks in a job's output, among launchers' labels and whatever else the job has printed.
//!
//! A pick need not be alone on its line. Launchers add labels, and can join or cut the lines of different ranks:
//!
//! ```text
//! 3: step 100 done{"format":1,"host":"n01",...,"node_devices":4,...}{"format":1,"ho
//! ```
//!
//! The scan therefore searches for a field name that every pick has, and then parses JSON from each opening brace
//! before that name until a pick results. For the line above, the scan reports one pick and one damaged pick.
//!
//! A line is read through a window of fixed size, so a log with very long lines needs no more memory.

use std::io::{BufRead, Read};
use std::ops::Range;

use memchr::memmem::{self, Finder};
use serde::Deserialize;

use crate::model::{Code, CpuSet, keys_collide};
use crate::output::json::{JsonStr, PickLine};

/// The most bytes of one line that are held in memory.
const WINDOW: usize = 256 << 10;
/// The most bytes that a pick may have on either side of its [`MARK`]. `visdev pick` writes at most 1,000 bytes in all.
const MAX_REACH: usize = 32 << 10;
/// The name of a field that every pick has, and that other output is unlikely to have. The scan searches for this name.
const MARK: &str = r#""node_devices""#;
/// The start of [`MARK`] in UTF-16. A log has these bytes if it is in UTF-16 with no byte-order mark.
const WIDE_MARK: &str = "\"\0n\0o\0d\0e\0_\0d";
/// Limits both the opening braces that are tried for one mark, and the marks in one window that turn out not to be
/// picks. The limit keeps the time linear in the size of the log.
const MAX_TRIES: usize = 16;

/// The first bytes of every pick.
const START: &str = r#"{"format":1,"host""#;
/// Fragments that only a pick has, as visdev or Python's `json` module writes it. One of these outside a whole pick
/// shows that a pick is damaged.
const FRAGMENTS: [&str; 6] = [
    START, r#"{"format": 1, "host""#, r#""device":{"ordinal""#, r#""device": {"ordinal""#, r#""tiles":null},"notes""#,
    r#""device":null,"notes""#,
];
/// Fields that show a damaged pick only together with [`MARK`], because other programs print these names too.
const BESIDE_MARK: [&str; 3] = [r#""local_rank""#, r#""local_size""#, r#""boot""#];

/// What the scan reports.
pub(super) enum Found<'a> {
    /// A whole pick, with the text in front of it on its line, where a launcher puts its label.
    Pick(&'a Line<'a>, &'a [u8]),
    /// A fragment of a pick. The scan reports this at most once for each line.
    Damage,
}

/// Reads a whole log, and calls `report` with the line number for each pick and for each line with a damaged pick.
pub(super) fn scan(
    mut input: impl BufRead,
    mut report: impl FnMut(u64, Found) -> Result<(), String>,
) -> Result<(), String> {
    let (mark, wide_mark, mut window) = (Finder::new(MARK), Finder::new(WIDE_MARK), Vec::new());
    let (mut line_number, mut is_damaged, mut pretty) = (1, false, PrettyPick::default());
    loop {
        let room = WINDOW - window.len();
        let length =
            input.by_ref().take(room as u64).read_until(b'\n', &mut window).map_err(|reason| reason.to_string())?;
        let ends_line = length < room || window.ends_with(b"\n");
        if wide_mark.find(&window).is_some() {
            return Err(format!("line {line_number} is not text in UTF-8, or in UTF-16 with a byte-order mark"));
        }
        unquote(&mut window);

        // If the line goes on, a pick near the window's end may be incomplete. The next window handles that pick.
        let last_mark = if ends_line { window.len() } else { window.len().saturating_sub(MAX_REACH) };
        // `done` is the end of the last pick that was found in this window.
        let (mut done, mut failures) = (0, 0);
        for offset in mark.find_iter(&window).take_while(|&offset| offset < last_mark) {
            if offset < done || failures == MAX_TRIES {
                continue;
            }
            let Some((line, span)) = pick_around(&window, done, offset) else {
                failures += 1;
                continue;
            };
            let before = &window[done..span.start];
            is_damaged |= has_fragment(before) || ends_in_cut_pick(before);
            report(line_number, Found::Pick(&line, before)).map_err(|reason| format!("line {line_number} {reason}"))?;
            done = span.end;
        }

        if !ends_line {
            // No further pick can start before `settled`. Consecutive windows overlap, so that each fragment lies
            // wholly in some window.
            let settled = last_mark.saturating_sub(MAX_REACH).max(done);
            is_damaged |= has_fragment(&window[done..settled]);
            window.drain(..settled.saturating_sub(MAX_REACH).max(done));
            continue;
        }
        if is_damaged || has_fragment(&window[done..]) || ends_in_cut_pick(&window[done..]) {
            report(line_number, Found::Damage)?;
        } else if done == 0 {
            pretty
                .add(&window, |found| report(line_number, found))
                .map_err(|reason| format!("line {line_number} {reason}"))?;
        }
        if length == 0 {
            return Ok(());
        }
        window.clear();
        (line_number, is_damaged) = (line_number + 1, false);
    }
}

/// Restores the apostrophes in a pick that a shell has echoed under `set -x`.
fn unquote(text: &mut Vec<u8>) {
    // The shell writes each apostrophe as these four bytes, which cannot occur in valid JSON.
    const QUOTED: &[u8] = br"'\''";
    let (mut plain, mut copied) = (Vec::new(), 0);
    for offset in memmem::find_iter(text, QUOTED) {
        plain.extend_from_slice(&text[copied..=offset]);
        copied = offset + QUOTED.len();
    }
    text.splice(..copied, plain);
}

/// Parses the pick whose [`MARK`] is at byte `mark`, by trying each opening brace from there back to byte `earliest`.
/// Returns the pick and its range in `text`.
fn pick_around(text: &[u8], earliest: usize, mark: usize) -> Option<(Line<'_>, Range<usize>)> {
    let (from, to) = (earliest.max(mark.saturating_sub(MAX_REACH)), text.len().min(mark + MAX_REACH));
    memchr::memrchr_iter(b'{', &text[from..mark]).take(MAX_TRIES).find_map(|brace| {
        let start = from + brace;
        let mut values = serde_json::Deserializer::from_slice(&text[start..to]).into_iter();
        let line = values.next()?.ok()?;
        Some((line, start..start + values.byte_offset()))
    })
}

/// Returns whether `text`, which holds no whole pick, holds a fragment of one.
fn has_fragment(text: &[u8]) -> bool {
    let has = |piece: &&str| memmem::find(text, piece.as_bytes()).is_some();
    text.contains(&b'"') && (FRAGMENTS.iter().any(has) || has(&MARK) && BESIDE_MARK.iter().any(has))
}

/// Returns whether `text` breaks off within the first few bytes of a pick, as in `{"form`. The same bytes do not count
/// where they start a value inside other JSON.
fn ends_in_cut_pick(text: &[u8]) -> bool {
    let text = text.trim_ascii_end();
    let before = (2..START.len()).find_map(|length| text.strip_suffix(&START.as_bytes()[..length]));
    before.is_some_and(|before| !matches!(before.trim_ascii_end(), [.., b'[' | b','] | [.., b'"', b':']))
}

/// Collects a pick that a program such as jq has pretty-printed over many lines.
///
/// Such a pick starts at a line that holds only `{`, and is complete at a later `}` once the text parses as JSON.
#[derive(Default)]
struct PrettyPick {
    /// The lines since the opening brace. Empty if no pick has started.
    text: Vec<u8>,
    /// Whether one of those lines holds the [`MARK`] field.
    has_mark: bool,
}

impl PrettyPick {
    /// Adds a line that holds no one-line pick. Calls `report` when the collected lines end in a pick or a damaged
    /// pick.
    fn add(&mut self, line: &[u8], report: impl FnOnce(Found) -> Result<(), String>) -> Result<(), String> {
        let content = line.trim_ascii();
        if content == b"{" && !self.has_mark {
            self.text.clear();
        } else if self.text.is_empty() {
            // A pick's field with no opening brace before it has a launcher's label. The lines of several ranks may
            // then be interleaved, so the pick cannot be put together.
            return if is_mark_line(content) { report(Found::Damage) } else { Ok(()) };
        }
        self.text.extend(line);
        self.has_mark |= is_mark_line(content);
        // Only the end of the log gives a line with no bytes at all.
        let is_last = line.is_empty() || self.text.len() > MAX_REACH;
        if !(is_last || self.has_mark && content.starts_with(b"}")) {
            return Ok(());
        }
        let is_pick = self.has_mark && memmem::find(&self.text, br#""local_rank""#).is_some();
        let outcome = match serde_json::Deserializer::from_slice(&self.text).into_iter::<Line>().next() {
            Some(Ok(pick)) => report(Found::Pick(&pick, &[])),
            Some(Err(error)) if error.is_eof() && !is_last => return Ok(()),
            _ if is_pick => report(Found::Damage),
            _ => Ok(()),
        };
        *self = Self::default();
        outcome
    }
}

/// Returns whether a line holds only the [`MARK`] field, as in `"node_devices": 8,`, perhaps after a launcher's label.
fn is_mark_line(content: &[u8]) -> bool {
    let field = content.strip_suffix(b",").unwrap_or(content);
    let name = &field[..field.len() - field.iter().rev().take_while(|byte| byte.is_ascii_digit()).count()];
    let before = name.strip_suffix(b": ").and_then(|name| name.strip_suffix(MARK.as_bytes()));
    before.is_some_and(|before| !before.contains(&b'"') && !before.contains(&b'{'))
}

/// A parsed pick, with only those fields of its device and its notes that the check needs.
///
/// The hash identifies a pick that is in the log twice. The hash leaves out names and messages, because a shell that
/// echoes the line may quote each word of those.
pub(super) type Line<'a> = PickLine<'a, DeviceFields<'a>, NoteFields<'a>>;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
pub(super) struct DeviceFields<'a> {
    pub key: Option<JsonStr<'a>>,
    pub index: Option<u32>,
    pub part: Option<u32>,
    pub uuid: Option<JsonStr<'a>>,
    pub name: Option<JsonStr<'a>>,
    pub cpus: Option<JsonStr<'a>>,
}

#[derive(Deserialize, Hash)]
pub(super) struct NoteFields<'a> {
    #[serde(borrow)]
    code: Option<JsonStr<'a>>,
}

impl std::hash::Hash for DeviceFields<'_> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        (&self.key, &self.uuid).hash(hasher);
    }
}

impl Line<'_> {
    /// Returns the sorted keys of the rank's devices, or `None` if some device has no key. To keep its line short, a
    /// pick may give a card's key in place of the keys of all the card's parts.
    pub(super) fn all_keys(&self) -> Option<Vec<&str>> {
        let Some(device) = &self.device else { return Some(Vec::new()) };
        let own = device.key.as_deref()?;
        let mut keys: Vec<&str> = self.keys.iter().flatten().map(Option::as_deref).collect::<Option<_>>()?;
        if !keys.iter().any(|key| keys_collide(key, own)) {
            keys.push(own);
        }
        keys.sort_unstable();
        keys.dedup();
        Some(keys)
    }

    /// Returns the CPUs that the rank runs on and the CPUs near its device. A line that would be too long omits these.
    pub(super) fn cpus(&self) -> Option<(&str, &str)> {
        self.affinity.as_deref().zip(self.device.as_ref()?.cpus.as_deref())
    }

    /// Returns whether the rank has no CPU near its device. Version 1.1 writes the field `far` only if it omits the
    /// CPUs.
    pub(super) fn is_far(&self) -> bool {
        let set = |list: &str| CpuSet::parse(list).unwrap_or_default();
        self.far.unwrap_or_else(|| self.cpus().is_some_and(|(own, near)| set(own).is_known_disjoint(&set(near))))
    }

    /// Returns whether no launcher told the rank its number. Two such ranks can print identical lines.
    pub(super) fn is_unnumbered(&self) -> bool {
        self.notes.iter().flatten().any(|note| note.code.as_deref() == Some(Code::NO_LAUNCHER.as_str()))
    }
}
