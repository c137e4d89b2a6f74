//! Gaussian exploration noise.

use lqr_core::lanes::Pack;
use lqr_core::{BatchNormalGenerator, Exciter};

/// Adds `σ η`, with `η ~ N(0, I)`, to the input of each run in a [`Pack`]. It ignores constraints.
#[derive(Debug, Clone)]
pub struct Dither<T = f64> {
    /// The standard deviation in each run; zero at first.
    pub sigma: T,
    normals: BatchNormalGenerator,
}

impl<T: Pack> Dither<T> {
    /// Noise for `inputs` entries, with one seed for each run.
    pub fn new(inputs: usize, seeds: &[u64]) -> Self {
        Self { sigma: T::default(), normals: BatchNormalGenerator::new(seeds, inputs) }
    }

    /// Adds one step's noise.
    #[inline(always)]
    pub fn add_to(&mut self, input: &mut [T]) {
        for (input, normal) in input.iter_mut().zip(self.normals.draw()) {
            *input = *input
                + self.sigma
                    * T::from_fn(
                        #[inline(always)]
                        |lane| normal.0[lane],
                    );
        }
    }
}

impl Exciter for Dither {
    fn excite(&mut self, input: &mut [f64]) {
        self.add_to(input);
    }
}
