//! The default penalty of soft constraints.
//!
//! A *relaxable* row is hard whenever the problem is feasible that way, so its penalty is exact by
//! construction. Otherwise it gets a finite penalty, computed from the violations and the row norms:
//! that depends neither on units nor on bounds that are inactive.

use super::dual_hessian::DualHessian;
use super::{ActiveConstraint, Problem};

/// The penalty of a relaxed row, relative to the largest multiplier that any one violated row would
/// need alone. Both are measured in row norms. A larger ratio loses digits to cancellation.
pub(super) const PENALTY_RATIO: f64 = 1e4;

/// Gives the relaxable rows finite penalties. `unconstrained` holds the unconstrained rows.
pub(super) fn relax(problem: &mut Problem, unconstrained: &[f64], dual_hessian: &DualHessian) {
    let scale = PENALTY_RATIO * dual_hessian.get_max_violation(problem, unconstrained);
    for &row in &problem.relaxable_rows {
        problem.penalty[row] = scale * dual_hessian.inverse_row_norm[row];
    }
}

#[inline]
pub(super) fn make_hard(problem: &mut Problem) {
    if problem.is_relaxed() {
        problem.relaxable_rows.iter().for_each(|&row| problem.penalty[row] = f64::INFINITY);
    }
}

/// Whether the multiplier of a relaxable row is at its penalty.
pub(super) fn is_violated(problem: &Problem, active_set: &[ActiveConstraint]) -> bool {
    active_set.iter().any(|&ActiveConstraint { row, multiplier }| {
        multiplier.abs() >= problem.penalty[row]
            && problem.relaxable_rows.binary_search(&row).is_ok()
    })
}
