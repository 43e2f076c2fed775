//! NCCL's topology file, which gives a virtual machine the PCI switches that its kernel cannot see.

use super::fault::{Fault, LOCAL};
use super::nccl_settings;
use super::reader::Reader;
use crate::model::{Env, Error, ErrorKind, Overlay, Result, limits, nccl};
use crate::text::visible;

/// Reads the file that NCCL would, if there is one. That is the one at `default` unless a setting names another.
///
/// # Errors
/// `NotFound` for a file that cannot be opened, which NCCL does without, and `Input` for a broken one.
pub(crate) fn read(reader: &mut Reader, env: &Env, default: Option<&str>) -> Result<Option<Overlay>> {
    let named = match nccl_settings::read(reader, env, nccl::TOPOLOGY_FILE) {
        Some(setting) if setting.value.is_empty() => return Ok(None),
        setting => setting.map(|setting| setting.path()),
    };
    let Some(path) = named.as_deref().or(default) else { return Ok(None) };
    let data = match reader.read_named(path, limits::TOPOLOGY_FILE) {
        Ok(data) => data,
        Err(Fault::Missing) if named.is_none() => return Ok(None),
        Err(fault) => {
            let kind = if fault == Fault::TooLarge { ErrorKind::Input } else { ErrorKind::NotFound };
            return Err(Error::new(kind, format!("the topology file {}", fault.describe(path))));
        }
    };
    let path = visible(path.strip_prefix(LOCAL).unwrap_or(path));
    match parse(&data) {
        Ok(overlay) => Ok(Some(Overlay { path, ..overlay })),
        Err(why) => Err(Error::input(format!("the topology file {path} cannot be used: {}", visible(why)))),
    }
}

#[cfg(not(feature = "topology-file"))]
fn parse(_: &[u8]) -> std::result::Result<Overlay, String> {
    Err("visdev was built without its `topology-file` feature".into())
}

#[cfg(feature = "topology-file")]
fn parse(data: &[u8]) -> std::result::Result<Overlay, String> {
    use crate::model::{CpuSet, Location, PciAddress};
    use quick_xml::events::Event;
    const DEEPEST: usize = 32;
    const MOST_DEVICES: usize = 4096;

    let text = crate::text::decoded(data).ok_or("it is not UTF-8 or UTF-16 text")?;
    let mut xml = quick_xml::Reader::from_str(&text);
    xml.config_mut().expand_empty_elements = true;
    let mut overlay = Overlay::default();
    // The route to each open element.
    let mut open: Vec<Location> = Vec::new();
    let mut has_system = false;
    loop {
        let at = xml.buffer_position();
        let fault = |what: &dyn std::fmt::Display| {
            format!("line {}: {what}", 1 + text.bytes().take(at as usize).filter(|&byte| byte == b'\n').count())
        };
        let element = match xml.read_event().map_err(|error| fault(&error))? {
            Event::Start(element) => element,
            Event::End(_) => {
                open.pop();
                continue;
            }
            Event::Eof if !open.is_empty() => return Err("it ends before its last element does".into()),
            Event::Eof if !has_system => return Err("it has no <system> element".into()),
            Event::Eof => return Ok(overlay),
            _ => continue,
        };
        let attribute = |name: &str| {
            let found = element.try_get_attribute(name).map_err(|error| fault(&error))?;
            Ok::<_, String>(found.map(|attribute| String::from_utf8_lossy(&attribute.value).trim().to_owned()))
        };
        let mut route = open.last().cloned().unwrap_or_default();
        match element.name().as_ref() {
            b"system" => has_system = true,
            b"cpu" => {
                route.numa = attribute("numaid")?.and_then(|number| number.parse().ok());
                overlay.cpus.extend(route.numa.zip(attribute("affinity")?.and_then(|mask| CpuSet::from_mask(&mask))));
            }
            b"pci" => {
                let address = attribute("busid")?.and_then(|text| PciAddress::parse(&text));
                let address = address.ok_or_else(|| fault(&"a <pci> element has no valid busid"))?;
                // A switch is one level here and two in sysfs: add the port above this element, then the element.
                route.hops.push(format!("above {at}"));
                overlay.devices.push(Location { pci: Some(address), ..route.clone() });
                route.hops.push(at.to_string());
            }
            _ => {}
        }
        open.push(route);
        if open.len() > DEEPEST || overlay.devices.len() + overlay.cpus.len() > MOST_DEVICES {
            return Err(format!("it is more than {DEEPEST} levels deep, or has more than {MOST_DEVICES} devices"));
        }
    }
}
