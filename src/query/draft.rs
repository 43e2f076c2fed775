//! A list in the making: the prediction, then what the runtime's reply changes, then the finished list.

use std::cmp::Reverse;

use once_cell::race::OnceBox;

use super::discover::discover;
use super::merge;
use super::setup::Setup;
use super::survey::Survey;
use crate::backend::{Answer, Revision};
use crate::files::Reader;
use crate::list::List;
use crate::list::machine::Machine;
use crate::model::{
    Certainty, Code, Device, Doubt, Env, Node, Note, Prediction, Runtime, Severity, Source, Spares, Startup, Unit,
};
use crate::probe::{Listing, Probe, Reply};
use crate::text::counted;
use crate::{advice, vendor};

pub(super) struct Draft {
    pub runtime: Runtime,
    pub node: Node,
    pub notes: Vec<Note>,
    pub doubts: Vec<Doubt>,
    prediction: Prediction,
    units: Vec<Unit>,
    spares: Option<Spares>,
    source: Source,
    startup: Startup,
}

impl Draft {
    pub(super) fn predict(reader: &mut Reader, survey: &Survey, runtime: Runtime, env: &Env) -> Self {
        let (runtime, node) = discover(reader, survey, runtime, env);
        let mut prediction = vendor::predict(&node, runtime, env);
        let notes = advice::notes(vendor::situation(&node, runtime, env, &prediction));
        let mut doubts = node.doubts.clone();
        doubts.append(&mut prediction.doubts);
        let startup = if prediction.fails(&node) { Startup::Fails } else { Startup::Ok };
        let units = prediction.visible.clone();
        Self { runtime, node, notes, doubts, prediction, units, spares: None, source: Source::Kernel, startup }
    }

    pub(super) fn certainty(&self) -> Certainty {
        self.doubts.iter().map(|doubt| doubt.certainty).fold(Certainty::Exact, Certainty::weakest)
    }

    pub(super) fn has_gpu_from_runtime(&self) -> bool {
        self.source == Source::Runtime && !self.units.is_empty()
    }

    pub(super) fn accept(&mut self, reply: &Reply, env: &Env) {
        match reply {
            Reply::Listed(listing) => self.accept_listing(listing.clone(), env),
            Reply::Failed(why) | Reply::Crashed(why) => self.accept_failure(why, env),
            Reply::Absent(why) => {
                let message = format!("{} could not be asked: {why}", self.runtime.title());
                self.notes.push(Note::warning(Code::NO_RUNTIME, message));
            }
        }
    }

    fn accept_listing(&mut self, mut listing: Listing, env: &Env) {
        let title = self.runtime.title();
        // A runtime says "no device" of many a failure, such as a lack of descriptors.
        if listing.units.is_empty() && !self.units.is_empty() {
            let predicted = counted(self.units.len(), "GPU");
            let message = format!("{title} was asked and found no GPU, though the kernel's files suggest {predicted}");
            (self.source, self.units) = (Source::Runtime, Vec::new());
            return self.doubts.push(Doubt::unknown(Code::RUNTIME_FAILED, message));
        }
        if listing.others > 0 {
            let others = counted(listing.others as usize, "device");
            let message = format!("{title} also has {others} of another type, such as a CPU");
            self.notes.push(Note::info(Code::OTHER_DEVICES, message));
        }
        let (was_settled, version) = (self.certainty() != Certainty::Unknown, listing.version);
        let predicted = std::mem::take(&mut self.units);
        let unused = std::mem::take(&mut listing.unused);
        let units = merge::identify(&mut self.node, &predicted, listing);
        let answer = Answer::Shown { units: &units, version };
        let situation = vendor::situation(&self.node, self.runtime, env, &self.prediction);
        self.spares = situation.backend.spares(situation, answer, &unused);
        // A runtime can report the failure of the layer below it as a plain "no device". So only a device disproves a
        // predicted failure.
        if !units.is_empty() {
            self.startup = Startup::Ok;
            self.notes.retain(|note| note.code != Code::NO_GPU);
        }
        self.units = if self.revise(answer, env) { self.prediction.visible.clone() } else { units };
        let agrees = Unit::are_same(&self.units, &predicted);
        // An unpredictable order is a mistake only if a mask's numbers picked other GPUs than the smi tool's.
        if agrees || self.prediction.stages.is_empty() {
            for note in self.notes.iter_mut().filter(|note| note.code == Code::ORDER_UNKNOWN) {
                (note.severity, note.fix) = (Severity::Info, None);
            }
        }
        let witness = vendor::of_runtime(self.runtime).describe_probe(self.runtime);
        self.settle(if was_settled && !agrees {
            Note::warning(Code::PROBED, format!("{witness}, which is not the predicted one that other notes describe"))
        } else {
            Note::info(Code::PROBED, witness)
        });
    }

    fn accept_failure(&mut self, why: &str, env: &Env) {
        let message = format!("{} was asked, and did not start: {why}", self.runtime.title());
        self.units.clear();
        if self.revise(Answer::Failed(why), env) || self.prediction.fails(&self.node) {
            return self.settle(Note::info(Code::PROBED, message));
        }
        self.startup = Startup::Fails;
        let note = Note::error(Code::RUNTIME_FAILED, message);
        match vendor::of_runtime(self.runtime).lethal_variable(env) {
            Some(variable) => self.settle(note.about(variable)),
            // With no cause in sight, it may yet start in the program itself.
            None => {
                self.source = Source::Runtime;
                self.doubts.push(Doubt { certainty: Certainty::Unknown, note });
            }
        }
    }

    /// Lets the back end tell the prediction again. False if it has nothing to add.
    fn revise(&mut self, answer: Answer, env: &Env) -> bool {
        let situation = vendor::situation(&self.node, self.runtime, env, &self.prediction);
        let Some(Revision { prediction, notes }) = situation.backend.revise(situation, answer) else { return false };
        if prediction.fails(&self.node) {
            self.startup = Startup::Fails;
        }
        self.prediction = prediction;
        self.notes.retain(|note| note.code != Code::UNKNOWN_DEVICE);
        self.notes.extend(notes);
        true
    }

    /// The runtime has spoken: assumptions are moot, and the reasons for asking become remarks.
    fn settle(&mut self, note: Note) {
        self.source = Source::Runtime;
        self.doubts.retain(|doubt| doubt.certainty == Certainty::Unknown);
        for doubt in &mut self.doubts {
            (doubt.certainty, doubt.note.severity) = (Certainty::Exact, Severity::Info);
        }
        for lasting in std::mem::take(&mut self.prediction.doubts) {
            self.doubts.retain(|doubt| doubt.note.message != lasting.note.message);
            self.doubts.push(lasting);
        }
        if self.node.had_mishap {
            let message = "a system error hid some of the kernel's files, so the indices and parts are assumed";
            self.doubts.push(Doubt::assumed(Code::BAD_KERNEL_FILE, message));
        }
        self.notes.push(note);
    }

    pub(super) fn finish(mut self, setup: &Setup, reader: &mut Reader) -> List {
        let machine = Machine::new(setup.files.clone(), std::mem::take(&mut self.node));
        let devices = self.take_devices(&machine, reader);
        reader.doubt_mishaps(&mut self.doubts);
        let certainty = self.certainty();
        // The advice has already given the note on an unknown order, with its fix.
        let doubts = self.doubts.into_iter().map(|doubt| doubt.note).filter(|note| note.code != Code::ORDER_UNKNOWN);
        let mut notes: Vec<Note> = doubts.chain(self.notes).chain(setup.replay.clone()).collect();
        notes.sort_by_key(|note| Reverse(note.severity));
        let is_replayed = setup.replay.is_some() && (self.source == Source::Kernel || setup.probe == Probe::Never);
        List {
            runtime: self.runtime,
            source: if is_replayed { Source::File } else { self.source },
            certainty,
            startup: self.startup,
            devices,
            notes,
            machine,
            env: setup.env.clone(),
            prediction: self.prediction,
            spares: self.spares,
            layer: setup.layer,
            nic_filter: setup.nic_filter.map(str::to_owned),
            topology: OnceBox::new(),
            locality: OnceBox::new(),
        }
    }

    /// Reads where each unit's card sits.
    fn take_devices(&mut self, machine: &Machine, reader: &mut Reader) -> Vec<Device> {
        let mut devices = Vec::with_capacity(self.units.len());
        let mut last_card = None;
        for (ordinal, unit) in std::mem::take(&mut self.units).into_iter().enumerate() {
            let card = unit.card(&machine.node);
            let site = card.map(|card| machine.site(reader, card));
            // The parts of a card follow each other as a rule, and need its doubts only once.
            if card != last_card {
                if let Some(site) = site {
                    self.doubts.extend_from_slice(&site.doubts);
                }
            }
            last_card = card;
            devices.push(Device::new(ordinal, unit, site));
        }
        devices
    }
}
