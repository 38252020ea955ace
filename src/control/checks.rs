//! Checks how each end of the control socket reads any bytes. The unit tests and the fuzzer both run this.

use std::io::Write;
use std::os::unix::net::UnixStream;

use super::protocol::{Frame, MAX_RECORDING, Request};

/// More than the longest request, and less than a socket holds, so that writing never blocks.
const MAX_BYTES: usize = 6000;

/// Reads `bytes` as a request, and as the frames of a reply.
///
/// # Panics
///
/// Panics if a request changes when it is sent again, or if the frames hold more than was sent.
pub(crate) fn check_messages(bytes: &[u8]) {
    if let Ok(request) = Request::read(&socket_with(bytes)) {
        assert!(!matches!(request, Request::Record(length) if length > MAX_RECORDING));
        // The command sends a line break in a filter as a space.
        if let Ok(line) = request.to_line()
            && !bytes.contains(&b'\r')
        {
            assert_eq!(Request::read(&socket_with(line.as_bytes())), Ok(request));
        }
    }

    let socket = socket_with(bytes);
    let frames = std::iter::from_fn(|| Frame::read(&socket).ok());
    assert!(frames.map(|frame| frame.payload.len()).sum::<usize>() <= bytes.len());
}

/// Returns one end of a pair of sockets, whose other end has sent `bytes` and closed.
fn socket_with(bytes: &[u8]) -> UnixStream {
    let (mut sender, receiver) = UnixStream::pair().expect("a pair of sockets");
    sender.write_all(&bytes[..bytes.len().min(MAX_BYTES)]).expect("the socket has room");
    receiver
}
