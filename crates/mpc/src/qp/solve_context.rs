//! The inputs that all methods share during one solve, and the row scales that set their tolerances.

use super::riccati_factor::RiccatiFactor;
use super::{Problem, SolveError};

/// So many additions cost about as much as a factorization, which is one iteration. It also lets a
/// limit of one iteration gain on the rows that each shift of the horizon drops.
const ADDITIONS_PER_ITERATION: usize = 8;
/// The weight of a row's unconstrained value in its scale.
const UNCONSTRAINED_WEIGHT: f64 = 1e-3;

pub(super) struct Context<'a> {
    pub problem: &'a Problem,
    pub factor: &'a RiccatiFactor,
    pub state: &'a [f64],
    /// The rows at the unconstrained solution.
    pub unconstrained: &'a [f64],
    /// The recent magnitude of each entry of `z`. Tolerances follow it, and so are unit-free.
    pub magnitudes: &'a [f64],
    pub iterations: usize,
    pub max_iterations: usize,
    /// The additions left in the current iteration of a dual active-set method.
    pub remaining_additions: usize,
}

impl Context<'_> {
    #[inline(always)]
    pub fn count_iteration(&mut self) -> Result<(), SolveError> {
        if self.iterations >= self.max_iterations {
            return Err(SolveError::MaxIterations);
        }
        self.iterations += 1;
        Ok(())
    }

    /// Counts the addition of a row to a working set.
    #[inline(always)]
    pub fn count_addition(&mut self) -> Result<(), SolveError> {
        if self.remaining_additions == 0 {
            self.count_iteration()?;
            self.remaining_additions = ADDITIONS_PER_ITERATION;
        }
        self.remaining_additions -= 1;
        Ok(())
    }

    /// The magnitude of the terms of a row that is near `value`.
    pub fn get_row_scale(&self, row: usize, value: f64) -> f64 {
        self.problem.sum_row_magnitudes(row, self.magnitudes)
            + value.abs()
            + UNCONSTRAINED_WEIGHT * self.unconstrained[row].abs()
    }

    /// Writes `fraction` of the scale of every row near its smaller bound.
    pub fn compute_row_scales(&self, fraction: f64, scales: &mut [f64]) {
        let (problem, count) = (self.problem, self.problem.row_count());
        let (first, r) = (problem.first_row(0), problem.rows_per_step);
        for row in (0..problem.terminal_row_count).chain(first..first + r) {
            let same_constraint = (row..if row < first { row + 1 } else { count }).step_by(r);
            let values = same_constraint.map(|row| self.unconstrained[row].abs());
            let largest = values.fold(0.0, |a, b| if b > a { b } else { a });
            scales[row] =
                problem.sum_row_magnitudes(row, self.magnitudes) + UNCONSTRAINED_WEIGHT * largest;
        }
        super::repeat_prefix(&mut scales[first..count], r);
        for ((scale, lower), upper) in
            scales[..count].iter_mut().zip(&*problem.lower).zip(&*problem.upper)
        {
            let bound = if lower.abs() < upper.abs() { lower.abs() } else { upper.abs() };
            *scale = fraction * (*scale + if bound < f64::INFINITY { bound } else { 0.0 })
                + f64::MIN_POSITIVE;
        }
    }
}
