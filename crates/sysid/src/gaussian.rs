//! A Gaussian belief about a matrix, with any covariance between its entries.

use lqr_core::{Cholesky, Matrix, ProblemError, check, vector};

use crate::{MatrixNormal, Parameterization};

/// Added to each variance, relative to itself, so that a nearly singular one can be factored.
const JITTER: f64 = 1e-10;

/// The belief `vec Θ = vec M + Fθ` with `θ ~ N(0, I)`, where `vec` stacks the columns.
///
/// `F` may have few columns: everything that they do not reach is then known exactly.
#[derive(Debug, Clone, PartialEq)]
pub struct GaussianBelief {
    mean: Matrix,
    factor: Matrix,
}

impl GaussianBelief {
    /// The belief with this mean, and this covariance of `vec Θ`, which may be singular.
    ///
    /// # Errors
    /// Unless both are finite and the covariance fits the mean and is positive semidefinite.
    pub fn new(mean: Matrix, covariance: &Matrix) -> Result<Self, ProblemError> {
        let entries = mean.rows() * mean.cols();
        check::dimension("mean", entries)?;
        check::matrix("mean", &mean, mean.rows(), mean.cols())?;
        check::semidefinite("covariance", covariance, entries)?;
        let root = Cholesky::square_root(covariance);
        let used: Vec<usize> = (0..entries).filter(|&k| k == 0 || root[(k, k)] > 0.0).collect();
        Ok(Self { mean, factor: Matrix::from_fn(entries, used.len(), |i, k| root[(i, used[k])]) })
    }

    /// The belief that `[A B]` is in `family`, with standard normal parameters.
    #[doc(hidden)]
    pub fn within(family: &Parameterization) -> Self {
        let mean = family.offset().theta();
        let mut factor = Matrix::zeros(mean.rows() * mean.cols(), family.parameters());
        for term in family.terms() {
            factor[(term.row + mean.rows() * term.column, term.parameter)] = term.value;
        }
        Self { mean, factor }
    }

    /// `M`.
    pub fn mean(&self) -> &Matrix {
        &self.mean
    }

    /// `F`, to be changed in place. It must keep its shape.
    #[doc(hidden)]
    pub fn factor_mut(&mut self) -> &mut Matrix {
        &mut self.factor
    }

    /// The covariance of `vec Θ`.
    pub fn covariance(&self) -> Matrix {
        &self.factor * &self.factor.transpose()
    }

    /// Rescales each column of `F` to length 1, where entry `(i, j)` of `Θ` is measured in units
    /// of `unit(i, j)`. A column that has no finite length there is left as it is.
    #[doc(hidden)]
    pub fn rescale(&mut self, unit: impl Fn(usize, usize) -> f64) {
        let n = self.mean.rows();
        for k in 0..self.factor.cols() {
            let column = self.factor.col_mut(k);
            let used = column.iter().enumerate().filter(|(_, value)| **value != 0.0);
            let square: f64 =
                used.map(|(index, value)| (value / unit(index % n, index / n)).powi(2)).sum();
            if square.is_normal() {
                column.iter_mut().for_each(|value| *value /= square.sqrt());
            }
        }
    }

    /// The standard deviation of each entry of `Θ`.
    pub fn deviations(&self) -> Matrix {
        let (n, d) = self.mean.shape();
        let square =
            |index| (0..self.factor.cols()).map(|k| self.factor[(index, k)].powi(2)).sum::<f64>();
        Matrix::from_fn(n, d, |i, j| square(i + n * j).sqrt())
    }

    /// Writes `E[ΔᵀΠΔ]` for the error `Δ` and `Π = weight`: the error of a prediction `Θz` costs
    /// `zᵀ · column_covariance · z`.
    #[doc(hidden)]
    pub fn write_column_covariance(&self, weight: &Matrix, column_covariance: &mut Matrix) {
        let (n, d) = self.mean.shape();
        column_covariance.set_zero();
        for k in 0..self.factor.cols() {
            let column = |j: usize| &self.factor.col(k)[j * n..][..n];
            for j in (0..d).filter(|&j| column(j).iter().any(|&value| value != 0.0)) {
                for l in 0..=j {
                    column_covariance[(l, j)] += weight.bilinear(column(l), column(j));
                    column_covariance[(j, l)] = column_covariance[(l, j)];
                }
            }
        }
    }
}

/// Bayes' rule for a [`GaussianBelief`] and a least-squares fit. Only `new` allocates.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct GaussianUpdater {
    posterior: GaussianBelief,
    /// For the fit's column covariance and for the noise: the factor, and `U` with `UUᵀ` the inverse.
    roots: [(Cholesky, Matrix); 2],
    /// The map that makes the fit's errors white, and `F` and the fit's residual under it.
    whitener: Matrix,
    white: Matrix,
    white_t: Matrix,
    residual: Vec<f64>,
    white_residual: Vec<f64>,
    precision: Matrix,
    factor: Cholesky,
    parameters: Vec<f64>,
}

impl GaussianUpdater {
    /// A workspace for distributions of the size and rank of `prior`.
    pub fn new(prior: &GaussianBelief) -> Self {
        let ((n, d), (entries, rank)) = (prior.mean.shape(), prior.factor.shape());
        Self {
            posterior: prior.clone(),
            roots: [d, n].map(|size| (Cholesky::new(size), Matrix::zeros(size, size))),
            whitener: Matrix::zeros(entries, entries),
            white: Matrix::zeros(entries, rank),
            white_t: Matrix::zeros(rank, entries),
            residual: vec![0.0; entries],
            white_residual: vec![0.0; entries],
            precision: Matrix::zeros(rank, rank),
            factor: Cholesky::new(rank),
            parameters: vec![0.0; rank],
        }
    }

    /// The result of the last call of [`GaussianUpdater::condition`] that succeeded.
    pub fn posterior(&self) -> &GaussianBelief {
        &self.posterior
    }

    /// Combines `prior` with the estimate from data alone: the leading columns of `fit`, under noise of
    /// covariance `noise`. A column with zero variance carries no information. Returns their squared
    /// Mahalanobis distance, which is `χ²` with a degree of freedom for each entry if the prior is right;
    /// or `None` if the numbers overflow.
    pub fn condition(
        &mut self,
        prior: &GaussianBelief,
        fit: &MatrixNormal,
        noise: &Matrix,
    ) -> Option<f64> {
        let n = prior.mean.rows();
        for ((factor, root), covariance) in
            self.roots.iter_mut().zip([&fit.column_covariance, noise])
        {
            root.copy_from_block(covariance, 0, 0);
            (0..root.rows()).for_each(|j| root[(j, j)] *= 1.0 + JITTER);
            factor.factor_semidefinite(root);
            root.set_zero();
            root.add_diagonal(1.0);
            factor.right_solve_lower_transpose(root);
        }
        let [(_, columns), (_, rows)] = &self.roots;
        for (j, i) in (0..prior.mean.cols()).flat_map(|j| (0..n).map(move |i| (j, i))) {
            self.residual[i + n * j] = fit.mean[(i, j)] - prior.mean[(i, j)];
            for (l, block) in self.whitener.col_mut(i + n * j).chunks_exact_mut(n).enumerate() {
                let scale = columns[(j, l)];
                block.iter_mut().enumerate().for_each(|(k, entry)| *entry = scale * rows[(i, k)]);
            }
        }
        self.whitener.mul_vec(&self.residual, &mut self.white_residual);
        self.white.set_product(&self.whitener, &prior.factor);
        self.white_t.set_transpose(&self.white);
        self.precision.set_product(&self.white_t, &self.white);
        self.precision.add_diagonal(1.0);
        self.factor.factor(&self.precision).ok()?;
        self.white_t.mul_vec(&self.white_residual, &mut self.parameters);
        self.factor.solve(&mut self.parameters);
        self.white.add_mul_vec(-1.0, &self.parameters, &mut self.white_residual);
        let mahalanobis_squared = vector::dot(&self.white_residual, &self.white_residual)
            + vector::dot(&self.parameters, &self.parameters);
        mahalanobis_squared.is_finite().then_some(())?;

        prior.factor.mul_vec(&self.parameters, &mut self.residual);
        self.posterior.mean.set_from_fn(|i, j| prior.mean[(i, j)] + self.residual[i + n * j]);
        self.posterior.factor.copy_from(&prior.factor);
        self.factor.right_solve_lower_transpose(&mut self.posterior.factor);
        Some(mahalanobis_squared)
    }
}
