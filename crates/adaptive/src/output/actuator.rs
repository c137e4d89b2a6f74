//! One actuator: whether it follows its commands, its quantization, and whether it has an effect.

use nonstat::InputEffect;

use super::settings::Bounds;

/// An applied input within this fraction of the range counts as the requested one.
const APPLIED_TOLERANCE: f64 = 0.01;
/// The most equal steps into which the range of an undeclared stepped actuator may be divided.
const MAX_STEP_COUNT: u32 = 31;
/// A gain ratio differs from 0, or from 1, at this many standard errors.
const FAULT_SIGMAS: f64 = 5.0;
/// The samples for which a gain ratio must be 0 and not 1 before a fault is declared.
const FAULT_SAMPLES: u32 = 30;

#[derive(Debug, Clone)]
pub(super) struct Actuator {
    /// The value at which the operator holds this input.
    pub manual_value: Option<f64>,
    /// The applied input before the latest, and the plan's input before excitation and quantization.
    pub previous: f64,
    pub nominal: f64,
    pub last_move: f64,
    /// The last command before quantization, and the sum of what has not been delivered of them.
    requested: f64,
    deficit: f64,
    /// Bit `n` is set while the applied inputs fit an actuator that rounds to `n` equal steps.
    step_counts: u32,
    is_reported: bool,
    /// The samples since the input last switched between its lower limit and above.
    dwell_count: u32,
    /// The moving average of the input while the outputs were on target.
    pub mean: f64,
    fault_evidence: u32,
    pub is_suspect: bool,
    pub is_faulty: bool,
    /// From the start of a fault until the actuator is no longer suspect. Learning is suspended.
    pub is_unconfirmed: bool,
}

const ALL_STEP_COUNTS: u32 = u32::MAX - 1;

impl Actuator {
    pub fn new(input: f64) -> Self {
        Self {
            manual_value: None,
            previous: input,
            nominal: input,
            last_move: 0.0,
            requested: input,
            deficit: 0.0,
            step_counts: ALL_STEP_COUNTS,
            is_reported: false,
            dwell_count: u32::MAX,
            mean: input,
            fault_evidence: 0,
            is_suspect: false,
            is_faulty: false,
            is_unconfirmed: false,
        }
    }

    /// Restarts from an input that has been in force for some time. The mean is kept, unless someone
    /// else has replaced `command`.
    pub fn reset(&mut self, input: f64, command: f64, span: f64) {
        let is_overridden = (input - command).abs() > APPLIED_TOLERANCE * span;
        let mean = if is_overridden { input } else { self.mean };
        *self = Self { manual_value: self.manual_value, mean, ..Self::new(input) };
    }

    /// Takes the input that was applied in place of `command`. Returns whether someone overrode it,
    /// as opposed to an actuator that lags or rounds.
    pub fn report(&mut self, applied: f64, command: f64, [low, high]: Bounds) -> bool {
        let (span, error) = (high - low, (applied - command).abs());
        for count in 1..=MAX_STEP_COUNT {
            let step = span / f64::from(count);
            let position = (applied - low) / step;
            if (position - position.round()).abs() > 1e-3 || error >= step * (1.0 - 1e-9) {
                self.step_counts &= !(1 << count);
            }
        }
        self.is_reported = true;
        if self.step_counts != 0 {
            return false;
        }
        let (requested, actual) = (command - self.previous, applied - self.previous);
        let is_following = requested * actual > 0.0 && actual.abs() < 2.0 * requested.abs();
        let is_overridden = !is_following && error > APPLIED_TOLERANCE * span;
        self.nominal = if is_overridden { applied } else { self.nominal + applied - command };
        if error < 0.5 * span && (applied == low || applied == high) && actual != 0.0 {
            // A relay that follows again after a manual phase.
            self.step_counts = ALL_STEP_COUNTS;
        }
        is_overridden
    }

    /// Starts a sample with the input that was in force, and returns its move. `span` is the width of
    /// the actuator's whole range, and `low` its present lower bound.
    pub fn record(&mut self, applied: f64, low: f64, span: f64, step: f64) -> f64 {
        // First-order sigma-delta modulation: what quantization withheld is requested again.
        let is_stepped = std::mem::take(&mut self.is_reported) && self.step_counts != 0;
        let inferred =
            if is_stepped { span / f64::from(self.step_counts.trailing_zeros()) } else { 0.0 };
        let limit = if step > 0.0 { step } else { inferred };
        self.deficit = (self.deficit + self.requested - applied).clamp(-limit, limit);
        let is_switched = (applied > low) != (self.previous > low);
        self.dwell_count = if is_switched { 1 } else { self.dwell_count.saturating_add(1) };
        self.last_move = applied - std::mem::replace(&mut self.previous, applied);
        self.last_move
    }

    /// The command for a requested value, given the declared step and the minimum on and off times.
    pub fn quantize(
        &mut self,
        requested: f64,
        [low, high]: Bounds,
        reachable: Bounds,
        step: f64,
        dwell: [u32; 2],
    ) -> f64 {
        self.requested = requested;
        let mut command = (requested + self.deficit).clamp(low, high);
        if step > 0.0 {
            let top = ((high - low) / step + 1e-9).floor();
            let [first, last] = reachable.map(|end| (end - low) / step);
            let level = ((command - low) / step).round();
            let level = level.min((last + 1e-9).floor()).max((first - 1e-9).ceil());
            command = (low + step * level.clamp(0.0, top)).min(high);
        }
        let is_on = self.previous > low;
        let is_locked = self.dwell_count < dwell[usize::from(!is_on)];
        if is_locked && (command > low) != is_on { self.previous } else { command }
    }

    /// Updates the fault state from the input's recent effect. Returns whether a fault has begun.
    pub fn detect_fault(&mut self, effect: &InputEffect) -> bool {
        let ratio = effect.checkpoint_gain_ratio;
        let threshold = FAULT_SIGMAS * ratio.standard_error();
        // The checkpoint may be an early, wrong model, so the current one can also show an effect.
        let has_effect = ratio.value().abs() > threshold
            || effect.gain_ratio.value() > FAULT_SIGMAS * effect.gain_ratio.standard_error();
        let is_ineffective =
            ratio.value().abs() < 0.5 * threshold && 1.0 - ratio.value() > threshold;
        self.fault_evidence = match (has_effect, is_ineffective) {
            (true, _) => 0,
            (_, true) => (self.fault_evidence + 1).min(FAULT_SAMPLES),
            _ => self.fault_evidence.saturating_sub(1),
        };
        let was_faulty = self.is_faulty;
        self.is_faulty = self.fault_evidence == FAULT_SAMPLES
            || was_faulty && !has_effect && 1.0 - ratio.value() > threshold;
        self.is_suspect = self.is_faulty || self.fault_evidence > 0;
        self.is_unconfirmed = self.is_faulty || self.is_unconfirmed && self.is_suspect;
        self.is_faulty && !was_faulty
    }
}
