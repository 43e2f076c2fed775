//! Which NICs are fit for a job's traffic.

use crate::model::{Adapter, Error, ErrorKind, Grade, Result, pattern};
use crate::text::{quoted, some_of};

/// One answer for each adapter: whether it is usable and matches `filter`, or with none is of the fabric's kind.
pub(super) fn fitness(adapters: &[Adapter], filter: Option<&str>) -> Result<Vec<bool>> {
    match filter {
        Some(filter) => by_name(adapters, filter),
        None => Ok(by_kind(adapters)),
    }
}

fn by_name(adapters: &[Adapter], filter: &str) -> Result<Vec<bool>> {
    let regex = pattern::compile(filter, false)?;
    let matches = |adapter: &Adapter| adapter.is_active() && regex.is_match(adapter.name.as_bytes());
    // A filter is right even in a container that can open none of its NICs.
    if adapters.iter().any(matches) {
        return Ok(adapters.iter().map(|adapter| matches(adapter) && adapter.is_usable()).collect());
    }
    let active = some_of(adapters.iter().filter(|adapter| adapter.is_active()).map(|adapter| &adapter.name));
    let active = if active.is_empty() { "none is" } else { &active };
    let message = format!("the NIC filter {} matches no NIC that is up ({active})", quoted(filter));
    Err(Error::new(ErrorKind::NotFound, message))
}

/// Storage and management NICs can be as near as the fabric's, and as many. Since sysfs gives no role, the fabric is
/// taken to be the kind with the most bandwidth in all.
fn by_kind(adapters: &[Adapter]) -> Vec<bool> {
    let is_usable_at = |pci| adapters.iter().any(|adapter| adapter.is_usable() && adapter.location.pci == Some(pci));
    // Virtual functions would outvote their parents. A virtual machine or a container may have no parent to use.
    let counts = |adapter: &Adapter| adapter.is_usable() && !adapter.parent.is_some_and(is_usable_at);
    let mut grades: Vec<&Grade> =
        adapters.iter().filter(|adapter| counts(adapter)).map(|adapter| &adapter.grade).collect();
    grades.sort_unstable();
    // Where no rate is known, the commonest kind wins.
    let bandwidth = |alike: &&[&Grade]| alike.len() as u64 * u64::from(alike[0].rate.max(1));
    let fabric = grades.chunk_by(|a, b| a == b).max_by_key(bandwidth).map(|alike| alike[0]);
    adapters.iter().map(|adapter| counts(adapter) && Some(&adapter.grade) == fabric).collect()
}
