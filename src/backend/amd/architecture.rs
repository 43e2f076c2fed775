//! GPU architectures, which of them ROCm knows, and mistakes in overriding them.

use std::fmt;

use super::GFX_OVERRIDE;
use crate::backend::Context;
use crate::mask::bad_value;
use crate::model::{Code, Env, Gpu, Note};
use crate::text::parse_decimal;

/// KFD's `gfx_target_version`: major * 10000 + minor * 100 + step. Old kernels do not state it, which counts as 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Architecture(pub u32);

/// Which of ROCm 6.3.3 and 7.2.4 list a GPU of some architecture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Support {
    Everywhere,
    Only { kept_by: &'static str, dropped_by: &'static str },
    Untried,
}

impl Architecture {
    /// Vega. With an older one, or an override to one, some versions of ROCm show no GPU at all, or crash.
    pub(super) const OLDEST_SAFE: Self = Self(90000);

    pub(super) fn of(gpu: &Gpu) -> Option<Self> {
        gpu.amd.map(|facts| Self(facts.gfx_version))
    }

    /// Reads the value of an override, such as `9.0.10`.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let fields: Vec<u8> = std::str::from_utf8(text).ok()?.split('.').map(parse_decimal).collect::<Option<_>>()?;
        let &[major, minor @ 0..100, step @ 0..100] = &fields[..] else { return None };
        Some(Self(u32::from(major) * 10000 + u32::from(minor) * 100 + u32::from(step)))
    }

    pub(super) fn is_stated(self) -> bool {
        self.0 != 0
    }

    pub(super) fn support(self) -> Support {
        match self.0 {
            90000 | 90002 | 90004 | 90006 | 90008 | 90010 | 90012 | 90402 => Support::Everywhere,
            100100..=100103 | 100300..=100306 | 110000..=110003 | 110500 | 110501 | 120000 | 120001 => {
                Support::Everywhere
            }
            90500 | 110502 | 110503 => Support::Only { kept_by: "7.2", dropped_by: "6.3" },
            90400 | 90401 => Support::Only { kept_by: "6.3", dropped_by: "7.2" },
            _ => Support::Untried,
        }
    }

    /// Whether it is the graphics of a desktop or laptop processor. An MI300A's is not.
    pub(super) fn is_desktop_apu(self) -> bool {
        matches!(self.0,
            70000 | 70003 | 80001 | 80100 | 90002 | 90009 | 90012 | 100103 | 100303 | 100305..=100307 | 110003
            | 110500..=110599)
    }
}

/// As compilers name it: 90010 is `gfx90a`.
impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stated() {
            write!(f, "gfx{}{:x}{:x}", self.0 / 10000, self.0 / 100 % 100, self.0 % 100)
        } else {
            f.write_str("an unstated architecture")
        }
    }
}

/// Container images often define the override as empty, and ROCr then finds no GPU.
pub(super) fn garbled_override(env: &Env) -> Option<Note> {
    let value = env.get(GFX_OVERRIDE).filter(|value| value.trim_ascii().is_empty())?;
    Some(bad_value(GFX_OVERRIDE, value, "ROCr needs a version such as 10.3.0, and finds no GPU without one", None))
}

/// An override that is meant for one GPU applies to all the visible ones.
pub(super) fn override_of_several(Context { env, node, prediction, .. }: Context) -> Option<Note> {
    let overridden = Architecture::parse(env.get(GFX_OVERRIDE)?)?;
    let visible = || {
        prediction
            .visible
            .iter()
            .filter_map(|device| Some((device, Architecture::of(node.gpu(device.pci, device.part)?)?)))
    };
    // The major and minor versions make a family, whose members can run each other's code.
    let is_other_family = |own: Architecture| own.is_stated() && own.0 / 100 != overridden.0 / 100;
    let (device, own) = visible().find(|&(_, own)| is_other_family(own))?;
    let message = format!(
        "{GFX_OVERRIDE} applies to every GPU, so {device}, which is {own}, gets code for {overridden} too and may crash; \
         hide that GPU with a mask, or unset the variable"
    );
    visible()
        .any(|(_, other)| other != own)
        .then(|| Note::info(Code::DRIVER_OVERRIDE, message).with_variable(GFX_OVERRIDE))
}
