//! Measured disturbances, ramps, previews and forecasts.

use adaptive::{OutputSample, Rng};

use crate::room::{Room, builder};

/// The squared error after learning, while the outside temperature steps every 40 samples.
/// `forecast(true value, rng)` gives each entry of a forecast, or NaN for none.
fn measure_weather_cost(count: usize, forecast: impl Fn(f64, &mut Rng) -> f64) -> f64 {
    let (mut room, mut rng) = (Room::new(), Rng::new(2));
    let levels: Vec<f64> = (0..40).map(|_| rng.between(8.0, 16.0)).collect();
    let mut controller = builder().disturbance_count(count).build().unwrap();
    let costs = (0..1200).map(|step| {
        room.outside = levels[step / 40];
        let future: Vec<f64> =
            (1..=15).map(|lead| forecast(levels[(step + lead) / 40], &mut rng)).collect();
        let sample = OutputSample {
            outputs: &[room.measure()],
            targets: &[22.0],
            disturbances: &[room.outside][..count],
            disturbance_forecast: &future,
            ..Default::default()
        };
        room.heat(controller.step_with(&sample).input[0]);
        f64::from(step >= 400) * (room.temperature - 22.0).powi(2)
    });
    costs.sum()
}

#[test]
fn a_disturbance_is_fed_forward_and_its_forecast_is_used_only_if_accurate() {
    let unmeasured = measure_weather_cost(0, |_, _| f64::NAN);
    let measured = measure_weather_cost(1, |_, _| f64::NAN);
    let exact = measure_weather_cost(1, |value, _| value);
    let random = measure_weather_cost(1, |_, rng| rng.between(0.0, 30.0));
    let costs = [unmeasured, measured, exact, random];
    assert!(
        measured < 0.6 * unmeasured && exact < 0.5 * measured && random < 1.2 * measured,
        "{costs:?}"
    );
}

#[test]
fn a_ramp_is_tracked_without_lag() {
    let (mut room, mut controller) = Room::settled();
    for step in 0..300 {
        let target = 22.0 + 0.03 * f64::from(step);
        // A lag of one sample is an error of 0.03.
        assert!(
            step < 100 || (room.temperature - target).abs() < 0.025,
            "{} for {target}",
            room.temperature
        );
        room.step(&mut controller, target);
    }
}

#[test]
fn a_previewed_step_is_anticipated() {
    let [blind, previewed] = [0, 30].map(|length| {
        let (mut room, mut controller) = Room::settled();
        let targets: Vec<f64> = (0..120).map(|step| if step < 40 { 22.0 } else { 24.0 }).collect();
        let costs = (0..80).map(|step| {
            let (outputs, target_preview) = (&[room.measure()], &targets[step + 1..][..length]);
            let sample = OutputSample {
                outputs,
                targets: &targets[step..=step],
                target_preview,
                ..Default::default()
            };
            room.heat(controller.step_with(&sample).input[0]);
            (room.temperature - targets[step + 1]).powi(2)
        });
        costs.sum::<f64>()
    });
    assert!(previewed < 0.3 * blind, "{previewed} against {blind}");
}
