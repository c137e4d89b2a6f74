//! Sensors that are frozen at a start, at a restart or during a change of target.

use adaptive::{OutputController, OutputSample, OutputStatus};

use crate::room::{Room, builder};

/// The input and the status of each of 500 samples with a constant reading.
fn run_frozen(
    room: &mut Room,
    controller: &mut OutputController,
    reading: f64,
    target: f64,
) -> Vec<(f64, OutputStatus)> {
    (0..500).map(|_| room.step_on(controller, reading, target)).collect()
}

#[test]
fn a_freeze_during_the_start_is_reported_and_does_not_overheat_the_room() {
    for freeze_sample in (0..60).step_by(3) {
        let (mut room, mut controller) = (Room::new(), builder().build().unwrap());
        room.run(&mut controller, 22.0, freeze_sample);
        let reading = room.measure();
        for sample in 0..500 {
            let status = room.step_on(&mut controller, reading, 22.0).1;
            assert!(room.temperature < 27.0, "{} at {freeze_sample} + {sample}", room.temperature);
            // A reading that froze on target does no harm, and cannot be told from a quiet sensor.
            let is_harmless = (room.temperature - 22.0).abs() < 0.5;
            assert!(
                sample < 300 || is_harmless || status >= OutputStatus::NoResponse,
                "{status:?} at {freeze_sample} + {sample}"
            );
        }
        room.run(&mut controller, 22.0, 300);
        room.assert_near(22.0);
    }
}

#[test]
fn a_sensor_that_is_frozen_at_a_restart_returns_the_input_to_its_stored_value() {
    for reading in [0.0, 18.0, 21.0, 30.0] {
        let (mut room, original) = Room::settled();
        let mut controller = original.to_snapshot().restore().unwrap();
        let samples = run_frozen(&mut room, &mut controller, reading, 22.0);
        assert!(samples.iter().all(|sample| sample.0 < 70.0), "reading {reading}");
        assert!(
            samples[40..].iter().all(|sample| sample.1 == OutputStatus::FrozenSensor),
            "reading {reading}"
        );
        assert!(
            (room.temperature - 22.0).abs() < 0.5,
            "{} for reading {reading}",
            room.temperature
        );
        room.run(&mut controller, 24.0, 100);
        room.assert_near(24.0);
    }
}

#[test]
fn no_response_applies_the_fail_safe_input() {
    for baseline in [&[][..], &[90.0]] {
        let mut controller = builder().fail_safe_input(&[12.0]).build().unwrap();
        let sample =
            OutputSample { outputs: &[15.0], targets: &[22.0], baseline, ..Default::default() };
        for index in 0..400 {
            let step = controller.step_with(&sample);
            assert!(
                index < 210 || (step.input[0], step.status) == (12.0, OutputStatus::NoResponse),
                "{step:?}"
            );
        }
    }
}

#[test]
fn a_disconnected_actuator_gets_test_pulses_around_the_fail_safe_input() {
    let (mut room, mut controller) =
        (Room::new(), builder().fail_safe_input(&[12.0]).build().unwrap());
    room.gain = 0.0;
    let samples = [(); 600].map(|()| room.step(&mut controller, 22.0));
    let is_safe = |&(power, status): &(f64, _)| {
        (power - 12.0).abs() < 10.1 && status == OutputStatus::NoResponse
    };
    assert!(samples[300..].iter().all(is_safe));
    room.gain = 0.2;
    room.run(&mut controller, 22.0, 300);
    room.assert_near(22.0);
}

#[test]
fn a_change_of_target_during_a_freeze_is_followed_in_open_loop() {
    for (freeze_sample, step_sample) in [(0, 2), (2, 0), (6, 0), (0, 15), (0, 150)] {
        let (mut room, mut controller) = Room::settled();
        let mut reading = room.measure();
        for sample in 0..400 {
            reading = if sample < freeze_sample { room.measure() } else { reading };
            let target = if sample < step_sample { 22.0 } else { 26.0 };
            let status = room.step_on(&mut controller, reading, target).1;
            assert!(sample < 40 || status == OutputStatus::FrozenSensor, "{status:?} at {sample}");
            assert!(room.temperature < 28.0, "{} at {sample}", room.temperature);
        }
        assert!(
            (room.temperature - 26.0).abs() < 0.5,
            "{} for {freeze_sample}, {step_sample}",
            room.temperature
        );
        room.run(&mut controller, 26.0, 60);
        room.assert_near(26.0);
    }
}

#[test]
fn a_sensor_fault_at_a_restart_during_a_transient_applies_the_mean_input() {
    for reading in [23.0, f64::NAN] {
        let (mut room, mut original) = Room::settled();
        room.run(&mut original, 30.0, 4);
        assert!(original.input()[0] > 80.0);
        let mut controller = builder().resume(&original.to_snapshot()).build().unwrap();
        run_frozen(&mut room, &mut controller, reading, 30.0);
        assert!((room.temperature - 22.0).abs() < 0.5, "{} for {reading}", room.temperature);
    }
}

#[test]
fn missing_readings_do_not_end_a_freeze() {
    let (mut room, mut controller) = Room::settled();
    let reading = room.measure();
    run_frozen(&mut room, &mut controller, reading, 22.0);
    for outputs in [[f64::NAN], [reading]].repeat(20) {
        let sample = OutputSample {
            outputs: &outputs,
            targets: &[22.0],
            baseline: &[90.0],
            ..Default::default()
        };
        assert!(controller.step_with(&sample).input[0] < 40.0);
    }
}
