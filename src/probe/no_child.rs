//! Off Linux no runtime is loaded, so there is no child to start.

use std::ffi::OsString;

use super::reply::Reply;
use super::{Launch, ProbeRequest};
use crate::model::Note;

pub(crate) fn ask_child(_: ProbeRequest, _: &Launch) -> Result<Reply, Note> {
    Ok(Reply::not_on_linux())
}

pub(crate) fn serve(_: &[OsString], _: fn(ProbeRequest) -> Reply) {}
