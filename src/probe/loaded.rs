//! Finds the shared libraries that this process has loaded already, with no search of the file system.
//!
//! Every query looks for a runtime that has started. `dlopen` with `RTLD_NOLOAD` would search the library path for a
//! library that is not loaded, which takes about a hundred system calls. It would also miss a copy under another file
//! name, such as the ROCm libraries that PyTorch bundles.

use std::ffi::{CStr, CString, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

/// The paths of the loaded libraries whose file names start with `prefix`.
pub(super) fn paths(prefix: &str) -> Vec<CString> {
    let mut search = Search { prefix, found: Vec::new() };
    if begin_walk() {
        // SAFETY: `visit` gets back the pointer to `search`, which outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        WALKS.fetch_sub(1, Ordering::SeqCst);
    }
    search.found
}

struct Search<'a> {
    prefix: &'a str,
    found: Vec<CString>,
}

unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader passes a valid object, whose name is NULL or a C string, and the pointer from `paths`.
    let (path, search) =
        unsafe { ((*object).dlpi_name.as_ref().map(|name| CStr::from_ptr(name)), &mut *search.cast::<Search>()) };
    let has_prefix = |path: &&CStr| {
        path.to_bytes()
            .rsplit(|&byte| byte == b'/')
            .next()
            .is_some_and(|name| name.starts_with(search.prefix.as_bytes()))
    };
    search.found.extend(path.filter(has_prefix).map(CStr::to_owned));
    0
}

/// The walks that are under way: their process's id in the high 32 bits, and their number in the low 32 bits.
static WALKS: AtomicU64 = AtomicU64::new(0);

/// Counts one more walk, unless the walk would hang.
///
/// `dl_iterate_phdr` holds a lock that glibc does not reset after `fork`. In a child that was forked while another
/// thread was walking, that lock stays taken for good. Such a child sees walks of another process in `WALKS`, and does
/// without the search. A runtime that started before a fork does not work after it anyway. The host's own uses of
/// that lock cannot be seen from here, and `docs/c.md` tells of them.
fn begin_walk() -> bool {
    let process = u64::from(std::process::id());
    let one_more = |walks: u64| {
        let (owner, count) = (walks >> 32, walks & u64::from(u32::MAX));
        (count == 0 || owner == process).then_some(process << 32 | (count + 1))
    };
    WALKS.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok()
}
