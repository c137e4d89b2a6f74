//! Storing and resuming the controller.

use adaptive::{Adaptive, Controller, GainSchedule, Limits, Parameterization, Polytope};
use serde_json::{Value, json};

use crate::simulation::{Simulation, controller, cost, create_faulty_plant, gain, plant};

fn copy_through_json(controller: &Adaptive) -> Adaptive {
    serde_json::from_str(&serde_json::to_string(controller).unwrap()).unwrap()
}

#[test]
fn a_resumed_controller_gives_the_same_inputs() {
    let gains = GainSchedule::new(vec![(0, gain()), (650, &gain() * 1.5)]).unwrap();
    let inputs = Polytope::boxed(&[-2.0..=2.0, -1.0..=f64::INFINITY]).unwrap();
    let limits =
        Limits::free(3, 2).with_inputs(inputs.with_rows([[1.0, 1.0]], &[2.5]).unwrap()).unwrap();
    let family = Parameterization::entries(&plant(), &[(0, 3), (1, 4), (2, 4)]).unwrap();
    let plain = Adaptive::builder(&cost()).seed(7);
    // The MPC's warm start is not stored, which changes rounding.
    for (builder, tolerance) in [
        (plain.clone(), 0.0),
        (
            plain
                .clone()
                .stabilizing_gains(&gains)
                .forecast_horizon(2)
                .targets(&[1.0; 3], &[0.0; 2]),
            0.0,
        ),
        (plain.clone().stabilizing_gain(gain()).limits(&limits), 1e-6),
        (plain.rough_model(&plant()).unknowns(&family), 0.0),
    ] {
        let (mut original, mut simulation) =
            (builder.build().unwrap(), Simulation::new(plant(), 1));
        let mut resumed = copy_through_json(&original);
        for step in 0..1500 {
            if [3, 12, 290, 640, 705, 1100, 1301].contains(&step) {
                resumed = copy_through_json(&original);
            }
            if step == 700 {
                simulation.plant = create_faulty_plant(1, -1.0);
            }
            if step == 1300 {
                [&mut original, &mut resumed].into_iter().for_each(Controller::end_episode);
            }
            let load = (0.3 * f64::from(step)).sin();
            [&mut original, &mut resumed]
                .into_iter()
                .for_each(|own| own.observe_forecast(&[load, 0.0, 0.0]));
            let input = resumed.step(&simulation.state).input.to_vec();
            simulation.step(&mut original);
            simulation.state[1] += load;
            let difference = lqr_core::vector::distance(&input, &simulation.input);
            assert!(difference <= tolerance, "step {step}: {difference}");
        }
        assert_eq!(original.changes(), resumed.changes());
    }
}

#[test]
fn a_cache_of_another_revision_is_rebuilt_from_what_was_learned() {
    for step_count in [0, 3, 12, 400, 3000] {
        let (mut original, mut simulation) = (controller(), Simulation::new(plant(), 1));
        simulation.measure_peak(&mut original, step_count / 2);
        simulation.plant = create_faulty_plant(1, 0.3);
        simulation.measure_peak(&mut original, step_count / 2);
        let mut stored = serde_json::to_value(&original).unwrap();
        stored["cache"]["revision"] = json!(0);
        let resumed: Adaptive = serde_json::from_value(stored).unwrap();
        assert_eq!(original.changes(), resumed.changes());
        let [expected, actual] = [original, resumed].map(|controller| {
            let measure_regret = |seed| {
                let mut continuation = Simulation::new(simulation.plant.clone(), seed);
                continuation.state.clone_from(&simulation.state);
                continuation.measure_regret(&mut controller.clone(), &cost(), 500)
            };
            (2..34).map(measure_regret).sum::<f64>() / 32.0
        });
        assert!(actual < 1.3 * expected, "{step_count} steps: {actual}, expected {expected}");
    }
}

#[test]
fn a_damaged_or_newer_state_is_refused() {
    let mut controller = controller();
    Simulation::new(plant(), 1).measure_peak(&mut controller, 100);
    let stored = serde_json::to_value(&controller).unwrap();
    for (pointer, value, expected) in [
        ("/version", json!(2), "version 2"),
        ("/learned/arrays/estimator.steps/0", json!(5), "`learned`"),
        ("/cache/state/arrays/plan.weight/0", json!(5), "`cache`"),
        ("/options/forecast_horizon", json!(3), "forecast"),
        ("/options/horizon", json!(0), "horizon"),
    ] {
        let mut damaged: Value = stored.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        let message = serde_json::from_value::<Adaptive>(damaged).unwrap_err().to_string();
        assert!(message.contains(expected), "{pointer}: {message}");
    }
}

/// 600 steps of `x' = 0.9x + bu + w`, where `b` jumped from 1 to −1 at step 300, with a forecast
/// horizon of 1 and without its cache. This file must never be regenerated.
const VERSION_1: &str = include_str!("stored-version-1.json");

#[test]
fn version_1_opens_with_what_it_had_learned() {
    let mut controller: Adaptive = serde_json::from_str(VERSION_1).unwrap();
    assert!(controller.changes()[0].step.abs_diff(300) < 10);
    assert!((controller.model().unwrap().b()[(0, 0)] + 1.0).abs() < 0.3);
    let input = controller.step(&[2.0]).input[0];
    assert!((0.5..2.0).contains(&input), "{input}");
}

#[test]
fn the_learned_arrays_of_version_1_are_written_unchanged() {
    let list_lengths = |stored: Value| -> Vec<_> {
        let arrays = stored["learned"]["arrays"].as_object().unwrap();
        arrays.iter().map(|(name, array)| (name.clone(), array.as_array().unwrap().len())).collect()
    };
    let controller: Adaptive = serde_json::from_str(VERSION_1).unwrap();
    let expected = list_lengths(serde_json::from_str(VERSION_1).unwrap());
    assert_eq!(list_lengths(serde_json::to_value(&controller).unwrap()), expected);
}
