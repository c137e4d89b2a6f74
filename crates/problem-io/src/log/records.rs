//! Splits a log into rows of cells, within a limit on a row's length.

use std::io::{self, Read};

use crate::error::invalid;
use crate::{Error, Result};

/// Rows up to this length are accepted.
pub const MAX_ROW_BYTES: u64 = 1 << 18;
const BUFFER_BYTES: usize = 1 << 16;
/// A quoted note may contain a few line breaks; more than this indicate an unclosed quote.
const MAX_BREAKS_IN_ROW: usize = 8;

/// The rows of a log that are not blank.
pub struct Records<R> {
    reader: csv::Reader<Source<R>>,
    record: csv::ByteRecord,
    /// The fields that are cells, where blanks separate them.
    cell_indices: Vec<usize>,
    width: usize,
    /// The rows of separators alone that precede the current row.
    empty_row_count: usize,
}

/// How a log's rows and cells end.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// `b' '` stands for any run of spaces and tabs.
    pub separator: u8,
    /// Whether lines end with a carriage return alone.
    pub has_cr_line_ends: bool,
}

/// Ends every line with a line feed, so that lines can be counted, and fails once a row exceeds
/// its byte limit, so that an endless row cannot exhaust the memory.
struct Source<R> {
    inner: io::Chain<R, &'static [u8]>,
    dialect: Dialect,
    remaining_bytes: u64,
    is_at_end: bool,
}

impl<R: Read> Read for Source<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.remaining_bytes == 0 {
            return Err(io::Error::other(format!(
                "a row is longer than {MAX_ROW_BYTES} bytes, or a quote is not closed"
            )));
        }
        let count = self.inner.read(buffer)?;
        self.remaining_bytes = self.remaining_bytes.saturating_sub(count as u64);
        self.is_at_end = count == 0;
        let cr_replacement = if self.dialect.has_cr_line_ends { b'\n' } else { b' ' };
        let tab_replacement = if self.dialect.separator == b' ' { b' ' } else { b'\t' };
        for byte in &mut buffer[..count] {
            let kept = if *byte == b'\t' { tab_replacement } else { *byte };
            *byte = if *byte == b'\r' { cr_replacement } else { kept };
        }
        Ok(count)
    }
}

impl<R: Read> Records<R> {
    pub fn new(inner: R, dialect: Dialect) -> Self {
        let inner = inner.chain(&b"\n"[..]);
        let reader = csv::ReaderBuilder::new()
            .delimiter(dialect.separator)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(BUFFER_BYTES)
            .from_reader(Source { inner, dialect, remaining_bytes: 0, is_at_end: false });
        Self {
            reader,
            record: csv::ByteRecord::new(),
            cell_indices: Vec::new(),
            width: 0,
            empty_row_count: 0,
        }
    }

    /// Moves to the next row that has a nonempty cell. Returns false at the end.
    pub fn advance(&mut self) -> Result<bool> {
        self.empty_row_count = 0;
        loop {
            self.reader.get_mut().remaining_bytes = MAX_ROW_BYTES + 1;
            let first_line = self.reader.position().line();
            let read = self.reader.read_byte_record(&mut self.record);
            if !read
                .map_err(|error| Error::Line { line: first_line, cause: Box::new(error.into()) })?
            {
                return Ok(false);
            }
            if self.reader.position().line() > first_line + 1 || self.reader.get_ref().is_at_end {
                self.check_quotes(first_line)?;
            }
            let is_filled = |field: &usize| !self.record[*field].trim_ascii().is_empty();
            let mut fields = 0..self.record.len();
            self.width = if self.reader.get_ref().dialect.separator == b' ' {
                self.cell_indices.clear();
                self.cell_indices.extend(fields.filter(is_filled));
                self.cell_indices.len()
            } else {
                fields.rfind(is_filled).map_or(0, |last| last + 1)
            };
            if self.width > 0 {
                return Ok(true);
            }
            let is_spaced = self.reader.get_ref().dialect.separator == b' ';
            self.empty_row_count += usize::from(self.record.len() > 1 && !is_spaced);
        }
    }

    fn check_quotes(&self, line: u64) -> Result<()> {
        let break_count = self.record.as_slice().iter().filter(|&&byte| byte == b'\n').count();
        let is_closed = !self.reader.get_ref().is_at_end && break_count <= MAX_BREAKS_IN_ROW;
        if is_closed {
            Ok(())
        } else {
            Err(invalid!("a quote is opened and not closed").at_line(line))
        }
    }

    pub fn empty_row_count(&self) -> usize {
        self.empty_row_count
    }

    /// The number of cells, without empty ones at the end.
    pub fn width(&self) -> usize {
        self.width
    }

    /// A cell without the blanks around it; empty past the end of the row.
    pub fn get_cell(&self, column: usize) -> &[u8] {
        if column >= self.width {
            return &[];
        }
        self.record[self.cell_indices.get(column).copied().unwrap_or(column)].trim_ascii()
    }

    /// Whether the row starts with `#` as a word of its own, unlike `#N/A`.
    pub fn is_comment(&self) -> bool {
        matches!(self.get_cell(0), [b'#'] | [b'#', b' ' | b'#', ..])
    }

    /// Whether the row is labelled as one that a spreadsheet computes from the others.
    pub fn is_summary(&self) -> bool {
        const LABELS: [&str; 7] = ["total", "totals", "sum", "average", "mean", "min", "max"];
        let first = self.get_cell(0);
        let label = first.strip_suffix(b":").unwrap_or(first);
        label.last().is_some_and(u8::is_ascii_alphabetic)
            && LABELS.iter().any(|known| label.eq_ignore_ascii_case(known.as_bytes()))
    }

    /// The line on which the row ends, from 1.
    pub fn line(&self) -> u64 {
        self.reader.position().line() - 1
    }
}
