//! Matrices of a few rows as arrays of SIMD vectors: no allocation, and loops that unroll.

use super::{Dense, ProductForm};
use crate::Matrix;
use crate::matrix::BlockCholesky;
use crate::simd::{F64x4, Simd};

type Column<S, const H: usize> = [F64x4<S>; H];

/// A matrix of at most `N` rows and columns, padded with zeros. `H` is `⌈N / 4⌉`. Use it inside
/// [`with_simd!`](crate::with_simd), with registers of at most 256 bits.
#[derive(Debug, Clone, Copy)]
pub struct FixedMatrix<S, const N: usize, const H: usize> {
    simd: S,
    columns: [Column<S, H>; N],
}

impl<S: Simd, const N: usize, const H: usize> FixedMatrix<S, N, H> {
    /// A matrix of zeros.
    #[inline(always)]
    pub fn zeros(simd: S) -> Self {
        Self { simd, columns: [[F64x4::splat(simd, 0.0); H]; N] }
    }

    #[inline(always)]
    fn get(&self, i: usize, j: usize) -> f64 {
        self.columns[j][i / 4].get(i % 4)
    }

    #[inline(always)]
    fn load_column(&self, entries: &[f64; N]) -> Column<S, H> {
        let (mut padded, mut column) = ([[0.0; 4]; H], self.columns[0]);
        for i in 0..N {
            padded[i / 4][i % 4] = entries[i];
        }
        for h in 0..H {
            column[h] = F64x4::load(self.simd, &padded[h], 0);
        }
        column
    }

    #[inline(always)]
    fn get_block(&self, row_block: usize, col_block: usize) -> [F64x4<S>; 4] {
        let mut block = [F64x4::splat(self.simd, 0.0); 4];
        for j in 0..4 {
            if 4 * col_block + j < N {
                block[j] = self.columns[4 * col_block + j][row_block];
            }
        }
        block
    }

    #[inline(always)]
    fn set_block(&mut self, row_block: usize, col_block: usize, block: [F64x4<S>; 4]) {
        for j in 0..4 {
            if 4 * col_block + j < N {
                self.columns[4 * col_block + j][row_block] = block[j];
            }
        }
    }

    /// Factors `self + shift · diag(self)`.
    #[inline(always)]
    fn eliminate(&self, size: usize, shift: f64, tolerance: f64) -> BlockCholesky<N> {
        let (mut columns, mut thresholds) = ([[0.0; N]; N], [0.0; N]);
        for j in 0..N {
            for i in 0..N {
                columns[j][i] = self.get(i, j);
            }
            columns[j][j] *= 1.0 + shift;
            thresholds[j] = tolerance * columns[j][j].abs();
        }
        BlockCholesky::new(columns, size, thresholds)
    }

    /// `X ← XL⁻ᵀ` if `FORWARD`, else `X ← XL⁻¹`.
    #[inline(always)]
    fn substitute<const FORWARD: bool>(&mut self, factor: &BlockCholesky<N>) {
        for step in 0..N {
            let j = if FORWARD { step } else { N - 1 - step };
            for h in 0..H {
                let mut sum = self.columns[j][h];
                for k in 0..N {
                    if if FORWARD { k < j } else { k > j } {
                        sum = self.columns[k][h].scale_sub(factor.lower[j.min(k)][j.max(k)], sum);
                    }
                }
                self.columns[j][h] = sum * factor.inverse_diagonal[j];
            }
        }
    }
}

impl<S: Simd, const N: usize, const H: usize> Dense for FixedMatrix<S, N, H> {
    type Vector = [f64; N];
    type Factor = BlockCholesky<N>;

    #[inline(always)]
    fn new_vector(_: usize) -> [f64; N] {
        [0.0; N]
    }

    #[inline(always)]
    fn new_factor(_: usize) -> BlockCholesky<N> {
        BlockCholesky::ZERO
    }

    #[inline(always)]
    fn load(&mut self, source: &Matrix) {
        for row in 0..H {
            for col in 0..H {
                let zeros = [F64x4::splat(self.simd, 0.0); 4];
                let view = source.view();
                let block = if row < view.height {
                    view.load_block(self.simd, row, 4 * col)
                } else {
                    zeros
                };
                self.set_block(row, col, block);
            }
        }
    }

    #[inline(always)]
    fn store(&self, target: &mut Matrix) {
        for row in 0..H {
            for col in 0..H {
                if 4 * row < target.rows() {
                    // Literal zeros let the compiler drop the scalar arithmetic on the padding.
                    let mut block = self.get_block(row, col);
                    for j in 0..4 {
                        block[j] = block[j].truncate(N - 4 * row);
                    }
                    target.view_mut().store_block(row, 4 * col, block);
                }
            }
        }
    }

    #[inline(always)]
    fn assign(&mut self, source: &Self) {
        *self = *source;
    }

    #[inline(always)]
    fn assign_transpose(&mut self, source: &Self) {
        for row in 0..H {
            for col in 0..H {
                self.set_block(col, row, F64x4::transpose(source.get_block(row, col)));
            }
        }
    }

    #[inline(always)]
    fn assign_product(&mut self, a: &Self, b: &Self) {
        for j in 0..N {
            for h in 0..H {
                let mut sum = a.columns[0][h] * b.get(0, j);
                for k in 1..N {
                    sum = a.columns[k][h].scale_add(b.get(k, j), sum);
                }
                self.columns[j][h] = sum;
            }
        }
    }

    #[inline(always)]
    fn assign_identity_plus_product(&mut self, a: &Self, b: &Self) {
        for j in 0..N {
            let mut unit = [0.0; N];
            unit[j] = 1.0;
            self.columns[j] = self.load_column(&unit);
        }
        self.add_product(ProductForm::Lower, 1.0, a, b);
    }

    #[inline(always)]
    fn add_product(&mut self, form: ProductForm, factor: f64, a: &Self, b: &Self) {
        for j in 0..N {
            let mut sums = self.columns[j];
            for k in 0..N {
                let entry = if form.is_transposed() { b.get(j, k) } else { b.get(k, j) };
                for h in 0..H {
                    sums[h] = (a.columns[k][h] * factor).scale_add(entry, sums[h]);
                }
            }
            self.columns[j] = sums;
        }
    }

    #[inline(always)]
    fn add_scaled(&mut self, factor: f64, other: &Self) {
        for j in 0..N {
            for h in 0..H {
                self.columns[j][h] = other.columns[j][h].scale_add(factor, self.columns[j][h]);
            }
        }
    }

    #[inline(always)]
    fn mirror_lower(&mut self) {
        let mut transpose = *self;
        transpose.assign_transpose(self);
        for j in 0..N {
            for h in 0..H {
                let count = j.saturating_sub(4 * h);
                self.columns[j][h] =
                    self.columns[j][h].replace_first(count, transpose.columns[j][h]);
            }
        }
    }

    #[inline(always)]
    fn read_diagonal(&self, diagonal: &mut [f64; N]) {
        for i in 0..N {
            diagonal[i] = self.get(i, i);
        }
    }

    #[inline(always)]
    fn add_weighted_squares(&self, weights: &[f64; N], sums: &mut [f64; N]) {
        let mut total = [F64x4::splat(self.simd, 0.0); H];
        for j in 0..N {
            for h in 0..H {
                total[h] = self.columns[j][h].mul_add(self.columns[j][h] * weights[j], total[h]);
            }
        }
        for i in 0..N {
            sums[i] += total[i / 4].get(i % 4);
        }
    }

    #[inline(always)]
    fn factor(&self, size: usize, tolerance: f64, factor: &mut BlockCholesky<N>) -> Option<()> {
        *factor = self.eliminate(size, 0.0, tolerance);
        let mut is_definite = true;
        for j in 0..N {
            is_definite &= j >= size || factor.inverse_diagonal[j] != 0.0;
        }
        is_definite.then_some(())
    }

    #[inline(always)]
    fn right_solve_lower_transpose(&mut self, factor: &BlockCholesky<N>) {
        self.substitute::<true>(factor);
    }

    #[inline(always)]
    fn right_solve(&mut self, factor: &BlockCholesky<N>) {
        self.substitute::<true>(factor);
        self.substitute::<false>(factor);
    }

    #[inline(always)]
    fn try_append(&mut self, _: &Self) -> Option<()> {
        None
    }

    #[inline(always)]
    fn assign_square_root(&mut self, gram: &Self, shift: f64, _: &mut BlockCholesky<N>) {
        let factor = gram.eliminate(N, shift, shift / 4.0);
        for j in 0..N {
            self.columns[j] = self.load_column(&factor.lower[j]);
        }
    }
}
