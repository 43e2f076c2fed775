//! Records a node in a [`NodeFile`], for `visdev capture`.
//!
//! A node file holds the kernel's files, and not a finished list. A later query *replays* the file: it reads the
//! recording in place of /sys, /proc and /dev, possibly with other masks or another runtime. So a capture turns on the
//! reader's recording, and then reads everything that any such query could need. Most results are thrown away, since
//! the reading is all that counts.
//!
//! If you make visdev read a new file outside `make_list`, read the file here too, or a replay will not find it.

use std::sync::Arc;

use super::discover::{self, Inventory};
use super::make_list;
use super::options::{Query, Settings};
use crate::backend;
use crate::files::{NodeFile, Process, Reader, cpus, nccl, nic, pci};
use crate::model::{Card, Env, Result, Runtime};
use crate::probe::Probe;
use crate::sort::CompactSort;
use crate::topology::transport;

impl Query {
    /// Records this node, so that a query on another machine can replay it with [`Query::node`].
    ///
    /// The recording has the kernel's files as this process sees them. Of the environment, it has only the variables
    /// that visdev reads: those of the GPU runtimes, the launchers and Kokkos, those of communication libraries such as
    /// NCCL and UCX, and those that choose a GPU for graphics. If a runtime is probed, its reply is recorded too.
    ///
    /// # Errors
    /// Fails as [`Query::run`] does.
    pub fn capture(&self) -> Result<NodeFile> {
        // A recorded reply must match the recorded variables. A runtime that has already started may have read others.
        let settings = Settings { asks_started_runtime: false, ..Settings::new(self, Process::current())? };
        let mut reader = Reader::new(&settings.files);
        reader.recording = Some(Default::default());
        let inventory = Inventory::read(&mut reader, Runtime::Auto);

        // Which files a back end reads depends on the variables, and a replay may have other variables. So read every
        // vendor twice: with an empty environment, and with the current one.
        let mut cards = Vec::new();
        for runtime in backend::vendors().map(backend::main_runtime) {
            discover::read_node(&mut reader, &inventory, runtime, &Env::default());
            let (_, node) = discover::read_node(&mut reader, &inventory, runtime, &settings.env);
            cards.extend(node.cards);
        }

        // Make the list of the query's runtime, and of every runtime whose vendor is present.
        let mut runtimes = vec![settings.runtime];
        runtimes.extend(inventory.vendors.iter().flat_map(|&vendor| backend::for_vendor(vendor).runtimes));
        // A probe in this process cannot start a runtime afresh, so the reply of a started runtime is not recorded.
        let mut started_runtimes = Vec::new();
        if settings.caller.probe == Probe::InProcess {
            let started_backends = backend::ALL.iter().filter(|backend| (backend.has_started)());
            started_runtimes.extend(started_backends.flat_map(|backend| backend.runtimes).copied());
        }
        let mut replies = Vec::new();
        let mut finished_runtimes = Vec::new();
        for runtime in runtimes {
            if finished_runtimes.contains(&runtime) {
                continue;
            }
            let (list, reply) = make_list(&settings, &mut reader, &inventory, runtime);
            finished_runtimes.push(list.runtime);
            if !started_runtimes.contains(&list.runtime) {
                replies.extend(reply.map(|reply| (list.runtime, reply)));
            }
            list.record_all_links(&mut reader);
            cards.extend(list.node.cards);
        }

        record_cards(&mut reader, cards);
        record_nics(&mut reader);
        record_cpus(&mut reader);
        record_nccl_files(&mut reader, &Env::default());
        record_nccl_files(&mut reader, &settings.env);

        // The home directory is needed only to find NCCL's configuration file, and is not recorded.
        let mut env = settings.env.clone();
        env.retain(|name| name != nccl::HOME);
        let files = Arc::new(reader.recording.unwrap_or_default());
        Ok(NodeFile { files, env, runtime: settings.runtime, replies, is_example: false })
    }
}

/// Reads the location and the name of every card, including the hidden ones, and scans the PCI bus as `explain` does.
fn record_cards(reader: &mut Reader, mut cards: Vec<Card>) {
    cards.compact_sort_by_key(|card| (card.vendor, card.pci));
    cards.dedup_by_key(|card| (card.vendor, card.pci));
    for card in &cards {
        pci::read_location(reader, card.pci, [].into_iter(), &mut Vec::new());
        if let Some(file) = backend::for_vendor(card.vendor).name_file {
            pci::read_product_name(reader, card.pci, file, &mut Vec::new());
        }
        nic::read_pci_path(reader, card.pci);
    }
    pci::scan_for_gpus(reader);
}

fn record_nics(reader: &mut Reader) {
    for nic in nic::read_nics(reader, &mut Vec::new()) {
        nic::manages_nvlink(reader, &nic);
    }
}

/// Reads the files on CPUs and memory that the topology and placement use.
fn record_cpus(reader: &mut Reader) {
    let numa_nodes = cpus::read_numa_nodes(reader, &[]);
    let online = cpus::read_online_cpus(reader).unwrap_or_default();
    cpus::read_cores(reader, &numa_nodes, &online);
    let with_memory =
        cpus::read_nodes_with_memory(reader).unwrap_or_else(|| numa_nodes.iter().map(|node| node.id).collect());
    cpus::read_memory_only_nodes(reader, &numa_nodes, &with_memory, &online);
    cpus::read_isolated_cpus(reader);
    cpus::boot_id(reader);
}

/// Reads the topology file and the configuration files that NCCL would use under `env`.
fn record_nccl_files(reader: &mut Reader, env: &Env) {
    // A broken file is recorded as it is, and gives the same error when a replay needs it.
    let _ = nccl::read_topology_file(reader, env);
    nccl::read_setting(reader, env, transport::NCCL_IB_HCA);
}
