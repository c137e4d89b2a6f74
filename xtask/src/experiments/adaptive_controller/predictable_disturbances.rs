//! Constant and sinusoidal disturbances, against the LQR of the true model.

use anyhow::Result;
use bench_report::{Claim, Interval, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Contender, Noise, Sinusoid};
use lqr_core::{GainSchedule, Matrix, solve_dare};
use problem_io::registry::SimulationSetup;
use problem_io::registry::learners::Adaptive;
use problem_io::registry::nonstationary_lqr::FixedGain;

use crate::experiments::Options;
use crate::experiments::support::evaluation::{Entry, Evaluation, evaluate_entries};
use crate::experiments::support::random_cases::{CONSTANT_DESIGNS, Case};

/// The period of each disturbance; the first is a constant.
const PERIODS: [Option<f64>; 3] = [None, Some(23.0), Some(200.0)];
const AMPLITUDE: f64 = 2.0;

/// The true model's LQR, the adaptive controller and the baseline gain.
fn build_entries(case: &Case, period: Option<f64>, options: Options) -> Result<[Entry; 3]> {
    let (plant, config) = (case.problem.path.first(), case.setup.config.clone());
    let amplitude: Vec<_> = (0..plant.states()).map(|i| AMPLITUDE * (i as f64).cos()).collect();
    let noise = Noise::gaussian(Matrix::identity(plant.states()))?;
    let noise = match period {
        Some(period) => noise.with_sinusoid(Sinusoid { amplitude, period, phase: 0.0 })?,
        None => noise.with_constant(&amplitude)?,
    };
    let lqr =
        Contender::fixed_gain(GainSchedule::constant(solve_dare(plant, &config.cost)?.gain())?);
    let setup =
        SimulationSetup { scenario: case.setup.scenario.clone().with_noise(noise)?, config };
    let run_count = case.allocate_runs(options.select(16, 16, 72));
    Ok([
        Entry::new("LQR", &setup.scenario, lqr, run_count),
        Entry::from_kind(&Adaptive::default(), &setup, run_count)?,
        Entry::from_kind(&FixedGain {}, &setup, run_count)?,
    ])
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps = options.select(1 << 9, 1 << 15, 1 << 15);
    let cases = Case::draw(&CONSTANT_DESIGNS[..options.select(1, 4, 4)], steps, options.seed)?;
    let settings = || cases.iter().flat_map(|case| PERIODS.map(|period| (case, period)));
    let entries = settings()
        .map(|(case, period)| build_entries(case, period, options))
        .collect::<Result<Vec<_>>>()?;
    let evaluations =
        evaluate_entries(runner, "disturbances-predictable", entries.as_flattened(), options)?;
    let rows: &[[Evaluation; 3]] = evaluations.as_chunks().0;

    let compute_cost_ratio =
        |row: &[Evaluation; 3], index: usize| &row[index].cost() / &row[0].cost();
    let mut table = Table::new(
        "disturbances-predictable",
        "Regret, against the optimum that knows the disturbance in advance",
        ["plant", "disturbance", "true model's LQR", "adaptive", "adaptive's cost over the LQR's"],
    );
    for ((case, period), row) in settings().zip(rows) {
        let name = period.map_or("constant".into(), |steps| format!("period {steps}"));
        table.push([
            case.name.as_str().into(),
            name.into(),
            (&row[0]).into(),
            (&row[1]).into(),
            compute_cost_ratio(row, 1).into(),
        ]);
    }
    let claims = [("constant", false), ("sinusoid", true)].map(|(name, is_periodic)| {
        let find_worst_ratio = |index| {
            let rows =
                settings().zip(rows).filter(|((_, period), _)| period.is_some() == is_periodic);
            Interval::max(rows.map(|(_, row)| compute_cost_ratio(row, index)))
        };
        Claim::new(
            format!("cost over the true model's LQR's under a {name}, worst plant"),
            Prediction::at_most(1.0),
            find_worst_ratio(1),
            ("the fixed gain", find_worst_ratio(2)),
        )
    });
    let description = format!(
        "Random plants with unit noise. First, for {steps} steps, state i also has a disturbance of amplitude {AMPLITUDE} cos i, constant or \
         sinusoidal; regret is then a difference of costs."
    );
    Ok(Section { description, tables: vec![table], claims: claims.into(), ..Section::default() })
}
