//! A recorded node, and whose variables apply when it is replayed.

use std::sync::Arc;

use crate::files::Tree;
use crate::model::{Code, Env, Note, Runtime};
use crate::place::is_launcher_variable;
use crate::probe::Reply;
use crate::vendor::names;

/// A node as one process saw it, for [`Query::node`](crate::Query::node).
///
/// `Query::capture` makes one. Files need the `serde` feature; the examples do not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFile {
    pub(crate) files: Arc<Tree>,
    pub(crate) env: Env,
    pub(crate) runtime: Runtime,
    pub(crate) replies: Vec<(Runtime, Reply)>,
    pub(crate) is_example: bool,
}

impl NodeFile {
    /// Adds the captured variables to the caller's, and says whose masks apply.
    /// Masks go together, as do a launcher's variables: one of the caller's sets all the captured ones aside.
    pub(crate) fn replay(&self, env: &mut Env) -> Note {
        let has_masks = env.iter().any(|(name, _)| names::mask(names::meant_name(name).unwrap_or(name)).is_some());
        let has_launcher = env.iter().any(|(name, _)| is_launcher_variable(name));
        for (name, value) in self.env.iter() {
            let is_set_aside = has_masks && names::is_gpu_variable(name) || has_launcher && is_launcher_variable(name);
            if !is_set_aside && !env.has(name) {
                env.set(name, value);
            }
        }
        let message = if self.is_example {
            "this is an invented example node, not a real machine"
        } else if has_masks {
            "this is a captured node, under the caller's own masks and not the captured ones"
        } else if self.was_captured_under(env) {
            "this is a captured node, under the captured variables"
        } else {
            "this is a captured node, under the captured masks and the caller's other GPU variables"
        };
        Note::info(Code::REPLAY, message)
    }

    /// Whether `env` has the captured GPU variables and no others, so that the recorded replies still hold.
    pub(crate) fn was_captured_under(&self, env: &Env) -> bool {
        names::gpu_variables(env) == names::gpu_variables(&self.env)
    }
}
