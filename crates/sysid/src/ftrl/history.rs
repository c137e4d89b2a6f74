//! An episode's transitions, in batches with a sample in each lane. Lanes not yet filled are zero,
//! and add nothing to any sum.

use lqr_core::lanes::{LANES, Lanes};

/// The data of a batch and the solver's variables for them, one [`Lanes`] per entry.
pub struct Batch<'a> {
    /// `z = (x, u)`.
    pub signals: &'a [Lanes],
    /// `y = x' − A_c x − B_c u`.
    pub targets: &'a [Lanes],
    /// `w`, the loss's subgradient in the residual.
    pub duals: &'a mut [Lanes],
    /// `r = y − Φθ`.
    pub residuals: &'a mut [Lanes],
    /// The change of `r` along the Newton step.
    pub changes: &'a mut [Lanes],
}

#[derive(Debug, Clone)]
pub struct History {
    states: usize,
    width: usize,
    samples: usize,
    vectors: Vec<Lanes>,
    /// For each signal, the sum of its squares.
    sums_of_squares: Vec<f64>,
}

impl History {
    pub fn new(states: usize, inputs: usize) -> Self {
        let width = states + inputs;
        Self { states, width, samples: 0, vectors: Vec::new(), sums_of_squares: vec![0.0; width] }
    }

    pub fn reserve(&mut self, samples: usize) {
        self.vectors.reserve(samples.div_ceil(LANES) * self.stride());
    }

    pub fn clear(&mut self) {
        self.samples = 0;
        self.vectors.clear();
        self.sums_of_squares.fill(0.0);
    }

    pub fn len(&self) -> usize {
        self.samples
    }

    pub fn is_empty(&self) -> bool {
        self.samples == 0
    }

    pub fn sums_of_squares(&self) -> &[f64] {
        &self.sums_of_squares
    }

    pub fn push(&mut self, state: &[f64], input: &[f64], target: &[f64]) {
        let (first, sample_index) = (self.samples / LANES * self.stride(), self.samples % LANES);
        self.vectors.resize(first + self.stride(), Lanes::default());
        let values = state.iter().chain(input).chain(target);
        self.vectors[first..]
            .iter_mut()
            .zip(values)
            .for_each(|(vector, value)| vector.0[sample_index] = *value);
        let signals = state.iter().chain(input);
        self.sums_of_squares.iter_mut().zip(signals).for_each(|(sum, value)| *sum += value * value);
        self.samples += 1;
    }

    pub fn reset_duals(&mut self) {
        self.batches().for_each(|batch| batch.duals.fill(Lanes::default()));
    }

    #[inline(always)]
    pub fn batches(&mut self) -> impl Iterator<Item = Batch<'_>> {
        let (states, width, stride) = (self.states, self.width, self.stride());
        self.vectors.chunks_exact_mut(stride).map(move |vectors| {
            let (signals, rest) = vectors.split_at_mut(width);
            let (targets, rest) = rest.split_at_mut(states);
            let (duals, rest) = rest.split_at_mut(states);
            let (residuals, changes) = rest.split_at_mut(states);
            Batch { signals, targets, duals, residuals, changes }
        })
    }

    fn stride(&self) -> usize {
        self.width + 4 * self.states
    }
}
