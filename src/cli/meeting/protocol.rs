//! What is said in a meeting. The first rank to arrive is the host, and each guest sends it one line:
//!
//! ```text
//! visdev-meeting-3 GUEST
//! ```
//! The host sends a dot when it has heard a guest, and more dots until it has decided, so that guests can tell a long
//! meeting from a host that has been stopped. Then it sends two lines, or else one line that says why not:
//!
//! ```text
//! verdict VERDICT
//! JOB
//! ```
//! `GUEST`, `VERDICT` and `JOB` are JSON.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::socket::{self, Role};
use super::{Answer, Decision, Guest};
use crate::cli::sys::process::with_most_descriptors;
use crate::place::offer;

const GREETING: &str = "visdev-meeting-3 ";
const VERDICT: &str = "verdict ";
const LONGEST_LINE: u64 = 1 << 20;
const PULSE: Duration = Duration::from_millis(500);
/// How much longer than its timeout a guest bears the host's silence.
const GRACE: Duration = Duration::from_secs(1);

/// The meeting ends when all have come, or `timeout` after the last arrival. Its host then calls `decide`.
pub fn attend(name: &str, own: Guest, timeout: Duration, decide: impl FnOnce(&[Guest]) -> Decision) -> Answer {
    let (patience, deadline) = (timeout + GRACE, Instant::now() + timeout + GRACE);
    let describe_error = |error: io::Error| match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => {
            format!("the first rank was silent for {} s", patience.as_secs_f64())
        }
        ErrorKind::InvalidData => "the first rank sent a garbled message".into(),
        _ if is_hang_up(&error) => "the first rank went away".into(),
        _ => error.to_string(),
    };
    loop {
        match socket::arrive(name, own.size, deadline).map_err(describe_error)? {
            Role::Host(listener) => {
                return with_most_descriptors(|| host(listener, own, timeout, decide)).map_err(describe_error)?;
            }
            Role::Guest(link) => match greet(&link, &own, patience) {
                Ok(answer) => return read_answer(answer).map_err(describe_error)?,
                // That meeting ended just as this rank came, and the next is for those who are late.
                Err(error) if is_hang_up(&error) => {}
                Err(error) => return Err(describe_error(error)),
            },
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

fn host(
    listener: UnixListener,
    own: Guest,
    timeout: Duration,
    decide: impl FnOnce(&[Guest]) -> Decision,
) -> io::Result<Answer> {
    let mut arrivals = gather(&listener, &own, timeout)?;
    // The name is free before any guest goes on, perhaps to another meeting.
    drop(listener);
    arrivals.retain(|(_, link)| socket::is_waiting(link));
    let (mut guests, links): (Vec<Guest>, Vec<UnixStream>) = arrivals.into_iter().unzip();
    guests.insert(0, own);
    let Decision { mut verdicts, job } = with_pulse(&links, || decide(&guests));

    // A guest that does not get it all decides alone, and says so. One that is stopped holds the others up only once.
    let (job_line, mut patience) = (serde_json::to_string(&job)?, Some(PULSE));
    for (guest, mut link) in guests[1..].iter().zip(links) {
        let answer = format!("{VERDICT}{}\n{job_line}\n", serde_json::to_string(&verdicts.get(&guest.rank))?);
        let sent = link.set_nonblocking(patience.is_none()).and(link.set_write_timeout(patience));
        if sent.and_then(|()| link.write_all(answer.as_bytes())).is_err_and(|error| !is_hang_up(&error)) {
            patience = None;
        }
    }
    Ok(Ok((verdicts.remove(&guests[0].rank).ok_or(ErrorKind::InvalidData)?, job)))
}

/// Sends the guests dots for as long as `work` takes, which is seconds if NVML is slow or a holder is exiting.
fn with_pulse<T>(links: &[UnixStream], work: impl FnOnce() -> T) -> T {
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let pulse = move || {
            while done.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                // A guest that has gone is no longer of concern.
                links.iter().for_each(|mut link| drop(link.write_all(b".")));
            }
        };
        // With no thread to be had, guests that wait too long decide alone.
        let _ = thread::Builder::new().spawn_scoped(scope, pulse);
        let outcome = work();
        drop(working);
        outcome
    })
}

/// The guests who have come, each rank once.
fn gather(listener: &UnixListener, own: &Guest, timeout: Duration) -> io::Result<Vec<(Guest, UnixStream)>> {
    let (mut guests, mut speaking) = (Vec::<(Guest, UnixStream)>::new(), Vec::<(Vec<u8>, UnixStream)>::new());
    let mut ranks = BTreeSet::from([own.rank]);
    let (mut last_arrival, mut last_pulse) = (Instant::now(), Instant::now());
    while ranks.len() < own.size && last_arrival.elapsed() < timeout {
        let pause = timeout.saturating_sub(last_arrival.elapsed()).min(PULSE);
        socket::wait(listener, speaking.iter().map(|(_, link)| link), pause)?;
        speaking.extend(socket::accept(listener)?.into_iter().map(|link| (Vec::new(), link)));
        for (mut heard, mut link) in std::mem::take(&mut speaking) {
            let end = (&link).take(LONGEST_LINE.saturating_sub(heard.len() as u64)).read_to_end(&mut heard);
            if !heard.ends_with(b"\n") && end.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                speaking.push((heard, link));
                continue;
            }
            // Whoever does not hear from the host has gone, and is noticed at the end.
            let _ = match parse(&heard).filter(|guest| guest.size == own.size) {
                None => link.write_all(b".the first rank is of another version, or could not read this one's offer\n"),
                Some(guest) if !ranks.insert(guest.rank) => link.write_all(
                    b".another process came with its local rank; VISDEV_MEETING can name each step's meeting\n",
                ),
                Some(guest) => {
                    last_arrival = Instant::now();
                    let sent = link.write_all(b".");
                    guests.push((guest, link));
                    sent
                }
            };
        }
        if last_pulse.elapsed() >= PULSE {
            guests.retain_mut(|(_, link)| !link.write_all(b".").is_err_and(|error| is_hang_up(&error)));
            last_pulse = Instant::now();
        }
    }
    Ok(guests)
}

fn parse(line: &[u8]) -> Option<Guest> {
    let guest: Guest = serde_json::from_slice(line.strip_prefix(GREETING.as_bytes())?).ok()?;
    let has_offer = offer::read(std::slice::from_ref(&guest.offer)).is_ok_and(|offers| offers.len() == 1);
    (guest.rank < guest.size && has_offer).then_some(guest)
}

/// Returns once the host has heard this rank.
fn greet<'a>(mut link: &'a UnixStream, own: &Guest, patience: Duration) -> io::Result<BufReader<&'a UnixStream>> {
    link.set_write_timeout(Some(patience))?;
    link.set_read_timeout(Some(patience))?;
    link.write_all(format!("{GREETING}{}\n", serde_json::to_string(own)?).as_bytes())?;
    let mut answer = BufReader::new(link);
    answer.read_exact(&mut [0])?;
    Ok(answer)
}

fn read_answer(mut answer: impl BufRead) -> io::Result<Answer> {
    let first_line = line(&mut answer)?;
    let first_line = first_line.trim_start_matches('.');
    let Some(verdict) = first_line.strip_prefix(VERDICT) else { return Ok(Err(first_line.to_owned())) };
    let verdict = serde_json::from_str(verdict).map_err(|_| ErrorKind::InvalidData)?;
    Ok(Ok((verdict, serde_json::from_str(&line(&mut answer)?).map_err(|_| ErrorKind::InvalidData)?)))
}

/// One whole line, without its end.
fn line(from: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    from.take(LONGEST_LINE).read_line(&mut line)?;
    match line.pop() {
        Some('\n') => Ok(line),
        _ if line.len() as u64 + 1 >= LONGEST_LINE => Err(ErrorKind::InvalidData.into()),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}
