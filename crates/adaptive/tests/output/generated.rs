//! Random coupled nonlinear plants with output constraints, and decentralized PID tuned for each.

use adaptive::{Matrix, OutputController, OutputControllerBuilder, Polytope, Rng};

pub const STEP_COUNT: usize = 900;
/// The targets are constant for this many samples.
pub const START_SAMPLES: usize = 200;
const MAX_DEAD_TIME: usize = 32;

/// `gain · e^(−dead_time · s) (1 − zero · s) / (s² / ω² + 2ζ s / ω + 1)`, optionally integrated.
#[derive(Clone)]
struct Channel {
    gain: f64,
    dead_time: usize,
    frequency: f64,
    damping: f64,
    zero: f64,
    is_integrating: bool,
}

/// Inputs range over `[−1, 1]` and outputs are constrained to `[−1, 1]`.
#[derive(Clone)]
pub struct GeneratedPlant {
    pub size: usize,
    seed: u64,
    /// Row by row.
    channels: Vec<Channel>,
    /// `c` in the input nonlinearity `(exp(c u) − 1) / c` and the output's, `x (1 + c tanh(x) / 2)`.
    input_curvature: f64,
    output_curvature: f64,
    offsets: Vec<f64>,
    pub noise: f64,
    pub resolution: f64,
    /// The standard deviation of a slow load on each input.
    pub load: f64,
    pub target_range: f64,
    move_weight: f64,
}

#[derive(Debug, Default, Clone, Copy)]
pub struct RunFigures {
    pub cost: f64,
    pub cost_after_start: f64,
    /// The largest `|y|` during the start.
    pub start_peak: f64,
}

fn draw_log(rng: &mut Rng, low: f64, high: f64) -> f64 {
    rng.between(low.ln(), high.ln()).exp()
}

impl GeneratedPlant {
    /// The sizes 1 to 4 take turns.
    pub fn new(seed: u64) -> Self {
        let (rng, size) = (&mut Rng::new(seed), 1 + seed as usize % 4);
        let (time, gain) = (draw_log(rng, 1.5, 30.0), draw_log(rng, 1.0, 8.0));
        let max_dead_time = [0.0, 3.0, 8.0, 20.0][rng.uniform_index(4)];
        let channels = (0..size * size).map(|index| {
            let is_diagonal = index / size == index % size;
            let kind = if is_diagonal { rng.uniform_index(6) } else { 5 };
            let coupling = if is_diagonal { 1.0 } else { rng.uniform() * 0.9 / size as f64 };
            let time = time * draw_log(rng, 0.6, 1.6);
            let damping =
                if kind == 0 { draw_log(rng, 0.15, 0.7) } else { draw_log(rng, 1.0, 2.5) };
            let is_integrating = kind == 1;
            Channel {
                gain: rng.sign() * gain * coupling
                    / if is_integrating { 4.0 * time + 40.0 } else { 1.0 },
                dead_time: (max_dead_time * rng.between(0.3, 1.0)) as usize,
                frequency: (2.0 * damping.max(0.7) / time).min(2.0)
                    * if is_integrating { 2.0 } else { 1.0 },
                damping,
                zero: if kind == 2 { time * rng.between(0.1, 0.6) } else { 0.0 },
                is_integrating,
            }
        });
        let channels = channels.collect();
        let offset = if rng.uniform_index(2) == 0 { 0.0 } else { 0.5 };
        let noise = draw_log(rng, 0.001, 0.02);
        Self {
            size,
            seed,
            channels,
            input_curvature: rng.between(-0.8, 0.8),
            output_curvature: rng.between(-0.6, 0.6),
            offsets: (0..size).map(|_| offset * rng.between(-1.0, 1.0)).collect(),
            noise,
            resolution: if rng.uniform_index(4) == 0 {
                noise * draw_log(rng, 1.0, 5.0)
            } else {
                0.0
            },
            load: draw_log(rng, 0.005, 0.08) / gain,
            target_range: 0.4,
            move_weight: gain * gain * draw_log(rng, 0.01, 1.0),
        }
    }

    pub fn builder(&self) -> OutputControllerBuilder {
        let (ranges, identity) = (vec![-1.0..=1.0; self.size], Matrix::identity(self.size));
        let builder = OutputController::builder(&identity, &Polytope::boxed(&ranges).unwrap());
        builder.move_weight(&identity * self.move_weight).output_limits(&ranges)
    }

    /// Runs `control(outputs, targets, inputs)`, which overwrites the last inputs.
    pub fn simulate(
        &self,
        step_count: usize,
        mut control: impl FnMut(&[f64], &[f64], &mut [f64]),
    ) -> RunFigures {
        let (n, mut rng, mut figures) = (self.size, Rng::new(!self.seed), RunFigures::default());
        let bend = |curvature: f64, x: f64| (curvature * x).exp_m1() / curvature;
        let (mut states, mut drives) = (vec![[0.0; 3]; n * n], [[0.0; 4]; MAX_DEAD_TIME]);
        let [mut linear, mut readings, mut targets, mut inputs, mut loads] = [[0.0; 4]; 5];
        let transitions: Vec<_> = self.channels.iter().map(Channel::discretize).collect();
        for step in 0..step_count {
            let mut cost = 0.0;
            for i in 0..n {
                if step >= START_SAMPLES && (step - START_SAMPLES + 30 * i).is_multiple_of(140) {
                    targets[i] = self.target_range * rng.between(-1.0, 1.0);
                }
                let output = self.offsets[i]
                    + linear[i] * (1.0 + 0.5 * self.output_curvature * linear[i].tanh());
                readings[i] = output + self.noise * rng.normal();
                if self.resolution > 0.0 {
                    readings[i] = (readings[i] / self.resolution).round() * self.resolution;
                }
                cost += (output - targets[i]).powi(2);
                if step < START_SAMPLES {
                    figures.start_peak = figures.start_peak.max(output.abs());
                }
            }
            let previous = inputs;
            control(&readings[..n], &targets[..n], &mut inputs[..n]);
            for j in 0..n {
                cost += self.move_weight * (inputs[j] - previous[j]).powi(2);
                loads[j] = 0.995 * loads[j] + 0.1 * self.load * rng.normal();
                drives[step % MAX_DEAD_TIME][j] = bend(self.input_curvature, inputs[j]) + loads[j];
            }
            linear.fill(0.0);
            for (index, (channel, state)) in self.channels.iter().zip(&mut states).enumerate() {
                let drive =
                    drives[(step + MAX_DEAD_TIME - channel.dead_time) % MAX_DEAD_TIME][index % n];
                let [position, velocity] =
                    transitions[index].map(|[a, b]| a * (state[0] - drive) + b * state[1]);
                let value = channel.gain * (position + drive - channel.zero * velocity);
                *state = [
                    position + drive,
                    velocity,
                    value + f64::from(channel.is_integrating) * state[2],
                ];
                linear[index / n] += state[2];
            }
            figures.cost += cost;
            figures.cost_after_start += if step >= START_SAMPLES { cost } else { 0.0 };
        }
        figures
    }

    /// For each loop, `tuning` has the logarithms of the three gains and of the filter's time constant.
    pub fn create_pid(&self, tuning: [[f64; 4]; 4]) -> impl FnMut(&[f64], &[f64], &mut [f64]) {
        let gains = tuning.map(|logarithms| logarithms.map(f64::exp));
        let (mut integrals, mut filtered) = ([0.0; 4], [None; 4]);
        move |outputs, targets, inputs| {
            for i in 0..self.size {
                let [proportional, integral, derivative, time_constant] = gains[i];
                let sign = self.channels[i * self.size + i].gain.signum();
                let smooth = filtered[i].get_or_insert(outputs[i]);
                let slope = (outputs[i] - *smooth) / (1.0 + time_constant);
                *smooth += slope;
                let error = sign * (targets[i] - *smooth);
                let unclamped = proportional * error + integrals[i] - derivative * sign * slope;
                inputs[i] = unclamped.clamp(-1.0, 1.0);
                if (unclamped - inputs[i]) * error <= 0.0 {
                    integrals[i] += integral * error;
                }
            }
        }
    }

    /// Skogestad's SIMC rule, refined by a random search on the very run that is scored.
    pub fn tune_pid(&self, trials_per_loop: usize) -> [[f64; 4]; 4] {
        let mut best = std::array::from_fn(|i| {
            let channel = &self.channels[i.min(self.size - 1) * (self.size + 1)];
            let lag = 2.0 * channel.damping / channel.frequency;
            let delay = channel.dead_time as f64 + channel.zero + 1.0 + 0.5 * lag;
            let (slope, reset_time) = match channel.is_integrating {
                true => (channel.gain.abs() * 2.0, 16.0 * delay),
                false => (channel.gain.abs() / lag, lag),
            };
            let gain = 0.4 * channel.damping.min(1.0) / (slope * delay);
            [gain, gain / reset_time, gain * 0.3 * delay, 1.0].map(f64::ln)
        });
        let get_cost = |tuning| self.simulate(STEP_COUNT, self.create_pid(tuning)).cost;
        let (mut rng, mut best_cost) = (Rng::new(1), get_cost(best));
        let trial_count = trials_per_loop * self.size;
        for trial in 0..trial_count {
            let (mut tuning, deviation) =
                (best, 0.8 * 0.15_f64.powf(trial as f64 / trial_count as f64));
            tuning[trial % self.size]
                .iter_mut()
                .for_each(|entry| *entry += deviation * rng.normal());
            let cost = get_cost(tuning);
            if cost < best_cost {
                (best, best_cost) = (tuning, cost);
            }
        }
        best
    }
}

impl Channel {
    /// The transition matrix of position and velocity over a sample, by many small Euler steps.
    fn discretize(&self) -> [[f64; 2]; 2] {
        let (mut matrix, period) = ([[1.0, 0.0], [0.0, 1.0]], 1.0 / 256.0);
        for column in (0..2).cycle().take(2 * 256) {
            let force = self.frequency * matrix[0][column] + 2.0 * self.damping * matrix[1][column];
            matrix[1][column] -= period * self.frequency * force;
            matrix[0][column] += period * matrix[1][column];
        }
        matrix
    }
}
