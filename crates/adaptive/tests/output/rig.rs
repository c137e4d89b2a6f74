//! A simulated process with noisy sensors, changing targets and a fault halfway.

use std::collections::VecDeque;

use adaptive::{Matrix, OutputController, OutputControllerBuilder, Polytope, Rng};

pub const STEP_COUNT: usize = 1200;
/// The first sample whose cost is counted.
pub const WARM_UP_SAMPLES: usize = 120;
const FAULT_SAMPLE: usize = 630;

pub type State = [f64; 4];
type Derivative = dyn Fn(&State, &[f64], bool) -> State;

/// `dx/dt = derivative(x, u, is_faulty)`. The first states are the outputs, one for each input.
#[derive(Clone, Copy)]
pub struct Rig {
    pub name: &'static str,
    pub derivative: &'static Derivative,
    pub initial_state: State,
    pub period: f64,
    pub substep_count: usize,
    /// Dead time of the inputs in steps, before and after the fault.
    pub dead_times: [usize; 2],
    pub input_limits: [f64; 2],
    /// The range of each output's targets, which are redrawn every `target_interval` steps.
    pub target_ranges: &'static [[f64; 2]],
    pub target_interval: usize,
    pub noise: f64,
    pub resolution: f64,
    pub move_weight: f64,
    /// Whether more input lowers the output, which sets the sign of the PID loops.
    pub is_reverse_acting: bool,
}

impl Rig {
    pub fn loop_count(&self) -> usize {
        self.target_ranges.len()
    }

    /// A controller with only the weights and the input limits.
    pub fn builder(&self) -> OutputControllerBuilder {
        let limits =
            Polytope::boxed(&vec![self.input_limits[0]..=self.input_limits[1]; self.loop_count()])
                .unwrap();
        let identity = Matrix::identity(self.loop_count());
        OutputController::builder(&identity, &limits).move_weight(&identity * self.move_weight)
    }

    /// The input before the run: zero if that is feasible, else the midpoint of its range.
    pub fn initial_input(&self) -> f64 {
        let [low, high] = self.input_limits;
        if (low..=high).contains(&0.0) { 0.0 } else { low.midpoint(high) }
    }

    /// The sum of `|y − r|² + move_weight |Δu|²` under `control(outputs, targets, inputs)`.
    pub fn simulate_cost(
        &self,
        seed: u64,
        mut control: impl FnMut(&[f64], &[f64], &mut [f64]),
    ) -> f64 {
        let (count, mut rng, mut x) = (self.loop_count(), Rng::new(seed), self.initial_state);
        let (mut targets, mut total) = ([0.0; 2], 0.0);
        let mut inputs = VecDeque::from([[self.initial_input(); 2]; 32]);
        for step in 0..STEP_COUNT {
            if step % self.target_interval == 0 {
                (0..count).for_each(|i| {
                    targets[i] = rng.between(self.target_ranges[i][0], self.target_ranges[i][1])
                });
            }
            let outputs = [0, 1].map(|i| self.measure_output(x[i], &mut rng));
            let mut input = inputs[0];
            control(&outputs[..count], &targets[..count], &mut input[..count]);
            for i in 0..count {
                assert!(
                    (self.input_limits[0]..=self.input_limits[1]).contains(&input[i]),
                    "{input:?}"
                );
                let cost = (outputs[i] - targets[i]).powi(2)
                    + self.move_weight * (input[i] - inputs[0][i]).powi(2);
                total += if step >= WARM_UP_SAMPLES { cost } else { 0.0 };
            }
            inputs.pop_back();
            inputs.push_front(input);
            let is_faulty = step >= FAULT_SAMPLE;
            for _ in 0..self.substep_count {
                x = self.advance_state(
                    &x,
                    &inputs[self.dead_times[usize::from(is_faulty)]],
                    is_faulty,
                );
            }
        }
        total
    }

    fn measure_output(&self, value: f64, rng: &mut Rng) -> f64 {
        let noisy = value + self.noise * rng.normal();
        if self.resolution > 0.0 {
            (noisy / self.resolution).floor() * self.resolution
        } else {
            noisy
        }
    }

    /// One step of the classical Runge-Kutta method.
    fn advance_state(&self, x: &State, input: &[f64], is_faulty: bool) -> State {
        let dt = self.period / self.substep_count as f64;
        let (mut next, mut slope) = (*x, [0.0; 4]);
        for (fraction, weight) in [(0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)] {
            slope = (self.derivative)(
                &std::array::from_fn(|i| x[i] + fraction * dt * slope[i]),
                input,
                is_faulty,
            );
            next = std::array::from_fn(|i| next[i] + dt * weight / 6.0 * slope[i]);
        }
        next
    }
}
