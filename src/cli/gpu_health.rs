//! Finds the GPUs that do not work, and the NVLinks between GPUs. These facts rarely change while a node is up.
//!
//! `placement`, `visdev plan` and `visdev status` call [`GpuHealth::read`]. Whether a GPU has fallen off the PCI bus is
//! in sysfs, but MIG modes and NVLinks are known only to NVML, which can take more than a second to start. NVML's
//! answers are therefore cached for a minute in the ledger's directory. A thousand short programs that start within
//! that minute ask NVML only once.

use serde::{Deserialize, Serialize};

use super::ledger::{self, Ledger, Lock};
use super::warning::Warning;
use crate::backend::{may_support_mig, nvlinks};
use crate::files::{Reader, pci};
use crate::list::List;
use crate::model::{Device, DeviceInfo, Key, Location, Severity, Source, Vendor};
use crate::place::offer::Offer;
use crate::place::{DeviceStates, LinkWidth};
use crate::probe::{NvmlCard, NvmlQuestion, Probe};
use crate::text::{fnv1a, join, quoted};

const OFF_THE_BUS: &str = "it has fallen off the PCI bus";
const NO_MIG_INSTANCE: &str = "it is in MIG mode with no instance";

/// The name of the cache of NVML's answers in the ledger's directory.
const CACHE_FILE: &str = "nvml";

/// The broken GPUs and the NVLinks of a node.
#[derive(Clone, Default)]
pub struct GpuHealth {
    /// The GPUs that do not work. GPUs that a mask hides are included, because the runtime skips a broken GPU, which
    /// changes the numbers of the GPUs after it.
    pub unusable: Vec<UnusableGpu>,
    /// The NVLinks. Read only if some rank takes several GPUs and has a choice.
    links: Vec<LinkWidth>,
    /// The reason, if NVML was asked and failed.
    pub nvml_error: Option<String>,
}

#[derive(Clone)]
pub struct UnusableGpu {
    pub key: Key,
    /// Why the GPU does not work, as a clause that can follow "because".
    pub reason: &'static str,
}

impl GpuHealth {
    /// Reads the health of the GPUs of the list's vendor. NVML is asked only if a GPU could be in MIG mode with no
    /// instance, or if links could change what one of the `offers` gets.
    pub fn read(list: &List, offers: &[Offer]) -> Self {
        let gpus = unmasked_gpus(list);
        let mut reader = Reader::new(&list.files);
        let mut health = Self::default();
        for gpu in &gpus {
            if gpu.info.pci.is_some_and(|pci| pci::has_fallen_off(&mut reader, pci)) {
                health.unusable.push(UnusableGpu { key: Key::from_device(gpu), reason: OFF_THE_BUS });
            }
        }
        if list.vendor() != Some(Vendor::Nvidia) {
            return health;
        }

        // No file shows whether a card with no instance is in MIG mode. A list from CUDA itself already omits such
        // cards.
        let may_lack_instances = |gpu: &Device| {
            let has_instances = gpu.info.pci.is_some_and(|pci| list.node.has_parts(Vendor::Nvidia, pci));
            list.source() != Source::Runtime && !has_instances && gpu.name().is_none_or(may_support_mig)
        };
        let needs_links = offers.iter().any(Offer::needs_links);
        if !needs_links && !gpus.iter().any(may_lack_instances) {
            return health;
        }
        let cards = ask_nvml_cached(list, &gpus, needs_links).unwrap_or_else(|reason| {
            health.nvml_error = Some(reason);
            Vec::new()
        });
        for gpu in &gpus {
            if may_lack_instances(gpu) && cards.iter().any(|card| card.is_in_mig_mode && card.is_card_of(&gpu.info)) {
                health.unusable.push(UnusableGpu { key: Key::from_device(gpu), reason: NO_MIG_INSTANCE });
            }
        }
        if needs_links {
            let links = nvlinks(&cards, &Vec::from_iter(gpus.iter().map(|gpu| &gpu.info)));
            health.links = LinkWidth::among(&Vec::from_iter(&gpus), &links);
        }
        health
    }

    /// Returns the states that the devices would have if no program were running on the node.
    pub fn idle_states(&self) -> DeviceStates {
        let unusable = self.unusable.iter().map(|gpu| gpu.key.clone()).collect();
        DeviceStates { unusable, links: self.links.clone(), ..DeviceStates::default() }
    }

    /// Returns a warning for each unusable GPU that is in one of the `offers`, and one more if NVML has failed.
    pub fn warnings(&self, offers: &[Offer]) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for UnusableGpu { key, reason } in &self.unusable {
            if offers.iter().flat_map(Offer::offered_keys).any(|offered| offered.collides(key)) {
                warnings
                    .push(Warning::Unusable(format!("{} is skipped, because {reason}", quoted(key.as_public_str()))));
            }
        }
        if let Some(reason) = &self.nvml_error {
            warnings.push(Warning::ProbeFailed(format!("cannot read the GPUs' MIG modes and NVLinks: {reason}")));
        }
        warnings
    }
}

/// Returns every GPU of the list's vendor that this process may open, including those that the masks hide.
pub fn unmasked_gpus(list: &List) -> Vec<Device> {
    let gpus = list.vendor().map(|vendor| DeviceInfo::from_accessible_gpus(&list.node, vendor)).unwrap_or_default();
    gpus.into_iter().enumerate().map(|(ordinal, info)| Device::new(ordinal, info, Location::UNKNOWN)).collect()
}

/// One of NVML's answers. The cache file is a JSON array of these.
#[derive(Serialize, Deserialize)]
struct CachedAnswer {
    /// A hash of all that the answer depends on: the root directory, `LD_LIBRARY_PATH`, and the accessible GPUs.
    #[serde(rename = "view")]
    cache_key: u64,
    asked_at: u64,
    /// Whether NVML was asked for the links as well as for the MIG modes.
    has_links: bool,
    /// Each [`NvmlCard`] as a line of text, or why NVML failed. A failure is cached too, because it may have taken the
    /// probe's whole timeout.
    cards: Result<Vec<String>, String>,
}

/// Returns what NVML says about the `gpus`, from the cache if possible. The result is empty if NVML is not installed or
/// may not be asked. An error has the reason why NVML failed.
fn ask_nvml_cached(list: &List, gpus: &[Device], needs_links: bool) -> Result<Vec<NvmlCard>, String> {
    let question = if needs_links { NvmlQuestion::Links } else { NvmlQuestion::Modes };
    let ask_nvml = || match list.ask_nvml(question) {
        Ok(cards) => Ok(cards),
        Err((Severity::Info, _)) => Ok(Vec::new()),
        Err((_, reason)) => Err(reason),
    };
    // The cache is not used for a node file, under `--probe never`, or where there can be no ledger.
    let Some(root) = list.files.canonical_root() else { return ask_nvml() };
    if list.caller.probe == Probe::Never {
        return ask_nvml();
    }
    let Ok(ledger) = Ledger::create(ledger::new_id()) else { return ask_nvml() };

    let library_path = std::env::var_os("LD_LIBRARY_PATH");
    let gpu_names = join(gpus.iter().map(|gpu| &gpu.info), " ");
    let cache_key = fnv1a(format!("{} {library_path:?} {gpu_names}", root.display()).as_bytes());
    let read_recent_answers = || {
        let answers: Vec<CachedAnswer> = ledger.read_file(CACHE_FILE).unwrap_or_default();
        answers.into_iter().filter(|answer| ledger::is_recent(answer.asked_at))
    };
    let look_up = || {
        let answer =
            read_recent_answers().find(|answer| answer.cache_key == cache_key && (answer.has_links || !needs_links))?;
        Some(answer.cards.map(|lines| lines.iter().filter_map(|line| NvmlCard::parse(line)).collect()))
    };
    if let Some(cards) = look_up() {
        return cards;
    }
    // When many programs start together, one asks NVML while the others wait here, and then find its answer cached.
    let _guard = ledger.lock(Lock::Nvml, ledger::LOCK_TIMEOUT);
    if let Some(cards) = look_up() {
        return cards;
    }
    let cards = ask_nvml();
    let lines = cards.clone().map(|cards| cards.iter().map(NvmlCard::to_string).collect());
    let answer = CachedAnswer { cache_key, asked_at: ledger::unix_time(), has_links: needs_links, cards: lines };
    let mut answers: Vec<CachedAnswer> = read_recent_answers().filter(|old| old.cache_key != cache_key).collect();
    answers.push(answer);
    // If the answer cannot be stored, the next program asks NVML again.
    let _ = ledger.write_file(CACHE_FILE, &answers);
    cards
}
