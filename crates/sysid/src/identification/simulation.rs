//! Runs a fitted model against a log: free simulation, and tests of the one-step residuals.

use lqr_core::vector::dot;
use statrs::distribution::{ChiSquared, ContinuousCDF};

use super::filter::Filter;
use super::refine::Estimate;
use super::signals::{Problem, SignalStatistics};

const CORRELATION_LAGS: usize = 25;

/// Measured and simulated outputs, with a vector for each output and NaN in gaps.
#[derive(Debug, Clone, PartialEq)]
pub struct Simulation {
    /// The index of each row in the log.
    pub rows: Vec<usize>,
    /// The logged outputs.
    pub measured: Vec<Vec<f64>>,
    /// The model's outputs, from the inputs alone.
    pub simulated: Vec<Vec<f64>>,
    /// For each output `100 (1 − ‖y − ŷ‖ / ‖y − mean y‖)`: 100 is exact, 0 no better than the mean.
    pub fit_percent: Vec<f64>,
    /// For an unstable model, the number of rows after which the state is estimated again.
    pub restart_interval: Option<usize>,
}

/// Correlations of one-step residuals, which are zero for a complete model.
#[derive(Debug, Clone, PartialEq)]
pub struct CorrelationTest {
    /// At lags 1, 2, ….
    pub correlations: Vec<f64>,
    /// The half-width of the 95% interval of each, if the true one is zero.
    pub margin: f64,
    /// Of the portmanteau test that all are zero.
    pub p_value: f64,
}

impl CorrelationTest {
    /// Correlates `residuals[t]` with `other[t − lag]`.
    pub(super) fn new(residuals: &[f64], other: &[f64]) -> Self {
        let normalize = |values: &[f64]| -> Vec<f64> {
            let statistics = SignalStatistics::new(values);
            values
                .iter()
                .map(|x| if x.is_nan() { 0.0 } else { (x - statistics.mean) / statistics.scale() })
                .collect()
        };
        let count = residuals.iter().filter(|e| !e.is_nan()).count().max(1) as f64;
        let (residuals, other) = (normalize(residuals), normalize(other));
        let lags = 1..=CORRELATION_LAGS.min(residuals.len() / 4).max(1);
        let correlations: Vec<f64> =
            lags.map(|lag| dot(&residuals[lag..], &other) / count).collect();
        let statistic = count * dot(&correlations, &correlations);
        let distribution =
            ChiSquared::new(correlations.len() as f64).ok().filter(|_| statistic.is_finite());
        Self {
            p_value: distribution.map_or(f64::NAN, |chi| chi.sf(statistic)),
            margin: 1.96 / count.sqrt(),
            correlations,
        }
    }
}

/// Returns each output's predictions for all rows, NaN outside the segments. From `first_row` on,
/// the model simulates `horizon` rows at a time from the predictor's state.
pub(super) fn predict_outputs(
    estimate: &Estimate,
    problem: &Problem,
    first_row: usize,
    horizon: usize,
) -> Vec<Vec<f64>> {
    let layout = estimate.predictor.layout;
    let mut predictions = vec![vec![f64::NAN; problem.inputs[0].len()]; layout.output_count];
    let mut record = |start: usize, trace: &[f64]| {
        for (t, signals) in (start..).zip(trace.chunks_exact(layout.trace_width())) {
            (0..layout.output_count)
                .for_each(|l| predictions[l][t] = signals[layout.prediction_column(l)]);
        }
    };
    let mut predictor = Filter::new(&estimate.predictor, problem);
    let mut simulator = Filter::new(&estimate.predictor, problem);
    for (segment, state) in problem.segments.iter().zip(&estimate.initial_states) {
        predictor.set_state(state);
        if horizon == 1 {
            predictor.run(segment, segment.rows.clone(), true, &mut record);
            continue;
        }
        let mut position = segment.rows.start;
        for start in (first_row.max(position)..segment.rows.end).step_by(horizon) {
            predictor.run(segment, position..start, true, |_, _| {});
            simulator.set_state(&predictor.state);
            simulator.run(
                segment,
                start..segment.rows.end.min(start.saturating_add(horizon)),
                false,
                &mut record,
            );
            position = start;
        }
    }
    predictions
}

/// Returns each output's one-step errors for all rows; NaN in gaps.
pub(super) fn compute_residuals(estimate: &Estimate, problem: &Problem) -> Vec<Vec<f64>> {
    let mut residuals = predict_outputs(estimate, problem, 0, 1);
    for (residuals, output) in residuals.iter_mut().zip(problem.outputs) {
        residuals.iter_mut().zip(output).for_each(|(prediction, y)| *prediction = y - *prediction);
    }
    residuals
}

pub(super) fn compute_fit_percent(measured: &[f64], simulated: &[f64]) -> f64 {
    let pairs = || {
        measured.iter().zip(simulated).filter(|(y, simulated)| !y.is_nan() && !simulated.is_nan())
    };
    let mean = pairs().map(|pair| pair.0).sum::<f64>() / pairs().count() as f64;
    let error: f64 = pairs().map(|(y, simulated)| (y - simulated).powi(2)).sum();
    let variation: f64 = pairs().map(|(y, _)| (y - mean).powi(2)).sum();
    100.0 * (1.0 - (error / variation).sqrt())
}
