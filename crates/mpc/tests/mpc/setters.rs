//! Setters against a controller built with the same values; smooth costs; steady-state targets.

use lqr_core::vector::distance;
use lqr_core::{Controller, Cost, Matrix, Plant, Polytope, Rng, solve_dare};
use mpc::{Equilibrium, Mpc, SmoothCost, Terminal};

use crate::random_case::{Case, Kind, Row, weight};
use crate::random_problems::assert_agrees;

#[test]
fn new_weights_take_effect() {
    for seed in 0..30 {
        let rng = &mut Rng::new(seed);
        let mut case = Case::cart(25);
        case.move_weight = Some(weight(rng, 1, 0.1));
        let mut mpc = case.build();
        assert_agrees(&mut case, &mut mpc, 2);
        case.move_weight = Some(weight(rng, 1, 0.1));
        mpc.set_move_weight(case.move_weight.as_ref().unwrap()).unwrap();
        assert_agrees(&mut case, &mut mpc, 2);
        case.stages[0].cost = Cost::new(weight(rng, 2, 0.1), weight(rng, 1, 0.1)).unwrap();
        mpc.set_cost(&case.stages[0].cost).unwrap();
        assert_agrees(&mut case, &mut mpc, 2);
        let terminal = &weight(rng, 2, 0.0) * 100.0;
        mpc.set_terminal_weight(&terminal).unwrap();
        case.terminal = Terminal::Weight(terminal);
        assert_agrees(&mut case, &mut mpc, 2);
    }
}

/// An equilibrium target takes a shortcut that any other does not.
#[test]
fn new_targets_take_effect_whether_or_not_they_are_an_equilibrium() {
    let mut case = Case::cart(25);
    case.rows.push(Row {
        kind: Kind::Terminal,
        on_state: vec![0.1, 1.0],
        on_input: vec![],
        range: -0.2..=0.2,
        penalty: Some(5.0),
    });
    let mut mpc = case.build();
    for (x_ref, u_ref, affine) in [
        ([11.0, 0.0], 0.0, 0.0),
        ([11.0, 0.5], 0.0, 0.0),
        ([9.0, 0.0], -0.2, 0.2),
        ([12.0, 0.0], 0.0, 0.0),
    ] {
        let stage = &mut case.stages[0];
        (stage.x_ref, stage.u_ref, stage.affine) =
            (x_ref.to_vec(), vec![u_ref], vec![0.005 * affine, 0.1 * affine]);
        case.load_references(&mut mpc);
        assert_eq!(
            (mpc.targets(), mpc.affine()),
            ((&x_ref[..], &[u_ref][..]), &case.stages[0].affine[..])
        );
        assert_agrees(&mut case, &mut mpc, 4);
    }
}

#[test]
fn a_shrinking_horizon_ends_at_one() {
    for terminal in [Terminal::Riccati, Terminal::Stage] {
        let mut case = Case { terminal, ..Case::cart(70) };
        let mut mpc = case.builder().shrinking().build().unwrap();
        assert_agrees(&mut case, &mut mpc, 72);
        assert_eq!(mpc.horizon(), 1);
        mpc.end_episode();
        assert_eq!(mpc.horizon(), 70);
    }
}

#[test]
fn the_riccati_terminal_weight_makes_the_horizon_immaterial_without_limits() {
    let case = Case::cart(1);
    let (plant, cost) = (&case.stages[0].plant, &case.stages[0].cost);
    let inputs = |horizon| {
        let builder = Mpc::builder(plant, cost).horizon(horizon);
        let mut mpc = builder.move_weight([[3.0]]).dead_times(&[2]).build().unwrap();
        [1.0, -2.0, 0.5].map(|position| mpc.step(&[position, 0.3]).unwrap().input()[0])
    };
    assert!(distance(&inputs(1), &inputs(200)) < 1e-10);
    let gain = solve_dare(plant, cost).unwrap().gain()[(0, 0)];
    let mut mpc = Mpc::builder(plant, cost).build().unwrap();
    assert!((mpc.step(&[1.0, 0.0]).unwrap().input()[0] + gain).abs() < 1e-12);
}

/// `eᵘ`.
struct Exponential;

impl SmoothCost for Exponential {
    fn value(&self, _: usize, _: &[f64], input: &[f64]) -> f64 {
        input[0].exp()
    }

    fn derivatives(&self, _: usize, _: &[f64], u: &[f64], slope: &mut [f64], hessian: &mut Matrix) {
        (slope[1], hessian[(1, 1)]) = (u[0].exp(), u[0].exp());
    }
}

#[test]
fn a_smooth_cost_is_stationary_at_the_input() {
    let plant = Plant::new([[1.0]], [[1.0]]).unwrap();
    let builder = Mpc::builder(&plant, &Cost::identity(1, 1)).horizon(1).terminal(Terminal::Stage);
    let mut mpc = builder.smooth_cost(Exponential).build().unwrap();
    for x in [-40.0, 0.0, 3.0] {
        let u = mpc.step(&[x]).unwrap().input()[0];
        assert!((2.0 * u + u.exp() + 2.0 * (x + u)).abs() < 1e-9);
    }
}

#[test]
fn an_equilibrium_has_its_outputs_at_the_set_points() {
    let rng = &mut Rng::new(1);
    for (inputs, outputs) in [(2, 2), (3, 1)] {
        let plant = Plant::new(rng.normal_matrix(4, 4), rng.normal_matrix(4, inputs)).unwrap();
        let c = rng.normal_matrix(outputs, 4);
        let (expected, mut actual, mut next) = (vec![0.7; outputs], vec![0.0; outputs], [0.0; 4]);
        let mut equilibrium = Equilibrium::new(&plant, &c).unwrap();
        let (x, u) = equilibrium.solve(&expected, &[0.1; 4], &vec![0.0; inputs]).unwrap();
        plant.step(x, u, &mut next);
        c.mul_vec(x, &mut actual);
        assert!(distance(&next.map(|entry| entry + 0.1), x) + distance(&actual, &expected) < 1e-10);
    }
}

#[test]
fn a_singular_steady_gain_is_rejected_in_any_units_and_a_regular_one_accepted() {
    let rng = &mut Rng::new(2);
    for (inputs, outputs) in [(2, 2), (3, 2), (2, 3)].repeat(20) {
        let (a, c) = (Matrix::diagonal(&[0.9, 0.7, 0.5]), rng.normal_matrix(outputs, 3));
        let rank_one = &rng.normal_matrix(3, 1) * &rng.normal_matrix(1, inputs);
        let unit = 10_f64.powf(rng.between(-9.0, 9.0));
        for (b, is_regular) in [(rank_one, false), (rng.normal_matrix(3, inputs), true)] {
            let plant = Plant::new(&a, &b * unit).unwrap();
            assert_eq!(
                Equilibrium::new(&plant, &c).is_ok(),
                is_regular,
                "{inputs} inputs, {outputs} outputs, unit {unit:e}"
            );
        }
    }
}

#[test]
fn redundant_inputs_compensate_for_saturated_ones() {
    let plant = Plant::new([[0.9]], [[0.1, 0.1]]).unwrap();
    let set = |most| Polytope::boxed(&[0.0..=most, 0.0..=10.0]).unwrap();
    let equilibrium = Equilibrium::new(&plant, [[1.0]]).unwrap();
    let mut equilibrium = equilibrium.with_input_limits(&set(1.0)).unwrap();
    // The last set point is unreachable, and gets the inputs nearest to the bounds.
    for (most, expected, inputs) in
        [(1.0, 6.0, [1.0, 5.0]), (4.0, 6.0, [3.0; 2]), (1.0, 13.0, [2.0, 11.0])]
    {
        let set = set(most);
        let allocations = allocation_counter::measure(|| {
            equilibrium.set_input_limits(&set).unwrap();
            let (x, u) = equilibrium.solve(&[expected], &[0.0], &[0.0; 2]).unwrap();
            assert!(distance(u, &inputs) + (x[0] - expected).abs() < 1e-9, "{u:?}");
        });
        assert_eq!(allocations.count_total, 0);
    }
}
