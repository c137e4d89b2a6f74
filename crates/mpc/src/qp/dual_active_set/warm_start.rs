//! The warm start of the dual method.

use lqr_core::simd::{F64x8, Simd, WIDTH, padded};

use super::{DualActiveSet, ROUNDING};
use crate::qp::dual_hessian::DualHessian;
use crate::qp::{ActiveConstraint, Context, Problem, SolveError};

/// A row whose pivot is below this multiple of its rounding error is left to the ratio test.
const MIN_PIVOT_RATIO: f64 = 1e3;
/// From this many rows, a block is faster than one row at a time.
const MIN_BLOCK_SIZE: usize = 4;

impl DualActiveSet {
    /// Turns the working set into that of `guess`, by an update or a new factor.
    #[inline(always)]
    pub(super) fn load_guess<S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        dual_hessian: &mut DualHessian,
        guess: &[ActiveConstraint],
    ) -> Result<(), SolveError> {
        let (problem, len) = (context.problem, padded(context.problem.row_count()));
        let (offset, lower, upper) =
            (&mut self.offset[..len], &mut self.lower[..len], &mut self.upper[..len]);
        let sources = [&context.unconstrained[..len], &problem.lower[..len], &problem.upper[..len]];
        for at in (0..len / WIDTH).map(|i| i * WIDTH) {
            F64x8::load(simd, sources[0], at).store(offset, at);
            F64x8::load(simd, sources[1], at).store(lower, at);
            F64x8::load(simd, sources[2], at).store(upper, at);
        }
        self.saturated.clear();
        self.saturated_norm = 0.0;
        if guess.iter().any(|active| dual_hessian.find(active.row).is_none()) {
            guess.iter().for_each(|active| self.guessed_signs[active.row] = 1);
            let rows = (0..problem.row_count()).filter(|&row| self.guessed_signs[row] != 0);
            dual_hessian.compute_columns(problem, context.factor, rows);
            self.guessed_signs.fill(0);
            guess
                .iter()
                .try_for_each(|active| dual_hessian.find(active.row).map(drop))
                .ok_or(SolveError::NoProgress)?;
        }
        for active in guess {
            if active.multiplier.abs() < problem.penalty[active.row] {
                self.guessed_signs[active.row] = if active.multiplier > 0.0 { 1 } else { -1 };
            } else {
                self.saturate(simd, problem, dual_hessian, active.row, active.multiplier);
            }
        }
        let kept = self
            .set
            .constraints
            .iter()
            .filter(|constraint| self.guessed_signs[constraint.row] != 0)
            .count();
        // A removal and its replacement cost about twelve of the additions that rebuild the factor.
        if 12 * (self.set.len() - kept) > kept {
            self.set.clear();
        }
        for index in (0..self.set.len()).rev() {
            let row = self.set.constraints[index].row;
            let side = std::mem::take(&mut self.guessed_signs[row]);
            if side == 0 {
                self.set.remove(simd, index);
            } else {
                let (bound, range) = problem.get_active_bound(row, f64::from(side));
                self.set.constraints[index].bound = bound;
                [self.set.minimum[index], self.set.maximum[index]] = range;
                self.set_monitored_bounds(row, f64::NEG_INFINITY, f64::INFINITY);
            }
        }
        self.add_guessed_rows(simd, problem, dual_hessian, guess);
        Ok(())
    }

    /// Activates the rows of `guess` that still have a sign in `guessed_signs`, and clears those.
    #[inline(always)]
    fn add_guessed_rows<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        dual_hessian: &DualHessian,
        guess: &[ActiveConstraint],
    ) {
        self.pending.clear();
        for &ActiveConstraint { row, .. } in guess {
            let side = f64::from(std::mem::take(&mut self.guessed_signs[row]));
            if let Some(column) = dual_hessian.find(row).filter(|_| side != 0.0) {
                self.pending.push(((row, column), side));
            }
        }
        let mut next = 0;
        while next < self.pending.len() && self.has_capacity() {
            let count = WIDTH
                .min(self.pending.len() - next)
                .min(self.set.constraints.capacity() - self.set.len());
            if count < MIN_BLOCK_SIZE {
                let ((row, column), side) = self.pending[next];
                let (pivot, rounding) = self.project(simd, problem, dual_hessian, row, column);
                if pivot > MIN_PIVOT_RATIO * rounding {
                    self.activate(problem, dual_hessian, (row, column), side);
                    self.set.extend_factor(simd, pivot);
                }
                next += 1;
                continue;
            }
            let mut size = 0;
            while size < count
                && dual_hessian.is_controllable(self.pending[next + size].0, MIN_PIVOT_RATIO)
            {
                let (location, side) = self.pending[next + size];
                self.activate(problem, dual_hessian, location, side);
                size += 1;
            }
            let (columns, tolerance) = (&dual_hessian.columns.values, MIN_PIVOT_RATIO * ROUNDING);
            let added = if size > 0 {
                self.set.extend_factor_by_block(simd, columns, size, tolerance)
            } else {
                0
            };
            for index in next + added..next + size {
                let row = self.pending[index].0.0;
                self.set_monitored_bounds(row, problem.lower[row], problem.upper[row]);
            }
            next += count.min(added + 1);
        }
    }
}
