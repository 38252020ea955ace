//! What the metric of a telemetry event means.

use std::fmt;

const SOURCES: [&str; 8] =
    ["unknown", "interpreter", "custom delegate", "GPU", "NNAPI", "Hexagon", "XNNPACK", "Core ML"];

/// A result, and who gave it. As a metric, it has its source in the high 32 bits and its code in the low ones.
///
/// ```
/// use tracing_timeline::profiler::Status;
///
/// let status = Status { source: 3, code: 7 };
/// assert_eq!((status.to_string().as_str(), u64::from(status)), ("GPU 7", 0x3_0000_0007));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Status {
    /// 0 unknown, 1 interpreter, 2 custom delegate, 3 GPU, 4 NNAPI, 5 Hexagon, 6 XNNPACK, 7 Core ML.
    pub source: u32,
    /// What the source means by it. Zero is success.
    pub code: u32,
}

impl From<u64> for Status {
    fn from(metric: u64) -> Status {
        Status { source: (metric >> 32) as u32, code: metric as u32 }
    }
}

impl From<Status> for u64 {
    fn from(status: Status) -> u64 {
        u64::from(status.source) << 32 | u64::from(status.code)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match SOURCES.get(self.source as usize) {
            Some(source) => write!(f, "{source} {}", self.code),
            None => write!(f, "source {}: {}", self.source, self.code),
        }
    }
}
