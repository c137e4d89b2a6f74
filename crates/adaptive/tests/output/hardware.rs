//! Relays, stepped actuators and coarse sensors.

use adaptive::{OutputController, OutputStatus};

use crate::room::{Room, builder};

/// Returns the applied inputs, and asserts the RMS error of the last 300 samples.
#[track_caller]
fn run_quantized(mut controller: OutputController, step: f64, max_error: f64) -> Vec<f64> {
    let (mut room, mut square) = (Room::new(), 0.0);
    let inputs = (0..700).map(|index| {
        let command = controller.step(&[room.measure()], &[22.0]).input[0];
        let applied = (command / step).round() * step;
        controller.set_applied(&[applied]).unwrap();
        room.heat(applied);
        square += f64::from(index >= 400) * (room.temperature - 22.0).powi(2) / 300.0;
        applied
    });
    let inputs = inputs.collect();
    assert!(square.sqrt() < max_error, "RMS error {} with step {step}", square.sqrt());
    inputs
}

#[test]
fn an_undeclared_stepped_actuator_is_modulated() {
    for (step, max_error) in [(100.0, 0.3), (25.0, 0.1), (5.0, 0.03)] {
        run_quantized(builder().build().unwrap(), step, max_error);
    }
}

#[test]
fn a_declared_relay_gets_only_its_levels_and_keeps_its_dwell_times() {
    let relay = builder().input_steps(&[100.0]).minimum_dwell_times(&[3], &[5]);
    let inputs = run_quantized(relay.build().unwrap(), 1e-6, 0.6);
    let runs: Vec<_> = inputs.chunk_by(|a, b| a == b).collect();
    for run in &runs[1..runs.len() - 1] {
        assert!(run[0] == 100.0 && run.len() >= 3 || run[0] == 0.0 && run.len() >= 5, "{run:?}");
    }
}

#[test]
fn coarse_and_report_on_change_sensors_raise_no_alarm() {
    for (resolution, threshold) in [(0.5, 0.0), (0.1, 0.0), (0.01, 0.2)] {
        let (mut room, mut controller, mut reported) =
            (Room::new(), builder().build().unwrap(), 0.0_f64);
        for step in 0..3000 {
            let reading = (room.measure() / resolution).round() * resolution;
            reported = if (reading - reported).abs() >= threshold { reading } else { reported };
            let target = [22.0, 24.3][step / 1000 % 2];
            assert!(
                room.step_on(&mut controller, reported, target).1 <= OutputStatus::Probing,
                "step {step}"
            );
            let error = room.temperature - target;
            assert!(
                step % 1000 < 300 || error.abs() < 1.5 * resolution.max(threshold),
                "{error} at step {step}"
            );
        }
    }
}

#[test]
fn move_limits_keep_the_input_on_its_levels() {
    let builder = builder().input_steps(&[10.0]).move_limits(&[-15.0..=15.0]);
    let (mut room, mut controller) = (Room::new(), builder.build().unwrap());
    for sample in 0..600 {
        let power = room.step(&mut controller, [30.0, 18.0][sample / 150 % 2]).0;
        assert!((power / 10.0 - (power / 10.0).round()).abs() < 1e-9, "{power} at {sample}");
    }
}
