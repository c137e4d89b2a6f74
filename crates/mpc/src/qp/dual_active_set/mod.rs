//! A dual active-set method (Goldfarb and Idnani, 1983) in the space of the multipliers.
//!
//! The method adds violated rows and drops any that block them, each at a cost quadratic in the
//! size of the working set. That set and its factor carry over between solves while the matrices are
//! unchanged. The method estimates its own rounding error, and returns `NoProgress` if that is too large.

mod accuracy_checks;
mod arg_max;
mod constraint_addition;
mod inverse_factor;
mod row_transitions;
mod warm_start;
mod working_set;

use arg_max::ArgMax;
use lqr_core::PreallocatedVec;
use lqr_core::simd::{Accumulator, Buffer, F64x8, Simd, WIDTH, add_scaled, combine, padded};
use working_set::WorkingSet;

use super::dual_hessian::DualHessian;
use super::{ActiveConstraint, Context, Problem, SolveError, estimate_streaming_work};

/// The maximum size of the working set. Beyond it the sweep-based methods are faster.
pub(super) const MAX_WORKING_SET_SIZE: usize = 600;
/// The rounding error of a sum, relative to the magnitudes of its terms.
const ROUNDING: f64 = 4.0 * f64::EPSILON;
/// The permitted violation of a row, relative to its scale.
const FEASIBILITY_TOLERANCE: f64 = 1e-11;
/// Above this many multiplications, evaluating the rows costs more than adding one.
const BLOCK_ADDITION_WORK: usize = 100;

#[derive(Debug, Clone)]
pub(super) struct DualActiveSet {
    set: WorkingSet,
    /// The rows whose multipliers are at their penalties.
    saturated: PreallocatedVec<ActiveConstraint>,
    /// The unconstrained rows minus the effect of those multipliers, and `Σ row_norm · |λ|` over
    /// them.
    offset: Buffer,
    saturated_norm: f64,
    /// The bounds against which each row is tested; infinite for a working row.
    lower: Buffer,
    upper: Buffer,
    /// The sign of each row's multiplier in the guess; zero outside `load_guess`.
    guessed_signs: Vec<i8>,
    /// The rows of the guess that the factor lacks, each with its cached column and its sign.
    pending: PreallocatedVec<((usize, usize), f64)>,
    pub rows: Buffer,
    /// The multiplications left before another method would be faster.
    remaining_work: f64,
    /// The rows that the last solve added or removed, after loading its guess.
    pub update_count: usize,
    /// The row along whose multiplier the dual problem was found unbounded, with the direction.
    unbounded_row: ActiveConstraint,
}

impl DualActiveSet {
    pub fn new(problem: &Problem) -> Self {
        let [offset, lower, upper, rows] = [0; 4].map(|_| problem.row_buffer());
        Self {
            set: WorkingSet::new(problem.row_count().min(MAX_WORKING_SET_SIZE)),
            saturated: PreallocatedVec::new(rows.len()),
            saturated_norm: 0.0,
            guessed_signs: vec![0; rows.len()],
            pending: PreallocatedVec::new(rows.len()),
            remaining_work: 0.0,
            update_count: 0,
            unbounded_row: ActiveConstraint { row: 0, multiplier: 0.0 },
            offset,
            lower,
            upper,
            rows,
        }
    }

    /// The number of rows in the factor.
    pub fn working_set_size(&self) -> usize {
        self.set.len()
    }

    /// Makes `guess` the working set, and updates the factor.
    #[inline(never)]
    pub fn load_working_set(
        &mut self,
        context: &Context,
        dual_hessian: &mut DualHessian,
        guess: &[ActiveConstraint],
    ) -> Result<(), SolveError> {
        lqr_core::with_simd!(|simd| self.load_guess(simd, context, dual_hessian, guess))
    }

    /// Discards the factor, after the dual Hessian has changed.
    pub fn clear(&mut self) {
        self.set.clear();
    }

    /// Solves from the guess in `active`, which receives the final active set. After `Infeasible` it
    /// receives a candidate certificate.
    pub fn solve(
        &mut self,
        context: &mut Context,
        dual_hessian: &mut DualHessian,
        active: &mut PreallocatedVec<ActiveConstraint>,
        remaining_work: f64,
    ) -> Result<(), SolveError> {
        (self.remaining_work, self.update_count) = (remaining_work, 0);
        self.load_working_set(context, dual_hessian, active)?;
        let result = lqr_core::with_simd!(|simd| self.iterate(simd, context, dual_hessian));
        active.clear();
        if result == Err(SolveError::Infeasible) {
            let rates = self.set.constraints.iter().zip(&*self.set.solution);
            active.extend(rates.map(|(constraint, rate)| ActiveConstraint {
                row: constraint.row,
                multiplier: -self.unbounded_row.multiplier * rate,
            }));
            active.push(self.unbounded_row);
            return result;
        }
        active.extend(self.set.active_set());
        active.extend_from_slice(&self.saturated);
        result
    }

    #[inline(always)]
    fn iterate<S: Simd>(
        &mut self,
        simd: S,
        context: &mut Context,
        dual_hessian: &mut DualHessian,
    ) -> Result<(), SolveError> {
        let problem = context.problem;
        let mut is_interrupted = false;
        // The first pass finds the multipliers, and later passes are iterative refinement.
        'passes: for pass in 0..4 {
            self.solve_multipliers(simd, context, dual_hessian, pass == 0 || is_interrupted)?;
            loop {
                let mut worst = self.evaluate(simd, context, dual_hessian);
                let Some(mut candidate) = worst.take(simd) else { break };
                if is_interrupted {
                    return Err(SolveError::MaxIterations);
                }
                // One evaluation serves the addition of the most violated row in each SIMD lane.
                let threshold = 0.1 * candidate.1;
                let mut is_current = true;
                loop {
                    let min_violation = if is_current { 0.0 } else { threshold };
                    match self.add_constraint(
                        simd,
                        context,
                        dual_hessian,
                        candidate.0,
                        min_violation,
                    ) {
                        // One more pass makes the multipliers and the rows consistent.
                        Err(SolveError::MaxIterations) => {
                            is_interrupted = true;
                            continue 'passes;
                        }
                        result => result?,
                    }
                    is_current = false;
                    let is_large = self.set.len() * problem.row_count() > BLOCK_ADDITION_WORK;
                    match if is_large { worst.take(simd) } else { None } {
                        Some(next) if next.1 > threshold => candidate = next,
                        _ => break,
                    }
                }
            }
            let weighted_norm =
                self.set.weighted_norm(simd, &self.set.multipliers) + self.saturated_norm;
            if self.has_converged(context, weighted_norm, pass == 0) {
                return self.check_accuracy(context, dual_hessian, weighted_norm);
            }
        }
        Err(SolveError::NoProgress)
    }

    /// Solves for the multipliers that put the working rows on their bounds, and drops rows until
    /// all multipliers are in range.
    #[inline(always)]
    fn solve_multipliers<S: Simd>(
        &mut self,
        simd: S,
        context: &mut Context,
        dual_hessian: &DualHessian,
        mut from_zero: bool,
    ) -> Result<(), SolveError> {
        'solve: loop {
            if from_zero {
                self.set.multipliers[..self.set.constraints.len()].fill(0.0);
            }
            let rows = if from_zero { &self.offset } else { &self.rows };
            self.set.solve(
                simd,
                #[inline(always)]
                |constraint, multiplier| {
                    rows[constraint.row]
                        - constraint.bound
                        - constraint.inverse_curvature * multiplier
                },
            );
            self.set.advance(simd, 1.0);
            let len = padded(self.set.len());
            self.set.solution[..len].copy_from_slice(&self.set.multipliers[..len]);
            while let Some(index) = self.set.find_most_infeasible(simd, 0.0) {
                self.charge_update()?;
                let end = self.set.multipliers[index]
                    .clamp(self.set.minimum[index], self.set.maximum[index]);
                self.deactivate(simd, context.problem, dual_hessian, index, end);
                self.set.multipliers[..len].copy_from_slice(&self.set.solution[..len]);
                if end != 0.0 {
                    from_zero = true;
                    continue 'solve;
                }
            }
            return Ok(());
        }
    }

    /// Computes the rows, and finds the largest normalized violation in each SIMD lane.
    #[inline(always)]
    fn evaluate<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        dual_hessian: &mut DualHessian,
    ) -> ArgMax<S> {
        let (problem, constraints) = (context.problem, &self.set.constraints[..]);
        let len = padded(problem.row_count());
        let (rows, multipliers) =
            (&mut self.rows[..len], &self.set.multipliers[..constraints.len()]);
        let (accumulator, work) =
            (Accumulator::Values(&self.offset), estimate_streaming_work(len * constraints.len()));
        if work <= problem.solve_work() {
            combine(
                simd,
                rows,
                accumulator,
                &dual_hessian.columns.values,
                constraints.len(),
                #[inline(always)]
                |j| (constraints[j].column, -multipliers[j]),
            );
        } else {
            let correction =
                dual_hessian.compute_correction(problem, context.factor, self.set.active_set());
            rows.copy_from_slice(&self.offset[..len]);
            add_scaled(simd, rows, 1.0, &correction.rows);
        }
        self.remaining_work -= work.min(problem.solve_work());
        let (lower, upper, scale) =
            (&self.lower[..len], &self.upper[..len], &dual_hessian.inverse_row_norm[..len]);
        let mut worst = ArgMax::above(simd, 0.0);
        for at in (0..len / WIDTH).map(|i| i * WIDTH) {
            let value = F64x8::load(simd, rows, at);
            let excess =
                (value - F64x8::load(simd, upper, at)).max(F64x8::load(simd, lower, at) - value);
            worst.update(excess * F64x8::load(simd, scale, at));
        }
        worst
    }

    /// Charges an update of the factor to the work limit, which also ends any cycle.
    #[inline(always)]
    fn charge_update(&mut self) -> Result<(), SolveError> {
        self.update_count += 1;
        self.remaining_work -= 2.0 * estimate_streaming_work(self.set.len() * self.set.len());
        self.charge_overhead()
    }

    #[inline(always)]
    fn charge_overhead(&mut self) -> Result<(), SolveError> {
        self.remaining_work -= 1000.0;
        if self.remaining_work > 0.0 { Ok(()) } else { Err(SolveError::NoProgress) }
    }
}
