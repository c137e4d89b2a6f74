//! The ARX model and its state-space form.

use lqr_core::{Eigenvalue, Inverse, Matrix, Plant, ProblemError, check};
use serde::{Deserialize, Serialize};

use super::window::Shape;

/// `y[t+1] = Σ Aᵢ y[t−i] + Σ Bᵢ u[t−i] + c + e[t+1]`, summed over `i < lags`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UnvalidatedModel")]
pub struct ArxModel {
    lags: usize,
    coefficients: Matrix,
    noise: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UnvalidatedModel {
    lags: usize,
    coefficients: Matrix,
    noise: Vec<f64>,
}

impl TryFrom<UnvalidatedModel> for ArxModel {
    type Error = ProblemError;

    fn try_from(model: UnvalidatedModel) -> Result<Self, ProblemError> {
        Self::new(model.lags, model.coefficients, model.noise)
    }
}

impl ArxModel {
    /// `coefficients` is `[A₀ … B₀ … c]`, and `noise` the standard deviation of each entry of `e`.
    ///
    /// # Errors
    /// Unless the sizes agree, with at least one input, and the numbers are finite.
    pub fn new(
        lags: usize,
        coefficients: impl Into<Matrix>,
        noise: Vec<f64>,
    ) -> Result<Self, ProblemError> {
        let coefficients = coefficients.into();
        let (outputs, columns) = coefficients.shape();
        let inputs = (columns.saturating_sub(1) / lags.max(1)).saturating_sub(outputs).max(1);
        let shape = Shape::new(inputs, outputs, lags)?;
        check::matrix("coefficients", &coefficients, outputs, shape.regressor_count())?;
        check::vector("noise", &noise, outputs)?;
        noise.iter().try_for_each(|&level| check::non_negative("noise", level))?;
        Ok(Self { lags, coefficients, noise })
    }

    /// The number of past steps that the model uses.
    pub fn lags(&self) -> usize {
        self.lags
    }

    /// The number of inputs.
    pub fn inputs(&self) -> usize {
        (self.coefficients.cols() - 1) / self.lags - self.outputs()
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.coefficients.rows()
    }

    /// `[A₀ … B₀ … c]`, with a row for each output.
    pub fn coefficients(&self) -> &Matrix {
        &self.coefficients
    }

    /// The root mean square of each output's one-step error.
    pub fn noise(&self) -> &[f64] {
        &self.noise
    }

    /// `c`.
    pub fn constant(&self) -> &[f64] {
        self.coefficients.col(self.coefficients.cols() - 1)
    }

    /// The same dynamics without `c`, for the state `[y[t] … y[t−lags+1], u[t−1] … u[t−lags+1]]`.
    pub fn plant(&self) -> Plant {
        let (m, p) = (self.inputs(), self.outputs());
        let past_inputs = self.lags * p;
        let states = past_inputs + (self.lags - 1) * m;
        // Θ = [A B]; `source` is the column of Θ that holds entry `k` of [y[t] …, u[t] …].
        let source = |k: usize| match k.checked_sub(past_inputs) {
            None => k,
            Some(input) if input < m => states + input,
            Some(_) => k - m,
        };
        let mut theta = Matrix::zeros(states, states + m);
        for k in 0..states + m {
            theta.col_mut(source(k))[..p].copy_from_slice(self.coefficients.col(k));
        }
        for state in p..states {
            theta[(state, source(if state < past_inputs { state - p } else { state }))] = 1.0;
        }
        let mut plant = Plant::zeros(states, m);
        plant.set_theta(&theta).ok();
        plant
    }

    /// The state of [`ArxModel::plant`] for constant `inputs` and `outputs`.
    pub fn equilibrium_state(&self, inputs: &[f64], outputs: &[f64]) -> Vec<f64> {
        [outputs.repeat(self.lags), inputs.repeat(self.lags - 1)].concat()
    }

    /// The poles, largest first.
    pub fn poles(&self) -> Vec<Eigenvalue> {
        let size = self.lags * self.outputs();
        let mut companion = Matrix::zeros(size, size);
        companion.copy_from_block(self.plant().a(), 0, 0);
        companion.eigenvalues()
    }

    /// `(I − ΣAᵢ)⁻¹`, which maps a constant term to the steady-state outputs; NaN if singular.
    pub(super) fn invert_output_polynomial(&self) -> Matrix {
        let p = self.outputs();
        let mut response = &Matrix::identity(p) - &self.sum_blocks(0, p);
        if Inverse::new(p).invert(&mut response).is_ok() { response } else { &response * f64::NAN }
    }

    /// `ΣBᵢ`.
    pub(super) fn sum_input_coefficients(&self) -> Matrix {
        self.sum_blocks(self.lags * self.outputs(), self.inputs())
    }

    fn sum_blocks(&self, first: usize, width: usize) -> Matrix {
        Matrix::from_fn(self.outputs(), width, |i, j| {
            (0..self.lags).map(|lag| self.coefficients[(i, first + lag * width + j)]).sum()
        })
    }
}
