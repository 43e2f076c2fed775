//! `--wait`: waits in the ledger's queue until enough devices are free. Start reading at [`Placer::wait_in_queue`].
//!
//! # The order of the queue
//!
//! The queue is first come, first served: a waiter takes only devices that no earlier waiter could use. Suppose that a
//! node has GPUs 0 to 3, a running program holds GPU 0, and three waiters arrive in this order:
//!
//! | Waiter | Needs | Could use | What happens |
//! |---|---|---|---|
//! | A | 2 | GPUs 0 and 1 | A waits for GPU 0. GPU 1 is idle, but no later waiter may take it. |
//! | B | 1 | any GPU | B starts at once on GPU 2 or 3, because A could use neither. |
//! | C | 1 | GPU 1 | C waits behind A, although GPU 1 is idle. |
//!
//! A stream of small waiters therefore cannot starve a large waiter. Some earlier waiters, such as stopped ones, are
//! passed over: see [`reserved_for_earlier_waiters`]. Three kinds of process bypass the queue, and so could take GPU 1
//! and delay A:
//!
//! - `visdev run` without `--wait` never looks at the queue.
//! - A waiter that may share without a limit (`--share` with no number) starts at once.
//! - A rank that has other ranks on its node never queues, even with `--wait`.
//!
//! # Polling
//!
//! There is no daemon to wake a waiter, and a user may have only 128 inotify instances by default, so waiters poll. The
//! first waiter sleeps for 1/50 of the time since the record last changed, but for 5 ms at least and 50 ms at most. The
//! Nth waiter sleeps N times as long, up to 1 s. If the record last changed 1 s ago, the first waiter therefore sleeps
//! for 20 ms, the tenth for 200 ms, and the hundredth for 1 s.

use std::io::{IsTerminal, stderr};
use std::slice::from_ref;
use std::time::{Duration, Instant};

use super::claim::{ClaimHandle, IfLocked};
use super::placer::{Availability, GpuSnapshot, Placer, Proposal};
use crate::cli::gpu_usage::GpuUsage;
use crate::cli::ledger::{Entry, Ledger, Record, RecordVersion, Waiter};
use crate::cli::print;
use crate::model::{Error, ErrorKind, Key, Result};
use crate::place::{Peers, Pick, Request, place};
use crate::text::count_of;

const FIRST_WAITER_MIN_SLEEP: Duration = Duration::from_millis(5);
const FIRST_WAITER_MAX_SLEEP: Duration = Duration::from_millis(50);
const MAX_SLEEP: Duration = Duration::from_secs(1);
/// For how long a waiter assumes that a GPU is still busy after NVML has said so.
const NVML_ANSWER_LIFETIME: Duration = Duration::from_secs(3);

/// How a process waits in the queue.
#[derive(Clone, Copy)]
pub struct WaitOptions<'a> {
    /// The value of `--wait-timeout`. `None` waits for ever.
    pub timeout: Option<Duration>,
    /// Sleeps for the given time between two polls. Returns false to cancel the wait.
    pub sleep: &'a dyn Fn(Duration) -> bool,
}

/// The GPUs that were busy when this waiter last asked NVML.
struct NvmlAnswer {
    received_at: Instant,
    busy: Vec<Key>,
}

/// A plan that would let a waiter start.
struct StartPlan {
    proposal: Proposal<Pick>,
    /// Whether one of the plan's devices may be busy, and NVML has not been asked yet.
    needs_nvml: bool,
}

/// Makes the plans with which [`Placer::try_to_start`] tests whether a waiter can start.
struct StartPlanner<'a> {
    request: &'a Request<'a>,
    /// The waiter's own entry.
    own: Entry,
    /// The devices that the waiter must leave to earlier waiters.
    reserved: Vec<Key>,
    /// See [`Placer::accepts_busy`].
    accepts_busy: bool,
}

impl StartPlanner<'_> {
    /// Returns a plan that avoids the claims in `record`, the busy and unusable devices in `gpus`, and the reserved
    /// devices. Returns `None` if too few devices are left.
    fn plan(&self, record: &Record, gpus: &GpuSnapshot) -> Option<StartPlan> {
        let mut availability = Availability::new(record, &self.own, gpus, true);
        let states = &mut availability.states;
        // `place` treats the devices in `must_wait_for` as full, whereas it would take a busy device if none were free.
        if !self.request.own_offer.may_share_without_limit() {
            states.must_wait_for.clone_from(&self.reserved);
        }
        if !self.accepts_busy {
            states.must_wait_for.extend_from_slice(&states.busy);
        }
        // Other programs from the queue may later run beside this one. `Peers::Unknown` tells `place` not to assume
        // that this rank has the node to itself, so their CPUs are left to them.
        let pick = place(self.request, Peers::Unknown, states).ok()?.own_pick();
        let proposal = Proposal::for_one_process(pick, &self.own);
        let needs_nvml = gpus.usage.can_ask_nvml && availability.any_may_be_busy(&proposal.claims[0].keys);
        Some(StartPlan { proposal, needs_nvml })
    }
}

pub(super) fn no_ledger_error(reason: &str) -> Error {
    let message = format!(
        "--wait needs the ledger (visdev's record of claimed GPUs), which cannot be used: {reason}\n\
         make /dev/shm writable, or run without --wait"
    );
    Error::new(ErrorKind::Refused, message)
}

/// Corrects an error that advises `--wait`, for a rank that has `--wait` already but may not join the queue. An error's
/// advice is everything after its first line. An error with any other advice is returned as it is.
pub(super) fn explain_that_ranks_cannot_wait(error: Error) -> Error {
    match error.to_string().split_once('\n') {
        Some((cause, advice)) if advice.contains("--wait") => {
            let advice = "a rank that has other ranks on its node cannot wait; queue the job with \
                          `visdev run --wait --gpus N -- LAUNCHER`";
            Error::new(error.kind(), format!("{cause}\n{advice}"))
        }
        _ => error,
    }
}

impl Placer<'_> {
    /// Joins the queue, waits until enough devices are free, and claims them. Fails if even an idle node could not meet
    /// the request, if the ledger cannot be used, if the queue is full, or if the wait times out or is cancelled.
    pub(super) fn wait_in_queue(&mut self, options: WaitOptions) -> Result<Pick> {
        let offer = &self.request.own_offer;
        let own = self.claim.entry.clone();
        let started = Instant::now();

        // Join the queue before reading the GPUs' health, which can take seconds, so that no later process gets ahead.
        let entry = Entry { keys: offer.offered_keys().cloned().collect(), ..own.clone() };
        let mut waiter = Waiter { entry, device_count: offer.device_count() };
        self.enqueue(&waiter)?;
        let mut gpus = self.read_gpus(from_ref(offer), &[&own]);
        let usable = self.usable_devices(&gpus)?;
        if usable != waiter.entry.keys {
            waiter.entry.keys = usable;
            self.enqueue(&waiter)?;
        }

        let mut cache = RecordCache::new();
        let mut last_nvml_answer = None;
        let mut is_first_poll = true;
        loop {
            self.claim.reopen_if_removed();
            if let Some(reason) = self.claim.ledger_error() {
                return Err(no_ledger_error(reason));
            }
            // Under `--node` there is no ledger, and the GPUs are always free.
            let Some(ledger) = self.claim.ledger() else { return self.place_alone() };
            cache.refresh(ledger);
            let position = cache.record.queue.iter().position(|other| other.entry.id == own.id);
            if position.is_none() {
                // The ledger was locked at the last try, or has been deleted or damaged since.
                self.enqueue(&waiter)?;
            } else if self.has_enough_unreserved(&cache.record, &waiter) {
                if let Some(result) = self.try_to_start(&mut gpus, &mut last_nvml_answer, &cache.record, &waiter) {
                    return result;
                }
            }

            if is_first_poll && stderr().is_terminal() {
                print::to_stderr("visdev: waiting for free GPUs; `visdev status` shows the queue\n");
            }
            is_first_poll = false;
            let time_left = options.timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(started.elapsed()));
            if time_left.is_zero() || !(options.sleep)(cache.poll_interval(position.unwrap_or(0)).min(time_left)) {
                let wanted = count_of(waiter.device_count, "GPU");
                let seconds = started.elapsed().as_secs_f64();
                let message = format!(
                    "gave up waiting for {wanted} after {seconds:.1} s\n`visdev status` shows who is using the GPUs; \
                     to wait longer, increase --wait-timeout"
                );
                return Err(Error::new(ErrorKind::Refused, message));
            }
        }
    }

    /// Stores `waiter` in the queue, and fails if the queue is full. Does nothing if the ledger stays locked.
    fn enqueue(&mut self, waiter: &Waiter) -> Result<()> {
        if self.claim.update(IfLocked::GiveUp, &mut self.warnings, |record| record.enqueue(waiter)) == Some(false) {
            let message = "the queue is full, because thousands of your programs are waiting\n\
                           start fewer at a time, for example with `xargs -P 100`";
            return Err(Error::new(ErrorKind::Refused, message));
        }
        Ok(())
    }

    /// Returns the devices that this process could get if the node were idle. Fails if those are not enough, since
    /// waiting would then never end.
    fn usable_devices(&self, gpus: &GpuSnapshot) -> Result<Vec<Key>> {
        let offer = &self.request.own_offer;
        let record = self.claim.read_record();
        let mut idle = gpus.health.idle_states();
        idle.enclosing_claim = record.enclosing_claim(&self.claim.entry).map(|claim| claim.keys.clone());
        idle.will_claim = true;
        let pick = place(self.request, Peers::Unknown, &idle)?.own_pick();
        if offer.is_pinned() {
            // A pinned request, as under `--bind none`, gets the same devices whoever is on them, and no others.
            return Ok(pick.devices().iter().map(Key::from_device).collect());
        }
        Ok(offer.offered_keys().filter(|key| idle.is_allowed(key)).cloned().collect())
    }

    /// Returns whether the earlier waiters leave this one enough devices. Most polls end at this cheap check.
    fn has_enough_unreserved(&self, record: &Record, waiter: &Waiter) -> bool {
        let reserved = reserved_for_earlier_waiters(self.claim, record, waiter);
        let unreserved = waiter.entry.keys.iter().filter(|key| !key.collides_with_any(&reserved)).count();
        unreserved >= waiter.device_count || self.request.own_offer.may_share_without_limit()
    }

    /// Claims devices if enough are free. Returns `None` if the process has to go on waiting. `stored` is the record as
    /// this process last read it, including claims that may have ended.
    ///
    /// This function runs at each poll that passes [`Self::has_enough_unreserved`], and usually finds no free device.
    /// So the function gathers facts in order of cost, and plans again with each new fact. **Each `?` in the body means
    /// "go on waiting"**, and is not an error. For example, a waiter needs one of GPUs 0 to 2:
    ///
    /// | Step | New fact | Plan | If there were no plan |
    /// |---|---|---|---|
    /// | 1 | The user has claimed GPU 0. | GPU 1 | wait |
    /// | 2 | GPUs 1 and 2 may be busy. | GPU 1, which needs NVML | wait |
    /// | 3 | NVML shows a process on GPU 1 only. | GPU 2 | wait |
    /// | 4 | All three GPUs still work. | | fail, if even an idle node would not do |
    /// | 5 | Nobody has claimed GPU 2 since step 1. | GPU 2, which is now claimed | wait |
    ///
    /// Only the plan of step 5 is kept, because only that plan is made with the ledger locked.
    fn try_to_start(
        &mut self,
        gpus: &mut GpuSnapshot,
        last_nvml_answer: &mut Option<NvmlAnswer>,
        stored: &Record,
        waiter: &Waiter,
    ) -> Option<Result<Pick>> {
        let ledger = self.claim.ledger()?;
        let mut record = stored.clone();
        record.remove_ended_claims(|id| ledger.is_liveness_lock_held(id));
        let planner = StartPlanner {
            request: self.request,
            own: self.claim.entry.clone(),
            reserved: reserved_for_earlier_waiters(self.claim, &record, waiter),
            accepts_busy: self.accepts_busy,
        };

        // 1. The user's own claims, which have been read already.
        gpus.usage = GpuUsage::default();
        planner.plan(&record, gpus)?;

        // 2. Other users' claims and the drivers' process lists, which cost a few files.
        gpus.usage = self.read_usage(&[&planner.own]);
        let needs_nvml = planner.plan(&record, gpus)?.needs_nvml;

        // 3. NVML, which can take seconds. A recent answer is enough to go on waiting, but never to take a GPU.
        if needs_nvml {
            let is_recent = |answer: &&NvmlAnswer| answer.received_at.elapsed() < NVML_ANSWER_LIFETIME;
            if let Some(answer) = last_nvml_answer.as_ref().filter(is_recent) {
                let still_busy = answer.busy.iter().filter(|key| key.collides_with_any(&gpus.usage.maybe_busy));
                planner.plan(
                    &record,
                    &GpuSnapshot { health: gpus.health.clone(), usage: GpuUsage::assume_busy(still_busy) },
                )?;
            }
            self.ask_nvml(&mut gpus.usage, &[&planner.own]);
            let busy = gpus.usage.processes.iter().map(|process| process.key.clone()).collect();
            *last_nvml_answer = Some(NvmlAnswer { received_at: Instant::now(), busy });
            planner.plan(&record, gpus)?;
        }

        // 4. The GPUs' health. A GPU that has broken during the wait is always free, because its programs fail at once.
        // Without this check, every waiter in turn would start on that GPU.
        gpus.health = self.read_health(from_ref(&planner.request.own_offer));
        if let Err(error) = self.usable_devices(gpus) {
            return Some(Err(error));
        }

        // 5. The current record, with the ledger locked.
        let claim_devices = |record: &mut Record| {
            let StartPlan { proposal, needs_nvml } = planner.plan(record, gpus)?;
            if needs_nvml { None } else { Some(proposal.apply_to(record)) }
        };
        let pick = self.claim.update(IfLocked::GiveUp, &mut self.warnings, claim_devices).flatten()?;
        self.claim.mark_placed();
        // `update` also returns a pick if the write has failed, and a waiter must not start without a stored claim.
        match self.claim.ledger_error() {
            Some(reason) => Some(Err(no_ledger_error(reason))),
            None => Some(Ok(pick)),
        }
    }
}

/// Returns the devices that `waiter` must leave to earlier waiters: all the devices of each earlier waiter that wants
/// one of the same devices. The search stops once every device of `waiter` is reserved.
///
/// An earlier waiter does not count if it has ended or is stopped, or if it is nested in a different claim. Nor does it
/// count if it could use a device that an ancestor of `waiter` holds. The earlier waiter may be waiting for that
/// ancestor, and the ancestor for `waiter`, which would be a deadlock. The same goes for an earlier waiter that could
/// use one of the devices of such a blocked waiter, and so has to wait for that one.
fn reserved_for_earlier_waiters(claim: &ClaimHandle, record: &Record, waiter: &Waiter) -> Vec<Key> {
    let own = &waiter.entry;
    let mut reserved = Vec::new();
    let mut unreserved = own.keys.clone();
    // The devices that may not become available to others until `waiter` has ended.
    let mut blocked = claim.ancestor_devices.clone();
    for Waiter { entry: earlier, .. } in &record.queue {
        if earlier.id == own.id || unreserved.is_empty() {
            break;
        }
        let could_use = |key: &Key| key.collides_with_any(&earlier.keys);
        let is_blocked = blocked.iter().any(could_use);
        let counts = (is_blocked || unreserved.iter().any(could_use))
            && record.compete(earlier, own)
            && claim.ledger().is_some_and(|ledger| ledger.is_liveness_lock_held(earlier.id))
            && !earlier.process.is_stopped();
        if counts && is_blocked {
            blocked.retain(|key| !earlier.keys.contains(key));
            blocked.extend_from_slice(&earlier.keys);
        } else if counts {
            unreserved.retain(|key| !could_use(key));
            reserved.extend_from_slice(&earlier.keys);
        }
    }
    reserved
}

/// The stored record as a waiter last read it, so that the file is parsed again only when it has changed.
struct RecordCache {
    record: Record,
    version: Option<RecordVersion>,
    /// When this waiter last saw the record change.
    changed_at: Instant,
}

impl RecordCache {
    fn new() -> Self {
        Self { record: Record::default(), version: None, changed_at: Instant::now() }
    }

    fn refresh(&mut self, ledger: &Ledger) {
        let version = ledger.version();
        if version.is_none() || version != self.version {
            *self = Self { record: ledger.read_stored(), version, changed_at: Instant::now() };
        }
    }

    /// Returns how long the waiter at `position` sleeps, where 0 is the front of the queue.
    fn poll_interval(&self, position: usize) -> Duration {
        let first_waiter = (self.changed_at.elapsed() / 50).clamp(FIRST_WAITER_MIN_SLEEP, FIRST_WAITER_MAX_SLEEP);
        first_waiter.saturating_mul(position as u32 + 1).min(MAX_SLEEP)
    }
}
