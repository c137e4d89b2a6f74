//! Heavy tails, outliers, a change of the noise level, and no baseline gain.

use anyhow::Result;
use bench_report::{Cell, Claim, Interval, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Noise, PlantClass, VariationPattern};
use lqr_core::Matrix;
use problem_io::registry::learners::{Adaptive, Forgetting};
use problem_io::registry::nonstationary_lqr::FixedGain;
use problem_io::registry::{ControllerConfig, SimulationSetup};

use rivals::WarmUp;

use crate::experiments::Options;
use crate::experiments::support::evaluation::{Entry, evaluate_entries};
use crate::experiments::support::random_cases::{Case, Design};

/// All are stable, so that the baseline gain can be withheld.
const DESIGNS: [Design; 5] = [
    (PlantClass::Stable, VariationPattern::Constant, (3, 3)),
    (PlantClass::Slow, VariationPattern::Drift, (2, 1)),
    (PlantClass::Stable, VariationPattern::Jumps, (4, 2)),
    (PlantClass::Slow, VariationPattern::Constant, (8, 3)),
    (PlantClass::Stable, VariationPattern::ActuatorFaults, (12, 4)),
];
const CONDITIONS: [&str; 6] =
    ["Gaussian", "Student-t(3)", "outliers", "noise × 10", "noise ÷ 10", "no gain"];
const OUTLIER_PROBABILITY: f64 = 0.002;
const OUTLIER_FACTOR: f64 = 20.0;

/// One setup for each of [`CONDITIONS`].
fn build_setups(Case { setup, .. }: &Case) -> Result<Vec<SimulationSetup>> {
    let (gaussian, midpoint) = (
        Noise::gaussian(Matrix::identity(setup.config.cost.states()))?,
        setup.scenario.steps() / 2,
    );
    let conditions = [
        (gaussian.clone(), setup.config.clone()),
        (gaussian.clone().with_student_t(3.0)?, setup.config.clone()),
        (
            gaussian.clone().with_outliers(OUTLIER_PROBABILITY, OUTLIER_FACTOR)?,
            setup.config.clone(),
        ),
        (gaussian.clone().with_level(midpoint, 10.0)?, setup.config.clone()),
        (gaussian.clone().with_level(midpoint, 0.1)?, setup.config.clone()),
        (gaussian, ControllerConfig::new(setup.config.cost.clone())),
    ];
    let build = |(noise, config)| {
        Ok(SimulationSetup { scenario: setup.scenario.clone().with_noise(noise)?, config })
    };
    conditions.into_iter().map(build).collect()
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps = options.select(1 << 12, 1 << 13, 1 << 13);
    let cases = Case::draw(&DESIGNS[..options.select(1, 5, 5)], steps, options.seed)?;
    let (mut entries, mut optimal_costs) = (Vec::new(), Vec::new());
    let forgetting = Forgetting { warm_up: Some(WarmUp::default()), ..Forgetting::default() };
    for case in &cases {
        entries.push(Entry::from_kind(&forgetting, &case.setup, 16)?);
        optimal_costs.push(case.setup.scenario.benchmarks(&case.problem.path)?.optimal_cost);
        for setup in build_setups(case)? {
            entries.push(Entry::from_kind(
                &Adaptive::default(),
                &setup,
                case.allocate_runs(options.select(36, 48, 288)),
            )?);
            entries.push(Entry::from_kind(&FixedGain {}, &setup, 16)?);
            optimal_costs.extend([setup.scenario.benchmarks(&case.problem.path)?.optimal_cost; 2]);
        }
    }
    let evaluations = evaluate_entries(runner, "disturbances-noise", &entries, options)?;
    let relative_regrets: Vec<_> = evaluations
        .iter()
        .zip(optimal_costs)
        .map(|(evaluation, cost)| &evaluation.regret() * (1.0 / cost))
        .collect();
    // For each plant: forgetting's Gaussian case, and adaptive's and the fixed gain's conditions.
    let rows = || {
        let rows = relative_regrets.chunks(1 + 2 * CONDITIONS.len());
        rows.map(|row| (&row[0], row[1..].as_chunks::<2>().0))
    };

    let caption = "Adaptive's regret as a fraction of the optimal cost";
    let mut table =
        Table::new("disturbances-noise", caption, ["plant"].into_iter().chain(CONDITIONS));
    for (case, (_, row)) in cases.iter().zip(rows()) {
        table.push(
            [case.name.as_str().into()]
                .into_iter()
                .chain(row.iter().map(|[adaptive, _]| Cell::from(adaptive.clone()))),
        );
    }
    let claims = (1..CONDITIONS.len()).map(|condition| {
        let find_worst_ratio = |index: usize| {
            Interval::max(rows().map(|(forgetting, row)| {
                let own = &row[0][index];
                &row[condition][index]
                    / if own.value() < forgetting.value() { own } else { forgetting }
            }))
        };
        Claim::new(
            format!(
                "relative regret with {} over the Gaussian case's, worst plant",
                CONDITIONS[condition]
            ),
            Prediction::at_most(2.0),
            find_worst_ratio(0),
            ("the fixed gain", find_worst_ratio(1)),
        )
    });
    let description = format!(
        "Then, for {steps} steps, the noise has heavy tails, or is multiplied by {OUTLIER_FACTOR} with probability {OUTLIER_PROBABILITY}, or changes its \
         level halfway; or the controller is given no gain. The Gaussian case's regret is the controller's own or, if that is less, \
         untuned forgetting's, so that a controller cannot pass by being equally bad in all conditions."
    );
    Ok(Section { description, tables: vec![table], claims: claims.collect(), ..Section::default() })
}
