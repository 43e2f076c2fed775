//! The names of every back end's variables together.

use super::{ALL, Backend, Mask};
use crate::mask::{Spelling, nearest_spelling};
use crate::model::{Env, Runtime};
use crate::text::is_printable;

fn backends() -> impl Iterator<Item = &'static Backend> {
    ALL.iter().copied()
}

/// Each name once, though two vendors may read it.
pub(crate) fn masks() -> Vec<&'static str> {
    let mut names = Vec::new();
    for mask in backends().flat_map(|backend| backend.masks) {
        if !names.contains(&mask.name) {
            names.push(mask.name);
        }
    }
    names
}

pub(crate) fn mask(name: &str) -> Option<&'static Mask> {
    backends().find_map(|backend| backend.mask(name))
}

/// In the order in which `explain` shows them.
pub(crate) fn modifiers() -> impl Iterator<Item = &'static str> {
    backends().flat_map(|backend| backend.other_variables).copied()
}

/// The starts of names that go on with a number.
pub(crate) fn prefixes() -> impl Iterator<Item = &'static str> {
    backends().flat_map(|backend| backend.variable_prefixes).copied()
}

pub(crate) fn spellings() -> impl Iterator<Item = &'static Spelling> {
    backends().flat_map(|backend| backend.spellings)
}

pub(crate) fn loads_code(name: &str) -> bool {
    backends().any(|backend| backend.code_loading_variables.contains(&name))
}

fn is_read_by(backend: &Backend, name: &str) -> bool {
    backend.mask(name).is_some()
        || backend.other_variables.contains(&name)
        || backend.variable_prefixes.iter().any(|start| name.starts_with(start))
}

fn is_known(name: &str) -> bool {
    backends().any(|backend| is_read_by(backend, name))
}

/// The runtime that has started in this process, and so has read the variable `name` for good.
pub(crate) fn started_reader(name: &str) -> Option<Runtime> {
    let reader = ALL.iter().find(|backend| is_read_by(backend, name) && (backend.has_started)())?;
    reader.vendor.map(super::main_runtime)
}

/// Whether `name` bears on a list or on its notes.
pub(crate) fn is_gpu_variable(name: &str) -> bool {
    is_known(name) || meant_name(name).is_some()
}

/// The variables of `env` that bear on a list.
pub(crate) fn gpu_variables(env: &Env) -> impl Iterator<Item = (&str, &[u8])> {
    env.iter().filter(|(name, _)| is_gpu_variable(name))
}

/// The variable that `name` is a misspelling of.
pub(crate) fn meant_name(name: &str) -> Option<&'static str> {
    // LSF gives each task a mask of its backend, under the usual name and the task's number.
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if unnumbered != name && mask(unnumbered.trim_end_matches('_')).is_some() {
        return None;
    }
    let spelling = nearest_spelling(name, spellings())?;
    // A fix must spell the name as it is, so one that is not safe to print is passed over.
    (!is_known(name) && is_printable(name)).then_some(spelling.meant)
}

#[cfg(test)]
mod tests {
    use super::meant_name;

    #[test]
    fn slips_are_recognised() {
        for (typed, meant) in [
            ("CUDA_VISIBLE_DEVICE", "CUDA_VISIBLE_DEVICES"),
            ("CUDA_VISIBEL_DEVICES", "CUDA_VISIBLE_DEVICES"),
            ("cuda_visible_devices", "CUDA_VISIBLE_DEVICES"),
            ("CUDA_DEVICES_VISIBLE", "CUDA_VISIBLE_DEVICES"),
            ("ROCM_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
            ("ROC_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
            ("ZE_AFINITY_MASK", "ZE_AFFINITY_MASK"),
            ("NEO_ZE_FLAT_DEVICE_HIERARCHY", "ZE_FLAT_DEVICE_HIERARCHY"),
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
        let lsf =
            ["CUDA_VISIBLE_DEVICES1", "CUDA_VISIBLE_DEVICES12", "ROCR_VISIBLE_DEVICES_0", "CUDA_VISIBLE_DEVICES_ORIG"];
        for name in lsf.into_iter().chain(["CUDA_HOME"]) {
            assert_eq!(meant_name(name), None, "{name}");
        }
    }
}
