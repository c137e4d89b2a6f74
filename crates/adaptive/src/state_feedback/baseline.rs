//! The stabilizing gain `K₀` that the user gave, or a schedule of them.

use lqr_core::{GainSchedule, Matrix, vector};
use nonstat::StateVisitor;

use super::sinusoids::SIGNAL_COUNT;

/// The control law `u = u_ref − K₀(x − x_ref)`, with `K₀ = 0` if no gain was given.
#[derive(Debug, Clone)]
pub(super) struct Baseline {
    schedule: Option<GainSchedule>,
    /// The step of the episode at which the next gain takes effect.
    next_switch: u64,
    /// `[K₀ I F₀]`, which maps `z = (x, u, φ)` to the deviation of `u` from this law.
    pub residual_map: Matrix,
    /// `residual_map` when the estimator last accounted for its changes, and their sum since.
    reference_map: Matrix,
    shift: Matrix,
}

impl Baseline {
    pub fn new(states: usize, inputs: usize, schedule: Option<GainSchedule>) -> Self {
        let mut residual_map = Matrix::zeros(inputs, states + inputs + SIGNAL_COUNT);
        residual_map.set_block(0, states, &Matrix::identity(inputs));
        Self {
            schedule,
            next_switch: 0,
            reference_map: residual_map.clone(),
            shift: residual_map.clone(),
            residual_map,
        }
    }

    /// Whether the law is known to stabilize the plant.
    pub fn is_stabilizing(&self) -> bool {
        self.schedule.is_some()
    }

    /// Whether the schedule has a new gain at `step`.
    pub fn is_switch_due(&self, step: u64) -> bool {
        step >= self.next_switch
    }

    /// The change of the law since [`Baseline::reset_shift`], for the current `x_ref = state_target`.
    pub fn compute_shift(&mut self, state_target: &[f64]) -> &Matrix {
        self.shift.copy_from(&self.residual_map);
        self.shift.add_scaled(-1.0, &self.reference_map);
        let constant = self.shift.cols() - SIGNAL_COUNT;
        for i in 0..self.shift.rows() {
            let terms =
                state_target.iter().enumerate().map(|(j, value)| self.shift[(i, j)] * value);
            self.shift[(i, constant)] = -terms.sum::<f64>();
        }
        &self.shift
    }

    pub fn reset_shift(&mut self) {
        self.reference_map.copy_from(&self.residual_map);
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        visitor.visit_integer("baseline.next_switch", &mut self.next_switch);
        visitor.visit_matrix("baseline.residual_map", &mut self.residual_map);
        visitor.visit_matrix("baseline.reference_map", &mut self.reference_map);
    }

    /// Loads the gain of `step`. `target` is `(x_ref, u_ref)`.
    pub fn load(&mut self, step: u64, target: &[f64]) {
        self.next_switch = u64::MAX;
        if let Some((gain, next_switch)) = self.schedule.as_ref().map(|gains| gains.at(step)) {
            self.residual_map.set_block(0, 0, gain);
            self.next_switch = next_switch;
        }
        for i in 0..self.residual_map.rows() {
            let terms =
                target.iter().enumerate().map(|(j, value)| self.residual_map[(i, j)] * value);
            self.residual_map[(i, target.len())] = -terms.sum::<f64>();
        }
    }
}

/// Sets the input in `z = (x, u, φ)` so that `residual_map · z = 0`, and copies it to `input`.
pub(super) fn apply_law(residual_map: &Matrix, regressor: &mut [f64], input: &mut [f64]) {
    let inputs = regressor.len() - SIGNAL_COUNT - input.len()..regressor.len() - SIGNAL_COUNT;
    regressor[inputs.clone()].fill(0.0);
    input.fill(0.0);
    residual_map.add_mul_vec(-1.0, regressor, input);
    vector::add_scaled(&mut regressor[inputs], 1.0, input);
}
