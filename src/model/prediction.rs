//! The result of applying the masks to a node, with a record of every step.
//!
//! A back end's `predict` function builds a [`Prediction`], with one [`Stage`] for each mask and one [`Token`] for each
//! entry of a mask. `advice` and `explain` work from these records, so they need not know each vendor's rules.
//!
//! # Example
//!
//! The node `example:amd` has eight GPUs, so `unmasked` has eight devices, at positions 0 to 7. With
//! `ROCR_VISIBLE_DEVICES=4,5,6,7` and `HIP_VISIBLE_DEVICES=3,1,6,0`, the prediction for HIP has two stages:
//!
//! ```text
//! stages[0]: ROCR_VISIBLE_DEVICES        input = [0, 1, 2, 3, 4, 5, 6, 7]
//!   token  interpretation  effect
//!   4      Device(4)       Keeps
//!   5      Device(5)       Keeps
//!   6      Device(6)       Keeps
//!   7      Device(7)       Keeps         kept() = [4, 5, 6, 7]    output() = [4, 5, 6, 7]
//!
//! stages[1]: HIP_VISIBLE_DEVICES         input = [4, 5, 6, 7]
//!   3      Device(3)       Keeps
//!   1      Device(1)       Keeps
//!   6      OutOfRange(6)   EndsList
//!   0      Unread          Skipped       kept() = [3, 1]          output() = [7, 5]
//!
//! visible = [unmasked[7], unmasked[5]]
//! ```
//!
//! Two kinds of position meet here. `input` and `output()` hold positions in `unmasked`, and one stage's output is the
//! next stage's input. A [`MaskTarget`], as in `Device(3)` and `kept()`, is a position in the stage's own `input`.
//! HIP's `3` therefore means `input[3]`, which is `unmasked[7]`.

use std::fmt;
use std::ops::Range;

use super::device::DeviceInfo;
use super::limits;
use super::node::Node;
use super::note::{Certainty, Doubt, Startup};
use super::runtime::Runtime;
use crate::text::with_part;

/// The devices that a runtime will show, and how the masks lead to them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prediction {
    /// The devices that the process may use, before any mask. The first mask's numbers are positions in this list.
    pub unmasked: Vec<DeviceInfo>,
    /// One stage for each mask that the runtime reads, in the order in which the masks are applied.
    pub stages: Vec<Stage>,
    /// The stage for `ONEAPI_DEVICE_SELECTOR`, which applies after the masks. This stage is kept apart from `stages`
    /// because a selector has its own syntax, which `advice/sycl` checks for mistakes.
    pub sycl_selector: Option<Stage>,
    /// The devices that remain after the last stage. A device's position in this list is its ordinal.
    pub visible: Vec<DeviceInfo>,
    /// Whether the mask's numbers count whole cards instead of tiles. A multi-tile card is then one device, and a mask
    /// names a tile as `card.tile`.
    pub mask_counts_cards: bool,
    /// The name of Level Zero's device hierarchy, such as `FLAT`, which decides whether the mask counts cards.
    pub hierarchy: Option<&'static str>,
    /// Whether `CUDA_DEVICE_ORDER` has an invalid value, which prevents CUDA from starting.
    pub has_invalid_device_order: bool,
    /// Whether CUDA sorts the GPUs by speed, and the GPUs are not known to be the same model. No kernel file gives the
    /// speed. `doubts` has a matching entry.
    pub is_order_unknown: bool,
    /// Whether the driver's list of MIG instances is unreadable, and an instance could change the result.
    pub may_have_hidden_mig_instances: bool,
    /// Whether the node has both cache-coherent GPUs and PCIe cards. CUDA may then show only one of the two kinds.
    pub has_mixed_coherency: bool,
    /// The doubts that arose from applying the masks. Doubts about the hardware are in [`Node::doubts`].
    pub doubts: Vec<Doubt>,
}

/// The record of applying one mask.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    /// The rules by which the runtime parses the mask.
    pub grammar: &'static Grammar,
    /// The name of the environment variable.
    pub variable: &'static str,
    /// The variable's value.
    pub value: Vec<u8>,
    /// The devices that the mask selects from, as positions in [`Prediction::unmasked`].
    pub input: Vec<usize>,
    /// The mask's entries, or `None` if the runtime ignores this value and behaves as if the variable were unset.
    pub tokens: Option<Vec<Token>>,
    /// A description of the whole mask's effect, for `explain`. Needed if the tokens are [`Interpretation::Described`],
    /// because the effect cannot be computed from such tokens.
    pub summary: Option<String>,
}

/// The properties of a mask's syntax that `advice` needs. The parser itself is in the back end.
///
/// A grammar belongs to a runtime, and not to a variable: CUDA and HIP read `CUDA_VISIBLE_DEVICES` by different rules.
#[derive(Debug)]
pub(crate) struct Grammar {
    /// The runtime that parses the mask.
    pub runtime: Runtime,
    /// Whether the mask is an unordered set, as Level Zero's is. The order of the entries then has no effect, and a
    /// negative number does not end the list.
    pub is_unordered: bool,
    /// Whether the mask can name tiles, so that a dot in an entry is not a typing error.
    pub has_tiles: bool,
    pub takes_uuids: TakesUuids,
    /// The length in bytes of the longest value that every version of the runtime reads.
    pub max_length: usize,
    /// Describes a value that the runtime ignores, such as "longer than 2624 bytes", for use in a note. `is_blank` is
    /// true if the value names no device.
    pub describe_ignored: fn(is_blank: bool) -> &'static str,
}

/// Whether a mask accepts UUIDs as entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TakesUuids {
    Never,
    /// Only some versions of the runtime accept UUIDs, as with HIP. A fix therefore does not write UUIDs.
    InSomeVersions,
    Always,
}

/// One entry of a mask, and what the runtime does with the entry.
#[derive(Clone, Debug)]
pub(crate) struct Token {
    /// The entry's byte offsets in [`Stage::value`].
    pub span: Range<usize>,
    pub interpretation: Interpretation,
    pub effect: Effect,
    /// The back end's description of an [`Interpretation::Described`] token. Empty for other tokens.
    pub remark: String,
}

/// The device, or the tile of a device, that an entry of a mask selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct MaskTarget {
    /// The device's position in [`Stage::input`].
    pub position: usize,
    /// The tile, for an entry of the form `card.tile`. `None` selects the whole device.
    pub tile: Option<u32>,
}

/// How the runtime understands an entry. What the runtime then does is the token's [`Effect`], which differs between
/// runtimes: for example, HIP skips a repeated device, and ROCr does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interpretation {
    /// The entry selects a device.
    Device(MaskTarget),
    /// The entry selects a device that an earlier entry has already selected.
    Repeat(MaskTarget),
    /// The entry is a negative number.
    Negative,
    /// The entry is this number, which is beyond the last device.
    OutOfRange(u64),
    /// The entry names a tile that the card does not have.
    NoSuchTile,
    /// The entry is empty, as in `0,,1`.
    Empty,
    /// The runtime cannot parse the entry.
    Invalid,
    /// The entry is a UUID that matches no device.
    UnknownUuid,
    /// The entry is a UUID prefix that matches several devices.
    AmbiguousUuid,
    /// The entry is a number in a list of UUIDs, or a UUID in a list of numbers.
    MixedKinds,
    /// The entry has more dot-separated fields than Level Zero accepts.
    TooManyFields,
    /// The entry has the form `card.tile`, but Level Zero's hierarchy makes the mask count tiles.
    TileUnderFlat,
    /// The runtime never reads the entry, usually because an earlier entry ended the list.
    Unread,
    /// None of the other variants applies, and [`Token::remark`] describes the entry.
    Described,
}

/// What an entry does to the list of devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// The entry adds its device to the list.
    Keeps,
    /// The entry has no effect.
    Skipped,
    /// The runtime keeps the devices selected so far, and ignores the rest of the mask.
    EndsList,
    /// The runtime shows no device, not even those that earlier entries selected.
    HidesAll,
    /// The runtime does not start. Either its start-up function returns an error, as `cuInit` does for a repeated GPU,
    /// or the runtime crashes the process, as Level Zero does for `all`. JSON output calls both cases `crashes`.
    PreventsStartup,
}

impl MaskTarget {
    /// Returns the target for the whole device at `position`.
    pub(crate) fn whole(position: usize) -> Self {
        Self { position, tile: None }
    }
}

/// A set of [`MaskTarget`]s, used to detect repeated entries.
///
/// There is one word for each position. Bit 0 stands for the whole device, and bit `n + 1` for tile `n`.
pub(crate) struct TargetSet(Vec<u128>);

impl TargetSet {
    /// Returns an empty set for positions below `count`.
    pub(crate) fn new(count: usize) -> Self {
        Self(vec![0; count])
    }

    /// Adds `target`, and returns `false` if the set had it already. A device and its tiles are different targets.
    pub(crate) fn insert(&mut self, target: MaskTarget) -> bool {
        let bit = 1 << target.tile.map_or(0, |tile| tile + 1);
        let is_new = self.0[target.position] & bit == 0;
        self.0[target.position] |= bit;
        is_new
    }
}

/// Writes the target as an entry of a mask, such as `3` or `3.1`.
impl fmt::Display for MaskTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_part(self.position, self.tile))
    }
}

impl Grammar {
    /// Returns the grammar of an ordered list of numbers or UUIDs. Back ends start from this, and override fields.
    pub(crate) const fn plain(runtime: Runtime) -> Self {
        Self {
            runtime,
            is_unordered: false,
            has_tiles: false,
            takes_uuids: TakesUuids::Always,
            max_length: limits::VARIABLE_BYTES,
            describe_ignored: |_| "empty",
        }
    }

    /// Returns the name of the runtime, as a message writes it.
    pub(crate) fn runtime_name(&self) -> &'static str {
        self.runtime.display_name()
    }
}

impl Prediction {
    /// Returns whether the runtime will crash or fail at start-up.
    pub(crate) fn fails_to_start(&self, node: &Node) -> bool {
        match &node.blocker {
            Some(blocker) => blocker.startup == Startup::Fails,
            None => self.has_invalid_device_order || self.all_stages().any(Stage::prevents_startup),
        }
    }

    /// Returns whether `probed`, the real runtime's list, confirms that the mask's numbers count the devices as
    /// `unmasked` has them.
    ///
    /// If the runtime does not find some GPU, the numbers of all later GPUs shift. A mask of numbers then gives a
    /// different list than predicted, which reveals the shift. A mask of UUIDs gives the predicted list either way, so
    /// it confirms the numbering only if every device is visible.
    pub(crate) fn is_numbering_confirmed_by(&self, probed: &[DeviceInfo]) -> bool {
        let shows_all = self.is_every_unmasked_device_in(probed.iter());
        if self.is_order_unknown {
            return shows_all;
        }
        if !DeviceInfo::are_same(probed, &self.visible) {
            return false;
        }
        shows_all || !self.stages.iter().any(Stage::keeps_by_uuid)
    }

    /// Returns whether `shown` includes every device of `unmasked`, in any order.
    pub(crate) fn is_every_unmasked_device_in<'a>(&self, shown: impl Iterator<Item = &'a DeviceInfo> + Clone) -> bool {
        self.unmasked.iter().all(|unmasked| shown.clone().any(|device| device.identity() == unmasked.identity()))
    }

    /// Returns whether the runtime obeys at least one mask.
    pub(crate) fn is_masked(&self) -> bool {
        self.stages.iter().any(|stage| stage.tokens.is_some())
    }

    /// Returns the node's doubts, followed by the prediction's.
    pub(crate) fn all_doubts<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Doubt> {
        node.doubts.iter().chain(&self.doubts)
    }

    /// Returns the lowest certainty among the node's and the prediction's doubts.
    pub(crate) fn certainty(&self, node: &Node) -> Certainty {
        Doubt::lowest_certainty(self.all_doubts(node))
    }

    /// Returns the stages of the masks, followed by that of SYCL's selector.
    pub(crate) fn all_stages(&self) -> impl Iterator<Item = &Stage> {
        self.stages.iter().chain(&self.sycl_selector)
    }

    /// Returns the stage that renumbered the devices before `stage` received them, such as ROCr's stage for HIP's.
    /// Returns `None` if the runtime obeys no earlier mask.
    pub(crate) fn earlier_stage(&self, stage: &Stage) -> Option<&Stage> {
        self.stages.iter().take_while(|other| other.variable != stage.variable).find(|other| other.tokens.is_some())
    }
}

impl Token {
    pub(crate) fn new(span: Range<usize>, interpretation: Interpretation, effect: Effect) -> Self {
        Self { span, interpretation, effect, remark: String::new() }
    }

    /// Returns a token that only `remark` explains.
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

    /// Returns the tokens, or an empty slice if the runtime ignores the mask.
    pub(crate) fn tokens(&self) -> &[Token] {
        self.tokens.as_deref().unwrap_or_default()
    }

    /// Returns the entry that `token` stands for, as the user wrote it.
    pub(crate) fn token_text(&self, token: &Token) -> &[u8] {
        &self.value[token.span.clone()]
    }

    /// Returns whether the mask would hide every device on any node, as an empty mask or `-1` does.
    pub(crate) fn hides_all_on_any_node(&self) -> bool {
        let never_selects = |token: &Token| {
            matches!(token.interpretation, Interpretation::Negative | Interpretation::Empty | Interpretation::Invalid)
        };
        self.kept().is_empty() && self.tokens().first().is_none_or(never_selects)
    }

    /// Returns whether any entry selects its device by UUID. Only a UUID starts with a letter.
    fn keeps_by_uuid(&self) -> bool {
        let mut kept = self.tokens().iter().filter(|token| token.effect == Effect::Keeps);
        kept.any(|token| self.token_text(token).trim_ascii().first().is_some_and(u8::is_ascii_alphabetic))
    }

    /// Returns whether an entry of the mask makes the runtime fail or crash at start-up.
    pub(crate) fn prevents_startup(&self) -> bool {
        self.tokens().iter().any(|token| token.effect == Effect::PreventsStartup)
    }

    /// Returns the targets that the mask keeps, in the order of its entries. An ignored mask keeps the whole input.
    pub(crate) fn kept(&self) -> Vec<MaskTarget> {
        let Some(tokens) = &self.tokens else { return (0..self.input.len()).map(MaskTarget::whole).collect() };
        let mut kept = Vec::new();
        for token in tokens {
            match (token.effect, token.interpretation) {
                (Effect::HidesAll | Effect::PreventsStartup, _) => return Vec::new(),
                (Effect::Keeps, Interpretation::Device(target)) => kept.push(target),
                _ => {}
            }
        }
        kept
    }

    /// Returns the devices that the mask keeps, as positions in [`Prediction::unmasked`].
    pub(crate) fn output(&self) -> Vec<usize> {
        self.kept().into_iter().map(|target| self.input[target.position]).collect()
    }
}
