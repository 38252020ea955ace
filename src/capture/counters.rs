//! Counters as text, which both formats store.
//!
//! A reading is `id value`. That of a histogram goes on with `sum min max` and pairs of `bucket count`.

use std::fmt::Write;

use crate::record::{Counter, CounterId, CounterKind, CounterOrigin, CounterOwner, CounterReading, Histogram, Number};

/// Its parts on one line each, as `key value`, where a value has its backslashes and line ends escaped.
pub(super) fn write_counter(counter: &Counter) -> String {
    let Counter {
        id,
        name,
        category,
        description,
        unit,
        kind,
        multiplier,
        is_step,
        device,
        counter_set: set,
        core,
        origin,
    } = counter;
    let group = |group: &CounterOwner| format!("{} {}", group.size, group.name);
    let parts = [
        ("id", Some(id.to_string())),
        ("name", Some(name.clone())),
        ("category", Some(category.clone())),
        ("description", Some(description.clone())),
        ("unit", unit.clone()),
        ("kind", Some(kind.as_str().to_owned())),
        ("multiplier", Some(format!("{multiplier:?}"))),
        ("step", is_step.then(String::new)),
        ("device", device.as_ref().map(group)),
        ("set", set.as_ref().map(group)),
        ("core", core.map(|core| core.to_string())),
        ("built_in", (*origin == CounterOrigin::BuiltIn).then(String::new)),
        ("section", (*origin == CounterOrigin::Section).then(String::new)),
    ];
    let line = |(key, value): (&str, Option<String>)| {
        Some(format!("{key} {}\n", value?.replace('\\', r"\b").replace('\n', r"\n")))
    };
    parts.into_iter().filter_map(line).collect()
}

pub(super) fn texts(counter: &Counter) -> impl Iterator<Item = &String> {
    let groups = counter.device.iter().chain(&counter.counter_set).map(|group| &group.name);
    [&counter.name, &counter.category, &counter.description].into_iter().chain(&counter.unit).chain(groups)
}

pub(super) fn read_counter(text: &str) -> Option<Counter> {
    let get = |key: &str| {
        let value = text.split('\n').find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?;
        Some(value.replace(r"\n", "\n").replace(r"\b", "\\"))
    };
    fn optional<T>(text: Option<String>, read: impl Fn(&str) -> Option<T>) -> Option<Option<T>> {
        text.map_or(Some(None), |text| read(&text).map(Some))
    }
    let group = |text: &str| {
        let (size, name) = text.split_once(' ')?;
        Some(CounterOwner { name: name.to_owned(), size: size.parse().ok()? })
    };
    let origin = get("section").map(|_| CounterOrigin::Section).or(get("built_in").map(|_| CounterOrigin::BuiltIn));
    Some(Counter {
        id: CounterId(get("id")?.parse().ok()?),
        name: get("name")?,
        category: get("category")?,
        description: get("description")?,
        unit: get("unit"),
        kind: CounterKind::ALL.into_iter().find(|kind| get("kind").as_deref() == Some(kind.as_str()))?,
        multiplier: get("multiplier")?.parse().ok().filter(|&by: &f64| by.is_finite() && by != 0.0)?,
        is_step: get("step").is_some(),
        device: optional(get("device"), group)?,
        counter_set: optional(get("set"), group)?,
        core: optional(get("core"), |core| core.parse().ok())?,
        origin: origin.unwrap_or(CounterOrigin::Program),
    })
}

pub(super) fn write_reading(id: CounterId, reading: &CounterReading) -> String {
    let mut text = format!("{id} {}", reading.value);
    if let Some(Histogram { count: _, sum, min, max, buckets }) = &reading.histogram {
        let _infallible = write!(text, " {sum} {min} {max}");
        let _infallible = buckets.iter().try_for_each(|(bucket, count)| write!(text, " {bucket} {count}"));
    }
    text
}

pub(super) fn read_reading(text: &str) -> Option<(CounterId, CounterReading)> {
    let mut words = text.split(' ');
    let (id, value) = (CounterId(words.next()?.parse().ok()?), Number::parse(words.next()?)?);
    let Some(sum) = words.next() else { return Some((id, value.into())) };
    let extent = [Number::parse(sum)?, Number::parse(words.next()?)?, Number::parse(words.next()?)?];
    let buckets = std::iter::from_fn(|| {
        let bucket = words.next()?;
        Some(bucket.parse().ok().zip(words.next().and_then(|count| count.parse().ok())))
    });
    let histogram = Histogram::from_parts(extent, buckets.take(1 << 15).collect::<Option<_>>()?)?;
    Some((id, CounterReading { value, histogram: Some(histogram) }))
}

/// The most memory that a byte of samples' text becomes.
pub(super) const SAMPLES_GROWTH: usize = 2 * size_of::<(CounterId, Number)>() / "0 0 ".len();

/// Pairs of `id value`.
pub(super) fn write_samples(values: &[(CounterId, Number)]) -> String {
    values.iter().fold(String::new(), |mut text, (id, value)| {
        let _infallible = write!(text, "{}{id} {value}", if text.is_empty() { "" } else { " " });
        text
    })
}

pub(super) fn read_samples(text: &str) -> Option<Vec<(CounterId, Number)>> {
    let mut words = text.split_ascii_whitespace();
    let pairs = std::iter::from_fn(|| {
        let id = words.next()?.parse().ok().map(CounterId);
        Some(id.zip(words.next().and_then(Number::parse)))
    });
    pairs.take(super::MOST_DECLARATIONS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_in_a_counter_reads_back() {
        for text in ["", " ", "a\nstep \n", r"\n\b\\n", "größe\r\0", "\\\n"] {
            let group = Some(CounterOwner { name: text.into(), size: 3 });
            let counter = Counter {
                category: text.into(),
                description: text.into(),
                unit: Some(text.into()),
                device: group.clone(),
                counter_set: group,
                ..Counter::new(CounterId(7), text, CounterKind::Gauge)
            };
            assert_eq!(read_counter(&write_counter(&counter)), Some(counter));
        }
    }
}
