//! NCCL's topology file, which gives a virtual machine the PCI switches that its kernel cannot see.

use super::error::{LOCAL, ReadError};
use super::nccl;
use super::reader::Reader;
use crate::model::{CpuSet, Env, Error, ErrorKind, Location, Result, limits};
use crate::text::escaped;

/// Where NVIDIA's software puts the file, and where NCCL looks unless a setting names another.
const DEFAULT: &str = "/var/run/nvidia-topologyd/virtualTopology.xml";

/// What a topology file says, where the kernel of a virtual machine sees no switches.
#[derive(Default)]
pub(crate) struct TopologyFile {
    /// The file's path, fit to show.
    pub path: String,
    pub devices: Vec<Location>,
    /// The CPUs that it gives for its NUMA nodes.
    pub cpus: Vec<(u32, CpuSet)>,
}

/// Reads the file that NCCL would, if there is one.
///
/// # Errors
/// `NotFound` for a file that cannot be opened, which NCCL does without, and `Input` for a broken one.
pub(crate) fn read(reader: &mut Reader, env: &Env) -> Result<Option<TopologyFile>> {
    let named = match nccl::setting(reader, env, nccl::TOPOLOGY_FILE) {
        Some(setting) if setting.value.is_empty() => return Ok(None),
        setting => setting.map(|setting| setting.path()),
    };
    let path = named.as_deref().unwrap_or(DEFAULT);
    let data = match reader.read_named(path, limits::TOPOLOGY_FILE) {
        Ok(data) => data,
        Err(ReadError::Missing) if named.is_none() => return Ok(None),
        Err(error) => {
            let kind = if error == ReadError::TooLarge { ErrorKind::Input } else { ErrorKind::NotFound };
            return Err(Error::new(kind, format!("the topology file {}", error.describe(path))));
        }
    };
    let path = escaped(path.strip_prefix(LOCAL).unwrap_or(path));
    match parse(&data) {
        Ok(file) => Ok(Some(TopologyFile { path, ..file })),
        Err(why) => Err(Error::input(format!("the topology file {path} cannot be used: {}", escaped(why)))),
    }
}

#[cfg(not(feature = "topology-file"))]
fn parse(_: &[u8]) -> std::result::Result<TopologyFile, String> {
    Err("visdev was built without its `topology-file` feature".into())
}

#[cfg(feature = "topology-file")]
fn parse(data: &[u8]) -> std::result::Result<TopologyFile, String> {
    use quick_xml::events::Event;

    use crate::model::{CpuSet, Location, PciAddress};
    const DEEPEST: usize = 32;
    const MOST_DEVICES: usize = 4096;

    let text = std::str::from_utf8(data).map_err(|_| "it is not UTF-8 text, as NCCL needs")?;
    let mut xml = quick_xml::Reader::from_str(text);
    xml.config_mut().expand_empty_elements = true;
    let mut file = TopologyFile::default();
    // The route to each open element.
    let mut open: Vec<Location> = Vec::new();
    let mut has_system = false;
    loop {
        let at = xml.buffer_position();
        let at_line = |what: &dyn std::fmt::Display| {
            format!("line {}: {what}", 1 + text.bytes().take(at as usize).filter(|&byte| byte == b'\n').count())
        };
        let element = match xml.read_event().map_err(|error| at_line(&error))? {
            Event::Start(element) => element,
            Event::End(_) => {
                open.pop();
                continue;
            }
            Event::Eof if !open.is_empty() => return Err("it ends before its last element does".into()),
            Event::Eof if !has_system => return Err("it has no <system> element".into()),
            Event::Eof => return Ok(file),
            _ => continue,
        };
        let attribute = |name: &str| {
            let found = element.try_get_attribute(name).map_err(|error| at_line(&error))?;
            Ok::<_, String>(found.map(|attribute| String::from_utf8_lossy(&attribute.value).trim().to_owned()))
        };
        let mut route = open.last().cloned().unwrap_or_default();
        match element.name().as_ref() {
            b"system" => has_system = true,
            b"cpu" => {
                route.numa = attribute("numaid")?.and_then(|number| number.parse().ok());
                file.cpus.extend(route.numa.zip(attribute("affinity")?.and_then(|mask| CpuSet::from_mask(&mask))));
            }
            b"pci" => {
                let address = attribute("busid")?.and_then(|text| PciAddress::parse(&text));
                let address = address.ok_or_else(|| at_line(&"a <pci> element has no valid busid"))?;
                // A switch is one level here and two in sysfs: add the port above this element, then the element.
                route.hops.push(format!("above {at}"));
                file.devices.push(Location { pci: Some(address), ..route.clone() });
                route.hops.push(at.to_string());
            }
            _ => {}
        }
        open.push(route);
        if open.len() > DEEPEST || file.devices.len() + file.cpus.len() > MOST_DEVICES {
            return Err(format!("it is more than {DEEPEST} levels deep, or has more than {MOST_DEVICES} devices"));
        }
    }
}
