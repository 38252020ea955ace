//! Visiting a span's or an event's values, and encoding those that are wanted.

use std::any::Any;
use std::cell::Cell;
use std::error::Error;
use std::fmt::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use tracing_core::field::{Field, Visit};

use crate::record::{FieldWriter, Fields, TextKind, Value, field};

/// Which fields may be recorded, and how much of each.
#[derive(Clone, Debug)]
pub(crate) struct FieldRules {
    pub(crate) enabled: bool,
    pub(crate) only: Option<Vec<String>>,
    pub(crate) hidden: Vec<String>,
    pub(crate) value_limit: usize,
}

impl FieldRules {
    /// Metadata and metrics are part of an event, as its type is, so only hiding them by name leaves them out.
    pub(super) fn allow(&self, name: &str) -> bool {
        let is_chosen = self.enabled && self.only.as_ref().is_none_or(|only| only.iter().any(|listed| listed == name));
        (is_chosen || [field::META1, field::META2, field::METRIC].contains(&name)) && !self.hides(name)
    }

    pub(super) fn hides(&self, name: &str) -> bool {
        self.hidden.iter().any(|listed| listed == name)
    }
}

/// What to do with the values of one callsite, worked out once.
#[derive(Clone, Debug, Default)]
pub(super) struct Plan {
    /// By field index: its key on the timeline, if it goes there. Empty if none does.
    keys: Box<[Option<u32>]>,
    /// The index of the field whose text is needed, to group a span or to name an event.
    label: Option<usize>,
    limit: usize,
}

impl Plan {
    pub(super) fn new(keys: Vec<Option<u32>>, label: Option<usize>, limit: usize) -> Plan {
        Plan { keys: if keys.iter().any(Option::is_some) { keys.into() } else { Box::default() }, label, limit }
    }

    #[inline(always)]
    pub(super) fn has_fields(&self) -> bool {
        !self.keys.is_empty()
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.has_fields() && self.label.is_none()
    }
}

/// Buffers that a thread uses again and again. They are taken out of their thread-local while in use, so a `Debug`
/// that logs finds none there and makes its own.
#[derive(Default)]
pub(super) struct Scratch {
    bytes: Vec<u8>,
    label: String,
    panic: Option<Box<dyn Any + Send>>,
}

thread_local! {
    static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

impl Scratch {
    #[inline(always)]
    pub(super) fn take() -> Box<Scratch> {
        SCRATCH.try_with(Cell::take).ok().flatten().unwrap_or_default()
    }

    /// An empty buffer for fields.
    pub(super) fn bytes(&mut self) -> &mut Vec<u8> {
        self.bytes.clear();
        &mut self.bytes
    }

    /// The encoded fields for the timeline, and with `wants_label` the text of the plan's label. No value is formatted
    /// twice, and none that is not needed.
    #[inline(always)]
    pub(super) fn encode(
        &mut self,
        plan: &Plan,
        wants_label: bool,
        values: impl Fn(&mut dyn Visit),
    ) -> (&[u8], Option<&str>) {
        self.bytes.clear();
        if plan.has_fields() {
            values(&mut Encoder { scratch: self, keys: &plan.keys, first: 0, limit: plan.limit });
        }
        let len = self.bytes.len();
        let has_label = plan.label.is_some_and(|index| wants_label && self.find_label(plan, index, &values));
        (&self.bytes[..len], has_label.then_some(&self.label))
    }

    #[inline(never)]
    fn find_label(&mut self, plan: &Plan, index: usize, values: &dyn Fn(&mut dyn Visit)) -> bool {
        let (start, key) = match plan.keys.get(index) {
            Some(&Some(key)) => (0, key),
            _ => {
                let start = self.bytes.len();
                values(&mut Encoder { scratch: self, keys: &[Some(0)], first: index, limit: plan.limit });
                (start, 0)
            }
        };
        let mut bytes = &self.bytes[start..];
        let found = std::iter::from_fn(|| Fields::take(&mut bytes)).find(|&(found, ..)| found == key as usize);
        self.label.clear();
        found.is_some_and(|(_, value, cut)| write!(self.label, "{value}{}", if cut { "…" } else { "" }).is_ok())
    }

    #[inline(always)]
    pub(super) fn has_panicked(&self) -> bool {
        self.panic.is_some()
    }

    /// Puts the buffers back. If the formatting of a value panicked, that panic now goes on.
    #[inline(always)]
    pub(super) fn finish(mut self: Box<Self>) {
        let panic = self.panic.take();
        let _ = SCRATCH.try_with(|scratch| scratch.set(Some(self)));
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

struct Encoder<'a> {
    scratch: &'a mut Scratch,
    /// The keys of the fields from index `first` on.
    keys: &'a [Option<u32>],
    first: usize,
    limit: usize,
}

impl Encoder<'_> {
    #[inline(always)]
    fn key(&self, field: &Field) -> Option<u32> {
        *self.keys.get(field.index().wrapping_sub(self.first))?
    }

    #[inline(always)]
    fn put(&mut self, field: &Field, value: Value<'_>) {
        if let Some(key) = self.key(field) {
            FieldWriter::put_within(&mut self.scratch.bytes, key, value, self.limit);
        }
    }

    /// A panic is held back until the record is complete, with the other fields and as much of this one as there is.
    #[inline(always)]
    fn format(&mut self, field: &Field, kind: TextKind, write: impl FnOnce(&mut FieldWriter<'_>) -> fmt::Result) {
        let Some(key) = self.key(field) else { return };
        let mut writer = FieldWriter::new(&mut self.scratch.bytes, key, kind, self.limit);
        let result = match self.scratch.panic {
            // One panic is all that the program would have seen.
            Some(_) => Ok(Err(fmt::Error)),
            None => catch_unwind(AssertUnwindSafe(|| write(&mut writer))),
        };
        // A `Debug` that unwraps its writes panics at the limit. That is our doing, and goes no further.
        let is_ours = writer.is_full();
        writer.finish(!matches!(result, Ok(Ok(()))));
        if let Err(panic) = result
            && !is_ours
        {
            self.scratch.panic = Some(panic);
        }
    }
}

impl Visit for Encoder<'_> {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field, Value::Bool(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, Value::U64(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, Value::I64(value));
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.put(field, Value::U128(value));
    }

    fn record_i128(&mut self, field: &Field, value: i128) {
        self.put(field, Value::I128(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field, Value::F64(value));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field, Value::Str(value));
    }

    fn record_bytes(&mut self, field: &Field, value: &[u8]) {
        self.put(field, Value::Bytes(value));
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        self.format(field, TextKind::Error, |writer| {
            write!(writer, "{error}")?;
            std::iter::successors(error.source(), |&error| error.source()).try_for_each(|source| {
                writer.next_source()?;
                write!(writer, "{source}")
            })
        });
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.format(field, TextKind::Debug, |writer| write!(writer, "{value:?}"));
    }
}
