//! Scores a fitted model, and selects among models.

use lqr_core::{Cholesky, Eigenvalue as Complex};

use super::candidate::Candidate;
use super::covariance::PERTURBATION_SCALE;
use super::delay::compute_delay_penalty;
use super::predictor::Predictor;
use super::refine::Estimate;
use super::signals::Problem;
use super::simulation::predict_outputs;
use super::structure::NoiseModel;
use crate::qr::StreamingQr;

/// Mean squared simulation errors below this fraction of the output's variance count as equal.
const SIMULATION_FLOOR: f64 = 1e-9;
/// A candidate is eligible if its simulation error is at most this multiple of the lowest.
const SIMULATION_TOLERANCE: f64 = 1.1;
/// An unstable model must have a BIC that is lower by this much, and by this much per sample.
const INSTABILITY_PENALTY: (f64, f64) = (20.0, 0.05);
/// A mode is slow if the longest segment spans fewer than this many of its time constants.
const SLOW_MODE_RATIO: f64 = 20.0;
/// A prior against each mode that does not settle within the log, and against each that the log
/// cannot tell from an integrator but is not one. Such modes can imitate a trend.
const UNSETTLED_MODE_PENALTY: f64 = 10.0;
/// The inputs must drive a slow mode by this many standard errors.
const SIGNIFICANCE_THRESHOLD: f64 = 3.0;
/// The number of batch means that estimate the correlation time of the simulation error.
const BATCH_COUNT: usize = 16;

/// Scores of disjoint groups of outputs add up.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(super) struct Score {
    /// The Bayesian information criterion.
    pub bic: f64,
    /// The sum over the outputs of the logarithm of the root mean square simulation error.
    pub log_simulation_error: f64,
    /// How much of that logarithm the plant's parameters could remove by fitting the noise.
    pub optimism: f64,
    /// Added to that logarithm in the selection, for a high gain at unexcited frequencies.
    pub gain_penalty: f64,
    pub parameter_count: usize,
    pub is_unstable: bool,
    /// Whether a slow mode is not driven by the inputs. Its initial state then fits a disturbance,
    /// and the gain is arbitrary.
    pub has_spurious_mode: bool,
}

impl std::ops::Add for Score {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bic: self.bic + other.bic,
            log_simulation_error: self.log_simulation_error + other.log_simulation_error,
            gain_penalty: self.gain_penalty + other.gain_penalty,
            optimism: self.optimism + other.optimism,
            parameter_count: self.parameter_count + other.parameter_count,
            is_unstable: self.is_unstable || other.is_unstable,
            has_spurious_mode: self.has_spurious_mode || other.has_spurious_mode,
        }
    }
}

impl Score {
    pub fn new(candidate: &Candidate, problem: &Problem) -> Self {
        let (predictor, layout) = (candidate.predictor(), candidate.predictor().layout);
        let (parameter_count, sample_count) =
            (candidate.list_parameters().len(), problem.min_sample_count().max(1) as f64);
        // White noise is charged like first-order noise: it wins only by simulating better, since
        // an overlooked disturbance costs more accuracy than two unneeded parameters.
        let is_white = candidate.structure.noise == NoiseModel::White;
        let penalty = sample_count.ln()
            * (parameter_count + 2 * layout.output_count * usize::from(is_white)) as f64
            + 2.0 * (layout.state_count() * problem.segments.len()) as f64
            + predictor.delays.iter().copied().map(compute_delay_penalty).sum::<f64>();
        let is_unstable = !predictor.is_stable(false);
        let (log_simulation_error, correlation_time) = if is_unstable {
            (f64::INFINITY, 1.0)
        } else {
            measure_simulation_error(predictor, problem)
        };
        let plant_parameter_count =
            layout.plant_state_count() * (layout.input_count + layout.output_count);
        // Only a noise model makes the one-step errors white.
        let variance_factor = if is_white { correlation_time } else { 1.0 };
        Self {
            bic: candidate.estimate.cost
                + penalty
                + UNSETTLED_MODE_PENALTY * count_unsettled_modes(candidate, problem),
            log_simulation_error,
            gain_penalty: compute_gain_penalty(predictor),
            optimism: 0.5 * plant_parameter_count as f64 * correlation_time / sample_count,
            parameter_count,
            is_unstable,
            has_spurious_mode: !is_unstable
                && has_spurious_mode(candidate, problem, variance_factor),
        }
    }

    pub fn is_admissible(&self) -> bool {
        !self.is_unstable && !self.has_spurious_mode
    }
}

/// A standardized impulse response with a norm well above 1 amplifies frequencies that the logged
/// inputs lack, where the data do not constrain it. The penalty is a quarter of its logarithm.
fn compute_gain_penalty(predictor: &Predictor) -> f64 {
    const LENGTH: usize = 20;
    const FREE_NORM: f64 = 1.5;
    let mut energies = vec![0.0; predictor.layout.output_count];
    for input in 0..predictor.layout.input_count {
        for (energy, step) in energies.iter_mut().zip(predictor.simulate_step(input, LENGTH)) {
            *energy += step[0].powi(2) + lqr_core::vector::distance(&step[1..], &step).powi(2);
        }
    }
    energies.iter().map(|energy: &f64| 0.25 * (energy.sqrt() / FREE_NORM).max(1.0).ln()).sum()
}

fn count_unsettled_modes(candidate: &Candidate, problem: &Problem) -> f64 {
    let (poles, length) =
        (candidate.predictor().compute_poles(), problem.max_segment_length() as f64);
    let count_within =
        |limit: f64| poles.iter().filter(|&pole| (pole - 1.0).norm() * length < limit).count();
    let integrator_count = candidate.structure.is_integrating.iter().filter(|&&flag| flag).count();
    (count_within(3.0) + count_within(0.2).saturating_sub(integrator_count)) as f64
}

/// Simulates the plant from rest, and regresses its error on a constant and the step responses,
/// which stand for unknown inputs before the log. A free initial state would let a mode fit
/// disturbances. Returns the sum of the logarithms of the errors, and their correlation time.
fn measure_simulation_error(predictor: &Predictor, problem: &Problem) -> (f64, f64) {
    let (m, p) = (problem.inputs.len(), problem.outputs.len());
    let mut plant = predictor.clone();
    plant.coefficients.col_mut(plant.layout.constant_column()).fill(0.0);
    let mut errors =
        predict_outputs(&Estimate::with_zero_state(plant, problem), problem, 0, usize::MAX);
    let steps: Vec<_> =
        (0..m).map(|j| predictor.simulate_step(j, problem.max_segment_length())).collect();
    let (mut log_error, mut correlation_time, mut row) = (0.0, 0.0, vec![1.0; m + 2]);
    for (i, errors) in errors.iter_mut().enumerate() {
        errors
            .iter_mut()
            .zip(&problem.outputs[i])
            .for_each(|(simulated, y)| *simulated = y - *simulated);
        let mut residuals = Vec::with_capacity(errors.len());
        for segment in &problem.segments {
            let measured =
                || errors[segment.rows.clone()].iter().enumerate().filter(|pair| !pair.1.is_nan());
            let mut qr = StreamingQr::new(m + 2);
            for (t, &error) in measured() {
                (0..m).for_each(|j| row[1 + j] = steps[j][i][t]);
                row[m + 1] = error;
                qr.push(&row);
            }
            let weights = qr.solve(m + 1).compute_coefficients(0);
            residuals.extend(measured().map(|(t, error)| {
                error - weights[0] - (0..m).map(|j| weights[1 + j] * steps[j][i][t]).sum::<f64>()
            }));
        }
        let sum_of_squares = lqr_core::vector::dot(&residuals, &residuals)
            + SIMULATION_FLOOR * residuals.len() as f64;
        let batches = residuals.chunks(residuals.len().div_ceil(BATCH_COUNT).max(1));
        log_error += 0.5 * (sum_of_squares / residuals.len() as f64).ln();
        correlation_time += (batches.map(|batch| batch.iter().sum::<f64>().powi(2)).sum::<f64>()
            / sum_of_squares)
            .max(1.0);
    }
    (log_error, correlation_time / p as f64)
}

/// Tests the numerators of the transfer functions at each slow pole, where they are zero if no
/// input drives that mode.
fn has_spurious_mode(candidate: &Candidate, problem: &Problem, variance_factor: f64) -> bool {
    let (predictor, layout) = (candidate.predictor(), candidate.predictor().layout);
    let length = problem.max_segment_length() as f64;
    let is_slow = |pole: &Complex| pole.im >= 0.0 && -pole.norm().ln() * length < SLOW_MODE_RATIO;
    let slow_poles: Vec<Complex> = predictor.compute_poles().into_iter().filter(is_slow).collect();
    let is_simplest =
        layout.state_count() - layout.noise_order == 1 && !candidate.structure.is_integrating[0];
    if slow_poles.is_empty() || is_simplest {
        return false;
    }
    let (p, columns) =
        (layout.output_count, Vec::from_iter(layout.input_column(0)..layout.constant_column()));
    let evaluate_numerators = |predictor: &Predictor| -> Vec<Vec<Complex>> {
        let poles = predictor.compute_poles();
        let evaluate = |slow: &Complex| {
            let nearest =
                poles.iter().min_by(|a, b| (*a - slow).norm().total_cmp(&(*b - slow).norm()));
            let z = nearest.unwrap_or(slow) + 0.1 / length;
            let transfer = predictor.evaluate_transfer(z, &columns, &vec![false; p]);
            let determinant: Complex = poles.iter().map(|pole| z - pole).product();
            let entry = |k: usize| {
                determinant * Complex::new(transfer[(k % p, k / p)], transfer[(p + k % p, k / p)])
            };
            (0..p * columns.len()).map(entry).collect()
        };
        slow_poles.iter().map(evaluate).collect()
    };
    let (values, parameters) =
        (evaluate_numerators(predictor).concat(), candidate.list_parameters());
    let (root, mut variances) =
        (Cholesky::square_root(&candidate.compute_covariance(problem)), vec![0.0; values.len()]);
    for k in 0..parameters.len() {
        let perturbed =
            evaluate_numerators(&predictor.displace(&parameters, root.col(k), PERTURBATION_SCALE))
                .concat();
        (0..values.len()).for_each(|i| variances[i] += (perturbed[i] - values[i]).norm_sqr());
    }
    let threshold = variance_factor * (SIGNIFICANCE_THRESHOLD / PERTURBATION_SCALE).powi(2);
    let is_significant: Vec<bool> = values
        .iter()
        .zip(variances)
        .map(|(value, variance)| value.norm_sqr() > threshold * variance)
        .collect();
    is_significant.chunks(p * columns.len()).any(|mode| !mode.contains(&true))
}

/// Returns the index of the admissible candidate with the lowest BIC among those that simulate
/// nearly as well as the best, unless an unstable one predicts decisively better than all others.
pub(super) fn select_candidate(scores: &[Score], problem: &Problem) -> Option<usize> {
    let find_lowest_bic = |is_eligible: &dyn Fn(&Score) -> bool| {
        (0..scores.len())
            .filter(|&k| is_eligible(&scores[k]))
            .min_by(|&a, &b| scores[a].bic.total_cmp(&scores[b].bic))
    };
    let errors = scores
        .iter()
        .filter(|score| score.is_admissible())
        .map(|score| score.log_simulation_error + score.gain_penalty + score.optimism);
    let error_limit = errors.fold(f64::INFINITY, f64::min)
        + problem.outputs.len() as f64 * SIMULATION_TOLERANCE.ln();
    let penalty = INSTABILITY_PENALTY.0 + INSTABILITY_PENALTY.1 * problem.min_sample_count() as f64;
    let bic_limit = find_lowest_bic(&|score| !score.is_unstable)
        .map_or(f64::INFINITY, |k| scores[k].bic)
        - penalty;
    find_lowest_bic(&|score| score.is_unstable && score.bic < bic_limit)
        .or_else(|| {
            find_lowest_bic(&|score| {
                score.is_admissible()
                    && score.log_simulation_error + score.gain_penalty <= error_limit
            })
        })
        .or_else(|| find_lowest_bic(&|_| true))
}
