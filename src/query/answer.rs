//! Puts a list together: the prediction, the runtime's reply where one is needed, and the notes.

use once_cell::race::OnceBox;

use super::setup::Setup;
use crate::advice::{self, Situation};
use crate::kernel::files::Reader;
use crate::kernel::{self, Survey};
use crate::list::List;
use crate::machine::Machine;
use crate::mask;
use crate::model::code::Code;
use crate::model::device::{Device, Unit};
use crate::model::node::Node;
use crate::model::note::{Doubt, Note};
use crate::model::prediction::Prediction;
use crate::model::sort::Arrange;
use crate::model::text::counted;
use crate::model::words::{Certainty, Probe, Runtime, Severity, Source, Startup, Vendor};
use crate::probe::reply::{Listing, Reply};
use crate::probe::{self, Launch, Request, merge};

/// A list in the making.
struct Draft {
    runtime: Runtime,
    node: Node,
    prediction: Prediction,
    units: Vec<Unit>,
    source: Source,
    startup: Startup,
    notes: Vec<Note>,
    doubts: Vec<Doubt>,
}

/// The list, and the runtime's reply if there was one.
pub(super) fn list(setup: &Setup, reader: &mut Reader, survey: &Survey, runtime: Runtime) -> (List, Option<Reply>) {
    let mut draft = Draft::predict(setup, reader, survey, runtime);
    let wants_reply = match setup.probe {
        Probe::Always => true,
        Probe::Auto | Probe::InProcess => draft.certainty() == Certainty::Unknown,
        Probe::Never => setup.recorded.is_some_and(|node| !node.replies.is_empty()),
    };
    let mut reply = None;
    if wants_reply {
        let launch = setup.launch();
        if draft.runtime != Runtime::Auto {
            reply = draft.ask(setup, &launch);
        } else {
            // Not even the vendor is known, as under WSL: the first runtime that has a GPU is the one.
            let mut troubles = Vec::new();
            for vendor in Vendor::ALL {
                let mut tried = Draft::predict(setup, reader, survey, vendor.runtime());
                reply =
                    tried.ask(setup, &launch).filter(|_| tried.source == Source::Runtime && !tried.units.is_empty());
                if reply.is_some() {
                    (draft, troubles) = (tried, Vec::new());
                    break;
                }
                troubles.extend(tried.notes.into_iter().filter(|note| PROBE_TROUBLES.contains(&note.code)));
            }
            troubles.dedup();
            draft.notes.extend(troubles);
        }
    }
    (draft.finish(setup, reader), reply)
}

const PROBE_TROUBLES: [Code; 5] =
    [Code::NoHelper, Code::NoRuntime, Code::ProbeFailed, Code::ProbeUnsafe, Code::RuntimeFailed];

impl Draft {
    fn predict(setup: &Setup, reader: &mut Reader, survey: &Survey, runtime: Runtime) -> Self {
        let (runtime, node) = kernel::discover(reader, survey, runtime, &setup.env);
        let mut prediction = mask::predict(&node, runtime, &setup.env);
        let notes = advice::notes(Situation { node: &node, runtime, env: &setup.env, prediction: &prediction });
        let mut doubts = node.doubts.clone();
        doubts.append(&mut prediction.doubts);
        let startup = if prediction.fails { Startup::Fails } else { Startup::Ok };
        Self {
            runtime,
            units: prediction.visible.clone(),
            node,
            prediction,
            source: Source::Kernel,
            startup,
            notes,
            doubts,
        }
    }

    fn certainty(&self) -> Certainty {
        self.doubts.iter().fold(Certainty::Exact, |certainty, doubt| certainty.weakest(doubt.certainty))
    }

    #[cold]
    fn ask(&mut self, setup: &Setup, launch: &Launch) -> Option<Reply> {
        let has_mig = self.node.cards_of(Vendor::Nvidia).iter().any(|card| !card.parts.is_empty());
        let mig = self.runtime == Runtime::Cuda
            && (has_mig
                || !self.node.is_settled()
                || self.doubts.iter().any(|doubt| doubt.note.code == Code::MigEnabled));
        let request = Request { runtime: self.runtime, mig };
        let lethal = mask::lethal_variable(self.runtime, &setup.env);
        let reply = match (setup.probe, lethal) {
            (Probe::Never, _) => {
                Ok(setup.recorded?.replies.iter().find(|(runtime, _)| *runtime == self.runtime)?.1.clone())
            }
            (Probe::InProcess, Some(variable)) => {
                let message =
                    format!("{variable} can crash {}, so it is not started in this process", self.runtime.title());
                Err(Note::warning(Code::ProbeUnsafe, message).about(variable))
            }
            (Probe::InProcess, None) => Ok(probe::ask_here(request)),
            (Probe::Auto | Probe::Always, _) => probe::ask_child(request, launch),
        };
        let reply = reply.map_err(|note| self.notes.push(note)).ok()?;
        match &reply {
            Reply::Listed(listing) => self.accept(listing.clone()),
            Reply::Failed(why) | Reply::Crashed(why) => self.accept_failure(why, lethal),
            Reply::Absent(why) => {
                self.notes.push(Note::warning(
                    Code::NoRuntime,
                    format!("{} could not be asked: {why}", self.runtime.title()),
                ));
            }
        }
        Some(reply)
    }

    fn accept(&mut self, listing: Listing) {
        if listing.others > 0 {
            let message = format!(
                "OpenCL also has {} of another type, such as a CPU",
                counted(listing.others as usize, "device")
            );
            self.notes.push(Note::info(Code::OtherDevices, message));
        }
        let was_settled = self.certainty() != Certainty::Unknown;
        self.units = merge::place(&mut self.node, &self.prediction.visible, listing);
        let agrees = self.units.iter().map(Unit::identity).eq(self.prediction.visible.iter().map(Unit::identity));
        // HIP reports ROCr's failure to start as a plain "no device", so a predicted failure stands.
        if !self.units.is_empty() {
            self.startup = Startup::Ok;
        }
        // An unpredictable order is a mistake only if a mask's numbers picked other GPUs than nvidia-smi's.
        if agrees || self.prediction.stages.is_empty() {
            for note in self.notes.iter_mut().filter(|note| note.code == Code::OrderUnknown) {
                (note.severity, note.fix) = (Severity::Info, None);
            }
        }
        self.notes.retain(|note| note.code != Code::NoGpu || self.units.is_empty());
        let title = self.runtime.title();
        self.settle(if was_settled && !agrees {
            Note::warning(
                Code::Probed,
                format!("{title} itself gave this list, which is not the predicted one that other notes describe"),
            )
        } else {
            Note::info(Code::Probed, format!("{title} itself gave this list"))
        });
    }

    fn accept_failure(&mut self, why: &str, lethal: Option<&str>) {
        let message = format!("{} was asked, and did not start: {why}", self.runtime.title());
        (self.startup, self.units) = (Startup::Fails, Vec::new());
        if self.prediction.fails {
            return self.settle(Note::info(Code::Probed, message));
        }
        let note = Note::error(Code::RuntimeFailed, message);
        match lethal {
            Some(variable) => self.settle(note.about(variable)),
            // With no cause in sight, it may yet start in the program itself.
            None => {
                self.source = Source::Runtime;
                self.doubts.push(Doubt { certainty: Certainty::Unknown, note });
            }
        }
    }

    /// The runtime has spoken: assumptions are moot, and the reasons for asking become remarks.
    fn settle(&mut self, note: Note) {
        self.source = Source::Runtime;
        self.doubts.retain(|doubt| doubt.certainty == Certainty::Unknown);
        for doubt in &mut self.doubts {
            (doubt.certainty, doubt.note.severity) = (Certainty::Exact, Severity::Info);
        }
        self.notes.push(note);
    }

    fn finish(mut self, setup: &Setup, reader: &mut Reader) -> List {
        let machine = Machine::new(setup.files.clone(), std::mem::take(&mut self.node));
        let mut last_card = None;
        let device = |(ordinal, unit): (usize, Unit)| {
            let card = machine.card_of(&unit);
            let site = card.map(|card| machine.site_with(reader, card));
            if let Some(site) = site.filter(|_| std::mem::replace(&mut last_card, card) != card) {
                self.doubts.extend(site.doubts.iter().cloned());
            }
            Device::new(ordinal, unit, site)
        };
        let devices = std::mem::take(&mut self.units).into_iter().enumerate().map(device).collect();

        let certainty = self.certainty();
        // The advice has already given the note on an unknown order, with its fix.
        let doubts = self.doubts.into_iter().map(|doubt| doubt.note).filter(|note| note.code != Code::OrderUnknown);
        let mut notes: Vec<Note> = doubts.chain(self.notes).chain(setup.replay.clone()).collect();
        notes.arrange_by(|note| std::cmp::Reverse(note.severity));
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
            nic_filter: setup.nic_filter.map(str::to_owned),
            locality: OnceBox::new(),
        }
    }
}
