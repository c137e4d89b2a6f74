//! Exhaustive searches over each input's dead time, with models that are linear regressions.

use lqr_core::simd::{self, padded};
use lqr_core::vector::add_scaled;
use lqr_core::with_simd;

use super::refine::VARIANCE_FLOOR;
use super::signals::Problem;
use crate::qr::StreamingQr;

/// The longest dead time that is searched, in samples.
pub const MAX_DELAY: usize = 1000;
const AUTOREGRESSIVE_LAGS: usize = 4;
/// The ratio of successive time constants in the search.
const TIME_CONSTANT_RATIO: f64 = 2.5;
/// The decrease in twice the negative log-likelihood that a nonzero delay must bring.
const DELAY_PENALTY: f64 = 4.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ScanModel {
    /// `y = Σ bⱼ lag(uⱼ[t − dⱼ])`: insensitive to measurement noise.
    FirstOrder,
    /// `y[t] = Σ aₖ y[t − k] + Σ bⱼ uⱼ[t − 1 − dⱼ]`: insensitive to drift, feedback and resonance.
    Autoregressive,
}

pub(super) struct DelayScan {
    pub delays: Vec<usize>,
    /// Of the input that explains most, in samples.
    pub time_constant: f64,
    /// `N ln σ²`.
    pub cost: f64,
    /// The model's output at each row of the log; NaN where it was not fitted.
    pub fitted: Vec<f64>,
}

/// Twice the negative log prior of a dead time of `delay` samples, relative to none.
pub(super) fn compute_delay_penalty(delay: f64) -> f64 {
    2.0 * delay.ln_1p()
}

/// The long segments in a row, each after `max_delay` rows of input history with weight zero.
struct Concatenation {
    max_delay: usize,
    /// For each position, the row of the log that supplies the input, and the rows since the start
    /// of the segment's history.
    sources: Vec<(usize, usize)>,
    /// These start at position `max_delay`. `weights` is 1 where `target` is measured, else 0.
    weights: Vec<f64>,
    target: Vec<f64>,
    lagged_targets: Vec<Vec<f64>>,
}

/// One input's lagged and delayed signal.
#[derive(Clone)]
struct Feature {
    delay: usize,
    time_constant: f64,
    values: Vec<f64>,
}

/// Searches the delays of the first output of `problem`, one input at a time.
pub(super) fn scan_delays(problem: &Problem, model: ScanModel) -> DelayScan {
    let is_first_order = model == ScanModel::FirstOrder;
    let data = Concatenation::new(problem, if is_first_order { 0 } else { AUTOREGRESSIVE_LAGS });
    let max_time_constant = if is_first_order { problem.max_segment_length() as f64 } else { 0.0 };
    let time_constants: Vec<f64> = std::iter::successors(Some(0.3), |tau| {
        Some(tau * TIME_CONSTANT_RATIO).filter(|&next| next < max_time_constant)
    })
    .collect();
    let initial = time_constants[time_constants.len() / 2];
    let mut features: Vec<_> =
        problem.inputs.iter().map(|input| data.build_feature(input, initial, 0)).collect();
    for _ in 0..features.len().min(2) {
        for (j, input) in problem.inputs.iter().enumerate() {
            let mut target = data.target.clone();
            if features.len() > 1 {
                let coefficients = data.regress(&features).0;
                for k in (0..features.len()).filter(|&k| k != j) {
                    add_scaled(&mut target, -coefficients[k], &features[k].values);
                }
            }
            features[j] = data.search_feature(input, &target, &time_constants);
        }
    }
    let (coefficients, residuals) = data.regress(&features);
    let energy = |j: usize| coefficients[j].powi(2) * dot(&features[j].values, &features[j].values);
    let dominant =
        (0..features.len()).max_by(|&a, &b| energy(a).total_cmp(&energy(b))).unwrap_or(0);
    let mut fitted = vec![f64::NAN; problem.outputs[0].len()];
    for t in (0..residuals.len()).filter(|&t| data.weights[t] > 0.0) {
        fitted[data.sources[data.max_delay + t].0] = data.target[t] - residuals[t];
    }
    let count = dot(&data.weights, &data.weights).max(1.0);
    DelayScan {
        delays: features.iter().map(|feature| feature.delay).collect(),
        time_constant: features[dominant].time_constant,
        cost: count * (dot(&residuals, &residuals) / count + VARIANCE_FLOOR).ln(),
        fitted,
    }
}

impl Concatenation {
    fn new(problem: &Problem, lags: usize) -> Self {
        let (output, max_delay) =
            (&problem.outputs[0], (problem.max_segment_length() / 3).min(MAX_DELAY));
        let (mut sources, mut rows) = (Vec::new(), Vec::new());
        for segment in problem.segments.iter().filter(|segment| segment.rows.len() >= max_delay) {
            for age in 0..max_delay + segment.rows.len() {
                let t = (segment.rows.start + age).saturating_sub(max_delay);
                sources.push((t.max(segment.history_start), age));
                let is_usable =
                    age >= max_delay + lags && output[t - lags..=t].iter().all(|y| !y.is_nan());
                rows.push(is_usable.then_some(t));
            }
        }
        rows.drain(..max_delay);
        rows.resize(padded(rows.len()), None);
        sources.resize(max_delay + rows.len(), (0, 0));
        let collect =
            |lag: usize| rows.iter().map(|row| row.map_or(0.0, |t| output[t - lag])).collect();
        let weights = rows.iter().map(|row| f64::from(row.is_some())).collect();
        Self {
            max_delay,
            sources,
            weights,
            target: collect(0),
            lagged_targets: (1..=lags).map(collect).collect(),
        }
    }

    /// The response of a first-order lag to `input`, from rest, at every position.
    fn filter_input(&self, input: &[f64], time_constant: f64) -> Vec<f64> {
        let (pole, mut state) = ((-time_constant.recip()).exp(), 0.0);
        let step = |&(t, age): &(usize, usize)| {
            let response = if age == 0 { input[t] } else { state };
            state = pole * response + (1.0 - pole) * input[t];
            response
        };
        self.sources.iter().map(step).collect()
    }

    fn build_feature(&self, input: &[f64], time_constant: f64, delay: usize) -> Feature {
        let response = self.filter_input(input, time_constant);
        let values = response[self.max_delay - delay..]
            .iter()
            .zip(&self.weights)
            .map(|(x, w)| x * w)
            .collect();
        Feature { delay, time_constant, values }
    }

    /// Returns the coefficients of `features`, and the residuals.
    fn regress(&self, features: &[Feature]) -> (Vec<f64>, Vec<f64>) {
        let regressors: Vec<&Vec<f64>> = features
            .iter()
            .map(|feature| &feature.values)
            .chain(&self.lagged_targets)
            .chain([&self.weights])
            .collect();
        let (mut qr, mut row) = (StreamingQr::new(regressors.len() + 1), Vec::new());
        for t in 0..self.target.len() {
            row.clear();
            row.extend(regressors.iter().map(|regressor| regressor[t]).chain([self.target[t]]));
            qr.push(&row);
        }
        let (coefficients, mut residuals) =
            (qr.solve(regressors.len()).compute_coefficients(0), self.target.clone());
        regressors.iter().zip(&coefficients).for_each(|(x, c)| add_scaled(&mut residuals, -c, x));
        (coefficients, residuals)
    }

    /// Returns the feature of `input` that explains `target` best, after a penalty for its delay.
    fn search_feature(&self, input: &[f64], target: &[f64], time_constants: &[f64]) -> Feature {
        // (residual sum of squares, time constant, delay)
        let mut trials = Vec::new();
        for &time_constant in time_constants {
            let (basis, mut target) = (self.build_basis(time_constant), target.to_vec());
            project_out(&mut target, &basis);
            let (response, total) =
                (self.filter_input(input, time_constant), dot(&target, &target));
            let squares: Vec<f64> = response.iter().map(|x| x * x).collect();
            // A slow lag needs no fine resolution, unless the delay is shorter still.
            let advance =
                |&delay: &usize| Some(delay + 1 + (time_constant.min(delay as f64) / 4.0) as usize);
            for delay in
                std::iter::successors(Some(0), advance).take_while(|&delay| delay <= self.max_delay)
            {
                let start = self.max_delay - delay;
                let correlate = |x: &Vec<f64>| dot(x, &response[start..]).powi(2);
                let energy = dot(&self.weights, &squares[start..]);
                let remaining = energy - basis.iter().map(correlate).sum::<f64>();
                let explained =
                    if remaining > 1e-10 * energy { correlate(&target) / remaining } else { 0.0 };
                trials.push(((total - explained).max(1e-12 * total), time_constant, delay));
            }
        }
        let select = |sample_count: f64| {
            let score = |&(sum, _, delay): &(f64, f64, usize)| {
                sample_count * sum.ln()
                    + compute_delay_penalty(delay as f64)
                    + DELAY_PENALTY * f64::from(delay > 0)
            };
            let scored = trials.iter().map(|trial| (score(trial), trial));
            let best = scored.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(&trials[0], |best| best.1);
            self.build_feature(input, best.1, best.2)
        };
        // Residuals with lag-one correlation ρ are worth (1 − ρ)/(1 + ρ) as many independent ones.
        let count = dot(&self.weights, &self.weights);
        let best = select(count);
        let (mut basis, mut residuals) = (self.build_basis(best.time_constant), target.to_vec());
        extend_basis(&mut basis, best.values);
        project_out(&mut residuals, &basis);
        let lagged = lqr_core::vector::dot(&residuals, &residuals[1..]);
        let correlation = (lagged / dot(&residuals, &residuals)).clamp(0.0, 0.95);
        select(count * (1.0 - correlation) / (1.0 + correlation))
    }

    /// An orthonormal basis of the constant, and of the lagged outputs or else the free response.
    fn build_basis(&self, time_constant: f64) -> Vec<Vec<f64>> {
        let mut basis = Vec::new();
        extend_basis(&mut basis, self.weights.clone());
        self.lagged_targets.iter().for_each(|lagged| extend_basis(&mut basis, lagged.clone()));
        if self.lagged_targets.is_empty() {
            let (pole, mut state) = ((-time_constant.recip()).exp(), 1.0);
            let decay = |weight: &f64| {
                state = if state < 1e-12 { 0.0 } else { pole * state };
                weight * state
            };
            extend_basis(&mut basis, self.weights.iter().map(decay).collect());
        }
        basis
    }
}

/// `aᵀb`, for `a` of a padded length.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    with_simd!(|simd| simd::dot(simd, a, b))
}

fn project_out(vector: &mut [f64], basis: &[Vec<f64>]) {
    for unit in basis {
        add_scaled(vector, -dot(unit, vector), unit);
    }
}

/// One step of modified Gram-Schmidt; a dependent `vector` is dropped.
fn extend_basis(basis: &mut Vec<Vec<f64>>, mut vector: Vec<f64>) {
    let original = dot(&vector, &vector);
    project_out(&mut vector, basis);
    let remaining = dot(&vector, &vector);
    if remaining > 1e-16 * original {
        let scale = remaining.sqrt().recip();
        basis.push(vector.iter().map(|x| x * scale).collect());
    }
}
