//! The result of `visdev check`, and its text and JSON forms.

use std::fmt::{self, Display};

use serde::Serialize;

use crate::text::count_of;

/// The most missing ranks or damaged lines that a verdict names. The verdict counts all of them.
pub(super) const MAX_NAMED: usize = 16;

/// The result of the check. `Display` writes the text of `visdev check`, and the fields that serde does not skip are
/// its JSON, which `docs/json.md` describes.
#[derive(Serialize)]
pub struct Verdict {
    pub(super) format: u32,
    /// Whether the job passes.
    pub ok: bool,
    pub(super) picks: usize,
    pub(super) size: Option<u32>,
    /// The ids of the scheduler's jobs and steps that the picks come from.
    pub(super) jobs: Vec<String>,
    pub(super) missing: usize,
    pub(super) first_missing: Vec<u32>,
    pub(super) damaged: usize,
    pub(super) first_damaged: Vec<u64>,
    pub(super) far: usize,
    /// The nodes, grouped by their layout, with the largest group first.
    pub(super) groups: Vec<NodeGroup>,
    pub(super) same_uuid: Vec<SameUuid>,
    #[serde(skip)]
    pub(super) details: TextDetails,
}

/// Nodes that have the same layout. A node with several host names is listed under the first one.
#[derive(Serialize)]
pub(super) struct NodeGroup {
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub layout: NodeLayout,
}

/// A summary of the devices that one node's ranks picked. It has no host name or UUID, so equal nodes have equal
/// layouts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct NodeLayout {
    pub ranks: usize,
    pub node_devices: u32,
    pub idle: u32,
    pub names: Vec<String>,
    /// The devices in use, each as `index[.part]`, followed by the keys of the devices whose index is not known.
    pub devices: Vec<String>,
    pub shared: Vec<SharedDevice>,
    /// How many of `devices` are indices.
    #[serde(skip)]
    pub indices: usize,
    /// Whether the numbers of ranks on the devices in use differ by at most one.
    #[serde(skip)]
    pub is_even: bool,
    /// How many of the node's ranks have no pick, according to the local size.
    #[serde(skip)]
    pub missing: usize,
}

/// A device that several ranks of one node use.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct SharedDevice {
    pub device: String,
    pub key: String,
    pub local_ranks: Vec<u32>,
    /// The job id of each of `local_ranks`.
    pub jobs: Vec<Option<String>>,
}

/// A GPU that ranks reach on what seem to be different nodes, or at different addresses.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct SameUuid {
    pub uuid: String,
    /// The host name of each rank that uses the GPU.
    pub hosts: Vec<String>,
    /// The job id of each of those ranks.
    pub jobs: Vec<Option<String>>,
}

/// The part of a verdict that the text shows and the JSON leaves out.
pub(super) struct TextDetails {
    pub may_share: bool,
    /// Whether the sharing that `same_uuid` lists is even.
    pub are_uuids_even: bool,
    pub is_strict: bool,
    /// Whether the job's size, or its ranks' numbers, show that some ranks have no pick.
    pub lacks_ranks: bool,
    /// The file of each of `first_damaged`.
    pub damaged_files: Vec<Option<String>>,
    /// The host names of the first node that has several.
    pub containers: Vec<String>,
    /// The far ranks of the first node that has some.
    pub far_ranks: Vec<FarRank>,
}

/// A rank that has no CPU near its device.
pub(super) struct FarRank {
    pub host: String,
    pub local_rank: u32,
    /// The CPUs that the rank runs on, and the CPUs near its device.
    pub cpus: Option<[String; 2]>,
}

/// The most groups, errors of one kind or ranges of host names that the text shows. The JSON has all of them.
const MAX_SHOWN: usize = 24;

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_nodes(f)?;
        self.write_sharing(f)?;
        self.write_lost_picks(f)?;
        self.write_far_ranks(f)?;
        if !self.ok {
            return Ok(());
        }
        let is_shared = !self.same_uuid.is_empty() || self.groups.iter().any(|group| !group.layout.shared.is_empty());
        let unsized_job = "the job's total number of ranks is not known";
        match (is_shared, self.size) {
            (false, Some(_)) => writeln!(f, "ok: every rank has a device of its own"),
            (false, None) => writeln!(f, "ok: no two of these ranks share a device; {unsized_job}"),
            (true, Some(_)) => writeln!(f, "ok: the ranks share their devices evenly"),
            (true, None) => writeln!(f, "ok: these ranks share their devices evenly; {unsized_job}"),
        }
    }
}

impl Verdict {
    /// Returns the line that `--each-job` prints above the verdict of one job.
    pub fn job_heading(&self) -> String {
        match self.jobs.first() {
            Some(job) => format!("job {job}:"),
            None if self.picks > 0 => "picks with no job id:".into(),
            None => "lines that belong to no known job:".into(),
        }
    }

    fn write_nodes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.picks == 0 && self.damaged > 0 {
            return writeln!(f, "error: no picks could be read from the damaged lines");
        }
        if self.picks == 0 {
            return writeln!(f, "error: no picks were found in the input; run: srun visdev pick --json | visdev check");
        }
        let nodes = self.groups.iter().map(|group| group.hosts.len()).sum();
        writeln!(f, "{} on {}", count_of(self.picks, "rank"), count_of(nodes, "node"))?;
        for (position, NodeGroup { hosts, layout }) in self.groups.iter().take(MAX_SHOWN).enumerate() {
            let differs = if position > 0 { "  <- differs from the rest" } else { "" };
            writeln!(f, "  {}: {layout}{differs}", host_list(hosts))?;
        }
        if self.groups.len() > MAX_SHOWN {
            writeln!(f, "  and {}", count_of(self.groups.len() - MAX_SHOWN, "more node group"))?;
        }
        if self.jobs.len() > 1 {
            let jobs = listed(&self.jobs, self.jobs.len(), ", ");
            writeln!(
                f,
                "note: the jobs or steps {jobs} are assumed to have run at the same time; if they did not, \
                 pass --each-job"
            )?;
        }
        if !self.details.containers.is_empty() {
            writeln!(
                f,
                "note: {} have the same boot id, so they count as one node",
                host_list(&self.details.containers)
            )?;
        }
        Ok(())
    }

    fn write_sharing(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let may_share = self.details.may_share;
        let unevenly = if may_share { ", and some devices have more ranks than others" } else { "" };
        let groups = self.groups.iter().filter(|group| !(may_share && group.layout.is_even));
        let on_one_node = groups.flat_map(|NodeGroup { hosts, layout }| {
            layout.shared.iter().map(move |shared| {
                let (device, key) = (&shared.device, &shared.key);
                let device = if device == key { key.clone() } else { format!("index {device} ({key})") };
                let ranks =
                    match with_jobs(shared.local_ranks.iter().map(|rank| format!("local rank {rank}")), &shared.jobs) {
                        Some(ranks) => ranks,
                        None => format!("local ranks {}", listed(&shared.local_ranks, shared.local_ranks.len(), ", ")),
                    };
                format!("on {}, {ranks} share {device}{unevenly}", host_list(hosts))
            })
        });
        let by_uuid = self.same_uuid.iter().filter(|_| !(may_share && self.details.are_uuids_even));
        let by_uuid = by_uuid.map(|SameUuid { uuid, hosts, jobs }| {
            let ranks = with_jobs(hosts.iter().map(|host| format!("a rank on {host}")), jobs);
            let ranks = ranks.unwrap_or_else(|| format!("ranks on {}", listed(hosts, hosts.len(), ", ")));
            format!("{ranks} share {uuid}{unevenly}")
        });
        write_errors(f, on_one_node.chain(by_uuid), "more shared device")
    }

    fn write_lost_picks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.damaged > 0 {
            let place = |(file, line): (&Option<String>, &u64)| match file {
                Some(file) => format!("{line} of {file}"),
                None => line.to_string(),
            };
            let places: Vec<String> = self.details.damaged_files.iter().zip(&self.first_damaged).map(place).collect();
            writeln!(f, "error: a pick is truncated or damaged on line {}", listed(&places, self.damaged, ", "))?;
            writeln!(
                f,
                "note: in a log with a launcher's labels or other output, each pick must be on one line (use jq -c)"
            )?;
        }
        if self.details.lacks_ranks {
            let size = self.size.map_or(String::new(), |size| format!(" {size}"));
            write!(f, "error: picks are missing from {} of the job's{size} ranks", self.missing)?;
            if !self.first_missing.is_empty() {
                write!(f, ": {}", listed(&self.first_missing, self.missing, ", "))?;
            }
            writeln!(f)?;
        }
        let short = self.groups.iter().filter(|group| group.layout.missing > 0).map(|NodeGroup { hosts, layout }| {
            let (missing, expected) = (layout.missing, layout.ranks + layout.missing);
            format!("on {}, picks are missing from {missing} of the node's {expected} ranks", host_list(hosts))
        });
        write_errors(f, short, "more node group")
    }

    fn write_far_ranks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.far == 0 {
            return Ok(());
        }
        let (verb, pronoun) = if self.far == 1 { (" runs", "its") } else { (" run", "their") };
        let severity = if self.details.is_strict { "error" } else { "warning" };
        writeln!(f, "{severity}: {} on CPUs that are far from {} GPU", count_of(self.far, "rank") + verb, pronoun)?;
        let shown = &self.details.far_ranks[..self.details.far_ranks.len().min(MAX_SHOWN)];
        for FarRank { host, local_rank, cpus } in shown {
            match cpus {
                Some([own, near]) => writeln!(
                    f,
                    "  {host}: local rank {local_rank} runs on CPUs {own}, but its GPU is near CPUs {near}"
                )?,
                None => writeln!(f, "  {host}: local rank {local_rank}")?,
            }
        }
        if self.far > shown.len() {
            writeln!(f, "  and {} more", self.far - shown.len())?;
        }
        writeln!(
            f,
            "  fix: move the ranks with `visdev run --bind-cpus`, or choose nearer GPUs with `--policy closest`"
        )
    }
}

impl Display for NodeLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.devices.len();
        write!(f, "{} on {used} of {}", count_of(self.ranks, "rank"), self.node_devices)?;
        if !self.names.is_empty() {
            write!(f, " {}", self.names.join(" and "))?;
        }
        match self.indices {
            _ if used == 0 => {}
            0 => write!(f, " ({})", listed(&self.devices, used, ","))?,
            indices => write!(f, " (index {})", listed(&self.devices[..indices], used, ","))?,
        }
        if self.idle > 0 {
            write!(f, ", {} idle", self.idle)?;
        }
        Ok(())
    }
}

/// Writes the first few `findings` as errors, and then counts the rest. `other` is the noun for one of the rest.
fn write_errors(f: &mut fmt::Formatter<'_>, mut findings: impl Iterator<Item = String>, other: &str) -> fmt::Result {
    for finding in findings.by_ref().take(MAX_SHOWN) {
        writeln!(f, "error: {finding}")?;
    }
    match findings.count() {
        0 => Ok(()),
        more => writeln!(f, "error: the same applies to {}", count_of(more, other)),
    }
}

/// Lists the `ranks` that share a device together with their `jobs`, as in `local rank 0 of job 11.0, local rank 0 of
/// job 12.0`. Returns `None` if all the ranks are of one job, which then need not be named.
fn with_jobs(ranks: impl Iterator<Item = String>, jobs: &[Option<String>]) -> Option<String> {
    if jobs.iter().all(|job| *job == jobs[0]) {
        return None;
    }
    let with_job = |(rank, job): (String, &Option<String>)| match job {
        Some(job) => format!("{rank} of job {job}"),
        None => format!("{rank} with no job id"),
    };
    Some(listed(&Vec::from_iter(ranks.zip(jobs).map(with_job)), jobs.len(), ", "))
}

/// Joins the first few `items`, and adds "and N more" if that is fewer than `total`.
fn listed(items: &[impl Display], total: usize, separator: &str) -> String {
    let shown: Vec<String> = items.iter().take(MAX_SHOWN).map(ToString::to_string).collect();
    let more = if total > shown.len() { format!(" and {} more", total - shown.len()) } else { String::new() };
    shown.join(separator) + &more
}

/// Writes host names as a Slurm host list, such as `n[01-03],n07`.
fn host_list(hosts: &[String]) -> String {
    /// Splits a name around its last number: `gpu07a` gives `gpu`, `07` and `a`.
    fn split(host: &str) -> (&str, &str, &str) {
        let end = host.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1);
        let start = host[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        (&host[..start], &host[start..end], &host[end..])
    }
    let follows = |a: &String, b: &String| {
        let ((a_head, a_digits, a_tail), (b_head, b_digits, b_tail)) = (split(a), split(b));
        let next =
            a_digits.parse::<u32>().map(|number| format!("{:01$}", u64::from(number) + 1, a_digits.len().min(32)));
        (a_head, a_tail) == (b_head, b_tail) && next.is_ok_and(|next| next == b_digits)
    };
    let runs: Vec<&[String]> = hosts.chunk_by(follows).take(MAX_SHOWN).collect();
    let folded = runs.iter().map(|run| match run {
        [first, .., last] => format!("{}[{}-{}]{}", split(first).0, split(first).1, split(last).1, split(first).2),
        _ => run.concat(),
    });
    let more = hosts.len() - runs.iter().map(|run| run.len()).sum::<usize>();
    folded.collect::<Vec<_>>().join(",") + &if more == 0 { String::new() } else { format!(" and {more} more") }
}
