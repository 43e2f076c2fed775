//! Places for ranks that miss their step's meeting.
//!
//! Suppose that 3 of Aurora's 12 ranks meet, and the others start a few seconds later. Planned by themselves, the three
//! would take whole cards and leave too few tiles. So the plan includes the missing ranks, on the assumption that they
//! will offer what the others did, and each late rank then takes the place that was kept for it.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::job::JobDevices;
use super::offer::{Offer, Terms};
use super::options::{Bind, Policy};
use super::plan::Assignment;
use super::request::Request;
use super::sharing;
use super::states::DeviceStates;
use crate::model::Key;

/// What a plan has assigned to a rank that was missing.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct KeptPlace {
    pub local_rank: usize,
    /// The fingerprint of the offer that was assumed.
    offer: u64,
    pub assignment: Assignment,
}

impl KeptPlace {
    pub(crate) fn new(offer: &Offer, assignment: &Assignment) -> Self {
        Self { local_rank: offer.position, offer: fingerprint(offer), assignment: assignment.clone() }
    }
}

/// A hash of an offer's devices and options. The CPUs that the rank is bound to do not count.
fn fingerprint(offer: &Offer) -> u64 {
    let mut hasher = DefaultHasher::new();
    (Vec::from_iter(offer.offered_keys()), Terms { prefers_near: false, ..offer.terms }).hash(&mut hasher);
    hasher.finish()
}

impl Request<'_> {
    /// The offers that the `missing` local ranks are expected to make.
    ///
    /// There are none if the `present` ranks differ in their devices or options, as under `srun --gpus-per-task`.
    /// Nothing can then be said about the others.
    pub(crate) fn expected_offers(&self, present: &[Offer], missing: &[usize]) -> Vec<Offer> {
        let Some(model) = present.iter().find(|offer| offer.terms.count > 0) else { return Vec::new() };
        let expected = |number: usize| {
            // A rank with no device knows nothing about the others' options, so it copies one of their offers.
            let terms = Terms { prefers_near: false, ..model.terms };
            let copy =
                || Offer { position: number, rank: number, terms, affinity: model.pool.clone(), ..model.clone() };
            let offer =
                if self.terms.count == 0 { copy() } else { self.assumed_offer(number, self.own_offer.size).ok()? };
            Some(Offer { topology: model.topology, ..offer })
        };
        let is_as_expected = |offer: &Offer| {
            offer.terms.count == 0
                || expected(offer.position).is_some_and(|its| fingerprint(&its) == fingerprint(offer))
        };
        if missing.is_empty() || !present.iter().all(is_as_expected) {
            return Vec::new();
        }
        missing.iter().filter_map(|&number| expected(number)).collect()
    }

    /// Whether this rank can take the place that was kept for it. Its offer must be the assumed one, and the place must
    /// not be far from CPUs that the rank wants to be near.
    pub(crate) fn is_suited_by(&self, place: &KeptPlace, job: &JobDevices) -> bool {
        let (offer, assignment) = (&self.own_offer, &place.assignment);
        // Under `--bind rank`, the early ranks have written this place into their masks.
        let wants_near =
            (offer.terms.prefers_near || offer.terms.policy == Policy::Closest) && self.bind != Some(Bind::Rank);
        place.offer == fingerprint(offer)
            && self.has_offered(assignment, job)
            && (!offer.terms.binds_cpus || assignment.cpus.difference(&offer.pool).is_empty())
            && !(wants_near && assignment.is_far(self.topology, offer))
    }

    /// Whether an assignment from another process names devices of this rank's own offer, and as many as it takes.
    pub(crate) fn has_offered(&self, assignment: &Assignment, job: &JobDevices) -> bool {
        let offered = assignment.devices.iter().map(|&at| Some(&self.own_offer.devices.get(at)?.key));
        (assignment.devices.len() == self.terms.count || self.terms.keeps_own_mask)
            && offered.eq(job.keys_of(self.rank.number()).map(Some::<&Key>))
    }

    /// Whether the claims leave room for this rank on the devices of its assignment.
    pub(crate) fn has_room(&self, assignment: &Assignment, states: &DeviceStates) -> bool {
        sharing::check_together(std::slice::from_ref(&self.own_offer), std::slice::from_ref(assignment), states).is_ok()
    }
}
