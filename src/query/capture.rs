//! Records a node, by reading all that any later query of it could.

use std::sync::Arc;

use super::setup::Setup;
use super::{Query, answer};
use crate::error::Result;
use crate::kernel::files::Reader;
use crate::kernel::{self, Survey, nic, pci, topology_file};
use crate::model::env::Env;
use crate::model::sort::Arrange;
use crate::model::words::{Runtime, Vendor};
use crate::node_file::NodeFile;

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
        let survey = Survey::take(&mut reader);

        // Some files are read only under certain variables, and a replay may bring its own.
        let mut cards = Vec::new();
        for runtime in Vendor::ALL.map(Vendor::runtime) {
            kernel::discover(&mut reader, &survey, runtime, &Env::default());
            cards.extend(kernel::discover(&mut reader, &survey, runtime, &setup.env).1.cards);
        }
        let mut runtimes = vec![setup.runtime];
        runtimes.extend(survey.vendors.iter().map(|vendor| vendor.runtime()));
        runtimes.extend(survey.vendors.contains(&Vendor::Amd).then_some(Runtime::Rocr));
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
        cards.arrange_by(|card| (card.vendor, card.pci));
        cards.dedup_by_key(|card| (card.vendor, card.pci));
        for card in &cards {
            pci::site(&mut reader, card, |_| None);
            nic::route(&mut reader, card.pci, None);
        }
        nic::adapters(&mut reader, &mut Vec::new());
        for env in [&Env::default(), &setup.env] {
            // A broken file is recorded as it is, and is an error again when a replay needs it.
            let _ = topology_file::read(&mut reader, env);
        }
        let files = Arc::new(reader.recording.unwrap_or_default());
        Ok(NodeFile { files, env: setup.env.clone(), runtime: setup.runtime, replies, is_example: false })
    }
}
