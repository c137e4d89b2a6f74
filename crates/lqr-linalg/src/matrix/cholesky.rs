//! The factorization `M = LLᵀ`, and solves with it.

use super::Matrix;
use super::tile::accumulate_tile;
use super::triangular::Substitution;
use crate::simd::F64x4;
use crate::{FactorizationError, vector, with_simd};

/// A pivot below this fraction of its diagonal entry is rounding error.
pub const PIVOT_TOLERANCE: f64 = 1e-14;

/// The Cholesky factor of a block of at most `N` rows, in scalars. A column whose pivot is not above
/// its threshold is zero.
#[derive(Debug, Clone, Copy)]
pub struct BlockCholesky<const N: usize> {
    /// The columns of `L`.
    pub(crate) lower: [[f64; N]; N],
    pub(crate) inverse_diagonal: [f64; N],
    pub(crate) pivots: [f64; N],
}

impl<const N: usize> BlockCholesky<N> {
    pub(crate) const ZERO: Self =
        Self { lower: [[0.0; N]; N], inverse_diagonal: [0.0; N], pivots: [0.0; N] };

    /// Factors the leading `size` columns. It eliminates as `LDLᵀ` does, which keeps the square roots
    /// out of the dependency chain.
    #[inline(always)]
    pub(crate) fn new(mut columns: [[f64; N]; N], size: usize, thresholds: [f64; N]) -> Self {
        let mut factor = Self::ZERO;
        for j in 0..N {
            let pivot = columns[j][j];
            factor.pivots[j] = pivot;
            if j < size && pivot > thresholds[j] + f64::MIN_POSITIVE {
                let reciprocal = 1.0 / pivot;
                factor.inverse_diagonal[j] = reciprocal * pivot.sqrt();
                for k in 0..N {
                    if k >= j {
                        factor.lower[j][k] = columns[j][k] * factor.inverse_diagonal[j];
                    }
                    for i in 0..N {
                        if k > j && i >= k {
                            columns[k][i] -= columns[j][i] * (columns[j][k] * reciprocal);
                        }
                    }
                }
            }
        }
        factor
    }
}

/// A reusable Cholesky factor of a symmetric positive definite matrix. Only `new` allocates.
#[derive(Debug, Clone)]
pub struct Cholesky {
    lower: Matrix,
    inverse_diagonal: Vec<f64>,
}

impl Cholesky {
    /// The factor of the identity.
    pub fn new(size: usize) -> Self {
        Self { lower: Matrix::identity(size), inverse_diagonal: vec![1.0; size] }
    }

    /// Factors `matrix`, of which the lower triangle is read.
    ///
    /// # Errors
    /// Unless `matrix` is finite and positive definite to working precision. The factor is then
    /// invalid.
    pub fn factor(&mut self, matrix: &Matrix) -> Result<(), FactorizationError> {
        self.eliminate(matrix, PIVOT_TOLERANCE)
    }

    /// Factors a positive semidefinite `matrix`. A column of `L` whose pivot vanishes is zero, and
    /// solves then leave that entry of the solution zero.
    pub fn factor_semidefinite(&mut self, matrix: &Matrix) {
        self.eliminate(matrix, 1e-12).ok();
    }

    /// An `L` with `LLᵀ = matrix`, for a positive semidefinite matrix that may be singular.
    pub fn square_root(matrix: &Matrix) -> Matrix {
        let mut factor = Self::new(matrix.rows);
        factor.factor_semidefinite(matrix);
        factor.lower
    }

    /// Changes the size, within the one from construction.
    pub(crate) fn resize(&mut self, size: usize) {
        self.lower.resize(size, size);
    }

    /// Left-looking, by blocks of four columns. Zeroes each column whose pivot is not above
    /// `tolerance` times its diagonal entry, and reports the first.
    pub(crate) fn eliminate(
        &mut self,
        matrix: &Matrix,
        tolerance: f64,
    ) -> Result<(), FactorizationError> {
        self.lower.copy_from(matrix);
        let (Self { lower, inverse_diagonal }, mut result) = (self, Ok(()));
        with_simd!(256, |simd| {
            let (shape, mut lower) = (matrix.shape(), lower.view_mut());
            for index in 0..lower.height {
                let (col, view) = (4 * index, lower.as_ref());
                let (size, mut block) = (shape.1 - col, view.load_block(simd, index, col));
                let mut tile = [[block[0]], [block[1]], [block[2]], [block[3]]];
                accumulate_tile(simd, &mut tile, true, (view, view, true), (index, col), 0..col);
                let (mut columns, mut thresholds) = ([[0.0; 4]; 4], [0.0; 4]);
                for j in 0..4 {
                    columns[j] = tile[j][0].to_array();
                    thresholds[j] = tolerance * block[j].to_array()[j].abs();
                }
                let factor = BlockCholesky::new(columns, size, thresholds);
                for j in 0..4 {
                    block[j] = F64x4::load(simd, &factor.lower[j], 0).truncate(size);
                    if j < size {
                        inverse_diagonal[col + j] = factor.inverse_diagonal[j];
                        if factor.inverse_diagonal[j] == 0.0 && result.is_ok() {
                            let (index, pivot) = (col + j, factor.pivots[j]);
                            result = Err(FactorizationError::NotPositiveDefinite { index, pivot });
                        }
                    }
                }
                lower.store_block(index, col, block);
                for above in 0..index {
                    lower.store_block(above, col, [F64x4::splat(simd, 0.0); 4]);
                }
                Substitution::<true> { lower: None, inverse_diagonal, shape, col }.run(
                    simd,
                    &mut lower,
                    index + 1,
                );
            }
        });
        result
    }

    /// `L`.
    pub fn lower(&self) -> &Matrix {
        &self.lower
    }

    /// `ln det M`.
    pub fn log_determinant(&self) -> f64 {
        -2.0 * self.inverse_diagonal.iter().map(|value| value.ln()).sum::<f64>()
    }

    /// `x ← L⁻¹x`.
    #[inline]
    pub fn solve_lower(&self, x: &mut [f64]) {
        for j in 0..x.len() {
            x[j] *= self.inverse_diagonal[j];
            let (done, rest) = x.split_at_mut(j + 1);
            vector::add_scaled(rest, -done[j], &self.lower.col(j)[j + 1..]);
        }
    }

    /// `x ← L⁻ᵀx`.
    #[inline]
    pub fn solve_upper(&self, x: &mut [f64]) {
        for j in (0..x.len()).rev() {
            let known = vector::dot(&self.lower.col(j)[j + 1..], &x[j + 1..]);
            x[j] = (x[j] - known) * self.inverse_diagonal[j];
        }
    }

    /// `x ← M⁻¹x`.
    #[inline]
    pub fn solve(&self, x: &mut [f64]) {
        self.solve_lower(x);
        self.solve_upper(x);
    }

    /// `X ← XL⁻ᵀ`, so that the result times its transpose is `XM⁻¹Xᵀ`.
    pub fn right_solve_lower_transpose(&self, x: &mut Matrix) {
        self.substitute::<true>(x);
    }

    /// `X ← XM⁻¹`.
    pub fn right_solve(&self, x: &mut Matrix) {
        self.substitute::<true>(x);
        self.substitute::<false>(x);
    }

    #[inline(always)]
    fn substitute<const FORWARD: bool>(&self, x: &mut Matrix) {
        assert_eq!(x.cols, self.lower.rows);
        // One or two inputs are common, and cost less than setting up a tile.
        let (rows, stride) = (x.rows, x.stride());
        match x.cols {
            1 => x.col_mut(0).iter_mut().for_each(|entry| *entry *= self.inverse_diagonal[0]),
            2 => {
                let (coupling, inverse) = (self.lower[(1, 0)], &self.inverse_diagonal[..2]);
                let (left, right) = x.padded_mut().split_at_mut(stride);
                for (left, right) in left[..rows].iter_mut().zip(right) {
                    let (first, second) = if FORWARD { (left, right) } else { (right, left) };
                    *first *= inverse[usize::from(!FORWARD)];
                    *second = (*second - coupling * *first) * inverse[usize::from(FORWARD)];
                }
            }
            _ => self.substitute_in_tiles::<FORWARD>(x),
        }
    }

    fn substitute_in_tiles<const FORWARD: bool>(&self, x: &mut Matrix) {
        with_simd!(256, |simd| {
            let (lower, inverse_diagonal) = (Some(self.lower.view()), &self.inverse_diagonal[..]);
            let (shape, count, mut x) = (x.shape(), x.cols.div_ceil(4), x.view_mut());
            for step in 0..count {
                let col = 4 * if FORWARD { step } else { count - 1 - step };
                Substitution::<FORWARD> { lower, inverse_diagonal, shape, col }
                    .run(simd, &mut x, 0);
            }
        });
    }
}
