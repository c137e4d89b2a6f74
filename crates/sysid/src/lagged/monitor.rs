//! The CUSUM and score tests on one output's errors.

use lqr_core::lanes::{LANES, Lanes, Pack};

/// Errors are clipped at this many standard deviations, so that no single one raises an alarm.
pub(super) const CLIP_THRESHOLD: f64 = 3.0;
/// Offset, gain, speed and level.
pub(super) const SIGNATURE_COUNT: usize = 4;
/// Time constants of the score test, in steps. Each pair of span and signature has a SIMD lane.
const SPANS: [f64; 4] = [5.0, 20.0, 80.0, 320.0];
/// In standard deviations.
const SCORE_THRESHOLD: f64 = 5.0;
/// The CUSUM test's threshold, its drift per step, and its maximum increment; in nats.
const CUSUM_THRESHOLD: f64 = 8.5;
const CUSUM_DRIFT: f64 = 2.5;
const MAX_INCREMENT: f64 = 8.0;
/// Steps over which scales are averaged.
const AVERAGING_STEPS: f64 = 100.0;
/// Steps that are stored to estimate the onset of a change.
const HISTORY_LENGTH: usize = 1024;

#[derive(Debug, Clone)]
pub(super) struct ResidualMonitor {
    variance: f64,
    variance_steps: f64,
    /// The smallest move so far, which for a quantised sensor is its resolution.
    resolution: f64,
    signature_means: [f64; SIGNATURE_COUNT - 1],
    signature_variances: [f64; SIGNATURE_COUNT - 1],
    cusum: f64,
    cusum_start_row: u64,
    previous_score: f64,
    /// For each span and signature: `Σ λᵏ error · signature`, its variance under white errors, and the
    /// mean ratio of its square to that.
    sums: Lanes,
    variances: Lanes,
    mean_ratios: Lanes,
    tested_steps: f64,
    /// Row, clipped error and signatures, in a ring that holds the steps since the last restart.
    history: Vec<(u64, f64, [f64; SIGNATURE_COUNT])>,
    history_count: usize,
}

impl ResidualMonitor {
    pub fn new() -> Self {
        Self {
            variance: 0.0,
            variance_steps: 0.0,
            resolution: f64::INFINITY,
            signature_means: Default::default(),
            signature_variances: Default::default(),
            cusum: 0.0,
            cusum_start_row: 0,
            previous_score: 0.0,
            sums: Lanes::default(),
            variances: Lanes::default(),
            mean_ratios: Lanes([1.0; LANES]),
            tested_steps: 0.0,
            history: vec![Default::default(); HISTORY_LENGTH],
            history_count: 0,
        }
    }

    /// Resets the test statistics, and keeps the noise variance.
    pub fn reset_tests(&mut self) {
        (self.cusum, self.history_count) = (0.0, 0);
        (self.sums, self.variances) = (Lanes::default(), Lanes::default());
    }

    #[inline(always)]
    pub fn is_within_two_sigma(&self, error: f64) -> bool {
        error * error < 4.0 * self.variance
    }

    /// Returns `error` in standard deviations; zero until the variance is estimated.
    #[inline(always)]
    pub fn standardize_error(&mut self, error: f64, leverage: f64, output_move: f64) -> f64 {
        if output_move != 0.0 {
            self.resolution = self.resolution.min(output_move.abs());
        }
        if self.resolution == f64::INFINITY {
            return 0.0;
        }
        // Without noise, errors far below the output's own moves are rounding errors.
        let floor = self.resolution.powi(2) / 6.0 + 1e-8 * self.signature_variances[1];
        let (variance, is_estimated) = (self.variance.max(floor), self.variance_steps >= 20.0);
        let square = error * error / (1.0 + leverage);
        if leverage < 3.0 {
            let clipped = if is_estimated {
                square.min(CLIP_THRESHOLD * CLIP_THRESHOLD * variance)
            } else {
                square
            };
            self.variance_steps = AVERAGING_STEPS.min(self.variance_steps + 1.0);
            self.variance += (clipped - self.variance) / self.variance_steps;
        }
        if is_estimated && variance > 0.0 {
            (square / variance).sqrt().copysign(error)
        } else {
            0.0
        }
    }

    /// The constant, then the other signatures centred, scaled and clipped.
    #[inline(always)]
    pub fn normalize_signatures(
        &mut self,
        signatures: [f64; SIGNATURE_COUNT - 1],
        age: usize,
    ) -> [f64; SIGNATURE_COUNT] {
        let rate = 1.0 / (2.0 * AVERAGING_STEPS).min(age as f64);
        let mut normalized = [1.0; SIGNATURE_COUNT];
        for k in 0..SIGNATURE_COUNT - 1 {
            self.signature_means[k] += rate * (signatures[k] - self.signature_means[k]);
            let centred = signatures[k] - self.signature_means[k];
            self.signature_variances[k] += rate * (centred * centred - self.signature_variances[k]);
            normalized[k + 1] =
                (centred / (self.signature_variances[k] + 1e-300).sqrt()).clamp(-2.0, 2.0);
        }
        normalized
    }

    /// Returns the row at which a change began, if either test finds one.
    #[inline(always)]
    pub fn update_tests(
        &mut self,
        score: f64,
        signatures: [f64; SIGNATURE_COUNT],
        row: u64,
    ) -> Option<u64> {
        let onset =
            self.update_score_test(score.clamp(-CLIP_THRESHOLD, CLIP_THRESHOLD), signatures, row);
        self.update_cusum(score, row).or(onset)
    }

    /// Page's cumulative sum of `−ln p` under Student's t with four degrees of freedom.
    #[inline(always)]
    fn update_cusum(&mut self, score: f64, row: u64) -> Option<u64> {
        let previous_score = std::mem::replace(&mut self.previous_score, score);
        if self.cusum == 0.0 {
            if score.abs() < 2.0 {
                return None;
            }
            self.cusum_start_row = row;
        }
        let increment = (2.0 * (score * score / 2.5).ln_1p()).min(MAX_INCREMENT);
        let same_sign = std::f64::consts::LN_2.copysign(score * previous_score);
        self.cusum = (self.cusum + increment + same_sign - CUSUM_DRIFT).max(0.0);
        (self.cusum > CUSUM_THRESHOLD).then_some(self.cusum_start_row)
    }

    #[inline(always)]
    fn update_score_test(
        &mut self,
        error: f64,
        signatures: [f64; SIGNATURE_COUNT],
        row: u64,
    ) -> Option<u64> {
        self.history[self.history_count % HISTORY_LENGTH] = (row, error, signatures);
        self.history_count += 1;
        self.tested_steps += 1.0;
        let (spans, steps) = (broadcast_spans(SPANS), Lanes([self.tested_steps; LANES]));
        let (decay, one) =
            (broadcast_spans(SPANS.map(|span| 1.0 - 1.0 / span)), Lanes([1.0; LANES]));
        let signatures = Lanes::from_fn(|lane| signatures[lane % SIGNATURE_COUNT]);
        self.sums = decay * self.sums + signatures * error;
        self.variances = decay * decay * self.variances + signatures * signatures;
        let ratio = divide_lanes(self.sums * self.sums, self.variances + one);
        let mean_ratios = combine_lanes(self.mean_ratios, one, |a, b| if a > b { a } else { b });
        let weight = min_lanes(steps, spans * 90.0) + spans * 10.0;
        self.mean_ratios = self.mean_ratios
            + divide_lanes(min_lanes(ratio, mean_ratios * 9.0) - self.mean_ratios, weight);
        // While the history is short, `mean_ratios` is uncertain, so the threshold is higher.
        let Lanes(excess) = ratio * (steps + spans * 4.0)
            - mean_ratios * (steps + spans * 8.0) * (SCORE_THRESHOLD * SCORE_THRESHOLD);
        if !excess.iter().fold(false, |any, &excess| any | (excess > 0.0)) {
            return None;
        }
        excess
            .iter()
            .position(|&excess| excess > 0.0)
            .map(|lane| self.estimate_onset(lane % SIGNATURE_COUNT))
    }

    /// The row from which the errors correlate with `signature` most significantly.
    fn estimate_onset(&self, signature: usize) -> u64 {
        let (mut sum, mut variance, mut best) = (0.0, 1.0, (0.0, 0));
        for index in (self.history_count.saturating_sub(HISTORY_LENGTH)..self.history_count).rev() {
            let (row, error, signatures) = self.history[index % HISTORY_LENGTH];
            sum += error * signatures[signature];
            variance += signatures[signature] * signatures[signature];
            if sum * sum / variance >= best.0 {
                best = (sum * sum / variance, row);
            }
        }
        best.1
    }
}

/// A value for each span, repeated for its signatures.
#[inline(always)]
fn broadcast_spans(values: [f64; SPANS.len()]) -> Lanes {
    Lanes::from_fn(|lane| values[lane / SIGNATURE_COUNT])
}

#[inline(always)]
fn combine_lanes(a: Lanes, b: Lanes, combine: impl Fn(f64, f64) -> f64) -> Lanes {
    Lanes::from_fn(|lane| combine(a.0[lane], b.0[lane]))
}

#[inline(always)]
fn divide_lanes(a: Lanes, b: Lanes) -> Lanes {
    combine_lanes(a, b, |a, b| a / b)
}

#[inline(always)]
fn min_lanes(a: Lanes, b: Lanes) -> Lanes {
    combine_lanes(a, b, |a, b| if a < b { a } else { b })
}
