//! The [`Plan`] of a whole node: every local rank's pick, and the links between the ranks' devices.
//!
//! `List::plan` in placement.rs creates a plan from the result of place/. This file only presents that result.

use once_cell::race::OnceBox;

use super::{List, topology_string};
use crate::files::Reader;
use crate::model::{Connection, Device, DeviceInfo, Key, Link, Note, Result};
use crate::place::Pick;
use crate::text::NulString;

/// The devices, CPUs, memory and NICs of every rank on one node.
///
/// [`List::plan`] creates a plan, which has one [`Pick`] for each rank. Most methods take a *local rank*, which counts
/// only the ranks of this node, from 0. Printing a plan with `Display` gives the table that `visdev plan` shows.
///
/// # Previewing a job
///
/// A preview shows what the ranks would get, before any of them is started. Here two ranks will run on a node with four
/// GPUs, of which the mask leaves two:
///
/// ```rust
/// use visdev::{NodeFile, PickOptions, Query};
///
/// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "1,3")]).run()?;
/// let plan = gpus.plan(2, &PickOptions::new())?;
/// assert_eq!(plan.picks()[0].device().index(), Some(1));
/// assert_eq!(plan.picks()[1].device().index(), Some(3));
/// assert!(plan.nics(1).eq(["mlx5_1"]));
/// # Ok::<(), visdev::Error>(())
/// ```
///
/// # Planning for running ranks
///
/// Each rank makes an [offer](List::offer), and gathers the offers of all the ranks on its node. Every rank then
/// computes the same plan. Here two ranks, which are ranks 6 and 7 of their communicator, each have a mask of their
/// own:
///
/// ```rust
/// use visdev::{NodeFile, PickOptions, Query};
///
/// let list = |mask| Query::new().node(NodeFile::open("example:amd")?).env([("ROCR_VISIBLE_DEVICES", mask)]).run();
/// let options = |local_rank| PickOptions::new().local_rank(local_rank).local_size(2).comm_rank(6 + local_rank);
/// let (gpus, other_ranks_gpus) = (list("0")?, list("1")?);
/// // A real program gathers the offers with MPI_Allgather.
/// let offers = [gpus.offer(&options(0))?, other_ranks_gpus.offer(&options(1))?];
///
/// let plan = gpus.plan(2, &options(0).offers(offers))?;
/// let (own, neighbour) = (plan.find(6).unwrap(), plan.find(7).unwrap());
/// assert_eq!((own.ordinal(), own.sharers()), (Some(0), Some(1)));
/// // The neighbour's GPU has no ordinal here, because this rank's mask hides it.
/// assert_eq!((neighbour.device().index(), neighbour.ordinal()), (Some(1), None));
/// // Rank 8 is on another node.
/// assert!(plan.find(8).is_none());
/// assert_eq!(plan.topology_string(&[2])?, ",topo=2,order=0:1");
/// println!("{}", plan.link(0, 1).unwrap());
/// # Ok::<(), visdev::Error>(())
/// ```
#[doc(alias = "visdev_plan")]
#[derive(Clone, Debug)]
pub struct Plan {
    /// One pick for each local rank, in order.
    picks: Vec<Pick>,
    pub(crate) notes: Vec<Note>,
    /// The caller's list, which is needed to read the links. This is a copy, since a plan may outlive its list.
    list: List,
    /// A cache that the first call of `link` fills.
    links: OnceBox<RankLinks>,
}

impl Plan {
    /// Creates a plan, and adds the notes on the picked devices' NICs to `notes`.
    pub(super) fn new(list: &List, picks: Vec<Pick>, mut notes: Vec<Note>) -> Self {
        let devices = picks.iter().flat_map(Pick::devices).map(|device| &device.info);
        notes.extend(list.topology().nic_notes_for(devices));
        Self { picks, notes, list: list.clone(), links: OnceBox::new() }
    }

    /// Returns one pick for each local rank, in order.
    ///
    /// You can pass any of the picks to [`List::bind`], if your own list shows that pick's devices.
    pub fn picks(&self) -> &[Pick] {
        &self.picks
    }

    /// Returns the pick of the rank with this [number in the communicator](crate::PickOptions::comm_rank), or `None` if
    /// that rank is not on this node. In a preview, the ranks are numbered from 0.
    #[doc(alias = "visdev_plan_find")]
    pub fn find(&self, rank: u32) -> Option<&Pick> {
        self.picks.iter().find(|pick| pick.comm_rank == rank)
    }

    /// Returns how the devices of two local ranks are connected. If a rank has several devices, its first one counts.
    ///
    /// Returns `None` if either rank is not in the plan, or has no device. If the devices have no NVLink or XGMI link,
    /// or if the links cannot be read, the result is their distance on PCI.
    ///
    /// The first call that needs the links reads them. For NVIDIA's GPUs it asks NVML in a child process, if the
    /// query's [`Probe`](crate::Probe) mode allows that.
    #[doc(alias = "visdev_plan_link")]
    pub fn link(&self, local_rank: usize, other_local_rank: usize) -> Option<Connection> {
        let device = self.picks.get(local_rank)?.devices().first()?;
        let other = self.picks.get(other_local_rank)?.devices().first()?;
        let key = Key::from_device(device);
        let other_key = Key::from_device(other);
        if key.collides(&other_key) {
            return Some(Connection::Same);
        }
        // Look in both directions. A device cgroup hides the links of a GPU that it denies, but the caller's own GPU
        // still shows its link to that GPU.
        let links = self.links.get_or_init(|| Box::new(self.read_links()));
        match links.find(&key, &other_key).or_else(|| links.find(&other_key, &key)) {
            Some(link) => Some(Connection::Link(link.kind())),
            None => Some(Connection::Pci(self.list.topology().pci_distance(device.info.pci, other.info.pci))),
        }
    }

    /// Returns a string that describes the process grid and the ranks' devices, such as `,topo=1x1x1x4,order=0:5:3:6`.
    ///
    /// `grid` has the number of ranks along each dimension. `order` lists the devices' indices, by local rank. Use the
    /// string in the key of a tuning cache, so that only jobs that place their ranks alike share an entry. The string
    /// is at most 96 bytes long: an order that is too long is replaced by its hash.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if the grid is empty, contains a 0, or leaves no room for the order.
    #[doc(alias = "visdev_plan_topology_string")]
    pub fn topology_string(&self, grid: &[u32]) -> Result<String> {
        topology_string::check_grid(grid)?;
        let devices: Vec<&Device> = self.picks.iter().flat_map(Pick::devices).collect();
        topology_string::format_string(grid, topology_string::format_order(devices))
    }

    /// Returns the names of the NICs that a local rank should use. There are none if the rank is not in the plan.
    pub fn nics(&self, local_rank: usize) -> impl Iterator<Item = &str> {
        self.picks.get(local_rank).into_iter().flat_map(|pick| &pick.nics).map(NulString::as_str)
    }

    /// Returns the list's notes, followed by the notes on the ranks and on their NICs.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Reads the links among the ranks' first devices.
    fn read_links(&self) -> RankLinks {
        let mut keys = Vec::new();
        let mut devices: Vec<&DeviceInfo> = Vec::new();
        for device in self.picks.iter().filter_map(|pick| pick.devices().first()) {
            let key = Key::from_device(device);
            if !keys.contains(&key) {
                keys.push(key);
                devices.push(&device.info);
            }
        }
        let links = self.list.read_links(&mut Reader::new(&self.list.files), &devices).by_ordinal;
        RankLinks { keys, links }
    }
}

/// The NVLinks or XGMI links among the ranks' first devices.
#[derive(Clone, Debug)]
struct RankLinks {
    /// The key of each device, once. Here `Link::peer` is a position in `keys`, and not an ordinal.
    keys: Vec<Key>,
    /// The links of each device in `keys`, or `None` if they could not be read.
    links: Vec<Option<Vec<Link>>>,
}

impl RankLinks {
    /// Returns the link that the device `from` reports to the device `to`.
    fn find(&self, from: &Key, to: &Key) -> Option<&Link> {
        let position = |key| self.keys.iter().position(|candidate| candidate == key);
        let peer = position(to)?;
        self.links[position(from)?].iter().flatten().find(|link| link.peer() == peer)
    }
}
