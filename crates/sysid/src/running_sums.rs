//! Normal equations accumulated for several runs at once, one per SIMD lane.

use lqr_core::lanes::{Pack, dispatch_simd};

use crate::NormalEquations;

/// Steps are buffered in chunks of this length, so that each sum is loaded once per chunk.
const CHUNK_LENGTH: usize = 8;

/// The [`NormalEquations`] of each run in a [`Pack`]. Only `new` allocates.
///
/// Terms are added in the order of their steps, so the sums do not depend on when they are read.
#[derive(Debug, Clone)]
pub struct RunningSums<T> {
    regressors: usize,
    /// For each entry of `(x, u, x')`, its values at the steps not yet added.
    pending: Vec<[T; CHUNK_LENGTH]>,
    pending_count: usize,
    /// For each regressor `j`, its products with the entries of `(x, u, x')` from `j` on.
    sums: Vec<T>,
}

impl<T: Pack> RunningSums<T> {
    /// The sums over zero samples.
    pub fn new(states: usize, inputs: usize) -> Self {
        let (regressors, entries) = (states + inputs, 2 * states + inputs);
        let count = (0..regressors).map(|j| entries - j).sum();
        Self {
            regressors,
            pending: vec![[T::default(); CHUNK_LENGTH]; entries],
            pending_count: 0,
            sums: vec![T::default(); count],
        }
    }

    /// Adds one transition of every run.
    #[inline(always)]
    pub fn add(&mut self, state: &[T], input: &[T], next: &[T]) {
        let (step, mut entry) = (self.pending_count % CHUNK_LENGTH, 0);
        for part in [state, input, next] {
            for (pending, &value) in self.pending[entry..].iter_mut().zip(part) {
                pending[step] = value;
            }
            entry += part.len();
        }
        self.pending_count += 1;
        if self.pending_count == CHUNK_LENGTH {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        let Self { regressors, pending, pending_count, sums } = self;
        if *pending_count == 0 {
            return;
        }
        if *pending_count < CHUNK_LENGTH {
            pending.iter_mut().for_each(|values| values[*pending_count..].fill(T::default()));
        }
        *pending_count = 0;
        dispatch_simd(
            #[inline(always)]
            || {
                let mut start = 0;
                for j in 0..*regressors {
                    let regressor = pending[j];
                    for (sum, other) in sums[start..].iter_mut().zip(&pending[j..]) {
                        let mut total = *sum;
                        for step in 0..CHUNK_LENGTH {
                            total = total + regressor[step] * other[step];
                        }
                        *sum = total;
                    }
                    start += pending.len() - j;
                }
            },
        );
    }

    /// Writes the sums of one run.
    pub fn read(&mut self, lane: usize, moments: &mut NormalEquations) {
        self.flush();
        let indices =
            (0..self.regressors).flat_map(|j| (j..self.pending.len()).map(move |i| (i, j)));
        for ((i, j), sum) in indices.zip(&self.sums) {
            let sum = sum.lanes()[lane];
            match i.checked_sub(self.regressors) {
                Some(row) => moments.cross[(row, j)] = sum,
                None => (moments.gram[(i, j)], moments.gram[(j, i)]) = (sum, sum),
            }
        }
    }

    /// Resets the sums of one run to zero.
    pub fn clear(&mut self, lane: usize) {
        self.flush();
        self.sums.iter_mut().for_each(|sum| sum.lanes_mut()[lane] = 0.0);
    }
}
