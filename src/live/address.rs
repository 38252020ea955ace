//! Where the two ends of a live link meet.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// Where a server listens.
///
/// | Text | Address |
/// |---|---|
/// | `local`, or a switch that is on, such as `1` | [`Local`](Address::Local) |
/// | `gatord` | [`Gatord`](Address::Gatord) |
/// | `unix:PATH`, or any text with a `/` or that ends in `.sock` | [`Unix`](Address::Unix) |
/// | `tcp:HOST:PORT`, `HOST:PORT`, or a port alone, which means loopback | [`Tcp`](Address::Tcp) |
///
/// ```
/// use tracing_timeline::live::Address;
///
/// assert_eq!("9000".parse(), Ok(Address::Tcp("127.0.0.1:9000".into())));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// The Unix socket that `tracing-timeline listen` has by default, at [`Address::local_path`].
    Local,
    /// gatord's name among Linux's abstract sockets. Any user of the machine can listen or connect there.
    Gatord,
    /// A Unix socket.
    Unix(PathBuf),
    /// A host and a port. The link is neither encrypted nor authenticated.
    Tcp(String),
}

/// A text is no [`Address`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is no address; write `local`, `gatord`, the path of a Unix socket, a port, or `host:port`")]
pub struct AddressError(String);

impl Address {
    /// `tracing-timeline/live.sock` in `$XDG_RUNTIME_DIR`, or else `tracing-timeline-UID/live.sock` in the folder for
    /// temporary files. Both ends use it only if its folder belongs to the user and is closed to all others.
    pub fn local_path() -> PathBuf {
        let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let temporary = || std::env::temp_dir().join(format!("tracing-timeline-{}", crate::os::user_id()));
        runtime.map_or_else(temporary, |folder| folder.join("tracing-timeline")).join("live.sock")
    }

    /// Fails if this system can never connect there.
    pub(crate) fn check(&self) -> std::io::Result<()> {
        match self {
            Address::Tcp(_) => Ok(()),
            #[cfg(unix)]
            Address::Unix(path) => std::os::unix::net::SocketAddr::from_pathname(path).map(drop),
            #[cfg(unix)]
            Address::Local => Address::Unix(Address::local_path()).check(),
            #[cfg(unix)]
            Address::Gatord => Address::gatord_socket().map(drop),
            #[cfg(not(unix))]
            _ => Err(std::io::Error::other(format!("this system has no socket such as `{self}`; use TCP"))),
        }
    }

    /// Fails unless the folder of [`Address::local_path`] is the user's alone. Another user could have made it first.
    #[cfg(unix)]
    pub(crate) fn check_local_folder() -> std::io::Result<()> {
        Address::local_path().parent().map_or(Ok(()), crate::os::check_private_folder)
    }

    /// gatord's name fills the whole of a socket address, and the same name without its padding is another.
    #[cfg(unix)]
    pub(crate) fn gatord_socket() -> std::io::Result<std::os::unix::net::SocketAddr> {
        crate::os::abstract_socket(&format!("{:\0<107}", "gatord_namespace"))
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Address, AddressError> {
        let text = text.trim();
        let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit()) && port.parse::<u16>().is_ok();
        let tcp = |text: &str| match text.rsplit_once(':').unwrap_or(("", text)) {
            (host, port) if !is_port(port) || host.contains(['/', ' ']) => None,
            ("", port) => Some(Address::Tcp(format!("127.0.0.1:{port}"))),
            _ => Some(Address::Tcp(text.to_owned())),
        };
        let rest = |scheme: &str| text.strip_prefix(scheme).map(|rest| rest.strip_prefix("//").unwrap_or(rest));
        let address = match (text.to_ascii_lowercase().as_str(), rest("unix:"), rest("tcp:")) {
            ("local" | "1" | "true" | "on" | "yes", ..) => Some(Address::Local),
            ("gatord", ..) => Some(Address::Gatord),
            (_, Some(path), _) => (!path.is_empty()).then(|| Address::Unix(path.into())),
            (.., Some(host_and_port)) => tcp(host_and_port),
            _ if text.contains("://") => None,
            _ if text.contains('/') || text.ends_with(".sock") => Some(Address::Unix(text.into())),
            _ => tcp(text),
        };
        address.ok_or_else(|| AddressError(text.to_owned()))
    }
}

/// As it would be written.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Local => f.write_str("local"),
            Address::Gatord => f.write_str("gatord"),
            Address::Unix(path) => write!(f, "unix:{}", path.display()),
            Address::Tcp(address) => f.write_str(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        let (tcp, unix) = (|text: &str| Address::Tcp(text.into()), |text: &str| Address::Unix(text.into()));
        for (text, address) in [
            ("ON", Address::Local),
            (" Gatord ", Address::Gatord),
            (":80", tcp("127.0.0.1:80")),
            ("tcp://[::1]:80", tcp("[::1]:80")),
            ("host:80", tcp("host:80")),
            ("unix:///run/a:1", unix("/run/a:1")),
            ("./a", unix("./a")),
            ("a.sock", unix("a.sock")),
        ] {
            assert_eq!(text.parse().as_ref(), Ok(&address));
            assert_eq!(address.to_string().parse(), Ok(address));
        }
        for text in ["", "host", "host:99999", "http://host:80", "unix:", "+80"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
