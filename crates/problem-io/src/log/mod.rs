//! Reads logs as people export them.
//!
//! [`Log`] streams chosen columns as numbers. [`SampledLogs`] also interprets a time column and the
//! long format, and delivers evenly spaced samples for identification.

mod columns;
mod layout;
mod number;
mod parse;
mod records;
mod resample;
mod sampled;
mod spool;
#[cfg(test)]
mod tests;
mod timestamp;
mod timing;
mod writer;

use std::fs::File;
use std::io::{Chain, Cursor, Read};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::Result;
use crate::error::{ensure, invalid};
pub use columns::TimeColumn;
use layout::{HEAD_BYTES, Layout};
pub use number::DecimalMark;
use number::{NumberParser, UnitState};
use records::Records;
pub use sampled::{LogOptions, RowLocation, SampledLogs};
pub use writer::LogWriter;

type Decoded<R> = Chain<Cursor<Vec<u8>>, DecodeReaderBytes<R, Vec<u8>>>;

/// A log that is being read, one row at a time.
pub struct Log<R> {
    records: Records<Decoded<R>>,
    layout: Layout,
    parser: NumberParser,
    /// For each signal.
    columns: Vec<usize>,
    names: Vec<String>,
    units: Vec<UnitState>,
    /// The rows to deliver before advancing `records`: rows of empty cells, then its current row.
    pending_row_count: usize,
    /// Describes the first cell that held no number.
    first_gap: Option<String>,
}

impl Log<File> {
    /// Opens the file at `path`.
    ///
    /// # Errors
    /// As [`Log::new`].
    pub fn open(path: &Path, columns: &[String], mark: Option<DecimalMark>) -> Result<Self> {
        Self::new(File::open(path)?, columns, mark)
    }
}

impl<R: Read> Log<R> {
    /// Detects the layout from the start of `source`, and finds `columns`, by name or from 1.
    ///
    /// # Errors
    /// If reading fails, if there is no table of numbers, or if a column is missing or ambiguous.
    pub fn new(source: R, columns: &[String], mark: Option<DecimalMark>) -> Result<Self> {
        let mut log = Self::detect_layout(source, columns)?;
        let indices = log.layout.find_columns(columns)?;
        let names = indices.iter().map(|&column| log.layout.get_name(column)).collect();
        log.select_signals(indices, names, mark);
        Ok(log)
    }

    fn detect_layout(source: R, requested: &[String]) -> Result<Self> {
        let mut source =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
        let mut head = Vec::new();
        source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let layout = Layout::detect(&head, requested)?;
        let mut records = Records::new(Cursor::new(head).chain(source), layout.dialect);
        for _ in 0..layout.preamble_row_count {
            records.advance()?;
        }
        let (columns, names, units) = Default::default();
        Ok(Self {
            records,
            layout,
            parser: NumberParser::new(None),
            columns,
            names,
            units,
            pending_row_count: 0,
            first_gap: None,
        })
    }

    fn select_signals(
        &mut self,
        columns: Vec<usize>,
        names: Vec<String>,
        mark: Option<DecimalMark>,
    ) {
        self.parser = NumberParser::new(mark.or(self.layout.infer_decimal_mark(&columns)));
        (self.units, self.columns, self.names) =
            (vec![UnitState::default(); columns.len()], columns, names);
    }

    /// Reads the next row, with NaN for a cell that holds no number. Returns false at the end.
    ///
    /// # Errors
    /// If reading fails, if `row` has not one entry for each signal, or if the row is ambiguous; the message gives its line.
    pub fn read(&mut self, row: &mut [f64]) -> Result<bool> {
        lqr_core::check::length("row", row.len(), self.columns.len())?;
        let has_row = self.advance()?;
        for signal in (0..row.len()).take_while(|_| has_row) {
            row[signal] = self.parse_signal(signal)?;
        }
        Ok(has_row)
    }

    /// Moves to the next row of data. Rows of empty cells count, except at the end.
    fn advance(&mut self) -> Result<bool> {
        self.pending_row_count = self.pending_row_count.saturating_sub(1);
        if self.pending_row_count > 0 {
            return Ok(true);
        }
        while self.records.advance()? {
            self.pending_row_count += self.records.empty_row_count();
            if !self.records.is_comment() {
                self.check_width().map_err(|error| error.at_line(self.records.line()))?;
                self.pending_row_count += 1;
                return Ok(true);
            }
        }
        self.pending_row_count = 0;
        Ok(false)
    }

    /// In a row that is labelled as a summary, every cell is the label.
    fn get_cell(records: &Records<Decoded<R>>, pending_row_count: usize, column: usize) -> &[u8] {
        match pending_row_count {
            1 => records.get_cell(if records.is_summary() { 0 } else { column }),
            _ => &[],
        }
    }

    fn parse_signal(&mut self, signal: usize) -> Result<f64> {
        let cell = Self::get_cell(&self.records, self.pending_row_count, self.columns[signal]);
        let (name, line) =
            (&self.names[signal], || self.records.line() + 1 - self.pending_row_count as u64);
        let parsed = self.parser.parse(cell, &mut self.units[signal]);
        let value = parsed.map_err(|error| invalid!("column {name:?}: {error}").at_line(line()))?;
        if value.is_nan() && self.first_gap.is_none() {
            let text: String = String::from_utf8_lossy(cell).chars().take(40).collect();
            let content =
                if text.is_empty() { "is empty".to_owned() } else { format!("holds {text:?}") };
            self.first_gap = Some(format!("on line {}, where {name:?} {content}", line()));
        }
        Ok(value)
    }

    /// Refuses a row whose cells cannot be matched to the columns.
    fn check_width(&self) -> Result<()> {
        let (actual, expected) = (self.records.width(), self.layout.width);
        ensure!(
            actual <= expected,
            "{actual} cells, but the log has {expected} columns; \
             is there an unquoted separator or decimal comma in a cell?"
        );
        ensure!(
            actual == expected || self.layout.dialect.separator != b' ',
            "{actual} cells, but the log has {expected} columns, and spaces do not \
             show which is missing; write NaN for a missing value"
        );
        Ok(())
    }
}
