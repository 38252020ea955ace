//! Any text, key or typed value as an ASCII label, and back.

use std::fmt::Write;

use crate::record::{FieldWriter, TextKind, Value};

/// Ends a value that was cut.
const CUT: &str = r"\...";
/// Comes between an error's message and its source's.
const SOURCE: &str = r"\|";
const TYPES: [&str; 10] = ["bool", "u64", "i64", "u128", "i128", "f64", "str", "debug", "bytes", "error"];
/// Comes before the name of a field that would otherwise look like a key of Arm's or of ours.
const FIELD: &str = "field.";

/// Printable ASCII stays. A backslash is doubled, and any other character becomes `\u{…}`.
pub(super) fn escape(out: &mut String, text: &str) {
    let is_plain = |c: char| matches!(c, ' '..='~') && c != '\\';
    // As labels, two such texts would have the GUIDs of Arm's event classes.
    let is_arms = text.starts_with("ARMNN_PROFILING_");
    if !is_arms && text.bytes().all(|byte| is_plain(byte.into())) {
        return out.push_str(text);
    }
    for (at, c) in text.char_indices() {
        match c {
            '\\' => out.push_str(r"\\"),
            _ if is_plain(c) && !(is_arms && at == 0) => out.push(c),
            _ => out.extend(c.escape_unicode()),
        }
    }
}

enum Piece<'a> {
    Text(&'a str),
    NextSource,
    Cut,
}

/// `None` if an escape is malformed, or `take` refuses a piece.
fn pieces(mut label: &str, mut take: impl FnMut(Piece<'_>) -> Option<()>) -> Option<()> {
    while let Some(at) = label.find('\\') {
        take(Piece::Text(&label[..at]))?;
        let escape = &label[at..];
        label = if let Some(rest) = escape.strip_prefix(r"\\") {
            take(Piece::Text("\\")).and(Some(rest))?
        } else if let Some(rest) = escape.strip_prefix(SOURCE) {
            take(Piece::NextSource).and(Some(rest))?
        } else if escape == CUT {
            take(Piece::Cut).and(Some(""))?
        } else {
            let (hex, rest) = escape.strip_prefix(r"\u{")?.split_once('}')?;
            let c = char::from_u32(u32::from_str_radix(hex, 16).ok()?)?;
            take(Piece::Text(c.encode_utf8(&mut [0; 4]))).and(Some(rest))?
        };
    }
    take(Piece::Text(label))
}

pub(super) fn unescape(label: &str) -> Option<String> {
    let mut out = String::new();
    pieces(label, |piece| if let Piece::Text(text) = piece { out.write_str(text).ok() } else { None })?;
    Some(out)
}

pub(super) fn write_key(out: &mut String, name: &str) {
    if matches!(name, "name" | "type" | "index" | "backendId" | "processId")
        || name.starts_with("timeline.")
        || name.starts_with(FIELD)
    {
        out.push_str(FIELD);
    }
    escape(out, name);
}

pub(super) fn read_key(label: &str) -> Option<String> {
    unescape(label.strip_prefix(FIELD).unwrap_or(label))
}

fn split_type(label: &str) -> Option<(&str, &str)> {
    let colon = label.bytes().take(6).position(|byte| byte == b':')?;
    TYPES.contains(&&label[..colon]).then(|| (&label[..colon], &label[colon + 1..]))
}

/// `type:value`. A string goes without its type, unless it starts like one.
pub(super) fn write_value(out: &mut String, value: Value<'_>, cut: bool) {
    let mut number = |kind: &str, digits: &str| out.extend([kind, ":", digits]);
    let digits = &mut itoa::Buffer::new();
    match value {
        Value::U64(value) => number("u64", digits.format(value)),
        Value::I64(value) => number("i64", digits.format(value)),
        Value::U128(value) => number("u128", digits.format(value)),
        Value::I128(value) => number("i128", digits.format(value)),
        Value::Bool(value) => number("bool", if value { "true" } else { "false" }),
        Value::F64(_) => drop(write!(out, "f64:{value}")),
        Value::Bytes(_) => drop(write!(out, "bytes:{value}")),
        Value::Str(text) => {
            out.push_str(if split_type(text).is_some() { "str:" } else { "" });
            escape(out, text);
        }
        Value::Debug(text) => {
            out.push_str("debug:");
            escape(out, text);
        }
        Value::Error(chain) => {
            for (index, text) in chain.messages().enumerate() {
                out.push_str(if index == 0 { "error:" } else { SOURCE });
                escape(out, text);
            }
        }
    }
    if cut {
        out.push_str(CUT);
    }
}

/// Appends the field that a label stands for. `None` if it stands for none.
pub(super) fn read_value(out: &mut Vec<u8>, key: u32, label: &str) -> Option<()> {
    let (kind, text) = split_type(label).unwrap_or(("str", label));
    let value = match kind {
        "bool" => Value::Bool(text.parse().ok()?),
        "u64" => Value::U64(text.parse().ok()?),
        "i64" => Value::I64(text.parse().ok()?),
        "u128" => Value::U128(text.parse().ok()?),
        "i128" => Value::I128(text.parse().ok()?),
        "f64" => Value::F64(text.parse().ok()?),
        "bytes" => {
            let hex = text.strip_suffix(CUT).unwrap_or(text);
            let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
            let bytes = (0..hex.len()).step_by(2).map(byte).collect::<Option<Vec<u8>>>()?;
            FieldWriter::put(out, key, Value::Bytes(&bytes), hex.len() < text.len());
            return Some(());
        }
        "str" => return read_text(out, key, TextKind::Str, text),
        "debug" => return read_text(out, key, TextKind::Debug, text),
        _ => return read_text(out, key, TextKind::Error, text),
    };
    FieldWriter::put(out, key, value, false);
    Some(())
}

fn read_text(out: &mut Vec<u8>, key: u32, kind: TextKind, label: &str) -> Option<()> {
    let (mut writer, mut cut) = (FieldWriter::new(out, key, kind, usize::MAX), false);
    pieces(label, |piece| match piece {
        Piece::Text(text) => writer.write_str(text).ok(),
        Piece::NextSource => writer.next_source().ok().filter(|()| kind == TextKind::Error),
        Piece::Cut => {
            cut = true;
            Some(())
        }
    })?;
    writer.finish(cut);
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::record::Fields;

    #[test]
    fn labels_stay_readable() {
        let label = |value, cut| {
            let mut label = String::new();
            write_value(&mut label, value, cut);
            label
        };
        assert_eq!(label(Value::Str("größe 日本"), false), r"gr\u{f6}\u{df}e \u{65e5}\u{672c}");
        assert_eq!(label(Value::Str("u64:7"), true), r"str:u64:7\...");
        assert_eq!([label(Value::I64(-7), false), label(Value::F64(1.0), false)], ["i64:-7", "f64:1.0"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_reads_back(text in r"(u64:|str:|field\.|timeline\.|type|ARMNN_PROFILING_SOL|\\|\.\.\.|\||u\{41\}|\x00|\n|.){0,6}", cut: bool) {
            for value in [Value::Str(&text), Value::Debug(&text), Value::Bytes(text.as_bytes())] {
                let (mut label, mut bytes) = (String::new(), Vec::new());
                write_value(&mut label, value, cut);
                prop_assert!(label.bytes().all(|byte| matches!(byte, b' '..=b'~')));
                read_value(&mut bytes, 3, &label).unwrap();
                prop_assert_eq!(Fields::take(&mut &bytes[..]), Some((3, value, cut)));
            }
            let mut label = String::new();
            write_key(&mut label, &text);
            prop_assert_eq!(read_key(&label), Some(text));
        }
    }
}
