//! The record that the mask rules leave: every stage, and what became of every token.

use std::ops::Range;

use super::device::Unit;
use super::note::Doubt;

#[derive(Clone, Debug, Default)]
pub(crate) struct Prediction {
    /// What access leaves, numbered as the first mask counts.
    pub base: Vec<Unit>,
    /// One for each mask in force, lowest layer first.
    pub stages: Vec<Stage>,
    pub visible: Vec<Unit>,
    pub fails: bool,
    /// Level Zero's hierarchy.
    pub hierarchy: Option<Hierarchy>,
    pub doubts: Vec<Doubt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hierarchy {
    Flat,
    Combined,
    Composite,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub layer: Layer,
    pub variable: &'static str,
    pub value: Vec<u8>,
    /// What the mask's numbers count, as positions in `base`.
    pub input: Vec<usize>,
    /// `None` if the runtime takes the value for no mask at all.
    pub tokens: Option<Vec<Token>>,
}

/// Whose grammar applies. HIP also reads CUDA's variable, but by its own rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layer {
    Cuda,
    Rocr,
    Hip,
    LevelZero,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    /// Its bytes in the stage's value.
    pub span: Range<usize>,
    pub reading: Reading,
    pub effect: Effect,
}

/// A position in a stage's input, or one tile of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Choice {
    pub at: usize,
    pub tile: Option<u32>,
}

/// What the runtime makes of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    Device(Choice),
    Repeat(Choice),
    Negative,
    OutOfRange(u64),
    NoSuchTile,
    Empty,
    Invalid,
    UnknownUuid,
    AmbiguousUuid,
    /// An index in a list of UUIDs, or the reverse.
    OtherKind,
    TileUnderFlat,
    TooManyFields,
    Unread,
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

impl Choice {
    pub(crate) fn whole(at: usize) -> Self {
        Self { at, tile: None }
    }
}

/// The choices made so far: for each position, a bit for the whole and one for each tile.
pub(crate) struct Chosen(Vec<u128>);

impl Chosen {
    pub(crate) fn among(count: usize) -> Self {
        Self(vec![0; count])
    }

    /// False if the choice had been made before.
    pub(crate) fn insert(&mut self, choice: Choice) -> bool {
        let (bits, bit) = (&mut self.0[choice.at], 1 << choice.tile.map_or(0, |tile| tile + 1));
        std::mem::replace(bits, *bits | bit) & bit == 0
    }
}

/// As a mask writes it.
impl std::fmt::Display for Choice {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.at)?;
        self.tile.iter().try_for_each(|tile| write!(f, ".{tile}"))
    }
}

impl Hierarchy {
    pub(crate) const ALL: [Self; 3] = [Self::Flat, Self::Combined, Self::Composite];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Flat => "FLAT",
            Self::Combined => "COMBINED",
            Self::Composite => "COMPOSITE",
        }
    }
}

impl Layer {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Rocr => "ROCr",
            Self::Hip => "HIP",
            Self::LevelZero => "Level Zero",
        }
    }
}

impl Stage {
    pub(crate) fn tokens(&self) -> &[Token] {
        self.tokens.as_deref().unwrap_or_default()
    }

    pub(crate) fn text(&self, token: &Token) -> &[u8] {
        &self.value[token.span.clone()]
    }

    pub(crate) fn crashes(&self) -> bool {
        self.tokens().iter().any(|token| token.effect == Effect::Crashes)
    }

    /// What it keeps, in the order typed.
    pub(crate) fn kept(&self) -> Vec<Choice> {
        let Some(tokens) = &self.tokens else { return (0..self.input.len()).map(Choice::whole).collect() };
        let mut kept = Vec::new();
        for token in tokens {
            match (token.effect, token.reading) {
                (Effect::HidesAll | Effect::Crashes, _) => return Vec::new(),
                (Effect::Keeps, Reading::Device(choice)) => kept.push(choice),
                _ => {}
            }
        }
        kept
    }

    /// What it keeps, as positions in `base`.
    pub(crate) fn output(&self) -> Vec<usize> {
        self.kept().into_iter().map(|choice| self.input[choice.at]).collect()
    }
}
