//! Values as people write and read them.

use std::ops::RangeInclusive;
use std::time::Duration;

use limpid_telemetry::environment::with_home;

use super::{Kind, Value};

/// Reads `text` as a value of `kind`, or says what is wrong with it.
pub fn parse(kind: &Kind, text: &str) -> Result<Value, String> {
    let text = text.trim();
    let lower = text.to_ascii_lowercase();
    let value = match kind {
        Kind::Count(range) => within(range, text.replace('_', "").parse().ok()).map(Value::Number),
        Kind::Size(range) => within(range, size(text)).map(Value::Number),
        Kind::Time(range) => within(range, time(text).ok()).map(Value::Time),
        Kind::Flag => flag(&lower).map(Value::Flag),
        Kind::Folder if flag(&lower).is_some() => {
            return Err(format!("it takes a folder; leave it empty for none, or write ./{text}"));
        }
        Kind::Text | Kind::Folder => Some(Value::Text(with_home(text.as_ref()).to_string_lossy().into())),
        Kind::Choice(valid) => Some(Value::Text(choice(valid, &lower)?)),
        Kind::List => Some(Value::List(words(text).map(str::to_owned).collect())),
    };
    value.ok_or_else(|| format!("it takes {}", describe(kind)))
}

/// Text that [`parse`] reads back as `value`.
pub fn show(kind: &Kind, value: &Value) -> String {
    match value {
        Value::Number(bytes) if matches!(kind, Kind::Size(_)) => show_size(*bytes),
        Value::Number(count) => count.to_string(),
        Value::Time(time) => humantime::format_duration(*time).to_string(),
        Value::Flag(flag) => flag.to_string(),
        Value::Text(text) => text.clone(),
        Value::List(words) => words.join(","),
    }
}

/// What a parameter of this kind takes, as the object of a sentence.
pub fn describe(kind: &Kind) -> String {
    let bounds = |low: Value, high: Value, is_open: bool| match is_open {
        true => format!("of at least {}", show(kind, &low)),
        false => format!("from {} to {}", show(kind, &low), show(kind, &high)),
    };
    let numbers = |range: &RangeInclusive<usize>| {
        bounds((*range.start()).into(), (*range.end()).into(), *range.end() == usize::MAX)
    };
    match kind {
        Kind::Count(range) => format!("a whole number {}", numbers(range)),
        Kind::Size(range) => format!("a size {}", numbers(range)),
        Kind::Time(range) => {
            let (low, high) = range.clone().into_inner();
            format!("a time with its unit, {}", bounds(low.into(), high.into(), high == Duration::MAX))
        }
        Kind::Flag => "true or false".into(),
        Kind::Text => "text".into(),
        Kind::Folder => "a folder".into(),
        Kind::Choice(valid) => format!("one of {}", valid.join(", ")),
        Kind::List => "a comma-separated list".into(),
    }
}

/// The candidate that `word` most resembles.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> &'a str {
    let word: String = word.chars().take(100).collect();
    // A name given without its prefix is far by edits, yet it is the one that was meant.
    let distance = |candidate: &&str| (!candidate.ends_with(&word), strsim::osa_distance(&word, candidate));
    candidates.into_iter().min_by_key(distance).unwrap_or_default()
}

fn within<T: PartialOrd>(range: &RangeInclusive<T>, value: Option<T>) -> Option<T> {
    value.filter(|value| range.contains(value))
}

fn size(text: &str) -> Option<usize> {
    // "1.024" is a thousand and more to some people, and one byte to the parser.
    let is_ambiguous =
        text.contains('.') && !text.contains(|c: char| "kmgt".contains(c.to_ascii_lowercase()));
    // The parser's rounding overflows on more digits than 64 bits hold.
    if is_ambiguous || text.bytes().filter(u8::is_ascii_digit).count() > 20 {
        return None;
    }
    parse_size::Config::new().with_binary().parse_size(text).ok()?.try_into().ok()
}

fn show_size(bytes: usize) -> String {
    let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|&(shift, _)| bytes != 0 && bytes.trailing_zeros() >= shift) {
        Some((shift, unit)) => format!("{}{unit}", bytes >> shift),
        None => bytes.to_string(),
    }
}

/// Reads a time with its unit.
pub fn time(text: &str) -> Result<Duration, humantime::DurationError> {
    // In lower case, or "5M" would be five months.
    humantime::parse_duration(&text.to_ascii_lowercase())
}

fn flag(word: &str) -> Option<bool> {
    match word {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

fn choice(valid: &[&str], word: &str) -> Result<String, String> {
    let is_meant = |name: &&&str| **name == word || flag(name).is_some_and(|name| flag(word) == Some(name));
    valid.iter().find(is_meant).map(|name| name.to_string()).ok_or_else(|| {
        let nearest = nearest(word, valid.iter().copied());
        format!("{word:?} is not one of {}; the nearest is {nearest}", valid.join(", "))
    })
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| ",[]\"'“”‘’".contains(c) || c.is_whitespace()).filter(|word| !word.is_empty())
}
