//! Augmented reward-biased maximum likelihood.

use lqr_core::{Controller, Cost, GainSchedule, ProblemError, check};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};
use crate::optimistic_search::OptimisticSearch;

/// Applies the gain of the model in the confidence set that minimizes the squared prediction error
/// plus `α₀ √t J(Θ)`, and selects again when `det V` has doubled (Mete, Singh and Kumar, *Augmented
/// RBMLE-UCB Approach for Adaptive Control of Linear Quadratic Systems*).
///
/// `J = σ̂² tr P(Θ)`, for the estimated noise variance `σ̂²`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RewardBiased {
    /// `α₀`; by default 0.01.
    pub bias: f64,
    /// As [`Optimism::radius`](crate::Optimism::radius); by default 2.
    pub radius: f64,
    /// How the first estimate is made.
    pub warm_up: WarmUp,
}

impl Default for RewardBiased {
    fn default() -> Self {
        Self { bias: 0.01, radius: 2.0, warm_up: WarmUp::default() }
    }
}

impl RewardBiased {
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
        check::positive("bias", self.bias)?;
        check::non_negative("radius", self.radius)?;
        let search = OptimisticSearch::new(cost.states(), cost.inputs(), self.radius);
        let strategy = RewardBiasedStrategy { bias: self.bias, search };
        Learner::new(strategy, self.warm_up, cost, baseline, seed)
    }
}

struct RewardBiasedStrategy {
    bias: f64,
    search: OptimisticSearch,
}

impl Strategy for RewardBiasedStrategy {
    fn select_model(&mut self, learner: &mut LearnerState) {
        // The squared prediction error is a constant plus ‖Θ − Θ̂‖²_V.
        let cost_weight =
            self.bias * (learner.step as f64).sqrt() * learner.confidence_set.deviation.powi(2);
        self.search.select_model(learner, 1.0 / cost_weight);
    }
}
