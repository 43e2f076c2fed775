//! The serial numbers that two product families put in their UUIDs, in place of the PCI address.

use crate::files::{ReadError, Reader, pci};
use crate::model::{Doubt, PciAddress, Serial};
use crate::text::{parse_decimal, parse_hex};

const TELEMETRY: &str = "/sys/class/intel_pmt";
const SERIAL_GUID: u64 = 0x41fe79a5;
const SERIAL_AT: u64 = 64;

/// What a file gave. `None` if the driver cannot read it either, which leaves the UUID its PCI form.
type Found<T> = Result<Option<T>, Box<Doubt>>;

fn found<T>(path: &str, outcome: Result<T, ReadError>) -> Found<T> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(ReadError::Missing | ReadError::Denied | ReadError::Forbidden) => Ok(None),
        Err(error) => Err(Box::new(error.assumed(path, "that card's UUID is assumed to come from its PCI address"))),
    }
}

/// An Arc A or Flex card has one under the out-of-tree i915.
pub(super) fn firmware_serial(reader: &mut Reader, path: &str) -> Found<Serial> {
    let id = found(path, reader.value(path, |text| parse_hex(text.trim_start_matches("0x"))))?;
    Ok(id.map(|id| Serial { bytes: id.to_le_bytes(), sources: usize::MAX }))
}

/// The node's telemetry nodes, once listed: ascending, each with its place in the device tree.
#[derive(Default)]
pub(super) struct Telemetry(Option<Vec<(u32, String)>>);

impl Telemetry {
    /// A Max card's. As a rule only root may read it, so users and root get different UUIDs for one card.
    pub(super) fn serial(&mut self, reader: &mut Reader, card: PciAddress) -> Found<Serial> {
        let numbers = self.nodes_of(reader, card).unwrap_or_default();
        let Some(first) = numbers.first() else { return Ok(None) };
        let [guid, offset, data] = ["guid", "offset", "telem"].map(|file| format!("{TELEMETRY}/telem{first}/{file}"));
        if found(&guid, reader.value(&guid, |text| parse_hex(text.strip_prefix("0x")?)))? != Some(SERIAL_GUID) {
            return Ok(None);
        }
        let Some(offset) = found(&offset, reader.value(&offset, parse_decimal::<u32>))? else { return Ok(None) };
        let bytes = found(&data, reader.read_word(&data, SERIAL_AT + u64::from(offset)))?;
        Ok(bytes.map(|bytes| Serial { bytes, sources: numbers.len() }))
    }

    /// The numbers of the nodes below the card's grandparent, which is the upstream port of its own switch.
    fn nodes_of(&mut self, reader: &mut Reader, card: PciAddress) -> Option<Vec<u32>> {
        let all = self.0.get_or_insert_with(|| {
            let numbers = reader.numbered(TELEMETRY, "telem").unwrap_or_default();
            numbers.into_iter().filter_map(|n| Some((n, reader.link(&format!("{TELEMETRY}/telem{n}"))?))).collect()
        });
        if all.is_empty() {
            return None;
        }
        let place = reader.link(&pci::folder(card))?;
        let grandparent = place.trim_start_matches(['.', '/']).rsplitn(3, '/').nth(2)?;
        Some(all.iter().filter(|(_, place)| place.contains(grandparent)).map(|&(number, _)| number).collect())
    }
}
