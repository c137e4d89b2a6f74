//! The affine feedback `u = −Kx − Fφ` that is optimal when the model error is multiplicative noise.
//!
//! An error `Δ` of the model adds `E (Δz)ᵀP(Δz) = tr(PW) · zᵀSz` to the expected cost-to-go at
//! `z = (x, u, φ)`. The Riccati recursion includes that term, and runs a few iterations per update.

use lqr_core::{Cholesky, Cost, Matrix, RiccatiSweep};
use nonstat::StateVisitor;

use super::feedforward::Feedforward;
use super::posterior::ModelPosterior;
use super::sinusoids::SIGNAL_COUNT;

/// An update stops at this relative change of the cost-to-go, or after `MAX_ITERATIONS`.
const TOLERANCE: f64 = 2e-3;
const MAX_ITERATIONS: u64 = 30;

/// The weight of `zᵀSz` in the stage cost is `factor · tr(PW)`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Caution {
    pub factor: f64,
    /// The bound on `tr(PW)` in all but the final step. Without it the recursion diverges while the
    /// model is not mean-square stabilizable.
    pub max_noise_cost: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Policy {
    pub cost: Cost,
    /// `[Q S; Sᵀ R]`.
    joint_weight: Matrix,
    zeros: Matrix,
    /// The recursion that persists between updates, and its final step, which gives the input.
    recursion: RiccatiSweep,
    final_step: RiccatiSweep,
    feedforward: Feedforward,
    /// The stage cost plus `tr(PW) · zᵀSz`.
    regularized_cost: Cost,
    /// `H`, for which a deviation `v` from the policy costs `vᵀHv`, and its factor.
    pub input_hessian: Matrix,
    pub hessian_factor: Cholesky,
    /// `[K I F]`, which maps `z` to the deviation of `u` from the policy.
    pub residual_map: Matrix,
    /// Maps `z` to the costate `p`: half the gradient of the cost-to-go at the predicted state.
    pub costate_map: Matrix,
    /// `tr(PW)`.
    pub noise_cost: f64,
    /// The weight of `zᵀSz` in the stage cost.
    pub caution_weight: f64,
    /// `A − BK`.
    pub closed_loop: Matrix,
}

impl Policy {
    pub fn new(cost: &Cost) -> Self {
        let (n, m) = (cost.states(), cost.inputs());
        Self {
            cost: cost.clone(),
            joint_weight: cost.joint(),
            zeros: Matrix::zeros(n, n),
            recursion: RiccatiSweep::new(n, m),
            final_step: RiccatiSweep::new(n, m),
            feedforward: Feedforward::new(n, m),
            regularized_cost: cost.clone(),
            input_hessian: Matrix::zeros(m, m),
            hessian_factor: Cholesky::new(m),
            residual_map: Matrix::zeros(m, n + m + SIGNAL_COUNT),
            costate_map: Matrix::zeros(n, n + m + SIGNAL_COUNT),
            noise_cost: 0.0,
            caution_weight: 0.0,
            closed_loop: Matrix::zeros(n, n),
        }
    }

    pub fn reset(&mut self) {
        self.recursion.restart(self.cost.q());
        self.feedforward.reset();
    }

    /// `target` is `(x_ref, u_ref)`.
    pub fn set_target(&mut self, target: &[f64]) {
        self.joint_weight.mul_vec(target, &mut self.feedforward.weighted_target);
    }

    /// `P`, or `Q` while `P` is zero.
    pub fn state_weight(&self) -> &Matrix {
        let cost_to_go = self.recursion.lqr().cost_to_go();
        if cost_to_go.trace() > 0.0 { cost_to_go } else { self.cost.q() }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        let mut cost_to_go = self.recursion.lqr().cost_to_go().clone();
        visitor.visit_matrix("policy.cost_to_go", &mut cost_to_go);
        self.recursion.restart(&cost_to_go);
        visitor.visit_matrix("policy.cross_term", &mut self.feedforward.cross_term);
        visitor.visit_matrix("policy.input_hessian", &mut self.input_hessian);
        self.hessian_factor.factor_semidefinite(&self.input_hessian);
        visitor.visit_matrix("policy.residual_map", &mut self.residual_map);
        visitor.visit_matrix("policy.closed_loop", &mut self.closed_loop);
        visitor.visit_number("policy.noise_cost", &mut self.noise_cost);
    }

    /// Updates the policy for `posterior`, and returns whether it exists. `remaining_steps` counts
    /// the steps to the end of the episode, this one included, if the plan must end there.
    pub fn update(
        &mut self,
        posterior: &ModelPosterior,
        noise: &Matrix,
        rotation: &Matrix,
        caution: Caution,
        remaining_steps: Option<u64>,
    ) -> bool {
        let is_affine = self.feedforward.load_model(&posterior.parameters.mean, rotation);
        if remaining_steps.is_some() {
            self.recursion.restart(&self.zeros);
            self.feedforward.reset();
        }
        let iterations = remaining_steps.map_or(MAX_ITERATIONS, |steps| steps - 1);
        let exists = self
            .iterate(posterior, noise, is_affine, iterations, caution)
            .and_then(|()| self.compute_maps(posterior, noise, is_affine, caution));
        if exists.is_none() {
            self.reset();
        }
        exists.is_some()
    }

    fn iterate(
        &mut self,
        posterior: &ModelPosterior,
        noise: &Matrix,
        is_affine: bool,
        iterations: u64,
        caution: Caution,
    ) -> Option<()> {
        let (model, covariance) = (&posterior.model, &posterior.parameters.column_covariance);
        for _ in 0..iterations {
            let cost_to_go = self.recursion.lqr().cost_to_go();
            let weight = caution.factor * cost_to_go.inner(noise).min(caution.max_noise_cost);
            self.regularized_cost.set_sum(&self.cost, weight, covariance);
            if is_affine {
                self.feedforward.compute_gradients(cost_to_go, model, weight, covariance);
            }
            let mut change = self.recursion.step(model, &self.regularized_cost)?;
            if is_affine {
                change = change.max(self.feedforward.step_backward(self.recursion.lqr().gain()));
            }
            if change < TOLERANCE {
                break;
            }
        }
        Some(())
    }

    fn compute_maps(
        &mut self,
        posterior: &ModelPosterior,
        noise: &Matrix,
        is_affine: bool,
        caution: Caution,
    ) -> Option<()> {
        let (model, covariance) = (&posterior.model, &posterior.parameters.column_covariance);
        let (n, m, cost_to_go) =
            (model.states(), model.inputs(), self.recursion.lqr().cost_to_go());
        self.noise_cost = cost_to_go.inner(noise);
        let weight = caution.factor * self.noise_cost;
        self.caution_weight = weight;
        self.regularized_cost.set_sum(&self.cost, weight, covariance);
        self.final_step.restart(cost_to_go);
        self.final_step.step(model, &self.regularized_cost)?;
        self.input_hessian.copy_from(self.final_step.lqr().input_hessian());
        self.hessian_factor.factor_semidefinite(&self.input_hessian);
        self.closed_loop.copy_from(model.a());
        self.closed_loop.add_product(-1.0, model.b(), self.final_step.lqr().gain());
        self.costate_map.set_product(cost_to_go, &posterior.parameters.mean);
        self.residual_map.set_zero();
        self.residual_map.set_block(0, 0, self.final_step.lqr().gain());
        (0..m).for_each(|j| self.residual_map[(j, n + j)] = 1.0);
        if is_affine {
            self.feedforward.compute_gradients(cost_to_go, model, weight, covariance);
            for k in 0..SIGNAL_COUNT {
                (0..n).for_each(|i| {
                    self.costate_map[(i, n + m + k)] = self.feedforward.costate[(k, i)]
                });
            }
            let gain = self.feedforward.solve_gain(&self.hessian_factor);
            for k in 0..SIGNAL_COUNT {
                (0..m).for_each(|j| self.residual_map[(j, n + m + k)] = gain[(k, j)]);
            }
        }
        self.residual_map.is_finite().then_some(())
    }
}
