//! Views of a matrix as vectors of four entries, and the register tiles that all kernels share.

use std::ops::Range;

use super::Matrix;
use crate::simd::{F64x4, Simd, SimdVector};
use crate::with_simd;

/// The padded columns of a matrix, each `height` vectors long. Kernels work on a view so that its
/// fields stay in registers. A row index that is named `block` counts vectors.
#[derive(Clone, Copy)]
pub(crate) struct View<T> {
    pub vectors: T,
    pub height: usize,
}

pub(crate) type ViewRef<'a> = View<&'a [[f64; 4]]>;
pub(crate) type ViewMut<'a> = View<&'a mut [[f64; 4]]>;

impl Matrix {
    #[inline(always)]
    pub(crate) fn view(&self) -> ViewRef<'_> {
        View { vectors: self.padded().as_chunks().0, height: self.rows.div_ceil(4) }
    }

    #[inline(always)]
    pub(crate) fn view_mut(&mut self) -> ViewMut<'_> {
        View { height: self.rows.div_ceil(4), vectors: self.padded_mut().as_chunks_mut().0 }
    }
}

impl ViewRef<'_> {
    /// The 4×4 block at `(4·block, col)`, with zeros past the last column.
    #[inline(always)]
    pub fn load_block<S: Simd>(self, simd: S, block: usize, col: usize) -> [F64x4<S>; 4] {
        let mut columns = [F64x4::splat(simd, 0.0); 4];
        for j in 0..4 {
            if let Some(vector) = self.vectors.get((col + j) * self.height + block) {
                columns[j] = F64x4::load(simd, vector, 0);
            }
        }
        columns
    }
}

impl ViewMut<'_> {
    #[inline(always)]
    pub fn as_ref(&self) -> ViewRef<'_> {
        View { vectors: self.vectors, height: self.height }
    }

    /// Overwrites the 4×4 block at `(4·block, col)`, up to the last column. The caller keeps the
    /// padding zero.
    #[inline(always)]
    pub fn store_block<S: Simd>(&mut self, block: usize, col: usize, columns: [F64x4<S>; 4]) {
        for j in 0..4 {
            if let Some(vector) = self.vectors.get_mut((col + j) * self.height + block) {
                *vector = columns[j].to_array();
            }
        }
    }
}

/// Writes the transpose of `source` to `target`, whose `shape` is rows and columns. Each slice holds
/// its columns the given stride apart, a multiple of 4, and ends before any further column. The
/// columns of `target` are padded with zeros to a multiple of 4 entries.
#[inline]
pub fn transpose_columns(
    source: (&[f64], usize),
    target: (&mut [f64], usize),
    shape: (usize, usize),
) {
    let blocks = (shape.0.div_ceil(4), shape.1.div_ceil(4));
    transpose(
        View { vectors: source.0.as_chunks().0, height: source.1 / 4 },
        View { vectors: target.0.as_chunks_mut().0, height: target.1 / 4 },
        blocks,
    );
}

/// Writes `row_blocks × col_blocks` blocks of 4×4 entries of `target`.
#[inline]
pub(super) fn transpose(
    source: ViewRef,
    mut target: ViewMut,
    (row_blocks, col_blocks): (usize, usize),
) {
    with_simd!(256, |simd| {
        for col in 0..col_blocks {
            for row in 0..row_blocks {
                target.store_block(
                    row,
                    4 * col,
                    F64x4::transpose(source.load_block(simd, col, 4 * row)),
                );
            }
        }
    });
}

/// `C` columns of `R` vectors, held in registers. Twelve vectors would fit the 16 of AVX2, but leave the
/// compiler no slack, and one spill halves the speed.
pub(super) type Tile<S, const W: usize, const R: usize, const C: usize> =
    [[SimdVector<S, W>; R]; C];

/// Adds to `sums`, or subtracts from it, the tile of `a · b` or `a · bᵀ` at `(4·block, col)`, summed
/// over `terms`. Columns in the padding of the product get unspecified values.
#[inline(always)]
pub(super) fn accumulate_tile<S: Simd, const W: usize, const R: usize, const C: usize>(
    simd: S,
    sums: &mut Tile<S, W, R, C>,
    subtracts: bool,
    (a, b, is_transposed): (ViewRef, ViewRef, bool),
    (block, col): (usize, usize),
    terms: Range<usize>,
) {
    // Splitting off one column at a time leaves no bounds check in the loops.
    let mut a_rest = &a.vectors[terms.start * a.height..terms.end * a.height];
    let rows = block..block + R * W / 4;
    assert!(rows.start < rows.end && rows.end <= a.height);
    macro_rules! add_term {
        ($column:expr, |$j:ident| $factor:expr) => {
            let column = $column[rows.clone()].as_flattened();
            for $j in 0..C {
                for i in 0..R {
                    let (entries, sum) = (SimdVector::load(simd, column, i * W), &mut sums[$j][i]);
                    *sum = if subtracts {
                        entries.scale_sub($factor, *sum)
                    } else {
                        entries.scale_add($factor, *sum)
                    };
                }
            }
        };
    }
    if is_transposed {
        let mut b_rest = &b.vectors[terms.start * b.height..];
        assert!(col < col + C && col + C <= 4 * b.height);
        while let Some((a_column, a_tail)) = a_rest.split_at_checked(a.height)
            && let Some((b_column, b_tail)) = b_rest.split_at_checked(b.height)
        {
            let factors = &b_column.as_flattened()[col..col + C];
            add_term!(a_column, |j| factors[j]);
            (a_rest, b_rest) = (a_tail, b_tail);
        }
    } else {
        let (entries, depth) = (b.vectors.as_flattened(), terms.end - terms.start);
        let start = 4 * col * b.height + terms.start;
        let mut columns = [&entries[start..][..depth]; C];
        for j in 1..C {
            if let Some(column) =
                entries.get(start + 4 * j * b.height..).and_then(|tail| tail.get(..depth))
            {
                columns[j] = column;
            }
        }
        for k in 0..depth {
            let Some((a_column, a_tail)) = a_rest.split_at_checked(a.height) else { break };
            add_term!(a_column, |j| columns[j][k]);
            a_rest = a_tail;
        }
    }
}
