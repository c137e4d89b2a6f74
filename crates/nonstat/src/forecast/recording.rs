//! The most recent samples in which the inputs were active.

use std::ops::Range;

use super::history::MAX_LAGS;

const CAPACITY: usize = 768;

/// A ring buffer of every signal's moves and of the outputs' levels. It pauses while the inputs have
/// no visible effect, so a quiet period does not overwrite informative samples.
#[derive(Debug, Clone)]
pub(super) struct Recording {
    moves: Vec<[f64; CAPACITY]>,
    levels: Vec<[[f64; 2]; CAPACITY]>,
    sample_count: usize,
    quiet_count: usize,
}

impl Recording {
    pub fn new(signal_count: usize, output_count: usize) -> Self {
        Self {
            moves: vec![[0.0; _]; signal_count],
            levels: vec![[[0.0; 2]; _]; output_count],
            sample_count: 0,
            quiet_count: 0,
        }
    }

    /// `moves` are those of the linear model. `levels` has each output's level, which is NaN if it was
    /// not learned from, and its move in its own units.
    pub fn push_sample(
        &mut self,
        moves: impl Iterator<Item = f64>,
        levels: impl Iterator<Item = [f64; 2]>,
        is_informative: bool,
    ) {
        self.quiet_count = if is_informative { 0 } else { self.quiet_count.saturating_add(1) };
        if self.is_active() {
            let index = self.sample_count % CAPACITY;
            self.moves.iter_mut().zip(moves).for_each(|(buffer, value)| buffer[index] = value);
            self.levels.iter_mut().zip(levels).for_each(|(buffer, value)| buffer[index] = value);
            self.sample_count += 1;
        }
    }

    /// Excludes an output's last samples from the fit.
    pub fn discard_samples(&mut self, output: usize, count: usize) {
        for sample in self.get_samples().rev().take(count) {
            self.levels[output][sample % CAPACITY][0] = f64::NAN;
        }
    }

    pub fn is_active(&self) -> bool {
        self.quiet_count < MAX_LAGS
    }

    /// The numbers of the samples that are stored.
    pub fn get_samples(&self) -> Range<usize> {
        self.sample_count.saturating_sub(CAPACITY)..self.sample_count
    }

    pub fn get_move(&self, signal: usize, sample: usize) -> f64 {
        self.moves[signal][sample % CAPACITY]
    }

    pub fn get_level(&self, output: usize, sample: usize) -> [f64; 2] {
        self.levels[output][sample % CAPACITY]
    }
}
