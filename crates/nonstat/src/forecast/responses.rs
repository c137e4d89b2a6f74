//! Simulates the estimated equations: the free response and the step responses.

use lqr_core::Matrix;
use lqr_core::lanes::{LANES, Lanes, dispatch_simd};

use super::Forecaster;
use super::history::MAX_LAGS;
use super::structure::MAX_ORDER;

/// The predicted changes of the outputs. Only `new` allocates.
#[derive(Debug, Clone)]
pub struct ResponsePrediction {
    /// Row `output · horizon + k` is the change of that output after `k + 1` samples. In column 0
    /// the inputs stay constant, and column `1 + j` is what a unit step of input `j` adds.
    pub changes: Matrix,
    horizon: usize,
    /// Each output's past and future moves in time order, with a lane for each column.
    output_moves: Vec<Lanes>,
    /// One exogenous signal's past and future moves.
    signal_moves: Vec<f64>,
}

const _: () = assert!(Forecaster::MAX_SIGNALS < LANES);

impl ResponsePrediction {
    /// Buffers for `horizon` samples of the forecaster's signals.
    pub fn new(forecaster: &Forecaster, horizon: usize) -> Self {
        let p = forecaster.estimators.len();
        Self {
            changes: Matrix::zeros(horizon * p, 1 + forecaster.input_count),
            horizon,
            output_moves: vec![Lanes::default(); p * (MAX_ORDER + horizon)],
            signal_moves: vec![0.0; MAX_LAGS + horizon],
        }
    }

    /// One output's part of a column of [`changes`](Self::changes).
    pub fn get_response(&self, output: usize, column: usize) -> &[f64] {
        &self.changes.col(column)[output * self.horizon..][..self.horizon]
    }

    /// Whether every step response changes by at most 5% of its final value in the last fifth of the horizon.
    pub fn is_settling(&self) -> bool {
        let mut responses = (1..self.changes.cols())
            .flat_map(|column| self.changes.col(column).chunks_exact(self.horizon));
        responses.all(|response| {
            let last = response[self.horizon - 1];
            (last - response[self.horizon * 4 / 5]).abs() <= 0.05 * last.abs()
        })
    }

    /// Recomputes [`changes`](Self::changes). Entry `(k, j)` of `disturbance_moves` is the move of
    /// disturbance `j` in `k` samples; row 0 is the measured one that `forecaster` has yet to receive.
    /// Each output is linearized with its entry of `slopes`, a slope of its [`GainCurve`](super::GainCurve).
    ///
    /// # Panics
    /// If `disturbance_moves` has fewer than `horizon` rows, or too few columns.
    pub fn update(&mut self, forecaster: &Forecaster, disturbance_moves: &Matrix, slopes: &[f64]) {
        let (p, length) = (forecaster.estimators.len(), MAX_ORDER + self.horizon);
        dispatch_simd(
            #[inline(always)]
            || {
                for output in 0..p {
                    self.load_forcing(forecaster, output, disturbance_moves);
                }
                for step in MAX_ORDER..length {
                    for (output, estimator) in forecaster.estimators.iter().enumerate() {
                        let mut sum = self.output_moves[output * length + step];
                        for term in 0..p {
                            for (lag, value) in estimator.cautious_equation.iter_term(term) {
                                sum =
                                    sum + self.output_moves[term * length + step - 1 - lag] * value;
                            }
                        }
                        self.output_moves[output * length + step] = sum;
                    }
                }
                for (output, moves) in self.output_moves.chunks_exact_mut(length).enumerate() {
                    for step in MAX_ORDER + 1..length {
                        moves[step] = moves[step] + moves[step - 1];
                    }
                    for column in 0..self.changes.cols() {
                        let changes = &mut self.changes.col_mut(column)[output * self.horizon..];
                        for (change, sum) in changes.iter_mut().zip(&moves[MAX_ORDER..]) {
                            *change = sum.0[column] * slopes[output].recip();
                        }
                    }
                }
            },
        );
    }

    /// Writes an output's past moves, and the part of its future ones that no output causes.
    #[inline(always)]
    fn load_forcing(&mut self, forecaster: &Forecaster, output: usize, disturbance_moves: &Matrix) {
        let (estimator, length) = (&forecaster.estimators[output], MAX_ORDER + self.horizon);
        let (equation, layout) = (&estimator.cautious_equation, &estimator.layout);
        let signals = estimator.get_signals(&forecaster.history);
        let moves = &mut self.output_moves[output * length..][..length];
        moves.fill(Lanes::default());
        let (past, future) = moves.split_at_mut(MAX_ORDER);
        for (lag, entry) in past.iter_mut().rev().enumerate() {
            entry.0[0] = signals.get(output).get_move(lag);
        }
        for (entry, noise) in future.iter_mut().zip(equation.predict_noise(signals, layout, 0)) {
            entry.0[0] = noise;
        }
        for term in layout.output_count..layout.columns.len() {
            let (index, lags) = (term - layout.output_count, equation.lags[term].clone());
            // The transient already holds the current sample, which is `signal_moves[MAX_LAGS]`.
            let newest = MAX_LAGS - usize::from(term != layout.transient());
            self.signal_moves.fill(0.0);
            (0..lags.end)
                .for_each(|lag| self.signal_moves[newest - lag] = signals.get(term).get_move(lag));
            let mut step_count = lags.end;
            if index < forecaster.input_count {
                for (entry, &value) in
                    future.iter_mut().zip(&equation.coefficients[term][..lags.end])
                {
                    entry.0[1 + index] = value;
                }
            } else if term != layout.transient() {
                let moves = &disturbance_moves.col(index - forecaster.input_count)[..self.horizon];
                self.signal_moves[MAX_LAGS..].copy_from_slice(moves);
                step_count = self.horizon;
            }
            for (lag, value) in equation.iter_term(term) {
                for (entry, past) in
                    future.iter_mut().zip(&self.signal_moves[MAX_LAGS - lag..]).take(step_count)
                {
                    entry.0[0] += value * past;
                }
            }
        }
    }
}
