//! What a forecaster has learned as plain polynomials, and its initialization from them.

use lqr_core::lanes::Lanes;
use lqr_core::{ProblemError, Rng, check};

use super::history::{FilteredMoves, MAX_LAGS, NOISE_COEFFICIENTS};
use super::{Forecaster, GainCurve};

/// The length of the simulated experiment that stands for a model, and the mean length of its pulses.
const SIMULATION_LENGTH: usize = 300;
const MEAN_PULSE_LENGTH: usize = 5;
/// The experiment restarts from rest when the impulse response of `1 / A` has grown by this factor.
const MAX_GROWTH: f64 = 100.0;
/// The operations of the structure search that follows the experiment.
const SEARCH_OPERATIONS: f64 = 2e6;

/// One output's equation in moves `Δs[t] = s[t] − s[t−1]`:
///
/// ```text
/// Δy[t+1] = Σₛ Σₖ coefficients[s][k] Δs[t−k] + e[t+1] + Σₖ noise_coefficients[k] e[t−k]
/// ```
#[derive(Debug, Clone, PartialEq, Default)]
pub struct CarimaEquation {
    /// A list for each output, then each input, then each disturbance, starting at lag 0.
    pub coefficients: Vec<Vec<f64>>,
    /// The moving-average coefficients of the innovation `e`.
    pub noise_coefficients: Vec<f64>,
    /// The standard deviation of `e`.
    pub noise_deviation: f64,
    /// The map from this output to the linear variable that stands for it in all the equations.
    pub gain_curve: GainCurve,
}

/// A model, and the amount of data behind it.
#[derive(Debug, Clone, PartialEq, Default)]
pub struct CarimaModel {
    /// One for each output.
    pub equations: Vec<CarimaEquation>,
    /// For each input and disturbance, the root of the sum of its squared moves in those data.
    pub excitation: Vec<f64>,
}

impl CarimaModel {
    fn validate(&self, output_count: usize, exogenous_count: usize) -> Result<(), ProblemError> {
        check::length("model", self.equations.len(), output_count)?;
        check::vector("model", &self.excitation, exogenous_count)?;
        for equation in &self.equations {
            check::length("model", equation.coefficients.len(), output_count + exogenous_count)?;
            check::non_negative("model", equation.noise_deviation)?;
            equation.gain_curve.validate()?;
            let mut lists = equation.coefficients.iter().chain([&equation.noise_coefficients]);
            lists.try_for_each(|list| check::finite("model", list))?;
        }
        Ok(())
    }

    /// Appends each output's next move, given its `errors`. `moves` holds each signal's, oldest first.
    fn simulate_step(&self, moves: &mut [Vec<f64>], errors: &[f64]) {
        let next = self.equations.iter().zip(errors).map(|(equation, error)| {
            let terms = equation.coefficients.iter().zip(&*moves);
            error + terms.map(|(values, past)| convolve(values, past)).sum::<f64>()
        });
        let next: Vec<f64> = next.collect();
        moves.iter_mut().zip(next).for_each(|(past, value)| past.push(value));
    }

    /// The number of samples for which the model can run without feedback.
    fn find_run_length(&self) -> usize {
        let deviations: Vec<f64> = self.equations.iter().map(|e| e.noise_deviation).collect();
        let mut moves = vec![Vec::new(); deviations.len()];
        self.simulate_step(&mut moves, &deviations);
        let exceeds_limit = |_: &usize| {
            self.simulate_step(&mut moves, &vec![0.0; deviations.len()]);
            let mut outputs = moves.iter().zip(&deviations);
            outputs.any(|(past, deviation)| past[past.len() - 1].abs() > MAX_GROWTH * deviation)
        };
        (MEAN_PULSE_LENGTH..SIMULATION_LENGTH).find(exceeds_limit).unwrap_or(SIMULATION_LENGTH)
    }
}

fn convolve(coefficients: &[f64], past: &[f64]) -> f64 {
    coefficients.iter().zip(past.iter().rev()).map(|(a, b)| a * b).sum()
}

impl Forecaster {
    /// The posterior mean, or `None` if no input has a detected effect. Allocates.
    pub fn export_model(&self) -> Option<CarimaModel> {
        let p = self.estimators.len();
        let exogenous = p..self.history.len();
        let equations = self.estimators.iter().map(|estimator| {
            let equation = &estimator.equation;
            let get_list =
                |term: usize| equation.coefficients[term][..equation.lags[term].end].to_vec();
            CarimaEquation {
                coefficients: (0..exogenous.end).map(get_list).collect(),
                noise_coefficients: NOISE_COEFFICIENTS
                    .iter()
                    .map(|c| c.0[estimator.search.best.lane])
                    .collect(),
                noise_deviation: estimator.noise_variance().sqrt(),
                gain_curve: estimator.curve,
            }
        });
        let excitation = exogenous.clone().map(|term| {
            let squares = self
                .estimators
                .iter()
                .map(|e| e.equations.get_square(e.layout.columns[term].start).0[0]);
            squares.fold(0.0, f64::max).sqrt()
        });
        (0..self.input_count).any(|input| self.get_effect(input).relative_error.is_finite()).then(
            || CarimaModel { equations: equations.collect(), excitation: excitation.collect() },
        )
    }

    /// Starts a new forecaster from `model`, as a conjugate prior: the data of an experiment on that
    /// model. Measurements then confirm or outweigh it as they would any earlier data. Allocates.
    ///
    /// # Errors
    /// If the model has other numbers of signals or is not finite, or its simulation overflows.
    pub fn import_model(&mut self, model: &CarimaModel) -> Result<(), ProblemError> {
        let (p, signal_count) = (self.estimators.len(), self.history.len());
        model.validate(p, signal_count - p)?;
        let (mut rng, run_length) = (Rng::new(1), model.find_run_length());
        let pulse_count = (SIMULATION_LENGTH / MEAN_PULSE_LENGTH) as f64;
        for _ in 0..SIMULATION_LENGTH.div_ceil(run_length) {
            let mut moves = vec![vec![0.0; MAX_LAGS]; signal_count];
            let mut innovations = vec![Vec::new(); p];
            let mut filtered_errors = vec![FilteredMoves::default(); p];
            let mut levels = vec![0.0; signal_count - p];
            self.history.fill(FilteredMoves::default());
            for _ in 0..run_length {
                for (j, level) in levels.iter_mut().enumerate() {
                    let previous = *level;
                    if rng.uniform_index(MEAN_PULSE_LENGTH) == 0 {
                        *level = rng.normal() * model.excitation[j] / (2.0 * pulse_count).sqrt();
                    }
                    moves[p + j].push(*level - previous);
                    self.history[p + j].push(*level - previous);
                }
                let errors =
                    model.equations.iter().zip(&mut innovations).map(|(equation, past)| {
                        let memory = convolve(&equation.noise_coefficients, past);
                        past.push(equation.noise_deviation * rng.normal());
                        memory + past[past.len() - 1]
                    });
                let errors: Vec<f64> = errors.collect();
                model.simulate_step(&mut moves, &errors);
                let output_moves: Vec<f64> =
                    moves[..p].iter().map(|past| past[past.len() - 1]).collect();
                check::finite("model", &output_moves)?;
                for (i, estimator) in self.estimators.iter_mut().enumerate() {
                    // The error is made orthogonal to the regressors, so it does not move the estimate.
                    filtered_errors[i].push(errors[i]);
                    let error: Lanes = filtered_errors[i].0[0];
                    estimator.load_row(&self.history, output_moves[i]);
                    let response = &mut estimator.row[estimator.layout.response()];
                    *response = *response - error;
                    estimator.equations.push_row(&estimator.row, 1.0, 1.0);
                    estimator.equations.add_residual(error);
                }
                self.history
                    .iter_mut()
                    .zip(output_moves)
                    .for_each(|(past, value)| past.push(value));
            }
        }
        for (estimator, equation) in self.estimators.iter_mut().zip(&model.equations) {
            (estimator.curve, estimator.curve_fit.prior) =
                (equation.gain_curve, equation.gain_curve);
            estimator.has_gain_varied |= !equation.gain_curve.is_linear();
            (0..10).for_each(|_| estimator.search_structure(SEARCH_OPERATIONS / 10.0));
            estimator.update_cautious_equation();
            (0..2).for_each(|_| estimator.save_checkpoint());
        }
        self.interrupt();
        self.update_effects();
        Ok(())
    }
}
