//! The solution of a Riccati equation.

use crate::Matrix;

/// A quadratic cost-to-go with its gain.
#[derive(Debug, Clone, PartialEq)]
pub struct Lqr {
    pub(super) cost_to_go: Matrix,
    pub(super) gain: Matrix,
    pub(super) input_hessian: Matrix,
}

impl Lqr {
    #[inline(always)]
    pub(super) fn zeros(states: usize, inputs: usize) -> Self {
        Self {
            cost_to_go: Matrix::zeros(states, states),
            gain: Matrix::zeros(inputs, states),
            input_hessian: Matrix::zeros(inputs, inputs),
        }
    }

    /// `P`: the optimal cost from `x` onwards is `xᵀPx`.
    pub fn cost_to_go(&self) -> &Matrix {
        &self.cost_to_go
    }

    /// `K`, for `u = −Kx`.
    pub fn gain(&self) -> &Matrix {
        &self.gain
    }

    /// `H = R + BᵀP₊B`, with the next step's `P₊`: input `u` costs `(u + Kx)ᵀH(u + Kx)` more than the optimum.
    pub fn input_hessian(&self) -> &Matrix {
        &self.input_hessian
    }
}
