//! How an estimator reacts when the observed gains contradict its model.

use super::OutputEstimator;

/// The fraction of the data forgotten in a sample in which the inputs have a visible effect.
const FORGETTING_RATE: f64 = 0.003;
/// The same while the monitor contradicts the model's gain.
const CHANGE_FORGETTING_RATE: f64 = 0.1;
/// If both monitors show a reversed gain by this many standard errors for this many samples, all
/// data are discarded.
const REVERSAL_SIGMAS: f64 = 5.0;
const REVERSAL_SAMPLES: u32 = 10;
/// Forgetting leaves at least this many samples for each input.
const MIN_SAMPLE_COUNT: f64 = 60.0;
/// A gain ratio contradicts the model at this many standard errors, beyond a relative tolerance.
const CHANGE_SIGMAS: f64 = 3.0;
const CHANGE_TOLERANCE: f64 = 0.12;

impl OutputEstimator {
    pub(super) fn detect_reversal(&mut self) -> bool {
        let is_reversed = (0..self.uncertainties.len()).any(|input| {
            let ratios = [&self.monitor, &self.checkpoint_monitor]
                .map(|monitor| monitor.estimate_ratio(input));
            ratios
                .iter()
                .all(|ratio| ratio.value() + REVERSAL_SIGMAS * ratio.standard_error() < 0.0)
        });
        // A load step that coincides with a move looks like a reversal, until the input has reacted.
        self.reversal_count = if is_reversed { self.reversal_count + 1 } else { 0 };
        self.reversal_count >= REVERSAL_SAMPLES
    }

    /// The fraction of the data to forget in this sample.
    pub(super) fn update_forgetting_rate(&mut self) -> f64 {
        let mut rate = FORGETTING_RATE * self.visibility;
        let is_changed = (0..self.uncertainties.len()).any(|input| {
            let ratio = self.monitor.estimate_ratio(input);
            (ratio.value() - 1.0).abs()
                > CHANGE_SIGMAS * ratio.standard_error().hypot(CHANGE_TOLERANCE)
        });
        self.has_gain_varied |= is_changed && self.has_checkpoint();
        if is_changed {
            rate *= CHANGE_FORGETTING_RATE / FORGETTING_RATE;
        }
        // Data from before a change of the gain curve are replaced as new ones arrive.
        rate = rate.max((0.04 * self.curve_change).min(CHANGE_FORGETTING_RATE) * self.visibility);
        self.curve_change *= 1.0 - rate;
        rate * (1.0
            - MIN_SAMPLE_COUNT * self.uncertainties.len() as f64 / self.equations.sample_count)
            .max(0.0)
    }

    /// A gain that is too low in the model can destabilize the loop before the estimate follows it.
    pub fn update_cautious_equation(&mut self) {
        self.cautious_equation.copy_from(&self.equation);
        for input in 0..self.uncertainties.len() {
            let (ratio, term) =
                (self.monitor.estimate_ratio(input), self.layout.output_count + input);
            let excess = ratio.value() - 1.0;
            let weight = (excess / ratio.standard_error().hypot(CHANGE_TOLERANCE)
                - (CHANGE_SIGMAS - 1.0))
                .clamp(0.0, 1.0);
            // The window lags a rising gain, so the excess is overstated.
            let factor = (1.0 + 1.3 * weight * excess).clamp(1.0, 6.0);
            self.cautious_equation.coefficients[term].iter_mut().for_each(|value| *value *= factor);
        }
    }
}
