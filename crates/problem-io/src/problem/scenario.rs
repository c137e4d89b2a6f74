//! The `run` table, and the scenario that a file describes.

use std::sync::Arc;

use bench_suite::{Priming, Scenario};
use lqr_core::{GainSchedule, Matrix, Plant, check, vector};
use mpc::Task;
use serde::Deserialize;
use sysid::Parameterization;

use super::{KeyContext, Problem, require_key};
use crate::Result;
use crate::error::invalid;
use crate::registry::{self, ControllerConfig, Environment, SimulationSetup};

/// For plans whose terminal cost is the Riccati solution.
const DEFAULT_HORIZON: usize = 20;
/// For episodes, which have no terminal cost, so that a plan must reach their last step.
const DEFAULT_EPISODE_HORIZON: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunSection {
    pub steps: u64,
    #[serde(default = "default_runs")]
    pub runs: usize,
    /// The runs on which each value of a controller's sweep is tried; `runs` by default.
    pub tuning_runs: Option<usize>,
    #[serde(default = "default_seed")]
    pub seed: u64,
    /// The horizon of the MPC comparator, which is used under constraints and in episodes.
    pub horizon: Option<usize>,
    /// The forecast of the disturbance that controllers receive.
    pub forecast: Option<bench_suite::Forecast>,
    /// Unscored steps before each run, under the known gain.
    priming: Option<PrimingKeys>,
    /// What is recorded of each run besides its totals.
    #[serde(default)]
    pub record: Vec<Recording>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrimingKeys {
    steps: u64,
    sigma: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Recording {
    Curves,
    Trajectories,
    Suboptimality,
}

impl RunSection {
    /// Applies `priming` and `record` to `scenario`.
    fn apply_options(
        &self,
        mut scenario: Scenario,
        gains: Option<&GainSchedule>,
    ) -> Result<Scenario> {
        let has_episodes = scenario.episodes().is_some();
        if let Some(PrimingKeys { steps, sigma }) = self.priming {
            let zero = Matrix::zeros(scenario.cost().inputs(), scenario.cost().states());
            let (gain, next_gain_step) = gains.map_or((&zero, u64::MAX), |gains| gains.at(0));
            if has_episodes || !scenario.limits().is_unconstrained() || next_gain_step < u64::MAX {
                let cause = "cannot be combined with `episodes`, `limits` or several `known.gains`";
                return Err(invalid!("{cause}")).at_key("run.priming");
            }
            let priming = Priming { steps, gain: gain.clone(), sigma: sigma.unwrap_or(1.0) };
            scenario = scenario.with_priming(priming).in_table("run.priming")?;
        }
        if self.record.contains(&Recording::Suboptimality) {
            if has_episodes || scenario.noise().covariance().max_abs() == 0.0 {
                let cause = "\"suboptimality\" needs a nonzero `plant.noise` and no `episodes`";
                return Err(invalid!("{cause}")).at_key("run.record");
            }
            scenario = scenario.with_suboptimality();
        }
        let records_trajectories = self.record.contains(&Recording::Trajectories);
        Ok(if records_trajectories { scenario.with_trajectories() } else { scenario })
    }
}

fn default_runs() -> usize {
    16
}

fn default_seed() -> u64 {
    1
}

impl Problem {
    /// The discrete-time model of `known`, and its unknown parameters.
    pub fn read_nominal_model(
        &self,
        states: usize,
        inputs: usize,
    ) -> Result<(Option<Plant>, Option<Parameterization>)> {
        let model = self.known.read_model(states, inputs)?;
        let unknowns = self.known.read_parameterization(model.as_ref())?;
        if unknowns.is_some() && self.plant.dt.is_some() {
            return Err(invalid!(
                "cannot be combined with `plant.dt`: discretization changes every entry"
            ))
            .at_key("known.unknown");
        }
        Ok((model.map(|model| self.plant.discretize(model)).transpose()?, unknowns))
    }

    pub fn read_run(&self) -> Result<&RunSection> {
        let run = require_key(&self.run, "run")?;
        check::count("runs", run.runs as u64, 1_000_000).in_table("run")?;
        check::count("tuning_runs", run.tuning_runs.unwrap_or(1) as u64, 1_000_000)
            .in_table("run")?;
        check::count("steps", run.steps, Scenario::MAX_STEPS).in_table("run")?;
        check::count("horizon", run.horizon.unwrap_or(1) as u64, Scenario::MAX_HORIZON)
            .in_table("run")?;
        Ok(run)
    }

    fn build_environment(&self, steps: u64) -> Result<Environment> {
        let plant = &self.plant;
        match &plant.instance {
            Some(_)
                if plant.a.is_some()
                    || plant.b.is_some()
                    || plant.drift.is_some()
                    || plant.dt.is_some() =>
            {
                Err(invalid!("`instance` cannot be combined with `a`, `b`, `dt` or `drift`"))
                    .at_key("plant.instance")
            }
            Some(instance) => {
                let environment =
                    registry::build_environment(instance, steps).at_key("plant.instance")?;
                Ok(Environment {
                    cost: self.cost.read_weights_or(&environment.cost)?,
                    ..environment
                })
            }
            None => {
                let path = plant.read_path(steps)?;
                let (n, m) = (path.first().states(), path.first().inputs());
                Ok(Environment {
                    instance: Arc::new(path),
                    cost: self.cost.read_weights(n, m)?,
                    noise: Matrix::zeros(n, n),
                    gains: None,
                })
            }
        }
    }

    /// The file's cost, noise and gain override those of an instance.
    pub fn read_setup(&self) -> Result<SimulationSetup> {
        let run = self.read_run()?;
        let mut environment = self.build_environment(run.steps)?;
        if let Some(episodes) = &self.episodes {
            environment.instance =
                episodes.read_family(&self.plant, run.runs)?.unwrap_or(environment.instance);
        }
        let cost = environment.cost;
        let (n, m) = (cost.states(), cost.inputs());
        let (x_ref, u_ref) = self.cost.read_targets(n, m)?;
        let limits = self.limits.read_relative_to(&x_ref, &u_ref)?;
        let mut initial_state = self.plant.read_initial_state(n)?;
        vector::add_scaled(&mut initial_state, -1.0, &x_ref);
        let mut scenario = Scenario::new(environment.instance, cost.clone(), run.steps)
            .at_key("plant")?
            .with_noise(self.plant.read_noise(environment.noise)?)?
            .with_operating_point(&x_ref, &u_ref)?
            .with_initial_state(&initial_state)?
            .with_limits(limits.clone(), run.horizon.unwrap_or(DEFAULT_HORIZON))?;
        if let Some(terminal) = self.cost.read_terminal_weight(n)? {
            scenario = scenario.with_terminal(terminal)?;
        }
        if let Some(forecast) = run.forecast {
            if self.episodes.is_some() {
                return Err(invalid!("episodes have no forecasts")).at_key("run.forecast");
            }
            scenario = scenario.with_forecast(forecast).in_table("run.forecast")?;
        }
        let task = Task::new(cost.clone(), run.steps)?
            .with_limits(self.limits.read_relative_to(&vec![0.0; n], &vec![0.0; m])?)?
            .with_horizon(run.horizon.unwrap_or(DEFAULT_EPISODE_HORIZON))?
            .with_targets(0, &x_ref, &u_ref)?;
        if let Some(episodes) = &self.episodes {
            if self.cost.read_terminal_weight(n)?.is_some() {
                return Err(invalid!("episodes have no terminal cost")).at_key("cost.terminal");
            }
            scenario = scenario.with_episodes(task.clone(), episodes.count).in_table("episodes")?;
        }
        let (operating_point, task) = ((x_ref, u_ref), Some(task));
        let gains = self.known.read_gains(n, m)?.or(environment.gains);
        let (model, unknowns) = self.read_nominal_model(n, m)?;
        Ok(SimulationSetup {
            scenario: run.apply_options(scenario, gains.as_ref())?,
            config: ControllerConfig {
                limits,
                gains,
                model,
                unknowns,
                operating_point,
                task,
                forecast_horizon: run.forecast.map_or(0, |forecast| forecast.horizon),
                ..ControllerConfig::new(cost)
            },
        })
    }
}
