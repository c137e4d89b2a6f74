//! Finds a log's time column, and the name and value columns of the long format.

use super::layout::{Layout, is_named};
use super::number::is_number;
use super::timestamp::{Timestamp, TimestampParser};
use crate::Result;
use crate::error::{ensure, invalid};

/// Headers of a numeric time column, in lower case and without a unit.
const TIME_NAMES: [&str; 12] = [
    "time",
    "timestamp",
    "time stamp",
    "datetime",
    "elapsed",
    "elapsed time",
    "epoch",
    "unix time",
    "zeit",
    "temps",
    "tiempo",
    "tempo",
];
/// Units of time, each with its spellings. A long spelling is also a header.
const TIME_UNITS: [&[&str]; 7] = [
    &["s", "sec", "secs", "second", "seconds"],
    &["ms", "millis", "milliseconds"],
    &["µs", "us", "micros", "microseconds"],
    &["ns", "nanoseconds"],
    &["min", "mins", "minute", "minutes"],
    &["h", "hr", "hour", "hours"],
    &["d", "day", "days"],
];
const SIGNAL_NAMES: [&str; 14] = [
    "entity_id",
    "tag",
    "tagname",
    "tag name",
    "tag_name",
    "name",
    "signal",
    "sensor",
    "variable",
    "metric",
    "_field",
    "point",
    "channel",
    "topic",
];
const VALUE_NAMES: [&str; 5] = ["state", "value", "_value", "val", "reading"];

/// Which column holds the time.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum TimeColumn {
    /// One of dates, or a numeric one with a header such as `time`, if there is any.
    #[default]
    Auto,
    /// By name, or by number from 1.
    Named(String),
    /// None: the rows are evenly spaced and oldest first.
    Ignored,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum TimeSource {
    Number {
        column: usize,
        unit: Option<&'static str>,
    },
    /// A date, a time of day or both. The time of day may be in a second column.
    Calendar {
        column: usize,
        clock_column: Option<usize>,
    },
}

impl TimeSource {
    pub fn column(&self) -> usize {
        let (Self::Number { column, .. } | Self::Calendar { column, .. }) = self;
        *column
    }

    /// Finds the time among the columns that are not `used`.
    pub fn find(layout: &Layout, choice: &TimeColumn, used: &[usize]) -> Result<Option<Self>> {
        let free = || (0..layout.width).filter(|column| !used.contains(column));
        let classify_calendar = |column: usize| {
            let timestamp = parse_typical_timestamp(layout, column)?;
            let has = |other: usize, is_date: bool| {
                parse_typical_timestamp(layout, other)
                    .is_some_and(|t| (t.days.is_some(), t.seconds.is_some()) == (is_date, !is_date))
            };
            Some(match timestamp {
                Timestamp { seconds: None, .. } => {
                    Self::Calendar { column, clock_column: free().find(|&other| has(other, false)) }
                }
                Timestamp { days: None, .. } => {
                    let date = free().find(|&other| has(other, true));
                    Self::Calendar {
                        column: date.unwrap_or(column),
                        clock_column: date.and(Some(column)),
                    }
                }
                _ => Self::Calendar { column, clock_column: None },
            })
        };
        let classify_number = |column: usize| {
            is_mostly(layout, column, |cell| is_number(cell.as_bytes())).then(|| Self::Number {
                column,
                unit: split_time_header(&layout.get_name(column)).1,
            })
        };
        match choice {
            TimeColumn::Ignored => Ok(None),
            TimeColumn::Named(name) => {
                let column = layout.find_columns(std::slice::from_ref(name))?[0];
                ensure!(!used.contains(&column), "the time column {name:?} is also a signal");
                let source = classify_calendar(column).or_else(|| classify_number(column));
                let example = layout.list_cells(column).next().unwrap_or_default();
                source.map(Some).ok_or_else(|| invalid!("the time column {name:?} holds {example:?}, which is neither a number nor a date; write dates as 2024-01-31 13:45:00"))
            }
            TimeColumn::Auto => {
                let named = || free().filter(|&column| is_time_header(&layout.get_name(column)));
                let source = named().find_map(|column| {
                    classify_calendar(column).or_else(|| classify_number(column))
                });
                Ok(source.or_else(|| free().find_map(classify_calendar)))
            }
        }
    }
}

/// Returns the header of a column that is named like a time, if any.
pub(super) fn find_time_header(layout: &Layout, used: &[usize]) -> Option<String> {
    (0..layout.width)
        .filter(|column| !used.contains(column))
        .map(|column| layout.get_name(column))
        .find(|name| is_time_header(name))
}

fn is_mostly(layout: &Layout, column: usize, predicate: impl FnMut(&&str) -> bool) -> bool {
    let cells = layout.list_cells(column).take(20);
    2 * cells.clone().filter(predicate).count() > cells.count().max(2)
}

fn parse_typical_timestamp(layout: &Layout, column: usize) -> Option<Timestamp> {
    let mut parser = TimestampParser::default();
    let is_calendar = is_mostly(layout, column, |cell| {
        !is_number(cell.as_bytes()) && parser.parse(cell.as_bytes()).is_some()
    });
    layout
        .list_cells(column)
        .take_while(|_| is_calendar)
        .find_map(|cell| parser.parse(cell.as_bytes()))
}

/// Splits `Time (sec)` or `time_ms` into its words without the unit, and the unit's symbol.
fn split_time_header(header: &str) -> (String, Option<&'static str>) {
    let mut words: Vec<&str> =
        header.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let last = words.last().map(|word| word.to_lowercase()).unwrap_or_default();
    let unit = TIME_UNITS
        .iter()
        .find(|spellings| spellings.contains(&&*last))
        .map(|spellings| spellings[0]);
    words.truncate(words.len() - usize::from(unit.is_some()));
    (words.join(" "), unit)
}

fn is_time_header(header: &str) -> bool {
    match split_time_header(header) {
        // `hour` and `day` alone are usually parts of a date, and `T` is a temperature.
        (name, Some(_)) if name.is_empty() => header.len() > 4 && header.ends_with('s'),
        (name, _) => name == "t" || TIME_NAMES.contains(&&*name.to_lowercase()),
    }
}

/// Returns the columns of the signals' names and of their values, if the log has the long format.
pub(super) fn find_long_format(layout: &Layout, requested: &[String]) -> Option<[usize; 2]> {
    let find_header = |names: &[&str]| {
        (0..layout.width)
            .find(|&column| names.iter().any(|name| is_named(&layout.get_name(column), name)))
    };
    let lists_signal = |&column: &usize| {
        layout.list_cells(column).any(|cell| {
            !is_number(cell.as_bytes()) && requested.iter().any(|name| is_named(cell, name))
        })
    };
    let listing = (0..layout.width).find(lists_signal);
    let value_column = find_header(&VALUE_NAMES).or_else(|| {
        let is_value = |&column: &usize| {
            !is_time_header(&layout.get_name(column))
                && is_mostly(layout, column, |cell| is_number(cell.as_bytes()))
        };
        (listing? + 1..layout.width).find(is_value)
    });
    Some([listing.or_else(|| find_header(&SIGNAL_NAMES))?, value_column?])
}
