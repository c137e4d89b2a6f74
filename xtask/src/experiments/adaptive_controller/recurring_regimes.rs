//! A plant that cycles through three models: the regret of each visit to one of them.

use anyhow::Result;
use bench_report::{Cell, Claim, Interval, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Interpolation, PlantClass, PlantPath, RandomProblem, VariationPattern};
use problem_io::registry::learners::{Adaptive, Forgetting};
use rivals::WarmUp;

use crate::experiments::Options;
use crate::experiments::support::evaluation::{
    Entry, Evaluation, compute_partial_regret, evaluate_entries,
};
use crate::experiments::support::random_cases::{Case, Design};

const DESIGNS: [Design; 4] = [
    (PlantClass::Unstable, VariationPattern::Cycle, (2, 1)),
    (PlantClass::Sampled, VariationPattern::Cycle, (4, 2)),
    (PlantClass::Slow, VariationPattern::Cycle, (8, 3)),
    (PlantClass::Stable, VariationPattern::Cycle, (12, 4)),
];
/// A run has one segment in the first model, and then three cycles of three.
const SEGMENT_COUNT: u64 = 10;

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let segment_steps: u64 = options.select(300, 2000, 2000);
    let equalize_segments = |case: Case| {
        let models = case.problem.path.frames()[..3].iter().map(|frame| frame.1.clone()).cycle();
        let frames = (0..SEGMENT_COUNT).map(|k| k * segment_steps).zip(models).collect();
        let problem =
            RandomProblem { path: PlantPath::new(frames, Interpolation::Hold)?, ..case.problem };
        Case::new(case.name, problem, SEGMENT_COUNT * segment_steps)
    };
    let cases = Case::draw(&DESIGNS[..options.select(2, 4, 4)], 1 << 30, options.seed)?;
    let cases = cases.into_iter().map(equalize_segments).collect::<Result<Vec<_>>>()?;
    let forgetting = Forgetting {
        memory: segment_steps as f64 / 4.0,
        sigma: 0.2,
        warm_up: Some(WarmUp::default()),
    };
    let mut entries = Vec::new();
    for case in &cases {
        let run_count = case.allocate_runs(options.select(24, 96, 384));
        entries.push(Entry::from_kind(&Adaptive::default(), &case.setup, run_count)?);
        entries.push(Entry::from_kind(&forgetting, &case.setup, run_count.min(16))?);
    }
    let evaluations = evaluate_entries(runner, "meta-nonstationary-regimes", &entries, options)?;
    let rows: &[[Evaluation; 2]] = evaluations.as_chunks().0;

    // The first model's first segment includes the start, so only the other two models are scored.
    let compute_visit_regret = |evaluation: &Evaluation, cycle: usize| {
        evaluation.mean(|run| compute_partial_regret(run, 30 * cycle + 10, 30 * cycle + 30) / 2.0)
    };
    let compute_ratio =
        |evaluation| &compute_visit_regret(evaluation, 2) / &compute_visit_regret(evaluation, 0);
    let columns = ["plant", "first", "second", "third", "third over first"];
    let mut table = Table::new(
        "meta-nonstationary-regimes",
        "Adaptive's regret in each visit to a regime",
        columns,
    );
    for (case, [adaptive, _]) in cases.iter().zip(rows) {
        let visits = [0, 1, 2].map(|cycle| Cell::from(compute_visit_regret(adaptive, cycle)));
        table.push(
            [case.name.as_str().into()]
                .into_iter()
                .chain(visits)
                .chain([compute_ratio(adaptive).into()]),
        );
    }
    let find_worst_ratio =
        |index: usize| Interval::max(rows.iter().map(|row| compute_ratio(&row[index])));
    Ok(Section {
        description: format!(
            "First, random plants cycle through three models, for {segment_steps} steps in each."
        ),
        tables: vec![table],
        claims: vec![Claim::new(
            "regret of a regime's third visit over its first, worst plant",
            Prediction::at_most(0.5),
            find_worst_ratio(0),
            ("forgetting least squares", find_worst_ratio(1)),
        )],
        ..Section::default()
    })
}
