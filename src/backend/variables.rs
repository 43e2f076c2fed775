//! Answers questions about the environment variables of all the back ends together.
//!
//! Each back end lists its own variables in its [`Backend`] table. The functions here serve the code that does not care
//! which vendor a variable belongs to, such as the code that chooses the variables to pass to a probe's child process.

use super::registry::{ALL, main_runtime};
use super::table::{Backend, Mask};
use crate::mask::{Spelling, nearest_spelling};
use crate::model::{Env, Runtime};
use crate::text::is_printable;

fn backends() -> impl Iterator<Item = &'static Backend> {
    ALL.iter().copied()
}

/// Returns the names of all the masks. A mask that two vendors read appears only once.
pub(crate) fn mask_names() -> Vec<&'static str> {
    let mut names = Vec::new();
    for mask in backends().flat_map(|backend| backend.masks) {
        if !names.contains(&mask.name) {
            names.push(mask.name);
        }
    }
    names
}

/// Looks up a mask by the name of its variable. If two vendors read the variable, returns the first vendor's entry.
pub(crate) fn find_mask(name: &str) -> Option<&'static Mask> {
    backends().find_map(|backend| backend.mask(name))
}

/// Returns the variables that are not masks but affect a list, such as `CUDA_DEVICE_ORDER`, in the order in which
/// `explain` shows them.
pub(crate) fn other_variables() -> impl Iterator<Item = &'static str> {
    backends().flat_map(|backend| backend.other_variables).copied()
}

/// Returns the prefixes of the variables whose names end with a number, such as `HSA_OVERRIDE_GFX_VERSION_`.
pub(crate) fn prefixes() -> impl Iterator<Item = &'static str> {
    backends().flat_map(|backend| backend.variable_prefixes).copied()
}

/// Returns the wrong names that people write for the variables.
pub(crate) fn spellings() -> impl Iterator<Item = &'static Spelling> {
    backends().flat_map(|backend| backend.spellings)
}

/// Returns whether the variable `name` makes a runtime load code, and so must not come from an untrusted source.
pub(crate) fn loads_code(name: &str) -> bool {
    backends().any(|backend| backend.code_loading_variables.contains(&name))
}

/// Returns whether `name` is one of the masks or other variables of `backend`.
fn belongs_to(backend: &Backend, name: &str) -> bool {
    backend.mask(name).is_some()
        || backend.other_variables.contains(&name)
        || backend.variable_prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn belongs_to_any_backend(name: &str) -> bool {
    backends().any(|backend| belongs_to(backend, name))
}

/// Returns a runtime that uses the variable `name` and has already started in this process. That runtime has read the
/// variable, so changing the variable no longer affects it.
pub(crate) fn started_runtime_using(name: &str) -> Option<Runtime> {
    let backend = backends().find(|backend| belongs_to(backend, name) && (backend.has_started)())?;
    backend.vendor.map(main_runtime)
}

/// Returns whether `name` is a variable of some back end, or a misspelling of one. A misspelling does not affect the
/// devices of a list, but does cause a note.
pub(crate) fn is_gpu_variable(name: &str) -> bool {
    belongs_to_any_backend(name) || intended_name(name).is_some()
}

/// Returns the names and values in `env` for which [`is_gpu_variable`] is true.
pub(crate) fn gpu_variables(env: &Env) -> impl Iterator<Item = (&str, &[u8])> {
    env.iter().filter(|(name, _)| is_gpu_variable(name))
}

/// If `name` is a misspelling, such as `CUDA_VISIBLE_DEVICE`, returns the variable that the user intended.
pub(crate) fn intended_name(name: &str) -> Option<&'static str> {
    // The LSF scheduler sets a mask for each task, with the task's number after the name, as in
    // `CUDA_VISIBLE_DEVICES1`. Such a name is not a mistake.
    let without_number = name.trim_end_matches(|c: char| c.is_ascii_digit());
    if without_number != name && find_mask(without_number.trim_end_matches('_')).is_some() {
        return None;
    }
    let spelling = nearest_spelling(name, spellings())?;
    // The fix for a misspelling has to print the wrong name, so a name that is not safe to print is ignored.
    (!belongs_to_any_backend(name) && is_printable(name)).then_some(spelling.correct_name)
}

#[cfg(test)]
mod tests {
    use super::intended_name;

    #[test]
    fn misspellings_are_recognised() {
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
            assert_eq!(intended_name(typed), Some(meant), "{typed}");
        }
    }

    #[test]
    fn real_variables_are_left_alone() {
        let others = ["MUSA", "HPU", "TPU", "KOKKOS", "AMD", "NVIDIA", "OLD_CUDA", "_CUDA", "CUDA"];
        for prefix in others {
            assert_eq!(intended_name(&format!("{prefix}_VISIBLE_DEVICES")), None, "{prefix}");
        }
        let lsf =
            ["CUDA_VISIBLE_DEVICES1", "CUDA_VISIBLE_DEVICES12", "ROCR_VISIBLE_DEVICES_0", "CUDA_VISIBLE_DEVICES_ORIG"];
        for name in lsf.into_iter().chain(["CUDA_HOME"]) {
            assert_eq!(intended_name(name), None, "{name}");
        }
    }
}
