//! The operations of the Riccati and Lyapunov solvers, so that those are written once for
//! [`Matrix`] and for [`FixedMatrix`], which keeps small problems in registers.

mod fixed;

pub use fixed::FixedMatrix;

pub use crate::matrix::PIVOT_TOLERANCE;
use crate::{Cholesky, Matrix, Operand};

/// The variants of [`Dense::add_product`]. The `Lower` ones may leave any values above the diagonal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each name gives the triangle and the right-hand factor")]
pub enum ProductForm {
    Full,
    FullTransposed,
    Lower,
    LowerTransposed,
}

impl ProductForm {
    #[inline(always)]
    fn is_transposed(self) -> bool {
        matches!(self, Self::FullTransposed | Self::LowerTransposed)
    }
}

/// A matrix with a fixed capacity. Methods that overwrite it also set its shape, without allocating.
pub trait Dense: Clone {
    /// Storage for one entry per row, up to the capacity.
    type Vector: AsRef<[f64]> + AsMut<[f64]> + Clone + std::fmt::Debug;
    /// A Cholesky factor.
    type Factor: Clone + std::fmt::Debug;

    /// Zeros for `len` rows.
    fn new_vector(len: usize) -> Self::Vector;
    /// A factor with capacity for `size` rows.
    fn new_factor(size: usize) -> Self::Factor;
    /// Copies `source`.
    fn load(&mut self, source: &Matrix);
    /// Copies finite entries to `target`, which has the same shape.
    fn store(&self, target: &mut Matrix);
    /// `self = source`.
    fn assign(&mut self, source: &Self);
    /// `self = sourceᵀ`.
    fn assign_transpose(&mut self, source: &Self);
    /// `self = a · b`.
    fn assign_product(&mut self, a: &Self, b: &Self);
    /// Sets the lower triangle to that of `I + a · b`.
    fn assign_identity_plus_product(&mut self, a: &Self, b: &Self);
    /// `self += factor · a · b`, or with `bᵀ`.
    fn add_product(&mut self, form: ProductForm, factor: f64, a: &Self, b: &Self);
    /// `self += factor · other`.
    fn add_scaled(&mut self, factor: f64, other: &Self);
    /// Copies the lower triangle to the upper one.
    fn mirror_lower(&mut self);
    /// Copies the diagonal to `diagonal`, with zeros after it.
    fn read_diagonal(&self, diagonal: &mut Self::Vector);
    /// `sums[i] += Σⱼ self[i, j]² · weights[j]`.
    fn add_weighted_squares(&self, weights: &Self::Vector, sums: &mut Self::Vector);
    /// Factors the lower triangle, of at most `size` rows. `None` unless each pivot is above
    /// `tolerance` times its diagonal entry.
    fn factor(&self, size: usize, tolerance: f64, factor: &mut Self::Factor) -> Option<()>;
    /// As [`Cholesky::right_solve_lower_transpose`].
    fn right_solve_lower_transpose(&mut self, factor: &Self::Factor);
    /// As [`Cholesky::right_solve`].
    fn right_solve(&mut self, factor: &Self::Factor);
    /// Appends the columns of `other`, unless that makes more columns than rows.
    fn try_append(&mut self, other: &Self) -> Option<()>;
    /// `self = L` with `LLᵀ = gram + shift · diag(gram)`, from the lower triangle of `gram ⪰ 0`.
    fn assign_square_root(&mut self, gram: &Self, shift: f64, factor: &mut Self::Factor);
}

impl Dense for Matrix {
    type Vector = Vec<f64>;
    type Factor = Cholesky;

    fn new_vector(len: usize) -> Vec<f64> {
        vec![0.0; len.next_multiple_of(4)]
    }

    fn new_factor(size: usize) -> Cholesky {
        Cholesky::new(size)
    }

    #[inline]
    fn load(&mut self, source: &Matrix) {
        self.assign(source);
    }

    #[inline]
    fn store(&self, target: &mut Matrix) {
        target.copy_from(self);
    }

    fn assign(&mut self, source: &Self) {
        self.resize(source.rows(), source.cols());
        self.copy_from(source);
    }

    fn assign_transpose(&mut self, source: &Self) {
        self.resize(source.cols(), source.rows());
        self.set_transpose(source);
    }

    fn assign_product(&mut self, a: &Self, b: &Self) {
        self.resize(a.rows(), b.cols());
        self.set_product(a, b);
    }

    fn assign_identity_plus_product(&mut self, a: &Self, b: &Self) {
        self.resize(a.rows(), a.rows());
        self.set_zero();
        self.add_lower_product(1.0, a, b.into());
        self.add_diagonal(1.0);
    }

    #[inline]
    fn add_product(&mut self, form: ProductForm, factor: f64, a: &Self, b: &Self) {
        let b = Operand { matrix: b, is_transposed: form.is_transposed() };
        match form {
            ProductForm::Full | ProductForm::FullTransposed => self.add_product(factor, a, b),
            _ => self.add_lower_product(factor, a, b),
        }
    }

    #[inline]
    fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.add_scaled(factor, other);
    }

    #[inline]
    fn mirror_lower(&mut self) {
        self.mirror_lower();
    }

    fn read_diagonal(&self, diagonal: &mut Vec<f64>) {
        for (i, entry) in diagonal.iter_mut().enumerate() {
            *entry = if i < self.rows() { self[(i, i)] } else { 0.0 };
        }
    }

    #[inline]
    fn add_weighted_squares(&self, weights: &Vec<f64>, sums: &mut Vec<f64>) {
        self.add_weighted_squares(weights, sums);
    }

    fn factor(&self, _: usize, tolerance: f64, factor: &mut Cholesky) -> Option<()> {
        factor.resize(self.rows());
        factor.eliminate(self, tolerance).ok()
    }

    #[inline]
    fn right_solve_lower_transpose(&mut self, factor: &Cholesky) {
        factor.right_solve_lower_transpose(self);
    }

    #[inline]
    fn right_solve(&mut self, factor: &Cholesky) {
        factor.right_solve(self);
    }

    fn try_append(&mut self, other: &Self) -> Option<()> {
        let (rows, cols) = self.shape();
        (cols + other.cols() <= rows).then(|| {
            self.resize(rows, cols + other.cols());
            self.set_block(0, cols, other);
        })
    }

    fn assign_square_root(&mut self, gram: &Self, shift: f64, factor: &mut Cholesky) {
        self.assign(gram);
        (0..self.rows()).for_each(|i| self[(i, i)] *= 1.0 + shift);
        factor.resize(self.rows());
        factor.eliminate(self, shift / 4.0).ok();
        self.copy_from(factor.lower());
    }
}
