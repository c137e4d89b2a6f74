//! Parses dates and times of day to seconds.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;

pub(super) const SECONDS_PER_DAY: f64 = 86_400.0;

/// Date formats besides ISO 8601, read with the day first and with the month first.
const DATE_FORMATS: [[&str; 2]; 13] = [
    ["%d/%m/%y", "%m/%d/%y"],
    ["%d.%m.%y"; 2],
    ["%d-%b-%y"; 2],
    ["%d/%m/%Y", "%m/%d/%Y"],
    ["%d-%m-%Y", "%m-%d-%Y"],
    ["%d.%m.%Y"; 2],
    ["%Y/%m/%d"; 2],
    ["%Y-%m-%d"; 2],
    ["%Y.%m.%d"; 2],
    ["%d-%b-%Y"; 2],
    ["%d %b %Y"; 2],
    ["%b %d, %Y"; 2],
    ["%b %d %Y"; 2],
];
const CLOCK_FORMATS: [&str; 7] = [
    "%H:%M:%S%.f",
    "%H:%M",
    "%I:%M:%S%.f %p",
    "%I:%M %p",
    "%H:%M:%S%.f %z",
    "%H:%M:%S%.f %:z",
    "%H:%M:%S%.f UTC",
];

/// The parts that a cell has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Timestamp {
    /// Days since 2020, read with the day first and with the month first; NaN if that is invalid.
    pub days: Option<[f64; 2]>,
    /// Seconds since midnight, minus the offset from UTC.
    pub seconds: Option<f64>,
}

/// Caches the last date and clock format, which rarely change from row to row.
#[derive(Default)]
pub(super) struct TimestampParser {
    date_text: Vec<u8>,
    days: Option<[f64; 2]>,
    clock_format: usize,
}

impl TimestampParser {
    pub fn parse(&mut self, cell: &[u8]) -> Option<Timestamp> {
        if cell.get(4) == Some(&b'-')
            && let Ok(pieces) = Pieces::parse(cell)
        {
            let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
            let seconds = pieces.time().map(|time| count_seconds(time) - f64::from(offset));
            return Some(Timestamp { days: Some([count_days(pieces.date()); 2]), seconds });
        }
        // The clock starts at the digits before the first colon.
        let clock_start = match cell.iter().position(|&byte| byte == b':') {
            Some(colon) => {
                cell[..colon].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |i| i + 1)
            }
            None => cell.len(),
        };
        let (date, clock) = cell.split_at(clock_start);
        let date = date.trim_ascii_end();
        let date = date.strip_suffix(b",").or(date.strip_suffix(b"T")).unwrap_or(date);
        let days = if date.is_empty() { None } else { Some(self.parse_date(date)?) };
        let seconds = if clock.is_empty() { None } else { Some(self.parse_clock(clock)?) };
        (!cell.is_empty()).then_some(Timestamp { days, seconds })
    }

    fn parse_date(&mut self, text: &[u8]) -> Option<[f64; 2]> {
        if text != self.date_text {
            let parse = |format| {
                Date::strptime(format, text)
                    .ok()
                    .filter(|date| date.year() >= 1900)
                    .map_or(f64::NAN, count_days)
            };
            self.days = DATE_FORMATS
                .iter()
                .map(|formats| formats.map(parse))
                .find(|days| days.iter().any(|x| !x.is_nan()));
            self.date_text = text.to_vec();
        }
        self.days
    }

    fn parse_clock(&mut self, text: &[u8]) -> Option<f64> {
        let text: Vec<u8> =
            text.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect();
        let parse = |index: usize| {
            let parsed = BrokenDownTime::parse(CLOCK_FORMATS[index], &text).ok()?;
            let offset = parsed.offset().map_or(0, |offset| offset.seconds());
            Some((index, count_seconds(parsed.to_time().ok()?) - f64::from(offset)))
        };
        let seconds;
        (self.clock_format, seconds) =
            [self.clock_format].into_iter().chain(0..CLOCK_FORMATS.len()).find_map(parse)?;
        Some(seconds)
    }
}

/// A recent origin keeps a resolution of 0.1 µs in an `f64`.
fn count_days(date: Date) -> f64 {
    date.duration_since(Date::constant(2020, 1, 1)).as_secs() as f64 / SECONDS_PER_DAY
}

fn count_seconds(time: Time) -> f64 {
    time.duration_since(Time::midnight()).as_secs_f64()
}
