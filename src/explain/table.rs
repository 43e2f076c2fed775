//! Aligned tables: a list's devices, and the distance matrix.

use std::fmt;

use crate::list::List;
use crate::model::device::Device;
use crate::model::text::join;
use crate::model::words::Distance;
use crate::place::locality::Locality;

/// Cells are ASCII, so their lengths are their widths.
pub(super) fn aligned(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns)
        .map(|column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        join(row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")), "  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn cell(fact: Option<impl fmt::Display>) -> String {
    fact.map_or("-".into(), |fact| fact.to_string())
}

fn index(device: &Device) -> String {
    cell(device.index().map(|index| join([index].into_iter().chain(device.part()), ".")))
}

/// The table that `visdev list` prints: a line for each device, or nothing if there is none.
impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_tiles = self.iter().any(|device| !device.tiles().is_empty());
        let titles = ["ORDINAL", "INDEX", "PCI", "UUID", "NUMA", "CPUS"]
            .into_iter()
            .chain(has_tiles.then_some("TILES"))
            .chain(["NAME"]);
        let row = |device: &Device| {
            let facts = [
                device.ordinal().to_string(),
                index(device),
                cell(device.pci()),
                cell(device.uuid()),
                cell(device.numa()),
                cell(device.cpus()),
            ];
            let tiles = cell(Some(join(device.tiles(), ",")).filter(|tiles| !tiles.is_empty()));
            facts.into_iter().chain(has_tiles.then_some(tiles)).chain([cell(device.name())]).collect()
        };
        let rows: Vec<Vec<String>> =
            [titles.map(String::from).collect()].into_iter().chain(self.iter().map(row)).collect();
        if self.is_empty() { Ok(()) } else { f.write_str(&aligned(&rows)) }
    }
}

const LEGEND: &str = "
Legend:
  X    = itself
  PIX  = at most one PCIe switch between them
  PXB  = several PCIe switches, but no host bridge
  PHB  = a PCIe host bridge, typically the CPU
  NODE = the link between host bridges of one NUMA node
  SYS  = the link between NUMA nodes
GPUs go by their ordinals. NVLink, XGMI and Xe Link do not show here.
";

/// The matrix that `visdev topo` prints, laid out as by `nvidia-smi topo -m`.
impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (gpus, nics) = (0..self.devices.len(), 0..self.nics().len());
        let names =
            gpus.clone().map(|gpu| format!("GPU{gpu}")).chain(self.nics().iter().map(|nic| nic.name().to_owned()));
        let distance =
            |is_itself: bool, distance: Option<Distance>| if is_itself { "X".into() } else { cell(distance) };
        let titles = ["CPU Affinity", "NUMA Affinity", "Index", "NIC"].map(String::from);
        let mut rows: Vec<Vec<String>> = vec![[String::new()].into_iter().chain(names.clone()).chain(titles).collect()];
        rows.extend(names.map(|name| vec![name]));
        for (gpu, device) in self.devices.iter().enumerate() {
            let row = &mut rows[1 + gpu];
            row.extend(gpus.clone().map(|other| distance(other == gpu, self.device_distance(gpu, other))));
            row.extend(nics.clone().map(|nic| cell(self.distance(gpu, nic))));
            row.extend([
                cell(device.cpus()),
                cell(device.numa()),
                index(device),
                cell(self.nic(gpu).map(|nic| nic.name())),
            ]);
        }
        for (at, nic) in self.nics().iter().enumerate() {
            let row = &mut rows[1 + gpus.len() + at];
            row.extend(gpus.clone().map(|gpu| cell(self.distance(gpu, at))));
            row.extend(nics.clone().map(|other| distance(other == at, self.nic_distance(at, other))));
            row.extend((!nic.is_fit()).then(|| if nic.is_active() { "(not used)" } else { "(down)" }.to_owned()));
        }
        if rows.len() == 1 { Ok(()) } else { write!(f, "{}{LEGEND}", aligned(&rows)) }
    }
}
