//! Limits on the size of input, far above any real use. `docs/limits.md` lists them.
//!
//! The limits exist because a failed allocation aborts the program that uses the library.

/// The longest value of a GPU or launcher variable. Linux's `execve` has the same limit.
pub(crate) const VARIABLE_BYTES: usize = 128 << 10;
/// The largest file in /sys or /proc, and the largest NCCL configuration file.
pub(crate) const KERNEL_FILE_BYTES: usize = 64 << 10;
/// The most entries in a directory.
pub(crate) const DIRECTORY_ENTRIES: usize = 1 << 16;
/// The largest node file.
pub(crate) const NODE_FILE_BYTES: usize = 16 << 20;
/// The largest NCCL topology file.
pub(crate) const TOPOLOGY_FILE_BYTES: usize = 4 << 20;
/// The most devices that a list of selectors may name, after its ranges are expanded.
pub(crate) const SELECTED_DEVICES: usize = 1 << 16;
/// The longest regular expression.
pub(crate) const PATTERN_BYTES: usize = 4 << 10;
/// The most tiles or partitions on one card.
pub(crate) const PARTS_PER_CARD: u32 = 64;
/// The most devices in a runtime's reply. This bounds the memory that a broken runtime can make visdev allocate.
pub(crate) const PROBED_DEVICES: usize = 4096;
/// The deepest nesting of groups, classes and repetitions in a regular expression. The regex crate compiles by
/// recursion, and uses about 50 KiB of stack at this depth.
pub(crate) const PATTERN_DEPTH: u32 = 40;
/// The most JSON strings in a node file. A string that takes a few bytes in the file takes far more in memory.
pub(crate) const NODE_FILE_STRINGS: usize = 1 << 17;
/// The most ranks on one node. A rank with several devices counts once for each device.
pub(crate) const RANKS_PER_NODE: usize = 4096;
