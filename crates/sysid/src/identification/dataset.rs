//! Sources of samples, and the part of one that is held in memory.

use std::ops::Range;

use lqr_core::{Matrix, ProblemError, check};

use crate::lagged::{ArxEstimator, IdentifyError, is_valid};

/// A long log is represented by this many windows.
const WINDOW_COUNT: usize = 4;

/// The samples at one time.
#[derive(Debug, Clone, Copy)]
pub struct Row<'a> {
    /// The inputs that are applied from this time on. A value that is not finite is a gap.
    pub inputs: &'a [f64],
    /// The outputs at this time.
    pub outputs: &'a [f64],
    /// Whether this row does not follow the previous one in time.
    pub starts_recording: bool,
}

/// Evenly spaced samples that can be read several times, and need not fit in memory.
pub trait Dataset {
    /// The numbers of inputs and of outputs.
    fn count_signals(&self) -> (usize, usize);

    /// Passes every row to `visit`, oldest first.
    ///
    /// # Errors
    /// [`IdentifyError::Read`] if the storage fails.
    fn visit_rows(&self, visit: &mut dyn FnMut(Row)) -> Result<(), IdentifyError>;
}

/// Samples in memory.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    /// A column for each input, then for each output; NaN in gaps.
    pub(super) columns: Vec<Vec<f64>>,
    pub(super) input_count: usize,
    /// For each recording, its first row here and in the source.
    pub(super) starts: Vec<(usize, usize)>,
    pub(super) source_row_count: usize,
}

impl Samples {
    /// One recording, with a row for each sample and a column for each signal.
    ///
    /// # Errors
    /// Unless `inputs` and `outputs` have the same number of rows.
    pub fn new(inputs: &Matrix, outputs: &Matrix) -> Result<Self, ProblemError> {
        check::shape("outputs", outputs, inputs.rows(), outputs.cols())?;
        let clean = |&value: &f64| if is_valid(value) { value } else { f64::NAN };
        let split = |matrix: &Matrix| -> Vec<Vec<f64>> {
            (0..matrix.cols()).map(|j| matrix.col(j).iter().map(clean).collect()).collect()
        };
        let columns = [split(inputs), split(outputs)].concat();
        Ok(Self {
            columns,
            input_count: inputs.cols(),
            starts: vec![(0, 0)],
            source_row_count: inputs.rows(),
        })
    }

    /// Copies all rows of `dataset`, or, if there are more than `max_rows`, the windows in which
    /// the inputs move most.
    pub(super) fn collect(dataset: &dyn Dataset, max_rows: usize) -> Result<Self, IdentifyError> {
        let (input_count, output_count) = dataset.count_signals();
        let windows = select_windows(dataset, max_rows)?;
        let columns = vec![Vec::new(); input_count + output_count];
        let (mut samples, mut index) = (Self { columns, input_count, ..Self::default() }, 0);
        dataset.visit_rows(&mut |row| {
            if let Some(window) = windows.iter().find(|window| window.contains(&index)) {
                if row.starts_recording || index == window.start {
                    samples.starts.push((samples.row_count(), index));
                }
                for (column, &value) in
                    samples.columns.iter_mut().zip(row.inputs.iter().chain(row.outputs))
                {
                    column.push(if is_valid(value) { value } else { f64::NAN });
                }
            }
            index += 1;
        })?;
        Ok(Self { source_row_count: index, ..samples })
    }

    pub(super) fn row_count(&self) -> usize {
        self.columns.first().map_or(0, Vec::len)
    }

    pub(super) fn list_recordings(&self) -> Vec<Range<usize>> {
        let ends = self.starts.iter().skip(1).map(|start| start.0).chain([self.row_count()]);
        self.starts.iter().zip(ends).map(|(start, end)| start.0..end).collect()
    }

    /// Returns a copy in which a recording starts after each gap in the inputs.
    pub(super) fn split_at_input_gaps(&self) -> Self {
        let has_gap = |t: usize| self.columns[..self.input_count].iter().any(|u| u[t].is_nan());
        let rows = (1..self.row_count()).filter(|&t| has_gap(t - 1) && !has_gap(t));
        let mut split = self.clone();
        split.starts.extend(rows.map(|row| (row, self.find_source_row(row))));
        split.starts.sort_unstable();
        split.starts.dedup();
        split
    }

    /// Returns the index that `row` has in the source.
    pub(super) fn find_source_row(&self, row: usize) -> usize {
        let (start, source) = self.starts[self.starts.partition_point(|start| start.0 <= row) - 1];
        source + row - start
    }

    fn visit_first_rows(&self, count: usize, visit: &mut dyn FnMut(Row)) {
        let mut values = vec![0.0; self.columns.len()];
        for recording in self.list_recordings() {
            for t in recording.start..recording.end.min(count) {
                values.iter_mut().zip(&self.columns).for_each(|(value, column)| *value = column[t]);
                let (inputs, outputs) = values.split_at(self.input_count);
                visit(Row { inputs, outputs, starts_recording: t == recording.start });
            }
        }
    }

    pub(super) fn push_first_rows(&self, count: usize, estimator: &mut ArxEstimator) {
        self.visit_first_rows(count, &mut |row| {
            if row.starts_recording {
                estimator.start_recording();
            }
            estimator.push(row.inputs, row.outputs);
        });
    }
}

impl Dataset for Samples {
    fn count_signals(&self) -> (usize, usize) {
        (self.input_count, self.columns.len() - self.input_count)
    }

    fn visit_rows(&self, visit: &mut dyn FnMut(Row)) -> Result<(), IdentifyError> {
        self.visit_first_rows(usize::MAX, visit);
        Ok(())
    }
}

/// Returns disjoint ranges of at most `max_rows` rows in all. Each greedily maximizes the sum over
/// the inputs of the square root of the fraction of that input's total variation that is covered.
fn select_windows(
    dataset: &dyn Dataset,
    max_rows: usize,
) -> Result<Vec<Range<usize>>, IdentifyError> {
    let (window_length, input_count) = (max_rows / WINDOW_COUNT, dataset.count_signals().0);
    let (mut variations, mut row_count) = (Vec::<Vec<f64>>::new(), 0);
    let (mut previous, mut remaining) = (vec![f64::NAN; input_count], 0);
    // Blocks of a quarter window, so that a window can start shortly before a move.
    let block_length = (window_length / 4).max(1);
    dataset.visit_rows(&mut |row| {
        if remaining == 0 {
            variations.push(vec![0.0; input_count]);
            remaining = block_length;
        }
        let sums = variations.last_mut().into_iter().flatten();
        for ((sum, previous), &input) in sums.zip(&mut previous).zip(row.inputs) {
            if is_valid(input) {
                *sum += (input - std::mem::replace(previous, input)).abs().max(0.0);
            }
        }
        (row_count, remaining) = (row_count + 1, remaining - 1);
    })?;
    if row_count <= max_rows {
        return Ok(Vec::from_iter(Some(0..row_count)));
    }
    let totals: Vec<f64> =
        (0..input_count).map(|j| variations.iter().map(|v| v[j]).sum()).collect();
    let mut is_selected = vec![false; variations.len()];
    let mut covered = vec![0.0; input_count];
    for _ in 0..WINDOW_COUNT {
        // Only the second and third block count: the first is a baseline, the last a response.
        let add_window = |start: usize, j: usize| {
            let blocks = (start + usize::from(start > 0)..start + 3).filter(|&k| !is_selected[k]);
            covered[j] + blocks.map(|k| variations[k][j]).sum::<f64>()
        };
        let compute_coverage = |start: usize| -> f64 {
            (0..input_count).map(|j| (add_window(start, j) / totals[j]).max(0.0).sqrt()).sum()
        };
        // Ties, as after a single step, go to the window that extends a selected one.
        let rank = |start: usize| {
            let is_extension = start > 0 && is_selected[start - 1] && !is_selected[start];
            compute_coverage(start) + 1e-3 * f64::from(is_extension)
        };
        let starts = (0..variations.len() - 3).rev();
        let Some(start) = starts.max_by(|&a, &b| rank(a).total_cmp(&rank(b))) else { break };
        covered = (0..input_count).map(|j| add_window(start, j)).collect();
        is_selected[start..start + 4].fill(true);
    }
    let (mut windows, mut start) = (Vec::new(), 0);
    for run in is_selected.chunk_by(|a, b| a == b) {
        let end = start + run.len() * block_length;
        windows.extend(run[0].then_some(start..end));
        start = end;
    }
    Ok(windows)
}
