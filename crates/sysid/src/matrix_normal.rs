//! A Gaussian distribution of a matrix whose rows share one covariance.

use lqr_core::Matrix;

/// A distribution of `Θ` in `y = Θz + w`: for noise of covariance `W`, entries `(i, j)` and `(k, l)`
/// have the covariance `Wᵢₖ Sⱼₗ`. Least squares gives such a posterior, with `S = (Σ zzᵀ)⁻¹`.
#[derive(Debug, Clone, PartialEq)]
pub struct MatrixNormal {
    /// The mean, outputs by regressors.
    pub mean: Matrix,
    /// `S`, regressors by regressors.
    pub column_covariance: Matrix,
}

impl MatrixNormal {
    /// Zero mean and zero covariance.
    pub fn zeros(outputs: usize, regressors: usize) -> Self {
        Self {
            mean: Matrix::zeros(outputs, regressors),
            column_covariance: Matrix::zeros(regressors, regressors),
        }
    }

    /// Copies a distribution of the same size, without allocating.
    pub fn copy_from(&mut self, other: &Self) {
        self.mean.copy_from(&other.mean);
        self.column_covariance.copy_from(&other.column_covariance);
    }

    /// `zᵀSz`: the prediction `Θz` has this times the covariance of the noise.
    pub fn leverage(&self, regressor: &[f64]) -> f64 {
        self.column_covariance.bilinear(regressor, regressor).max(0.0)
    }

    /// Conditions on a measurement of column `j` whose error has the covariance `variance · W`.
    /// With zero `variance` the column becomes known.
    #[doc(hidden)]
    pub fn condition_on_column(&mut self, j: usize, measurement: &[f64], variance: f64) {
        let total = self.column_covariance[(j, j)] + variance;
        if total <= 0.0 {
            return;
        }
        let size = self.column_covariance.rows();
        // Column `j` is read throughout, so it changes last.
        for k in (0..size).filter(|&k| k != j).chain([j]) {
            let gain = self.column_covariance[(k, j)] / total;
            if gain == 0.0 {
                continue;
            }
            for (i, measurement) in measurement.iter().enumerate() {
                self.mean[(i, k)] += gain * (measurement - self.mean[(i, j)]);
            }
            for l in 0..size {
                self.column_covariance[(l, k)] -= gain * self.column_covariance[(l, j)];
            }
        }
    }
}
