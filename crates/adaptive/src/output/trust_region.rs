//! The range within which the plan may move one input.

use nonstat::InputEffect;

use super::problem::LoopState;

/// The relative standard error at which an effect is half trusted.
pub(super) const TRUSTED_ERROR: f64 = 0.3;
/// The relative standard error at which an effect is known well enough.
pub(super) const TARGET_ERROR: f64 = 0.08;
/// The radius after someone else has set the input, and with a model that was given or validated.
const TRANSFER_RADIUS: f64 = 0.04;
pub(super) const MODEL_RADIUS: f64 = 0.25;
/// The least and the greatest growth in a sample of a radius that binds.
const GROWTH_RATES: [f64; 2] = [0.03, 0.45];
/// The fraction of that growth which applies while it does not bind.
const IDLE_GROWTH_FRACTION: f64 = 0.06;

#[derive(Debug, Clone)]
pub(super) struct TrustRegion {
    /// The moving average of the input while it was inside the region and the outputs were on target.
    pub center: f64,
    /// As a fraction of the input's range, and the factor by which it is expected to grow in a sample.
    pub radius: f64,
    pub growth: f64,
}

impl TrustRegion {
    /// A small region around an input that someone else chose, for a bumpless transfer.
    pub fn new(input: f64) -> Self {
        Self { center: input, radius: TRANSFER_RADIUS, growth: 1.0 }
    }

    /// `error` is the relative standard error of the input's effect, `amplitude` that of its
    /// excitation, and `span` the width of its range.
    pub fn update(
        &mut self,
        effect: &InputEffect,
        error: f64,
        state: LoopState,
        amplitude: f64,
        input: f64,
        span: f64,
    ) {
        let (ratio, [min_rate, max_rate]) = (effect.gain_ratio, GROWTH_RATES);
        let ratio_error = ((ratio.value() - 1.0).abs() - ratio.standard_error()).max(0.0);
        let confidence = compute_confidence(error, TRUSTED_ERROR);
        // A short record shows nothing of slow dynamics, however well it is fitted.
        let record_error = 5.0 / effect.sample_count;
        let precision = TARGET_ERROR / error.max(state.output_error).hypot(record_error);
        // Progress validates the model too, as in a trust-region optimizer.
        let progress = f64::from(state.is_improving) * confidence * (0.1 / record_error).min(1.0);
        let rate = max_rate * (3.0 * precision * precision).max(progress).min(1.0);
        let rate = (rate / (1.0 + effect.dead_time as f64 / 4.0)).max(min_rate)
            * compute_confidence(ratio_error, 0.5);
        let is_binding = (input - self.center).abs() > 0.7 * span * self.radius;
        // The region shrinks while the effect is not trusted.
        let radius = self.radius
            * (1.0 + if is_binding { rate } else { IDLE_GROWTH_FRACTION * rate }
                - 0.1 * (1.0 - confidence).powi(2));
        // The pulses have explored the region out to their amplitude.
        (self.radius, self.growth) =
            (radius.max(1.6 * amplitude * confidence).min(2.0), 1.0 + rate);
        if !is_binding && state.is_on_target() {
            self.center += min_rate * confidence * (input - self.center);
        }
    }
}

/// Falls from 1 for no error, through ½ at `scale`, to 0.
pub(super) fn compute_confidence(error: f64, scale: f64) -> f64 {
    1.0 / (1.0 + (error / scale).powi(4))
}
