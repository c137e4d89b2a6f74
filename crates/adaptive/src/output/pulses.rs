//! The waveform of the excitation.

use lqr_core::Rng;

/// The mean length of the shortest pulses, in samples.
const PULSE_LENGTH: f64 = 5.0;
/// The lengths' multiples, which give equal time to each scale (Luby, Sinclair and Zuckerman's sequence).
const MULTIPLES: [u8; 14] = [1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4];

/// Pulses of alternating sign. Short ones reveal dead times, and long ones slow dynamics and the
/// sign that follows an inverse response. Random factors make the inputs uncorrelated.
#[derive(Debug, Clone)]
pub(super) struct Pulses {
    index: usize,
    remaining_samples: f64,
    sum: f64,
    sign: f64,
    rng: Rng,
}

impl Pulses {
    pub fn new(input: usize) -> Self {
        let sign = if input.is_multiple_of(2) { -1.0 } else { 1.0 };
        Self { index: 0, remaining_samples: 0.0, sum: 0.0, sign, rng: Rng::new(input as u64) }
    }

    /// Continues with short pulses.
    pub fn restart(&mut self) {
        (self.index, self.sum) = (0, 0.0);
        self.remaining_samples = self.remaining_samples.min(PULSE_LENGTH);
    }

    /// Advances a sample, which counts as `speed` samples, and returns ±1.
    pub fn advance(&mut self, speed: f64) -> f64 {
        if self.remaining_samples <= 0.0 {
            self.sign = -self.sign;
            let length =
                PULSE_LENGTH * f64::from(MULTIPLES[self.index]) * self.rng.between(0.5, 1.5);
            // Part of the earlier imbalance is cancelled, so that an integrating output does not drift.
            self.remaining_samples = (length - 0.3 * self.sign * self.sum).max(0.5 * length);
            self.index = (self.index + 1) % MULTIPLES.len();
        }
        self.remaining_samples -= speed;
        self.sum += speed * self.sign;
        self.sign
    }
}
