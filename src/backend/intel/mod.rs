//! The back end for Intel's GPUs. It predicts two runtimes: Level Zero, and SYCL, which runs on top of Level Zero.
//!
//! Level Zero consists of a loader library and a driver library. Intel's driver library is called compute-runtime, or
//! NEO. In this directory, "the driver" means that library, and "the kernel driver" means i915 or xe.
//!
//! A Data Center GPU Max card can have two tiles, which are nearly independent GPUs at one PCI address. The *hierarchy*
//! (`ZE_FLAT_DEVICE_HIERARCHY`) decides whether Level Zero shows such a card as one device or as one device per tile.
//!
//! This file fills in the [`Backend`] table. Start reading at `predict.rs`.
//!
//! - `read.rs` finds the cards in the kernel's files, and `products.rs` says which product each card is.
//! - `variables.rs` parses the mask, `ZE_AFFINITY_MASK`, and Level Zero's other variables.
//! - `predict.rs` computes Level Zero's list, and `sycl/` applies SYCL's selector to that list.
//! - `advice.rs` has the notes that only Level Zero needs, and writes the normal form of the mask.
//! - `probe.rs` asks the real Level Zero.

mod advice;
mod predict;
mod probe;
mod products;
mod read;
pub(crate) mod sycl;
mod variables;

use products::KERNEL_DRIVERS;
use variables::{
    ENGINES, HIERARCHY, LOADER_OVERRIDES, MASK, MASKS, OLD_SYCL_FILTER, ORDER, ORDERS, PRELOAD_FILTER, SYCL_OVERRIDES,
    SYCL_SELECTOR,
};

use crate::backend::{Backend, Mask};
use crate::mask::Spelling;
use crate::model::{Change, Runtime, Vendor};

const RUNTIMES: &[Runtime] = &[Runtime::LevelZero, Runtime::Sycl];

pub(super) static BACKEND: Backend = Backend {
    vendor: Some(Vendor::Intel),
    runtimes: RUNTIMES,
    drivers: &KERNEL_DRIVERS,
    masks: &[Mask::new(MASK, RUNTIMES), Mask::new(MASKS[1], RUNTIMES), Mask::new(MASKS[0], RUNTIMES)],
    main_mask: Some(MASK),
    keeps_order: false,
    other_variables: &[
        HIERARCHY, SYCL_SELECTOR, ORDERS[0], ORDERS[1], ORDERS[2], ENGINES[0], ENGINES[1], ENGINES[2],
        LOADER_OVERRIDES[0], LOADER_OVERRIDES[1], OLD_SYCL_FILTER, PRELOAD_FILTER, SYCL_OVERRIDES[0],
        SYCL_OVERRIDES[1],
    ],
    code_loading_variables: &LOADER_OVERRIDES,
    spellings: &[
        Spelling { correct_name: MASK, first_word: "ZE", endings: &["AFFINITY_MASK", "AFFINITY", "VISIBLE_DEVICES"] },
        Spelling {
            correct_name: HIERARCHY,
            first_word: "ZE",
            endings: &["FLAT_DEVICE_HIERARCHY", "DEVICE_HIERARCHY", "FLAT_HIERARCHY"],
        },
        // The prefixes NEO_ and NEO_L0_ work on Level Zero's other variables, but not on the hierarchy.
        Spelling {
            correct_name: HIERARCHY,
            first_word: "NEO",
            endings: &["ZE_FLAT_DEVICE_HIERARCHY", "L0_ZE_FLAT_DEVICE_HIERARCHY"],
        },
        Spelling { correct_name: ORDER, first_word: "ZE", endings: &["ENABLE_PCI_ID_DEVICE_ORDER"] },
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
        advice::bad_hierarchy_note(context).into_iter().chain(advice::bad_order_note(context.env)).collect()
    },
    advise: advice::notes,
    set_mask: |_, stage, mask| match mask {
        Some(mask) => Change::default().with_set(stage.variable, mask),
        // Unsetting only the stage's variable would let the next of the three names take effect.
        None => Change::default().with_unset(MASKS),
    },
    normal_form: advice::normal_form,

    probe: |_| probe::list(),
    has_started: probe::has_started,
    ask_started: |_, changed| probe::list_started(changed),
    identify: |node, device, _| probe::restore_pci_domain(node, device),
    revise: |context, reply| {
        if context.runtime == Runtime::Sycl { sycl::revise(context.node, context.env, reply) } else { None }
    },
    ..Backend::DEFAULT
};
