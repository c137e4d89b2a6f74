//! The options and calls of the controller, and the allocations of a step.

use adaptive::{
    Adaptive, Controller, Cost, Limits, Parameterization, Plant, Polytope, Rng, Status,
};

use crate::simulation::{Simulation, controller, cost, create_faulty_plant, plant};

#[test]
fn a_step_allocates_nothing() {
    let inputs = Polytope::boxed(&[-2.0..=2.0, -1.0..=1.0]).unwrap();
    let limits = Limits::free(3, 2).with_inputs(inputs).unwrap();
    let limits = limits.with_states(&[-3.0..=3.0, -9.0..=9.0, -9.0..=9.0]).unwrap();
    let family = Parameterization::entries(&plant(), &[(0, 3), (1, 4), (2, 4)]).unwrap();
    let mut trained = controller();
    Simulation::new(plant(), 0).measure_peak(&mut trained, 300);
    trained.end_episode();
    let plain = Adaptive::builder(&cost());
    for builder in [
        plain.clone(),
        plain.clone().limits(&limits),
        plain
            .clone()
            .limits(&limits)
            .stabilizing_gain(crate::simulation::gain())
            .forecast_horizon(3),
        plain.clone().rough_model(&plant()).unknowns(&family),
        plain.prior(trained.prior().unwrap()),
    ] {
        let built = builder.build().unwrap();
        for mut controller in [built.clone(), built] {
            let (mut simulation, mut other) =
                (Simulation::new(plant(), 1), create_faulty_plant(1, -1.0));
            let mut run = || {
                for t in 1..5000 {
                    controller.observe_forecast(&[0.0, (0.3 * f64::from(t)).sin(), 0.0]);
                    simulation.step(&mut controller);
                    simulation.state[1] += (0.3 * f64::from(t)).sin();
                    if t % 1000 == 0 {
                        std::mem::swap(&mut simulation.plant, &mut other);
                    }
                }
            };
            // A new thread has none of the thread-local workspaces that building may have created.
            let counted = std::thread::scope(|scope| {
                scope.spawn(|| allocation_counter::measure(&mut run)).join().unwrap()
            });
            assert_eq!(counted.count_total, 0);
            assert!(!controller.changes().is_empty());
        }
    }
}

#[test]
fn it_learns_from_the_input_that_was_applied() {
    let noise = |informed: bool| {
        let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
        let mut operator_rng = Rng::new(2);
        for _ in 0..5000 {
            simulation.input.copy_from_slice(controller.step(&simulation.state).input);
            simulation.input[1] += 2.0 * operator_rng.sign();
            if informed {
                controller.set_applied(&simulation.input).unwrap();
            }
            simulation.advance();
        }
        controller.noise()[(2, 2)]
    };
    assert!(noise(true) < 1.5 && noise(false) > 3.0);
}

#[test]
fn step_and_the_trait_give_the_same_inputs() {
    let (mut simulation, mut stepped, mut driven) =
        (Simulation::new(plant(), 1), controller(), controller());
    assert_eq!(stepped.clone().step(&simulation.state).status, Status::Starting);
    for _ in 0..300 {
        let (state, mut input) = (simulation.state.clone(), [0.0; 2]);
        driven.act(&state, &mut input);
        simulation.step(&mut stepped);
        assert_eq!(simulation.input, input);
        driven.observe(&state, &input, &simulation.state);
    }
    assert_eq!(stepped.step(&simulation.state).status, Status::Planned);
}

#[test]
fn bad_options_are_refused_by_name() {
    let builder = || Adaptive::builder(&cost());
    let inputs = Polytope::boxed(&[-1.0..=1.0, -1.0..=1.0]).unwrap();
    let limits = Limits::free(3, 2).with_inputs(inputs).unwrap();
    for (builder, name) in [
        (builder().stabilizing_gain([[1.0]]), "gain"),
        (builder().stabilizing_gain([[f64::NAN; 3]; 2]), "gain"),
        (builder().targets(&[0.0; 2], &[0.0; 2]), "x_ref"),
        (builder().targets(&[0.0; 3], &[f64::INFINITY; 2]), "u_ref"),
        (builder().limits(&limits).horizon(0), "horizon"),
        (builder().horizon(usize::MAX), "horizon"),
        (builder().limits(&Limits::free(1, 1)), "limits"),
        (builder().rough_model(&Plant::zeros(2, 2)), "rough_model"),
        (builder().unknowns(&Parameterization::unstructured(3, 1).unwrap()), "unknowns"),
        (Adaptive::builder(&Cost::identity(1, 0)), "inputs"),
        (Adaptive::builder(&Cost::identity(200, 1)), "states"),
    ] {
        let message = builder.build().unwrap_err().to_string();
        assert!(message.contains(name), "{name}: {message}");
    }
    assert!(controller().set_applied(&[f64::NAN, 0.0]).is_err());
    assert!(controller().set_targets(&[0.0], &[0.0; 2]).is_err());
}

#[test]
fn a_state_of_the_wrong_length_is_a_bad_state() {
    let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
    for state in [&[][..], &[1.0; 2], &[1.0; 4]] {
        simulation.measure_peak(&mut controller, 100);
        assert_eq!(controller.step(state).status, Status::BadState);
    }
    let peak =
        std::thread::spawn(move || simulation.measure_peak(&mut controller, 100)).join().unwrap();
    assert!(peak < 20.0, "{peak}");
}
