//! A selector's terms as the person who typed it would read them, and the same written so that SYCL takes it.

use super::selector::{ANY, BACKENDS, LEVEL_ZERO};
use crate::mask::{letters, plain};
use crate::text::{is_digits, join};

pub(super) struct Terms(pub Vec<Term>);

pub(super) struct Term {
    pub is_negative: bool,
    /// `None` if the name is not that of any.
    backend: Option<&'static str>,
    pub words: Vec<String>,
}

pub(super) fn is_everything(word: &str) -> bool {
    [ANY, "gpu", "gpus", "all"].contains(&word)
}

impl Terms {
    /// Takes any separator for any other, and a word with no back end for one of the term before it.
    pub(super) fn read(value: &[u8]) -> Self {
        let text = join(plain(value).split_whitespace(), " ").replace(" :", ":").replace(": ", ":").replace("! ", "!");
        let mut terms: Vec<Term> = Vec::new();
        for piece in text.split([';', ',', ' ', '|']) {
            let is_negative = piece.starts_with('!');
            let fields: Vec<&str> =
                piece.trim_start_matches('!').split(':').filter(|field| !field.is_empty()).collect();
            let (backend, word) = match fields[..] {
                [] => continue,
                [name] if backend(name).is_some() && piece != ANY => (backend(name), ANY),
                [word] | ["gpu", word] => match terms.last_mut() {
                    Some(term) if term.is_negative || !is_negative => {
                        term.words.push(word.into());
                        continue;
                    }
                    _ => (Some(LEVEL_ZERO), word),
                },
                // The old form is backend:type:number.
                [name, "cpu", ..] => (backend(name), "cpu"),
                [name, .., word] => (backend(name), word),
            };
            terms.push(Term { is_negative, backend, words: vec![word.into()] });
        }
        Self(terms)
    }

    /// Those for Level Zero.
    pub(super) fn own(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().filter(|term| term.is_own())
    }

    /// A selector whose one term for Level Zero has these `items`, or keeps every device. The other back ends' stay.
    /// `is_renumbered` says that OpenCL's numbers, which obey the same mask, no longer hold.
    pub(super) fn write(&self, items: Option<String>, is_renumbered: bool) -> String {
        let mut own = Some(match items {
            Some(items) => format!("{LEVEL_ZERO}:{items}"),
            None => self.wildcard().unwrap_or(format!("{LEVEL_ZERO}:{ANY}")),
        });
        let mut terms = Vec::new();
        for term in self.0.iter().filter(|term| !term.is_negative) {
            terms.extend(if term.is_own() { own.take() } else { term.write_foreign(is_renumbered) });
        }
        terms.extend(own);
        for term in self.0.iter().filter(|term| term.is_negative && !term.is_own()) {
            terms.extend(term.write_foreign(is_renumbered));
        }
        terms.join(";")
    }

    /// The user's own way of saying "every GPU", if there is one.
    fn wildcard(&self) -> Option<String> {
        self.own().filter(|term| !term.is_negative).find_map(|term| {
            let word = term.words.iter().find(|word| is_everything(word))?;
            Some(format!("{}:{}", term.backend?, if word.starts_with("gpu") { "gpu" } else { ANY }))
        })
    }
}

impl Term {
    fn is_own(&self) -> bool {
        matches!(self.backend, Some(LEVEL_ZERO | ANY))
    }

    /// The term for another back end, with only the words that SYCL is sure to take.
    fn write_foreign(&self, is_renumbered: bool) -> Option<String> {
        let backend = self.backend?;
        let are_numbers_stale = is_renumbered && backend == "opencl";
        let mut words = Vec::new();
        for word in &self.words {
            let is_number = is_digits(word) && word.len() < 10;
            if [ANY, "gpu", "cpu"].contains(&word.as_str()) || is_number && !are_numbers_stale {
                words.push(word.as_str());
            } else if is_number && !self.is_negative {
                words.push("gpu");
            }
        }
        words.dedup();
        let sign = if self.is_negative { "!" } else { "" };
        (!words.is_empty()).then(|| format!("{sign}{backend}:{}", words.join(",")))
    }
}

/// The back end that a name was meant for, as with `level-zero` and `ext_oneapi_cuda`.
fn backend(name: &str) -> Option<&'static str> {
    let typed = letters(name.as_bytes());
    if typed.contains("ZERO") || ["L0", "LEVEL0", "ZE", "XPU"].contains(&typed.as_str()) {
        return Some(LEVEL_ZERO);
    }
    let is_meant =
        |backend: &str| if backend == ANY { name == ANY } else { typed.ends_with(&letters(backend.as_bytes())) };
    BACKENDS.into_iter().find(|backend| is_meant(backend))
}
