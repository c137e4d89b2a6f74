//! Scores a controller on a scenario, after tuning its parameters on other seeds.

use std::ops::RangeInclusive;

use anyhow::Result;
use bench_report::{Cell, format_number};
use bench_suite::runner::JobRunner;
use bench_suite::{
    Contender, Episode, Outcome, RunStatistic, Scenario, SearchParameter, SearchSteps,
    derive_tuning_seed, search_parameters, simulate,
};
use lqr_core::derive_seed;
use problem_io::registry::{ControllerConfig, ControllerKind, SimulationSetup};
use serde::{Deserialize, Serialize};

use crate::experiments::Options;

/// A number that is computed from one run.
pub type Metric = fn(&Outcome) -> f64;
/// A tuned parameter's name, initial value and meaningful range.
pub type Parameter = (&'static str, f64, RangeInclusive<f64>);
type BuildContender = dyn Fn(&[f64]) -> Result<Contender> + Sync;

#[derive(Clone, Copy)]
pub struct RunCounts {
    /// The runs on which each point of the search is evaluated.
    pub tuning: usize,
    pub scored: usize,
}

/// A controller to be evaluated on a scenario.
pub struct Entry {
    pub label: &'static str,
    scenario: Scenario,
    tuning_scenario: Scenario,
    run_counts: RunCounts,
    parameters: Vec<Parameter>,
    build: Box<BuildContender>,
    objective: Metric,
    replicate_count: usize,
}

impl Entry {
    /// A controller that is not tuned.
    pub fn new(
        label: &'static str,
        scenario: &Scenario,
        contender: Contender,
        run_count: usize,
    ) -> Self {
        Self {
            label,
            scenario: scenario.clone(),
            tuning_scenario: scenario.clone(),
            run_counts: RunCounts { tuning: 0, scored: run_count },
            parameters: Vec::new(),
            build: Box::new(move |_| Ok(contender.clone())),
            objective: |run| run.regret,
            replicate_count: 1,
        }
    }

    /// A controller that is not tuned, labelled with the name of its kind.
    pub fn from_kind<K: ControllerKind>(
        kind: &K,
        setup: &SimulationSetup,
        run_count: usize,
    ) -> Result<Self> {
        Ok(Self::new(K::NAME, &setup.scenario, kind.build_contender(&setup.config)?, run_count))
    }

    /// The controller `build(values, config)`, with the values that minimize its mean regret.
    pub fn tuned<const N: usize>(
        label: &'static str,
        setup: &SimulationSetup,
        run_counts: RunCounts,
        parameters: [Parameter; N],
        build: impl Fn([f64; N], &ControllerConfig) -> Result<Contender> + Sync + 'static,
    ) -> Self {
        let config = setup.config.clone();
        Self {
            label,
            scenario: setup.scenario.clone(),
            tuning_scenario: setup.scenario.clone(),
            run_counts,
            parameters: parameters.into(),
            build: Box::new(move |values| build(values.try_into()?, &config)),
            objective: |run| run.regret,
            replicate_count: 1,
        }
    }

    pub fn with_label(self, label: &'static str) -> Self {
        Self { label, ..self }
    }

    /// Tunes for the mean of `objective`.
    pub fn with_objective(self, objective: Metric) -> Self {
        Self { objective, ..self }
    }

    /// Tunes on a cheaper scenario that has the same optimum.
    pub fn with_tuning_scenario(self, scenario: &Scenario) -> Self {
        Self { tuning_scenario: scenario.clone(), ..self }
    }

    /// Repeats the tuning and the scored runs on `replicate_count` independent seeds. Intervals are
    /// then over the replicates, so they include the variation of tuning.
    pub fn with_replicates(self, replicate_count: usize) -> Self {
        Self { replicate_count, ..self }
    }

    fn evaluate(&self, options: Options, replicate: usize) -> Result<Evaluation> {
        let seed =
            if replicate == 0 { options.seed } else { derive_seed(options.seed, replicate as u64) };
        let (mut values, mut tuning) = (Vec::new(), String::new());
        if !self.parameters.is_empty() {
            let parameters: Vec<_> = (self.parameters.iter().cloned())
                .map(|(_, initial, range)| SearchParameter { initial, range })
                .collect();
            let (run_count, seed) = (self.run_counts.tuning, derive_tuning_seed(seed));
            let (size_count, has_diagonals) = options.select((1, false), (3, false), (3, true));
            let steps = SearchSteps { size_count, has_diagonals };
            let result = search_parameters(&parameters, steps, |values| {
                let outcomes =
                    simulate(&self.tuning_scenario, &(self.build)(values)?, run_count, seed)?;
                anyhow::Ok(RunStatistic::mean(outcomes.iter().map(self.objective)).value())
            })?;
            let terms = self.parameters.iter().zip(&result.values);
            let terms: Vec<_> = terms
                .map(|((name, ..), &value)| format!("{name} {}", format_number(value)))
                .collect();
            tuning = terms.join(", ") + if result.is_interior { "" } else { " (at a bound)" };
            values = result.values;
        }
        let mut outcomes =
            simulate(&self.scenario, &(self.build)(&values)?, self.run_counts.scored, seed)?;
        outcomes[0].snapshots.clear();
        Ok(Evaluation { label: self.label.into(), tuning, outcomes, replicate_count: 1 })
    }
}

/// Evaluates the entries in parallel. A search needs each result to choose its next point, so a
/// whole replicate of an entry is one unit of the job.
pub fn evaluate_entries(
    runner: &JobRunner,
    name: &str,
    entries: &[Entry],
    options: Options,
) -> Result<Vec<Evaluation>> {
    let units: Vec<_> = (entries.iter())
        .flat_map(|entry| (0..entry.replicate_count).map(move |replicate| (entry, replicate)))
        .collect();
    let mut replicates = runner
        .measure(name, &units, |(entry, replicate)| entry.evaluate(options, *replicate))?
        .into_iter();
    let join =
        |entry: &Entry| replicates.by_ref().take(entry.replicate_count).reduce(Evaluation::join);
    Ok(entries.iter().filter_map(join).collect())
}

/// The scored runs of an [`Entry`].
#[derive(Serialize, Deserialize)]
pub struct Evaluation {
    pub label: String,
    /// The tuned parameters with their values; empty if there are none.
    pub tuning: String,
    /// The runs of each replicate in turn.
    pub outcomes: Vec<Outcome>,
    replicate_count: usize,
}

impl Evaluation {
    fn join(mut self, replicate: Self) -> Self {
        self.tuning = format!("{}; {}", self.tuning, replicate.tuning);
        self.outcomes.extend(replicate.outcomes);
        Self { replicate_count: self.replicate_count + 1, ..self }
    }

    /// The independent samples are the replicates or, if there is only one, the runs.
    pub fn mean(&self, metric: impl Fn(&Outcome) -> f64) -> RunStatistic {
        let size =
            if self.replicate_count > 1 { self.outcomes.len() / self.replicate_count } else { 1 };
        let samples = self.outcomes.chunks(size);
        RunStatistic::mean(samples.map(|runs| runs.iter().map(&metric).sum::<f64>() / size as f64))
    }

    pub fn regret(&self) -> RunStatistic {
        self.mean(|run| run.regret)
    }

    /// The mean cost; NaN unless regret is scored as a difference of costs.
    pub fn cost(&self) -> RunStatistic {
        self.mean(|run| run.cost.unwrap_or(f64::NAN))
    }

    /// The mean of `metric` over the runs and over the episodes in `range`.
    pub fn episode_mean(
        &self,
        range: std::ops::Range<usize>,
        metric: fn(&Episode) -> f64,
    ) -> RunStatistic {
        self.mean(|run| {
            run.episodes[range.clone()].iter().map(metric).sum::<f64>() / range.len() as f64
        })
    }

    /// The mean of `metric`, shown as a lower bound if a run diverged.
    pub fn to_cell(&self, metric: Metric) -> Cell {
        let diverged_count = self.outcomes.iter().filter(|run| run.diverged).count();
        Cell::Estimate(self.mean(metric).estimate(), diverged_count)
    }
}

impl From<&Evaluation> for Cell {
    fn from(evaluation: &Evaluation) -> Self {
        evaluation.to_cell(|run| run.regret)
    }
}

/// The regret from `start` to `end` percent of a run of at least 100 steps.
pub fn compute_partial_regret(run: &Outcome, start: usize, end: usize) -> f64 {
    f64::from(run.curve[end - 1]) - f64::from(run.curve[start - 1])
}
