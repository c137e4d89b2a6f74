//! The plan's constraints.

use lqr_core::ProblemError;
use lqr_core::check::MAX_ENTRY;
use nonstat::ResponsePrediction;

use super::{HORIZON, Planner, Problem, Settings, find_peak};

/// The samples at which the output constraints are imposed.
pub(super) const CONSTRAINT_STEPS: [usize; 20] =
    [0, 1, 2, 3, 4, 5, 7, 9, 11, 13, 15, 19, 23, 27, 31, 37, 45, 59, 74, 99];
/// An output can be controlled from the sample at which an input has this fraction of its largest effect.
const ONSET_FRACTION: f64 = 0.05;
/// The penalty on a violation as large as that effect, where the largest curvature is 1.
const VIOLATION_PENALTY: f64 = 1.0;

impl Planner {
    /// A bound that the moves cannot reach in time is relaxed to what they can reach.
    pub(super) fn load_input_bounds(
        &mut self,
        settings: &Settings,
        problem: &Problem,
    ) -> Result<(), ProblemError> {
        let m = self.spans.len();
        for (j, input) in problem.inputs.iter().enumerate() {
            let ([low, high], span) = (settings.input_limits[j], self.spans[j]);
            let [fall, rise] = settings.move_limits[j].map(|end| end / span);
            for block in 0..self.blocks.count() {
                let (start, length) = (self.blocks.get_start(block), self.blocks.get_length(block));
                let (center, radius) = match input.fixed_value {
                    Some(value) => (value, 0.0),
                    None => (input.center, span * input.radius * input.growth.powi(start as i32)),
                };
                let elapsed = start as f64 + length;
                let [lower, upper] = [center - radius, center + radius].map(|end| {
                    ((end.clamp(low, high) - input.current) / span)
                        .clamp(elapsed * fall, elapsed * rise)
                });
                self.qp.set_variable_bounds(block * m + j, lower..=upper)?;
                let [lower, upper] = [fall * length, rise * length]
                    .map(|end| if end.abs() > 2.0 { end * f64::INFINITY } else { end });
                self.qp.set_row_bounds(block * m + j, lower..=upper)?;
            }
        }
        Ok(())
    }

    /// `Fu ≤ b` is soft here, since a trust region may exclude the set. The input is projected afterwards.
    pub(super) fn load_input_constraints(
        &mut self,
        settings: &Settings,
        problem: &Problem,
    ) -> Result<(), ProblemError> {
        let (m, size) = (self.spans.len(), self.row.len());
        for (index, (normal, bound)) in settings.input_constraints.iter().enumerate() {
            let slack = bound - (0..m).map(|j| normal[j] * problem.inputs[j].current).sum::<f64>();
            let norm =
                (0..m).map(|j| (normal[j] * self.spans[j]).abs()).fold(f64::MIN_POSITIVE, f64::max);
            for block in 0..self.blocks.count() {
                let row = size + index * self.blocks.count() + block;
                self.row.fill(0.0);
                (0..m).for_each(|j| self.row[block * m + j] = normal[j] * self.spans[j] / norm);
                self.qp.set_row(row, &self.row)?;
                self.qp.set_row_bounds(row, f64::NEG_INFINITY..=slack / norm)?;
                self.qp.set_row_penalty(row, 1e4 * VIOLATION_PENALTY)?;
            }
        }
        Ok(())
    }

    pub(super) fn load_output_constraints(
        &mut self,
        settings: &Settings,
        responses: &ResponsePrediction,
        problem: &Problem,
    ) -> Result<(), ProblemError> {
        let m = self.spans.len();
        let first_row = self.row.len() + self.blocks.count() * settings.input_constraints.len();
        for (output, &bounds) in problem.output_changes.iter().enumerate() {
            let is_limited = settings.output_limits[output].map(|end| end.abs() < MAX_ENTRY);
            let (onset, scale) = if is_limited.contains(&true) {
                self.find_onset(responses, output)
            } else {
                (HORIZON, 0.0)
            };
            // If not all constraints can be met, the weights decide which one yields.
            let weight = settings.output_weight[(output, output)];
            let importance = if weight > 0.0 {
                (scale * (weight * self.horizon as f64 * self.cost_scale).sqrt()).clamp(1e-3, 1.0)
            } else {
                1.0
            };
            for (index, &step) in CONSTRAINT_STEPS.iter().enumerate() {
                let row = first_row + output * CONSTRAINT_STEPS.len() + index;
                let mut range = [f64::NEG_INFINITY, f64::INFINITY];
                if scale > 0.0 && step < self.horizon {
                    for j in 0..m {
                        let effects =
                            self.blocks.compute_effects(&self.ramp_responses[output * m + j], step);
                        let entries = self.row[j..].iter_mut().step_by(m);
                        entries
                            .zip(effects)
                            .for_each(|(entry, effect)| *entry = effect * scale.recip());
                    }
                    self.qp.set_row(row, &self.row)?;
                    self.qp.set_row_penalty(row, VIOLATION_PENALTY * importance)?;
                    for side in (0..2).filter(|&side| is_limited[side]) {
                        range[side] =
                            (bounds[side] - responses.get_response(output, 0)[step]) / scale;
                    }
                    // Using an inverse response to reduce a violation would cause a larger one later,
                    // so before the onset the plan only must not add to it.
                    if step < onset {
                        range = [range[0].min(-1e-6), range[1].max(1e-6)];
                    }
                }
                self.qp.set_row_bounds(row, range[0]..=range[1])?;
            }
        }
        Ok(())
    }

    /// The first sample at which an output can be controlled, and the inputs' largest effect on it.
    fn find_onset(&self, responses: &ResponsePrediction, output: usize) -> (usize, f64) {
        let get_response = |j: usize| &responses.get_response(output, 1 + j)[..self.horizon];
        let inputs = 0..self.spans.len();
        let peaks = inputs.clone().map(|j| self.spans[j] * find_peak(get_response(j)).abs());
        let largest = peaks.fold(0.0, f64::max);
        let onsets = inputs.filter_map(|j| {
            let scale = self.spans[j] * find_peak(get_response(j)).signum();
            get_response(j).iter().position(|value| scale * value > ONSET_FRACTION * largest)
        });
        (onsets.min().unwrap_or(HORIZON), largest)
    }
}
