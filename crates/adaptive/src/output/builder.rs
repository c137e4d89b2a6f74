//! The options of the output-feedback controller.

use std::ops::RangeInclusive;

use lqr_core::check::{self, MAX_ENTRY};
use lqr_core::{Matrix, Polytope, ProblemError};
use nonstat::{CarimaEquation, CarimaModel};
use sysid::lagged::ArxModel;

use super::settings::{Settings, to_bounds};
use super::{OutputController, OutputSnapshot};

/// A given model counts as data whose input moves have this root sum of squares, over the input's range.
const MODEL_EXCITATION: f64 = 0.3;
/// The smallest innovation of a given model, relative to the effect of such moves in one sample.
const MODEL_NOISE_FLOOR: f64 = 1e-3;

/// The options of an [`OutputController`]; [`OutputControllerBuilder::build`] validates them all.
#[derive(Debug, Clone)]
#[must_use]
pub struct OutputControllerBuilder {
    settings: Settings,
    first_input: Option<Vec<f64>>,
    /// Empty unless the controller resumes.
    mean_input: Vec<f64>,
    model: Option<ArxModel>,
    prior: Option<CarimaModel>,
}

impl OutputControllerBuilder {
    pub(super) fn new(output_weight: Matrix, limits: &Polytope) -> Self {
        let ranges = limits.lower().iter().zip(limits.upper());
        let bounds = ranges.map(|(&low, &high)| to_bounds(&(low..=high))).collect();
        let mut settings = Settings::new(output_weight, bounds);
        settings.input_constraints.extend(limits.rows().map(|(row, bound)| (row.to_vec(), bound)));
        Self { settings, first_input: None, mean_input: Vec::new(), model: None, prior: None }
    }

    /// The weight on each move `u[t] − u[t−1]`.
    pub fn move_weight(mut self, weight: impl Into<Matrix>) -> Self {
        self.settings.move_weight = weight.into();
        self
    }

    /// The weight on the inputs' distance from their steady state, which leaves no offset.
    pub fn input_weight(mut self, weight: impl Into<Matrix>) -> Self {
        self.settings.input_weight = weight.into();
        self
    }

    /// Keeps each input's move in a range around zero.
    pub fn move_limits(mut self, ranges: &[RangeInclusive<f64>]) -> Self {
        self.settings.move_limits = ranges.iter().map(to_bounds).collect();
        self
    }

    /// Keeps each output in a range, as far as the model and the noise allow.
    pub fn output_limits(mut self, ranges: &[RangeInclusive<f64>]) -> Self {
        self.settings.output_limits = ranges.iter().map(to_bounds).collect();
        self
    }

    /// The number of measured disturbances, whose effects are learned and fed forward.
    pub fn disturbance_count(mut self, count: usize) -> Self {
        self.settings.disturbance_count = count;
        self
    }

    /// The largest amplitude of each input's excitation, in that input's units.
    pub fn excitation_limits(mut self, amplitudes: &[f64]) -> Self {
        self.settings.excitation_limits =
            amplitudes.iter().map(|a| a.clamp(-MAX_ENTRY, MAX_ENTRY)).collect();
        self
    }

    /// The readings that each sensor can give. Others are faults.
    pub fn sensor_ranges(mut self, ranges: &[RangeInclusive<f64>]) -> Self {
        self.settings.sensor_ranges = ranges.iter().map(to_bounds).collect();
        self
    }

    /// The input to apply during a sensor or actuator fault.
    pub fn fail_safe_input(mut self, input: &[f64]) -> Self {
        self.settings.fail_safe_input = Some(input.to_vec());
        self
    }

    /// Restricts each input to its lower limit plus multiples of a step; 0 leaves it continuous.
    /// A relay's step is its whole range.
    pub fn input_steps(mut self, steps: &[f64]) -> Self {
        self.settings.input_steps = steps.to_vec();
        self
    }

    /// The samples for which each input stays above its lower limit (on), and at it (off).
    pub fn minimum_dwell_times(mut self, on_samples: &[u32], off_samples: &[u32]) -> Self {
        self.settings.min_on_samples = on_samples.to_vec();
        self.settings.min_off_samples = off_samples.to_vec();
        self
    }

    /// The input in force before the first step. By default each is zero if its range allows that,
    /// and otherwise the midpoint.
    pub fn first_input(self, input: &[f64]) -> Self {
        Self { first_input: Some(input.to_vec()), ..self }
    }

    /// Starts from a fitted model, whose inputs may be followed by the measured disturbances.
    /// Measurements that contradict it outweigh it.
    pub fn model(self, model: &ArxModel) -> Self {
        Self { model: Some(model.clone()), prior: None, ..self }
    }

    /// Starts from the model that `earlier` has learned, if it has one.
    pub fn prior(self, earlier: &OutputController) -> Self {
        self.prior_snapshot(&earlier.to_snapshot())
    }

    /// Starts from the model in a snapshot, if it has one.
    pub fn prior_snapshot(self, snapshot: &OutputSnapshot) -> Self {
        Self { prior: snapshot.to_model().or(self.prior), ..self }
    }

    /// Continues on the same plant from a snapshot's model and inputs, with this builder's settings.
    pub fn resume(self, snapshot: &OutputSnapshot) -> Self {
        let builder = self.first_input(snapshot.input()).prior_snapshot(snapshot);
        Self { mean_input: snapshot.get_mean_input().to_vec(), ..builder }
    }

    /// # Errors
    /// If an argument has the wrong size or is not finite, a weight is indefinite, an input has no
    /// bounds, or there are more than 12 inputs, outputs or disturbances.
    pub fn build(self) -> Result<OutputController, ProblemError> {
        self.settings.validate()?;
        let (m, p) = self.settings.size();
        let input = self.first_input.unwrap_or_else(|| {
            let limits = self.settings.input_limits.iter();
            limits
                .map(
                    |&[low, high]| if low <= 0.0 && high >= 0.0 { 0.0 } else { low.midpoint(high) },
                )
                .collect()
        });
        check::vector("u_ref", &input, m)?;
        let exogenous_count = m + self.settings.disturbance_count;
        let (name, mut model) = match (self.prior, &self.model) {
            (None, Some(model)) => ("model", Some(convert_model(model, &self.settings))),
            (prior, _) => ("prior", prior),
        };
        if let Some(model) = &mut model {
            if model.equations.len() != p || ![m, exogenous_count].contains(&model.excitation.len())
            {
                let cause = "has other numbers of inputs, outputs or disturbances";
                return Err(ProblemError::Invalid { name, cause });
            }
            model.excitation.resize(exogenous_count, 0.0);
            for equation in &mut model.equations {
                equation.coefficients.resize(p + exogenous_count, Vec::new());
            }
        }
        let mut controller = OutputController::new(self.settings, input, model.as_ref())?;
        controller.set_mean_input(&self.mean_input);
        Ok(controller)
    }
}

/// Differencing `A y = B u + c + e` gives `A Δy = B Δu + (1 − q⁻¹) e`.
fn convert_model(model: &ArxModel, settings: &Settings) -> CarimaModel {
    let (p, n, lags) = (model.outputs(), model.inputs(), model.lags());
    let get_list = |output: usize, signal: usize| -> Vec<f64> {
        let (first, stride) = if signal < p { (signal, p) } else { (lags * p + signal - p, n) };
        (0..lags).map(|lag| model.coefficients()[(output, first + lag * stride)]).collect()
    };
    let get_norm =
        |output: usize, input: usize| lqr_core::vector::norm(&get_list(output, p + input));
    let m = settings.size().0.min(n);
    let mut excitation: Vec<f64> =
        (0..m).map(|j| MODEL_EXCITATION * settings.get_span(j)).collect();
    let effects: Vec<f64> = (0..p)
        .map(|i| (0..m).map(|j| get_norm(i, j) * excitation[j]).fold(0.0, f64::max))
        .collect();
    // A disturbance has no range, so it is scaled to the effect of the inputs.
    excitation.extend((m..n).map(|j| {
        let ratios = (0..p).map(|i| effects[i] / get_norm(i, j));
        ratios.filter(|ratio| ratio.is_normal()).reduce(f64::min).unwrap_or(0.0)
    }));
    let equations = (0..p).map(|output| CarimaEquation {
        coefficients: (0..p + n).map(|signal| get_list(output, signal)).collect(),
        noise_coefficients: vec![-1.0],
        gain_curve: Default::default(),
        noise_deviation: model.noise()[output].max(MODEL_NOISE_FLOOR * effects[output]),
    });
    CarimaModel { equations: equations.collect(), excitation }
}
