//! What shared code asks of a vendor. Each folder under `vendor` gives the answers for one.

use crate::files::{Reader, Tree};
use crate::grammar::Wanted;
use crate::model::{
    Aliases, Card, Change, Doubt, Env, Node, Note, PciAddress, Prediction, Result, Runtime, Spares, Stage, Unit,
    Variables, Vendor,
};
use crate::probe::{Probed, Request};

/// A back end holds no state: what it reads goes into the [`Node`], and all but `detect`, `read` and `probe` is pure.
/// A method's default suits a vendor that has no such peculiarity.
pub(crate) trait Backend: Sync {
    /// `None` for a back end that has no cards of its own.
    fn vendor(&self) -> Option<Vendor>;

    /// `auto` chooses the first.
    fn runtimes(&self) -> &'static [Runtime];

    fn variables(&self) -> &'static Variables {
        &Variables::NONE
    }

    // Detecting cards. This is asked of every back end at every open, so it must cost next to nothing.

    /// The kernel drivers whose folders in /sys/bus/pci/drivers list its cards.
    fn drivers(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether other files show the vendor, when `clue` is all that the drivers' folders gave.
    fn detect(&self, _reader: &mut Reader, _clue: Clue) -> bool {
        false
    }

    /// The program with which its libraries load their kernel module, so that a card with no driver may yet work.
    fn module_loader(&self) -> Option<&'static str> {
        None
    }

    /// Whether one of its `cards` may be a discrete GPU, for all that their addresses tell.
    fn may_have_discrete_gpu(&self, _cards: &[Card]) -> bool {
        true
    }

    // Reading the kernel's files.

    /// Fills in `node.gpus`. Whatever the files leave open is a [`Doubt`], never a guess.
    fn read(&self, reader: &mut Reader, node: &mut Node, env: &Env);

    /// Whether a GPU that `read` found is a discrete one, which `auto` prefers.
    fn has_discrete_gpu(&self, node: &Node) -> bool {
        self.may_have_discrete_gpu(&node.cards)
    }

    /// Whether its card at `pci` is the graphics of a desktop or laptop processor.
    fn is_integrated(&self, _node: &Node, _pci: PciAddress) -> bool {
        false
    }

    /// The warning that so many ranks are too many for one card of this model.
    fn crowding_note(&self, _model: &str, _ranks: usize) -> Option<Note> {
        None
    }

    /// The file in a card's PCI folder that holds its product name.
    fn name_file(&self) -> Option<&'static str> {
        None
    }

    /// Where its software puts the topology file of a virtual machine.
    fn topology_file(&self) -> Option<&'static str> {
        None
    }

    /// The files of an invented node, for `--node example:VENDOR`.
    fn example(&self) -> Option<Tree> {
        None
    }

    // Predicting.

    /// Applies the masks as `runtime` does, quirks included, and records what becomes of each token.
    fn predict(&self, node: &Node, runtime: Runtime, env: &Env) -> Prediction;

    /// The variable that can kill the runtime at start-up on some node, for when this node's GPUs are not known.
    fn lethal_variable(&self, _env: &Env) -> Option<&'static str> {
        None
    }

    /// A line for `explain` on a mode that decides what the numbers in a mask count.
    fn describe_numbering(&self, _situation: Situation) -> Option<String> {
        None
    }

    // Advising. The notes on a mask's own mistakes follow from the prediction, and need nothing here.
    // A fix is a single step: shared code takes steps until no warning is left.

    /// Warnings about its modifiers' values. These are mended before any mask is.
    fn check_modifiers(&self, _situation: Situation) -> Vec<Note> {
        Vec::new()
    }

    /// Its other notes, which are mended last. `are_masks_sound` says that no mask has been blamed.
    fn advise(&self, _situation: Situation, _are_masks_sound: bool) -> Vec<Note> {
        Vec::new()
    }

    /// The variable to write when the mask of `stage` is mended.
    fn variable_to_mend(&self, _situation: Situation, stage: &Stage) -> &'static str {
        stage.variable
    }

    /// The change after which the layer of `stage` hides nothing.
    fn remove_layer(&self, _situation: Situation, stage: &Stage) -> Change {
        Change::default().without([stage.variable])
    }

    /// A note if some layer of this vendor's filters the list of `runtime` again. Every back end is asked.
    fn filter_above(&self, _runtime: Runtime, _env: &Env) -> Option<Note> {
        None
    }

    /// What that layer needs so as not to point past a list of `runtime` that is narrowed. Every back end is asked.
    fn refit_above(&self, _runtime: Runtime, _env: &Env) -> Change {
        Change::default()
    }

    /// The variables of which QUDA's build for `runtime` copies the first that is set, in place of reading a mask.
    fn quda_verbatim(&self, _runtime: Runtime) -> &'static [&'static str] {
        &[]
    }

    /// What frameworks put before a device's number, in lower case. People copy these into masks.
    /// One that ends with a colon may stand before any entry, and another only before a number.
    fn framework_prefixes(&self) -> &'static [&'static str] {
        &[]
    }

    /// The other names under which its tools and runtimes show one of its units.
    fn aliases(&self, _unit: &Unit) -> Aliases {
        Aliases::default()
    }

    // The normal form.

    /// Adds the mask for `wanted` to `cleared`, which unsets the masks that are set, and pins what its numbers mean.
    fn normal_form(&self, situation: Situation, wanted: &Wanted, cleared: Change) -> Result<Change>;

    /// Whether a mask sets the order of the devices.
    fn keeps_order(&self) -> bool {
        true
    }

    /// The runtimes whose mask `normal_form` can be asked to write, where it has more than one layer.
    fn layers(&self) -> &'static [Runtime] {
        &[]
    }

    /// The parts of a visible card that a mask could give to different ranks, each as the runtime would then show it.
    fn parts(&self, _node: &Node, _card: &Unit) -> Vec<Unit> {
        Vec::new()
    }

    // Probing.

    /// A word for `probe`, which may run in a child that has not read the node.
    fn probe_hint(&self, _node: &Node, _doubts: &[Doubt]) -> Option<&'static str> {
        None
    }

    /// Loads and starts the real runtime in this process, and lists its devices.
    fn probe(&self, request: Request) -> Probed;

    /// The start of the note on a probed list.
    fn describe_probe(&self, runtime: Runtime) -> String {
        format!("{} itself gave this list", runtime.title())
    }

    /// Gives a unit that a runtime reported the address and the part that the kernel's files know it by.
    /// `guess` is the predicted unit, and is given only where the runtime's addresses do not tell parts apart.
    fn identify(&self, _node: &Node, _unit: &mut Unit, _guess: Option<&Unit>) {}

    /// As `identify`, once the parts of all the reported units are in `node`.
    fn identify_by_siblings(&self, _node: &Node, _unit: &mut Unit) {}

    /// The prediction told again in the light of the runtime's answer, if that says more than the files did.
    fn revise(&self, _situation: Situation, _answer: Answer) -> Option<Revision> {
        None
    }

    /// Those of the `unused` devices in a reply that the masks allow, if the runtime shows just one at a time.
    fn spares(&self, _situation: Situation, _answer: Answer, _unused: &[Unit]) -> Option<Spares> {
        None
    }
}

/// What a probe found.
#[derive(Clone, Copy)]
pub(crate) enum Answer<'a> {
    /// The identified devices, and the runtime's version if it gave one.
    Shown {
        units: &'a [Unit],
        version: Option<u32>,
    },
    Failed(&'a str),
}

pub(crate) struct Revision {
    /// Its devices are the list's, and its doubts are those that no probe settles.
    pub prediction: Prediction,
    /// These take the place of any note that called a device unknown.
    pub notes: Vec<Note>,
}

/// What the folders in /sys/bus/pci/drivers gave in place of a card.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clue {
    /// The driver has a folder, which lists no card.
    IdleDriver,
    /// The driver has no folder.
    NoDriver,
    /// No vendor has been found, and the answer will be "no GPU" unless this last look finds one.
    NoVendor,
}

/// A prediction, with all that it was made from.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    /// The back end of `runtime`.
    pub backend: &'static dyn Backend,
    /// Every back end, since another vendor's GPUs may be on the node too.
    pub backends: &'static [&'static dyn Backend],
    pub runtime: Runtime,
    pub node: &'a Node,
    pub env: &'a Env,
    pub prediction: &'a Prediction,
}

impl Situation<'_> {
    /// The first vendor other than the runtime's that has GPUs here and reads `mask`.
    pub(crate) fn other_reader(&self, mask: &str) -> Option<Vendor> {
        let readers = self.backends.iter().filter(|backend| backend.variables().mask(mask).is_some());
        let mut vendors = readers.filter_map(|backend| backend.vendor());
        vendors.find(|&vendor| Some(vendor) != self.backend.vendor() && self.node.vendors.contains(&vendor))
    }
}
