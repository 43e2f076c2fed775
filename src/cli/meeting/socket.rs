//! Sockets in Linux's abstract namespace. They open no port and make no file, and vanish with their process.
//!
//! Any user can connect to one, so each side asks the kernel who the other is.

use std::io::{self, ErrorKind};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType};

use crate::cli::sys::process::is_own_user;

pub enum Role {
    /// Neither it nor its guests' sockets ever block.
    Host(UnixListener),
    Guest(UnixStream),
}

/// The first process to come under this name is the host.
pub fn arrive(name: &str, guests: usize, deadline: Instant) -> io::Result<Role> {
    let (address, flags) =
        (SocketAddrUnix::new_abstract_name(name.as_bytes())?, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK);
    while Instant::now() < deadline {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        match net::bind(&socket, &address) {
            Ok(()) => {
                net::listen(&socket, guests as i32)?;
                return Ok(Role::Host(socket.into()));
            }
            Err(Errno::ADDRINUSE) => {}
            Err(error) => return Err(error.into()),
        }
        match net::connect(&socket, &address) {
            Ok(()) => {
                let stream = UnixStream::from(socket);
                if !is_own_user(&stream) {
                    return Err(io::Error::other("another user holds the meeting's name"));
                }
                stream.set_nonblocking(false)?;
                return Ok(Role::Guest(stream));
            }
            // The host is not listening yet, is busy, or has just gone.
            Err(Errno::CONNREFUSED | Errno::AGAIN | Errno::INTR) => std::thread::sleep(Duration::from_millis(1)),
            Err(error) => return Err(error.into()),
        }
    }
    Err(ErrorKind::TimedOut.into())
}

/// The guests who are at the door. Those of other users are turned away unheard.
pub fn accept(listener: &UnixListener) -> io::Result<Vec<UnixStream>> {
    let mut guests = Vec::new();
    loop {
        match net::accept_with(listener, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK) {
            Ok(socket) => guests.extend(Some(UnixStream::from(socket)).filter(is_own_user)),
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => return Ok(guests),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Returns once a guest is at the door, one of `guests` has something to say, or the time is up.
pub fn wait<'a>(
    listener: &UnixListener,
    guests: impl Iterator<Item = &'a UnixStream>,
    most: Duration,
) -> io::Result<()> {
    let mut sockets: Vec<PollFd> = guests.map(|guest| PollFd::new(guest, PollFlags::IN)).collect();
    sockets.push(PollFd::new(listener, PollFlags::IN));
    match poll(&mut sockets, most.try_into().ok().as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Whether the other end is still there, and has sent nothing more.
pub fn is_waiting(guest: &UnixStream) -> bool {
    matches!(net::recv(guest, &mut [0u8; 1], RecvFlags::DONTWAIT), Err(Errno::AGAIN))
}
