//! The identified model's step and frequency responses, and tests of its residuals.

use super::Identification;
use super::block::{Block, Uncertain};
use super::predictor::Predictor;
use super::realization::list_delay_taps;
use super::simulation::{CorrelationTest, compute_residuals};

const MAX_PLOT_POINTS: usize = 300;

/// The frequency response of one channel at one frequency.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct FrequencyPoint {
    /// In radians per sample.
    pub frequency: f64,
    /// The magnitude, in decibels.
    pub magnitude: Uncertain,
    /// The unwrapped phase, in degrees.
    pub phase: Uncertain,
}

impl Identification {
    /// Returns the block of `output`, the output's index in it, and the channel's unit.
    fn find_block(&self, output: usize, input: usize) -> (&Block, usize, f64) {
        let block =
            &self.blocks[self.blocks.partition_point(|block| block.first_output <= output) - 1];
        let unit = self.statistics[self.excitation.len() + output].scale()
            / self.statistics[input].scale();
        (block, output - block.first_output, unit)
    }

    /// Returns the response of `output` to a unit step of `input`, at up to 300 sample indices.
    pub fn compute_step_response(&self, output: usize, input: usize) -> Vec<(usize, Uncertain)> {
        let (block, index, unit) = self.find_block(output, input);
        let undelayed_length = block.estimate_settling_time().min(self.simulation.rows.len());
        let length = undelayed_length + block.predictor().delays[input].ceil() as usize;
        let times = (0..length).step_by(length.div_ceil(MAX_PLOT_POINTS));
        let responses = block.propagate_errors(|predictor| {
            let response = predictor.simulate_step(input, length).swap_remove(index);
            let delay = |t: usize| {
                list_delay_taps(predictor.delays[input])
                    .filter(|tap| tap.0 <= t)
                    .map(|(lag, weight)| weight * response[t - lag])
                    .sum()
            };
            times.clone().map(delay).collect()
        });
        times.zip(responses).map(|(t, response)| (t, response.scale(unit))).collect()
    }

    /// Returns the response of `output` to `input` at log-spaced frequencies, from one cycle per
    /// log to the Nyquist frequency.
    pub fn compute_frequency_response(&self, output: usize, input: usize) -> Vec<FrequencyPoint> {
        const COUNT: usize = 150;
        let (block, index, unit) = self.find_block(output, input);
        let (whole_delay, ratio) = (
            block.predictor().delays[input].floor(),
            2.0 / self.simulation.rows.len().max(4) as f64,
        );
        let mut previous_phase = -90.0;
        let evaluate = |k: usize| {
            let frequency =
                0.999 * std::f64::consts::PI * ratio.powf(1.0 - k as f64 / (COUNT - 1) as f64);
            let respond = |predictor: &Predictor| {
                predictor.compute_frequency_response((index, input), frequency, whole_delay)
            };
            let nominal = respond(block.predictor());
            let errors = block.propagate_errors(|predictor| {
                let relative = respond(predictor) / nominal;
                vec![20.0 * relative.norm().log10(), relative.arg().to_degrees()]
            });
            let wrapped = nominal.arg().to_degrees();
            previous_phase = wrapped + 360.0 * ((previous_phase - wrapped) / 360.0).round();
            FrequencyPoint {
                frequency,
                magnitude: Uncertain { value: 20.0 * (unit * nominal.norm()).log10(), ..errors[0] },
                phase: Uncertain {
                    value: previous_phase - (frequency * whole_delay).to_degrees(),
                    ..errors[1]
                },
            }
        };
        (0..COUNT).map(evaluate).collect()
    }

    /// Tests the one-step residuals of `output` against their own past, and then against the past
    /// moves of each input.
    pub fn test_residuals(&self, output: usize) -> Vec<CorrelationTest> {
        let (block, index, _) = self.find_block(output, 0);
        let problem = self.signals.select_outputs(block.outputs());
        let residuals = compute_residuals(&block.estimate, &problem).swap_remove(index);
        let test_input = |(input, &delay): (&Vec<f64>, &f64)| {
            let get_move = |t: usize| {
                input[t.saturating_sub(delay as usize)]
                    - input[t.saturating_sub(delay as usize + 1)]
            };
            CorrelationTest::new(&residuals, &(0..input.len()).map(get_move).collect::<Vec<_>>())
        };
        let inputs = self.signals.inputs.iter().zip(&block.predictor().delays).map(test_input);
        [CorrelationTest::new(&residuals, &residuals)].into_iter().chain(inputs).collect()
    }
}
