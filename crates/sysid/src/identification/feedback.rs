//! What determines each input: an independent source, the outputs, or the other inputs.

use serde::Serialize;

use super::signals::{Signals, factor_lagged};

const MAX_LAGS: usize = 6;
const ROWS_PER_REGRESSOR: usize = 8;
/// An input follows from other signals if they leave less than this fraction of its innovation.
const FEEDBACK_THRESHOLD: f64 = 0.03;
const COLLINEARITY_THRESHOLD: f64 = 1e-4;
/// An input is white if its own past leaves more than this fraction of its variance.
const WHITENESS_THRESHOLD: f64 = 0.8;

/// Whether a log shows what an input does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Excitation {
    /// Its effect is well above the noise.
    Enough,
    /// It never moves.
    Constant,
    /// It follows from the outputs, as in a closed loop at a constant target.
    #[serde(rename = "dependent")]
    Feedback,
    /// It follows from the other inputs.
    #[serde(rename = "dependent")]
    Collinear,
    /// Its effect is not significant.
    Weak,
}

/// When a correlation of an input with the outputs of the same sample is the plant's feedthrough.
/// It may instead be the controller's, which acts the other way round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FeedthroughRule {
    Always,
    /// If it has the sign of the plant's response. Negative feedback gives the opposite sign.
    SameSign,
    Never,
}

/// Returns, for each input, its excitation as far as the signals alone show it, and its rule.
pub(super) fn classify_inputs(signals: &Signals) -> Vec<(Excitation, FeedthroughRule)> {
    let (m, p) = (signals.inputs.len(), signals.outputs.len());
    let row_count: usize = signals.segments.iter().map(|segment| segment.rows.len()).sum();
    let lags =
        (row_count / (ROWS_PER_REGRESSOR * (m + p))).clamp(1, MAX_LAGS).min(1 + 60 / (m + p));
    let past_inputs = (1..=lags).flat_map(|lag| signals.inputs.iter().map(move |u| (&u[..], lag)));
    let outputs = (0..=lags).flat_map(|lag| signals.outputs.iter().map(move |y| (&y[..], lag)));
    let inputs: Vec<_> = signals.inputs.iter().map(|u| (&u[..], 0)).collect();
    let columns: Vec<_> = past_inputs.chain(outputs).chain(inputs.iter().copied()).collect();
    let regressor_count = 1 + columns.len() - m;
    let regression = factor_lagged(&signals.segments, &columns).solve(regressor_count);
    let gram = factor_lagged(&signals.segments, &inputs).compute_factor();

    let classify = |(j, input): (usize, &Vec<f64>)| {
        let move_count = input.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let [variance, innovation, unexplained] = [1, 1 + lags * m, regressor_count]
            .map(|prefix| regression.estimate_variance(j, prefix));
        // A controller that acts on each sample neither holds its input nor makes it white.
        let is_exogenous =
            2 * move_count < input.len() || innovation > WHITENESS_THRESHOLD * variance;
        let is_determined = regression.row_count > 3 * regressor_count
            && unexplained < FEEDBACK_THRESHOLD * innovation;
        let rule = if is_exogenous { FeedthroughRule::Always } else { FeedthroughRule::SameSign };
        if move_count == 0 {
            (Excitation::Constant, FeedthroughRule::Never)
        } else if !is_exogenous && is_determined && innovation > 1e-12 * variance {
            (Excitation::Feedback, FeedthroughRule::Never)
        } else if is_collinear(&gram, j) {
            (Excitation::Collinear, rule)
        } else {
            (Excitation::Enough, rule)
        }
    };
    signals.inputs.iter().enumerate().map(classify).collect()
}

/// `factor` is the triangular factor of `[1, inputs]`.
fn is_collinear(factor: &lqr_core::Matrix, input: usize) -> bool {
    let size = factor.cols();
    let mut qr = crate::qr::StreamingQr::new(size);
    for i in 0..size {
        let mut row: Vec<f64> = (0..size).map(|j| factor[(i, j)]).collect();
        row.swap(1 + input, size - 1);
        qr.push(&row);
    }
    let regression = qr.solve(size - 1);
    let square = |prefix| lqr_core::vector::norm(regression.get_residuals(0, prefix)).powi(2);
    square(size - 1) < COLLINEARITY_THRESHOLD * square(1)
}
