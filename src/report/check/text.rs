//! The verdict of `visdev check`, for people.

use std::fmt::{self, Display};

use super::judge::{Group, Verdict};
use crate::text::counted;

/// Groups, and runs of host names, shown of more. JSON has them all.
const MOST_SHOWN: usize = 24;

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.groups.iter().map(|group| group.hosts.len()).sum();
        if self.picks == 0 {
            writeln!(f, "error: no picks were found in the input; run: srun visdev pick --json | visdev check")?;
        } else {
            writeln!(f, "{} on {}", counted(self.picks, "rank"), counted(nodes, "node"))?;
        }
        for (position, Group { hosts, layout }) in self.groups.iter().take(MOST_SHOWN).enumerate() {
            let idle = if layout.idle == 0 { String::new() } else { format!(", {} idle", layout.idle) };
            let names =
                if layout.names.is_empty() { String::new() } else { format!(" {}", layout.names.join(" and ")) };
            let (ranks, used) = (counted(layout.ranks, "rank"), layout.devices.len());
            let devices = listed(&layout.devices, used, ",");
            let differs = if position > 0 { "  <- differs from the rest" } else { "" };
            writeln!(
                f,
                "  {}: {ranks} on {used} of {}{names} (index {devices}){idle}{differs}",
                host_list(hosts),
                layout.node_devices
            )?;
        }
        if self.groups.len() > MOST_SHOWN {
            writeln!(f, "  and {} of node", counted(self.groups.len() - MOST_SHOWN, "more kind"))?;
        }
        self.findings(f)
    }
}

impl Verdict {
    fn findings(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shared =
            self.groups.iter().flat_map(|group| group.layout.shared.iter().map(move |shared| (group, shared)));
        for (group, shared) in shared.by_ref().take(MOST_SHOWN) {
            let ranks = listed(&shared.local_ranks, shared.local_ranks.len(), ", ");
            writeln!(
                f,
                "error: on {}, local ranks {ranks} share index {} ({})",
                host_list(&group.hosts),
                shared.device,
                shared.key
            )?;
        }
        if let more @ 1.. = shared.count() {
            writeln!(f, "error: and so on, for {}", counted(more, "more shared device"))?;
        }
        if self.damaged > 0 {
            writeln!(f, "error: a pick is cut or damaged on line {}", listed(&self.first_damaged, self.damaged, ", "))?;
        }
        if let (Some(size), 1..) = (self.size, self.missing) {
            let which = if self.first_missing.is_empty() {
                String::new()
            } else {
                format!(": {}", listed(&self.first_missing, self.missing, ", "))
            };
            writeln!(f, "error: picks are missing from {} of the job's {size} ranks{which}", self.missing)?;
        }
        match (self.ok, self.size) {
            (false, _) => Ok(()),
            (true, Some(_)) => writeln!(f, "ok: every rank has a device of its own"),
            (true, None) => writeln!(
                f,
                "ok: no two of these ranks share a device; the launcher did not say how many there should be"
            ),
        }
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
