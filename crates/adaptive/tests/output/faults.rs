//! Changes of the plant, faulty sensors and faulty actuators.

use adaptive::{Matrix, OutputController, OutputControllerBuilder, OutputStatus, Polytope, Rng};

use crate::room::{Room, builder};

/// The cost of a target step, which measures the quality of the model.
fn measure_step_cost(room: &mut Room, controller: &mut OutputController) -> f64 {
    room.run(controller, 22.0, 60);
    room.run(controller, 23.0, 60)
}

#[test]
fn leaves_no_offset_after_a_load_or_a_change_of_gain() {
    for (outside, gain) in [(8.0, 0.2), (15.0, 0.09), (15.0, 0.8), (30.0, -0.2)] {
        let (mut room, mut controller) = Room::settled();
        (room.outside, room.gain) = (outside, gain);
        room.run(&mut controller, 22.0, 400);
        room.assert_near(22.0);
    }
}

#[test]
fn a_load_is_not_taken_for_a_reversed_input() {
    for lost in [10.0, 20.0, 30.0] {
        let (mut room, mut controller) = Room::settled();
        for step in 0..100 {
            let power = controller.step(&[room.measure()], &[22.0]).input[0];
            assert!(step < 2 || power > 30.0, "{power} at step {step}");
            room.heat(power - lost);
        }
        room.assert_near(22.0);
    }
}

#[test]
fn bad_readings_are_named_and_leave_the_model_unharmed() {
    let (mut room, mut controller) = Room::settled();
    let clean = measure_step_cost(&mut room.clone(), &mut controller.clone());
    for (reading, status) in [
        (f64::NAN, OutputStatus::MissingMeasurement),
        (f64::INFINITY, OutputStatus::MissingMeasurement),
        (1e300, OutputStatus::MissingMeasurement),
        (-9999.0, OutputStatus::Outlier),
    ] {
        assert_eq!(room.step_on(&mut controller, reading, 22.0).1, status);
        assert!(room.run(&mut controller, 22.0, 30) < 0.05);
    }
    assert_eq!(controller.step(&[], &[22.0]).status, OutputStatus::MissingMeasurement);
    assert!(measure_step_cost(&mut room, &mut controller) < 1.1 * clean);
}

#[test]
fn a_sensor_that_fails_at_full_power_does_not_leave_the_heater_on() {
    let (mut room, mut controller) = Room::settled();
    let powers = [(); 5].map(|()| room.step(&mut controller, 28.0).0);
    assert!(powers[4] > 95.0);
    for _ in 0..500 {
        room.step_on(&mut controller, f64::NAN, 28.0);
        assert!(room.temperature < 29.0, "{}", room.temperature);
    }
    room.run(&mut controller, 28.0, 100);
    room.assert_near(28.0);
}

#[test]
fn learns_and_tracks_with_a_fifth_of_the_readings_lost() {
    let (mut room, mut controller, mut rng) =
        (Room::new(), builder().build().unwrap(), Rng::new(3));
    for _ in 0..400 {
        let reading = if rng.uniform_index(5) == 0 { f64::NAN } else { room.measure() };
        room.step_on(&mut controller, reading, 24.0);
    }
    room.assert_near(24.0);
}

#[test]
fn learns_from_a_sensor_that_is_slower_than_the_loop() {
    for period in [2, 3, 5] {
        let (mut room, mut controller) = (Room::new(), builder().build().unwrap());
        for step in 0..600 {
            let reading = if step % period == 0 { room.measure() } else { f64::NAN };
            room.step_on(&mut controller, reading, if step < 400 { 27.0 } else { 24.0 });
        }
        room.assert_near(24.0);
    }
}

#[test]
fn a_failed_sensor_does_not_stop_the_other_loop() {
    let limits = Polytope::boxed(&[0.0..=100.0, 0.0..=100.0]).unwrap();
    let builder = OutputController::builder(Matrix::identity(2), &limits);
    let mut controller = builder.move_weight(Matrix::diagonal(&[0.002; 2])).build().unwrap();
    let mut rooms = [Room::new(), Room::new()];
    for step in 0..700 {
        let readings = [rooms[0].measure(), if step < 200 { rooms[1].measure() } else { f64::NAN }];
        let powers =
            controller.step(&readings, &[if step < 500 { 25.0 } else { 20.0 }, 26.0]).input;
        rooms.iter_mut().zip(powers).for_each(|(room, &power)| room.heat(power));
    }
    rooms[0].assert_near(20.0);
    assert!((rooms[1].temperature - 26.0).abs() < 1.0, "{}", rooms[1].temperature);
}

#[test]
fn reports_no_response_and_takes_over_once_there_is_one() {
    let (mut room, mut controller) = (Room::new(), builder().build().unwrap());
    let statuses = [(); 600].map(|()| controller.step(&[15.0], &[22.0]).status);
    assert_eq!([statuses[150], statuses[599]], [OutputStatus::Probing, OutputStatus::NoResponse]);
    room.run(&mut controller, 22.0, 600);
    room.assert_near(22.0);
}

#[test]
fn a_bad_target_leaves_the_last_one_in_force() {
    let mut fresh = builder().first_input(&[30.0]).build().unwrap();
    let step = fresh.step(&[20.0], &[]);
    assert_eq!((step.input, step.status), (&[30.0][..], OutputStatus::BadTarget));
    let (mut room, mut controller) = Room::settled();
    room.outside = 12.0;
    for _ in 0..150 {
        assert_eq!(room.step(&mut controller, f64::NAN).1, OutputStatus::BadTarget);
    }
    room.assert_near(22.0);
}

#[test]
fn a_long_quiet_period_does_not_degrade_the_model() {
    let (mut room, mut controller) = Room::settled();
    let fresh = measure_step_cost(&mut room.clone(), &mut controller.clone());
    assert!(room.run(&mut controller, 22.0, 30_000) < 30_000.0 * 0.02_f64.powi(2));
    assert!(measure_step_cost(&mut room, &mut controller) < 1.2 * fresh);
}

/// Runs a fault for 300 samples, and asserts that the room recovers with its model intact.
/// Returns the statuses, inputs and temperatures during the fault.
#[track_caller]
fn run_fault(
    options: OutputControllerBuilder,
    gain: f64,
    mut corrupt: impl FnMut(usize, f64) -> f64,
) -> Vec<(OutputStatus, f64, f64)> {
    let (mut room, mut controller) = Room::settle(options);
    let clean = measure_step_cost(&mut room.clone(), &mut controller.clone());
    room.gain = gain;
    let samples = (0..300).map(|step| {
        let reading = corrupt(step, room.measure());
        let (power, status) = room.step_on(&mut controller, reading, 22.0);
        (status, power, room.temperature)
    });
    let samples = samples.collect();
    room.gain = 0.2;
    room.run(&mut controller, 22.0, 60);
    assert!((room.temperature - 22.0).abs() < 0.2, "{} after 60 samples", room.temperature);
    assert!(measure_step_cost(&mut room, &mut controller) < 1.2 * clean);
    samples
}

#[test]
fn a_frozen_sensor_is_reported_and_does_not_move_the_room() {
    for value in [22.0, 21.97, 22.1] {
        let samples = run_fault(builder(), 0.2, |_, _| value);
        assert!(
            samples[30..].iter().all(|sample| sample.0 == OutputStatus::FrozenSensor),
            "{value}"
        );
        assert!(samples.iter().all(|sample| (sample.2 - 22.0).abs() < 1.5), "{value}");
    }
}

#[test]
fn error_codes_are_never_believed() {
    for period in [1, 2, 10] {
        let samples =
            run_fault(builder(), 0.2, |step, y| if step % period == 0 { 85.0 } else { y });
        assert!(samples.iter().step_by(period).all(|sample| sample.0 >= OutputStatus::Outlier));
        assert!(samples.iter().all(|sample| (sample.2 - 22.0).abs() < 0.5), "period {period}");
    }
}

#[test]
fn a_reading_out_of_range_gets_the_fail_safe_input() {
    let options = builder().sensor_ranges(&[0.0..=50.0]).fail_safe_input(&[30.0]);
    let samples = run_fault(options, 0.2, |_, y| y - 100.0);
    assert!(samples.iter().all(|sample| sample.0 == OutputStatus::OutOfRange));
    assert!(samples[10..].iter().all(|sample| sample.1 == 30.0));
}

#[test]
fn an_actuator_without_effect_is_reported_and_not_saturated() {
    let samples = run_fault(builder(), 0.0, |_, y| y);
    assert!(
        samples[150..]
            .iter()
            .all(|&(status, power, _)| status == OutputStatus::ActuatorFault && power < 70.0)
    );
}

#[test]
fn an_impossible_applied_input_is_reported_and_ignored() {
    let (mut room, mut controller) = Room::settled();
    controller.set_applied(&[65535.0]).unwrap();
    assert_eq!(room.step(&mut controller, 22.0).1, OutputStatus::BadAppliedInput);
    assert!(room.run(&mut controller, 22.0, 30) < 0.05);
}

#[test]
fn a_long_actuator_fault_keeps_its_status_and_the_model() {
    for extra_steps in [0, 17, 40, 95] {
        let (mut room, mut controller) = Room::settle(builder().fail_safe_input(&[10.0]));
        room.run(&mut controller, 22.0, extra_steps);
        room.gain = 0.0;
        for sample in 0..1500 {
            let status = room.step(&mut controller, 22.0).1;
            assert!(
                sample < 150 || status == OutputStatus::ActuatorFault,
                "{status:?} at {sample}"
            );
        }
        let gain = controller.to_snapshot().restore().unwrap().gains().values[(0, 0)];
        assert!((gain - 0.2).abs() < 0.03, "{gain}");
    }
}
