//! The arguments and results of a step.

use serde::{Serialize, Serializer};

/// One sample's signals. An empty slice is a signal that is not given.
#[derive(Debug, Clone, Copy, Default)]
pub struct OutputSample<'a> {
    /// The measured outputs, with NaN for one that is missing.
    pub outputs: &'a [f64],
    /// Their targets.
    pub targets: &'a [f64],
    /// The measured disturbances. The last value of a missing one is held.
    pub disturbances: &'a [f64],
    /// The input that the plant's existing controller requests.
    pub baseline: &'a [f64],
    /// The targets of the following samples, one row after another. The last row is held.
    pub target_preview: &'a [f64],
    /// A forecast of the disturbances in the same form, weighted by its past accuracy.
    pub disturbance_forecast: &'a [f64],
}

/// An input, and how it was chosen.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct OutputStep<'a> {
    /// The input to apply.
    pub input: &'a [f64],
    /// How it was chosen.
    pub status: OutputStatus,
}

/// How an input was chosen. Whatever the status, it is finite and within the input constraints.
/// If several apply, a step reports the last of this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum OutputStatus {
    /// It is optimal under the model, plus any excitation that the model's uncertainty requires.
    Ok,
    /// The effect of some input is not known yet, so that input is excitation alone.
    Probing,
    /// The model predicts that the output constraints cannot all be met.
    OutputLimitsYield,
    /// It is the baseline plus excitation, since the model is not validated.
    Baseline,
    /// As `Probing`, after the largest excitation of some input has had no effect.
    NoResponse,
    /// It is held, since the optimization failed.
    Fallback,
    /// An actuator has stopped having an effect. It gets a safe input and test pulses.
    ActuatorFault,
    /// The targets are not finite, or their number is wrong. The last valid ones apply.
    BadTarget,
    /// The applied input was far outside its range, and the requested one is assumed instead.
    BadAppliedInput,
    /// An output or disturbance is not finite or is beyond 1e50, or their number is wrong.
    MissingMeasurement,
    /// An output is far from its prediction, which replaces it.
    Outlier,
    /// An output is outside its sensor's valid range.
    OutOfRange,
    /// An output repeats exactly, although it should have changed.
    FrozenSensor,
}

impl OutputStatus {
    /// The status in the line protocol, such as `"frozen-sensor"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Probing => "probing",
            Self::OutputLimitsYield => "output-limits-yield",
            Self::Baseline => "baseline",
            Self::NoResponse => "no-response",
            Self::Fallback => "fallback",
            Self::ActuatorFault => "actuator-fault",
            Self::BadTarget => "bad-target",
            Self::BadAppliedInput => "bad-applied-input",
            Self::MissingMeasurement => "missing-measurement",
            Self::Outlier => "outlier",
            Self::OutOfRange => "out-of-range",
            Self::FrozenSensor => "frozen-sensor",
        }
    }
}

impl Serialize for OutputStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
