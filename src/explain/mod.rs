//! How a list came about, for people: the node, what access leaves, each mask token by token, then the notes.

mod diagnostic;
mod table;

use std::fmt::{self, Formatter};

use crate::advice::fate;
use crate::list::List;
use crate::model::node::{Access, Gpu};
use crate::model::prediction::Stage;
use crate::model::sort::Arrange;
use crate::model::text::{counted, join, quoted, some_of};
use crate::model::variables::{MASKS, MODIFIERS};
use crate::model::words::{Certainty, Runtime, Source, Startup};
use diagnostic::{Paint, excerpt};

/// Rows shown of a longer mask. JSON has them all.
const MOST_TOKENS: usize = 72;

/// The story of a list. Its `Display` is the text of `visdev explain`, whose wording may change.
#[derive(Clone, Copy, Debug)]
pub struct Explanation<'a> {
    pub(crate) list: &'a List,
    paint: Paint,
}

impl List {
    /// Explains the list: each stage, the fate of each token, and the notes with their fixes.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "0-2")]).run()?;
    /// assert!(gpus.explain().to_string().contains("CUDA has no ranges"));
    /// # Ok::<(), visdev::Error>(())
    /// ```
    #[doc(alias = "visdev_explain")]
    pub fn explain(&self) -> Explanation<'_> {
        Explanation { list: self, paint: Paint(false) }
    }
}

impl Explanation<'_> {
    /// Whether to colour the text for a terminal. The default is not to.
    #[must_use]
    pub fn color(self, color: bool) -> Self {
        Self { paint: Paint(color), ..self }
    }

    fn node(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (node, prediction) = (&self.list.machine.node, &self.list.prediction);
        let Some(vendor) = self.list.runtime.vendor().filter(|_| !node.gpus.is_empty()) else {
            let whose = self.list.runtime.vendor().map_or(String::new(), |vendor| format!("{} ", vendor.title()));
            let is_settled = node.is_settled() && self.list.runtime != Runtime::OpenCl;
            let seen =
                if is_settled { format!("show no {whose}GPU") } else { "do not tell which GPUs there are".into() };
            return writeln!(f, "{} the kernel's files {seen}", self.paint.bold("node:"));
        };
        writeln!(f, "{} {}", self.paint.bold("node:"), counted(node.gpus.len(), &format!("{} GPU", vendor.title())))?;
        let mut rows = vec![["", "INDEX", "PCI", "UUID", "ACCESS"].map(String::from).to_vec()];
        let mut gpus: Vec<&Gpu> = node.gpus.iter().filter(|gpu| gpu.pci.is_some()).collect();
        gpus.arrange_by(|gpu| (gpu.pci, gpu.part));
        for gpu in gpus {
            let index = gpu.pci.and_then(|pci| node.index(vendor, pci));
            let uuid = gpu.uuid.map_or("-".into(), |uuid| uuid.to_string());
            rows.push(vec![
                String::new(),
                join(index.into_iter().chain(gpu.part), "."),
                join(gpu.pci, ""),
                uuid,
                access(gpu.access).into(),
            ]);
        }
        // Intel's UUIDs depend on the mask, so the node has none to show.
        if node.gpus.iter().all(|gpu| gpu.uuid.is_none()) {
            rows.iter_mut().for_each(|row| drop(row.remove(3)));
        }
        f.write_str(&table::aligned(&rows))?;
        let nameless = node.gpus.len() + 1 - rows.len();
        if nameless > 0 {
            writeln!(f, "  and {nameless} {}", access(Access::Denied))?;
        }

        if let Some(blocker) = &node.blocker {
            return writeln!(f, "\n{} {}", self.paint.bold("access:"), blocker.message());
        }
        let numbered = prediction.base.iter().map(|unit| join(unit.index.into_iter().chain(unit.part), "."));
        write!(f, "\n{} leaves {}", self.paint.bold("access:"), counted(prediction.base.len(), "device"))?;
        if !prediction.base.is_empty() {
            write!(f, ", which a mask numbers from 0: index {}", some_of(numbered))?;
        }
        writeln!(f)?;
        prediction
            .hierarchy
            .iter()
            .try_for_each(|hierarchy| writeln!(f, "  the hierarchy is {}", hierarchy.as_str()))?;
        let set = MODIFIERS.iter().filter_map(|name| Some((name, self.list.env.get(name)?)));
        set.into_iter().try_for_each(|(name, value)| writeln!(f, "  {name} is {}", quoted(value)))
    }

    fn stage(&self, f: &mut Formatter<'_>, stage: &Stage) -> fmt::Result {
        writeln!(f, "\n{} {}={}", self.paint.bold("mask:"), stage.variable, excerpt(&stage.value, 0..0).0)?;
        let tokens = stage.tokens();
        let row = |token| {
            vec![String::new(), quoted(stage.text(token)), fate::describe(stage, token, &self.list.prediction.base)]
        };
        f.write_str(&table::aligned(&tokens.iter().take(MOST_TOKENS).map(row).collect::<Vec<_>>()))?;
        if tokens.len() > MOST_TOKENS {
            writeln!(f, "  and {} more entries", tokens.len() - MOST_TOKENS)?;
        }
        writeln!(f, "  {} {}", stage.layer.title(), diagnostic::outcome(stage))
    }

    fn result(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list = self.list;
        let (runtime, count) = (list.runtime.title(), counted(list.len(), "GPU"));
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
        list.to_string().lines().try_for_each(|line| writeln!(f, "  {line}"))
    }
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list = self.list;
        self.node(f)?;
        list.prediction.stages.iter().try_for_each(|stage| self.stage(f, stage))?;
        if list.prediction.stages.is_empty() {
            let is_any_set = MASKS.iter().any(|name| list.env.has(name));
            let state = if !is_any_set {
                "none is set"
            } else if list.runtime.vendor().is_some() {
                "none that applies is set"
            } else {
                "not predicted"
            };
            writeln!(f, "\n{} {}", self.paint.bold("mask:"), state)?;
        }
        self.result(f)?;
        // Remarks come first, so that what matters most is left on the screen.
        let (complaints, remarks): (Vec<_>, Vec<_>) = list.notes.iter().partition(|note| note.is_complaint());
        for (position, note) in remarks.iter().chain(&complaints).enumerate() {
            if position == 0 || note.is_complaint() {
                writeln!(f)?;
            }
            diagnostic::write(f, list, note, self.paint)?;
        }
        Ok(())
    }
}

fn access(access: Access) -> &'static str {
    match access {
        Access::Granted => "yes",
        Access::Denied => "denied by a device cgroup",
        Access::Forbidden => "denied by file permissions",
        Access::Absent => "no device node here",
        Access::Excluded => "excluded by the driver",
    }
}
