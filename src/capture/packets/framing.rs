//! A stream of bytes, cut into packets.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::INFO;
use crate::capture::source::Source;
use crate::capture::{Format, ReadError, ReadErrorKind};
use crate::packet::{DecodeError, Decoder, Header, Packet, PacketKind, StreamMetadata};
use crate::stream::{Budget, Share};

/// The most that the length word of a timeline packet can say.
const LONGEST_PACKET: u32 = 16 << 20;
/// The most memory that a byte of a timeline packet becomes while its records wait, and a byte of any other.
const TIMELINE_GROWTH: usize = 8;
const OTHER_GROWTH: usize = 24;
const MEMORY_PER_BYTE: u64 = 4;

/// Gives the raw packets of a capture, or of any stream that an Arm NN client has written.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/captures/v1.timeline"), "app.timeline")?;
/// let mut reader = tracing_timeline::capture::PacketReader::open("app.timeline")?;
/// while let Some((offset, packet)) = reader.read()? {
///     println!("{offset}: {}", packet.kind());
/// }
/// assert!(!reader.is_cut());
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct PacketReader<R> {
    pub(super) source: Source<R>,
    pub(super) decoder: Decoder,
    /// The length of the packet at the start of the source, which was the last one given out.
    pub(super) len: usize,
    pub(super) longest: u32,
    /// For the largest packet.
    share: Share,
}

impl PacketReader<File> {
    /// Opens a file. Errors will name its path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Source::open(path.as_ref()).map(PacketReader::over)
    }
}

impl<R: Read> PacketReader<R> {
    /// Reads from anything.
    pub fn new(input: R) -> Self {
        PacketReader::over(Source::new(input))
    }

    pub(in crate::capture) fn over(source: Source<R>) -> Self {
        PacketReader { share: source.budget.share(), source, decoder: Decoder::new(), len: 0, longest: LONGEST_PACKET }
    }

    /// Charges this budget, instead of one of its own.
    #[must_use]
    pub fn with_budget(mut self, budget: &Budget) -> Self {
        (self.source.budget, self.share) = (budget.clone(), budget.share());
        self
    }

    /// The next packet and its byte offset, or `None` after the last whole one.
    ///
    /// # Errors
    ///
    /// If the input fails, is a compact capture, or has a packet that is malformed or too large. It cannot go on then.
    pub fn read(&mut self) -> Result<Option<(u64, Packet<'_>)>, ReadError> {
        self.source.budget.earn(self.len as u64 * MEMORY_PER_BYTE);
        self.source.consume(std::mem::take(&mut self.len));
        if self.source.offset() == 0 && self.source.format()? == Format::Compact {
            let hint = "it is compact, and has no packets until it is converted";
            return Err(self
                .source
                .error(0, ReadErrorKind::Io(std::io::Error::new(std::io::ErrorKind::InvalidInput, hint))));
        }
        let header = loop {
            if let Some(header) =
                self.decoder.header(self.source.bytes()).map_err(|error| undecodable(&self.source, 0, error))?
            {
                break header;
            }
            if !self.source.fill(self.source.bytes().len() + 1)? {
                return Ok(None);
            }
        };
        if header.length > self.longest {
            let problem = format!("a packet claims {} bytes, and the limit is {}", header.length, self.longest);
            return Err(self.source.error(4, ReadErrorKind::Damaged(problem)));
        }
        let growth = if header.kind == PacketKind::Timeline { TIMELINE_GROWTH } else { OTHER_GROWTH };
        if !self.share.hold(header.length as usize * growth) {
            return Err(self.source.over_budget());
        }
        if !self.source.fill(Header::LEN + header.length as usize)? {
            return Ok(None);
        }
        let decoded = self.decoder.decode(self.source.bytes()).map_err(|error| undecodable(&self.source, 0, error))?;
        self.len = decoded.as_ref().map_or(0, |&(_, len)| len);
        Ok(decoded.map(|(packet, _)| (self.source.offset(), packet)))
    }

    /// An error at `at` bytes into the last packet.
    pub(in crate::capture) fn error(&self, at: usize, kind: ReadErrorKind) -> ReadError {
        self.source.error(at, kind)
    }

    /// Whether the stream metadata names another writer than this crate. Gives the source back with nothing consumed.
    pub(in crate::capture) fn is_foreign(source: Source<R>) -> Result<(bool, Source<R>), ReadError> {
        let mut reader = PacketReader::over(source);
        // We sign twice, so that one changed byte cannot make our capture pass for Arm NN's and give wrong figures.
        let is_ours = |metadata: &StreamMetadata| metadata.info == INFO || metadata.software_version.starts_with(INFO);
        let is_foreign = matches!(reader.read()?, Some((_, Packet::StreamMetadata(metadata))) if !is_ours(&metadata));
        Ok((is_foreign, reader.source))
    }

    /// How many bytes have been read as whole packets.
    pub fn offset(&self) -> u64 {
        self.source.offset() + self.len as u64
    }

    /// After `read` has given `None`: whether the bytes ended inside a packet.
    pub fn is_cut(&self) -> bool {
        self.source.bytes().len() > self.len
    }
}

/// `at` is where the decoder started, from the start of the packet.
pub(super) fn undecodable<R: Read>(source: &Source<R>, at: usize, error: DecodeError) -> ReadError {
    let kind = if source.offset() == 0 { ReadErrorKind::Foreign } else { ReadErrorKind::Damaged };
    source.error(at + error.offset(), kind(error.to_string()))
}

impl<R> fmt::Debug for PacketReader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PacketReader").field("decoder", &self.decoder).finish_non_exhaustive()
    }
}
