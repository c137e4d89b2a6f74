//! Gradient perturbation control.

use lqr_core::{Controller, Cost, GainSchedule, Matrix, Plant, ProblemError, check, vector};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};

const MAX_MEMORY: u64 = 1000;
/// `‖Mᵢ‖_F` is at most `WEIGHT_RADIUS · WEIGHT_DECAY^(i − 1)`, in units of `‖K‖ + 1/‖B‖`.
const WEIGHT_RADIUS: f64 = 2.0;
const WEIGHT_DECAY: f64 = 0.9;

/// Applies `u = −Kx + Σᵢ Mᵢ w_{t−i}` on the last `H` disturbances, and moves `M` by projected
/// gradient descent on the cost that it would have had now, had it been applied for `H + 1` steps
/// from rest (Agarwal, Bullins, Hazan, Kakade and Singh, *Online Control with Adversarial
/// Disturbances*). `K` is optimal for the model.
///
/// The paper knows the plant. Without a model this one keeps the warm-up's estimate, unless the
/// state grows large under it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GradientPerturbation {
    /// `H`; by default 8.
    pub memory: usize,
    /// The length of the first gradient step, in units of `‖K‖ + 1/‖B‖`; by default 0.1. Later
    /// steps shrink as `1/√t`.
    pub rate: f64,
    /// The plant, if it is known.
    #[serde(skip)]
    pub model: Option<Plant>,
    /// How the model is estimated otherwise; by default over ten steps for each state and input.
    pub warm_up: WarmUp,
}

impl Default for GradientPerturbation {
    fn default() -> Self {
        Self { memory: 8, rate: 0.1, model: None, warm_up: WarmUp::default() }
    }
}

impl GradientPerturbation {
    /// The controller for `cost`, given gains that stabilize the plant.
    ///
    /// # Errors
    /// If sizes disagree, a setting is out of range, or the model has no stabilizing gain.
    pub fn build(
        &self,
        cost: &Cost,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<impl Controller + use<>, ProblemError> {
        check::count("memory", self.memory as u64, MAX_MEMORY)?;
        check::non_negative("rate", self.rate)?;
        let (n, m) = (cost.states(), cost.inputs());
        let policy = DisturbanceFeedback {
            weights: Matrix::zeros(m, self.memory * n),
            gradient: Matrix::zeros(m, self.memory * n),
            disturbances: vec![0.0; (2 * self.memory + 1) * n],
            joint: cost.joint(),
            gain: Matrix::zeros(m, n),
            closed_loop: Matrix::zeros(n, n),
            rate: self.rate,
            weight_scale: 0.0,
            sum_of_squares: 0.0,
            point: vec![0.0; n + m],
            cost_gradient: vec![0.0; n + m],
        };
        let steps = self.warm_up.steps.or(Some(10 * (n + m) as u64));
        let learner = Learner::new(policy, WarmUp { steps, ..self.warm_up }, cost, baseline, seed)?;
        match &self.model {
            Some(model) => learner.with_model(model),
            None => Ok(learner),
        }
    }
}

struct DisturbanceFeedback {
    /// `[M₁ … M_H]`.
    weights: Matrix,
    gradient: Matrix,
    /// The last `2H + 1`, newest first.
    disturbances: Vec<f64>,
    joint: Matrix,
    gain: Matrix,
    closed_loop: Matrix,
    rate: f64,
    weight_scale: f64,
    /// `Σ ‖∇‖²`, which stands in for the paper's bound on the gradients.
    sum_of_squares: f64,
    /// The ideal state and input, and the cost's gradient in them.
    point: Vec<f64>,
    cost_gradient: Vec<f64>,
}

impl DisturbanceFeedback {
    /// The gradient in `M` of the ideal cost: a pass forwards, and the adjoint pass back.
    fn compute_gradient(&mut self, b: &Matrix) {
        let (n, span) = (b.rows(), self.weights.cols());
        let before = |lag: usize| &self.disturbances[lag * n..][..span];
        let (state, input) = self.point.split_at_mut(n);
        state.fill(0.0);
        for lag in (0..=span / n).rev() {
            let next = &mut self.cost_gradient[..n];
            next.copy_from_slice(&before(lag)[..n]);
            self.weights.mul_vec(before(lag + 1), input);
            self.closed_loop.add_mul_vec(1.0, state, next);
            b.add_mul_vec(1.0, input, next);
            state.copy_from_slice(next);
        }
        self.weights.mul_vec(before(0), input);
        self.gain.add_mul_vec(-1.0, state, input);

        self.joint.mul_vec(&self.point, &mut self.cost_gradient);
        let (state_gradient, input_gradient) = self.cost_gradient.split_at_mut(n);
        self.gain.add_transpose_mul_vec(-1.0, input_gradient, state_gradient);
        self.gradient.set_zero();
        self.gradient.add_outer(2.0, input_gradient, before(0));
        for lag in 0..=span / n {
            input_gradient.fill(0.0);
            b.add_transpose_mul_vec(1.0, state_gradient, input_gradient);
            self.gradient.add_outer(2.0, input_gradient, before(lag + 1));
            let earlier = &mut self.point[..n];
            earlier.fill(0.0);
            self.closed_loop.add_transpose_mul_vec(1.0, state_gradient, earlier);
            state_gradient.copy_from_slice(earlier);
        }
    }

    fn project(&mut self, states: usize) {
        let mut radius = WEIGHT_RADIUS * self.weight_scale;
        for first in (0..self.weights.cols()).step_by(states) {
            let columns = (first..first + states).map(|j| self.weights.col(j));
            let shrink =
                radius / columns.map(|column| vector::dot(column, column)).sum::<f64>().sqrt();
            if shrink < 1.0 {
                for j in first..first + states {
                    self.weights.col_mut(j).iter_mut().for_each(|weight| *weight *= shrink);
                }
            }
            radius *= WEIGHT_DECAY;
        }
    }
}

impl Strategy for DisturbanceFeedback {
    fn select_model(&mut self, LearnerState { model, riccati, .. }: &mut LearnerState) {
        let Some(lqr) = riccati.solution() else { return };
        self.gain.copy_from(lqr.gain());
        self.closed_loop.copy_from(model.a());
        self.closed_loop.add_product(-1.0, model.b(), &self.gain);
        self.weight_scale = self.gain.norm() + 1.0 / model.b().norm();
    }

    fn perturb(&mut self, _: &mut LearnerState, input: &mut [f64]) {
        self.weights.add_mul_vec(1.0, &self.disturbances[..self.weights.cols()], input);
    }

    fn observe(
        &mut self,
        learner: &mut LearnerState,
        state: &[f64],
        input: &[f64],
        next: &[f64],
    ) -> bool {
        let (n, retained_length) = (state.len(), self.disturbances.len() - state.len());
        self.disturbances.copy_within(..retained_length, n);
        learner.model.step(state, input, &mut self.disturbances[..n]);
        self.disturbances.iter_mut().zip(next).for_each(|(w, next)| *w = next - *w);
        self.compute_gradient(learner.model.b());
        let sum_of_squares = self.sum_of_squares + self.gradient.inner(&self.gradient);
        let step_size = self.rate * self.weight_scale / sum_of_squares.sqrt();
        if step_size.is_finite() && sum_of_squares.is_finite() {
            self.sum_of_squares = sum_of_squares;
            self.weights.add_scaled(-step_size, &self.gradient);
            self.project(n);
        }
        false
    }

    fn restart(&mut self) {
        self.weights.set_zero();
        self.disturbances.fill(0.0);
        self.sum_of_squares = 0.0;
    }
}
