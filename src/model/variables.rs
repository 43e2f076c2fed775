//! The names of the GPU variables, and who reads each.

use super::names::Names;
use super::text::is_printable;
use super::words::Vendor;

pub(crate) const CUDA: &str = "CUDA_VISIBLE_DEVICES";
pub(crate) const HIP: &str = "HIP_VISIBLE_DEVICES";
pub(crate) const ROCR: &str = "ROCR_VISIBLE_DEVICES";
/// Read by AMD's OpenCL alone.
pub(crate) const GPU_ORDINAL: &str = "GPU_DEVICE_ORDINAL";
pub(crate) const ZE: &str = "ZE_AFFINITY_MASK";
/// Level Zero takes the first of these that is set.
pub(crate) const ZE_MASKS: [&str; 3] = ["NEO_L0_ZE_AFFINITY_MASK", "NEO_ZE_AFFINITY_MASK", ZE];
pub(crate) const MASKS: [&str; 7] = [CUDA, HIP, ROCR, GPU_ORDINAL, ZE, ZE_MASKS[1], ZE_MASKS[0]];

pub(crate) const CUDA_ORDER: &str = "CUDA_DEVICE_ORDER";
pub(crate) const MPS_PIPES: &str = "CUDA_MPS_PIPE_DIRECTORY";
pub(crate) const GFX_OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
pub(crate) const HSA_TOPOLOGY: &str = "HSA_MODEL_TOPOLOGY";
pub(crate) const ZE_HIERARCHY: &str = "ZE_FLAT_DEVICE_HIERARCHY";
pub(crate) const ZE_ORDER: &str = "ZE_ENABLE_PCI_ID_DEVICE_ORDER";
pub(crate) const ZE_ORDERS: [&str; 3] =
    ["NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER", "NEO_ZE_ENABLE_PCI_ID_DEVICE_ORDER", ZE_ORDER];
pub(crate) const ZE_ENGINES: [&str; 3] = ["NEO_L0_ZEX_NUMBER_OF_CCS", "NEO_ZEX_NUMBER_OF_CCS", "ZEX_NUMBER_OF_CCS"];
pub(crate) const ZE_DRIVERS: [&str; 2] = ["ZE_ENABLE_ALT_DRIVERS", "ZEL_DRIVERS_ORDER"];
pub(crate) const CONTAINER_GRANT: &str = "NVIDIA_VISIBLE_DEVICES";
pub(crate) const ONEAPI_SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";

/// Variables that are no masks but bear on what a mask means.
pub(crate) const MODIFIERS: Names = Names::of(&[
    &[CUDA_ORDER, MPS_PIPES, GFX_OVERRIDE, HSA_TOPOLOGY, ZE_HIERARCHY, CONTAINER_GRANT, ONEAPI_SELECTOR],
    &ZE_ORDERS,
    &ZE_ENGINES,
    &ZE_DRIVERS,
]);

/// The vendors that have a runtime which reads `mask`.
pub(crate) fn readers(mask: &str) -> &'static [Vendor] {
    match mask {
        CUDA => &[Vendor::Nvidia, Vendor::Amd],
        HIP | ROCR | GPU_ORDINAL => &[Vendor::Amd],
        _ => &[Vendor::Intel],
    }
}

/// Whether `name` bears on a list or on its notes.
pub(crate) fn is_gpu_variable(name: impl AsRef<[u8]>) -> bool {
    is_known(name.as_ref()) || misspelling_of(name.as_ref()).is_some()
}

fn is_known(name: &[u8]) -> bool {
    const KNOWN_MASKS: Names = Names::of(&[&MASKS]);
    KNOWN_MASKS.contains(name)
        || MODIFIERS.contains(name)
        || name.get(GFX_OVERRIDE.len()) == Some(&b'_') && name.starts_with(GFX_OVERRIDE.as_bytes())
}

/// The variable that `name` is a misspelling of.
pub(crate) fn meant_name(name: &str) -> Option<&'static str> {
    misspelling_of(name.as_bytes())
}

fn misspelling_of(name: &[u8]) -> Option<&'static str> {
    const DEVICES: &[&str] = &["VISIBLE_DEVICES", "DEVICES_VISIBLE", "VISIBLE_GPUS", "AVAILABLE_DEVICES"];
    const SPELLINGS: [(&str, &str, &[&str]); 8] = [
        (CUDA, "CUDA", DEVICES),
        (HIP, "HIP", DEVICES),
        (ROCR, "ROCR", DEVICES),
        (CUDA_ORDER, "CUDA", &["DEVICE_ORDER"]),
        (ZE, "ZE", &["AFFINITY_MASK", "AFFINITY", "VISIBLE_DEVICES"]),
        (ZE_HIERARCHY, "ZE", &["FLAT_DEVICE_HIERARCHY", "DEVICE_HIERARCHY", "FLAT_HIERARCHY"]),
        // The prefixes that work on Level Zero's other variables do not work on this one.
        (ZE_HIERARCHY, "NEO", &["ZE_FLAT_DEVICE_HIERARCHY", "L0_ZE_FLAT_DEVICE_HIERARCHY"]),
        (ZE_ORDER, "ZE", &["ENABLE_PCI_ID_DEVICE_ORDER"]),
    ];
    let split = name.iter().take(6).position(|&byte| byte == b'_' || byte == b'-')?;
    let (head, tail) = (&name[..split], &name[split + 1..]);
    // One slip leaves an end of a word intact, which rules out nearly all of an environment at a glance.
    let (start, end) = (head.first()?.to_ascii_uppercase(), head.last()?.to_ascii_uppercase());
    let is_alike = |word: &[u8]| matches!(word, [first, .., last] if *first == start || *last == end);
    // One slip in the first word: two would take in other vendors' real variables, such as MUSA_VISIBLE_DEVICES.
    let (meant, ..) = SPELLINGS.iter().find(|(_, first, rests)| {
        is_alike(first.as_bytes())
            && rests.iter().any(|rest| rest.len().abs_diff(tail.len()) <= 2)
            && is_within(head, first.as_bytes(), 1)
            && rests.iter().any(|rest| is_within(tail, rest.as_bytes(), 2))
    })?;
    // A fix must spell the name as it is, so one that is not safe to print is passed over.
    (!is_known(name) && is_printable(name)).then_some(meant)
}

/// Whether at most `slips` insertions, omissions, changes or swaps turn `typed` into `word`, case aside.
fn is_within(typed: &[u8], word: &[u8], slips: usize) -> bool {
    if typed.len().abs_diff(word.len()) > slips {
        return false;
    }
    let same = typed.iter().zip(word).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    let (typed, word) = (&typed[same..], &word[same..]);
    if typed.is_empty() || word.is_empty() {
        return true;
    }
    let swapped = typed.len() > 1 && word.len() > 1 && [typed[1], typed[0]].eq_ignore_ascii_case(&word[..2]);
    let after = |a: usize, b: usize| is_within(&typed[a..], &word[b..], slips - 1);
    slips > 0 && (after(1, 1) || after(1, 0) || after(0, 1) || swapped && after(2, 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_are_recognised() {
        for (typed, meant) in [
            ("CUDA_VISIBLE_DEVICE", CUDA),
            ("CUDA_VISIBEL_DEVICES", CUDA),
            ("cuda_visible_devices", CUDA),
            ("CUDA_DEVICES_VISIBLE", CUDA),
            ("ROCM_VISIBLE_DEVICES", ROCR),
            ("ROC_VISIBLE_DEVICES", ROCR),
            ("ZE_AFINITY_MASK", ZE),
            ("NEO_ZE_FLAT_DEVICE_HIERARCHY", ZE_HIERARCHY),
        ] {
            assert_eq!(meant_name(typed), Some(meant), "{typed}");
        }
    }

    #[test]
    fn real_variables_are_left_alone() {
        let others = ["MUSA", "HPU", "TPU", "KOKKOS", "AMD", "NVIDIA", "OLD_CUDA", "_CUDA", "CUDA"];
        for prefix in others {
            assert_eq!(meant_name(&format!("{prefix}_VISIBLE_DEVICES")), None, "{prefix}");
        }
        assert_eq!(meant_name("CUDA_HOME"), None);
    }
}
