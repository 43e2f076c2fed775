//! Aligned tables: a list's devices, a plan's ranks, and the distance matrix.

use std::fmt;

use crate::list::List;
use crate::model::{Device, Distance};
use crate::place::Plan;
use crate::text::join;
use crate::topology::Locality;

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

pub(crate) fn cell(fact: Option<impl fmt::Display>) -> String {
    fact.map_or("-".into(), |fact| fact.to_string())
}

/// The table that `visdev list` prints: a line for each device, or nothing if there is none.
impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const TILES_COLUMN: usize = 6;
        if self.is_empty() {
            return Ok(());
        }
        let titles = ["ORDINAL", "INDEX", "PCI", "UUID", "NUMA", "CPUS", "TILES", "NAME"];
        let mut rows = vec![titles.map(String::from).to_vec()];
        for device in self {
            rows.push(vec![
                device.ordinal().to_string(),
                cell(device.info.label()),
                cell(device.pci()),
                cell(device.uuid()),
                cell(device.numa()),
                cell(device.cpus()),
                cell((!device.tiles().is_empty()).then(|| join(device.tiles(), ","))),
                cell(device.name()),
            ]);
        }
        if self.iter().all(|device| device.tiles().is_empty()) {
            for row in &mut rows {
                row.remove(TILES_COLUMN);
            }
        }
        f.write_str(&aligned(&rows))
    }
}

/// The table that `visdev plan` prints: a line for each rank.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |text: String| cell((!text.is_empty()).then_some(text));
        let titles = ["RANK", "ORDINAL", "INDEX", "PCI", "CPUS", "MEMORY", "NICS"];
        let mut rows = vec![titles.map(String::from).to_vec()];
        for (rank, pick) in self.picks().iter().enumerate() {
            let each = |fact: fn(&Device) -> String| list(join(pick.devices().iter().map(fact), ","));
            rows.push(vec![
                rank.to_string(),
                each(|device| device.ordinal().to_string()),
                each(|device| cell(device.info.label())),
                each(|device| cell(device.pci())),
                cell(pick.cpus()),
                list(join(pick.memory(), ",")),
                list(join(self.nics(rank), ",")),
            ]);
        }
        f.write_str(&aligned(&rows))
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

/// The matrix that `visdev topo` prints, laid out as by the smi tools.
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
                cell(device.info.label()),
                cell(self.nic(gpu).map(|nic| nic.name())),
            ]);
        }
        for (at, nic) in self.nics().iter().enumerate() {
            let row = &mut rows[1 + gpus.len() + at];
            row.extend(gpus.clone().map(|gpu| cell(self.distance(gpu, at))));
            row.extend(nics.clone().map(|other| distance(other == at, self.nic_distance(at, other))));
            row.extend(nic.why_unfit().map(|why| format!("({why})")));
        }
        if rows.len() == 1 { Ok(()) } else { write!(f, "{}{LEGEND}", aligned(&rows)) }
    }
}
