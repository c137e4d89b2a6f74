//! Out-of-sample validation: how large each input's effect has recently been, relative to a model's.

use lqr_core::lanes::{Lanes, Pack, dispatch_simd};

use super::equation::{Equation, Signals};
use super::history::find_minimum_lane;
use super::structure::Layout;

/// The time constant of the window, in samples.
const WINDOW_LENGTH: f64 = 24.0;
/// The nats by which the window must favor another noise polynomial than the posterior's.
const LANE_PENALTY: f64 = 20.0;
/// A gain ratio is never taken to be more precise than this, even without noise.
const RATIO_PRECISION: f64 = 0.01;

/// An estimate of the observed effect of an input over the predicted one.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct GainRatio {
    precision: f64,
    weighted_sum: f64,
}

impl GainRatio {
    /// The estimate, which is 1 without information.
    pub fn value(&self) -> f64 {
        if self.precision > 0.0 { self.weighted_sum / self.precision } else { 1.0 }
    }

    /// Its standard error, which is infinite without information.
    pub fn standard_error(&self) -> f64 {
        (self.precision.recip() + RATIO_PRECISION * RATIO_PRECISION).sqrt()
    }

    /// Combines two independent estimates.
    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            precision: self.precision + other.precision,
            weighted_sum: self.weighted_sum + other.weighted_sum,
        }
    }
}

/// Windowed sums for the regression of the prediction error `e` on each input's predicted effect `s`.
#[derive(Debug, Clone)]
pub(super) struct GainMonitor {
    sample_count: f64,
    /// The variance of the rounding errors, which a run of equal readings hides.
    pub quantization_variance: f64,
    error_square: Lanes,
    /// For each input: the latest `s`, `Σ es` and `Σ s²`.
    inputs: Vec<[Lanes; 3]>,
}

impl GainMonitor {
    pub fn new(input_count: usize) -> Self {
        let inputs = vec![Default::default(); input_count];
        Self {
            sample_count: 0.0,
            quantization_variance: 0.0,
            error_square: Lanes::default(),
            inputs,
        }
    }

    pub fn clear(&mut self) {
        (self.sample_count, self.error_square) = Default::default();
        self.inputs.fill(Default::default());
    }

    /// Adds the filtered move `response`. Returns `e`, and the norm of `s` in the equation's lane.
    pub fn update(
        &mut self,
        equation: &Equation,
        signals: Signals,
        layout: &Layout,
        response: Lanes,
    ) -> (Lanes, f64) {
        dispatch_simd(
            #[inline(always)]
            || {
                let (mut error, mut effect_square) = (response, 0.0);
                for term in 0..layout.columns.len() {
                    let effect = equation.compute_effect(signals, term);
                    error = error - effect;
                    if let Some(sums) = self.inputs.get_mut(term.wrapping_sub(layout.output_count))
                    {
                        sums[0] = effect;
                        effect_square += effect.0[equation.lane].powi(2);
                    }
                }
                let decay = 1.0 - WINDOW_LENGTH.recip();
                self.sample_count = decay * self.sample_count + 1.0;
                self.error_square = self.error_square * decay
                    + error * error
                    + Lanes([self.quantization_variance; _]);
                for [effect, product, square] in &mut self.inputs {
                    *product = *product * decay + error * *effect;
                    *square = *square * decay + *effect * *effect;
                }
                (error, effect_square.sqrt())
            },
        )
    }

    /// The lane with the smallest recent error, if it is significantly better than `preferred`. A
    /// load that follows a quiet period is then rejected quickly.
    pub fn select_lane(&self, preferred: usize) -> usize {
        let lane = find_minimum_lane(&self.error_square);
        let ratio = self.error_square.0[preferred] / self.error_square.0[lane];
        if 0.5 * self.sample_count * ratio.ln() > LANE_PENALTY { lane } else { preferred }
    }

    /// The ratio under the noise polynomial that best explains the window, so that a load
    /// disturbance is not mistaken for a change of gain.
    pub fn estimate_ratio(&self, input: usize) -> GainRatio {
        let [_, product, square] = &self.inputs[input];
        if !(square.0[0] > 0.0 && self.sample_count > 2.0) {
            return GainRatio::default();
        }
        let residual = self.error_square - Lanes::from_fn(|l| product.0[l].powi(2) / square.0[l]);
        let lane = find_minimum_lane(&residual);
        let variance = residual.0[lane].max(1e-12 * square.0[lane]) / (self.sample_count - 2.0);
        GainRatio {
            precision: square.0[lane] / variance,
            weighted_sum: (square.0[lane] + product.0[lane]) / variance,
        }
    }
}
