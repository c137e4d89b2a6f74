//! The initial exploration that gives a learner its first estimate.

use lqr_core::{
    Controller, GainSchedule, Matrix, Plant, ProblemError, Rng, check, derive_seed, vector,
};
use serde::{Deserialize, Serialize};

/// The first steps, which apply the baseline gain plus Gaussian noise to get a first estimate.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarmUp {
    /// The number of steps; by default `3(n + m)`.
    pub steps: Option<u64>,
    /// The noise's standard deviation, in the units of the inputs; by default 1.
    pub sigma: f64,
}

impl Default for WarmUp {
    fn default() -> Self {
        Self { steps: None, sigma: 1.0 }
    }
}

impl WarmUp {
    /// Returns the number of steps for `signal_count = n + m`, after validating the settings.
    pub(crate) fn resolve_steps(&self, signal_count: usize) -> Result<u64, ProblemError> {
        let steps = self.steps.unwrap_or(3 * signal_count as u64);
        check::count("warm_up.steps", steps, u64::MAX)?;
        check::positive("warm_up.sigma", self.sigma)?;
        Ok(steps)
    }
}

/// Gives any controller a [`WarmUp`]. The controller is called at every step, but during the warm-up
/// its input is replaced.
#[derive(Debug, Clone)]
pub struct WithWarmUp<C> {
    controller: C,
    baseline: GainSchedule,
    warm_up_steps: u64,
    sigma: f64,
    step: u64,
    rng: Rng,
}

impl<C> WithWarmUp<C> {
    /// With `None` there is no warm-up. `seed` may be the controller's own.
    ///
    /// # Errors
    /// If a setting of `warm_up` is out of range.
    pub fn new(
        controller: C,
        warm_up: Option<WarmUp>,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<Self, ProblemError> {
        let (m, n) = baseline.at(0).0.shape();
        let warm_up_steps = warm_up.map_or(Ok(0), |warm_up| warm_up.resolve_steps(n + m))?;
        let (sigma, rng) =
            (warm_up.unwrap_or_default().sigma, Rng::new(derive_seed(seed, u64::MAX)));
        Ok(Self { controller, baseline, warm_up_steps, sigma, step: 0, rng })
    }
}

impl<C: Controller> Controller for WithWarmUp<C> {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.controller.act(state, input);
        if self.step < self.warm_up_steps {
            input.fill_with(|| self.sigma * self.rng.normal());
            self.baseline.at(self.step).0.add_mul_vec(-1.0, state, input);
            if !vector::is_finite(input) {
                input.fill(0.0);
            }
        }
        self.step += 1;
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.controller.observe(state, input, next);
    }

    /// A controller that keeps its model across episodes needs no second warm-up.
    fn end_episode(&mut self) {
        self.controller.end_episode();
        if self.controller.model().is_none() {
            self.step = 0;
        }
    }

    fn model(&self) -> Option<&Plant> {
        self.controller.model()
    }

    fn gain(&self) -> Option<&Matrix> {
        if self.step < self.warm_up_steps {
            Some(self.baseline.at(self.step).0)
        } else {
            self.controller.gain()
        }
    }
}
