//! A prior from the plant's own past: a plant that keeps changing tends to stay near its mean.
//!
//! The estimator models change as a random walk, so its error accumulates in the directions that
//! feedback does not excite. Here each column of `[A B]` is a random effect, whose mean and variance
//! are those of its past estimates. A plant that has never changed has no such prior.

use lqr_core::{Matrix, vector};
use nonstat::{ChangeBelief, StateVisitor};
use sysid::MatrixNormal;

use super::conditioning::ColumnConditioning;

/// The prior's variance is `(VARIANCE_MARGIN + SAMPLE_MARGIN / (k − 1))` times the past estimates',
/// after `k` jumps or the equivalent drift.
const VARIANCE_MARGIN: f64 = 1.3;
const SAMPLE_MARGIN: f64 = 5.0;
/// This fraction of their error variance is added, since a change that feedback hides does not move them.
const ERROR_FRACTION: f64 = 0.4;

#[derive(Debug, Clone, Copy, Default)]
struct ColumnStatistics {
    weight: f64,
    /// The variance of the estimates, and the mean of their posterior variances, in units of the noise.
    variance: f64,
    error_variance: f64,
}

#[derive(Debug, Clone)]
pub(super) struct LongRunPrior {
    mean: Matrix,
    columns: Vec<ColumnStatistics>,
    /// The number of times that drift has replaced the estimator's information, over two.
    drift_count: f64,
    /// The estimator's step count at the last update.
    step: u64,
    covariance: Matrix,
    conditioning: ColumnConditioning,
}

impl LongRunPrior {
    /// For the first `width` columns of a matrix of `shape`.
    pub fn new(shape: (usize, usize), width: usize) -> Self {
        Self {
            mean: Matrix::zeros(shape.0, width),
            columns: vec![ColumnStatistics::default(); width],
            drift_count: 0.0,
            step: 0,
            covariance: Matrix::zeros(width, width),
            conditioning: ColumnConditioning::new(shape, width),
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_matrix("long_run.mean", &mut self.mean);
        for column in &mut self.columns {
            visitor.visit_number("long_run.weights", &mut column.weight);
            visitor.visit_number("long_run.variances", &mut column.variance);
            visitor.visit_number("long_run.error_variances", &mut column.error_variance);
        }
        visitor.visit_number("long_run.drift_count", &mut self.drift_count);
        visitor.visit_integer("long_run.step", &mut self.step);
    }

    /// Adds `parameters`, the posterior of `estimator`, to the statistics, and then conditions it on them.
    pub fn update_and_apply(&mut self, parameters: &mut MatrixNormal, estimator: &ChangeBelief) {
        let (n, width) = self.mean.shape();
        let step = std::mem::replace(&mut self.step, estimator.steps());
        let step_count = self.step.saturating_sub(step) as f64;
        // A step's weight is proportional to its index, so the first estimates are forgotten.
        let discount = (step as f64 + 1.0) / (self.step as f64 + 1.0);
        let change_count = self.drift_count + estimator.changes().len() as f64;
        let margin = VARIANCE_MARGIN + SAMPLE_MARGIN / (change_count - 1.0);
        self.covariance.copy_from_block(&parameters.column_covariance, 0, 0);
        for (j, diffusion) in estimator.diffusion().take(width).enumerate() {
            let (column, error_variance) = (&mut self.columns[j], self.covariance[(j, j)]);
            let residual = self.conditioning.residual.col_mut(j);
            residual.copy_from_slice(parameters.mean.col(j));
            vector::add_scaled(residual, -1.0, self.mean.col(j));
            let square = estimator.inverse_noise().bilinear(residual, residual) / n as f64;
            let weight = step_count / (error_variance + column.variance);
            if error_variance > 0.0 && weight.is_normal() && square.is_finite() {
                self.drift_count += 0.5 * step_count * diffusion / (error_variance * width as f64);
                column.weight = discount * column.weight + weight;
                let rate = weight / column.weight;
                vector::add_scaled(self.mean.col_mut(j), rate, residual);
                column.variance = (1.0 - rate) * (column.variance + rate * square);
                column.error_variance += rate * (error_variance - column.error_variance);
            }
            // The prior has heavy tails: its variance grows with a residual that it does not explain.
            let variance = margin * (column.variance + ERROR_FRACTION * column.error_variance);
            self.covariance[(j, j)] += variance.max(0.5 * square - error_variance);
        }
        if change_count > 1.0 && self.covariance.is_finite() {
            self.conditioning.factor.factor_semidefinite(&self.covariance);
            self.conditioning.update_distribution(parameters);
        }
    }
}
