//! StabL: optimism with isotropic exploration in its first steps.

use lqr_core::{Controller, Cost, GainSchedule, ProblemError, check};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};
use crate::optimistic_search::OptimisticSearch;

/// [`Optimism`](crate::Optimism) that adds `ν ~ N(0, σ²I)` to its first `T_w` inputs, and keeps each
/// gain for at least `H₀` steps (Lale, Azizzadenesheli, Hassibi and Anandkumar, *Reinforcement
/// Learning with Fast Stabilization in Linear Dynamical Systems*).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stabl {
    /// As [`Optimism::radius`](crate::Optimism::radius); by default 0.25.
    pub radius: f64,
    /// `σ`, in the units of the inputs; by default 2.
    pub sigma: f64,
    /// `T_w`, counted from the end of the warm-up; by default 35.
    pub exploration_steps: u64,
    /// `H₀`; by default 10.
    pub min_epoch_steps: u64,
    /// How the first estimate is made.
    pub warm_up: WarmUp,
}

impl Default for Stabl {
    fn default() -> Self {
        let warm_up = WarmUp::default();
        Self { radius: 0.25, sigma: 2.0, exploration_steps: 35, min_epoch_steps: 10, warm_up }
    }
}

impl Stabl {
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
        check::non_negative("sigma", self.sigma)?;
        let search = OptimisticSearch::new(cost.states(), cost.inputs(), self.radius);
        let strategy = StablStrategy { settings: *self, search, step: 0 };
        Learner::new(strategy, self.warm_up, cost, baseline, seed)
    }
}

struct StablStrategy {
    settings: Stabl,
    search: OptimisticSearch,
    /// The steps since the warm-up.
    step: u64,
}

impl Strategy for StablStrategy {
    fn select_model(&mut self, learner: &mut LearnerState) {
        self.search.select_model(learner, 0.0);
    }

    fn perturb(&mut self, learner: &mut LearnerState, input: &mut [f64]) {
        if self.step < self.settings.exploration_steps {
            input.iter_mut().for_each(|input| *input += self.settings.sigma * learner.rng.normal());
        }
    }

    fn observe(
        &mut self,
        learner: &mut LearnerState,
        state: &[f64],
        input: &[f64],
        _: &[f64],
    ) -> bool {
        self.step += 1;
        learner.confidence_set.check_doubling(state, input)
            && learner.step - learner.last_selection_step >= self.settings.min_epoch_steps
    }

    fn restart(&mut self) {
        self.step = 0;
    }
}
