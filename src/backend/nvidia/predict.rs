//! Predicts CUDA's list of devices from the node and the environment. The functions here read no file.
//!
//! Start with [`predict`]. The first half of this module parses the two variables exactly as libcuda does (checked
//! against drivers 575 and 595). The second half adds the *doubts*, which are the reasons why the prediction may be
//! wrong. `Doubt::assumed` marks a prediction that is very likely right, and `Doubt::unknown` makes the query probe.
//!
//! With four GPUs, `CUDA_VISIBLE_DEVICES` is read as follows:
//!
//! | Value | CUDA shows | Rule |
//! |---|---|---|
//! | `2,0` | GPUs 2 and 0 | the order of the entries is kept |
//! | `0,7,1` | GPU 0 | an entry that names no GPU ends the list |
//! | `1-3` | GPU 1 | whatever follows the digits is ignored |
//! | `0,GPU-8932f937` | GPU 0 | the first entry decides between numbers and UUIDs |
//! | `GPU-8932` | one GPU | a UUID may be cut short, if only one GPU's UUID starts that way |
//! | `1,1` | nothing | a repeated GPU makes `cuInit` fail |

use super::names::{CUDA_MASK, DEVICE_MODALITY, DEVICE_ORDER, FASTEST_FIRST, PCI_BUS_ID};
use crate::mask::{Base, Number, detect_repeat, interpret_number, interpret_uuid, scan, split_spans};
use crate::model::{
    Code, DeviceInfo, Doubt, Effect, Env, Gpu, Grammar, Interpretation, Node, Prediction, Runtime, Stage, TargetSet,
    Token, Uuid, Vendor,
};
use crate::text::{abbreviated_list, is_digits, quoted};

/// Current drivers treat a mask of more bytes than this as unset.
const MAX_MASK_LENGTH: usize = 2624;
/// The longest mask that every driver reads. Driver 535 treats a longer mask, such as one of 25 whole UUIDs, as unset.
pub(super) const MAX_PORTABLE_MASK_LENGTH: usize = 1023;
/// The drivers treat a `CUDA_DEVICE_ORDER` of more bytes than this as unset.
const MAX_ORDER_LENGTH: usize = 1023;

/// The length of `GPU-`, and also of `MIG-`.
const UUID_PREFIX_LENGTH: usize = "GPU-".len();
/// Where a whole UUID has its digits and its dashes, after the prefix.
const UUID_SHAPE: &[u8; 36] = b"00000000-0000-0000-0000-000000000000";
pub(super) const UUID_DIGITS: usize = 32;

/// From this driver on, "fastest first" puts identical GPUs in PCI order. Driver 367 did not.
const FIRST_DRIVER_WITH_PCI_ORDER: u32 = 470;

/// What `crate::advice` needs to know about the syntax of CUDA's mask.
static GRAMMAR: Grammar = Grammar {
    max_length: MAX_PORTABLE_MASK_LENGTH,
    describe_ignored: |_| "longer than 2624 bytes",
    ..Grammar::plain(Runtime::Cuda)
};

/// Predicts the devices that CUDA shows on `node` under `env`.
///
/// The prediction always numbers the GPUs in PCI order, and has a doubt if CUDA's own order may differ.
pub(super) fn predict(node: &Node, env: &Env) -> Prediction {
    let unmasked = DeviceInfo::from_accessible_gpus(node, Vendor::Nvidia);
    let stage = env.get(CUDA_MASK).map(|mask| apply_mask(&unmasked, mask));
    let visible: Vec<DeviceInfo> = match &stage {
        Some(stage) => stage.output().into_iter().map(|position| unmasked[position].clone()).collect(),
        None => unmasked.clone(),
    };
    // With no GPU to open, `cuInit` returns "no device" before it looks at any variable.
    let may_have_gpu = !unmasked.is_empty() || !node.files_show_all_gpus();
    let has_invalid_device_order = DeviceOrder::from_env(env) == DeviceOrder::Invalid && may_have_gpu;

    let stages = stage.into_iter().collect();
    let mut prediction = Prediction { unmasked, stages, visible, has_invalid_device_order, ..Prediction::default() };
    if !has_invalid_device_order && node.blocker.is_none() && !prediction.unmasked.is_empty() {
        add_order_doubt(&mut prediction, node, env);
        add_available_device_doubts(&mut prediction, node, env);
        add_mask_entry_doubt(&mut prediction, node);
    }
    prediction
}

// Parsing the variables.

/// How CUDA understands the value of `CUDA_DEVICE_ORDER`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DeviceOrder {
    PciBusId,
    /// The default, when the variable is unset.
    FastestFirst,
    /// Any other value, even an empty one. `cuInit` fails.
    Invalid,
    /// A value so long that CUDA treats the variable as unset.
    TooLong,
}

impl DeviceOrder {
    pub(super) fn from_env(env: &Env) -> Self {
        match env.get(DEVICE_ORDER).unwrap_or(FASTEST_FIRST.as_bytes()) {
            value if value == PCI_BUS_ID.as_bytes() => Self::PciBusId,
            value if value == FASTEST_FIRST.as_bytes() => Self::FastestFirst,
            value if value.len() <= MAX_ORDER_LENGTH => Self::Invalid,
            _ => Self::TooLong,
        }
    }
}

/// Returns whether CUDA reads every entry of `mask` as a UUID. Only the start of the mask decides that.
pub(super) fn is_uuid_mask(mask: &[u8]) -> bool {
    Uuid::has_prefix(mask) && mask.len() <= MAX_MASK_LENGTH
}

/// Returns whether CUDA's list under `env` depends on which GPU is fastest.
pub(super) fn depends_on_speed(env: &Env) -> bool {
    DeviceOrder::from_env(env) != DeviceOrder::PciBusId && !env.get(CUDA_MASK).is_some_and(is_uuid_mask)
}

/// Applies `mask` to `devices`, and records the meaning and the effect of each entry.
fn apply_mask(devices: &[DeviceInfo], mask: &[u8]) -> Stage {
    let parser = EntryParser::new(devices, mask);
    let mut already_named = TargetSet::new(devices.len());
    let read_entry = |entry: &[u8]| {
        let interpretation = detect_repeat(parser.parse(entry), &mut already_named);
        let effect = match interpretation {
            Interpretation::Device(_) => Effect::Keeps,
            Interpretation::Repeat(_) => Effect::PreventsStartup,
            _ => Effect::EndsList,
        };
        (interpretation, effect)
    };
    // A stage with no tokens stands for a mask that the runtime ignores.
    let tokens = (mask.len() <= MAX_MASK_LENGTH).then(|| scan(mask, 0..mask.len(), read_entry));
    Stage::new(&GRAMMAR, CUDA_MASK, mask, (0..devices.len()).collect(), tokens)
}

/// Parses the entries of one mask, either all as numbers or all as UUIDs.
pub(super) enum EntryParser {
    Numbers {
        device_count: usize,
    },
    /// `uuids` has the hex digits of each device's UUID, or `None` where the UUID is not known.
    Uuids {
        uuids: Vec<Option<String>>,
    },
}

impl EntryParser {
    /// Creates the parser for `mask`, whose entries choose among `devices`.
    pub(super) fn new(devices: &[DeviceInfo], mask: &[u8]) -> Self {
        if is_uuid_mask(mask) {
            Self::Uuids { uuids: devices.iter().map(|device| Some(device.uuid?.bytes_in_hex())).collect() }
        } else {
            Self::Numbers { device_count: devices.len() }
        }
    }

    /// Returns the device that `entry` names, or the reason why the entry names none.
    pub(super) fn parse(&self, entry: &[u8]) -> Interpretation {
        if entry.is_empty() {
            return Interpretation::Empty;
        }
        match self {
            Self::Numbers { device_count } => match parse_number(entry) {
                Some(number) => interpret_number(number.into(), *device_count),
                None if Uuid::has_prefix(entry) => Interpretation::MixedKinds,
                None => Interpretation::Invalid,
            },
            Self::Uuids { uuids } => match parse_number(entry) {
                Some(..0) => Interpretation::Negative,
                Some(_) => Interpretation::MixedKinds,
                None => match parse_uuid_digits(entry) {
                    Some(digits) => interpret_uuid(uuids, |uuid| uuid.starts_with(&digits)),
                    None => Interpretation::Invalid,
                },
            },
        }
    }
}

/// Parses a number as libcuda does: with `strtoul` in base 10, truncated to 32 bits. Whatever follows the digits is
/// ignored, so `1gpu2` and `1-3` both mean 1.
pub(super) fn parse_number(entry: &[u8]) -> Option<i32> {
    Some(Number::parse(entry, Base::Decimal)?.unsigned().unwrap_or(u64::MAX) as i32)
}

/// Returns the hex digits that follow `GPU-` or `MIG-`, in lower case, or `None` if the entry is not the start of a
/// UUID.
///
/// Only the 36 bytes after the prefix count, which is the length of a whole UUID. Dashes may be anywhere in those
/// bytes, and whatever follows the 32nd digit is ignored.
pub(super) fn parse_uuid_digits(entry: &[u8]) -> Option<Vec<u8>> {
    if !Uuid::has_prefix(entry) || entry.len() == UUID_PREFIX_LENGTH {
        return None;
    }
    let without_dashes = entry[UUID_PREFIX_LENGTH..].iter().take(UUID_SHAPE.len()).filter(|&&byte| byte != b'-');
    let digits: Vec<u8> = without_dashes.take(UUID_DIGITS).map(u8::to_ascii_lowercase).collect();
    digits.iter().all(u8::is_ascii_hexdigit).then_some(digits)
}

// The doubts.

/// Returns the GPUs that this process may use.
pub(super) fn accessible_gpus(node: &Node) -> impl Iterator<Item = &Gpu> {
    node.gpus.iter().filter(|gpu| gpu.is_granted())
}

/// Adds a doubt if the list depends on CUDA's default order, and the files do not prove that order to be PCI order.
///
/// The default order is "fastest first", by a score that no kernel file holds. GPUs with equal scores come in PCI
/// order.
fn add_order_doubt(prediction: &mut Prediction, node: &Node, env: &Env) {
    if prediction.visible.is_empty() || prediction.unmasked.len() < 2 || !depends_on_speed(env) {
        return;
    }
    let Some(model_ids) = common_model_ids(node) else {
        prediction.is_order_unknown = true;
        prediction.doubts.push(unknown_order_doubt(node));
        return;
    };
    let is_driver_recent = node.nvidia_driver_major.is_some_and(|version| version >= FIRST_DRIVER_WITH_PCI_ORDER);
    if model_ids.contains(&None) || !is_driver_recent {
        let message =
            format!("identical GPUs are assumed to be in PCI order; set {DEVICE_ORDER}={PCI_BUS_ID} to be certain");
        prediction.doubts.push(Doubt::assumed(Code::ORDER_ASSUMED, message).with_variable(DEVICE_ORDER));
    }
}

/// Returns the PCI device, subsystem and revision ids that all the accessible GPUs share. Returns `None` if the ids
/// differ or were not read. Inside the array, `None` stands for an id that has no file.
fn common_model_ids(node: &Node) -> Option<[Option<u16>; 3]> {
    let mut models = accessible_gpus(node).map(|gpu| gpu.nvidia?.model_ids);
    let first = models.next()??;
    models.all(|model| model == Some(first)).then_some(first)
}

/// Returns the doubt for CUDA's default order, on GPUs that are of different models or whose models could not be read.
pub(super) fn unknown_order_doubt(node: &Node) -> Doubt {
    let models = if are_models_known_to_differ(node) {
        "the GPUs are not all the same model"
    } else {
        "visdev cannot tell whether the GPUs are the same model"
    };
    let message = format!("{models}, and CUDA puts the fastest first, so CUDA's numbers may differ from nvidia-smi's");
    Doubt::unknown(Code::ORDER_UNKNOWN, message).with_variable(DEVICE_ORDER)
}

/// Returns whether two accessible GPUs differ in their product names or in one of their PCI ids. A name or an id that
/// could not be read does not count as a difference.
fn are_models_known_to_differ(node: &Node) -> bool {
    fn has_different_values<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
        values.next().is_some_and(|first| values.any(|value| value != first))
    }
    let known_ids = |position: usize| accessible_gpus(node).filter_map(move |gpu| gpu.nvidia?.model_ids?[position]);
    has_different_values(accessible_gpus(node).filter_map(|gpu| gpu.name.as_deref()))
        || (0..3).any(|position| has_different_values(known_ids(position)))
}

/// Adds the doubts about which devices CUDA has before the mask is applied. An MPS daemon may serve fewer GPUs, CUDA
/// may lack a GPU that the kernel's files show, and there may be MIG instances that the files do not show.
fn add_available_device_doubts(prediction: &mut Prediction, node: &Node, env: &Env) {
    let has_uuid_mask = env.get(CUDA_MASK).is_some_and(is_uuid_mask);
    // CUDA has only one mask, so there is at most one stage.
    let stage = prediction.stages.first();

    if node.has_mps_daemon && !prediction.visible.is_empty() {
        prediction.doubts.push(mps_doubt(has_uuid_mask));
    }

    // A mask such as `-1` hides every GPU, so it does not matter which GPUs CUDA has.
    if !stage.is_some_and(Stage::hides_all_on_any_node) {
        prediction.has_mixed_coherency = has_mixed_coherency(node);
        prediction.doubts.extend(missing_gpu_doubt(node, has_uuid_mask));
    }

    // An entry that names no known GPU could name a MIG instance. An instance has a number of its own, and its UUID
    // also works with the prefix `GPU-`.
    let is_unmatched =
        |token: &Token| matches!(token.interpretation, Interpretation::UnknownUuid | Interpretation::OutOfRange(_));
    let has_unmatched_entry = stage.is_some_and(|stage| stage.tokens().iter().any(is_unmatched));
    if is_mig_list_hidden(node) && (!prediction.visible.is_empty() || has_unmatched_entry) {
        let message =
            "the driver's list of MIG instances is hidden, as in some containers, so MIG is assumed to be off";
        prediction.may_have_hidden_mig_instances = true;
        prediction.doubts.push(Doubt::assumed(Code::MIG_ENABLED, message));
    }
}

/// Adds a doubt if an entry of the mask depends on a UUID that visdev does not know, or else if older drivers may read
/// the mask differently.
fn add_mask_entry_doubt(prediction: &mut Prediction, node: &Node) {
    let Some(stage) = prediction.stages.first() else { return };
    match first_unverifiable_entry(node, stage, &prediction.unmasked) {
        Some(entry) if may_name_hidden_instance(node, entry) => {
            let message = format!("only the driver knows whether {} exists", quoted(entry));
            prediction.may_have_hidden_mig_instances = true;
            prediction.doubts.push(Doubt::unknown(Code::MIG_ENABLED, message));
        }
        Some(entry) => {
            let message = format!("{} may name a GPU whose UUID the driver has not read yet", quoted(entry));
            prediction.doubts.push(Doubt::unknown(Code::UUID_UNREAD, message).with_variable(CUDA_MASK));
        }
        None => prediction.doubts.extend(old_driver_doubt(&stage.value)),
    }
}

/// Returns the doubt for a running MPS daemon. CUDA connects to such a daemon without being told to, and the mask's
/// numbers then refer to the daemon's own list, which may be shorter.
fn mps_doubt(has_uuid_mask: bool) -> Doubt {
    if has_uuid_mask {
        Doubt::assumed(
            Code::MPS_DAEMON,
            "an MPS daemon is running, and is assumed to serve the GPUs that the mask names",
        )
    } else {
        let message = "an MPS daemon is running, and its own mask renumbers the GPUs; select the GPUs by UUID";
        Doubt::unknown(Code::MPS_DAEMON, message)
    }
}

/// Returns a doubt if CUDA may lack a GPU that the kernel's files show, which would shift the numbers of the later
/// GPUs.
///
/// A shift does not affect a mask of UUIDs. With `has_uuid_mask`, only mixed coherency therefore gives a doubt.
pub(super) fn missing_gpu_doubt(node: &Node, has_uuid_mask: bool) -> Option<Doubt> {
    if has_mixed_coherency(node) {
        let message = format!(
            "the node has both cache-coherent GPUs (such as GH200) and PCIe cards, and CUDA may show only one kind, \
             depending on {DEVICE_MODALITY}"
        );
        return Some(Doubt::unknown(Code::MIXED_COHERENCY, message).with_variable(DEVICE_MODALITY));
    }
    // The driver reads a GPU's UUID when the GPU is first used. If no GPU has a UUID, none has been used yet.
    if has_uuid_mask || accessible_gpus(node).all(|gpu| gpu.uuid.is_none()) {
        return None;
    }
    let without_uuid = accessible_gpus(node).filter(|gpu| gpu.uuid.is_none() && gpu.nvidia.is_some());
    let addresses = abbreviated_list(without_uuid.filter_map(|gpu| gpu.pci));
    let message =
        format!("the driver gives no UUID for {addresses}, which may have failed to start; every other GPU has a UUID");
    (!addresses.is_empty()).then(|| Doubt::unknown(Code::UUID_UNREAD, message))
}

/// Returns whether some of the accessible GPUs are cache-coherent and others are not.
fn has_mixed_coherency(node: &Node) -> bool {
    let names = || accessible_gpus(node).filter_map(|gpu| gpu.name.as_deref());
    names().any(is_coherent) && !names().all(is_coherent)
}

/// Returns whether a product name, such as `NVIDIA GH200 480GB` or `NVIDIA GB300`, is that of a cache-coherent GPU: one
/// that shares a package and its memory with a Grace CPU.
fn is_coherent(name: &str) -> bool {
    name.split([' ', '-']).any(|word| word.strip_prefix("GH").or(word.strip_prefix("GB")).is_some_and(is_digits))
}

/// Returns whether the directory of MIG instances could not be read for some accessible GPU.
fn is_mig_list_hidden(node: &Node) -> bool {
    accessible_gpus(node).any(|gpu| gpu.nvidia.is_some_and(|details| !details.is_mig_list_readable))
}

fn may_name_hidden_instance(node: &Node, entry: &[u8]) -> bool {
    entry.starts_with(b"MIG-") && is_mig_list_hidden(node)
}

/// Returns the first entry whose meaning depends on a UUID that visdev does not know: that of a hidden MIG instance, or
/// that of one of `devices` which the driver has not read yet.
fn first_unverifiable_entry<'a>(node: &Node, stage: &'a Stage, devices: &[DeviceInfo]) -> Option<&'a [u8]> {
    for token in stage.tokens() {
        let entry = stage.token_text(token);
        let could_match_another_device = match token.interpretation {
            // A shortened UUID that matches one device could turn out to be ambiguous.
            Interpretation::Device(_) | Interpretation::Repeat(_) => {
                parse_uuid_digits(entry).is_some_and(|digits| digits.len() < UUID_DIGITS)
            }
            // `MIG-GPU-<card's UUID>/<GPU instance>/<compute instance>` is the older way to name a MIG instance.
            Interpretation::Invalid => entry.starts_with(b"MIG-GPU-") && is_uuid_mask(&stage.value),
            Interpretation::UnknownUuid => true,
            _ => false,
        };
        if could_match_another_device
            && (may_name_hidden_instance(node, entry) || devices.iter().any(|device| device.uuid.is_none()))
        {
            return Some(entry);
        }
    }
    None
}

/// Returns a doubt if drivers 535 and 550 may read `mask` differently from current drivers.
fn old_driver_doubt(mask: &[u8]) -> Option<Doubt> {
    let mut uuids = split_spans(mask, 0..mask.len(), b',').filter_map(|span| mask[span].strip_prefix(b"GPU-"));
    let difference = if mask.len() > MAX_PORTABLE_MASK_LENGTH {
        "a mask of 1024 bytes or more"
    } else if mask.windows(3).any(|word| word == b"MIG") {
        "an entry with `MIG`"
    } else if !uuids.all(has_usual_shape) {
        "a UUID in an unusual format"
    } else {
        return None;
    };
    let message = format!("drivers before 575 may read {difference} differently");
    Some(Doubt::assumed(Code::VERSION_DEPENDENT, message).with_variable(CUDA_MASK))
}

/// Returns whether `uuid`, which has no prefix and may be cut short, has its digits and dashes in the usual places.
fn has_usual_shape(uuid: &[u8]) -> bool {
    let fits = |(byte, shape): (&u8, &u8)| if *shape == b'-' { *byte == b'-' } else { byte.is_ascii_hexdigit() };
    (1..=UUID_SHAPE.len()).contains(&uuid.len()) && uuid.iter().zip(UUID_SHAPE).all(fits)
}
