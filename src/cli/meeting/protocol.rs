//! What is said in a meeting. Each guest sends the host one line:
//!
//! ```text
//! visdev-meeting-1 RANK SIZE OFFER
//! ```
//! Once all are there, the host answers each with `offers` and a line for every rank, or with `failed` and a line that
//! says why. So either all ranks get the same offers, or none does.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use super::socket::{self, Link, Listener, Role};
use crate::text::some_of;

const GREETING: &str = "visdev-meeting-1";
const LONGEST_LINE: u64 = 1 << 20;

pub struct Guest {
    pub rank: usize,
    pub size: usize,
    pub offer: String,
}

/// Every rank's offer, in order, or why the meeting failed.
pub fn attend(name: &str, own: Guest, timeout: Duration) -> Result<Vec<String>, String> {
    let outcome = match socket::arrive(name, own.size, Instant::now() + timeout) {
        Ok(Role::Host(listener)) => return host(listener, own, timeout),
        Ok(Role::Guest(link)) => visit(link, &own),
        Err(error) if is_timeout(&error) => Err(error),
        Err(error) => return Err(error.to_string()),
    };
    match outcome {
        Ok(answer) => answer,
        // The host knows who is missing, but its time may be up a moment after this rank's.
        Err(error) if is_timeout(&error) => Err(format!("not every rank came within {} s", timeout.as_secs_f64())),
        Err(error) => Err(trouble("the first rank", &error, timeout)),
    }
}

fn host(listener: Listener, own: Guest, timeout: Duration) -> Result<Vec<String>, String> {
    let mut links = Vec::new();
    let outcome = gather(&listener, own, &mut links, timeout);
    // The name is free before any guest goes on, perhaps to another meeting.
    drop(listener);
    let answer = match &outcome {
        Ok(offers) => format!("offers\n{}\n", offers.join("\n")),
        Err(why) => format!("failed\n{why}\n"),
    };
    for (_, link) in &mut links {
        // A guest that does not get it decides alone, and says so.
        let _ = link.write_all(answer.as_bytes());
    }
    outcome
}

/// Adds each guest's rank and link to `links`.
fn gather(
    listener: &Listener,
    own: Guest,
    links: &mut Vec<(usize, Link)>,
    timeout: Duration,
) -> Result<Vec<String>, String> {
    let mut offers = vec![None; own.size];
    offers[own.rank] = Some(own.offer);
    while links.len() + 1 < own.size {
        let missing = |error: io::Error| {
            if !is_timeout(&error) {
                return error.to_string();
            }
            let ranks = some_of((0..own.size).filter(|&rank| offers[rank].is_none()));
            format!("local rank {ranks} did not come within {} s", timeout.as_secs_f64())
        };
        let mut link = listener.accept().map_err(missing)?;
        let guest =
            line(&mut BufReader::new(&mut link)).and_then(|line| parse(&line).ok_or(ErrorKind::InvalidData.into()));
        let Guest { rank, size, offer } = guest.map_err(|error| trouble("a rank", &error, timeout))?;
        links.push((rank, link));
        if size != own.size || offers[rank].replace(offer).is_some() {
            return Err(format!(
                "another step's local rank {rank} of {size} came too; set VISDEV_MEETING for each step"
            ));
        }
    }
    match links.iter().find(|(_, link)| !link.is_waiting()) {
        Some((rank, _)) => Err(format!("local rank {rank} went away")),
        None => Ok(offers.into_iter().flatten().collect()),
    }
}

fn parse(line: &str) -> Option<Guest> {
    let mut words = line.strip_prefix(GREETING)?.strip_prefix(' ')?.splitn(3, ' ');
    let (rank, size) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    (rank < size).then_some(Guest { rank, size, offer: words.next()?.to_owned() })
}

/// The host's answer.
fn visit(mut link: Link, own: &Guest) -> io::Result<Result<Vec<String>, String>> {
    link.write_all(format!("{GREETING} {} {} {}\n", own.rank, own.size, own.offer).as_bytes())?;
    let mut answer = BufReader::new(link);
    match line(&mut answer)?.as_str() {
        "failed" => Ok(Err(line(&mut answer)?)),
        "offers" => {
            let offers = (0..own.size).map(|_| line(&mut answer)).collect::<io::Result<Vec<_>>>()?;
            if offers[own.rank] == own.offer { Ok(Ok(offers)) } else { Err(ErrorKind::InvalidData.into()) }
        }
        _ => Err(ErrorKind::InvalidData.into()),
    }
}

/// One whole line, without its end.
fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    from.take(LONGEST_LINE).read_line(&mut line)?;
    match line.pop() {
        Some('\n') => Ok(line),
        Some(_) => Err(ErrorKind::InvalidData.into()),
        None => Err(ErrorKind::UnexpectedEof.into()),
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock)
}

fn trouble(who: &str, error: &io::Error, timeout: Duration) -> String {
    match error.kind() {
        _ if is_timeout(error) => format!("{who} sent nothing within {} s", timeout.as_secs_f64()),
        ErrorKind::InvalidData => format!("{who} sent a garbled message"),
        _ => format!("{who} went away"),
    }
}
