//! A connection to a server, of any kind.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
#[cfg(unix)]
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::live::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads and writes wait no longer than the timeout.
pub(super) trait Socket: Read + Write {
    fn set_timeout(&self, time: Duration) -> io::Result<()>;

    /// Makes reads and writes not wait at all.
    fn set_hurried(&self, is_hurried: bool) -> io::Result<()>;

    fn end_writing(&self) -> io::Result<()>;
}

macro_rules! socket {
    ($stream:ty) => {
        impl Socket for $stream {
            fn set_timeout(&self, time: Duration) -> io::Result<()> {
                self.set_read_timeout(Some(time)).and_then(|()| self.set_write_timeout(Some(time)))
            }

            fn set_hurried(&self, is_hurried: bool) -> io::Result<()> {
                self.set_nonblocking(is_hurried)
            }

            fn end_writing(&self) -> io::Result<()> {
                self.shutdown(Shutdown::Write)
            }
        }
    };
}

socket!(TcpStream);
#[cfg(unix)]
socket!(UnixStream);

pub(super) fn connect(address: &Address) -> io::Result<Box<dyn Socket>> {
    match address {
        Address::Tcp(address) => {
            let mut streams = address.to_socket_addrs()?.map(|it| TcpStream::connect_timeout(&it, CONNECT_TIMEOUT));
            let stream = streams.find_map(Result::ok).ok_or(io::ErrorKind::ConnectionRefused)?;
            // With nobody at a port of this machine, the system can give that very port to our own end.
            if stream.local_addr()? == stream.peer_addr()? {
                return Err(io::ErrorKind::ConnectionRefused.into());
            }
            stream.set_nodelay(true)?;
            Ok(Box::new(stream))
        }
        #[cfg(unix)]
        Address::Unix(path) => Ok(Box::new(UnixStream::connect(path)?)),
        #[cfg(unix)]
        Address::Local => {
            Address::check_local_folder()?;
            Ok(Box::new(UnixStream::connect(Address::local_path())?))
        }
        #[cfg(unix)]
        Address::Gatord => Ok(Box::new(UnixStream::connect_addr(&Address::gatord_socket()?)?)),
        #[cfg(not(unix))]
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Whether a read or a write has merely not got anywhere yet.
pub(super) fn is_pause(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut | io::ErrorKind::Interrupted)
}
