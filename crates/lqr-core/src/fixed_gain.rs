//! Given gains, and the controller that applies them.

use std::sync::Arc;

use crate::lanes::{LaneController, Lanes, Pack, PackMatrix, dispatch_simd};
use crate::{Controller, Matrix, ProblemError, check};

/// A gain `K` for `u = −Kx`, or a sequence of them, each applied from a given step.
/// Clones share the gains.
#[derive(Debug, Clone, PartialEq)]
pub struct GainSchedule(Arc<[(u64, Matrix)]>);

impl GainSchedule {
    /// A constant gain.
    ///
    /// # Errors
    /// If it is empty or not finite.
    pub fn constant(gain: impl Into<Matrix>) -> Result<Self, ProblemError> {
        Self::new(vec![(0, gain.into())])
    }

    /// Gains with the steps from which they apply.
    ///
    /// # Errors
    /// Unless the steps increase from 0 and the gains are finite and of one shape.
    pub fn new(gains: Vec<(u64, Matrix)>) -> Result<Self, ProblemError> {
        let (inputs, states) = gains.first().map_or((0, 0), |(_, gain)| gain.shape());
        check::dimension("gain", inputs)?;
        check::dimension("gain", states)?;
        gains.iter().try_for_each(|(_, gain)| check::matrix("gain", gain, inputs, states))?;
        if gains[0].0 != 0 || !gains.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(ProblemError::Invalid {
                name: "gains",
                cause: "must have steps that increase from 0",
            });
        }
        Ok(Self(gains.into()))
    }

    /// The gain at `step`, and the step at which the next one takes over (`u64::MAX` for none).
    pub fn at(&self, step: u64) -> (&Matrix, u64) {
        let next = self.0.partition_point(|&(from, _)| from <= step);
        (&self.0[next - 1].1, self.0.get(next).map_or(u64::MAX, |&(from, _)| from))
    }

    /// # Errors
    /// Unless the gains are for the given numbers of states and inputs.
    pub fn check_size(&self, states: usize, inputs: usize) -> Result<(), ProblemError> {
        check::shape("gain", self.at(0).0, inputs, states)
    }
}

/// Applies the given gains and learns nothing: the baseline of every comparison.
/// `FixedGain<Lanes>` applies sixteen runs at once.
#[derive(Debug, Clone)]
pub struct FixedGain<T: Pack = f64> {
    gains: GainSchedule,
    gain: PackMatrix<T>,
    step: u64,
    next_change: u64,
}

impl<T: Pack> FixedGain<T> {
    /// Starts at step 0 of `gains`.
    pub fn new(gains: GainSchedule) -> Self {
        Self { gain: PackMatrix::shared(gains.at(0).0), gains, step: 0, next_change: 0 }
    }

    fn current_gain(&self) -> &Matrix {
        self.gains.at(self.step.saturating_sub(1)).0
    }

    #[inline(always)]
    fn compute_input(&mut self, state: &[T], input: &mut [T]) {
        if self.step == self.next_change {
            let (gain, next_change) = self.gains.at(self.step);
            self.gain.set_shared(gain);
            self.next_change = next_change;
        }
        self.step += 1;
        self.gain.for_each_row(
            state,
            input,
            #[inline(always)]
            |input, sum| *input = (sum * -1.0).finite_or_zero(),
        );
    }
}

impl Controller for FixedGain {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.compute_input(state, input);
    }

    fn end_episode(&mut self) {
        (self.step, self.next_change) = (0, 0);
    }

    fn gain(&self) -> Option<&Matrix> {
        Some(self.current_gain())
    }
}

impl LaneController for FixedGain<Lanes> {
    fn act(&mut self, state: &[Lanes], input: &mut [Lanes]) {
        dispatch_simd(
            #[inline(always)]
            || self.compute_input(state, input),
        );
    }

    fn observe(&mut self, _: &[Lanes], _: &[Lanes], _: &[Lanes]) {}

    fn gain(&self, _: usize) -> Option<&Matrix> {
        Some(self.current_gain())
    }
}
