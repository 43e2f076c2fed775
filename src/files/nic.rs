//! Reads the node's RDMA and Slingshot NICs from sysfs, and the PCI paths of NICs and GPUs.
//!
//! This module only collects facts. `topology` decides which NICs are eligible, and which NIC is nearest to a GPU.

use super::error::ReadError;
use super::pci;
use super::reader::Reader;
use crate::model::{Access, Code, Location, Nic, NicKind, Note, PciAddress, Transport};
use crate::sort::CompactSort;
use crate::text::{NulString, parse_decimal};

/// The sysfs class of InfiniBand, RoCE and EFA NICs.
const RDMA: &str = "/sys/class/infiniband";
/// The sysfs class that tells which `/dev/infiniband/uverbsN` belongs to which RDMA NIC.
const VERBS: &str = "/sys/class/infiniband_verbs";
/// The sysfs class of Slingshot NICs.
const SLINGSHOT: &str = "/sys/class/cxi";
/// The PCI vendor id of EFA NICs.
const AMAZON_VENDOR_ID: u16 = 0x1d0f;
/// The assumed rate of a Slingshot NIC in Gb/s, since sysfs does not give the rate.
const SLINGSHOT_RATE: u32 = 200;

/// Returns the RDMA NICs and then the Slingshot NICs, each sorted by name, which need not be the order of their PCI
/// addresses. Adds a warning to `notes` for a file that cannot be used.
pub(crate) fn read_nics(reader: &mut Reader, notes: &mut Vec<Note>) -> Vec<Nic> {
    let mut nics = Vec::new();
    for class in [RDMA, SLINGSHOT] {
        let mut names = match reader.list(class) {
            Ok(names) => names,
            // The reader reports I/O errors itself.
            Err(ReadError::Missing | ReadError::Unreadable) => continue,
            Err(error) => {
                notes.push(Note::warning(Code::BAD_KERNEL_FILE, error.describe(class)));
                continue;
            }
        };
        // Skip names with unusual characters. A name is written to variables such as `NCCL_IB_HCA`, which have no
        // quoting.
        names.retain(|name| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        });
        names.compact_sort_by_key(|name| natural_sort_key(name));
        nics.extend(names.into_iter().map(|name| read_nic(reader, class, name, notes)));
    }
    if !nics.is_empty() && reader.can_test_nic_access() {
        test_access(reader, &mut nics);
    }
    nics
}

/// Sets each NIC's `access`. Inside a container, sysfs lists every NIC, but only those whose device nodes can be opened
/// are usable. After an I/O error a NIC stays accessible, and the reader reports the error.
fn test_access(reader: &mut Reader, nics: &mut [Nic]) {
    let has_verbs = nics.iter().any(|nic| nic.transport != Transport::Slingshot);
    let verbs_nodes = if has_verbs { verbs_nodes(reader) } else { Ok(Vec::new()) };
    for nic in nics {
        let device_node = match (nic.transport, &verbs_nodes) {
            (Transport::Slingshot, _) => Some(format!("/dev/{}", nic.name())),
            (_, Ok(nodes)) => nodes.iter().find(|(name, _)| *name == nic.name()).map(|(_, path)| path.clone()),
            // The class does not exist until the kernel module ib_uverbs is loaded.
            (_, Err(ReadError::Missing)) => None,
            (_, Err(_)) => continue,
        };
        nic.access = match device_node {
            Some(path) => reader.access(&path).unwrap_or(Access::Granted),
            None => Access::Absent,
        };
    }
}

/// Returns the name of each RDMA NIC that has a device node, with the path of that device node.
fn verbs_nodes(reader: &mut Reader) -> Result<Vec<(String, String)>, ReadError> {
    let mut nodes = Vec::new();
    for number in reader.list_numbers(VERBS, "uverbs")? {
        match read_trimmed(reader, &format!("{VERBS}/uverbs{number}/ibdev")) {
            Ok(name) => nodes.push((name, format!("/dev/infiniband/uverbs{number}"))),
            Err(ReadError::Missing) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(nodes)
}

/// Returns a sort key in which each number is padded with zeros to ten digits, so that `mlx5_10` sorts after `mlx5_9`.
fn natural_sort_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.extend(std::iter::repeat_n(b'0', 10usize.saturating_sub(run.len())));
        }
        key.extend_from_slice(run);
    }
    key
}

/// Returns the root bus and the bridges that lead to a PCI function, or an empty list if they are unknown.
pub(crate) fn read_pci_path(reader: &mut Reader, pci: PciAddress) -> Vec<String> {
    let (pci_path, _) = parse_sysfs_path(&reader.read_link(&pci::directory_path(pci)).unwrap_or_default());
    pci_path
}

/// Parses a path under /sys/devices into a PCI path, and the address of the function that the PCI path leads to.
///
/// For example, `/sys/devices/pci0000:10/0000:10:01.0/0000:11:00.0/infiniband/mlx5_0` gives the PCI path
/// `["pci0000:10", "0000:10:01.0"]` and the function `0000:11:00.0`.
fn parse_sysfs_path(path: &str) -> (Vec<String>, Option<PciAddress>) {
    // Find the root bus by its name. Hyper-V's VMBus puts directories above the root bus that say nothing about
    // distance.
    let is_root_bus = |name: &str| name.strip_prefix("pci").is_some_and(|bus| bus.contains(':'));
    let mut components = path.split('/').skip_while(|name| !is_root_bus(name));
    let root_bus = components.next();
    let functions = components.filter(|name| PciAddress::parse(name).is_some());
    let mut pci_path: Vec<String> = root_bus.into_iter().chain(functions).map(str::to_owned).collect();
    let function = pci_path.pop().and_then(|last| PciAddress::parse(&last));
    (pci_path, function)
}

/// Reads the NIC `name` of the sysfs class `class`. The NIC's access and eligibility are set later.
fn read_nic(reader: &mut Reader, class: &str, name: String, notes: &mut Vec<Note>) -> Nic {
    let directory = format!("{class}/{name}");
    let numa = reader.read_value(&format!("{directory}/device/numa_node"), pci::parse_numa_node).ok().flatten();
    let (hops, pci) = match parse_sysfs_path(&reader.read_link(&directory).unwrap_or_default()) {
        (hops, Some(pci)) => (hops, Some(pci)),
        // If the class's entry does not link into the PCI tree, find the address through the `device` link.
        _ => {
            let pci = reader.read_link_name(&format!("{directory}/device")).and_then(|name| PciAddress::parse(&name));
            (pci.map(|pci| read_pci_path(reader, pci)).unwrap_or_default(), pci)
        }
    };
    let mut nic = Nic {
        name: NulString::new(name),
        pci: pci.map(NulString::new),
        is_eligible: false,
        location: Location { pci, numa, pci_path: hops, ..Location::default() },
        transport: Transport::Slingshot,
        active_port: None,
        access: Access::Granted,
        physical_function: None,
        manages_nvlink: false,
        kind: NicKind::default(),
    };
    if class == SLINGSHOT {
        nic.kind = NicKind { rate: SLINGSHOT_RATE, driver: "cxi".into(), ..NicKind::default() };
        nic.active_port = is_slingshot_up(reader, &directory).then_some(1);
        return nic;
    }
    nic.kind.driver = reader.read_link_name(&format!("{directory}/device/driver")).unwrap_or_default();
    nic.physical_function =
        reader.read_link_name(&format!("{directory}/device/physfn")).and_then(|name| PciAddress::parse(&name));
    let is_efa = match nic.kind.driver.as_str() {
        "efa" => true,
        "mlx5_core" => false,
        _ => pci::read_id(reader, &format!("{directory}/device/vendor")) == Ok(AMAZON_VENDOR_ID),
    };
    nic.transport = if is_efa { Transport::Efa } else { Transport::Verbs };
    match read_active_port(reader, &directory, &mut nic.kind) {
        Ok(port) => nic.active_port = port,
        Err(reason) => {
            let message = format!("{reason}, so {} is assumed to be down", nic.name());
            notes.push(Note::warning(Code::BAD_KERNEL_FILE, message));
        }
    }
    nic
}

/// Reads a file as trimmed text. Unlike the reader's own method for text, this accepts a file with no final newline.
fn read_trimmed(reader: &mut Reader, path: &str) -> Result<String, ReadError> {
    reader.read(path).map(|data| String::from_utf8_lossy(&data).trim().to_owned())
}

/// Returns the number of an RDMA NIC's first active port, or `None` if all ports are down. Stores that port's rate and
/// link layer in `kind`. An error is a clause that describes the unusable file.
fn read_active_port(reader: &mut Reader, directory: &str, kind: &mut NicKind) -> Result<Option<u32>, String> {
    const ACTIVE: u8 = 4;
    let ports = format!("{directory}/ports");
    for port in reader.list_numbers(&ports, "").map_err(|error| error.describe(&ports))? {
        // The state is written as in "4: ACTIVE".
        let path = format!("{ports}/{port}/state");
        let text = read_trimmed(reader, &path).map_err(|error| error.describe(&path))?;
        let state = text.split_once(": ").and_then(|(number, _)| parse_decimal::<u8>(number));
        let Some(state) = state else { return Err(ReadError::Garbled.describe(&path)) };
        if state == ACTIVE {
            // The rate is written as in "200 Gb/sec (4X HDR)". A fraction, as in "2.5", is dropped.
            let rate = read_trimmed(reader, &format!("{ports}/{port}/rate")).unwrap_or_default();
            kind.rate = rate.split([' ', '.']).next().and_then(parse_decimal).unwrap_or(0);
            kind.link_layer = read_trimmed(reader, &format!("{ports}/{port}/link_layer")).unwrap_or_default();
            return Ok(Some(port));
        }
    }
    Ok(None)
}

/// Returns whether a Slingshot NIC's link is up. Like libfabric, this checks the network interface at the same PCI
/// address, whose number need not match the NIC's.
fn is_slingshot_up(reader: &mut Reader, directory: &str) -> bool {
    let net = format!("{directory}/device/net");
    // A network namespace can hide the interface. The NIC still works then, so assume that it is up.
    let Some(device) = reader.list(&net).unwrap_or_default().into_iter().min() else { return true };
    match read_trimmed(reader, &format!("{net}/{device}/operstate")).as_deref() {
        Ok("unknown") => read_trimmed(reader, &format!("{net}/{device}/carrier")).as_deref() == Ok("1"),
        state => state == Ok("up"),
    }
}

/// Returns whether a ConnectX NIC's vital product data (VPD) marks it as only managing the NVLink switches. Only root
/// can read the VPD, so the result is `false` for other users.
pub(crate) fn manages_nvlink(reader: &mut Reader, nic: &Nic) -> bool {
    let Some(address) = nic.location.pci else { return false };
    nic.transport == Transport::Verbs && reader.file_contains(&pci::file_path(address, "vpd"), b"SMDL=SW_MNG")
}
