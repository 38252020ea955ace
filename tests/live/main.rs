//! The program's end of the live link, against servers that the tests play.

#[path = "../support/mod.rs"]
mod support;

mod faults;
mod protocol;

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use support::{Rig, Way, timeline};
use tracing_timeline::Builder;
use tracing_timeline::packet::{ByteOrder, Decoder, Packet, PacketKind, PeriodicSelection};
use tracing_timeline::stats::Run;

/// A path for a socket, which nobody listens at yet.
struct Place {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Place {
    fn new() -> Place {
        let folder = tempfile::tempdir().unwrap();
        Place { path: folder.path().join("live.sock"), _folder: folder }
    }

    fn listen(&self) -> UnixListener {
        let _ = std::fs::remove_file(&self.path);
        UnixListener::bind(&self.path).unwrap()
    }

    /// A global recorder that has a file too.
    fn start(&self, options: impl FnOnce(Builder) -> Builder) -> Rig {
        Way::Subscriber.start_with(|builder| options(builder.with_live(self.path.display())))
    }
}

/// The server's end of one connection.
struct Peer<S = UnixStream> {
    socket: S,
    decoder: Decoder,
    /// Each packet that the client has sent.
    packets: Vec<(PacketKind, Vec<u8>)>,
}

impl Peer {
    fn accept(listener: &UnixListener) -> Peer {
        let socket = listener.accept().unwrap().0;
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Peer::over(socket)
    }
}

impl<S: Read + Write> Peer<S> {
    fn over(socket: S) -> Self {
        let mut peer = Peer { socket, decoder: Decoder::new(), packets: Vec::new() };
        peer.until(PacketKind::StreamMetadata);
        peer
    }

    fn send(&mut self, commands: &[Packet<'_>]) {
        let bytes = commands.iter().flat_map(|command| command.to_vec(ByteOrder::Little).unwrap());
        self.socket.write_all(&bytes.collect::<Vec<u8>>()).unwrap();
    }

    /// Returns when the client has obeyed the commands, as the echo of a selection after them shows.
    fn command(&mut self, commands: &[Packet<'_>]) {
        self.send(&[commands, &[Packet::PeriodicSelection(None)]].concat());
        self.until(PacketKind::PeriodicSelection);
    }

    fn activate(&mut self) {
        self.command(&[Packet::ConnectionAck, Packet::ActivateTimeline]);
    }

    fn select(&mut self, period_us: u32, uids: &[u16]) -> PeriodicSelection {
        self.send(&[Packet::PeriodicSelection(Some(PeriodicSelection { period_us, uids: uids.into() }))]);
        let Packet::PeriodicSelection(Some(echo)) = self.until(PacketKind::PeriodicSelection) else { panic!() };
        echo
    }

    fn next(&mut self) -> Option<PacketKind> {
        let mut bytes = vec![0; 8];
        self.socket.read_exact(&mut bytes).ok()?;
        bytes.resize(8 + u32::from_le_bytes(bytes[4..].try_into().unwrap()) as usize, 0);
        self.socket.read_exact(&mut bytes[8..]).ok()?;
        let kind = self.decoder.decode(&bytes).unwrap().unwrap().0.kind();
        self.packets.push((kind, bytes));
        Some(kind)
    }

    fn until(&mut self, kind: PacketKind) -> Packet<'_> {
        while self.next().unwrap_or_else(|| panic!("no {} came", kind.name())) != kind {}
        self.decoder.decode(&self.packets.last().unwrap().1).unwrap().unwrap().0
    }

    /// Reads to the end, and hangs up.
    fn rest(mut self) -> Vec<(PacketKind, Vec<u8>)> {
        while self.next().is_some() {}
        self.packets
    }
}

/// Ends the run while the server reads.
fn finish<S: Read + Write + Send>(rig: Rig, peer: Peer<S>) -> (support::Outcome, Vec<(PacketKind, Vec<u8>)>) {
    std::thread::scope(|scope| {
        let packets = scope.spawn(|| peer.rest());
        (rig.finish(), packets.join().unwrap())
    })
}

/// The packets as a capture: its run, its lines and their number.
fn read<'a>(packets: impl IntoIterator<Item = &'a (PacketKind, Vec<u8>)>) -> (Run, Vec<String>, u64) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    packets.into_iter().for_each(|(_, bytes)| file.write_all(bytes).unwrap());
    timeline::read(file.path())
}

fn recorded(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/armnn").join(name)).unwrap()
}
