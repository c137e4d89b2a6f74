//! The dual method's tests of convergence and of its own rounding error.

use super::working_set::WorkingConstraint;
use super::{DualActiveSet, FEASIBILITY_TOLERANCE, ROUNDING};
use crate::qp::dual_hessian::DualHessian;
use crate::qp::{ActiveConstraint, Context, SolveError};

/// A working row with a larger relative residual triggers iterative refinement.
const REFINEMENT_TOLERANCE: f64 = 1e-9;
/// The permitted relative rounding error of the first input, and of a bounded row.
const ACCURACY_TOLERANCE: f64 = 1e-7;

impl DualActiveSet {
    /// The change of the multipliers that moves the working rows from `rows` to their values at the
    /// solution. `None` if those already agree to `REFINEMENT_TOLERANCE`.
    pub fn refine_multipliers<'a>(
        &'a mut self,
        rows: &[f64],
    ) -> Option<impl Iterator<Item = ActiveConstraint> + use<'a>> {
        let get_residual =
            |constraint: &WorkingConstraint| rows[constraint.row] - self.rows[constraint.row];
        let is_accurate = |constraint: &WorkingConstraint| {
            get_residual(constraint).abs() <= REFINEMENT_TOLERANCE * constraint.bound.abs()
        };
        if self.set.constraints.iter().all(is_accurate) {
            return None;
        }
        lqr_core::with_simd!(|simd| self.set.solve(simd, |constraint, _| get_residual(constraint)));
        let changes = self.set.constraints.iter().zip(&*self.set.solution);
        Some(
            changes.map(|(constraint, &multiplier)| ActiveConstraint {
                row: constraint.row,
                multiplier,
            }),
        )
    }

    /// Whether the working rows are on their bounds up to the rounding error of `Gλ`. A row with a
    /// small weight can be more accurate than that, so in the `first` pass each must also meet
    /// `REFINEMENT_TOLERANCE`.
    #[inline(always)]
    pub(super) fn has_converged(&self, context: &Context, weighted_norm: f64, first: bool) -> bool {
        for (i, &WorkingConstraint { row, bound, inverse_curvature, .. }) in
            self.set.constraints.iter().enumerate()
        {
            let residual =
                (self.rows[row] - bound - inverse_curvature * self.set.multipliers[i]).abs();
            let is_converged = residual <= FEASIBILITY_TOLERANCE * bound.abs()
                || residual <= 16.0 * ROUNDING * self.set.row_norm[i] * weighted_norm
                    && residual <= get_max_residual(context, row, bound)
                    && (!first
                        || residual <= REFINEMENT_TOLERANCE * context.get_row_scale(row, bound));
            if !is_converged {
                return false;
            }
        }
        true
    }

    /// `Σⱼ |Gᵢⱼλⱼ|` for `i = row`.
    pub(super) fn sum_effect_magnitudes(&self, dual_hessian: &DualHessian, row: usize) -> f64 {
        let entry = |column: usize| dual_hessian.columns.values[column + row];
        let constraints = self.set.constraints.iter().zip(&*self.set.multipliers);
        let constraints =
            constraints.map(|(constraint, multiplier)| entry(constraint.column) * multiplier);
        let saturated = self.saturated.iter();
        let saturated = saturated
            .filter_map(|active| Some(entry(dual_hessian.find(active.row)?) * active.multiplier));
        constraints.chain(saturated).map(f64::abs).sum()
    }

    /// Fails if cancellation among large multipliers leaves the first input or the plan inaccurate.
    #[inline(always)]
    pub(super) fn check_accuracy(
        &self,
        context: &Context,
        dual_hessian: &DualHessian,
        weighted_norm: f64,
    ) -> Result<(), SolveError> {
        let first = context.problem.first_row(0);
        let is_accurate = |row: usize| {
            ROUNDING * dual_hessian.row_norm[row] * weighted_norm
                <= ACCURACY_TOLERANCE * self.rows[row].abs()
                || 10.0 * ROUNDING * self.sum_effect_magnitudes(dual_hessian, row)
                    <= ACCURACY_TOLERANCE * context.get_row_scale(row, self.rows[row])
        };
        let mut inputs = first..first + context.problem.dims.inputs;
        let mut constraints = (0..context.problem.terminal_row_count)
            .chain(first..first + context.problem.rows_per_step);
        let is_plan_accurate = constraints.all(|row| {
            let bound = context.problem.lower[row].abs().min(context.problem.upper[row].abs());
            ROUNDING * dual_hessian.row_norm[row] * weighted_norm <= ACCURACY_TOLERANCE * bound
                || self.is_constraint_accurate(context, dual_hessian, row, weighted_norm)
        });
        if is_plan_accurate && inputs.all(is_accurate) {
            Ok(())
        } else {
            Err(SolveError::NoProgress)
        }
    }

    /// Whether the rounding error of `first_row`, and of the same constraint at every later time step,
    /// is small next to its bound and its recent magnitude.
    #[inline(never)]
    fn is_constraint_accurate(
        &self,
        context: &Context,
        dual_hessian: &DualHessian,
        first_row: usize,
        weighted_norm: f64,
    ) -> bool {
        let problem = context.problem;
        let bound = problem.lower[first_row].abs().min(problem.upper[first_row].abs());
        let scale = bound + problem.sum_row_magnitudes(first_row, context.magnitudes);
        let max_error = ROUNDING * dual_hessian.row_norm[first_row] * weighted_norm;
        let end =
            if first_row < problem.first_row(0) { first_row + 1 } else { problem.row_count() };
        max_error <= ACCURACY_TOLERANCE * scale
            || (first_row..end).step_by(problem.rows_per_step).all(|row| {
                // A zero bound gives no scale, so the unconstrained value serves.
                let extra = if bound == 0.0 { context.get_row_scale(row, 0.0) } else { 0.0 };
                let tolerance = ACCURACY_TOLERANCE * (scale + extra + self.rows[row].abs());
                max_error <= tolerance
                    || 10.0 * ROUNDING * self.sum_effect_magnitudes(dual_hessian, row) <= tolerance
            })
    }
}

/// The distance from `bound` beyond which rounding error excuses no row. A zero bound gives no scale.
pub(super) fn get_max_residual(context: &Context, row: usize, bound: f64) -> f64 {
    let scale = bound.abs() + context.problem.sum_row_magnitudes(row, context.magnitudes);
    if bound == 0.0 { f64::INFINITY } else { ACCURACY_TOLERANCE * scale }
}
