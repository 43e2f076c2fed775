//! Which NICs are fit for a job's traffic.

use crate::model::{Adapter, Error, ErrorKind, Grade, Result, pattern};
use crate::text::{quoted, some_of};

/// One answer for each adapter: whether it is up and matches `filter`, or with none is of the commonest kind.
pub(super) fn fitness(adapters: &[Adapter], filter: Option<&str>) -> Result<Vec<bool>> {
    match filter {
        Some(filter) => by_name(adapters, filter),
        None => Ok(by_kind(adapters)),
    }
}

fn by_name(adapters: &[Adapter], filter: &str) -> Result<Vec<bool>> {
    let regex = pattern::compile(filter, false)?;
    let is_fit = |adapter: &Adapter| adapter.is_active() && regex.is_match(adapter.name.as_bytes());
    if adapters.iter().any(is_fit) {
        return Ok(adapters.iter().map(is_fit).collect());
    }
    let active = some_of(adapters.iter().filter(|adapter| adapter.is_active()).map(|adapter| &adapter.name));
    let active = if active.is_empty() { "none is" } else { &active };
    let message = format!("the NIC filter {} matches no NIC that is up ({active})", quoted(filter));
    Err(Error::new(ErrorKind::NotFound, message))
}

/// Storage and management NICs can be as near as the fabric's, and sysfs gives no role, so the commonest kind wins.
fn by_kind(adapters: &[Adapter]) -> Vec<bool> {
    let is_up = |pci| adapters.iter().any(|adapter| adapter.is_active() && adapter.pci == Some(pci));
    // Virtual functions would outvote their parents. In a virtual machine there are no parents to see.
    let is_usable = |adapter: &Adapter| adapter.is_active() && !adapter.parent.is_some_and(is_up);
    let mut grades: Vec<&Grade> =
        adapters.iter().filter(|adapter| is_usable(adapter)).map(|adapter| &adapter.grade).collect();
    grades.sort_unstable();
    let commonest = grades.chunk_by(|a, b| a == b).max_by_key(|alike| alike.len()).map(|alike| alike[0]);
    adapters.iter().map(|adapter| is_usable(adapter) && Some(&adapter.grade) == commonest).collect()
}
