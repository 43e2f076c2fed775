//! `visdev check`, which reads the picks of a whole job and reports whether any two ranks share a GPU.
//!
//! Each rank prints its pick as one line of JSON, and the launcher gathers those lines into the job's output:
//!
//! ```text
//! srun visdev pick --json | visdev check
//! ```
//!
//! The command has four steps, one in each file:
//!
//! 1. `scan.rs` finds the picks in the output, among the launcher's labels and whatever else the job has printed.
//! 2. `picks.rs` keeps the fields that the check needs, in a compact form.
//! 3. `evaluate.rs` groups the picks by node, and looks for shared GPUs, missing ranks and ranks far from their GPUs.
//! 4. `verdict.rs` prints the result as text or as JSON.

mod evaluate;
mod picks;
mod scan;
mod verdict;

pub use evaluate::{Rules, evaluate, evaluate_each_job};
pub use picks::PickLog;
