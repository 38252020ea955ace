//! Wall times and counters, in equal slices of the run.

use std::collections::BTreeMap;

use crate::analysis::{Stream, add_sample};
use crate::record::{Distribution, Record, SectionId};
use crate::stream::CallMap;

pub(super) const SLICES: usize = 120;
/// What a slice of a section or of a counter takes, in a collection that may be half empty.
const WALL: usize = 2 * size_of::<(usize, Distribution)>();
const SAMPLE: usize = 2 * size_of::<(usize, [f64; 3])>();

pub(super) struct OverTime {
    start: u64,
    slice: u64,
    calls: CallMap<(SectionId, u64)>,
    /// By section: the wall times of the calls that began in each slice.
    pub(super) walls: Vec<Walls>,
    /// By counter: its lowest, highest and last value in each slice that has a sample, before the multiplier.
    pub(super) counters: Vec<BTreeMap<usize, [f64; 3]>>,
    /// The memory of both.
    grown: usize,
}

/// In the order of the slices.
pub(super) type Walls = Vec<(usize, Distribution)>;

impl OverTime {
    /// For another pass over this stream.
    pub(super) fn new(stream: &Stream) -> OverTime {
        OverTime {
            start: stream.start(),
            slice: stream.latest.saturating_sub(stream.start()).div_ceil(SLICES as u64).max(1),
            calls: CallMap::default(),
            walls: vec![Vec::new(); stream.catalog.sections.len()],
            counters: vec![BTreeMap::new(); stream.catalog.counters.len()],
            grown: 0,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.calls.bytes() + self.grown
    }

    fn slice_of(&self, time: u64) -> usize {
        (time.saturating_sub(self.start) / self.slice).min(SLICES as u64 - 1) as usize
    }

    #[inline]
    pub(super) fn add(&mut self, record: &Record<'_>) {
        match *record {
            Record::Begin { call, section, time, .. } => _ = self.calls.insert(call, (section, time.0)),
            Record::End { call, time, section, .. } => {
                let Some((first, begin)) = self.calls.remove(call) else { return };
                let slice = self.slice_of(begin);
                let Some(walls) = self.walls.get_mut(section.unwrap_or(first).0 as usize) else { return };
                let mut index = walls.iter().rposition(|&(known, _)| known <= slice).unwrap_or(0);
                if walls.get(index).is_none_or(|&(known, _)| known != slice) {
                    index = walls.partition_point(|&(known, _)| known < slice);
                    walls.insert(index, (slice, Distribution::default()));
                    self.grown += WALL;
                }
                self.grown += add_sample(&mut walls[index].1, time.0.saturating_sub(begin), 0.0);
            }
            Record::Samples { time, values } => {
                let slice = self.slice_of(time.0);
                for (id, value) in values.iter().map(|&(id, value)| (id, value.as_f64())) {
                    if let Some(slices) = self.counters.get_mut(id.0 as usize) {
                        let known = slices.entry(slice).or_insert_with(|| {
                            self.grown += SAMPLE;
                            [value; 3]
                        });
                        *known = [known[0].min(value), known[1].max(value), value];
                    }
                }
            }
            _ => {}
        }
    }
}
