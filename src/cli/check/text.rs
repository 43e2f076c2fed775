//! The verdict of `visdev check`, for people.

use std::fmt::{self, Display};

use super::verdict::{FarRank, Group, Layout, SameUuid, Verdict};
use crate::text::count_of;

/// Groups, findings of one kind, and runs of host names, shown of more. JSON has them all.
const MOST_SHOWN: usize = 24;

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.nodes(f)?;
        self.sharing(f)?;
        self.lost_picks(f)?;
        self.far_ranks(f)?;
        if !self.ok {
            return Ok(());
        }
        let is_shared = !self.same_uuid.is_empty() || self.groups.iter().any(|group| !group.layout.shared.is_empty());
        let unsized_job = "the launcher did not say how many there should be in all";
        match (is_shared, self.size) {
            (false, Some(_)) => writeln!(f, "ok: every rank has a device of its own"),
            (false, None) => writeln!(f, "ok: no two of these ranks share a device; {unsized_job}"),
            (true, Some(_)) => writeln!(f, "ok: the ranks share their devices evenly"),
            (true, None) => writeln!(f, "ok: these ranks share their devices evenly; {unsized_job}"),
        }
    }
}

impl Verdict {
    fn nodes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.picks == 0 {
            return writeln!(f, "error: no picks were found in the input; run: srun visdev pick --json | visdev check");
        }
        let nodes = self.groups.iter().map(|group| group.hosts.len()).sum();
        writeln!(f, "{} on {}", count_of(self.picks, "rank"), count_of(nodes, "node"))?;
        for (position, Group { hosts, layout }) in self.groups.iter().take(MOST_SHOWN).enumerate() {
            let differs = if position > 0 { "  <- differs from the rest" } else { "" };
            writeln!(f, "  {}: {layout}{differs}", host_list(hosts))?;
        }
        if self.groups.len() > MOST_SHOWN {
            writeln!(f, "  and {} of node", count_of(self.groups.len() - MOST_SHOWN, "more kind"))?;
        }
        if self.jobs.len() > 1 {
            let jobs = listed(&self.jobs, self.jobs.len(), ", ");
            writeln!(f, "note: the picks are of the jobs or steps {jobs}, which are taken to run at the same time")?;
        }
        if !self.remarks.containers.is_empty() {
            writeln!(f, "note: {} have one boot id, and so are one node", host_list(&self.remarks.containers))?;
        }
        Ok(())
    }

    fn sharing(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let may_share = self.remarks.may_share;
        let unevenly = if may_share { ", and the devices in use have uneven loads" } else { "" };
        let groups = self.groups.iter().filter(|group| !(may_share && group.layout.is_even));
        let on_one_node = groups.flat_map(|Group { hosts, layout }| {
            layout.shared.iter().map(move |shared| {
                let ranks = listed(&shared.local_ranks, shared.local_ranks.len(), ", ");
                let (device, key) = (&shared.device, &shared.key);
                let device = if device == key { key.clone() } else { format!("index {device} ({key})") };
                format!("on {}, local ranks {ranks} share {device}{unevenly}", host_list(hosts))
            })
        });
        let by_uuid = self.same_uuid.iter().filter(|_| !(may_share && self.remarks.are_uuids_even));
        let by_uuid = by_uuid.map(|SameUuid { uuid, hosts }| {
            format!("ranks on {} share {uuid}{unevenly}", listed(hosts, hosts.len(), ", "))
        });
        errors(f, on_one_node.chain(by_uuid), "more shared device")
    }

    fn lost_picks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.damaged > 0 {
            let place = |(file, line): (&Option<String>, &u64)| match file {
                Some(file) => format!("{line} of {file}"),
                None => line.to_string(),
            };
            let places: Vec<String> = self.remarks.damaged_files.iter().zip(&self.first_damaged).map(place).collect();
            writeln!(f, "error: a pick is cut or damaged on line {}", listed(&places, self.damaged, ", "))?;
            writeln!(
                f,
                "note: behind a launcher's labels or among other output, a pick must be on one line, as by jq -c"
            )?;
        }
        if self.remarks.lacks_ranks {
            let size = self.size.map_or(String::new(), |size| format!(" {size}"));
            write!(f, "error: picks are missing from {} of the job's{size} ranks", self.missing)?;
            if !self.first_missing.is_empty() {
                write!(f, ": {}", listed(&self.first_missing, self.missing, ", "))?;
            }
            writeln!(f)?;
        }
        let short = self.groups.iter().filter(|group| group.layout.missing > 0).map(|Group { hosts, layout }| {
            let (missing, expected) = (layout.missing, layout.ranks + layout.missing);
            format!("on {}, picks are missing from {missing} of the node's {expected} ranks", host_list(hosts))
        });
        errors(f, short, "more group")
    }

    fn far_ranks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.far == 0 {
            return Ok(());
        }
        let severity = if self.remarks.is_strict { "error" } else { "warning" };
        writeln!(f, "{severity}: no CPU is near the device of {}", count_of(self.far, "rank"))?;
        let shown = &self.remarks.far_ranks[..self.remarks.far_ranks.len().min(MOST_SHOWN)];
        for FarRank { host, local_rank, cpus } in shown {
            match cpus {
                Some([own, near]) => {
                    writeln!(f, "  {host}: local rank {local_rank} runs on CPUs {own}, and should on {near}")?
                }
                None => writeln!(f, "  {host}: local rank {local_rank}")?,
            }
        }
        if self.far > shown.len() {
            writeln!(f, "  and {} more", self.far - shown.len())?;
        }
        writeln!(f, "  fix: `visdev run --bind-cpus` moves the ranks, or `--policy closest` gives them nearer devices")
    }
}

impl Display for Layout {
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

/// The first of `findings`, and how many others there are.
fn errors(f: &mut fmt::Formatter<'_>, mut findings: impl Iterator<Item = String>, other: &str) -> fmt::Result {
    for finding in findings.by_ref().take(MOST_SHOWN) {
        writeln!(f, "error: {finding}")?;
    }
    match findings.count() {
        0 => Ok(()),
        more => writeln!(f, "error: and so on, for {}", count_of(more, other)),
    }
}

/// The first of `items`, which are the first of `total`.
fn listed(items: &[impl Display], total: usize, separator: &str) -> String {
    let shown: Vec<String> = items.iter().take(MOST_SHOWN).map(ToString::to_string).collect();
    let more = if total > shown.len() { format!(" and {} more", total - shown.len()) } else { String::new() };
    shown.join(separator) + &more
}

/// Folds runs of numbered names, as in `n[01-03],n07`.
fn host_list(hosts: &[String]) -> String {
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
    let runs: Vec<&[String]> = hosts.chunk_by(follows).take(MOST_SHOWN).collect();
    let folded = runs.iter().map(|run| match run {
        [first, .., last] => format!("{}[{}-{}]{}", split(first).0, split(first).1, split(last).1, split(first).2),
        _ => run.concat(),
    });
    let more = hosts.len() - runs.iter().map(|run| run.len()).sum::<usize>();
    folded.collect::<Vec<_>>().join(",") + &if more == 0 { String::new() } else { format!(" and {more} more") }
}
