//! Detects changes of the dynamics in the one-step errors of a recursive ARX estimate.
//!
//! Each output's errors are divided by their robust scale. A CUSUM test of their negative
//! log-likelihood detects large changes within a few rows. A score test correlates them with the
//! signatures of a change of offset, gain, speed or level, and normalizes each correlation by its
//! own history, so that a model which never fitted well raises no alarms.

use lqr_core::ProblemError;
use lqr_core::vector::dot;
use serde::Serialize;

use super::monitor::{CLIP_THRESHOLD, ResidualMonitor};
use super::rls::SquareRootRls;
use super::window::{Shape, Window};

/// Steps without tests after the start or a change, besides one for each regressor.
const WARM_UP_STEPS: usize = 25;

/// A change of the dynamics. Rows count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The first row whose outputs show it.
    pub row: u64,
    /// The row at which a test exceeded its threshold.
    pub detected_at: u64,
}

/// Tests the rows of a log for changes, in constant time and memory.
#[derive(Debug, Clone)]
pub struct ChangeDetector {
    window: Window,
    tests: ResidualTests,
    row_count: u64,
}

#[derive(Debug, Clone)]
struct ResidualTests {
    shape: Shape,
    rls: SquareRootRls,
    monitors: Vec<ResidualMonitor>,
    steps_since_change: usize,
    errors: Vec<f64>,
    /// The inputs' term of each prediction, and 1 for each regressor that is an input.
    input_terms: Vec<f64>,
    input_mask: Vec<f64>,
    /// The part of each lagged output that may be an outlier, and for how many more steps.
    outliers: Vec<f64>,
    outlier_steps: usize,
    latest_outliers: Vec<f64>,
}

impl ChangeDetector {
    /// # Errors
    /// As [`ArxEstimator::new`](super::ArxEstimator::new).
    pub fn new(input_count: usize, output_count: usize, lags: usize) -> Result<Self, ProblemError> {
        let shape = Shape::new(input_count, output_count, lags)?;
        let regressor_count = shape.regressor_count();
        let tests = ResidualTests {
            shape,
            rls: SquareRootRls::new(regressor_count, output_count),
            monitors: vec![ResidualMonitor::new(); output_count],
            steps_since_change: 0,
            errors: vec![0.0; output_count],
            input_terms: vec![0.0; output_count],
            input_mask: (0..regressor_count).map(|j| f64::from(shape.is_input(j))).collect(),
            outliers: vec![0.0; regressor_count],
            outlier_steps: 0,
            latest_outliers: vec![0.0; output_count],
        };
        Ok(Self { window: Window::new(shape), tests, row_count: 0 })
    }

    /// Declares that the next row does not follow the previous one in time.
    pub fn start_recording(&mut self) {
        self.window.clear();
    }

    /// Appends a row, and returns the change that it reveals, if any.
    ///
    /// # Panics
    /// If a slice has another length than was given to [`ChangeDetector::new`].
    pub fn push(&mut self, inputs: &[f64], outputs: &[f64]) -> Option<Change> {
        self.row_count += 1;
        let mut onset = None;
        lqr_core::lanes::dispatch_simd(
            #[inline(always)]
            || {
                self.window.push(
                    inputs,
                    outputs,
                    #[inline(always)]
                    |step| onset = self.tests.update(step, self.row_count),
                );
            },
        );
        onset.map(|row| Change { row, detected_at: self.row_count })
    }
}

impl ResidualTests {
    /// Returns the row at which a change began, if this step reveals one.
    #[inline(always)]
    fn update(&mut self, step: &[f64], row: u64) -> Option<u64> {
        let (regressor, outputs) = step.split_at(self.shape.regressor_count());
        let mut is_uninformative = self.rls.is_converged();
        for (i, monitor) in self.monitors.iter().enumerate() {
            let predicted;
            [predicted, self.input_terms[i]] =
                predict(self.rls.get_coefficients(i), regressor, &self.input_mask);
            self.errors[i] = outputs[i] - predicted;
            is_uninformative &= monitor.is_within_two_sigma(self.errors[i]);
        }
        // The leverage is most of the work for a model of many lags.
        let leverage = if is_uninformative { 0.0 } else { self.rls.compute_leverage(regressor) };
        self.steps_since_change += 1;
        let is_enabled = self.steps_since_change > regressor.len() + WARM_UP_STEPS;
        let (mut weight, mut onset) = (1.0_f64, None);
        for (i, monitor) in self.monitors.iter_mut().enumerate() {
            let coefficients = self.rls.get_coefficients(i);
            let (error, previous) = (self.errors[i], regressor[1 + i]);
            // An outlier in a lagged output corrupts this prediction too, and should count once.
            let correction =
                if self.outlier_steps > 0 { dot(coefficients, &self.outliers) } else { 0.0 };
            let corrected = error + correction;
            let is_corrupted = corrected.abs() < error.abs();
            let tested = if is_corrupted { corrected } else { error };
            let score = monitor.standardize_error(tested, leverage, outputs[i] - previous);
            self.latest_outliers[i] =
                if score.abs() > CLIP_THRESHOLD + 1.0 { corrected } else { 0.0 };
            if is_corrupted {
                weight = 0.0;
            } else if score.abs() > CLIP_THRESHOLD {
                weight = weight.min((CLIP_THRESHOLD / score).powi(2));
            }
            let signatures = [self.input_terms[i], outputs[i] - error - previous, previous];
            let signatures = monitor.normalize_signatures(signatures, self.steps_since_change);
            if is_enabled {
                onset = onset.or(monitor.update_tests(score, signatures, row));
            }
        }
        self.rls.update(&self.errors, leverage, weight);
        self.shift_outliers();
        if onset.is_some() {
            self.steps_since_change = 0;
            self.rls.reset_covariance();
            self.monitors.iter_mut().for_each(ResidualMonitor::reset_tests);
        }
        onset
    }

    #[inline(always)]
    fn shift_outliers(&mut self) {
        let is_new = self.latest_outliers.iter().any(|&outlier| outlier != 0.0);
        if is_new || self.outlier_steps > 0 {
            let signal_count = self.shape.signal_count();
            self.outliers
                .copy_within(1..self.shape.regressor_count() - signal_count, 1 + signal_count);
            self.outliers[1..][..self.shape.output_count].copy_from_slice(&self.latest_outliers);
            self.outlier_steps = if is_new { self.shape.lags } else { self.outlier_steps - 1 };
        }
    }
}

/// A prediction, and the part of it that `mask` selects. Four partial sums hide the latency.
#[inline(always)]
fn predict(coefficients: &[f64], regressor: &[f64], mask: &[f64]) -> [f64; 2] {
    let [(c, c_rest), (r, r_rest), (m, m_rest)] =
        [coefficients.as_chunks::<4>(), regressor.as_chunks(), mask.as_chunks()];
    let (mut all, mut part) = ([0.0; 4], [0.0; 4]);
    for ((c, r), m) in c.iter().zip(r).zip(m) {
        for k in 0..4 {
            (all[k], part[k]) = (all[k] + c[k] * r[k], part[k] + c[k] * r[k] * m[k]);
        }
    }
    let mut sums = [all.iter().sum(), part.iter().sum()];
    for ((c, r), m) in c_rest.iter().zip(r_rest).zip(m_rest) {
        sums = [sums[0] + c * r, sums[1] + c * r * m];
    }
    sums
}
