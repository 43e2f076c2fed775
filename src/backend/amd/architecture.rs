//! AMD's GPU architectures, such as gfx90a, and the notes on `HSA_OVERRIDE_GFX_VERSION`, which overrides them.
//!
//! ROCr drops a GPU whose architecture it does not know, and the known architectures differ between versions of ROCm.
//! visdev cannot see which version a program will load, so `predict.rs` uses [`Architecture::support`] to decide how
//! certain a prediction is. A newly tested architecture is added to that function.

use std::fmt;

use super::names::GFX_OVERRIDE;
use crate::backend::Context;
use crate::mask::bad_value_note;
use crate::model::{Code, DeviceInfo, Env, Gpu, Note};
use crate::text::parse_decimal;

/// An architecture, encoded as in KFD's `gfx_target_version`: major * 10000 + minor * 100 + stepping.
///
/// For example, an MI250X is version 9.0.10, which is 90010 here and `gfx90a` to a compiler. The value is 0 if the
/// kernel is too old to report the architecture.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Architecture(pub u32);

/// Which of the two tested versions of ROCm, 6.3.3 and 7.2.4, show a GPU of some architecture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Support {
    BothVersions,
    /// Each field is a version of ROCm, as a message names it.
    OneVersion {
        kept_by: &'static str,
        dropped_by: &'static str,
    },
    /// Neither version is known to show such a GPU, but some other version may.
    Unknown,
}

impl Architecture {
    /// gfx900 (Vega). With an older GPU, or an override to an older one, some versions of ROCm crash or show no GPU at
    /// all.
    pub(super) const OLDEST_SAFE: Self = Self(90000);

    /// Returns `None` for a GPU whose KFD node could not be read.
    pub(super) fn from_gpu(gpu: &Gpu) -> Option<Self> {
        gpu.amd.map(|details| Self(details.gfx_version))
    }

    /// Parses the value of an override, such as `9.0.10`.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let fields: Vec<u8> = std::str::from_utf8(text).ok()?.split('.').map(parse_decimal).collect::<Option<_>>()?;
        let &[major, minor @ 0..100, stepping @ 0..100] = &fields[..] else { return None };
        Some(Self(u32::from(major) * 10000 + u32::from(minor) * 100 + u32::from(stepping)))
    }

    /// Returns whether the kernel reported the architecture.
    pub(super) fn is_reported(self) -> bool {
        self.0 != 0
    }

    /// Returns the major and the minor version as one number. An override within one family often works, whereas
    /// an override to another family does not.
    fn family(self) -> u32 {
        self.0 / 100
    }

    /// Returns which versions of ROCm show a GPU of this architecture.
    pub(super) fn support(self) -> Support {
        match self.0 {
            90000 | 90002 | 90004 | 90006 | 90008 | 90010 | 90012 | 90402 => Support::BothVersions,
            100100..=100103 | 100300..=100306 => Support::BothVersions,
            110000..=110003 | 110500 | 110501 | 120000 | 120001 => Support::BothVersions,
            90500 | 110502 | 110503 => Support::OneVersion { kept_by: "7.2", dropped_by: "6.3" },
            90400 | 90401 => Support::OneVersion { kept_by: "6.3", dropped_by: "7.2" },
            _ => Support::Unknown,
        }
    }

    /// Returns whether this is the integrated graphics of a desktop or laptop processor. The MI300A also has its GPU in
    /// the processor's package, but is a data centre GPU and does not count.
    pub(super) fn is_integrated(self) -> bool {
        matches!(self.0,
            70000 | 70003 | 80001 | 80100 | 90002 | 90009 | 90012 | 100103 | 100303 | 100305..=100307 | 110003
            | 110500..=110599)
    }
}

/// Writes the name that compilers use, in which the minor version and the stepping are hexadecimal: 90010 is `gfx90a`.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_reported() {
            write!(f, "gfx{}{:x}{:x}", self.0 / 10000, self.0 / 100 % 100, self.0 % 100)
        } else {
            f.write_str("an unreported architecture")
        }
    }
}

/// Returns a warning if the override is set but blank. Container images often define the variable that way, and ROCr
/// then finds no GPU.
pub(super) fn check_empty_override(env: &Env) -> Option<Note> {
    let value = env.get(GFX_OVERRIDE).filter(|value| value.trim_ascii().is_empty())?;
    Some(bad_value_note(GFX_OVERRIDE, value, "ROCr needs a version such as 10.3.0, and finds no GPU without one", None))
}

/// Returns a note if the override seems to be meant for one of the visible GPUs, but also applies to a GPU of another
/// family.
///
/// For example, a user sets `10.3.0` for a gfx1031 card, and the node's gfx90c integrated graphics is visible too.
pub(super) fn check_override_of_mixed_gpus(Context { env, node, prediction, .. }: Context) -> Option<Note> {
    let target = Architecture::parse(env.get(GFX_OVERRIDE)?)?;
    let architecture_of = |device: &DeviceInfo| Architecture::from_gpu(node.find_gpu(device.pci, device.part)?);
    let visible = || prediction.visible.iter().filter_map(|device| Some((device, architecture_of(device)?)));

    let (device, actual) = visible().find(|(_, actual)| actual.is_reported() && actual.family() != target.family())?;
    // If all the GPUs have the same architecture, the override must be meant for all of them.
    if visible().all(|(_, other)| other == actual) {
        return None;
    }
    let message = format!(
        "{GFX_OVERRIDE} applies to every GPU, so {device}, which is {actual}, also gets code for {target} and may \
         crash; hide that GPU with a mask, or unset the variable"
    );
    Some(Note::info(Code::DRIVER_OVERRIDE, message).with_variable(GFX_OVERRIDE))
}
