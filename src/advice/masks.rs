//! Finds the first mask that does not do what it says, and the step that mends it.

use super::Situation;
use super::intent::{self, Intent, Item};
use super::meaning::{self, Counting, Meaning};
use super::normal::{first_numbers, own_uuid};
use crate::model::change::Change;
use crate::model::code::Code;
use crate::model::note::Note;
use crate::model::prediction::{Choice, Layer, Stage};
use crate::model::sort::Arrange;
use crate::model::text::join;
use crate::model::variables::{CUDA, HIP, ROCR, ZE_MASKS};

/// Hides every GPU in all four runtimes. An empty value does not.
pub(super) const NO_DEVICE: &str = "-1";

/// Later layers are not judged, since they were given the wrong devices.
pub(super) fn finding(situation: Situation) -> Option<Note> {
    let is_judged =
        situation.node.blocker.is_none() && (!situation.prediction.base.is_empty() || !situation.node.is_settled());
    situation.prediction.stages.iter().filter(|_| is_judged).find_map(|stage| Case { situation, stage }.judge())
}

#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub situation: Situation<'a>,
    pub stage: &'a Stage,
}

impl Case<'_> {
    fn judge(self) -> Option<Note> {
        let intent = intent::read(&self.stage.value);
        if self.stage.tokens.is_none() {
            return self.ignored(&intent);
        }
        if !self.situation.node.is_settled() {
            return self.judge_spelling(&intent);
        }
        let kept = self.stage.kept();
        let items = match intent {
            Intent::Nothing if kept.is_empty() && !self.stage.crashes() => return None,
            Intent::Nothing => return Some(self.blame(None).fixed_by(self.set(NO_DEVICE))),
            Intent::Everything => return Some(self.blame(None).fixed_by(self.keep_everything())),
            Intent::Items(items) => items,
        };
        // Under HIP, the same list in both layers is fine only if the second changes nothing.
        let below = self.situation.env.get(ROCR).filter(|_| self.stage.layer == Layer::Hip);
        let is_doubled =
            below.is_some_and(|below| matches!(intent::read(below), Intent::Items(below) if below == items));
        if is_doubled
            && !kept.iter().map(|choice| choice.at).eq(0..self.stage.input.len())
            && !self.stage.input.is_empty()
        {
            return Some(self.double_filter().fixed_by(self.keep_everything()));
        }

        let meaning = meaning::of(self.situation, self.stage, &items);
        let is_whole = meaning.lost == 0 && !meaning.has_repeats && !meaning.is_unclear && !meaning.is_cut;
        if is_whole && meaning.choices == kept && !self.stage.crashes() && !self.has_untried_bytes() {
            return None;
        }
        let note = match meaning.counting {
            Counting::LayerBelow => self.double_filter(),
            Counting::Host | Counting::Index if !self.stage.crashes() => self.host_numbers(&meaning),
            _ => self.blame(Some(&meaning)),
        };
        Some(note.fixed_by(self.rewrite(&items, &meaning)))
    }

    /// Nobody has recorded what CUDA makes of a CR and its like.
    fn has_untried_bytes(self) -> bool {
        self.stage.layer == Layer::Cuda
            && self.stage.value.iter().any(|byte| !byte.is_ascii_alphanumeric() && !b",-+ ".contains(byte))
    }

    /// With the node's GPUs unknown, only the way that entries are written can be judged.
    fn judge_spelling(self, intent: &Intent) -> Option<Note> {
        const MOST_DEVICES: u64 = 1024;
        let entry = |item: &Item| match *item {
            Item::Number(number) => Some(number.to_string()),
            Item::Range(first, last) if first <= last && last < MOST_DEVICES => Some(join(first..=last, ",")),
            Item::Named(ref selector) if self.stage.layer != Layer::LevelZero => {
                Some(selector.to_string()).filter(|text| text.starts_with("GPU-") || text.starts_with("MIG-"))
            }
            _ => None,
        };
        let plain = match intent {
            Intent::Everything => return Some(self.blame(None).fixed_by(self.keep_everything())),
            Intent::Items(items) if items.len() as u64 <= MOST_DEVICES => {
                items.iter().map(entry).collect::<Option<Vec<_>>>()
            }
            _ => None,
        };
        let typed: Vec<u8> = self.stage.value.iter().copied().filter(|&byte| byte != b' ').collect();
        match plain.map(|entries| entries.join(",")) {
            Some(plain) if !typed.strip_suffix(b",").unwrap_or(&typed).eq_ignore_ascii_case(plain.as_bytes()) => {
                Some(self.blame(None).fixed_by(self.set(&plain)))
            }
            _ => self.stage.crashes().then(|| self.blame(None)),
        }
    }

    fn ignored(self, intent: &Intent) -> Option<Note> {
        let (why, fix) = match intent {
            Intent::Everything => return None,
            Intent::Nothing => ("empty", Some(self.set(NO_DEVICE))),
            Intent::Items(items) => {
                ("4096 bytes or longer", self.rewrite(items, &meaning::of(self.situation, self.stage, items)))
            }
        };
        let why = if self.stage.layer == Layer::Hip { "a pair of quotes" } else { why };
        let cause = format!("{} takes a mask that is {why} for no mask at all", self.stage.layer.title());
        Some(self.note(Code::MaskIgnored, &cause).marked(0..self.stage.value.len(), "this hides nothing").fixed_by(fix))
    }

    /// HIP gets a variable of its own where CUDA's has NVIDIA GPUs to look after.
    fn variable(self) -> &'static str {
        let is_borrowed = self.stage.layer == Layer::Hip && self.situation.other_reader(CUDA).is_some();
        if is_borrowed { HIP } else { self.stage.variable }
    }

    fn set(self, mask: &str) -> Change {
        Change::default().with(self.variable(), mask)
    }

    /// Removes the layer, and with it the variables that this one was shadowing.
    fn keep_everything(self) -> Change {
        match self.stage.layer {
            Layer::Hip if self.situation.other_reader(CUDA).is_some() && self.situation.env.has(CUDA) => {
                self.set(&first_numbers(self.stage.input.len()))
            }
            Layer::Hip => Change::default().without([HIP, CUDA]),
            Layer::LevelZero => Change::default().without(ZE_MASKS),
            Layer::Cuda | Layer::Rocr => Change::default().without([self.stage.variable]),
        }
    }

    fn rewrite(self, items: &[Item], meaning: &Meaning) -> Option<Change> {
        if meaning.is_unclear || meaning.choices.is_empty() && !meaning.is_cut {
            return None;
        }
        let mut choices = meaning.choices.clone();
        if self.stage.layer == Layer::LevelZero {
            choices.arrange();
        }
        // Someone who named GPUs did not want to depend on their order.
        let by_uuid = matches!(self.stage.layer, Layer::Cuda | Layer::Rocr)
            && items.iter().any(|item| matches!(item, Item::Named(_)));
        let base = &self.situation.prediction.base;
        let uuid = |choice: &Choice| own_uuid(base, &base[self.stage.input[choice.at]]).filter(|_| by_uuid);

        Some(self.set(&match choices.iter().map(uuid).collect::<Option<Vec<_>>>() {
            _ if choices.is_empty() => NO_DEVICE.into(),
            Some(uuids) => join(uuids, ","),
            None => join(&choices, ","),
        }))
    }
}
