//! The amplitude ramp of the first probes, when only the cost gives the inputs a scale.

use lqr_core::{Cost, Polytope, Rng};
use nonstat::StateVisitor;

/// The initial and the final cost of the probes, as fractions of the stage cost of the first steps. A
/// stabilizing gain or a nominal model leaves time to learn, so the cost then does not grow; without
/// one, the state may be growing exponentially.
const INITIAL_FRACTION: f64 = 1e-3;
const FINAL_FRACTION: f64 = 0.5;
/// The cost grows by this factor per step, until the stage cost has grown by the same factor.
const GROWTH_FACTOR: f64 = 10.0;
/// `R` can be tiny relative to an input's effect. If neither bounds nor a gain give a scale, the ramp
/// starts at `MIN_FRACTION` and grows by `FAST_GROWTH_FACTOR` up to `INITIAL_FRACTION`, or until
/// the stage cost has grown by `FAST_GROWTH_COST_LIMIT`.
const MIN_FRACTION: f64 = 1e-12;
const FAST_GROWTH_FACTOR: f64 = 320.0;
const FAST_GROWTH_COST_LIMIT: f64 = 100.0;

#[derive(Debug, Clone)]
pub(super) struct InitialExcitation {
    /// For each input, its weight in `R` and the width of its bounds.
    inputs: Vec<(f64, f64)>,
    /// Whether some input has a positive weight and no bounds.
    has_unbounded_input: bool,
    final_fraction: f64,
    /// The steps with a positive stage cost, and those of them in the fast part of the ramp.
    step_count: u64,
    fast_step_count: u64,
    /// The larger of the first two stage costs.
    reference_cost: f64,
    /// The cost of the probes per step.
    power: f64,
    is_growing: bool,
}

impl InitialExcitation {
    pub fn new(cost: &Cost, limits: &Polytope, has_initial_law: bool) -> Self {
        let input = |j: usize| (cost.r()[(j, j)], limits.upper()[j] - limits.lower()[j]);
        let inputs: Vec<_> = (0..cost.inputs()).map(input).collect();
        Self {
            has_unbounded_input: inputs
                .iter()
                .any(|&(weight, width)| weight > 0.0 && width.is_infinite()),
            inputs,
            final_fraction: if has_initial_law { INITIAL_FRACTION } else { FINAL_FRACTION },
            step_count: 0,
            fast_step_count: 0,
            reference_cost: 0.0,
            power: 0.0,
            is_growing: true,
        }
    }

    pub fn reset(&mut self) {
        (self.step_count, self.fast_step_count, self.is_growing) = (0, 0, true);
        (self.reference_cost, self.power) = (0.0, 0.0);
    }

    /// The steps whose probes were large enough to be informative.
    pub fn informative_step_count(&self) -> u64 {
        self.step_count - self.fast_step_count
    }

    /// Advances the ramp, given the `stage_cost` without a probe and its part `input_cost`.
    pub fn update_power(&mut self, stage_cost: f64, input_cost: f64) {
        if !stage_cost.is_normal() {
            return;
        }
        self.step_count += 1;
        if self.step_count <= 2 {
            self.reference_cost = self.reference_cost.max(stage_cost);
        }
        let [min_power, initial_power, final_power] =
            [MIN_FRACTION, INITIAL_FRACTION, self.final_fraction]
                .map(|fraction| fraction * self.reference_cost);
        if !self.is_growing || self.power >= final_power {
            return;
        }
        // A probe no larger than the input to which it is added is safe.
        let safe_power = if !self.has_unbounded_input {
            initial_power
        } else if input_cost > 0.0 {
            input_cost.min(initial_power)
        } else {
            min_power
        };
        let is_fast =
            self.has_unbounded_input && input_cost == 0.0 && self.power < 0.5 * initial_power;
        let cost_limit = if is_fast { FAST_GROWTH_COST_LIMIT } else { GROWTH_FACTOR };
        self.is_growing = stage_cost < cost_limit * self.reference_cost;
        self.power = match self.is_growing {
            false => self.power * self.reference_cost / stage_cost,
            true if is_fast => (FAST_GROWTH_FACTOR * self.power).min(initial_power),
            true => (GROWTH_FACTOR * self.power).min(final_power),
        }
        .max(safe_power);
        self.fast_step_count +=
            u64::from(is_fast && self.is_growing && self.power < 0.5 * initial_power);
    }

    /// Draws a probe for input `j`.
    pub fn sample_probe(&self, j: usize, rng: &mut Rng) -> f64 {
        let (weight, width) = self.inputs[j];
        let power = self.power / self.inputs.len() as f64;
        // An input with zero weight is scaled by the width of its bounds, or else by 1.
        let amplitude = match weight > 0.0 {
            true => (power / weight).sqrt(),
            false if power > 0.0 => {
                (power / self.reference_cost).sqrt() * if width.is_finite() { width } else { 1.0 }
            }
            false => 0.0,
        };
        amplitude.min(0.25 * width) * rng.sign() * rng.between(0.5, 1.5)
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_integer("ramp.step_count", &mut self.step_count);
        visitor.visit_integer("ramp.fast_step_count", &mut self.fast_step_count);
        visitor.visit_number("ramp.reference_cost", &mut self.reference_cost);
        visitor.visit_number("ramp.power", &mut self.power);
        visitor.visit_flag("ramp.is_growing", &mut self.is_growing);
    }
}
