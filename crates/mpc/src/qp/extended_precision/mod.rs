//! The dual active-set method (Goldfarb and Idnani, 1983) in double-double arithmetic.
//!
//! Weights 20 orders of magnitude apart cancel all 16 digits of a Riccati recursion in `f64`, and
//! leave 12 of these 32. This method is up to a few hundred times slower than the others, so it runs
//! only when they cannot verify their accuracy.

mod ldl;
mod riccati;
mod working_set_updates;

use ldl::Ldl;
use lqr_core::PreallocatedVec;
use qd::Quad;
use riccati::ExtendedRiccati;

use super::dual_active_set::MAX_WORKING_SET_SIZE;
use super::{ActiveConstraint, Context, Problem, SolveError, Trajectory};

/// The method is unavailable if its Riccati factors would have more entries than this.
const MAX_FACTOR_ENTRIES: usize = 1 << 20;
/// The maximum number of multiplications in one solve: about 0.15 s.
const MAX_WORK: usize = 100_000_000;
/// The permitted violation of a row relative to its scale.
const FEASIBILITY_TOLERANCE: f64 = 1e-10;
/// The rounding error of a sum, relative to the magnitudes of its terms.
const ROUNDING: f64 = 1e-28;

#[derive(Debug, Clone, Copy)]
struct WorkingRow {
    row: usize,
    bound: f64,
    multiplier_range: [f64; 2],
    /// `√Gᵢᵢ`.
    norm: f64,
}

#[derive(Debug, Clone)]
pub(super) struct ExtendedPrecisionSolver {
    riccati: ExtendedRiccati,
    working_set: PreallocatedVec<WorkingRow>,
    factor: Ldl,
    /// A solution of the working set's system.
    direction: PreallocatedVec<Quad>,
    /// One entry for each row. `column` is a column of `−G`, and `unit` is zero between uses.
    multipliers: PreallocatedVec<Quad>,
    rows: PreallocatedVec<Quad>,
    column: PreallocatedVec<Quad>,
    unit: PreallocatedVec<Quad>,
    /// The permitted relative violation of each row; infinite for a working row.
    tolerances: PreallocatedVec<f64>,
    /// The multiplications of a pair of sweeps, and those that the solve has left.
    sweep_work: usize,
    remaining_work: usize,
}

fn reset_to_zeros(values: &mut Vec<Quad>, len: usize) {
    values.clear();
    values.resize(len, Quad::ZERO);
}

impl ExtendedPrecisionSolver {
    /// Reserves memory, and touches none of it until the first solve.
    pub fn new(problem: &Problem) -> Self {
        let (stage_count, p) = (problem.max_horizon + 1, problem.dims.variable_count());
        let fits = stage_count * p * p <= MAX_FACTOR_ENTRIES;
        let (stage_count, row_count) =
            if fits { (stage_count, problem.row_count()) } else { (0, 0) };
        let capacity = row_count.min(MAX_WORKING_SET_SIZE);
        let [multipliers, rows, column, unit] = [0; 4].map(|_| PreallocatedVec::new(row_count));
        Self {
            riccati: ExtendedRiccati::new(stage_count, p),
            working_set: PreallocatedVec::new(capacity),
            factor: Ldl::new(capacity),
            direction: PreallocatedVec::new(capacity),
            tolerances: PreallocatedVec::new(row_count),
            sweep_work: 0,
            remaining_work: 0,
            multipliers,
            rows,
            column,
            unit,
        }
    }

    #[inline]
    pub fn is_available(&self) -> bool {
        self.working_set.capacity() > 0
    }

    pub fn invalidate(&mut self) {
        self.riccati.invalidate();
    }

    /// Solves from the guess in `active`, which receives the final active set or, with `Infeasible`,
    /// a candidate certificate. `rows` receives the solution's rows.
    #[cold]
    pub fn solve(
        &mut self,
        context: &mut Context,
        active: &mut PreallocatedVec<ActiveConstraint>,
        rows: &mut [f64],
    ) -> Result<(), SolveError> {
        let (problem, count) = (context.problem, context.problem.row_count());
        if !self.is_available() {
            return Err(SolveError::NoProgress);
        }
        self.sweep_work = 2
            * problem.dims.variable_count()
            * (problem.horizon * problem.dims.variable_count() + count);
        let max_iteration_work = self.sweep_work + self.working_set.capacity().pow(2);
        self.remaining_work = MAX_WORK.min((20 * count + 100).saturating_mul(max_iteration_work));
        self.riccati.factor(problem, context.factor.min_pivot());
        for values in [&mut self.multipliers, &mut self.rows, &mut self.column, &mut self.unit] {
            reset_to_zeros(values, count);
        }
        self.tolerances.clear();
        self.tolerances.resize(count, FEASIBILITY_TOLERANCE);
        self.working_set.clear();
        self.factor.clear();
        let result = self.load_guess(context, active).and_then(|()| self.iterate(context));
        active.clear();
        let multipliers = self.multipliers.iter().enumerate().filter(|pair| pair.1.0 != 0.0);
        active
            .extend(multipliers.map(|(row, value)| ActiveConstraint { row, multiplier: value.0 }));
        rows.iter_mut().zip(self.rows.iter()).for_each(|(row, value)| *row = value.0);
        result
    }

    /// Writes the points of the last solution.
    pub fn write_points(&self, problem: &Problem, trajectory: &mut Trajectory) {
        for (stage, point) in self.riccati.points.chunks(problem.dims.variable_count()).enumerate()
        {
            trajectory.points.col_mut(stage).iter_mut().zip(point).for_each(|(out, z)| *out = z.0);
        }
    }

    fn load_guess(
        &mut self,
        context: &Context,
        guess: &[ActiveConstraint],
    ) -> Result<(), SolveError> {
        for &ActiveConstraint { row, multiplier } in
            guess.iter().filter(|active| active.multiplier.is_finite())
        {
            if multiplier.abs() >= context.problem.penalty[row] {
                self.multipliers[row] = context.problem.penalty[row].copysign(multiplier).into();
            } else {
                self.compute_column(context, row)?;
                // A nearly dependent row is left to the ratio test.
                if let Some(pivot) = self.project(context.problem, row, 1e6 * ROUNDING) {
                    self.activate(context.problem, row, multiplier, pivot)?;
                }
            }
        }
        Ok(())
    }

    fn iterate(&mut self, context: &mut Context) -> Result<(), SolveError> {
        // The first pass finds the multipliers, and later passes are iterative refinement.
        for _ in 0..3 {
            self.solve_multipliers(context)?;
            while let Some((row, sign, violation)) = self.find_most_violated(context)? {
                self.add_constraint(context, row, sign, violation)?;
            }
            let norm = self.get_weighted_norm(|_, working| self.multipliers[working.row]);
            let is_converged = |working: &WorkingRow| {
                let residual = self.get_residual(context.problem, working).0.abs();
                // A row that is zero at a zero bound has no scale.
                residual
                    <= FEASIBILITY_TOLERANCE * self.get_scale(context, working.row, working.bound)
                    || working.bound == 0.0 && residual <= ROUNDING * working.norm * norm
            };
            if self.working_set.iter().all(is_converged)
                && self.rows.iter().all(|y| y.0.is_finite())
            {
                return Ok(());
            }
        }
        Err(SolveError::NoProgress)
    }

    /// Puts the working rows on their bounds, and drops rows until all multipliers are in range.
    fn solve_multipliers(&mut self, context: &Context) -> Result<(), SolveError> {
        while !self.working_set.is_empty() {
            self.evaluate(context)?;
            self.direction.clear();
            for index in 0..self.working_set.len() {
                let residual = self.get_residual(context.problem, &self.working_set[index]);
                self.direction.push(residual);
            }
            self.factor.solve(&mut self.direction);
            self.advance(Quad::ONE);
            let mut worst = (0.0, None);
            for (index, working) in self.working_set.iter().enumerate() {
                let (value, [min, max]) =
                    (self.multipliers[working.row].0, working.multiplier_range);
                let distance = (min - value).max(value - max) * working.norm;
                if distance > worst.0 {
                    worst = (distance, Some((index, value.clamp(min, max))));
                }
            }
            let Some((index, end)) = worst.1 else { break };
            self.deactivate(index, end);
        }
        Ok(())
    }

    /// The row with the largest relative violation, the sign in which its multiplier must move, and
    /// the violation. A saturated row is violated if it is inside its bound.
    fn find_most_violated(
        &mut self,
        context: &Context,
    ) -> Result<Option<(usize, f64, f64)>, SolveError> {
        self.evaluate(context)?;
        let (problem, mut worst) = (context.problem, None::<(usize, f64, f64)>);
        for row in problem.rows() {
            let (value, multiplier) = (self.rows[row].0, self.multipliers[row].0);
            let side = if multiplier == 0.0 { value - problem.upper[row] } else { multiplier };
            let boundary =
                problem.get_active_bound(row, side).0 + problem.inverse_curvature[row] * multiplier;
            let sign = if multiplier != 0.0 {
                -multiplier.signum()
            } else if side > 0.0 {
                1.0
            } else {
                -1.0
            };
            if sign * (value - boundary) > 0.0 {
                let violation = sign * (value - boundary) / self.get_scale(context, row, boundary);
                if violation > self.tolerances[row].max(worst.map_or(0.0, |worst| worst.2)) {
                    worst = Some((row, sign, violation));
                }
            }
        }
        Ok(worst)
    }

    /// `λ += step · direction`.
    fn advance(&mut self, step: Quad) {
        for (working, &entry) in self.working_set.iter().zip(self.direction.iter()) {
            self.multipliers[working.row] += step * entry;
        }
    }

    fn evaluate(&mut self, context: &Context) -> Result<(), SolveError> {
        self.riccati.solve(context, &self.multipliers, false, &mut self.rows);
        self.count_sweep()
    }

    fn compute_column(&mut self, context: &Context, row: usize) -> Result<(), SolveError> {
        self.unit[row] = Quad::ONE;
        self.riccati.solve(context, &self.unit, true, &mut self.column);
        self.unit[row] = Quad::ZERO;
        self.count_sweep()
    }

    /// Charges a pair of sweeps, and the solve with the working set's factor that follows it.
    fn count_sweep(&mut self) -> Result<(), SolveError> {
        let work = self.sweep_work + self.working_set.len().pow(2);
        self.remaining_work =
            self.remaining_work.checked_sub(work).ok_or(SolveError::NoProgress)?;
        Ok(())
    }

    fn get_residual(&self, problem: &Problem, &WorkingRow { row, bound, .. }: &WorkingRow) -> Quad {
        self.rows[row]
            - Quad::from(bound)
            - self.multipliers[row] * Quad::from(problem.inverse_curvature[row])
    }

    /// `Σ norm · |value(index, row)|` over the working set.
    fn get_weighted_norm(&self, value: impl Fn(usize, &WorkingRow) -> Quad) -> f64 {
        let rows = self.working_set.iter().enumerate();
        rows.map(|(index, working)| working.norm * value(index, working).0.abs()).sum()
    }

    /// The magnitude of the terms of `row − bound`, at the last evaluation and at recent solves.
    fn get_scale(&self, context: &Context, row: usize, bound: f64) -> f64 {
        let (problem, p) = (context.problem, context.problem.dims.variable_count());
        let point = &self.riccati.points[problem.locate(row).0 * p..][..p];
        let terms = problem.coefficients(row).iter().zip(point).map(|(c, z)| (c * z.0).abs());
        terms.sum::<f64>() + problem.sum_row_magnitudes(row, context.magnitudes) + bound.abs()
    }
}
