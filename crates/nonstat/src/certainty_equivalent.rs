//! Certainty equivalence with constant dither, for any estimator and planner.

use excitation::Dither;
use lqr_core::{
    Controller, Estimator, Exciter, FallbackSupervisor, FixedGain, GainSchedule, Planner, Plant,
    ProblemError, check, vector,
};

/// Steps between updates of the planner's model.
const REPLAN_INTERVAL: u64 = 8;
/// Steps over which the supervisor averages `|x|²`.
const SUPERVISOR_PHASE_LENGTH: u64 = 256;

/// Applies a [`Planner`]'s input for an [`Estimator`]'s latest model, plus `σ η` with `η ~ N(0, I)`.
///
/// With [`sysid::Forgetting`] or [`sysid::SlidingWindow`] it follows a changing plant, if their
/// memory and `σ` suit it. It applies the baseline gain for the first few steps, if the planner
/// rejects the model, and while the [`FallbackSupervisor`] is active. A step allocates nothing.
#[derive(Debug, Clone)]
pub struct CertaintyEquivalent<E, P> {
    estimator: E,
    planner: P,
    dither: Dither,
    baseline: FixedGain,
    supervisor: FallbackSupervisor,
    model: Plant,
    has_plan: bool,
    step: u64,
    first_plan: u64,
    /// The sum of `|x|²` in this phase, and its number of terms.
    squared_norm_sum: (f64, f64),
}

impl<E: Estimator, P: Planner> CertaintyEquivalent<E, P> {
    /// Combines parts whose dimensions match the `baseline` gains, which stabilize the plant.
    ///
    /// # Errors
    /// If `sigma` is negative.
    pub fn new(
        estimator: E,
        planner: P,
        sigma: f64,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<Self, ProblemError> {
        check::non_negative("sigma", sigma)?;
        let (m, n) = baseline.at(0).0.shape();
        let mut dither = Dither::new(m, &[seed]);
        dither.sigma = sigma;
        Ok(Self {
            estimator,
            planner,
            dither,
            baseline: FixedGain::new(baseline),
            supervisor: FallbackSupervisor::default(),
            model: Plant::zeros(n, m),
            has_plan: false,
            step: 0,
            first_plan: (3 * (n + m) as u64 + 8).next_multiple_of(REPLAN_INTERVAL),
            squared_norm_sum: (0.0, 0.0),
        })
    }
}

impl<E: Estimator, P: Planner> Controller for CertaintyEquivalent<E, P> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        let squared_norm = vector::dot(state, state);
        self.supervisor.update(squared_norm);
        self.squared_norm_sum =
            (self.squared_norm_sum.0 + squared_norm, self.squared_norm_sum.1 + 1.0);
        self.baseline.act(state, input);
        if self.has_plan && !self.supervisor.is_fallback_active {
            self.planner.plan(state, input);
        }
        if !vector::is_finite(input) {
            input.fill(0.0);
        }
        self.dither.excite(input);
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.baseline.observe(state, input, next);
        self.estimator.observe(state, input, next);
        self.step += 1;
        let Some(since) = self.step.checked_sub(self.first_plan) else { return };
        if since.is_multiple_of(SUPERVISOR_PHASE_LENGTH) {
            let (sum, terms) = std::mem::take(&mut self.squared_norm_sum);
            self.supervisor.end_phase(sum / terms);
        }
        if since.is_multiple_of(REPLAN_INTERVAL) {
            self.model.copy_from(self.estimator.estimate());
            self.has_plan = self.planner.set_model(&self.model).is_ok();
        }
    }

    /// Restarts the schedule of baseline gains. The estimate is kept.
    fn end_episode(&mut self) {
        self.baseline.end_episode();
    }

    fn model(&self) -> Option<&Plant> {
        (self.step >= self.first_plan).then_some(&self.model)
    }
}
