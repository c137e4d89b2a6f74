//! Bayesian linear regression of one output's move, with one noise polynomial in each SIMD lane.

use lqr_core::lanes::{LANES, Lanes, Pack, dispatch_simd};
use lqr_core::simd::{F64x8, Simd, WIDTH};
use lqr_core::with_simd;

use super::history::{PRIOR_DENOMINATOR, find_minimum_lane};
use super::normal_equations::{NormalEquations, invert, load, locate_row};
use super::structure::{Layout, MAX_ORDER, MAX_SIZE, Structure};

/// Prior variances of a term's first coefficient: of the output's own lags around `A₀`, and of
/// another signal, relative to one that would supply all the forcing.
const OWN_PRIOR_VARIANCE: f64 = 0.5;
const SIGNAL_PRIOR_VARIANCE: f64 = 1.5;
/// The ratio of the prior variances of consecutive coefficients.
pub(super) const PRIOR_DECAY: f64 = 0.7;
/// The sensor's resolution counts as this many samples of noise, since a constant reading shows none.
const QUANTIZATION_SAMPLES: f64 = 10.0;
/// The smallest innovation variance, as a fraction of the mean square of the output's moves.
const NOISE_FLOOR: f64 = 3e-4;
/// The negative log prior, in nats, for each factor `e` by which the impulse response of `1 / A`
/// outgrows a ramp within `STABILITY_SAMPLES` samples.
const INSTABILITY_PENALTY: f64 = 3.0;
const STABILITY_SAMPLES: usize = 64;
/// Added to the diagonal, relative to it, so that rounding cannot make a pivot negative.
const RIDGE: f64 = 1e-12;

/// The scales of the prior, which the previous posterior supplies (empirical Bayes).
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PriorScale {
    pub noise_variance: Lanes,
    /// The sum of squares of the part of the response that its own lags do not explain.
    pub forcing: Lanes,
}

impl PriorScale {
    /// `σ²` times the prior precision of a signal's first coefficient, over that signal's sum of squares.
    #[inline(always)]
    pub fn compute_signal_precision(&self) -> Lanes {
        let tiny = Lanes([f64::MIN_POSITIVE.sqrt(); LANES]);
        self.noise_variance * invert((self.forcing + tiny) * SIGNAL_PRIOR_VARIANCE)
    }
}

/// The Gaussian posterior of a structure's coefficients, as `LDLᵀ = ΦᵀΦ + σ²Λ` for prior precision `Λ`.
#[derive(Debug, Clone)]
pub(super) struct Posterior {
    pub structure: Structure,
    /// The layout's column for each coefficient, and then the response.
    pub columns: Vec<usize>,
    /// `L` below the diagonal and `D⁻¹` on it.
    factor: Vec<Lanes>,
    workspace: Vec<Lanes>,
    pub coefficients: Vec<Lanes>,
    pub noise_variance: Lanes,
    /// The lane with the highest evidence, and the negative log of its posterior probability.
    pub lane: usize,
    pub score: f64,
    /// The same for every lane, without the prior on stability.
    pub scores: Lanes,
}

impl Posterior {
    pub fn new(layout: &Layout) -> Self {
        Self {
            structure: Structure::new(layout),
            columns: vec![0; MAX_SIZE + 1],
            factor: vec![Lanes::default(); locate_row(MAX_SIZE + 1)],
            workspace: vec![Lanes::default(); MAX_SIZE + 1],
            coefficients: vec![Lanes::default(); MAX_SIZE],
            noise_variance: Lanes::default(),
            lane: 0,
            score: f64::INFINITY,
            scores: Lanes::default(),
        }
    }

    /// Factors the normal equations of `structure` and scores it. The prior is scaled by the data, so
    /// the result is independent of units.
    pub fn evaluate(
        &mut self,
        structure: Structure,
        layout: &Layout,
        equations: &NormalEquations,
        scale: PriorScale,
    ) {
        with_simd!(|simd| {
            self.structure = structure;
            let size = self.load_prior(layout, equations, scale);
            let log_determinant = self.factorize(simd, size, equations);
            let count = equations.sample_count;
            let mean_square = equations.get_square(layout.response()).0[0] / count;
            // An inverse-gamma prior keeps the estimate positive while there are few samples.
            let floor = mean_square * (0.2 / count + NOISE_FLOOR * count);
            let floor = floor + equations.quantization_variance * count.min(QUANTIZATION_SAMPLES);
            let residual = self.factor[locate_row(size) + size];
            self.noise_variance = Lanes::from_fn(|l| (residual.0[l].max(0.0) + floor) / count);
            let scores = equations.evidence_offset
                + Lanes::from_fn(|l| count * self.noise_variance.0[l].ln()) * 0.5
                + log_determinant * 0.5;
            self.scores = scores + Lanes([structure.compute_penalty(layout, count); LANES]);
            self.lane = find_minimum_lane(&scores);
            self.score = self.scores.0[self.lane];
        });
    }

    #[inline(always)]
    pub fn get_factor_row(&self, row: usize) -> &[Lanes] {
        &self.factor[locate_row(row)..][..=row]
    }

    /// Lists the columns, writes `σ²Λ` to the diagonal of the factor, and returns the size.
    #[inline(always)]
    fn load_prior(
        &mut self,
        layout: &Layout,
        equations: &NormalEquations,
        scale: PriorScale,
    ) -> usize {
        let tiny = Lanes([f64::MIN_POSITIVE.sqrt(); LANES]);
        let (noise, signal_precision) = (scale.noise_variance, scale.compute_signal_precision());
        let mut size = 0;
        for term in 0..layout.columns.len() {
            let columns = self.structure.get_columns(layout, term);
            if columns.is_empty() {
                continue;
            }
            let (mut precision, growth) = if term == layout.transient() {
                (equations.compute_transient_precision(noise), 1.0)
            } else if term == layout.output {
                (noise * OWN_PRIOR_VARIANCE.recip(), PRIOR_DECAY.recip())
            } else {
                let square = equations.get_square(columns.start);
                (signal_precision * square, PRIOR_DECAY.recip())
            };
            for column in columns {
                self.columns[size] = column;
                self.factor[locate_row(size) + size] =
                    precision + equations.get_square(column) * RIDGE + tiny;
                precision = precision * growth;
                size += 1;
            }
        }
        self.columns[size] = layout.response();
        size
    }

    /// Returns `ln det(I + ΦᵀΦ (σ²Λ)⁻¹)`. The last pivot is the penalized residual sum of squares.
    #[inline(always)]
    fn factorize<S: Simd>(&mut self, simd: S, size: usize, equations: &NormalEquations) -> Lanes {
        let (mut logarithm, mut product) = (Lanes::default(), Lanes([1.0; LANES]));
        for i in 0..=size {
            let sums = equations.get_row(self.columns[i]);
            let (earlier, row) = self.factor.split_at_mut(locate_row(i));
            let mut pivot = sums[self.columns[i]];
            for j in 0..i {
                let (other, entry) = (&earlier[locate_row(j)..][..=j], &sums[self.columns[j]]);
                let mut known = [F64x8::splat(simd, 0.0); 2];
                for (scaled, other) in self.workspace[..j].iter().zip(other) {
                    for half in 0..2 {
                        known[half] =
                            load(simd, scaled, half).mul_add(load(simd, other, half), known[half]);
                    }
                }
                for half in 0..2 {
                    let scaled = load(simd, entry, half) - known[half];
                    let value = scaled * load(simd, &other[j], half);
                    scaled.store(&mut self.workspace[j].0, half * WIDTH);
                    value.store(&mut row[j].0, half * WIDTH);
                    (load(simd, &pivot, half) - scaled * value).store(&mut pivot.0, half * WIDTH);
                }
            }
            if i == size {
                row[i] = pivot;
            } else {
                let precision = row[i];
                row[i] = Lanes::from_fn(|l| (pivot.0[l].max(0.0) + precision.0[l]).recip());
                product = product * row[i] * precision;
            }
            // Each factor is at least `RIDGE`, so 24 of them cannot underflow.
            if i == size || i % 24 == 23 {
                logarithm = logarithm - Lanes::from_fn(|l| product.0[l].ln());
                product = Lanes([1.0; LANES]);
            }
        }
        logarithm
    }

    /// Computes the posterior mean by back substitution, and adds the prior on its stability to the score.
    pub fn solve(&mut self, layout: &Layout) {
        let size = self.structure.size();
        self.coefficients[..size].copy_from_slice(&self.factor[locate_row(size)..][..size]);
        dispatch_simd(
            #[inline(always)]
            || {
                for i in (1..size).rev() {
                    let (value, row) = (self.coefficients[i], &self.factor[locate_row(i)..][..i]);
                    for (coefficient, &entry) in self.coefficients.iter_mut().zip(row) {
                        *coefficient = *coefficient - entry * value;
                    }
                }
            },
        );
        let own = self.structure.get_columns(layout, layout.output);
        let first = self.columns[..size].partition_point(|&column| column < own.start);
        let get_entry =
            |values: &[Lanes], lag: usize| values.get(lag).map_or(0.0, |value| value.0[self.lane]);
        let coefficients: [f64; MAX_ORDER] = std::array::from_fn(|lag| {
            get_entry(&self.coefficients[first..][..own.len()], lag)
                - get_entry(&PRIOR_DENOMINATOR, lag)
        });
        let mut response = [1.0; STABILITY_SAMPLES];
        for step in 1..STABILITY_SAMPLES {
            let past = response[..step].iter().rev();
            response[step] = coefficients.iter().zip(past).map(|(a, h)| a * h).sum();
        }
        let peak = response.iter().fold(1.0, |peak: f64, value| peak.max(value.abs()));
        self.score += INSTABILITY_PENALTY * (peak / STABILITY_SAMPLES as f64).max(1.0).ln();
    }

    /// Conditions the mean on a pole at 1, if a real pole is beyond 1 by an insignificant amount.
    /// Far more plants integrate than are slightly unstable, and the predictions differ greatly.
    pub fn project_to_stability(&mut self, layout: &Layout) {
        let (size, lane) = (self.structure.size(), self.lane);
        let mut gradient = [0.0; MAX_SIZE];
        let mut excess = -1.0 - PRIOR_DENOMINATOR.iter().map(|a| a.0[lane]).sum::<f64>();
        for index in (0..size).filter(|&i| layout.columns[layout.output].contains(&self.columns[i]))
        {
            gradient[index] = 1.0;
            excess += self.coefficients[index].0[lane];
        }
        if excess <= 0.0 {
            return;
        }
        let variance = self.compute_variance(&mut gradient[..size]);
        if excess < 3.0 * variance.sqrt() {
            (0..size).for_each(|i| gradient[i] *= self.get_factor_row(i)[i].0[lane]);
            for i in (0..size).rev() {
                (0..i).for_each(|j| gradient[j] -= self.get_factor_row(i)[j].0[lane] * gradient[i]);
                self.coefficients[i].0[lane] -=
                    gradient[i] * self.noise_variance.0[lane] * excess / variance;
            }
        }
    }

    /// The prior's scales under the posterior mean.
    pub fn estimate_scale(&self, layout: &Layout, equations: &NormalEquations) -> PriorScale {
        let (mut forcing, mut first) = (self.noise_variance * equations.sample_count, 0);
        dispatch_simd(
            #[inline(always)]
            || {
                for term in 0..layout.transient() {
                    let count = self.structure.get_columns(layout, term).len();
                    for i in (first..first + count).filter(|_| term != layout.output) {
                        let sums = equations.get_row(self.columns[i]);
                        let mut sum = sums[self.columns[i]] * self.coefficients[i] * 0.5;
                        for j in first..i {
                            sum = sum + sums[self.columns[j]] * self.coefficients[j];
                        }
                        forcing = forcing + sum * self.coefficients[i] * 2.0;
                    }
                    first += count;
                }
            },
        );
        PriorScale { noise_variance: self.noise_variance, forcing }
    }

    /// The variance of `gradientᵀθ` in the best lane. Overwrites `gradient`.
    pub fn compute_variance(&self, gradient: &mut [f64]) -> f64 {
        let (lane, mut variance) = (self.lane % LANES, 0.0);
        for i in 0..gradient.len() {
            let row = &self.factor[locate_row(i)..][..=i];
            let known: f64 = row.iter().zip(&gradient[..i]).map(|(l, g)| l.0[lane] * g).sum();
            gradient[i] -= known;
            variance += gradient[i] * gradient[i] * row[i].0[lane];
        }
        variance * self.noise_variance.0[lane]
    }
}
