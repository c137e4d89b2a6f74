//! Expands a problem file with sweeps into trials.

use std::collections::HashMap;

use bench_suite::runner::Trial;
use bench_suite::{Contender, Scenario};
use lqr_core::Cost;
use serde_json::Value;

use crate::error::{check_limit, invalid};
use crate::problem::{KeyContext, KeyDeclaration, Problem, Recording, commands, expand_sweeps};
use crate::registry::{self, ControllerConfig, get_kind_name};
use crate::{Document, Result};

/// Each run's regret curve is kept until the report is made.
const MAX_RUN_COUNT: usize = 1_000_000;

/// The raw data are held in memory until they are written.
const MAX_RECORDED_VALUES: usize = 20_000_000;

/// The number of values that `record` keeps of one run.
fn count_recorded_values(record: &[Recording], scenario: &Scenario) -> f64 {
    let signal_count = (scenario.cost().states() + scenario.cost().inputs()) as f64;
    let count = |recording: &Recording| match (recording, scenario.episodes()) {
        (Recording::Trajectories, episodes) => {
            signal_count * scenario.steps() as f64 * episodes.unwrap_or(1) as f64
        }
        (_, Some(episodes)) => 5.0 * episodes as f64,
        (_, None) => scenario.checkpoints().len() as f64,
    };
    record.iter().map(count).sum()
}

/// Each candidate holds a few matrices, so a large plant allows fewer.
fn compute_candidate_limit(cost: &Cost) -> usize {
    20_000_000 / (cost.states() + cost.inputs()).pow(2).max(1000)
}

/// The trials of a problem file. A sweep outside `controllers` makes several settings; a sweep
/// inside a controller is tuned in each setting.
pub struct Plan {
    /// The file's `name`.
    pub name: Option<String>,
    /// The combinations of the sweeps outside `controllers`; one empty one if there are none.
    pub settings: Vec<SweepValues>,
    /// One for each item of `controllers`.
    pub entries: Vec<ControllerEntry>,
    /// For each setting in turn, a trial for each entry.
    pub trials: Vec<Trial>,
    /// Whether the raw data include each run's regret curve, or its episodes.
    pub records_curves: bool,
    /// The file.
    pub document: Document,
}

/// Swept keys with their values.
pub type SweepValues = Vec<(String, f64)>;

/// Builds one combination of an item of `controllers`, as [`registry::build_contender`] does.
pub type BuildContender<'a> = dyn Fn(&Value, &ControllerConfig) -> Result<Contender> + 'a;

/// An item of `controllers`.
pub struct ControllerEntry {
    /// Its `kind`.
    pub kind: String,
    /// The combinations of its sweeps.
    pub candidates: Vec<SweepValues>,
}

impl Plan {
    /// # Errors
    /// If a key is missing or invalid or cannot be honoured, or the job exceeds a size limit.
    pub fn read(document: &Document) -> Result<Self> {
        Self::read_with_kinds(document, &registry::build_contender)
    }

    /// As [`Plan::read`], for a caller that adds kinds of its own to the registry's.
    ///
    /// # Errors
    /// Also those of `build`.
    pub fn read_with_kinds(document: &Document, build: &BuildContender) -> Result<Self> {
        Self::read_with_keys(document, &commands::RUN, build)
    }

    pub(super) fn read_with_keys(
        document: &Document,
        keys: &KeyDeclaration,
        build: &BuildContender,
    ) -> Result<Self> {
        let mut plan = Self {
            name: None,
            settings: Vec::new(),
            entries: Vec::new(),
            trials: Vec::new(),
            records_curves: false,
            document: document.clone(),
        };
        let value = document.to_value()?;
        plan.add_settings(&value, keys, build).map_err(|error| document.locate_error(error))?;
        Ok(plan)
    }

    fn add_settings(
        &mut self,
        value: &Value,
        keys: &KeyDeclaration,
        build: &BuildContender,
    ) -> Result<()> {
        let settings = expand_sweeps(value, "controllers")?;
        let (setting_count, mut run_count, mut recorded_count) = (settings.len(), 0, 0usize);
        for setting in settings {
            let problem = Problem::from_value(&setting.value, keys)?;
            let (run, setup) = (problem.read_run()?, problem.read_setup()?);
            if problem.controllers.is_empty() {
                return Err(invalid!("the list is empty; `trimtab list` shows the kinds"))
                    .at_key("controllers");
            }
            self.records_curves = run.record.contains(&Recording::Curves);
            let values_per_run = count_recorded_values(&run.record, &setup.scenario);
            let value_count = values_per_run * (run.runs * problem.controllers.len()) as f64;
            recorded_count = recorded_count.saturating_add(value_count as usize);
            check_limit("the number of recorded values", recorded_count, MAX_RECORDED_VALUES)
                .at_key("run.record")?;
            self.entries.clear();
            let mut kind_counts = HashMap::new();
            for value in &problem.controllers {
                *kind_counts.entry(get_kind_name(value)).or_insert(0) += 1;
            }
            let candidate_limit = compute_candidate_limit(setup.scenario.cost());
            let (tuning_runs, mut candidate_count) = (run.tuning_runs.unwrap_or(run.runs), 0);
            for (index, value) in problem.controllers.iter().enumerate() {
                let key = format!("controllers[{index}]");
                let kind = get_kind_name(value).unwrap_or_default().to_owned();
                let combinations = expand_sweeps(value, "").at_key(&key)?;
                candidate_count += setting_count * combinations.len();
                let quantity = "the number of controllers, sweeps included,";
                check_limit(quantity, candidate_count, candidate_limit)?;
                run_count += run.runs + (combinations.len() - 1) * tuning_runs / 16;
                let quantity = "the number of runs, counting 16 tuning runs as one,";
                check_limit(quantity, run_count, MAX_RUN_COUNT)?;
                let (mut contenders, mut candidates) = (Vec::new(), Vec::new());
                for combination in combinations {
                    let mut contender = build(&combination.value, &setup.config).at_key(&key)?;
                    if value.get("name").is_none() && kind_counts[&get_kind_name(value)] > 1 {
                        contender = contender.named(format!("{kind} ({})", index + 1));
                    }
                    contender.validate(&setup.scenario).at_key(&key)?;
                    contenders.push(contender);
                    candidates.push(combination.settings);
                }
                let scenario = &setup.scenario;
                self.trials.push(Trial::with_tuning(
                    scenario,
                    contenders,
                    tuning_runs,
                    run.runs,
                    run.seed,
                ));
                self.entries.push(ControllerEntry { kind, candidates });
            }
            self.name = problem.name;
            self.settings.push(setting.settings);
        }
        Ok(())
    }
}
