//! Sockets in Linux's abstract namespace. They open no port and make no file, and vanish with their process.
//!
//! Any user can connect to one, so each side asks the kernel who the other is. No call here outlasts its deadline.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, AddressFamily, RecvFlags, SocketAddrUnix, SocketFlags, SocketType};

pub enum Role {
    Host(Listener),
    Guest(Link),
}

pub struct Listener {
    socket: OwnedFd,
    deadline: Instant,
}

/// A connection to a process of the same user.
pub struct Link {
    stream: UnixStream,
    deadline: Instant,
}

/// The first process to come under this name is the host.
pub fn arrive(name: &str, guests: usize, deadline: Instant) -> io::Result<Role> {
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes())?;
    loop {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        match net::bind(&socket, &address) {
            Ok(()) => {
                net::listen(&socket, guests as i32)?;
                return Ok(Role::Host(Listener { socket, deadline }));
            }
            Err(Errno::ADDRINUSE) => {}
            Err(error) => return Err(error.into()),
        }
        sockopt::set_socket_timeout(&socket, Timeout::Send, Some(left(deadline)?))?;
        match net::connect(&socket, &address) {
            Ok(()) => {
                let link = Link::if_ours(socket, deadline);
                return link.map(Role::Guest).ok_or(io::Error::other("another user holds the meeting's name"));
            }
            // The host is not listening yet, or has just gone.
            Err(Errno::CONNREFUSED | Errno::AGAIN | Errno::INTR) => std::thread::sleep(Duration::from_millis(1)),
            Err(error) => return Err(error.into()),
        }
    }
}

fn left(deadline: Instant) -> io::Result<Duration> {
    deadline.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()).ok_or(ErrorKind::TimedOut.into())
}

impl Listener {
    /// The next guest of the same user. Others are turned away unheard.
    pub fn accept(&self) -> io::Result<Link> {
        loop {
            sockopt::set_socket_timeout(&self.socket, Timeout::Recv, Some(left(self.deadline)?))?;
            match net::accept_with(&self.socket, SocketFlags::CLOEXEC) {
                Ok(socket) => {
                    if let Some(link) = Link::if_ours(socket, self.deadline) {
                        return Ok(link);
                    }
                }
                Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

impl Link {
    fn if_ours(socket: OwnedFd, deadline: Instant) -> Option<Self> {
        let is_ours = sockopt::socket_peercred(&socket).ok()?.uid == rustix::process::geteuid();
        is_ours.then(|| Self { stream: socket.into(), deadline })
    }

    /// Whether the other end is still there, and has sent nothing more.
    pub fn is_waiting(&self) -> bool {
        matches!(net::recv(&self.stream, &mut [0u8; 1], RecvFlags::DONTWAIT), Err(Errno::AGAIN))
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.set_read_timeout(Some(left(self.deadline)?))?;
        self.stream.read(buffer)
    }
}

impl Write for Link {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        // Past the deadline, what fits in the buffer is still sent, so that guests learn why the meeting failed.
        match left(self.deadline) {
            Ok(left) => self.stream.set_write_timeout(Some(left))?,
            Err(_) => self.stream.set_nonblocking(true)?,
        }
        self.stream.write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
