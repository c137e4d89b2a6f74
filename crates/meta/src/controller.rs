//! The paper's controller.

use excitation::Perturbation;
use lqr_core::{Controller, Estimator, Exciter, Planner, Plant};
use mpc::TaskPlanner;
use sysid::{Ftrl, FtrlOutcome};

use crate::OuterLearner;

/// The controller of the paper's Figure 1; see [`MetaController::builder`].
///
/// Its steps allocate nothing, in episodes of up to a million steps.
#[derive(Debug, Clone)]
pub struct MetaController {
    pub(crate) inner: Ftrl,
    pub(crate) planner: TaskPlanner,
    pub(crate) perturbation: Perturbation,
    pub(crate) outer: OuterLearner,
    pub(crate) learns_prior: bool,
    /// Buffer for `θ*`.
    pub(crate) hindsight_estimate: Vec<f64>,
}

impl MetaController {
    /// The inner learner, with the estimate and the status of its last update.
    pub fn inner(&self) -> &Ftrl {
        &self.inner
    }

    /// The planner, with the status of its last solve.
    pub fn planner(&self) -> &TaskPlanner {
        &self.planner
    }

    /// The outer learner, with the prior.
    pub fn outer(&self) -> &OuterLearner {
        &self.outer
    }
}

impl Controller for MetaController {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.planner.plan(state, input); // Eq. 9
        self.perturbation.excite(input); // Eq. 26
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.inner.observe(state, input, next); // Eq. 18, or 12
        if self.inner.outcome() != FtrlOutcome::Unchanged {
            self.planner.set_model(self.inner.model()).ok();
        }
    }

    fn end_episode(&mut self) {
        if self.learns_prior
            && self.inner.best_in_hindsight(&mut self.hindsight_estimate) != FtrlOutcome::Unchanged
        {
            // A fit that overflowed is rejected, and the prior is unchanged.
            self.outer.update(&self.hindsight_estimate).ok(); // Eq. 23
        }
        self.inner.restart(self.outer.prior()).expect("the outer learner checks its prior");
        self.planner.restart();
        self.planner.set_model(self.inner.model()).ok();
        self.perturbation.restart();
    }

    fn model(&self) -> Option<&Plant> {
        Some(self.inner.model())
    }
}
