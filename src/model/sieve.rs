//! Rules most names out at a glance. A job's environment has hundreds of variables, and few of them matter.

/// For each length, the first letters of some known names. It lets all of those through, and few others.
pub(crate) struct Sieve([u32; 32]);

impl Sieve {
    pub(crate) const fn of(names: &[&str]) -> Self {
        Self([0; 32]).and(names)
    }

    pub(crate) const fn and(mut self, mut names: &[&str]) -> Self {
        while let [name, rest @ ..] = names {
            let (row, bit) = place(name.as_bytes());
            self.0[row] |= bit;
            names = rest;
        }
        self
    }

    pub(crate) fn passes(&self, name: &[u8]) -> bool {
        let (row, bit) = place(name);
        self.0[row] & bit != 0
    }
}

/// The empty name has no bit, so it never passes.
const fn place(name: &[u8]) -> (usize, u32) {
    match name {
        [first, ..] => (name.len() % 32, 1 << (*first % 32)),
        [] => (0, 0),
    }
}

#[cfg(test)]
mod tests {
    use super::Sieve;

    #[test]
    fn known_names_pass_and_unlike_ones_do_not() {
        let sieve = Sieve::of(&["RANK", ""]).and(&["NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER"]);
        let names = ["RANK", "NEO_L0_ZE_ENABLE_PCI_ID_DEVICE_ORDER", "PATH", "RANKS", ""];
        assert_eq!(names.map(|name| sieve.passes(name.as_bytes())), [true, true, false, false, false]);
    }
}
