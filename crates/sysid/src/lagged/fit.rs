//! The least-squares model and its standard errors.

use lqr_core::vector::{dot, norm};
use lqr_core::{Cholesky, Matrix, ProblemError, Rng};

use super::ArxModel;
use super::window::{Shape, Window};
use crate::qr::{Regression, StreamingQr};

/// Why a log gives no model.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum IdentifyError {
    /// A size or an option is invalid, or the coefficients overflow.
    #[error(transparent)]
    Problem(#[from] ProblemError),
    /// There are too few steps for the number of parameters.
    #[error("the log has {actual} steps without a gap, but a model of this order needs {required}")]
    TooShort {
        /// The number of usable steps.
        actual: usize,
        /// The minimum.
        required: usize,
    },
    /// A [`Dataset`](crate::identification::Dataset) failed to deliver its rows.
    #[error("cannot read the samples: {0}")]
    Read(String),
}

/// An ARX model and its standard errors, which assume white one-step errors.
#[derive(Debug, Clone, PartialEq)]
pub struct ArxFit {
    /// The least-squares model. A coefficient that the data do not determine is zero.
    pub model: ArxModel,
    /// The number of fitted steps.
    pub step_count: usize,
    /// Of each coefficient; infinite for one that the data do not determine.
    pub standard_errors: Matrix,
    /// The steady-state change of each output (row) per unit of each input (column).
    pub gains: Matrix,
    /// Of each gain.
    pub gain_standard_errors: Matrix,
}

/// Accumulates the rows of a log for an [`ArxFit`], in constant memory.
#[derive(Debug, Clone)]
pub struct ArxEstimator {
    shape: Shape,
    window: Window,
    qr: StreamingQr,
}

impl ArxEstimator {
    /// # Errors
    /// If a size is zero or exceeds [`MAX_SIGNALS`](super::MAX_SIGNALS) or
    /// [`MAX_REGRESSORS`](super::MAX_REGRESSORS).
    pub fn new(input_count: usize, output_count: usize, lags: usize) -> Result<Self, ProblemError> {
        let shape = Shape::new(input_count, output_count, lags)?;
        let qr = StreamingQr::new(shape.regressor_count() + output_count);
        Ok(Self { shape, window: Window::new(shape), qr })
    }

    /// Appends a row: the outputs at one time, and the inputs applied from then on.
    ///
    /// # Panics
    /// If a slice has another length than was given to [`ArxEstimator::new`].
    #[inline]
    pub fn push(&mut self, inputs: &[f64], outputs: &[f64]) {
        self.window.push(inputs, outputs, |step| self.qr.push(step));
    }

    /// Declares that the next row does not follow the previous one in time.
    pub fn start_recording(&mut self) {
        self.window.clear();
    }

    pub(super) fn solve(&mut self) -> Regression {
        self.qr.solve(self.shape.regressor_count())
    }

    /// Fits the rows so far.
    ///
    /// # Errors
    /// [`IdentifyError::TooShort`] unless there are more steps than coefficients for each output.
    pub fn fit(&mut self) -> Result<ArxFit, IdentifyError> {
        let (shape, step_count) = (self.shape, self.qr.row_count());
        let (count, p) = (shape.regressor_count(), shape.output_count);
        if step_count <= count {
            return Err(IdentifyError::TooShort { actual: step_count, required: count + 1 });
        }
        let regression = self.solve();
        let rows: Vec<_> = (0..p).map(|i| regression.compute_coefficients(i)).collect();
        let mut coefficients = self.arrange_coefficients(&rows);
        (0..p).for_each(|i| coefficients[(i, count - 1)] += self.window.origin()[i]);
        let rms = |i| norm(regression.get_residuals(i, count)) / (step_count as f64).sqrt();
        let model = ArxModel::new(shape.lags, coefficients, (0..p).map(rms).collect())?;

        let covariance = self.estimate_noise_covariance(&regression);
        let response = model.invert_output_polynomial();
        let gains = &response * &model.sum_input_coefficients();
        let amplified = &(&response * &covariance) * &response.transpose();
        Ok(ArxFit {
            standard_errors: scale_errors(
                &covariance,
                &self.compute_coefficient_errors(&regression),
            ),
            gain_standard_errors: scale_errors(
                &amplified,
                &self.compute_gain_errors(&regression, &gains),
            ),
            step_count,
            model,
            gains,
        })
    }

    /// Draws `count` errors of the coefficients from their asymptotic distribution.
    pub(crate) fn sample_coefficient_errors(&mut self, count: usize) -> Vec<Matrix> {
        let (regression, mut rng) = (self.solve(), Rng::new(1));
        let root = Cholesky::square_root(&self.estimate_noise_covariance(&regression));
        let rank = regression.count_independent(usize::MAX);
        let draw = |_| {
            let noise = &rng.normal_matrix(rank, root.rows()) * &root.transpose();
            let solve = |i| regression.solve_upper(noise.col(i).to_vec());
            self.arrange_coefficients(&(0..root.rows()).map(solve).collect::<Vec<_>>())
        };
        (0..count).map(draw).collect()
    }

    /// Converts each output's coefficients from the regressor's order and origin to `[A₀ … B₀ … c]`.
    fn arrange_coefficients(&self, rows: &[Vec<f64>]) -> Matrix {
        let (indices, at_zero) =
            (self.shape.list_coefficient_indices(), self.build_zero_regressor());
        Matrix::from_fn(rows.len(), indices.len(), |i, j| match indices[j] {
            0 => dot(&rows[i], &at_zero),
            index => rows[i][index],
        })
    }

    /// The regressor of signals that are all zero, whose prediction is `c`.
    fn build_zero_regressor(&self) -> Vec<f64> {
        let lagged = self.window.origin().repeat(self.shape.lags);
        [1.0].into_iter().chain(lagged.iter().map(|origin| -origin)).collect()
    }

    fn estimate_noise_covariance(&self, regression: &Regression) -> Matrix {
        let (count, p) = (self.shape.regressor_count(), self.shape.output_count);
        let degrees_of_freedom =
            (regression.row_count - regression.count_independent(count)) as f64;
        let residuals = |i| regression.get_residuals(i, count);
        Matrix::from_fn(p, p, |i, j| dot(residuals(i), residuals(j)) / degrees_of_freedom)
    }

    fn compute_coefficient_errors(&self, regression: &Regression) -> Vec<f64> {
        let indices = 0..self.shape.regressor_count();
        let unit = |index| indices.clone().map(|j| f64::from(j == index)).collect::<Vec<_>>();
        let compute_error = |index| match index {
            0 => regression.compute_standard_error(&self.build_zero_regressor()),
            _ if regression.is_independent(index) => {
                regression.compute_standard_error(&unit(index))
            }
            _ => f64::INFINITY,
        };
        self.shape.list_coefficient_indices().into_iter().map(compute_error).collect()
    }

    /// To first order `dG = (I − ΣA)⁻¹ (ΣdA · G + ΣdB)`; this is the second factor.
    fn compute_gain_errors(&self, regression: &Regression, gains: &Matrix) -> Vec<f64> {
        let shape = self.shape;
        let compute_error = |input: usize| {
            if !regression.is_independent(shape.input_index(0, input)) {
                return f64::INFINITY;
            }
            let mut weights = vec![0.0; shape.regressor_count()];
            for lag in 0..shape.lags {
                weights[shape.output_index(lag, 0)..][..shape.output_count]
                    .copy_from_slice(gains.col(input));
                weights[shape.input_index(lag, input)] = 1.0;
            }
            regression.compute_standard_error(&weights)
        };
        (0..shape.input_count).map(compute_error).collect()
    }
}

/// Multiplies standard errors for unit noise by each output's standard deviation.
fn scale_errors(covariance: &Matrix, unit_errors: &[f64]) -> Matrix {
    Matrix::from_fn(covariance.rows(), unit_errors.len(), |i, j| match unit_errors[j] {
        f64::INFINITY => f64::INFINITY,
        error => covariance[(i, i)].sqrt() * error,
    })
}
