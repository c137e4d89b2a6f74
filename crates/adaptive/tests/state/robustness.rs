//! Plants and data outside the assumptions of the theory.

use adaptive::{Adaptive, Cost, Limits, Matrix, Plant, Polytope, Rng, Status};
use bench_suite::{PlantClass, RandomProblem, VariationPattern, quantile, random_plant};
use lqr_core::vector;

use crate::simulation::{Simulation, controller, cost, create_faulty_plant, gain, plant};

#[test]
fn none_of_a_thousand_changing_plants_diverges() {
    const STEPS: u64 = 1000;
    for seed in 0..1000 {
        let mut rng = Rng::new(seed);
        let (class, pattern) = (
            PlantClass::ALL[rng.uniform_index(4)],
            VariationPattern::ALL[1 + rng.uniform_index(7)],
        );
        let states = 1 + rng.uniform_index(12);
        let size = (states, 1 + rng.uniform_index(states.min(4)));
        let RandomProblem { path, cost, gain } =
            RandomProblem::draw(class, pattern, size, STEPS, &mut rng).unwrap();
        let builder = Adaptive::builder(&cost).stabilizing_gain(gain).seed(seed);
        let (mut controller, mut simulation) =
            (builder.build().unwrap(), Simulation::new(path.first().clone(), seed));
        for step in 0..STEPS {
            path.write_model_at(step, &mut simulation.plant);
            assert!(simulation.measure_peak(&mut controller, 1) < 1e5, "plant {seed}, step {step}");
        }
    }
}

#[test]
fn the_first_steps_are_bounded_under_a_marginally_stabilizing_gain() {
    let identity = Matrix::identity(3);
    let a = Matrix::from_fn(3, 3, |i, j| [1.01, 0.01, 0.0][i.abs_diff(j)]);
    let cost = Cost::new(&identity * 10.0, &identity).unwrap();
    for seed in 0..1000 {
        let builder = Adaptive::builder(&cost).stabilizing_gain(&identity * 0.04).seed(seed);
        let mut simulation = Simulation::new(Plant::new(&a, &identity).unwrap(), seed);
        let peak = simulation.measure_peak(&mut builder.build().unwrap(), 60);
        assert!(peak < 200.0, "run {seed}: {peak}");
    }
}

#[test]
fn an_unstable_plant_without_a_gain_has_a_bounded_first_transient() {
    let measure_peak = |seed| {
        let plant = random_plant(12, 4, 1.2, &mut Rng::new(seed)).unwrap();
        let mut controller = Adaptive::builder(&Cost::identity(12, 4)).seed(seed).build().unwrap();
        Simulation::new(plant, 1000 + seed).measure_peak(&mut controller, 80)
    };
    // This is the Euclidean norm, about twice the largest entry.
    let median = quantile((0..200).map(measure_peak), 0.5);
    assert!(median < 110.0, "{median}");
}

#[test]
fn a_tiny_input_weight_causes_no_large_transient() {
    let stable = Plant::new([[0.9, 0.2], [0.0, 0.7]], [[0.3], [1.0]]).unwrap();
    for (power, seed) in (0..=10).flat_map(|power| (0..20).map(move |seed| (power, seed))) {
        let cost = Cost::new(Matrix::identity(2), [[0.1_f64.powi(power)]]).unwrap();
        let plain = Adaptive::builder(&cost).seed(seed);
        let informed =
            [plain.clone().stabilizing_gain([[0.1, 0.1]]), plain.clone().rough_model(&stable)];
        for (builder, bound) in informed.into_iter().chain([plain]).zip([200.0, 200.0, 5000.0]) {
            let peak = Simulation::new(stable.clone(), seed)
                .measure_peak(&mut builder.build().unwrap(), 60);
            assert!(peak < bound, "r = 1e-{power}, run {seed}: {peak}");
        }
    }
}

#[test]
fn a_destabilizing_jump_is_detected_quickly() {
    let cost = Cost::new([[100.0]], [[1.0]]).unwrap();
    for seed in 0..100 {
        let mut controller = Adaptive::builder(&cost).seed(seed).build().unwrap();
        let mut simulation = Simulation::new(Plant::new([[0.9]], [[1.0]]).unwrap(), seed);
        simulation.measure_peak(&mut controller, 2000);
        // The old gain now multiplies the state by 2.7 a step.
        simulation.plant = Plant::new([[0.9]], [[-2.0]]).unwrap();
        let peak = simulation.measure_peak(&mut controller, 200);
        assert!(peak < 1000.0, "run {seed}: {peak}");
    }
}

#[test]
fn a_million_steps_without_noise_cause_no_windup() {
    let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
    simulation.measure_regret(&mut controller, &cost(), 3000);
    let nominal_peak = simulation.measure_peak(&mut controller, 1000);
    simulation.noise.fill(0.0);
    simulation.measure_peak(&mut controller, 1000);
    assert!(simulation.measure_peak(&mut controller, 1_000_000) < 0.01 * nominal_peak);
    simulation.noise.fill(1.0);
    assert!(simulation.measure_peak(&mut controller, 1000) < 2.0 * nominal_peak);
    assert!(simulation.measure_regret(&mut controller, &cost(), 3000) < 0.05);
}

#[test]
fn bad_states_give_a_finite_input_and_are_skipped() {
    let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
    for bad in [f64::NAN, f64::INFINITY, -1e300] {
        simulation.measure_regret(&mut controller, &cost(), 1000);
        let step = controller.step(&[0.0, bad, 0.0]);
        assert!(step.status == Status::BadState && vector::is_finite(step.input));
    }
    assert!(simulation.measure_regret(&mut controller, &cost(), 1000) < 0.03);
}

#[test]
fn a_sensor_spike_does_not_corrupt_the_model() {
    for size in [30.0, 1e3, 1e6] {
        let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
        simulation.measure_regret(&mut controller, &cost(), 3000);
        controller.step(&[size, 0.0, 0.0]);
        controller.set_applied(&[0.0, 0.0]).unwrap();
        simulation.input.fill(0.0);
        simulation.advance();
        let after = simulation.measure_regret(&mut controller, &cost(), 1000);
        assert!(after < 0.2, "{size}: {after}");
    }
}

#[test]
fn inputs_and_probes_stay_within_a_polytope() {
    let set = Polytope::boxed(&[-2.0..=2.0, -0.3..=1.0]).unwrap();
    let set = set.with_rows([[1.0, 1.0]], &[1.5]).unwrap();
    let limits = Limits::free(3, 2).with_inputs(set.clone()).unwrap();
    let mut controller =
        Adaptive::builder(&cost()).stabilizing_gain(gain()).limits(&limits).build().unwrap();
    let mut simulation = Simulation::new(plant(), 1);
    for step in 0..4000 {
        if step == 2000 {
            simulation.plant = create_faulty_plant(1, -1.0);
        }
        assert!(simulation.measure_peak(&mut controller, 1) < 50.0);
        assert!(set.violation(&simulation.input) < 1e-12);
    }
}

#[test]
fn a_state_constraint_overrides_the_target() {
    let cost = Cost::new([[1.0]], [[0.01]]).unwrap();
    let limits = Limits::free(1, 1).with_states(&[-5.0..=1.0]).unwrap();
    let builder = Adaptive::builder(&cost).limits(&limits).targets(&[2.0], &[0.0]);
    let mut controller = builder.build().unwrap();
    let mut simulation = Simulation::new(Plant::new([[0.8]], [[0.5]]).unwrap(), 1);
    simulation.noise = vec![0.01];
    simulation.measure_peak(&mut controller, 100);
    let peak = simulation.measure_peak(&mut controller, 1000);
    assert!((0.98..1.06).contains(&peak), "{peak}");
}
