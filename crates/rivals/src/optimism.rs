//! Optimism in the face of uncertainty.

use lqr_core::{Controller, Cost, GainSchedule, ProblemError, check};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};
use crate::optimistic_search::OptimisticSearch;

/// Applies the gain of the model with the least `J = tr P(Θ)` in the confidence set
/// `tr((Θ − Θ̂)V(Θ − Θ̂)ᵀ) ≤ β²`, and selects again when `det V` has doubled (Abbasi-Yadkori and
/// Szepesvári, *Regret Bounds for the Adaptive Control of Linear Quadratic Systems*).
///
/// That problem is not convex. As in Dean et al., projected gradient descent from `Θ̂` finds a
/// local minimum.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Optimism {
    /// `β` over the RMS distance of the true model, which is `√(n(n + m))` times the noise's
    /// estimated deviation; by default 0.25.
    pub radius: f64,
    /// How the first estimate is made.
    pub warm_up: WarmUp,
}

impl Default for Optimism {
    fn default() -> Self {
        Self { radius: 0.25, warm_up: WarmUp::default() }
    }
}

impl Optimism {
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
        check::non_negative("radius", self.radius)?;
        let search = OptimisticSearch::new(cost.states(), cost.inputs(), self.radius);
        Learner::new(OptimismStrategy(search), self.warm_up, cost, baseline, seed)
    }
}

struct OptimismStrategy(OptimisticSearch);

impl Strategy for OptimismStrategy {
    fn select_model(&mut self, learner: &mut LearnerState) {
        self.0.select_model(learner, 0.0);
    }
}
