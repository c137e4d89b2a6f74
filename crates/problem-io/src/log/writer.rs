//! Writes logs.

use std::io::Write;

use bench_report::escape_spreadsheet;

use crate::Result;

/// Writes CSV that [`Log`](super::Log) reads back exactly.
pub struct LogWriter<W: Write> {
    writer: csv::Writer<W>,
}

impl<W: Write> LogWriter<W> {
    /// Buffers its writes to `sink`.
    pub fn new(sink: W) -> Self {
        Self { writer: csv::Writer::from_writer(sink) }
    }

    /// A name that a spreadsheet would evaluate gets a leading `'`, which the reader drops.
    pub fn write_header(&mut self, names: &[String]) -> Result<()> {
        Ok(self.writer.write_record(names.iter().map(|name| escape_spreadsheet(name)))?)
    }

    /// A missing value is written as `NaN`, so that a row of them is a gap and not a blank row.
    pub fn write_row(&mut self, values: impl Iterator<Item = f64>) -> Result<()> {
        Ok(self.writer.write_record(values.map(|value| format!("{value:?}")))?)
    }

    /// Writes the buffered rows.
    pub fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }
}
