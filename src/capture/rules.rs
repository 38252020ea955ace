//! The rules that a stream must keep, so that its capture can be read again.
//!
//! The recorder and the readers always keep them. They are checked because users can build records too.

use std::io;

use super::MAX_DECLARATIONS;
use crate::record::{CounterId, EventId, Extension, Number, Record, SectionId, Statistics};

/// The most bytes of extensions that may come before the process. A writer holds them in memory until then.
const MAX_EARLY_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    BeforeProcess,
    Running,
    Finished,
}

/// Follows what a stream has declared, and refuses a record that a reader would take for damage.
#[derive(Default)]
pub(super) struct Rules {
    stage: Stage,
    /// How many of each kind are declared.
    sections: u32,
    events: u32,
    counters: u32,
    early_bytes: usize,
}

impl Rules {
    /// Returns `true` for a frequent record that keeps the rules. Any other must go through [`check`](Rules::check).
    #[inline]
    pub(super) fn allows_quickly(&self, record: &Record<'_>) -> bool {
        let is_declared = match *record {
            Record::Begin { section, .. } => self.has_section(section),
            Record::End { section, .. } => section.is_none(),
            Record::Add { event, .. } => event.is_none_or(|event| self.has_event(event)),
            Record::Enter { .. } | Record::Exit { .. } => true,
            _ => false,
        };
        is_declared && self.stage == Stage::Running
    }

    /// Takes the next record. Returns an error of the kind `InvalidInput`, and changes nothing, if it breaks a rule.
    pub(super) fn check(&mut self, record: &Record<'_>) -> io::Result<()> {
        let result = match self.stage {
            Stage::BeforeProcess => self.check_first(record),
            Stage::Running => self.check_running(record),
            Stage::Finished => Err("a record follows the end mark"),
        };
        result.map_err(|rule| io::Error::new(io::ErrorKind::InvalidInput, format!("cannot write the record: {rule}")))
    }

    fn check_first(&mut self, record: &Record<'_>) -> Result<(), &'static str> {
        match record {
            Record::Process(_) => self.stage = Stage::Running,
            Record::Extension(Extension::Unknown(text)) => {
                // One more, so that empty texts count too.
                let early_bytes = self.early_bytes + text.len() + 1;
                require(early_bytes <= MAX_EARLY_BYTES, "more than 64 KiB of extensions come before the process")?;
                self.early_bytes = early_bytes;
            }
            _ => return Err("a stream must start with `Record::Process`"),
        }
        Ok(())
    }

    fn check_running(&mut self, record: &Record<'_>) -> Result<(), &'static str> {
        require(!has_repeated_id(record), "it has two values for the same id")?;
        match *record {
            Record::Process(_) => Err("a capture holds one run, and its process is declared already"),
            Record::Section(section) => {
                let has_base = match section.group {
                    Some(_) => self.has_section(section.base),
                    None => section.base == section.id,
                };
                require(has_base, "a group's base must be declared before it, and any other section is its own base")?;
                declare(&mut self.sections, section.id.0)
            }
            Record::EventSite(site) => declare(&mut self.events, site.id.0),
            Record::Counter(counter) => {
                require(counter.has_valid_multiplier(), "a counter's multiplier must be finite and not zero")?;
                declare(&mut self.counters, counter.id.0)
            }
            Record::Begin { section, .. } | Record::End { section: Some(section), .. } => {
                require(self.has_section(section), "its section has not been declared")
            }
            Record::Add { event: Some(event), .. } => {
                require(self.has_event(event), "an event's callsite has not been declared")
            }
            Record::Samples { values, .. } => {
                values.iter().try_for_each(|&(counter, value)| self.check_value(counter, value))
            }
            Record::Statistics(statistics) => self.check_statistics(statistics),
            Record::Finish { .. } => {
                self.stage = Stage::Finished;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_statistics(&self, statistics: &Statistics) -> Result<(), &'static str> {
        let Statistics { sections, events, counters, .. } = statistics;
        let has_sections = sections.iter().all(|&(section, _)| self.has_section(section));
        let has_events = events.iter().all(|&(event, _)| self.has_event(event));
        require(has_sections && has_events, "the statistics name a section or an event that has not been declared")?;
        counters.iter().try_for_each(|(counter, reading)| self.check_value(*counter, reading.value))
    }

    fn check_value(&self, counter: CounterId, value: Number) -> Result<(), &'static str> {
        require(counter.0 < self.counters, "a counter has not been declared")?;
        require(value.is_finite(), "a counter's value must be finite")
    }

    #[inline]
    fn has_section(&self, section: SectionId) -> bool {
        section.0 < self.sections
    }

    #[inline]
    fn has_event(&self, event: EventId) -> bool {
        event.0 < self.events
    }
}

/// Counts the declaration of `id`, which must be the next of its kind.
fn declare(count: &mut u32, id: u32) -> Result<(), &'static str> {
    require(id == *count, "sections, event sites and counters must each be declared in order of their ids, from 0")?;
    require((id as usize) < MAX_DECLARATIONS, "a capture can declare at most 1,048,576 of each kind")?;
    *count += 1;
    Ok(())
}

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

/// Returns `true` if `record` has two values for the same section, event or counter.
#[inline]
pub(super) fn has_repeated_id(record: &Record<'_>) -> bool {
    match record {
        Record::Samples { values, .. } => has_repeat(values, |counter| counter.0),
        Record::Statistics(all) => {
            has_repeat(&all.sections, |section| section.0)
                || has_repeat(&all.events, |event| event.0)
                || has_repeat(&all.counters, |counter| counter.0)
        }
        _ => false,
    }
}

/// The ids are sorted as plain numbers, so that the sort is compiled once for all kinds.
#[inline(never)]
fn has_repeat<I, V>(list: &[(I, V)], number_of: impl Fn(&I) -> u32) -> bool {
    let mut ids: Vec<u32> = list.iter().map(|(id, _)| number_of(id)).collect();
    ids.sort_unstable();
    !ids.is_sorted_by(|a, b| a < b)
}
