//! The controller's settings, and the paper's scaling of them.

use excitation::{Perturbation, Rule};
use lqr_core::{Polytope, check};
use mpc::{MpcError, Task};
use sysid::{Ftrl, ParameterSet, Parameterization};

use crate::{MetaController, OuterLearner};

/// The inner learner's history is preallocated for at most this many steps.
const MAX_PREALLOCATED_STEPS: u64 = 1 << 20;

/// The settings of a [`MetaController`]. `T` is the task's length and `p = (n + 1)m + n`.
#[derive(Debug, Clone)]
#[must_use]
pub struct MetaBuilder {
    task: Task,
    family: Parameterization,
    set: Option<ParameterSet>,
    prior: Option<Vec<f64>>,
    rule: Rule,
    step_size: f64,
    amplitude: Option<f64>,
    every_step: bool,
    learns_prior: bool,
}

impl MetaController {
    /// A controller for episodes of `task`, on plants from `family`.
    pub fn builder(task: &Task, family: Parameterization) -> MetaBuilder {
        MetaBuilder {
            task: task.clone(),
            family,
            set: None,
            prior: None,
            rule: Rule::default(),
            step_size: 1.0,
            amplitude: None,
            every_step: false,
            learns_prior: true,
        }
    }
}

impl MetaBuilder {
    /// The set `Θ` that holds the parameters; by default the whole space.
    pub fn set(self, set: impl Into<ParameterSet>) -> Self {
        Self { set: Some(set.into()), ..self }
    }

    /// The first episode's prior `φ₁`; by default zero.
    pub fn prior(self, prior: &[f64]) -> Self {
        Self { prior: Some(prior.to_vec()), ..self }
    }

    /// The perturbation; by default the one that never leaves the input set.
    pub fn rule(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }

    /// `e₀` in Corollary 1's `η = e₀ T^(−1/2) / p`; by default 1. Increase it for an inaccurate prior.
    pub fn step_size(self, step_size: f64) -> Self {
        Self { step_size, ..self }
    }

    /// `a₀` in Corollary 1's `√c_p = a₀ T^(−1/4)`; by default 1, or the radius of the largest ball
    /// in the input set if that is less.
    pub fn amplitude(self, amplitude: f64) -> Self {
        Self { amplitude: Some(amplitude), ..self }
    }

    /// Whether to update the estimate at every step (Eq. 12). By default it is every `p` (Eq. 18).
    pub fn every_step(self, every_step: bool) -> Self {
        Self { every_step, ..self }
    }

    /// Whether the outer learner runs, as it does by default. If not, every episode starts from `φ₁`.
    pub fn learn_prior(self, learns_prior: bool) -> Self {
        Self { learns_prior, ..self }
    }

    /// # Errors
    /// If sizes disagree, a setting is out of range, or the amplitude does not fit in the input set.
    pub fn build(self) -> Result<MetaController, MpcError> {
        let (task, parameter_count) = (&self.task, self.family.parameters());
        let (n, m, inputs) = (task.cost().states(), task.cost().inputs(), task.limits().inputs());
        self.family.offset().check_size(n, m)?;
        check::positive("step_size", self.step_size)?;
        let amplitude =
            self.amplitude.unwrap_or_else(|| Perturbation::find_max_amplitude(inputs, 1.0));
        check::non_negative("amplitude", amplitude)?;

        let (sqrt_steps, block) = ((task.steps() as f64).sqrt(), (n + 1) * m + n);
        let set = self.set.unwrap_or_else(|| Polytope::free(parameter_count).into());
        let mut inner = Ftrl::new(self.family, self.step_size / sqrt_steps / block as f64)?
            .with_set(set.clone())?
            .with_block(if self.every_step { 1 } else { block as u64 })?;
        let outer =
            OuterLearner::new(set, &self.prior.unwrap_or_else(|| vec![0.0; parameter_count]))?;
        inner.restart(outer.prior())?;
        inner.reserve(task.steps().min(MAX_PREALLOCATED_STEPS) as usize);
        let scaled_amplitude = amplitude / sqrt_steps.sqrt();
        let is_feasible = self.rule != Rule::Tightened
            || Perturbation::find_max_amplitude(inputs, scaled_amplitude) == scaled_amplitude;
        let expected =
            "at most T^(1/4) times the radius of the largest ball inside the input limits";
        check::range("amplitude", amplitude, is_feasible, expected)?;
        Ok(MetaController {
            planner: task.planner(inner.model())?,
            perturbation: Perturbation::new(self.rule, n, inputs, scaled_amplitude)?,
            inner,
            outer,
            learns_prior: self.learns_prior,
            hindsight_estimate: vec![0.0; parameter_count],
        })
    }
}
