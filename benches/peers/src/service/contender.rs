//! The ways in which the service is instrumented.

/// The name of our capture in a server's folder.
pub const CAPTURE: &str = "capture.timelinez";

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    /// No subscriber, so the spans are disabled.
    NoLayer,
    /// Our layer with its defaults and a compact file.
    Timeline,
    /// Our layer with every measurement and output that a service may leave on.
    Everything,
    OpenTelemetry,
    Dial9,
}

impl Contender {
    const ALL: [Contender; 5] = [Self::NoLayer, Self::Timeline, Self::Everything, Self::OpenTelemetry, Self::Dial9];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoLayer => "none",
            Self::Timeline => "timeline",
            Self::Everything => "timeline-everything",
            Self::OpenTelemetry => "opentelemetry",
            Self::Dial9 => "dial9",
        }
    }

    /// Returns the contender of this name, and panics if there is none.
    pub fn named(name: &str) -> Contender {
        let known = Self::ALL.into_iter().find(|contender| contender.name() == name);
        known.unwrap_or_else(|| panic!("unknown contender `{name}`: choose from {:?}", Self::ALL.map(Self::name)))
    }
}
