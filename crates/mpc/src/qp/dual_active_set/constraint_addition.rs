//! One iteration of the dual method: a violated row is added to the working set.

use lqr_core::simd::Simd;

use super::accuracy_checks::get_max_residual;
use super::{DualActiveSet, FEASIBILITY_TOLERANCE, ROUNDING};
use crate::qp::dual_hessian::{DualHessian, UNCONTROLLABLE_RATIO};
use crate::qp::{ActiveConstraint, Context, Problem, SolveError};

/// An entry of a direction below this fraction of its norm is rounding error.
const NEGLIGIBLE: f64 = 1e-13;

impl DualActiveSet {
    /// Moves the multiplier of `row` until the row is on its bound or the multiplier at an end of
    /// its range, dropping blocking rows on the way. If `min_violation` is above zero, `rows` is
    /// out of date, and the row is skipped unless it is still violated by that many row norms.
    #[inline(always)]
    pub(super) fn add_constraint<S: Simd>(
        &mut self,
        simd: S,
        context: &mut Context,
        dual_hessian: &mut DualHessian,
        row: usize,
        min_violation: f64,
    ) -> Result<(), SolveError> {
        let (problem, row_norm) = (context.problem, dual_hessian.row_norm[row]);
        let sign = if self.rows[row] > self.upper[row] { 1.0 } else { -1.0 };
        let boundary = if sign > 0.0 { self.upper[row] } else { self.lower[row] };
        let column = match dual_hessian.find(row) {
            Some(column) => column,
            None => dual_hessian
                .compute_column(problem, context.factor, row)
                .ok_or(SolveError::NoProgress)?,
        };
        if min_violation > 0.0 {
            let constraints = self.set.constraints.iter().zip(&*self.set.multipliers);
            let entries = &dual_hessian.columns.values[column..];
            let effect: f64 = constraints
                .map(|(constraint, multiplier)| entries[constraint.row] * multiplier)
                .sum();
            if sign * (self.offset[row] - effect - boundary) <= min_violation * row_norm {
                return Ok(());
            }
        }
        let (mut pivot, rounding) = self.project(simd, problem, dual_hessian, row, column);
        let value = if min_violation > 0.0 {
            self.offset[row] - self.set.dot_multipliers(simd)
        } else {
            self.rows[row]
        };
        let mut excess = sign * (value - boundary);
        let weighted_norm =
            self.set.weighted_norm(simd, &self.set.multipliers) + self.saturated_norm;
        if excess < 1e-6 * (row_norm * weighted_norm + boundary.abs()) || pivot <= rounding {
            // A linearly dependent row also carries the rounding error of the working rows' bounds.
            let terms = if pivot > rounding {
                self.sum_effect_magnitudes(dual_hessian, row)
            } else {
                row_norm * weighted_norm
            };
            let tolerance = FEASIBILITY_TOLERANCE * context.get_row_scale(row, boundary)
                + 4.0 * ROUNDING * terms;
            let acceptable = if pivot > rounding { tolerance } else { 1e2 * tolerance };
            if excess <= acceptable {
                let limit = get_max_residual(context, row, boundary);
                if excess > limit {
                    return Err(SolveError::NoProgress);
                }
                let relaxed = value + sign * tolerance.min(limit).max(f64::MIN_POSITIVE);
                self.set_monitored_bounds(
                    row,
                    self.lower[row].min(relaxed),
                    self.upper[row].max(relaxed),
                );
                return self.charge_overhead();
            }
        }
        if !dual_hessian.is_controllable((row, column), 1.0) && problem.penalty[row].is_infinite() {
            self.set.solution.fill(0.0);
            return Err(self.report_unbounded(row, sign));
        }
        context.count_addition()?;
        let mut multiplier = self.unsaturate(simd, dual_hessian, row, column);
        let side = if multiplier == 0.0 { sign } else { -sign };
        let (bound, [min_multiplier, max_multiplier]) = problem.get_active_bound(row, side);
        excess = sign * (value - bound - problem.inverse_curvature[row] * multiplier);
        let end = if sign > 0.0 { max_multiplier } else { min_multiplier };
        loop {
            self.charge_update()?;
            let full_step = if pivot > rounding { excess / pivot } else { f64::INFINITY };
            let own_limit = sign * (end - multiplier);
            let negligible = NEGLIGIBLE * self.set.weighted_norm(simd, &self.set.solution);
            let blocking =
                self.set.find_blocking(simd, -sign, full_step.min(own_limit), negligible);
            let step = blocking.map_or(full_step.min(own_limit), |(_, step)| step);
            if !step.is_finite() {
                return Err(self.report_unbounded(row, sign));
            }
            self.set.advance(simd, -sign * step);
            (multiplier, excess) = (multiplier + sign * step, excess - step * pivot.max(0.0));
            if let Some((index, _)) = blocking {
                let is_increasing = sign * self.set.solution[index] < 0.0;
                let end =
                    if is_increasing { self.set.maximum[index] } else { self.set.minimum[index] };
                pivot = pivot.max(0.0) + self.deactivate(simd, problem, dual_hessian, index, end);
            } else if own_limit < full_step {
                self.fix_multiplier(simd, problem, dual_hessian, row, end);
                return Ok(());
            } else if self.has_capacity() {
                self.set.multipliers[self.set.constraints.len()] = multiplier;
                self.activate(problem, dual_hessian, (row, column), side);
                self.set.extend_factor(simd, pivot);
                return Ok(());
            } else {
                return Err(SolveError::NoProgress);
            }
        }
    }

    /// Records that the multipliers can move without bound along `sign` for `row` and `−sign · solution`
    /// for the working set.
    #[cold]
    fn report_unbounded(&mut self, row: usize, sign: f64) -> SolveError {
        self.unbounded_row = ActiveConstraint { row, multiplier: sign };
        SolveError::Infeasible
    }

    /// Projects `row` onto the working set. Returns its Schur complement, and the rounding error of
    /// that.
    #[inline(always)]
    pub(super) fn project<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        dual_hessian: &DualHessian,
        row: usize,
        column: usize,
    ) -> (f64, f64) {
        let entries = &dual_hessian.columns.values[column..];
        let diagonal = entries[row] + problem.inverse_curvature[row];
        let projection = self.set.solve(
            simd,
            #[inline(always)]
            |constraint, _| entries[constraint.row],
        );
        let terms = self.set.weighted_norm(simd, &self.set.solution);
        (
            diagonal - projection,
            ROUNDING * (terms * terms + diagonal)
                + UNCONTROLLABLE_RATIO * dual_hessian.row_norm[row].powi(2),
        )
    }
}
