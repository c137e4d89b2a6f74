//! A primal-dual active-set method (Hintermüller, Ito and Kunisch, 2002) for long horizons.
//!
//! An iteration enforces the guessed active set by an augmented Lagrangian, solves by one Riccati
//! sweep, and updates every row whose guess was wrong. From a good guess it converges to the exact
//! solution in a few iterations. It can cycle from a bad one, so the caller limits the iterations.

use lqr_core::PreallocatedVec;
use lqr_core::simd::{Buffer, F64x8, WIDTH, padded};

use super::dual_hessian::DualHessian;
use super::penalized_kkt::PenalizedKktSystem;
use super::riccati_sweep::Trajectory;
use super::{ActiveConstraint, Context, Problem, SolveError};

/// The relative tolerance on the residual of an active row and the violation of an inactive one.
const FEASIBILITY_TOLERANCE: f64 = 1e-10;
/// Iterative refinement stops at a step of this size relative to the row scale.
const STEP_TOLERANCE: f64 = 1e-7;
/// The initial penalty weight of an active row, times its squared norm.
const INITIAL_PENALTY_FACTOR: f64 = 1e9;

/// A row that is active at a bound, or saturated: its multiplier equals its penalty.
#[derive(Debug, Clone, Copy)]
struct WorkingRow {
    row: usize,
    side: f64,
    multiplier: f64,
    saturated: bool,
}

#[derive(Debug, Clone)]
pub(super) struct PrimalDualActiveSet {
    working_rows: PreallocatedVec<WorkingRow>,
    /// The permitted violation of each row; infinite for a working row.
    permitted_violation: Buffer,
    tolerance: Buffer,
    /// The penalty weight of an active row, times its squared norm.
    penalty_factor: f64,
    pub correction: Trajectory,
    step: Trajectory,
}

impl PrimalDualActiveSet {
    pub fn new(problem: &Problem) -> Self {
        Self {
            working_rows: PreallocatedVec::new(problem.lower.len()),
            permitted_violation: problem.row_buffer(),
            tolerance: problem.row_buffer(),
            penalty_factor: 0.0,
            correction: Trajectory::new(problem),
            step: Trajectory::new(problem),
        }
    }

    /// Runs at most `max_rounds` iterations from the guess in `active`, which receives the
    /// solution's active set or else the last guess.
    pub fn solve(
        &mut self,
        context: &mut Context,
        (dual_hessian, system): (&DualHessian, &mut PenalizedKktSystem),
        active: &mut PreallocatedVec<ActiveConstraint>,
        max_rounds: usize,
    ) -> Result<(), SolveError> {
        let (problem, len) = (context.problem, padded(context.problem.row_count()));
        context.compute_row_scales(FEASIBILITY_TOLERANCE, &mut self.tolerance);
        self.permitted_violation[..len].copy_from_slice(&self.tolerance[..len]);
        self.penalty_factor = INITIAL_PENALTY_FACTOR;
        self.working_rows.clear();
        for &ActiveConstraint { row, multiplier } in active.iter() {
            let (side, saturated) =
                (1f64.copysign(multiplier), multiplier.abs() >= problem.penalty[row]);
            let multiplier = if saturated { side * problem.penalty[row] } else { multiplier };
            self.working_rows.push(WorkingRow { row, side, multiplier, saturated });
            self.permitted_violation[row] = f64::INFINITY;
        }
        let result = self.iterate(context, dual_hessian, system, max_rounds);
        active.clear();
        active.extend(self.working_rows.iter().map(|working| ActiveConstraint {
            row: working.row,
            multiplier: if working.multiplier == 0.0 {
                working.side * f64::MIN_POSITIVE
            } else {
                working.multiplier
            },
        }));
        result
    }

    fn iterate(
        &mut self,
        context: &mut Context,
        dual_hessian: &DualHessian,
        system: &mut PenalizedKktSystem,
        max_rounds: usize,
    ) -> Result<(), SolveError> {
        // The method stops when the changes grow, or at once if they are about half of the guess.
        let mut previous_count = self.working_rows.len() / 3;
        for _ in 0..max_rounds {
            context.count_iteration()?;
            self.solve_kkt(context, dual_hessian, system, false);
            // An overflow anywhere in the recursion reaches the terminal state, and NaN violates no bound.
            let terminal_point = self.correction.points.col(context.problem.horizon);
            if !lqr_core::vector::is_finite(&terminal_point[..context.problem.dims.states]) {
                self.working_rows.clear();
                break;
            }
            let changes = self.update_working_rows(context, dual_hessian);
            if changes == 0 && self.refine(context, dual_hessian, system)? {
                return Ok(());
            } else if changes > previous_count + previous_count / 2 + 3 {
                break;
            }
            previous_count = changes;
        }
        Err(SolveError::NoProgress)
    }

    /// Removes the rounding and the regularization error by iterative refinement. Returns whether
    /// the active set is still optimal.
    fn refine(
        &mut self,
        context: &Context,
        dual_hessian: &DualHessian,
        system: &mut PenalizedKktSystem,
    ) -> Result<bool, SolveError> {
        self.widen_zero_tolerances(context, dual_hessian);
        let mut last = f64::INFINITY;
        for _ in 0..12 {
            let residual = self.solve_kkt(context, dual_hessian, system, true);
            let first = context.problem.first_row(0);
            let inputs = first..first + context.problem.dims.inputs;
            let displacement = inputs.map(|row| {
                let value = context.unconstrained[row] + self.correction.rows[row];
                let allowed =
                    self.tolerance[row].max(STEP_TOLERANCE * context.get_row_scale(row, value));
                self.step.rows[row].abs() / allowed
            });
            let error = displacement.fold(residual, f64::max);
            if self.update_working_rows(context, dual_hessian) > 0 {
                return Ok(false);
            } else if error <= 1.0 {
                return Ok(true);
            } else if error > 0.03 * last {
                if self.penalty_factor >= 1e14 {
                    break;
                }
                self.penalty_factor *= 100.0;
            }
            last = error;
        }
        Err(SolveError::NoProgress)
    }

    /// A row that is active at a zero bound and has always been zero has no scale. Its tolerance
    /// becomes the rounding error of the largest correction. The multipliers cannot serve as a
    /// scale, because they diverge if the problem is infeasible.
    fn widen_zero_tolerances(&mut self, context: &Context, dual_hessian: &DualHessian) {
        let scaled_distance = |&WorkingRow { row, side, .. }: &WorkingRow| {
            (context.unconstrained[row] - context.problem.get_active_bound(row, side).0).abs()
                / dual_hessian.row_norm[row]
        };
        let largest = self.working_rows.iter().map(scaled_distance).fold(0.0, f64::max);
        for &WorkingRow { row, .. } in self.working_rows.iter() {
            let rounding = 1e2 * f64::EPSILON * dual_hessian.row_norm[row] * largest;
            if self.tolerance[row] < FEASIBILITY_TOLERANCE * rounding {
                self.tolerance[row] = rounding;
            }
        }
    }

    /// One step of the method of multipliers, from the last correction or from zero. Returns the
    /// largest residual of an active row, divided by its tolerance.
    fn solve_kkt(
        &mut self,
        context: &Context,
        dual_hessian: &DualHessian,
        system: &mut PenalizedKktSystem,
        from_last: bool,
    ) -> f64 {
        let (problem, len) = (context.problem, context.problem.row_count());
        system.weights[..len].fill(0.0);
        system.multiplier_terms[..len].fill(0.0);
        let (mut first, mut last) = (usize::MAX, 0);
        for &WorkingRow { row, side, multiplier, saturated } in self.working_rows.iter() {
            (first, last) = (first.min(row), last.max(row));
            system.multiplier_terms[row] = multiplier;
            if !saturated {
                let regularization =
                    dual_hessian.row_norm[row] * dual_hessian.row_norm[row] / self.penalty_factor;
                let weight = 1.0 / (problem.inverse_curvature[row] + regularization);
                let mut residual =
                    context.unconstrained[row] - problem.get_active_bound(row, side).0;
                residual += if from_last { self.correction.rows[row] } else { 0.0 };
                (system.weights[row], system.multiplier_terms[row]) =
                    (weight, weight * (residual + regularization * multiplier));
            }
        }
        let count = problem.count_stages(first, last);
        system.factor(context, count);
        system.solve(context, from_last.then_some(&self.correction), &mut self.step);
        let mut worst: f64 = 0.0;
        for working in self.working_rows.iter_mut().filter(|working| !working.saturated) {
            let row = working.row;
            let multiplier =
                system.multiplier_terms[row] + system.weights[row] * self.step.rows[row];
            if from_last {
                let residual = (multiplier - working.multiplier)
                    * dual_hessian.row_norm[row].powi(2)
                    / self.penalty_factor;
                worst = worst.max(residual.abs() / self.tolerance[row]);
            }
            working.multiplier = multiplier;
        }
        if from_last {
            self.correction.add_scaled(problem, 1.0, &self.step);
        } else {
            std::mem::swap(&mut self.correction, &mut self.step);
        }
        worst
    }

    /// Adds the violated rows, and drops or saturates those whose multipliers are out of range.
    /// Returns the number of changes.
    fn update_working_rows(&mut self, context: &Context, dual_hessian: &DualHessian) -> usize {
        let (problem, correction) = (context.problem, &self.correction.rows);
        let (previous_count, mut changes) = (self.working_rows.len(), 0);
        lqr_core::with_simd!(|simd| {
            for at in (0..padded(problem.row_count())).step_by(WIDTH) {
                let value = F64x8::load(simd, context.unconstrained, at)
                    + F64x8::load(simd, correction, at);
                let above = value - F64x8::load(simd, &problem.upper, at);
                let excess = above.max(F64x8::load(simd, &problem.lower, at) - value);
                let (one, zero) = (F64x8::splat(simd, 1.0), F64x8::splat(simd, 0.0));
                let is_violated = excess.select_greater(
                    F64x8::load(simd, &self.permitted_violation, at),
                    one,
                    zero,
                );
                if is_violated.sum() > 0.0 {
                    for (lane, _) in
                        is_violated.to_array().iter().enumerate().filter(|(_, is)| **is > 0.0)
                    {
                        let (row, side) = (at + lane, 1f64.copysign(above.to_array()[lane]));
                        self.working_rows.push(WorkingRow {
                            row,
                            side,
                            multiplier: 0.0,
                            saturated: false,
                        });
                        self.permitted_violation[row] = f64::INFINITY;
                    }
                }
            }
        });
        changes += self.working_rows.len() - previous_count;
        for index in (0..previous_count).rev() {
            let working = &mut self.working_rows[index];
            let row = working.row;
            let (bound, [minimum, maximum]) = problem.get_active_bound(row, working.side);
            if working.saturated {
                let boundary = bound + problem.inverse_curvature[row] * working.multiplier;
                let distance_inside =
                    working.side * (boundary - context.unconstrained[row] - correction[row]);
                working.saturated = distance_inside <= self.tolerance[row];
                changes += usize::from(!working.saturated);
                continue;
            }
            let end = working.multiplier.max(minimum).min(maximum);
            if (working.multiplier - end).abs() * dual_hessian.row_norm[row].powi(2)
                > self.tolerance[row]
            {
                changes += 1;
                if end == 0.0 {
                    self.permitted_violation[row] = self.tolerance[row];
                    self.working_rows.swap_remove(index);
                    continue;
                }
                (working.side, working.saturated) = (end.signum(), true);
            }
            working.multiplier = end;
        }
        changes
    }
}
