//! Times the features for real plants, on a shared simulated plant.

mod identification;
mod output_feedback;

use anyhow::Result;
use lqr_core::Rng;

use super::Bench;

/// Coupled second-order loops with noisy sensors.
struct Loops {
    states: Vec<[f64; 2]>,
    outputs: Vec<f64>,
    rng: Rng,
}

impl Loops {
    fn new(size: usize) -> Self {
        Self { states: vec![[0.0; 2]; size], outputs: vec![0.0; size], rng: Rng::new(1) }
    }

    fn apply_inputs(&mut self, inputs: &[f64]) {
        for (i, [first, second]) in self.states.iter_mut().enumerate() {
            *first += 0.3 * (inputs[i] + 0.3 * inputs[(i + 1) % inputs.len()] - *first);
            *second += 0.1 * (*first - *second);
            self.outputs[i] = *second + 0.005 * self.rng.normal();
        }
    }
}

pub fn time_features(bench: &mut Bench) -> Result<()> {
    for (size, lags) in [(1, 3), (2, 3), (4, 10)] {
        identification::time_logs(bench, size, lags)?;
    }
    [1, 2, 4, 8, 12]
        .into_iter()
        .try_for_each(|size| output_feedback::time_output_controller(bench, size))
}
