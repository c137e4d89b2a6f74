//! Decides between the plant's existing controller and the model's plan.

use nonstat::InputEffect;

use super::sensor::MAX_GAP;
use super::trust_region::TRUSTED_ERROR;

/// A model is validated if it is trusted, and its out-of-sample gain ratios are precise and near 1,
/// for this many samples.
const VALIDATION_SAMPLES: u32 = 20;
/// A model is refuted if a gain ratio is below this, or above its reciprocal, by three standard errors.
const MIN_GAIN_RATIO: f64 = 0.3;
/// The time constant, in samples, of the mean costs.
const COST_WINDOW: f64 = 100.0;
/// The plan has failed if it costs this multiple of the baseline's cost plus its own prediction for
/// `FAILURE_SAMPLES` samples. A sample counts 4 times if the cost grows, and 20 more if an output
/// diverges. Soon after a handover it counts in proportion to its cost.
const FAILURE_RATIO: f64 = 4.0;
const FAILURE_SAMPLES: u32 = 100;

#[derive(Debug, Clone, Default)]
pub(super) struct Supervisor {
    pub is_in_control: bool,
    /// The mean stage cost under the baseline, and its number of samples.
    baseline_cost: f64,
    baseline_count: f64,
    valid_count: u32,
    previous_cost: f64,
    transient_cost: f64,
    failure_count: u32,
    gap_count: u32,
    /// The samples since the handover.
    control_count: u32,
    /// Each fallback doubles the next validation.
    fallback_count: u32,
}

/// One sample's evidence.
pub(super) struct Evidence {
    pub stage_cost: f64,
    /// The plan's predicted mean stage cost, or `None` if there is no plan.
    pub predicted_cost: Option<f64>,
    /// The largest relative standard error with which an output can be controlled.
    pub output_error: f64,
    pub is_new_target: bool,
    /// Whether the plan predicts a violation of the output constraints.
    pub is_violation_predicted: bool,
    /// Whether an output violates its constraint, and moved further out than predicted.
    pub is_diverging: bool,
}

impl Supervisor {
    /// Whether the baseline is in control only because the model needs more data.
    pub fn is_validating(&self) -> bool {
        self.baseline_count > 0.0
            && !self.is_in_control
            && self.valid_count < VALIDATION_SAMPLES << self.fallback_count.min(6)
    }

    /// Returns whether to hold the baseline's last input, because this sample lacks it. After a longer
    /// gap the baseline is taken to have been removed.
    pub fn update_baseline_gap(&mut self, has_baseline: bool) -> bool {
        self.gap_count = if has_baseline { 0 } else { self.gap_count + 1 };
        if self.gap_count > MAX_GAP {
            *self = Self {
                is_in_control: self.is_in_control,
                baseline_cost: self.baseline_cost,
                ..Self::default()
            };
        }
        !has_baseline && !self.is_in_control && self.baseline_count > 0.0
    }

    /// Takes a sample in which a baseline was given. `effects` are those of the automatic inputs.
    pub fn update(&mut self, evidence: &Evidence, mut effects: impl Iterator<Item = InputEffect>) {
        if !self.is_in_control {
            self.baseline_count = (self.baseline_count + 1.0).min(COST_WINDOW);
            self.baseline_cost += (evidence.stage_cost - self.baseline_cost) / self.baseline_count;
            let is_valid = evidence.output_error < TRUSTED_ERROR
                && effects.all(|InputEffect { relative_error, gain_ratio, .. }| {
                    let ratio_error = (gain_ratio.value() - 1.0).hypot(gain_ratio.standard_error());
                    relative_error < TRUSTED_ERROR && ratio_error < 1.0 - MIN_GAIN_RATIO
                });
            self.valid_count = if is_valid {
                self.valid_count.saturating_add(1)
            } else {
                self.valid_count.saturating_sub(1)
            };
            self.is_in_control = is_valid
                && !self.is_validating()
                && !evidence.is_violation_predicted
                && evidence.predicted_cost.is_some_and(|cost| cost <= self.baseline_cost);
            return;
        }
        // What a change of target was predicted to cost excuses the tail of its response.
        let predicted_cost = evidence.predicted_cost.unwrap_or(0.0);
        self.transient_cost *= 1.0 - 4.0 / COST_WINDOW;
        if evidence.is_new_target {
            self.transient_cost = self.transient_cost.max(predicted_cost);
        }
        // Soon after a handover, the model is a likelier cause of a large prediction than a load is.
        self.control_count = self.control_count.saturating_add(1);
        let is_recent_handover = f64::from(self.control_count) < COST_WINDOW;
        let allowance = FAILURE_RATIO
            * (self.baseline_cost
                + f64::from(!is_recent_handover) * predicted_cost
                + self.transient_cost);
        let is_failing = evidence.stage_cost > allowance && !evidence.is_new_target;
        let is_growing =
            evidence.stage_cost > std::mem::replace(&mut self.previous_cost, evidence.stage_cost);
        self.failure_count = if is_failing {
            self.failure_count
                + if is_recent_handover {
                    (evidence.stage_cost / allowance / FAILURE_RATIO).clamp(1.0, 50.0) as u32
                } else if is_growing {
                    4
                } else {
                    1
                }
        } else {
            self.failure_count.saturating_sub(1)
        };
        self.failure_count += if evidence.is_diverging { FAILURE_SAMPLES / 5 } else { 0 };
        let is_refuted = effects.any(|InputEffect { gain_ratio, .. }| {
            let margin = 3.0 * gain_ratio.standard_error();
            gain_ratio.value() + margin < MIN_GAIN_RATIO
                || gain_ratio.value() - margin > MIN_GAIN_RATIO.recip()
        });
        let is_worse = evidence.stage_cost > self.baseline_cost;
        if is_worse && is_refuted
            || is_recent_handover && evidence.is_violation_predicted
            || evidence.predicted_cost.is_none()
            || self.failure_count >= FAILURE_SAMPLES
        {
            *self =
                Self { fallback_count: self.fallback_count.saturating_add(1), ..Self::default() };
        }
    }
}
