//! A call's place in a trace that crosses processes.

use super::{CallId, Process, RunId};

/// W3C asks that this much of a `tracestate` be passed on.
const LONGEST_STATE: usize = 512;
const SAMPLED: u8 = 1;
/// The trace id is random. It is passed on but never set here, since older parsers refuse a header that has it.
const RANDOM: u8 = 2;

/// What W3C's `traceparent` and `tracestate` headers say of a span.
///
/// ```
/// use tracing_timeline::TraceContext;
///
/// let header = "00-0123456789abcdef0123456789abcdef-00000000000000a7-01";
/// let context = TraceContext::from_traceparent(header)?.with_tracestate("shop=1");
/// assert_eq!((context.span_id(), context.is_sampled()), (0xa7, true));
/// assert_eq!((context.traceparent().as_str(), context.tracestate()), (header, "shop=1"));
/// # Ok::<(), tracing_timeline::TraceContextError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TraceContext {
    trace_id: u128,
    span_id: u64,
    flags: u8,
    state: String,
}

/// Why there is no [`TraceContext`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TraceContextError {
    /// The text is no `traceparent`.
    #[error("a traceparent is `00-`, then 32, 16 and 2 lower-case hexadecimal digits with `-` between")]
    Malformed,
    /// An id is zero.
    #[error("a trace id or a span id must not be zero")]
    ZeroId,
}

/// Why a span cannot take a [remote parent](crate::Handle::set_parent).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetParentError {
    /// The span is not being recorded.
    #[error("the span is disabled, filtered out or closed, or was made while the recorder was stopped")]
    NotRecorded,
    /// The span's trace id is in use already.
    #[error(
        "a remote parent must be set before the span's first child, before another follows from it, and before its context is taken"
    )]
    TooLate,
}

impl TraceContext {
    /// A context with no `tracestate`.
    ///
    /// # Errors
    ///
    /// [`ZeroId`](TraceContextError::ZeroId) if an id is zero.
    pub fn new(trace_id: u128, span_id: u64, is_sampled: bool) -> Result<TraceContext, TraceContextError> {
        let context = TraceContext { trace_id, span_id, flags: is_sampled.into(), state: String::new() };
        if trace_id == 0 || span_id == 0 { Err(TraceContextError::ZeroId) } else { Ok(context) }
    }

    /// Reads the value of a `traceparent` header. Of a later version, it takes what version 00 has.
    ///
    /// # Errors
    ///
    /// If the text is [malformed](TraceContextError::Malformed) or an id is [zero](TraceContextError::ZeroId). W3C asks
    /// that such a header be ignored, so that the request starts a trace of its own.
    pub fn from_traceparent(header: &str) -> Result<TraceContext, TraceContextError> {
        let mut parts = header.trim_matches([' ', '\t']).split('-');
        let mut number = |digits: usize| {
            let is_hex = |part: &&str| part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            let part = parts.next().filter(|part| part.len() == digits).filter(is_hex);
            part.and_then(|part| u128::from_str_radix(part, 16).ok()).ok_or(TraceContextError::Malformed)
        };
        let (version, trace_id, span_id, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        if version == 0xff || (version == 0 && parts.next().is_some()) {
            return Err(TraceContextError::Malformed);
        }
        Ok(TraceContext::new(trace_id, span_id as u64, false)?.with_flags(flags as u8))
    }

    /// W3C forbids passing on flags that are not known.
    pub(crate) fn with_flags(self, flags: u8) -> TraceContext {
        TraceContext { flags: flags & (SAMPLED | RANDOM), ..self }
    }

    /// Takes the value of a `tracestate` header. It keeps the sound entries that fit 512 bytes, and 32 at most.
    #[must_use]
    pub fn with_tracestate(mut self, header: &str) -> TraceContext {
        let is_sound = |entry: &&str| {
            let is_key =
                |key: &str| key.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9') || b"_-*/@".contains(&c));
            let is_value = |value: &str| value.bytes().all(|c| matches!(c, b' '..=b'~') && c != b'=');
            let parts = entry.split_once('=').filter(|(key, value)| !key.is_empty() && !value.is_empty());
            parts.is_some_and(|(key, value)| is_key(key) && is_value(value))
        };
        self.state.clear();
        for entry in header.split(',').map(|entry| entry.trim_matches([' ', '\t'])).filter(is_sound).take(32) {
            let comma = if self.state.is_empty() { "" } else { "," };
            if self.state.len() + comma.len() + entry.len() <= LONGEST_STATE {
                self.state.extend([comma, entry]);
            }
        }
        self
    }

    /// The value for a `traceparent` header.
    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, self.flags)
    }

    /// The value for a `tracestate` header, which is left out if this is empty.
    pub fn tracestate(&self) -> &str {
        &self.state
    }

    /// The id of the whole trace.
    pub fn trace_id(&self) -> u128 {
        self.trace_id
    }

    /// The id of the span.
    pub fn span_id(&self) -> u64 {
        self.span_id
    }

    /// Whether the trace is being kept.
    pub fn is_sampled(&self) -> bool {
        self.flags & SAMPLED != 0
    }

    /// Whether the service that started the trace says that its id is random.
    pub(crate) fn is_random(&self) -> bool {
        self.flags & RANDOM != 0
    }

    /// The flags of a `traceparent`, which OTLP and OpenTelemetry's crates also use.
    pub(crate) fn flags_of(is_sampled: bool, is_random: bool) -> u8 {
        (u8::from(is_sampled) * SAMPLED) | (u8::from(is_random) * RANDOM)
    }

    /// The context of a call in `run`, whose part of the trace starts at `root`, under `remote` if that has one.
    pub(crate) fn of_call(run: RunId, [call, root]: [CallId; 2], remote: Option<&TraceContext>, by: Sampler) -> Self {
        let trace_id = remote.map_or_else(|| run.trace_id(root), TraceContext::trace_id);
        let flags = Self::flags_of(by.decide(trace_id, remote), remote.is_some_and(TraceContext::is_random));
        let state = remote.map(|remote| remote.state.clone()).unwrap_or_default();
        TraceContext { trace_id, span_id: run.span_id(call), flags, state }
    }

    /// Both headers as one text, for a capture.
    pub(crate) fn to_text(&self) -> String {
        format!("{} {}", self.traceparent(), self.state)
    }

    pub(crate) fn from_text(text: &str) -> Option<TraceContext> {
        let (parent, state) = text.split_once(' ')?;
        Some(TraceContext::from_traceparent(parent).ok()?.with_tracestate(state))
    }
}

/// The first decision on whether a trace is kept, made from its id and its remote parent alone.
///
/// It is an option of the OTLP export, and sets the flag that other services are given.
///
/// ```
/// use tracing_timeline::otlp::Sampler;
///
/// // What OpenTelemetry calls `parentbased_traceidratio`, `always_off` and `parentbased_always_on`.
/// let a_tenth = Sampler::ratio(0.1).with_parent_based(true);
/// let none = Sampler::ratio(0.0);
/// assert_eq!(Sampler::default(), Sampler::ratio(1.0).with_parent_based(true));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    ratio: f64,
    follows_parent: bool,
}

/// Follows the remote parent, and keeps every trace that starts here.
impl Default for Sampler {
    fn default() -> Sampler {
        Sampler::ratio(1.0).with_parent_based(true)
    }
}

impl Sampler {
    /// Keeps this share of the traces, from 0 to 1, whatever a remote parent says.
    ///
    /// More than 1 counts as 1. Less than 0, or NaN, counts as 0.
    pub const fn ratio(ratio: f64) -> Sampler {
        Sampler { ratio, follows_parent: false }
    }

    /// Whether a remote parent's flag decides, where there is one.
    #[must_use]
    pub const fn with_parent_based(self, follows_parent: bool) -> Sampler {
        Sampler { follows_parent, ..self }
    }

    /// Whether the trace is kept. For one ratio, it agrees with OpenTelemetry's Rust SDK.
    pub(crate) fn decide(self, trace_id: u128, remote: Option<&TraceContext>) -> bool {
        match remote {
            Some(remote) if self.follows_parent => remote.is_sampled(),
            _ => (trace_id as u64 >> 1) < (self.ratio * (1u64 << 63) as f64) as u64,
        }
    }
}

/// SplitMix64's last step. No two numbers give the same result, and only zero gives zero.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl RunId {
    fn trace_id(self, root: CallId) -> u128 {
        let [high, low] = [self.0 >> 64, self.0].map(|half| mix(half as u64 ^ mix(root.0)));
        (u128::from(high) << 64 | u128::from(low)).max(1)
    }

    fn span_id(self, call: CallId) -> u64 {
        // No call's id has the top bit, so the result is never zero.
        mix((mix(self.0 as u64) | 1 << 63) ^ call.0)
    }
}

impl Process {
    /// The id of the trace that starts at the call `root`, if that has no remote parent.
    ///
    /// Trace and span ids follow from the run's random id, so they cost nothing to record and every capture has them.
    pub fn trace_id(&self, root: CallId) -> u128 {
        self.run.trace_id(root)
    }

    /// The span id of a call. No two calls of a run share one.
    pub fn span_id(&self, call: CallId) -> u64 {
        self.run.span_id(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0123456789abcdef0123456789abcdef-00000000000000a7";

    #[test]
    fn only_sound_traceparents_are_read() {
        let read = |text: String| TraceContext::from_traceparent(&text).map(|context| context.traceparent());
        assert_eq!(read(format!(" 00-{IDS}-00\t")), Ok(format!("00-{IDS}-00")));
        assert_eq!(read(format!("cc-{IDS}-ff-more")), Ok(format!("00-{IDS}-03")));
        assert_eq!(read(format!("00-{:032}-{:016}-01", 0, 1)), Err(TraceContextError::ZeroId));
        let upper = IDS.to_uppercase();
        for text in [format!("00-{IDS}-01-"), format!("ff-{IDS}-01"), format!("00-{upper}-01"), format!("00-{IDS}-+1")]
        {
            assert_eq!(read(text), Err(TraceContextError::Malformed));
        }
    }

    #[test]
    fn a_tracestate_cannot_break_a_header_or_grow() {
        let state = |text: &str| TraceContext::new(1, 1, true).unwrap().with_tracestate(text).state;
        assert_eq!(state(" a=1 ,, B=2,c=x\r\ny,d,t@e=a b"), "a=1,t@e=a b");
        assert_eq!(state(&format!("a={},b=2", "x".repeat(600))), "b=2");
        assert_eq!(state(&"a=1,".repeat(50)).split(',').count(), 32);
    }

    #[test]
    fn a_ratio_keeps_its_share_of_derived_ids() {
        let kept = |ratio| {
            (1..=100_000).filter(|&call| Sampler::ratio(ratio).decide(RunId(7).trace_id(CallId(call)), None)).count()
        };
        assert_eq!([0.0, 1.0, 2.0, -1.0, f64::NAN].map(kept), [0, 100_000, 100_000, 0, 0]);
        assert!(kept(0.25).abs_diff(25_000) < 500);
    }

    #[test]
    fn the_derived_ids_are_part_of_the_capture_formats() {
        let run = RunId(0x0123_4567_89ab_cdef_0011_2233_4455_6677);
        assert_eq!(
            (run.trace_id(CallId(1)), run.span_id(CallId(1))),
            (0xbb87_09d4_7de6_f656_e421_7d02_ec73_2506, 0xdae7_f885_86fc_e41e)
        );
    }
}
