//! The report of `visdev explain`, which shows step by step how a list came about.
//!
//! The report has five sections, each written by a method of [`Explanation`]. This shortened example is for
//! `CUDA_VISIBLE_DEVICES=3,9` on a node with four GPUs:
//!
//! ```text
//! node: 4 NVIDIA GPUs
//!   (a table of all the GPUs)
//!
//! access: this process may use 4 devices (index 0, 1, 2, 3), which a mask calls 0 to 3
//!
//! mask: CUDA_VISIBLE_DEVICES=3,9
//!   `3`  keeps index 3 (0000:48:00.0)
//!   `9`  only 0 to 3 are valid: the list ends here
//!   CUDA keeps 1 of 4 devices, as ordinal 0
//!
//! result: CUDA will see 1 GPU (exact, from the kernel's files)
//!   (a table of the visible GPUs)
//!
//! warning[out-of-range]: CUDA_VISIBLE_DEVICES: `9` is beyond the last GPU; ...
//!   CUDA_VISIBLE_DEVICES=3,9
//!                          ^ only 0 to 3 are valid: the list ends here
//!   fix: export CUDA_VISIBLE_DEVICES=3
//! ```
//!
//! In the prediction, each mask is a [`Stage`], and each of the mask's entries is a token. advice/ writes the notes and
//! the description of each token. This file only lays them out. json.rs has the JSON form of the same report.

use std::fmt::{self, Formatter};
use std::ops::Range;

use super::table;
use crate::advice;
use crate::advice::{remarks, tokens};
use crate::backend::variables;
use crate::list::List;
use crate::model::{
    Access, Certainty, Code, DeviceInfo, Gpu, Node, Note, PciAddress, Severity, Source, Stage, Startup, Vendor,
};
use crate::place::{self, launcher};
use crate::sort::CompactSort;
use crate::text::{abbreviated_list, count_of, count_of_or_no, escaped, quoted};

/// The most entries of one mask that the text shows. The JSON form has all the entries.
const MAX_TOKEN_ROWS: usize = 72;

// The ANSI codes of the styles. Every colour is also bold.
const BOLD: &str = "1";
const RED: &str = "1;31";
const GREEN: &str = "1;32";
const YELLOW: &str = "1;33";
const CYAN: &str = "1;36";

/// A report for people on how a [`List`] came about. [`List::explain`] creates one.
///
/// Printing it with `Display` gives the text of `visdev explain`. The wording may change between releases, so a program
/// should use [`List::notes`], or serialise the explanation, and not parse the text.
#[derive(Clone, Copy, Debug)]
pub struct Explanation<'a> {
    pub(crate) list: &'a List,
    uses_color: bool,
    /// Further notes to show, which the tool has obtained with probes of its own.
    pub(crate) extra_notes: &'a [Note],
}

impl List {
    /// Returns a report that shows the node's GPUs, what each entry of each mask does, and the notes with their fixes.
    ///
    /// Printing the report also scans the PCI bus for cards that have no driver or have fallen off the bus. No runtime
    /// is started.
    ///
    /// ```
    /// print!("{}", visdev::visible()?.explain());
    /// # Ok::<(), visdev::Error>(())
    /// ```
    #[doc(alias = "visdev_explain")]
    pub fn explain(&self) -> Explanation<'_> {
        Explanation { list: self, uses_color: false, extra_notes: &[] }
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_node(f)?;
        self.write_masks(f)?;
        self.write_result(f)?;
        self.write_notes(f)
    }
}

impl Explanation<'_> {
    /// Sets whether the text has ANSI colour codes for a terminal. By default it has none.
    #[must_use]
    pub fn color(self, color: bool) -> Self {
        Self { uses_color: color, ..self }
    }

    /// Returns the list's notes, followed by the notes that are too slow or too minor to compute for every list.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let list = self.list;
        let context = list.context();
        // No remark may rely on the devices of a list that is only a guess.
        let known_devices = if list.certainty == Certainty::Unknown { &[][..] } else { list };
        let bus_notes = remarks::bus_notes(context, list.bus_gpus(), known_devices);
        let mut notes = [&list.notes, self.extra_notes, &bus_notes].concat();
        notes.extend(remarks::mask_notes(context, known_devices, &list.notes));
        notes.extend(launcher::ordinal_note(context.env, known_devices.len()));
        notes.extend(place::notes::hidden_peers_of_list(context, list));
        notes
    }

    /// Writes the section `node:`, followed by `access:` if the node has GPUs of the runtime's vendor.
    fn write_node(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let node = &self.list.node;
        let label = self.styled(BOLD, "node:");
        let noun = advice::gpu_noun(self.list.vendor());
        match self.list.vendor() {
            Some(vendor) if !node.gpus.is_empty() => {
                writeln!(f, "{label} {}", count_of(node.gpus.len(), &noun))?;
                write_gpu_table(f, node, vendor)?;
                self.write_access(f)
            }
            _ if node.files_show_all_gpus() => writeln!(f, "{label} the kernel's files show no {noun}"),
            _ => writeln!(f, "{label} the kernel's files do not show which GPUs this node has"),
        }
    }

    /// Writes the section `access:`, which has the devices that the process could use if no mask were set.
    fn write_access(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let context = self.list.context();
        let label = self.styled(BOLD, "access:");
        // A blocker is a reason why the runtime can use no GPU at all, such as a missing /dev/kfd.
        if let Some(blocker) = &context.node.blocker {
            return writeln!(f, "\n{label} {}", blocker.note.message());
        }
        let unmasked = &context.prediction.unmasked;
        let indices = abbreviated_list(unmasked.iter().map(|device| device.index_label().unwrap_or_default()));
        let devices = match unmasked.len() {
            0 => "no device".into(),
            1 => format!("1 device (index {indices}), which a mask calls 0"),
            2 => format!("2 devices (index {indices}), which a mask calls 0 and 1"),
            count => format!("{count} devices (index {indices}), which a mask calls 0 to {}", count - 1),
        };
        writeln!(f, "\n{label} this process may use {devices}")?;
        if let Some(hierarchy) = context.prediction.hierarchy {
            writeln!(f, "  Level Zero's device hierarchy is {hierarchy}")?;
        }
        for name in variables::other_variables() {
            if let Some(value) = context.env.get(name) {
                writeln!(f, "  {name} is {}", quoted(value))?;
            }
        }
        Ok(())
    }

    /// Writes a section `mask:` for each mask that applies, and a section `filter:` for SYCL's selector.
    fn write_masks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list = self.list;
        for stage in &list.prediction.stages {
            self.write_stage(f, "mask:", stage)?;
        }
        if list.prediction.stages.is_empty() {
            let is_any_mask_set = variables::mask_names().iter().any(|name| list.env.has(name));
            let state = if !is_any_mask_set {
                "none is set"
            } else if list.vendor().is_some() {
                "none is set that this runtime reads"
            } else {
                "a mask is set, but visdev does not predict its effect here"
            };
            writeln!(f, "\n{} {state}", self.styled(BOLD, "mask:"))?;
        }
        if let Some(selector) = &list.prediction.sycl_selector {
            self.write_stage(f, "filter:", selector)?;
        }
        Ok(())
    }

    /// Writes one mask: its value, a row for each of its entries, and a summary.
    fn write_stage(&self, f: &mut Formatter<'_>, label: &str, stage: &Stage) -> fmt::Result {
        writeln!(f, "\n{} {}={}", self.styled(BOLD, label), stage.variable, shortened(&stage.value))?;
        let tokens = stage.tokens();
        let mut rows = Vec::new();
        for token in tokens.iter().take(MAX_TOKEN_ROWS) {
            let effect = tokens::describe(stage, token, &self.list.prediction.unmasked);
            // The empty first cell indents the row.
            rows.push(vec![String::new(), quoted(stage.token_text(token)), effect]);
        }
        f.write_str(&table::format_table(&rows))?;
        if tokens.len() > MAX_TOKEN_ROWS {
            let omitted = tokens.len() - MAX_TOKEN_ROWS;
            writeln!(f, "  and {omitted} more {}", if omitted == 1 { "entry" } else { "entries" })?;
        }
        writeln!(f, "  {} {}", stage.grammar.runtime_name(), summarize_stage(stage))
    }

    /// Writes the section `result:`, which has the list itself.
    fn write_result(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list = self.list;
        let runtime = list.runtime.display_name();
        let count = count_of_or_no(list.len(), "GPU");
        let summary = match (list.startup, list.certainty) {
            (Startup::Fails, _) => format!("{runtime} will not start"),
            (_, Certainty::Unknown) if list.is_empty() => format!("visdev cannot tell which GPUs {runtime} will see"),
            (_, Certainty::Unknown) => format!("{runtime} may see {count}"),
            _ => format!("{runtime} will see {count}"),
        };
        let source = match list.source {
            Source::Kernel => "the kernel's files",
            Source::Runtime => "the runtime itself",
            Source::File => "a node file",
        };
        writeln!(f, "\n{} {summary} ({}, from {source})", self.styled(BOLD, "result:"), list.certainty)?;
        for line in list.to_string().lines() {
            writeln!(f, "  {line}")?;
        }
        Ok(())
    }

    /// Writes the notes. Errors and warnings come last, so that they are still on the screen at the end.
    fn write_notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let notes = self.notes();
        let (problems, infos): (Vec<_>, Vec<_>) = notes.iter().partition(|note| note.is_problem());
        for (position, note) in infos.iter().chain(&problems).enumerate() {
            // The info notes form one paragraph, and each problem is a paragraph of its own.
            if position == 0 || note.is_problem() {
                writeln!(f)?;
            }
            self.write_note(f, note)?;
        }
        Ok(())
    }

    /// Writes one note in the style of rustc: the message, carets under the bytes at fault, and the fix.
    fn write_note(&self, f: &mut Formatter<'_>, note: &Note) -> fmt::Result {
        let list = self.list;
        let style = match note.severity {
            Severity::Info => CYAN,
            Severity::Warning => YELLOW,
            Severity::Error => RED,
        };
        let heading = format!("{}[{}]", note.severity, note.code());
        writeln!(f, "{}: {}", self.styled(style, &heading), note.message())?;

        // This mistake involves two masks, so also show the first mask, which renumbered the devices.
        if note.code == Code::DOUBLE_FILTER {
            if let Some(first) = list.prediction.stages.first() {
                writeln!(f, "  {}={}   {}", first.variable, shortened(&first.value), summarize_stage(first))?;
            }
        }
        if let (Some(name), Some(mark)) = (note.variable(), &note.highlight) {
            if let Some(value) = list.env.get(name) {
                let excerpt = Excerpt::new(value, mark.span.clone());
                let indent = " ".repeat(name.len() + "=".len() + excerpt.columns.start);
                let carets = format!("{} {}", "^".repeat(excerpt.columns.len().max(1)), mark.label);
                writeln!(f, "  {name}={}", excerpt.text)?;
                writeln!(f, "  {indent}{}", self.styled(style, carets.trim_end()))?;
            }
        }
        if let Some(fix) = note.fix() {
            writeln!(f, "  {} {fix}", self.styled(GREEN, "fix:"))?;
        }
        Ok(())
    }

    /// Returns `text` in an ANSI style, or unchanged if colour is off.
    fn styled(&self, style: &str, text: &str) -> String {
        if self.uses_color { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }
}

/// Writes the table of the vendor's GPUs, with this process's access to each.
fn write_gpu_table(f: &mut Formatter<'_>, node: &Node, vendor: Vendor) -> fmt::Result {
    let mut gpus: Vec<(PciAddress, &Gpu)> = node.gpus.iter().filter_map(|gpu| Some((gpu.pci?, gpu))).collect();
    gpus.compact_sort_by_key(|(pci, gpu)| (*pci, gpu.part));
    // The empty first column indents the table.
    let mut rows = vec![["", "INDEX", "PCI", "UUID", "DEVICE NODE", "NVIDIA-SMI", "ACCESS"].map(String::from).to_vec()];
    for (pci, gpu) in &gpus {
        let device = DeviceInfo::from_gpu(node, vendor, gpu);
        let access = if gpu.is_missing_from_probe { "left out by the runtime" } else { describe_access(gpu.access) };
        rows.push(vec![
            String::new(),
            device.index_label().unwrap_or_default(),
            pci.to_string(),
            table::cell(gpu.uuid),
            table::cell(gpu.device_node.as_deref().map(escaped)),
            table::cell(device.nvml_index),
            format!("{access}{}", table::integrated_suffix(gpu.is_integrated)),
        ]);
    }
    // Intel's UUIDs depend on the mask, so an Intel node has none to show here.
    table::drop_empty_columns(&mut rows, &["UUID", "NVIDIA-SMI"]);
    f.write_str(&table::format_table(&rows))?;

    // A device cgroup can hide even a GPU's PCI address. Such GPUs get no row, and are only counted.
    let count_without_address = node.gpus.len() - gpus.len();
    if count_without_address > 0 {
        writeln!(f, "  and {count_without_address} {}", describe_access(Access::Denied))?;
    }
    Ok(())
}

fn describe_access(access: Access) -> &'static str {
    match access {
        Access::Granted => "yes",
        Access::Denied => "denied by a device cgroup",
        Access::Forbidden => "denied by file permissions",
        Access::Absent => "no device node in /dev",
        Access::Excluded => "excluded by the driver",
    }
}

/// Returns what a mask does as a whole, as a phrase that follows the runtime's name: "keeps 2 of 4 devices, ...".
fn summarize_stage(stage: &Stage) -> String {
    if let Some(summary) = &stage.summary {
        return summary.clone();
    }
    if stage.tokens.is_none() {
        return "ignores this mask".into();
    }
    if stage.prevents_startup() {
        return "fails or crashes at start-up".into();
    }
    if stage.input.is_empty() {
        return "has no device to choose from".into();
    }
    let mut kept = stage.output();
    kept.compact_sort();
    kept.dedup();
    let total = count_of_or_no(stage.input.len(), "device");
    match kept.len() {
        0 => format!("keeps 0 of {total}"),
        // Such a mask is a set, whose order does not decide the ordinals.
        count if stage.grammar.is_unordered => format!("keeps {count} of {total}"),
        1 => format!("keeps 1 of {total}, as ordinal 0"),
        2 => format!("keeps 2 of {total}, as ordinals 0 and 1"),
        count => format!("keeps {count} of {total}, as ordinals 0 to {}", count - 1),
    }
}

/// A variable's value, escaped for a terminal and cut down to the part around some bytes of interest.
///
/// A value of up to 200 bytes is shown whole. For a value of 500 bytes with the span 300..302, the text is `...`, the
/// bytes 252..350, and `...` again. If no byte needs escaping, the span is then at the columns 51..53.
struct Excerpt {
    text: String,
    /// The columns of `text` that show the bytes of interest.
    columns: Range<usize>,
}

impl Excerpt {
    /// The longest value that is shown whole, in bytes.
    const MAX_WHOLE_LENGTH: usize = 200;
    /// For a longer value, the most bytes to show before the span, of the span itself, and after the span.
    const PIECE_LENGTH: usize = 48;

    fn new(value: &[u8], mut span: Range<usize>) -> Self {
        let mut shown = 0..value.len();
        if value.len() > Self::MAX_WHOLE_LENGTH {
            span.end = span.end.min(span.start + Self::PIECE_LENGTH);
            shown.start = span.start.saturating_sub(Self::PIECE_LENGTH);
            shown.end = value.len().min(span.end + Self::PIECE_LENGTH);
        }
        let leading_dots = if shown.start > 0 { "..." } else { "" };
        let trailing_dots = if shown.end < value.len() { "..." } else { "" };
        let before = escaped(&value[shown.start..span.start]);
        let inside = escaped(&value[span.clone()]);
        let after = escaped(&value[span.end..shown.end]);
        let first_column = leading_dots.len() + before.len();
        Self {
            text: format!("{leading_dots}{before}{inside}{after}{trailing_dots}"),
            columns: first_column..first_column + inside.len(),
        }
    }
}

/// Returns a variable's value, escaped for a terminal. Of a long value, only the start is kept.
fn shortened(value: &[u8]) -> String {
    Excerpt::new(value, 0..0).text
}
