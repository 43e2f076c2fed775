//! Text tables with aligned columns: a list's devices, a plan's ranks, and the matrix of distances.
//!
//! A table is a list of rows, each of which is a list of strings. The first row normally holds the titles. The helpers
//! at the top of this file are also used by explain.rs and by the tool's own tables.

use std::fmt;

use crate::list::{List, Plan};
use crate::model::{Device, Link, LinkKind, Note};
use crate::text::join;
use crate::topology::Locality;

/// The cell for a value that is unknown or absent.
const EMPTY_CELL: &str = "-";

/// Formats rows as lines of left-aligned columns, two spaces apart. The rows may have different lengths.
///
/// The cells must be ASCII, since a cell's length in bytes is taken as its width.
pub(crate) fn format_table(rows: &[Vec<String>]) -> String {
    let column_count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut widths = vec![0; column_count];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.len().max(*width);
        }
    }
    let mut table = String::new();
    for row in rows {
        let padded_cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        table += join(padded_cells, "  ").trim_end();
        table += "\n";
    }
    table
}

/// Removes each column that has one of the `optional_titles` and only empty cells. The first row holds the titles.
pub(super) fn drop_empty_columns(rows: &mut [Vec<String>], optional_titles: &[&str]) {
    for column in (0..rows[0].len()).rev() {
        let is_optional = optional_titles.contains(&rows[0][column].as_str());
        if is_optional && rows[1..].iter().all(|row| row[column] == EMPTY_CELL) {
            for row in rows.iter_mut() {
                row.remove(column);
            }
        }
    }
}

/// Returns the cell for a value, which is `-` for `None`.
pub(crate) fn cell(value: Option<impl fmt::Display>) -> String {
    value.map_or(EMPTY_CELL.into(), |value| value.to_string())
}

/// Returns the cell for a comma-separated list, which is `-` for an empty list.
fn list_cell(list: String) -> String {
    if list.is_empty() { EMPTY_CELL.into() } else { list }
}

/// Returns the cell for a device's name, followed by "(integrated)" if the device is the processor's own GPU.
pub(crate) fn name_cell(device: &Device) -> String {
    cell(device.name()) + integrated_suffix(device.is_integrated())
}

pub(super) fn integrated_suffix(is_integrated: bool) -> &'static str {
    if is_integrated { " (integrated)" } else { "" }
}

/// Formats the table that `visdev list` prints, with one line for each device. An empty list prints nothing.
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
                cell(device.info.index_label()),
                cell(device.pci()),
                cell(device.uuid()),
                cell(device.numa()),
                cell(device.cpus()),
                list_cell(join(device.tiles(), ",")),
                name_cell(device),
            ]);
        }
        drop_empty_columns(&mut rows, &["TILES"]);
        f.write_str(&format_table(&rows))
    }
}

/// Formats the table that `visdev plan` prints, with one line for each rank.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let titles = ["RANK", "ORDINAL", "INDEX", "PCI", "CPUS", "MEMORY", "NICS"];
        let mut rows = vec![titles.map(String::from).to_vec()];
        for (rank, pick) in self.picks().iter().enumerate() {
            // A rank may have several devices, so these columns list one value for each device.
            let per_device = |value: fn(&Device) -> String| list_cell(join(pick.devices().iter().map(value), ","));
            rows.push(vec![
                rank.to_string(),
                per_device(|device| cell(device.ordinal)),
                per_device(|device| cell(device.info.index_label())),
                per_device(|device| cell(device.pci())),
                cell(pick.cpus()),
                list_cell(join(pick.memory(), ",")),
                list_cell(join(self.nics(rank), ",")),
            ]);
        }
        f.write_str(&format_table(&rows))
    }
}

/// Formats the matrix that `visdev topo` prints, but with only PCI distances between the GPUs, and no NVLink or XGMI.
impl fmt::Display for Locality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DistanceMatrix::without_links(self).fmt(f)
    }
}

/// The result of `visdev topo`: the distances among GPUs and NICs, and the direct links between the GPUs.
///
/// The text has the layout of `nvidia-smi topo -m`:
///
/// ```text
///         GPU0  GPU2  mlx5_0  CPU Affinity  NUMA Affinity  Ordinal  NIC
/// GPU0    X     NV12  PIX     0-31          0              0        mlx5_0
/// GPU2    NV12  X     SYS     32-63         1              1        mlx5_0
/// mlx5_0  PIX   SYS   X
/// ```
pub(crate) struct DistanceMatrix<'a> {
    pub locality: &'a Locality,
    /// The links of each device, by ordinal. A device's links are unknown if its entry is `None` or is missing.
    pub links: &'a [Option<Vec<Link>>],
    /// The reason why some links are not known.
    pub note: Option<&'a Note>,
}

/// The cell on the matrix's diagonal.
const SELF_CELL: &str = "X";

const LEGEND: &str = "
Legend:
  X     = the same device
  PIX   = connected through at most one PCIe switch
  PXB   = connected through several PCIe switches, but no PCIe host bridge
  PHB   = connected through a PCIe host bridge, typically the CPU
  NODE  = connected through two PCIe host bridges in the same NUMA node
  SYS   = connected through the link between NUMA nodes, or the NUMA nodes are not known
";

impl<'a> DistanceMatrix<'a> {
    pub(super) fn without_links(locality: &'a Locality) -> Self {
        Self { locality, links: &[], note: None }
    }

    /// Returns the locality's notes, followed by the note on the links.
    pub(crate) fn notes(&self) -> impl Iterator<Item = &Note> {
        self.locality.notes().iter().chain(self.note)
    }

    /// Returns the links of a device, or `None` if they are not known.
    pub(super) fn links_of(&self, ordinal: usize) -> Option<&[Link]> {
        self.links.get(ordinal)?.as_deref()
    }

    fn title_row(&self) -> Vec<String> {
        let mut row = vec![String::new()];
        row.extend(self.locality.devices.iter().map(gpu_title));
        row.extend(self.locality.nics().iter().map(|nic| nic.name().to_owned()));
        row.extend(["CPU Affinity", "NUMA Affinity", "Ordinal", "NIC"].map(String::from));
        row
    }

    fn gpu_row(&self, ordinal: usize) -> Vec<String> {
        let locality = self.locality;
        let mut row = vec![gpu_title(&locality.devices[ordinal])];
        for other in 0..locality.devices.len() {
            row.push(if other == ordinal { SELF_CELL.into() } else { cell(locality.device_distance(ordinal, other)) });
        }
        // A direct link replaces the PCI distance. Column 0 holds the row's title.
        for link in self.links_of(ordinal).unwrap_or_default() {
            row[1 + link.peer()] = link.to_string();
        }
        for nic in 0..locality.nics().len() {
            row.push(cell(locality.distance(ordinal, nic)));
        }
        let device = &locality.devices[ordinal];
        row.extend([
            cell(device.cpus()),
            cell(device.numa()),
            ordinal.to_string(),
            cell(locality.nic(ordinal).map(|nic| nic.name())),
        ]);
        row
    }

    /// Returns the row of the NIC at this position. The row of a NIC that is not used ends with the reason.
    fn nic_row(&self, nic: usize) -> Vec<String> {
        let locality = self.locality;
        let nics = locality.nics();
        let mut row = vec![nics[nic].name().to_owned()];
        for ordinal in 0..locality.devices.len() {
            row.push(cell(locality.distance(ordinal, nic)));
        }
        for other in 0..nics.len() {
            row.push(if other == nic { SELF_CELL.into() } else { cell(locality.nic_distance(nic, other)) });
        }
        row.extend(nics[nic].ineligible_reason().map(|reason| format!("({reason})")));
        row
    }

    /// Returns the legend, which explains only the kinds of link that the matrix has.
    fn legend(&self) -> String {
        let has_link = |kind| self.links.iter().flatten().flatten().any(|link| link.kind() == kind);
        let mut legend = LEGEND.to_owned();
        if has_link(LinkKind::NvLink) {
            legend +=
                "  NV#   = connected by # NVLinks; with NVSwitch, a GPU uses the same # links for all its peers\n";
        }
        if has_link(LinkKind::Xgmi) {
            legend +=
                "  XGMI# = connected by # XGMI links; two GPUs without a direct link show their PCIe connection\n";
        }
        legend += "GPU<n> is the GPU with index n. Ordinal is the number that a program uses for that GPU.";
        let are_links_known = (0..self.locality.devices.len()).all(|ordinal| self.links_of(ordinal).is_some());
        legend +=
            if are_links_known { "\n" } else { "\nNVLink and XGMI links are not known, so they may be missing.\n" };
        legend
    }
}

/// Names a device by its index, as the pictures do: `GPU3`, or `GPU3.1` for a part. A GPU that is not on PCI has no
/// index.
fn gpu_title(device: &Device) -> String {
    format!("GPU{}", device.info.index_label().unwrap_or("?".into()))
}

impl fmt::Display for DistanceMatrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gpu_count = self.locality.devices.len();
        let nic_count = self.locality.nics().len();
        if gpu_count == 0 && nic_count == 0 {
            return Ok(());
        }
        let mut rows = vec![self.title_row()];
        for ordinal in 0..gpu_count {
            rows.push(self.gpu_row(ordinal));
        }
        for nic in 0..nic_count {
            rows.push(self.nic_row(nic));
        }
        write!(f, "{}{}", format_table(&rows), self.legend())
    }
}
