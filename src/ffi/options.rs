//! The options of lists, picks and plans, which C sets as pairs of strings. Each value is parsed once, when it is set.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};

use super::boundary::{c_string, catch_errors, non_null, utf8, with_handle};
use super::status::VISDEV_OK;
use crate::caller::parse_timeout;
use crate::files::NodeFile;
use crate::model::{Error, Result, Selector, pattern};
use crate::place::{PickOptions, parse_count, parse_cpus};
use crate::query::Query;
use crate::text::quoted;
use crate::{backend, sys};

/// Every key that `visdev_options_set` accepts.
const KEYS: [&str; 21] = [
    "runtime", "root", "probe", "probe-timeout", "nic-filter", "policy", "devices", "share", "local-rank",
    "local-size", "comm-rank", "cpus", "layer", "devices-per-rank", "bind", "offers", "cores-per-rank", "no-smt",
    "hbm", "node", "helper",
];

/// What C knows as `visdev_options`: the options of a query and of a pick together.
#[derive(Clone, Default)]
pub struct Options {
    pub(super) query: Query,
    pub(super) pick: PickOptions,
    /// The text of each value, in the order of `KEYS`, for `visdev_options_get`.
    texts: [Option<CString>; KEYS.len()],
}

impl Options {
    /// Returns the caller's options, or the default options if the caller passed NULL.
    pub(super) fn or_default(options: Option<&Self>) -> Cow<'_, Self> {
        options.map_or_else(Cow::default, Cow::Borrowed)
    }

    /// Parses and stores a value, or restores the default for `None`. An error leaves the option unchanged.
    fn set(&mut self, key: &str, value: Option<&CStr>) -> Result<()> {
        fn parsed<T>(value: Option<&CStr>, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
            value.map(|value| parse(utf8(value)?)).transpose()
        }
        let invalid = |text: &str, wanted: &str| {
            Error::argument(format!("the option {key} is {}, but must be {wanted}", quoted(text)))
        };
        let number = |text: &str| parse_count(text).map_err(|_| invalid(text, "a whole number from 0 up"));
        let flag = |text: &str| match text.trim() {
            "0" => Ok(false),
            "1" => Ok(true),
            _ => Err(invalid(text, "0 or 1")),
        };
        // A path need not be UTF-8.
        let path = || value.map(|value| sys::os_string(value.to_bytes()));
        let Self { query, pick, .. } = self;
        match key {
            "root" => query.root = path().map(Into::into),
            "node" => query.node = path().map(NodeFile::open).transpose()?,
            "helper" => query.probe_options.helper = path(),
            "runtime" => query.runtime = parsed(value, str::parse)?,
            "probe" => query.probe = parsed(value, str::parse)?,
            "probe-timeout" => query.probe_options.timeout = parsed(value, parse_timeout)?,
            "nic-filter" => query.nic_filter = parsed(value, |text| pattern::validate(text.into()))?.map(Ok),
            "layer" => query.layer = parsed(value, backend::parse_layer)?,
            "policy" => pick.policy = parsed(value, str::parse)?,
            "bind" => pick.bind = parsed(value, str::parse)?,
            "devices" => pick.devices = parsed(value, Selector::parse_list)?,
            "cpus" => pick.cpus = parsed(value, parse_cpus)?.map(Ok),
            "offers" => pick.offers = parsed(value, |text| Ok(text.split('\n').map(str::to_owned).collect()))?,
            "devices-per-rank" => pick.devices_per_rank = parsed(value, number)?,
            "cores-per-rank" => pick.cores_per_rank = parsed(value, number)?,
            "local-rank" => pick.local_rank = parsed(value, number)?,
            "local-size" => pick.local_size = parsed(value, number)?,
            "comm-rank" => pick.comm_rank = parsed(value, number)?,
            "share" => pick.share = parsed(value, flag)?.unwrap_or_default(),
            "no-smt" => pick.no_smt = parsed(value, flag)?.unwrap_or_default(),
            "hbm" => pick.hbm = parsed(value, flag)?.unwrap_or_default(),
            _ => unreachable!("every key in KEYS is matched above"),
        }
        Ok(())
    }
}

fn key_position(key: &CStr) -> Result<usize> {
    let found = KEYS.iter().position(|known| known.as_bytes() == key.to_bytes());
    found.ok_or_else(|| Error::unknown_word("option", key.to_bytes(), &KEYS))
}

/// Returns new options with their default values. A function that takes options also takes NULL for the defaults.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_new() -> *mut Options {
    visdev_options_copy(None)
}

/// Returns a copy of `options`, which may be NULL. Free the copy with visdev_options_free().
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_copy(options: Option<&Options>) -> *mut Options {
    catch_errors(|| Ok(Box::into_raw(Box::new(options.cloned().unwrap_or_default()))))
}

/// Sets an option, or restores its default if `value` is NULL. An invalid value is a failure, and leaves the option
/// unchanged. Most keys are also flags of the `visdev` program.
///
/// Options of visdev_open():
///   runtime           The runtime to list the devices of, or "auto". Default: VISDEV_RUNTIME, or else "auto".
///   probe             When to ask the real runtime: "auto", "always", "never" or "in-process".
///                     Default: VISDEV_PROBE, or else "auto", but "never" with "root" or "node".
///   probe-timeout     How many seconds the runtime may take to answer. Default: VISDEV_PROBE_TIMEOUT, or else 15.
///   helper            The path of the `visdev` program, which asks the runtime. VISDEV_HELPER overrides this option.
///                     Default: the program beside the library or on PATH, or else the calling program itself if
///                     visdev is linked into it.
///   node              An invented node to use instead of this one: "example:nvidia", "example:amd" or "example:intel".
///                     Default: VISDEV_NODE, unless "root" is set.
///   root              A directory to read /sys, /proc and /dev under. Default: VISDEV_ROOT, or else /.
///   nic-filter        A regular expression for the names of the NICs to use.
///                     Default: the kind of NIC with the most total bandwidth.
///   layer             Which of AMD's masks a change writes: "rocr" or "hip".
///                     Default: "rocr", but visdev_bind() writes HIP's mask if that mask is already set.
///
/// Options of picks and plans:
///   share             "1" allows several ranks on one device. Default: "0".
///   policy            "round-robin", "block", "closest", "spread" or "kokkos". Default: "round-robin", but "closest"
///                     if the ranks know each other's CPUs and round robin would give them distant GPUs.
///   devices           The devices to choose from, such as "0-2,GPU-8932". Default: every visible device.
///   devices-per-rank  How many devices each rank gets, which may be 0. Default: 1, or what Slurm gives each task.
///   cpus              The rank's CPUs, such as "0-7,64-71", or the CPUs of every local rank, separated by semicolons.
///                     Default: the thread's affinity guides the choice of GPU, and the rank gets a share of the job's CPUs.
///   cores-per-rank    The exact number of cores that each rank gets. Default: the rank's share of the job's cores.
///   no-smt            "1" gives the rank only one hardware thread of each core. Default: "0".
///   hbm               "1" gives the rank the memory of the nearest NUMA node that has no CPUs. Default: "0".
///   bind              The value that will be passed to visdev_bind(). With "only", the pick may be a tile or a MIG
///                     instance that is not in the list, and that only the new mask will show.
///                     Default: no binding for a pick or a plan of real ranks, and "only" for a preview.
///
/// Options of ranks that are placed together, which visdev_mpi.h sets for you:
///   local-rank        This rank's number on its node. Default: from the launcher.
///   local-size        The number of ranks on the node. Default: from the launcher, unless "local-rank" is set.
///   comm-rank         The number that visdev_plan_find() knows this rank by.
///                     Default: the launcher's rank, or else the local rank.
///   offers            The visdev_offer() of every local rank, in order and separated by newlines. A rank that has no
///                     offer gives "failed: CAUSE" or "". Default: the rank decides by itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_set(
    options: Option<&mut Options>,
    key: *const c_char,
    value: *const c_char,
) -> c_int {
    catch_errors(|| {
        let options = non_null(options, "options")?;
        // SAFETY: the header requires NULL or C strings.
        let (position, value) = unsafe { (key_position(c_string(key, "key")?)?, c_string(value, "value").ok()) };
        options.set(KEYS[position], value)?;
        options.texts[position] = value.map(CStr::to_owned);
        Ok(VISDEV_OK)
    })
}

/// Returns the value that an option was set to, or "" if the option is not set. The string is valid until the option is
/// set again or `options` is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_get(options: Option<&Options>, key: *const c_char) -> *const c_char {
    with_handle(options, "options", |options| {
        // SAFETY: the header requires NULL or a C string.
        let position = key_position(unsafe { c_string(key, "key") }?)?;
        Ok(options.texts[position].as_deref().unwrap_or_default().as_ptr())
    })
}

/// Makes visdev_open() use `env` instead of the process's environment, to find out what another mask would give. `env`
/// is a NULL-terminated array of "NAME=value" strings, which this function copies. A NULL `env` restores the default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_set_env(options: Option<&mut Options>, env: *const *const c_char) -> c_int {
    let variable = |entry: &CStr| {
        let bytes = entry.to_bytes();
        let equals = bytes.iter().position(|&byte| byte == b'=');
        let equals =
            equals.ok_or_else(|| Error::argument(format!("{} is not of the form NAME=value", quoted(bytes))))?;
        Ok((sys::os_string(&bytes[..equals]), sys::os_string(&bytes[equals + 1..])))
    };
    catch_errors(|| {
        let options = non_null(options, "options")?;
        // SAFETY: the header requires an array of C strings that ends with NULL, and nothing past that is read.
        let entries = (0..).map_while(|position| unsafe { c_string(*env.add(position), "env") }.ok());
        options.query.env = if env.is_null() { None } else { Some(entries.map(variable).collect::<Result<_>>()?) };
        Ok(VISDEV_OK)
    })
}

/// Frees options. The lists, picks and plans that were opened with them stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_free(options: Option<Box<Options>>) {
    drop(options);
}
