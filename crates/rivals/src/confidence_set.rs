//! The least-squares estimate with its confidence ellipsoid.

use std::f64::consts::LN_2;

use lqr_core::{Cholesky, Estimator, Matrix, Plant, ProblemError, vector};
use sysid::LeastSquares;

/// The ridge in `V`, as a fraction of its diagonal.
const RIDGE: f64 = 1e-10;

/// All data so far: the estimate `Θ̂`, the design matrix `V = Σ zzᵀ` and the noise level.
#[derive(Debug, Clone)]
pub struct ConfidenceSet {
    fit: LeastSquares,
    sample_count: f64,
    /// `Σ ‖x'‖²`.
    sum_of_squares: f64,
    /// `Θ̂`, `V`, its factor and the noise's deviation, as of the last [`Self::update_estimate`].
    pub theta: Matrix,
    pub design: Matrix,
    pub factor: Cholesky,
    pub deviation: f64,
    /// `ln det V` at the last update, and a bound on it now.
    log_determinant: (f64, f64),
    whitened: Vec<f64>,
}

impl ConfidenceSet {
    pub fn new(states: usize, inputs: usize) -> Result<Self, ProblemError> {
        let width = states + inputs;
        Ok(Self {
            fit: LeastSquares::new(states, inputs)?,
            sample_count: 0.0,
            sum_of_squares: 0.0,
            theta: Matrix::zeros(states, width),
            design: Matrix::zeros(width, width),
            factor: Cholesky::new(width),
            deviation: 0.0,
            log_determinant: (0.0, 0.0),
            whitened: vec![0.0; width],
        })
    }

    pub fn clear(&mut self) {
        self.fit.moments_mut().set_zero();
        (self.sample_count, self.sum_of_squares) = (0.0, 0.0);
    }

    /// Multiplies the weight of every sample by `factor`.
    pub fn scale_data(&mut self, factor: f64) {
        self.fit.moments_mut().scale(factor);
        self.sample_count *= factor;
        self.sum_of_squares *= factor;
    }

    pub fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.fit.observe(state, input, next);
        self.sample_count += 1.0;
        self.sum_of_squares += vector::dot(next, next);
    }

    /// Fits the data, and writes the estimate to `model`. False if they overflowed.
    pub fn update_estimate(&mut self, model: &mut Plant) -> bool {
        let Some(estimate) = self.fit.fit() else { return false };
        model.copy_from(estimate);
        self.theta.set_block(0, 0, model.a());
        self.theta.set_block(0, model.states(), model.b());
        let (states, width) = self.theta.shape();
        let residual = self.sum_of_squares - self.theta.inner(&self.fit.moments().cross);
        let degrees_of_freedom = states as f64 * (self.sample_count - width as f64).max(1.0);
        self.deviation = (residual.max(0.0) / degrees_of_freedom).sqrt();
        let Some(log_determinant) = self.factor_design() else { return false };
        self.log_determinant = (log_determinant, log_determinant);
        true
    }

    /// Whether `det V` has doubled since the last update. Call it with each new transition.
    ///
    /// A sample raises `ln det V` by at most `zᵀV⁻¹z` for any earlier `V`, so `V` is factored only
    /// when the sum of these says that it may have.
    pub fn check_doubling(&mut self, state: &[f64], input: &[f64]) -> bool {
        self.whitened[..state.len()].copy_from_slice(state);
        self.whitened[state.len()..].copy_from_slice(input);
        self.factor.solve_lower(&mut self.whitened);
        self.log_determinant.1 += vector::dot(&self.whitened, &self.whitened);
        if self.log_determinant.1 > self.log_determinant.0 + LN_2 {
            self.log_determinant.1 = self.factor_design().unwrap_or(f64::INFINITY);
        }
        self.log_determinant.1 > self.log_determinant.0 + LN_2
    }

    fn factor_design(&mut self) -> Option<f64> {
        self.design.copy_from(&self.fit.moments().gram);
        for i in 0..self.design.rows() {
            self.design[(i, i)] += RIDGE * self.design[(i, i)] + f64::MIN_POSITIVE;
        }
        self.factor.factor(&self.design).is_ok().then(|| self.factor.log_determinant())
    }
}
