//! Follow the regularized leader (FTRL) on the unsquared prediction loss.

mod constrained_step;
mod history;
mod newton;

use lqr_core::{Estimator, Matrix, Plant, Polytope, ProblemError, check, vector};

use crate::{ParameterSet, Parameterization};
use history::History;
use newton::Newton;

/// The ratio of the loss's gradient to the regularizer's, in the fit in hindsight.
const HINDSIGHT_LOSS_WEIGHT: f64 = 1e7;

/// The inner learner of Muthirayan and Khargonekar. After every `block` steps it solves
///
/// `θ̂ = argmin over Θ of η Σₛ ‖x_{s+1} − A(θ)xₛ − B(θ)uₛ‖ + ½‖θ − φ‖²`,
///
/// which is their Eq. 18, and Eq. 12 for a block of one step.
///
/// The loss has no sufficient statistic of fixed size, so the episode's samples are stored and a
/// solve takes time proportional to their number. A sample with zero residual needs no solve.
/// Non-finite transitions are skipped.
#[derive(Debug, Clone)]
pub struct Ftrl {
    family: Parameterization,
    set: ParameterSet,
    step_size: f64,
    block: u64,
    steps: u64,
    prior: Vec<f64>,
    parameters: Vec<f64>,
    /// Whether `parameters` minimizes the loss of all of `history`.
    is_optimal: bool,
    outcome: FtrlOutcome,
    theta: Matrix,
    model: Plant,
    residual: Vec<f64>,
    history: History,
    newton: Newton,
}

/// The status of the last update of [`Ftrl`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FtrlOutcome {
    /// No update was due, or the new residuals are zero and the estimate is still optimal.
    Unchanged,
    /// The minimizer was found.
    Solved {
        /// The number of Newton iterations.
        iterations: u32,
    },
    /// The estimate is the best point of the set that was reached before the iteration cap.
    Stalled,
}

impl Ftrl {
    /// The learner with step size `η` that updates at every step, from `φ = 0`, with no bounds.
    ///
    /// # Errors
    /// Unless `step_size` is positive and there are at most 1000 parameters.
    pub fn new(family: Parameterization, step_size: f64) -> Result<Self, ProblemError> {
        check::positive("step_size", step_size)?;
        let count = family.parameters();
        check::dimension("parameters", count)?;
        let set = ParameterSet::from(Polytope::free(count));
        Ok(Self {
            step_size,
            block: 1,
            steps: 0,
            prior: vec![0.0; count],
            parameters: vec![0.0; count],
            is_optimal: true,
            outcome: FtrlOutcome::Unchanged,
            theta: family.offset().theta(),
            model: family.offset().clone(),
            residual: vec![0.0; family.offset().states()],
            history: History::new(family.offset().states(), family.offset().inputs()),
            newton: Newton::new(&family, &set),
            family,
            set,
        })
    }

    /// Constrains the estimate to `set`, and restarts.
    ///
    /// # Errors
    /// If the set has another dimension.
    pub fn with_set(mut self, set: ParameterSet) -> Result<Self, ProblemError> {
        check::length("set", set.dimension(), self.prior.len())?;
        (self.newton, self.set) = (Newton::new(&self.family, &set), set);
        self.restart(&self.prior.clone())?;
        Ok(self)
    }

    /// Updates after every `block` steps.
    ///
    /// # Errors
    /// If `block` is zero.
    pub fn with_block(self, block: u64) -> Result<Self, ProblemError> {
        check::count("block", block, u64::MAX)?;
        Ok(Self { block, ..self })
    }

    /// Reserves capacity for `steps` transitions, so that observing them allocates nothing.
    pub fn reserve(&mut self, steps: usize) {
        self.history.reserve(steps);
    }

    /// Discards the samples and sets `φ = prior`. The estimate is its projection onto the set.
    ///
    /// # Errors
    /// Unless `prior` has one finite number for each parameter.
    pub fn restart(&mut self, prior: &[f64]) -> Result<(), ProblemError> {
        check::vector("prior", prior, self.prior.len())?;
        self.prior.copy_from_slice(prior);
        self.parameters.copy_from_slice(prior);
        self.set.project(&mut self.parameters);
        self.history.clear();
        (self.steps, self.is_optimal, self.outcome) = (0, true, FtrlOutcome::Unchanged);
        self.update_model();
        Ok(())
    }

    /// The estimate `θ̂`.
    pub fn parameters(&self) -> &[f64] {
        &self.parameters
    }

    /// The plant at the estimate.
    pub fn model(&self) -> &Plant {
        &self.model
    }

    /// The status of the update after the last transition.
    pub fn outcome(&self) -> FtrlOutcome {
        self.outcome
    }

    /// Writes `θ*`, which minimizes the loss of all the data over the set, with no regularizer.
    /// If it is not unique, it is the minimizer nearest to the prior.
    pub fn best_in_hindsight(&mut self, best: &mut [f64]) -> FtrlOutcome {
        best.copy_from_slice(&self.parameters);
        if self.history.is_empty() {
            return FtrlOutcome::Unchanged;
        }
        let parameter_scale = 1.0 + vector::norm(best);
        let step_size = HINDSIGHT_LOSS_WEIGHT * parameter_scale
            / self.newton.estimate_gradient_bound(&self.family, &self.history);
        let objective = newton::Objective { family: &self.family, prior: &self.prior, step_size };
        self.history.reset_duals();
        self.newton.minimize(objective, &mut self.set, &mut self.history, best)
    }

    /// Whether the loss of the transition vanishes at the estimate, so that 0 is its subgradient.
    fn has_zero_residual(&mut self, state: &[f64], input: &[f64], next: &[f64]) -> bool {
        self.model.step(state, input, &mut self.residual);
        vector::distance(&self.residual, next)
            <= newton::ZERO_RESIDUAL_TOLERANCE * vector::norm(next)
    }

    fn update(&mut self) -> FtrlOutcome {
        let objective = newton::Objective {
            family: &self.family,
            prior: &self.prior,
            step_size: self.step_size,
        };
        let outcome =
            self.newton.minimize(objective, &mut self.set, &mut self.history, &mut self.parameters);
        self.is_optimal = outcome != FtrlOutcome::Stalled;
        self.update_model();
        outcome
    }

    fn update_model(&mut self) {
        self.family.write_theta(&self.parameters, &mut self.theta);
        self.model.set_theta(&self.theta).ok();
    }
}

impl Estimator for Ftrl {
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if [state, input, next].iter().all(|values| check::finite("data", values).is_ok()) {
            self.is_optimal = self.is_optimal && self.has_zero_residual(state, input, next);
            self.family.offset().step(state, input, &mut self.residual);
            self.residual.iter_mut().zip(next).for_each(|(known, next)| *known = next - *known);
            self.history.push(state, input, &self.residual);
        }
        self.steps += 1;
        let is_update_due = !self.is_optimal && self.steps.is_multiple_of(self.block);
        self.outcome = if is_update_due { self.update() } else { FtrlOutcome::Unchanged };
    }

    fn estimate(&mut self) -> &Plant {
        &self.model
    }
}
