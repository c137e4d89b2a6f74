//! The log of a live run: a CSV row of inputs, outputs, targets and disturbances for each sample.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::{MAX_SIGNAL, Names, Session};
use crate::error::invalid;
use crate::log::LogWriter;
use crate::{Error, Result};

/// How far from the end of a log its last line feed is sought; many times the longest row.
const MAX_TAIL_BYTES: u64 = 1 << 20;

/// The log's header. Any further signal goes at the end, here and in [`RowBuilder::push_sample`].
pub fn list_columns(names: &Names) -> Vec<String> {
    let targets = names.outputs.iter().map(|name| format!("{name} target"));
    names
        .inputs
        .iter()
        .chain(&names.outputs)
        .cloned()
        .chain(targets)
        .chain(names.disturbances.clone())
        .collect()
}

/// Pairs each measurement with the input applied from then on, which only the next line confirms.
#[derive(Default)]
pub struct RowBuilder {
    /// The last sample's columns after the inputs.
    incomplete_row: Option<Vec<f64>>,
}

impl RowBuilder {
    /// Starts the row of the session's last sample, and returns that of the sample before.
    pub fn push_sample(&mut self, session: &Session) -> Option<Vec<f64>> {
        let sample = session.sample();
        let previous_row = self.complete_row(&sample.previous_input);
        let no_targets = vec![f64::NAN; sample.outputs.len()];
        let targets = session.targets().unwrap_or(&no_targets);
        self.incomplete_row = Some([&sample.outputs, targets, &sample.disturbances].concat());
        previous_row
    }

    /// Returns the last sample's row, given the input that was applied after it.
    pub fn complete_row(&mut self, applied_input: &[f64]) -> Option<Vec<f64>> {
        let values = applied_input.iter().copied().chain(self.incomplete_row.take()?);
        // A value too large to be a measurement is missing, as it was for the controller.
        Some(values.map(|value| if value.abs() <= MAX_SIGNAL { value } else { f64::NAN }).collect())
    }
}

/// A log that contains only complete rows, with a row of NaN wherever samples are missing.
pub struct LogFile {
    /// Not in append mode, in which Windows cannot truncate.
    file: File,
    path: PathBuf,
    header: Vec<u8>,
    /// False for a FIFO or device, which cannot be read back or truncated.
    is_regular: bool,
    /// The length to restore, while the file ends in a partial row.
    rollback_length: Option<u64>,
    is_gap_pending: bool,
}

impl LogFile {
    /// Creates a log, or opens one of the same signals to continue it after a gap.
    pub fn open(path: &Path, names: &Names) -> Result<Self> {
        let (mut header, write_error) = (Vec::new(), Error::from_io("write", path));
        LogWriter::new(&mut header).write_header(&list_columns(names))?;
        let is_regular = !path.exists() || path.is_file();
        let file =
            File::options().read(is_regular).write(true).create(true).truncate(false).open(path);
        let file = file.map_err(&write_error)?;
        // Windows locks are mandatory, and would keep readers out.
        if cfg!(unix) && is_regular {
            super::state::lock_file(&file, path)?;
        }
        let path = path.to_owned();
        let mut log =
            Self { file, path, header, is_regular, rollback_length: None, is_gap_pending: false };
        if !is_regular {
            log.file.write_all(&log.header).map_err(&write_error)?;
            return Ok(log);
        }
        let Some(valid_length) = log.find_valid_length().map_err(&write_error)? else {
            let error = invalid!("it is not a log of these signals, and is left unchanged");
            return Err(error.in_file(&log.path));
        };
        log.rollback_length = Some(valid_length);
        log.is_gap_pending = valid_length > log.header.len() as u64;
        log.append_bytes(&[]).map_err(&write_error)?;
        Ok(log)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The length without any partial last row, as a crash leaves; `None` for another file's text.
    fn find_valid_length(&mut self) -> io::Result<Option<u64>> {
        let (length, mut head, mut tail) = (self.file.metadata()?.len(), Vec::new(), Vec::new());
        if length == 0 {
            return Ok(Some(0));
        }
        (&self.file).take(self.header.len() as u64).read_to_end(&mut head)?;
        let tail_start = self.file.seek(SeekFrom::Start(length.saturating_sub(MAX_TAIL_BYTES)))?;
        self.file.read_to_end(&mut tail)?;
        let last_line_feed = tail.iter().rposition(|&byte| byte == b'\n');
        Ok(last_line_feed
            .filter(|_| head == self.header)
            .map(|index| tail_start + index as u64 + 1))
    }

    /// Appends `row`; first a gap row, if it `follows_gap` or the last append failed.
    pub fn append_row(&mut self, row: &[f64], follows_gap: bool) -> Result<()> {
        let mut bytes = Vec::new();
        let mut writer = LogWriter::new(&mut bytes);
        if self.is_gap_pending || follows_gap {
            writer.write_row(row.iter().map(|_| f64::NAN))?;
        }
        writer.write_row(row.iter().copied())?;
        drop(writer);
        let result = self.append_bytes(&bytes);
        self.is_gap_pending = result.is_err();
        result.map_err(Error::from_io("write", &self.path))
    }

    /// Appends all of `bytes` or none.
    fn append_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.is_regular {
            return self.file.write_all(bytes);
        }
        self.roll_back()?;
        let length = self.file.seek(SeekFrom::End(0))?;
        // The file is new, or log rotation has emptied it.
        let header = if length == 0 { &self.header[..] } else { &[] };
        let result = self.file.write_all(&[header, bytes].concat());
        if result.is_err() {
            self.rollback_length = Some(length);
            // If this fails too, the next append tries again.
            let _ = self.roll_back();
        }
        result
    }

    fn roll_back(&mut self) -> io::Result<()> {
        if let Some(length) = self.rollback_length {
            self.file.set_len(length)?;
            self.rollback_length = None;
        }
        Ok(())
    }

    pub fn close(mut self) -> Result<()> {
        if !self.is_regular {
            return Ok(());
        }
        let result = self.roll_back().and_then(|()| self.file.sync_data());
        // Closing alone does not release a lock that a forked child has inherited.
        let _ = self.file.unlock();
        result.map_err(Error::from_io("write", &self.path))
    }
}
