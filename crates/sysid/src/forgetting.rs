//! Least squares with exponential forgetting, or over a sliding window.

use lqr_core::{Estimator, Matrix, Plant, ProblemError, check};

use crate::LeastSquares;
use crate::least_squares::stack_regressor;

/// Maximum number of values in a window, counting up to six of padding per sample: 32 MB.
const MAX_WINDOW_VALUES: u64 = 1 << 22;

/// Least squares in which each sample's weight is multiplied by `1 − 1/memory` at each step.
///
/// It stores the normal equations, not their inverse, so there is no covariance windup without
/// excitation.
#[derive(Debug, Clone)]
pub struct Forgetting {
    fit: LeastSquares,
    forgetting_factor: f64,
    /// The weight of the newest sample. Increasing it is cheaper than rescaling the sums.
    weight: f64,
    regressor: Vec<f64>,
}

impl Forgetting {
    /// An empty estimator with an effective window of `memory` steps.
    ///
    /// # Errors
    /// If a size is zero or too large, or `memory` is not above 1.
    pub fn new(states: usize, inputs: usize, memory: f64) -> Result<Self, ProblemError> {
        check::range("memory", memory, memory > 1.0, "above 1")?;
        let (fit, regressor) = (LeastSquares::new(states, inputs)?, vec![0.0; states + inputs]);
        Ok(Self { fit, forgetting_factor: 1.0 - 1.0 / memory, weight: 1.0, regressor })
    }
}

impl Estimator for Forgetting {
    /// Skips a transition that is not finite.
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if !stack_regressor(&mut self.regressor, state, input, next) {
            return;
        }
        self.weight /= self.forgetting_factor;
        if self.weight > 1e6 {
            self.fit.moments_mut().scale(1.0 / self.weight);
            self.weight = 1.0;
        }
        self.fit.moments_mut().add(self.weight, &self.regressor, next);
    }

    fn estimate(&mut self) -> &Plant {
        self.fit.estimate()
    }
}

/// Least squares on the last `window` samples.
#[derive(Debug, Clone)]
pub struct SlidingWindow {
    fit: LeastSquares,
    /// The sums since the ring buffer last wrapped. They replace `fit` at each wrap, so that the
    /// rounding error of a downdate persists for at most one window.
    since_wrap: LeastSquares,
    regressors: Matrix,
    targets: Matrix,
    oldest_index: usize,
    regressor: Vec<f64>,
}

impl SlidingWindow {
    /// An empty estimator.
    ///
    /// # Errors
    /// If a size is zero, or the window would hold more than 2²² numbers.
    pub fn new(states: usize, inputs: usize, window: u64) -> Result<Self, ProblemError> {
        let fit = LeastSquares::new(states, inputs)?;
        check::count("window", window, MAX_WINDOW_VALUES / (2 * states + inputs + 6) as u64)?;
        Ok(Self {
            since_wrap: fit.clone(),
            fit,
            regressors: Matrix::zeros(states + inputs, window as usize),
            targets: Matrix::zeros(states, window as usize),
            oldest_index: 0,
            regressor: vec![0.0; states + inputs],
        })
    }
}

impl Estimator for SlidingWindow {
    /// Skips a transition that is not finite.
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if !stack_regressor(&mut self.regressor, state, input, next) {
            return;
        }
        let (old, old_next) =
            (self.regressors.col_mut(self.oldest_index), self.targets.col_mut(self.oldest_index));
        self.fit.moments_mut().add(-1.0, old, old_next);
        self.fit.moments_mut().add(1.0, &self.regressor, next);
        self.since_wrap.moments_mut().add(1.0, &self.regressor, next);
        old.copy_from_slice(&self.regressor);
        old_next.copy_from_slice(next);
        self.oldest_index = (self.oldest_index + 1) % self.targets.cols();
        if self.oldest_index == 0 {
            let since_wrap = self.since_wrap.moments_mut();
            self.fit.moments_mut().copy_from(since_wrap);
            since_wrap.set_zero();
        }
    }

    fn estimate(&mut self) -> &Plant {
        self.fit.estimate()
    }
}
