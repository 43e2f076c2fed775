//! Keeps places for ranks that miss their meeting. The tool's `cli/placement/` calls these functions, and stores the
//! kept places in its ledger.
//!
//! An Aurora node has 6 cards with 2 tiles each. Suppose that 3 of a job's 12 local ranks meet, and the other 9 start a
//! few seconds later. Placed by themselves, the three would take a whole card each, and leave only 6 tiles for 9 ranks.
//! So:
//!
//! 1. The meeting's first rank makes up offers for the 9 missing ranks ([`Request::expected_offers`]).
//! 2. That rank places all 12 ranks, which get one tile each, and stores a [`KeptPlace`] for each of the 9. If the node
//!    has no room for all the missing ranks, places are kept for only as many as fit.
//! 3. A late rank finds its kept place, and checks that its real offer matches the expected one (`can_use_kept_place`)
//!    and that no other program has claimed the tile ([`Request::has_room`]).
//! 4. If both checks pass, the late rank takes the place without waiting. Otherwise it is placed by itself.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::slice::from_ref;

use super::assignment::{Assignment, JobDevices};
use super::index::{CandidateIndex, Position};
use super::offer::{Offer, RankSettings};
use super::options::{Bind, Policy};
use super::request::Request;
use super::sharing;
use super::states::DeviceStates;

/// An assignment that is reserved for a rank that was missing from its meeting.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct KeptPlace {
    pub local_rank: usize,
    /// The fingerprint of the offer that the rank was expected to make.
    #[serde(rename = "offer")]
    offer_fingerprint: u64,
    pub assignment: Assignment,
}

impl KeptPlace {
    pub(crate) fn new(expected: &Offer, assignment: &Assignment) -> Self {
        Self {
            local_rank: expected.local_rank,
            offer_fingerprint: fingerprint(expected),
            assignment: assignment.clone(),
        }
    }
}

/// Returns a hash of an offer's devices and settings. The hash leaves out the rank's CPU binding, which nobody can
/// predict, and `prefers_near`, which depends on that binding.
///
/// A visdev built by another release of Rust may compute another hash. That is safe: the late rank then ignores its
/// kept place, and is placed by itself.
fn fingerprint(offer: &Offer) -> u64 {
    let mut hasher = DefaultHasher::new();
    (Vec::from_iter(offer.offered_keys()), RankSettings { prefers_near: false, ..offer.settings }).hash(&mut hasher);
    hasher.finish()
}

impl Request<'_> {
    /// Returns the offers that the `missing` local ranks are expected to make.
    ///
    /// Returns none if the `present` ranks differ in their devices or settings, as under `srun --gpus-per-task`, since
    /// nothing can then be said about the missing ranks. Present ranks that take no device are ignored.
    pub(crate) fn expected_offers(&self, present: &[Offer], missing: &[usize]) -> Vec<Offer> {
        let Some(sample) = present.iter().find(|offer| offer.settings.device_count > 0) else { return Vec::new() };
        let is_as_expected = |offer: &Offer| {
            offer.settings.device_count == 0
                || (self.expected_offer(offer.local_rank, sample))
                    .is_some_and(|expected| fingerprint(&expected) == fingerprint(offer))
        };
        if missing.is_empty() || !present.iter().all(is_as_expected) {
            return Vec::new();
        }
        missing.iter().filter_map(|&local_rank| self.expected_offer(local_rank, sample)).collect()
    }

    /// Returns the offer that a local rank is expected to make, or `None` if the options are invalid for that rank.
    /// `sample` is the offer of a present rank that takes a device.
    fn expected_offer(&self, local_rank: usize, sample: &Offer) -> Option<Offer> {
        if self.settings.device_count > 0 {
            let assumed = self.assumed_offer(local_rank, self.own_offer.local_size).ok()?;
            return Some(Offer { topology_fingerprint: sample.topology_fingerprint, ..assumed });
        }
        // This rank takes no device, so its own options say nothing about the other ranks. Copy the sample, as if not
        // bound.
        Some(Offer {
            local_rank,
            policy_rank: local_rank,
            settings: RankSettings { prefers_near: false, ..sample.settings },
            affinity: sample.pool.clone(),
            ..sample.clone()
        })
    }

    /// Returns whether this rank can take the place that was kept for it. Its offer must be the expected one, it must
    /// be allowed to run on the place's CPUs, and the place must not be far if the rank wants a near device.
    pub(crate) fn can_use_kept_place(&self, place: &KeptPlace, job: &JobDevices) -> bool {
        let offer = &self.own_offer;
        let assignment = &place.assignment;
        // Under `--bind rank`, the early ranks have written this place into their masks, so even a far place must be
        // taken.
        let wants_near =
            (offer.settings.prefers_near || offer.settings.policy == Policy::Closest) && self.bind != Some(Bind::Rank);
        place.offer_fingerprint == fingerprint(offer)
            && self.is_valid_assignment(assignment, job)
            && (!offer.settings.binds_cpus || assignment.cpus.is_subset(&offer.pool))
            && !(wants_near && assignment.is_far(self.topology, offer))
    }

    /// Returns whether an assignment from another process fits this rank's own offer: it has as many devices as the
    /// rank takes, and its indices name the very devices that `job` has for the rank.
    pub(crate) fn is_valid_assignment(&self, assignment: &Assignment, job: &JobDevices) -> bool {
        let has_right_count = assignment.devices.len() == self.settings.device_count || self.settings.keeps_own_mask;
        // An index from another process may be out of range, which gives `None`.
        let key_of = |index: &CandidateIndex| Some(&self.own_offer.candidates.get(index.get())?.key);
        has_right_count && assignment.devices.iter().map(key_of).eq(job.keys_of(self.rank.local_rank()).map(Some))
    }

    /// Returns whether the claims leave room for this rank on the devices of its assignment.
    pub(crate) fn has_room(&self, assignment: &Assignment, states: &DeviceStates) -> bool {
        sharing::check_against_programs(from_ref(&self.own_offer), from_ref(assignment), states).is_ok()
    }
}
