//! Manual and shadow mode, reports, and changes while running.

use adaptive::{Matrix, OutputController, OutputStatus, Polytope, Rng};

use crate::room::{Room, builder};

#[test]
fn returns_from_manual_mode_without_a_bump() {
    let (mut room, mut controller) = Room::settled();
    for _ in 0..100 {
        controller.step(&[room.measure()], &[22.0]);
        room.heat(80.0);
        controller.set_applied(&[80.0]).unwrap();
    }
    let mut previous = 80.0;
    for _ in 0..5 {
        let power = room.step(&mut controller, 22.0).0;
        assert!(power < previous && previous - power < 7.0, "{previous} to {power}");
        previous = power;
    }
    room.run(&mut controller, 22.0, 100);
    room.assert_near(22.0);
    assert!(controller.set_applied(&[f64::NAN]).is_err() && controller.set_applied(&[]).is_err());
}

#[test]
fn shadow_mode_learns_the_gain_and_ends_without_a_test() {
    let (mut room, mut controller, mut rng) =
        (Room::new(), builder().build().unwrap(), Rng::new(4));
    let mut power = 0.0;
    for step in 0..300 {
        controller.step(&[room.measure()], &[22.0]);
        power = if step % 30 == 0 { rng.between(20.0, 60.0) } else { power };
        room.heat(power);
        controller.set_applied(&[power]).unwrap();
    }
    let gains = controller.gains();
    let (gain, standard_error) = (gains.values[(0, 0)], gains.standard_errors[(0, 0)]);
    assert!((gain - 0.2).abs() < 4.0 * standard_error && standard_error < 0.005, "{gains:?}");
    assert!((0..100).all(|_| room.step(&mut controller, 22.0).1 == OutputStatus::Ok));
    room.assert_near(22.0);
}

#[test]
fn the_prediction_matches_the_closed_loop() {
    let (mut room, mut controller) = Room::settled();
    room.step(&mut controller, 23.0);
    let prediction = controller.predicted_outputs();
    for step in 0..40 {
        assert!((prediction[(step, 0)] - room.temperature).abs() < 0.06, "step {step}");
        room.step(&mut controller, 23.0);
    }
}

#[test]
fn one_input_in_manual_leaves_the_other_automatic() {
    let limits = Polytope::boxed(&[0.0..=50.0, 0.0..=50.0]).unwrap();
    let builder =
        OutputController::builder([[1.0]], &limits).move_weight(Matrix::diagonal(&[0.002; 2]));
    let (mut room, mut controller) = (Room::new(), builder.build().unwrap());
    for step in 0..500 {
        if step == 300 {
            controller.set_manual(1, Some(3.0)).unwrap();
        }
        let powers = controller.step(&[room.measure()], &[22.0]).input;
        assert!(step < 300 || powers[1] == 3.0);
        room.heat(powers[0] + powers[1]);
    }
    room.assert_near(22.0);
    assert!(
        controller.set_manual(2, None).is_err()
            && controller.set_manual(0, Some(f64::NAN)).is_err()
    );
}

#[test]
fn a_frozen_model_does_not_change() {
    let (mut room, mut controller) = Room::settled();
    let gains = controller.gains();
    controller.set_learning(false);
    room.gain = 0.3;
    room.run(&mut controller, 25.0, 200);
    room.assert_near(25.0);
    assert_eq!(controller.gains(), gains);
}

#[test]
fn constraints_change_while_running() {
    let (mut room, mut controller) = Room::settled();
    controller.set_input_limits(&[0.0..=30.0]).unwrap();
    assert!((0..200).all(|_| room.step(&mut controller, 22.0).0 <= 30.0));
    room.assert_near(21.0);
    controller.set_input_limits(&[0.0..=100.0]).unwrap();
    controller.set_output_limits(&[0.0..=21.5]).unwrap();
    room.run(&mut controller, 22.0, 100);
    room.assert_near(21.48);
    assert_eq!(controller.set_input_limits(&[0.0..=101.0]).unwrap_err().name(), Some("u_min"));
    assert!(
        controller.set_move_limits(&[1.0..=2.0]).is_err()
            && controller.set_output_limits(&[]).is_err()
    );
}

#[test]
fn narrowed_bounds_are_stored_and_can_be_widened_again() {
    let (mut room, mut original) = Room::settle(builder().fail_safe_input(&[0.0]));
    original.set_input_limits(&[60.0..=100.0]).unwrap();
    let text = serde_json::to_string(&original).unwrap();
    let mut controller: adaptive::OutputController = serde_json::from_str(&text).unwrap();
    assert!(room.step(&mut controller, 22.0).0 >= 60.0);
    controller.set_input_limits(&[0.0..=100.0]).unwrap();
    room.run(&mut controller, 22.0, 200);
    room.assert_near(22.0);
}

#[test]
fn control_resumes_after_a_command_that_is_far_from_the_input() {
    let (mut room, mut controller) = Room::settled();
    controller.set_manual(0, Some(1000.0)).unwrap();
    room.run(&mut controller, 22.0, 20);
    controller.set_manual(0, None).unwrap();
    room.run(&mut controller, 22.0, 300);
    room.assert_near(22.0);
    controller.set_input_limits(&[0.0..=5.0]).unwrap();
    room.run(&mut controller, 15.5, 400);
    room.assert_near(15.5);
}

#[test]
fn excitation_does_not_grow_or_time_out_while_learning_is_frozen() {
    let (mut room, mut controller) = (Room::new(), builder().first_input(&[35.0]).build().unwrap());
    room.temperature = 22.0;
    controller.set_learning(false);
    for _ in 0..500 {
        assert_eq!(room.step(&mut controller, 22.0), (35.0, adaptive::OutputStatus::Probing));
    }
    controller.set_learning(true);
    assert!((room.step(&mut controller, 22.0).0 - 35.0).abs() <= 5.0);
}
