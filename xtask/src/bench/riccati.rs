//! Times the Riccati and Lyapunov solvers.

use std::time::Duration;

use anyhow::Result;
use bench_suite::random_plant;
use lqr_core::{Cost, Planner, Riccati, Rng, policy_value, solve_dare};
use problem_io::Document;
use problem_io::lqr::LqrProblem;

use super::{Bench, Timings, measure_min_seconds};

/// The models of one sequence of warm solves. The jump back to the first counts in the mean.
const MODEL_COUNT: usize = 50;

pub fn time_file(document: &Document) -> Result<Timings> {
    let LqrProblem { plant, cost, .. } = LqrProblem::read(document)?;
    Ok(vec![(
        "mean_us",
        1e6 * measure_min_seconds(Duration::from_millis(40), || Ok(solve_dare(&plant, &cost)?))?,
    )])
}

pub fn time_features(bench: &mut Bench) -> Result<()> {
    let mut rng = Rng::new(1);
    for (n, m) in [(2, 1), (4, 2), (12, 4), (32, 8), (100, 25)] {
        let (plant, cost, size) =
            (random_plant(n, m, 1.05, &mut rng)?, Cost::identity(n, m), format!("{n}×{m}"));
        bench.time("Riccati solve, checked", &size, 1, || Ok(solve_dare(&plant, &cost)?))?;
        for (feature, is_drift) in
            [("warm, drift of 1e-3 a step", true), ("warm, random changes of 1e-4", false)]
        {
            let (mut models, drift) = (vec![plant.clone()], random_plant(n, m, 1.0, &mut rng)?);
            for step in 1..MODEL_COUNT {
                let mut model = models[step - 1].clone();
                if is_drift {
                    model.add_scaled(1e-3, &drift);
                } else {
                    model.add_scaled(1e-4, &random_plant(n, m, 1.0, &mut rng)?);
                }
                models.push(model);
            }
            let mut riccati = Riccati::new(&cost);
            bench.time(&format!("Riccati solve, {feature}"), &size, MODEL_COUNT as u64, || {
                Ok(models.iter().try_for_each(|model| riccati.set_model(model))?)
            })?;
        }
        let gain = solve_dare(&plant, &cost)?.gain().clone();
        bench.time("cost of a gain (Lyapunov)", &size, 1, || {
            Ok(policy_value(&plant, &cost, &gain)?)
        })?;
    }
    Ok(())
}
