//! The records of a counter directory.

/// A piece of hardware that counters can belong to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// Unique among the devices, and not 0.
    pub uid: u16,
    /// The number of its cores.
    pub cores: u16,
    /// Printable ASCII, not empty, unique among the devices.
    pub name: String,
}

/// A group of counters of which only some can be active at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterSet {
    /// Unique among the counter sets, and not 0.
    pub uid: u16,
    /// How many of its counters can be active at once.
    pub count: u16,
    /// ASCII letters, digits and `_`, not empty, unique among the counter sets.
    pub name: String,
}

/// Counters that are shown together.
#[derive(Clone, Debug, PartialEq)]
pub struct Category {
    /// ASCII letters, digits and `_`, not empty, unique among the categories.
    pub name: String,
    /// At least one.
    pub counters: Vec<Counter>,
}

/// What a counter's value is relative to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CounterClass {
    /// The amount since the previous sample. The client computes it.
    #[default]
    Delta = 0,
    /// The level at the moment of the sample.
    Absolute = 1,
}

/// What a counter is taken to do between two samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// It changes evenly.
    #[default]
    Linear = 0,
    /// It changes at the sample.
    Step = 1,
}

/// A number that the client can sample.
///
/// ```
/// use tracing_timeline::packet::Counter;
///
/// // One record for the four cores of device 1, which report under uids 10 to 13.
/// let cycles = Counter { max_uid: 13, device: 1, ..Counter::new(10, "cycles", "Cycles, per core") };
/// assert_eq!((cycles.uid..=cycles.max_uid).count(), 4);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    /// The first uid that the counter owns. No two counters of a directory share one. 0 is a valid uid.
    pub uid: u16,
    /// The last uid that it owns: `uid` for an ordinary counter, `uid + cores - 1` for a per-core one.
    pub max_uid: u16,
    /// The uid of its [`Device`], or 0 for none.
    pub device: u16,
    /// The uid of its [`CounterSet`], or 0 for none.
    pub counter_set: u16,
    /// What its values are relative to.
    pub class: CounterClass,
    /// What it does between samples.
    pub interpolation: Interpolation,
    /// What a raw value is multiplied by for display. Finite and not zero.
    pub multiplier: f64,
    /// Printable ASCII, not empty, unique within its category.
    pub name: String,
    /// Printable ASCII, not empty.
    pub description: String,
    /// ASCII letters, digits and `_`, not empty.
    pub units: Option<String>,
}

impl Counter {
    /// An ordinary delta counter: linear, with multiplier 1 and no device, counter set or units.
    pub fn new(uid: u16, name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            uid,
            max_uid: uid,
            device: 0,
            counter_set: 0,
            class: CounterClass::Delta,
            interpolation: Interpolation::Linear,
            multiplier: 1.0,
            name: name.into(),
            description: description.into(),
            units: None,
        }
    }
}
