//! The controller that meta-learns its prior across episodes.

use bench_suite::Contender;
use lqr_core::Polytope;
use meta::{MetaController, ParameterSet, Parameterization, Rule};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::operating_point::OperatingPointShift;
use super::{ControllerConfig, ControllerKind};
use crate::Result;
use crate::error::invalid;
use crate::problem::{KeyContext, NumericValue, PlantMatrices, parse_value, require_key};

/// The parameters of [`MetaController`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Meta {
    /// How the input is perturbed.
    #[serde(with = "RuleName")]
    pub rule: Rule,
    /// The step size of FTRL.
    pub step_size: f64,
    /// The size of the perturbation, if not the default.
    pub amplitude: Option<f64>,
    /// Whether the estimate is updated at every step.
    pub every_step: bool,
    /// Whether the prior is updated after each episode.
    pub learn_prior: bool,
    /// A plant `{ a, b }`, or the parameters.
    pub prior: Option<Value>,
    /// The known part of the plant.
    pub offset: Option<Value>,
    /// A plant for each parameter.
    pub basis: Option<Value>,
    /// The ball or polytope that contains the parameters.
    pub set: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Rule", rename_all = "kebab-case")]
enum RuleName {
    Printed,
    Alternating,
    Tightened,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SetKeys {
    min: Option<NumericValue>,
    max: Option<NumericValue>,
    f: Option<NumericValue>,
    b: Option<NumericValue>,
    center: Option<NumericValue>,
    radius: Option<f64>,
}

impl Default for Meta {
    fn default() -> Self {
        Self {
            rule: Rule::default(),
            step_size: 1.0,
            amplitude: None,
            every_step: false,
            learn_prior: true,
            prior: None,
            offset: None,
            basis: None,
            set: None,
        }
    }
}

impl ControllerKind for Meta {
    const NAME: &str = "meta";
    const DESCRIPTION: &str = "the meta-learning paper: FTRL from a `prior` that is learned across episodes, MPC, and a perturbation by `rule` (printed, alternating or tightened)";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        let task =
            config.task.as_ref().ok_or_else(|| invalid!("the length of the run is required"))?;
        let family = self.read_parameterization(config)?;
        let (count, prior) =
            (family.parameters(), self.read_prior(&family, config).at_key("prior")?);
        let mut builder = MetaController::builder(task, family)
            .prior(&prior)
            .rule(self.rule)
            .step_size(self.step_size)
            .every_step(self.every_step)
            .learn_prior(self.learn_prior);
        if let Some(amplitude) = self.amplitude {
            builder = builder.amplitude(amplitude);
        }
        if let Some(set) = &self.set {
            builder = builder.set(parse_value::<SetKeys>(set, "set")?.build(count).at_key("set")?);
        }
        if let Err(mpc::MpcError::Problem(error)) = builder.clone().build() {
            return Err(error.into());
        }
        let operating_point = config.operating_point.clone();
        Ok(Contender::new(Self::NAME, move |_| {
            builder
                .clone()
                .build()
                .map(|controller| OperatingPointShift::new(controller, operating_point.clone()))
        }))
    }
}

impl Meta {
    /// From `basis`; else the entries in `known.unknown`; else every entry.
    fn read_parameterization(&self, config: &ControllerConfig) -> Result<Parameterization> {
        let (states, inputs) = (config.cost.states(), config.cost.inputs());
        let Some(basis) = &self.basis else {
            if self.offset.is_some() {
                return Err(invalid!("`offset` requires `basis`")).at_key("offset");
            }
            let every_entry = || Parameterization::unstructured(states, inputs);
            return Ok(config.unknowns.clone().map_or_else(every_entry, Ok)?);
        };
        let offset =
            self.offset.as_ref().map(|offset| parse_value::<PlantMatrices>(offset, "offset"));
        let offset =
            offset.transpose()?.unwrap_or_default().read_plant(states, inputs).at_key("offset")?;
        let basis =
            PlantMatrices::read_plants(&parse_value::<Vec<_>>(basis, "basis")?, states, inputs)
                .at_key("basis")?;
        Ok(Parameterization::new(offset, &basis)?)
    }

    fn read_prior(&self, family: &Parameterization, config: &ControllerConfig) -> Result<Vec<f64>> {
        let (offset, mut prior) = (family.offset(), vec![0.0; family.parameters()]);
        match &self.prior {
            Some(plant) if plant.is_object() => {
                let plant = parse_value::<PlantMatrices>(plant, "")?
                    .read_plant(offset.states(), offset.inputs())?;
                family.locate(&plant, &mut prior);
            }
            Some(parameters) => {
                prior = parse_value::<NumericValue>(parameters, "")?.to_vector(prior.len())?
            }
            None => config.model.iter().for_each(|model| family.locate(model, &mut prior)),
        }
        Ok(prior)
    }
}

impl SetKeys {
    fn build(&self, count: usize) -> Result<ParameterSet> {
        if self.radius.is_some() || self.center.is_some() {
            if [&self.min, &self.max, &self.f, &self.b].iter().any(|key| key.is_some()) {
                return Err(invalid!(
                    "give a ball (`center`, `radius`) or a polytope (`min`, `max`, `f`, `b`)"
                ));
            }
            let center = NumericValue::to_vector_or_zero(&self.center, count).at_key("center")?;
            return ParameterSet::ball(&center, *require_key(&self.radius, "radius")?).in_table("");
        }
        let read_bounds = |bounds: &Option<NumericValue>, unbounded: f64| {
            bounds
                .as_ref()
                .map_or(Ok(vec![unbounded; count]), |bounds| bounds.to_bounds(count, unbounded))
        };
        let lower = read_bounds(&self.min, f64::NEG_INFINITY).at_key("min")?;
        let upper = read_bounds(&self.max, f64::INFINITY).at_key("max")?;
        let ranges: Vec<_> = lower.into_iter().zip(upper).map(|(low, high)| low..=high).collect();
        let mut polytope = Polytope::boxed(&ranges)?;
        if self.f.is_some() || self.b.is_some() {
            let f = require_key(&self.f, "f")?.to_matrix().at_key("f")?;
            lqr_core::check::matrix("f", &f, f.rows(), count).at_key("f")?;
            let b = require_key(&self.b, "b")?.to_vector(f.rows()).at_key("b")?;
            polytope = polytope.with_rows(f, &b).map_err(|_| invalid!("the set is empty"))?;
        }
        Ok(polytope.into())
    }
}
