//! AMD's layers: the accessible GPUs, then ROCr's mask, then the architectures that it knows, then HIP's mask.
//! Each layer numbers from 0 whatever the one below it left.

use super::architecture::{Architecture, Support};
use super::{CUDA, GFX_OVERRIDE, HIP, NODE_GFX_OVERRIDE, ROCR, TOPOLOGY, hip, rocr};
use crate::model::{Code, DeviceInfo, Doubt, Env, Node, Prediction, Runtime, Vendor};
use crate::text::{escaped, quoted};

pub(super) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let base = DeviceInfo::accessible(node, Vendor::Amd);
    let (mut stages, mut doubts) = (Vec::new(), Vec::new());
    let mut shown: Vec<usize> = (0..base.len()).collect();

    if let Some(mask) = env.get(ROCR) {
        let stage = rocr::apply(&base, mask);
        if rocr::uses_binary(&stage) {
            let message = "ROCr reads a `0b` number as binary only when built against glibc 2.38 or later";
            doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(ROCR));
        }
        shown = stage.output();
        stages.push(stage);
    }

    if !base.is_empty() {
        let architectures = shown.iter().filter_map(|&at| Architecture::of(&node.gpus[base[at].host_number]));
        let doubt = override_doubt(env).or_else(|| old_card_doubt(node));
        doubts.extend(doubt.or_else(|| architecture_doubt(architectures, env)));
    }

    let mut prediction = Prediction { unmasked: base, stages, doubts, ..Prediction::default() };
    if runtime == Runtime::Hip {
        shown = apply_hip_masks(&mut prediction, shown, env);
    }
    prediction.visible = shown.into_iter().map(|at| prediction.unmasked[at].clone()).collect();
    prediction
}

/// Returns what HIP leaves of `shown`, as positions in the prediction's `base`, and records its stages and doubts.
pub(super) fn apply_hip_masks(prediction: &mut Prediction, mut shown: Vec<usize>, env: &Env) -> Vec<usize> {
    // HIP obeys its own variable, failing that CUDA's, and never both.
    for variable in [HIP, CUDA] {
        let Some(mask) = env.get(variable) else { continue };
        let stage = hip::apply(&prediction.unmasked, shown, variable, mask);
        if hip::uses_uuids(&stage) {
            let message = format!("HIP takes UUIDs only from ROCm 6.2 on; {ROCR} takes them in every version");
            prediction.doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(variable));
        }
        shown = stage.output();
        let is_in_force = stage.tokens.is_some();
        prediction.stages.push(stage);
        if is_in_force {
            break;
        }
    }
    shown
}

pub(super) fn crashing_variable(env: &Env) -> Option<&'static str> {
    if env.get(ROCR).is_some_and(rocr::has_empty_entry) {
        return Some(ROCR);
    }
    (Architecture::parse(env.get(GFX_OVERRIDE)?)? < Architecture::OLDEST_SAFE).then_some(GFX_OVERRIDE)
}

/// An override to a known architecture brings every GPU back. Any other can hide some or all.
fn override_doubt(env: &Env) -> Option<Doubt> {
    let is_safe = |to: Architecture| to.support() != Support::Untried;
    let (name, value) = env.iter().find(|&(name, value)| {
        if name == GFX_OVERRIDE {
            !Architecture::parse(value).is_some_and(is_safe)
        } else {
            name == TOPOLOGY || name.starts_with(NODE_GFX_OVERRIDE)
        }
    })?;
    let message = format!("{} is {}, and only ROCr knows which GPUs that leaves", escaped(name), quoted(value));
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message).with_variable(name))
}

/// A GPU that this build of ROCr does not know vanishes between the two masks, and no file says which those are.
fn architecture_doubt(architectures: impl Iterator<Item = Architecture>, env: &Env) -> Option<Doubt> {
    let overridden = env.get(GFX_OVERRIDE).and_then(Architecture::parse);
    let mut doubt = None;
    for architecture in architectures.map(|own| overridden.unwrap_or(own)) {
        match architecture.support() {
            Support::Everywhere => {}
            Support::Only { kept_by, dropped_by } => {
                let message = format!("ROCm {kept_by} knows {architecture}, but ROCm {dropped_by} drops such a GPU");
                doubt = Some(Doubt::assumed(Code::VERSION_DEPENDENT, message));
            }
            Support::Untried => {
                let message =
                    format!("ROCr drops a GPU whose architecture it does not know, and {architecture} may be one");
                return Some(Doubt::unknown(Code::UNKNOWN_PRODUCT, message));
            }
        }
    }
    doubt
}

/// ROCm 7.2 fails to start for every GPU if one that is accessible is too old, even one that the mask leaves out.
fn old_card_doubt(node: &Node) -> Option<Doubt> {
    let mut granted = node.gpus.iter().filter(|gpu| gpu.is_granted()).filter_map(Architecture::of);
    let old = granted.find(|&architecture| architecture < Architecture::OLDEST_SAFE)?;
    let message = format!("a GPU of {old} may keep a recent ROCr from starting at all, whatever the masks are");
    Some(Doubt::unknown(Code::UNKNOWN_PRODUCT, message))
}
