//! Triangular solves from the right, in register tiles of four columns.

use super::tile::{Tile, ViewMut, ViewRef, accumulate_tile};
use crate::simd::{F64x4, Simd};

/// Four columns of `X ← XL⁻ᵀ` if `FORWARD`, else of `X ← XL⁻¹`. The columns before them, or after
/// them, must be solved.
#[derive(Clone, Copy)]
pub(super) struct Substitution<'a, const FORWARD: bool> {
    /// `L`; `None` means `X` itself, as within the factorization.
    pub lower: Option<ViewRef<'a>>,
    pub inverse_diagonal: &'a [f64],
    /// The shape of `X`.
    pub shape: (usize, usize),
    pub col: usize,
}

impl<const FORWARD: bool> Substitution<'_, FORWARD> {
    /// Solves the rows from `4 · block` down.
    #[inline(always)]
    pub fn run(self, simd: impl Simd, x: &mut ViewMut, mut block: usize) {
        while block < x.height {
            if x.height - block == 1 {
                self.solve_tile::<_, 1>(simd, x, block);
            } else {
                self.solve_tile::<_, 2>(simd, x, block);
            }
            block += 2;
        }
    }

    #[inline(always)]
    fn solve_tile<S: Simd, const R: usize>(self, simd: S, x: &mut ViewMut, block: usize) {
        let Self { shape: (rows, cols), col, .. } = self;
        let (lower, height) = (self.lower.unwrap_or(x.as_ref()), x.height);
        let get_range = |j: usize| (col + j) * height + block..(col + j) * height + block + R;
        let mut tile: Tile<S, 4, R, 4> = [[F64x4::splat(simd, 0.0); R]; 4];
        for j in 0..4 {
            if let Some(column) = x.vectors.get(get_range(j)) {
                for i in 0..R {
                    tile[j][i] = F64x4::load(simd, &column[i], 0);
                }
            }
        }
        let solved = if FORWARD { 0..col } else { col + 4..cols };
        if !solved.is_empty() {
            accumulate_tile(
                simd,
                &mut tile,
                true,
                (x.as_ref(), lower, FORWARD),
                (block, col),
                solved,
            );
        }
        for step in 0..4 {
            let j = if FORWARD { step } else { 3 - step };
            if let Some(column) = lower.vectors.get((col + j) * lower.height + col / 4) {
                for i in 0..R {
                    for k in 0..4 {
                        if !FORWARD && k > j {
                            tile[j][i] = tile[k][i].scale_sub(column[k], tile[j][i]);
                        }
                    }
                    tile[j][i] = tile[j][i] * self.inverse_diagonal[col + j];
                    for k in 0..4 {
                        if FORWARD && k > j {
                            tile[k][i] = tile[j][i].scale_sub(column[k], tile[k][i]);
                        }
                    }
                }
            }
        }
        for j in 0..4 {
            if let Some(column) = x.vectors.get_mut(get_range(j)) {
                tile[j][R - 1] = tile[j][R - 1].truncate(rows - 4 * (block + R - 1));
                for i in 0..R {
                    column[i] = tile[j][i].to_array();
                }
            }
        }
    }
}
