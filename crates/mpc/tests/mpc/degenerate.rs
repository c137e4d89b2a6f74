//! Problems that make solvers cycle or lose digits.

use lqr_core::{Cost, Matrix, Plant, Polytope, Rng};
use mpc::Terminal;

use crate::random_case::{Case, Kind, Row};
use crate::random_problems::assert_agrees;

/// The inputs of a closed loop without noise, in which every step is solved.
fn inputs(mut case: Case, steps: usize) -> Vec<f64> {
    let (mut mpc, mut inputs) = (case.build(), Vec::new());
    for time in 0..steps {
        let step = mpc.step(&case.state).unwrap();
        assert!(
            step.outcome().is_solved(),
            "step {time} of {}: {:?}",
            case.horizon,
            step.outcome()
        );
        inputs.extend(step.input());
        case.apply(step.input(), &mut Rng::new(0), 0.0);
    }
    inputs
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64]) {
    let error = actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(error < 1e-7, "off by {error:e}");
}

#[test]
fn repeated_and_dependent_limits_change_nothing() {
    for horizon in [10, 80, 700] {
        let mut case = Case::cart(horizon);
        let row = |kind, on_state: [f64; 2], on_input: &[f64], bound: f64| Row {
            kind,
            on_state: on_state.to_vec(),
            on_input: on_input.to_vec(),
            range: -bound..=bound,
            penalty: None,
        };
        for scale in [1.0, 1.0, 1e-6, 1e6] {
            case.rows.push(row(Kind::Mixed, [0.0; 2], &[scale], scale));
            case.rows.push(row(Kind::Output, [0.0, scale], &[], 1.5 * scale));
        }
        // The next speed, and the sum of the speed and the input.
        case.rows.push(row(Kind::Mixed, [0.0, 1.0], &[0.1], 1.5));
        case.rows.push(row(Kind::Mixed, [0.0, 1.0], &[1.0], 2.5));
        assert_close(&inputs(case, 60), &inputs(Case::cart(horizon), 60));
    }
}

#[test]
fn an_input_with_equal_bounds_is_a_constant() {
    for horizon in [10, 80, 700] {
        let mut single = Case::cart(horizon);
        single.stages[0].affine = vec![0.0, 0.02];
        let plant = Plant::new(single.stages[0].plant.a(), [[0.005, 0.0], [0.1, 0.1]]).unwrap();
        let cost = Cost::new(single.stages[0].cost.q(), Matrix::diagonal(&[0.1, 1.0])).unwrap();
        let mut fixed_input =
            Case::plain(plant, cost, &[-1.0..=1.0, 0.2..=0.2], horizon, &single.state);
        let limits = &mut fixed_input.stages[0].limits;
        *limits = limits.clone().with_states(&[-20.0..=20.0, -1.5..=1.5]).unwrap();
        let expected: Vec<_> = inputs(single, 40).into_iter().flat_map(|u| [u, 0.2]).collect();
        assert_close(&inputs(fixed_input, 40), &expected);
    }
}

/// Two decoupled carts have the same inputs under any ratio of their weights.
#[test]
fn weights_twelve_orders_apart_lose_no_digits() {
    for (horizon, terminal) in
        [(15, Terminal::Riccati), (90, Terminal::Stage), (500, Terminal::Riccati)]
    {
        let one = Case { terminal: terminal.clone(), ..Case::cart(horizon) };
        let twice = |block: &Matrix, [first, second]: [f64; 2]| {
            let mut both = Matrix::zeros(2 * block.rows(), 2 * block.cols());
            both.set_block(0, 0, &(block * first));
            both.set_block(block.rows(), block.cols(), &(block * second));
            both
        };
        let (plant, cost) = (&one.stages[0].plant, &one.stages[0].cost);
        let plant = Plant::new(twice(plant.a(), [1.0; 2]), twice(plant.b(), [1.0; 2])).unwrap();
        let cost = Cost::new(twice(cost.q(), [1e6, 1e-6]), twice(cost.r(), [1e6, 1e-6])).unwrap();
        let mut two = Case::plain(plant, cost, &vec![-1.0..=1.0; 2], horizon, &one.state.repeat(2));
        let (ranges, limits) = ([-20.0..=20.0, -1.5..=1.5], &mut two.stages[0].limits);
        *limits = limits.clone().with_states(&[ranges.clone(), ranges].concat()).unwrap();
        two.terminal = terminal;
        let expected: Vec<_> = inputs(one, 40).into_iter().flat_map(|u| [u, u]).collect();
        assert_close(&inputs(two, 40), &expected);
    }
}

#[test]
fn a_negligible_input_weight_agrees_with_clarabel() {
    for horizon in [10, 60, 300] {
        let mut case = Case::cart(horizon);
        case.stages[0].cost = Cost::new(Matrix::diagonal(&[1.0, 0.1]), [[1e-12]]).unwrap();
        let mut mpc = case.build();
        assert_agrees(&mut case, &mut mpc, 15);
    }
}

/// `x' = 1.5x + u` can be brought back from just under 2, by holding the input at its limit.
#[test]
fn an_unstable_plant_is_stabilized_at_any_horizon() {
    let case = |horizon| {
        let plant = Plant::new([[1.5]], [[1.0]]).unwrap();
        let case = Case::plain(plant, Cost::identity(1, 1), &[-1.0..=1.0], horizon, &[1.999]);
        Case { terminal: Terminal::Riccati, ..case }
    };
    let expected = inputs(case(30), 40);
    assert_close(&expected[..15], &[-1.0; 15]);
    assert!(expected[39].abs() < 1e-6);
    for horizon in [200, 5000] {
        assert_close(&inputs(case(horizon), 40), &expected);
    }
}

#[test]
fn inputs_do_not_depend_on_units() {
    for (horizon, [position, speed, force]) in [(20, [1e5, 1e-4, 1e-6]), (400, [1e-6, 1e3, 1e6])] {
        let mut case = Case::cart(horizon);
        let stage = &mut case.stages[0];
        let (to, from) = ([position, speed], [1.0 / position, 1.0 / speed]);
        let (to, from) = (Matrix::diagonal(&to), Matrix::diagonal(&from));
        let a = &(&to * stage.plant.a()) * &from;
        stage.plant = Plant::new(a, &(&to * stage.plant.b()) * (1.0 / force)).unwrap();
        let q = &(&from * stage.cost.q()) * &from;
        stage.cost = Cost::new(q, stage.cost.r() * force.powi(-2)).unwrap();
        let limits = stage.limits.clone().with_inputs(Polytope::boxed(&[-force..=force]).unwrap());
        let ranges = [20.0 * position, 1.5 * speed].map(|bound| -bound..=bound);
        stage.limits = limits.unwrap().with_states(&ranges).unwrap();
        case.state[0] *= position;
        let actual: Vec<_> = inputs(case, 80).iter().map(|u| u / force).collect();
        assert_close(&actual, &inputs(Case::cart(horizon), 80));
    }
}
