//! Move blocking: the inputs are piecewise linear in time.

use super::HORIZON;

/// The first sample of each block, and the end of the last. The solve time grows with the cube of
/// the number of variables, so more than four inputs get the second list.
const FINE_KNOTS: &[usize] = &[0, 1, 2, 3, 4, 6, 9, 13, 19, 28, 42, 64];
const COARSE_KNOTS: &[usize] = &[0, 1, 2, 5, 12, 28, 64];
const MAX_BLOCK_COUNT: usize = FINE_KNOTS.len() - 1;

/// The cumulative sum of a response, preceded by `HORIZON` zeros.
pub(super) type Integral = [f64; 2 * HORIZON];

pub(super) fn integrate_response(response: &[f64], scale: f64, integral: &mut Integral) {
    let mut sum = 0.0;
    for (entry, value) in integral[HORIZON..].iter_mut().zip(response) {
        sum += scale * value;
        *entry = sum;
    }
}

#[derive(Debug, Clone)]
pub(super) struct Blocks {
    knots: &'static [usize],
    inverse_lengths: [f64; MAX_BLOCK_COUNT],
}

impl Blocks {
    pub fn new(input_count: usize) -> Self {
        let knots = if input_count <= 4 { FINE_KNOTS } else { COARSE_KNOTS };
        let mut blocks = Self { knots, inverse_lengths: [0.0; _] };
        for block in 0..blocks.count() {
            blocks.inverse_lengths[block] = blocks.get_length(block).recip();
        }
        blocks
    }

    pub fn count(&self) -> usize {
        self.knots.len() - 1
    }

    pub fn get_start(&self, block: usize) -> usize {
        self.knots[block]
    }

    pub fn get_length(&self, block: usize) -> f64 {
        (self.knots[block + 1] - self.knots[block]) as f64
    }

    /// What a unit value of each block's variable adds to an output after `step + 1` samples, given
    /// that output's ramp response.
    #[inline]
    pub fn compute_effects(&self, ramp_response: &Integral, step: usize) -> [f64; MAX_BLOCK_COUNT] {
        let (mut effects, mut later_effect) = ([0.0; MAX_BLOCK_COUNT], 0.0);
        let now = HORIZON + step;
        let mut end = ramp_response[now - self.knots[self.count()]];
        for block in (0..self.count()).rev() {
            let start = ramp_response[now - self.knots[block]];
            let effect = (start - end) * self.inverse_lengths[block];
            effects[block] = effect - later_effect;
            (end, later_effect) = (start, effect);
        }
        effects
    }
}
