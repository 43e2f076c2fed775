//! Options, as keys and values. Each value is parsed once, when it is set.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};

use super::boundary::{c_string, guard, present, utf8, with};
use super::status::VISDEV_OK;
use crate::caller::parse_timeout;
use crate::files::NodeFile;
use crate::model::{Error, Result, Selector, pattern};
use crate::place::{PickOptions, parse_count, parse_cpus};
use crate::query::Query;
use crate::text::quoted;
use crate::{backend, sys};

const KEYS: [&str; 21] = [
    "runtime", "root", "probe", "probe-timeout", "nic-filter", "policy", "devices", "share", "local-rank",
    "local-size", "comm-rank", "cpus", "layer", "devices-per-rank", "bind", "offers", "cores-per-rank", "no-smt",
    "hbm", "node", "helper",
];

#[derive(Clone, Default)]
pub struct Options {
    pub(super) query: Query,
    pub(super) pick: PickOptions,
    /// The values as they were given, by the position of their keys, for `visdev_options_get`.
    texts: [Option<CString>; KEYS.len()],
}

impl Options {
    /// NULL stands for the defaults.
    pub(super) fn or_default(options: Option<&Self>) -> Cow<'_, Self> {
        options.map_or_else(Cow::default, Cow::Borrowed)
    }

    /// Stores the parsed value, or with `None` the default. After an error the option is as it was.
    fn set(&mut self, key: &str, value: Option<&CStr>) -> Result<()> {
        fn parsed<T>(value: Option<&CStr>, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
            value.map(|value| parse(utf8(value)?)).transpose()
        }
        let refusal = |text: &str, wanted: &str| {
            Error::argument(format!("the option {key} is {}, but must be {wanted}", quoted(text)))
        };
        let number = |text: &str| parse_count(text).map_err(|_| refusal(text, "a whole number from 0 up"));
        let flag = |text: &str| match text.trim() {
            "0" => Ok(false),
            "1" => Ok(true),
            _ => Err(refusal(text, "0 or 1")),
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
            "nic-filter" => query.nic_filter = parsed(value, |text| pattern::checked(text.into()))?.map(Ok),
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

/// Sets an option, or with a NULL `value` restores its default. A bad value is refused here, and the option then stays
/// as it was. Most keys are also flags of the tool.
///
/// For visdev_open():
///   runtime           auto, or the name of a runtime              default: VISDEV_RUNTIME, else auto
///   probe             auto, always, never or in-process           default: VISDEV_PROBE, else auto; never with a root
///   probe-timeout     seconds                                     default: VISDEV_PROBE_TIMEOUT, else 15
///   helper            the visdev program that asks a runtime,     default: beside the library, else on PATH, else
///                     unless VISDEV_HELPER names one              the calling program, if visdev is linked into it
///   root              a folder that stands for /                  default: VISDEV_ROOT
///   node              example:nvidia, example:amd or              default: this node
///                     example:intel, which are invented
///   nic-filter        a regular expression for the NICs to use    default: the kind with the most bandwidth
///   layer             on AMD, whose mask is written: rocr or hip  default: rocr, but for a binding hip if that
///                                                                 mask is set
///
/// For picks and plans:
///   share             1 lets ranks share a device                 default: 0
///   policy            round-robin, block, closest, spread or      default: round-robin, or closest if the ranks know
///                     kokkos                                      each other's CPUs and only that gives them near GPUs
///   devices           selectors and ranges, as in 0-2,GPU-8932    default: every visible device
///   devices-per-rank  how many neighbouring devices, from 0 up    default: 1, or what Slurm gives each task
///   cpus              the rank's CPUs, as in 0-7,64-71; or every  default: the calling thread's affinity, and a share
///                     local rank's, separated by semicolons       of the cgroup's CPUs
///   cores-per-rank    how many cores of its share a rank keeps    default: all
///   no-smt            1 keeps one hardware thread of each core    default: 0
///   hbm               1 gives the memory of the nearest NUMA      default: 0
///                     node with no CPUs
///   bind              how visdev_bind() will be called. With      default: no binding for a pick, and only for a
///                     only, the pick may be a tile or a MIG       preview
///                     instance that only its new mask shows
///
/// For ranks that are placed together. visdev_mpi.h sets these:
///   local-rank        this rank's number on its node              default: the launcher's
///   local-size        the number of ranks on the node             default: the launcher's, unless local-rank is set
///   comm-rank         this rank's number for visdev_plan_find()   default: the launcher's rank, else the local rank
///   offers            every local rank's visdev_offer(), in       default: the rank decides alone
///                     order and separated by line ends. A rank
///                     that has none gives "failed: CAUSE" or ""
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
        options.set(KEYS[at], value)?;
        options.texts[at] = value.map(CStr::to_owned);
        Ok(VISDEV_OK)
    })
}

/// The value that an option was set to, or "". It lives until the option is set again or `options` is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn visdev_options_get(options: Option<&Options>, key: *const c_char) -> *const c_char {
    with(options, "options", |options| {
        // SAFETY: the header requires NULL or a C string.
        let at = position(unsafe { c_string(key, "key") }?)?;
        Ok(options.texts[at].as_deref().unwrap_or_default().as_ptr())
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
        options.query.env = if env.is_null() { None } else { Some(entries.map(variable).collect::<Result<_>>()?) };
        Ok(VISDEV_OK)
    })
}

/// Frees options. What was opened with them stays valid.
#[unsafe(no_mangle)]
pub extern "C" fn visdev_options_free(options: Option<Box<Options>>) {
    drop(options);
}
