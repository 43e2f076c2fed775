//! One mask under judgement.

use crate::backend::Situation;
use crate::model::{Code, Note, Severity, Stage, Unit};
use crate::text::counted;

#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub situation: Situation<'a>,
    pub stage: &'a Stage,
}

impl<'a> Case<'a> {
    /// The devices that the mask chooses among.
    pub(super) fn units(self) -> Vec<&'a Unit> {
        self.stage.input.iter().map(|&at| &self.situation.prediction.base[at]).collect()
    }

    /// The mask that renumbered those devices, if one did.
    pub(super) fn stage_below(self) -> Option<&'a Stage> {
        self.situation.prediction.stage_below(self.stage)
    }

    /// A note on the mask, whose severity and last words follow from what the list is left with.
    pub(super) fn note(self, code: Code, cause: &str) -> Note {
        let Situation { node, prediction, .. } = self.situation;
        let (severity, outcome) = match prediction.visible.len() {
            _ if self.stage.crashes() => (Severity::Error, "; the program will fail or crash at start-up".into()),
            _ if !node.is_settled() => (Severity::Warning, String::new()),
            0 => (Severity::Error, "; no GPU is visible".into()),
            count => (Severity::Warning, format!("; this leaves {} visible", counted(count, "GPU"))),
        };
        Note::new(severity, code, format_args!("{cause}{outcome}")).about(self.stage.variable)
    }
}
