//! The selected model in the log's units, in state-space form.

use lqr_core::vector::dot;
use lqr_core::{Cholesky, Matrix};
use serde::Serialize;

use super::block::Block;
use super::signals::{SignalStatistics, Signals};
use super::simulation::predict_outputs;
use super::structure::NoiseModel;

/// `x' = a x + b (u − u_op)`, `y = y_op + c x + d (u − u_op)`.
///
/// The last states are delay lines, one for each sample of each input's longest dead time.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StateSpaceModel {
    /// The state matrix.
    pub a: Matrix,
    /// The input matrix.
    pub b: Matrix,
    /// The output matrix.
    pub c: Matrix,
    /// The feedthrough.
    pub d: Matrix,
    /// The mean inputs, or the nearest at which the integrating outputs are steady.
    pub u_op: Vec<f64>,
    /// The outputs that are steady at `u_op`, under the load at the end of the log.
    pub y_op: Vec<f64>,
}

/// The lags and weights that interpolate a fractional `delay`.
pub(super) fn list_delay_taps(delay: f64) -> impl Iterator<Item = (usize, f64)> {
    [(delay as usize, 1.0 - delay.fract()), (delay as usize + 1, delay.fract())]
        .into_iter()
        .filter(|tap| tap.1 > 0.0)
}

impl StateSpaceModel {
    pub(super) fn new(
        blocks: &[Block],
        signals: &Signals,
        statistics: &[SignalStatistics],
    ) -> Self {
        let (inputs, outputs) = statistics.split_at(signals.inputs.len());
        let (m, p) = (inputs.len(), outputs.len());
        let mut line_starts = vec![
            blocks.iter().map(|block| block.predictor().layout.plant_state_count()).sum::<usize>(),
        ];
        for j in 0..m {
            let length =
                blocks.iter().map(|block| block.predictor().delays[j].ceil() as usize).max();
            line_starts.push(line_starts[j] + length.unwrap_or(0));
        }
        let n = line_starts[m];
        let [mut a, mut b, mut c, mut d] =
            [(n, n), (n, m), (p, n), (p, m)].map(|(rows, cols)| Matrix::zeros(rows, cols));
        for j in (0..m).filter(|&j| line_starts[j] < line_starts[j + 1]) {
            b[(line_starts[j], j)] = inputs[j].scale().recip();
            (line_starts[j] + 1..line_starts[j + 1]).for_each(|i| a[(i, i - 1)] = 1.0);
        }
        let mut first = 0;
        for block in blocks {
            let (predictor, layout) = (block.predictor(), block.predictor().layout);
            let count = layout.plant_state_count();
            // The k-th state of a chain is divided by the k-th power of the bandwidth.
            let bandwidth =
                if predictor.shift == 0.0 { 1.0 } else { predictor.estimate_bandwidth() };
            let scale = |state: usize| bandwidth.powi((state % layout.order) as i32);
            let dynamics = predictor.build_dynamics(count, false);
            for i in 0..count {
                (0..count).for_each(|k| {
                    a[(first + i, first + k)] = dynamics[(i, k)] * scale(k) / scale(i)
                });
                a[(first + i, first + i)] += predictor.shift;
                for j in 0..m {
                    for (lag, weight) in list_delay_taps(predictor.delays[j]) {
                        let entry =
                            weight * predictor.coefficients[(i, layout.input_column(j))] / scale(i);
                        match lag {
                            0 => b[(first + i, j)] = entry / inputs[j].scale(),
                            _ => a[(first + i, line_starts[j] + lag - 1)] = entry,
                        }
                    }
                }
            }
            for (l, i) in block.outputs().enumerate() {
                c[(i, first + layout.plant_state(l, 0))] = outputs[i].scale();
                (0..m).for_each(|j| {
                    d[(i, j)] =
                        predictor.feedthrough[(l, j)] * outputs[i].scale() / inputs[j].scale()
                });
            }
            first += count;
        }
        let restore = |values: Vec<f64>, statistics: &[SignalStatistics]| {
            values
                .iter()
                .zip(statistics)
                .map(|(value, signal)| signal.mean + signal.scale() * value)
                .collect()
        };
        let (u_op, y_op) = find_operating_point(blocks, signals);
        Self { a, b, c, d, u_op: restore(u_op, inputs), y_op: restore(y_op, outputs) }
    }
}

/// Returns standardized inputs and outputs that are an equilibrium.
fn find_operating_point(blocks: &[Block], signals: &Signals) -> (Vec<f64>, Vec<f64>) {
    let m = signals.inputs.len();
    // For each output: whether it integrates, then its steady value or slope as `gains · u + offset`.
    let mut equations = Vec::new();
    for block in blocks {
        let (predictor, is_integrating) = (block.predictor(), &block.structure.is_integrating);
        let gains = predictor.compute_gains(is_integrating).to_rows();
        let offsets = predictor.evaluate_transfer(
            1.0.into(),
            &[predictor.layout.constant_column()],
            is_integrating,
        );
        let loads = forecast_load(block, signals);
        for (l, gains) in gains.into_iter().enumerate() {
            equations.push((
                is_integrating[l],
                gains,
                offsets[(l, 0)] + if is_integrating[l] { 0.0 } else { loads[l] },
            ));
        }
    }
    let (mut normal, mut inputs) = (Matrix::zeros(m, m), vec![0.0; m]);
    for (_, gains, offset) in equations.iter().filter(|equation| equation.0) {
        normal.add_outer(1.0, gains, gains);
        lqr_core::vector::add_scaled(&mut inputs, -offset, gains);
    }
    // The ridge picks the solution of least norm.
    normal.add_diagonal(1e-9 * normal.trace());
    let mut factor = Cholesky::new(m);
    factor.factor_semidefinite(&normal);
    factor.solve(&mut inputs);
    let compute_output = |(is_integrating, gains, offset): &(bool, Vec<f64>, f64)| {
        Some(dot(gains, &inputs) + offset)
            .filter(|output| output.is_finite() && !is_integrating)
            .unwrap_or(0.0)
    };
    let outputs = equations.iter().map(compute_output).collect();
    (inputs, outputs)
}

/// Forecasts each output's offset from the plant's response, for a quarter of the log's length. The
/// offset's means over twelfths of the log are taken to be a first-order autoregression.
fn forecast_load(block: &Block, signals: &Signals) -> Vec<f64> {
    const BATCH_COUNT: usize = 12;
    let layout = block.predictor().layout;
    // An ARX model stays the least-squares fit, and an unstable one cannot be simulated.
    if block.predictor().shift == 0.0 || !block.predictor().is_stable(false) {
        return vec![0.0; layout.output_count];
    }
    let (problem, mut estimate) = (signals.select_outputs(block.outputs()), block.estimate.clone());
    estimate
        .initial_states
        .iter_mut()
        .for_each(|state| state[layout.plant_state_count()..].fill(0.0));
    let forecast = |(simulated, output): (Vec<f64>, &Vec<f64>)| {
        let offsets: Vec<f64> = output
            .iter()
            .zip(simulated)
            .map(|(y, simulated)| y - simulated)
            .filter(|x| !x.is_nan())
            .collect();
        let batches = offsets.rchunks_exact((offsets.len() / BATCH_COUNT).max(2));
        let batches: Vec<_> = batches.map(SignalStatistics::new).collect();
        // Inverse-variance weights: a quiet period shows the offset best.
        let weights: Vec<f64> = batches
            .iter()
            .map(|batch| (batch.standard_deviation.powi(2) + 1e-12).recip())
            .collect();
        let mut means: Vec<f64> = batches.iter().map(|batch| batch.mean).collect();
        let mean = dot(&weights, &means) / weights.iter().sum::<f64>();
        let unweighted = SignalStatistics::new(&means).mean;
        means.iter_mut().for_each(|value| *value -= unweighted);
        // The sample autocorrelation ρ is biased by −(1 + 3ρ)/n.
        let correlation = dot(&means, &means[1..]) / dot(&means, &means).max(f64::MIN_POSITIVE);
        let persistence = match correlation + (1.0 + 3.0 * correlation) / BATCH_COUNT as f64 {
            0.5.. if block.structure.noise == NoiseModel::Drift => 1.0,
            unbiased => unbiased.clamp(0.0, 1.0),
        };
        mean + (batches[0].mean - mean) * (1..=3).map(|k| persistence.powi(k)).sum::<f64>() / 3.0
    };
    predict_outputs(&estimate, &problem, 0, usize::MAX)
        .into_iter()
        .zip(problem.outputs)
        .map(forecast)
        .collect()
}
