//! Additions to the working set and removals from it, in double-double arithmetic.

use qd::Quad;

use super::{ExtendedPrecisionSolver, FEASIBILITY_TOLERANCE, ROUNDING, WorkingRow};
use crate::qp::{Context, Problem, SolveError};

/// The permitted relative violation of a linearly dependent row, which carries the `f64` rounding of
/// the others' bounds.
const DEPENDENT_TOLERANCE: f64 = 1e-8;

impl ExtendedPrecisionSolver {
    /// Moves the multiplier of `row` in direction `sign` until the row is on its bound or the
    /// multiplier at an end of its range, dropping blocking rows on the way.
    pub(super) fn add_constraint(
        &mut self,
        context: &mut Context,
        row: usize,
        sign: f64,
        violation: f64,
    ) -> Result<(), SolveError> {
        let (problem, initial) = (context.problem, self.multipliers[row]);
        let side = if initial.0 == 0.0 { sign } else { -sign };
        let (bound, multiplier_range) = problem.get_active_bound(row, side);
        let working = WorkingRow { row, bound, multiplier_range, norm: 0.0 };
        let mut excess = self.get_residual(problem, &working).abs();
        self.compute_column(context, row)?;
        let mut pivot = self.project(problem, row, ROUNDING);
        if pivot.is_none() && violation <= DEPENDENT_TOLERANCE {
            self.tolerances[row] = DEPENDENT_TOLERANCE;
            return Ok(());
        }
        context.count_addition()?;
        loop {
            let negligible = 1e4 * ROUNDING * self.get_weighted_norm(|i, _| self.direction[i]);
            // The index of the row whose multiplier first reaches an end, `None` for `row` itself.
            let mut blocking = None;
            let mut step = pivot.map(|pivot| excess / pivot);
            let own_rate = [(None, &working, Quad::from(sign))];
            let rates = self.working_set.iter().zip(self.direction.iter()).enumerate();
            let rates = rates.filter(|(_, (other, entry))| entry.0.abs() * other.norm > negligible);
            let rates =
                rates.map(|(i, (other, &entry))| (Some(i), other, entry * Quad::from(-sign)));
            for (index, other, rate) in rates.chain(own_rate) {
                let end = other.multiplier_range[usize::from(rate.0 > 0.0)];
                let limit = (Quad::from(end) - self.multipliers[other.row]) / rate;
                if end.is_finite() && step.is_none_or(|step| limit < step) {
                    (step, blocking) = (Some(limit), Some((index, end)));
                }
            }
            let Some(step) = step else {
                // The dual problem is unbounded along this ray.
                self.multipliers.fill(Quad::ZERO);
                for (other, entry) in self.working_set.iter().zip(self.direction.iter()) {
                    let is_kept = entry.0.abs() * other.norm > negligible;
                    self.multipliers[other.row] = (-sign * entry.0 * f64::from(is_kept)).into();
                }
                self.multipliers[row] = sign.into();
                return Err(SolveError::Infeasible);
            };
            self.advance(step * Quad::from(-sign));
            self.multipliers[row] += step * Quad::from(sign);
            excess -= step * pivot.unwrap_or(Quad::ZERO);
            match (blocking, pivot) {
                (Some((Some(index), end)), _) => self.deactivate(index, end),
                (Some((None, end)), _) => {
                    self.multipliers[row] = end.into();
                    return Ok(());
                }
                (None, pivot) => {
                    return self.activate(problem, row, side, pivot.unwrap_or(Quad::NAN));
                }
            }
            pivot = self.project(problem, row, ROUNDING);
        }
    }

    /// Solves the working set's system for `column`, that of `row`. Returns the row's Schur
    /// complement, or `None` if that is below `tolerance` of its terms.
    pub(super) fn project(
        &mut self,
        problem: &Problem,
        row: usize,
        tolerance: f64,
    ) -> Option<Quad> {
        self.direction.clear();
        self.direction.extend(self.working_set.iter().map(|working| -self.column[working.row]));
        let diagonal = Quad::from(problem.inverse_curvature[row]) - self.column[row];
        let pivot = diagonal - self.factor.solve(&mut self.direction);
        let terms = self.get_weighted_norm(|index, _| self.direction[index]);
        (pivot.0 > tolerance * (terms * terms + diagonal.0.abs())).then_some(pivot)
    }

    pub(super) fn activate(
        &mut self,
        problem: &Problem,
        row: usize,
        side: f64,
        pivot: Quad,
    ) -> Result<(), SolveError> {
        if self.working_set.len() == self.working_set.capacity() {
            return Err(SolveError::NoProgress);
        }
        let (bound, multiplier_range) = problem.get_active_bound(row, side);
        let norm = (problem.inverse_curvature[row] - self.column[row].0).sqrt();
        self.working_set.push(WorkingRow { row, bound, multiplier_range, norm });
        self.factor.push(pivot);
        self.tolerances[row] = f64::INFINITY;
        Ok(())
    }

    pub(super) fn deactivate(&mut self, index: usize, multiplier: f64) {
        let row = self.working_set.remove(index).row;
        self.factor.remove(index);
        (self.multipliers[row], self.tolerances[row]) = (multiplier.into(), FEASIBILITY_TOLERANCE);
    }
}
