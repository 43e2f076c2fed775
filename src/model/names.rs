//! A fixed set of variables' names. A job's environment has hundreds of variables, and few of them matter.

pub(crate) struct Names {
    groups: &'static [&'static [&'static str]],
    /// For each length, the first letters that occur. This rules most other names out at a glance.
    initials: [u32; 32],
}

impl Names {
    /// An empty name is left out.
    pub(crate) const fn of(groups: &'static [&'static [&'static str]]) -> Self {
        let (mut initials, mut unseen) = ([0; 32], groups);
        while let [group, later @ ..] = unseen {
            let mut names = *group;
            while let [name, rest @ ..] = names {
                let (row, bit) = place(name.as_bytes());
                initials[row] |= bit;
                names = rest;
            }
            unseen = later;
        }
        Self { groups, initials }
    }

    pub(crate) fn contains(&self, name: &[u8]) -> bool {
        let (row, bit) = place(name);
        self.initials[row] & bit != 0 && self.iter().any(|known| known.as_bytes() == name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.groups.iter().copied().flatten().copied().filter(|name| !name.is_empty())
    }
}

const fn place(name: &[u8]) -> (usize, u32) {
    match name {
        [first, ..] => (name.len() % 32, 1 << (*first % 32)),
        [] => (0, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::Names;

    #[test]
    fn known_names_are_found_and_no_others() {
        let known = Names::of(&[&["RANK", ""], &["NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER"]]);
        let names = ["RANK", "NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER", "PATH", "RANKS", "", "ROOT"];
        assert_eq!(names.map(|name| known.contains(name.as_bytes())), [true, true, false, false, false, false]);
    }
}
