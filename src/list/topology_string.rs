//! Topology strings, which describe a job's process grid and its GPUs for the key of a tuning cache.
//!
//! A library such as QUDA times its kernels, and caches the best parameters. Those depend on which GPUs neighbouring
//! ranks use, so the cache's key includes a string such as `,topo=1x1x2x2,order=3:1:0.1`. The *grid* after `topo=` has
//! the number of ranks along each dimension. The *order* lists the devices: here index 3, index 1, and part 1 of index
//! 0.
//!
//! This file has the methods of [`List`] for visdev's own format and for QUDA's. `Plan` uses the functions below them.

use super::List;
use crate::backend::sycl;
use crate::mask::stream_integers;
use crate::model::{Device, Error, Result, Runtime};
use crate::place::bind::EnclosingRun;
use crate::text::{fnv1a, is_printable, join, quoted};

/// The limit on visdev's own string. QUDA appends the string, without a check, to a 256-byte field that has other text.
const MAX_LENGTH: usize = 96;
/// QUDA's buffer for the order has 128 bytes, including the NUL.
const MAX_QUDA_ORDER_LENGTH: usize = 127;

impl List {
    /// Returns a string that describes the process grid and the list's devices, such as `,topo=1x1x2x2,order=3:1:0.1`.
    ///
    /// Use the string in the key of a tuning cache. `grid` has the number of ranks along each dimension. `order` lists
    /// each device as `index` or `index.part`, so two masks that give the same list also give the same string. The
    /// string is at most 96 bytes long: an order that is too long is replaced by its hash.
    ///
    /// # Errors
    /// - [`Argument`](crate::ErrorKind::Argument) if the grid is empty, contains a 0, or leaves no room for the order.
    /// - [`UnknownList`](crate::ErrorKind::UnknownList) if the list's certainty is `Unknown`.
    #[doc(alias = "visdev_topology_string")]
    pub fn topology_string(&self, grid: &[u32]) -> Result<String> {
        check_grid(grid)?;
        self.require_known("there is no topology string")?;
        format_string(grid, format_order(self))
    }

    /// Returns this rank's contribution to [`List::node_topology_string`].
    ///
    /// That is the order of the devices that `visdev run` gave the rank, or else the order of the whole list. The
    /// result is empty if the list is only a guess.
    pub(crate) fn rank_order(&self) -> String {
        let listed = self.known_devices().unwrap_or_default();
        match EnclosingRun::read(&self.env, listed) {
            Some(run) => format_order(run.devices),
            None => format_order(listed),
        }
    }

    /// Returns the topology string of a node whose ranks have no plan, from each local rank's [`List::rank_order`].
    ///
    /// If all the ranks have the same order, the result is the list's own string. Otherwise the orders are joined, so
    /// that four ranks with the masks `0`, `5`, `3` and `6` give `order=0:5:3:6`. Empty orders are skipped.
    pub(crate) fn node_topology_string(&self, orders: &[&str], grid: &[u32]) -> Result<String> {
        let own_string = self.topology_string(grid)?;
        let orders: Vec<&str> = orders.iter().copied().filter(|order| !order.is_empty()).collect();
        for order in &orders {
            check_order(order)?;
        }
        let are_all_equal = orders.iter().all(|order| *order == orders[0]);
        // If this rank has no device, its own string has no order, and cannot stand for the ranks that have one.
        if orders.is_empty() || (are_all_equal && !self.is_empty()) {
            return Ok(own_string);
        }
        format_string(grid, orders.join(":"))
    }

    /// Returns the topology string that QUDA itself computes, byte for byte, so that existing caches stay valid.
    ///
    /// Like QUDA, this method reads the text of the mask and ignores the list. For example, the grid `[1, 1, 2, 2]` and
    /// the mask `4,5,6,7` give `,topo=1122,order=4567`.
    ///
    /// # Errors
    /// - [`Argument`](crate::ErrorKind::Argument) unless the grid has exactly four sizes, all above 0.
    /// - [`Input`](crate::ErrorKind::Input) if QUDA would abort on the mask, or copy unprintable text into its string.
    #[doc(alias = "visdev_quda_topology_string")]
    pub fn quda_topology_string(&self, grid: &[u32]) -> Result<String> {
        check_grid(grid)?;
        if grid.len() != 4 {
            return Err(Error::argument(format!("QUDA's grid must have 4 sizes, not {}", grid.len())));
        }
        let (variable, mask) = self.env.first_set(self.context().backend.quda_masks).unwrap_or_default();
        if stream_integers(mask).any(|number| number < 0) {
            let message = format!("QUDA aborts on a negative number in {variable}, which is {}", quoted(mask));
            return Err(Error::input(message));
        }

        // QUDA's build for SYCL copies SYCL's selector as it is. Otherwise QUDA joins the mask's numbers.
        let copied_variables = if self.runtime == Runtime::Sycl { &sycl::QUDA_VARIABLES[..] } else { &[] };
        let mut order = match self.env.first_set(copied_variables) {
            Some((_, value)) if is_printable(value) => String::from_utf8_lossy(value).into_owned(),
            Some((variable, value)) => {
                let message = format!("QUDA copies {variable} into its string, and {} is not printable", quoted(value));
                return Err(Error::input(message));
            }
            None => join(stream_integers(mask), ""),
        };
        order.truncate(MAX_QUDA_ORDER_LENGTH);
        let order_label = if order.is_empty() { "" } else { ",order=" };
        Ok(format!(",topo={}{order_label}{order}", join(grid, "")))
    }
}

pub(super) fn check_grid(grid: &[u32]) -> Result<()> {
    if grid.is_empty() || grid.contains(&0) {
        return Err(Error::argument("the grid needs one or more sizes, each at least 1"));
    }
    Ok(())
}

/// Formats devices as `index[.part]`, separated by colons. A device that is not on PCI has no index, and becomes `x`.
pub(super) fn format_order<'a>(devices: impl IntoIterator<Item = &'a Device>) -> String {
    join(devices.into_iter().map(|device| device.info.index_label().unwrap_or("x".into())), ":")
}

/// Fails if another rank's order has a character that `format_order` never writes. Such text could corrupt the file of
/// a tuning cache.
fn check_order(order: &str) -> Result<()> {
    if order.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b':' | b'x')) {
        return Ok(());
    }
    Err(Error::argument(format!("{} is not a device order such as 3:1:0.1", quoted(order))))
}

/// Formats visdev's own string, from a grid that has passed `check_grid`. If the order does not fit, it is replaced by
/// `h` and the 16 hex digits of its hash.
pub(super) fn format_string(grid: &[u32], order: String) -> Result<String> {
    let mut string = format!(",topo={}", join(grid, "x"));
    if !order.is_empty() {
        string += ",order=";
        if string.len() + order.len() <= MAX_LENGTH {
            string += &order;
        } else {
            string += &format!("h{:016x}", fnv1a(order.as_bytes()));
        }
    }
    if string.len() > MAX_LENGTH {
        return Err(Error::argument(format!("a grid of {} sizes does not fit in {MAX_LENGTH} bytes", grid.len())));
    }
    Ok(string)
}
