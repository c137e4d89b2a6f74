//! Outliers, gaps, poor excitation and invalid arguments.

use lqr_core::{Matrix, Rng};
use sysid::identification::{Excitation, IdentifyError, Options, Samples, identify};

use crate::plants::*;
use crate::structures::{assert_close, identify_default, measure};

fn record_log(rng: &mut Rng) -> [Vec<f64>; 2] {
    let inputs = generate_steps(600, 15.0, rng);
    let outputs = measure(&Filter::from_time_constants(&[12.0, 3.0], 0).apply(&inputs), 0.01, rng);
    [inputs, outputs]
}

#[test]
fn outliers_are_named_and_left_out() {
    // The rows, signals and values.
    let cases: [Vec<(usize, usize, f64)>; 7] = [
        vec![(0, 0, -9999.0)],
        vec![(0, 1, 85.0)],
        vec![(599, 0, 65535.0)],
        vec![(100, 0, -9999.0), (150, 1, 85.0)],
        vec![(20, 1, 1.8), (300, 1, -1.7), (301, 1, -1.7)],
        (200..240).flat_map(|t| [(t, 0, -999.0), (t, 1, -999.0)]).collect(),
        (0..600).step_by(20).map(|t| (t, 1, 1e30)).collect(),
    ];
    for (seed, outliers) in (0..).zip(cases) {
        let mut signals = record_log(&mut Rng::new(seed));
        outliers.iter().for_each(|&(row, signal, value)| signals[signal][row] = value);
        let result = identify_default(&[&signals[0]], &[&signals[1]]);
        assert_eq!(
            Vec::from_iter(result.outliers.iter().map(|x| (x.row, x.signal, x.value))),
            outliers
        );
        assert_close(result.gains()[(0, 0)], 1.0, 0.01);
        assert_eq!((result.statistics[0].min, result.statistics[0].max), (-1.0, 1.0));
    }
}

#[test]
fn a_pulse_test_has_no_outliers() {
    let mut rng = Rng::new(1);
    let pulses: Vec<f64> = (0..400).map(|t| 100.0 * f64::from(t % 150 == 40)).collect();
    let inputs = measure(&pulses, 0.1, &mut rng);
    for time_constant in [0.4, 8.0] {
        let outputs = measure(
            &Filter::from_time_constants(&[time_constant], 3).apply(&inputs),
            0.05,
            &mut rng,
        );
        let result = identify_default(&[&inputs], &[&outputs]);
        assert_eq!(result.outliers, []);
        assert_close(result.gains()[(0, 0)], 1.0, 0.03);
    }
}

#[test]
fn gaps_and_a_slow_sensor_leave_the_gain_unbiased() {
    let patterns: [fn(usize, usize, &mut Rng) -> bool; 3] = [
        |_, _, rng| rng.uniform() < 0.1,
        |t, signal, _| signal == 1 && t % 5 != 0,
        |t, _, _| (200..300).contains(&t),
    ];
    for is_missing in patterns {
        let mut rng = Rng::new(2);
        let mut signals = record_log(&mut rng);
        for (t, signal) in (0..600).flat_map(|t| [(t, 0), (t, 1)]) {
            signals[signal][t] += if is_missing(t, signal, &mut rng) { f64::NAN } else { 0.0 };
        }
        assert_close(identify_default(&[&signals[0]], &[&signals[1]]).gains()[(0, 0)], 1.0, 0.03);
    }
}

#[test]
fn frequent_gaps_in_a_fast_input_leave_the_gain_unbiased() {
    for (mean_hold, gap_length, period, time_constant) in [
        (8.0, 3, 40, 4.5),
        (8.0, 10, 40, 4.5),
        (2.0, 1, 7, 4.5),
        (4.0, 5, 20, 4.5),
        (80.0, 2, 15, 60.0),
    ] {
        let estimate_gain = |seed| {
            let mut rng = Rng::new(seed);
            let inputs = generate_steps(1200, mean_hold, &mut rng);
            let outputs = Filter::from_time_constants(&[time_constant], 1).apply(&inputs);
            let mut signals = [inputs, measure(&outputs, 0.01, &mut rng)];
            for t in (10..1200).filter(|t| t % period < gap_length) {
                (signals[0][t], signals[1][t]) = (f64::NAN, f64::NAN);
            }
            identify_default(&[&signals[0]], &[&signals[1]]).gains()[(0, 0)]
        };
        let gains = Vec::from_iter((0..12).map(estimate_gain));
        gains.iter().for_each(|&gain| assert_close(gain, 1.0, 0.06));
        assert_close(gains.iter().sum::<f64>() / 12.0, 1.0, 0.025);
    }
}

#[test]
fn validation_on_a_log_without_a_usable_segment_is_refused() {
    let [inputs, outputs] = record_log(&mut Rng::new(4));
    let result = identify_default(&[&inputs], &[&outputs]);
    for (row_count, input) in [(5, 1.0), (50, f64::NAN)] {
        let columns = [input, 1.0].map(|value| Matrix::from_fn(row_count, 1, |_, _| value));
        let samples = Samples::new(&columns[0], &columns[1]).unwrap();
        assert!(matches!(result.validate(&samples), Err(IdentifyError::TooShort { .. })));
    }
}

#[test]
fn names_the_input_that_was_not_excited() {
    let mut rng = Rng::new(3);
    let [inputs, outputs] = record_log(&mut rng);
    let cases = [
        (vec![4.2; 600], [Excitation::Enough, Excitation::Constant]),
        (generate_steps(600, 10.0, &mut rng), [Excitation::Enough, Excitation::Weak]),
        (inputs.iter().map(|u| 3.0 * u + 1.0).collect(), [Excitation::Collinear; 2]),
    ];
    for (second, expected) in cases {
        for lags in [None, Some(3)] {
            let result = identify_columns(
                &[&inputs, &second],
                &[&outputs],
                &Options { lags, ..Options::default() },
            );
            assert_eq!(result.excitation, expected, "{lags:?}");
        }
    }
}

#[test]
fn degenerate_logs_give_an_error_or_a_finite_model() {
    let mut rng = Rng::new(4);
    let mut model_count = 0;
    for round in 0..300 {
        let row_count = [0, 1, 7, 12, 13, 20, 45][round % 7];
        let mut draw_signal = || -> Vec<f64> {
            let kind = rng.uniform_index(8);
            let draw = |t: usize| match kind {
                0 => 0.0,
                1 => t as f64,
                2 => f64::from(t + 1 == row_count),
                3 => 3.0_f64.powi(t as i32),
                4 => [f64::NAN, 1.0, 2.0, 3.0][rng.uniform_index(4)],
                5 => 1e99 * rng.sign(),
                6 => [f64::NAN, 1e-200][round / 7 % 2] * rng.normal(),
                _ => rng.normal(),
            };
            (0..row_count).map(draw).collect()
        };
        let signals: Vec<Vec<f64>> = (0..2 + round % 3).map(|_| draw_signal()).collect();
        let columns: Vec<&[f64]> = signals.iter().map(Vec::as_slice).collect();
        let (inputs, outputs) = columns.split_at(columns.len() / 2);
        let options = Options { lags: (round % 5 == 0).then_some(2), ..Options::default() };
        match identify(&build_samples(inputs, outputs), &options) {
            Ok(result) => {
                let model = &result.model;
                assert!(
                    [&model.a, &model.b, &model.c, &model.d]
                        .iter()
                        .all(|matrix| matrix.is_finite()),
                    "round {round}"
                );
                assert!(
                    model.u_op.iter().chain(&model.y_op).all(|x| x.is_finite()),
                    "round {round}"
                );
                assert!(
                    !result.compute_step_response(0, 0).is_empty()
                        && !result.test_residuals(0).is_empty()
                );
                model_count += 1;
            }
            Err(error) => assert!(
                matches!(error, IdentifyError::TooShort { .. } | IdentifyError::Problem(_)),
                "{error}"
            ),
        }
    }
    assert!(model_count > 80, "{model_count}");
}

#[test]
fn refuses_invalid_sizes_and_options() {
    assert!(Samples::new(&Matrix::zeros(5, 1), &Matrix::zeros(6, 1)).is_err());
    for (input_count, order, name) in
        [(0, None, "inputs"), (64, None, "inputs"), (1, Some(0), "order"), (1, Some(11), "order")]
    {
        let samples = Samples::new(&Matrix::zeros(50, input_count), &Matrix::zeros(50, 1)).unwrap();
        let error = identify(&samples, &Options { order, ..Options::default() }).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}
