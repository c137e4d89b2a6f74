//! The term `2xᵀMφ` that targets and predictable disturbances add to the cost-to-go.
//!
//! The model is `x' = Ax + Bu + Dφ` with `φ' = Ωφ`, and the first signal in `φ` is the constant 1.

use lqr_core::{Cholesky, Matrix, Plant, vector};

use super::sinusoids::SIGNAL_COUNT;

/// The backward recursion for `M`. Every matrix is stored transposed.
#[derive(Debug, Clone)]
pub(super) struct Feedforward {
    /// `M`, and its value before the last step.
    pub cross_term: Matrix,
    previous: Matrix,
    disturbance: Matrix,
    rotation: Matrix,
    /// `[Q S; Sᵀ R] · (x_ref, u_ref)`.
    pub weighted_target: Vec<f64>,
    /// `PD + MΩ`.
    pub costate: Matrix,
    /// Half the gradient in `x`, and in `u`, of the stage cost plus the next cost-to-go.
    state_gradient: Matrix,
    input_gradient: Matrix,
}

impl Feedforward {
    pub fn new(states: usize, inputs: usize) -> Self {
        let zeros = Matrix::zeros(SIGNAL_COUNT, states);
        Self {
            cross_term: zeros.clone(),
            previous: zeros.clone(),
            disturbance: zeros.clone(),
            rotation: Matrix::zeros(SIGNAL_COUNT, SIGNAL_COUNT),
            weighted_target: vec![0.0; states + inputs],
            costate: zeros.clone(),
            state_gradient: zeros,
            input_gradient: Matrix::zeros(SIGNAL_COUNT, inputs),
        }
    }

    pub fn reset(&mut self) {
        self.cross_term.set_zero();
    }

    /// Loads `D` from `mean = [A B D]`, and `Ω`. Returns whether `M` can be nonzero.
    pub fn load_model(&mut self, mean: &Matrix, rotation: &Matrix) -> bool {
        let width = self.weighted_target.len();
        self.disturbance.set_from_fn(|k, i| mean[(i, width + k)]);
        let is_active = self.disturbance.max_abs() > 0.0
            || self.weighted_target.iter().any(|&value| value != 0.0);
        if is_active {
            self.rotation.set_transpose(rotation)
        } else {
            self.reset()
        }
        is_active
    }

    /// Computes the gradients at `x = 0` and `u = 0`, for the next cost-to-go `P` and a stage cost
    /// that includes `weight · zᵀSz`, where `S = covariance`.
    pub fn compute_gradients(
        &mut self,
        cost_to_go: &Matrix,
        model: &Plant,
        weight: f64,
        covariance: &Matrix,
    ) {
        let (n, width) = (model.states(), self.weighted_target.len());
        self.costate.set_product(&self.disturbance, cost_to_go);
        self.costate.add_product(1.0, &self.rotation, &self.cross_term);
        for (gradient, first, dynamics) in
            [(&mut self.state_gradient, 0, model.a()), (&mut self.input_gradient, n, model.b())]
        {
            gradient.copy_from_block(covariance, width, first);
            gradient.scale(weight);
            gradient.add_product(1.0, &self.costate, dynamics);
            (0..gradient.cols()).for_each(|j| gradient[(0, j)] -= self.weighted_target[first + j]);
        }
    }

    /// Steps `M` backward under `gain`, from the last gradients. Returns the largest relative change
    /// for any state.
    pub fn step_backward(&mut self, gain: &Matrix) -> f64 {
        std::mem::swap(&mut self.cross_term, &mut self.previous);
        self.cross_term.copy_from(&self.state_gradient);
        self.cross_term.add_product(-1.0, &self.input_gradient, gain);
        let relative_change = |i| {
            let (new, old) = (self.cross_term.col(i), self.previous.col(i));
            let size = vector::norm(new) + vector::norm(self.state_gradient.col(i));
            vector::distance(new, old) / (size + f64::MIN_POSITIVE)
        };
        (0..self.cross_term.cols()).map(relative_change).fold(0.0, f64::max)
    }

    /// Returns `Fᵀ` for `u = −Kx − Fφ`, given the factor of `H`. This overwrites the gradients.
    pub fn solve_gain(&mut self, hessian_factor: &Cholesky) -> &Matrix {
        hessian_factor.right_solve(&mut self.input_gradient);
        &self.input_gradient
    }
}
