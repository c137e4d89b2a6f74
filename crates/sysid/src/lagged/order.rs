//! Selects the number of lags by Akaike's final prediction error.

use super::{ArxEstimator, Shape};

const MAX_LAGS: usize = 40;
const MAX_REGRESSORS: usize = 120;
/// The limit on rows times regressors squared, which is the cost of the fit.
const MAX_OPERATIONS: f64 = 5e9;
const STEPS_PER_COEFFICIENT: usize = 5;
/// More lags must lower the root mean square error by this fraction.
const MIN_IMPROVEMENT: f64 = 0.01;
/// Residual variances below this fraction of the output's are rounding errors.
const VARIANCE_FLOOR: f64 = 1e-22;

/// Returns the fewest lags whose expected one-step error on new data is within 1% of the lowest.
/// `push_rows` pushes a sample of the log, which has `row_count` rows, to the estimator.
pub(crate) fn select_lags(
    shape: Shape,
    row_count: usize,
    push_rows: impl Fn(&mut ArxEstimator),
) -> usize {
    let count_regressors = |lags| Shape { lags, ..shape }.regressor_count();
    let max_regressors = MAX_REGRESSORS.min((MAX_OPERATIONS / row_count as f64).sqrt() as usize);
    let mut max_lags = MAX_LAGS.min(max_regressors / shape.signal_count());
    let regression = loop {
        let estimator = ArxEstimator::new(shape.input_count, shape.output_count, max_lags);
        let (Ok(mut estimator), 2..) = (estimator, max_lags) else { return 1 };
        push_rows(&mut estimator);
        let regression = estimator.solve();
        if regression.row_count >= STEPS_PER_COEFFICIENT * count_regressors(max_lags) {
            break regression;
        }
        max_lags = max_lags * 2 / 3;
    };
    // Logarithms weight the outputs equally, whatever their units.
    let compute_log_error = |lags: usize| {
        let count = count_regressors(lags);
        let log_variance = |i| {
            let floor = VARIANCE_FLOOR * regression.estimate_variance(i, 1) + f64::MIN_POSITIVE;
            regression.estimate_variance(i, count).max(floor).ln()
        };
        let mean =
            (0..shape.output_count).map(log_variance).sum::<f64>() / shape.output_count as f64;
        0.5 * (mean + (count as f64 / regression.row_count as f64).ln_1p())
    };
    let lowest = (1..=max_lags).map(compute_log_error).fold(f64::INFINITY, f64::min);
    (1..=max_lags).find(|&lags| compute_log_error(lags) <= lowest + MIN_IMPROVEMENT).unwrap_or(1)
}
