//! Limits on inputs, moves and outputs; refusals; and what a step costs.

use adaptive::{Matrix, OutputController, OutputSample, OutputStatus, Polytope};

use crate::plants::PLANTS;
use crate::room::{Room, builder};

#[test]
fn moves_keep_their_limits_from_the_first_probe_on() {
    let mut controller = builder().move_limits(&[-3.0..=2.0]).build().unwrap();
    let (mut room, mut before) = (Room::new(), 0.0);
    for target in [28.0, 20.0, 25.0] {
        for _ in 0..200 {
            let power = room.step(&mut controller, target).0;
            assert!((-3.0 - 1e-9..=2.0 + 1e-9).contains(&(power - before)), "{before} to {power}");
            before = power;
        }
        room.assert_near(target);
    }
}

#[test]
fn an_output_limit_stops_an_overshoot_and_a_target_beyond_it() {
    let highest = |limit: f64, target: f64| {
        let sluggish = builder().move_weight([[0.3]]).output_limits(&[f64::NEG_INFINITY..=limit]);
        let (mut room, mut controller) = (Room::new(), sluggish.build().unwrap());
        room.run(&mut controller, 20.0, 300);
        let step = |_| {
            room.step(&mut controller, target);
            room.temperature
        };
        (0..200).map(step).fold(0.0, f64::max)
    };
    assert!(highest(f64::INFINITY, 26.0) > 26.2);
    assert!((25.9..26.06).contains(&highest(26.0, 26.0)));
    assert!((25.9..26.06).contains(&highest(26.0, 30.0)));
}

#[test]
fn an_output_limit_holds_behind_a_dead_time() {
    for delay in [5, 10, 20] {
        let mut controller = builder().output_limits(&[0.0..=20.0]).build().unwrap();
        let (mut room, mut pipe) =
            (Room::new(), std::collections::VecDeque::from(vec![0.0; delay]));
        for step in 0..1500 {
            pipe.push_back(controller.step(&[room.measure()], &[22.0]).input[0]);
            room.heat(pipe.pop_front().unwrap());
            let error = room.temperature - 20.0;
            assert!(step < 500 || error.abs() < 0.05, "{error} at step {step}, delay {delay}");
        }
    }
}

#[test]
fn says_when_an_output_limit_cannot_be_kept() {
    let mut controller = builder().output_limits(&[10.0..=26.0]).build().unwrap();
    let mut room = Room::new();
    room.run(&mut controller, 22.0, 200);
    room.outside = 30.0;
    room.run(&mut controller, 22.0, 100);
    let (power, status) = room.step(&mut controller, 22.0);
    assert!(power < 1e-6 && status == OutputStatus::OutputLimitsYield, "{power}, {status:?}");
}

#[test]
fn a_step_keeps_a_shared_supply_and_allocates_nothing() {
    let rig = PLANTS.iter().find(|rig| rig.name.contains("oven")).unwrap();
    let supply = Polytope::boxed(&[0.0..=100.0, 0.0..=100.0]).unwrap();
    let supply = supply.with_rows([[1.0, 1.0]], &[130.0]).unwrap();
    let mut controller = OutputController::builder(Matrix::identity(2), &supply)
        .move_weight(Matrix::diagonal(&[0.1, 0.1]))
        .move_limits(&[-20.0..=20.0, -20.0..=20.0])
        .output_limits(&[0.0..=130.0, 0.0..=118.0])
        .build()
        .unwrap();
    let (mut step, mut highest) = (0, 0.0_f64);
    rig.simulate_cost(1, |outputs, targets, inputs| {
        step += 1;
        let allocations = allocation_counter::measure(|| {
            controller.set_applied(inputs).unwrap();
            let outputs = if step % 97 == 0 { &[] } else { outputs };
            inputs.copy_from_slice(controller.step(outputs, targets).input);
        });
        assert_eq!(allocations.count_total, 0, "step {step}");
        highest = highest.max(inputs[0] + inputs[1]);
    });
    assert!((highest - 130.0).abs() < 1e-9, "{highest}");
}

#[test]
fn no_stage_allocates_after_a_move_to_another_thread() {
    for size in [1, 3, 6] {
        let (ranges, identity) = (vec![0.0..=100.0; size], Matrix::identity(size));
        let builder = OutputController::builder(&identity, &Polytope::boxed(&ranges).unwrap())
            .move_weight(&identity * 0.002)
            .output_limits(&vec![10.0..=24.0; size])
            .disturbance_count(1);
        let mut controller = builder.build().unwrap();
        let run = move || {
            let (mut rooms, mut outputs) = (vec![Room::new(); size], vec![15.0; size]);
            for step in 0..400 {
                let (targets, baseline) =
                    (vec![[22.0, 25.0][step / 150 % 2]; size], vec![30.0; size]);
                let sample = OutputSample {
                    outputs: &outputs,
                    targets: &targets,
                    disturbances: &[(step / 40 % 2) as f64],
                    baseline: if step < 60 { &baseline } else { &[] },
                    target_preview: &targets,
                    disturbance_forecast: &[0.5; 5],
                };
                let allocations = allocation_counter::measure(|| {
                    controller.step_with(&sample);
                });
                assert_eq!(allocations.count_total, 0, "size {size}, step {step}");
                for (i, room) in rooms.iter_mut().enumerate() {
                    // The gain triples at sample 200, and the sensors freeze at 340.
                    room.gain = if step < 200 { 0.2 } else { 0.6 };
                    room.heat(controller.input()[i]);
                    outputs[i] = if step < 340 { room.measure() } else { outputs[i] };
                }
            }
        };
        std::thread::spawn(run).join().unwrap();
    }
}

#[test]
fn refusals_name_the_part_at_fault() {
    let many = Polytope::boxed(&vec![0.0..=1.0; 13]).unwrap();
    for (builder, name) in [
        (OutputController::builder([[1.0]], &Polytope::free(1)), "u_min"),
        (OutputController::builder([[1.0]], &many), "inputs"),
        (OutputController::builder(Matrix::zeros(0, 0), &Polytope::free(1)), "outputs"),
        (OutputController::builder([[-1.0]], &Polytope::free(1)), "q"),
        (builder().move_weight([[f64::NAN]]), "r_rate"),
        (builder().input_weight(Matrix::identity(2)), "r"),
        (builder().move_limits(&[1.0..=2.0]), "du_min"),
        (builder().output_limits(&[2.0..=1.0]), "y_min"),
        (builder().output_limits(&[f64::NAN..=1.0]), "y_min"),
        (builder().first_input(&[f64::INFINITY]), "u_ref"),
    ] {
        assert_eq!(builder.build().unwrap_err().name(), Some(name));
    }
}
