//! Products with matrices and vectors.
//!
//! faer's products are not used: they allocate a buffer on each thread's first call.

use std::ops::Range;

use super::Matrix;
use super::tile::{Tile, View, ViewMut, ViewRef, accumulate_tile};
use crate::simd::{F64x4, Simd, SimdVector};
use crate::with_simd;

/// The terms of a sum that one pass takes, so that a panel of the left factor stays in the L1 cache.
const MAX_DEPTH: usize = 128;
/// The number of multiplications from which 512-bit registers are faster.
const MIN_WIDE_WORK: usize = 16 * 16 * 16;

/// The right-hand factor of a product: a `&Matrix`, or its transpose from [`Matrix::t`].
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub(crate) matrix: &'a Matrix,
    pub(crate) is_transposed: bool,
}

impl<'a> From<&'a Matrix> for Operand<'a> {
    #[inline]
    fn from(matrix: &'a Matrix) -> Self {
        Self { matrix, is_transposed: false }
    }
}

impl Matrix {
    /// The transpose as a right-hand factor, without a copy.
    #[inline]
    pub fn t(&self) -> Operand<'_> {
        Operand { matrix: self, is_transposed: true }
    }

    /// `self = a · b`.
    #[inline]
    pub fn set_product<'a>(&mut self, a: &Matrix, b: impl Into<Operand<'a>>) {
        self.multiply(Product { factor: 1.0, a, b: b.into(), accumulates: false, is_lower: false });
    }

    /// `self += factor · a · b`.
    #[inline]
    pub fn add_product<'a>(&mut self, factor: f64, a: &Matrix, b: impl Into<Operand<'a>>) {
        self.multiply(Product { factor, a, b: b.into(), accumulates: true, is_lower: false });
    }

    /// As [`Matrix::add_product`] on the lower triangle. Entries above it are unspecified.
    #[inline]
    pub(crate) fn add_lower_product(&mut self, factor: f64, a: &Matrix, b: Operand) {
        self.multiply(Product { factor, a, b, accumulates: true, is_lower: true });
    }

    fn multiply(&mut self, product: Product) {
        let (Product { a, b, .. }, depth) = (product, product.a.cols);
        let expected = if b.is_transposed { (self.cols, depth) } else { (depth, self.cols) };
        assert!(a.rows == self.rows && b.matrix.shape() == expected, "matrix shapes differ");
        if (1..=4).contains(&self.rows) && (1..=4).contains(&self.cols) {
            return with_simd!(256, |simd| {
                let (views, out) = ((a.view(), b.matrix.view()), (&mut self.view_mut(), a.rows));
                product.write_tile::<_, 4, 1, 4>(simd, out, views, (0, 0), 0..depth);
            });
        }
        let mut blocks = 0..self.rows.div_ceil(4);
        if self.rows * self.cols * depth >= MIN_WIDE_WORK {
            blocks.start =
                with_simd!(512, |simd| product.run::<_, 8>(simd, self, 0..a.rows / 8 * 2), else 0);
        }
        with_simd!(256, |simd| product.run::<_, 4>(simd, self, blocks));
    }

    /// `y = self · x`.
    #[inline]
    pub fn mul_vec(&self, x: &[f64], y: &mut [f64]) {
        y.fill(0.0);
        self.add_mul_vec(1.0, x, y);
    }

    /// `y += factor · self · x`.
    pub fn add_mul_vec(&self, factor: f64, x: &[f64], y: &mut [f64]) {
        assert!((y.len(), x.len()) == self.shape(), "lengths differ from the matrix shape");
        with_simd!(256, |simd| {
            for (block, y) in y.chunks_mut(4).enumerate() {
                let sum = self.multiply_row_block(simd, block, x);
                y.iter_mut().zip(sum).for_each(|(y, sum)| *y += factor * sum);
            }
        });
    }

    /// `y += factor · selfᵀ · x`.
    pub fn add_transpose_mul_vec(&self, factor: f64, x: &[f64], y: &mut [f64]) {
        assert!((x.len(), y.len()) == self.shape(), "lengths differ from the matrix shape");
        for (j, y) in y.iter_mut().enumerate() {
            *y += factor * crate::vector::dot(self.col(j), x);
        }
    }

    /// `xᵀ · self · y`.
    pub fn bilinear(&self, x: &[f64], y: &[f64]) -> f64 {
        assert!((x.len(), y.len()) == self.shape(), "lengths differ from the matrix shape");
        with_simd!(256, |simd| {
            let mut total = 0.0;
            for (block, x) in x.chunks(4).enumerate() {
                total += crate::vector::dot(x, &self.multiply_row_block(simd, block, y));
            }
            total
        })
    }

    /// `self += factor · x · yᵀ`.
    pub fn add_outer(&mut self, factor: f64, x: &[f64], y: &[f64]) {
        assert!((x.len(), y.len()) == self.shape(), "lengths differ from the matrix shape");
        with_simd!(256, |simd| {
            let View { vectors, height } = self.view_mut();
            for (block, x) in x.chunks(4).enumerate() {
                let scaled: [f64; 4] =
                    std::array::from_fn(|i| x.get(i).map_or(0.0, |x| factor * x));
                let scaled = F64x4::load(simd, &scaled, 0);
                for (j, &y) in y.iter().enumerate() {
                    let vector = &mut vectors[j * height + block];
                    *vector = scaled
                        .scale_add(y, F64x4::load(simd, vector, 0))
                        .truncate(x.len())
                        .to_array();
                }
            }
        });
    }

    /// `sums[i] += Σⱼ self[i, j]² · weights[j]`. `sums` is padded like a column.
    pub(crate) fn add_weighted_squares(&self, weights: &[f64], sums: &mut [f64]) {
        with_simd!(256, |simd| {
            let View { vectors, height } = self.view();
            for (block, sums) in sums.as_chunks_mut::<4>().0[..height].iter_mut().enumerate() {
                let mut total = F64x4::load(simd, sums, 0);
                for (j, &weight) in weights[..self.cols].iter().enumerate() {
                    let column = F64x4::load(simd, &vectors[j * height + block], 0);
                    total = column.mul_add(column * weight, total);
                }
                *sums = total.to_array();
            }
        });
    }

    /// Rows `4·block..4·block + 4` of `self · x`.
    #[inline(always)]
    fn multiply_row_block(&self, simd: impl Simd, block: usize, x: &[f64]) -> [f64; 4] {
        let (View { vectors, height }, mut sum) = (self.view(), F64x4::splat(simd, 0.0));
        for (j, &x) in x.iter().enumerate() {
            sum = F64x4::load(simd, &vectors[j * height + block], 0).scale_add(x, sum);
        }
        sum.to_array()
    }
}

/// `out = factor · a · b`, plus `out` if it `accumulates`.
#[derive(Clone, Copy)]
struct Product<'a> {
    factor: f64,
    a: &'a Matrix,
    b: Operand<'a>,
    accumulates: bool,
    /// Whether tiles above the diagonal are skipped.
    is_lower: bool,
}

impl Product<'_> {
    /// Computes the rows of the vectors `blocks` of the result, `W` at a time. Returns `blocks.end`.
    #[inline(always)]
    fn run<S: Simd, const W: usize>(
        mut self,
        simd: S,
        out: &mut Matrix,
        blocks: Range<usize>,
    ) -> usize {
        let ((rows, cols), depth, step) = (out.shape(), self.a.cols, W / 4);
        let (views, mut out) = ((self.a.view(), self.b.matrix.view()), out.view_mut());
        for pass in 0..depth.div_ceil(MAX_DEPTH).max(1) {
            let terms = pass * MAX_DEPTH..depth.min((pass + 1) * MAX_DEPTH);
            let mut start = blocks.start;
            while start < blocks.end {
                // A panel of one vector is slow, so four are split evenly.
                let remaining = (blocks.end - start) / step;
                let end = start + step * if remaining == 4 { 2 } else { remaining.min(3) };
                let col_count = if self.is_lower { cols.min(4 * end) } else { cols };
                let last_count = rows - 4 * (end - step);
                let mut col = 0;
                while col < col_count {
                    let block = if self.is_lower { start.max(col / W * step) } else { start };
                    let (out, corner, terms) =
                        ((&mut out, last_count), (block, col), terms.clone());
                    macro_rules! write_first_fitting_tile {
                        ($(($r:literal, $c:literal))+) => {
                            match ((end - block) / step, col_count - col) {
                                $(($r, $c..) => {
                                    self.write_tile::<S, W, $r, $c>(simd, out, views, corner, terms);
                                    $c
                                })+
                                _ => unreachable!(),
                            }
                        };
                    }
                    col += write_first_fitting_tile!((3, 3)(3, 2)(3, 1)(2, 4)(2, 2)(2, 1)(1, 4)(
                        1, 2
                    )(1, 1));
                }
                start = end;
            }
            self.accumulates = true;
        }
        blocks.end
    }

    /// `last_count` is the number of rows of `out` in the tile's last vector.
    #[inline(always)]
    fn write_tile<S: Simd, const W: usize, const R: usize, const C: usize>(
        &self,
        simd: S,
        (out, last_count): (&mut ViewMut, usize),
        (a, b): (ViewRef, ViewRef),
        (block, col): (usize, usize),
        terms: Range<usize>,
    ) {
        let zero = SimdVector::splat(simd, 0.0);
        let mut sums: Tile<S, W, R, C> = [[zero; R]; C];
        accumulate_tile(simd, &mut sums, false, (a, b, self.b.is_transposed), (block, col), terms);
        for j in 0..C {
            let start = (col + j) * out.height + block;
            if let Some(target) = out.vectors.get_mut(start..start + R * W / 4) {
                let target = target.as_flattened_mut();
                for i in 0..R {
                    let base =
                        if self.accumulates { SimdVector::load(simd, target, i * W) } else { zero };
                    let sum = sums[j][i].scale_add(self.factor, base);
                    // 0 · ∞ would leave NaN in the padding.
                    (if i == R - 1 { sum.truncate(last_count) } else { sum }).store(target, i * W);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn portable_and_eight_wide_paths_agree_with_the_selected_path() {
        let mut rng = crate::Rng::new(1);
        for (size, is_lower) in (1..45).zip([false, true, true].into_iter().cycle()) {
            let (a, b) = (rng.normal_matrix(size, 7), rng.normal_matrix(7, size));
            let product =
                Product { factor: 1.0, a: &a, b: (&b).into(), accumulates: false, is_lower };
            let (mut actual, mut expected) = (Matrix::zeros(size, size), &a * &b);
            let start = product.run::<_, 8>(pulp::Scalar, &mut actual, 0..size / 8 * 2);
            product.run::<_, 4>(pulp::Scalar, &mut actual, start..size.div_ceil(4));
            if is_lower {
                actual.mirror_lower();
                expected.mirror_lower();
            }
            assert!(actual.distance(&expected) < 1e-12, "size {size}");
        }
    }
}
