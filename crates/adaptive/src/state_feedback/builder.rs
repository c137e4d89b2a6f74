//! The options of the controller.

use lqr_core::{Cost, GainSchedule, Limits, Matrix, Plant, ProblemError, check};
use meta::LearnedPrior;
use sysid::Parameterization;

use super::Adaptive;

/// The largest sum of the numbers of states and inputs.
const MAX_SIZE: u64 = 128;
const MAX_HORIZON: u64 = 1000;
const MAX_FORECAST_HORIZON: u64 = 200;

/// The options of an [`Adaptive`]. None is needed, and [`AdaptiveBuilder::build`] checks them all.
#[derive(Debug, Clone)]
#[must_use]
pub struct AdaptiveBuilder {
    pub(super) cost: Cost,
    pub(super) limits: Limits,
    pub(super) horizon: usize,
    pub(super) forecast_horizon: usize,
    pub(super) gains: Option<Result<GainSchedule, ProblemError>>,
    pub(super) nominal_model: Option<Plant>,
    pub(super) parameterization: Option<Parameterization>,
    pub(super) prior: Option<LearnedPrior>,
    pub(super) targets: (Vec<f64>, Vec<f64>),
    pub(super) seed: u64,
}

impl AdaptiveBuilder {
    pub(super) fn new(cost: &Cost) -> Self {
        let (n, m) = (cost.states(), cost.inputs());
        Self {
            cost: cost.clone(),
            limits: Limits::free(n, m),
            horizon: 20,
            forecast_horizon: 0,
            gains: None,
            nominal_model: None,
            parameterization: None,
            prior: None,
            targets: (vec![0.0; n], vec![0.0; m]),
            seed: 0,
        }
    }

    /// Constraints, enforced by MPC. Those on inputs always hold, for the probes too. Those on
    /// states hold as far as the model, the noise and stability allow.
    pub fn limits(self, limits: &Limits) -> Self {
        Self { limits: limits.clone(), ..self }
    }

    /// The prediction horizon of the MPC, in steps; 20 by default.
    pub fn horizon(self, steps: usize) -> Self {
        Self { horizon: steps, ..self }
    }

    /// The largest number of steps in a forecast for [`Adaptive::set_forecast`]; 0 by default.
    pub fn forecast_horizon(self, steps: usize) -> Self {
        Self { forecast_horizon: steps, ..self }
    }

    /// A `K` for which `u = −Kx` stabilizes the plant. The controller departs from it only as far as
    /// its posterior supports.
    pub fn stabilizing_gain(self, gain: impl Into<Matrix>) -> Self {
        Self { gains: Some(GainSchedule::constant(gain)), ..self }
    }

    /// A stabilizing gain for each step of an episode, counted from 0.
    pub fn stabilizing_gains(self, gains: &GainSchedule) -> Self {
        Self { gains: Some(Ok(gains.clone())), ..self }
    }

    /// A nominal model, assumed accurate to about 15%. Its weight falls if the data contradict it.
    pub fn rough_model(self, model: &Plant) -> Self {
        Self { nominal_model: Some(model.clone()), ..self }
    }

    /// The family that the plant belongs to, so that only its parameters are learned.
    pub fn unknowns(self, family: &Parameterization) -> Self {
        Self { parameterization: Some(family.clone()), ..self }
    }

    /// What [`Adaptive::prior`] gave after episodes on related plants.
    pub fn prior(self, prior: &LearnedPrior) -> Self {
        Self { prior: Some(prior.clone()), ..self }
    }

    /// The state and input at which the cost is zero; the origin by default.
    pub fn targets(self, state: &[f64], input: &[f64]) -> Self {
        Self { targets: (state.to_vec(), input.to_vec()), ..self }
    }

    /// The seed of the probes; 0 by default.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// # Errors
    /// If an option is not finite or does not have the cost's size, there are more than 128
    /// states and inputs, `horizon` is not from 1 to 1000, or `forecast_horizon` exceeds 200.
    pub fn build(&self) -> Result<Adaptive, ProblemError> {
        let (n, m) = (self.cost.states(), self.cost.inputs());
        check::dimension("states", n)?;
        check::dimension("inputs", m)?;
        check::count("horizon", self.horizon as u64, MAX_HORIZON)?;
        check::count("states and inputs", (n + m) as u64, MAX_SIZE)?;
        check::count(
            "forecast_horizon",
            self.forecast_horizon.max(1) as u64,
            MAX_FORECAST_HORIZON,
        )?;
        self.limits.check_size(n, m)?;
        check::vector("x_ref", &self.targets.0, n)?;
        check::vector("u_ref", &self.targets.1, m)?;
        if let Some(gains) = self.gains.clone() {
            gains?.check_size(n, m)?;
        }
        if let Some(model) = &self.nominal_model {
            check::shape("rough_model", &model.theta(), n, n + m)?;
        }
        if let Some(family) = &self.parameterization {
            check::shape("unknowns", &family.offset().theta(), n, n + m)?;
            check::dimension("entries of [A B]", n * (n + m))?;
        }
        if let Some(prior) = &self.prior {
            check::shape("prior", prior.belief().mean(), n, n + m)?;
        }
        Adaptive::from_options(self)
    }
}
