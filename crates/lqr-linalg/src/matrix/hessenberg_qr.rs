//! Eigenvalues by reduction to Hessenberg form and Francis's double-shift QR iteration (Golub and
//! Van Loan, "Matrix Computations", section 7.5). Up to [`MAX_SIZE`] rows that is faster than
//! faer's blocked routines.

use std::ops::Range;

use super::{Eigenvalue, Matrix};
use crate::vector::{add_scaled, dot, norm};
use crate::with_simd;

const MAX_SIZE: usize = 200;
/// Up to this size the matrix is on the stack, with a constant stride.
const MAX_SMALL_SIZE: usize = 8;
const MAX_ITERATIONS_PER_ROW: usize = 10;

/// Appends the eigenvalues to `values`. `None`, with nothing appended, if `matrix` is too large, the
/// squares of its entries could overflow or underflow, or the iteration stalls.
pub(super) fn append_eigenvalues(matrix: &Matrix, values: &mut Vec<Eigenvalue>) -> Option<()> {
    (matrix.rows <= MAX_SIZE && (1e-50..1e50).contains(&matrix.max_abs())).then_some(())?;
    let (initial_len, stride) = (values.len(), matrix.stride());
    let result = if matrix.rows <= MAX_SMALL_SIZE {
        solve(matrix, &mut [0.0; (MAX_SMALL_SIZE + 2) * MAX_SMALL_SIZE], MAX_SMALL_SIZE, values)
    } else {
        with_simd!(256, |_simd| solve(
            matrix,
            &mut vec![0.0; (stride + 2) * stride],
            stride,
            values
        ))
    };
    if result.is_none() {
        values.truncate(initial_len);
    }
    result
}

/// `storage` has `stride + 2` rows. The columns of `matrix` serve as rows.
#[inline(always)]
fn solve(
    matrix: &Matrix,
    storage: &mut [f64],
    stride: usize,
    values: &mut Vec<Eigenvalue>,
) -> Option<()> {
    let (size, (workspace, entries)) = (matrix.rows.min(stride), storage.split_at_mut(2 * stride));
    for (j, row) in entries.chunks_exact_mut(stride).take(size).enumerate() {
        row[..size].copy_from_slice(matrix.col(j));
    }
    let mut h = RowMajor { entries, stride };
    h.reduce_to_hessenberg(size, workspace);
    h.iterate(size, values)
}

struct RowMajor<'a> {
    entries: &'a mut [f64],
    stride: usize,
}

impl RowMajor<'_> {
    #[inline(always)]
    fn get(&self, i: usize, j: usize) -> f64 {
        self.entries[i * self.stride + j]
    }

    #[inline(always)]
    fn reduce_to_hessenberg(&mut self, size: usize, workspace: &mut [f64]) {
        let (v, sums) = workspace.split_at_mut(self.stride);
        for k in 1..size.saturating_sub(1) {
            let (v, sums) = (&mut v[k..size], &mut sums[k..size]);
            v.iter_mut().zip(k..).for_each(|(entry, i)| *entry = self.get(i, k - 1));
            let Some((factor, image)) = make_reflector(v) else { continue };
            let lower_rows = &mut self.entries[k * self.stride..];
            sums.fill(0.0);
            for (row, &entry) in lower_rows.chunks_exact(self.stride).zip(&*v) {
                add_scaled(sums, factor * entry, &row[k..size]);
            }
            for (row, &entry) in lower_rows.chunks_exact_mut(self.stride).zip(&*v) {
                add_scaled(&mut row[k..size], entry, sums);
                row[k - 1] = 0.0;
            }
            lower_rows[k - 1] = image;
            for row in self.entries.chunks_exact_mut(self.stride).take(size) {
                let row = &mut row[k..size];
                add_scaled(row, factor * dot(row, v), v);
            }
        }
    }

    #[inline(always)]
    fn iterate(&mut self, size: usize, values: &mut Vec<Eigenvalue>) -> Option<()> {
        let mut end = size;
        for _ in 0..MAX_ITERATIONS_PER_ROW * size {
            let h = |i: usize, j: usize| self.get(i, j);
            let is_negligible = |&i: &usize| {
                h(i, i - 1).abs() <= f64::EPSILON * (h(i, i).abs() + h(i - 1, i - 1).abs())
            };
            let start = (1..end).rev().find(is_negligible).unwrap_or(0);
            let d = h(end - 1, end - 1);
            if end - start == 1 {
                values.push(Eigenvalue::new(d, 0.0));
            } else {
                // The trailing block is [a b; c d].
                let (a, bc) = (h(end - 2, end - 2), h(end - 2, end - 1) * h(end - 1, end - 2));
                if end - start > 2 {
                    // The first column of (H − s₁I)(H − s₂I), for the eigenvalues of that block as shifts.
                    let (first, below) = (h(start, start), h(start + 1, start));
                    let column = [
                        (first - a) * (first - d) - bc + h(start, start + 1) * below,
                        below * ((h(start + 1, start + 1) - a) + (first - d)),
                        below * h(start + 2, start + 1),
                    ];
                    self.chase_bulge(column, start..end);
                    continue;
                }
                values.extend(solve_two_by_two(a, bc, d));
            }
            end = start;
            if end == 0 {
                return Some(());
            }
        }
        None
    }

    #[inline(always)]
    fn chase_bulge(&mut self, mut column: [f64; 3], active: Range<usize>) {
        let end = active.end;
        for k in active.start..end - 2 {
            self.apply_reflector(column, k, active.clone());
            column = [self.get(k + 1, k), self.get(k + 2, k), self.get((k + 3).min(end - 1), k)];
        }
        self.apply_reflector([column[0], column[1]], end - 2, active);
    }

    /// The similarity by the Householder reflector on rows `first..first + N` that maps `v` to a
    /// multiple of the first axis, within the diagonal block `active`.
    #[inline(always)]
    fn apply_reflector<const N: usize>(
        &mut self,
        mut v: [f64; N],
        first: usize,
        active: Range<usize>,
    ) {
        let Some((factor, image)) = make_reflector(&mut v) else { return };
        let (stride, scaled) = (self.stride, v.map(|entry| factor * entry));
        let mut rest = &mut self.entries[first * stride..];
        let rows: [&mut [f64]; N] = std::array::from_fn(|i| {
            let row;
            (row, rest) = std::mem::take(&mut rest).split_at_mut(stride);
            if first > active.start {
                row[first - 1] = if i == 0 { image } else { 0.0 };
            }
            &mut row[first..active.end]
        });
        for j in 0..rows[0].len() {
            let weight = (1..N).fold(v[0] * rows[0][j], |sum, i| sum + v[i] * rows[i][j]);
            (0..N).for_each(|i| rows[i][j] += weight * scaled[i]);
        }
        for row in active.start..active.end.min(first + N + 1) {
            let entries = &mut self.entries[row * stride + first..][..N];
            add_scaled(entries, dot(entries, &v), &scaled);
        }
    }
}

/// Turns `x` into the `v` for which `I + factor · vvᵀ` maps `x` to `image` times the first axis.
/// Returns `(factor, image)`, or `None` if `x` is zero.
#[inline(always)]
fn make_reflector(x: &mut [f64]) -> Option<(f64, f64)> {
    let length = norm(x).copysign(x[0]);
    x[0] += length;
    let factor = -1.0 / (length * x[0]);
    factor.is_finite().then_some((factor, -length))
}

/// The eigenvalues of `[a b; c d]`.
fn solve_two_by_two(a: f64, bc: f64, d: f64) -> [Eigenvalue; 2] {
    let half_gap = 0.5 * (a - d);
    let discriminant = half_gap * half_gap + bc;
    let (root, mean) = (discriminant.abs().sqrt(), d + half_gap);
    let offset = half_gap + root.copysign(half_gap);
    if discriminant <= 0.0 {
        [Eigenvalue::new(mean, root), Eigenvalue::new(mean, 0.0 - root)]
    } else {
        [Eigenvalue::new(d + offset, 0.0), Eigenvalue::new(d - bc / offset, 0.0)]
    }
}
