//! Appends up to eight rows to the factor at once, by block elimination.

use lqr_core::simd::{F64x8, Simd, WIDTH, padded};

use super::InverseFactor;
use crate::qp::panel_product::PanelProduct;

impl InverseFactor {
    /// The vectors in which [`push_block`](Self::push_block) expects `G`, for `row_count` rows.
    #[inline(always)]
    pub fn block_mut(&mut self, row_count: usize) -> &mut [[f64; WIDTH]] {
        &mut self.block.as_chunks_mut().0[..row_count]
    }

    /// Appends `count` rows, at most `WIDTH`, with matrix products that read `J` only twice. Lane
    /// `c` of the block must hold the column of `G` of new row `c`, on the old rows and the new.
    /// From the first pivot that is not positive, the new columns are not finite.
    #[inline(always)]
    pub fn push_block<S: Simd>(&mut self, simd: S, count: usize) {
        let (len, (columns, stride)) = (self.len, self.columns.columns_mut());
        let (old_block, new_block) = self.block.split_at_mut(len * WIDTH);
        // Y = JᵀG₁₂, and the Schur complement S = G₂₂ − YᵀY.
        let projections = &mut self.projections[..len * WIDTH];
        for first in (0..len).step_by(WIDTH) {
            let (cols, depth) =
                (WIDTH.min(len - first), (first + WIDTH).max(self.triangular_from).min(len));
            PanelProduct::new(
                (WIDTH, depth),
                (old_block, WIDTH),
                (&columns[first * stride..], stride),
            )
            .write_to(simd, (&mut projections[first * WIDTH..], WIDTH), cols);
        }
        let mut schur = [[0.0; WIDTH]; WIDTH];
        PanelProduct::new((WIDTH, len), (projections, WIDTH), (projections, WIDTH))
            .transpose_right()
            .write_to(simd, (schur.as_flattened_mut(), WIDTH), WIDTH);
        for (row, entries) in schur.iter_mut().zip(new_block.as_chunks::<WIDTH>().0).take(count) {
            *row = (F64x8::load(simd, entries, 0) - F64x8::load(simd, row, 0)).to_array();
        }
        // The new columns are [JY; −I] · U, for UUᵀ = S⁻¹.
        let root = invert_root(schur);
        PanelProduct::new((WIDTH, count), (root.as_flattened(), WIDTH), (projections, WIDTH))
            .write_to(simd, (old_block, WIDTH), len);
        for column in
            columns.chunks_exact_mut(stride).take(len * usize::from(padded(len) < len + count))
        {
            F64x8::splat(simd, 0.0).store(column, padded(len));
        }
        let (old_columns, new_columns) = columns.split_at_mut(len * stride);
        for column in new_columns.chunks_exact_mut(stride).take(count) {
            F64x8::splat(simd, 0.0).store(column, padded(len + count) - WIDTH);
        }
        for first in (0..len).step_by(3 * WIDTH) {
            let start = if first < self.triangular_from { 0 } else { first };
            let shape = ((3 * WIDTH).min(len - first), len - start);
            PanelProduct::new(
                shape,
                (&old_columns[start * stride + first..], stride),
                (&old_block[start * WIDTH..], WIDTH),
            )
            .transpose_right()
            .write_to(simd, (&mut new_columns[first..], stride), count);
        }
        for (c, column) in new_columns.chunks_exact_mut(stride).take(count).enumerate() {
            for (entry, row) in column[len..len + count].iter_mut().zip(&root) {
                *entry = -row[c];
            }
        }
        self.len += count;
    }

    /// Column `j`, padded.
    #[inline(always)]
    pub fn column(&self, j: usize) -> &[f64] {
        self.columns.col(j)
    }

    /// Removes the rows from `len` on, which must have been added after the last removal.
    pub fn truncate(&mut self, len: usize) {
        self.len = len;
    }
}

/// The rows of the upper triangular `U` with `UUᵀ = S⁻¹`, by symmetric elimination. Column `c` depends
/// only on the first `c + 1` rows of `schur`.
#[inline(always)]
#[allow(clippy::reversed_empty_ranges, reason = "the last column has none after it")]
fn invert_root(mut schur: [[f64; WIDTH]; WIDTH]) -> [[f64; WIDTH]; WIDTH] {
    let mut root = [[0.0; WIDTH]; WIDTH];
    macro_rules! eliminate {
        ($($c:literal)+) => {$(
            let inverse_pivot = 1.0 / schur[$c][$c];
            root[$c][$c] = 1.0;
            for d in $c + 1..WIDTH {
                let factor = schur[$c][d] * inverse_pivot;
                for i in 0..WIDTH {
                    if i <= $c {
                        root[i][d] -= factor * root[i][$c];
                    } else if i >= d {
                        schur[d][i] -= factor * schur[$c][i];
                    }
                }
            }
            (0..$c + 1).for_each(|i| root[i][$c] *= inverse_pivot.sqrt());
        )+};
    }
    eliminate!(0 1 2 3 4 5 6 7);
    root
}
