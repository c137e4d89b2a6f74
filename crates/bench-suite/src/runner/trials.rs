//! Monte Carlo trials, tuned on one set of seeds and scored on another.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use lqr_core::ProblemError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::Records;
use super::{JobError, JobRunner, Mode, WorkUnit, skip_deferred};
use crate::simulation::simulate_until_cancelled;
use crate::{Contender, Estimate, Outcome, Scenario, SimulationError, derive_tuning_seed};

/// Trials keep their model snapshots, for plots, until those total this many entries per step.
const MAX_SNAPSHOT_ENTRIES: usize = 100_000;

/// One controller in one scenario.
pub struct Trial {
    /// The plant, noise and cost.
    pub scenario: Scenario,
    /// With more than one, the one with the least mean regret on the tuning runs is scored.
    pub candidates: Vec<Contender>,
    /// The number of runs that are scored.
    pub run_count: usize,
    /// The number of runs on which each candidate is tuned.
    pub tuning_run_count: usize,
    /// The seed of the scored runs; that of the tuning runs is derived from it.
    pub seed: u64,
}

impl Trial {
    /// A trial of one controller, with no tuning.
    pub fn new(scenario: &Scenario, contender: Contender, run_count: usize, seed: u64) -> Self {
        Self::with_tuning(scenario, vec![contender], run_count, run_count, seed)
    }

    /// A trial of the best of `candidates`.
    pub fn with_tuning(
        scenario: &Scenario,
        candidates: Vec<Contender>,
        tuning_run_count: usize,
        run_count: usize,
        seed: u64,
    ) -> Self {
        Self { scenario: scenario.clone(), candidates, run_count, tuning_run_count, seed }
    }

    fn signal_count(&self) -> usize {
        self.scenario.cost().states() + self.scenario.cost().inputs()
    }

    /// The cost of a batch of `run_count` runs, in scalar steps.
    fn estimate_work(&self, contender: &Contender, run_count: usize) -> u64 {
        let relative_cost = match self.scenario.episodes() {
            Some(episode_count) => 32 * episode_count * run_count,
            None if contender.is_vectorized() => 1,
            None => 4 * run_count,
        };
        self.scenario.steps().saturating_mul((relative_cost * self.signal_count()) as u64) / 8 + 1
    }
}

/// The result of a [`Trial`].
pub struct TrialResult {
    /// The name of the candidate that was scored.
    pub name: String,
    /// Its index among the candidates.
    pub selected_index: usize,
    /// Each candidate's regret on the tuning runs; empty if there was only one.
    pub tuning_regrets: Vec<Estimate>,
    /// One for each scored run.
    pub outcomes: Vec<Outcome>,
}

impl TrialResult {
    /// The mean regret of the scored runs.
    pub fn regret(&self) -> Estimate {
        Estimate::from_samples(self.outcomes.iter().map(|outcome| outcome.regret))
    }

    /// The number of scored runs that diverged.
    pub fn diverged_count(&self) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.diverged).count()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Tuning,
    Scoring,
}

/// The runs of one candidate of one trial, in one stage.
struct RunSet<'a> {
    trial: &'a Trial,
    trial_index: usize,
    contender: &'a Contender,
    /// The key of a batch is this prefix and the index of its first run.
    key_prefix: String,
    run_count: usize,
    seed: u64,
}

impl RunSet<'_> {
    fn simulate_batch(
        &self,
        runs: Range<usize>,
        cancellation: &AtomicBool,
    ) -> Result<Vec<Outcome>, JobError> {
        let scenario = &self.trial.scenario;
        let result =
            simulate_until_cancelled(scenario, self.contender, runs, self.seed, cancellation);
        let mut outcomes = result.map_err(|error| match error {
            SimulationError::Cancelled => JobError::Cancelled,
            error => error.into(),
        })?;
        if self.trial_index * self.trial.signal_count().max(16).pow(2) > MAX_SNAPSHOT_ENTRIES {
            outcomes[0].snapshots = Vec::new();
        }
        Ok(outcomes)
    }

    /// Follows the stored batches, whose sizes may be those of an earlier build.
    fn replay<T: DeserializeOwned>(&self, records: &Records) -> Result<Vec<T>, JobError> {
        let mut results = Vec::new();
        while results.len() < self.run_count {
            let key = format!("{}{}", self.key_prefix, results.len());
            let batch: Vec<T> = records.decode(&key)?;
            if !(1..=self.run_count - results.len()).contains(&batch.len()) {
                return Err(JobError::from_codec(&key)(format!("it has {} runs", batch.len())));
            }
            results.extend(batch);
        }
        Ok(results)
    }
}

impl JobRunner<'_> {
    /// Tunes and scores the trials. `name` must be unique in the job.
    ///
    /// # Errors
    /// [`JobError::Deferred`], or if a trial has no candidates, a simulation fails or the journal
    /// cannot be written.
    pub fn compare(&self, name: &str, trials: &[Trial]) -> Result<Vec<TrialResult>, JobError> {
        if trials.iter().any(|trial| trial.candidates.is_empty()) {
            return Err(SimulationError::from(ProblemError::Empty { name: "candidates" }).into());
        }
        let run_set = |stage, trial_index: usize, candidate_index: usize| {
            let trial = &trials[trial_index];
            let (stage, run_count, seed) = match stage {
                Stage::Tuning => ("tuning", trial.tuning_run_count, derive_tuning_seed(trial.seed)),
                Stage::Scoring => ("scoring", trial.run_count, trial.seed),
            };
            let key_prefix = format!("{name}/{stage}/{trial_index}/{candidate_index}/");
            let contender = &trial.candidates[candidate_index];
            RunSet { trial, trial_index, contender, key_prefix, run_count, seed }
        };
        let candidates = (0..trials.len())
            .flat_map(|trial| (0..trials[trial].candidates.len()).map(move |index| (trial, index)));
        let tuned = candidates.clone().filter(|&(trial, _)| trials[trial].candidates.len() > 1);
        let tuning: Vec<_> =
            tuned.map(|(trial, index)| run_set(Stage::Tuning, trial, index)).collect();
        let Some(regrets) = skip_deferred(self.simulate(&tuning, |outcome| outcome.regret))? else {
            // A shard cannot know which candidate is selected, so it scores its part of them all.
            let is_shard = matches!(self.mode, Mode::Compute(_));
            let scored = candidates.filter(|&(_, index)| index == 0 || is_shard);
            let scoring: Vec<_> =
                scored.map(|(trial, index)| run_set(Stage::Scoring, trial, index)).collect();
            self.simulate(&scoring, |outcome| outcome)?;
            return Err(JobError::Deferred);
        };
        let mut tuning_regrets = vec![Vec::new(); trials.len()];
        for (set, regrets) in tuning.iter().zip(regrets) {
            tuning_regrets[set.trial_index].push(Estimate::from_samples(regrets));
        }
        let scoring: Vec<_> = (0..trials.len())
            .map(|trial| run_set(Stage::Scoring, trial, select_candidate(&tuning_regrets[trial])))
            .collect();
        let outcomes = self.simulate(&scoring, |outcome| outcome)?;
        let results = scoring.iter().zip(tuning_regrets).zip(outcomes);
        let results = results.map(|((set, tuning_regrets), outcomes)| TrialResult {
            name: set.contender.name().to_owned(),
            selected_index: select_candidate(&tuning_regrets),
            tuning_regrets,
            outcomes,
        });
        Ok(results.collect())
    }

    /// Returns, for each set, `extract` of each run's outcome.
    fn simulate<T: Serialize + DeserializeOwned + Send>(
        &self,
        sets: &[RunSet],
        extract: fn(Outcome) -> T,
    ) -> Result<Vec<Vec<T>>, JobError> {
        if let Mode::Replay(records) = self.mode {
            return sets.iter().map(|set| set.replay(records)).collect();
        }
        let (mut batches, mut units) = (Vec::new(), Vec::new());
        for (set_index, set) in sets.iter().enumerate() {
            for runs in
                set.contender.split_into_batches(set.run_count).map_err(SimulationError::from)?
            {
                let work = set.trial.estimate_work(set.contender, runs.len());
                units.push(WorkUnit { key: format!("{}{}", set.key_prefix, runs.start), work });
                batches.push((set_index, runs));
            }
        }
        let never_cancelled = AtomicBool::new(false);
        let cancellation = match self.mode {
            Mode::Compute(worker) => worker.options.cancellation,
            _ => None,
        }
        .unwrap_or(&never_cancelled);
        let batch_results: Vec<Vec<T>> = self.evaluate_units(&units, &|batch_index| {
            let (set_index, runs) = batches[batch_index].clone();
            Ok(sets[set_index]
                .simulate_batch(runs, cancellation)?
                .into_iter()
                .map(extract)
                .collect())
        })?;
        let mut results: Vec<Vec<T>> = sets.iter().map(|_| Vec::new()).collect();
        for ((set_index, _), batch) in batches.iter().zip(batch_results) {
            results[*set_index].extend(batch);
        }
        Ok(results)
    }
}

/// The index of the least mean regret; 0 if there was no tuning.
fn select_candidate(regrets: &[Estimate]) -> usize {
    crate::statistics::find_least_mean(regrets).unwrap_or(0)
}
