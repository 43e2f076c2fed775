//! Notes on an order that the runtime ignores, changes or will not tell.

use super::Situation;
use crate::model::change::Change;
use crate::model::code::Code;
use crate::model::note::Note;
use crate::model::prediction::{Choice, Chosen, Hierarchy, Layer, Stage};
use crate::model::sort::Arrange;
use crate::model::variables::CUDA_ORDER;

fn level_zero_stage<'a>(situation: Situation<'a>) -> Option<&'a Stage> {
    situation.prediction.stages.first().filter(|stage| stage.layer == Layer::LevelZero)
}

/// Whether the devices at these positions in the base come out in this order.
fn is_shown_in_order(situation: Situation, positions: &[usize]) -> bool {
    let prediction = situation.prediction;
    let is_flat = prediction.hierarchy != Some(Hierarchy::Composite);
    let shown = prediction.visible.iter().map(|unit| (unit.pci, unit.part.filter(|_| is_flat)));
    shown.eq(positions.iter().map(|&at| (prediction.base[at].pci, prediction.base[at].part)))
}

/// The positions that a stage keeps, in the order of their first mention.
fn typed_order(stage: &Stage) -> Vec<usize> {
    let mut chosen = Chosen::among(stage.input.len());
    stage.output().into_iter().filter(|&at| chosen.insert(Choice::whole(at))).collect()
}

/// No mask gives the order asked for, so there is no fix.
pub(super) fn ignored(situation: Situation) -> Option<Note> {
    let stage = level_zero_stage(situation)?;
    let typed = typed_order(stage);
    let message =
        format!("Level Zero takes {} as a set and ignores its order; choose by ordinal in the program", stage.variable);
    let note = Note::warning(Code::OrderIgnored, message).about(stage.variable);
    (!typed.is_sorted() && !is_shown_in_order(situation, &typed))
        .then(|| note.marked(0..stage.value.len(), "read in ascending order"))
}

pub(super) fn unknown(situation: Situation) -> Option<Note> {
    let doubt = situation.prediction.doubts.iter().find(|doubt| doubt.note.code == Code::OrderUnknown)?;
    Some(doubt.note.clone().fixed_by(Change::default().with(CUDA_ORDER, "PCI_BUS_ID")))
}

pub(super) fn remarks(situation: Situation) -> Option<Note> {
    let stage = level_zero_stage(situation).filter(|stage| !stage.crashes())?;
    let mut typed = typed_order(stage);
    if situation.prediction.hierarchy == Some(Hierarchy::Combined) && !typed.is_sorted() {
        let message = "before compute-runtime 25.05, COMBINED kept the mask's order and its repeats";
        return Some(Note::info(Code::VersionDependent, message).about(stage.variable));
    }
    typed.arrange();
    let message = "Level Zero groups devices by product family after masking, so their order is not the mask's";
    (!is_shown_in_order(situation, &typed)).then(|| Note::info(Code::GroupedByFamily, message).about(stage.variable))
}
