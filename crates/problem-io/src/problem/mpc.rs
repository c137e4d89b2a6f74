//! The `mpc` table.

use std::ops::RangeInclusive;

use lqr_core::{Matrix, Plant, check};
use mpc::{Constraint, Term};
use serde::Deserialize;
use sysid::{Disturbances, KalmanBuilder, KalmanFilter};

use super::{KeyContext, LimitsSection, NumericValue};
use crate::Result;
use crate::error::{ensure, invalid};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MpcSection {
    pub horizon: usize,
    pub steps: Option<usize>,
    #[serde(default)]
    pub shrinking: bool,
    pub budget: Option<usize>,
    /// The lengths of the blocks over which the input is constant.
    pub move_blocks: Option<Vec<usize>>,
    pub control_horizon: Option<usize>,
    pub seed: Option<u64>,
    /// For the limits on states and outputs.
    #[serde(default)]
    pub soft: Softness,
    pub dead_time: Option<NumericValue>,
    pub x_op: Option<NumericValue>,
    pub u_op: Option<NumericValue>,
    /// The input before step 0.
    pub u0: Option<NumericValue>,
    /// `C` in `y = Cx`.
    pub outputs: Option<NumericValue>,
    pub y_ref: Option<NumericValue>,
    pub observer: Option<Observer>,
    #[serde(default)]
    pub constraints: Vec<ConstraintKeys>,
    #[serde(default)]
    pub terms: Vec<TermKeys>,
    #[serde(default)]
    pub changes: Vec<Change>,
    #[serde(default)]
    pub preview: Vec<Preview>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(untagged, expecting = "expected true, false or a penalty")]
pub enum Softness {
    Flag(bool),
    Penalty(f64),
}

impl Default for Softness {
    fn default() -> Self {
        Self::Flag(false)
    }
}

impl Softness {
    /// `None` for a hard limit; else the penalty, if one is given.
    pub fn penalty(self) -> Result<Option<Option<f64>>> {
        match self {
            Self::Flag(is_soft) => Ok(is_soft.then_some(None)),
            Self::Penalty(penalty) => {
                check::positive("soft", penalty).map(|()| Some(Some(penalty))).at_key("soft")
            }
        }
    }

    pub fn apply(self, constraint: Constraint) -> Result<Constraint> {
        Ok(self.penalty()?.into_iter().fold(constraint, Constraint::soft))
    }
}

/// What the controller previews over its horizon.
#[derive(Deserialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Preview {
    Models,
    Disturbances,
    Changes,
}

/// From step `t` on. An omitted key keeps its value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    pub t: usize,
    pub x_ref: Option<NumericValue>,
    pub u_ref: Option<NumericValue>,
    pub y_ref: Option<NumericValue>,
    /// A constant part of `w[t]`.
    pub load: Option<NumericValue>,
    #[serde(default)]
    pub limits: LimitsSection,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConstraintKeys {
    x: Option<NumericValue>,
    u: Option<NumericValue>,
    min: Option<NumericValue>,
    max: Option<NumericValue>,
    #[serde(default)]
    terminal: bool,
    #[serde(default)]
    soft: Softness,
}

impl ConstraintKeys {
    pub fn read(&self, states: usize, inputs: usize) -> Result<Constraint> {
        ensure!(self.x.is_some() || self.u.is_some(), "a constraint needs `x` or `u`");
        ensure!(self.min.is_some() || self.max.is_some(), "a constraint needs `min` or `max`");
        let on_state = NumericValue::to_vector_or_zero(&self.x, states).at_key("x")?;
        let constraint = match (&self.u, self.terminal) {
            (None, false) => Constraint::output(&on_state, self.range()?),
            (None, true) => Constraint::terminal(&on_state, self.range()?),
            (Some(u), false) => {
                Constraint::mixed(&on_state, &u.to_vector(inputs).at_key("u")?, self.range()?)
            }
            (Some(_), true) => return Err(invalid!("the last state has no input")).at_key("u"),
        };
        self.soft.apply(constraint)
    }

    fn range(&self) -> Result<RangeInclusive<f64>> {
        let end = |end: &Option<NumericValue>, unbounded| {
            end.as_ref().map_or(Ok(vec![unbounded]), |end| end.to_bounds(1, unbounded))
        };
        let (min, max) = (
            end(&self.min, f64::NEG_INFINITY).at_key("min")?,
            end(&self.max, f64::INFINITY).at_key("max")?,
        );
        check::bounds("min", &min, &max).in_table("")?;
        Ok(min[0]..=max[0])
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TermKeys {
    x: Option<NumericValue>,
    u: Option<NumericValue>,
    weight: f64,
    #[serde(default)]
    width: f64,
}

impl TermKeys {
    pub fn read(&self, states: usize, inputs: usize) -> Result<Term> {
        ensure!(self.x.is_some() || self.u.is_some(), "a term needs `x` or `u`");
        check::positive("weight", self.weight)
            .and(check::non_negative("width", self.width))
            .in_table("")?;
        let on_state = NumericValue::to_vector_or_zero(&self.x, states).at_key("x")?;
        Ok(Term::huber(
            &on_state,
            &NumericValue::to_vector_or_zero(&self.u, inputs).at_key("u")?,
            self.weight,
            self.width,
        ))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observer {
    process_noise: Option<NumericValue>,
    sensor_noise: Option<NumericValue>,
    disturbances: Option<DisturbanceLocation>,
    disturbance_noise: Option<NumericValue>,
    x0: Option<NumericValue>,
}

/// Where the estimated disturbances enter.
#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "kebab-case")]
enum DisturbanceLocation {
    Inputs,
    Outputs,
    States,
}

/// The default sensor noise variance, relative to the mean process noise variance.
const DEFAULT_SENSOR_NOISE_RATIO: f64 = 1e-2;

impl Observer {
    /// The covariance of the noise that the simulated sensors add.
    pub fn sensor_noise(&self, outputs: usize) -> Result<Matrix> {
        read_covariance(&self.sensor_noise, "sensor_noise", outputs, 0.0)
    }

    /// Builds the filter.
    pub fn read(
        &self,
        plant: &Plant,
        outputs: &Matrix,
        operating_point: &[f64],
    ) -> Result<KalmanFilter> {
        let (n, p) = (plant.states(), outputs.rows());
        if self.disturbance_noise.is_some() && self.disturbances.is_none() {
            return Err(invalid!("`disturbances` must say where they enter"))
                .at_key("disturbance_noise");
        }
        let process_noise = read_covariance(&self.process_noise, "process_noise", n, 1.0)?;
        let mean_variance = process_noise.trace() / n as f64;
        let first = self
            .x0
            .as_ref()
            .map_or(Ok(operating_point.to_vec()), |x0| x0.to_vector(n))
            .at_key("x0")?;
        let builder = KalmanFilter::builder(plant, outputs)
            .process_noise(process_noise)
            .sensor_noise(read_covariance(
                &self.sensor_noise,
                "sensor_noise",
                p,
                DEFAULT_SENSOR_NOISE_RATIO * mean_variance,
            )?)
            .first_state(&first);
        let disturbances = self.disturbances.map(|location| -> Result<_> {
            let (on_state, on_output) = match location {
                DisturbanceLocation::Inputs => {
                    (plant.b().clone(), Matrix::zeros(p, plant.inputs()))
                }
                DisturbanceLocation::Outputs => (Matrix::zeros(n, p), Matrix::identity(p)),
                DisturbanceLocation::States => (Matrix::identity(n), Matrix::zeros(p, n)),
            };
            let noise = read_covariance(
                &self.disturbance_noise,
                "disturbance_noise",
                on_state.cols(),
                mean_variance,
            )?;
            Ok(Disturbances { on_state, on_output, noise })
        });
        let builder =
            disturbances.transpose()?.into_iter().fold(builder, KalmanBuilder::disturbances);
        builder.build().at_key("")
    }
}

fn read_covariance(
    value: &Option<NumericValue>,
    key: &'static str,
    size: usize,
    default: f64,
) -> Result<Matrix> {
    let read = |value: &NumericValue| value.to_weight_matrix(size).at_key(key);
    let covariance = value.as_ref().map_or(Ok(&Matrix::identity(size) * default), read)?;
    check::semidefinite(key, &covariance, size).at_key(key)?;
    Ok(covariance)
}
