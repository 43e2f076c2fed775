//! From parsed arguments to the library's options.

use std::path::PathBuf;
use std::str::FromStr;

use clap::ArgMatches;

use crate::model::{Error, Result, Selector};
use crate::place::PickOptions;
use crate::query::Query;
use crate::report::NodeFile;

/// An option's value. Not every command has every option.
pub fn value<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, name: &str) -> Option<T> {
    matches.try_get_one(name).ok().flatten().cloned()
}

pub fn word<T: FromStr<Err = Error>>(matches: &ArgMatches, name: &str) -> Result<Option<T>> {
    value::<String>(matches, name).map(|text| text.parse()).transpose()
}

/// The value of an option that only the tool has, whose words the command line's definition has checked.
pub fn keyword(matches: &ArgMatches, name: &str) -> Option<String> {
    value::<String>(matches, name).map(|text| text.trim().to_ascii_lowercase())
}

/// Only `list` can give several lists, so only it asks.
pub fn wants_all_runtimes(matches: &ArgMatches) -> bool {
    let runtime = value(matches, "runtime").or_else(|| std::env::var("VISDEV_RUNTIME").ok());
    runtime.is_some_and(|runtime: String| runtime.trim().eq_ignore_ascii_case("all"))
}

pub fn query(matches: &ArgMatches) -> Result<Query> {
    let query = query_for_any_runtime(matches)?;
    Ok(match word(matches, "runtime")? {
        Some(runtime) => query.runtime(runtime),
        None => query,
    })
}

pub fn query_for_any_runtime(matches: &ArgMatches) -> Result<Query> {
    let mut query = Query::new();
    if let Some(path) = value::<PathBuf>(matches, "node") {
        query = query.node(NodeFile::open(path)?);
    }
    if let Some(root) = value::<PathBuf>(matches, "root") {
        query = query.root(root);
    }
    if let Some(probe) = word(matches, "probe")? {
        query = query.probe(probe);
    }
    if let Some(timeout) = value(matches, "probe-timeout") {
        query = query.probe_timeout(timeout);
    }
    if let Some(pattern) = value::<String>(matches, "nic-filter") {
        query = query.nic_filter(pattern);
    }
    if let Some(layer) = word(matches, "layer")? {
        query = query.layer(layer);
    }
    Ok(query)
}

pub fn selectors(matches: &ArgMatches) -> Result<Option<Vec<Selector>>> {
    value::<String>(matches, "devices").map(|text| Selector::parse_list(&text)).transpose()
}

pub fn pick_options(matches: &ArgMatches) -> Result<PickOptions> {
    // `pick` and `plan` show what `run` would do.
    let mut options =
        PickOptions::new().share(matches.get_flag("share")).bind(word(matches, "bind")?.unwrap_or_default());
    (options.is_tool, options.policy) = (true, word(matches, "policy")?);
    (options.binds_cpus, options.waits) = (matches.get_flag("bind-cpus"), value(matches, "wait") == Some(true));
    if let Some(count) = value(matches, "devices-per-rank") {
        options = options.devices_per_rank(count);
    }
    options = options.no_smt(matches.get_flag("no-smt")).hbm(matches.get_flag("hbm"));
    if let Some(count) = value(matches, "cores-per-rank") {
        options = options.cores_per_rank(count);
    }
    if let Some(selectors) = selectors(matches)? {
        options = options.devices(selectors);
    }
    if let Some(rank) = value(matches, "local-rank") {
        options = options.local_rank(rank);
    }
    if let Some(size) = value(matches, "local-size") {
        options = options.local_size(size);
    }
    if let Some(cpus) = value::<String>(matches, "cpus") {
        options = options.cpus(cpus);
    }
    Ok(options)
}
