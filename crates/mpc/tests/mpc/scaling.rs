//! Seeded properties over units from 1e-9 to 1e9 and weights 20 orders of magnitude apart.

use lqr_core::{Cost, Limits, Matrix, Plant, Polytope, Rng};
use mpc::{Mpc, MpcBuilder, Outcome, Terminal};

use crate::clarabel_oracle::{OracleResult, Program};
use crate::random_case::{Case, Kind, Row, sample_bernoulli, sample_normals};

fn draw_scales(rng: &mut Rng, len: usize, orders: f64) -> Vec<f64> {
    (0..len).map(|_| 10_f64.powf(rng.between(-orders, orders))).collect()
}

fn multiply(values: &[f64], scales: &[f64]) -> Vec<f64> {
    values.iter().zip(scales).map(|(value, scale)| value * scale).collect()
}

/// A random plant with hard bounds on all inputs and states, and a given terminal weight.
fn draw_bounded_case(rng: &mut Rng) -> Case {
    let (n, m) = (1 + rng.uniform_index(4), 1 + rng.uniform_index(2));
    let mut a = rng.normal_matrix(n, n);
    a.add_diagonal(3.0);
    a.scale(rng.between(0.7, 1.05) / a.spectral_radius());
    let plant = Plant::new(a, &rng.normal_matrix(n, m) * 0.3).unwrap();
    let horizon = if sample_bernoulli(rng, 0.1) { 60 } else { 3 + rng.uniform_index(15) };
    let state = sample_normals(rng, n, 0.6);
    let mut case = Case::plain(plant, Cost::identity(n, m), &vec![-1.0..=1.0; m], horizon, &state);
    let stage = &mut case.stages[0];
    stage.limits = stage.limits.clone().with_states(&vec![-1.0..=1.0; n]).unwrap();
    stage.x_ref = sample_normals(rng, n, 3.0);
    case.terminal = Terminal::Weight(Matrix::identity(n));
    case
}

/// The builder of `case` with each state, each input and the cost multiplied by a unit.
fn build_in_units(case: &Case, x: &[f64], u: &[f64], cost_unit: f64) -> MpcBuilder {
    let (stage, (n, m)) = (&case.stages[0], case.sizes());
    let a = Matrix::from_fn(n, n, |i, j| stage.plant.a()[(i, j)] * x[i] / x[j]);
    let b = Matrix::from_fn(n, m, |i, j| stage.plant.b()[(i, j)] * x[i] / u[j]);
    let weight = |w: &Matrix, s: &[f64]| {
        Matrix::from_fn(s.len(), s.len(), |i, j| cost_unit * w[(i, j)] / (s[i] * s[j]))
    };
    let bounds = |set: &Polytope, s: &[f64]| -> Vec<_> {
        (0..s.len()).map(|i| set.lower()[i] * s[i]..=set.upper()[i] * s[i]).collect()
    };
    let inputs = Polytope::boxed(&bounds(stage.limits.inputs(), u)).unwrap();
    let limits = Limits::free(n, m).with_inputs(inputs).unwrap();
    let cost = Cost::new(weight(stage.cost.q(), x), weight(stage.cost.r(), u)).unwrap();
    let Terminal::Weight(terminal) = &case.terminal else { panic!("expected a terminal weight") };
    Mpc::builder(&Plant::new(a, b).unwrap(), &cost)
        .horizon(case.horizon)
        .limits(&limits.with_states(&bounds(stage.limits.states(), x)).unwrap())
        .terminal(Terminal::Weight(weight(terminal, x)))
        .targets(&multiply(&stage.x_ref, x), &vec![0.0; m])
}

/// Draws every diagonal weight from a range of 20 orders of magnitude.
fn spread_weights(case: &mut Case, rng: &mut Rng) {
    let (n, m) = case.sizes();
    let [q, r, terminal] = [n, m, n].map(|len| Matrix::diagonal(&draw_scales(rng, len, 10.0)));
    (case.stages[0].cost, case.terminal) = (Cost::new(q, r).unwrap(), Terminal::Weight(terminal));
}

fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, seed: u64) {
    let distance = lqr_core::vector::distance(actual, expected);
    assert!(distance < tolerance, "seed {seed}: {actual:?}, expected {expected:?}");
}

#[test]
fn inputs_outcomes_and_relative_violations_do_not_depend_on_units() {
    let mut softened_count = 0;
    for seed in 0..600 {
        let rng = &mut Rng::new(seed);
        let mut case = draw_bounded_case(rng);
        let (n, m) = case.sizes();
        let (x, u) = (draw_scales(rng, n, 9.0), draw_scales(rng, m, 9.0));
        let builders = [
            build_in_units(&case, &vec![1.0; n], &vec![1.0; m], 1.0),
            build_in_units(&case, &x, &u, draw_scales(rng, 1, 9.0)[0]),
        ];
        let is_soft = seed % 2 == 0;
        // Some states start outside their bounds.
        case.state[0] *= 2.0;
        let [mut plain, mut scaled] = builders.map(|builder| {
            if is_soft { builder.soft_states(None) } else { builder }.build().unwrap()
        });
        for _ in 0..5 {
            let expected = plain.step(&case.state).unwrap();
            let actual = scaled.step(&multiply(&case.state, &x)).unwrap();
            assert_eq!(actual.outcome().as_str(), expected.outcome().as_str(), "seed {seed}");
            assert!(actual.outcome().is_solved() || !is_soft, "seed {seed}");
            let input: Vec<_> = actual.input().iter().zip(&u).map(|(a, unit)| a / unit).collect();
            assert_close(&input, expected.input(), 1e-6, seed);
            assert_close(
                &[actual.relative_violation()],
                &[expected.relative_violation()],
                1e-6,
                seed,
            );
            softened_count += usize::from(actual.relative_violation() > 0.0);
            case.apply(&input, rng, 0.05);
        }
    }
    assert!(softened_count > 100, "{softened_count}");
}

/// Clarabel decides feasibility under identity weights.
#[test]
fn feasibility_does_not_depend_on_the_weights() {
    let mut counts = [0; 2];
    // In the listed cases the multipliers cancel in the later stages of the plan alone.
    for seed in (0..500).chain([533, 3280, 4343, 4679, 4985, 5909]) {
        let rng = &mut Rng::new(seed);
        let mut case = draw_bounded_case(rng);
        // Some states start outside their bounds.
        case.state[0] *= 2.0;
        let program = Program::new(&case, case.horizon);
        let is_feasible = match program.solve() {
            OracleResult::Solved(_) => true,
            OracleResult::Infeasible => false,
            OracleResult::Inconclusive => continue,
        };
        counts[usize::from(is_feasible)] += 1;
        spread_weights(&mut case, rng);
        let (n, m) = case.sizes();
        let builder = build_in_units(&case, &vec![1.0; n], &vec![1.0; m], 1.0);
        let mut hard = builder.clone().build().unwrap();
        let mut soft = builder.soft_states(None).build().unwrap();
        let (hard, soft) = (hard.step(&case.state).unwrap(), soft.step(&case.state).unwrap());
        if is_feasible {
            assert_eq!(
                (hard.outcome(), soft.outcome()),
                (Outcome::Optimal, Outcome::Optimal),
                "seed {seed}"
            );
            assert_eq!(hard.input(), soft.input());
            let violation = program.violation(&Program::values(&hard.prediction().unwrap()));
            assert!(violation < 1e-6, "seed {seed}: violation {violation:e}");
        } else {
            assert_eq!(hard.outcome(), Outcome::Infeasible, "seed {seed}");
            assert!(matches!(soft.outcome(), Outcome::Softened { .. }), "seed {seed}");
        }
    }
    assert!(counts[0] > 50 && counts[1] > 200, "{counts:?}");
}

/// Rounding errors differ between units, so agreement shows that the digits are correct.
#[test]
fn inputs_are_accurate_under_weights_twenty_orders_apart() {
    for seed in 0..500 {
        let rng = &mut Rng::new(seed);
        let mut case = draw_bounded_case(rng);
        spread_weights(&mut case, rng);
        let (n, m) = case.sizes();
        let (x, u) = (draw_scales(rng, n, 9.0), draw_scales(rng, m, 9.0));
        let mut plain = build_in_units(&case, &vec![1.0; n], &vec![1.0; m], 1.0).build().unwrap();
        let mut scaled = build_in_units(&case, &x, &u, 1.0).build().unwrap();
        for _ in 0..3 {
            let expected = plain.step(&case.state).unwrap();
            let actual = scaled.step(&multiply(&case.state, &x)).unwrap();
            assert_eq!(actual.outcome(), expected.outcome(), "seed {seed}");
            assert_ne!(actual.outcome(), Outcome::IllConditioned, "seed {seed}");
            if actual.outcome() == Outcome::Infeasible {
                break;
            }
            let input: Vec<_> = actual.input().iter().zip(&u).map(|(a, unit)| a / unit).collect();
            assert_close(&input, expected.input(), 1e-5, seed);
            case.apply(&input, rng, 0.02);
        }
    }
}

/// In the limit a terminal weight is an equality constraint, which Clarabel solves.
#[test]
fn a_huge_terminal_weight_acts_as_a_terminal_constraint() {
    let mut count = 0;
    for seed in 0..200 {
        let rng = &mut Rng::new(seed);
        let mut case = draw_bounded_case(rng);
        let ((n, m), weight) = (case.sizes(), 10_f64.powf(rng.between(14.0, 20.0)));
        case.stages[0].x_ref = sample_normals(rng, n, 0.2);
        let mut limit = Case { terminal: Terminal::Zero, ..case.clone() };
        limit.rows.extend(case.stages[0].x_ref.iter().enumerate().map(|(i, &target)| Row {
            kind: Kind::Terminal,
            on_state: (0..n).map(|j| f64::from(i == j)).collect(),
            on_input: Vec::new(),
            range: target..=target,
            penalty: None,
        }));
        if let OracleResult::Solved(expected) = Program::new(&limit, limit.horizon).solve() {
            case.terminal = Terminal::Weight(&Matrix::identity(n) * weight);
            let mut mpc = case.build();
            let step = mpc.step(&case.state).unwrap();
            assert_eq!(step.outcome(), Outcome::Optimal, "seed {seed}");
            assert_close(step.input(), &expected[..m], 1e-5, seed);
            count += 1;
        }
    }
    assert!(count > 60, "{count}");
}

#[test]
fn inactive_bounds_do_not_change_the_default_penalty() {
    let run = |position_bound: f64| {
        let mut case = Case { state: vec![0.0, -2.0], ..Case::cart(30) };
        case.stages[0].x_ref = vec![-9.0, 0.0];
        let (limits, bounds) =
            (&mut case.stages[0].limits, [-position_bound..=position_bound, -1.5..=1.5]);
        *limits = limits.clone().with_states(&bounds).unwrap();
        let mut mpc =
            case.builder().targets(&[-9.0, 0.0], &[0.0]).soft_states(None).build().unwrap();
        let inputs = (0..20).map(|_| {
            let input = mpc.step(&case.state).unwrap().input().to_vec();
            case.apply(&input, &mut Rng::new(0), 0.0);
            input[0]
        });
        inputs.collect::<Vec<_>>()
    };
    // Full braking until the speed is at its bound, which then holds.
    let expected: Vec<_> = (0..20).map(|time| f64::from(time < 5)).collect();
    for bound in [20.0, 1e6, 1e15, 1e50, f64::INFINITY] {
        assert_close(&run(bound), &expected, 1e-7, 0);
    }
}
