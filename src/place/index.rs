//! Index types, which keep the different numberings of ranks and devices apart.
//!
//! Suppose that local ranks 0 and 2 have made offers, and local rank 1 is missing. Rank 0 sees GPUs A and B, and rank 2
//! sees GPUs B and C. The node also has a GPU Z, which comes first on the node and which neither rank sees.
//!
//! | Number | Counts | For rank 2 and GPU C |
//! |---|---|---|
//! | local rank (`usize`) | the ranks that place themselves together, even those with no offer | 2 |
//! | [`OfferIndex`] | the offers that are being placed | 1 |
//! | [`CandidateIndex`] | the devices in one offer | 1 |
//! | [`DeviceId`] | the different devices in all the offers together | 2 |
//! | [`TopologyIndex`] | all the node's devices | 3 |
//! | ordinal (`usize`) | the devices that the runtime shows to one process | 1 |
//!
//! Local ranks and ordinals are public, and so stay plain integers. Variables that hold them say so in their names.
//!
//! The ranks that place themselves together are normally all the node's ranks. If they are only some, the `local_rank`
//! of an [`Offer`](super::offer::Offer) counts only those, and its `policy_rank` is the glossary's local rank. Take the
//! sixth rank on the second of two nodes with 8 ranks each, which exchanges offers only with the three other odd ranks
//! of its node. Its `local_rank` is 2, its `policy_rank` is 5, and its `job_rank` is 13. Its `comm_rank` is whatever
//! the caller chooses.
//!
//! A variable that is simply called `rank` usually identifies a process: by an [`OfferIndex`] while ranks are being
//! placed, and elsewhere by a [`Rank`](super::launcher::Rank), which has the launcher's numbers.

use std::marker::PhantomData;
use std::ops::{Deref, Index, IndexMut};

/// A position in one particular kind of list.
pub(super) trait Position: Copy {
    fn new(position: usize) -> Self;

    fn get(self) -> usize;

    /// Returns every index of a list that has `len` items.
    fn all(len: usize) -> impl Iterator<Item = Self> {
        (0..len).map(Self::new)
    }
}

macro_rules! index_type {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) struct $name(usize);

        impl Position for $name {
            fn new(position: usize) -> Self {
                Self(position)
            }

            fn get(self) -> usize {
                self.0
            }
        }
    };
}

index_type! {
    /// Identifies a rank by its position in a slice of offers. Equal to the local rank only if no rank is missing.
    OfferIndex
}

index_type! {
    /// Identifies a device by its position in one offer's `candidates`. Has no meaning for another offer.
    #[cfg_attr(feature = "cli", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
    CandidateIndex
}

index_type! {
    /// Identifies a device across all the offers. Devices are numbered in the order in which the offers first name
    /// them.
    DeviceId
}

index_type! {
    /// Identifies a device by its position in `Topology::devices`, which also has the devices that no rank can see.
    TopologyIndex
}

/// A vector that can be indexed only with `I`. The methods of a slice, such as `iter` and `len`, work as usual.
#[derive(Clone)]
pub(super) struct IndexVec<I, T>(Vec<T>, PhantomData<I>);

/// One value for each offer, and so for each rank that is being placed.
pub(super) type ByOffer<T> = IndexVec<OfferIndex, T>;
/// One value for each offered device.
pub(super) type ByDevice<T> = IndexVec<DeviceId, T>;

impl<I: Position, T> IndexVec<I, T> {
    pub(super) fn new() -> Self {
        Vec::new().into()
    }

    /// Appends `value`, and returns its index.
    pub(super) fn push(&mut self, value: T) -> I {
        self.0.push(value);
        I::new(self.0.len() - 1)
    }

    pub(super) fn indices(&self) -> impl Iterator<Item = I> {
        I::all(self.0.len())
    }

    pub(super) fn as_slice(&self) -> &[T] {
        &self.0
    }

    pub(super) fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<I, T> From<Vec<T>> for IndexVec<I, T> {
    fn from(values: Vec<T>) -> Self {
        Self(values, PhantomData)
    }
}

impl<I, T> FromIterator<T> for IndexVec<I, T> {
    fn from_iter<Values: IntoIterator<Item = T>>(values: Values) -> Self {
        Vec::from_iter(values).into()
    }
}

impl<I, T> IntoIterator for IndexVec<I, T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<I, T> Deref for IndexVec<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I: Position, T> Index<I> for IndexVec<I, T> {
    type Output = T;

    fn index(&self, index: I) -> &T {
        &self.0[index.get()]
    }
}

impl<I: Position, T> IndexMut<I> for IndexVec<I, T> {
    fn index_mut(&mut self, index: I) -> &mut T {
        &mut self.0[index.get()]
    }
}
