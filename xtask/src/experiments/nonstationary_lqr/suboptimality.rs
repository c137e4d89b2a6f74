//! The excess cost of a wrong model's gain is quadratic in the model's error.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, Plot, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{RunStatistic, random_plant};
use lqr_core::{Cost, Matrix, Plant, Rng, average_cost, derive_seed, solve_dare};

use super::instances::build_unstable_plant;
use crate::experiments::Options;
use crate::experiments::support::sweep::add_points;

const ERRORS: [f64; 6] = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2];

/// `|J(Θ, K(Θ̂)) − J(Θ, K(Θ))|` for each error and each random direction of `Θ̂ − Θ`, where `K` is
/// the LQR gain for `R = input_weight · I`. The true weight is 1.
fn compute_cost_changes(
    plant: &Plant,
    input_weight: f64,
    direction_count: usize,
    seed: u64,
) -> Result<Vec<Vec<f64>>> {
    let (n, m, mut rng) = (plant.states(), plant.inputs(), Rng::new(seed));
    let (cost, noise) = (Cost::identity(n, m), Matrix::identity(n));
    let design_cost = Cost::new(Matrix::identity(n), &Matrix::identity(m) * input_weight)?;
    let compute_cost = |model: &Plant| {
        anyhow::Ok(average_cost(plant, &cost, solve_dare(model, &design_cost)?.gain(), &noise)?)
    };
    let (nominal_cost, mut changes) = (compute_cost(plant)?, vec![Vec::new(); ERRORS.len()]);
    for _ in 0..direction_count {
        let direction = Plant::new(rng.normal_matrix(n, n), rng.normal_matrix(n, m))?;
        for (error, samples) in ERRORS.iter().zip(&mut changes) {
            let mut model = plant.clone();
            model.add_scaled(error / direction.theta().norm(), &direction);
            samples.push((compute_cost(&model)? - nominal_cost).abs());
        }
    }
    Ok(changes)
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let direction_count = options.select(16, 200, 2000);
    let plants = [
        ("scalar", Plant::new([[0.9]], [[1.0]])?),
        ("3 states, 2 inputs", build_unstable_plant()?),
        (
            "12 states, 4 inputs",
            random_plant(12, 4, 1.05, &mut Rng::new(derive_seed(options.seed, 0)))?,
        ),
    ];
    let results = runner.measure("suboptimality", &plants, |(_, plant)| {
        let compute =
            |input_weight| compute_cost_changes(plant, input_weight, direction_count, options.seed);
        anyhow::Ok([compute(1.0)?, compute(4.0)?])
    })?;
    let title = "Excess cost per step under the wrong model's gain";
    let headings = ERRORS.map(|error| format!("error {error}"));
    let mut table =
        Table::new("suboptimality", title, ["plant".into()].into_iter().chain(headings));
    let mut plot = Plot::new(
        "suboptimality",
        title,
        Axis::log("model error (Frobenius norm)"),
        Axis::log("J − J*"),
    );
    let mut claims = Vec::new();
    for ((name, _), samples) in plants.iter().zip(results) {
        let [optimal, control] = samples.map(|samples| {
            Vec::from_iter(ERRORS.into_iter().zip(samples.into_iter().map(RunStatistic::mean)))
        });
        table.push(
            [(*name).into()]
                .into_iter()
                .chain(optimal.iter().map(|point| Cell::from(point.1.estimate()))),
        );
        add_points(&mut plot, name, &optimal);
        claims.push(Claim::new(
            format!("exponent in the model error, {name}"),
            Prediction::near(2.0, 0.05),
            RunStatistic::fit_exponent(optimal),
            ("gains designed for 4R", RunStatistic::fit_exponent(control)),
        ));
    }
    plot.add_guide("error²", ERRORS.map(|error| (error, 0.1 * error * error)));
    let description = format!(
        "Exact average costs from the Lyapunov equation, over {direction_count} random directions of the error. Weights and \
         noise are the identity. The first-order term vanishes only because the gain is optimal."
    );
    Ok(Section {
        description,
        tables: vec![table],
        plots: vec![plot],
        claims,
        ..Section::default()
    })
}
