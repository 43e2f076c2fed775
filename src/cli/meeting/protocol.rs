//! The meeting's wire protocol, its sockets and its timeouts. Start reading at [`attend`].
//!
//! The socket is in Linux's abstract namespace, so it opens no port, creates no file, and disappears with its process.
//! Any user can bind or connect to such a socket, so each side asks the kernel for the other side's user id.
//!
//! The first rank to arrive is the server, and the others are clients. One connection goes like this, where `CHECK_IN`,
//! `REPLY` and `JOB` are the JSON of a [`CheckIn`], a `Reply` and a `JobDevices`:
//!
//! ```text
//! client:  visdev-meeting-3 CHECK_IN\n
//! server:  .                              at once, to acknowledge the check-in
//! server:  ...                            a heartbeat: one more dot every 0.5 s until the plan is ready
//! server:  verdict REPLY\n
//! server:  JOB\n
//! ```
//!
//! The heartbeat lets a client tell a long meeting from a server that has been stopped. A server that rejects a
//! check-in sends a dot and then one line with the reason.
//!
//! With the default timeout of 2 s, suppose that three ranks of four arrive at 0 s, 1.5 s and 3 s. Each arrival
//! restarts the timeout, so the server gives up on the fourth rank at 5 s. A client gives up on the server only after
//! 3 s with no dot, which is the timeout plus [`GRACE_PERIOD`].

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::messages::{CheckIn, Decision, MeetingResult, Response};
use crate::cli::sys::process::{is_peer_own_user, with_max_descriptor_limit};
use crate::place::offer;

/// The start of a client's line. The number is the version of the protocol.
const GREETING: &str = "visdev-meeting-3 ";
const REPLY_PREFIX: &str = "verdict ";
const MAX_LINE_LENGTH: u64 = 1 << 20;
const HEARTBEAT: &[u8] = b".";
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// How much longer than the meeting's timeout a client waits for a silent server.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Takes part in the meeting on the socket `name`, as its server or as a client. The meeting ends when all the ranks
/// have checked in, or `timeout` after the last one did. The server then calls `decide`.
pub fn attend(
    name: &str,
    own: CheckIn,
    timeout: Duration,
    decide: impl FnOnce(&[CheckIn]) -> Decision,
) -> MeetingResult {
    let client_timeout = timeout + GRACE_PERIOD;
    let connect_deadline = Instant::now() + client_timeout;
    let describe_error = |error: io::Error| match error.kind() {
        ErrorKind::TimedOut | ErrorKind::WouldBlock => {
            format!("the first rank did not answer for {} s", client_timeout.as_secs_f64())
        }
        ErrorKind::InvalidData => "the first rank sent an invalid message".into(),
        _ if is_disconnect(&error) => "the first rank closed the connection".into(),
        _ => error.to_string(),
    };
    loop {
        match bind_or_connect(name, own.local_size, connect_deadline).map_err(describe_error)? {
            Role::Server(listener) => {
                // The server needs one descriptor for each rank, which can be more than the usual limit of 1024.
                return with_max_descriptor_limit(|| serve(listener, own, timeout, decide)).map_err(describe_error);
            }
            Role::Client(stream) => match send_check_in(&stream, &own, client_timeout) {
                Ok(reader) => return read_response(reader).map_err(describe_error)?,
                // The meeting ended just as this rank connected. Start or join a second meeting of the late ranks.
                Err(error) if is_disconnect(&error) => {}
                Err(error) => return Err(describe_error(error)),
            },
        }
    }
}

fn is_disconnect(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

enum Role {
    /// The listener is non-blocking, and so are the connections that the server accepts.
    Server(UnixListener),
    /// The stream is blocking.
    Client(UnixStream),
}

/// Binds the socket `name`, or connects to it if another process has bound it. Retries until `deadline`.
fn bind_or_connect(name: &str, backlog: usize, deadline: Instant) -> io::Result<Role> {
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    while Instant::now() < deadline {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        match net::bind(&socket, &address) {
            Ok(()) => {
                net::listen(&socket, backlog as i32)?;
                return Ok(Role::Server(socket.into()));
            }
            Err(Errno::ADDRINUSE) => {}
            Err(error) => return Err(error.into()),
        }
        match net::connect(&socket, &address) {
            Ok(()) => {
                let stream = UnixStream::from(socket);
                if !is_peer_own_user(&stream) {
                    return Err(io::Error::other("another user is using the name of the meeting's socket"));
                }
                stream.set_nonblocking(false)?;
                return Ok(Role::Client(stream));
            }
            // The server is not listening yet, has a full backlog, or has just closed the socket.
            Err(Errno::CONNREFUSED | Errno::AGAIN | Errno::INTR) => thread::sleep(Duration::from_millis(1)),
            Err(error) => return Err(error.into()),
        }
    }
    Err(ErrorKind::TimedOut.into())
}

// The server's side.

/// A client whose check-in the server has accepted.
struct Client {
    check_in: CheckIn,
    stream: UnixStream,
}

/// A connection from which the server has not yet read a whole line.
struct PendingClient {
    received: Vec<u8>,
    stream: UnixStream,
}

/// Collects the check-ins, calls `decide`, and sends the replies. Returns the server's own response.
fn serve(
    listener: UnixListener,
    own: CheckIn,
    timeout: Duration,
    decide: impl FnOnce(&[CheckIn]) -> Decision,
) -> io::Result<Response> {
    let mut clients = collect_check_ins(&listener, &own, timeout)?;
    // Free the socket's name before any client continues, because the client may go on to another meeting of that name.
    drop(listener);
    clients.retain(|client| is_still_waiting(&client.stream));
    let (mut check_ins, streams): (Vec<CheckIn>, Vec<UnixStream>) =
        clients.into_iter().map(|client| (client.check_in, client.stream)).unzip();
    check_ins.insert(0, own);
    let Decision { mut replies, job } = with_heartbeat(&streams, || decide(&check_ins));

    // A client that does not receive its whole reply places itself, with a warning. After one write has timed out, the
    // remaining writes do not block, so any number of stopped clients delay the others only once.
    let job_json = serde_json::to_string(&job)?;
    let mut write_timeout = Some(HEARTBEAT_INTERVAL);
    for (check_in, mut stream) in check_ins[1..].iter().zip(streams) {
        let reply_json = serde_json::to_string(&replies.get(&check_in.local_rank))?;
        let text = format!("{REPLY_PREFIX}{reply_json}\n{job_json}\n");
        let configured = stream.set_nonblocking(write_timeout.is_none()).and(stream.set_write_timeout(write_timeout));
        let sent = configured.and_then(|()| stream.write_all(text.as_bytes()));
        if sent.is_err_and(|error| !is_disconnect(&error)) {
            write_timeout = None;
        }
    }
    let reply = replies.remove(&check_ins[0].local_rank).ok_or(ErrorKind::InvalidData)?;
    Ok(Response { reply, job })
}

/// Accepts clients until every local rank has checked in, or none has for `timeout`. Each rank is accepted only once.
fn collect_check_ins(listener: &UnixListener, own: &CheckIn, timeout: Duration) -> io::Result<Vec<Client>> {
    let mut clients: Vec<Client> = Vec::new();
    let mut pending: Vec<PendingClient> = Vec::new();
    let mut arrived_ranks = BTreeSet::from([own.local_rank]);
    let mut last_arrival = Instant::now();
    let mut last_heartbeat = Instant::now();
    while arrived_ranks.len() < own.local_size && last_arrival.elapsed() < timeout {
        let poll_timeout = timeout.saturating_sub(last_arrival.elapsed()).min(HEARTBEAT_INTERVAL);
        wait_for_input(listener, &pending, poll_timeout)?;
        accept_all(listener, &mut pending)?;
        for PendingClient { mut received, mut stream } in std::mem::take(&mut pending) {
            let bytes_left = MAX_LINE_LENGTH.saturating_sub(received.len() as u64);
            let result = (&stream).take(bytes_left).read_to_end(&mut received);
            if !received.ends_with(b"\n") && result.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                pending.push(PendingClient { received, stream });
                continue;
            }
            // A write fails here only if the client has gone, and `serve` drops such clients.
            let _ = match parse_check_in(&received).filter(|check_in| check_in.local_size == own.local_size) {
                None => stream
                    .write_all(b".the first rank has another version of visdev, or cannot read this rank's offer\n"),
                Some(check_in) if arrived_ranks.contains(&check_in.local_rank) => stream.write_all(
                    b".another process has the same local rank; give each job step its own VISDEV_MEETING\n",
                ),
                Some(check_in) => {
                    arrived_ranks.insert(check_in.local_rank);
                    last_arrival = Instant::now();
                    let sent = stream.write_all(HEARTBEAT);
                    clients.push(Client { check_in, stream });
                    sent
                }
            };
        }
        if last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL {
            clients.retain_mut(|client| !client.stream.write_all(HEARTBEAT).is_err_and(|error| is_disconnect(&error)));
            last_heartbeat = Instant::now();
        }
    }
    Ok(clients)
}

/// Returns when there is a new connection, when a pending client has sent something, or after `timeout`.
fn wait_for_input(listener: &UnixListener, pending: &[PendingClient], timeout: Duration) -> io::Result<()> {
    let mut sockets: Vec<PollFd> = pending.iter().map(|client| PollFd::new(&client.stream, PollFlags::IN)).collect();
    sockets.push(PollFd::new(listener, PollFlags::IN));
    match poll(&mut sockets, timeout.try_into().ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Adds all the new connections to `pending`. A connection from another user is closed without being read.
fn accept_all(listener: &UnixListener, pending: &mut Vec<PendingClient>) -> io::Result<()> {
    loop {
        match net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            Ok(socket) => {
                let stream = UnixStream::from(socket);
                if is_peer_own_user(&stream) {
                    pending.push(PendingClient { received: Vec::new(), stream });
                }
            }
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Parses a client's line. Returns `None` if the line is of another version of the protocol, or is not valid.
fn parse_check_in(line: &[u8]) -> Option<CheckIn> {
    let check_in: CheckIn = serde_json::from_slice(line.strip_prefix(GREETING.as_bytes())?).ok()?;
    let has_valid_offer =
        offer::parse_lines(std::slice::from_ref(&check_in.offer)).is_ok_and(|offers| offers.len() == 1);
    (check_in.local_rank < check_in.local_size && has_valid_offer).then_some(check_in)
}

/// Returns whether a client is still connected, and has sent nothing after its check-in.
fn is_still_waiting(stream: &UnixStream) -> bool {
    matches!(net::recv(stream, &mut [0u8; 1], RecvFlags::DONTWAIT), Err(Errno::AGAIN))
}

/// Calls `work`, and sends heartbeats from a second thread until it returns. Planning can take seconds if NVML is slow,
/// or if the holder of a claim is still exiting.
fn with_heartbeat<T>(streams: &[UnixStream], work: impl FnOnce() -> T) -> T {
    // Nothing is ever sent on this channel. Dropping the sender tells the thread to stop.
    let (sender, receiver) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let send_heartbeats = move || {
            while receiver.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                for mut stream in streams {
                    // A client that has gone needs no heartbeat.
                    let _ = stream.write_all(HEARTBEAT);
                }
            }
        };
        // If no thread can be started, clients that wait too long time out and place themselves.
        let _ = thread::Builder::new().spawn_scoped(scope, send_heartbeats);
        let result = work();
        drop(sender);
        result
    })
}

// The client's side.

/// Sends the check-in, and waits for the server's first dot. Returns a reader for the rest of what the server sends.
fn send_check_in<'a>(
    mut stream: &'a UnixStream,
    own: &CheckIn,
    timeout: Duration,
) -> io::Result<BufReader<&'a UnixStream>> {
    stream.set_write_timeout(Some(timeout))?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("{GREETING}{}\n", serde_json::to_string(own)?).as_bytes())?;
    let mut reader = BufReader::new(stream);
    reader.read_exact(&mut [0])?;
    Ok(reader)
}

/// Skips the heartbeats, and parses the response. The inner error is the server's reason for rejecting the check-in.
fn read_response(mut reader: impl BufRead) -> io::Result<MeetingResult> {
    let first_line = read_line(&mut reader)?;
    let first_line = first_line.trim_start_matches('.');
    let Some(reply_json) = first_line.strip_prefix(REPLY_PREFIX) else { return Ok(Err(first_line.to_owned())) };
    let reply = serde_json::from_str(reply_json).map_err(|_| ErrorKind::InvalidData)?;
    let job = serde_json::from_str(&read_line(&mut reader)?).map_err(|_| ErrorKind::InvalidData)?;
    Ok(Ok(Response { reply, job }))
}

/// Reads one line, and returns it without its newline. A line that is too long or has no newline is an error.
fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.take(MAX_LINE_LENGTH).read_line(&mut line)?;
    match line.pop() {
        Some('\n') => Ok(line),
        _ if line.len() as u64 + 1 >= MAX_LINE_LENGTH => Err(ErrorKind::InvalidData.into()),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}
