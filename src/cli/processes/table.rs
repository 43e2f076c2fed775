//! The text of `visdev ps`.

use std::fmt;

use super::survey::Survey;
use crate::model::{Key, keys_collide};
use crate::output::table::{aligned, cell};
use crate::text::{count_of, join, with_part};

const LEGEND: &str = "\
GPUs go by index; ? is not known. SEES is what the masks leave, by ordinal; OPEN is its device nodes; USES is where it
has work or memory, which NVIDIA's driver does not say; CLAIMS is what `visdev run` holds for it.
";

impl Survey {
    /// `index[.part]`, after the vendor if the node has several.
    fn label(&self, key: &Key) -> String {
        let Some(&(_, vendor, index)) = self.cards.iter().find(|(card, ..)| keys_collide(card, key.public())) else {
            return key.to_string();
        };
        let label = with_part(index, key.part());
        if self.cards.iter().all(|card| card.1 == vendor) { label } else { format!("{vendor}:{label}") }
    }

    fn labels(&self, keys: Option<&Vec<Key>>) -> String {
        const MOST: usize = 8;
        let Some(keys) = keys else { return "?".into() };
        let labels = join(keys.iter().take(MOST).map(|key| self.label(key)), ",");
        match keys.len() {
            0 => "-".into(),
            1..=MOST => labels,
            count => format!("{labels},+{}", count - MOST),
        }
    }
}

impl fmt::Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST_COMMAND: usize = 60;
        let mut rows =
            vec![["PID", "USER", "JOB", "SEES", "OPEN", "USES", "CLAIMS", "COMMAND"].map(String::from).to_vec()];
        for row in &self.processes {
            let mut command: String = row.command.chars().take(LONGEST_COMMAND).collect();
            if command.is_empty() {
                command += "?";
            }
            if command.len() < row.command.len() {
                command += "...";
            }
            if row.forks > 0 {
                command += &format!(" (and {})", count_of(row.forks, "fork"));
            }
            let gpus = [row.sees.as_ref(), Some(&row.open), row.uses.as_ref(), Some(&row.claims)]
                .map(|keys| self.labels(keys));
            rows.push(
                [
                    &[row.pid.to_string(), row.user.clone().unwrap_or("?".into()), cell(row.job.as_ref())][..],
                    &gpus,
                    &[command],
                ]
                .concat(),
            );
        }
        match (self.processes.len(), self.unreadable) {
            (0, 0) if !self.hidden => writeln!(f, "No process claims a GPU or has one open.")?,
            (0, _) => writeln!(f, "No process that can be read claims a GPU or has one open.")?,
            _ => write!(f, "{}\n{LEGEND}", aligned(&rows))?,
        }
        if self.hidden {
            writeln!(f, "Other users' processes are hidden, since /proc is mounted with hidepid; root can see them.")?;
        }
        match self.unreadable {
            0 => Ok(()),
            1 => writeln!(f, "1 process could not be read; root can read other users'."),
            count => writeln!(f, "{count} processes could not be read; root can read other users'."),
        }
    }
}
