//! State transitions of a row. It is inactive, active (in the working set, on its bound), or
//! saturated (outside its bound, with its multiplier at the penalty).

use lqr_core::simd::{Simd, add_scaled, padded};

use super::DualActiveSet;
use super::working_set::WorkingConstraint;
use crate::qp::dual_hessian::DualHessian;
use crate::qp::{ActiveConstraint, Problem};

impl DualActiveSet {
    /// Adds a row to the working set. The caller extends the factor.
    #[inline(always)]
    pub(super) fn activate(
        &mut self,
        problem: &Problem,
        dual_hessian: &DualHessian,
        (row, column): (usize, usize),
        side: f64,
    ) {
        let (bound, range) = problem.get_active_bound(row, side);
        let constraint = WorkingConstraint {
            row,
            column,
            bound,
            inverse_curvature: problem.inverse_curvature[row],
        };
        let row_norm = (dual_hessian.columns.values[column + row].max(0.0)
            + constraint.inverse_curvature)
            .sqrt();
        self.set.push(constraint, range, row_norm);
        self.set_monitored_bounds(row, f64::NEG_INFINITY, f64::INFINITY);
    }

    /// Removes a row from the working set, and fixes its multiplier at `end`.
    #[inline(always)]
    pub(super) fn deactivate<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        dual_hessian: &DualHessian,
        index: usize,
        end: f64,
    ) -> f64 {
        self.fix_multiplier(simd, problem, dual_hessian, self.set.constraints[index].row, end);
        self.set.remove(simd, index)
    }

    #[inline(always)]
    pub(super) fn fix_multiplier<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        dual_hessian: &DualHessian,
        row: usize,
        multiplier: f64,
    ) {
        if multiplier == 0.0 {
            self.set_monitored_bounds(row, problem.lower[row], problem.upper[row]);
        } else {
            self.saturate(simd, problem, dual_hessian, row, multiplier);
        }
    }

    /// Fixes the multiplier of `row` at its penalty, which is optimal while the row stays violated.
    #[inline(always)]
    pub(super) fn saturate<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        dual_hessian: &DualHessian,
        row: usize,
        side: f64,
    ) {
        let (multiplier, len) = (problem.penalty[row].copysign(side), padded(problem.row_count()));
        let column = &dual_hessian.columns.values[dual_hessian.find(row).unwrap_or_default()..];
        add_scaled(simd, &mut self.offset[..len], -multiplier, column);
        self.saturated_norm += dual_hessian.row_norm[row] * multiplier.abs();
        self.saturated.push(ActiveConstraint { row, multiplier });
        let boundary =
            problem.get_active_bound(row, side).0 + problem.inverse_curvature[row] * multiplier;
        let infinity = f64::INFINITY.copysign(side);
        self.set_monitored_bounds(row, boundary.min(infinity), boundary.max(infinity));
    }

    /// Takes `row` out of `saturated`, if it is there. Returns its multiplier.
    #[inline(always)]
    pub(super) fn unsaturate<S: Simd>(
        &mut self,
        simd: S,
        dual_hessian: &DualHessian,
        row: usize,
        column: usize,
    ) -> f64 {
        let Some(index) = self.saturated.iter().position(|active| active.row == row) else {
            return 0.0;
        };
        let multiplier = self.saturated.swap_remove(index).multiplier;
        add_scaled(simd, &mut self.offset, multiplier, &dual_hessian.columns.values[column..]);
        multiplier
    }

    #[inline(always)]
    pub(super) fn set_monitored_bounds(&mut self, row: usize, lower: f64, upper: f64) {
        (self.lower[row], self.upper[row]) = (lower, upper);
    }

    #[inline(always)]
    pub(super) fn has_capacity(&self) -> bool {
        self.set.len() < self.set.constraints.capacity()
    }
}
