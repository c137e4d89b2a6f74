//! A dense matrix whose in-place operations have little overhead at small sizes.

mod arithmetic;
mod cholesky;
mod convert;
mod hessenberg_qr;
mod inverse;
mod product;
mod spectrum;
mod tile;
mod triangular;

use std::ops::{Index, IndexMut};

pub(crate) use cholesky::BlockCholesky;
pub use cholesky::{Cholesky, PIVOT_TOLERANCE};
pub use inverse::Inverse;
pub use product::Operand;
pub use spectrum::Eigenvalue;
use tile::transpose;
pub use tile::transpose_columns;

/// The entries in a cache line.
const ALIGNMENT: usize = 8;

/// A dense matrix of `f64`, indexed by `(row, column)` from 0.
///
/// Methods named `set_…` and `add_…` work in place and allocate nothing; operators on references
/// allocate their result. Both panic if shapes disagree, as slice indexing does. With serde a
/// matrix is a list of rows.
///
/// ```
/// use lqr_linalg::Matrix;
///
/// let a = Matrix::from([[1.0, 2.0], [3.0, 4.0]]);
/// let mut gram = Matrix::zeros(2, 2);
/// gram.set_product(&a, a.t());
/// assert_eq!(gram, &a * &a.transpose());
/// ```
pub struct Matrix {
    rows: usize,
    cols: usize,
    /// From index `start` to the end: the columns, each padded with zeros to a multiple of four
    /// entries. `start` aligns them, at a fraction of the cost of an over-aligned allocation.
    data: Vec<f64>,
    start: usize,
}

impl Matrix {
    /// A matrix of zeros.
    #[inline(always)]
    pub fn zeros(rows: usize, cols: usize) -> Self {
        let len = pad(rows).checked_mul(cols).expect("`rows` × `cols` overflows");
        let mut matrix = Self::allocate(rows, cols, if len == 0 { 0 } else { len + ALIGNMENT - 1 });
        matrix.data.resize(matrix.start + len, 0.0);
        matrix
    }

    /// A matrix with empty `data`, which the caller fills.
    #[inline(always)]
    fn allocate(rows: usize, cols: usize, capacity: usize) -> Self {
        let data: Vec<f64> = Vec::with_capacity(capacity);
        let offset = (data.as_ptr().addr() / size_of::<f64>()).wrapping_neg() % ALIGNMENT;
        Self { rows, cols, data, start: offset.min(capacity) }
    }

    /// Changes the shape, within the capacity from construction. With `rows` unchanged the leading
    /// columns are kept; all other entries are zero.
    #[inline]
    pub(crate) fn resize(&mut self, rows: usize, cols: usize) {
        if rows != self.rows {
            self.data.truncate(self.start);
        } else if cols == self.cols {
            return;
        }
        self.data.resize(self.start + pad(rows) * cols, 0.0);
        (self.rows, self.cols) = (rows, cols);
    }

    /// The identity.
    pub fn identity(size: usize) -> Self {
        let mut matrix = Self::zeros(size, size);
        matrix.add_diagonal(1.0);
        matrix
    }

    /// A square matrix with the given diagonal.
    pub fn diagonal(entries: &[f64]) -> Self {
        Self::from_fn(entries.len(), entries.len(), |i, j| if i == j { entries[i] } else { 0.0 })
    }

    /// The matrix whose entry `(i, j)` is `entry(i, j)`.
    pub fn from_fn(rows: usize, cols: usize, entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut matrix = Self::zeros(rows, cols);
        matrix.set_from_fn(entry);
        matrix
    }

    /// Overwrites entry `(i, j)` with `entry(i, j)`, column by column.
    #[inline]
    pub fn set_from_fn(&mut self, mut entry: impl FnMut(usize, usize) -> f64) {
        for j in 0..self.cols {
            self.col_mut(j).iter_mut().enumerate().for_each(|(i, value)| *value = entry(i, j));
        }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// Rows and columns.
    #[inline]
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    /// Column `j`.
    #[inline]
    pub fn col(&self, j: usize) -> &[f64] {
        &self.data[self.start + self.stride() * j..][..self.rows]
    }

    /// Column `j`, mutably.
    #[inline]
    pub fn col_mut(&mut self, j: usize) -> &mut [f64] {
        let (start, rows) = (self.start + self.stride() * j, self.rows);
        &mut self.data[start..][..rows]
    }

    /// Copies a matrix of the same shape.
    #[inline]
    pub fn copy_from(&mut self, other: &Matrix) {
        assert_eq!(self.shape(), other.shape());
        self.padded_mut().copy_from_slice(other.padded());
    }

    /// Sets every entry to zero.
    #[inline]
    pub fn set_zero(&mut self) {
        self.padded_mut().fill(0.0);
    }

    /// Copies `block` in, with its first entry at `(row, col)`.
    pub fn set_block(&mut self, row: usize, col: usize, block: &Matrix) {
        for j in 0..block.cols {
            self.col_mut(col + j)[row..][..block.rows].copy_from_slice(block.col(j));
        }
    }

    /// Copies the block of `source` whose first entry is at `(row, col)`.
    pub fn copy_from_block(&mut self, source: &Matrix, row: usize, col: usize) {
        let rows = self.rows;
        for j in 0..self.cols {
            self.col_mut(j).copy_from_slice(&source.col(col + j)[row..][..rows]);
        }
    }

    /// Copies the transpose of `source`.
    pub fn set_transpose(&mut self, source: &Matrix) {
        assert_eq!(self.shape(), (source.cols, source.rows));
        let blocks = (self.rows.div_ceil(4), self.cols.div_ceil(4));
        transpose(source.view(), self.view_mut(), blocks);
    }

    /// The transpose, as a new matrix. [`Matrix::t`] avoids the copy in products.
    pub fn transpose(&self) -> Matrix {
        let mut transpose = Self::zeros(self.cols, self.rows);
        transpose.set_transpose(self);
        transpose
    }

    /// The distance between columns in `data`.
    #[inline(always)]
    fn stride(&self) -> usize {
        pad(self.rows)
    }

    #[inline(always)]
    fn get_offset(&self, i: usize, j: usize) -> usize {
        assert!(i < self.rows, "row index out of range");
        self.start + self.stride() * j + i
    }

    /// All columns, with their padding.
    #[inline(always)]
    fn padded(&self) -> &[f64] {
        &self.data[self.start..]
    }

    #[inline(always)]
    fn padded_mut(&mut self) -> &mut [f64] {
        &mut self.data[self.start..]
    }

    /// Restores the zeros below the last row, which `0 · ∞` turns into NaN.
    #[cold]
    fn clear_padding(&mut self) {
        let (rows, stride) = (self.rows, self.stride());
        self.padded_mut().chunks_mut(stride.max(1)).for_each(|column| column[rows..].fill(0.0));
    }
}

#[inline(always)]
fn pad(rows: usize) -> usize {
    rows.div_ceil(4) * 4
}

/// The clone keeps the capacity.
impl Clone for Matrix {
    fn clone(&self) -> Self {
        let mut clone = Self::allocate(self.rows, self.cols, self.data.capacity());
        clone.data.resize(clone.start, 0.0);
        clone.data.extend_from_slice(self.padded());
        clone
    }
}

impl PartialEq for Matrix {
    fn eq(&self, other: &Self) -> bool {
        // A chunk is compared without branches, which vectorizes.
        let is_equal =
            |(a, b): (&[f64], &[f64])| a.iter().zip(b).fold(true, |all, (a, b)| all & (a == b));
        self.shape() == other.shape()
            && self.padded().chunks(64).zip(other.padded().chunks(64)).all(is_equal)
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = f64;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.data[self.get_offset(i, j)]
    }
}

impl IndexMut<(usize, usize)> for Matrix {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        let offset = self.get_offset(i, j);
        &mut self.data[offset]
    }
}
