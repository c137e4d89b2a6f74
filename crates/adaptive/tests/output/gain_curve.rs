//! A gain that varies with the operating point.

use adaptive::{OutputController, Polytope, Rng};

use crate::room::Room;

/// `x' = 0.8 x + 0.2 u` with `y = asinh(3 x)`, whose steady-state gain is `3 / cosh(y)`.
struct Titration {
    state: f64,
    rng: Rng,
}

impl Titration {
    fn run(&mut self, controller: &mut OutputController, target: f64) {
        for _ in 0..50 {
            let reading = (3.0 * self.state).asinh() + 0.005 * self.rng.normal();
            self.state += 0.2 * (controller.step(&[reading], &[target]).input[0] - self.state);
        }
    }
}

#[test]
fn the_gain_is_learned_at_each_level_and_stored() {
    let builder = OutputController::builder([[1.0]], &Polytope::boxed(&[-4.0..=4.0]).unwrap());
    let mut original = builder.move_weight([[0.5]]).build().unwrap();
    let mut plant = Titration { state: 0.0, rng: Rng::new(1) };
    for target in [0.0, 0.0, 0.0, 1.0, 2.2, 0.2, 1.6, 0.6, 2.4, 0.0, 2.0, 1.0, 0.1, 2.3, 0.4] {
        plant.run(&mut original, target);
    }
    let restored = original.to_snapshot().restore().unwrap();
    for mut controller in [original, restored] {
        controller.set_learning(false);
        for target in [2.2, 1.2, 0.2_f64] {
            plant.run(&mut controller, target);
            let ratio = controller.gains().values[(0, 0)] * target.cosh() / 3.0;
            assert!((0.7..1.4).contains(&ratio), "gain ratio {ratio} at {target}");
        }
    }
}

#[test]
fn a_linear_plant_whose_gain_changes_in_time_gets_no_curve() {
    let (mut room, mut controller) = Room::settled();
    for (gain, target) in [(0.2, 26.0), (0.4, 20.0), (0.4, 28.0), (0.4, 22.0), (0.4, 25.0)] {
        room.gain = gain;
        room.run(&mut controller, target, 100);
    }
    let stored = serde_json::to_value(&controller).unwrap();
    assert_eq!(
        stored["state"]["model"]["equations"][0].get("gain_curve"),
        Some(&serde_json::Value::Null)
    );
}
