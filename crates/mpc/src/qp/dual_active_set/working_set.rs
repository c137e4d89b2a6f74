//! The working set of the dual method: the active rows, their multipliers and their factor.

use lqr_core::PreallocatedVec;
use lqr_core::simd::{Buffer, F64x8, Simd, WIDTH, add_scaled, dot, padded};

use super::arg_max::ArgMax;
use super::inverse_factor::InverseFactor;
use crate::qp::ActiveConstraint;

#[derive(Debug, Clone, Copy)]
pub(super) struct WorkingConstraint {
    pub row: usize,
    /// The offset of its column in the dual Hessian.
    pub column: usize,
    pub bound: f64,
    pub inverse_curvature: f64,
}

#[derive(Debug, Clone)]
pub(super) struct WorkingSet {
    pub constraints: PreallocatedVec<WorkingConstraint>,
    pub multipliers: Buffer,
    pub minimum: Buffer,
    pub maximum: Buffer,
    pub row_norm: Buffer,
    inverse_factor: InverseFactor,
    /// The right-hand side of a solve, and its solution.
    pub right_side: Buffer,
    pub solution: Buffer,
    inverse: Buffer,
}

impl WorkingSet {
    pub fn new(capacity: usize) -> Self {
        let [multipliers, minimum, maximum, row_norm, right_side, solution, inverse] =
            [0; 7].map(|_| Buffer::zeros(capacity + 1));
        let (constraints, inverse_factor) =
            (PreallocatedVec::new(capacity), InverseFactor::new(capacity));
        Self {
            constraints,
            multipliers,
            minimum,
            maximum,
            row_norm,
            inverse_factor,
            right_side,
            solution,
            inverse,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.constraints.len()
    }

    #[inline(always)]
    pub fn active_set(&self) -> impl Iterator<Item = ActiveConstraint> {
        let constraints = self.constraints.iter().zip(&*self.multipliers);
        constraints
            .map(|(constraint, &multiplier)| ActiveConstraint { row: constraint.row, multiplier })
    }

    pub fn clear(&mut self) {
        self.inverse_factor.clear();
        let used = padded(self.constraints.len() + 1);
        self.multipliers[..used].fill(0.0);
        self.row_norm[..used].fill(0.0);
        self.constraints.clear();
    }

    /// Solves for the right-hand side with entries `entry(constraint, multiplier)`. Returns the
    /// inner product of the right-hand side and the solution.
    #[inline(always)]
    pub fn solve<S: Simd>(
        &mut self,
        simd: S,
        entry: impl Fn(&WorkingConstraint, f64) -> f64,
    ) -> f64 {
        F64x8::splat(simd, 0.0).store(&mut self.right_side, self.constraints.len() / WIDTH * WIDTH);
        let len = self.constraints.len();
        let (right_side, multipliers) = (&mut self.right_side[..len], &self.multipliers[..len]);
        for (i, constraint) in self.constraints.iter().enumerate() {
            right_side[i] = entry(constraint, multipliers[i]);
        }
        self.inverse_factor.solve(simd, &self.right_side, &mut self.solution)
    }

    /// `right_sideᵀλ`.
    #[inline(always)]
    pub fn dot_multipliers<S: Simd>(&self, simd: S) -> f64 {
        dot(simd, &self.right_side[..padded(self.len())], &self.multipliers)
    }

    /// `λ += factor · solution`.
    #[inline(always)]
    pub fn advance<S: Simd>(&mut self, simd: S, factor: f64) {
        let multipliers = &mut self.multipliers[..padded(self.constraints.len())];
        add_scaled(simd, multipliers, factor, &self.solution);
    }

    /// `Σ row_norm · |values|`. For the multipliers, it bounds the terms of `Gλ` per unit of row
    /// norm.
    #[inline(always)]
    pub fn weighted_norm<S: Simd>(&self, simd: S, values: &[f64]) -> f64 {
        let mut sum = F64x8::splat(simd, 0.0);
        for at in (0..padded(self.len()) / WIDTH).map(|i| i * WIDTH) {
            sum = F64x8::load(simd, values, at)
                .abs()
                .mul_add(F64x8::load(simd, &self.row_norm, at), sum);
        }
        sum.sum()
    }

    /// The ratio test: the first row whose multiplier reaches an end of its range as `λ` moves
    /// along `sign · solution`, and the step length, if below `limit`. Normalized entries below
    /// `rounding` are ignored.
    #[inline(always)]
    pub fn find_blocking<S: Simd>(
        &self,
        simd: S,
        sign: f64,
        limit: f64,
        rounding: f64,
    ) -> Option<(usize, f64)> {
        let (mut best, zero) = (ArgMax::above(simd, -limit), F64x8::splat(simd, 0.0));
        for at in (0..padded(self.len()) / WIDTH).map(|i| i * WIDTH) {
            let rate = F64x8::load(simd, &self.solution, at) * sign;
            let (minimum, maximum) =
                (F64x8::load(simd, &self.minimum, at), F64x8::load(simd, &self.maximum, at));
            let unconstrained = (F64x8::load(simd, &self.multipliers, at)
                - rate.select_greater(zero, maximum, minimum))
                / rate;
            let size = rate.abs() * F64x8::load(simd, &self.row_norm, at);
            best.update(size.select_greater(
                F64x8::splat(simd, rounding),
                unconstrained,
                F64x8::splat(simd, f64::NAN),
            ));
        }
        best.get_max(simd)
            .map(|(constraint, unconstrained)| (constraint, (-unconstrained).max(0.0)))
    }

    /// The row whose multiplier is furthest outside its range, if by more than `rounding`.
    #[inline(always)]
    pub fn find_most_infeasible<S: Simd>(&self, simd: S, rounding: f64) -> Option<usize> {
        let mut best = ArgMax::above(simd, rounding);
        for at in (0..padded(self.len()) / WIDTH).map(|i| i * WIDTH) {
            let value = F64x8::load(simd, &self.multipliers, at);
            let below = F64x8::load(simd, &self.minimum, at) - value;
            let outside = below.max(value - F64x8::load(simd, &self.maximum, at));
            best.update(outside * F64x8::load(simd, &self.row_norm, at));
        }
        best.get_max(simd).map(|(constraint, _)| constraint)
    }

    /// Appends a row, which the factor lacks until [`extend_factor`](Self::extend_factor) or
    /// [`extend_factor_by_block`](Self::extend_factor_by_block).
    #[inline(always)]
    pub fn push(
        &mut self,
        constraint: WorkingConstraint,
        [minimum, maximum]: [f64; 2],
        row_norm: f64,
    ) {
        let at = self.len();
        (self.minimum[at], self.maximum[at], self.row_norm[at]) = (minimum, maximum, row_norm);
        self.constraints.push(constraint);
    }

    /// Adds the last row to the factor. `solution` must be that for its column of `G`.
    #[inline(always)]
    pub fn extend_factor<S: Simd>(&mut self, simd: S, pivot: f64) {
        self.inverse_factor.push(simd, &self.solution, pivot);
    }

    /// Adds the last `count` rows to the factor, from the cached `columns` of `G`. The first whose
    /// pivot is below `tolerance` of its terms leaves the set, with all after it. Returns the number
    /// that stay.
    #[inline(always)]
    pub fn extend_factor_by_block<S: Simd>(
        &mut self,
        simd: S,
        columns: &[f64],
        count: usize,
        tolerance: f64,
    ) -> usize {
        let (len, first) = (self.len(), self.len() - count);
        let mut starts = [self.constraints[first].column; WIDTH];
        starts
            .iter_mut()
            .zip(&self.constraints[first..])
            .for_each(|(start, new)| *start = new.column);
        let block = self.inverse_factor.block_mut(len);
        for (entries, constraint) in block.iter_mut().zip(self.constraints.iter()) {
            for lane in 0..WIDTH {
                entries[lane] = columns[starts[lane] + constraint.row];
            }
        }
        (0..count)
            .for_each(|c| block[first + c][c] += self.constraints[first + c].inverse_curvature);
        self.inverse_factor.push_block(simd, count);
        // A column of the factor is the row's direction divided by the root of its pivot.
        let mut end = first;
        while end < len
            && tolerance * self.weighted_norm(simd, self.inverse_factor.column(end)).powi(2) < 1.0
        {
            end += 1;
        }
        self.inverse_factor.truncate(end);
        self.constraints.truncate(end);
        self.row_norm[end..len].fill(0.0);
        end - first
    }

    /// Removes a row, and updates `solution` for the smaller set and the same right-hand side.
    /// Returns the decrease of their inner product.
    #[inline(always)]
    pub fn remove<S: Simd>(&mut self, simd: S, constraint: usize) -> f64 {
        let last = self.len() - 1;
        self.inverse_factor.remove(simd, constraint, &mut self.inverse);
        let (entry, diagonal) = (self.solution[constraint], self.inverse[constraint]);
        add_scaled(simd, &mut self.solution[..padded(last + 1)], -entry / diagonal, &self.inverse);
        self.constraints.swap_remove(constraint);
        let Self { multipliers, minimum, maximum, row_norm, solution, .. } = self;
        for values in [multipliers, minimum, maximum, row_norm, solution] {
            values[constraint] = values[last];
            values[last] = 0.0;
        }
        entry * entry / diagonal
    }
}
