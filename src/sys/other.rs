//! Other systems have no GPU kernel files, but still read a root folder or a node file.

use std::{fs::File, io, path::Path};

use crate::model::env::Variables;

pub(crate) use self::exists as may_read_and_write;

pub(crate) fn find(byte: u8, bytes: &[u8]) -> Option<usize> {
    bytes.iter().position(|&other| other == byte)
}

pub(crate) fn exists(path: &Path) -> io::Result<()> {
    path.metadata().map(drop)
}

pub(crate) fn open(path: &Path) -> io::Result<File> {
    File::open(path)
}

pub(crate) fn names(path: &Path, most: usize) -> io::Result<Vec<String>> {
    path.read_dir()?.take(most).map(|entry| Ok(entry?.file_name().into_string().unwrap_or_default())).collect()
}

pub(crate) fn environment() -> Variables {
    let own: Vec<_> = std::env::vars_os().collect();
    let mut variables = Variables::with_capacity(own.len(), 0);
    own.iter().for_each(|(name, value)| variables.push(name.as_encoded_bytes(), value.as_encoded_bytes()));
    variables
}

pub(crate) struct Folder(std::path::PathBuf);

impl Folder {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(path.into()))
    }

    pub(crate) fn open_file(&self, path: &str) -> io::Result<File> {
        File::open(self.0.join(path))
    }
}

pub(crate) fn os_string(bytes: &[u8]) -> std::ffi::OsString {
    String::from_utf8_lossy(bytes).into_owned().into()
}

pub(crate) fn is_privileged() -> bool {
    false
}

pub(crate) fn affinity() -> Option<Vec<u32>> {
    None
}

pub(crate) fn host_name() -> Vec<u8> {
    b"localhost".to_vec()
}
