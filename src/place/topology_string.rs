//! Strings for the keys of tuning caches.

use crate::error::{Error, Result};
use crate::list::List;
use crate::mask::stream_integers;
use crate::model::device::Device;
use crate::model::text::{join, quoted};
use crate::model::variables::{CUDA, HIP, ROCR};
use crate::model::words::Runtime;

/// QUDA appends the string, unchecked, to a 256-byte field that holds more.
const LONGEST: usize = 96;
/// QUDA's buffer for the order has 128 bytes, with the NUL.
const LONGEST_QUDA_ORDER: usize = 127;

impl List {
    /// The process grid and the order of the devices, as in `,topo=1x1x2x2,order=3:1:0.1`.
    ///
    /// It depends on the list alone, not on how the masks spelt it, and is at most 96 bytes long.
    ///
    /// ```
    /// # use visdev::{NodeFile, Query};
    /// let gpus = Query::new().node(NodeFile::open("example:nvidia")?).env([("CUDA_VISIBLE_DEVICES", "1,0,2")]).run()?;
    /// assert_eq!(gpus.topology_string(&[1, 1, 2, 2])?, ",topo=1x1x2x2,order=1:0:2");
    /// assert_eq!(gpus.quda_topology_string(&[1, 1, 2, 2])?, ",topo=1122,order=102");
    /// # Ok::<(), visdev::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) for a grid that is empty, has a 0 or leaves no room for the order;
    /// [`UnknownList`](crate::ErrorKind::UnknownList).
    #[doc(alias = "visdev_topology_string")]
    pub fn topology_string(&self, grid: &[u32]) -> Result<String> {
        check(grid)?;
        self.require_known("there is no topology string")?;
        let head = format!(",topo={}", join(grid, "x"));
        let order = join(self.iter().map(name), ":");
        let forms = if self.is_empty() {
            vec![head]
        } else {
            vec![format!("{head},order={order}"), format!("{head},order=h{:016x}", fnv1a(&order))]
        };
        let too_long = || Error::argument(format!("a grid of {} sizes does not fit in {LONGEST} bytes", grid.len()));
        forms.into_iter().find(|form| form.len() <= LONGEST).ok_or_else(too_long)
    }

    /// QUDA's own string, byte for byte, so that existing caches stay valid. Like QUDA, it reads the mask, not the list.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless the grid is four sizes above 0;
    /// [`Input`](crate::ErrorKind::Input) for a mask on which QUDA aborts.
    #[doc(alias = "visdev_quda_topology_string")]
    pub fn quda_topology_string(&self, grid: &[u32]) -> Result<String> {
        check(grid)?;
        if grid.len() != 4 {
            return Err(Error::argument(format!("QUDA's grid has 4 sizes, not {}", grid.len())));
        }
        let variables: &[&str] = match self.runtime {
            Runtime::Cuda => &[CUDA],
            Runtime::Hip | Runtime::Rocr => &[ROCR, HIP],
            _ => &[],
        };
        let (variable, mask) = self.env.first_of(variables).unwrap_or_default();
        if stream_integers(mask).any(|number| number < 0) {
            return Err(Error::input(format!(
                "QUDA aborts on the negative number that it reads in {variable}, {}",
                quoted(mask)
            )));
        }
        let mut order = join(stream_integers(mask), "");
        order.truncate(LONGEST_QUDA_ORDER);
        Ok(format!(",topo={}{}{order}", join(grid, ""), if order.is_empty() { "" } else { ",order=" }))
    }
}

fn check(grid: &[u32]) -> Result<()> {
    if grid.is_empty() || grid.contains(&0) {
        Err(Error::argument("the grid needs one or more sizes, each at least 1"))
    } else {
        Ok(())
    }
}

/// A device that is not on PCI has no index.
fn name(device: &Device) -> String {
    device.index().map_or("x".into(), |index| join([index].into_iter().chain(device.part()), "."))
}

fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
