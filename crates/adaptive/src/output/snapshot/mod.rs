//! The stored form of the controller.

mod version1;

use std::fmt;

use lqr_core::{ProblemError, check};
use nonstat::{CarimaEquation, CarimaModel, GainCurve};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::OutputController;
use super::settings::{Bounds, Settings};

const VERSION: u32 = 2;

/// What an [`OutputController`] stores through serde: its configuration, its input and its model.
///
/// ```text
/// { "version": 2,
///   "configuration": { the builder's arguments; an unbounded side is ±1e100 },
///   "state": { "input": [..],
///              "mean_input": its mean while the outputs were on target,
///              "input_limits": the bounds in force, which `set_input_limits` may have narrowed,
///              "model": null or { "equations": [{ "coefficients", "noise_coefficients", "noise_deviation",
///                                                 "gain_curve": null or { "range", "slopes" } }],
///                                 "excitation": [..] } } }
/// ```
///
/// The model's fields are those of [`CarimaModel`]. Version 1 is read too, with its learned model.
/// A restored controller resumes as after [`OutputController::interrupt`], with no input in manual.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct OutputSnapshot {
    version: u32,
    configuration: Settings,
    state: State,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct State {
    input: Vec<f64>,
    #[serde(default)]
    mean_input: Option<Vec<f64>>,
    #[serde(default)]
    input_limits: Option<Vec<Bounds>>,
    model: Option<Model>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    equations: Vec<Equation>,
    excitation: Vec<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Equation {
    coefficients: Vec<Vec<f64>>,
    noise_coefficients: Vec<f64>,
    noise_deviation: f64,
    gain_curve: Option<Curve>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Curve {
    range: [f64; 2],
    slopes: [f64; 5],
}

impl OutputSnapshot {
    fn new(configuration: Settings, state: State) -> Result<Self, ProblemError> {
        configuration.validate()?;
        check::vector("input", &state.input, configuration.size().0)?;
        let mean_input = state.mean_input.as_ref().unwrap_or(&state.input);
        check::vector("mean_input", mean_input, state.input.len())?;
        Ok(Self { version: VERSION, configuration, state })
    }

    /// The input that was in force.
    pub fn input(&self) -> &[f64] {
        &self.state.input
    }

    /// Rebuilds the controller.
    ///
    /// # Errors
    /// If the model does not fit the configuration or cannot be simulated.
    pub fn restore(&self) -> Result<OutputController, ProblemError> {
        let (settings, input) = (self.configuration.clone(), self.state.input.clone());
        let mut controller = OutputController::new(settings, input, self.to_model().as_ref())?;
        controller.set_mean_input(self.get_mean_input());
        if let Some(bounds) = &self.state.input_limits {
            controller
                .set_input_limits(&Vec::from_iter(bounds.iter().map(|&[low, high]| low..=high)))?;
        }
        Ok(controller)
    }

    pub(super) fn get_mean_input(&self) -> &[f64] {
        self.state.mean_input.as_deref().unwrap_or(self.input())
    }

    pub(super) fn to_model(&self) -> Option<CarimaModel> {
        let Model { equations, excitation } = self.state.model.clone()?;
        let convert =
            |Equation { coefficients, noise_coefficients, noise_deviation, gain_curve }| {
                let gain_curve = gain_curve.map_or(GainCurve::LINEAR, |Curve { range, slopes }| {
                    GainCurve { range, slopes }
                });
                CarimaEquation { coefficients, noise_coefficients, noise_deviation, gain_curve }
            };
        Some(CarimaModel { equations: equations.into_iter().map(convert).collect(), excitation })
    }
}

impl OutputController {
    /// Copies what is stored, which is a small part of the controller.
    pub fn to_snapshot(&self) -> OutputSnapshot {
        let convert = |CarimaEquation {
                           coefficients,
                           noise_coefficients,
                           noise_deviation,
                           gain_curve: curve,
                       }| {
            let gain_curve =
                (!curve.is_linear()).then_some(Curve { range: curve.range, slopes: curve.slopes });
            Equation { coefficients, noise_coefficients, noise_deviation, gain_curve }
        };
        let model = self.forecaster.export_model().map(|CarimaModel { equations, excitation }| {
            Model { equations: equations.into_iter().map(convert).collect(), excitation }
        });
        let mut configuration = self.settings.clone();
        let built_limits = self.built_limits.lower().iter().zip(self.built_limits.upper());
        let built_limits = built_limits.map(|(&low, &high)| [low, high]).collect();
        let state = State {
            input: self.input.clone(),
            mean_input: Some(self.actuators.iter().map(|actuator| actuator.mean).collect()),
            input_limits: Some(std::mem::replace(&mut configuration.input_limits, built_limits)),
            model,
        };
        OutputSnapshot { version: VERSION, configuration, state }
    }
}

impl Serialize for OutputController {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_snapshot().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for OutputController {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        OutputSnapshot::deserialize(deserializer)?.restore().map_err(Error::custom)
    }
}

/// Each version has the version number and two more fields.
const FIELDS: &[&str] = &["version", "configuration", "state", "settings", "memory"];

impl<'de> Deserialize<'de> for OutputSnapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct("OutputSnapshot", FIELDS, SnapshotVisitor)
    }
}

struct SnapshotVisitor;

fn validate_version<E: Error>(version: u32) -> Result<u32, E> {
    if (1..=VERSION).contains(&version) {
        return Ok(version);
    }
    Err(E::custom(format!("the controller has version {version}, expected at most {VERSION}")))
}

impl<'de> Visitor<'de> for SnapshotVisitor {
    type Value = OutputSnapshot;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a stored `OutputController`")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let missing = || Error::custom("the controller is truncated");
        let snapshot = match validate_version(fields.next_element()?.ok_or_else(missing)?)? {
            1 => version1::migrate(
                fields.next_element()?.ok_or_else(missing)?,
                fields.next_element()?.ok_or_else(missing)?,
            ),
            _ => OutputSnapshot::new(
                fields.next_element()?.ok_or_else(missing)?,
                fields.next_element()?.ok_or_else(missing)?,
            ),
        };
        snapshot.map_err(Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut version, mut current, mut version1_fields) = (None, (None, None), (None, None));
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "version" => version = Some(validate_version(fields.next_value()?)?),
                "configuration" => current.0 = Some(fields.next_value()?),
                "state" => current.1 = Some(fields.next_value()?),
                "settings" => version1_fields.0 = Some(fields.next_value()?),
                "memory" => version1_fields.1 = Some(fields.next_value()?),
                _ => return Err(Error::unknown_field(&key, FIELDS)),
            }
        }
        let snapshot = match (version, current, version1_fields) {
            (Some(1), _, (Some(settings), Some(memory))) => version1::migrate(settings, memory),
            (Some(VERSION), (Some(settings), Some(state)), _) => {
                OutputSnapshot::new(settings, state)
            }
            _ => return Err(Error::custom("the controller lacks a field of its version")),
        };
        snapshot.map_err(Error::custom)
    }
}
