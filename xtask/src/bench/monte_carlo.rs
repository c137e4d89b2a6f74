//! Times simulated steps: plant, noise, controller and regret together.

use std::time::Duration;

use anyhow::Result;
use bench_suite::{Contender, Interpolation, Scenario, simulate_batch};
use problem_io::Document;
use problem_io::registry::instances::Random;
use problem_io::registry::{self, CONTROLLERS, InstanceKind};
use problem_io::run::Plan;
use serde_json::json;

use super::{Bench, Timings, measure_min_seconds};

fn simulate_on_one_thread(
    scenario: &Scenario,
    contender: &Contender,
    runs: usize,
    seed: u64,
) -> Result<()> {
    for batch in contender.split_into_batches(runs)? {
        std::hint::black_box(simulate_batch(scenario, contender, batch, seed)?);
    }
    Ok(())
}

/// The mean over all the file's controllers, and over the values of its sweeps.
pub fn time_file(document: &Document) -> Result<Timings> {
    let plan = Plan::read(document)?;
    let list_candidates = || {
        plan.trials
            .iter()
            .flat_map(|trial| trial.candidates.iter().map(move |contender| (trial, contender)))
    };
    let steps: f64 = list_candidates()
        .map(|(trial, _)| {
            trial.scenario.steps() as f64
                * (trial.run_count * trial.scenario.episodes().unwrap_or(1)) as f64
        })
        .sum();
    let work = || {
        list_candidates().try_for_each(|(trial, contender)| {
            simulate_on_one_thread(&trial.scenario, contender, trial.run_count, trial.seed)
        })
    };
    Ok(vec![("ns_per_step", 1e9 * measure_min_seconds(Duration::from_millis(40), work)? / steps)])
}

/// Every kind of controller, with its defaults.
pub fn time_features(bench: &mut Bench) -> Result<()> {
    for (states, inputs) in [(1, 1), (4, 2), (12, 4)] {
        let size = format!("{states}×{inputs}");
        let time_invariant = Random { states, inputs, ..Random::default() };
        for entry in CONTROLLERS {
            let contender = registry::build_contender(
                &json!(entry.name),
                &time_invariant.build_environment(1)?.build_setup(1)?.config,
            );
            // A kind that needs more than the cost and a gain has lines of its own.
            let Ok(contender) = contender else { continue };
            let (steps, runs) = if contender.is_vectorized() { (20_000, 16) } else { (2000, 1) };
            let scenario = time_invariant.build_environment(steps)?.build_setup(steps)?.scenario;
            bench.time(&format!("simulated step, {}", entry.name), &size, steps * runs, || {
                simulate_on_one_thread(&scenario, &contender, runs as usize, 1)
            })?;
        }
        for (variation, between) in
            [("jumping", Interpolation::Hold), ("drifting", Interpolation::Linear)]
        {
            let setup = Random { changes: 8, between, ..time_invariant }
                .build_environment(4000)?
                .build_setup(4000)?;
            let contender = registry::build_contender(&json!("restart"), &setup.config)?;
            bench.time(
                &format!("simulated step, restart, {variation} plant"),
                &size,
                16 * 4000,
                || simulate_on_one_thread(&setup.scenario, &contender, 16, 1),
            )?;
        }
    }
    Ok(())
}
