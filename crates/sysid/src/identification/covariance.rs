//! The covariance of a candidate's parameters, for prediction errors that need not be white.
//!
//! It is the sandwich `H⁻¹ Jᵀ S J H⁻¹` with `H = JᵀJ`. The errors' covariance `S` comes from an
//! autoregression of each output's errors, through which the Jacobian `J` is filtered.

use lqr_core::simd::{WIDTH, padded};
use lqr_core::vector::dot;
use lqr_core::{Cholesky, Matrix};

use super::candidate::Candidate;
use super::predictor::Predictor;
use super::refine::{MIN_DAMPING, extract_symmetric, substitute_states};
use super::sensitivity::{Jacobian, visit_jacobian};
use super::signals::Problem;
use super::simulation::compute_residuals;

/// Perturbations are this fraction of a standard error, so that their effects are linear.
pub(super) const PERTURBATION_SCALE: f64 = 1e-5;
const MAX_LAGS: usize = 16;

/// Returns a predictor for each column of a square root of the covariance, displaced by
/// [`PERTURBATION_SCALE`] times that column.
pub(super) fn build_perturbations(candidate: &Candidate, problem: &Problem) -> Vec<Predictor> {
    let (estimate, parameters) = (&candidate.estimate, candidate.list_parameters());
    let (all, weights) = (estimate.prepend_states(&parameters), estimate.compute_output_weights());
    let (count, size) = (parameters.len(), all.len() + 1);
    let equations = estimate.linearize(problem, &parameters);
    let coloring = Coloring::new(&compute_residuals(estimate, problem), &weights);

    let (factors, mut middle) =
        (equations.eliminate_states(MIN_DAMPING).0, Matrix::zeros(count, count));
    for ((segment, state), factor) in
        problem.segments.iter().zip(&estimate.initial_states).zip(&factors)
    {
        let (mut gram, mut history) = (Matrix::zeros(padded(size), padded(size)), Vec::new());
        visit_jacobian(&estimate.predictor, problem, (segment, state), &all, &weights, |block| {
            coloring.apply(block, &mut history);
            block.add_gram(&mut gram);
        });
        // Each parameter moves the initial state with it.
        let mut directions = Matrix::zeros(size, count);
        for k in 0..count {
            let unit: Vec<f64> = (0..count).map(|j| f64::from(j == k)).collect();
            directions.col_mut(k).copy_from_slice(&substitute_states(
                factor,
                equations.state_count,
                &unit,
                0.0,
            ));
        }
        middle.add_product(
            1.0,
            &directions.transpose(),
            &(&extract_symmetric(&gram, size) * &directions),
        );
    }
    // The damping of `H` is added here too, so that an undetermined direction has a large variance.
    let reduced = equations.eliminate_states(0.0).1;
    (0..count)
        .for_each(|k| middle[(k, k)] += MIN_DAMPING * reduced[(k, k)].abs().max(middle[(k, k)]));
    let root = &equations.compute_covariance() * &Cholesky::square_root(&middle);

    let sample_count = problem.sample_counts.iter().sum::<usize>() as f64;
    let fitted_count = (count + equations.state_count * problem.segments.len()) as f64;
    let scale = PERTURBATION_SCALE * (sample_count / (sample_count - fitted_count).max(1.0)).sqrt();
    (0..count).map(|k| estimate.predictor.displace(&parameters, root.col(k), scale)).collect()
}

/// Maps white noise to noise with the spectrum and cross-correlation of the weighted errors.
struct Coloring {
    /// For each output, the autoregressive coefficients and the innovation's standard deviation.
    filters: Vec<(Vec<f64>, f64)>,
    /// A square root of the errors' correlation matrix.
    mixing: Matrix,
}

impl Coloring {
    fn new(residuals: &[Vec<f64>], weights: &[f64]) -> Self {
        let zero_gaps = |(residuals, weight): (&Vec<f64>, &f64)| -> Vec<f64> {
            residuals.iter().map(|e| if e.is_nan() { 0.0 } else { e * weight }).collect()
        };
        let errors: Vec<_> = residuals.iter().zip(weights).map(zero_gaps).collect();
        let norms: Vec<f64> = errors.iter().map(|e| dot(e, e).sqrt().max(1e-100)).collect();
        let correlation = Matrix::from_fn(errors.len(), errors.len(), |i, l| {
            if i == l { 1.0 } else { dot(&errors[i], &errors[l]) / (norms[i] * norms[l]) }
        });
        Self {
            filters: errors.iter().map(|e| fit_autoregression(e)).collect(),
            mixing: Cholesky::square_root(&correlation),
        }
    }

    /// Filters `block` in place. `history` holds the latest filtered rows of each lane group and
    /// output, newest first.
    fn apply(&self, block: &mut Jacobian, history: &mut Vec<[[f64; WIDTH]; MAX_LAGS]>) {
        let p = self.filters.len();
        history.resize(block.values.len() / block.group_stride * p, Default::default());
        for (group, history) in
            block.values.chunks_exact_mut(block.group_stride).zip(history.chunks_exact_mut(p))
        {
            for rows in group[..block.length * WIDTH].as_chunks_mut::<WIDTH>().0.chunks_exact_mut(p)
            {
                for ((row, past), (coefficients, deviation)) in
                    rows.iter().zip(&mut *history).zip(&self.filters)
                {
                    let mut filtered = row.map(|x| x * deviation);
                    for (a, past) in coefficients.iter().zip(&*past) {
                        (0..WIDTH).for_each(|lane| filtered[lane] += a * past[lane]);
                    }
                    past.copy_within(..coefficients.len().saturating_sub(1), 1);
                    past[0] = filtered;
                }
                for (l, row) in rows.iter_mut().enumerate() {
                    *row = std::array::from_fn(|lane| {
                        (l..p).map(|i| self.mixing[(i, l)] * history[i][0][lane]).sum()
                    });
                }
            }
        }
    }
}

/// The Levinson-Durbin recursion for a signal of variance 1, with the order of the lowest AIC.
/// Returns the coefficients, and the standard deviation of the innovation.
fn fit_autoregression(errors: &[f64]) -> (Vec<f64>, f64) {
    let (energy, count) = (dot(errors, errors).max(1e-200), errors.len() as f64);
    let max_lags = MAX_LAGS.min(errors.len() / 10);
    let correlations: Vec<f64> =
        (1..=max_lags).map(|lag| dot(errors, &errors[lag..]) / energy).collect();
    let (mut coefficients, mut variance) = (Vec::<f64>::new(), 1.0);
    let mut best = (0.0, Vec::new(), 1.0);
    for k in 0..max_lags {
        let predicted: f64 =
            coefficients.iter().zip(correlations[..k].iter().rev()).map(|(a, r)| a * r).sum();
        let reflection = (correlations[k] - predicted) / variance;
        let reversed = coefficients.iter().rev();
        coefficients = coefficients
            .iter()
            .zip(reversed)
            .map(|(a, b)| a - reflection * b)
            .chain([reflection])
            .collect();
        variance *= 1.0 - reflection * reflection;
        let aic = count * variance.ln() + 2.0 * (k + 1) as f64;
        if aic < best.0 {
            best = (aic, coefficients.clone(), variance.sqrt());
        }
    }
    (best.1, best.2)
}
