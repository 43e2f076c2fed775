//! The facts about a node's GPUs that rarely change: which do not work, and how they are linked.

use super::{node_gpus, nvml};
use crate::backend::{may_support_mig, nvlinks};
use crate::files::{Reader, bus};
use crate::list::List;
use crate::model::{Device, Key, Source, Vendor};
use crate::place::offer::Offer;
use crate::place::{DeviceStates, LinkWidth};

const OFF_THE_BUS: &str = "it has fallen off the PCI bus";
const NO_INSTANCE: &str = "it is in MIG mode with no instance";

#[derive(Clone, Default)]
pub struct Health {
    /// Each GPU that does not work, with the cause. Those that a mask hides count too, since the runtime skips them and
    /// so numbers the later GPUs differently.
    pub unusable: Vec<(Key, &'static str)>,
    links: Vec<LinkWidth>,
    /// Why NVML has not answered, if it has failed.
    pub nvml_failure: Option<String>,
}

impl Health {
    /// Asks NVML only if its answer can change what the ranks with these `offers` get.
    pub fn read(list: &List, offers: &[Offer]) -> Self {
        let (gpus, mut reader, mut health) = (node_gpus(list), Reader::new(&list.files), Self::default());
        let has_fallen_off = |gpu: &&Device| gpu.info.pci.is_some_and(|pci| bus::has_fallen_off(&mut reader, pci));
        health.unusable.extend(gpus.iter().filter(has_fallen_off).map(|gpu| (Key::from_device(gpu), OFF_THE_BUS)));
        if list.vendor() != Some(Vendor::Nvidia) {
            return health;
        }

        // No file tells whether a card with no instance is in MIG mode. A list from CUDA itself lacks such cards already.
        let may_be_empty = |gpu: &&Device| {
            let has_instances = gpu.info.pci.is_some_and(|pci| list.node.has_parts(Vendor::Nvidia, pci));
            list.source() != Source::Runtime && !has_instances && gpu.name().is_none_or(may_support_mig)
        };
        let needs_links = offers.iter().any(Offer::chooses_a_set);
        if !needs_links && !gpus.iter().any(|gpu| may_be_empty(&gpu)) {
            return health;
        }
        let cards = nvml::cards(list, &gpus, needs_links).unwrap_or_else(|why| {
            health.nvml_failure = Some(why);
            Vec::new()
        });
        let is_in_mig_mode = |gpu: &&Device| cards.iter().any(|card| card.is_in_mig_mode && card.is_that_of(&gpu.info));
        health.unusable.extend(
            gpus.iter().filter(may_be_empty).filter(is_in_mig_mode).map(|gpu| (Key::from_device(gpu), NO_INSTANCE)),
        );
        if needs_links {
            let links = nvlinks(&cards, &Vec::from_iter(gpus.iter().map(|gpu| &gpu.info)));
            health.links = LinkWidth::among(&Vec::from_iter(&gpus), &links);
        }
        health
    }

    /// The states of an idle node.
    pub fn states(&self) -> DeviceStates {
        let unusable = self.unusable.iter().map(|(key, _)| key.clone()).collect();
        DeviceStates { unusable, links: self.links.clone(), ..DeviceStates::default() }
    }
}
