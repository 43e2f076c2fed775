//! One note in the manner of rustc: what is wrong, a caret under the bytes at fault, and a line to paste.

use std::fmt::{self, Formatter};
use std::ops::Range;

use crate::list::List;
use crate::model::{Code, Note, Severity, Stage};
use crate::sort::CompactSort;
use crate::text::{count_of_or_no, escaped};

/// Whether to use colour.
#[derive(Clone, Copy, Debug)]
pub(super) struct Paint(pub bool);

impl Paint {
    fn styled(self, style: &str, text: &str) -> String {
        if self.0 { format!("\x1b[{style}m{text}\x1b[0m") } else { text.into() }
    }

    pub(super) fn bold(self, text: &str) -> String {
        self.styled("1", text)
    }

    fn graded(self, severity: Severity, text: &str) -> String {
        match severity {
            Severity::Info => self.styled("1;36", text),
            Severity::Warning => self.styled("1;33", text),
            Severity::Error => self.styled("1;31", text),
        }
    }
}

pub(super) fn write(f: &mut Formatter<'_>, list: &List, note: &Note, paint: Paint) -> fmt::Result {
    writeln!(f, "{}: {}", paint.graded(note.severity, &format!("{}[{}]", note.severity, note.code())), note.message())?;
    if note.code == Code::DOUBLE_FILTER {
        if let Some(below) = list.prediction.stages.first() {
            writeln!(f, "  {}={}   {}", below.variable, excerpt(&below.value, 0..0).0, outcome(below))?;
        }
    }
    let variable = note.variable().and_then(|name| Some((name, list.env.get(name)?)));
    if let Some(((name, value), mark)) = variable.zip(note.mark.as_ref()) {
        let (shown, columns) = excerpt(value, mark.span.clone());
        let carets = format!("{} {}", "^".repeat(columns.len().max(1)), mark.label);
        writeln!(f, "  {name}={shown}")?;
        writeln!(
            f,
            "  {}{}",
            " ".repeat(name.len() + 1 + columns.start),
            paint.graded(note.severity, carets.trim_end())
        )?;
    }
    match note.fix() {
        Some(fix) => writeln!(f, "  {} {fix}", paint.styled("1;32", "fix:")),
        None => Ok(()),
    }
}

/// What a stage does as a whole.
pub(super) fn outcome(stage: &Stage) -> String {
    if let Some(summary) = &stage.summary {
        return summary.clone();
    }
    let mut kept = stage.output();
    kept.compact_sort();
    kept.dedup();
    let of = count_of_or_no(stage.input.len(), "device");
    match kept.len() {
        _ if stage.tokens.is_none() => "takes this for no mask".into(),
        _ if stage.crashes() => "fails or crashes at start-up".into(),
        _ if stage.input.is_empty() => "has no device to choose from".into(),
        0 => format!("keeps none of {of}"),
        count if stage.grammar.is_set => format!("keeps {count} of {of}"),
        1 => format!("keeps 1 of {of} and numbers it 0"),
        2 => format!("keeps 2 of {of} and numbers them 0 and 1"),
        count => format!("keeps {count} of {of} and numbers them 0 to {}", count - 1),
    }
}

/// The value made visible, cut to the neighbourhood of `span` if it is long, and the columns that `span` takes in it.
pub(super) fn excerpt(value: &[u8], span: Range<usize>) -> (String, Range<usize>) {
    const WHOLE: usize = 200;
    const CONTEXT: usize = 48;
    let (span, shown) = if value.len() <= WHOLE {
        (span, 0..value.len())
    } else {
        let end = span.end.min(span.start + CONTEXT);
        (span.start..end, span.start.saturating_sub(CONTEXT)..value.len().min(end + CONTEXT))
    };
    let dots = |is_cut| if is_cut { "..." } else { "" };
    let before = format!("{}{}", dots(shown.start > 0), escaped(&value[shown.start..span.start]));
    let (inside, after) = (escaped(&value[span.clone()]), escaped(&value[span.end..shown.end]));
    (format!("{before}{inside}{after}{}", dots(shown.end < value.len())), before.len()..before.len() + inside.len())
}
