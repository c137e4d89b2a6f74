//! Turns rows of a log into the steps of a regression.

use lqr_core::{ProblemError, check};

use super::{MAX_MAGNITUDE, MAX_REGRESSORS, MAX_SIGNALS};

/// The sizes of a model, and the index of each value in a regressor.
///
/// A regressor is `[1, y[t], u[t], y[t−1], u[t−1], …]`, so that of fewer lags is a prefix of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shape {
    pub input_count: usize,
    pub output_count: usize,
    pub lags: usize,
}

impl Shape {
    pub fn new(input_count: usize, output_count: usize, lags: usize) -> Result<Self, ProblemError> {
        check::count("inputs", input_count as u64, MAX_SIGNALS as u64 - 1)?;
        check::count("outputs", output_count as u64, (MAX_SIGNALS - input_count) as u64)?;
        check::count("lags", lags as u64, (MAX_REGRESSORS / (input_count + output_count)) as u64)?;
        Ok(Self { input_count, output_count, lags })
    }

    pub fn signal_count(self) -> usize {
        self.input_count + self.output_count
    }

    pub fn regressor_count(self) -> usize {
        1 + self.lags * self.signal_count()
    }

    pub fn output_index(self, lag: usize, output: usize) -> usize {
        1 + lag * self.signal_count() + output
    }

    pub fn input_index(self, lag: usize, input: usize) -> usize {
        self.output_index(lag, self.output_count + input)
    }

    pub fn is_input(self, index: usize) -> bool {
        index > 0 && (index - 1) % self.signal_count() >= self.output_count
    }

    /// The index in a regressor of each column of `[A₀ … B₀ … c]`.
    pub fn list_coefficient_indices(self) -> Vec<usize> {
        let mut indices: Vec<usize> = (1..self.regressor_count()).collect();
        indices.sort_by_key(|&index| self.is_input(index));
        indices.push(0);
        indices
    }
}

/// Whether `value` is not a gap.
#[inline(always)]
pub(crate) fn is_valid(value: f64) -> bool {
    value.abs() <= MAX_MAGNITUDE
}

/// The latest rows, relative to the first complete row so that large offsets cost no accuracy.
#[derive(Debug, Clone)]
pub(super) struct Window {
    shape: Shape,
    /// The regressor, then the outputs that it predicts.
    step: Vec<f64>,
    origin: Vec<f64>,
    rows_since_gap: usize,
}

impl Window {
    pub fn new(shape: Shape) -> Self {
        let mut step = vec![0.0; shape.regressor_count() + shape.output_count];
        step[0] = 1.0;
        Self { shape, step, origin: Vec::with_capacity(shape.signal_count()), rows_since_gap: 0 }
    }

    /// The row `[y, u]` that is subtracted from all; empty before the first complete row.
    pub fn origin(&self) -> &[f64] {
        &self.origin
    }

    /// Discards the lagged values.
    pub fn clear(&mut self) {
        self.rows_since_gap = 0;
    }

    /// Appends a row, and passes the step that it completes, if any, to `use_step`.
    #[inline(always)]
    pub fn push(&mut self, inputs: &[f64], outputs: &[f64], use_step: impl FnOnce(&[f64])) {
        let Shape { input_count, output_count, lags } = self.shape;
        assert_eq!((inputs.len(), outputs.len()), (input_count, output_count), "size of a row");
        let (signal_count, regressor_count) =
            (input_count + output_count, self.shape.regressor_count());
        let has_outputs = outputs.iter().all(|&y| is_valid(y));
        if has_outputs && self.rows_since_gap >= lags {
            subtract(&mut self.step[regressor_count..], outputs, &self.origin);
            use_step(&self.step);
        }
        if !(has_outputs && inputs.iter().all(|&u| is_valid(u))) {
            return self.clear();
        }
        if self.origin.is_empty() {
            self.origin.extend(outputs.iter().chain(inputs));
        }
        self.rows_since_gap += 1;
        self.step.copy_within(1..regressor_count - signal_count, 1 + signal_count);
        subtract(&mut self.step[1..], outputs, &self.origin);
        subtract(&mut self.step[1 + output_count..], inputs, &self.origin[output_count..]);
    }
}

#[inline(always)]
fn subtract(difference: &mut [f64], values: &[f64], origin: &[f64]) {
    for ((difference, value), origin) in difference.iter_mut().zip(values).zip(origin) {
        *difference = value - origin;
    }
}
