//! Options, as keys and values.

use std::ffi::{CStr, CString, c_char, c_int};

use super::boundary::{c_string, guard, present, utf8, with};
use super::status::VISDEV_OK;
use crate::files::NodeFile;
use crate::model::{Environ, Error, Result, Selector, pattern};
use crate::place::{PickOptions, parse_count, parse_cpus};
use crate::query::{Query, parse_timeout};
use crate::text::quoted;
use crate::{backend, sys};

const KEYS: [&str; 20] = [
    "runtime", "root", "probe", "probe-timeout", "nic-filter", "policy", "devices", "share", "local-rank",
    "local-size", "cpus", "layer", "devices-per-rank", "bind", "offers", "cores-per-rank", "no-smt", "hbm", "node",
    "helper",
];

#[derive(Clone, Default)]
pub struct Options {
    values: [Option<CString>; KEYS.len()],
    env: Option<Environ>,
}

impl Options {
    pub(super) fn resolve(options: Option<&Self>) -> Result<(Query, PickOptions)> {
        let (mut query, mut pick) = (Query::new(), PickOptions::new());
        let Some(options) = options else { return Ok((query, pick)) };
        if let Some(env) = &options.env {
            // In C the first variable of a name counts, and for a query the last.
            query = query.env(env.iter().rev().cloned());
        }
        for (key, value) in KEYS.iter().zip(&options.values) {
            if let Some(value) = value {
                (query, pick) = apply(query, pick, key, value)?;
            }
        }
        Ok((query, pick))
    }
}

fn apply(query: Query, pick: PickOptions, key: &str, value: &CStr) -> Result<(Query, PickOptions)> {
    let path = || sys::os_string(value.to_bytes());
    match key {
        "root" => return Ok((query.root(path()), pick)),
        "node" => return Ok((query.node(NodeFile::open(path())?), pick)),
        "helper" => return Ok((Query { helper: Some(path()), ..query }, pick)),
        _ => {}
    }
    let text = utf8(value)?;
    let refusal = |wanted: &str| Error::argument(format!("the option {key} is {}, but must be {wanted}", quoted(text)));
    let number = || parse_count(text).map_err(|_| refusal("a whole number from 0 up"));
    let flag = || matches!(text.trim(), "0" | "1").then(|| text.trim() == "1").ok_or_else(|| refusal("0 or 1"));
    Ok(match key {
        "runtime" => (query.runtime(text.parse()?), pick),
        "probe" => (query.probe(text.parse()?), pick),
        "probe-timeout" => (query.probe_timeout(parse_timeout(text)?), pick),
        "nic-filter" => (pattern::compile(text, false).map(|_| query.nic_filter(text))?, pick),
        "layer" => (query.layer(backend::parse_layer(text)?), pick),
        "devices-per-rank" => (query, pick.devices_per_rank(number()?)),
        "bind" => (query, pick.bind(text.parse()?)),
        "offers" => (query, pick.offers(text.split('\n'))),
        "policy" => (query, pick.policy(text.parse()?)),
        "devices" => (query, pick.devices(Selector::parse_list(text)?)),
        "share" => (query, pick.share(flag()?)),
        "cores-per-rank" => (query, pick.cores_per_rank(number()?)),
        "no-smt" => (query, pick.no_smt(flag()?)),
        "hbm" => (query, pick.hbm(flag()?)),
        "local-rank" => (query, pick.local_rank(number()?)),
        "local-size" => (query, pick.local_size(number()?)),
        _ => (query, parse_cpus(text).map(|_| pick.cpus(text))?),
    })
}

fn position(key: &CStr) -> Result<usize> {
    let found = KEYS.iter().position(|known| known.as_bytes() == key.to_bytes());
    found.ok_or_else(|| Error::unknown_word("option", key.to_bytes(), &KEYS))
}

/// New options, all at their defaults. Wherever options are taken, NULL means the same.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_new() -> *mut Options {
    visdev_options_copy(None)
}

/// A copy of `options`, which may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_copy(options: Option<&Options>) -> *mut Options {
    guard(|| Ok(Box::into_raw(Box::new(options.cloned().unwrap_or_default()))))
}

/// Sets an option to a copy of `value`, or with NULL back to its default. The keys are the tool's flags.
///
/// For visdev_open():
///   runtime        auto, or the name of a runtime                 default: VISDEV_RUNTIME, else auto
///   root           a folder that stands for /                     default: VISDEV_ROOT
///   node           example:nvidia, example:amd or example:intel,  default: this node
///                  which are invented
///   helper         the visdev program that asks a runtime,        default: beside the library, else on PATH
///                  unless VISDEV_HELPER names one
///   probe          auto, always, never or in-process              default: VISDEV_PROBE, else auto (never with a root)
///   probe-timeout  seconds                                        default: VISDEV_PROBE_TIMEOUT, else 15
///   nic-filter     a regular expression for the NICs to use       default: the kind with the most bandwidth
///   layer          on AMD, whose mask is written: rocr or hip     default: rocr, but for a binding hip
///                                                                 if that mask is set
///
/// For visdev_pick_open(), visdev_offer() and visdev_plan_open():
///   policy         round-robin, block, closest, spread or kokkos  default: round-robin
///   devices        selectors and ranges, as in 0-2,GPU-8932      default: every visible device
///   devices-per-rank  how many neighbouring devices, from 0 up    default: 1
///   share          1 lets ranks share a device                    default: 0
///   local-rank     this rank's number on its node                 default: the launcher's
///   local-size     the number of ranks on the node                default: the launcher's, unless local-rank is set
///   cpus           the rank's CPUs, as in 0-7,64-71; or every     default: the calling thread's affinity,
///                  local rank's, in order and separated by        and a share of the cgroup's CPUs
///                  semicolons
///   cores-per-rank how many cores of its share a rank keeps       default: all
///   no-smt         1 keeps one hardware thread of each core       default: 0
///   hbm            1 gives the memory of the nearest NUMA node    default: 0
///                  with no CPUs
///   bind           how the pick will be bound. Under only, it     default: none for a pick, only for a plan
///                  may be a tile or an instance that is not in
///                  the list, and that only its new mask shows
///   offers         every local rank's visdev_offer(), in order    default: the rank decides alone
///                  and separated by line ends; "" for a failed one
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_set(
    options: Option<&mut Options>,
    key: *const c_char,
    value: *const c_char,
) -> c_int {
    guard(|| {
        let options = present(options, "options")?;
        // SAFETY: the header requires NULL or C strings.
        let (at, value) = unsafe { (position(c_string(key, "key")?)?, c_string(value, "value").ok()) };
        if let Some(value) = value {
            // A bad value is refused now, and not when the options are used.
            apply(Query::new(), PickOptions::new(), KEYS[at], value)?;
        }
        options.values[at] = value.map(CStr::to_owned);
        Ok(VISDEV_OK)
    })
}

/// The value that an option was set to, or "". It lives until the option is set again or `options` is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_get(options: Option<&Options>, key: *const c_char) -> *const c_char {
    with(options, "options", |options| {
        // SAFETY: the header requires NULL or a C string.
        let at = position(unsafe { c_string(key, "key") }?)?;
        Ok(options.values[at].as_deref().unwrap_or_default().as_ptr())
    })
}

/// Asks "what if": copies `env`, a NULL-terminated array of "NAME=value", for use in place of the process's own
/// environment. NULL goes back to that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_set_env(options: Option<&mut Options>, env: *const *const c_char) -> c_int {
    let variable = |entry: &CStr| {
        let bytes = entry.to_bytes();
        let equals = bytes.iter().position(|&byte| byte == b'=');
        let equals =
            equals.ok_or_else(|| Error::argument(format!("{} is not of the form NAME=value", quoted(bytes))))?;
        Ok((sys::os_string(&bytes[..equals]), sys::os_string(&bytes[equals + 1..])))
    };
    guard(|| {
        let options = present(options, "options")?;
        // SAFETY: the header requires an array of C strings that ends with NULL, and nothing past that is read.
        let entries = (0..).map_while(|at| unsafe { c_string(*env.add(at), "env") }.ok());
        options.env = if env.is_null() { None } else { Some(entries.map(variable).collect::<Result<_>>()?) };
        Ok(VISDEV_OK)
    })
}

/// Frees options. What was opened with them stays valid.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_free(options: Option<Box<Options>>) {
    drop(options);
}
