//! Records a node, by reading all that any later query of it could.

use std::sync::Arc;

use super::inventory::Inventory;
use super::options::Query;
use super::settings::Settings;
use super::{discover, make_list};
use crate::backend;
use crate::files::{NodeFile, Process, Reader, bus, cpus, nccl, nic, pci, topology_file};
use crate::model::{Env, Result, Runtime};
use crate::sort::CompactSort;
use crate::topology::transport;

impl Query {
    /// Records the node as this process may access it, with the GPU and launcher variables and no others.
    ///
    /// Where the runtime has to be asked, its reply is recorded too.
    ///
    /// # Errors
    /// As [`Query::run`].
    pub fn capture(&self) -> Result<NodeFile> {
        // A recorded reply must belong to the recorded variables, and that of a started runtime may not.
        let settings = Settings { asks_started_runtime: false, ..Settings::new(self, Process::current())? };
        let mut reader = Reader::new(&settings.files);
        reader.recording = Some(Default::default());
        let inventory = Inventory::take(&mut reader, Runtime::Auto);

        // Some files are read only under certain variables, and a replay may bring its own.
        let mut cards = Vec::new();
        for runtime in backend::vendors().map(backend::main_runtime) {
            discover::read(&mut reader, &inventory, runtime, &Env::default());
            cards.extend(discover::read(&mut reader, &inventory, runtime, &settings.env).1.cards);
        }
        let mut runtimes = vec![settings.runtime];
        runtimes.extend(inventory.vendors.iter().flat_map(|&vendor| backend::for_vendor(vendor).runtimes));
        let mut replies = Vec::new();
        let mut asked = Vec::new();
        for runtime in runtimes {
            if !asked.contains(&runtime) {
                let (list, reply) = make_list(&settings, &mut reader, &inventory, runtime);
                asked.push(list.runtime);
                replies.extend(reply.map(|reply| (list.runtime, reply)));
                list.read_every_link(&mut reader);
                cards.extend(list.node.cards);
            }
        }
        cards.compact_sort_by_key(|card| (card.vendor, card.pci));
        cards.dedup_by_key(|card| (card.vendor, card.pci));
        for card in &cards {
            pci::locate(&mut reader, card.pci, [].into_iter(), &mut Vec::new());
            if let Some(file) = backend::for_vendor(card.vendor).name_file {
                pci::product_name(&mut reader, card.pci, file, &mut Vec::new());
            }
            nic::hops_to(&mut reader, card.pci);
        }
        bus::gpus(&mut reader);
        for nic in nic::read(&mut reader, &mut Vec::new()) {
            nic::manages_nvlink(&mut reader, &nic);
        }
        let (numa_nodes, online) = (cpus::numa_nodes(&mut reader, &[]), cpus::online(&mut reader).unwrap_or_default());
        cpus::cores(&mut reader, &numa_nodes, &online);
        let with_memory =
            cpus::with_memory(&mut reader).unwrap_or_else(|| numa_nodes.iter().map(|node| node.id).collect());
        cpus::memory_only(&mut reader, &numa_nodes, &with_memory, &online);
        cpus::isolated(&mut reader);
        cpus::boot_id(&mut reader);
        for env in [&Env::default(), &settings.env] {
            // A broken file is recorded as it is, and is an error again when a replay needs it.
            let _ = topology_file::read(&mut reader, env);
            nccl::setting(&mut reader, env, transport::NCCL);
        }
        let mut env = settings.env.clone();
        env.retain(|name| name != nccl::HOME);
        let files = Arc::new(reader.recording.unwrap_or_default());
        Ok(NodeFile { files, env, runtime: settings.runtime, replies, is_example: false })
    }
}
