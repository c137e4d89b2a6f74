//! Parses one file to rows of a time and a value for each signal.

use std::collections::BTreeSet;
use std::io::Read;

use super::Log;
use super::columns::{TimeSource, find_long_format, find_time_header};
use super::layout::is_named;
use super::number::UnitState;
use super::sampled::LogOptions;
use super::spool::Spool;
use super::timestamp::{SECONDS_PER_DAY, Timestamp, TimestampParser};
use crate::Result;
use crate::error::{ensure, invalid};

/// Stands for an empty cell, or in the long format for a row of another signal. NaN stands for a
/// cell whose text is not a number.
pub(super) const ABSENT: f64 = f64::INFINITY;
/// The most names of other signals that an error lists.
const MAX_LISTED_NAMES: usize = 20;

pub(super) struct ParsedLog {
    /// Each row has the signals' values, then `time_count` interpretations of its time.
    pub spool: Spool,
    time_count: usize,
    /// The interpretation that is used.
    time_index: usize,
    pub names: Vec<String>,
    /// The header of the time column, and its unit if known.
    pub time_column: Option<(String, Option<&'static str>)>,
    /// The header of a time column whose cells could not be parsed.
    pub unparsed_time_column: Option<String>,
    /// In the long format, the data row of each row of `spool`, from 0.
    pub source_rows: Option<Vec<u32>>,
    pub data_row_count: usize,
    pub first_gap: Option<String>,
}

/// Reads the time of each row. `01/02/2024` has two interpretations.
struct TimeReader {
    source: TimeSource,
    parsers: [TimestampParser; 2],
    unit: UnitState,
    /// For a time of day with no date: the midnights so far, in seconds.
    day_offset: f64,
    previous: [f64; 2],
    /// For each interpretation: the number of invalid dates, and the longest interval.
    scores: [(usize, f64); 2],
}

impl TimeReader {
    fn read<R: Read>(&mut self, log: &mut Log<R>) -> Result<[f64; 2]> {
        let get_cell = |column| Log::get_cell(&log.records, log.pending_row_count, column);
        let (column, clock_column) = match self.source {
            TimeSource::Number { column, .. } => {
                let time = log.parser.parse(get_cell(column), &mut self.unit);
                return time
                    .map(|time| [time; 2])
                    .map_err(|error| invalid!("time: {error}").at_line(log.records.line()));
            }
            TimeSource::Calendar { column, clock_column } => (column, clock_column),
        };
        let Some(Timestamp { days, mut seconds }) = self.parsers[0].parse(get_cell(column)) else {
            return Ok([f64::NAN; 2]);
        };
        if let Some(column) = clock_column {
            seconds = Some(
                self.parsers[1]
                    .parse(get_cell(column))
                    .and_then(|clock| clock.seconds)
                    .unwrap_or(f64::NAN),
            );
        }
        let seconds = seconds.unwrap_or(0.0);
        let times = match days {
            Some(days) => days.map(|days| days * SECONDS_PER_DAY + seconds),
            None => {
                let wraps =
                    ((self.previous[0] - self.day_offset - seconds) / SECONDS_PER_DAY).round();
                self.day_offset += if wraps.is_nan() { 0.0 } else { wraps * SECONDS_PER_DAY };
                [self.day_offset + seconds; 2]
            }
        };
        for ((score, previous), time) in self.scores.iter_mut().zip(&mut self.previous).zip(times) {
            *score = (score.0 + usize::from(time.is_nan()), score.1.max((time - *previous).abs()));
            *previous = if time.is_nan() { *previous } else { time };
        }
        Ok(times)
    }

    /// With day and month exchanged, a date is invalid or the next day is a month away.
    fn select_interpretation(&self) -> usize {
        usize::from(self.scores[1] < self.scores[0])
    }
}

impl ParsedLog {
    pub fn read(source: impl Read, options: &LogOptions) -> Result<Self> {
        let requested = [&options.inputs[..], &options.disturbances, &options.outputs].concat();
        let mut log = Log::detect_layout(source, &requested)?;
        let (columns, names, name_column) = match log.layout.find_columns(&requested) {
            Ok(columns) => (
                columns.clone(),
                columns.iter().map(|&column| log.layout.get_name(column)).collect(),
                None,
            ),
            Err(error) => {
                let [name_column, value_column] =
                    find_long_format(&log.layout, &requested).ok_or(error)?;
                (vec![value_column; requested.len()], requested, Some(name_column))
            }
        };
        let source = TimeSource::find(&log.layout, &options.time, &columns)?;
        let time_count = match source {
            None => 0,
            Some(TimeSource::Calendar { column, .. })
                if log.layout.list_cells(column).any(|cell| cell.get(4..5) != Some("-")) =>
            {
                2
            }
            Some(_) => 1,
        };
        let describe = |source: &TimeSource| match *source {
            TimeSource::Number { column, unit } => (log.layout.get_name(column), unit),
            _ => (log.layout.get_name(source.column()), Some("s")),
        };
        let is_unparsed = source.is_none() && options.time == super::TimeColumn::Auto;
        let mut parsed = Self {
            spool: Spool::new(names.len() + time_count),
            time_count,
            time_index: 0,
            names: names.clone(),
            time_column: source.as_ref().map(describe),
            unparsed_time_column: find_time_header(&log.layout, &columns).filter(|_| is_unparsed),
            source_rows: None,
            data_row_count: 0,
            first_gap: None,
        };
        log.select_signals(columns, names, options.decimal_mark);
        let mut times = source.map(|source| TimeReader {
            source,
            parsers: Default::default(),
            unit: UnitState::default(),
            day_offset: 0.0,
            previous: [f64::NAN; 2],
            scores: Default::default(),
        });
        match (name_column, &mut times) {
            (None, times) => parsed.read_wide(&mut log, times.as_mut())?,
            (Some(column), Some(times)) => parsed.read_long(&mut log, column, times)?,
            (Some(_), None) => {
                return Err(invalid!(
                    "the log has a row for each signal, so it needs a time column; name it with --time"
                ));
            }
        }
        parsed.time_index = times
            .map_or(0, |times| times.select_interpretation())
            .min(time_count.saturating_sub(1));
        Ok(Self { first_gap: log.first_gap, ..parsed })
    }

    fn read_wide<R: Read>(
        &mut self,
        log: &mut Log<R>,
        mut times: Option<&mut TimeReader>,
    ) -> Result<()> {
        let signal_count = self.names.len();
        let mut row = vec![0.0; signal_count + 2];
        while log.read(&mut row[..signal_count])? {
            for (value, &column) in row.iter_mut().zip(&log.columns).filter(|pair| pair.0.is_nan())
            {
                if Log::get_cell(&log.records, log.pending_row_count, column).is_empty() {
                    *value = ABSENT;
                }
            }
            if let Some(times) = &mut times {
                row[signal_count..].copy_from_slice(&times.read(log)?);
            }
            self.spool.push(&row[..signal_count + self.time_count])?;
        }
        self.data_row_count = self.spool.row_count();
        Ok(())
    }

    /// Sorts the rows of the requested signals by time, in memory.
    fn read_long<R: Read>(
        &mut self,
        log: &mut Log<R>,
        name_column: usize,
        times: &mut TimeReader,
    ) -> Result<()> {
        let (mut events, mut other_names) = (Vec::new(), BTreeSet::new());
        while log.advance()? {
            let name = String::from_utf8_lossy(Log::get_cell(
                &log.records,
                log.pending_row_count,
                name_column,
            ));
            let exact = self.names.iter().position(|requested| *requested == name);
            match exact
                .or_else(|| self.names.iter().position(|requested| is_named(&name, requested)))
            {
                Some(signal) => events.push((
                    times.read(log)?,
                    log.parse_signal(signal)?,
                    signal as u32,
                    self.data_row_count as u32,
                )),
                None if other_names.len() < MAX_LISTED_NAMES => {
                    other_names.extend([name.into_owned()])
                }
                None => {}
            }
            self.data_row_count += 1;
        }
        for (signal, name) in (0..).zip(&self.names) {
            ensure!(
                events.iter().any(|event| event.2 == signal),
                "no column or signal {name:?}: the other signals include {other_names:?}"
            );
        }
        let index = times.select_interpretation();
        events.sort_unstable_by(|a, b| a.0[index].total_cmp(&b.0[index]).then(a.3.cmp(&b.3)));
        let signal_count = self.names.len();
        let mut row = vec![ABSENT; signal_count + 2];
        for &(times, value, signal, _) in &events {
            row[..signal_count].fill(ABSENT);
            row[signal as usize] = value;
            row[signal_count..].copy_from_slice(&times);
            self.spool.push(&row[..signal_count + self.time_count])?;
        }
        self.source_rows = Some(events.iter().map(|event| event.3).collect());
        Ok(())
    }

    /// Splits a row of `spool` into its time, NaN if it has none, and its values.
    pub fn split_row<'a>(&self, row: &'a [f64]) -> (f64, &'a [f64]) {
        let (values, times) = row.split_at(self.names.len());
        (times.get(self.time_index).copied().unwrap_or(f64::NAN), values)
    }
}
