//! A hierarchical prior on `A`: a multiple of the identity, plus a deviation of unknown size.
//!
//! In coordinates in which the noise is white, `A = ρI + E` with independent `Eᵢⱼ ~ N(0, v)`. Both
//! `ρ` and `v` maximize the marginal likelihood, so the prior is strong for a plant that is sampled
//! fast or weakly coupled, and vanishes for others. Since feedback reveals `A − BK`, it informs
//! about `B` at no cost in probes.

use lqr_core::Matrix;
use sysid::MatrixNormal;

use super::conditioning::ColumnConditioning;

/// The degrees of freedom that do not count as evidence for a small `v`: one for `ρ`, and a margin.
const RESERVED_DEGREES: f64 = 1.2;
/// An update of `v` stops at this relative change, or after `MAX_ITERATIONS`.
const TOLERANCE: f64 = 0.1;
const MAX_ITERATIONS: usize = 8;
/// The lower bound on `v`. A tighter prior would hide the one unstable mode among many slow ones.
const MIN_VARIANCE: f64 = 0.004;
const MAX_VARIANCE: f64 = 1e12;

#[derive(Debug, Clone)]
pub(super) struct StatePrior {
    /// `v`.
    pub variance: f64,
    /// For the residual `Â − ρI`, whose column covariance is `S_A + vW⁻¹`.
    conditioning: ColumnConditioning,
    squares: [Matrix; 3],
}

impl StatePrior {
    pub fn new(states: usize, regressors: usize) -> Self {
        Self {
            variance: 1.0,
            conditioning: ColumnConditioning::new((states, regressors), states),
            squares: [(); 3].map(|()| Matrix::zeros(states, states)),
        }
    }

    /// Updates `ρ` and `v`, and conditions `parameters` on the prior.
    pub fn update_and_apply(&mut self, parameters: &mut MatrixNormal, inverse_noise: &Matrix) {
        if inverse_noise.rows() == 1 {
            return;
        }
        for _ in 0..MAX_ITERATIONS {
            let ratio = self.compute_variance_ratio(parameters, inverse_noise);
            if !ratio.is_normal() {
                return;
            }
            let previous = self.variance;
            self.variance = (self.variance * ratio).clamp(MIN_VARIANCE, MAX_VARIANCE);
            if (self.variance / previous - 1.0).abs() < TOLERANCE {
                break;
            }
        }
        self.conditioning.update_distribution(parameters);
    }

    /// Prepares `conditioning`, and returns the factor by which MacKay's update changes `v`: the
    /// posterior mean's `‖E‖² / v`, over the number of entries that the data determine.
    fn compute_variance_ratio(&mut self, parameters: &MatrixNormal, inverse_noise: &Matrix) -> f64 {
        let ColumnConditioning { residual, factor, .. } = &mut self.conditioning;
        let [weight, left, right] = &mut self.squares;
        weight.copy_from_block(&parameters.column_covariance, 0, 0);
        weight.add_scaled(self.variance, inverse_noise);
        factor.factor_semidefinite(weight);
        weight.copy_from(inverse_noise);
        factor.right_solve(weight);
        residual.copy_from_block(&parameters.mean, 0, 0);
        residual.add_diagonal(-residual.inner(weight) / weight.trace());
        let determined_count = weight.rows() as f64 * self.variance * weight.trace();

        left.set_product(&*residual, weight.t());
        factor.right_solve(left);
        right.set_product(inverse_noise, &*residual);
        (self.variance * left.inner(right) + RESERVED_DEGREES) / determined_count
    }
}
