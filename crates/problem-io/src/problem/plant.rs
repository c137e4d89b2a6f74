//! The `plant` table.

use bench_suite::{Interpolation, PlantPath};
use lqr_core::{Matrix, Plant, zero_order_hold};
use serde::Deserialize;
use serde_json::Value;

use super::noise::{NoiseLevel, Outliers, SinusoidKeys};
use super::{KeyContext, NumericValue, require_key};
use crate::Result;
use crate::error::invalid;

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct PlantSection {
    pub a: Option<NumericValue>,
    pub b: Option<NumericValue>,
    /// A named plant in place of `a` and `b`; read by its kind, in `registry`.
    pub instance: Option<Value>,
    /// The sampling period, if the models are in continuous time.
    pub dt: Option<f64>,
    pub x0: Option<NumericValue>,
    pub drift: Option<Drift>,
    pub noise: Option<NumericValue>,
    pub student_t: Option<f64>,
    pub outliers: Option<Outliers>,
    #[serde(default)]
    pub noise_levels: Vec<NoiseLevel>,
    /// The constant `c` in `x' = Ax + Bu + c`.
    pub affine: Option<NumericValue>,
    #[serde(default)]
    pub sinusoids: Vec<SinusoidKeys>,
    pub disturbances: Option<NumericValue>,
}

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Drift {
    Linear { a: Option<NumericValue>, b: Option<NumericValue> },
    Keyframes { between: Option<Interpolation>, frames: Vec<Keyframe> },
}

/// A matrix that is omitted keeps its previous value.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keyframe {
    t: u64,
    a: Option<NumericValue>,
    b: Option<NumericValue>,
}

/// The keys `a` and `b` of some table.
fn read_plant(a: &Option<NumericValue>, b: &Option<NumericValue>) -> Result<Plant> {
    let a = require_key(a, "a")?.to_matrix().at_key("a")?;
    let b = require_key(b, "b")?.to_matrix_with_rows(a.rows()).at_key("b")?;
    Plant::new(a, b).in_table("")
}

/// `base` with those of its matrices replaced that are given.
pub fn override_matrices(
    base: &Plant,
    a: &Option<NumericValue>,
    b: &Option<NumericValue>,
) -> Result<Plant> {
    let read = |given: &Option<NumericValue>, default: &Matrix, key| -> Result<Matrix> {
        let matrix = given
            .as_ref()
            .map_or(Ok(default.clone()), |given| given.to_matrix_with_rows(default.rows()))
            .at_key(key)?;
        lqr_core::check::shape(key, &matrix, default.rows(), default.cols()).at_key(key)?;
        Ok(matrix)
    };
    Plant::new(read(a, base.a(), "a")?, read(b, base.b(), "b")?).in_table("")
}

impl PlantSection {
    /// The model at step 0.
    pub fn read_model(&self) -> Result<Plant> {
        self.discretize(self.read_unsampled_model()?)
    }

    /// Applies a zero-order hold if `dt` is given.
    pub fn discretize(&self, plant: Plant) -> Result<Plant> {
        self.dt.map(|period| zero_order_hold(&plant, period)).unwrap_or(Ok(plant)).in_table("plant")
    }

    fn read_unsampled_model(&self) -> Result<Plant> {
        read_plant(&self.a, &self.b).at_key("plant")
    }

    /// The models of steps 0 to `steps`.
    pub fn read_path(&self, steps: u64) -> Result<PlantPath> {
        let path = self.read_unsampled_path(steps)?;
        self.dt.map(|period| path.discretize(period)).unwrap_or(Ok(path)).in_table("plant")
    }

    fn read_unsampled_path(&self, steps: u64) -> Result<PlantPath> {
        let first = self.read_unsampled_model()?;
        match &self.drift {
            None => Ok(first.into()),
            Some(Drift::Linear { a, b }) => {
                let rate = override_matrices(&Plant::zeros(first.states(), first.inputs()), a, b)
                    .at_key("plant.drift")?;
                let (end, mut last) = (steps.max(1), first.clone());
                last.add_scaled(end as f64, &rate);
                let last = Plant::new(last.a(), last.b()).at_key("plant.drift")?;
                PlantPath::new(vec![(0, first), (end, last)], Interpolation::Linear)
                    .at_key("plant.drift")
            }
            Some(Drift::Keyframes { between, frames }) => {
                let mut path = vec![(0, first)];
                for (index, frame) in frames.iter().enumerate() {
                    let plant = override_matrices(&path[path.len() - 1].1, &frame.a, &frame.b);
                    let key = format!("plant.drift.frames[{index}]");
                    let plant = plant.at_key(&key)?;
                    // A first frame that repeats `plant.a` and `plant.b` is redundant.
                    if frame.t > 0 {
                        path.push((frame.t, plant));
                    } else if plant != path[0].1 {
                        return Err(invalid!(
                            "a frame at step 0 must equal `plant.a` and `plant.b`"
                        ))
                        .at_key("t")
                        .at_key(&key);
                    }
                }
                let between =
                    between.ok_or_else(|| invalid!("expected \"hold\" (jumps) or \"linear\""));
                PlantPath::new(path, between.at_key("plant.drift.between")?).in_table("plant.drift")
            }
        }
    }

    pub fn read_initial_state(&self, states: usize) -> Result<Vec<f64>> {
        NumericValue::to_vector_or_zero(&self.x0, states).at_key("plant.x0")
    }
}
