//! Records a node, by reading all that any later query of it could.

use std::sync::Arc;

use super::answer;
use super::discover::discover;
use super::options::Query;
use super::setup::Setup;
use super::survey::Survey;
use crate::files::{Reader, nccl_settings, nic, processors, site, topology_file};
use crate::model::{Env, Result, Runtime, nccl};
use crate::report::NodeFile;
use crate::topology::transport;
use crate::vendor;

impl Query {
    /// Records the node as this process may access it, with the GPU and launcher variables and no others.
    ///
    /// Where the runtime has to be asked, its reply is recorded too.
    ///
    /// # Errors
    /// As [`Query::run`].
    pub fn capture(&self) -> Result<NodeFile> {
        let setup = Setup::new(self)?;
        let mut reader = Reader::new(&setup.files);
        reader.recording = Some(Default::default());
        let survey = Survey::take(&mut reader, Runtime::Auto);

        // Some files are read only under certain variables, and a replay may bring its own.
        let mut cards = Vec::new();
        for runtime in vendor::vendors().map(vendor::main_runtime) {
            discover(&mut reader, &survey, runtime, &Env::default());
            cards.extend(discover(&mut reader, &survey, runtime, &setup.env).1.cards);
        }
        let mut runtimes = vec![setup.runtime];
        runtimes.extend(survey.vendors.iter().flat_map(|&vendor| vendor::of(vendor).runtimes()));
        let mut replies = Vec::new();
        let mut asked = Vec::new();
        for runtime in runtimes {
            if !asked.contains(&runtime) {
                let (list, reply) = answer::list(&setup, &mut reader, &survey, runtime);
                asked.push(list.runtime);
                replies.extend(reply.map(|reply| (list.runtime, reply)));
                cards.extend(list.machine.node.cards);
            }
        }
        cards.sort_by_key(|card| (card.vendor, card.pci));
        cards.dedup_by_key(|card| (card.vendor, card.pci));
        for card in &cards {
            site::read(&mut reader, card.pci, vendor::of(card.vendor).name_file(), |_| None);
            nic::hops_to(&mut reader, card.pci);
        }
        nic::adapters(&mut reader, &mut Vec::new());
        let (numa_nodes, online) = (processors::numa_nodes(&mut reader, &[]), processors::online(&mut reader));
        processors::cores(&mut reader, &numa_nodes, &online.unwrap_or_default());
        processors::with_memory(&mut reader);
        processors::of_devices(&mut reader, &numa_nodes);
        processors::boot_id(&mut reader);
        for env in [&Env::default(), &setup.env] {
            // A broken file is recorded as it is, and is an error again when a replay needs it.
            let _ = topology_file::read(&mut reader, env, vendor::topology_file());
            nccl_settings::read(&mut reader, env, transport::NCCL);
        }
        let mut env = setup.env.clone();
        env.retain(|name| name != nccl::HOME);
        let files = Arc::new(reader.recording.unwrap_or_default());
        Ok(NodeFile { files, env, runtime: setup.runtime, replies, is_example: false })
    }
}
