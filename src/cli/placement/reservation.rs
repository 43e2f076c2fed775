//! Plans against the ledger's record and the state of the GPUs, and records the result in the same atomic step.

use std::slice::from_ref;
use std::time::{Duration, Instant};

use super::{Placer, Warning, health_warnings};
use crate::cli::gpu_use::{GpuUse, Health};
use crate::cli::ledger::{Entry, Record, Step};
use crate::model::{Error, ErrorKind, Key, Result};
use crate::place::offer::Offer;
use crate::place::{Assignment, Claim, DeviceStates, JobDevices, Pick, place};
use crate::text::quoted;

/// The kernel can take seconds to free a killed rank's memory, after the rank's launcher has returned.
const LONGEST_EXIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(10);

/// What has been read about the GPUs before the ledger is locked.
pub(super) struct Gpus {
    pub health: Health,
    pub in_use: GpuUse,
}

/// What a plan is made against: the record, and what follows from it for one request.
pub(super) struct Situation<'a> {
    pub record: &'a Record,
    pub states: DeviceStates,
    /// Why each busy device is busy.
    busy: Vec<(Key, String)>,
}

impl<'a> Situation<'a> {
    pub(super) fn new(record: &'a Record, own: &Entry, gpus: &Gpus, will_claim: bool) -> Self {
        let mut claims = Vec::new();
        for claim in record.rival_claims(own) {
            claims.extend(claim.keys.iter().map(|key| Claim { key: key.clone(), holder: claim.process.id() }));
        }
        let mut busy: Vec<(Key, String)> = gpus.in_use.uses.iter().map(|it| (it.key.clone(), it.describe())).collect();
        busy.extend(record.kept_from(own).map(|key| (key.clone(), "it is kept for a late rank of another job".into())));
        let states = DeviceStates {
            claims,
            busy: busy.iter().map(|(key, _)| key.clone()).collect(),
            maybe_busy: gpus.in_use.hints.clone(),
            enclosing_claim: record.scope_of(own).map(|claim| claim.keys.clone()),
            will_claim,
            ..gpus.health.states()
        };
        Self { record, states, busy }
    }

    /// The warning for a rank that gets these devices, if one of them is busy.
    pub(super) fn busy_warning<'k>(&self, mut keys: impl Iterator<Item = &'k Key>) -> Option<Warning> {
        let (key, (_, cause)) =
            keys.find_map(|key| Some((key, self.busy.iter().find(|(its, _)| its.collides(key))?)))?;
        Some(Warning::Busy(format!(
            "too few GPUs are free, so {} is taken although {cause}; `visdev run --wait` waits for a free one",
            quoted(key.public())
        )))
    }

    /// Whether one of these devices may be busy, which only NVML can tell.
    pub(super) fn has_doubts(&self, keys: &[Key]) -> bool {
        let is_claimed = |key: &Key| self.states.claims.iter().any(|claim| claim.key.collides(key));
        keys.iter().any(|key| key.collides_with_any(&self.states.maybe_busy) && !is_claimed(key))
    }
}

/// A plan that is ready to be recorded.
pub(super) struct Planned<T> {
    pub result: T,
    pub claims: Vec<Entry>,
    pub kept_places: Option<Step>,
}

enum Attempt<T> {
    Done(Result<T>),
    /// The plan has a device that may be busy.
    AskNvml,
    /// The plan was refused, but a holder is about to end.
    AwaitExit(Error),
}

impl Placer<'_> {
    /// Reads the state of the GPUs for the `ranks` that have made these `offers`.
    pub(super) fn read_gpus(&mut self, offers: &[Offer], ranks: &[&Entry]) -> Gpus {
        if offers.iter().all(|offer| offer.offered_keys().next().is_none()) {
            return Gpus { health: Health::default(), in_use: GpuUse::default() };
        }
        Gpus { health: self.read_health(offers), in_use: self.read_gpu_use(ranks) }
    }

    pub(super) fn read_health(&mut self, offers: &[Offer]) -> Health {
        let health = Health::read(self.list, offers);
        health_warnings(&health, offers).into_iter().for_each(|warning| warning.add_to(&mut self.warnings));
        health
    }

    pub(super) fn read_gpu_use(&self, ranks: &[&Entry]) -> GpuUse {
        // The holder of an enclosing claim has dealt with other people's programs already.
        if self.claimant.is_inside_claim() || self.list.files.is_recorded() {
            return GpuUse::default();
        }
        let mut in_use = GpuUse::read(self.list, self.claimant.entry.root);
        self.forget_own_processes(&mut in_use, ranks);
        in_use
    }

    pub(super) fn check_hints(&mut self, in_use: &mut GpuUse, ranks: &[&Entry]) {
        if let Err(why) = in_use.check_hints(self.list) {
            Warning::ProbeFailed(format!("it is not known which GPUs are in use; {why}")).add_to(&mut self.warnings);
        }
        self.forget_own_processes(in_use, ranks);
    }

    fn forget_own_processes(&self, in_use: &mut GpuUse, ranks: &[&Entry]) {
        if !in_use.uses.is_empty() {
            let record = self.claimant.read();
            in_use.forget_own_processes(ranks, &Vec::from_iter(record.claims(self.claimant.entry.root)));
        }
    }

    /// Calls `plan` with the ledger locked, and records its claims. Whatever takes time happens with the lock released,
    /// and `plan` is then called again.
    pub(super) fn reserve<T>(
        &mut self,
        gpus: &mut Gpus,
        ranks: &[&Entry],
        plan: impl Fn(&Situation) -> Result<Planned<T>>,
    ) -> Result<T> {
        let (own, started) = (self.claimant.entry.clone(), Instant::now());
        loop {
            let will_claim = self.claimant.will_claim() || self.is_dry_run;
            let attempt = |record: &mut Record| {
                // The first rank may have recorded a claim for this one, and then died before it could tell this one.
                record.remove(own.id);
                let situation = Situation::new(record, &own, gpus, will_claim);
                let is_in_doubt = |claim: &Entry| !gpus.in_use.are_hints_checked && situation.has_doubts(&claim.keys);
                match plan(&situation) {
                    Ok(planned) if planned.claims.iter().any(is_in_doubt) => Attempt::AskNvml,
                    Ok(planned) => Attempt::Done(Ok(planned.record_in(record))),
                    Err(error)
                        if error.kind() == ErrorKind::Refused
                            && record.rival_claims(&own).any(|claim| claim.process.is_exiting()) =>
                    {
                        Attempt::AwaitExit(error)
                    }
                    Err(error) => Attempt::Done(Err(error)),
                }
            };
            match self.claimant.update(false, &mut self.warnings, attempt) {
                Some(Attempt::Done(outcome)) => return outcome,
                Some(Attempt::AskNvml) => self.check_hints(&mut gpus.in_use, ranks),
                Some(Attempt::AwaitExit(error)) if started.elapsed() > LONGEST_EXIT => return Err(error),
                Some(Attempt::AwaitExit(_)) | None => {
                    std::thread::sleep(PAUSE);
                    gpus.in_use = self.read_gpu_use(ranks);
                }
            }
        }
    }

    /// Places a rank that has not met its peers: in the place that was kept for it, or else by itself.
    pub(super) fn place_alone(&mut self) -> Result<Pick> {
        let (request, own, accepts_busy) = (self.request, self.claimant.entry.clone(), self.accepts_busy);
        let mut gpus = self.read_gpus(from_ref(&request.own_offer), &[&own]);
        let (pick, warning) = self.reserve(&mut gpus, &[&own], |situation| {
            let kept = own.step.and_then(|rank| situation.record.kept_place(rank));
            let pick = match kept {
                Some((place, job))
                    if request.is_suited_by(place, job) && request.has_room(&place.assignment, &situation.states) =>
                {
                    request.pick(&place.assignment, job)
                }
                _ => place(request, request.assumed_peers(), &situation.states)?.own_pick(),
            };
            let Planned { result: pick, claims, kept_places } = Planned::of(pick, &own);
            let warning = situation.busy_warning(claims[0].keys.iter()).filter(|_| !accepts_busy);
            Ok(Planned { result: (pick, warning), claims, kept_places })
        })?;
        self.warnings.extend(warning);
        self.claimant.has_claim = self.claimant.will_claim();
        Ok(pick)
    }

    /// Takes the place that the first rank has sent. That rank has recorded the claim in the ledger `recorded_in`, which
    /// is not this rank's own if the ranks' containers each have a `/dev/shm`.
    pub(super) fn accept(
        &mut self,
        assignment: &Assignment,
        job: &JobDevices,
        recorded_in: Option<(u64, u64)>,
    ) -> Result<Pick> {
        let (request, own) = (self.request, self.claimant.entry.clone());
        let pick = request.pick(assignment, job);
        if !self.claimant.will_claim() {
            self.claimant
                .lacks_ledger()
                .map(Warning::no_ledger)
                .into_iter()
                .for_each(|it| it.add_to(&mut self.warnings));
            return Ok(pick);
        }
        if recorded_in.is_none() || recorded_in != self.claimant.ledger().and_then(|ledger| ledger.identity()) {
            // The step's other ranks may have recorded their claims here already, and this rank was planned around those.
            let gpus = Gpus { health: Health::default(), in_use: GpuUse::default() };
            let has_room = self.claimant.update(false, &mut self.warnings, |record| {
                let has_room = request.has_room(assignment, &Situation::new(record, &own, &gpus, true).states);
                has_room.then(|| Planned::of(pick.clone(), &own).record_in(record)).is_some()
            });
            if has_room != Some(true) {
                return self.place_alone();
            }
        }
        self.claimant.has_claim = self.claimant.will_claim();
        Ok(pick)
    }
}

impl Planned<Pick> {
    /// The plan of one process, whose entry is `own`.
    pub(super) fn of(pick: Pick, own: &Entry) -> Self {
        let claim = Entry { keys: pick.devices().iter().map(Key::from_device).collect(), ..own.clone() };
        Self { result: pick, claims: vec![claim], kept_places: None }
    }
}

impl<T> Planned<T> {
    pub(super) fn record_in(self, record: &mut Record) -> T {
        self.claims.into_iter().for_each(|claim| record.add_claim(claim));
        if let Some(step) = self.kept_places {
            record.steps.retain(|earlier| earlier.name != step.name);
            record.steps.push(step);
        }
        self.result
    }
}
