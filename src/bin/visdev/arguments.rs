//! From parsed arguments to the library's options.

use std::path::PathBuf;
use std::str::FromStr;

use clap::ArgMatches;
use visdev::{Error, NodeFile, PickOptions, Query, Result, Selector};

/// An option's value. Not every command has every option.
pub fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.try_get_one(name).ok().flatten().cloned()
}

pub fn word<T: FromStr<Err = Error>>(matches: &ArgMatches, name: &str) -> Result<Option<T>> {
    value::<String>(matches, name).map(|text| text.parse()).transpose()
}

pub fn wants_all_runtimes(matches: &ArgMatches) -> bool {
    value::<String>(matches, "runtime").is_some_and(|runtime| runtime == "all")
}

pub fn query(matches: &ArgMatches) -> Result<Query> {
    let runtime = if wants_all_runtimes(matches) { None } else { word(matches, "runtime")? };
    let node = value::<PathBuf>(matches, "node").map(NodeFile::open).transpose()?;
    let query = runtime.into_iter().fold(Query::new(), Query::runtime);
    let query = node.into_iter().fold(query, Query::node);
    let query = value::<PathBuf>(matches, "root").into_iter().fold(query, Query::root);
    let query = word(matches, "probe")?.into_iter().fold(query, Query::probe);
    let query = value(matches, "probe-timeout").into_iter().fold(query, Query::probe_timeout);
    Ok(value::<String>(matches, "nic-filter").into_iter().fold(query, Query::nic_filter))
}

pub fn selectors(matches: &ArgMatches) -> Result<Option<Vec<Selector>>> {
    value::<String>(matches, "devices").map(|text| Selector::parse_list(&text)).transpose()
}

pub fn pick_options(matches: &ArgMatches) -> Result<PickOptions> {
    let options =
        PickOptions::new().policy(word(matches, "policy")?.unwrap_or_default()).share(matches.get_flag("share"));
    let options = selectors(matches)?.into_iter().fold(options, PickOptions::devices);
    let options = value(matches, "local-rank").into_iter().fold(options, PickOptions::local_rank);
    let options = value(matches, "local-size").into_iter().fold(options, PickOptions::local_size);
    Ok(value::<String>(matches, "cpus").into_iter().fold(options, PickOptions::cpus))
}
