//! Several controllers on common noise.

use std::fmt;

use lqr_core::{ProblemError, derive_seed};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Contender, Estimate, Outcome, Scenario, SimulationError, quantile, simulate};

/// A row for each contender. It displays as a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// In the contenders' order.
    pub rows: Vec<Summary>,
}

/// The statistics of one contender. A run that diverged counts with the regret that it had
/// reached, so where there is one the mean is a lower bound.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The contender's name.
    pub name: String,
    /// The mean regret.
    pub regret: Estimate,
    /// The mean paired difference from the first row's regret.
    pub difference: Estimate,
    /// The median regret.
    pub median: f64,
    /// The 90th percentile of regret.
    pub p90: f64,
    /// The 99th percentile of regret.
    pub p99: f64,
    /// The mean cumulative violation of the input constraints.
    pub violation: f64,
    /// The same for the states.
    pub state_violation: f64,
    /// The number of runs.
    pub runs: usize,
    /// How many of them diverged.
    pub diverged: usize,
    /// The mean regret up to each of [`Scenario::checkpoints`].
    pub curve: Vec<Estimate>,
}

impl Summary {
    /// Summarizes `outcomes`, with differences from the same runs of `baseline`.
    pub fn new(name: &str, outcomes: &[Outcome], baseline: &[Outcome]) -> Self {
        let regrets = || outcomes.iter().map(|outcome| outcome.regret);
        let points = outcomes.iter().map(|outcome| outcome.curve.len()).min().unwrap_or(0);
        Self {
            name: name.to_owned(),
            regret: Estimate::from_samples(regrets()),
            difference: Estimate::from_samples(
                regrets().zip(baseline).map(|(value, other)| value - other.regret),
            ),
            median: quantile(regrets(), 0.5),
            p90: quantile(regrets(), 0.9),
            p99: quantile(regrets(), 0.99),
            violation: Estimate::from_samples(outcomes.iter().map(|outcome| outcome.violation))
                .mean,
            state_violation: Estimate::from_samples(outcomes.iter().map(|run| run.state_violation))
                .mean,
            runs: outcomes.len(),
            diverged: outcomes.iter().filter(|outcome| outcome.diverged).count(),
            curve: (0..points)
                .map(|k| {
                    Estimate::from_samples(outcomes.iter().map(|outcome| outcome.curve[k].into()))
                })
                .collect(),
        }
    }
}

/// Runs every contender on the same plants and noise, in parallel.
///
/// # Errors
/// If a controller or the comparator cannot be built.
pub fn compare(
    scenario: &Scenario,
    contenders: &[Contender],
    runs: usize,
    seed: u64,
) -> Result<Comparison, SimulationError> {
    let outcomes = contenders.par_iter().map(|contender| simulate(scenario, contender, runs, seed));
    let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;
    let row = |(contender, value): (&Contender, &Vec<Outcome>)| {
        Summary::new(contender.name(), value, &outcomes[0])
    };
    Ok(Comparison { rows: contenders.iter().zip(&outcomes).map(row).collect() })
}

/// The seed on which to tune a contender that will be scored on `seed`. Their runs are disjoint.
pub fn derive_tuning_seed(seed: u64) -> u64 {
    derive_seed(seed, u64::MAX)
}

/// Tunes in hindsight: the index of the candidate with the least mean regret on the runs of
/// [`derive_tuning_seed`]`(seed)`. Scoring it on `seed` is then fair.
///
/// # Errors
/// As [`compare`], or if there are no candidates.
pub fn tune(
    scenario: &Scenario,
    candidates: &[Contender],
    runs: usize,
    seed: u64,
) -> Result<usize, SimulationError> {
    let comparison = compare(scenario, candidates, runs, derive_tuning_seed(seed))?;
    Ok(comparison.best_index().ok_or(ProblemError::Empty { name: "candidates" })?)
}

impl Comparison {
    /// The index of the row with the least mean regret.
    pub fn best_index(&self) -> Option<usize> {
        crate::statistics::find_least_mean(self.rows.iter().map(|row| &row.regret))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rows.iter().map(|row| row.name.chars().count()).fold(10, usize::max);
        write!(f, "{:width$}", "controller")?;
        for title in ["regret", "± 95%", "difference", "± 95%", "median", "p90", "p99", "diverged"]
        {
            write!(f, " {title:>10}")?;
        }
        for row in &self.rows {
            write!(f, "\n{:width$}", row.name)?;
            let Summary { regret, difference, .. } = row;
            for value in [
                regret.mean,
                regret.margin,
                difference.mean,
                difference.margin,
                row.median,
                row.p90,
                row.p99,
            ] {
                write!(f, " {value:>10.3e}")?;
            }
            write!(f, " {:>10}", format!("{}/{}", row.diverged, row.runs))?;
        }
        Ok(())
    }
}
