//! The input that a step returns: the solution's, or without one the previous plan's, projected
//! into the hard input constraints.

use std::ops::RangeInclusive;

use lqr_core::{Polytope, Projector};

use crate::qp::Problem;

#[derive(Debug, Clone)]
pub(crate) struct FallbackInput {
    /// The input set of the first stage, and its intersection with the move bounds.
    input_set: Polytope,
    reachable_set: Polytope,
    pub moves: Vec<RangeInclusive<f64>>,
    projector: Projector,
    /// The rows of the last solution, its horizon, and the number of steps since.
    plan: Vec<f64>,
    plan_length: usize,
    plan_age: usize,
}

impl FallbackInput {
    pub fn new(set: &Polytope, problem: &Problem) -> Self {
        Self {
            input_set: set.clone(),
            reachable_set: set.clone(),
            moves: vec![f64::NEG_INFINITY..=f64::INFINITY; set.dimension()],
            projector: Projector::new(set.dimension()),
            plan: vec![0.0; problem.row_count()],
            plan_length: 0,
            plan_age: 0,
        }
    }

    pub fn set_input_set(&mut self, set: &Polytope) {
        self.input_set.set_intersection(set, |_| f64::NEG_INFINITY..=f64::INFINITY);
    }

    pub fn input_set(&self) -> &Polytope {
        &self.input_set
    }

    pub fn clear_plan(&mut self) {
        self.plan_length = 0;
    }

    /// Stores a solution, and writes its first input with any rounding-level violation removed.
    #[inline]
    pub fn accept(&mut self, problem: &Problem, rows: &[f64], previous: &[f64], input: &mut [f64]) {
        self.plan[..problem.row_count()].copy_from_slice(&rows[..problem.row_count()]);
        (self.plan_length, self.plan_age) = (problem.horizon, 0);
        let first = rows[problem.first_row(0)..].iter().zip(previous.iter().zip(&self.moves));
        for (input, (value, (previous, range))) in input.iter_mut().zip(first) {
            *input = value.clamp(previous + range.start(), previous + range.end());
        }
        self.input_set.clamp(input);
        let is_outside = |(normal, offset): (&[f64], f64)| {
            let terms: f64 = normal.iter().zip(&*input).map(|(a, b)| (a * b).abs()).sum();
            lqr_core::vector::dot(normal, input) - offset > 1e-13 * terms
        };
        if self.input_set.rows().any(is_outside) {
            self.project_within_moves(previous, input);
        }
    }

    /// Writes the next input of the last plan. Past its end, writes the first input of `iterate`,
    /// the rows of the failed solve; if those are not finite, the previous input.
    pub fn write_fallback(
        &mut self,
        problem: &Problem,
        iterate: Option<&[f64]>,
        previous: &[f64],
        input: &mut [f64],
    ) {
        self.plan_age += 1;
        let planned = (self.plan_age < self.plan_length)
            .then(|| &self.plan[problem.first_row(self.plan_age)..]);
        let source = planned.or(iterate.map(|rows| &rows[problem.first_row(0)..]));
        let source = source
            .map(|rows| &rows[..input.len()])
            .filter(|values| lqr_core::vector::is_finite(values));
        input.copy_from_slice(source.unwrap_or(previous));
        self.project_within_moves(previous, input);
    }

    /// Projects onto the input set within the move bounds. If that is empty, drops the move bounds.
    fn project_within_moves(&mut self, previous: &[f64], input: &mut [f64]) {
        let moves = &self.moves;
        self.reachable_set.set_intersection(&self.input_set, |i| {
            previous[i] + moves[i].start()..=previous[i] + moves[i].end()
        });
        if self.projector.project(&self.reachable_set, input).is_err() {
            input.copy_from_slice(previous);
            self.project(input);
        }
    }

    pub fn project(&mut self, input: &mut [f64]) {
        self.projector.project_or_origin(&self.input_set, input);
    }
}
