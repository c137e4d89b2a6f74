//! Standard errors of step responses and gains, by the delta method.

use lqr_core::{Inverse, Matrix};

use super::Forecaster;
use super::estimator::OutputEstimator;
use super::structure::MAX_SIZE;

/// The samples after the dead time at which a step response is compared with its standard error.
const CHECK_STEPS: [usize; 3] = [1, 5, 15];
/// With this many samples for each input and disturbance, structure selection adds a relative variance of 1.
const SELECTION_SAMPLES: f64 = 3.0;
const LENGTH: usize = CHECK_STEPS[2] + 1;

/// The early part of one output's response to a unit step of one input.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ResponseUncertainty {
    /// The samples before the first effect.
    pub dead_time: usize,
    /// The variance of the response over its square, where that is least; infinite with no effect.
    pub relative_variance: f64,
    /// The sum of the variances of the first six samples of the response.
    pub early_variance: f64,
    /// The mean variance of the first 16 samples, over their mean square.
    pub mean_relative_variance: f64,
}

impl ResponseUncertainty {
    pub(super) const NO_EFFECT: Self = Self {
        dead_time: 0,
        relative_variance: f64::INFINITY,
        early_variance: 0.0,
        mean_relative_variance: f64::INFINITY,
    };
}

impl OutputEstimator {
    /// Other outputs are held constant: for `s = (B / A) · step`, `∂s/∂bₖ = q⁻ᵏ step / A` and
    /// `∂s/∂aₖ = q⁻ᵏ⁻¹ s / A`.
    pub(super) fn compute_uncertainty(&self, term: usize) -> ResponseUncertainty {
        let (equation, layout, posterior) = (&self.equation, &self.layout, &self.search.best);
        let mut result = ResponseUncertainty::NO_EFFECT;
        if equation.lags[term].is_empty() {
            return result;
        }
        let dead_time = equation.lags[term].start;
        // `step / A`, `s` and `s / A`, from the end of the dead time.
        let (mut series, mut numerator) = ([[0.0; 3]; LENGTH], 0.0);
        for step in 0..LENGTH {
            numerator += equation.coefficients[term].get(dead_time + step).unwrap_or(&0.0);
            let mut next = [1.0, numerator, 0.0];
            for (lag, value) in equation.iter_term(layout.output).take(step) {
                (0..3).for_each(|index| next[index] += value * series[step - 1 - lag][index]);
            }
            next[2] += next[1];
            series[step] = next;
        }
        let mut sums = [0.0; 2];
        for step in CHECK_STEPS {
            let mut gradient = [0.0; MAX_SIZE];
            let gradient = &mut gradient[..posterior.structure.size()];
            for (entry, column) in gradient.iter_mut().zip(&posterior.columns) {
                let lags = layout.lags[*column].clone();
                let get =
                    |delay: usize, index| step.checked_sub(delay).map_or(0.0, |k| series[k][index]);
                if layout.columns[layout.output].contains(column) {
                    *entry = get(lags.start + 1, 2);
                } else if layout.columns[term].contains(column) {
                    *entry = lags.map(|lag| get(lag - dead_time, 0)).sum();
                }
            }
            let variance = posterior.compute_variance(gradient);
            result.relative_variance =
                result.relative_variance.min(variance / series[step][1].powi(2));
            sums = [sums[0] + variance, sums[1] + series[step][1].powi(2)];
            result.mean_relative_variance = sums[0] / sums[1];
            if step <= CHECK_STEPS[1] {
                result.early_variance += 3.0 * variance;
            }
        }
        // The posterior is conditional on a structure that was selected from many.
        let selection = (SELECTION_SAMPLES * layout.exogenous().len() as f64
            / self.equations.sample_count)
            .powi(4)
            + self.search.structure_variances[term - layout.output_count];
        result.relative_variance += selection;
        result.mean_relative_variance += selection;
        ResponseUncertainty { dead_time, ..result }
    }
}

impl Forecaster {
    /// The steady-state gains `G = (I − ΣAₖ)⁻¹ ΣBₖ` and their standard errors, with a row for each
    /// output and a column for each input and disturbance. Allocates.
    ///
    /// A signal with no detected effect has gain 0 and an infinite standard error. An integrating
    /// output has a large gain of either sign, and a larger standard error.
    pub fn compute_gains(&self) -> (Matrix, Matrix) {
        let (p, n) = (self.estimators.len(), self.input_count + self.disturbance_count);
        let sum = |i: usize, term: usize| {
            self.estimators[i].equation.iter_term(term).map(|(_, value)| value).sum::<f64>()
        };
        let mut inverse = Matrix::from_fn(p, p, |i, k| f64::from(i == k) - sum(i, k));
        if Inverse::new(p).invert(&mut inverse).is_err() {
            inverse.set_from_fn(|_, _| f64::NAN);
        }
        let gains =
            Matrix::from_fn(p, n, |i, j| (0..p).map(|k| inverse[(i, k)] * sum(k, p + j)).sum());
        let row_variances = Matrix::from_fn(p, n, |i, j| {
            let OutputEstimator { layout, search, .. } = &self.estimators[i];
            let posterior = &search.best;
            let mut gradient = Vec::new();
            for term in 0..layout.columns.len() {
                let slope = if term < p { gains[(term, j)] } else { f64::from(term == p + j) };
                let lags = &layout.lags[posterior.structure.get_columns(layout, term)];
                gradient.extend(lags.iter().map(|lags| slope * lags.len() as f64));
            }
            posterior.compute_variance(&mut gradient)
        });
        let errors = Matrix::from_fn(p, n, |i, j| {
            let variance: f64 =
                (0..p).map(|k| inverse[(i, k)].powi(2) * row_variances[(k, j)]).sum();
            if gains[(i, j)] == 0.0 { f64::INFINITY } else { variance.sqrt() }
        });
        let get_slope = |i: usize| self.estimators[i].curve.get_slope(self.estimators[i].level);
        [gains, errors]
            .map(|matrix| Matrix::from_fn(p, n, |i, j| matrix[(i, j)] / get_slope(i)))
            .into()
    }
}
