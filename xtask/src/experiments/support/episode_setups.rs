//! Episodic problems. Muthirayan and Khargonekar give no example, so the plant is ours.

use adaptive::AdaptiveBuilder;
use anyhow::Result;
use bench_suite::{Contender, Instance, Noise, PlantFamily, Scenario};
use lqr_core::{Cost, Limits, Matrix, Plant, Polytope};
use mpc::Task;
use problem_io::registry::learners::Adaptive;
use problem_io::registry::{ControllerConfig, ControllerKind, SimulationSetup};

/// The largest difference between an entry of an episode's plant and the nominal plant's.
const SPREAD: f64 = 0.05;
pub const DESCRIPTION: &str = "Each episode draws every entry of A = [0.6 0.3; −0.2 0.5] and B = (0.5, 1) within 0.05 of \
    those values. There is no noise. The cost is |x − r|² + 0.1u², with |u| ≤ 1 and an MPC horizon of 16 steps.";

pub fn build_nominal_plant() -> Result<Plant> {
    Ok(Plant::new([[0.6, 0.3], [-0.2, 0.5]], [[0.5], [1.0]])?)
}

pub fn build_family() -> Result<PlantFamily> {
    Ok(PlantFamily::new(build_nominal_plant()?, Vec::new(), SPREAD)?)
}

/// `steps` steps towards `target`, with `input_count` inputs that each lie in `[−1, 1]`.
pub fn build_task(steps: u64, target: &[f64], input_count: usize) -> Result<Task> {
    let (n, m) = (target.len(), input_count);
    let limits = Limits::free(n, m).with_inputs(Polytope::boxed(&vec![-1.0..=1.0; m])?)?;
    let task = Task::new(Cost::new(Matrix::identity(n), &Matrix::identity(m) * 0.1)?, steps)?;
    Ok(task.with_limits(limits)?.with_horizon(16)?.with_targets(0, target, &vec![0.0; m])?)
}

/// `episode_count` episodes of `task` from `initial_state`, with noise of deviation `sigma`.
pub fn build_setup(
    plants: impl Instance + 'static,
    task: Task,
    initial_state: &[f64],
    sigma: f64,
    episode_count: usize,
) -> Result<SimulationSetup> {
    let cost = task.cost().clone();
    let scenario = Scenario::new(plants, cost.clone(), task.steps())?
        .with_noise(Noise::gaussian(&Matrix::identity(cost.states()) * sigma.powi(2))?)?
        .with_initial_state(initial_state)?
        .with_episodes(task.clone(), episode_count)?;
    let config = ControllerConfig {
        limits: task.limits().clone(),
        task: Some(task),
        ..ControllerConfig::new(cost)
    };
    Ok(SimulationSetup { scenario, config })
}

/// The adaptive controller's options for a setup whose task tracks `target`.
pub fn configure_adaptive(setup: &SimulationSetup, target: &[f64]) -> AdaptiveBuilder {
    Adaptive::default()
        .options(&setup.config)
        .targets(target, &vec![0.0; setup.config.cost.inputs()])
}

pub fn build_adaptive(setup: &SimulationSetup, target: &[f64]) -> Contender {
    let options = configure_adaptive(setup, target);
    Contender::new(Adaptive::NAME, move |seed| options.clone().seed(seed).build())
}
