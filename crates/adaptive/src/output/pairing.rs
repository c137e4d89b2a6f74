//! Assigns an output to each input.
//!
//! A large cross effect is detected long before a small direct one. A model that has only the former
//! is singular, however precise it is, so an input is judged by its effect on an output of its own.

use nonstat::Forecaster;

#[derive(Debug, Clone)]
pub(super) struct Pairing {
    /// A permutation. Indices beyond the inputs or the outputs stand for no partner.
    outputs: Vec<usize>,
    size: (usize, usize),
}

impl Pairing {
    pub fn new(input_count: usize, output_count: usize) -> Self {
        let outputs = (0..input_count.max(output_count)).collect();
        Self { outputs, size: (input_count, output_count) }
    }

    /// Makes each exchange that lowers the sum of the pairs' relative variances.
    pub fn update(&mut self, forecaster: &Forecaster) {
        let get_cost =
            |input: usize, output: usize| match input < self.size.0 && output < self.size.1 {
                true => forecaster.get_uncertainty(output, input).relative_variance.min(2.0),
                false => 0.0,
            };
        for (j, k) in (0..self.outputs.len()).flat_map(|j| (0..j).map(move |k| (j, k))) {
            let (a, b) = (self.outputs[j], self.outputs[k]);
            if get_cost(j, b) + get_cost(k, a) < get_cost(j, a) + get_cost(k, b) {
                self.outputs.swap(j, k);
            }
        }
    }

    /// The output of an input, unless there are more inputs than outputs and it has none.
    pub fn get_output(&self, input: usize) -> Option<usize> {
        Some(self.outputs[input]).filter(|&output| output < self.size.1)
    }
}
