//! The plan's cost.

use lqr_core::{ProblemError, vector};
use nonstat::ResponsePrediction;

use super::blocks::integrate_response;
use super::{HORIZON, Planner, Problem, Settings, find_peak};

/// The last samples of the intervals over which errors are averaged, which avoids aliasing.
pub(super) const COST_STEPS: [usize; 32] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31, 34, 37, 41, 45, 50,
    56, 63, 71, 80, 89, 99,
];
/// The horizon ends where a step response exceeds this multiple of its early peak.
const MAX_RESPONSE_GROWTH: f64 = 100.0;

impl Planner {
    pub(super) fn load_tracking_cost(&mut self, responses: &ResponsePrediction, problem: &Problem) {
        let (m, p) = (self.spans.len(), self.output_root.rows());
        let mut error_sums = [0.0; 2 * HORIZON];
        self.horizon = HORIZON;
        self.effects.set_zero();
        for i in 0..p {
            let mut start = 0;
            for (point, &step) in COST_STEPS.iter().enumerate() {
                self.effects[(0, point * p + i)] = problem.errors.col(i)[start..=step].iter().sum();
                start = step + 1;
            }
            for j in 0..m {
                let (response, ramp_response) =
                    (responses.get_response(i, 1 + j), &mut self.ramp_responses[i * m + j]);
                integrate_response(response, self.spans[j], ramp_response);
                let Some(dead_time) = response.iter().position(|&value| value != 0.0) else {
                    continue;
                };
                self.horizon = self.horizon.min(find_horizon(response, dead_time));
                integrate_response(&ramp_response[HORIZON..], 1.0, &mut error_sums);
                let mut previous = Default::default();
                for (point, &step) in COST_STEPS.iter().enumerate() {
                    let totals = self.blocks.compute_effects(&error_sums, step);
                    let entries =
                        self.effects.col_mut(point * p + i)[1 + j..].iter_mut().step_by(m);
                    let previous = std::mem::replace(&mut previous, totals);
                    entries
                        .enumerate()
                        .for_each(|(block, entry)| *entry = totals[block] - previous[block]);
                }
            }
        }
        self.weighted.set_zero();
        let mut start = 0;
        for (point, &step) in
            COST_STEPS.iter().enumerate().take_while(|(_, step)| **step < self.horizon)
        {
            let scale =
                ((step + 1 - std::mem::replace(&mut start, step + 1)) as f64).sqrt().recip();
            for i in 0..p {
                for (k, &root) in
                    self.output_root.col(i).iter().enumerate().filter(|(_, root)| **root != 0.0)
                {
                    let column = self.weighted.col_mut(point * p + i);
                    vector::add_scaled(column, root * scale, self.effects.col(point * p + k));
                }
            }
        }
        self.gram.set_product(&self.weighted, self.weighted.t());
    }

    /// The last block's inputs are the steady state, from which `input_weight` measures distance.
    pub(super) fn add_input_cost(&mut self, settings: &Settings, problem: &Problem) {
        let (m, blocks) = (self.spans.len(), &self.blocks);
        for (j, l) in (0..m).flat_map(|j| (0..m).map(move |l| (j, l))) {
            let scale = self.spans[j] * self.spans[l];
            let variance_weight = if j == l { problem.inputs[j].variance_weight } else { 0.0 };
            let move_weight = scale * (settings.move_weight[(j, l)] + variance_weight);
            let input_weight = scale * settings.input_weight[(j, l)];
            let mut add_difference = |a: usize, b: usize, weight: f64| {
                if weight != 0.0 {
                    self.gram[(1 + a * m + j, 1 + a * m + l)] += weight;
                    self.gram[(1 + b * m + j, 1 + b * m + l)] += weight;
                    self.gram[(1 + a * m + j, 1 + b * m + l)] -= weight;
                    self.gram[(1 + b * m + j, 1 + a * m + l)] -= weight;
                }
            };
            for block in 1..blocks.count() {
                add_difference(block - 1, block, move_weight / blocks.get_length(block));
                add_difference(
                    block - 1,
                    blocks.count() - 1,
                    input_weight * blocks.get_length(block - 1),
                );
            }
            let [first, second] = [j, l]
                .map(|k| (problem.inputs[k].current - problem.inputs[k].nominal) / self.spans[k]);
            self.gram[(1 + j, 1 + l)] += move_weight;
            self.gram[(1 + j, 0)] += move_weight * second;
            self.gram[(0, 1 + j)] += move_weight * second;
            self.gram[(0, 0)] += move_weight * first * second;
        }
    }

    /// Passes the cost to the solver, scaled to a largest curvature of 1.
    pub(super) fn load_objective(&mut self) -> Result<(), ProblemError> {
        let size = self.row.len();
        let largest = (1..=size).map(|k| self.gram[(k, k)]).fold(f64::MIN_POSITIVE, f64::max);
        let scale = largest.recip();
        self.cost_scale = scale;
        for k in 0..size {
            let column = self.hessian.col_mut(k);
            column
                .iter_mut()
                .zip(&self.gram.col(1 + k)[1..])
                .for_each(|(entry, value)| *entry = scale * value);
            // An input with no weight and no effect stays constant.
            column[k] += 1e-9 * column[k] + 1e-13;
            self.row[k] = scale * self.gram[(1 + k, 0)];
        }
        self.hessian.symmetrize();
        self.qp.set_hessian(&self.hessian)?;
        self.qp.set_gradient(&self.row)
    }
}

/// The far future of an unstable model would hide the near future in rounding errors.
fn find_horizon(step_response: &[f64], dead_time: usize) -> usize {
    let end = (dead_time + HORIZON / 5).min(HORIZON);
    let limit = MAX_RESPONSE_GROWTH * find_peak(&step_response[..end]).abs();
    (end..HORIZON).find(|&step| step_response[step].abs() > limit).unwrap_or(HORIZON)
}
