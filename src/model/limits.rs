//! Caps on input, far above real use. `docs/limits.md` lists them.

/// Bytes in a GPU or launcher variable. Linux's `execve` takes no longer one either.
pub(crate) const VARIABLE: usize = 128 << 10;
pub(crate) const KERNEL_FILE: usize = 64 << 10;
/// Entries in a kernel folder.
pub(crate) const FOLDER: usize = 1 << 16;
#[cfg(feature = "serde")]
pub(crate) const NODE_FILE: usize = 16 << 20;
pub(crate) const TOPOLOGY_FILE: usize = 4 << 20;
/// Devices that a list of selectors may name once its ranges are written out.
pub(crate) const SELECTION: usize = 1 << 16;
/// Bytes in a selector or a pattern.
pub(crate) const PATTERN: usize = 4 << 10;
/// Tiles or partitions of one card.
pub(crate) const PARTS: u32 = 64;
