//! Tracks the usual range of the state, and detects when a plan drives the state out of it.
//!
//! The size of a state is `V = (x − x_ref)ᵀP(x − x_ref)`. A disturbance can raise `V` under any
//! gain, but a stabilizing plan then lowers it. So only continued growth counts against the plan.

use lqr_core::{Matrix, vector};
use nonstat::StateVisitor;

use super::sinusoids::SIGNAL_COUNT;

/// The second moment averages over half of the steps so far, and at most this many.
const MAX_MEMORY: f64 = 256.0;
/// After the first samples, each is scaled down to this multiple of the mean `V` before it enters the moment.
const CLIP_RATIO: f64 = 5.0;
const UNCLIPPED_SAMPLES: f64 = 8.0;
/// The range of `V`, as a multiple of its mean.
const RANGE_RATIO: f64 = 16.0;
/// Outside the range, control switches between plan and gain whenever `V` grows by this factor.
const SWITCH_GROWTH: f64 = 4.0;

#[derive(Debug, Clone)]
pub(super) struct Supervisor {
    /// The last `ξ = (φ, x − x_ref)`, and the discounted mean of `ξξᵀ`.
    pub sample: Vec<f64>,
    pub moment: Matrix,
    sample_count: f64,
    /// The last `V`, and its mean.
    size: f64,
    pub mean_size: f64,
    /// `V` when the state left the range or at the last switch since; infinite within the range.
    switch_size: f64,
    /// Whether the given gain is in control.
    pub is_fallback_active: bool,
    /// Whether the last plan diverged in order to satisfy the state constraints.
    is_plan_diverging: bool,
    pub are_state_constraints_suspended: bool,
}

impl Supervisor {
    pub fn new(states: usize) -> Self {
        let length = SIGNAL_COUNT + states;
        Self {
            sample: vec![0.0; length],
            moment: Matrix::zeros(length, length),
            sample_count: 0.0,
            size: 0.0,
            mean_size: 0.0,
            switch_size: f64::INFINITY,
            is_fallback_active: false,
            is_plan_diverging: false,
            are_state_constraints_suspended: false,
        }
    }

    pub fn reset(&mut self) {
        self.moment.set_zero();
        (self.sample_count, self.mean_size, self.switch_size) = (0.0, 0.0, f64::INFINITY);
        (self.is_fallback_active, self.is_plan_diverging) = (false, false);
        self.are_state_constraints_suspended = false;
    }

    /// The mean of `(x − x_ref)ᵀ · weight · (x − x_ref)`.
    pub fn compute_mean_size(&self, weight: &Matrix) -> f64 {
        let column_sum =
            |j| vector::dot(weight.col(j), &self.moment.col(SIGNAL_COUNT + j)[SIGNAL_COUNT..]);
        (0..weight.cols()).map(column_sum).sum()
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_numbers("supervisor.sample", &mut self.sample);
        visitor.visit_matrix("supervisor.moment", &mut self.moment);
        visitor.visit_number("supervisor.sample_count", &mut self.sample_count);
        visitor.visit_number("supervisor.size", &mut self.size);
        visitor.visit_number("supervisor.mean_size", &mut self.mean_size);
        visitor.visit_number("supervisor.switch_size", &mut self.switch_size);
        visitor.visit_flag("supervisor.is_fallback_active", &mut self.is_fallback_active);
        visitor.visit_flag("supervisor.is_plan_diverging", &mut self.is_plan_diverging);
        visitor.visit_flag("supervisor.is_suspended", &mut self.are_state_constraints_suspended);
    }

    /// Converts the sizes to a new `weight = P`.
    pub fn set_weight(&mut self, weight: &Matrix) {
        self.mean_size = self.compute_mean_size(weight);
        let deviation = &self.sample[SIGNAL_COUNT..];
        let size = weight.bilinear(deviation, deviation);
        if self.size > 0.0 && size > 0.0 {
            self.switch_size *= size / self.size;
        }
        self.size = size;
    }

    /// Records a state. Returns whether `is_fallback_active` changed. `noise_size` is the `V` that
    /// one step's noise causes; no sample is clipped below it, so the mean follows a rise of the noise.
    pub fn observe(
        &mut self,
        state: &[f64],
        target: &[f64],
        signals: &[f64],
        weight: &Matrix,
        noise_size: f64,
    ) -> bool {
        let (head, deviation) = self.sample.split_at_mut(SIGNAL_COUNT);
        head.copy_from_slice(signals);
        (0..state.len()).for_each(|i| deviation[i] = state[i] - target[i]);
        self.size = weight.bilinear(deviation, deviation);

        let was_fallback_active = self.is_fallback_active;
        if self.size <= RANGE_RATIO * self.mean_size {
            (self.is_fallback_active, self.switch_size) = (false, f64::INFINITY);
        } else if self.switch_size.is_infinite() {
            self.switch_size = self.size;
        } else if self.size > SWITCH_GROWTH * self.switch_size {
            (self.is_fallback_active, self.switch_size) = (!was_fallback_active, self.size);
        }
        self.are_state_constraints_suspended &= self.size > self.mean_size;

        if !std::mem::take(&mut self.is_plan_diverging) {
            self.sample_count += 1.0;
            let rate = 1.0 / (0.5 + 0.5 * self.sample_count).min(MAX_MEMORY);
            let limit = (CLIP_RATIO * self.mean_size).max(noise_size);
            let scale = if self.size > limit && self.sample_count > UNCLIPPED_SAMPLES && limit > 0.0
            {
                limit / self.size
            } else {
                1.0
            };
            self.moment.scale(1.0 - rate);
            self.moment.add_outer(rate * scale, &self.sample, &self.sample);
            self.mean_size += rate * (scale * self.size - self.mean_size);
        }
        self.is_fallback_active != was_fallback_active
    }

    /// Records the `V` at the end of a plan that active state constraints have shaped. If that plan
    /// leads out of the range, the constraints are suspended until `V` is below its mean.
    pub fn check_constrained_plan(&mut self, final_size: f64) {
        self.is_plan_diverging = final_size > self.size.max(CLIP_RATIO * self.mean_size);
        self.are_state_constraints_suspended = self.is_plan_diverging;
    }
}
