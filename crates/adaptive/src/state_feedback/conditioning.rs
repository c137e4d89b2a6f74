//! Conditions a matrix-normal distribution on a Gaussian prior for its leading columns.

use lqr_core::{Cholesky, Matrix};
use sysid::MatrixNormal;

#[derive(Debug, Clone)]
pub(super) struct ColumnConditioning {
    /// The mean of those columns minus the prior's.
    pub residual: Matrix,
    /// The factor of the column covariance of `residual`: the distribution's plus the prior's.
    pub factor: Cholesky,
    cross_covariance: Matrix,
}

impl ColumnConditioning {
    /// For the first `column_count` columns of a matrix of `shape`.
    pub fn new((rows, regressors): (usize, usize), column_count: usize) -> Self {
        Self {
            residual: Matrix::zeros(rows, column_count),
            factor: Cholesky::new(column_count),
            cross_covariance: Matrix::zeros(regressors, column_count),
        }
    }

    /// The Kalman update. This overwrites `residual`.
    pub fn update_distribution(&mut self, parameters: &mut MatrixNormal) {
        let Self { residual, factor, cross_covariance } = self;
        cross_covariance.copy_from_block(&parameters.column_covariance, 0, 0);
        factor.right_solve_lower_transpose(cross_covariance);
        factor.right_solve_lower_transpose(residual);
        parameters.mean.add_product(-1.0, residual, cross_covariance.t());
        parameters.column_covariance.add_product(-1.0, cross_covariance, cross_covariance.t());
    }
}
