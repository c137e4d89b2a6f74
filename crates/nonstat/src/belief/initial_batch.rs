//! The first rows, which are refitted as a batch after each row because no scale is known yet.

use lqr_core::{Cholesky, Matrix};
use sysid::MatrixNormal;

/// The ridge that keeps the normal equations regular, relative to each regressor's mean square.
const RIDGE: f64 = 1e-8;
/// The degrees of freedom of a given noise covariance.
const PRIOR_NOISE_ROWS: f64 = 20.0;
/// The degrees of freedom of the initial scale of the state prior.
const PRIOR_SCALE_DEGREES: f64 = 10.0;
/// With the state prior, each other regressor is expected to explain this fraction of the outputs'
/// mean square. Under a flat prior, the first tiny inputs would explain all of it.
const PRIOR_EXPLAINED_FRACTION: f64 = 0.15;

#[derive(Debug, Clone)]
pub(super) struct InitialBatch {
    /// `Σ vvᵀ` for `v = (z, y)` over the rows.
    pub gram: Matrix,
    pub rows: f64,
    /// Whether there are enough rows to search for changes.
    pub is_complete: bool,
    /// A prior estimate of the noise covariance, or zero.
    pub prior_noise: Matrix,
    /// The estimate of the noise covariance `W`.
    pub noise: Matrix,
    /// Whether the leading regressors are the previous outputs, with the prior
    /// `Aᵢⱼ ~ N(0, Wᵢᵢ / (λ n Wⱼⱼ))`; and `λ`, which follows MacKay's evidence update.
    pub has_state_prior: bool,
    pub prior_precision: f64,
    /// What the prior adds to the diagonal of the normal equations.
    penalties: Vec<f64>,
    precision: Matrix,
    cross: Matrix,
    factor: Cholesky,
}

impl InitialBatch {
    pub fn new(outputs: usize, regressors: usize) -> Self {
        Self {
            gram: Matrix::zeros(regressors + outputs, regressors + outputs),
            rows: 0.0,
            is_complete: false,
            prior_noise: Matrix::zeros(outputs, outputs),
            noise: Matrix::zeros(outputs, outputs),
            has_state_prior: false,
            prior_precision: 1.0,
            penalties: vec![0.0; regressors],
            precision: Matrix::zeros(regressors, regressors),
            cross: Matrix::zeros(outputs, regressors),
            factor: Cholesky::new(regressors),
        }
    }

    /// Writes `posterior` and `self.noise`, and returns the degrees of freedom of the latter.
    pub fn fit(&mut self, posterior: &mut MatrixNormal) -> f64 {
        let ((n, d), rows) = (posterior.mean.shape(), self.rows.max(1.0));
        let has_prior_noise = self.prior_noise.trace() > 0.0;
        let uses_state_prior = self.has_state_prior && !has_prior_noise && self.rows > 1.0;
        if !uses_state_prior {
            self.prior_precision = 1.0;
        }
        self.precision.copy_from_block(&self.gram, 0, 0);
        let fractions = (0..n).map(|i| rows * self.noise[(i, i)] / self.gram[(d + i, d + i)]);
        let noise_fraction = fractions.map(|fraction| fraction.min(1.0)).sum::<f64>() / n as f64;
        for j in 0..d {
            self.penalties[j] = if !(uses_state_prior && self.gram[(j, j)] > 0.0) {
                0.0
            } else if j < n {
                self.prior_precision * n as f64 * self.noise[(j, j)]
            } else {
                noise_fraction * self.gram[(j, j)] / (rows * PRIOR_EXPLAINED_FRACTION)
            };
            self.precision[(j, j)] += RIDGE * self.gram[(j, j)] / rows + self.penalties[j];
        }
        self.factor.factor_semidefinite(&self.precision);
        self.cross.copy_from_block(&self.gram, d, 0);
        posterior.mean.copy_from(&self.cross);
        self.factor.right_solve(&mut posterior.mean);
        posterior.column_covariance.set_zero();
        posterior.column_covariance.add_diagonal(1.0);
        self.factor.right_solve(&mut posterior.column_covariance);
        posterior.column_covariance.symmetrize();
        if uses_state_prior {
            self.update_prior_precision(posterior);
        }

        self.precision.copy_from_block(&self.gram, 0, 0);
        let mut degrees = (self.rows - posterior.column_covariance.inner(&self.precision)).max(0.0);
        self.noise.copy_from_block(&self.gram, d, d);
        self.noise.add_product(-1.0, &posterior.mean, self.cross.t());
        for j in (0..d).filter(|&j| self.penalties[j] > 0.0) {
            self.noise.add_outer(-self.penalties[j], posterior.mean.col(j), posterior.mean.col(j));
        }
        if has_prior_noise {
            self.noise.add_scaled(PRIOR_NOISE_ROWS, &self.prior_noise);
            degrees += PRIOR_NOISE_ROWS;
        } else if degrees < 0.9 {
            // There is no residual yet, so all of the output may be noise.
            self.noise.copy_from_block(&self.gram, d, d);
            self.noise.scale(1.0 / rows);
            degrees = 1.0;
        }
        self.noise.scale(1.0 / degrees);
        self.noise.symmetrize();
        for i in 0..n {
            self.noise[(i, i)] =
                self.noise[(i, i)].abs() + RIDGE * self.gram[(d + i, d + i)] / rows;
        }
        degrees
    }

    /// `λ ← γ / ‖A‖²`, for the number `γ` of coefficients that the data determine.
    fn update_prior_precision(&mut self, posterior: &MatrixNormal) {
        let (n, mut determined, mut norm) =
            (self.noise.rows(), PRIOR_SCALE_DEGREES, PRIOR_SCALE_DEGREES);
        for (j, &penalty) in
            self.penalties[..n].iter().enumerate().filter(|(_, penalty)| **penalty > 0.0)
        {
            determined += n as f64 * (1.0 - penalty * posterior.column_covariance[(j, j)]);
            let squares = (0..n).map(|i| posterior.mean[(i, j)].powi(2) / self.noise[(i, i)]);
            norm += squares.filter(|square| square.is_finite()).sum::<f64>() * penalty
                / self.prior_precision;
        }
        if (determined / norm).is_normal() {
            self.prior_precision = determined / norm;
        }
    }
}
