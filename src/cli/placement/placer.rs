//! The [`Placer`], and its loop that makes a plan and records the plan's claims in one atomic step.
//!
//! The ledger must not stay locked for long, but asking NVML can take seconds. So [`Placer::plan_and_claim`] first
//! plans with what is cheap to read, and does the slow work only when the result depends on it. On an NVIDIA node with
//! two GPUs, where some CUDA process can see both:
//!
//! 1. Without the lock, the placer reads `/proc` and finds that both GPUs *may* be busy.
//! 2. With the lock, the placer plans, and gets GPU 0. That GPU may be busy, so nothing is claimed.
//! 3. Without the lock, the placer asks NVML, which shows a process on GPU 0 only.
//! 4. With the lock, the placer plans again from the current record, gets GPU 1, and claims it.

use std::slice::from_ref;
use std::time::{Duration, Instant};

use super::claim::{ClaimHandle, IfLocked};
use crate::cli::gpu_health::GpuHealth;
use crate::cli::gpu_usage::GpuUsage;
use crate::cli::ledger::{Entry, PartialStep, Record};
use crate::cli::warning::Warning;
use crate::list::List;
use crate::model::{Error, ErrorKind, Key, Result};
use crate::place::offer::Offer;
use crate::place::{Claim, DeviceStates, Pick, Request, place};
use crate::text::quoted;

/// How long to wait for the holder of a claim that is exiting. The kernel can take seconds to free the memory of a
/// killed rank, after the rank's launcher has already returned.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The state of one rank while it is being placed. `step.rs` and `queue.rs` add more methods.
pub(super) struct Placer<'a> {
    pub list: &'a List,
    pub request: &'a Request<'a>,
    pub claim: &'a mut ClaimHandle,
    /// Whether the rank may share, or has `--share=1`, which allows no second claim on a device but does accept other
    /// programs on it. A busy device is then no reason to wait or to warn.
    pub accepts_busy: bool,
    /// Whether to plan as a process that claims would, although nothing is recorded. Set for `--dry-run`.
    pub pretends_to_claim: bool,
    /// The warnings that this rank will print.
    pub warnings: Vec<Warning>,
}

/// Returns whether the rank may join the queue, which only the sole rank on a node may. Otherwise two jobs could each
/// hold half of the GPUs, and wait for the rest for ever.
pub(super) fn can_wait(request: &Request) -> bool {
    request.rank.ranks_on_node() == Some(1)
}

/// What is known about the GPUs, apart from the user's own ledger. This is read while the ledger is not locked.
#[derive(Default)]
pub(super) struct GpuSnapshot {
    pub health: GpuHealth,
    pub usage: GpuUsage,
}

/// Which devices are available to one request, given one version of the record and one [`GpuSnapshot`].
pub(super) struct Availability<'a> {
    pub record: &'a Record,
    /// The states of the devices, as the library's `place` takes them.
    pub states: DeviceStates,
    /// Each busy device with the reason why it is busy, for the warning.
    busy_reasons: Vec<(Key, String)>,
}

impl<'a> Availability<'a> {
    /// Works out the states of the devices for the entry `own`. `will_claim` says whether the plan's devices are going
    /// to be claimed. If so, `place` is less strict with a rank that cannot see its peers, as claims keep them apart.
    pub(super) fn new(record: &'a Record, own: &Entry, gpus: &GpuSnapshot, will_claim: bool) -> Self {
        let mut claims = Vec::new();
        for claim in record.competing_claims(own) {
            claims.extend(claim.keys.iter().map(|key| Claim { key: key.clone(), holder: claim.process.pid() }));
        }
        let mut busy_reasons: Vec<(Key, String)> =
            gpus.usage.processes.iter().map(|process| (process.key.clone(), process.describe())).collect();
        for key in record.devices_kept_for_other_steps(own) {
            busy_reasons.push((key.clone(), "it is reserved for a late rank of another job".into()));
        }
        let states = DeviceStates {
            claims,
            busy: busy_reasons.iter().map(|(key, _)| key.clone()).collect(),
            maybe_busy: gpus.usage.maybe_busy.clone(),
            enclosing_claim: record.enclosing_claim(own).map(|claim| claim.keys.clone()),
            will_claim,
            ..gpus.health.idle_states()
        };
        Self { record, states, busy_reasons }
    }

    /// Returns a warning about the first of `keys` that is busy, or `None` if none is. `can_wait` says whether
    /// `--wait` would make the rank wait, which decides the advice.
    pub(super) fn busy_warning(&self, keys: &[Key], can_wait: bool) -> Option<Warning> {
        let advice = if can_wait {
            "to wait for a free GPU, use `visdev run --wait`"
        } else {
            "a rank cannot wait by itself, so queue the whole job with `visdev run --wait --gpus N -- LAUNCHER`"
        };
        keys.iter().find_map(|key| {
            let (_, reason) = self.busy_reasons.iter().find(|(busy, _)| busy.collides(key))?;
            Some(Warning::Busy(format!(
                "too few GPUs are free, so this program gets {} although {reason}; {advice}",
                quoted(key.as_public_str())
            )))
        })
    }

    /// Returns whether one of `keys` may be busy, which only NVML can tell. A device that one of the user's claims
    /// accounts for does not count.
    pub(super) fn any_may_be_busy(&self, keys: &[Key]) -> bool {
        let is_claimed = |key: &Key| self.states.claims.iter().any(|claim| claim.key.collides(key));
        keys.iter().any(|key| key.collides_with_any(&self.states.maybe_busy) && !is_claimed(key))
    }
}

/// A plan that has not been written to the record yet.
pub(super) struct Proposal<T> {
    /// What the caller gets once the plan is recorded: a pick, or the replies to all the ranks of a meeting.
    pub result: T,
    /// The claims to add.
    pub claims: Vec<Entry>,
    /// The places to keep for ranks that are missing, if there are any.
    pub partial_step: Option<PartialStep>,
}

impl Proposal<Pick> {
    /// Returns the proposal to claim the devices of `pick` for the entry `own`. It has exactly one claim.
    pub(super) fn for_one_process(pick: Pick, own: &Entry) -> Self {
        let claim = Entry { keys: pick.devices().iter().map(Key::from_device).collect(), ..own.clone() };
        Self { result: pick, claims: vec![claim], partial_step: None }
    }
}

impl<T> Proposal<T> {
    /// Adds the claims and the kept places to `record`, and returns the result.
    pub(super) fn apply_to(self, record: &mut Record) -> T {
        for claim in self.claims {
            record.add_claim(claim);
        }
        if let Some(step) = self.partial_step {
            record.partial_steps.retain(|earlier| earlier.step_id != step.step_id);
            record.partial_steps.push(step);
        }
        self.result
    }
}

/// The outcome of planning once with the ledger locked.
enum Attempt<T> {
    /// The claims are recorded, or the error is final.
    Done(Result<T>),
    /// The plan has a device that may be busy. Ask NVML, and plan again.
    AskNvml,
    /// The plan was refused with this error, but the holder of a competing claim is exiting. Wait, and plan again.
    WaitForExit(Error),
}

impl Placer<'_> {
    /// Reads the state of the GPUs, for the ranks that have these `offers` and these ledger `entries`.
    pub(super) fn read_gpus(&mut self, offers: &[Offer], entries: &[&Entry]) -> GpuSnapshot {
        if offers.iter().all(|offer| offer.offered_keys().next().is_none()) {
            return GpuSnapshot::default();
        }
        GpuSnapshot { health: self.read_health(offers), usage: self.read_usage(entries) }
    }

    /// Finds the GPUs that do not work, and adds a warning for each one that is in the `offers`.
    pub(super) fn read_health(&mut self, offers: &[Offer]) -> GpuHealth {
        let health = GpuHealth::read(self.list, offers);
        for warning in health.warnings(offers) {
            warning.add_to(&mut self.warnings);
        }
        health
    }

    /// Finds the processes that make GPUs busy for the ranks with these `entries`, without asking NVML.
    pub(super) fn read_usage(&self, entries: &[&Entry]) -> GpuUsage {
        // The holder of an enclosing claim took other people's programs into account when it chose its devices.
        if self.claim.is_nested() || self.list.files.is_recorded() {
            return GpuUsage::default();
        }
        let mut usage = GpuUsage::read(self.list, self.claim.entry.root_hash);
        self.remove_own_processes(&mut usage, entries);
        usage
    }

    /// Adds the processes that NVML reports to `usage`. A failure only gives a warning.
    pub(super) fn ask_nvml(&mut self, usage: &mut GpuUsage, entries: &[&Entry]) {
        if let Err(reason) = usage.ask_nvml(self.list) {
            Warning::usage_unknown(&reason).add_to(&mut self.warnings);
        }
        self.remove_own_processes(usage, entries);
    }

    fn remove_own_processes(&self, usage: &mut GpuUsage, entries: &[&Entry]) {
        if !usage.processes.is_empty() {
            let record = self.claim.read_record();
            usage.remove_own_processes(entries, &Vec::from_iter(record.live_claims(self.claim.entry.root_hash)));
        }
    }

    /// Calls `plan` with the ledger locked, and records the claims that it proposes for the ranks with these `entries`.
    /// Anything slow is done with the lock released, after which `plan` is called again.
    pub(super) fn plan_and_claim<T>(
        &mut self,
        gpus: &mut GpuSnapshot,
        entries: &[&Entry],
        plan: impl Fn(&Availability) -> Result<Proposal<T>>,
    ) -> Result<T> {
        let own = self.claim.entry.clone();
        let started = Instant::now();
        loop {
            let will_claim = self.claim.will_claim() || self.pretends_to_claim;
            let attempt = |record: &mut Record| {
                // The first rank of a meeting may have recorded a claim for this rank, and died before it could reply.
                record.remove(own.id);
                let availability = Availability::new(record, &own, gpus, will_claim);
                match plan(&availability) {
                    Ok(proposal) => {
                        let needs_nvml = gpus.usage.can_ask_nvml
                            && proposal.claims.iter().any(|claim| availability.any_may_be_busy(&claim.keys));
                        if needs_nvml { Attempt::AskNvml } else { Attempt::Done(Ok(proposal.apply_to(record))) }
                    }
                    Err(error) => {
                        let may_succeed_soon = error.kind() == ErrorKind::Refused
                            && record.competing_claims(&own).any(|claim| claim.process.is_exiting());
                        if may_succeed_soon { Attempt::WaitForExit(error) } else { Attempt::Done(Err(error)) }
                    }
                }
            };
            match self.claim.update(IfLocked::WriteAnyway, &mut self.warnings, attempt) {
                Some(Attempt::Done(result)) => return result,
                Some(Attempt::AskNvml) => self.ask_nvml(&mut gpus.usage, entries),
                Some(Attempt::WaitForExit(error)) if started.elapsed() > EXIT_TIMEOUT => return Err(error),
                Some(Attempt::WaitForExit(_)) | None => {
                    std::thread::sleep(EXIT_POLL_INTERVAL);
                    gpus.usage = self.read_usage(entries);
                }
            }
        }
    }

    /// Places this rank without a meeting. The rank takes the place that was kept for it, if there is one that still
    /// suits the rank and is still free. Otherwise the rank makes its own plan.
    pub(super) fn place_alone(&mut self) -> Result<Pick> {
        let request = self.request;
        let own = self.claim.entry.clone();
        let accepts_busy = self.accepts_busy;
        let mut gpus = self.read_gpus(from_ref(&request.own_offer), &[&own]);
        let (pick, warning) = self.plan_and_claim(&mut gpus, &[&own], |availability| {
            let states = &availability.states;
            let pick = match own.step_rank.and_then(|rank| availability.record.kept_place(rank)) {
                Some((kept, job))
                    if request.can_use_kept_place(kept, job) && request.has_room(&kept.assignment, states) =>
                {
                    request.pick(&kept.assignment, job)
                }
                _ => place(request, request.assumed_peers(), states)?.own_pick(),
            };
            let Proposal { result: pick, claims, partial_step } = Proposal::for_one_process(pick, &own);
            let warning =
                if accepts_busy { None } else { availability.busy_warning(&claims[0].keys, can_wait(request)) };
            Ok(Proposal { result: (pick, warning), claims, partial_step })
        })?;
        self.warnings.extend(warning);
        self.claim.mark_placed();
        Ok(pick)
    }
}
