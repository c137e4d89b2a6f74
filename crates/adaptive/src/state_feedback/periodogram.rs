//! Detects a line in the spectrum of a vector signal.

use std::f64::consts::{PI, TAU};
use std::ops::Range;

use lqr_core::lanes::dispatch_simd;
use lqr_core::vector;
use nonstat::StateVisitor;

/// The samples of a scan, and the number of its frequencies, half a bin apart.
const SAMPLE_COUNT: usize = 256;
/// The frequencies in one vectorized pass.
const CHUNK: usize = 64;
/// The smallest ratio of the power of a line to that of the neighbouring frequencies.
const MIN_PROMINENCE: f64 = 18.0;

pub(super) struct Line {
    /// In radians per step.
    pub frequency: f64,
    /// Its power over that of the neighbouring frequencies.
    pub prominence: f64,
}

/// Sums `stride` steps into a sample, along one direction for each scan.
#[derive(Debug, Clone)]
pub(super) struct Periodogram {
    stride: usize,
    direction: Vec<f64>,
    step_count: usize,
    samples: Vec<f64>,
    /// Hann's window, and `2 cos ω` for each frequency.
    window: Vec<f64>,
    cosines: Vec<f64>,
}

impl Periodogram {
    /// `stride` is a power of two.
    pub fn new(size: usize, stride: usize) -> Self {
        let angles = || (0..SAMPLE_COUNT).map(|k| PI * k as f64 / SAMPLE_COUNT as f64);
        Self {
            stride,
            direction: vec![0.0; size],
            step_count: 0,
            samples: vec![0.0; SAMPLE_COUNT],
            window: angles().map(|angle| angle.sin().powi(2)).collect(),
            cosines: angles().map(|angle| 2.0 * angle.cos()).collect(),
        }
    }

    pub fn reset(&mut self) {
        self.step_count = 0;
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        let steps = self.steps();
        visitor.visit_index("periodogram.step_count", &mut self.step_count, steps);
        visitor.visit_numbers("periodogram.direction", &mut self.direction);
        visitor.visit_numbers("periodogram.samples", &mut self.samples);
    }

    /// The steps of a scan.
    pub fn steps(&self) -> usize {
        SAMPLE_COUNT * self.stride
    }

    /// The resolution, in radians per step.
    pub fn bin(&self) -> f64 {
        TAU / self.steps() as f64
    }

    /// Adds a step of a signal whose entry `i` has about the mean square `scale(i)`. Returns
    /// whether that completes a scan.
    #[inline]
    pub fn push_sample(&mut self, signal: &[f64], scale: impl Fn(usize) -> f64) -> bool {
        if self.step_count == 0 {
            // A sample, divided by its mean square, approximates the principal direction in any units.
            for (i, weight) in self.direction.iter_mut().enumerate() {
                *weight = signal[i] / (scale(i) + f64::MIN_POSITIVE);
            }
            self.samples.fill(0.0);
        }
        let sample = self.step_count >> self.stride.trailing_zeros();
        self.samples[sample] += vector::dot(&self.direction, signal);
        self.step_count = if self.step_count + 1 < self.steps() { self.step_count + 1 } else { 0 };
        self.step_count == 0
    }

    /// The last scan's most prominent line, of those whose frequency `is_accepted`.
    pub fn find_line(&self, is_accepted: impl Fn(f64) -> bool) -> Option<Line> {
        let power = dispatch_simd(
            #[inline(always)]
            || self.compute_spectrum(),
        );
        // A slow scan's upper frequencies are mostly aliases.
        let top = if self.stride == 1 { SAMPLE_COUNT - 2 } else { SAMPLE_COUNT / 2 };
        let mean_power =
            |range: Range<usize>| power[range.clone()].iter().sum::<f64>() / range.len() as f64;
        let (mut line, mut max_prominence) = (None, MIN_PROMINENCE);
        for k in (7..top).filter(|&k| power[k] > power[k - 1] && power[k] >= power[k + 1]) {
            let below = mean_power(k.saturating_sub(24).max(2)..k - 4);
            let above = if k + 25 <= SAMPLE_COUNT { mean_power(k + 5..k + 25) } else { below };
            let prominence = 2.0 * power[k] / (below + above);
            if prominence > max_prominence {
                let [left, peak, right] = [k - 1, k, k + 1].map(|k| power[k].ln());
                let offset = 0.5 * (left - right) / (left - 2.0 * peak + right);
                let frequency = 0.5 * self.bin() * (k as f64 + offset);
                if frequency.is_finite() && is_accepted(frequency) {
                    (line, max_prominence) = (Some(Line { frequency, prominence }), prominence);
                }
            }
        }
        line
    }

    /// By Goertzel's recursion.
    #[inline(always)]
    fn compute_spectrum(&self) -> [f64; SAMPLE_COUNT] {
        let mean = vector::dot(&self.samples, &self.window) / (0.5 * SAMPLE_COUNT as f64);
        let mut power = [0.0; SAMPLE_COUNT];
        for (power, cosines) in
            power.chunks_exact_mut(CHUNK).zip(self.cosines.as_chunks::<CHUNK>().0)
        {
            let (mut last, mut before) = ([0.0; CHUNK], [0.0; CHUNK]);
            for (sample, weight) in self.samples.iter().zip(&self.window) {
                let sample = (sample - mean) * weight;
                for k in 0..CHUNK {
                    (last[k], before[k]) = (cosines[k] * last[k] + (sample - before[k]), last[k]);
                }
            }
            for k in 0..CHUNK {
                power[k] = last[k].powi(2) + before[k].powi(2) - cosines[k] * last[k] * before[k];
            }
        }
        power
    }
}
