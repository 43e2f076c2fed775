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

use crate::backend::{Backend, Context, Mask};
use crate::mask::Spelling;
use crate::model::{Change, Note, Runtime, Vendor};

const I915: &str = "i915";
const XE: &str = "xe";
const READERS: &[Runtime] = &[Runtime::LevelZero, Runtime::Sycl];

pub(super) static BACKEND: Backend = Backend {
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

    read: |reader, node, _| read::read(reader, node),
    has_discrete_gpu: |node| node.cards_of(Vendor::Intel).iter().any(|card| !products::is_integrated_address(card.pci)),

    predict: |node, runtime, env| {
        let level_zero = predict::predict(node, env);
        if runtime == Runtime::Sycl { sycl::predict(level_zero, env) } else { level_zero }
    },
    crashing_variable: variables::crashing_variable,
    tiles: predict::tiles_of,

    check_other_variables: |context| {
        advice::bad_hierarchy(context).into_iter().chain(advice::bad_order(context.env)).collect()
    },
    advise,
    set_mask: |_, stage, mask| match mask {
        Some(mask) => Change::default().with(stage.variable, mask),
        None => Change::default().without(MASKS),
    },
    normal_form: normal::write,

    probe: |_| probe::list(),
    has_started: probe::has_started,
    ask_started: |_, changed| probe::list_started(changed),
    identify: |node, device, _| probe::identify(node, device),
    revise: |context, reply| {
        if context.runtime == Runtime::Sycl { sycl::revise(context.node, context.env, reply) } else { None }
    },
    ..Backend::DEFAULT
};

fn advise(context: Context, are_masks_valid: bool) -> Vec<Note> {
    let Context { runtime, node, env, .. } = context;
    let unfiltered = context.prediction.sycl_selector.is_some().then(|| predict::predict(node, env));
    let level_zero = unfiltered.as_ref().unwrap_or(context.prediction);
    let mut notes = sycl::notes(runtime, level_zero, env, are_masks_valid);
    notes.extend(advice::order_notes(Context { prediction: level_zero, ..context }, are_masks_valid));
    notes.extend(advice::skipped_cards(node));
    notes
}
