//! What it learns, against the Riccati solution of the true plant.

use adaptive::{
    Adaptive, ChangeKind, Controller, Cost, GainSchedule, Matrix, Parameterization, Plant,
};
use bench_suite::{Contender, Interpolation, Scenario, Wandering, quantile, simulate};

use crate::simulation::{Simulation, controller, cost, create_faulty_plant, gain, plant};

#[test]
fn a_stationary_plant_converges_with_no_false_change() {
    for seed in 0..4 {
        let (mut simulation, mut controller) = (Simulation::new(plant(), seed), controller());
        simulation.measure_regret(&mut controller, &cost(), 20_000);
        let late = simulation.measure_regret(&mut controller, &cost(), 20_000);
        assert!(late < 0.02, "{late}");
        assert_eq!(controller.changes(), []);
    }
}

#[test]
fn the_uncertainty_is_that_of_the_errors() {
    let mut squares = Vec::new();
    for seed in 0..20 {
        let (mut simulation, mut controller) = (Simulation::new(plant(), seed), controller());
        simulation.measure_regret(&mut controller, &cost(), 2000);
        let error = &controller.model().unwrap().theta() - &plant().theta();
        let deviations = controller.uncertainty();
        squares
            .extend((0..15).map(|k| (k % 3, k / 3)).map(|index| error[index] / deviations[index]));
        assert!((controller.noise().trace() / 3.0 - 1.0).abs() < 0.35);
    }
    let mean = squares.iter().map(|z| z * z).sum::<f64>() / squares.len() as f64;
    assert!((0.5..1.6).contains(&mean), "{mean}");
}

#[test]
fn a_fault_is_located_classified_and_recognized_when_it_returns() {
    let (mut simulation, mut controller) = (Simulation::new(plant(), 1), controller());
    for plant in [plant(), create_faulty_plant(0, 0.3), plant(), create_faulty_plant(0, 0.3)] {
        simulation.plant = plant;
        assert!(simulation.measure_regret(&mut controller, &cost(), 3000) < 0.1);
    }
    let changes = controller.changes();
    assert_eq!(changes.len(), 3, "{changes:?}");
    assert!(changes.iter().zip(1..).all(|(change, k)| change.step.abs_diff(3000 * k) < 40));
    assert_eq!(changes[2].kind, ChangeKind::Return);
}

#[test]
fn a_change_that_feedback_hides_is_found() {
    // Both have the closed loop 0.362 under the first one's gain, which is 0.538.
    let cost = Cost::identity(1, 1);
    let mut simulation = Simulation::new(Plant::new([[0.9]], [[1.0]]).unwrap(), 2);
    let mut controller = Adaptive::new(&cost).unwrap();
    simulation.measure_regret(&mut controller, &cost, 5000);
    simulation.plant = Plant::new([[-0.176]], [[-1.0]]).unwrap();
    simulation.measure_regret(&mut controller, &cost, 50_000);
    assert!(controller.model().unwrap().b()[(0, 0)] < 0.0);
}

#[test]
fn a_plant_that_varies_fast_around_a_mean_has_a_low_regret() {
    let nominal = Plant::new([[0.6, 0.3], [-0.2, 0.5]], [[0.5], [1.0]]).unwrap();
    let (gain, cost) = (Matrix::zeros(1, 2), Cost::identity(2, 1));
    let plants = Wandering::new(nominal, gain.clone(), 256, 0.35, Interpolation::Linear).unwrap();
    let scenario = Scenario::new(plants, cost.clone(), 1 << 15).unwrap();
    let builder = Adaptive::builder(&cost).stabilizing_gain(&gain);
    let [adaptive, fixed] = [
        Contender::new("adaptive", move |seed| builder.clone().seed(seed).build()),
        Contender::fixed_gain(GainSchedule::constant(gain).unwrap()),
    ]
    .map(|factory| {
        simulate(&scenario, &factory, 8, 1).unwrap().iter().map(|run| run.regret).sum::<f64>()
    });
    // Without the prior from its own past, the ratio is about 0.2.
    assert!(adaptive < 0.15 * fixed, "{adaptive} against {fixed}");
}

#[test]
fn units_do_not_change_the_regret() {
    let diagonal = |units: &[f64], power| {
        let n = units.len();
        Matrix::from_fn(n, n, |i, j| if i == j { units[i].powi(power) } else { 0.0 })
    };
    let regret = |states: [f64; 3], inputs: [f64; 2], cost_unit: f64, seed: u64| {
        let (x, per_x) = (diagonal(&states, 1), diagonal(&states, -1));
        let scaled = |plant: Plant| {
            let b = &(&x * plant.b()) * &diagonal(&inputs, -1);
            Plant::new(&(&x * plant.a()) * &per_x, b).unwrap()
        };
        let (q, r) = (&diagonal(&states, -2) * cost_unit, &diagonal(&inputs, -2) * cost_unit);
        let (cost, gain) = (Cost::new(q, r).unwrap(), &(&diagonal(&inputs, 1) * &gain()) * &per_x);
        let mut controller = Adaptive::builder(&cost).stabilizing_gain(gain).build().unwrap();
        let mut simulation = Simulation::new(scaled(plant()), seed);
        simulation.noise = states.to_vec();
        let before = simulation.measure_regret(&mut controller, &cost, 2000);
        simulation.plant = scaled(create_faulty_plant(1, -1.0));
        before + simulation.measure_regret(&mut controller, &cost, 2000)
    };
    // Powers of four change no rounding, so each run is the same.
    let (plain, four) = (regret([1.0; 3], [1.0; 2], 1.0, 3), |power| 4f64.powi(power));
    for other in [
        regret([10, -5, 1].map(four), [-8, 4].map(four), four(6), 3),
        regret([-15; 3].map(four), [15; 2].map(four), four(-10), 3),
    ] {
        assert!((other / plain - 1.0).abs() < 1e-9, "{other} against {plain}");
    }
    // Other units do, which can alter a discrete decision and then the rest of a run.
    let compute_ratio = |seed| {
        regret([1e6, 1e-3, 7.0], [1e-5, 300.0], 1e4, seed) / regret([1.0; 3], [1.0; 2], 1.0, seed)
    };
    let ratios: Vec<_> = (0..15).map(compute_ratio).collect();
    assert!((quantile(ratios.clone(), 0.5) - 1.0).abs() < 0.01, "{ratios:?}");
}

#[test]
fn prior_knowledge_helps_and_a_wrong_model_is_rejected() {
    let regret = |builder: adaptive::AdaptiveBuilder| {
        let run = |seed| {
            let mut controller = builder.clone().seed(seed).build().unwrap();
            Simulation::new(plant(), seed).measure_regret(&mut controller, &cost(), 500)
        };
        (0..16).map(run).sum::<f64>() / 16.0
    };
    let informed = || Adaptive::builder(&cost()).stabilizing_gain(gain());
    let family = Parameterization::entries(&plant(), &[(0, 3), (2, 4)]).unwrap();
    let plain = regret(informed());
    assert!(regret(informed().rough_model(&create_faulty_plant(0, 1.1))) < 0.7 * plain);
    assert!(regret(informed().unknowns(&family)) < 0.7 * plain);

    let mut misinformed = informed().rough_model(&create_faulty_plant(0, -1.0)).build().unwrap();
    let mut simulation = Simulation::new(plant(), 1);
    simulation.measure_regret(&mut misinformed, &cost(), 3000);
    assert!(simulation.measure_regret(&mut misinformed, &cost(), 3000) < 0.03);
}

#[test]
fn a_sinusoid_is_found_and_a_constant_leaves_no_offset() {
    let cost = Cost::new([[1.0]], [[1e-3]]).unwrap();
    let mut simulation = Simulation::new(Plant::new([[0.8]], [[0.5]]).unwrap(), 1);
    let mut controller = Adaptive::builder(&cost).targets(&[2.0], &[0.0]).build().unwrap();
    simulation.noise = vec![0.05];
    let mut square = 0.0;
    for t in 0..6000 {
        simulation.step(&mut controller);
        simulation.state[0] += 0.3 + 0.2 * (std::f64::consts::TAU * f64::from(t) / 37.0).sin();
        square += if t < 4000 { 0.0 } else { (simulation.state[0] - 2.0).powi(2) / 2000.0 };
    }
    assert!(square < 1.2 * 0.05 * 0.05, "{square}");
    assert!(controller.periods().any(|period| (period - 37.0).abs() < 0.1));
}
