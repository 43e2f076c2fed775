//! From the kernel's files to a [`Node`]. This is the only reader of /sys, /proc and /dev, and it opens no device.

mod amd;
pub(crate) mod example;
pub(crate) mod files;
mod intel;
mod intel_products;
pub(crate) mod nic;
mod nvidia;
pub(crate) mod pci;
mod survey;
pub(crate) mod topology_file;

use crate::model::env::Env;
use crate::model::node::Node;
use crate::model::words::{Runtime, Vendor};
use files::Reader;
pub(crate) use survey::Survey;

/// Reads what `runtime` needs. `Auto` is resolved by the hardware, and stays `Auto` where there is no sign of a GPU.
pub(crate) fn discover(reader: &mut Reader, survey: &Survey, runtime: Runtime, env: &Env) -> (Runtime, Node) {
    let mut read = |runtime: Runtime| (runtime, read_vendor(reader, survey, runtime.vendor(), env));
    match (runtime, &survey.vendors[..]) {
        (Runtime::Auto, [Vendor::Amd, Vendor::Intel]) if intel::has_discrete_card(survey) => {
            let (hip, node) = read(Runtime::Hip);
            if amd::has_only_apus(&node) { read(Runtime::LevelZero) } else { (hip, node) }
        }
        (Runtime::Auto, [first, ..]) => read(first.runtime()),
        _ => read(runtime),
    }
}

fn read_vendor(reader: &mut Reader, survey: &Survey, vendor: Option<Vendor>, env: &Env) -> Node {
    let mut node = survey.node_for(reader, vendor);
    match vendor.filter(|vendor| survey.vendors.contains(vendor)) {
        Some(Vendor::Nvidia) => nvidia::read(reader, &mut node, env),
        Some(Vendor::Amd) => amd::read(reader, &mut node),
        Some(Vendor::Intel) => intel::read(reader, &mut node, survey),
        None => {}
    }
    node
}
