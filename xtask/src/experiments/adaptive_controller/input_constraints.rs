//! Active input constraints, against forgetting least squares under the same MPC.

use anyhow::{Context, Result};
use bench_report::{Claim, Interval, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{PlantClass, RandomProblem, VariationPattern, quantile};
use lqr_core::{Limits, Polytope, Riccati, Rng};
use problem_io::registry::learners::Adaptive;
use problem_io::registry::nonstationary_lqr::AdaptiveRestart;
use problem_io::registry::{ControllerConfig, SimulationSetup};

use crate::experiments::Options;
use crate::experiments::support::baselines::tune_forgetting;
use crate::experiments::support::evaluation::{Entry, Evaluation, RunCounts, evaluate_entries};
use crate::experiments::support::random_cases::{Case, Design};

const DESIGNS: [Design; 3] = [
    (PlantClass::Slow, VariationPattern::ActuatorFaults, (2, 1)),
    (PlantClass::Slow, VariationPattern::Jumps, (4, 2)),
    (PlantClass::Stable, VariationPattern::Jumps, (12, 4)),
];
/// The fraction of the steps at which the true model's LQR would violate the constraints.
const ACTIVE_FRACTION: f64 = 0.2;
const HORIZON: usize = 20;

/// One bound for all inputs, from a run under each model's own LQR.
fn compute_input_bound(
    RandomProblem { path, cost, .. }: &RandomProblem,
    steps: u64,
    seed: u64,
) -> Result<f64> {
    let (mut plant, mut riccati, mut rng) =
        (path.first().clone(), Riccati::new(cost), Rng::new(seed));
    let (mut state, mut input) = (vec![0.0; plant.states()], vec![0.0; plant.inputs()]);
    let (mut next, mut peaks) = (state.clone(), Vec::new());
    while (peaks.len() as u64) < steps {
        let interval = path.write_model_at(peaks.len() as u64, &mut plant);
        let gain = riccati.update(&plant).context("a model has no LQR")?.gain() * -1.0;
        for _ in interval.start..interval.end.min(steps) {
            gain.mul_vec(&state, &mut input);
            peaks.push(input.iter().map(|u| u.abs()).fold(0.0, f64::max));
            plant.step(&state, &input, &mut next);
            state.iter_mut().zip(&next).for_each(|(x, next)| *x = next + rng.normal());
        }
    }
    Ok(quantile(peaks, 1.0 - ACTIVE_FRACTION))
}

/// Tuned forgetting, the adaptive controller and adaptive restart.
fn build_entries(case: &Case, options: Options) -> Result<[Entry; 3]> {
    let (steps, cost) = (case.setup.scenario.steps(), &case.problem.cost);
    let bound = compute_input_bound(&case.problem, steps, options.seed)?;
    let inputs = Polytope::boxed(&vec![-bound..=bound; cost.inputs()])?;
    let limits = Limits::free(cost.states(), cost.inputs()).with_inputs(inputs)?;
    let setup = SimulationSetup {
        scenario: case.setup.scenario.clone().with_limits(limits.clone(), HORIZON)?,
        config: ControllerConfig { limits, ..case.setup.config.clone() },
    };
    let [tuning, scored] =
        options.select([4, 32], [8, 48], [12, 192]).map(|budget| case.allocate_runs(budget));
    Ok([
        tune_forgetting(&setup, steps as f64 / 8.0, RunCounts { tuning, scored }),
        Entry::from_kind(&Adaptive::default(), &setup, scored)?,
        Entry::from_kind(&AdaptiveRestart::default(), &setup, scored)?,
    ])
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps = options.select(1 << 10, 1 << 13, 1 << 13);
    let cases = Case::draw(&DESIGNS[..options.select(1, 2, 3)], steps, options.seed)?;
    let entries =
        cases.iter().map(|case| build_entries(case, options)).collect::<Result<Vec<_>>>()?;
    let evaluations =
        evaluate_entries(runner, "disturbances-limits", entries.as_flattened(), options)?;
    let rows: &[[Evaluation; 3]] = evaluations.as_chunks().0;
    let columns = ["plant", "forgetting, tuned", "its parameters", "adaptive"];
    let mut table =
        Table::new("disturbances-limits", "Excess cost over the true model's MPC", columns);
    for (case, [tuned, adaptive, _]) in cases.iter().zip(rows) {
        table.push([
            case.name.as_str().into(),
            tuned.into(),
            tuned.tuning.as_str().into(),
            adaptive.into(),
        ]);
    }
    let find_worst_ratio = |index: usize| {
        Interval::max(rows.iter().map(|row| &row[index].regret() / &row[0].regret()))
    };
    Ok(Section {
        description: format!(
            "Last, for {steps} steps, the inputs have constraints that the true model's LQR would violate on a fifth of the steps."
        ),
        tables: vec![table],
        claims: vec![Claim::new(
            "excess cost under input constraints over tuned forgetting's, worst plant",
            Prediction::at_most(1.0),
            find_worst_ratio(1),
            ("adaptive restart", find_worst_ratio(2)),
        )],
        ..Section::default()
    })
}
