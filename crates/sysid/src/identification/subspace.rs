//! Initial models by predictor-based subspace identification (PBSID).
//!
//! A long ARX model gives the predictor's Markov parameters. The leading singular vectors of their
//! Hankel matrix times the past signals are the states, and regressions on these give `A`, `C` and
//! `K`. Every signal is a combination of the columns of one triangular factor, so the data are read
//! once.

use lqr_core::{Cholesky, Matrix};

use super::predictor::{Layout, Predictor};
use super::signals::{Problem, factor_lagged, fill_gaps};

const MAX_LAGS: usize = 20;
const MAX_REGRESSORS: usize = 72;
const ROWS_PER_REGRESSOR: usize = 5;

/// All matrices have a row for each signal, and a column for each vector of an orthonormal basis.
pub(super) struct Subspace {
    /// The states, most significant first, at `t` and at `t + 1`.
    states: Matrix,
    next_states: Matrix,
    inputs: Matrix,
    outputs: Matrix,
    delays: Vec<f64>,
}

impl Subspace {
    pub fn new(problem: &Problem, delays: &[f64]) -> Option<Self> {
        let (m, p) = (problem.inputs.len(), problem.outputs.len());
        let width = m + p;
        let lags = (MAX_REGRESSORS.min(problem.min_sample_count() / ROWS_PER_REGRESSOR) / width)
            .min(problem.max_segment_length() / 3)
            .clamp(1, MAX_LAGS);
        let mut signals = [problem.inputs, problem.outputs].concat();
        signals.iter_mut().for_each(|signal| fill_gaps(signal));
        for (input, &delay) in signals.iter_mut().zip(delays) {
            let delay = (delay as usize).min(input.len() - 1);
            input.rotate_right(delay);
            let first = input[delay];
            input[..delay].fill(first);
        }
        // Signal `s` at lag `k` is row `k · width + s`; the constant is projected out.
        let columns: Vec<_> = (0..=lags)
            .flat_map(|lag| signals.iter().map(move |signal| (&signal[..], lag)))
            .collect();
        let factor = factor_lagged(&problem.segments, &columns).compute_factor();
        let select = |first: usize, count: usize| {
            Matrix::from_fn(count, columns.len(), |i, j| factor[(1 + j, 1 + first + i)])
        };
        let (inputs, outputs) = (select(0, m), select(m, p));
        let (past, next_past) = (select(width, lags * width), select(0, lags * width));

        let markov = regress(&outputs, &inputs, &past);
        let hankel = Matrix::from_fn(lags * p, lags * width, |i, j| {
            let column = j + i / p * width;
            if column < lags * width { markov[(i % p, column)] } else { 0.0 }
        });
        let predictions = &hankel * &past;
        let (values, vectors) = (&predictions * &predictions.transpose()).symmetric_eigen();
        let rank = values.iter().filter(|&&value| value > 1e-14 * values[values.len() - 1]).count();
        let last = values.len() - 1;
        let basis = Matrix::from_fn(rank, lags * p, |i, j| {
            vectors[(j, last - i)] / values[last - i].sqrt()
        });
        let map = &basis * &hankel;
        (rank > 0).then(|| Self {
            states: &map * &past,
            next_states: &map * &next_past,
            inputs,
            outputs,
            delays: delays.to_vec(),
        })
    }

    /// Returns a predictor with `A` and `K` for `order` states per output. `B` is left zero.
    pub fn build_predictor(&self, order: usize) -> Option<Predictor> {
        let (m, p) = (self.inputs.rows(), self.outputs.rows());
        let n = order * p;
        if n > self.states.rows() {
            return None;
        }
        let truncate = |states: &Matrix| Matrix::from_fn(n, states.cols(), |i, j| states[(i, j)]);
        let states = truncate(&self.states);
        let output_map = regress(&self.outputs, &self.inputs, &states);
        let innovations = &self.outputs - &(&output_map * &states);
        let transition = regress(
            &(&truncate(&self.next_states) - &states),
            &self.inputs,
            &stack(&states, &innovations),
        );
        let dynamics = Matrix::from_fn(n, n, |i, j| transition[(i, j)]);
        let gain = Matrix::from_fn(n, p, |i, j| transition[(i, n + j)]);

        // With Δ = A − I, the canonical form has CΔⁿ = Σ Aₖ CΔⁿ⁻¹⁻ᵏ, and its k-th states are Tₖx
        // for T₀ = C and Tₖ₊₁ = TₖΔ − AₖC.
        let mut powers = vec![output_map.clone()];
        (0..order).for_each(|k| powers.push(&powers[k] * &dynamics));
        let observability = Matrix::from_fn(n, n, |i, j| powers[order - 1 - i / p][(i % p, j)]);
        let polynomial = regress(&powers[order], &Matrix::zeros(0, n), &observability);
        let layout = Layout { input_count: m, output_count: p, order, noise_order: 0 };
        let (mut predictor, mut transform) = (Predictor::zeros(layout), output_map.clone());
        predictor.delays.clone_from(&self.delays);
        for k in 0..order {
            let (a, gain) =
                (Matrix::from_fn(p, p, |i, l| polynomial[(i, k * p + l)]), &transform * &gain);
            for (i, l) in (0..p).flat_map(|i| (0..p).map(move |l| (i, l))) {
                predictor.coefficients[(layout.plant_state(i, k), layout.plant_column(l))] =
                    a[(i, l)];
                predictor.coefficients[(layout.plant_state(i, k), layout.innovation_column(l))] =
                    gain[(i, l)];
            }
            transform = &(&transform * &dynamics) - &(&a * &output_map);
        }
        Some(predictor)
    }
}

fn stack(top: &Matrix, bottom: &Matrix) -> Matrix {
    let mut stacked = Matrix::zeros(top.rows() + bottom.rows(), top.cols());
    stacked.set_block(0, 0, top);
    stacked.set_block(top.rows(), 0, bottom);
    stacked
}

/// Regresses the rows of `targets` on those of `regressors` and `nuisance`, and returns the
/// coefficients of `regressors`.
fn regress(targets: &Matrix, nuisance: &Matrix, regressors: &Matrix) -> Matrix {
    let all = stack(regressors, nuisance);
    let (transposed, mut factor) = (all.transpose(), Cholesky::new(all.rows()));
    factor.factor_semidefinite(&(&all * &transposed));
    let mut coefficients = targets * &transposed;
    factor.right_solve(&mut coefficients);
    Matrix::from_fn(targets.rows(), regressors.rows(), |i, j| coefficients[(i, j)])
}
