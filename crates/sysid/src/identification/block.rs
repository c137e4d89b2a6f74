//! The model of one group of outputs, with its uncertainty.

use lqr_core::Matrix;

use super::covariance::PERTURBATION_SCALE;
use super::predictor::Predictor;
use super::refine::Estimate;
use super::response::measure_time_constant;
use super::structure::Structure;

/// The longest step response that is simulated, in samples.
const MAX_STEP_LENGTH: usize = 200_000;
/// A response has not begun while it is below this fraction of its peak, and insignificant.
const ONSET_FRACTION: f64 = 0.05;

/// An estimate and its standard error. The 95% interval is 1.96 standard errors on either side.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Uncertain {
    /// The estimate; NaN if there is none.
    pub value: f64,
    /// Infinite if the data do not determine the value.
    pub standard_error: f64,
}

impl Uncertain {
    pub(super) const UNKNOWN: Self = Self { value: f64::NAN, standard_error: f64::INFINITY };

    /// The half-width of the 95% interval.
    pub fn margin(self) -> f64 {
        1.96 * self.standard_error
    }

    /// The same quantity in other units.
    pub fn scale(self, factor: f64) -> Self {
        Self { value: self.value * factor, standard_error: self.standard_error * factor.abs() }
    }
}

/// The effect of one input on one output. Times are in samples.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Channel {
    /// The steady-state gain or, if `is_integrating`, the output's steady change per sample, for a
    /// unit change of the input.
    pub gain: Uncertain,
    /// Whether the output integrates.
    pub is_integrating: bool,
    /// The time from the end of the dead time until the step response, or its slope if
    /// `is_integrating`, reaches 63% of `gain`.
    pub time_constant: Uncertain,
    /// The time before the response begins, besides the one sample that any sampled plant takes.
    pub dead_time: Uncertain,
    /// The largest ratio of the step response to its standard error.
    pub significance: f64,
}

/// In standardized units.
#[derive(Debug, Clone)]
pub(super) struct Block {
    pub first_output: usize,
    pub structure: Structure,
    pub estimate: Estimate,
    /// The effects of these on any quantity add up, in squares, to its variance.
    pub perturbations: Vec<Predictor>,
    /// For the other candidates, a weight and the difference of their gains from this model's.
    pub alternatives: Vec<(f64, Matrix)>,
}

impl Block {
    pub fn predictor(&self) -> &Predictor {
        &self.estimate.predictor
    }

    pub fn outputs(&self) -> std::ops::Range<usize> {
        self.first_output..self.first_output + self.predictor().layout.output_count
    }

    /// The delta method, for each entry of `function`.
    pub fn propagate_errors(&self, function: impl Fn(&Predictor) -> Vec<f64>) -> Vec<Uncertain> {
        let values = function(self.predictor());
        let mut variances = vec![0.0; values.len()];
        for perturbed in self.perturbations.iter().map(&function) {
            (0..values.len()).for_each(|k| variances[k] += (perturbed[k] - values[k]).powi(2));
        }
        let combine = |(value, variance): (f64, f64)| {
            let standard_error = if variance.is_nan() {
                f64::INFINITY
            } else {
                variance.sqrt() / PERTURBATION_SCALE
            };
            Uncertain { value, standard_error }
        };
        values.into_iter().zip(variances).map(combine).collect()
    }

    /// The samples that the slowest mode needs to settle, or to grow twentyfold.
    pub fn estimate_settling_time(&self) -> usize {
        let integrator_count = self.structure.is_integrating.iter().filter(|&&flag| flag).count();
        let mut rates: Vec<f64> =
            self.predictor().compute_poles().iter().map(|pole| pole.norm().ln()).collect();
        rates.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
        let rate = rates.iter().skip(integrator_count).copied().fold(f64::NEG_INFINITY, f64::max);
        let time = if rate > 0.0 { 3.0 / rate } else { -5.0 / rate };
        (time as usize).min(MAX_STEP_LENGTH) + self.predictor().layout.order + 10
    }

    /// Returns the channels from `input` to each output, from step responses of up to `max_length`.
    pub fn summarize_channels(&self, input: usize, max_length: usize) -> Vec<Channel> {
        let (is_integrating, p) = (&self.structure.is_integrating, self.outputs().len());
        let length = self.estimate_settling_time().min(max_length);
        // The gains, the time constants, the delay, and the step responses.
        let summary = self.propagate_errors(|predictor| {
            let (gains, responses) =
                (predictor.compute_gains(is_integrating), predictor.simulate_step(input, length));
            let measure = |i: usize| {
                let slopes =
                    || responses[i].windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>();
                let response = if is_integrating[i] { &slopes() } else { &responses[i] };
                measure_time_constant(response, gains[(i, input)])
            };
            let time_constants: Vec<f64> = (0..p).map(measure).collect();
            [gains.col(input), &time_constants, &[predictor.delays[input]], &responses.concat()]
                .concat()
        });
        let summarize = |i: usize| {
            let (mut gain, time_constant, delay) = (summary[i], summary[p + i], summary[2 * p]);
            let response = &summary[2 * p + 1 + i * length..][..length];
            let bias = |(weight, gains): &(f64, Matrix)| weight * gains[(i, input)].powi(2);
            let structure_variance: f64 =
                self.alternatives.iter().map(bias).filter(|x| x.is_finite()).sum();
            gain.standard_error = (gain.standard_error.powi(2) + structure_variance).sqrt();

            let peak = response.iter().map(|y| y.value.abs()).fold(0.0, f64::max);
            let is_idle = |y: &&Uncertain| {
                y.value.abs() <= (ONSET_FRACTION * peak).min(3.0 * y.standard_error + 1e-9 * peak)
            };
            let idle_count = response.iter().take_while(is_idle).count().saturating_sub(1) as f64;
            let is_fixed = delay.standard_error == 0.0;
            // The response may have begun unnoticed: at any time for a smooth model, but within a
            // sample for an ARX model, which has a coefficient for each.
            let onset_error = 0.5
                * if self.predictor().shift == 0.0 { 1.0 } else { idle_count.max(is_fixed.into()) };
            let ratios = response.iter().map(|y| y.value.abs() / y.standard_error);
            Channel {
                gain,
                is_integrating: is_integrating[i],
                time_constant: Uncertain {
                    value: time_constant.value - idle_count.min(time_constant.value),
                    standard_error: time_constant.standard_error.hypot(onset_error),
                },
                dead_time: Uncertain {
                    value: delay.value + idle_count,
                    standard_error: delay.standard_error.hypot(onset_error),
                },
                significance: ratios.fold(0.0, f64::max),
            }
        };
        (0..p).map(summarize).collect()
    }
}
