//! Noise with a Gaussian center and the tails of Student's t, a covariance that is learned slowly and
//! a level that adapts fast.
//!
//! Each row has one weight `λ`, that of reweighted least squares for this density. It applies in every
//! update, which bounds the influence of an outlier on all of them.

use lqr_core::{Cholesky, Matrix};

use super::scales::Scales;
use super::{StateVisitor, compute_chi_squared_quantile};

/// The rows over which the covariance is averaged.
const MEMORY: f64 = 2000.0;
/// The level averages over about this many numbers.
const LEVEL_MEMORY: f64 = 200.0;
/// `ν`. With more, one outlier is evidence of a jump; with fewer, a jump is detected later.
const TAIL_DEGREES: f64 = 14.0;
/// The smallest variance of an output, relative to its mean square.
const FLOOR: f64 = 1e-9;
const OUTLIER_QUANTILE: f64 = 0.999;

#[derive(Debug, Clone)]
pub(super) struct Noise {
    /// `W`. Its scale is the unit of every column covariance, so only its shape is learned after the start.
    pub covariance: Matrix,
    /// The upper triangle `U` with `UUᵀ = W⁻¹`, and `W⁻¹`.
    pub whitener: Matrix,
    pub inverse: Matrix,
    /// The present covariance is `level · W`.
    pub level: f64,
    /// The weighted sum of the innovations' squares, and the number of its terms.
    scatter: Matrix,
    pub rows: f64,
    /// A normalized squared innovation above this marks an outlier; Gaussian noise exceeds it once in a thousand rows.
    pub outlier_threshold: f64,
    factor: Cholesky,
}

impl Noise {
    pub fn new(outputs: usize) -> Self {
        let identity = Matrix::identity(outputs);
        Self {
            covariance: identity.clone(),
            whitener: identity.clone(),
            inverse: identity.clone(),
            level: 1.0,
            scatter: identity,
            rows: 1.0,
            outlier_threshold: compute_chi_squared_quantile(outputs, OUTLIER_QUANTILE),
            factor: Cholesky::new(outputs),
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_matrix("noise.covariance", &mut self.covariance);
        visitor.visit_matrix("noise.scatter", &mut self.scatter);
        visitor.visit_number("noise.level", &mut self.level);
        visitor.visit_number("noise.rows", &mut self.rows);
        self.factorize();
    }

    /// Starts from an estimate with `rows` degrees of freedom.
    pub fn start(&mut self, covariance: &Matrix, rows: f64) {
        self.covariance.copy_from(covariance);
        self.scatter.copy_from(covariance);
        self.scatter.scale(rows);
        shrink_correlations(&mut self.covariance, rows);
        (self.level, self.rows) = (1.0, rows);
        self.factorize();
    }

    /// `λ = min(1, (ν + n) / d²)`, for a row's normalized squared innovation `d²`.
    #[inline]
    pub fn compute_row_weight(&self, innovation_squared: f64) -> f64 {
        ((TAIL_DEGREES + self.covariance.rows() as f64) / innovation_squared).min(1.0)
    }

    /// Updates the level with a row's `weighted_square = λd²`, whose mean is `n` if the
    /// level is right. `size` is `yᵀW⁻¹y`, roughly.
    #[inline]
    pub fn update_level(&mut self, weighted_square: f64, size: f64) {
        let n = self.covariance.rows() as f64;
        let rate = (n / LEVEL_MEMORY).min(0.2);
        self.level *= 1.0 + rate * (weighted_square / n - 1.0);
        self.level = self.level.max(0.01 * FLOOR * size / n).clamp(1e-14, 1e30);
    }

    /// Adds the scatter of the latest `rows` innovations.
    pub fn add(&mut self, innovations: &Matrix, rows: f64) {
        let discount = 1.0 - rows / MEMORY;
        self.scatter.scale(discount);
        self.scatter.add_scaled(1.0, innovations);
        self.rows = discount * self.rows + rows;
    }

    /// Gives the covariance the shape of the scatter.
    pub fn reshape(&mut self, scales: &Scales) {
        let (n, d) = (self.covariance.rows(), scales.roles.len());
        self.covariance.copy_from(&self.scatter);
        self.covariance.scale(1.0 / self.rows);
        shrink_correlations(&mut self.covariance, self.rows);
        (0..n).for_each(|i| self.covariance[(i, i)] += FLOOR * scales.energy(d + i));
        let nonzero_count = (0..n).filter(|&i| scales.peaks[d + i] > 0.0).count().max(1);
        let growth = self.inverse.inner(&self.covariance) / nonzero_count as f64;
        if growth.is_normal() {
            self.covariance.scale(1.0 / growth);
            self.scatter.scale(1.0 / growth);
        }
        self.factorize();
    }

    /// An output that has only ever been zero has no variance, and is left out of the distance.
    fn factorize(&mut self) {
        self.factor.factor_semidefinite(&self.covariance);
        self.whitener.set_zero();
        self.whitener.add_diagonal(1.0);
        self.factor.right_solve_lower_transpose(&mut self.whitener);
        self.inverse.set_product(&self.whitener, self.whitener.t());
    }
}

/// Correlations estimated from few rows are mostly sampling error. The shrinkage vanishes
/// exponentially, since any that remains inflates the small eigenvalues of strongly correlated noise.
fn shrink_correlations(covariance: &mut Matrix, rows: f64) {
    let n = covariance.rows();
    let shrinkage = 1.0 - (-rows / (8.0 * n as f64)).exp() / (1.0 + rows / (2.0 * n as f64));
    for j in 0..n {
        (0..n).filter(|&i| i != j).for_each(|i| covariance[(i, j)] *= shrinkage);
    }
}
