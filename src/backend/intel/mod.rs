//! Intel's GPUs, as Level Zero shows them, and SYCL on top of it.

mod advice;
mod card;
mod mask;
mod normal;
mod predict;
mod probe;
mod products;
mod read;
mod search;
mod serial;
pub(crate) mod sycl;
mod variables;

use variables::{
    ENGINES, HIERARCHY, LOADER_OVERRIDES, MASK, MASKS, OLD_SYCL_FILTER, ORDER, ORDERS, PRELOAD_FILTER, SYCL_OVERRIDES,
    SYCL_SELECTOR,
};

use super::{Descriptor, Mask};
use crate::backend::{Backend, Context, Revision};
use crate::files::Reader;
use crate::mask::{MaskRequest, Spelling};
use crate::model::{Change, DeviceInfo, Env, Node, Note, Prediction, Result, Runtime, Stage, Vendor};
use crate::probe::{ProbeRequest, Probed, Reply};

const I915: &str = "i915";
const XE: &str = "xe";
const READERS: &[Runtime] = &[Runtime::LevelZero, Runtime::Sycl];

static DESCRIPTOR: Descriptor = Descriptor {
    vendor: Some(Vendor::Intel),
    runtimes: READERS,
    drivers: &[I915, XE],
    masks: &[Mask::new(MASK, READERS), Mask::new(MASKS[1], READERS), Mask::new(MASKS[0], READERS)],
    main_mask: Some(MASK),
    keeps_order: false,
    other_variables: &[
        HIERARCHY, SYCL_SELECTOR, ORDERS[0], ORDERS[1], ORDERS[2], ENGINES[0], ENGINES[1], ENGINES[2],
        LOADER_OVERRIDES[0], LOADER_OVERRIDES[1], OLD_SYCL_FILTER, PRELOAD_FILTER, SYCL_OVERRIDES[0],
        SYCL_OVERRIDES[1],
    ],
    code_loading_variables: &LOADER_OVERRIDES,
    spellings: &[
        Spelling { meant: MASK, head: "ZE", tails: &["AFFINITY_MASK", "AFFINITY", "VISIBLE_DEVICES"] },
        Spelling {
            meant: HIERARCHY,
            head: "ZE",
            tails: &["FLAT_DEVICE_HIERARCHY", "DEVICE_HIERARCHY", "FLAT_HIERARCHY"],
        },
        // The prefixes that work on Level Zero's other variables do not work on this one.
        Spelling { meant: HIERARCHY, head: "NEO", tails: &["ZE_FLAT_DEVICE_HIERARCHY", "L0_ZE_FLAT_DEVICE_HIERARCHY"] },
        Spelling { meant: ORDER, head: "ZE", tails: &["ENABLE_PCI_ID_DEVICE_ORDER"] },
    ],
    ..Descriptor::EMPTY
};

pub(super) struct Intel;

impl Backend for Intel {
    fn descriptor(&self) -> &'static Descriptor {
        &DESCRIPTOR
    }

    fn has_discrete_gpu(&self, node: &Node) -> bool {
        node.cards_of(Vendor::Intel).iter().any(|card| !products::is_integrated_address(card.pci))
    }

    fn read(&self, reader: &mut Reader, node: &mut Node, _: &Env) {
        read::read(reader, node);
    }

    fn predict(&self, node: &Node, runtime: Runtime, env: &Env) -> Prediction {
        let level_zero = predict::predict(node, env);
        if runtime == Runtime::Sycl { sycl::predict(level_zero, env) } else { level_zero }
    }

    fn crashing_variable(&self, env: &Env) -> Option<&'static str> {
        variables::crashing_variable(env)
    }

    fn check_modifiers(&self, context: Context) -> Vec<Note> {
        advice::bad_hierarchy(context).into_iter().chain(advice::bad_order(context.env)).collect()
    }

    fn advise(&self, context: Context, are_masks_sound: bool) -> Vec<Note> {
        let Context { runtime, node, env, .. } = context;
        let unfiltered = context.prediction.sycl_selector.is_some().then(|| predict::predict(node, env));
        let level_zero = unfiltered.as_ref().unwrap_or(context.prediction);
        let mut notes = sycl::notes(runtime, level_zero, env, are_masks_sound);
        notes.extend(advice::order_notes(Context { prediction: level_zero, ..context }, are_masks_sound));
        notes.extend(advice::skipped_cards(node));
        notes
    }

    fn set_mask(&self, _: Context, stage: &Stage, mask: Option<&str>) -> Change {
        match mask {
            Some(mask) => Change::default().with(stage.variable, mask),
            None => Change::default().without(MASKS),
        }
    }

    fn normal_form(&self, context: Context, wanted: &MaskRequest, cleared: Change) -> Result<Change> {
        normal::write(context, wanted, cleared)
    }

    fn tiles(&self, node: &Node, card: &DeviceInfo) -> Vec<DeviceInfo> {
        predict::tiles_of(node, card)
    }

    fn has_started(&self) -> bool {
        probe::has_started()
    }

    fn ask_started(&self, _: Context, changed: Option<&[String]>) -> Option<Probed> {
        probe::list_started(changed)
    }

    fn probe(&self, _: ProbeRequest) -> Probed {
        probe::list()
    }

    fn identify(&self, node: &Node, device: &mut DeviceInfo, _: Option<&DeviceInfo>) {
        probe::identify(node, device);
    }

    fn revise(&self, context: Context, reply: &Reply) -> Option<Revision> {
        if context.runtime == Runtime::Sycl { sycl::revise(context.node, context.env, reply) } else { None }
    }
}
