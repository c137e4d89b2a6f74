use lqr_core::{Matrix, Rng};
use sysid::lagged::{ArxEstimator, ArxFit, ArxModel, IdentifyError};

use crate::Log;

fn fit_log(log: &Log, lags: usize) -> ArxFit {
    let mut estimator = ArxEstimator::new(log[0].0.len(), log[0].1.len(), lags).unwrap();
    log.iter().for_each(|(u, y)| estimator.push(u, y));
    estimator.fit().unwrap()
}

/// Two inputs, two outputs and two lags.
fn build_coupled_model(noise: f64) -> ArxModel {
    let coefficients = [
        [1.2, 0.1, -0.4, 0.0, 0.5, 0.0, 0.2, -0.1, 3.0],
        [0.0, 0.7, 0.1, 0.1, 0.0, 0.3, 0.1, 0.4, -1.0],
    ];
    ArxModel::new(2, coefficients, vec![noise; 2]).unwrap()
}

/// Runs the model's state-space form under `input(step, outputs, rng)`.
fn simulate(
    model: &ArxModel,
    rows: usize,
    seed: u64,
    mut input: impl FnMut(usize, &[f64], &mut Rng) -> Vec<f64>,
) -> Log {
    let (plant, p, mut rng) = (model.plant(), model.outputs(), Rng::new(seed));
    let mut state = vec![0.0; plant.states()];
    let step = |t| {
        let (y, before) = (state[..p].to_vec(), state.clone());
        let u = input(t, &y, &mut rng);
        plant.step(&before, &u, &mut state);
        (0..p).for_each(|i| state[i] += model.constant()[i] + model.noise()[i] * rng.normal());
        (u, y)
    };
    (0..rows).map(step).collect()
}

fn draw_white_inputs(_: usize, _: &[f64], rng: &mut Rng) -> Vec<f64> {
    vec![rng.normal(), rng.normal()]
}

#[test]
fn residuals_are_orthogonal_to_the_regressors_of_every_step_without_a_gap() {
    let mut log = simulate(&build_coupled_model(0.1), 40_000, 1, draw_white_inputs);
    (log[100].0[1], log[20_000].1[0], log[39_990].1[1]) = (f64::NAN, f64::INFINITY, f64::NAN);
    let fit = fit_log(&log, 2);
    let (mut normal, mut steps, mut squares) = (Matrix::zeros(2, 9), 0, 0.0);
    for rows in log.windows(3) {
        let regressor = [&rows[1].1[..], &rows[0].1, &rows[1].0, &rows[0].0, &[1.0]].concat();
        let mut residual = rows[2].1.clone();
        fit.model.coefficients().add_mul_vec(-1.0, &regressor, &mut residual);
        if residual.iter().all(|e| e.is_finite()) {
            normal.add_outer(1.0, &residual, &regressor);
            (steps, squares) = (steps + 1, squares + residual[0] * residual[0]);
        }
    }
    assert_eq!(fit.step_count, steps);
    assert_eq!(steps, 40_000 - 2 - 2 - 3 - 3);
    assert!(normal.max_abs() / (steps as f64) < 1e-11, "{normal:?}");
    assert!(((squares / steps as f64).sqrt() / fit.model.noise()[0] - 1.0).abs() < 1e-12);
}

#[test]
fn stays_accurate_on_ill_conditioned_data() {
    // The inputs agree to six digits and the output drifts, for a condition number near 10⁹.
    // Every value is exact in binary, so all error is the fit's own.
    let model = ArxModel::new(1, [[1.0, 3.0, -2.0, 0.125]], vec![0.0]).unwrap();
    let log = simulate(&model, 10_000, 2, |_, _, rng| {
        let first = rng.sign();
        vec![first, first + rng.sign() / f64::from(1 << 20)]
    });
    let error = fit_log(&log, 1).model.coefficients().distance(model.coefficients());
    assert!(error < 1e-8, "{error:e}");
}

#[test]
fn units_change_nothing_else() {
    let log = simulate(&build_coupled_model(0.1), 2000, 3, draw_white_inputs);
    let rescale = |(u, y): &(Vec<f64>, Vec<f64>)| {
        (vec![u[0] * 1e-9, u[1] + 1e5], vec![y[0] * 1e12, y[1] * 1e-7])
    };
    let scaled: Log = log.iter().map(rescale).collect();
    let (plain, other) = (fit_log(&log, 2), fit_log(&scaled, 2));
    assert!((other.gains[(0, 0)] / plain.gains[(0, 0)] / 1e21 - 1.0).abs() < 1e-9);
}

#[test]
fn standard_errors_match_the_scatter_over_many_logs() {
    let (model, runs) = (build_coupled_model(0.3), 300);
    let gains = fit_log(&simulate(&build_coupled_model(0.0), 100, 0, draw_white_inputs), 2).gains;
    let (mut coefficient_squares, mut gain_squares) = ([0.0; 9], 0.0);
    for seed in 0..runs {
        let fit = fit_log(&simulate(&model, 1500, seed, draw_white_inputs), 2);
        let errors = fit.model.coefficients() - model.coefficients();
        for j in 0..9 {
            coefficient_squares[j] += (errors[(1, j)] / fit.standard_errors[(1, j)]).powi(2);
        }
        gain_squares +=
            ((fit.gains[(0, 1)] - gains[(0, 1)]) / fit.gain_standard_errors[(0, 1)]).powi(2);
    }
    for squares in coefficient_squares.into_iter().chain([gain_squares]) {
        assert!((0.75..1.3).contains(&(squares / runs as f64)), "{squares}");
    }
}

#[test]
fn poles_and_gain_of_a_known_plant() {
    // Poles 0.8 ± 0.3i, and gain 0.26 / (1 − 1.6 + 0.73) = 2.
    let model = ArxModel::new(2, [[1.6, -0.73, 0.06, 0.2, 1.0]], vec![0.0]).unwrap();
    let fit = fit_log(&simulate(&model, 400, 4, |_, _, rng| vec![rng.normal()]), 2);
    let pole = fit.model.poles()[0];
    assert!((pole.re - 0.8).hypot(pole.im - 0.3) < 1e-10);
    assert!((fit.gains[(0, 0)] - 2.0).abs() < 1e-10);
}

#[test]
fn memory_does_not_grow_with_the_log() {
    let peak = |rows: usize| {
        let measured = allocation_counter::measure(|| {
            let (mut estimator, mut rng) = (ArxEstimator::new(1, 1, 2).unwrap(), Rng::new(9));
            (0..rows).for_each(|_| estimator.push(&[rng.normal()], &[rng.normal()]));
            estimator.fit().unwrap();
        });
        measured.bytes_max
    };
    assert!(peak(1_000_000) < peak(50_000) + 1000);
}

#[test]
fn refuses_bad_sizes_and_short_logs() {
    for (inputs, outputs, lags) in
        [(0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 1, usize::MAX), (40, 40, 1)]
    {
        assert!(ArxEstimator::new(inputs, outputs, lags).is_err());
    }
    assert!(ArxModel::new(2, [[1.0; 4]], vec![0.0]).is_err());
    assert!(ArxModel::new(1, [[f64::NAN; 3]], vec![0.0]).is_err());
    for rows in 0..=6 {
        let mut estimator = ArxEstimator::new(1, 1, 2).unwrap();
        (0..rows).for_each(|t| estimator.push(&[f64::from(t % 2)], &[f64::from(t)]));
        assert!(matches!(estimator.fit(), Err(IdentifyError::TooShort { required: 6, .. })));
    }
}
