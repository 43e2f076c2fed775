//! Picks the variables that bear on a list, a pick or a binding out of an environment.
//!
//! On a cluster, modules and the launcher leave hundreds of variables. Comparing each with our 150 names took as long as
//! reading the GPUs, so a bit set rules out most of them first.

use crate::advice::remarks;
use crate::backend::variables;
use crate::files::nccl;
use crate::mask::{Spelling, nearest_spelling};
use crate::place;
use crate::topology::transport;

pub(super) struct RelevantNames {
    names: Vec<&'static str>,
    /// Has the [`bit`] of each of the `names`.
    bits: [u64; 64],
    prefixes: Vec<&'static str>,
    spellings: Vec<&'static Spelling>,
}

impl RelevantNames {
    pub(super) fn new() -> Self {
        let mut names = variables::masks();
        names.extend(variables::modifiers().chain(place::variables()));
        names.extend([&transport::VARIABLES[..], &nccl::PATHS, &remarks::GRAPHICS_VARIABLES].concat());
        let mut bits = [0; 64];
        names.iter().map(|name| bit(name)).for_each(|(word, mask)| bits[word] |= mask);
        Self { names, bits, prefixes: variables::prefixes().collect(), spellings: variables::spellings().collect() }
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        let (word, mask) = bit(name);
        self.bits[word] & mask != 0 && self.names.contains(&name)
            || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
            || nearest_spelling(name, self.spellings.iter().copied()).is_some() && variables::is_gpu_variable(name)
    }
}

/// A name's place in the bit set, by its length and its last letter.
fn bit(name: &str) -> (usize, u64) {
    (name.len() % 64, 1 << (name.bytes().last().unwrap_or(0) % 64))
}
