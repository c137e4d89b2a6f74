//! The inverse of a general square matrix.

use super::Matrix;
use crate::simd::{F64x4, Simd};
use crate::{FactorizationError, with_simd};

/// The workspace for inverting matrices of one size. Only `new` allocates.
#[derive(Debug, Clone)]
pub struct Inverse {
    pivots: Vec<usize>,
    pivot_column: Matrix,
}

impl Inverse {
    /// A workspace for `size` rows.
    pub fn new(size: usize) -> Self {
        Self { pivots: vec![0; size], pivot_column: Matrix::zeros(size, 1) }
    }

    /// Replaces `matrix` by its inverse.
    ///
    /// # Errors
    /// If the inverse is not finite.
    pub fn invert(&mut self, matrix: &mut Matrix) -> Result<(), FactorizationError> {
        let size = self.pivots.len();
        assert_eq!(matrix.shape(), (size, size));
        with_simd!(256, |simd| self.eliminate(simd, matrix));
        if matrix.is_finite() {
            return Ok(());
        }
        matrix.clear_padding();
        Err(FactorizationError::Singular { size })
    }

    /// Gauss-Jordan elimination by column operations, pivoting on the largest entry of each row.
    #[inline(always)]
    fn eliminate(&mut self, simd: impl Simd, matrix: &mut Matrix) {
        let (size, stride, entries) = (matrix.rows, matrix.stride(), matrix.padded_mut());
        let pivot_column = self.pivot_column.padded_mut();
        for k in 0..size {
            let mut pivot = k;
            for j in k + 1..size {
                if entries[j * stride + k].abs() > entries[pivot * stride + k].abs() {
                    pivot = j;
                }
            }
            self.pivots[k] = pivot;
            for at in (0..stride / 4).map(|block| 4 * block) {
                F64x4::load(simd, entries, pivot * stride + at).store(pivot_column, at);
                F64x4::load(simd, entries, k * stride + at).store(entries, pivot * stride + at);
            }
            let reciprocal = 1.0 / std::mem::replace(&mut pivot_column[k], 1.0);
            pivot_column.iter_mut().for_each(|entry| *entry *= reciprocal);
            for j in 0..size {
                let column = &mut entries[j * stride..][..stride];
                let factor = column[k];
                let (targets, sources) =
                    (column.as_chunks_mut::<4>().0, pivot_column.as_chunks::<4>().0);
                for (target, source) in targets.iter_mut().zip(sources) {
                    let source = F64x4::load(simd, source, 0);
                    *target = source.scale_sub(factor, F64x4::load(simd, target, 0)).to_array();
                }
                column[k] = -factor * reciprocal;
            }
            for at in (0..stride / 4).map(|block| 4 * block) {
                F64x4::load(simd, pivot_column, at).store(entries, k * stride + at);
            }
        }
        for (k, &pivot) in self.pivots.iter().enumerate().rev().filter(|(k, pivot)| k != *pivot) {
            (0..size).for_each(|j| entries.swap(j * stride + k, j * stride + pivot));
        }
    }
}
