//! How a list came about, for people: the node, what access leaves, each mask token by token, then the notes.

mod diagnostic;
#[cfg(feature = "serde")]
mod json;

use std::fmt::{self, Formatter};

use diagnostic::{Paint, excerpt};

use crate::advice;
use crate::advice::{fate, remarks};
use crate::backend::variables;
use crate::list::List;
use crate::model::{Access, Certainty, DeviceInfo, Gpu, Node, Note, PciAddress, Source, Stage, Startup, Vendor};
use crate::output::table;
use crate::place::{launcher, peers};
use crate::sort::CompactSort;
use crate::text::{abbreviated_list, count_of, count_of_or_no, escaped, quoted};

/// Rows shown of a longer mask. JSON has them all.
const MOST_TOKENS: usize = 72;

/// The story of a list. Its `Display` is the text of `visdev explain`, whose wording may change.
#[derive(Clone, Copy, Debug)]
pub struct Explanation<'a> {
    pub(crate) list: &'a List,
    paint: Paint,
    /// What the tool has found out by further probes.
    pub(crate) findings: &'a [Note],
}

impl List {
    /// Explains the list: each stage, the fate of each token, and the notes with their fixes.
    ///
    /// It also scans the PCI bus for cards that have no driver or have fallen off, but it starts nothing.
    ///
    /// ```
    /// print!("{}", visdev::visible()?.explain());
    /// # Ok::<(), visdev::Error>(())
    /// ```
    #[doc(alias = "visdev_explain")]
    pub fn explain(&self) -> Explanation<'_> {
        Explanation { list: self, paint: Paint(false), findings: &[] }
    }
}

impl Explanation<'_> {
    /// Whether to colour the text for a terminal. The default is not to.
    #[must_use]
    pub fn color(self, color: bool) -> Self {
        Self { paint: Paint(color), ..self }
    }

    /// The list's notes, and those that a plain list does not pay for.
    pub(crate) fn notes(&self) -> Vec<Note> {
        let (list, context) = (self.list, self.list.context());
        // The GPUs of a list that is only a guess are no ground for a remark.
        let known = if list.certainty == Certainty::Unknown { &[][..] } else { list };
        let mut notes = [&list.notes, self.findings, &remarks::on_the_bus(context, list.bus(), known)].concat();
        notes.extend(remarks::on_the_masks(context, known, &list.notes));
        notes.extend(launcher::ordinal_note(context.env, known.len()));
        notes.extend(peers::of_list(context, list));
        notes
    }

    fn node(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let node = &self.list.node;
        let (label, noun) = (self.paint.bold("node:"), advice::gpu_noun(self.list.vendor()));
        match self.list.vendor() {
            Some(vendor) if !node.gpus.is_empty() => {
                writeln!(f, "{label} {}", count_of(node.gpus.len(), &noun))?;
                gpu_table(f, node, vendor)?;
                self.access(f)
            }
            _ if node.are_gpus_known() => writeln!(f, "{label} the kernel's files show no {noun}"),
            _ => writeln!(f, "{label} the kernel's files do not tell which GPUs there are"),
        }
    }

    fn access(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let context = self.list.context();
        let (label, base) = (self.paint.bold("access:"), &context.prediction.unmasked);
        if let Some(blocker) = &context.node.blocker {
            return writeln!(f, "\n{label} {}", blocker.note.message());
        }
        write!(f, "\n{label} leaves {}", count_of_or_no(base.len(), "device"))?;
        if !base.is_empty() {
            let labels = base.iter().map(|device| device.label().unwrap_or_default());
            write!(f, ", which a mask numbers from 0: index {}", abbreviated_list(labels))?;
        }
        writeln!(f)?;
        if let Some(hierarchy) = context.prediction.hierarchy {
            writeln!(f, "  the hierarchy is {hierarchy}")?;
        }
        for name in variables::modifiers() {
            if let Some(value) = context.env.get(name) {
                writeln!(f, "  {name} is {}", quoted(value))?;
            }
        }
        Ok(())
    }

    fn stage(&self, f: &mut Formatter<'_>, label: &str, stage: &Stage) -> fmt::Result {
        writeln!(f, "\n{} {}={}", self.paint.bold(label), stage.variable, excerpt(&stage.value, 0..0).0)?;
        let tokens = stage.tokens();
        let row = |token| {
            vec![String::new(), quoted(stage.text(token)), fate::describe(stage, token, &self.list.prediction.unmasked)]
        };
        f.write_str(&table::aligned(&tokens.iter().take(MOST_TOKENS).map(row).collect::<Vec<_>>()))?;
        if tokens.len() > MOST_TOKENS {
            writeln!(f, "  and {} more entries", tokens.len() - MOST_TOKENS)?;
        }
        writeln!(f, "  {} {}", stage.grammar.title(), diagnostic::outcome(stage))
    }

    fn result(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list = self.list;
        let (runtime, count) = (list.runtime.title(), count_of_or_no(list.len(), "GPU"));
        let outcome = match (list.startup, list.certainty) {
            (Startup::Fails, _) => format!("{runtime} will not start"),
            (_, Certainty::Unknown) if list.is_empty() => format!("what {runtime} will see is not known"),
            (_, Certainty::Unknown) => format!("{runtime} may see {count}"),
            _ => format!("{runtime} will see {count}"),
        };
        let source = match list.source {
            Source::Kernel => "the kernel's files",
            Source::Runtime => "the runtime itself",
            Source::File => "a node file",
        };
        writeln!(f, "\n{} {outcome} ({}, from {source})", self.paint.bold("result:"), list.certainty)?;
        for line in list.to_string().lines() {
            writeln!(f, "  {line}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list = self.list;
        self.node(f)?;
        for stage in &list.prediction.stages {
            self.stage(f, "mask:", stage)?;
        }
        if list.prediction.stages.is_empty() {
            let is_any_set = variables::masks().iter().any(|name| list.env.has(name));
            let state = if !is_any_set {
                "none is set"
            } else if list.vendor().is_some() {
                "none that applies is set"
            } else {
                "not predicted"
            };
            writeln!(f, "\n{} {}", self.paint.bold("mask:"), state)?;
        }
        if let Some(filter) = &list.prediction.sycl_selector {
            self.stage(f, "filter:", filter)?;
        }
        self.result(f)?;
        // Remarks come first, so that what matters most is left on the screen.
        let notes = self.notes();
        let (problems, remarks): (Vec<_>, Vec<_>) = notes.iter().partition(|note| note.is_problem());
        for (position, note) in remarks.iter().chain(&problems).enumerate() {
            if position == 0 || note.is_problem() {
                writeln!(f)?;
            }
            diagnostic::write(f, list, note, self.paint)?;
        }
        Ok(())
    }
}

fn gpu_table(f: &mut Formatter<'_>, node: &Node, vendor: Vendor) -> fmt::Result {
    let mut gpus: Vec<(PciAddress, &Gpu)> = node.gpus.iter().filter_map(|gpu| Some((gpu.pci?, gpu))).collect();
    gpus.compact_sort_by_key(|(pci, gpu)| (*pci, gpu.part));
    let mut rows = vec![["", "INDEX", "PCI", "UUID", "DEVICE NODE", "NVIDIA-SMI", "ACCESS"].map(String::from).to_vec()];
    for (pci, gpu) in &gpus {
        let device = DeviceInfo::from_gpu(node, vendor, gpu);
        let access = if gpu.is_left_out { "left out by the runtime" } else { describe(gpu.access) };
        rows.push(vec![
            String::new(),
            device.label().unwrap_or_default(),
            pci.to_string(),
            table::cell(gpu.uuid),
            table::cell(gpu.device_node.as_deref().map(escaped)),
            table::cell(device.nvml_index),
            format!("{access}{}", table::integrated_mark(gpu.is_integrated)),
        ]);
    }
    // Intel's UUIDs depend on the mask, so the node has none to show.
    table::drop_empty_columns(&mut rows, &["UUID", "NVIDIA-SMI"]);
    f.write_str(&table::aligned(&rows))?;
    match node.gpus.len() - gpus.len() {
        0 => Ok(()),
        nameless => writeln!(f, "  and {nameless} {}", describe(Access::Denied)),
    }
}

fn describe(access: Access) -> &'static str {
    match access {
        Access::Granted => "yes",
        Access::Denied => "denied by a device cgroup",
        Access::Forbidden => "denied by file permissions",
        Access::Absent => "no device node here",
        Access::Excluded => "excluded by the driver",
    }
}
