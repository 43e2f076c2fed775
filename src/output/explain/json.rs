//! What `explain --json` prints: the list, the node's GPUs, and each token of each mask.

use serde::{Serialize, Serializer};

use super::Explanation;
use crate::advice::fate;
use crate::list::List;
use crate::model::{Access, Effect, Gpu, Interpretation, Stage, Token};
use crate::output::json::ListJson;
use crate::text::escaped;

#[derive(Serialize)]
struct ExplanationJson<'a> {
    #[serde(flatten)]
    list: ListJson<'a>,
    node: Vec<GpuJson>,
    stages: Vec<StageJson>,
}

#[derive(Serialize)]
struct GpuJson {
    index: Option<u32>,
    part: Option<u32>,
    pci: Option<String>,
    uuid: Option<String>,
    device_node: Option<String>,
    nvml_index: Option<u32>,
    access: Access,
}

#[derive(Serialize)]
struct StageJson {
    variable: &'static str,
    value: String,
    ignored: bool,
    tokens: Vec<TokenJson>,
}

#[derive(Serialize)]
struct TokenJson {
    text: String,
    start: usize,
    end: usize,
    fate: &'static str,
    message: String,
}

impl Serialize for Explanation<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let list = self.list;
        ExplanationJson {
            list: ListJson::new(list, &self.notes()),
            node: list.node.gpus.iter().map(|it| gpu(list, it)).collect(),
            stages: list.prediction.all_stages().map(|it| stage(list, it)).collect(),
        }
        .serialize(to)
    }
}

fn gpu(list: &List, gpu: &Gpu) -> GpuJson {
    GpuJson {
        index: list.vendor().zip(gpu.pci).and_then(|(vendor, pci)| list.node.index(vendor, pci)),
        part: gpu.part,
        pci: gpu.pci.map(|pci| pci.to_string()),
        uuid: gpu.uuid.map(|uuid| uuid.to_string()),
        device_node: gpu.device_node.as_deref().map(escaped),
        nvml_index: gpu.nvidia.and_then(|facts| facts.nvml_index),
        access: gpu.access,
    }
}

fn stage(list: &List, stage: &Stage) -> StageJson {
    StageJson {
        variable: stage.variable,
        value: escaped(&stage.value),
        ignored: stage.tokens.is_none(),
        tokens: stage.tokens().iter().map(|it| token(list, stage, it)).collect(),
    }
}

fn token(list: &List, stage: &Stage, token: &Token) -> TokenJson {
    TokenJson {
        text: escaped(stage.text(token)),
        start: token.span.start,
        end: token.span.end,
        fate: match token.effect {
            _ if token.interpretation == Interpretation::Unread => "unread",
            Effect::Keeps => "keeps",
            Effect::Skipped => "skipped",
            Effect::EndsList => "ends-list",
            Effect::HidesAll => "hides-all",
            Effect::Crashes => "crashes",
        },
        message: fate::describe(stage, token, &list.prediction.unmasked),
    }
}
