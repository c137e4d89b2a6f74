//! Monte Carlo runs of a controller.

mod closed_loop;
mod dynamics;
mod lockstep;
mod pack_controller;
mod polynomial_matrix;
mod score;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use lqr_core::lanes::{LANES, LaneController, Pack};
use lqr_core::{Plant, check};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::comparator::build_comparator;
use crate::contender::PerLaneControllers;
use crate::scenario::Stream;
use crate::{Contender, Episode, PlantPath, Scenario, Scoring, SimulationError};
use closed_loop::ClosedLoop;
pub use lockstep::{BatchController, RunBatch};
use pack_controller::PackController;

/// The result of one run.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outcome {
    /// By the scenario's [`Scoring`]. For a run that diverged, the sum up to that step.
    pub regret: f64,
    /// The run's own cost, the terminal one included; only under [`Scoring::Difference`].
    pub cost: Option<f64>,
    /// The cumulative violation of the input constraints.
    pub violation: f64,
    /// The same for the states. Violating them can lower the regret.
    pub state_violation: f64,
    /// Whether the state, or the comparator's, grew to 10⁹ times the size of the noise and the initial
    /// state; or the run cost 10⁴ times the comparator's, as a state 100 times as large does.
    pub diverged: bool,
    /// Whether the comparator's did. The regret is then undefined.
    pub comparator_diverged: bool,
    /// The regret up to each of [`Scenario::checkpoints`], for plots.
    pub curve: Vec<f32>,
    /// The controller's model beside the true one at those steps; only for run 0.
    pub snapshots: Vec<ModelSnapshot>,
    /// In place of the curve and the snapshots, if the run is made of episodes.
    pub episodes: Vec<Episode>,
    /// `J(K)/J* − 1` at each checkpoint, under [`Scenario::with_suboptimality`].
    pub suboptimality: Vec<f32>,
    /// The state and then the input of each step, under [`Scenario::with_trajectories`]. It ends
    /// early if the run diverged.
    pub trajectory: Vec<f64>,
}

/// A controller's model, and the plant, at one step.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelSnapshot {
    /// The steps taken.
    pub step: u64,
    /// The plant of the last step.
    pub truth: Plant,
    /// The controller's model, if it had one.
    pub estimate: Option<Plant>,
}

/// Simulates `runs` runs on rayon's threads.
///
/// A run's plant, noise and controller seed depend on `seed` and its index alone, so every
/// contender gets the same ones, and results do not depend on the threads.
///
/// # Errors
/// If the controller or the comparator cannot be built.
pub fn simulate(
    scenario: &Scenario,
    contender: &Contender,
    runs: usize,
    seed: u64,
) -> Result<Vec<Outcome>, SimulationError> {
    let batches = contender.split_into_batches(runs)?.into_par_iter().with_max_len(1);
    let batches: Result<Vec<_>, _> =
        batches.map(|runs| simulate_batch(scenario, contender, runs, seed)).collect();
    Ok(batches?.into_iter().flatten().collect())
}

/// Simulates one batch of those runs, by their indices, on this thread.
///
/// # Errors
/// As [`simulate`], or if there are too many runs.
pub fn simulate_batch(
    scenario: &Scenario,
    contender: &Contender,
    runs: Range<usize>,
    seed: u64,
) -> Result<Vec<Outcome>, SimulationError> {
    simulate_until_cancelled(scenario, contender, runs, seed, &AtomicBool::new(false))
}

/// As [`simulate_batch`], but returns [`SimulationError::Cancelled`] soon after `cancellation` is set.
pub(crate) fn simulate_until_cancelled(
    scenario: &Scenario,
    contender: &Contender,
    runs: Range<usize>,
    seed: u64,
    cancellation: &AtomicBool,
) -> Result<Vec<Outcome>, SimulationError> {
    check::count("runs", runs.len() as u64, contender.max_batch_size() as u64)?;
    let cost = &scenario.cost;
    if let Some(execute) = contender.batch_executor() {
        let batch = RunBatch { scenario: scenario.clone(), runs: runs.clone(), seed };
        let mut outcomes = execute(batch)?;
        if scenario.episodes.is_none() && scenario.scoring() == Scoring::Difference {
            for (runs, outcomes) in split_into_packs(runs).zip(outcomes.chunks_mut(LANES)) {
                Batch::new(scenario, runs, seed, cancellation)?.subtract_comparator(outcomes)?;
            }
        }
        return Ok(outcomes);
    }
    if let Some(episodes) = &scenario.episodes {
        let (build, runs) = (|seeds: &[u64]| contender.build(seeds, cost), (runs, seed));
        return crate::episodes::simulate_batch(scenario, episodes, &build, runs, cancellation);
    }
    let seeds: Vec<_> = runs.clone().map(|run| Stream::Controller.seed(seed, run)).collect();
    let batch = Batch::new(scenario, runs, seed, cancellation)?;
    let scalar = if let [seed] = seeds[..] { contender.build_scalar(seed, cost) } else { None };
    let mut outcomes = match scalar {
        Some(controller) => batch.simulate_controller(&mut *controller?)?,
        None => batch.simulate_controller(&mut *contender.build(&seeds, cost)?)?,
    };
    if scenario.scoring() == Scoring::Difference {
        batch.subtract_comparator(&mut outcomes)?;
    } else {
        batch.flag_excessive_regret(&mut outcomes)?;
    }
    Ok(outcomes)
}

/// A run has diverged once its state is this multiple of the scale of its noise and initial state.
pub(crate) const DIVERGENCE_RATIO: f64 = 1e9;
/// A run that costs this many times as much as the comparator counts as diverged.
const DIVERGENCE_COST_RATIO: f64 = 1e4;

pub(crate) fn is_excessive(regret: f64, comparator_cost: f64) -> bool {
    comparator_cost > 0.0 && regret > DIVERGENCE_COST_RATIO * comparator_cost
}

pub(crate) fn check_cancellation(cancellation: &AtomicBool) -> Result<(), SimulationError> {
    if cancellation.load(Relaxed) { Err(SimulationError::Cancelled) } else { Ok(()) }
}

fn split_into_packs(runs: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    runs.clone().step_by(LANES).map(move |start| start..runs.end.min(start + LANES))
}

/// The plants and random streams of up to sixteen runs.
struct Batch<'a> {
    scenario: &'a Scenario,
    /// One path for all runs, or one for each.
    paths: Vec<PlantPath>,
    noise_seeds: Vec<u64>,
    priming_seeds: Vec<u64>,
    records_snapshots: bool,
    cancellation: &'a AtomicBool,
}

impl<'a> Batch<'a> {
    fn new(
        scenario: &'a Scenario,
        runs: Range<usize>,
        seed: u64,
        cancellation: &'a AtomicBool,
    ) -> Result<Self, SimulationError> {
        let seeds = |stream: Stream| runs.clone().map(|run| stream.seed(seed, run)).collect();
        let distinct = runs.clone().take(if scenario.instance.is_random() { LANES } else { 1 });
        Ok(Self {
            scenario,
            paths: distinct.map(|run| scenario.draw_path(seed, run)).collect::<Result<_, _>>()?,
            noise_seeds: seeds(Stream::Noise),
            priming_seeds: seeds(Stream::Priming),
            records_snapshots: runs.start == 0,
            cancellation,
        })
    }

    fn build_loop<T: Pack>(&self) -> Result<ClosedLoop<'_, T>, SimulationError> {
        ClosedLoop::new(self.scenario, &self.paths, &self.noise_seeds, self.cancellation)
    }

    fn simulate_controller<T: Pack>(
        &self,
        controller: &mut (impl PackController<T> + ?Sized),
    ) -> Result<Vec<Outcome>, SimulationError> {
        let mut closed_loop = self.build_loop()?;
        closed_loop.prime(controller, &self.priming_seeds);
        closed_loop.run(controller, self.records_snapshots)
    }

    /// Flags runs by the comparator's expected cost, which is computed only if a regret is excessive
    /// relative to its lower bound, the cost of the noise itself.
    fn flag_excessive_regret(&self, outcomes: &mut [Outcome]) -> Result<(), SimulationError> {
        let Scenario { cost, noise, steps, .. } = self.scenario;
        let (variance_factor, range) = noise.variance_factor_at(0);
        let lower_bound =
            variance_factor * cost.q().inner(noise.covariance()) * range.end.min(*steps) as f64;
        for (outcome, path) in outcomes.iter_mut().zip(self.paths.iter().cycle()) {
            if !outcome.diverged && outcome.regret > DIVERGENCE_COST_RATIO * lower_bound {
                outcome.diverged =
                    is_excessive(outcome.regret, self.scenario.benchmarks(path)?.optimal_cost);
            }
        }
        Ok(())
    }

    /// Turns the costs in `outcomes` into regrets.
    fn subtract_comparator(&self, outcomes: &mut [Outcome]) -> Result<(), SimulationError> {
        for (outcome, comparator) in outcomes.iter_mut().zip(self.simulate_comparator()?) {
            outcome.cost = Some(outcome.regret);
            outcome.regret -= comparator.regret;
            outcome.diverged |=
                comparator.diverged || is_excessive(outcome.regret, comparator.regret);
            outcome.comparator_diverged = comparator.diverged;
            outcome.curve.iter_mut().zip(comparator.curve).for_each(|(own, other)| *own -= other);
        }
        Ok(())
    }

    fn simulate_comparator(&self) -> Result<Vec<Outcome>, SimulationError> {
        let Self { scenario, paths, noise_seeds, .. } = self;
        let comparators = paths
            .iter()
            .cycle()
            .take(noise_seeds.len())
            .map(|path| build_comparator(scenario, path));
        let mut comparators = comparators.collect::<Result<Vec<_>, _>>()?;
        if let [comparator] = &mut comparators[..] {
            return self.build_loop()?.run(&mut **comparator, false);
        }
        let comparators: &mut dyn LaneController =
            &mut PerLaneControllers::new(comparators, &scenario.cost);
        self.build_loop()?.run(comparators, false)
    }
}
