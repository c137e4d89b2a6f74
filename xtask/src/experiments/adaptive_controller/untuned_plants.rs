//! Random plants that jump, drift or are constant, against baselines tuned for each.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, Interval, Plot, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{PlantClass, RunStatistic, VariationPattern, quantile};
use problem_io::registry::learners::Adaptive;
use problem_io::registry::nonstationary_lqr::{AdaptiveRestart, FixedGain};

use super::variation_measures::{MEASURE_NAMES, compute_correlation, compute_measures};
use crate::experiments::Options;
use crate::experiments::support::baselines::{
    tune_adaptive_restart, tune_forgetting, tune_restart_with_warm_up,
};
use crate::experiments::support::change_time_oracle::tune_change_time_oracle;
use crate::experiments::support::evaluation::{Entry, Evaluation, RunCounts, evaluate_entries};
use crate::experiments::support::random_cases::Case;

const SIZES: [(usize, usize); 5] = [(3, 3), (4, 2), (2, 1), (6, 3), (2, 2)];

/// The indices of the controllers in a [`Row`].
const FIXED_GAIN: usize = 0;
const RESTART: usize = 1;
const ADAPTIVE_RESTART: usize = 2;
const FORGETTING: usize = 3;
const ORACLE: usize = 4;
const ADAPTIVE: usize = 5;
type Row = [Evaluation; 6];

fn build_entries(Case { setup, problem, .. }: &Case, options: Options) -> Result<[Entry; 6]> {
    let (tuning, scored) = options.select((1, 4), (4, 16), (16, 32));
    let (scalar_runs, lane_runs) =
        (RunCounts { tuning, scored }, RunCounts { tuning: options.select(1, 16, 16), scored });
    let initial = AdaptiveRestart { first_phase: 256, exploration: 2.0, threshold: 16.0 };
    Ok([
        Entry::from_kind(&FixedGain {}, setup, scored)?,
        tune_restart_with_warm_up(setup, lane_runs),
        tune_adaptive_restart(setup, &initial, lane_runs),
        tune_forgetting(setup, setup.scenario.steps() as f64 / 32.0, scalar_runs),
        tune_change_time_oracle(setup, &problem.path, scalar_runs),
        Entry::from_kind(&Adaptive::default(), setup, scored)?,
    ])
}

/// The regret of the best of the controllers `baselines`, over that of `controller`.
fn compute_ratio(row: &Row, baselines: &[usize], controller: usize) -> RunStatistic {
    let ratios = baselines.iter().map(|&index| &row[index].regret() / &row[controller].regret());
    ratios.min_by(|a, b| a.value().total_cmp(&b.value())).expect("there is a baseline")
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps = options.select(1 << 10, 1 << 14, 1 << 15);
    let design =
        |k: usize| (PlantClass::ALL[(k + k / 8) % 4], VariationPattern::ALL[k % 8], SIZES[k % 5]);
    let cases = Case::draw(
        &Vec::from_iter((0..options.select(8, 8, 16)).map(design)),
        steps,
        options.seed,
    )?;
    let entries =
        cases.iter().map(|case| build_entries(case, options)).collect::<Result<Vec<_>>>()?;
    let evaluations = evaluate_entries(runner, "untuned-plants", entries.as_flattened(), options)?;
    let rows: &[Row] = evaluations.as_chunks().0;

    let labels = rows[0].iter().map(|evaluation| evaluation.label.as_str());
    let mut regret_table = Table::new(
        "untuned-regret",
        "Regret on random plants",
        ["plant"].into_iter().chain(labels),
    );
    let mut tuning_table =
        Table::new("untuned-tuning", "Tuned parameters", ["plant", "controller", "parameters"]);
    for (case, row) in cases.iter().zip(rows) {
        regret_table
            .push([case.name.as_str().into()].into_iter().chain(row.iter().map(Cell::from)));
        for Evaluation { label, tuning, .. } in &row[RESTART..=ORACLE] {
            tuning_table.push([&case.name, label, tuning].map(|text| text.as_str().into()));
        }
    }
    let title = "Tuned baselines' regret over the adaptive controller's";
    let mut plot = Plot::new("untuned-ratio", title, Axis::linear("plant"), Axis::log("ratio"));
    let mut ratio_table = Table::new(
        "untuned-ratio",
        title,
        ["baseline", "geometric mean over plants", "least of any plant", "median"],
    );
    let mut claims = Vec::new();
    for (name, baselines, bounds) in [
        ("the better restart algorithm", &[RESTART, ADAPTIVE_RESTART][..], Some([10.0, 3.0])),
        ("forgetting", &[FORGETTING], Some([2.5, 1.0])),
        ("the change-time oracle", &[ORACLE], None),
    ] {
        let compute_ratios =
            |controller| rows.iter().map(move |row| compute_ratio(row, baselines, controller));
        let summarize = |controller| {
            [
                Interval::geometric_mean(compute_ratios(controller).map(|ratio| ratio.value())),
                Interval::min(compute_ratios(controller)),
            ]
        };
        plot.add_dots(
            name,
            (1..).map(f64::from).zip(compute_ratios(ADAPTIVE).map(|ratio| ratio.value())),
        );
        let median = quantile(compute_ratios(ADAPTIVE).map(|ratio| ratio.value()), 0.5);
        let cells = summarize(ADAPTIVE).map(Cell::from).into_iter().chain([median.into()]);
        ratio_table.push([name.into()].into_iter().chain(cells));
        let (control_name, control) = if baselines == [FORGETTING] {
            ("tuned RestartLQR", RESTART)
        } else {
            ("the fixed gain", FIXED_GAIN)
        };
        for (index, bound) in bounds.into_iter().flatten().enumerate() {
            claims.push(Claim::new(
                format!(
                    "regret of {name} over adaptive's, {}",
                    ["geometric mean", "worst plant"][index]
                ),
                Prediction::at_least(bound),
                summarize(ADAPTIVE)[index],
                (&format!("{control_name} in place of adaptive"), summarize(control)[index]),
            ));
        }
    }
    plot.add_guide("equal", [(1.0, 1.0), (rows.len() as f64, 1.0)]);
    let mut tables = vec![ratio_table, regret_table];
    tables.extend(tabulate_hardness(&cases, rows)?);
    tables.push(tuning_table);
    let description = format!(
        "{} random plants of {steps} steps each. Every baseline has a warm-up and is tuned for each plant, on other seeds, by a search that ends at \
         a local minimum. The interval of a geometric mean is over plants; the others are over runs.",
        cases.len()
    );
    Ok(Section { description, tables, plots: vec![plot], claims, ..Section::default() })
}

/// The measures of each changing plant, and how well each predicts the adaptive controller's regret.
fn tabulate_hardness(cases: &[Case], rows: &[Row]) -> Result<[Table; 2]> {
    let names = || MEASURE_NAMES.into_iter().chain(["the change-time oracle's regret"]);
    let columns = ["plant"].into_iter().chain(names()).chain(["adaptive's regret over that"]);
    let mut table = Table::new("untuned-hardness", "Measures of hardness", columns);
    let mut samples = Vec::new();
    for (case, row) in
        cases.iter().zip(rows).filter(|(case, _)| case.problem.path.frames().len() > 1)
    {
        let [jumps, variation, gain_variation] =
            compute_measures(&case.problem, case.setup.scenario.steps())?;
        let ratio = compute_ratio(row, &[ADAPTIVE], ORACLE);
        table.push([
            case.name.as_str().into(),
            jumps.into(),
            variation.into(),
            gain_variation.into(),
            (&row[ORACLE]).into(),
            ratio.into(),
        ]);
        let [oracle, adaptive] = [ORACLE, ADAPTIVE].map(|index| row[index].regret().value());
        samples.push([1.0 + jumps, variation, gain_variation, oracle, adaptive].map(f64::ln));
    }
    let caption =
        "Correlation of each measure with the adaptive controller's regret, on logarithmic scales";
    let mut correlations =
        Table::new("untuned-hardness-correlation", caption, ["measure", "correlation"]);
    for (index, name) in names().enumerate() {
        let columns =
            [index, 4].map(|column| samples.iter().map(|sample| sample[column]).collect());
        correlations.push([name.into(), compute_correlation(columns).into()]);
    }
    Ok([table, correlations])
}
