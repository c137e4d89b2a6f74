//! Impulses that visit each input in turn.

use lqr_core::{Exciter, ProblemError, check};

/// The impulses of Muthirayan and Khargonekar's Eq. 80, with a sign that alternates.
///
/// Every `n + 1` steps the next input gets an impulse of size `a`; after a round of
/// `q = (n + 1)m` steps the sign flips. While the planned input is constant, any `2q` windows of
/// `n + 1` inputs in a row pair up as `c ± a eₖ`, so their Gram matrix is at least `2a²I`.
#[derive(Debug, Clone)]
pub struct Alternating {
    spacing: usize,
    amplitude: f64,
    /// The step, modulo two rounds.
    phase: usize,
}

impl Alternating {
    /// Impulses of size `amplitude`, for a plant with `states` states.
    ///
    /// # Errors
    /// If there are no states, or the amplitude is negative.
    pub fn new(states: usize, amplitude: f64) -> Result<Self, ProblemError> {
        check::dimension("states", states)?;
        check::non_negative("amplitude", amplitude)?;
        Ok(Self { spacing: states + 1, amplitude, phase: 0 })
    }

    /// Resets to step 0.
    pub fn restart(&mut self) {
        self.phase = 0;
    }

    /// Adds Eq. 80's impulse for `step`, times `size`.
    pub(crate) fn add_impulse(spacing: usize, step: usize, size: f64, input: &mut [f64]) {
        if (step + 1).is_multiple_of(spacing) {
            input[step / spacing % input.len()] += size;
        }
    }
}

impl Exciter for Alternating {
    fn excite(&mut self, input: &mut [f64]) {
        let round = self.spacing * input.len();
        let size = if self.phase < round { self.amplitude } else { -self.amplitude };
        Self::add_impulse(self.spacing, self.phase, size, input);
        self.phase = (self.phase + 1) % (2 * round);
    }
}
