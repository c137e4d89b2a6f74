use bench_suite::*;
use lqr_core::*;

/// Cancels the forecast of the next disturbance on `x' = u + w`.
struct Cancellation(f64);

impl Controller for Cancellation {
    fn observe_forecast(&mut self, forecast: &[f64]) {
        self.0 = forecast[0];
    }

    fn act(&mut self, _: &[f64], input: &mut [f64]) {
        input[0] = -self.0;
    }
}

#[test]
fn a_forecast_has_the_given_scale_and_error() {
    let (plant, cost) =
        (Plant::new([[0.0]], [[1.0]]).unwrap(), Cost::new([[1.0]], [[1e-9]]).unwrap());
    let contender = Contender::new("cancellation", |_| Ok::<_, ProblemError>(Cancellation(0.0)));
    for (scale, error, runs) in [(1.0, 0.0, 1), (1.0, 0.5, 8), (-1.0, 0.0, 8)] {
        let scenario = Scenario::new(plant.clone(), cost.clone(), 10_000).unwrap();
        let scenario = scenario.with_forecast(Forecast { horizon: 3, scale, error }).unwrap();
        let expected = (1.0 - scale) * (1.0 - scale) + error * error;
        for outcome in simulate(&scenario, &contender, runs, 1).unwrap() {
            let actual = outcome.cost.unwrap() / 1e4;
            assert!((actual - expected).abs() <= 1e-6 + 0.06 * expected, "{actual}, {expected}");
        }
    }
}
