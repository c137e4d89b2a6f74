//! Forecasts of the disturbance, against the optimal controller with preview.

use adaptive::{Adaptive, Matrix, Rng};
use lqr_core::{solve_dare, vector};

use crate::simulation::{cost, gain, plant};

const STEPS: usize = 8000;
const HORIZON: usize = 12;

/// The cost of `choose_input(step, state, disturbances, input)`, where `disturbances` start at `step`.
fn simulate(mut choose_input: impl FnMut(usize, &[f64], &[f64], &mut [f64])) -> f64 {
    let (plant, cost, mut rng) = (plant(), cost(), Rng::new(1));
    let disturbances: Vec<f64> = (0..3 * (STEPS + HORIZON)).map(|_| rng.normal()).collect();
    let (mut state, mut input, mut next, mut total) = ([0.0; 3], [0.0; 2], [0.0; 3], 0.0);
    for step in 0..STEPS {
        let future = &disturbances[3 * step..][..3 * HORIZON];
        choose_input(step, &state, future, &mut input);
        total += cost.stage(&state, &input);
        plant.step(&state, &input, &mut next);
        state = [0, 1, 2].map(|i| next[i] + future[i]);
    }
    total
}

/// The cost when the forecast of a disturbance `w` at `step` is `distort(step, w, rng)`.
fn measure_cost(distort: impl Fn(usize, f64, &mut Rng) -> f64) -> (f64, Matrix) {
    let builder = Adaptive::builder(&cost()).stabilizing_gain(gain()).forecast_horizon(HORIZON);
    let (mut controller, mut rng) = (builder.build().unwrap(), Rng::new(2));
    let total = simulate(|step, state, future, input| {
        let forecast: Vec<f64> = future.iter().map(|&w| distort(step, w, &mut rng)).collect();
        controller.set_forecast(&forecast).unwrap();
        input.copy_from_slice(controller.step(state).input);
    });
    (total, controller.forecast_trust().unwrap().clone())
}

#[test]
fn an_exact_forecast_is_within_ten_percent_of_the_optimum_with_preview() {
    let lqr = solve_dare(&plant(), &cost()).unwrap();
    let (closed_loop, mut factor) = (plant().closed_loop(lqr.gain()), lqr_core::Cholesky::new(2));
    factor.factor(lqr.input_hessian()).unwrap();
    let b = plant().b().clone();
    let optimum = simulate(|_, state, future, input| {
        let mut costate = [0.0; 3];
        for w in future.chunks(3).rev() {
            let later = costate;
            lqr.cost_to_go().mul_vec(w, &mut costate);
            closed_loop.add_transpose_mul_vec(1.0, &later, &mut costate);
        }
        (0..2).for_each(|j| input[j] = -vector::dot(b.col(j), &costate));
        factor.solve(input);
        lqr.gain().add_mul_vec(-1.0, state, input);
    });
    let (total, trust) = measure_cost(|_, w, _| w);
    assert!(
        total < 1.1 * optimum && measure_cost(|_, _, _| 0.0).0 > 1.3 * optimum,
        "{total}, {optimum}"
    );
    assert!((trust[(0, 0)] - 1.0).abs() < 0.01, "{trust}");
}

#[test]
fn a_useless_or_adversarial_forecast_costs_at_most_five_percent() {
    let without = measure_cost(|_, _, _| 0.0).0;
    let forecasters: [fn(usize, f64, &mut Rng) -> f64; 5] = [
        |_, _, rng| rng.normal(),
        |_, _, rng| 1e6 * rng.normal(),
        |step, w, _| if step / 100 % 2 == 0 { w } else { -w },
        |step, w, _| if step % 500 < 490 { w } else { -1e3 * w },
        |step, w, _| if step < 300 { w } else { -3.0 * w.signum() * (step as f64).sin() },
    ];
    for (index, forecaster) in forecasters.into_iter().enumerate() {
        let ratio = measure_cost(forecaster).0 / without;
        assert!(ratio < 1.05, "forecaster {index}: {ratio}");
    }
}

#[test]
fn an_invalid_forecast_is_refused() {
    let mut controller = Adaptive::builder(&cost()).forecast_horizon(2).build().unwrap();
    for forecast in [&[][..], &[0.0; 4], &[0.0; 9], &[0.0, f64::NAN, 0.0]] {
        assert_eq!(controller.set_forecast(forecast).unwrap_err().name(), Some("forecast"));
    }
    assert!(controller.set_forecast(&[0.0; 3]).is_ok());
    assert!(Adaptive::new(&cost()).unwrap().set_forecast(&[0.0; 3]).is_err());
}
