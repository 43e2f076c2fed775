//! SYCL, which applies `ONEAPI_DEVICE_SELECTOR` to the list that a vendor's runtime and its masks leave.
//!
//! Its own list here is that of its Level Zero back end. For the other vendors it is only a filter above theirs.

mod advice;
mod apply;
mod intent;
mod loader;
mod normal;
mod selector;
mod terms;

use loader::Loading;
pub(super) use normal::{refit_to_level_zero, write as normal_form};
use selector::{LEVEL_ZERO, Target};

pub(crate) use super::variables::SYCL_SELECTOR;
use super::variables::{ENGINES, OLD_SYCL_FILTER, SYCL_OVERRIDES};
use crate::backend::Revision;
use crate::model::{Change, Code, Doubt, Effect, Env, Interpretation, Node, Note, Prediction, Runtime, Stage};
use crate::probe::Reply;
use crate::text::quoted;

/// QUDA's build for SYCL copies the first of these that is set into its string, in place of reading a mask.
pub(crate) const QUDA_COPIES: [&str; 2] = [OLD_SYCL_FILTER, SYCL_SELECTOR];

/// From Level Zero's prediction to SYCL's.
pub(super) fn predict(mut prediction: Prediction, env: &Env) -> Prediction {
    prediction.visible = apply::offered(&prediction.visible, env);
    // A mask that Level Zero cannot parse makes it throw an exception, and SYCL catches that.
    for stage in &mut prediction.stages {
        for token in stage.tokens.iter_mut().flatten().filter(|token| token.interpretation == Interpretation::Invalid) {
            token.effect = Effect::HidesAll;
            let message = "SYCL survives this mask with Level Zero alone, but an OpenCL driver beside it may crash";
            prediction.doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(stage.variable));
        }
    }
    prediction.doubts.extend(doubts(&prediction, env).into_iter().map(|doubt| Doubt { survives_probe: true, ..doubt }));
    if let Some(value) = env.get(SYCL_SELECTOR) {
        let (visible, stage) = apply::apply(&prediction.visible, value, env);
        (prediction.visible, prediction.sycl_selector) = (visible, Some(stage));
    }
    prediction
}

/// SYCL has no C interface to ask, so the probe's answer is Level Zero's, and the selector is still to be applied.
pub(super) fn revise(node: &Node, env: &Env, reply: &Reply) -> Option<Revision> {
    let level_zero = Prediction { doubts: Vec::new(), ..super::predict::predict(node, env) };
    let is_caught =
        level_zero.stages.iter().flat_map(Stage::tokens).any(|token| token.interpretation == Interpretation::Invalid);
    let visible = match reply {
        Reply::Listed(listing) => listing.devices.clone(),
        _ if is_caught => Vec::new(),
        _ => return None,
    };
    Some(Revision { prediction: predict(Prediction { visible, ..level_zero }, env), note: None })
}

fn doubts(level_zero: &Prediction, env: &Env) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    let unpredictable = |(name, value): (&str, &[u8])| {
        let message = format!("{name} is {}, and only SYCL knows which devices that leaves", quoted(value));
        Doubt::unknown(Code::DRIVER_OVERRIDE, message).with_variable(name)
    };
    if !level_zero.visible.is_empty() {
        doubts.extend(env.first_of(&SYCL_OVERRIDES).map(unpredictable));
    }
    let Some(value) = env.get(SYCL_SELECTOR) else { return doubts };
    let by_version = |message| Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(SYCL_SELECTOR);
    match apply::select(&level_zero.visible, value, env) {
        Err(throw) if value[throw.span.clone()].eq_ignore_ascii_case(b"fpga") => {
            doubts.push(by_version("SYCL takes `fpga` for a type of device up to its version 2025.3"));
        }
        Err(_) => {}
        Ok(selection) => {
            // A device that is split into compute engines has parts that the kernel's files do not show.
            if selection.items.iter().any(|item| !item.parts.is_empty()) {
                doubts.extend(env.first_of(&ENGINES).map(unpredictable));
            }
            if !matches!(selection.loading, Loading::Loads) && level_zero.stages.iter().any(Stage::crashes) {
                doubts.push(by_version(
                    "the selector leaves Level Zero out, so only an OpenCL driver may crash on the mask",
                ));
            }
        }
    }
    doubts
}

/// `level_zero` is the prediction for Level Zero alone.
pub(super) fn notes(runtime: Runtime, level_zero: &Prediction, env: &Env, is_mask_sound: bool) -> Vec<Note> {
    let old_filter = if runtime == Runtime::Sycl { advice::old_filter_note(env) } else { None };
    // A layer that was given the wrong devices is not judged, unless it throws whatever it is given.
    let is_judged = is_mask_sound || env.get(SYCL_SELECTOR).is_some_and(|value| selector::parse(value).is_err());
    let mistake = if is_judged { advice::selector_note(runtime, level_zero, env) } else { None };
    old_filter.into_iter().chain(mistake).collect()
}

/// What the selector needs so as not to point past a list of CUDA's or HIP's that is narrowed.
pub(crate) fn refit_to_other(runtime: Runtime, env: &Env) -> Change {
    match backend_of(runtime) {
        Some(backend) if backend != LEVEL_ZERO => normal::refit_to_other(backend, env),
        _ => Change::default(),
    }
}

/// SYCL's name for the back end that lies on `runtime`.
fn backend_of(runtime: Runtime) -> Option<&'static str> {
    match runtime {
        Runtime::Auto | Runtime::Sycl => None,
        Runtime::LevelZero => Some(LEVEL_ZERO),
        Runtime::Rocr => Some("hip"),
        other => Some(other.as_str()),
    }
}

/// The remark that a SYCL program may see fewer devices than the list of `runtime` has.
pub(crate) fn filter_note(runtime: Runtime, env: &Env) -> Option<Note> {
    let (backend, value) = (backend_of(runtime)?, env.get(SYCL_SELECTOR)?);
    let items = match selector::parse(value) {
        // A warning says more.
        Err(_) if backend == LEVEL_ZERO => return None,
        parsed => parsed.unwrap_or_default(),
    };
    let own = || items.iter().filter(|item| item.is_for(backend) && item.device != Target::Cpu);
    let names_all = own().any(|item| !item.is_numbered() && item.parts.is_empty());
    let is_all_negative = !items.is_empty() && items.iter().all(|item| item.is_negative);
    if (names_all || is_all_negative) && !own().any(|item| item.is_negative) {
        return None;
    }
    let message = format!("{SYCL_SELECTOR} is {}, so a SYCL program filters this list further", quoted(value));
    Some(Note::info(Code::FILTERS_AGAIN, message).with_variable(SYCL_SELECTOR))
}
