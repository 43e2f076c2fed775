//! Aligned tables: a list's devices, a plan's ranks, and the distance matrix.

use std::fmt;

use crate::list::{List, Plan};
use crate::model::{Device, Distance, Link, LinkKind, Note};
use crate::text::join;
use crate::topology::Locality;

/// Cells are ASCII, so their lengths are their widths.
pub(crate) fn aligned(rows: &[Vec<String>]) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns)
        .map(|column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        join(row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")), "  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// Removes those of the columns with these titles that have no fact in them.
pub(super) fn drop_empty_columns(rows: &mut [Vec<String>], titles: &[&str]) {
    for column in (0..rows[0].len()).rev() {
        if titles.contains(&rows[0][column].as_str()) && rows[1..].iter().all(|row| row[column] == "-") {
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
}

pub(crate) fn cell(fact: Option<impl fmt::Display>) -> String {
    fact.map_or("-".into(), |fact| fact.to_string())
}

/// A device's name, with a mark if it is the processor's integrated GPU.
pub(crate) fn name_cell(device: &Device) -> String {
    cell(device.name()) + integrated_mark(device.is_integrated())
}

pub(super) fn integrated_mark(is_integrated: bool) -> &'static str {
    if is_integrated { " (integrated)" } else { "" }
}

/// The table that `visdev list` prints: a line for each device, or nothing if there is none.
impl fmt::Display for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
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
                name_cell(device),
            ]);
        }
        drop_empty_columns(&mut rows, &["TILES"]);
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
                each(|device| cell(device.ordinal)),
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
";

/// What `visdev topo` prints: the distances, and the links between GPUs.
pub(crate) struct Matrix<'a> {
    pub locality: &'a Locality,
    /// For each device, as far as they are known.
    pub links: &'a [Option<Vec<Link>>],
    /// Why they are not known.
    pub note: Option<&'a Note>,
}

impl Matrix<'_> {
    pub(crate) fn notes(&self) -> impl Iterator<Item = &Note> {
        self.locality.notes().iter().chain(self.note)
    }

    pub(super) fn links_of(&self, ordinal: usize) -> Option<&[Link]> {
        self.links.get(ordinal)?.as_deref()
    }

    fn legend(&self) -> String {
        let has = |kind| self.links.iter().flatten().flatten().any(|link| link.kind() == kind);
        let mut legend = LEGEND.to_owned();
        if has(LinkKind::NvLink) {
            legend += "  NV#  = so many NVLinks; through switches, all of the GPU's, which its peers share\n";
        }
        if has(LinkKind::Xgmi) {
            legend += "  XGMI# = so many XGMI links; pairs that are routed over other GPUs show their PCI distance\n";
        }
        let are_known = (0..self.locality.devices.len()).all(|ordinal| self.links_of(ordinal).is_some());
        legend + "GPUs go by their ordinals." + if are_known { "\n" } else { " Links between them are not known.\n" }
    }
}

/// The matrix of `visdev topo`, with PCI alone between the GPUs.
impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Matrix { locality: self, links: &[], note: None }.fmt(f)
    }
}

/// Laid out as by nvidia-smi.
impl fmt::Display for Matrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let locality = self.locality;
        let (gpus, nics) = (0..locality.devices.len(), 0..locality.nics().len());
        let names =
            gpus.clone().map(|gpu| format!("GPU{gpu}")).chain(locality.nics().iter().map(|nic| nic.name().to_owned()));
        let distance =
            |is_itself: bool, distance: Option<Distance>| if is_itself { "X".into() } else { cell(distance) };
        let titles = ["CPU Affinity", "NUMA Affinity", "Index", "NIC"].map(String::from);
        let mut rows: Vec<Vec<String>> = vec![[String::new()].into_iter().chain(names.clone()).chain(titles).collect()];
        rows.extend(names.map(|name| vec![name]));
        for (gpu, device) in locality.devices.iter().enumerate() {
            let row = &mut rows[1 + gpu];
            row.extend(gpus.clone().map(|other| distance(other == gpu, locality.device_distance(gpu, other))));
            for link in self.links_of(gpu).unwrap_or_default() {
                row[1 + link.peer()] = link.to_string();
            }
            row.extend(nics.clone().map(|nic| cell(locality.distance(gpu, nic))));
            row.extend([
                cell(device.cpus()),
                cell(device.numa()),
                cell(device.info.label()),
                cell(locality.nic(gpu).map(|nic| nic.name())),
            ]);
        }
        for (at, nic) in locality.nics().iter().enumerate() {
            let row = &mut rows[1 + gpus.len() + at];
            row.extend(gpus.clone().map(|gpu| cell(locality.distance(gpu, at))));
            row.extend(nics.clone().map(|other| distance(other == at, locality.nic_distance(at, other))));
            row.extend(nic.why_unfit().map(|why| format!("({why})")));
        }
        if rows.len() == 1 { Ok(()) } else { write!(f, "{}{}", aligned(&rows), self.legend()) }
    }
}
