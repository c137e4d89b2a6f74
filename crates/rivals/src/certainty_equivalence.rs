//! Certainty equivalence with decaying noise.

use lqr_core::{Controller, Cost, GainSchedule, ProblemError, check};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};

/// Applies `u = −K(Θ̂)x + σ t^(−1/4) η` with `η ~ N(0, I)`, and refits `Θ̂` in epochs that grow
/// geometrically (Mania, Tu and Recht, *Certainty Equivalence is Efficient for Linear Quadratic
/// Control*). The noise and the model's error then each cost `√T`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CertaintyEquivalence {
    /// `σ`, in the units of the inputs; by default 0.5.
    pub sigma: f64,
    /// The factor by which the data grow between fits; by default 1.1.
    pub growth: f64,
    /// How the first estimate is made.
    pub warm_up: WarmUp,
}

impl Default for CertaintyEquivalence {
    fn default() -> Self {
        Self { sigma: 0.5, growth: 1.1, warm_up: WarmUp::default() }
    }
}

impl CertaintyEquivalence {
    /// The controller for `cost`, given gains that stabilize the plant.
    ///
    /// # Errors
    /// If sizes disagree or a setting is out of range.
    pub fn build(
        &self,
        cost: &Cost,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<impl Controller + use<>, ProblemError> {
        check::non_negative("sigma", self.sigma)?;
        check::range("growth", self.growth, self.growth >= 1.0, "at least 1")?;
        Learner::new(*self, self.warm_up, cost, baseline, seed)
    }
}

impl Strategy for CertaintyEquivalence {
    fn perturb(&mut self, learner: &mut LearnerState, input: &mut [f64]) {
        let deviation = self.sigma / (learner.step as f64).sqrt().sqrt();
        input.iter_mut().for_each(|input| *input += deviation * learner.rng.normal());
    }

    fn observe(&mut self, learner: &mut LearnerState, _: &[f64], _: &[f64], _: &[f64]) -> bool {
        learner.step as f64 >= self.growth * learner.last_selection_step as f64
    }
}
