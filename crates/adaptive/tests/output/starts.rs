//! Starting from nothing, from a model, from an earlier run and from a stored controller.

use adaptive::{ArxModel, OutputController, OutputControllerBuilder, OutputStatus, Polytope};

use crate::room::{Room, builder};

fn measure_start_cost(builder: OutputControllerBuilder) -> f64 {
    Room::new().run(&mut builder.build().unwrap(), 22.0, 100)
}

/// The room's own equations, with its gain multiplied by `error`.
fn create_model(error: f64) -> ArxModel {
    ArxModel::new(2, [[1.65, -0.665, 0.003 * error, 0.0, 0.225]], vec![0.01]).unwrap()
}

#[test]
fn excitation_starts_small_and_keeps_its_limit() {
    let at_target = builder().first_input(&[35.0]);
    let (mut room, mut controller) = (Room::settled().0, at_target.build().unwrap());
    let (power, status) = room.step(&mut controller, 22.0);
    assert!((0.5..1.5).contains(&(power - 35.0).abs()) && status == OutputStatus::Probing);
    let mut controller = builder().first_input(&[35.0]).excitation_limits(&[2.0]).build().unwrap();
    assert!((0..200).all(|_| (controller.step(&[22.0], &[22.0]).input[0] - 35.0).abs() <= 2.0));
}

#[test]
fn a_cold_start_reaches_the_target_in_fifty_samples() {
    let (mut room, mut controller) = (Room::new(), builder().build().unwrap());
    room.run(&mut controller, 22.0, 50);
    assert!((room.temperature - 22.0).abs() < 0.3, "{}", room.temperature);
    assert_eq!(room.step(&mut controller, 22.0).1, OutputStatus::Ok);
}

#[test]
fn a_model_or_an_earlier_run_shortens_the_start() {
    let uninformed = measure_start_cost(builder());
    for informed in [builder().model(&create_model(1.0)), builder().prior(&Room::settled().1)] {
        let ratio = measure_start_cost(informed) / uninformed;
        println!("the first 100 steps cost {ratio:.2} of those with no model");
        assert!(ratio < 0.6);
    }
}

#[test]
fn a_wrong_model_is_unlearned() {
    for error in [0.2, 5.0, -1.0] {
        let (mut room, mut controller) =
            (Room::new(), builder().model(&create_model(error)).build().unwrap());
        room.run(&mut controller, 22.0, 400);
        room.assert_near(22.0);
    }
}

#[test]
fn the_model_survives_many_restarts() {
    let (room, mut original) = Room::settled();
    let mut copy = original.clone();
    for _ in 0..10 {
        copy = serde_json::from_value(serde_json::to_value(&copy).unwrap()).unwrap();
    }
    assert_eq!(copy.input(), original.input());
    assert!((copy.gains().values[(0, 0)] / original.gains().values[(0, 0)] - 1.0).abs() < 0.03);
    let [expected, actual] = [&mut original, &mut copy].map(|controller| {
        let mut room = room.clone();
        room.run(controller, 22.0, 50);
        room.run(controller, 23.0, 50)
    });
    assert!(actual < 1.1 * expected, "{actual} against {expected}");
}

#[test]
fn a_later_version_or_a_damaged_model_is_refused() {
    let text = serde_json::to_string(&Room::settled().1).unwrap();
    for (old, new, cause) in [
        ("\"version\":2", "\"version\":3", "version 3"),
        ("\"input\":[", "\"input\":[1,", "`input`"),
        ("\"coefficients\":[", "\"coefficients\":[[],", "`model`"),
    ] {
        let error =
            serde_json::from_str::<OutputController>(&text.replacen(old, new, 1)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn units_change_nothing_else() {
    let (per_percent, per_degree) = (4096.0, 2_f64.powi(-20));
    let limits = Polytope::boxed(&[0.0..=100.0 * per_percent]).unwrap();
    let mut scaled = OutputController::builder([[per_degree.powi(-2)]], &limits)
        .move_weight([[0.002 / (per_percent * per_percent)]])
        .build()
        .unwrap();
    let (mut room, mut plain) = (Room::new(), builder().build().unwrap());
    for _ in 0..300 {
        let reading = room.measure();
        let power = room.step_on(&mut plain, reading, 22.0).0;
        let other = scaled.step(&[reading * per_degree], &[22.0 * per_degree]).input[0];
        assert!((other / per_percent - power).abs() < 1e-3, "{other} for {power}");
    }
}
