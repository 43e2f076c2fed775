//! NCCL's settings, which come from the environment, then the user's own file, and then the site's.

use super::error::LOCAL;
use super::reader::Reader;
use crate::model::{Env, limits};
use crate::text::escaped;

pub(crate) const TOPOLOGY_FILE: &str = "NCCL_TOPO_FILE";
const USER_FILE: &str = "NCCL_CONF_FILE";
pub(crate) const HOME: &str = "HOME";
/// The variables that lead to NCCL's files.
pub(crate) const PATHS: [&str; 3] = [TOPOLOGY_FILE, USER_FILE, HOME];

const SITE_FILE: &str = "/etc/nccl.conf";
/// A node file keeps it under this name, which holds no user's.
const HOME_FILE: &str = "~/.nccl.conf";

pub(crate) struct Setting {
    pub value: String,
    /// The file that it comes from, fit to show.
    pub file: Option<String>,
}

impl Setting {
    /// The value as a path for a `Reader`. Only the site's file names paths under the root.
    pub(super) fn path(&self) -> String {
        let is_under_root = self.file.as_deref() == Some(SITE_FILE) && self.value.starts_with('/');
        if is_under_root { self.value.clone() } else { [LOCAL, &self.value].concat() }
    }
}

/// The first value that is given counts, even if it is empty. As for NCCL, a file that cannot be read has none.
pub(crate) fn setting(reader: &mut Reader, env: &Env, name: &str) -> Option<Setting> {
    let text_of = |variable| env.get(variable).map(|value| String::from_utf8_lossy(value).into_owned());
    if let Some(value) = text_of(name) {
        return Some(Setting { value, file: None });
    }
    let (user_file, data) = match text_of(USER_FILE).filter(|path| !path.is_empty()) {
        Some(path) => (escaped(&path), reader.read_named(&[LOCAL, &path].concat(), limits::KERNEL_FILE)),
        None => {
            let path = text_of(HOME).map(|home| HOME_FILE.replace('~', &home));
            (HOME_FILE.into(), reader.read_as(HOME_FILE, path.as_deref(), limits::KERNEL_FILE))
        }
    };
    if let Some(value) = data.ok().and_then(|data| find(&data, name)) {
        return Some(Setting { value, file: Some(user_file) });
    }
    let value = find(&reader.read_ordinary(SITE_FILE, limits::KERNEL_FILE).ok()?, name)?;
    Some(Setting { value, file: Some(SITE_FILE.into()) })
}

fn find(data: &[u8], name: &str) -> Option<String> {
    let text = String::from_utf8_lossy(data);
    text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
}
