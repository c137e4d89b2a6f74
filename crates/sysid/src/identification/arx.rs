//! Conversions between the selected model and the ARX form.

use lqr_core::{Matrix, ProblemError};

use super::block::Block;
use super::covariance::PERTURBATION_SCALE;
use super::estimator::Selection;
use super::predictor::{Layout, Predictor};
use super::realization::{StateSpaceModel, list_delay_taps};
use super::refine::Estimate;
use super::signals::{SignalStatistics, Signals};
use super::structure::{Coupling, NoiseModel, Structure};
use crate::lagged::{ArxEstimator, ArxModel};

/// Draws that represent the covariance of an ARX model.
const ARX_DRAW_COUNT: usize = 64;

impl Predictor {
    /// The predictor of the ARX coefficients `[A₀ … B₀ … c]`, for standardized signals.
    pub fn from_arx(
        coefficients: &Matrix,
        model: &ArxModel,
        statistics: &[SignalStatistics],
    ) -> Self {
        let (m, p, lags) = (model.inputs(), model.outputs(), model.lags());
        let layout = Layout { input_count: m, output_count: p, order: lags, noise_order: 0 };
        let mut predictor = Self { shift: 0.0, ..Self::zeros(layout) };
        for i in 0..p {
            let output = statistics[m + i];
            let mut constant = coefficients[(i, lags * (m + p))] - output.mean;
            for (lag, (signal, source)) in
                (0..lags).flat_map(|lag| statistics.iter().enumerate().map(move |pair| (lag, pair)))
            {
                let (index, columns) = match signal.checked_sub(m) {
                    Some(l) => (lag * p + l, [layout.plant_column(l), layout.innovation_column(l)]),
                    None => (lags * p + lag * m + signal, [layout.input_column(signal); 2]),
                };
                for column in columns {
                    predictor.coefficients[(layout.plant_state(i, lag), column)] =
                        coefficients[(i, index)] * source.scale() / output.scale();
                }
                constant += coefficients[(i, index)] * source.mean;
            }
            predictor.coefficients[(layout.plant_state(i, lags - 1), layout.constant_column())] =
                constant / output.scale();
        }
        predictor
    }
}

/// Represents the ARX `model` of `estimator` as one block.
pub(super) fn wrap_arx(
    model: &ArxModel,
    estimator: &mut ArxEstimator,
    signals: Signals,
    statistics: &[SignalStatistics],
) -> Selection {
    let (m, p) = (model.inputs(), model.outputs());
    let predictor = Predictor::from_arx(model.coefficients(), model, statistics);
    let perturb = |error: Matrix| {
        let scaled = &error * (PERTURBATION_SCALE / (ARX_DRAW_COUNT as f64).sqrt());
        Predictor::from_arx(&(model.coefficients() + &scaled), model, statistics)
    };
    let block = Block {
        first_output: 0,
        structure: Structure {
            noise: NoiseModel::Process,
            is_integrating: vec![false; p],
            couplings: vec![Coupling::Immediate; m],
        },
        estimate: Estimate::fit_initial_states(predictor, &signals.select_outputs(0..p)),
        perturbations: estimator
            .sample_coefficient_errors(ARX_DRAW_COUNT)
            .into_iter()
            .map(perturb)
            .collect(),
        alternatives: Vec::new(),
    };
    Selection { blocks: vec![block], candidates: Vec::new(), signals }
}

/// Expands `leading · δⁿ + Σ Θₖ δⁿ⁻¹⁻ᵏ`, divided by `qⁿ`, in powers of `q⁻¹`.
fn expand_polynomial(
    predictor: &Predictor,
    output: usize,
    column: usize,
    leading: f64,
) -> Vec<f64> {
    let mut polynomial = vec![leading];
    for k in 0..predictor.layout.order {
        polynomial.push(predictor.coefficients[(predictor.layout.plant_state(output, k), column)]);
        (1..polynomial.len())
            .rev()
            .for_each(|i| polynomial[i] -= predictor.shift * polynomial[i - 1]);
    }
    polynomial
}

/// Converts `blocks` to a difference equation with the same response. Feedthrough acts one sample
/// later, which is when a controller sees it. `noise` is each output's unexplained deviation.
pub(super) fn convert_to_arx(
    blocks: &[Block],
    model: &StateSpaceModel,
    statistics: &[SignalStatistics],
    noise: &[f64],
) -> Result<ArxModel, ProblemError> {
    let (inputs, outputs) = statistics.split_at(model.u_op.len());
    let (m, p) = (inputs.len(), outputs.len());
    // (output, signal, lag from 1, coefficient)
    let (mut terms, mut equation_noise) = (Vec::new(), Vec::new());
    for block in blocks {
        let (predictor, layout) = (block.predictor(), block.predictor().layout);
        for (i, row) in block.outputs().enumerate() {
            for (l, source) in block.outputs().enumerate() {
                let polynomial =
                    expand_polynomial(predictor, i, layout.plant_column(l), -f64::from(i == l));
                for (lag, &a) in polynomial.iter().enumerate() {
                    terms.extend((lag > 0).then_some((row, m + source, lag, a)));
                    let direct =
                        (0..m).map(|j| (row, j, lag + 1, -a * predictor.feedthrough[(l, j)]));
                    terms.extend(direct.filter(|term| term.3 != 0.0));
                }
                if i == l {
                    let limit = block.estimate.variances[i].sqrt() * outputs[row].scale();
                    equation_noise.push((noise[row] / measure_noise_gain(&polynomial)).min(limit));
                }
            }
            for j in 0..m {
                let polynomial = expand_polynomial(predictor, i, layout.input_column(j), 0.0);
                for (delay, weight) in list_delay_taps(predictor.delays[j]) {
                    terms.extend(
                        (1..polynomial.len())
                            .map(|lag| (row, j, lag + delay, weight * polynomial[lag])),
                    );
                }
            }
        }
    }
    let lags = terms.iter().map(|term| term.2).max().unwrap_or(1);
    crate::lagged::Shape::new(m, p, lags)?;
    let mut coefficients = Matrix::zeros(p, lags * (m + p) + 1);
    let operating_point = [&model.u_op[..], &model.y_op].concat();
    coefficients.col_mut(lags * (m + p)).copy_from_slice(&model.y_op);
    for (row, signal, lag, value) in terms {
        let value = value * outputs[row].scale() / statistics[signal].scale();
        let column =
            if signal < m { lags * p + (lag - 1) * m + signal } else { (lag - 1) * p + signal - m };
        coefficients[(row, column)] += value;
        coefficients[(row, lags * (m + p))] -= value * operating_point[signal];
    }
    ArxModel::new(lags, coefficients, equation_noise)
}

/// The norm of the first 1,000 samples of the impulse response of `1 / polynomial`, whose leading
/// coefficient is −1.
fn measure_noise_gain(polynomial: &[f64]) -> f64 {
    let mut response = vec![1.0];
    while response.len() < 1000 && response[response.len() - 1] < 1e6 {
        response.push(polynomial[1..].iter().zip(response.iter().rev()).map(|(a, y)| a * y).sum());
    }
    lqr_core::vector::norm(&response)
}
