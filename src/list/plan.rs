//! The plan of a whole node: every local rank's pick, and the links between the ranks' devices.

use once_cell::race::OnceBox;

use super::{List, topology_string};
use crate::files::Reader;
use crate::model::{Connection, Device, DeviceInfo, Key, Link, Note, Result};
use crate::place::Pick;
use crate::text::NulString;

/// The picks of all the ranks of one node. Its `Display` is the table of `visdev plan`.
///
/// [`List::plan`] makes one, either for real ranks that have exchanged their offers, or as a preview.
///
/// A preview shows what ranks would get, before any is started:
///
///
/// Real ranks each make an offer, gather all the offers of their node, and then make the same plan. Here two ranks, which
/// are ranks 6 and 7 of their communicator, have masks of their own:
///
/// ```rust
/// use visdev::{NodeFile, PickOptions, Query};
///
/// let list = |mask| Query::new().node(NodeFile::open("example:amd")?).env([("ROCR_VISIBLE_DEVICES", mask)]).run();
/// let options = |local_rank| PickOptions::new().local_rank(local_rank).local_size(2).comm_rank(6 + local_rank);
/// let (gpus, other_ranks_gpus) = (list("0")?, list("1")?);
/// let offers = [gpus.offer(&options(0))?, other_ranks_gpus.offer(&options(1))?]; // MPI_Allgather, in a real program
///
/// let plan = gpus.plan(2, &options(0).offers(offers))?;
/// let (own, neighbour) = (plan.find(6).unwrap(), plan.find(7).unwrap());
/// assert_eq!((own.ordinal(), own.sharers()), (Some(0), Some(1)));
/// assert_eq!((neighbour.device().index(), neighbour.ordinal()), (Some(1), None)); // this rank's mask hides it
/// assert!(plan.find(8).is_none()); // on another node
/// assert_eq!(plan.topology_string(&[2])?, ",topo=2,order=0:1");
/// println!("{}", plan.link(0, 1).unwrap());
/// # Ok::<(), visdev::Error>(())
/// ```
#[doc(alias = "visdev_plan")]
#[derive(Clone, Debug)]
pub struct Plan {
    picks: Vec<Pick>,
    pub(crate) notes: Vec<Note>,
    /// The caller's list, through which the links are read. It is a copy, since a plan may outlive its list.
    list: List,
    links: OnceBox<RankLinks>,
}

/// The NVLinks or XGMI links between the ranks' first devices.
#[derive(Clone, Debug)]
struct RankLinks {
    /// Each device once. A link's peer is a position in these.
    keys: Vec<Key>,
    /// For each of those devices, its links, or `None` if they could not be read.
    links: Vec<Option<Vec<Link>>>,
}

impl Plan {
    pub(super) fn new(list: &List, picks: Vec<Pick>, mut notes: Vec<Note>) -> Self {
        notes.extend(list.topology().notes_on_nics(picks.iter().flat_map(Pick::devices).map(|device| &device.info)));
        Self { picks, notes, list: list.clone(), links: OnceBox::new() }
    }

    /// One pick for each local rank, in order. A pick whose devices the caller sees can be [bound](List::bind).
    pub fn picks(&self) -> &[Pick] {
        &self.picks
    }

    /// The pick of the rank with this [number in the communicator](crate::PickOptions::comm_rank), or `None` if that rank
    /// is on another node. In a preview, the ranks are numbered from 0.
    #[doc(alias = "visdev_plan_find")]
    pub fn find(&self, rank: u32) -> Option<&Pick> {
        self.picks.iter().find(|pick| pick.comm_rank == rank)
    }

    /// How the first devices of two local ranks are connected. `None` if a rank is not in the plan, or has no device.
    ///
    /// The first call reads the links. For NVIDIA's GPUs it asks NVML in a child process, as the query's
    /// [`Probe`](crate::Probe) allows. Where the links cannot be read, the result is the distance on PCI.
    #[doc(alias = "visdev_plan_link")]
    pub fn link(&self, local_rank: usize, other_local_rank: usize) -> Option<Connection> {
        let first_device = |rank: usize| self.picks.get(rank)?.devices().first();
        let (one, other) = (first_device(local_rank)?, first_device(other_local_rank)?);
        let (one_key, other_key) = (Key::from_device(one), Key::from_device(other));
        if one_key.collides(&other_key) {
            return Some(Connection::Same);
        }
        // A device cgroup hides the links of a GPU that it denies, but not the links of the caller's own GPU to that one.
        let links = self.links.get_or_init(|| Box::new(self.read_links()));
        Some(match links.between(&one_key, &other_key).or_else(|| links.between(&other_key, &one_key)) {
            Some(link) => Connection::Link(link.kind()),
            None => Connection::Pci(self.list.topology().distance_between(one.info.pci, other.info.pci)),
        })
    }

    fn read_links(&self) -> RankLinks {
        let (mut keys, mut devices) = (Vec::new(), Vec::<&DeviceInfo>::new());
        for device in self.picks.iter().filter_map(|pick| pick.devices().first()) {
            let key = Key::from_device(device);
            if !keys.contains(&key) {
                keys.push(key);
                devices.push(&device.info);
            }
        }
        RankLinks { keys, links: self.list.read_links(&mut Reader::new(&self.list.files), &devices).by_ordinal }
    }

    /// The process grid and the ranks' devices by local rank, as in `,topo=1x1x1x4,order=0:5:3:6`.
    ///
    /// Use it in the key of a tuning cache: two jobs get the same string only if they place their ranks alike. It is at
    /// most 96 bytes long.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for a grid that is empty, has a 0 or leaves no room for the order.
    #[doc(alias = "visdev_plan_topology_string")]
    pub fn topology_string(&self, grid: &[u32]) -> Result<String> {
        topology_string::check_grid(grid)?;
        let devices: Vec<&Device> = self.picks.iter().flat_map(Pick::devices).collect();
        topology_string::with_order(grid, topology_string::order(devices))
    }

    /// The names of the NICs that a rank's devices should use.
    pub fn nics(&self, local_rank: usize) -> impl Iterator<Item = &str> {
        self.picks.get(local_rank).into_iter().flat_map(|pick| &pick.nics).map(NulString::as_str)
    }

    /// The list's notes, then those on the ranks and on their NICs.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }
}

impl RankLinks {
    fn between(&self, from: &Key, to: &Key) -> Option<&Link> {
        let position = |key| self.keys.iter().position(|known| known == key);
        let peer = position(to)?;
        self.links[position(from)?].iter().flatten().find(|link| link.peer() == peer)
    }
}
