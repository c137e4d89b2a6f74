//! Entry-wise operations, norms, and the operators that allocate.

use std::ops::{Add, Mul, Sub};

use super::Matrix;
use crate::simd::F64x4;
use crate::with_simd;

impl Matrix {
    /// `self += factor · other`.
    #[inline]
    pub fn add_scaled(&mut self, factor: f64, other: &Matrix) {
        assert_eq!(self.shape(), other.shape());
        crate::vector::add_scaled(self.padded_mut(), factor, other.padded());
        if !factor.is_finite() {
            self.clear_padding();
        }
    }

    /// `self *= factor`.
    #[inline]
    pub fn scale(&mut self, factor: f64) {
        self.padded_mut().iter_mut().for_each(|value| *value *= factor);
        if !factor.is_finite() {
            self.clear_padding();
        }
    }

    /// `self += value · I`.
    #[inline]
    pub fn add_diagonal(&mut self, value: f64) {
        (0..self.rows.min(self.cols)).for_each(|i| self[(i, i)] += value);
    }

    /// `self = (self + selfᵀ) / 2`.
    pub fn symmetrize(&mut self) {
        match self.shape() {
            (1, 1) => {}
            (2, 2) => {
                let mean = 0.5 * (self[(0, 1)] + self[(1, 0)]);
                (self[(0, 1)], self[(1, 0)]) = (mean, mean);
            }
            _ => self.combine_triangles::<true>(),
        }
    }

    /// Copies the lower triangle to the upper one.
    pub(crate) fn mirror_lower(&mut self) {
        self.combine_triangles::<false>();
    }

    #[inline(always)]
    fn combine_triangles<const AVERAGE: bool>(&mut self) {
        assert_eq!(self.rows, self.cols);
        with_simd!(256, |simd| {
            let mut view = self.view_mut();
            for row in 0..view.height {
                for col in 0..row + 1 {
                    let mut lower = view.as_ref().load_block(simd, row, 4 * col);
                    if AVERAGE || row == col {
                        let upper = F64x4::transpose(view.as_ref().load_block(simd, col, 4 * row));
                        for j in 0..4 {
                            lower[j] = if AVERAGE {
                                (lower[j] + upper[j]) * 0.5
                            } else {
                                lower[j].replace_first(j, upper[j])
                            };
                        }
                        view.store_block(row, 4 * col, lower);
                    }
                    if row != col {
                        view.store_block(col, 4 * row, F64x4::transpose(lower));
                    }
                }
            }
        });
    }

    /// The sum of the diagonal.
    pub fn trace(&self) -> f64 {
        (0..self.rows.min(self.cols)).map(|i| self[(i, i)]).sum()
    }

    /// The sum of the entry-wise products, `tr(selfᵀ · other)`.
    #[inline]
    pub fn inner(&self, other: &Matrix) -> f64 {
        self.sum_over(other, |a, b| a * b)
    }

    /// The Frobenius norm; NaN if any entry is.
    #[inline]
    pub fn norm(&self) -> f64 {
        self.inner(self).sqrt()
    }

    /// The Frobenius norm of `self − other`.
    #[inline]
    pub fn distance(&self, other: &Matrix) -> f64 {
        self.sum_over(other, |a, b| (a - b) * (a - b)).sqrt()
    }

    /// The largest absolute value of an entry, ignoring NaN.
    pub fn max_abs(&self) -> f64 {
        self.padded().iter().fold(0.0, |largest, value| value.abs().max(largest))
    }

    /// Whether no entry is NaN or infinite.
    #[inline]
    pub fn is_finite(&self) -> bool {
        self.sum_over(self, |a, _| 0.0 * a) == 0.0
    }

    #[inline(always)]
    fn sum_over(&self, other: &Matrix, term: impl Fn(f64, f64) -> f64) -> f64 {
        assert_eq!(self.shape(), other.shape());
        let mut sums = [0.0; 4];
        for (a, b) in self.view().vectors.iter().zip(other.view().vectors) {
            (0..4).for_each(|i| sums[i] += term(a[i], b[i]));
        }
        (sums[0] + sums[2]) + (sums[1] + sums[3])
    }

    fn compute_sum(&self, factor: f64, other: &Matrix) -> Matrix {
        let mut sum = self.clone();
        sum.add_scaled(factor, other);
        sum
    }
}

impl Add for &Matrix {
    type Output = Matrix;

    fn add(self, other: &Matrix) -> Matrix {
        self.compute_sum(1.0, other)
    }
}

impl Sub for &Matrix {
    type Output = Matrix;

    fn sub(self, other: &Matrix) -> Matrix {
        self.compute_sum(-1.0, other)
    }
}

impl Mul for &Matrix {
    type Output = Matrix;

    fn mul(self, other: &Matrix) -> Matrix {
        let mut product = Matrix::zeros(self.rows, other.cols);
        product.set_product(self, other);
        product
    }
}

impl Mul<f64> for &Matrix {
    type Output = Matrix;

    fn mul(self, factor: f64) -> Matrix {
        let mut scaled = self.clone();
        scaled.scale(factor);
        scaled
    }
}
