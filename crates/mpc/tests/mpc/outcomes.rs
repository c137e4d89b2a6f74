//! The outcome of a step, and the input of a step without a solution.

use lqr_core::{Cost, Limits, Matrix, Planner, Plant, Polytope, Rng};
use mpc::{Limit, Mpc, Outcome, SmoothCost};

use crate::clarabel_oracle::Program;
use crate::random_case::Case;

#[test]
fn an_infeasible_step_applies_the_rest_of_the_last_plan() {
    let case = Case { state: vec![0.5, 0.0], ..Case::cart(12) };
    let mut mpc = case.build();
    let plan = mpc.step(&case.state).unwrap().prediction().unwrap();
    let planned: Vec<_> = (0..12).map(|stage| plan.input(stage)[0]).collect();
    for time in 1..20 {
        let step = mpc.step(&[0.0, 9.0]).unwrap();
        assert_eq!(step.outcome(), Outcome::Infeasible);
        assert!((step.input()[0] - planned.get(time).unwrap_or(&-1.0)).abs() < 1e-9);
        assert!(step.prediction().is_none());
    }
    assert_eq!(mpc.step(&case.state).unwrap().outcome(), Outcome::Optimal);
}

#[test]
fn the_iteration_limit_and_the_hard_input_constraints_hold() {
    let (mut interrupted, mut solved) = (0, 0);
    for seed in 0..150 {
        let rng = &mut Rng::new(seed);
        let mut case = Case::random(rng, 6, if seed % 10 == 0 { 200 } else { 15 });
        let mut mpc = case.builder().budget(1).build().unwrap();
        mpc.set_previous_input(&case.input_history[0]).unwrap();
        for _ in 0..10 {
            let step = mpc.step(&case.state).unwrap();
            let input = step.input();
            assert!(step.iterations() <= 1);
            assert!(case.stages[0].limits.inputs().violation(input) < 1e-11);
            for (i, range) in case.move_limits.iter().flatten().enumerate() {
                let change = input[i] - case.input_history[0][i];
                assert!(range.start() - 1e-11 <= change && change <= range.end() + 1e-11);
            }
            interrupted += usize::from(step.outcome() == Outcome::OutOfBudget);
            solved += usize::from(step.outcome().is_solved());
            case.apply(input, rng, 0.02);
        }
    }
    assert!(interrupted > 100 && solved > 500, "{interrupted} interrupted, {solved} solved");
}

/// The unconstrained input would take the cart to three times its speed bound.
#[test]
fn a_small_iteration_limit_reaches_the_optimal_plan_within_a_few_steps() {
    for (horizon, max_iterations) in
        [40, 100, 300].into_iter().flat_map(|n| [1, 2, 5].map(|i| (n, i)))
    {
        for is_soft in [false, true] {
            let mut case = Case::cart(horizon);
            let builder = if is_soft { case.builder().soft_states(None) } else { case.builder() };
            let mut limited = builder.clone().budget(max_iterations).build().unwrap();
            let (mut unlimited, mut unsolved) = (builder.build().unwrap(), Vec::new());
            for time in 0..150 {
                let step = limited.step(&case.state).unwrap();
                if step.outcome() == Outcome::Optimal {
                    assert!(
                        (step.input()[0] - unlimited.step(&case.state).unwrap().input()[0]).abs()
                            < 1e-7
                    );
                } else {
                    unsolved.push(time);
                }
                case.apply(step.input(), &mut Rng::new(0), 0.0);
                assert!(
                    case.state[1] >= -1.5 - 1e-7,
                    "horizon {horizon}, limit {max_iterations}: {unsolved:?}"
                );
            }
            assert!(
                unsolved.len() <= 50 / max_iterations,
                "horizon {horizon}, limit {max_iterations}: {unsolved:?}"
            );
        }
    }
}

#[test]
fn a_state_of_the_wrong_length_gets_an_error_or_the_fallback_input() {
    let (mut mpc, mut input) = (Case::cart(20).build(), [f64::NAN]);
    assert!(mpc.step(&[1.0]).is_err());
    mpc.plan(&[1.0; 3], &mut input);
    assert_eq!(input, [0.0]);
}

#[test]
fn a_state_that_is_not_finite_or_huge_gets_an_input_within_the_limits() {
    let (mut mpc, mut input) = (Case::cart(20).build(), [0.0]);
    for position in [f64::NAN, 3.0, f64::INFINITY, 1e99, -1e300, 1e-300] {
        mpc.plan(&[position, 0.0], &mut input);
        assert!(input[0].abs() <= 1.0);
    }
}

#[test]
fn a_solution_without_correct_digits_is_ill_conditioned() {
    let mut mpc = Case::cart(20).builder().soft_states(None).build().unwrap();
    let step = mpc.step(&[1e30, 0.0]).unwrap();
    assert_eq!((step.outcome(), step.input()), (Outcome::IllConditioned, &[-1.0][..]));
}

#[test]
fn a_soft_constraint_is_exact_and_reports_its_violation() {
    let hard = Case::cart(40);
    let mut soft = hard.builder().soft_states(None).build().unwrap();
    let state = [5.0, -1.45];
    let step = soft.step(&state).unwrap();
    assert_eq!(step.outcome(), Outcome::Optimal);
    assert!((step.input()[0] - hard.build().step(&state).unwrap().input()[0]).abs() < 1e-10);
    // Full braking leaves a speed of 1.9 at the next step.
    let Outcome::Softened { violation } = soft.step(&[0.0, 2.0]).unwrap().outcome() else {
        panic!("the limit cannot be met");
    };
    assert!((violation - 0.4).abs() < 1e-10);
}

#[test]
fn the_default_penalty_enforces_a_bound_in_large_units() {
    let limits = Limits::free(1, 1).with_states(&[f64::NEG_INFINITY..=3e5]).unwrap();
    let builder = Mpc::builder(&Plant::new([[0.9]], [[1e4]]).unwrap(), &Cost::identity(1, 1));
    let builder = builder.limits(&limits).targets(&[5e5], &[0.0]).soft_states(None);
    let mut mpc = builder.build().unwrap();
    let step = mpc.step(&[3e5]).unwrap();
    assert!(step.outcome() == Outcome::Optimal && (step.input()[0] - 3.0).abs() < 1e-9);
}

#[test]
fn multipliers_are_the_sensitivities_of_the_cost() {
    for horizon in [30, 400] {
        let case = Case { state: vec![12.0, -0.03], ..Case::cart(horizon) };
        let (program, mut mpc) = (Program::new(&case, horizon), case.build());
        let plan = mpc.step(&case.state).unwrap().prediction().unwrap();
        let cost = program.cost(&Program::values(&plan));
        let multipliers =
            [plan.multiplier(2, Limit::Input(0)), plan.multiplier(20, Limit::State(1))];
        for (which, multiplier) in multipliers.into_iter().enumerate() {
            let (mut mpc, increment) = (case.build(), 1e-6);
            match which {
                0 => mpc
                    .set_stage_input_limits(2, &Polytope::boxed(&[increment - 1.0..=1.0]).unwrap()),
                _ => {
                    let set = Polytope::boxed(&[-20.0..=20.0, increment - 1.5..=1.5]).unwrap();
                    mpc.set_stage_state_limits(20, &set)
                }
            }
            .unwrap();
            let plan = mpc.step(&case.state).unwrap().prediction().unwrap();
            let cost_decrease = (cost - program.cost(&Program::values(&plan))) / increment;
            assert!(
                multiplier < -1.0 && (cost_decrease / multiplier - 1.0).abs() < 1e-4,
                "{cost_decrease} {multiplier}"
            );
        }
    }
}

/// `cosh x`.
struct CoshCost;

impl SmoothCost for CoshCost {
    fn value(&self, _: usize, state: &[f64], _: &[f64]) -> f64 {
        state[0].cosh()
    }

    fn derivatives(
        &self,
        _: usize,
        x: &[f64],
        _: &[f64],
        gradient: &mut [f64],
        hessian: &mut Matrix,
    ) {
        (gradient[0], hessian[(0, 0)]) = (x[0].sinh(), x[0].cosh());
    }
}

#[test]
fn an_interrupted_newton_solve_resumes_at_the_next_step() {
    let plant = Plant::new([[1.0]], [[0.02]]).unwrap();
    let builder =
        Mpc::builder(&plant, &Cost::identity(1, 1)).horizon(80).shrinking().smooth_cost(CoshCost);
    let (mut limited, mut unlimited) =
        (builder.clone().budget(3).build().unwrap(), builder.build().unwrap());
    let mut state = [6.0];
    for time in 0..8 {
        let (step, expected) = (limited.step(&state).unwrap(), unlimited.step(&state).unwrap());
        if time == 0 {
            assert_eq!(step.outcome(), Outcome::OutOfBudget);
        } else if time == 7 {
            assert_eq!(step.outcome(), Outcome::Optimal);
            assert!((step.input()[0] / expected.input()[0] - 1.0).abs() < 1e-8);
        }
        plant.step(&state.clone(), expected.input(), &mut state);
    }
    // From the same state, a solve that starts anew does not converge within the limit.
    limited.reset();
    assert_eq!(limited.step(&state).unwrap().outcome(), Outcome::OutOfBudget);
}
