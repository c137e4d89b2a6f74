//! The adaptive controller, and least squares with forgetting to compare it with.

use bench_suite::Contender;
use lqr_core::{Estimator, Plant, Riccati};
use mpc::Mpc;
use nonstat::CertaintyEquivalent;
use rivals::{WarmUp, WithWarmUp};
use serde::{Deserialize, Serialize};

use super::operating_point::OperatingPointShift;
use super::{ControllerConfig, ControllerKind};
use crate::Result;

/// The prediction horizon of these controllers under constraints.
const HORIZON: usize = 20;

/// The kind `adaptive`.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adaptive {
    /// The prediction horizon under constraints.
    pub horizon: usize,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self { horizon: HORIZON }
    }
}

impl ControllerKind for Adaptive {
    const NAME: &str = "adaptive";
    const DESCRIPTION: &str = "the default controller, with nothing to tune; it enforces constraints `horizon` steps ahead";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        let (operating_point, mut options) = (config.operating_point.clone(), self.options(config));
        if let Some(task) = &config.task {
            options = options.limits(task.limits()).targets(&operating_point.0, &operating_point.1);
        }
        options.build()?;
        Ok(Contender::new(Self::NAME, move |seed| {
            let controller = options.clone().seed(seed).build();
            controller
                .map(|controller| OperatingPointShift::new(controller, operating_point.clone()))
        }))
    }
}

impl Adaptive {
    /// The options of the controller, except its targets.
    pub fn options(&self, config: &ControllerConfig) -> adaptive::AdaptiveBuilder {
        let mut builder = adaptive::Adaptive::builder(&config.cost)
            .limits(&config.limits)
            .horizon(self.horizon)
            .forecast_horizon(config.forecast_horizon);
        if let Some(gains) = &config.gains {
            builder = builder.stabilizing_gains(gains);
        }
        if let Some(model) = &config.model {
            builder = builder.rough_model(model);
        }
        if let Some(family) = &config.unknowns {
            builder = builder.unknowns(family);
        }
        builder
    }
}

/// Plans by the Riccati equation, or under limits by MPC.
fn build_certainty_equivalent<E: Estimator + Clone + Send + Sync + 'static>(
    name: &str,
    estimator: E,
    (sigma, warm_up): (f64, Option<WarmUp>),
    config: &ControllerConfig,
) -> Result<Contender> {
    lqr_core::check::non_negative("sigma", sigma)?;
    let (cost, gains) = (config.cost.clone(), config.gains_or_zero()?);
    if config.limits.is_unconstrained() {
        return Ok(Contender::new(name, move |seed| {
            let planner = Riccati::new(&cost);
            let controller =
                CertaintyEquivalent::new(estimator.clone(), planner, sigma, gains.clone(), seed)?;
            WithWarmUp::new(controller, warm_up, gains.clone(), seed)
        }));
    }
    let planner = Mpc::builder(&Plant::zeros(cost.states(), cost.inputs()), &cost)
        .horizon(HORIZON)
        .limits(&config.limits)
        .soft_states(None)
        .build()?;
    Ok(config.build_projected_contender(name, move |seed| {
        let controller = CertaintyEquivalent::new(
            estimator.clone(),
            planner.clone(),
            sigma,
            gains.clone(),
            seed,
        )?;
        WithWarmUp::new(controller, warm_up, gains.clone(), seed)
    }))
}

/// Certainty equivalence on least squares with exponential forgetting.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Forgetting {
    /// The effective window, in steps.
    pub memory: f64,
    /// The dither's standard deviation.
    pub sigma: f64,
    /// The initial excitation under the known gain.
    pub warm_up: Option<WarmUp>,
}

impl Default for Forgetting {
    fn default() -> Self {
        Self { memory: 1000.0, sigma: 0.1, warm_up: None }
    }
}

impl ControllerKind for Forgetting {
    const NAME: &str = "forgetting";
    const DESCRIPTION: &str = "least squares with exponential forgetting over `memory` steps, with noise of deviation `sigma`, after an optional `warm_up`";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        let (n, m) = (config.cost.states(), config.cost.inputs());
        build_certainty_equivalent(
            Self::NAME,
            sysid::Forgetting::new(n, m, self.memory)?,
            (self.sigma, self.warm_up),
            config,
        )
    }
}

/// Certainty equivalence on least squares over a sliding window.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlidingWindow {
    /// The window's length, in steps.
    pub window: u64,
    /// The dither's standard deviation.
    pub sigma: f64,
    /// The initial excitation under the known gain.
    pub warm_up: Option<WarmUp>,
}

impl Default for SlidingWindow {
    fn default() -> Self {
        Self { window: 2000, sigma: 0.1, warm_up: None }
    }
}

impl ControllerKind for SlidingWindow {
    const NAME: &str = "sliding-window";
    const DESCRIPTION: &str = "least squares on the last `window` steps, with noise of deviation `sigma`, after an optional `warm_up`";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        let (n, m) = (config.cost.states(), config.cost.inputs());
        build_certainty_equivalent(
            Self::NAME,
            sysid::SlidingWindow::new(n, m, self.window)?,
            (self.sigma, self.warm_up),
            config,
        )
    }
}
