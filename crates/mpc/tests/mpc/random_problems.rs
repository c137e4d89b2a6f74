//! Random problems in interrupted closed loops, every step against Clarabel.

use std::collections::BTreeMap;
use std::ops::Range;

use lqr_core::{Controller, Rng};
use mpc::{Mpc, Outcome};

use crate::clarabel_oracle::{OracleResult, Program};
use crate::random_case::{Case, sample_bernoulli};

/// The result of comparing a step with Clarabel's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    SameInput,
    /// The inputs differ, and the controller's plan costs no more.
    NoHigherCost,
    BothInfeasible,
    /// Clarabel is inconclusive, and the controller's plan satisfies the constraints.
    OnlyMpcSolved,
    NeitherSolved,
    /// The outcome is `IllConditioned`, and Clarabel's plan grows by a factor above 10⁵.
    Diverges,
}

/// Takes a step, and compares it with Clarabel's. Returns the input too.
pub fn compare(case: &Case, mpc: &mut Mpc) -> (Result<Agreement, String>, Vec<f64>) {
    let program = Program::new(case, mpc.horizon());
    let step = mpc.step(&case.state).unwrap();
    let (input, outcome) = (step.input().to_vec(), step.outcome());
    assert!(case.stage(0).limits.inputs().violation(&input) < 1e-11, "{input:?} is outside");
    let plan = step.prediction().map(|plan| Program::values(&plan));
    let size = |values: &[f64]| values.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
    let distance = |plan: &[f64]| lqr_core::vector::distance(&input, plan) / size(&input);
    let agreement = match (program.solve(), plan) {
        (_, Some(actual))
            if program.violation(&actual).max(distance(&actual)) > 1e-7 * size(&actual) =>
        {
            Err(format!(
                "the plan is {:e} outside, {:e} from the input",
                program.violation(&actual),
                distance(&actual)
            ))
        }
        (OracleResult::Solved(expected), Some(_)) if distance(&expected) < 1e-6 => {
            Ok(Agreement::SameInput)
        }
        (OracleResult::Solved(expected), Some(actual)) => {
            match program.cost(&actual) / program.cost(&expected) - 1.0 {
                excess if excess < 1e-10 => Ok(Agreement::NoHigherCost),
                excess => Err(format!(
                    "the input is off by {:e}, the cost by {excess:e}",
                    distance(&expected)
                )),
            }
        }
        (_, Some(_)) => Ok(Agreement::OnlyMpcSolved),
        (OracleResult::Infeasible, None) if outcome == Outcome::Infeasible => {
            Ok(Agreement::BothInfeasible)
        }
        (OracleResult::Inconclusive, None) => Ok(Agreement::NeitherSolved),
        // Input constraints alone are feasible: the plant diverges, and neither solver is accurate.
        (OracleResult::Infeasible, None) if !case.has_hard_state_limits() => {
            Ok(Agreement::NeitherSolved)
        }
        (OracleResult::Infeasible, None) => Err(format!("{outcome:?}, but it is infeasible")),
        (OracleResult::Solved(expected), None)
            if size(&expected) > 1e5 && outcome == Outcome::IllConditioned =>
        {
            Ok(Agreement::Diverges)
        }
        (OracleResult::Solved(expected), None) => {
            Err(format!("{outcome:?}, but it has a solution of size {:e}", size(&expected)))
        }
    };
    (agreement, input)
}

/// Runs a closed loop in which every step has a solution.
#[track_caller]
pub fn assert_agrees(case: &mut Case, mpc: &mut Mpc, steps: usize) {
    for time in 0..steps {
        let (agreement, input) = compare(case, mpc);
        assert!(
            matches!(agreement, Ok(Agreement::SameInput | Agreement::NoHigherCost)),
            "step {time}: {agreement:?}"
        );
        case.apply(&input, &mut Rng::new(0), 0.0);
    }
}

/// One in 50 has a long horizon.
fn ordinary(seed: u64, rng: &mut Rng) -> Case {
    let horizon = if seed.is_multiple_of(50) {
        60 + rng.uniform_index(140)
    } else {
        1 + rng.uniform_index(20)
    };
    Case::random(rng, if seed % 10 == 1 { 12 } else { 6 }, horizon)
}

fn ill_conditioned(seed: u64, rng: &mut Rng) -> Case {
    Case::ill_conditioned(rng, [8, 30, 30, 150][seed as usize % 4])
}

/// Blocks of 1 to 6 steps, which may leave a remainder.
fn blocked(seed: u64, rng: &mut Rng) -> Case {
    let mut case = ordinary(seed, rng);
    let mut remainder = case.horizon;
    while remainder > 0 && (case.move_blocks.is_empty() || sample_bernoulli(rng, 0.85)) {
        let length = 1 + rng.uniform_index(remainder.min(6));
        case.move_blocks.push(length);
        remainder -= length;
    }
    case
}

/// Four steps of each seed's problem, with changes between.
fn compare_seeds(seeds: Range<u64>, draw: fn(u64, &mut Rng) -> Case) {
    let (mut counts, mut failures) = (BTreeMap::new(), Vec::new());
    for seed in seeds.clone() {
        let rng = &mut Rng::new(seed);
        let mut case = draw(seed, rng);
        let mut mpc = case.build();
        for time in 0..4 {
            let (agreement, input) = compare(&case, &mut mpc);
            match agreement {
                Ok(kind) => *counts.entry(kind).or_insert(0) += 1,
                Err(failure) => failures.push(format!("seed {seed}, step {time}: {failure}")),
            }
            let noise = if sample_bernoulli(rng, 0.2) { 0.0 } else { 0.1 };
            case.apply(&input, rng, noise);
            match rng.uniform_index(6) {
                0 => case.drift(rng),
                1 => case.resample_targets(rng),
                2 => mpc
                    .set_horizon(case.clamp_horizon(1 + rng.uniform_index(case.horizon)))
                    .unwrap(),
                _ => continue,
            }
            case.load_references(&mut mpc);
            if mpc.model() != Some(&case.stages[0].plant) {
                case.load_models(&mut mpc);
            }
        }
    }
    println!("{counts:?}");
    assert!(failures.is_empty(), "{} failures:\n{}", failures.len(), failures.join("\n"));
    let fraction = |kind| {
        f64::from(counts.get(&kind).copied().unwrap_or(0)) / (4 * (seeds.end - seeds.start)) as f64
    };
    assert!(fraction(Agreement::SameInput) > 0.6 && fraction(Agreement::BothInfeasible) > 0.01);
}

#[test]
fn two_thousand_problems_agree_with_clarabel() {
    compare_seeds(0..500, ordinary);
}

/// An input fixed at zero, where the unconstrained solution is also zero.
#[test]
fn a_row_with_zero_scale_converges() {
    let mut case = ordinary(15143, &mut Rng::new(15143));
    let mut mpc = case.build();
    assert_agrees(&mut case, &mut mpc, 4);
}

#[test]
fn unstable_plants_and_far_apart_weights_agree_with_clarabel() {
    compare_seeds(0..150, ill_conditioned);
}

#[test]
fn move_blocking_agrees_with_clarabel() {
    compare_seeds(0..300, blocked);
}

#[test]
#[ignore = "takes a few minutes"]
fn a_hundred_thousand_problems_agree_with_clarabel() {
    compare_seeds(0..25_000, ordinary);
}
