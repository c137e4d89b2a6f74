//! The search for a low-cost model in the confidence set, which the optimistic rivals share.

use lqr_core::{Lyapunov, Matrix};

use crate::learner::LearnerState;

/// The search stops after this many Riccati solves,
const MAX_SOLVES: usize = 100;
/// or when a step changes the objective by less than this fraction of it.
const RELATIVE_TOLERANCE: f64 = 1e-6;

/// Minimizes `tr P(Θ) + w‖Θ − Θ̂‖²_V` subject to `‖Θ − Θ̂‖_V ≤ β`, where `‖Δ‖²_V = tr(ΔVΔᵀ)`.
///
/// The problem is not convex. As in Dean et al., projected gradient descent from `Θ̂` finds a local
/// minimum. It works in the metric of `V`, in which the confidence set is a ball.
pub(crate) struct OptimisticSearch {
    /// `β` over `σ̂ √(n(n + m))`, which is the RMS distance of the true model.
    relative_radius: f64,
    /// `w`.
    distance_weight: f64,
    /// `Θ − Θ̂`, at the best point so far and at the trial point.
    offset: Matrix,
    trial: Matrix,
    theta: Matrix,
    /// The direction of steepest descent, of unit length.
    descent: Matrix,
    closed_loop: Matrix,
    covariance: Matrix,
    product: Matrix,
    input_gradient: Matrix,
    lyapunov: Lyapunov,
}

impl OptimisticSearch {
    pub fn new(n: usize, m: usize, relative_radius: f64) -> Self {
        let (wide, square) = (|| Matrix::zeros(n, n + m), || Matrix::zeros(n, n));
        Self {
            relative_radius,
            distance_weight: 0.0,
            offset: wide(),
            trial: wide(),
            theta: wide(),
            descent: wide(),
            closed_loop: square(),
            covariance: square(),
            product: square(),
            input_gradient: Matrix::zeros(n, m),
            lyapunov: Lyapunov::new(n),
        }
    }

    /// Replaces the learner's model, which is `Θ̂`, by the minimizer for `w = distance_weight`.
    pub fn select_model(&mut self, learner: &mut LearnerState, distance_weight: f64) {
        let entry_count = (self.offset.rows() * self.offset.cols()) as f64;
        self.offset.set_zero();
        self.distance_weight = distance_weight;
        let radius = self.relative_radius * entry_count.sqrt() * learner.confidence_set.deviation;
        self.descend(learner, radius);
        self.offset.add_scaled(1.0, &learner.confidence_set.theta);
        learner.model.set_theta(&self.offset).ok();
    }

    /// Sets the descent direction at the solved model, from `∇ tr P = 2PFΣ [I, −Kᵀ]`, where
    /// `F = A − BK` and `Σ = FΣFᵀ + I`. Returns `None` at a stationary point.
    fn update_descent(&mut self, learner: &LearnerState) -> Option<()> {
        let (model, lqr) = (&learner.model, learner.riccati.solution()?);
        self.closed_loop.copy_from(model.a());
        self.closed_loop.add_product(-1.0, model.b(), lqr.gain());
        self.covariance.set_zero();
        self.covariance.add_diagonal(1.0);
        self.lyapunov.solve_in_place(&self.closed_loop, &mut self.covariance).ok()?;
        self.product.set_product(&self.closed_loop, &self.covariance);
        let state_gradient = &mut self.covariance;
        state_gradient.set_product(lqr.cost_to_go(), &self.product);
        self.input_gradient.set_product(state_gradient, lqr.gain().t());
        state_gradient.scale(-1.0);
        self.theta.set_block(0, 0, state_gradient);
        self.theta.set_block(0, model.states(), &self.input_gradient);
        self.theta.add_product(-self.distance_weight, &self.offset, &learner.confidence_set.design);
        self.descent.copy_from(&self.theta);
        learner.confidence_set.factor.right_solve(&mut self.descent);
        let length = self.descent.inner(&self.theta).sqrt();
        self.descent.scale(1.0 / length);
        self.descent.is_finite().then_some(())
    }

    /// Steps along the descent direction, projects onto the ball, and returns the objective there.
    fn try_step(&mut self, learner: &mut LearnerState, step_size: f64, radius: f64) -> Option<f64> {
        self.trial.copy_from(&self.offset);
        self.trial.add_scaled(step_size, &self.descent);
        self.theta.set_product(&self.trial, &learner.confidence_set.design);
        let distance = self.theta.inner(&self.trial).sqrt();
        self.trial.scale((radius / distance).min(1.0));
        self.theta.copy_from(&learner.confidence_set.theta);
        self.theta.add_scaled(1.0, &self.trial);
        learner.model.set_theta(&self.theta).ok()?;
        let cost = learner.riccati.update(&learner.model)?.cost_to_go().trace();
        Some(cost + self.distance_weight * distance.min(radius).powi(2))
    }

    fn descend(&mut self, learner: &mut LearnerState, radius: f64) -> Option<()> {
        let (mut minimum, mut step_size) =
            (learner.riccati.solution()?.cost_to_go().trace(), radius);
        self.update_descent(learner)?;
        for _ in 0..MAX_SOLVES {
            let objective = self.try_step(learner, step_size, radius).unwrap_or(f64::INFINITY);
            let has_converged = (minimum - objective).abs() <= RELATIVE_TOLERANCE * minimum;
            if objective < minimum {
                minimum = objective;
                self.offset.copy_from(&self.trial);
                self.update_descent(learner)?;
            } else {
                step_size *= 0.25;
            }
            if has_converged {
                break;
            }
        }
        Some(())
    }
}
