//! What a picture is made of.

/// A box with some lines of text, and below them groups of other boxes.
pub struct Frame {
    pub look: Look,
    pub lines: Vec<TextLine>,
    pub groups: Vec<Vec<Frame>>,
}

/// A look only repeats what the frame's words say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    Page,
    Socket,
    Numa,
    Bridge,
    Gpu,
    Part,
    Nic,
    Rank,
    /// Something that this process will not use.
    Unused,
    /// Something that is likely to slow a job down.
    Trouble,
}

/// Printable ASCII, so that its length gives its width.
#[derive(Clone)]
pub struct TextLine {
    pub text: String,
    pub is_bold: bool,
}

impl Frame {
    pub fn new(look: Look, title: impl Into<String>) -> Self {
        Self { look, lines: vec![TextLine { text: title.into(), is_bold: true }], groups: Vec::new() }
    }

    pub fn plain<T: Into<String>>(mut self, texts: impl IntoIterator<Item = T>) -> Self {
        self.lines.extend(texts.into_iter().map(|text| TextLine { text: text.into(), is_bold: false }));
        self
    }

    pub fn bold<T: Into<String>>(mut self, texts: impl IntoIterator<Item = T>) -> Self {
        self.lines.extend(texts.into_iter().map(|text| TextLine { text: text.into(), is_bold: true }));
        self
    }

    pub fn group(mut self, frames: Vec<Self>) -> Self {
        if !frames.is_empty() {
            self.groups.push(frames);
        }
        self
    }
}
