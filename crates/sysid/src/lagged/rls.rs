//! The recursive estimate whose one-step errors the change detector tests.

use lqr_core::Matrix;

/// A coefficient's prior standard deviation, in noise levels per first value of its regressor.
const PRIOR_SCALE: f64 = 1e4;
/// A step updates the estimate if it is more informative than a typical one of this many.
const CONVERGED_STEPS: f64 = 4000.0;
/// A step with a higher leverage delays convergence by `HIGH_LEVERAGE_STEPS`.
const HIGH_LEVERAGE: f64 = 0.1;
const HIGH_LEVERAGE_STEPS: f64 = 20.0;

/// Recursive least squares in Potter's square-root form, with a scale-free prior. It skips steps
/// that carry little information.
#[derive(Debug, Clone)]
pub(super) struct SquareRootRls {
    /// A column for each output.
    coefficients: Matrix,
    /// `Sᵀ`, where `SSᵀ` is the coefficients' covariance per noise variance.
    root: Matrix,
    /// Regressors that have been zero so far, and so have no prior yet.
    unexcited: Vec<usize>,
    /// Counts the steps of low leverage, up to `CONVERGED_STEPS`.
    low_leverage_count: f64,
    /// `Sᵀφ` and `SSᵀφ`.
    whitened: Vec<f64>,
    gain: Vec<f64>,
}

impl SquareRootRls {
    pub fn new(regressor_count: usize, output_count: usize) -> Self {
        Self {
            coefficients: Matrix::zeros(regressor_count, output_count),
            root: Matrix::zeros(regressor_count, regressor_count),
            unexcited: (0..regressor_count).collect(),
            low_leverage_count: 0.0,
            whitened: vec![0.0; regressor_count],
            gain: vec![0.0; regressor_count],
        }
    }

    pub fn get_coefficients(&self, output: usize) -> &[f64] {
        self.coefficients.col(output)
    }

    pub fn reset_covariance(&mut self) {
        self.low_leverage_count = 0.0;
        self.root.set_zero();
        self.unexcited.clear();
        self.unexcited.extend(0..self.gain.len());
    }

    /// Whether a step with a small error can be skipped.
    pub fn is_converged(&self) -> bool {
        self.low_leverage_count >= CONVERGED_STEPS
    }

    /// Returns the variance that the coefficients' errors add to a prediction, per noise variance.
    #[inline(always)]
    pub fn compute_leverage(&mut self, regressor: &[f64]) -> f64 {
        self.unexcited.retain(|&j| {
            if regressor[j] != 0.0 {
                self.root[(j, j)] = PRIOR_SCALE / regressor[j].abs().max(1e-100);
            }
            regressor[j] == 0.0
        });
        self.root.mul_vec(regressor, &mut self.whitened);
        let leverage = lqr_core::vector::dot(&self.whitened, &self.whitened);
        let increment = if leverage > HIGH_LEVERAGE { -HIGH_LEVERAGE_STEPS } else { 1.0 };
        self.low_leverage_count = (self.low_leverage_count + increment).clamp(0.0, CONVERGED_STEPS);
        leverage
    }

    /// Updates with the step last given to `compute_leverage`, with a `weight` from 0 to 1.
    #[inline(always)]
    pub fn update(&mut self, errors: &[f64], leverage: f64, weight: f64) {
        let weighted = weight * leverage;
        if weighted * CONVERGED_STEPS < self.gain.len() as f64 {
            return;
        }
        self.gain.fill(0.0);
        self.root.add_transpose_mul_vec(weight, &self.whitened, &mut self.gain);
        let total = 1.0 + weighted;
        self.coefficients.add_outer(1.0 / total, &self.gain, errors);
        self.root.add_outer(-1.0 / (total + total.sqrt()), &self.whitened, &self.gain);
    }
}
