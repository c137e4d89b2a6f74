//! The perturbation as published by Muthirayan and Khargonekar.

use lqr_core::{Exciter, ProblemError, check, vector};

use crate::impulses::Alternating;

/// A length or a product this small, relative to its terms, counts as zero.
const ZERO_TOLERANCE: f64 = 1e-12;

/// Muthirayan and Khargonekar's Eq. 26, 27 and 85: move the newest window of `n + 1` inputs, `V`,
/// away from the span of the `q − 1` windows before it, where `q = (n + 1)m`.
///
/// With `w` the unit normal of that span and `u⊥` its last `m` entries, the input gains
/// `a · sign(wᵀV) · u⊥/‖u⊥‖`. The first `q + n` steps get Eq. 80's impulses instead.
///
/// The windows stay independent, but nothing keeps them from being nearly parallel, and the input
/// can leave its set by `a`. A step takes `O(q²)`.
#[derive(Debug, Clone)]
pub struct Printed {
    states: usize,
    amplitude: f64,
    /// Steps taken, until the impulses end.
    step: usize,
    window: Vec<f64>,
    /// `[Qᵀ R]`, row after row, where the earlier windows are the columns of `QR`. The last row of
    /// `R` is zero, so the last row of `Qᵀ` is `w`.
    factors: Vec<f64>,
}

impl Printed {
    /// The rule with `a = √c_p = amplitude`.
    ///
    /// # Errors
    /// If a size is zero, `q` is above 1000, or the amplitude is negative.
    pub fn new(states: usize, inputs: usize, amplitude: f64) -> Result<Self, ProblemError> {
        check::dimension("states", states)?;
        check::dimension("inputs", inputs)?;
        check::non_negative("amplitude", amplitude)?;
        let q = (states + 1) * inputs;
        check::dimension("(states + 1) × inputs", q)?;
        let (window, factors) = (vec![0.0; q], vec![0.0; q * (2 * q - 1)]);
        let mut rule = Self { states, amplitude, step: 0, window, factors };
        rule.restart();
        Ok(rule)
    }

    /// Resets to step 0.
    pub fn restart(&mut self) {
        self.step = 0;
        self.window.fill(0.0);
        self.factors.fill(0.0);
        self.factors.iter_mut().step_by(2 * self.window.len()).for_each(|entry| *entry = 1.0);
    }

    /// Eq. 27, with the sign of Eq. 85. On a tie the largest entry of the perturbation is positive.
    fn add_orthogonal_perturbation(&self, input: &mut [f64]) {
        let q = self.window.len();
        let normal = &self.factors[(q - 1) * (2 * q - 1)..][..q];
        let direction = &normal[q - input.len()..];
        let (length, side) = (vector::norm(direction), vector::dot(normal, &self.window));
        if length < ZERO_TOLERANCE {
            return;
        }
        let is_tied = side.abs() <= ZERO_TOLERANCE * (vector::norm(&self.window) + self.amplitude);
        let larger = |a: f64, b: &f64| if b.abs() > a.abs() { *b } else { a };
        let side = if is_tied { direction.iter().fold(0.0, larger) } else { side };
        vector::add_scaled(input, self.amplitude.copysign(side) / length, direction);
    }

    /// Swaps the oldest column of `QR` for the newest window, and restores the triangle by
    /// Givens rotations.
    fn shift_window(&mut self) {
        let q = self.window.len();
        let width = 2 * q - 1;
        for row in self.factors.chunks_exact_mut(width) {
            row.copy_within(q + 1.., q);
            row[width - 1] = vector::dot(&row[..q], &self.window);
        }
        for i in 0..q - 1 {
            let (upper, lower) = self.factors[i * width..][..2 * width].split_at_mut(width);
            let length = upper[q + i].hypot(lower[q + i]);
            if length > 0.0 {
                let (cos, sin) = (upper[q + i] / length, lower[q + i] / length);
                for (a, b) in upper.iter_mut().zip(lower.iter_mut()) {
                    (*a, *b) = (cos * *a + sin * *b, cos * *b - sin * *a);
                }
                lower[q + i] = 0.0;
            }
        }
    }
}

impl Exciter for Printed {
    fn excite(&mut self, input: &mut [f64]) {
        if check::finite("input", input).is_err() {
            input.fill(0.0);
        }
        let (q, newest) = (self.window.len(), self.window.len() - input.len());
        self.window.copy_within(input.len().., 0);
        self.window[newest..].copy_from_slice(input);
        if self.step < q + self.states {
            Alternating::add_impulse(self.states + 1, self.step, self.amplitude, input);
            self.step += 1;
        } else {
            self.add_orthogonal_perturbation(input);
        }
        self.window[newest..].copy_from_slice(input);
        self.shift_window();
    }
}
