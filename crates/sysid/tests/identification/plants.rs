//! Random plants and experiments with known responses.

use lqr_core::{Matrix, Rng};
use sysid::identification::{Identification, Options, Samples, StateSpaceModel, identify};

/// What distinguishes a family of experiments from a lag under white measurement noise.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Family {
    WhiteNoise,
    ColoredNoise,
    ProcessNoise,
    Oversampled,
    DeadTime,
    Resonant,
    Drift,
    Integrator,
    ClosedLoop,
    StepTest,
    Feedthrough,
}

pub const FAMILIES: [Family; 11] = {
    use Family::*;
    [
        WhiteNoise,
        ColoredNoise,
        ProcessNoise,
        Oversampled,
        DeadTime,
        Resonant,
        Drift,
        Integrator,
        ClosedLoop,
        StepTest,
        Feedthrough,
    ]
};

/// `y[t] = Σ a[k] y[t−1−k] + Σ b[k] u[t−k]`.
#[derive(Debug, Clone)]
pub struct Filter {
    pub a: Vec<f64>,
    pub b: Vec<f64>,
}

impl Filter {
    /// A chain of lags of gain 1, after one sample and `delay` more.
    pub fn from_time_constants(time_constants: &[f64], delay: usize) -> Self {
        let mut denominator = vec![1.0];
        for time_constant in time_constants {
            denominator.push(0.0);
            let pole = (-1.0 / time_constant).exp();
            (1..denominator.len()).rev().for_each(|k| denominator[k] -= pole * denominator[k - 1]);
        }
        let mut b = vec![0.0; delay + 1];
        b.push(denominator.iter().sum());
        Self { a: denominator[1..].iter().map(|a| -a).collect(), b }
    }

    /// Returns `y[t]`, for `t` the length of `outputs`. Later inputs count as zero.
    pub fn compute_next(&self, inputs: &[f64], outputs: &[f64]) -> f64 {
        let t = outputs.len();
        let forced = self
            .b
            .iter()
            .enumerate()
            .take(t + 1)
            .map(|(k, b)| b * inputs.get(t - k).unwrap_or(&0.0));
        self.a.iter().zip(outputs.iter().rev()).map(|(a, y)| a * y).sum::<f64>()
            + forced.sum::<f64>()
    }

    pub fn apply(&self, inputs: &[f64]) -> Vec<f64> {
        let mut outputs = Vec::new();
        (0..inputs.len()).for_each(|_| outputs.push(self.compute_next(inputs, &outputs)));
        outputs
    }
}

pub struct Experiment {
    /// Its gain, or its slope if it integrates, is 1.
    pub plant: Filter,
    pub delay: usize,
    pub settling_time: usize,
    pub inputs: Vec<f64>,
    pub outputs: Vec<f64>,
}

/// Two levels, with a mean of `hold` rows between jumps.
pub fn generate_steps(row_count: usize, hold: f64, rng: &mut Rng) -> Vec<f64> {
    let mut level = rng.sign();
    let step = |_| {
        level *= if rng.uniform() * hold < 1.0 { -1.0 } else { 1.0 };
        level
    };
    (0..row_count).map(step).collect()
}

pub fn generate_noise(row_count: usize, deviation: f64, rng: &mut Rng) -> Vec<f64> {
    (0..row_count).map(|_| deviation * rng.normal()).collect()
}

pub fn add_signals(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

impl Experiment {
    pub fn generate(family: Family, seed: u64) -> Self {
        use Family::*;
        let mut rng = Rng::new(lqr_core::derive_seed(seed, family as u64));
        let mut draw = |low: f64, high: f64| low * (high / low).powf(rng.uniform());
        let slowest = if family == Oversampled { draw(100.0, 400.0) } else { draw(3.0, 30.0) };
        let time_constants = [slowest, slowest * draw(0.1, 0.6), slowest * draw(0.05, 0.2)];
        let order = draw(1.0, 4.0) as usize;
        let delay = if family == DeadTime { draw(5.0, 300.0) as usize } else { 0 };
        let (deviation, noise_time_constant) = (draw(0.02, 0.3), draw(2.0, 20.0));
        let row_count = match family {
            Oversampled => 4000,
            DeadTime => 2000,
            StepTest => (slowest * draw(6.0, 20.0)) as usize + 30,
            _ => draw(500.0, 1500.0) as usize,
        };
        let mut plant = Filter::from_time_constants(&time_constants[..order], delay);
        match family {
            Resonant => {
                let (radius, angle) = ((-1.0 / slowest).exp(), draw(0.1, 1.0));
                plant.a = vec![2.0 * radius * angle.cos(), -radius * radius];
                plant.b = vec![0.0, 1.0 - plant.a[0] - plant.a[1]];
            }
            Integrator => {
                let lag = Filter::from_time_constants(&time_constants[1..order.min(2)], 0);
                plant = Filter {
                    a: lag.a.first().map_or(vec![1.0], |pole| vec![1.0 + pole, -pole]),
                    b: lag.b,
                };
            }
            Feedthrough => {
                let pole = (-1.0 / slowest).exp();
                plant = Filter { a: vec![pole], b: vec![0.4, 0.6 - pole] };
            }
            _ => {}
        }
        let mut inputs = generate_steps(row_count, slowest, &mut rng);
        let white = generate_noise(row_count, deviation, &mut rng);
        let source = generate_noise(row_count, deviation, &mut rng);
        let scale =
            |values: Vec<f64>, factor: f64| values.iter().map(|x| x * factor).collect::<Vec<_>>();
        let noise = match family {
            ColoredNoise | ClosedLoop => {
                let colored = Filter::from_time_constants(&[noise_time_constant], 0).apply(&source);
                add_signals(&scale(colored, (2.0 * noise_time_constant).sqrt()), &scale(white, 0.3))
            }
            ProcessNoise => add_signals(&scale(plant.apply(&source), 5.0), &scale(white, 0.3)),
            Drift => add_signals(
                &Filter { a: vec![1.0], b: vec![0.1] }.apply(&source),
                &scale(white, 0.3),
            ),
            Integrator => scale(white, slowest),
            _ => white,
        };
        if family == StepTest {
            inputs = (0..row_count).map(|t| f64::from(t >= 10 + row_count / 10)).collect();
        }
        if family == ClosedLoop {
            // A PI controller follows the steps as its target.
            let (targets, mut clean, mut integral) = (std::mem::take(&mut inputs), Vec::new(), 0.0);
            for t in 0..row_count {
                clean.push(plant.compute_next(&inputs, &clean));
                let error = targets[t] - clean[t] - noise[t];
                integral += error / (2.0 * slowest);
                inputs.push(error + integral);
            }
        }
        let outputs = add_signals(&plant.apply(&inputs), &noise);
        let offset = |values: Vec<f64>, offset: f64| values.iter().map(|x| x + offset).collect();
        Self {
            plant,
            delay,
            settling_time: (5.0 * slowest) as usize + delay,
            inputs: offset(inputs, 40.0),
            outputs: offset(outputs, 20.0),
        }
    }

    pub fn identify(&self) -> Identification {
        identify_columns(&[&self.inputs], &[&self.outputs], &Options::default())
    }

    /// The relative 2-norm error of the step response of `model`.
    pub fn measure_step_error(&self, model: &StateSpaceModel) -> f64 {
        let expected = self.plant.apply(&vec![1.0; self.settling_time]);
        let actual = simulate_model(model, &vec![vec![model.u_op[0] + 1.0]; self.settling_time]);
        let actual: Vec<f64> = actual.iter().map(|y| y[0] - model.y_op[0]).collect();
        lqr_core::vector::distance(&actual, &expected) / lqr_core::vector::norm(&expected)
    }
}

pub fn build_samples(inputs: &[&[f64]], outputs: &[&[f64]]) -> Samples {
    let build =
        |columns: &[&[f64]]| Matrix::from_fn(columns[0].len(), columns.len(), |t, j| columns[j][t]);
    Samples::new(&build(inputs), &build(outputs)).unwrap()
}

pub fn identify_columns(
    inputs: &[&[f64]],
    outputs: &[&[f64]],
    options: &Options,
) -> Identification {
    identify(&build_samples(inputs, outputs), options).unwrap()
}

/// Returns the outputs for each row of `inputs`, from the operating point.
pub fn simulate_model(model: &StateSpaceModel, inputs: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut state = vec![0.0; model.a.rows()];
    let step = |input: &Vec<f64>| {
        let input: Vec<f64> = input.iter().zip(&model.u_op).map(|(u, u_op)| u - u_op).collect();
        let (mut output, previous) = (model.y_op.clone(), state.clone());
        model.c.add_mul_vec(1.0, &state, &mut output);
        model.d.add_mul_vec(1.0, &input, &mut output);
        model.a.mul_vec(&previous, &mut state);
        model.b.add_mul_vec(1.0, &input, &mut state);
        output
    };
    inputs.iter().map(step).collect()
}
