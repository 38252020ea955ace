//! Listeners and streams of either family.

#[cfg(unix)]
mod unix;

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
#[cfg(unix)]
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use crate::live::Address;

/// How long a program may leave its answers unread, once they fill the socket.
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);

/// Its `accept` does not block.
pub(super) struct Listener {
    address: Address,
    socket: Socket,
}

enum Socket {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix {
        /// Dropped first, so that the path never looks stale to another server.
        _file: Option<unix::SocketFile>,
        listener: UnixListener,
    },
}

pub(super) enum Stream {
    Tcp(TcpStream),
    #[cfg(unix)]
    Unix(UnixStream),
}

/// The families have the same methods, and no trait for them.
macro_rules! either {
    ($stream:expr, $name:pat => $action:expr) => {
        match $stream {
            Stream::Tcp($name) => $action,
            #[cfg(unix)]
            Stream::Unix($name) => $action,
        }
    };
}

impl Listener {
    pub(super) fn bind(address: &Address) -> io::Result<Listener> {
        #[cfg(unix)]
        let over = |address, listener: UnixListener, file| {
            listener
                .set_nonblocking(true)
                .map(|()| Listener { address, socket: Socket::Unix { _file: file, listener } })
        };
        match address {
            Address::Tcp(host_and_port) => {
                let listener = TcpListener::bind(host_and_port)?;
                listener.set_nonblocking(true)?;
                Ok(Listener {
                    address: Address::Tcp(listener.local_addr()?.to_string()),
                    socket: Socket::Tcp(listener),
                })
            }
            #[cfg(unix)]
            Address::Local => unix::make_local_folder().and_then(|path| Listener::bind(&Address::Unix(path))),
            #[cfg(unix)]
            Address::Unix(path) => {
                unix::bind(path).and_then(|(listener, file)| over(address.clone(), listener, Some(file)))
            }
            #[cfg(unix)]
            Address::Gatord => over(Address::Gatord, UnixListener::bind_addr(&Address::gatord_socket()?)?, None),
            #[cfg(not(unix))]
            _ => Err(io::Error::new(io::ErrorKind::Unsupported, "this system has no such sockets; give a port")),
        }
    }

    pub(super) fn address(&self) -> &Address {
        &self.address
    }

    pub(super) fn accept(&self) -> io::Result<Stream> {
        let stream = match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                Stream::Tcp(stream)
            }
            #[cfg(unix)]
            Socket::Unix { listener, .. } => Stream::Unix(listener.accept()?.0),
        };
        // On some systems a stream takes its mode from the listener.
        either!(&stream, stream => stream.set_nonblocking(false).and(stream.set_write_timeout(Some(WRITE_TIMEOUT))))?;
        Ok(stream)
    }
}

impl Stream {
    pub(super) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        either!(self, stream => Read::read(&mut &*stream, buffer))
    }

    pub(super) fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        either!(self, stream => Write::write_all(&mut &*stream, bytes))
    }

    /// Wakes a thread that reads or writes it.
    pub(super) fn close(&self) {
        let _ = either!(self, stream => stream.shutdown(Shutdown::Both));
    }
}
