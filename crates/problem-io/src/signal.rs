//! The test signal of a problem file, for recording a log.

use std::io::{BufWriter, Write};

use excitation::TestSignal;
use lqr_core::{Polytope, check};

use crate::log::LogWriter;
use crate::problem::{KeyContext, commands, require_key};
use crate::{Document, Result};

const MAX_STEP_COUNT: u64 = 1_000_000;

/// The options of `signal`.
#[derive(Debug, Clone, Copy)]
pub struct SignalOptions {
    /// The number of rows, from 1 to 1,000,000.
    pub steps: u64,
    /// The mean number of rows between switches.
    pub hold: f64,
    /// The fraction of each input's range to use.
    pub amplitude: f64,
    /// The seed of the switching times.
    pub seed: u64,
}

impl Default for SignalOptions {
    fn default() -> Self {
        Self { steps: 1000, hold: 10.0, amplitude: 0.5, seed: 1 }
    }
}

/// A test signal within a problem file's input and move constraints.
pub struct Signal {
    /// The name of each input.
    pub input_names: Vec<String>,
    /// The file's constraints that an open-loop signal cannot enforce.
    pub notes: Vec<&'static str>,
    generator: TestSignal,
    remaining_row_count: u64,
}

impl Signal {
    /// The signal is centred on `cost.u_ref`, or else on the middle of each input's range.
    ///
    /// # Errors
    /// If an option or key is invalid, or a key cannot be honoured.
    pub fn read(document: &Document, options: SignalOptions) -> Result<Self> {
        check::count("steps", options.steps, MAX_STEP_COUNT)?;
        document.read_problem(&commands::SIGNAL, |problem| {
            let input_names = require_key(&problem.signals, "signals")?.read_names()?.0.to_vec();
            let input_count = input_names.len();
            let input_set = problem.limits.read_bounded_input_set(input_count)?;
            let bounds = input_set.lower().iter().zip(input_set.upper());
            let centre = match &problem.cost.u_ref {
                Some(centre) => centre.to_vector(input_count).at_key("cost.u_ref")?,
                None => bounds.map(|(lower, upper)| lower.midpoint(*upper)).collect(),
            };
            let move_set = Polytope::boxed(&problem.limits.read_move_bounds(input_count)?)?;
            let generator = TestSignal::new(input_set, options.hold, options.seed)?
                .around(&centre, options.amplitude)?
                .with_move_limits(move_set)
                .at_key("limits.du_min")?;
            let notes = problem.notes.clone();
            Ok(Self { input_names, notes, generator, remaining_row_count: options.steps })
        })
    }

    /// The inputs of the next sample; `None` after the last.
    pub fn next_row(&mut self) -> Option<&[f64]> {
        self.remaining_row_count = self.remaining_row_count.checked_sub(1)?;
        Some(self.generator.step())
    }

    /// Streams the rows as CSV with a header.
    ///
    /// # Errors
    /// If `sink` fails.
    pub fn write_csv(mut self, sink: impl Write) -> Result<()> {
        let mut writer = LogWriter::new(sink);
        writer.write_header(&self.input_names)?;
        while let Some(row) = self.next_row() {
            writer.write_row(row.iter().copied())?;
        }
        writer.flush()
    }

    /// Streams `{"inputs": [name, ..], "u": [row, ..]}` and a line feed.
    ///
    /// # Errors
    /// If `sink` fails.
    pub fn write_json(mut self, sink: impl Write) -> Result<()> {
        let (mut writer, mut separator) = (BufWriter::with_capacity(1 << 16, sink), "");
        write!(writer, "{{\"inputs\":{},\"u\":[", serde_json::to_string(&self.input_names)?)?;
        while let Some(row) = self.next_row() {
            writer.write_all(std::mem::replace(&mut separator, ",").as_bytes())?;
            serde_json::to_writer(&mut writer, row)?;
        }
        writeln!(writer, "]}}")?;
        Ok(writer.flush()?)
    }
}
