//! RDMA and Slingshot NICs, and the PCI routes to them and to the GPUs.

use super::error::ReadError;
use super::pci;
use super::reader::Reader;
use crate::model::{Access, Code, Location, Nic, NicKind, Note, PciAddress, Transport};
use crate::sort::CompactSort;
use crate::text::{NulString, parse_decimal};

const RDMA: &str = "/sys/class/infiniband";
const VERBS: &str = "/sys/class/infiniband_verbs";
const SLINGSHOT: &str = "/sys/class/cxi";
const AMAZON: u16 = 0x1d0f;
/// In Gb/s. The class shows no rate.
const SLINGSHOT_RATE: u32 = 200;

/// In the natural order of their names, which need not be that of their addresses.
pub(crate) fn read(reader: &mut Reader, notes: &mut Vec<Note>) -> Vec<Nic> {
    let mut nics = Vec::new();
    for class in [RDMA, SLINGSHOT] {
        let mut names = match reader.list(class) {
            Ok(names) => names,
            // The reader itself tells of an I/O error.
            Err(ReadError::Missing | ReadError::Unreadable) => continue,
            Err(error) => {
                notes.push(Note::warning(Code::BAD_KERNEL_FILE, error.describe(class)));
                continue;
            }
        };
        // The names go into variables whose syntax has no quoting.
        names.retain(|name| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        });
        names.compact_sort_by_key(|name| natural_key(name));
        nics.extend(names.into_iter().map(|name| read_one(reader, class, name, notes)));
    }
    if !nics.is_empty() && reader.shows_nic_access() {
        test_access(reader, &mut nics);
    }
    nics
}

/// A container's sysfs lists every NIC, but a transport can use only those whose device nodes it may open.
/// A passing error says nothing about a NIC, and the reader itself tells of it.
fn test_access(reader: &mut Reader, nics: &mut [Nic]) {
    let has_verbs = nics.iter().any(|nic| nic.transport != Transport::Slingshot);
    let verbs_nodes = if has_verbs { verbs_nodes(reader) } else { Ok(Vec::new()) };
    for nic in nics {
        let node = match (nic.transport, &verbs_nodes) {
            (Transport::Slingshot, _) => Some(format!("/dev/{}", nic.name())),
            (_, Ok(nodes)) => nodes.iter().find(|(name, _)| *name == nic.name()).map(|(_, node)| node.clone()),
            // There is no such class until the module ib_uverbs is loaded.
            (_, Err(ReadError::Missing)) => None,
            (_, Err(_)) => continue,
        };
        nic.access = node.map_or(Access::Absent, |node| reader.access(&node).unwrap_or(Access::Granted));
    }
}

/// The name of each RDMA NIC that has a device node, with that node's path.
fn verbs_nodes(reader: &mut Reader) -> Result<Vec<(String, String)>, ReadError> {
    let mut nodes = Vec::new();
    for number in reader.numbered(VERBS, "uverbs")? {
        match word(reader, &format!("{VERBS}/uverbs{number}/ibdev")) {
            Ok(name) => nodes.push((name, format!("/dev/infiniband/uverbs{number}"))),
            Err(ReadError::Missing) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(nodes)
}

/// Pads each run of digits, so that `mlx5_10` follows `mlx5_9`.
fn natural_key(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padding = |run: &[u8]| if run[0].is_ascii_digit() { 10usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', padding(run)).chain(run.iter().copied())).collect()
}

/// The way to a PCI function. Its link in /sys/bus/pci names every bridge on it.
pub(crate) fn hops_to(reader: &mut Reader, pci: PciAddress) -> Vec<String> {
    hops(&reader.link(&pci::folder(pci)).unwrap_or_default()).0
}

/// The root bus and bridges in a sysfs path, and the function at its end.
/// The root bus is found by name, since VMBus puts folders above it that say nothing of closeness.
fn hops(path: &str) -> (Vec<String>, Option<PciAddress>) {
    let is_root_bus = |part: &&str| part.strip_prefix("pci").is_some_and(|bus| bus.contains(':'));
    let mut parts = path.split('/').skip_while(|part| !is_root_bus(part));
    let root = parts.next();
    let mut hops: Vec<String> =
        root.into_iter().chain(parts.filter(|part| PciAddress::parse(part).is_some())).map(str::to_owned).collect();
    let function = hops.pop().and_then(|last| PciAddress::parse(&last));
    (hops, function)
}

fn read_one(reader: &mut Reader, class: &str, name: String, notes: &mut Vec<Note>) -> Nic {
    let folder = format!("{class}/{name}");
    let numa = reader.value(&format!("{folder}/device/numa_node"), pci::parse_numa_node).ok().flatten();
    let (hops, pci) = match hops(&reader.link(&folder).unwrap_or_default()) {
        (hops, Some(pci)) => (hops, Some(pci)),
        _ => {
            let pci = reader.link_name(&format!("{folder}/device")).and_then(|name| PciAddress::parse(&name));
            (pci.map(|pci| hops_to(reader, pci)).unwrap_or_default(), pci)
        }
    };
    let mut nic = Nic {
        name: NulString::new(name),
        pci: pci.map(NulString::new),
        is_fit: false,
        location: Location { pci, numa, hops, ..Location::default() },
        transport: Transport::Slingshot,
        active_port: None,
        access: Access::Granted,
        parent: None,
        manages_nvlink: false,
        grade: NicKind::default(),
    };
    if class == SLINGSHOT {
        nic.grade = NicKind { rate: SLINGSHOT_RATE, driver: "cxi".into(), ..NicKind::default() };
        nic.active_port = is_slingshot_up(reader, &folder).then_some(1);
        return nic;
    }
    nic.grade.driver = reader.link_name(&format!("{folder}/device/driver")).unwrap_or_default();
    nic.parent = reader.link_name(&format!("{folder}/device/physfn")).and_then(|name| PciAddress::parse(&name));
    let is_efa = match nic.grade.driver.as_str() {
        "efa" => true,
        "mlx5_core" => false,
        _ => pci::id(reader, &format!("{folder}/device/vendor")) == Ok(AMAZON),
    };
    nic.transport = if is_efa { Transport::Efa } else { Transport::Verbs };
    match active_port(reader, &folder, &mut nic.grade) {
        Ok(port) => nic.active_port = port,
        Err(why) => {
            notes.push(Note::warning(Code::BAD_KERNEL_FILE, format!("{why}, so {} is taken to be down", nic.name())))
        }
    }
    nic
}

/// Unlike `Reader::text`, this takes a file with no final line end.
fn word(reader: &mut Reader, path: &str) -> Result<String, ReadError> {
    reader.read(path).map(|data| String::from_utf8_lossy(&data).trim().to_owned())
}

fn active_port(reader: &mut Reader, folder: &str, grade: &mut NicKind) -> Result<Option<u32>, String> {
    let ports = format!("{folder}/ports");
    for port in reader.numbered(&ports, "").map_err(|error| error.describe(&ports))? {
        let path = format!("{ports}/{port}/state");
        let state = word(reader, &path).and_then(|text| {
            parse_decimal::<u8>(text.split_once(": ").unwrap_or_default().0).ok_or(ReadError::Garbled)
        });
        const ACTIVE: u8 = 4;
        if state.map_err(|error| error.describe(&path))? == ACTIVE {
            let rate = word(reader, &format!("{ports}/{port}/rate")).unwrap_or_default();
            grade.rate = rate.split([' ', '.']).next().and_then(parse_decimal).unwrap_or(0);
            grade.link_layer = word(reader, &format!("{ports}/{port}/link_layer")).unwrap_or_default();
            return Ok(Some(port));
        }
    }
    Ok(None)
}

/// As libfabric does, asks the network device at the same address, whose number need not be the NIC's.
fn is_slingshot_up(reader: &mut Reader, folder: &str) -> bool {
    let net = format!("{folder}/device/net");
    // A network namespace hides that device, and the NIC works all the same.
    let Some(device) = reader.list(&net).unwrap_or_default().into_iter().min() else { return true };
    match word(reader, &format!("{net}/{device}/operstate")).as_deref() {
        Ok("unknown") => word(reader, &format!("{net}/{device}/carrier")).as_deref() == Ok("1"),
        state => state == Ok("up"),
    }
}

/// Whether a ConnectX function says in its vital product data that it only manages the NVLink switches. Only root can
/// read that.
pub(crate) fn manages_nvlink(reader: &mut Reader, nic: &Nic) -> bool {
    let vpd = nic.location.pci.filter(|_| nic.transport == Transport::Verbs).map(|address| pci::file(address, "vpd"));
    vpd.is_some_and(|path| reader.has_mark(&path, b"SMDL=SW_MNG"))
}
