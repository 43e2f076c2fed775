//! The `properties` file of a KFD node, which holds lines of a name and a decimal number.

use super::architecture::Architecture;
use crate::model::PciAddress;

pub(super) enum KfdNode {
    Cpu,
    Gpu(Properties),
}

/// The lines that matter.
pub(super) struct Properties {
    pub location: PciAddress,
    pub render_minor: u16,
    pub unique_id: u64,
    pub product: u16,
    pub architecture: Architecture,
}

/// `None` if the text is garbled.
pub(super) fn parse(text: &str) -> Option<KfdNode> {
    let [mut simds, mut domain, mut location, mut minor, mut unique_id, mut product, mut gfx, mut last] = [None; 8];
    for line in text.as_bytes().split(|&byte| byte == b'\n') {
        let (name, digits) = line.split_at(line.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
        let field = match name {
            b"simd_count " if digits == b"0" => return Some(KfdNode::Cpu),
            b"simd_count " => &mut simds,
            b"domain " => &mut domain,
            b"location_id " => &mut location,
            b"drm_render_minor " => &mut minor,
            b"unique_id " => &mut unique_id,
            b"device_id " => &mut product,
            b"gfx_target_version " => &mut gfx,
            b"max_engine_clk_ccompute " => &mut last,
            [.., b' ' | b'-'] if !digits.is_empty() => continue,
            _ => return None,
        };
        *field = Some(std::str::from_utf8(digits).ok()?.parse::<u64>().ok()?);
    }
    // Old kernels lack some fields, which then count as 0. But a file that has neither of its last lines was cut short.
    if simds.is_none() || last.is_none() && unique_id.is_none() {
        return None;
    }
    Some(KfdNode::Gpu(Properties {
        location: unpack_location(domain.unwrap_or(0).try_into().ok()?, location?.try_into().ok()?),
        render_minor: minor?.try_into().ok().filter(|&minor| minor >= 128)?,
        unique_id: unique_id.unwrap_or(0),
        product: product?.try_into().ok()?,
        architecture: Architecture(gfx.unwrap_or(0).try_into().ok()?),
    }))
}

/// From the packed bus, device and function that KFD and HSA report.
pub(super) fn unpack_location(domain: u32, packed: u16) -> PciAddress {
    let [bus, slot] = packed.to_be_bytes();
    PciAddress { domain, bus, device: slot >> 3, function: slot & 7 }
}
