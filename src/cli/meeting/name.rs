//! The name of a meeting, which all of a step's local ranks arrive at, and no other step's.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{env, fs};

use crate::cli::placement::CLAIM_VARIABLE;
use crate::cli::sys::process::ancestors_of;
use crate::list::List;
use crate::place::{Launcher, Rank, launcher, slurm};

/// `None` if the step cannot be told for sure, unless the user `insists` on a meeting.
pub fn of(list: &List, rank: Rank, insists: bool) -> Option<u64> {
    let marks = match env::var_os("VISDEV_MEETING").filter(|name| !name.is_empty()) {
        Some(name) => vec![name],
        None => marks(list, rank).or(insists.then(Vec::new))?,
    };
    let mut hasher = DefaultHasher::new();
    // Two launchers inside different claims may have the same name for their steps.
    (marks, rank.local_size, list.files.root(), env::var_os(CLAIM_VARIABLE)).hash(&mut hasher);
    Some(hasher.finish())
}

/// The innermost launcher's own name for the step, or else its process.
fn marks(list: &List, rank: Rank) -> Option<Vec<OsString>> {
    // Job scripts copy their launcher's numbers into flags, into PyTorch's variables, and into Hydra's for oneCCL.
    let is_unset = |name: &&str| env::var_os(name).is_none();
    let may_be_copy = match rank.launcher {
        None | Some(Launcher::Torchrun | Launcher::DeepSpeed) => is_unset(&launcher::TORCHRUN_ID),
        // The real Hydra gives each rank a way to reach it.
        Some(Launcher::Hydra) => ["PMI_FD", "PMI_PORT"].iter().all(is_unset),
        Some(_) => false,
    };
    let Some(launcher) = launcher::source_of(rank, &list.env).filter(|_| may_be_copy).or(rank.launcher) else {
        let arguments: Vec<Vec<u8>> = own("cmdline")?.into_iter().skip(1).collect();
        return first_ancestor("cmdline", |its| !its.ends_with(&arguments));
    };
    let names: &[&str] = match launcher {
        Launcher::Slurm => &[slurm::JOB, slurm::STEP],
        Launcher::OpenMpi | Launcher::Jsrun => &["PMIX_NAMESPACE"],
        Launcher::Pals | Launcher::CrayPmi => &["PALS_APID"],
        Launcher::Flux => &["FLUX_JOB_ID", "FLUX_URI"],
        Launcher::Torchrun | Launcher::DeepSpeed | Launcher::Mvapich | Launcher::Mvapich2 | Launcher::Hydra => &[],
    };
    if let Some(values) = names.iter().map(env::var_os).collect::<Option<Vec<_>>>().filter(|_| !names.is_empty()) {
        return Some(values);
    }
    let entry = |name: &&str| Some([name.as_bytes(), b"=", list.env.get(name)?].concat());
    let entries: Vec<Vec<u8>> = launcher::variables(launcher).iter().filter_map(entry).collect();
    first_ancestor("environ", |its| !entries.iter().all(|entry| its.contains(entry)))
}

/// The nearest ancestor whose `file` in /proc shows that it is the launcher. Those before it are this rank's own
/// wrappers. `None` if one cannot be seen, as from a container.
fn first_ancestor(file: &str, is_launcher: impl Fn(&[Vec<u8>]) -> bool) -> Option<Vec<OsString>> {
    for ancestor in ancestors_of("self") {
        if is_launcher(&entries(&format!("/proc/{}/{file}", ancestor.id))?) {
            return Some(vec![format!("{} {}", ancestor.id, ancestor.start_time).into()]);
        }
    }
    None
}

fn own(file: &str) -> Option<Vec<Vec<u8>>> {
    entries(&format!("/proc/self/{file}"))
}

fn entries(path: &str) -> Option<Vec<Vec<u8>>> {
    Some(fs::read(path).ok()?.split(|&byte| byte == 0).map(<[u8]>::to_vec).collect())
}
