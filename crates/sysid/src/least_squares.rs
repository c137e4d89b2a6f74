//! Ordinary least squares for `x' = Θz + w`, with `z = (x, u)` and `Θ = [A B]`.

use lqr_core::{Cholesky, Estimator, Matrix, Plant, ProblemError, check, vector};

/// The ridge as a fraction of each regressor's sum of squares, which makes it independent of units.
const RIDGE: f64 = 1e-11;

/// The sufficient statistics of least squares: the second moments of the data.
#[derive(Debug, Clone, PartialEq)]
pub struct NormalEquations {
    /// `Σ zzᵀ`.
    pub gram: Matrix,
    /// `Σ x'zᵀ`.
    pub cross: Matrix,
}

impl NormalEquations {
    /// The sums over zero samples.
    pub fn zeros(states: usize, inputs: usize) -> Self {
        let regressors = states + inputs;
        Self {
            gram: Matrix::zeros(regressors, regressors),
            cross: Matrix::zeros(states, regressors),
        }
    }

    /// Copies `other`, which has the same dimensions.
    pub fn copy_from(&mut self, other: &NormalEquations) {
        self.gram.copy_from(&other.gram);
        self.cross.copy_from(&other.cross);
    }

    /// Removes all samples.
    pub fn set_zero(&mut self) {
        self.gram.set_zero();
        self.cross.set_zero();
    }

    /// Adds `weight` times `other`; a weight of −1 removes those samples.
    pub fn add_scaled(&mut self, weight: f64, other: &NormalEquations) {
        self.gram.add_scaled(weight, &other.gram);
        self.cross.add_scaled(weight, &other.cross);
    }

    /// Multiplies the weight of all data so far.
    pub fn scale(&mut self, factor: f64) {
        self.gram.scale(factor);
        self.cross.scale(factor);
    }

    /// Adds one sample with the given weight.
    pub fn add(&mut self, weight: f64, regressor: &[f64], next: &[f64]) {
        self.gram.add_outer(weight, regressor, regressor);
        self.cross.add_outer(weight, next, regressor);
    }
}

/// The `Θ` that minimizes `Σ |x' − Θz|²`. If it is not unique, it is the minimum-norm solution
/// with each regressor scaled to unit norm. Only `new` allocates.
#[derive(Debug, Clone)]
pub struct LeastSquares {
    moments: NormalEquations,
    regressor: Vec<f64>,
    regularized_gram: Matrix,
    factor: Cholesky,
    theta: Matrix,
    model: Plant,
}

impl LeastSquares {
    /// An empty estimator.
    ///
    /// # Errors
    /// If a size is zero or too large.
    pub fn new(states: usize, inputs: usize) -> Result<Self, ProblemError> {
        check::dimension("states", states)?;
        check::dimension("inputs", inputs)?;
        let moments = NormalEquations::zeros(states, inputs);
        Ok(Self {
            regressor: vec![0.0; states + inputs],
            regularized_gram: moments.gram.clone(),
            factor: Cholesky::new(states + inputs),
            theta: moments.cross.clone(),
            model: Plant::zeros(states, inputs),
            moments,
        })
    }

    /// The accumulated sums.
    pub fn moments(&self) -> &NormalEquations {
        &self.moments
    }

    /// The accumulated sums, to reweight or replace.
    pub fn moments_mut(&mut self) -> &mut NormalEquations {
        &mut self.moments
    }

    /// Solves the normal equations. Returns `None` if the sums have overflowed.
    pub fn fit(&mut self) -> Option<&Plant> {
        self.regularized_gram.copy_from(&self.moments.gram);
        for i in 0..self.regularized_gram.rows() {
            self.regularized_gram[(i, i)] +=
                RIDGE * self.regularized_gram[(i, i)] + f64::MIN_POSITIVE;
        }
        self.factor.factor(&self.regularized_gram).ok()?;
        self.theta.copy_from(&self.moments.cross);
        self.factor.right_solve(&mut self.theta);
        self.model.set_theta(&self.theta).ok().map(|()| &self.model)
    }
}

impl Estimator for LeastSquares {
    /// Skips a transition that is not finite.
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if stack_regressor(&mut self.regressor, state, input, next) {
            self.moments.add(1.0, &self.regressor, next);
        }
    }

    fn estimate(&mut self) -> &Plant {
        self.fit();
        &self.model
    }
}

/// Writes `z = (x, u)` to `regressor`, and returns whether the transition is finite.
pub(crate) fn stack_regressor(
    regressor: &mut [f64],
    state: &[f64],
    input: &[f64],
    next: &[f64],
) -> bool {
    let (x, u) = regressor.split_at_mut(state.len());
    x.copy_from_slice(state);
    u.copy_from_slice(input);
    vector::is_finite(regressor) && vector::is_finite(next)
}
