//! Each kind of plant gets the right structure, and every form of the model agrees.

use lqr_core::Rng;
use sysid::identification::{
    Dataset, Excitation, Identification, IdentifyError, NoiseModel, Options, Row, identify,
};

use crate::plants::*;

pub fn identify_default(inputs: &[&[f64]], outputs: &[&[f64]]) -> Identification {
    identify_columns(inputs, outputs, &Options::default())
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

/// Adds white noise of standard deviation `deviation`.
pub fn measure(values: &[f64], deviation: f64, rng: &mut Rng) -> Vec<f64> {
    add_signals(values, &generate_noise(values.len(), deviation, rng))
}

#[test]
fn noise_free_data_give_the_exact_model_in_any_units() {
    let inputs = generate_steps(500, 10.0, &mut Rng::new(1));
    // Poles 0.8 ± 0.3i and gain 2. The log starts during a transient.
    let outputs = Filter { a: vec![1.6, -0.73], b: vec![0.0, 0.06, 0.2] }.apply(&inputs);
    for (input_unit, output_unit) in [(1.0, 1.0), (1e-9, 1e12)] {
        let scale = |values: &[f64], unit: f64| {
            values[7..].iter().map(|x| (x + 100.0) * unit).collect::<Vec<_>>()
        };
        let result =
            identify_default(&[&scale(&inputs, input_unit)], &[&scale(&outputs, output_unit)]);
        assert_eq!((result.model.a.rows(), result.outliers.len(), result.changes.len()), (2, 0, 0));
        assert_close((result.poles[0].re - 0.8).hypot(result.poles[0].im.abs() - 0.3), 0.0, 1e-6);
        assert_close(result.gains()[(0, 0)] * input_unit / output_unit, 2.0, 1e-6);
        assert_close(result.held_out.unwrap().fit_percent[0], 100.0, 1e-3);
    }
}

#[test]
fn each_input_has_its_own_dead_time_and_all_forms_agree() {
    let mut rng = Rng::new(2);
    let inputs = [30.0, 20.0].map(|hold| generate_steps(3000, hold, &mut rng));
    let responses = [(0, 12.0, 250), (1, 4.0, 17)]
        .map(|(j, tau, delay)| Filter::from_time_constants(&[tau], delay).apply(&inputs[j]));
    let outputs = measure(&add_signals(&responses[0], &responses[1]), 0.05, &mut rng);
    let result = identify_default(&[&inputs[0], &inputs[1]], &[&outputs]);
    let arx = result.convert_to_arx().unwrap();
    for (j, (time_constant, delay)) in [(12.0, 250.0), (4.0, 17.0)].into_iter().enumerate() {
        let channel = result.channels[0][j];
        assert_close(channel.gain.value, 1.0, 0.02);
        assert_close(channel.dead_time.value, delay, 0.5);
        assert_close(channel.time_constant.value, time_constant, 0.5);

        let mut input = result.model.u_op.clone();
        input[j] += 1.0;
        let state_space = simulate_model(&result.model, &vec![input.clone(); 400]);
        for (t, y) in result.compute_step_response(0, j) {
            assert_close(state_space[t][0] - result.model.y_op[0], y.value, 1e-9);
        }
        let (plant, mut state) =
            (arx.plant(), arx.equilibrium_state(&result.model.u_op, &result.model.y_op));
        for expected in &state_space {
            assert_close(state[0], expected[0], 1e-9);
            plant.step(&state.clone(), &input, &mut state);
            state[0] += arx.constant()[0];
        }
    }
    assert_eq!(result.changes, []);
}

#[test]
fn the_frequency_response_matches_the_closed_form() {
    let (mut rng, pole) = (Rng::new(3), (-0.1_f64).exp());
    let inputs = generate_steps(2000, 10.0, &mut rng);
    let outputs = measure(&Filter::from_time_constants(&[10.0], 8).apply(&inputs), 0.02, &mut rng);
    for point in identify_default(&[&inputs], &[&outputs]).compute_frequency_response(0, 0) {
        let (sin, cos) = point.frequency.sin_cos();
        let magnitude = 20.0 * ((1.0 - pole) / sin.hypot(cos - pole)).log10();
        let phase = -(sin.atan2(cos - pole) + 8.0 * point.frequency).to_degrees();
        assert_close(point.magnitude.value, magnitude, 2.0 * point.magnitude.margin() + 0.2);
        assert_close(point.phase.value, phase, 2.0 * point.phase.margin() + 0.5);
        assert!(point.phase.margin() < 5.0);
    }
}

#[test]
fn an_integrator_has_a_rate_and_a_steady_operating_point() {
    let mut rng = Rng::new(4);
    let flow = generate_steps(800, 20.0, &mut rng);
    let level = measure(&Filter { a: vec![1.0], b: vec![0.0, 0.05] }.apply(&flow), 0.05, &mut rng);
    let valve: Vec<f64> = flow.iter().map(|flow| flow + 30.0).collect();
    let result = identify_default(&[&valve], &[&level]);
    assert!(
        result.channels[0][0].is_integrating
            && result.gains()[(0, 0)] == f64::INFINITY
            && !result.is_unstable()
    );
    assert_close(result.channels[0][0].gain.value, 0.05, 1e-3);
    assert_close(result.model.u_op[0], 30.0, 0.01);
}

#[test]
fn a_drifting_load_sets_the_operating_point_and_not_the_gain() {
    let mut rng = Rng::new(5);
    let inputs = generate_steps(1500, 15.0, &mut rng);
    let load = Filter { a: vec![1.0], b: vec![1.0] }.apply(&generate_noise(1500, 0.05, &mut rng));
    let outputs = measure(
        &add_signals(&Filter::from_time_constants(&[5.0], 0).apply(&inputs), &load),
        0.02,
        &mut rng,
    );
    let result = identify_default(&[&inputs], &[&outputs]);
    assert_eq!((result.noise_models[0], result.poles.len()), (NoiseModel::Drift, 1));
    assert_close(result.gains()[(0, 0)], 1.0, 0.05);
    assert_close(
        result.model.y_op[0] - result.model.u_op[0],
        load[1380..].iter().sum::<f64>() / 120.0,
        0.1,
    );
}

/// Runs `y' = pole y + 0.2 u + noise` under `u = gain (target − y)`.
fn simulate_loop(pole: f64, gain: f64, target_amplitude: f64, seed: u64) -> (Vec<f64>, Vec<f64>) {
    let (mut rng, mut y) = (Rng::new(seed), 0.0);
    let step = |target: f64| {
        let (u, measured) = (gain * (target_amplitude * target - y), y);
        y = pole * y + 0.2 * u + 0.05 * rng.normal();
        (u, measured)
    };
    generate_steps(1500, 20.0, &mut Rng::new(seed + 1)).into_iter().map(step).unzip()
}

#[test]
fn feedback_is_not_feedthrough_and_an_unexcited_loop_is_named() {
    let (inputs, outputs) = simulate_loop(0.9, 2.0, 0.3, 6);
    let result = identify_default(&[&inputs], &[&outputs]);
    assert_eq!((result.excitation[0], result.model.d[(0, 0)]), (Excitation::Enough, 0.0));
    assert_close(result.gains()[(0, 0)], 2.0, 0.4);

    let (inputs, outputs) = simulate_loop(0.9, 2.0, 0.0, 6);
    let result = identify_default(&[&inputs], &[&outputs]);
    assert_eq!((result.excitation[0], result.model.d[(0, 0)]), (Excitation::Feedback, 0.0));
    assert_eq!(result.channels[0][0].gain.standard_error, f64::INFINITY);

    let experiment = Experiment::generate(Family::Feedthrough, 1);
    let result = experiment.identify();
    assert_close(result.model.d[(0, 0)], 0.4, 0.05);
    assert_eq!(result.outliers, []);
    let options = Options { feedthrough: Some(false), order: Some(2), lags: None };
    let causal = identify_columns(&[&experiment.inputs], &[&experiment.outputs], &options);
    assert_eq!((causal.model.d[(0, 0)], causal.poles.len()), (0.0, 2));
}

#[test]
fn an_unstable_plant_under_feedback_is_unstable() {
    let (inputs, outputs) = simulate_loop(1.05, 2.0, 1.0, 7);
    let result = identify_default(&[&inputs], &[&outputs]);
    assert_close(result.poles[0].re, 1.05, 0.01);
    assert!(result.is_unstable() && result.simulation.restart_interval.is_some());
}

#[test]
fn outputs_of_one_plant_share_their_states() {
    let (mut rng, mut x) = (Rng::new(8), [0.0; 2]);
    let inputs = generate_steps(1000, 8.0, &mut rng);
    let step = |u: &f64| {
        let previous = x;
        x = [
            0.9 * x[0] + 0.2 * x[1] + 0.02 * rng.normal(),
            -0.2 * x[0] + 0.8 * x[1] + 0.3 * u + 0.02 * rng.normal(),
        ];
        (previous[0], previous[1])
    };
    let (position, velocity): (Vec<f64>, Vec<f64>) = inputs.iter().map(step).unzip();
    let result = identify_default(&[&inputs], &[&position, &velocity]);
    assert_eq!(result.model.a.rows(), 2);
    assert_close(result.gains()[(0, 0)], 1.0, 0.03);
    assert_close(result.gains()[(1, 0)], 0.5, 0.02);
}

#[test]
fn lags_give_the_arx_model_in_state_space_form() {
    let mut rng = Rng::new(9);
    let inputs = generate_steps(600, 10.0, &mut rng);
    let outputs =
        measure(&Filter::from_time_constants(&[6.0, 2.0], 2).apply(&inputs), 1e-5, &mut rng);
    let result =
        identify_columns(&[&inputs], &[&outputs], &Options { lags: Some(4), ..Options::default() });
    let settled = simulate_model(&result.model, &vec![vec![1.0]; 300])[299][0];
    assert_close(settled, 1.0, 1e-3);
    assert_eq!(result.gains(), result.arx.unwrap().gains);
    assert_eq!(result.channels[0][0].dead_time.value, 2.0);
    assert!(result.held_out.unwrap().fit_percent[0] > 99.9);
}

#[test]
fn held_out_rows_are_not_fitted_and_a_step_test_has_none() {
    let mut rng = Rng::new(10);
    let (plant, inputs) =
        (Filter::from_time_constants(&[2.0], 0), generate_steps(800, 6.0, &mut rng));
    let mut outputs = measure(&plant.apply(&inputs), 0.01, &mut rng);
    let other = build_samples(&[&inputs], &[&outputs.iter().map(|y| 2.0 * y).collect::<Vec<_>>()]);
    assert_close(
        identify_default(&[&inputs], &[&outputs]).validate(&other).unwrap().fit_percent[0],
        50.0,
        2.0,
    );
    outputs[600..].iter_mut().for_each(|y| *y *= 2.0);
    assert_close(
        identify_default(&[&inputs], &[&outputs]).held_out.unwrap().fit_percent[0],
        50.0,
        2.0,
    );

    let step: Vec<f64> = (0..200).map(|t| f64::from(t >= 30)).collect();
    let result = identify_default(&[&step], &[&measure(&plant.apply(&step), 0.01, &mut rng)]);
    assert!(result.held_out.is_none() && result.simulation.fit_percent[0] > 95.0);
    assert_eq!((result.excitation[0], result.outliers.len()), (Excitation::Enough, 0));
}

/// A first-order plant whose input moves only during 5,000 rows near the end.
struct LongLog(usize);

impl Dataset for LongLog {
    fn count_signals(&self) -> (usize, usize) {
        (1, 1)
    }

    fn visit_rows(&self, visit: &mut dyn FnMut(Row)) -> Result<(), IdentifyError> {
        let (mut rng, mut y) = (Rng::new(11), 0.0);
        for t in 0..self.0 {
            let u =
                f64::from((self.0 - 50_000..self.0 - 45_000).contains(&t) && t * t / 50 % 97 < 40);
            visit(Row {
                inputs: &[u],
                outputs: &[y + 0.05 * rng.normal()],
                starts_recording: t == 0,
            });
            y = 0.8 * y + 0.6 * u;
        }
        Ok(())
    }
}

#[test]
fn a_long_log_is_fitted_where_it_is_excited_in_bounded_memory() {
    let mut gain = 0.0;
    let memory = allocation_counter::measure(|| {
        gain = identify(&LongLog(600_000), &Options::default()).unwrap().gains()[(0, 0)]
    });
    assert_close(gain, 3.0, 0.03);
    assert!(memory.bytes_max < 60 << 20, "{}", memory.bytes_max);
}
