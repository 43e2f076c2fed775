//! Finds the picks in a job's output, among launchers' labels and whatever else was printed.
//!
//! A line is looked at through a window of bounded size, so that its length costs no memory.

use std::io::{BufRead, Read};
use std::ops::Range;

use memchr::memmem::{self, Finder};

use super::line::Line;
use super::pretty::PrettyPick;

const WINDOW: usize = 256 << 10;
/// How far a pick may reach to either side of its mark. One that `pick` wrote has 1,000 bytes in all.
pub(super) const REACH: usize = 32 << 10;
/// Every pick has this, and little else does.
pub(super) const MARK: &str = r#""node_devices""#;
/// Its start, in UTF-16 that nothing has marked as such.
const WIDE_MARK: &str = "\"\0n\0o\0d\0e\0_\0d";
/// The braces that are tried for one mark, and the marks in one window that may fail. It keeps the work linear.
const MOST_TRIES: usize = 16;

const START: &str = r#"{"format":1,"host""#;
/// Nothing but a pick has these, as visdev or as Python's `json` writes it.
const PIECES: [&str; 6] = [
    START, r#"{"format": 1, "host""#, r#""device":{"ordinal""#, r#""device": {"ordinal""#, r#""tiles":null},"notes""#,
    r#""device":null,"notes""#,
];
/// Other programs print these too, but not beside the mark.
const BESIDE_MARK: [&str; 3] = [r#""local_rank""#, r#""local_size""#, r#""boot""#];

pub(super) enum Found<'a> {
    /// With the text between it and the start of the line, or the pick before it.
    Pick(&'a Line<'a>, &'a [u8]),
    /// A piece of a pick. A line gives this once at most.
    Damage,
}

/// Hands each find to `take`, with the number of its line.
pub(super) fn scan(
    mut input: impl BufRead,
    mut take: impl FnMut(u64, Found) -> Result<(), String>,
) -> Result<(), String> {
    let (mark, wide_mark, mut window) = (Finder::new(MARK), Finder::new(WIDE_MARK), Vec::new());
    let (mut number, mut is_damaged, mut pretty) = (1, false, PrettyPick::default());
    loop {
        let room = WINDOW - window.len();
        let length = input.by_ref().take(room as u64).read_until(b'\n', &mut window).map_err(|why| why.to_string())?;
        let ends_line = length < room || window.ends_with(b"\n");
        if wide_mark.find(&window).is_some() {
            return Err(format!("line {number} is not text in UTF-8, or in UTF-16 with a byte-order mark"));
        }
        unquote(&mut window);

        // A mark that is too near the window's end is left for the next.
        let last_mark = if ends_line { window.len() } else { window.len().saturating_sub(REACH) };
        let (mut done, mut failures) = (0, 0);
        for at in mark.find_iter(&window).take_while(|&at| at < last_mark) {
            if at < done || failures == MOST_TRIES {
                continue;
            }
            let Some((line, span)) = pick_around(&window, done, at) else {
                failures += 1;
                continue;
            };
            let before = &window[done..span.start];
            is_damaged |= has_piece(before) || ends_in_stub(before);
            take(number, Found::Pick(&line, before)).map_err(|why| format!("line {number} {why}"))?;
            done = span.end;
        }

        if !ends_line {
            // No pick starts before this. The windows overlap, so that no piece falls between two.
            let settled = last_mark.saturating_sub(REACH).max(done);
            is_damaged |= has_piece(&window[done..settled]);
            window.drain(..settled.saturating_sub(REACH).max(done));
            continue;
        }
        if is_damaged || has_piece(&window[done..]) || ends_in_stub(&window[done..]) {
            take(number, Found::Damage)?;
        } else if done == 0 {
            pretty.add(&window, |found| take(number, found)).map_err(|why| format!("line {number} {why}"))?;
        }
        if length == 0 {
            return Ok(());
        }
        window.clear();
        (number, is_damaged) = (number + 1, false);
    }
}

/// Undoes what a shell's echo does to a pick.
fn unquote(text: &mut Vec<u8>) {
    // This is an apostrophe as `set -x` shows it. It cannot occur in JSON.
    const QUOTED: &[u8] = br"'\''";
    let (mut plain, mut copied) = (Vec::new(), 0);
    for at in memmem::find_iter(text, QUOTED) {
        plain.extend_from_slice(&text[copied..=at]);
        copied = at + QUOTED.len();
    }
    text.splice(..copied, plain);
}

/// The pick that has its mark at `mark`, and starts at `earliest` or later.
fn pick_around(text: &[u8], earliest: usize, mark: usize) -> Option<(Line<'_>, Range<usize>)> {
    let (from, to) = (earliest.max(mark.saturating_sub(REACH)), text.len().min(mark + REACH));
    memchr::memrchr_iter(b'{', &text[from..mark]).take(MOST_TRIES).find_map(|brace| {
        let start = from + brace;
        let mut values = serde_json::Deserializer::from_slice(&text[start..to]).into_iter();
        let line = values.next()?.ok()?;
        Some((line, start..start + values.byte_offset()))
    })
}

/// Whether text that holds no whole pick holds a piece of one.
fn has_piece(text: &[u8]) -> bool {
    let has = |piece: &&str| memmem::find(text, piece.as_bytes()).is_some();
    text.contains(&b'"') && (PIECES.iter().any(has) || has(&MARK) && BESIDE_MARK.iter().any(has))
}

/// Whether the text breaks off in the first few bytes of a pick. Inside other JSON, the same bytes start no pick.
fn ends_in_stub(text: &[u8]) -> bool {
    let text = text.trim_ascii_end();
    let before = (2..START.len()).find_map(|length| text.strip_suffix(&START.as_bytes()[..length]));
    before.is_some_and(|before| !matches!(before.trim_ascii_end(), [.., b'[' | b','] | [.., b'"', b':']))
}
