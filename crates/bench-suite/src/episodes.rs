//! Episodes on related plants, scored as Muthirayan and Khargonekar do.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use lqr_core::lanes::{LANES, LaneController, Lanes};
use lqr_core::{Planner, Plant, ProblemError, Rng, check, derive_seed, vector};
use mpc::{Task, TaskPlanner};
use serde::{Deserialize, Serialize};

use crate::noise::NoiseSource;
use crate::scenario::Stream;
use crate::simulation::{DIVERGENCE_RATIO, check_cancellation, is_excessive};
use crate::{Estimate, Outcome, PlantPath, Scenario, SimulationError};

const MAX_EPISODES: u64 = 100_000;

/// The metrics of one episode. After a divergence, each sum stops at that step.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Episode {
    /// The cost minus the comparator's (Eq. 6). It can be negative if inputs violated their constraints.
    pub regret: f64,
    /// The cost of the task's MPC, on the current true model, on the same noise.
    pub comparator_cost: f64,
    /// The cumulative violation of the input constraints (Eq. 7).
    pub violation: f64,
    /// The same for the states.
    pub state_violation: f64,
    /// `Σ ‖Θ̂ₜ − Θₜ‖_F` (Eq. 15). Where the controller has no model, `Θ̂ₜ` is zero.
    pub estimation_error: f64,
    /// `Σ ‖x' − Θ̂ₜz‖ − ‖x' − Θₜz‖`, the regret of the prediction loss (Eq. 14).
    pub prediction_regret: f64,
    /// Whether its state, or the comparator's, grew to 10⁹ times the norm of the initial state, the
    /// noise and the effect of the comparator's input; or it cost 10⁴ times the comparator's.
    pub diverged: bool,
}

impl Episode {
    /// Over the runs, the mean of `metric` over the episodes in `range`, from 0 (Eq. 24 and 30).
    pub fn mean(outcomes: &[Outcome], range: Range<usize>, metric: fn(&Self) -> f64) -> Estimate {
        let mean = |run: &Outcome| run.episodes[range.clone()].iter().map(metric).sum::<f64>();
        Estimate::from_samples(outcomes.iter().map(mean)).scaled(1.0 / range.len() as f64)
    }
}

impl Scenario {
    /// Makes a run `count` episodes of `task`, each on a new draw of the instance from the initial
    /// state. The task's cost and limits replace the scenario's, and there is no terminal
    /// cost. A run's regret and violation are their means over its episodes.
    ///
    /// The task is in absolute states and inputs, even if controllers receive deviations from an
    /// operating point.
    ///
    /// # Errors
    /// Unless the task has the scenario's sizes and length, and there are 1 to 100,000 episodes.
    pub fn with_episodes(mut self, task: Task, count: usize) -> Result<Self, ProblemError> {
        check::count("count", count as u64, MAX_EPISODES)?;
        task.limits().check_size(self.cost.states(), self.cost.inputs())?;
        let (actual, expected) = (task.steps() as f64, "the scenario's number of steps");
        check::range("steps", actual, task.steps() == self.steps, expected)?;
        self.episodes = Some((task, count));
        Ok(self)
    }

    /// The number of episodes in a run, if it is made of them.
    pub fn episodes(&self) -> Option<usize> {
        self.episodes.as_ref().map(|episodes| episodes.1)
    }
}

type BuildResult<'a> = Result<Box<dyn LaneController + 'a>, SimulationError>;

/// With more than sixteen runs, the controller's slices hold several packs in turn.
pub(crate) fn simulate_batch<'a>(
    scenario: &Scenario,
    (task, count): &(Task, usize),
    build_controller: &dyn Fn(&[u64]) -> BuildResult<'a>,
    (runs, seed): (Range<usize>, u64),
    cancellation: &AtomicBool,
) -> Result<Vec<Outcome>, SimulationError> {
    let seeds = |stream: Stream, episode: usize| -> Vec<u64> {
        runs.clone().map(|run| derive_seed(stream.seed(seed, run), episode as u64)).collect()
    };
    let mut controller = build_controller(&seeds(Stream::Controller, 0))?;
    let mut outcomes = vec![Outcome::default(); runs.len()];
    for episode in 0..*count {
        if episode > 0 && !controller.end_episode() {
            controller = build_controller(&seeds(Stream::Controller, episode))?;
        }
        let simulation = |seed| EpisodeSimulation::new(scenario, task, seed);
        let mut simulations: Vec<_> =
            seeds(Stream::Plant, episode).into_iter().map(simulation).collect::<Result<_, _>>()?;
        simulate_episode(
            scenario,
            &mut simulations,
            &mut *controller,
            &seeds(Stream::Noise, episode),
            cancellation,
        )?;
        for (outcome, EpisodeSimulation { mut score, comparator_diverged, signals, .. }) in
            outcomes.iter_mut().zip(simulations)
        {
            score.diverged |= is_excessive(score.regret, score.comparator_cost);
            outcome.regret += score.regret / *count as f64;
            outcome.violation += score.violation / *count as f64;
            outcome.state_violation += score.state_violation / *count as f64;
            outcome.diverged |= score.diverged;
            outcome.comparator_diverged |= comparator_diverged;
            outcome.episodes.push(score);
            outcome.trajectory.extend(signals);
        }
    }
    Ok(outcomes)
}

/// Simulates one episode of each run, in lockstep.
fn simulate_episode(
    scenario: &Scenario,
    simulations: &mut [EpisodeSimulation],
    controller: &mut dyn LaneController,
    noise_seeds: &[u64],
    cancellation: &AtomicBool,
) -> Result<(), SimulationError> {
    let (n, m) = (scenario.cost.states(), scenario.cost.inputs());
    let (origin, input_origin) =
        scenario.operating_point.clone().unwrap_or((vec![0.0; n], vec![0.0; m]));
    let create_noise = |seeds| NoiseSource::<Lanes>::new(&scenario.noise, seeds);
    let mut noises: Vec<_> = noise_seeds.chunks(LANES).map(create_noise).collect();
    let state: Vec<_> = scenario.initial_state.iter().map(|&x| Lanes([x; LANES])).collect();
    let mut state = state.repeat(noises.len());
    let (mut input, mut next) = (vec![Lanes::default(); m * noises.len()], state.clone());
    for step in 0..scenario.steps {
        check_cancellation(cancellation)?;
        controller.act(&state, &mut input);
        noises.iter_mut().zip(next.chunks_mut(n)).for_each(|(noise, next)| noise.draw(step, next));
        for (run, simulation) in simulations.iter_mut().enumerate() {
            let (pack, lane) = (run / LANES, run % LANES);
            let (input, next) = (&input[pack * m..], &mut next[pack * n..]);
            (0..n).for_each(|i| simulation.noise[i] = next[i].0[lane]);
            (0..m)
                .for_each(|i| simulation.controlled.input[i] = input[i].0[lane] + input_origin[i]);
            if scenario.records_trajectories {
                let Trajectory { state, input, .. } = &simulation.controlled;
                simulation.signals.extend(state.iter().chain(input));
            }
            simulation.step(step, controller.model(run));
            (0..n).for_each(|i| next[i].0[lane] = simulation.controlled.state[i] - origin[i]);
        }
        controller.observe(&state, &input, &next);
        std::mem::swap(&mut state, &mut next);
    }
    Ok(())
}

/// One episode's plant, under the controller and under the comparator.
struct EpisodeSimulation<'a> {
    task: &'a Task,
    path: PlantPath,
    plant: Plant,
    /// The step at which the plant changes.
    valid_until: u64,
    comparator: TaskPlanner,
    zero_model: Plant,
    noise: Vec<f64>,
    controlled: Trajectory,
    reference: Trajectory,
    state_scale: f64,
    score: Episode,
    comparator_diverged: bool,
    /// The recorded states and inputs.
    signals: Vec<f64>,
}

#[derive(Clone)]
struct Trajectory {
    state: Vec<f64>,
    input: Vec<f64>,
    previous: Vec<f64>,
}

impl Trajectory {
    fn advance(&mut self, plant: &Plant, noise: &[f64]) {
        std::mem::swap(&mut self.state, &mut self.previous);
        plant.step(&self.previous, &self.input, &mut self.state);
        vector::add_scaled(&mut self.state, 1.0, noise);
    }
}

impl<'a> EpisodeSimulation<'a> {
    fn new(scenario: &Scenario, task: &'a Task, seed: u64) -> Result<Self, SimulationError> {
        let path = scenario.instance.draw(scenario.steps, &mut Rng::new(seed))?;
        let (plant, mut state) = (path.first().clone(), scenario.initial_state.clone());
        if let Some((origin, _)) = &scenario.operating_point {
            vector::add_scaled(&mut state, 1.0, origin);
        }
        let start = Trajectory { input: vec![0.0; plant.inputs()], previous: state.clone(), state };
        Ok(Self {
            task,
            comparator: task.planner(&plant)?,
            zero_model: Plant::zeros(plant.states(), plant.inputs()),
            noise: vec![0.0; plant.states()],
            state_scale: 1.0 + vector::norm(&start.state),
            controlled: start.clone(),
            reference: start,
            valid_until: 0,
            path,
            plant,
            score: Episode::default(),
            comparator_diverged: false,
            signals: Vec::new(),
        })
    }

    /// Applies `controlled.input` and `noise`. A diverged episode's state is NaN, which is not passed
    /// to controllers.
    fn step(&mut self, step: u64, model: Option<&Plant>) {
        let Self { task, plant, controlled, reference, noise, score, .. } = self;
        if score.diverged {
            return;
        } else if step == self.valid_until {
            self.valid_until = self.path.write_model_at(step, plant).end;
            self.comparator.set_model(plant).ok();
        }
        self.comparator.plan(&reference.state, &mut reference.input);
        let reference_cost = task.stage_cost(step, &reference.state, &reference.input);
        let cost = task.stage_cost(step, &controlled.state, &controlled.input);
        reference.advance(plant, noise);
        controlled.advance(plant, noise);
        self.state_scale = self
            .state_scale
            .max(vector::norm(noise) + plant.b().norm() * vector::norm(&reference.input));
        let bound = (DIVERGENCE_RATIO * self.state_scale).min(check::MAX_ENTRY);
        let bounded =
            vector::norm(&controlled.state) <= bound && vector::norm(&reference.state) <= bound;
        if !(bounded && (cost - reference_cost).is_finite()) {
            score.diverged = true;
            self.comparator_diverged = vector::norm(&reference.state) > bound;
            return controlled.state.fill(f64::NAN);
        }
        score.regret += cost - reference_cost;
        score.comparator_cost += reference_cost;
        score.violation += task.limits().inputs().violation(&controlled.input);
        score.state_violation += task.limits().states().violation(&controlled.state);

        let has_plant_size = |model: &&Plant| model.b().shape() == plant.b().shape();
        let model = model.filter(has_plant_size).unwrap_or(&self.zero_model);
        score.estimation_error += model.distance(plant);
        score.prediction_regret -= vector::norm(noise);
        model.step(&controlled.previous, &controlled.input, noise);
        score.prediction_regret += vector::distance(noise, &controlled.state);
    }
}
