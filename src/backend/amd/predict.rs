//! Predicts ROCr's and HIP's lists of devices from the node and the environment. The functions here read no file.
//!
//! Start with [`predict`], which applies ROCr's mask and then HIP's. The two runtimes have separate parsers, and this
//! module copies the quirks of each. With four GPUs:
//!
//! | Value | ROCr shows | HIP shows | Rule |
//! |---|---|---|---|
//! | `2,0` | 2, 0 | 2, 0 | the order of the entries is kept |
//! | `0,7,1` | 0 | 0 | an entry that names no GPU ends the list |
//! | `0,0,1` | 0 | 0, 1 | a repeat ends ROCr's list, but HIP skips the repeat |
//! | `0, 1` | 0, 1 | 0 | only ROCr trims white space |
//! | `0x2` | 2 | nothing | only ROCr reads hexadecimal and octal numbers |
//! | `"1"` | nothing | 1 | only HIP removes quotes |
//! | `0,,1` | fails to start | 0 | an empty entry makes ROCr throw an exception |
//!
//! The prediction also gets *doubts*, which are the reasons why it may be wrong. `Doubt::assumed` marks a prediction
//! that is very likely right, and `Doubt::unknown` makes the query probe the real runtime.

use std::ops::{Range, RangeInclusive};

use super::architecture::{Architecture, Support};
use super::names::{CUDA_MASK, GFX_OVERRIDE, GFX_OVERRIDE_PREFIX, HIP_MASK, ROCR_MASK, TOPOLOGY_OVERRIDE};
use crate::mask::{
    Base, Number, detect_repeat, interpret_number, interpret_uuid, is_space, scan, split_spans, uuid_texts,
};
use crate::model::{
    Code, DeviceInfo, Doubt, Effect, Env, Grammar, Interpretation, MaskTarget, Node, Prediction, Runtime, Stage,
    TakesUuids, TargetSet, Token, Vendor,
};
use crate::text::{escaped, quoted};

/// Predicts the devices that `runtime`, which is ROCr or HIP, shows on `node` under `env`.
///
/// The prediction never drops a GPU for its architecture. If ROCr may drop one, the prediction has a doubt instead.
pub(super) fn predict(node: &Node, runtime: Runtime, env: &Env) -> Prediction {
    let mut prediction =
        Prediction { unmasked: DeviceInfo::from_accessible_gpus(node, Vendor::Amd), ..Prediction::default() };
    // The devices that the masks so far have kept, as positions in `prediction.unmasked`.
    let mut kept: Vec<usize> = (0..prediction.unmasked.len()).collect();

    if let Some(mask) = env.get(ROCR_MASK) {
        let stage = apply_rocr_mask(&prediction.unmasked, mask);
        if keeps_gpu_by_binary_number(&stage) {
            let message = "ROCr reads a `0b` number as binary only when built against glibc 2.38 or later";
            prediction.doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(ROCR_MASK));
        }
        kept = stage.output();
        prediction.stages.push(stage);
    }

    if !prediction.unmasked.is_empty() {
        // A device's `host_number` is its position in `node.gpus`.
        let kept_gpus = kept.iter().map(|&position| &node.gpus[prediction.unmasked[position].host_number]);
        let doubt = override_doubt(env)
            .or_else(|| old_gpu_doubt(node))
            .or_else(|| architecture_doubt(kept_gpus.filter_map(Architecture::from_gpu), env));
        prediction.doubts.extend(doubt);
    }

    if runtime == Runtime::Hip {
        kept = apply_hip_masks(&mut prediction, kept, env);
    }
    prediction.visible = kept.into_iter().map(|position| prediction.unmasked[position].clone()).collect();
    prediction
}

/// Returns a variable whose value could crash ROCr at start-up, whichever GPUs the node has.
pub(super) fn crashing_variable(env: &Env) -> Option<&'static str> {
    if env.get(ROCR_MASK).is_some_and(has_empty_entry) {
        return Some(ROCR_MASK);
    }
    let target = Architecture::parse(env.get(GFX_OVERRIDE)?)?;
    (target < Architecture::OLDEST_SAFE).then_some(GFX_OVERRIDE)
}

// ROCr's mask. The rules are those of `RvdFilter` in ROCr's amd_filter_device.cpp, checked against ROCm 5.2 to 7.2.

/// What `crate::advice` needs to know about the syntax of ROCr's mask.
static ROCR_GRAMMAR: Grammar = Grammar::plain(Runtime::Rocr);

/// The lengths of an entry that ROCr reads as a UUID: `GPU-` and 1 to 16 digits.
const ROCR_UUID_LENGTHS: RangeInclusive<usize> = 5..=20;

/// Applies ROCr's `mask` to `devices`, and records the meaning and the effect of each entry.
fn apply_rocr_mask(devices: &[DeviceInfo], mask: &[u8]) -> Stage {
    // The UUIDs are formatted only if an entry needs them.
    let mut uuids = None;
    let mut already_named = TargetSet::new(devices.len());
    let mut entries_left = devices.len();
    let tokens = scan(mask, 0..mask.len(), |entry| {
        // ROCr reads no more entries than there are GPUs. Beyond that, even an empty entry is harmless.
        if entries_left == 0 {
            return (Interpretation::Unread, Effect::Skipped);
        }
        entries_left -= 1;

        let entry = trim_spaces(entry);
        if entry.is_empty() {
            // ROCr throws an exception, so `hsa_init` fails. A build with assertions aborts.
            return (Interpretation::Empty, Effect::PreventsStartup);
        }
        let interpretation = if matches!(entry[0], b'G' | b'g') && ROCR_UUID_LENGTHS.contains(&entry.len()) {
            let starts_with_entry =
                |uuid: &[u8]| uuid.get(..entry.len()).is_some_and(|start| start.eq_ignore_ascii_case(entry));
            interpret_uuid(uuids.get_or_insert_with(|| uuid_texts(devices)), starts_with_entry)
        } else if let Some(number) = parse_rocr_number(entry) {
            // ROCr truncates the number to a C `int`.
            interpret_number((number.signed() as i32).into(), devices.len())
        } else {
            Interpretation::Invalid
        };
        match detect_repeat(interpretation, &mut already_named) {
            device @ Interpretation::Device(_) => (device, Effect::Keeps),
            other => (other, Effect::EndsList),
        }
    });
    Stage::new(&ROCR_GRAMMAR, ROCR_MASK, mask, (0..devices.len()).collect(), Some(tokens))
}

/// Removes white space, as C's `isspace` defines it, from both ends of an entry.
fn trim_spaces(entry: &[u8]) -> &[u8] {
    let entry = &entry[entry.iter().take_while(|byte| is_space(byte)).count()..];
    &entry[..entry.len() - entry.iter().rev().take_while(|byte| is_space(byte)).count()]
}

/// Parses a number as `strtol` does with base 0, so that `010` is 8. Returns `None` if anything follows the number.
fn parse_rocr_number(entry: &[u8]) -> Option<Number> {
    Number::parse(entry, Base::ByPrefix).filter(|number| number.length == entry.len())
}

/// Returns whether ROCr's stage selects a GPU by a number such as `0b1`.
fn keeps_gpu_by_binary_number(stage: &Stage) -> bool {
    let mut kept = stage.tokens().iter().filter(|token| token.effect == Effect::Keeps);
    kept.any(|token| parse_rocr_number(trim_spaces(stage.token_text(token))).is_some_and(|number| number.is_binary))
}

fn has_empty_entry(mask: &[u8]) -> bool {
    split_spans(mask, 0..mask.len(), b',').any(|span| trim_spaces(&mask[span]).is_empty())
}

// HIP's mask. The rules are those of rocdevice.cpp and flags.cpp in AMD's clr, checked against ROCm 5.7 to 7.2.

/// What `crate::advice` needs to know about the syntax of HIP's mask.
static HIP_GRAMMAR: Grammar = Grammar {
    takes_uuids: TakesUuids::InSomeVersions,
    describe_ignored: |_| "a pair of quotes",
    ..Grammar::plain(Runtime::Hip)
};

/// Applies HIP's own mask, or else CUDA's mask, and adds the stages and their doubts to `prediction`.
///
/// `kept` is ROCr's list and the result is HIP's list, both as positions in `prediction.unmasked`.
pub(super) fn apply_hip_masks(prediction: &mut Prediction, mut kept: Vec<usize>, env: &Env) -> Vec<usize> {
    for variable in [HIP_MASK, CUDA_MASK] {
        let Some(mask) = env.get(variable) else { continue };
        let stage = apply_hip_mask(&prediction.unmasked, kept, variable, mask);
        if names_gpu_by_uuid(&stage) {
            let message =
                format!("HIP accepts UUIDs only in ROCm 6.2 and later; {ROCR_MASK} accepts UUIDs in every version");
            prediction.doubts.push(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(variable));
        }
        kept = stage.output();
        let is_in_force = stage.tokens.is_some();
        prediction.stages.push(stage);
        // HIP never applies both masks. It goes on to CUDA's mask only if its own mask counts as unset.
        if is_in_force {
            break;
        }
    }
    kept
}

/// Applies `mask`, the value of `variable`, by HIP's rules. `input` is ROCr's list, as positions in `unmasked`.
fn apply_hip_mask(unmasked: &[DeviceInfo], input: Vec<usize>, variable: &'static str, mask: &[u8]) -> Stage {
    // The UUIDs are formatted only if an entry needs them.
    let mut uuids = None;
    let mut already_named = TargetSet::new(input.len());
    let tokens = scan(mask, span_inside_quotes(mask), |entry| {
        let interpretation = if entry.starts_with(b"GPU-") {
            let uuids = uuids.get_or_insert_with(|| uuid_texts(input.iter().map(|&position| &unmasked[position])));
            parse_hip_uuid(entry, uuids)
        } else {
            parse_hip_number(entry, input.len())
        };
        match detect_repeat(interpretation, &mut already_named) {
            device @ Interpretation::Device(_) => (device, Effect::Keeps),
            // Unlike ROCr, HIP skips a repeat and goes on.
            repeat @ Interpretation::Repeat(_) => (repeat, Effect::Skipped),
            other => (other, Effect::EndsList),
        }
    });
    // An empty value hides every GPU, but the value `""` counts as unset. A stage with no tokens stands for that.
    Stage::new(&HIP_GRAMMAR, variable, mask, input, if is_empty_quotes(mask) { None } else { Some(tokens) })
}

/// Returns whether `mask` is a pair of double quotes with nothing between them.
pub(super) fn is_empty_quotes(mask: &[u8]) -> bool {
    !mask.is_empty() && span_inside_quotes(mask).is_empty()
}

/// Returns the span between the double quotes that surround `mask`, or the whole mask if there are none. Spaces outside
/// the quotes are allowed.
fn span_inside_quotes(mask: &[u8]) -> Range<usize> {
    match (mask.iter().position(|&byte| byte != b' '), mask.iter().rposition(|&byte| byte != b' ')) {
        (Some(first), Some(last)) if first < last && mask[first] == b'"' && mask[last] == b'"' => first + 1..last,
        _ => 0..mask.len(),
    }
}

/// Finds the first of `uuids` that starts with `entry`. Unlike ROCr, HIP needs the exact case, and accepts an entry
/// that matches several GPUs. A GPU with no UUID counts as `GPU-XX`.
fn parse_hip_uuid(entry: &[u8], uuids: &[Option<String>]) -> Interpretation {
    match uuids.iter().position(|uuid| uuid.as_deref().unwrap_or("GPU-XX").as_bytes().starts_with(entry)) {
        Some(position) => Interpretation::Device(MaskTarget::whole(position)),
        None => Interpretation::UnknownUuid,
    }
}

/// Parses an entry that is not a UUID. HIP accepts a number only if printing the number gives the entry back, which
/// rules out a plus sign, a space and a leading zero.
fn parse_hip_number(entry: &[u8], device_count: usize) -> Interpretation {
    match Number::parse(entry, Base::Decimal).map(Number::signed) {
        Some(number) if number.to_string().as_bytes() == entry => interpret_number(number, device_count),
        _ if entry.is_empty() => Interpretation::Empty,
        _ => Interpretation::Invalid,
    }
}

/// Returns whether some entry of HIP's stage is a UUID that matches a GPU.
fn names_gpu_by_uuid(stage: &Stage) -> bool {
    let names_gpu =
        |token: &Token| matches!(token.interpretation, Interpretation::Device(_) | Interpretation::Repeat(_));
    stage.tokens().iter().any(|token| names_gpu(token) && stage.token_text(token).starts_with(b"GPU-"))
}

// The doubts about which GPUs ROCr drops.

/// Returns a doubt if a variable overrides the architectures or the KFD nodes in a way that may hide GPUs.
///
/// The one predictable override sets all GPUs to an architecture that ROCm knows, which makes ROCr keep every GPU.
fn override_doubt(env: &Env) -> Option<Doubt> {
    let (name, value) = env.iter().find(|&(name, value)| {
        if name == GFX_OVERRIDE {
            Architecture::parse(value).is_none_or(|target| target.support() == Support::Unknown)
        } else {
            name == TOPOLOGY_OVERRIDE || name.starts_with(GFX_OVERRIDE_PREFIX)
        }
    })?;
    let message =
        format!("{} is {}, and only ROCr knows which GPUs are visible with that value", escaped(name), quoted(value));
    Some(Doubt::unknown(Code::DRIVER_OVERRIDE, message).with_variable(name))
}

/// Returns a doubt if an accessible GPU is older than Vega. One such GPU keeps ROCm 7.2 from starting at all, even if
/// the mask hides that GPU. A GPU whose architecture the kernel does not report counts as old.
fn old_gpu_doubt(node: &Node) -> Option<Doubt> {
    let mut architectures = node.gpus.iter().filter(|gpu| gpu.is_granted()).filter_map(Architecture::from_gpu);
    let old = architectures.find(|&architecture| architecture < Architecture::OLDEST_SAFE)?;
    let message = format!("a GPU with {old} may prevent a recent ROCr from starting, even if a mask hides that GPU");
    Some(Doubt::unknown(Code::UNKNOWN_PRODUCT, message))
}

/// Returns a doubt if some version of ROCr may drop a GPU that ROCr's mask has kept. `architectures` has the
/// architecture of each such GPU. No file says which architectures the program's own ROCr knows.
fn architecture_doubt(architectures: impl Iterator<Item = Architecture>, env: &Env) -> Option<Doubt> {
    let override_target = env.get(GFX_OVERRIDE).and_then(Architecture::parse);
    let mut doubt = None;
    for actual in architectures {
        let architecture = override_target.unwrap_or(actual);
        match architecture.support() {
            Support::BothVersions => {}
            Support::OneVersion { kept_by, dropped_by } => {
                let message =
                    format!("ROCm {kept_by} supports {architecture}, but ROCm {dropped_by} does not show such a GPU");
                doubt = Some(Doubt::assumed(Code::VERSION_DEPENDENT, message));
            }
            Support::Unknown => {
                let message = format!(
                    "ROCr does not show a GPU whose architecture it does not support, and ROCr may not support \
                         {architecture}"
                );
                return Some(Doubt::unknown(Code::UNKNOWN_PRODUCT, message));
            }
        }
    }
    doubt
}
