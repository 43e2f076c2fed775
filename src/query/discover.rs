//! From the kernel's files to a [`Node`].

use super::survey::Survey;
use crate::files::Reader;
use crate::model::{Env, Node, Runtime, Vendor};
use crate::vendor;

/// Reads what `runtime` needs. `Auto` is resolved by the hardware, and stays `Auto` where there is no sign of a GPU.
pub(super) fn discover(reader: &mut Reader, survey: &Survey, runtime: Runtime, env: &Env) -> (Runtime, Node) {
    if runtime == Runtime::Auto {
        for (at, &vendor) in survey.vendors.iter().enumerate() {
            let runtime = vendor::main_runtime(vendor);
            let node = read(reader, survey, runtime, env);
            let may_do_better = |&later: &Vendor| vendor::of(later).may_have_discrete_gpu(&node.cards);
            let may_be_discrete = node.had_mishap || vendor::of(vendor).has_discrete_gpu(&node);
            if may_be_discrete || !survey.vendors[at + 1..].iter().any(may_do_better) {
                return (runtime, node);
            }
        }
    }
    (runtime, read(reader, survey, runtime, env))
}

/// Only the runtime's own vendor is read, since another's files can take a lock in its driver.
fn read(reader: &mut Reader, survey: &Survey, runtime: Runtime, env: &Env) -> Node {
    let backend = vendor::of_runtime(runtime);
    let mut node = survey.node_for(reader, backend.vendor());
    if backend.vendor().is_none_or(|vendor| survey.vendors.contains(&vendor)) {
        backend.read(reader, &mut node, env);
    }
    node.had_mishap |= reader.doubt_mishaps(&mut node.doubts);
    node
}
