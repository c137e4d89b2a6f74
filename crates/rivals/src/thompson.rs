//! Thompson sampling.

use lqr_core::{Controller, Cost, GainSchedule, Matrix, ProblemError, check};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};

/// A draw is admissible if its `tr P` is at most this many times the estimate's.
const MAX_COST_RATIO: f64 = 10.0;
/// After this many rejections the estimate itself is applied.
const MAX_DRAWS: usize = 20;

/// Applies the gain of `Θ̃ = Θ̂ + β η V^(−1/2)`, with standard normal `η`, drawn again until `Θ̃` is
/// admissible (Abeille and Lazaric, *Thompson Sampling for Linear-Quadratic Control Problems*).
///
/// It draws anew when `det V` has doubled or `period` steps have passed. A period of 1 is the
/// variant of their later paper.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thompson {
    /// `β` over the noise's estimated deviation; by default 1, which samples the posterior.
    pub spread: f64,
    /// The most steps that one draw is applied for; by default 50.
    pub period: u64,
    /// How the first estimate is made.
    pub warm_up: WarmUp,
}

impl Default for Thompson {
    fn default() -> Self {
        Self { spread: 1.0, period: 50, warm_up: WarmUp::default() }
    }
}

impl Thompson {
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
        check::non_negative("spread", self.spread)?;
        check::count("period", self.period, u64::MAX)?;
        let draw = Matrix::zeros(cost.states(), cost.states() + cost.inputs());
        let sampler = Sampler { settings: *self, normals: draw.clone(), draw };
        Learner::new(sampler, self.warm_up, cost, baseline, seed)
    }
}

struct Sampler {
    settings: Thompson,
    normals: Matrix,
    draw: Matrix,
}

impl Strategy for Sampler {
    fn select_model(&mut self, learner: &mut LearnerState) {
        let LearnerState { confidence_set, model, riccati, rng, .. } = learner;
        let bound = MAX_COST_RATIO * riccati.solution().map_or(0.0, |lqr| lqr.cost_to_go().trace());
        for _ in 0..MAX_DRAWS {
            // With V = LLᵀ, the rows of ηLᵀV⁻¹ have covariance V⁻¹.
            self.normals.set_from_fn(|_, _| rng.normal());
            self.draw.set_product(&self.normals, confidence_set.factor.lower().t());
            confidence_set.factor.right_solve(&mut self.draw);
            self.draw.scale(self.settings.spread * confidence_set.deviation);
            self.draw.add_scaled(1.0, &confidence_set.theta);
            if model.set_theta(&self.draw).is_ok()
                && riccati.update(model).is_some_and(|lqr| lqr.cost_to_go().trace() <= bound)
            {
                return;
            }
        }
        model.set_theta(&confidence_set.theta).ok();
    }

    fn observe(
        &mut self,
        learner: &mut LearnerState,
        state: &[f64],
        input: &[f64],
        _: &[f64],
    ) -> bool {
        learner.step - learner.last_selection_step >= self.settings.period
            || learner.confidence_set.check_doubling(state, input)
    }
}
