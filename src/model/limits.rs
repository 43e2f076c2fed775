//! Caps on input, far above real use. `docs/limits.md` lists them.

/// Bytes in a GPU or launcher variable. Linux's `execve` takes no longer one either.
pub(crate) const VARIABLE: usize = 128 << 10;
pub(crate) const KERNEL_FILE: usize = 64 << 10;
/// Entries in a kernel folder.
pub(crate) const FOLDER: usize = 1 << 16;
pub(crate) const NODE_FILE: usize = 16 << 20;
pub(crate) const TOPOLOGY_FILE: usize = 4 << 20;
/// Devices that a list of selectors may name once its ranges are written out.
pub(crate) const SELECTION: usize = 1 << 16;
/// Bytes in a selector or a pattern.
pub(crate) const PATTERN: usize = 4 << 10;
/// Tiles or partitions of one card.
pub(crate) const PARTS: u32 = 64;
/// Devices in a runtime's reply. It bounds what a broken one can make us allocate.
pub(crate) const PROBED_DEVICES: usize = 4096;
/// Levels of groups, classes and repetitions in a pattern. The regex crate compiles by recursion, and at this depth
/// takes about 50 KiB of stack.
pub(crate) const PATTERN_DEPTH: u32 = 40;
/// Strings in a node file. Each costs far more memory than the few bytes that it may take in the file.
pub(crate) const NODE_FILE_STRINGS: usize = 1 << 17;
/// Ranks on a node, of which one with several devices counts once for each.
pub(crate) const RANKS: usize = 4096;
