//! What an interior-point iterate says about the solution: its active set, multipliers and optimality.

use lqr_core::PreallocatedVec;
use lqr_core::simd::WIDTH;

use super::complementarity::ComplementaryPair;
use super::{InteriorPoint, SIGNS};
use crate::qp::dual_hessian::DualHessian;
use crate::qp::penalized_kkt::PenalizedKktSystem;
use crate::qp::{ActiveConstraint, Context, Problem};

/// The tolerance of [`InteriorPoint::is_optimal`], relative to each row's scale.
const OPTIMALITY_TOLERANCE: f64 = 1e-7;

impl InteriorPoint {
    /// Writes the predicted active and saturated rows, with their multipliers.
    pub fn write_active_set(
        &self,
        problem: &Problem,
        active: &mut PreallocatedVec<ActiveConstraint>,
    ) {
        active.clear();
        for row in 0..problem.row_count() {
            let (index, lane) = (row / WIDTH, row % WIDTH);
            let [lower, upper] = self.get_multipliers(row);
            let side_index = usize::from(upper > lower);
            let (slack_pair, excess_pair) =
                (&self.bounds[index][side_index].slack_pair, &self.excess_pair[index][side_index]);
            if self.is_soft && excess_pair.present[lane] > 0.0 && !excess_pair.primal_vanishes(lane)
            {
                active.push(ActiveConstraint {
                    row,
                    multiplier: SIGNS[side_index] * problem.penalty[row],
                });
            } else if slack_pair.present[lane] > 0.0 && slack_pair.primal_vanishes(lane) {
                active.push(ActiveConstraint { row, multiplier: upper - lower });
            }
        }
    }

    /// Writes the multiplier of every hard row.
    pub fn write_hard_multipliers(
        &self,
        problem: &Problem,
        multipliers: &mut PreallocatedVec<ActiveConstraint>,
    ) {
        multipliers.clear();
        for row in problem.rows().filter(|&row| problem.penalty[row].is_infinite()) {
            let [lower, upper] = self.get_multipliers(row);
            if upper != lower {
                multipliers.push(ActiveConstraint { row, multiplier: upper - lower });
            }
        }
    }

    /// The multipliers of the lower and the upper bound of `row`.
    fn get_multipliers(&self, row: usize) -> [f64; 2] {
        let (sides, lane) = (self.bounds[row / WIDTH].each_ref(), row % WIDTH);
        sides.map(|side| side.slack_pair.present[lane] * side.slack_pair.dual[lane])
    }

    /// Whether every row is feasible and complementary relative to its own scale. The mean product
    /// says nothing about a row whose weights are small.
    pub fn is_optimal(
        &self,
        context: &Context,
        dual_hessian: &DualHessian,
        system: &mut PenalizedKktSystem,
    ) -> bool {
        let (problem, tolerances) = (context.problem, &mut system.multiplier_terms);
        context.compute_row_scales(OPTIMALITY_TOLERANCE, tolerances);
        let is_row_optimal = |row: usize| {
            let (index, lane, variance) =
                (row / WIDTH, row % WIDTH, dual_hessian.row_norm[row].powi(2));
            let is_complementary = |pair: &ComplementaryPair| {
                pair.present[lane] * pair.primal[lane].min(pair.dual[lane] * variance)
                    <= tolerances[row]
            };
            let value = context.unconstrained[row] + self.correction.rows[row];
            let violation = (value - problem.upper[row]).max(problem.lower[row] - value);
            (violation <= tolerances[row] || problem.penalty[row].is_finite())
                && self.bounds[index].iter().all(|side| is_complementary(&side.slack_pair))
                && (!self.is_soft || self.excess_pair[index].iter().all(is_complementary))
        };
        self.residual < OPTIMALITY_TOLERANCE && problem.rows().all(is_row_optimal)
    }
}
