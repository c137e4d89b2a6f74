//! The controllers and instances that a problem file can name.
//!
//! A kind is a struct of its parameters, whose `Default` gives their defaults.

pub mod instances;
pub mod learners;
pub mod meta;
pub mod nonstationary_lqr;
mod operating_point;
mod physical;
pub mod rivals;

use std::sync::Arc;

use bench_suite::{Contender, Instance, Noise, Scenario};
use lqr_core::{Controller, Cost, GainSchedule, InputProjection, Limits, Matrix};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::error::invalid;
use crate::problem::{KeyContext, parse_value};

/// The kinds that `controllers` can name.
pub const CONTROLLERS: &[RegistryEntry<ControllerConfig, Contender>] = &[
    RegistryEntry::from_controller::<nonstationary_lqr::FixedGain>(),
    RegistryEntry::from_controller::<nonstationary_lqr::Doubling>(),
    RegistryEntry::from_controller::<nonstationary_lqr::Restart>(),
    RegistryEntry::from_controller::<nonstationary_lqr::AdaptiveRestart>(),
    RegistryEntry::from_controller::<learners::Forgetting>(),
    RegistryEntry::from_controller::<learners::SlidingWindow>(),
    RegistryEntry::from_controller::<learners::Adaptive>(),
    RegistryEntry::from_controller::<meta::Meta>(),
    RegistryEntry::from_controller::<::rivals::CertaintyEquivalence>(),
    RegistryEntry::from_controller::<::rivals::Thompson>(),
    RegistryEntry::from_controller::<::rivals::Optimism>(),
    RegistryEntry::from_controller::<::rivals::GradientPerturbation>(),
    RegistryEntry::from_controller::<::rivals::Stabl>(),
    RegistryEntry::from_controller::<::rivals::RewardBiased>(),
    RegistryEntry::from_controller::<::rivals::Deepo>(),
];

/// The kinds that `plant.instance` can name.
pub const INSTANCES: &[RegistryEntry<u64, Environment>] = &[
    RegistryEntry::from_instance::<instances::Cassel>(),
    RegistryEntry::from_instance::<instances::Phases>(),
    RegistryEntry::from_instance::<instances::TwoScale>(),
    RegistryEntry::from_instance::<instances::Flips>(),
    RegistryEntry::from_instance::<instances::Random>(),
    RegistryEntry::from_instance::<rivals::Laplacian>(),
    RegistryEntry::from_instance::<rivals::LargeTransient>(),
    RegistryEntry::from_instance::<physical::CartPole>(),
    RegistryEntry::from_instance::<physical::DcMotor>(),
    RegistryEntry::from_instance::<physical::Tanks>(),
    RegistryEntry::from_instance::<physical::Quadrotor>(),
    RegistryEntry::from_instance::<physical::Building>(),
    RegistryEntry::from_instance::<physical::Car>(),
];

/// Everything that a controller is built from. It never includes the true plant.
#[derive(Clone)]
pub struct ControllerConfig {
    /// The stage cost.
    pub cost: Cost,
    /// The constraints, relative to the operating point.
    pub limits: Limits,
    /// Known stabilizing gains.
    pub gains: Option<GainSchedule>,
    /// A nominal model.
    pub model: Option<lqr_core::Plant>,
    /// The model's unknown parameters.
    pub unknowns: Option<sysid::Parameterization>,
    /// The `x_ref` and `u_ref` relative to which the simulator gives states and inputs.
    pub operating_point: (Vec<f64>, Vec<f64>),
    /// The length of a run, with the cost and constraints in absolute states and inputs.
    pub task: Option<mpc::Task>,
    /// The number of steps in the forecasts of the disturbance; 0 if there are none.
    pub forecast_horizon: usize,
}

impl ControllerConfig {
    /// A configuration with only a cost.
    pub fn new(cost: Cost) -> Self {
        Self {
            limits: Limits::free(cost.states(), cost.inputs()),
            gains: None,
            model: None,
            unknowns: None,
            operating_point: (vec![0.0; cost.states()], vec![0.0; cost.inputs()]),
            task: None,
            forecast_horizon: 0,
            cost,
        }
    }

    /// The known gains; zero if there are none.
    pub(crate) fn gains_or_zero(&self) -> Result<GainSchedule> {
        let zero = || GainSchedule::constant(Matrix::zeros(self.cost.inputs(), self.cost.states()));
        Ok(self.gains.clone().map_or_else(zero, Ok)?)
    }

    /// A contender that projects the inputs of an unconstrained controller onto the input set.
    pub(crate) fn build_projected_contender<
        C: Controller + 'static,
        E: std::error::Error + Send + Sync + 'static,
    >(
        &self,
        name: &str,
        build: impl Fn(u64) -> Result<C, E> + Send + Sync + 'static,
    ) -> Contender {
        let set = self.limits.inputs().clone();
        if set.is_unconstrained() {
            return Contender::new(name, build);
        }
        Contender::new(name, move |seed| {
            build(seed).map(|controller| InputProjection::new(controller, set.clone()))
        })
    }
}

/// A named plant, with the cost, noise covariance and stabilizing gains that come with it.
pub struct Environment {
    /// The true plant, or a distribution over plants.
    pub instance: Arc<dyn Instance>,
    /// The stage cost.
    pub cost: Cost,
    /// The covariance of the process noise.
    pub noise: Matrix,
    /// Stabilizing gains, which controllers receive.
    pub gains: Option<GainSchedule>,
}

impl Environment {
    /// The setup of a run of `steps` steps.
    ///
    /// # Errors
    /// If `steps` is out of range or the sizes disagree.
    pub fn build_setup(&self, steps: u64) -> Result<SimulationSetup> {
        let scenario = Scenario::new(self.instance.clone(), self.cost.clone(), steps)?;
        let config = ControllerConfig {
            gains: self.gains.clone(),
            ..ControllerConfig::new(self.cost.clone())
        };
        Ok(SimulationSetup {
            scenario: scenario.with_noise(Noise::gaussian(&self.noise)?)?,
            config,
        })
    }
}

/// A scenario, and the configuration of its controllers.
pub struct SimulationSetup {
    /// The true plant, noise and cost.
    pub scenario: Scenario,
    /// What controllers know of the scenario.
    pub config: ControllerConfig,
}

/// The parameters of a controller that a problem file can name.
pub trait ControllerKind: Default + Serialize + DeserializeOwned {
    /// The value of `kind`.
    const NAME: &str;
    /// One line for `list`, which also says what the parameters mean.
    const DESCRIPTION: &str;

    /// The contender, named `NAME`.
    ///
    /// # Errors
    /// If a parameter is invalid.
    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender>;
}

/// The parameters of a plant that a problem file can name.
pub trait InstanceKind: Default + Serialize + DeserializeOwned {
    /// The value of `kind`.
    const NAME: &str;
    /// One line for `list`, which also says what the parameters mean.
    const DESCRIPTION: &str;

    /// The environment for a run of `steps` steps.
    ///
    /// # Errors
    /// If a parameter is invalid.
    fn build_environment(&self, steps: u64) -> Result<Environment>;
}

/// A kind, which builds a `Product` from its parameters and a `Context`.
pub struct RegistryEntry<Context, Product> {
    /// The value of `kind`.
    pub name: &'static str,
    /// One line, which also explains the parameters.
    pub description: &'static str,
    /// Returns the default parameters.
    pub defaults: fn() -> serde_json::Result<Value>,
    build: fn(&Value, &Context) -> Result<Product>,
}

impl RegistryEntry<ControllerConfig, Contender> {
    const fn from_controller<K: ControllerKind>() -> Self {
        let build = |value: &Value, config: &ControllerConfig| {
            parse_value::<K>(value, "")?.build_contender(config).in_table("")
        };
        Self {
            name: K::NAME,
            description: K::DESCRIPTION,
            defaults: || serde_json::to_value(K::default()),
            build,
        }
    }
}

impl RegistryEntry<u64, Environment> {
    const fn from_instance<K: InstanceKind>() -> Self {
        let build = |value: &Value, steps: &u64| {
            parse_value::<K>(value, "")?.build_environment(*steps).in_table("")
        };
        Self {
            name: K::NAME,
            description: K::DESCRIPTION,
            defaults: || serde_json::to_value(K::default()),
            build,
        }
    }
}

/// The kind of `{ kind = "..", .. }`, or of a bare `".."`.
pub(crate) fn get_kind_name(value: &Value) -> Option<&str> {
    value.get("kind").unwrap_or(value).as_str()
}

fn build<Context, Product>(
    entries: &[RegistryEntry<Context, Product>],
    value: &Value,
    context: &Context,
) -> Result<Product> {
    let Some(entry) = entries.iter().find(|entry| Some(entry.name) == get_kind_name(value)) else {
        let cause = get_kind_name(value)
            .map_or("the kind is missing".into(), |kind| format!("unknown kind \"{kind}\""));
        let names: Vec<_> = entries.iter().map(|entry| entry.name).collect();
        return Err(invalid!("{cause}; expected one of {}", names.join(", "))).at_key("kind");
    };
    let mut parameters = value.as_object().cloned().unwrap_or_default();
    parameters.retain(|key, _| key != "kind" && key != "name");
    (entry.build)(&parameters.into(), context)
}

/// Builds an entry of `controllers`, under its `name` if it has one.
///
/// # Errors
/// If the kind is unknown or a parameter is invalid.
pub fn build_contender(value: &Value, config: &ControllerConfig) -> Result<Contender> {
    let contender = build(CONTROLLERS, value, config)?;
    Ok(match value.get("name") {
        Some(name) => contender.named(parse_value::<String>(name, "name")?),
        None => contender,
    })
}

/// Builds the value of `plant.instance`.
pub(crate) fn build_environment(value: &Value, steps: u64) -> Result<Environment> {
    build(INSTANCES, value, &steps)
}
