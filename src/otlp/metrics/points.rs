//! Writing data points, in either temporality.

use foldhash::HashMap;

use super::exemplars::Exemplar;
use super::histogram::Exponential;
use crate::otlp::Temporality;
use crate::otlp::attributes::label;
use crate::otlp::request::{ITEM, Request};
use crate::otlp::wire::{Opened, Put, take_attribute};
use crate::record::{Number, varint};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    /// A sum that only grows.
    Total,
    /// A sum that can fall.
    Level,
    Gauge,
    Histogram,
}

#[derive(Clone, Copy)]
pub(super) struct Metric<'a> {
    pub(super) name: &'a str,
    pub(super) unit: &'a str,
    pub(super) description: &'a str,
    pub(super) shape: Shape,
}

impl Metric<'_> {
    /// Counters of one name can differ in all of it.
    fn heading(self) -> Heading {
        ([self.name, self.unit, self.description].map(str::to_owned), self.shape)
    }

    fn has_heading(self, (texts, shape): &Heading) -> bool {
        *texts == [self.name, self.unit, self.description] && *shape == self.shape
    }
}

/// From an exact number to the metric's unit, with one rounding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Over(f64),
    Times(f64),
}

impl Default for Scale {
    fn default() -> Scale {
        Scale::Times(1.0)
    }
}

impl Scale {
    pub(super) const NANOS_TO_SECONDS: Scale = Scale::Over(1e9);

    pub(super) fn apply(self, value: Number) -> f64 {
        match self {
            Scale::Over(divisor) => value.as_f64() / divisor,
            Scale::Times(multiplier) => value.as_f64() * multiplier,
        }
    }
}

/// A metric's name, unit and description, and its shape.
type Heading = ([String; 3], Shape);

/// A metric's name, and a row of attributes.
type Series = (String, Vec<u8>);

pub(super) struct Points {
    pub(super) request: Request,
    temporality: Temporality,
    /// In Unix time: the start of the run, the export before, and this one.
    start: u64,
    before: u64,
    now: u64,
    /// The metric that points are being added to, with its message and its data's.
    current: Option<(Heading, [Opened; 2])>,
    /// What has been exported so far.
    totals: HashMap<Series, Number>,
    histograms: HashMap<Series, Exponential>,
}

impl Points {
    pub(super) fn new(request: Request, temporality: Temporality, start: u64) -> Points {
        let (totals, histograms) = Default::default();
        Points { request, temporality, start, before: start, now: start, current: None, totals, histograms }
    }

    /// Backends refuse two points of a series at one time, so time moves on even if the clock has not.
    pub(super) fn start(&mut self, time: u64) {
        (self.before, self.now) = (self.now, time.max(self.now.saturating_add(1)));
    }

    fn is_delta(&self, metric: Metric<'_>) -> bool {
        self.temporality == Temporality::Delta && matches!(metric.shape, Shape::Total | Shape::Histogram)
    }

    /// The point is whole if `value` is, and `scale` leaves it as it is.
    pub(super) fn number(
        &mut self,
        metric: Metric<'_>,
        attributes: &[u8],
        (mut value, scale): (Number, Scale),
        exemplar: Option<Exemplar>,
    ) {
        let is_delta = self.is_delta(metric);
        if metric.shape == Shape::Total {
            let exported = self.totals.entry((metric.name.to_owned(), attributes.to_vec())).or_default();
            // An open call's thread time can still move to another group, but a fall would be read as a restart.
            let (before, has_grown) = (*exported, exported.is_below(value));
            *exported = if value.is_below(before) { before } else { value };
            value = if is_delta { exported.minus(before) } else { *exported };
            if is_delta && !has_grown {
                return;
            }
        }
        self.point(metric, 7, attributes, |point| {
            match value {
                Number::Int(whole) if scale == Scale::Times(1.0) && i64::try_from(whole).is_ok() => {
                    point.fixed64(6, whole as u64)
                }
                _ => point.double(4, scale.apply(value)),
            }
            exemplar.iter().for_each(|exemplar| exemplar.put(5, 1.0, point));
        });
    }

    pub(super) fn histogram(
        &mut self,
        metric: Metric<'_>,
        attributes: &[u8],
        all: Exponential,
        exemplars: &[Exemplar],
    ) {
        if all.count() == 0 {
            return;
        }
        let samples = if self.is_delta(metric) {
            let exported = self.histograms.entry((metric.name.to_owned(), attributes.to_vec())).or_default();
            let new = all.since(exported);
            *exported = all;
            new
        } else {
            all
        };
        if samples.count() > 0 {
            self.point(metric, 1, attributes, |point| {
                samples.put(point);
                exemplars.iter().for_each(|exemplar| exemplar.put(11, exemplar.wall as f64 / 1e9, point));
            });
        }
    }

    /// The two kinds of point have their attributes in different fields.
    fn point(&mut self, metric: Metric<'_>, field: u64, mut attributes: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        if self.current.as_ref().is_none_or(|(heading, _)| !metric.has_heading(heading)) {
            self.open(metric);
        }
        let since = if self.is_delta(metric) { self.before } else { self.start };
        self.request.body.message(1, |point| {
            while let Some((_, mut attribute)) = take_attribute(&mut attributes) {
                varint::take(&mut attribute);
                point.bytes(field, varint::take_bytes(&mut attribute).unwrap_or_default());
            }
            point.fixed64(2, since);
            point.fixed64(3, self.now);
            write(point);
        });
        self.request.items += 1;
        if self.request.is_full() {
            self.send();
        }
    }

    fn open(&mut self, metric: Metric<'_>) {
        self.close();
        let (temporality, body) = (if self.is_delta(metric) { 1 } else { 2 }, &mut self.request.body);
        let whole = body.open(ITEM);
        (1..)
            .zip([metric.name, metric.description, metric.unit])
            .for_each(|(field, text)| body.text(field, label(text)));
        let data = body.open(match metric.shape {
            Shape::Gauge => 5,
            Shape::Total | Shape::Level => 7,
            Shape::Histogram => 10,
        });
        if metric.shape != Shape::Gauge {
            body.number(2, temporality);
        }
        if metric.shape == Shape::Total {
            body.number(3, 1);
        }
        self.current = Some((metric.heading(), [whole, data]));
    }

    fn close(&mut self) {
        self.current.take().into_iter().flat_map(|(_, opened)| opened).for_each(|each| self.request.body.close(each));
    }

    pub(super) fn send(&mut self) {
        self.close();
        self.request.send();
    }
}
