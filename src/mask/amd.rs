//! AMD's layers: accessible GPUs, then ROCr's mask, then the architectures it knows, then HIP's mask.
//! Each layer numbers from 0 whatever the one below it left.

use super::{granted_units, hip, rocr};
use crate::model::code::Code;
use crate::model::digits::decimal;
use crate::model::env::Env;
use crate::model::node::{Facts, Node, gfx_name};
use crate::model::note::Doubt;
use crate::model::prediction::Prediction;
use crate::model::text::{quoted, visible};
use crate::model::variables::{CUDA, GFX_OVERRIDE, HIP, HSA_TOPOLOGY, ROCR};
use crate::model::words::{Runtime, Vendor};

#[inline(never)]
pub(super) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let base = granted_units(node, Vendor::Amd);
    let (mut stages, mut doubts) = (Vec::new(), Vec::new());
    let mut shown: Vec<usize> = (0..base.len()).collect();

    if let Some(mask) = env.get(ROCR) {
        let stage = rocr::apply(&base, mask);
        if rocr::uses_binary(&stage) {
            let message = "ROCr reads a `0b` number as binary only when built against glibc 2.38 or later";
            doubts.push(Doubt::assumed(Code::VersionDependent, message).about(ROCR));
        }
        shown = stage.output();
        stages.push(stage);
    }

    let architectures = shown.iter().filter_map(|&at| match &node.gpus[base[at].host_number].facts {
        Facts::Amd(facts) => Some(facts.gfx),
        _ => None,
    });
    doubts.extend(override_doubt(env).filter(|_| !base.is_empty()).or_else(|| architecture_doubt(architectures, env)));

    // HIP obeys its own variable, failing that CUDA's, and never both.
    for variable in [HIP, CUDA].into_iter().filter(|_| runtime == Runtime::Hip) {
        let Some(mask) = env.get(variable) else { continue };
        let stage = hip::apply(&base, shown, variable, mask);
        if hip::uses_uuids(&stage) {
            let message = format!("HIP takes UUIDs only from ROCm 6.2 on; {ROCR} takes them in every version");
            doubts.push(Doubt::assumed(Code::VersionDependent, message).about(variable));
        }
        shown = stage.output();
        let in_force = stage.tokens.is_some();
        stages.push(stage);
        if in_force {
            break;
        }
    }
    let visible = shown.into_iter().map(|at| base[at].clone()).collect();
    Prediction { base, stages, visible, doubts, ..Prediction::default() }
}

pub(super) fn lethal_variable(env: &Env) -> Option<&'static str> {
    if env.get(ROCR).is_some_and(rocr::has_empty_entry) {
        return Some(ROCR);
    }
    env.get(GFX_OVERRIDE).and_then(gfx_version).is_some_and(|gfx| gfx < OLDEST_OVERRIDE).then_some(GFX_OVERRIDE)
}

/// ROCm 6.3.3 lists older architectures, but an override to 7.0.0 hides a newer GPU and one to 8.0.3 crashes HIP.
const OLDEST_OVERRIDE: u32 = 90000;

/// Whether both ROCm 6.3.3 and 7.2.4 list the architecture.
fn is_known(gfx: u32) -> bool {
    matches!(gfx,
        70000..=70002 | 80001..=80003 | 80005 | 80100 | 90000 | 90002 | 90004 | 90006 | 90008..=90010 | 90012
        | 90400..=90402 | 90500 | 100100..=100103 | 100300..=100306 | 110000..=110003 | 110500 | 110501 | 120000 | 120001)
}

fn gfx_version(text: &[u8]) -> Option<u32> {
    let fields: Vec<u8> = std::str::from_utf8(text).ok()?.split('.').map(decimal).collect::<Option<_>>()?;
    let &[major, minor @ 0..100, step @ 0..100] = &fields[..] else { return None };
    Some(u32::from(major) * 10000 + u32::from(minor) * 100 + u32::from(step))
}

fn override_doubt(env: &Env) -> Option<Doubt> {
    let is_plain = |value| gfx_version(value).is_some_and(|gfx| gfx >= OLDEST_OVERRIDE && is_known(gfx));
    let (name, value) = env.iter().find(|&(name, value)| match name.strip_prefix(GFX_OVERRIDE) {
        Some("") => !is_plain(value),
        Some(node) => node.starts_with('_'),
        None => name == HSA_TOPOLOGY,
    })?;
    let message = format!("{} is {}, and only ROCr knows which GPUs that leaves", visible(name), quoted(value));
    Some(Doubt::unknown(Code::DriverOverride, message).about(name))
}

/// A GPU that this build of ROCr does not know vanishes between the two masks, and no file says which those are.
fn architecture_doubt(architectures: impl Iterator<Item = u32>, env: &Env) -> Option<Doubt> {
    if env.has(GFX_OVERRIDE) {
        return None;
    }
    let mut doubt = None;
    for gfx in architectures.filter(|&gfx| !is_known(gfx)) {
        let name = gfx_name(gfx);
        if !matches!(gfx, 110502 | 110503) {
            let message = format!("ROCr drops a GPU whose architecture it does not know, and {name} may be one");
            return Some(Doubt::unknown(Code::UnknownProduct, message));
        }
        doubt = Some(Doubt::assumed(
            Code::VersionDependent,
            format!("ROCm 7.2 knows {name}, but HIP 6.3 drops such a GPU"),
        ));
    }
    doubt
}
