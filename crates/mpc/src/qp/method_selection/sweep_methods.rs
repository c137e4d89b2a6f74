//! Runs the methods that are linear in the horizon, with the crossover from the interior-point method
//! to an exact active set.

use super::{Method, MethodSelector};
use crate::qp::{Context, Problem, SolveError};

const MAX_INTERIOR_ITERATIONS: usize = 150;
/// The interior-point multipliers are tried as a certificate once any feasible correction must be
/// the first ratio times the largest violation. At the second, the method has no digits left.
const INFEASIBILITY_RATIOS: [f64; 2] = [1e2, 1e10];
/// The iterations of the primal-dual active-set method from the warm start, and from the
/// interior-point method's active set.
pub(super) const WARM_START_ROUNDS: usize = 8;
const CROSSOVER_ROUNDS: usize = 5;
/// The relative gap at which the interior-point method's active set is first tried.
const FIRST_CROSSOVER_GAP: f64 = 1e-5;

impl MethodSelector {
    /// Tries the primal-dual active-set method from the guess, and then the interior-point method.
    pub(super) fn solve_by_sweeps(&mut self, context: &mut Context) -> Result<Method, SolveError> {
        let mut has_converged = false;
        if !self.active.is_empty() {
            has_converged = self.try_active_set(context, WARM_START_ROUNDS)?;
            let history = &mut self.history;
            history.failure_rate += 0.1 * (f64::from(!has_converged) - history.failure_rate);
            // The dual method gets another trial once its last one is long past.
            history.update_count *= 0.995;
        }
        let method =
            if has_converged { Method::PrimalDual } else { self.run_interior_point(context)? };
        Ok(self.write_rows(context, method))
    }

    /// Makes the correction of a sweep-based `method` the result, and returns `method`.
    pub(super) fn write_rows(&mut self, context: &Context, method: Method) -> Method {
        let correction = match method {
            Method::PrimalDual => &self.primal_dual.correction,
            _ => &self.interior.correction,
        };
        let parts =
            context.unconstrained[..context.problem.row_count()].iter().zip(&*correction.rows);
        self.dual.rows.iter_mut().zip(parts).for_each(|(row, (base, change))| *row = base + change);
        method
    }

    /// Whether the primal-dual active-set method converges from `active` in `max_rounds`.
    pub(super) fn try_active_set(
        &mut self,
        context: &mut Context,
        max_rounds: usize,
    ) -> Result<bool, SolveError> {
        let workspace = (&self.dual_hessian, &mut self.system);
        match self.primal_dual.solve(context, workspace, &mut self.active, max_rounds) {
            Err(SolveError::NoProgress) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Runs the interior-point method, and tries its active set whenever the gap has fallen far.
    fn run_interior_point(&mut self, context: &mut Context) -> Result<Method, SolveError> {
        let problem = context.problem;
        self.interior.start(context, &self.dual_hessian);
        let (unit, mut crossover_gap) = (self.interior.scale.powi(2), FIRST_CROSSOVER_GAP);
        for iteration in 0..MAX_INTERIOR_ITERATIONS {
            if let Err(error) = context.count_iteration() {
                if iteration > 0 {
                    self.interior.write_active_set(problem, &mut self.active);
                }
                return Err(error);
            }
            let length = self.interior.advance(context, &self.dual_hessian, &mut self.system);
            let (gap, residual) = (self.interior.gap / unit, self.interior.residual);
            if !gap.is_finite() {
                break;
            } else if gap.max(residual) < crossover_gap {
                self.interior.write_active_set(problem, &mut self.active);
                if self.try_active_set(context, CROSSOVER_ROUNDS)? {
                    return Ok(Method::PrimalDual);
                } else if gap.max(residual) < 1e-16 {
                    break;
                }
                crossover_gap = 1e-2 * gap.max(residual);
            } else if iteration > 4 && length < 0.5 && can_be_infeasible(problem) {
                self.interior.write_hard_multipliers(problem, &mut self.active);
                let ratio = self.system.bound_feasible_correction(context, &self.active)
                    / self.interior.scale;
                if ratio > INFEASIBILITY_RATIOS[0] && self.is_active_set_certificate(context) {
                    return Err(SolveError::Infeasible);
                } else if ratio > INFEASIBILITY_RATIOS[1] {
                    break;
                }
            }
        }
        let is_optimal = self.interior.is_optimal(context, &self.dual_hessian, &mut self.system);
        self.interior.write_hard_multipliers(problem, &mut self.active);
        if !is_optimal && self.is_active_set_certificate(context) {
            return Err(SolveError::Infeasible);
        }
        self.interior.write_active_set(problem, &mut self.active);
        if is_optimal { Ok(Method::InteriorPoint) } else { Err(SolveError::NoProgress) }
    }
}

/// Whether there is a hard constraint other than input bounds, which alone are always feasible.
fn can_be_infeasible(problem: &Problem) -> bool {
    let is_hard = |row: usize| problem.penalty[row].is_infinite() && problem.is_bounded(row);
    problem.rows().any(|row| is_hard(row) && !problem.is_input(row))
}
