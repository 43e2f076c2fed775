//! What is said in a meeting. Each guest sends the host one line:
//!
//! ```text
//! visdev-meeting-2 RANK SIZE INHERITED OFFER
//! ```
//! `INHERITED` names the locks of its ancestors. The host sends a dot when it has heard a guest, and more while it
//! waits, so that guests can tell a long meeting from a host that has been stopped. Then it answers with `offers`, a
//! line of claims and a line for every rank, which is empty for one that made no offer. Or it says why not.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use super::socket::{self, Role};
use crate::cli::claims::Lock;
use crate::cli::sys::process::with_most_descriptors;
use crate::model::Key;
use crate::place::{Claim, offer};
use crate::text::{decimal, join};

const GREETING: &str = "visdev-meeting-2";
const LONGEST_LINE: u64 = 1 << 20;
const PULSE: Duration = Duration::from_millis(500);
/// How much longer than its timeout a guest bears the host's silence.
const GRACE: Duration = Duration::from_secs(1);

pub struct Guest {
    pub rank: usize,
    pub size: usize,
    pub inherited: Vec<u64>,
    pub offer: String,
}

/// Each rank's offer, and the claims.
type Answer = (Vec<String>, Vec<Claim>);

/// The meeting ends when all have come, or `timeout` after the last arrival. Its host then reads the `locks`.
pub fn attend(name: &str, own: Guest, locks: impl Fn() -> Vec<Lock>, timeout: Duration) -> Result<Answer, String> {
    let (patience, deadline) = (timeout + GRACE, Instant::now() + timeout + GRACE);
    let trouble = |error: io::Error| match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => {
            format!("the first rank was silent for {} s", patience.as_secs_f64())
        }
        ErrorKind::InvalidData => "the first rank sent a garbled message".into(),
        _ if is_hang_up(&error) => "the first rank went away".into(),
        _ => error.to_string(),
    };
    loop {
        match socket::arrive(name, own.size, deadline).map_err(trouble)? {
            Role::Host(listener) => {
                return with_most_descriptors(|| host(listener, own, locks, timeout)).map_err(trouble);
            }
            Role::Guest(link) => match greet(&link, &own, patience) {
                Ok(answer) => return read_answer(answer, &own).map_err(trouble)?,
                // That meeting ended just as this rank came, and the next is for those who are late.
                Err(error) if is_hang_up(&error) => {}
                Err(error) => return Err(trouble(error)),
            },
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

fn host(listener: UnixListener, own: Guest, locks: impl Fn() -> Vec<Lock>, timeout: Duration) -> io::Result<Answer> {
    let mut guests = gather(&listener, &own, timeout)?;
    // The name is free before any guest goes on, perhaps to another meeting.
    drop(listener);
    guests.retain(|(_, link)| socket::is_waiting(link));

    let (mut offers, mut inherited) = (vec![String::new(); own.size], BTreeSet::new());
    let (guests, links): (Vec<Guest>, Vec<UnixStream>) = guests.into_iter().unzip();
    for guest in guests.into_iter().chain([own]) {
        offers[guest.rank] = guest.offer;
        inherited.extend(guest.inherited);
    }
    let offers = offer::abridge(&offers);
    let claims: Vec<Claim> =
        locks().into_iter().filter(|lock| !inherited.contains(&lock.start)).map(|lock| lock.claim).collect();
    let written = claims.iter().map(|Claim { key, holder }| format!("{} {key}", holder.unwrap_or(0)));
    let answer = format!("offers\n{}\n{}\n", join(written, "\t"), offers.join("\n"));

    // A guest that does not get it all decides alone, and says so. One that is stopped holds the others up only once.
    let mut patience = Some(PULSE);
    for mut link in links {
        let sent = link.set_nonblocking(patience.is_none()).and(link.set_write_timeout(patience));
        if sent.and_then(|()| link.write_all(answer.as_bytes())).is_err_and(|error| !is_hang_up(&error)) {
            patience = None;
        }
    }
    Ok((offers, claims))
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
    let mut words =
        std::str::from_utf8(line).ok()?.strip_suffix('\n')?.strip_prefix(GREETING)?.strip_prefix(' ')?.splitn(4, ' ');
    let (rank, size) = (decimal(words.next()?)?, decimal(words.next()?)?);
    let inherited = words.next()?.split_terminator(',').map(decimal).collect::<Option<_>>()?;
    let offer = words.next().filter(|offer| !offer.contains('\n'))?.to_owned();
    (rank < size && offer::read(std::slice::from_ref(&offer)).is_ok()).then_some(Guest { rank, size, inherited, offer })
}

/// Returns once the host has heard this rank.
fn greet<'a>(mut link: &'a UnixStream, own: &Guest, patience: Duration) -> io::Result<BufReader<&'a UnixStream>> {
    link.set_write_timeout(Some(patience))?;
    link.set_read_timeout(Some(patience))?;
    let Guest { rank, size, inherited, offer } = own;
    link.write_all(format!("{GREETING} {rank} {size} {} {offer}\n", join(inherited, ",")).as_bytes())?;
    let mut answer = BufReader::new(link);
    answer.read_exact(&mut [0])?;
    Ok(answer)
}

fn read_answer(mut answer: impl BufRead, own: &Guest) -> io::Result<Result<Answer, String>> {
    let verdict = line(&mut answer)?;
    let verdict = verdict.trim_start_matches('.');
    if verdict != "offers" {
        return Ok(Err(verdict.to_owned()));
    }
    let claim = |text: &str| {
        let (holder, key) = text.split_once(' ')?;
        Some(Claim { key: Key::parse(key)?, holder: Some(decimal(holder)?).filter(|&id| id > 0) })
    };
    let claims = line(&mut answer)?.split_terminator('\t').map(claim).collect::<Option<_>>();
    let offers = (0..own.size).map(|_| line(&mut answer)).collect::<io::Result<Vec<_>>>()?;
    let has_own = offers[own.rank].split('\t').next() == own.offer.split('\t').next();
    Ok(Ok((offers, claims.filter(|_| has_own).ok_or(ErrorKind::InvalidData)?)))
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
