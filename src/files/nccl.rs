//! Reads NCCL's settings and NCCL's topology file.
//!
//! The kernel of a virtual machine usually cannot see the host's PCIe switches. Cloud providers describe the switches
//! in an XML file for NCCL, and `topology` uses the same file to find the NIC nearest to each GPU. The file's path is
//! one of NCCL's settings, so visdev looks up settings in the same places as NCCL does.

use super::error::{LOCAL_PREFIX, ReadError};
use super::reader::Reader;
use crate::model::{CpuSet, Env, Error, ErrorKind, Location, Result, limits};
use crate::text::escaped;

/// The setting that names the topology file.
pub(crate) const TOPOLOGY_FILE_VARIABLE: &str = "NCCL_TOPO_FILE";
/// The variable that names a configuration file to use instead of `~/.nccl.conf`.
const USER_FILE_VARIABLE: &str = "NCCL_CONF_FILE";
pub(crate) const HOME: &str = "HOME";
/// The environment variables that affect which of NCCL's files are read.
pub(crate) const PATH_VARIABLES: [&str; 3] = [TOPOLOGY_FILE_VARIABLE, USER_FILE_VARIABLE, HOME];

/// The system-wide configuration file.
const SITE_FILE: &str = "/etc/nccl.conf";
/// The user's configuration file. A node file stores it under this literal name, which does not reveal the user's name.
const HOME_FILE: &str = "~/.nccl.conf";

/// The value of one of NCCL's settings, and where the value came from.
pub(crate) struct Setting {
    pub value: String,
    /// The configuration file that has the setting, escaped for printing, or `None` if the environment has the setting.
    pub file: Option<String>,
}

impl Setting {
    /// Returns the value as a path for a [`Reader`]. An absolute path from the system-wide file is looked for under the
    /// reader's root, like that file itself. Any other path is the user's own, and gets the `local:` prefix.
    pub(super) fn path(&self) -> String {
        let is_under_root = self.file.as_deref() == Some(SITE_FILE) && self.value.starts_with('/');
        if is_under_root { self.value.clone() } else { [LOCAL_PREFIX, &self.value].concat() }
    }
}

/// Looks up the setting `name` in the environment, then in the user's file, and then in the system-wide file.
///
/// The first value found counts, even if it is empty. As in NCCL, a file that cannot be read is skipped.
pub(crate) fn read_setting(reader: &mut Reader, env: &Env, name: &str) -> Option<Setting> {
    let getenv = |variable| env.get(variable).map(|value| String::from_utf8_lossy(value).into_owned());
    if let Some(value) = getenv(name) {
        return Some(Setting { value, file: None });
    }
    let (user_file, data) = match getenv(USER_FILE_VARIABLE) {
        Some(path) if !path.is_empty() => {
            (escaped(&path), reader.read_configured_file(&[LOCAL_PREFIX, &path].concat(), limits::KERNEL_FILE_BYTES))
        }
        _ => {
            let path = getenv(HOME).map(|home| HOME_FILE.replace('~', &home));
            (HOME_FILE.into(), reader.read_with_alias(HOME_FILE, path.as_deref(), limits::KERNEL_FILE_BYTES))
        }
    };
    if let Some(value) = data.ok().and_then(|data| find_value(&data, name)) {
        return Some(Setting { value, file: Some(user_file) });
    }
    let site_data = reader.read_with_limit(SITE_FILE, limits::KERNEL_FILE_BYTES).ok()?;
    Some(Setting { value: find_value(&site_data, name)?, file: Some(SITE_FILE.into()) })
}

/// Returns the value from the first line of the form `NAME=value` in a configuration file.
fn find_value(data: &[u8], name: &str) -> Option<String> {
    let text = String::from_utf8_lossy(data);
    text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
}

/// The default topology file, which NVIDIA's `nvidia-topologyd` writes.
const DEFAULT_TOPOLOGY_FILE: &str = "/var/run/nvidia-topologyd/virtualTopology.xml";

/// The contents of a topology file.
#[derive(Default)]
pub(crate) struct TopologyFile {
    /// The file's path, escaped for printing.
    pub path: String,
    /// The location of each `<pci>` element. The names in these PCI paths are made up, and can only be compared with
    /// each other.
    pub devices: Vec<Location>,
    /// The id and the CPUs of each NUMA node for which the file gives both.
    pub cpus: Vec<(u32, CpuSet)>,
}

/// Reads the topology file that NCCL would use. Returns `None` if `NCCL_TOPO_FILE` is empty, or if that setting is
/// absent and the default file does not exist.
///
/// # Errors
/// `NotFound` if the file cannot be read, in which case NCCL continues without it. `Input` if the file is malformed or
/// too large.
pub(crate) fn read_topology_file(reader: &mut Reader, env: &Env) -> Result<Option<TopologyFile>> {
    let configured_path = match read_setting(reader, env, TOPOLOGY_FILE_VARIABLE) {
        Some(setting) if setting.value.is_empty() => return Ok(None),
        setting => setting.map(|setting| setting.path()),
    };
    let path = configured_path.as_deref().unwrap_or(DEFAULT_TOPOLOGY_FILE);
    let data = match reader.read_configured_file(path, limits::TOPOLOGY_FILE_BYTES) {
        Ok(data) => data,
        Err(ReadError::Missing) if configured_path.is_none() => return Ok(None),
        Err(error) => {
            let kind = if error == ReadError::TooLarge { ErrorKind::Input } else { ErrorKind::NotFound };
            return Err(Error::new(kind, format!("the topology file {}", error.describe(path))));
        }
    };
    let path = escaped(path.strip_prefix(LOCAL_PREFIX).unwrap_or(path));
    match parse_xml(&data) {
        Ok(file) => Ok(Some(TopologyFile { path, ..file })),
        Err(reason) => Err(Error::input(format!("the topology file {path} cannot be used: {}", escaped(reason)))),
    }
}

#[cfg(not(feature = "topology-file"))]
fn parse_xml(_: &[u8]) -> std::result::Result<TopologyFile, String> {
    Err("visdev was built without its `topology-file` feature".into())
}

/// Parses a topology file, in which nested `<pci>` elements describe the PCI tree. An error is a clause for a message.
///
/// ```text
/// <system>
///   <cpu numaid="0" affinity="0000ffff">
///     <pci busid="ffff:ff:01.0">        a switch, with the PCI path [port A]
///       <pci busid="0001:00:00.0"/>     a GPU, with the PCI path [port A, switch, port B]
///       <pci busid="0101:00:00.0"/>     a NIC, with the PCI path [port A, switch, port C]
///     </pci>
///   </cpu>
/// </system>
/// ```
///
/// A switch is one level in the file, but two levels in sysfs. Each element therefore gets a made-up port above it, so
/// that [`Location::distance`] works on both kinds of path. The GPU and the NIC above are at the distance `PIX`.
#[cfg(feature = "topology-file")]
fn parse_xml(data: &[u8]) -> std::result::Result<TopologyFile, String> {
    use quick_xml::events::Event;

    use crate::model::PciAddress;
    const MAX_DEPTH: usize = 32;
    const MAX_DEVICES: usize = 4096;

    let text = std::str::from_utf8(data).map_err(|_| "it is not UTF-8 text, which NCCL requires")?;
    let mut xml = quick_xml::Reader::from_str(text);
    xml.config_mut().expand_empty_elements = true;
    let mut file = TopologyFile::default();
    // For each open element, the location that its children inherit.
    let mut stack: Vec<Location> = Vec::new();
    let mut has_system = false;
    loop {
        let offset = xml.buffer_position();
        let with_line_number = |problem: &dyn std::fmt::Display| {
            let line = 1 + text.bytes().take(offset as usize).filter(|&byte| byte == b'\n').count();
            format!("line {line}: {problem}")
        };
        let element = match xml.read_event().map_err(|error| with_line_number(&error))? {
            Event::Start(element) => element,
            Event::End(_) => {
                stack.pop();
                continue;
            }
            Event::Eof if !stack.is_empty() => return Err("it ends before its last element is closed".into()),
            Event::Eof if !has_system => return Err("it has no <system> element".into()),
            Event::Eof => return Ok(file),
            _ => continue,
        };
        let attribute = |name: &str| {
            let found = element.try_get_attribute(name).map_err(|error| with_line_number(&error))?;
            Ok::<_, String>(found.map(|attribute| String::from_utf8_lossy(&attribute.value).trim().to_owned()))
        };
        let mut location = stack.last().cloned().unwrap_or_default();
        match element.name().as_ref() {
            b"system" => has_system = true,
            b"cpu" => {
                location.numa = attribute("numaid")?.and_then(|number| number.parse().ok());
                let cpus = attribute("affinity")?.and_then(|bitmap| CpuSet::from_hex_bitmap(&bitmap));
                if let (Some(numa), Some(cpus)) = (location.numa, cpus) {
                    file.cpus.push((numa, cpus));
                }
            }
            b"pci" => {
                let address = attribute("busid")?.and_then(|text| PciAddress::parse(&text));
                let address = address.ok_or_else(|| with_line_number(&"a <pci> element has no valid busid"))?;
                // The element's offset in the file gives unique names to the port above it and to the element itself.
                location.pci_path.push(format!("above {offset}"));
                file.devices.push(Location { pci: Some(address), ..location.clone() });
                location.pci_path.push(offset.to_string());
            }
            _ => {}
        }
        stack.push(location);
        if stack.len() > MAX_DEPTH || file.devices.len() + file.cpus.len() > MAX_DEVICES {
            return Err(format!("it is more than {MAX_DEPTH} levels deep, or has more than {MAX_DEVICES} devices"));
        }
    }
}
