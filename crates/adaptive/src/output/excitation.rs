//! The amplitude of one input's excitation, which is set by the uncertainty of its effect.

use nonstat::InputEffect;

use super::problem::LoopState;
use super::pulses::Pulses;
use super::trust_region::{TARGET_ERROR, TRUSTED_ERROR, compute_confidence};

/// Amplitudes as fractions of the input's range: the smallest; the largest first one, and the largest
/// around a baseline; that of test pulses; and the largest while the sensor shows no change.
const MIN_AMPLITUDE: f64 = 0.01;
const SMALL_AMPLITUDE: f64 = 0.05;
const TEST_AMPLITUDE: f64 = 0.1;
const SILENT_AMPLITUDE: f64 = 0.25;
/// The amplitude's growth in a sample while no effect is detected: sixfold in the longest dead time.
const AMPLITUDE_GROWTH: f64 = 0.05;
/// An input has no response after this many samples with no detected effect.
const RESPONSE_TIMEOUT: f64 = 200.0;
/// A test starts if the tracking cost has not fallen by 10% for this many uninformative samples.
/// Each test quadruples the timeout.
const STALL_TIMEOUT: u32 = 30;

/// What one input's excitation depends on, besides the [`LoopState`].
#[derive(Debug, Clone, Copy)]
pub(super) struct InputState {
    /// The relative standard error of its effect on its own output.
    pub error: f64,
    /// The cost of a move over its whole range, and the user's bound as a fraction of that range.
    pub move_cost: f64,
    pub max_amplitude: f64,
    pub is_at_limit: bool,
    /// Whether its output's readings give no sign that the sensor works.
    pub is_silent: bool,
    /// Requests test pulses, which show whether an actuator fault is real.
    pub is_suspect: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Excitation {
    /// As a fraction of the input's range.
    pub amplitude: f64,
    pulses: Pulses,
    /// `1 / √inputs`: more inputs need more samples before an effect can be detected.
    rate_scale: f64,
    undetected_count: u32,
    pub is_testing: bool,
    /// The highest excess cost since the last progress, the samples since then, and their limit.
    stall_cost: f64,
    stall_count: u32,
    stall_timeout: u32,
}

impl Excitation {
    pub fn new(index: usize, input_count: usize) -> Self {
        Self {
            amplitude: MIN_AMPLITUDE,
            pulses: Pulses::new(index),
            rate_scale: (input_count as f64).sqrt().recip(),
            undetected_count: 0,
            is_testing: false,
            stall_cost: 0.0,
            stall_count: 0,
            stall_timeout: STALL_TIMEOUT,
        }
    }

    /// Returns to the smallest amplitude.
    pub fn restart(&mut self) {
        (self.amplitude, self.undetected_count, self.stall_count) = (MIN_AMPLITUDE, 0, 0);
        self.pulses.restart();
    }

    pub fn is_timed_out(&self) -> bool {
        f64::from(self.undetected_count) * self.rate_scale >= RESPONSE_TIMEOUT
    }

    /// Whether the data so far show only that there was no response, and would hide a new one.
    pub fn is_retry_due(&self) -> bool {
        self.is_timed_out() && self.undetected_count.is_multiple_of(RESPONSE_TIMEOUT as u32 / 2)
    }

    /// Advances a sample, and returns the excitation as a fraction of the range.
    pub fn update(&mut self, effect: &InputEffect, input: InputState, state: LoopState) -> f64 {
        if effect.relative_error < TRUSTED_ERROR {
            self.undetected_count = 0;
        } else if !effect.is_detected() {
            self.undetected_count = self.undetected_count.saturating_add(1);
        }
        let limit = input.max_amplitude.min(match () {
            () if state.is_validating => SMALL_AMPLITUDE,
            () if self.is_timed_out() => TEST_AMPLITUDE,
            () if input.is_silent => SILENT_AMPLITUDE,
            () => 0.5,
        });
        // Far from the target, moves that cost a hundredth of the tracking cost are negligible. An
        // input at a limit, such as a heater that is off, has no operating point to preserve.
        if !effect.is_detected() && !state.is_validating {
            let first_limit =
                SMALL_AMPLITUDE * if input.is_at_limit { 3.0 } else { self.rate_scale };
            let amplitude = 0.1 * (state.tracking_cost / input.move_cost).sqrt();
            self.amplitude = self.amplitude.max(amplitude.min(first_limit));
        }
        // Pulses whose moves would cost more than the tracking error are lengthened, and grow slowly.
        let budget =
            (state.tracking_cost + state.noise_cost) / (input.move_cost * self.amplitude.powi(2));
        let speed = if budget > 0.0 && !input.is_silent { budget.clamp(0.25, 1.0) } else { 1.0 };
        // A handover also needs a precise gain ratio.
        let ratio_error = 0.6 * effect.gain_ratio.standard_error().min(1.0);
        let error = input.error.max(f64::from(state.is_validating) * ratio_error);
        let growth = AMPLITUDE_GROWTH
            * self.rate_scale
            * (1.0 - 2.0 * compute_confidence(error, TRUSTED_ERROR));
        self.amplitude = (self.amplitude * (1.0 + growth * if growth > 0.0 { speed } else { 2.0 }))
            .min(limit)
            .max(MIN_AMPLITUDE);
        self.is_testing = self.detect_stall(effect, state) || input.is_suspect;
        let fraction = 1.0 - TARGET_ERROR / self.rate_scale / error.max(state.output_error);
        let fraction = fraction.max(if state.is_validating { 0.5 } else { 0.0 });
        let amplitude = if self.is_testing { TEST_AMPLITUDE } else { fraction * self.amplitude };
        amplitude.min(limit) * self.pulses.advance(speed)
    }

    /// A wrong model can hold the input constant while the error persists, and so never be corrected.
    fn detect_stall(&mut self, effect: &InputEffect, state: LoopState) -> bool {
        let excess_cost = (state.tracking_cost - state.noise_cost).max(0.0);
        let timeout = self.stall_timeout.saturating_add(effect.dead_time as u32);
        let (is_stalled, is_test_over) =
            (self.stall_count > timeout, self.stall_count / 2 > timeout);
        let is_informed = effect.gain_ratio.standard_error()
            < TRUSTED_ERROR * effect.gain_ratio.value()
            || !effect.is_detected();
        self.stall_count = self.stall_count.saturating_add(1);
        self.stall_cost = self.stall_cost.max(excess_cost);
        if is_informed || is_test_over || excess_cost <= 0.9 * self.stall_cost {
            (self.stall_count, self.stall_cost) = (0, excess_cost);
            self.stall_timeout = self.stall_timeout.saturating_mul(if is_stalled { 4 } else { 1 });
        }
        if excess_cost == 0.0 {
            self.stall_timeout = STALL_TIMEOUT.max(self.stall_timeout - 1);
        }
        is_stalled
    }
}
