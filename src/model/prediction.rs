//! The record that the mask rules leave: every stage, and what became of every token.

use std::fmt;
use std::ops::Range;

use super::certainty::Startup;
use super::node::Node;
use super::note::Doubt;
use super::runtime::Runtime;
use super::{Certainty, DeviceInfo, limits};
use crate::text::with_part;

#[derive(Clone, Debug, Default)]
pub(crate) struct Prediction {
    /// What access leaves, numbered as the first mask counts.
    pub unmasked: Vec<DeviceInfo>,
    /// One for each mask in force, lowest layer first.
    pub stages: Vec<Stage>,
    /// SYCL's selector, on top of the masks. Intel's back end judges it by itself.
    pub sycl_selector: Option<Stage>,
    /// What the last stage leaves, in the order of the ordinals.
    pub visible: Vec<DeviceInfo>,
    /// A card with several tiles is one device, and a mask names a tile as `card.tile`.
    pub counts_cards: bool,
    /// Level Zero's hierarchy, which decides that.
    pub hierarchy: Option<&'static str>,
    /// A bad `CUDA_DEVICE_ORDER` keeps CUDA from starting.
    pub has_invalid_device_order: bool,
    /// CUDA sorts GPUs of different models by their speed, which no kernel file tells. `doubts` has the matching entry.
    pub is_order_unknown: bool,
    /// The driver's list of MIG instances is hidden, and an instance could change the list.
    pub may_have_hidden_mig_instances: bool,
    /// The node has both cache-coherent GPUs and PCIe cards, and CUDA may show only one of the two kinds.
    pub has_mixed_coherency: bool,
    pub doubts: Vec<Doubt>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub grammar: &'static Grammar,
    pub variable: &'static str,
    pub value: Vec<u8>,
    /// What the mask's numbers count, as positions in `base`.
    pub input: Vec<usize>,
    /// `None` if the runtime takes the value for no mask at all.
    pub tokens: Option<Vec<Token>>,
    /// What it does as a whole, where its tokens are [`Interpretation::Described`] and so do not say.
    pub summary: Option<String>,
}

/// What advice must know of a grammar. CUDA and HIP both read `CUDA_VISIBLE_DEVICES`, each by its own rules.
#[derive(Debug)]
pub(crate) struct Grammar {
    /// Whose grammar it is.
    pub runtime: Runtime,
    /// The mask is a set, as Level Zero's is: its order does not count, and a negative number does not end it.
    pub is_set: bool,
    /// Its devices may be tiles, so a dot in an entry is no typing error.
    pub has_tiles: bool,
    pub takes_uuids: TakesUuids,
    /// The longest value that every version of the runtime reads.
    pub longest: usize,
    /// What a value is that the runtime takes for no mask. `is_blank` says that it names no device.
    pub describe_ignored: fn(is_blank: bool) -> &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TakesUuids {
    Never,
    /// As with HIP. So a fix does not write them.
    InSomeVersions,
    Always,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    /// Its bytes in the stage's value.
    pub span: Range<usize>,
    pub interpretation: Interpretation,
    pub effect: Effect,
    /// The back end's own words, for [`Interpretation::Described`].
    pub remark: String,
}

/// A position in a stage's input, or one tile of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MaskTarget {
    pub position: usize,
    pub tile: Option<u32>,
}

/// What the runtime makes of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interpretation {
    Device(MaskTarget),
    Repeat(MaskTarget),
    Negative,
    OutOfRange(u64),
    NoSuchTile,
    Empty,
    Invalid,
    UnknownUuid,
    AmbiguousUuid,
    /// An index in a list of UUIDs, or the reverse.
    OtherKind,
    TooManyFields,
    /// `card.tile`, where Level Zero counts tiles.
    TileUnderFlat,
    Unread,
    /// Only the token's remark says.
    Described,
}

/// What the token does to the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Keeps,
    Skipped,
    EndsList,
    HidesAll,
    Crashes,
}

impl MaskTarget {
    pub(crate) fn whole(at: usize) -> Self {
        Self { position: at, tile: None }
    }
}

/// The choices made so far: for each position, a bit for the whole and one for each tile.
pub(crate) struct TargetSet(Vec<u128>);

impl TargetSet {
    pub(crate) fn new(count: usize) -> Self {
        Self(vec![0; count])
    }

    /// False if the choice had been made before.
    pub(crate) fn insert(&mut self, choice: MaskTarget) -> bool {
        let bit = 1 << choice.tile.map_or(0, |tile| tile + 1);
        let is_new = self.0[choice.position] & bit == 0;
        self.0[choice.position] |= bit;
        is_new
    }
}

/// As a mask writes it.
impl fmt::Display for MaskTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_part(self.position, self.tile))
    }
}

impl Grammar {
    /// An ordered list of numbers or UUIDs, which is never ignored.
    pub(crate) const fn plain(runtime: Runtime) -> Self {
        Self {
            runtime,
            is_set: false,
            has_tiles: false,
            takes_uuids: TakesUuids::Always,
            longest: limits::VARIABLE,
            describe_ignored: |_| "empty",
        }
    }

    pub(crate) fn title(&self) -> &'static str {
        self.runtime.title()
    }
}

impl Prediction {
    /// Whether the runtime's start-up aborts or breaks.
    pub(crate) fn fails(&self, node: &Node) -> bool {
        match &node.blocker {
            Some(blocker) => blocker.startup == Startup::Fails,
            None => self.has_invalid_device_order || self.all_stages().any(Stage::crashes),
        }
    }

    /// Whether the runtime's own list bears out the numbers in `base`. A GPU that it lacks shifts the later ones, and a
    /// mask of UUIDs hides that.
    pub(crate) fn is_numbering_confirmed_by(&self, probed: &[DeviceInfo]) -> bool {
        let shows_all = self.is_every_unmasked_device_in(probed.iter());
        if self.is_order_unknown {
            return shows_all;
        }
        DeviceInfo::are_same(probed, &self.visible) && (shows_all || !self.stages.iter().any(Stage::keeps_by_uuid))
    }

    /// Whether every device that the masks choose from is `shown`.
    pub(crate) fn is_every_unmasked_device_in<'a>(&self, shown: impl Iterator<Item = &'a DeviceInfo> + Clone) -> bool {
        self.unmasked.iter().all(|known| shown.clone().any(|device| device.identity() == known.identity()))
    }

    /// Whether some mask is in force.
    pub(crate) fn is_masked(&self) -> bool {
        self.stages.iter().any(|stage| stage.tokens.is_some())
    }

    /// The node's doubts, and then its own.
    pub(crate) fn all_doubts<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Doubt> {
        node.doubts.iter().chain(&self.doubts)
    }

    pub(crate) fn certainty(&self, node: &Node) -> Certainty {
        Doubt::certainty(self.all_doubts(node))
    }

    pub(crate) fn all_stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().chain(&self.sycl_selector)
    }

    /// The mask that renumbered the devices before `stage` was given them.
    pub(crate) fn stage_below(&self, stage: &Stage) -> Option<&Stage> {
        self.stages.iter().take_while(|other| other.variable != stage.variable).find(|other| other.tokens.is_some())
    }
}

impl Token {
    pub(crate) fn new(span: Range<usize>, reading: Interpretation, effect: Effect) -> Self {
        Self { span, interpretation: reading, effect, remark: String::new() }
    }

    pub(crate) fn described(span: Range<usize>, effect: Effect, remark: impl Into<String>) -> Self {
        Self { span, interpretation: Interpretation::Described, effect, remark: remark.into() }
    }
}

impl Stage {
    pub(crate) fn new(
        grammar: &'static Grammar,
        variable: &'static str,
        value: &[u8],
        input: Vec<usize>,
        tokens: Option<Vec<Token>>,
    ) -> Self {
        Self { grammar, variable, value: value.to_vec(), input, tokens, summary: None }
    }

    pub(crate) fn tokens(&self) -> &[Token] {
        self.tokens.as_deref().unwrap_or_default()
    }

    pub(crate) fn text(&self, token: &Token) -> &[u8] {
        &self.value[token.span.clone()]
    }

    /// Whether it would keep nothing, whichever devices it were given.
    pub(crate) fn hides_all_anywhere(&self) -> bool {
        let is_void = |token: &Token| {
            matches!(token.interpretation, Interpretation::Negative | Interpretation::Empty | Interpretation::Invalid)
        };
        self.kept().is_empty() && self.tokens().first().is_none_or(is_void)
    }

    fn keeps_by_uuid(&self) -> bool {
        let mut kept = self.tokens().iter().filter(|token| token.effect == Effect::Keeps);
        kept.any(|token| self.text(token).trim_ascii().first().is_some_and(u8::is_ascii_alphabetic))
    }

    pub(crate) fn crashes(&self) -> bool {
        self.tokens().iter().any(|token| token.effect == Effect::Crashes)
    }

    /// What it keeps, in the order typed.
    pub(crate) fn kept(&self) -> Vec<MaskTarget> {
        let Some(tokens) = &self.tokens else { return (0..self.input.len()).map(MaskTarget::whole).collect() };
        let mut kept = Vec::new();
        for token in tokens {
            match (token.effect, token.interpretation) {
                (Effect::HidesAll | Effect::Crashes, _) => return Vec::new(),
                (Effect::Keeps, Interpretation::Device(choice)) => kept.push(choice),
                _ => {}
            }
        }
        kept
    }

    /// What it keeps, as positions in `base`.
    pub(crate) fn output(&self) -> Vec<usize> {
        self.kept().into_iter().map(|choice| self.input[choice.position]).collect()
    }
}
