//! The matrix product of two panels, in register-sized tiles.

use lqr_core::simd::{Accumulator, Register, Simd, combine};

/// The columns of a tile.
const TILE_COLUMNS: usize = 4;

/// `A · B` or `A · Bᵀ`. `a` and `b` are `(values, column stride)`.
#[derive(Clone, Copy)]
pub(super) struct PanelProduct<'a> {
    /// The rows of `A`, which are rounded up to whole registers, and its columns.
    height: usize,
    depth: usize,
    a: (&'a [f64], usize),
    b: (&'a [f64], usize),
    is_transposed: bool,
}

impl<'a> PanelProduct<'a> {
    /// `A · B`, for `A` of `shape`.
    #[inline(always)]
    pub fn new(shape: (usize, usize), a: (&'a [f64], usize), b: (&'a [f64], usize)) -> Self {
        Self { height: shape.0, depth: shape.1, a, b, is_transposed: false }
    }

    /// `A · Bᵀ`.
    #[inline(always)]
    pub fn transpose_right(self) -> Self {
        Self { is_transposed: true, ..self }
    }

    /// Overwrites `cols` columns of `out`, which is `(values, column stride)`.
    #[inline(always)]
    pub fn write_to<S: Simd>(self, simd: S, out: (&mut [f64], usize), cols: usize) {
        self.multiply::<S, false>(simd, out, cols);
    }

    /// Adds to `cols` columns of `out`.
    #[inline(always)]
    pub fn add_to<S: Simd>(self, simd: S, out: (&mut [f64], usize), cols: usize) {
        self.multiply::<S, true>(simd, out, cols);
    }

    #[inline(always)]
    fn multiply<S: Simd, const ADDS: bool>(
        self,
        simd: S,
        (out, stride): (&mut [f64], usize),
        cols: usize,
    ) {
        let height = Register::<S>::round_up(self.height);
        for first in (0..cols / TILE_COLUMNS).map(|tile| tile * TILE_COLUMNS) {
            let mut at = 0;
            while at < height {
                let (out, corner) = ((&mut *out, stride), (at, first));
                at += match (height - at) / Register::<S>::LANES {
                    1 => self.write_tile::<S, ADDS, 1>(simd, out, corner),
                    2 | 4 => self.write_tile::<S, ADDS, 2>(simd, out, corner),
                    _ => self.write_tile::<S, ADDS, 3>(simd, out, corner),
                };
            }
        }
        let (a, (b, b_stride)) = (self.a, self.b);
        let (term_step, column_step) =
            if self.is_transposed { (b_stride, 1) } else { (1, b_stride) };
        for column in cols / TILE_COLUMNS * TILE_COLUMNS..cols {
            combine(
                simd,
                &mut out[column * stride..][..height],
                if ADDS { Accumulator::Itself } else { Accumulator::Zero },
                a.0,
                self.depth,
                #[inline(always)]
                |k| (k * a.1, b[k * term_step + column * column_step]),
            );
        }
    }

    /// The tile of `HEIGHT` registers from row `at` and column `first`. Returns its rows.
    #[inline(always)]
    fn write_tile<S: Simd, const ADDS: bool, const HEIGHT: usize>(
        self,
        simd: S,
        (out, stride): (&mut [f64], usize),
        (at, first): (usize, usize),
    ) -> usize {
        let (lanes, len) = (Register::<S>::LANES, HEIGHT * Register::<S>::LANES);
        let mut sums = [[Register::splat(simd, 0.0); HEIGHT]; TILE_COLUMNS];
        let mut b_columns = [self.b.0; TILE_COLUMNS];
        for c in 0..TILE_COLUMNS {
            if !self.is_transposed {
                b_columns[c] = &self.b.0[(first + c) * self.b.1..][..self.depth];
            }
            for i in 0..if ADDS { HEIGHT } else { 0 } {
                sums[c][i] =
                    Register::load(simd, &out[(first + c) * stride + at..][..len], i * lanes);
            }
        }
        for k in 0..self.depth {
            let part = &self.a.0[k * self.a.1 + at..][..len];
            let b_row = if self.is_transposed {
                &self.b.0[k * self.b.1 + first..][..TILE_COLUMNS]
            } else {
                &[]
            };
            for c in 0..TILE_COLUMNS {
                let weight = if self.is_transposed { b_row[c] } else { b_columns[c][k] };
                for i in 0..HEIGHT {
                    sums[c][i] =
                        Register::load(simd, part, i * lanes).scale_add(weight, sums[c][i]);
                }
            }
        }
        for c in 0..TILE_COLUMNS {
            for i in 0..HEIGHT {
                sums[c][i].store(&mut out[(first + c) * stride + at..][..len], i * lanes);
            }
        }
        len
    }
}

#[cfg(test)]
mod tests {
    use lqr_core::Rng;
    use lqr_core::simd::run_portable;

    use super::*;

    #[test]
    fn vector_and_portable_tiles_give_the_plain_sums() {
        let rng = &mut Rng::new(1);
        for (height, depth, cols) in [(8, 1, 1), (16, 5, 4), (24, 9, 7), (32, 3, 2), (56, 11, 13)] {
            let [a, b, first] = [height * depth, depth * cols, height * cols]
                .map(|len| (0..len).map(|_| rng.normal()).collect::<Vec<_>>());
            for is_transposed in [false, true] {
                let product = match is_transposed {
                    true => PanelProduct::new((height, depth), (&a, height), (&b, cols))
                        .transpose_right(),
                    false => PanelProduct::new((height, depth), (&a, height), (&b, depth)),
                };
                let (mut vector, mut portable) = (first.clone(), first.clone());
                lqr_core::with_simd!(|simd| product.add_to(simd, (&mut vector, height), cols));
                run_portable(|simd| product.add_to(simd, (&mut portable, height), cols));
                for at in 0..height * cols {
                    let (i, j) = (at % height, at / height);
                    let term = |k| {
                        a[k * height + i]
                            * b[if is_transposed { k * cols + j } else { j * depth + k }]
                    };
                    let sum = first[at] + (0..depth).map(term).sum::<f64>();
                    assert!((vector[at] - sum).abs() + (portable[at] - sum).abs() < 1e-13);
                }
            }
        }
    }
}
