//! `--wait`: first come, first served.
//!
//! A waiter takes only devices that no earlier waiter could use. So a program that waits for four GPUs is not passed by
//! later programs that want one, while a program that waits for GPU 7 alone does not hold up those that want GPU 0.
//!
//! There is no daemon to wake a waiter, and a user may have only 128 inotify instances, so waiters poll. The further
//! back a waiter stands, and the longer the queue has not moved, the less often it looks.

use std::io::{IsTerminal, stderr};
use std::slice::from_ref;
use std::time::{Duration, Instant};

use super::reservation::{Gpus, Planned, Situation};
use super::{Claimant, Placer, Wait};
use crate::cli::gpu_use::GpuUse;
use crate::cli::ledger::{Entry, Ledger, Record, Version, Waiter};
use crate::cli::print;
use crate::model::{Error, ErrorKind, Key, Result};
use crate::place::{Peers, Pick, place};
use crate::text::count_of;

/// The bounds of the first waiter's pause. The waiter at position N pauses N times as long.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// No waiter pauses for longer than this.
const LONGEST_PAUSE_AT_THE_BACK: Duration = Duration::from_secs(1);
/// How long a waiter trusts NVML's word that a GPU is busy.
const NVML_INTERVAL: Duration = Duration::from_secs(3);

pub(super) fn no_ledger(why: &str) -> Error {
    let message =
        format!("--wait needs the ledger, which cannot be used: {why}\nmake /dev/shm writable, or leave out --wait");
    Error::new(ErrorKind::Refused, message)
}

/// Says why the `--wait` of a rank with peers has not waited. Two such jobs could each hold half of the GPUs for ever.
pub(super) fn rank_cannot_wait(refusal: Error) -> Error {
    match refusal.to_string().split_once('\n') {
        Some((cause, _)) => {
            let advice = "only a process with no other local ranks can wait, so queue the job: visdev run --wait --gpus N -- LAUNCHER";
            Error::new(refusal.kind(), format!("{cause}\n{advice}"))
        }
        None => refusal,
    }
}

impl Placer<'_> {
    /// Waits in the queue for devices, and claims them.
    pub(super) fn wait(&mut self, wait: Wait) -> Result<Pick> {
        let (request, own, started) = (self.request, self.claimant.entry.clone(), Instant::now());
        // The process takes its place before it asks NVML, which can take seconds.
        let mut waiter = Waiter { entry: own.clone(), count: request.own_offer.count() };
        waiter.entry.keys = request.own_offer.offered_keys().cloned().collect();
        self.enqueue(&waiter);

        let mut gpus = self.read_gpus(from_ref(&request.own_offer), &[&own]);
        let usable = self.usable_devices(&gpus)?;
        if usable != waiter.entry.keys {
            waiter.entry.keys = usable;
            self.enqueue(&waiter);
        }

        let mut view = QueueView::new();
        let (mut nvml_asked, mut has_said) = (None, false);
        loop {
            self.claimant.reopen_if_removed();
            if let Some(why) = self.claimant.lacks_ledger() {
                return Err(no_ledger(why));
            }
            // A node file's GPUs are all free.
            let Some(ledger) = self.claimant.ledger() else { return self.place_alone() };
            view.refresh(ledger);
            let position = view.record.queue.iter().position(|other| other.entry.id == own.id);
            if position.is_none() {
                self.enqueue(&waiter);
            } else if self.has_a_chance(&view.record, &waiter) {
                if let Some(pick) = self.try_to_start(&mut gpus, &mut nvml_asked, &view.record, &waiter) {
                    return pick;
                }
            }

            if !std::mem::replace(&mut has_said, true) && stderr().is_terminal() {
                print::to_stderr("visdev: waiting for free GPUs; `visdev status` shows the queue\n");
            }
            let left = wait.timeout.map_or(Duration::MAX, |timeout| timeout.saturating_sub(started.elapsed()));
            if left.is_zero() || !(wait.pause)(view.pause(position.unwrap_or(0)).min(left)) {
                let (wanted, seconds) = (count_of(waiter.count, "GPU"), started.elapsed().as_secs_f64());
                let message = format!(
                    "gave up waiting for {wanted} after {seconds:.1} s\n`visdev status` shows who has them; a higher --wait-timeout waits longer"
                );
                return Err(Error::new(ErrorKind::Refused, message));
            }
        }
    }

    /// Joins the queue at its end, or updates the waiter where it stands.
    fn enqueue(&mut self, waiter: &Waiter) {
        self.claimant.update(true, &mut self.warnings, |record| {
            match record.queue.iter_mut().find(|other| other.entry.id == waiter.entry.id) {
                Some(known) => known.clone_from(waiter),
                None => record.queue.push(waiter.clone()),
            }
        });
    }

    /// The devices that this process could ever get. A request that an idle node could not meet is an error.
    fn usable_devices(&self, gpus: &Gpus) -> Result<Vec<Key>> {
        let (record, offer) = (self.claimant.read(), &self.request.own_offer);
        let mut idle = gpus.health.states();
        idle.enclosing_claim = record.scope_of(&self.claimant.entry).map(|claim| claim.keys.clone());
        idle.will_claim = true;
        let pick = place(self.request, Peers::Unknown, &idle)?.own_pick();
        Ok(match offer.is_pinned() {
            true => pick.devices().iter().map(Key::from_device).collect(),
            false => offer.offered_keys().filter(|key| idle.is_open(key)).cloned().collect(),
        })
    }

    /// Whether the earlier waiters leave this one enough devices. Most waiters get no further than this cheap check.
    fn has_a_chance(&self, record: &Record, waiter: &Waiter) -> bool {
        let promised = promised_to_earlier_waiters(self.claimant, record, waiter);
        let left = waiter.entry.keys.iter().filter(|key| !key.collides_with_any(&promised)).count();
        left >= waiter.count || self.request.own_offer.has_no_limit()
    }

    /// Claims the devices if they are free. `stored` is the record as this process last read it.
    fn try_to_start(
        &mut self,
        gpus: &mut Gpus,
        nvml_asked: &mut Option<(Instant, Vec<Key>)>,
        stored: &Record,
        waiter: &Waiter,
    ) -> Option<Result<Pick>> {
        let (ledger, own) = (self.claimant.ledger()?, self.claimant.entry.clone());
        let mut record = stored.clone();
        record.drop_ended_claims(|id| ledger.is_alive(id));
        let promised = promised_to_earlier_waiters(self.claimant, &record, waiter);
        let (request, accepts_busy) = (self.request, self.accepts_busy);
        let plan = |record: &Record, gpus: &Gpus| {
            let mut situation = Situation::new(record, &own, gpus, true);
            if !request.own_offer.has_no_limit() {
                situation.states.awaited.clone_from(&promised);
            }
            if !accepts_busy {
                situation.states.awaited.extend_from_slice(&situation.states.busy);
            }
            // Other programs of the queue may come to run beside this one, so it leaves their CPUs alone.
            let planned = Planned::of(place(request, Peers::Unknown, &situation.states).ok()?.own_pick(), &own);
            let has_doubts = situation.has_doubts(&planned.claims[0].keys);
            Some((planned, has_doubts))
        };

        // While the user's own claims are in the way, nothing else needs to be read.
        gpus.in_use = GpuUse::default();
        plan(&record, gpus)?;
        gpus.in_use = self.read_gpu_use(&[&own]);
        if plan(&record, gpus)?.1 && !gpus.in_use.are_hints_checked {
            // A GPU on which NVML has just shown a process still counts as busy, but one is taken only on NVML's fresh word.
            if let Some((_, busy)) = nvml_asked.as_ref().filter(|(when, _)| when.elapsed() < NVML_INTERVAL) {
                let still_hinted = busy.iter().filter(|key| key.collides_with_any(&gpus.in_use.hints));
                let in_use = GpuUse::with_processes_on(still_hinted);
                plan(&record, &Gpus { health: gpus.health.clone(), in_use })?;
            }
            self.check_hints(&mut gpus.in_use, &[&own]);
            *nvml_asked = Some((Instant::now(), gpus.in_use.uses.iter().map(|it| it.key.clone()).collect()));
            plan(&record, gpus)?;
        }
        // A GPU may have died during the wait. Its programs then fail at once, and it would drain the whole queue.
        gpus.health = self.read_health(from_ref(&request.own_offer));
        if let Err(impossible) = self.usable_devices(gpus) {
            return Some(Err(impossible));
        }
        let start = |record: &mut Record| {
            let (planned, has_doubts) = plan(record, gpus)?;
            (!has_doubts || gpus.in_use.are_hints_checked).then(|| planned.record_in(record))
        };
        let pick = self.claimant.update(true, &mut self.warnings, start)??;
        self.claimant.has_claim = self.claimant.will_claim();
        Some(self.claimant.lacks_ledger().map_or(Ok(pick), |why| Err(no_ledger(why))))
    }
}

/// The waiter's devices that an earlier waiter could use. A waiter that is stopped or has ended does not count.
/// Nor does one that may be waiting for this waiter's own parent to end, which would be a deadlock.
fn promised_to_earlier_waiters(claimant: &Claimant, record: &Record, waiter: &Waiter) -> Vec<Key> {
    let own: &Entry = &waiter.entry;
    let (mut promised, mut left): (Vec<Key>, Vec<Key>) = (Vec::new(), own.keys.clone());
    for earlier in record.queue.iter().map(|other| &other.entry).take_while(|other| other.id != own.id) {
        if left.is_empty() {
            break;
        }
        let is_in_the_way =
            left.iter().any(|key| key.collides_with_any(&earlier.keys)) && record.are_rivals(earlier, own);
        let awaits_parent = claimant.ancestors_devices.iter().any(|key| key.collides_with_any(&earlier.keys));
        let is_active =
            || claimant.ledger().is_some_and(|ledger| ledger.is_alive(earlier.id)) && !earlier.process.is_stopped();
        if is_in_the_way && !awaits_parent && is_active() {
            left.retain(|key| !key.collides_with_any(&earlier.keys));
            promised.extend_from_slice(&earlier.keys);
        }
    }
    promised
}

/// The record as a waiter last read it. It is read again only if it has changed.
struct QueueView {
    record: Record,
    version: Option<Version>,
    changed: Instant,
}

impl QueueView {
    fn new() -> Self {
        Self { record: Record::default(), version: None, changed: Instant::now() }
    }

    fn refresh(&mut self, ledger: &Ledger) {
        let version = ledger.version();
        if version.is_none() || version != self.version {
            *self = Self { record: ledger.read_stored(), version, changed: Instant::now() };
        }
    }

    fn pause(&self, position: usize) -> Duration {
        let of_first = (self.changed.elapsed() / 50).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        of_first.saturating_mul(position as u32 + 1).min(LONGEST_PAUSE_AT_THE_BACK)
    }
}
