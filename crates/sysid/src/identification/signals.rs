//! Standardized signals, divided into segments of known inputs.

use std::ops::Range;

use super::dataset::Samples;
use crate::qr::StreamingQr;

/// A gap in the inputs of at most this many rows is interpolated, and may be bridged.
const MAX_BRIDGED_ROWS: usize = 10;
/// Short gaps start new segments only if they are this many rows apart on average.
const MIN_MEAN_SEGMENT_ROWS: usize = 200;
/// Shorter segments are dropped.
pub(super) const MIN_SEGMENT_ROWS: usize = 8;

/// The distribution of a signal over a log, without gaps and outliers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SignalStatistics {
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub standard_deviation: f64,
    /// The minimum.
    pub min: f64,
    /// The maximum.
    pub max: f64,
}

impl SignalStatistics {
    pub(super) fn new(values: &[f64]) -> Self {
        let valid = || values.iter().copied().filter(|value| !value.is_nan());
        let count = valid().count().max(1) as f64;
        let (min, max) = (valid().fold(f64::NAN, f64::min), valid().fold(f64::NAN, f64::max));
        let mean = min + valid().map(|value| value - min).sum::<f64>() / count;
        let variance = valid().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
        Self { mean, standard_deviation: variance.sqrt(), min, max }
    }

    /// Whether the signal never moves.
    pub fn is_constant(&self) -> bool {
        self.standard_deviation == 0.0
    }

    /// The standard deviation, or 1 for a constant signal.
    pub fn scale(&self) -> f64 {
        if self.is_constant() { 1.0 } else { self.standard_deviation }
    }
}

/// Consecutive rows that are predicted from one initial state.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Segment {
    /// Inputs before this row are taken to equal this row's.
    pub history_start: usize,
    pub rows: Range<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Signals {
    /// Short gaps are interpolated, and long ones hold the previous value.
    pub inputs: Vec<Vec<f64>>,
    /// Gaps are NaN.
    pub outputs: Vec<Vec<f64>>,
    pub segments: Vec<Segment>,
}

impl Signals {
    /// Standardizes each column of `samples` by its entry of `statistics`.
    pub fn new(samples: &Samples, statistics: &[SignalStatistics]) -> Self {
        let standardize = |(column, statistics): (&Vec<f64>, &SignalStatistics)| -> Vec<f64> {
            column.iter().map(|value| (value - statistics.mean) / statistics.scale()).collect()
        };
        let mut inputs: Vec<_> = samples.columns.iter().zip(statistics).map(standardize).collect();
        let outputs = inputs.split_off(samples.input_count);
        let mut segments = Vec::new();
        for recording in samples.list_recordings() {
            segments.extend(split_recording(&inputs, recording.clone()));
            for input in &mut inputs {
                interpolate_short_gaps(&mut input[recording.clone()]);
                fill_gaps(&mut input[recording.clone()]);
            }
        }
        segments.retain(|segment| segment.rows.len() >= MIN_SEGMENT_ROWS);
        Self { inputs, outputs, segments }
    }

    /// Whether a segment spans a gap in the inputs of `samples`, from which these signals were made.
    pub fn has_bridged_gap(&self, samples: &Samples) -> bool {
        let has_gap =
            |rows: &Range<usize>, input: &[f64]| input[rows.clone()].iter().any(|u| u.is_nan());
        let inputs = &samples.columns[..samples.input_count];
        self.segments.iter().any(|segment| inputs.iter().any(|input| has_gap(&segment.rows, input)))
    }

    /// The estimation of `outputs` on all segments.
    pub fn select_outputs(&self, outputs: Range<usize>) -> Problem<'_> {
        Problem::new(self, outputs, self.segments.clone())
    }

    /// The number of measurements of the output that has the fewest.
    pub fn count_min_samples(&self) -> usize {
        self.select_outputs(0..self.outputs.len()).min_sample_count()
    }

    /// Twice the number of parameters of a first-order model.
    pub fn count_required_samples(&self) -> usize {
        2 * (2 * self.inputs.len() + 3)
    }

    /// Returns the segments without the first rows of each recording, whose inputs before the
    /// longest of `delays` were not logged. If the inputs are usually constant for that long, the
    /// plant is taken to start at rest and the rows are kept.
    pub fn trim_segments<'a>(&self, delays: impl IntoIterator<Item = &'a f64>) -> Vec<Segment> {
        let delay = delays.into_iter().copied().fold(0.0, f64::max).ceil() as usize;
        let row_count = self.inputs[0].len();
        // A difference below a tenth of the standard deviation is noise, not a move.
        let is_held = |&t: &usize| {
            let has_moved =
                |u: &Vec<f64>| (1..=4).any(|k| (u[t] - u[t - k * delay / 4]).abs() > 0.1);
            !self.inputs.iter().any(has_moved)
        };
        let is_at_rest = 2 * (delay..row_count).filter(is_held).count() + delay > row_count;
        let skipped = if is_at_rest { 0 } else { delay };
        let trim = |segment: &Segment| {
            let rows = segment.rows.start.max(segment.history_start + skipped)..segment.rows.end;
            (rows.len() >= MIN_SEGMENT_ROWS).then_some(Segment { rows, ..*segment })
        };
        let trimmed: Vec<_> = self.segments.iter().filter_map(trim).collect();
        if trimmed.is_empty() { self.segments.clone() } else { trimmed }
    }
}

fn split_recording(inputs: &[Vec<f64>], recording: Range<usize>) -> Vec<Segment> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for t in recording.clone().filter(|&t| inputs.iter().all(|input| !input[t].is_nan())) {
        match runs.last_mut() {
            Some(run) if run.end == t => run.end += 1,
            _ => runs.push(t..t + 1),
        }
    }
    let are_gaps_frequent = runs.len() > 2 + recording.len() / MIN_MEAN_SEGMENT_ROWS;
    let mut segments: Vec<Segment> = Vec::new();
    for rows in runs {
        match segments.last_mut() {
            Some(last) if rows.start - last.rows.end <= MAX_BRIDGED_ROWS => {
                if are_gaps_frequent {
                    last.rows.end = rows.end;
                } else {
                    let history_start = last.history_start;
                    segments.push(Segment { history_start, rows });
                }
            }
            _ => segments.push(Segment { history_start: rows.start, rows }),
        }
    }
    segments
}

/// Fills each short gap with the best linear prediction from its two neighbours, under the signal's
/// own autocorrelation. That error is uncorrelated with the filled signal, so it acts as noise; the
/// error of holding the last value is not, and biases the gains towards zero.
fn interpolate_short_gaps(values: &mut [f64]) {
    if !values.iter().any(|value| value.is_nan()) {
        return;
    }
    let SignalStatistics { mean, standard_deviation, .. } = SignalStatistics::new(values);
    // The variogram, which is 1 minus the autocorrelation.
    let variogram: [f64; MAX_BRIDGED_ROWS + 2] = std::array::from_fn(|lag| {
        let squares = values.iter().zip(values.iter().skip(lag)).map(|(a, b)| (a - b).powi(2));
        SignalStatistics::new(&squares.collect::<Vec<_>>()).mean
            / (2.0 * standard_deviation.powi(2))
    });
    let divide = |a: f64, b: f64| if (a / b).is_finite() { (a / b).clamp(-1.0, 1.0) } else { 0.0 };
    let known_rows: Vec<_> = (0..values.len()).filter(|&t| !values[t].is_nan()).collect();
    for &[start, end] in known_rows.array_windows() {
        let Some(&total) = variogram.get(end - start) else { continue };
        let (level, slope) =
            (values[start].midpoint(values[end]) - mean, (values[end] - values[start]) / 2.0);
        for t in start + 1..end {
            let (before, after) = (variogram[t - start], variogram[end - t]);
            values[t] = mean
                + level * divide(2.0 - before - after, 2.0 - total)
                + slope * divide(before - after, total);
        }
    }
}

/// Replaces each NaN by the previous number, or at the start by the first.
pub(super) fn fill_gaps(values: &mut [f64]) {
    let mut held = values.iter().copied().find(|value| !value.is_nan()).unwrap_or(0.0);
    for value in values {
        held = if value.is_nan() { held } else { *value };
        *value = held;
    }
}

/// The estimation of one group of outputs from all inputs.
#[derive(Clone)]
pub(super) struct Problem<'a> {
    pub inputs: &'a [Vec<f64>],
    pub outputs: &'a [Vec<f64>],
    pub segments: Vec<Segment>,
    /// The number of measurements of each output in `segments`.
    pub sample_counts: Vec<usize>,
}

impl<'a> Problem<'a> {
    pub fn new(signals: &'a Signals, outputs: Range<usize>, segments: Vec<Segment>) -> Self {
        let outputs = &signals.outputs[outputs];
        let count_samples = |output: &Vec<f64>| {
            segments
                .iter()
                .flat_map(|segment| &output[segment.rows.clone()])
                .filter(|y| !y.is_nan())
                .count()
        };
        let sample_counts = outputs.iter().map(count_samples).collect();
        Self { inputs: &signals.inputs, outputs, segments, sample_counts }
    }

    pub fn min_sample_count(&self) -> usize {
        self.sample_counts.iter().copied().min().unwrap_or(0)
    }

    pub fn max_segment_length(&self) -> usize {
        self.segments.iter().map(|segment| segment.rows.len()).max().unwrap_or(0)
    }
}

/// Factors the matrix whose row `t` is 1 followed by `signal[t − lag]` for each of `columns`, over
/// the rows of `segments` that have all those values.
pub(super) fn factor_lagged(segments: &[Segment], columns: &[(&[f64], usize)]) -> StreamingQr {
    let max_lag = columns.iter().map(|column| column.1).max().unwrap_or(0);
    let (mut qr, mut row) = (StreamingQr::new(1 + columns.len()), vec![1.0; 1 + columns.len()]);
    for t in segments.iter().flat_map(|segment| segment.rows.start + max_lag..segment.rows.end) {
        let mut has_gap = false;
        for (value, &(signal, lag)) in row[1..].iter_mut().zip(columns) {
            *value = signal[t - lag];
            has_gap |= value.is_nan();
        }
        if !has_gap {
            qr.push(&row);
        }
    }
    qr
}
