//! A square root `J` of the inverse of the working set's dual Hessian: `JJᵀ = G_WW⁻¹`.
//!
//! Its conditioning is that of a Cholesky factor, but its solves and updates are matrix-vector
//! products, without the serial dependency of substitution. Vectors are zero-padded to `WIDTH`.

mod block_append;

use lqr_core::simd::{Accumulator, Buffer, F64x8, Simd, WIDTH, add_scaled, dot, multiply, padded};

use crate::qp::Panel;

#[derive(Debug, Clone)]
pub(super) struct InverseFactor {
    columns: Panel,
    len: usize,
    /// The columns from this one on were added after the last removal, and end at the diagonal.
    triangular_from: usize,
    weights: Buffer,
    reflector: Buffer,
    /// A vector for each row: the entries of `G` in the columns of a block, then their projections.
    block: Buffer,
    projections: Buffer,
}

impl InverseFactor {
    pub fn new(capacity: usize) -> Self {
        Self {
            // An odd number of vectors keeps the columns from sharing cache sets.
            columns: Panel::zeros(padded(capacity) | WIDTH, capacity),
            len: 0,
            triangular_from: 0,
            weights: Buffer::zeros(capacity),
            reflector: Buffer::zeros(capacity),
            block: Buffer::zeros(WIDTH * capacity),
            projections: Buffer::zeros(WIDTH * capacity),
        }
    }

    pub fn clear(&mut self) {
        (self.len, self.triangular_from) = (0, 0);
    }

    /// `solution = G_WW⁻¹ · right_side`. Returns `right_sideᵀ · solution`.
    #[inline(always)]
    pub fn solve<S: Simd>(&mut self, simd: S, right_side: &[f64], solution: &mut [f64]) -> f64 {
        match padded(self.len) / WIDTH {
            0 => 0.0,
            1 => self.solve_in_registers::<S, 1>(simd, right_side, solution),
            2 => self.solve_in_registers::<S, 2>(simd, right_side, solution),
            3 => self.solve_in_registers::<S, 3>(simd, right_side, solution),
            4 => self.solve_in_registers::<S, 4>(simd, right_side, solution),
            _ => self.solve_in_strips(simd, right_side, solution),
        }
    }

    #[inline(always)]
    fn solve_in_registers<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        right_side: &[f64],
        solution: &mut [f64],
    ) -> f64 {
        let (mut sums, mut total) = ([F64x8::splat(simd, 0.0); HEIGHT], 0.0);
        let (right_side, solution) =
            (&right_side[..HEIGHT * WIDTH], &mut solution[..HEIGHT * WIDTH]);
        let (columns, stride) = self.columns.columns();
        for j in 0..self.len {
            let column = &columns[j * stride..j * stride + HEIGHT * WIDTH];
            let weight = dot(simd, column, right_side);
            total += weight * weight;
            for i in 0..HEIGHT {
                sums[i] = F64x8::load(simd, column, i * WIDTH).scale_add(weight, sums[i]);
            }
        }
        for i in 0..HEIGHT {
            sums[i].store(solution, i * WIDTH);
        }
        total
    }

    /// Processes four columns at a time, so that each is loaded from memory once.
    #[inline(always)]
    fn solve_in_strips<S: Simd>(&self, simd: S, right_side: &[f64], solution: &mut [f64]) -> f64 {
        const STRIP: usize = 4;
        let ((columns, stride), mut total) = (self.columns.columns(), 0.0);
        solution[..padded(self.len)].fill(0.0);
        for first in (0..self.len).step_by(STRIP) {
            let height = padded((first + STRIP).max(self.triangular_from).min(self.len));
            let (right_side, solution) = (&right_side[..height], &mut solution[..height]);
            let mut strip = [columns; STRIP];
            for i in 0..STRIP {
                strip[i] = &columns[(first + i).min(self.len - 1) * stride..][..height];
            }
            let mut sums = [F64x8::splat(simd, 0.0); STRIP];
            for at in (0..height / WIDTH).map(|i| i * WIDTH) {
                let part = F64x8::load(simd, right_side, at);
                for i in 0..STRIP {
                    sums[i] = F64x8::load(simd, strip[i], at).mul_add(part, sums[i]);
                }
            }
            let mut weights = [0.0; STRIP];
            for i in 0..STRIP {
                weights[i] = if first + i < self.len { sums[i].sum() } else { 0.0 };
                total += weights[i] * weights[i];
            }
            for at in (0..height / WIDTH).map(|i| i * WIDTH) {
                let mut part = F64x8::load(simd, solution, at);
                for i in 0..STRIP {
                    part = F64x8::load(simd, strip[i], at).scale_add(weights[i], part);
                }
                part.store(solution, at);
            }
        }
        total
    }

    /// Appends a row, given the `solution` for its column of `G` and its Schur complement `pivot`.
    #[inline(always)]
    pub fn push<S: Simd>(&mut self, simd: S, solution: &[f64], pivot: f64) {
        let (last, size) = (self.len, 1.0 / pivot.sqrt());
        if last % WIDTH == 0 {
            for j in 0..=last {
                F64x8::splat(simd, 0.0).store(self.columns.col_mut(j), last);
            }
        }
        let column = self.columns.col_mut(last);
        for at in (0..padded(last) / WIDTH).map(|i| i * WIDTH) {
            (F64x8::load(simd, solution, at) * -size).store(column, at);
        }
        column[last] = size;
        self.len += 1;
    }

    /// Removes row `constraint` by a swap with the last. Writes its column of the old `G_WW⁻¹` to
    /// `inverse`.
    #[inline(always)]
    pub fn remove<S: Simd>(&mut self, simd: S, constraint: usize, inverse: &mut [f64]) {
        let (last, height) = (self.len - 1, padded(self.len));
        let (row, reflector) = (&mut self.weights[..=last], &mut self.reflector[..height]);
        let (columns, stride) = self.columns.columns();
        for j in 0..row.len() {
            row[j] = columns[j * stride + constraint];
        }
        multiply(simd, &mut inverse[..height], Accumulator::Zero, self.columns.columns(), row);
        // A Householder reflection moves the removed row into the last column, which is then
        // dropped.
        let length = inverse[constraint].sqrt().copysign(row[last]);
        let scale = -1.0 / (length * (length + row[last]));
        let last_column = (self.columns.col(last), height);
        multiply(simd, reflector, Accumulator::Values(inverse), last_column, &[length]);
        let update = (scale, constraint);
        match height / WIDTH {
            1 => self.reflect::<S, 1>(simd, update),
            2 => self.reflect::<S, 2>(simd, update),
            3 => self.reflect::<S, 3>(simd, update),
            4 => self.reflect::<S, 4>(simd, update),
            _ => self.reflect::<S, 0>(simd, update),
        }
        (self.len, self.triangular_from) = (last, last);
    }

    /// Adds `scale · reflector · weightsᵀ`, and moves the last row to `target`. `HEIGHT` is the
    /// number of vectors in a column, or zero if that is not a constant.
    #[inline(always)]
    fn reflect<S: Simd, const HEIGHT: usize>(&mut self, simd: S, (scale, target): (f64, usize)) {
        let (last, height) =
            (self.len - 1, if HEIGHT > 0 { HEIGHT * WIDTH } else { padded(self.len) });
        let (reflector, weights) = (&self.reflector[..height], &self.weights[..last]);
        let (last_entry, stride, columns) =
            (reflector[last], self.columns.stride, &mut *self.columns.values);
        assert!(target < height);
        for j in 0..last {
            let (column, factor) =
                (&mut columns[j * stride..j * stride + height], scale * weights[j]);
            let entry = column[last] + factor * last_entry;
            add_scaled(simd, column, factor, reflector);
            column[target] = entry;
            column[last] = 0.0;
        }
    }
}
