//! How a back end describes the variables that its runtimes read.

use super::runtime::Runtime;

pub(crate) struct Variables {
    /// In the order in which notes and the normal form take them.
    pub masks: &'static [Mask],
    /// The mask that the normal form writes, and that a value in a wrong variable is moved to.
    pub plain_mask: Option<&'static str>,
    /// The masks that QUDA's build for this vendor reads. It takes the first that is set.
    pub quda_masks: &'static [&'static str],
    /// Variables that are no masks, but bear on what a mask means. `explain` shows them.
    pub modifiers: &'static [&'static str],
    /// More such variables, which `explain` shows after every back end's `modifiers`.
    pub lesser_modifiers: &'static [&'static str],
    /// The starts of further names that bear on a list.
    pub prefixes: &'static [&'static str],
    /// Those that choose code for the runtime to load, which a set-uid program must not hand to its child.
    pub load_code: &'static [&'static str],
    pub spellings: &'static [Spelling],
    /// The variable that names the folder its software is installed in. It bears on no prediction.
    pub home: Option<&'static str>,
}

pub(crate) struct Mask {
    pub name: &'static str,
    /// Which of the back end's own runtimes read it.
    pub read_by: &'static [Runtime],
    /// Who reads it, if none of those does.
    pub meant_for: Option<&'static str>,
}

/// The names that people write in place of a variable's. Slips of the keyboard come on top of these.
pub(crate) struct Spelling {
    pub meant: &'static str,
    /// What comes before the first underscore.
    pub head: &'static str,
    pub tails: &'static [&'static str],
}

impl Variables {
    pub(crate) const NONE: Self = Self {
        masks: &[],
        plain_mask: None,
        quda_masks: &[],
        modifiers: &[],
        lesser_modifiers: &[],
        prefixes: &[],
        load_code: &[],
        spellings: &[],
        home: None,
    };

    pub(crate) fn mask(&self, name: &str) -> Option<&Mask> {
        self.masks.iter().find(|mask| mask.name == name)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.mask(name).is_some()
            || self.modifiers.contains(&name)
            || self.lesser_modifiers.contains(&name)
            || self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }
}

impl Mask {
    pub(crate) const fn new(name: &'static str, read_by: &'static [Runtime]) -> Self {
        Self { name, read_by, meant_for: None }
    }
}

impl Spelling {
    /// For a variable whose name is `head` and `_VISIBLE_DEVICES`.
    pub(crate) const fn visible_devices(meant: &'static str, head: &'static str) -> Self {
        Self { meant, head, tails: &["VISIBLE_DEVICES", "DEVICES_VISIBLE", "VISIBLE_GPUS", "AVAILABLE_DEVICES"] }
    }
}
