//! Times the meta-learning paper's learner and controller.

use anyhow::Result;
use bench_suite::random_plant;
use excitation::{Perturbation, Rule};
use lqr_core::{Controller, Cost, Estimator, Exciter, Limits, Plant, Polytope, Rng};
use meta::{MetaController, Parameterization, Task};
use sysid::Ftrl;

use super::Bench;

const STEPS: u64 = 256;

/// Applies random inputs, which the learner observes.
struct RandomInputs(Ftrl, Rng);

impl Controller for RandomInputs {
    fn act(&mut self, _: &[f64], input: &mut [f64]) {
        input.fill_with(|| self.1.normal());
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.0.observe(state, input, next);
    }
}

fn simulate_episode(controller: &mut impl Controller, plant: &Plant, noise: f64) -> Vec<f64> {
    let (mut state, mut input) = (vec![0.0; plant.states()], vec![0.0; plant.inputs()]);
    let (mut next, mut rng) = (state.clone(), Rng::new(2));
    for _ in 0..STEPS {
        controller.act(&state, &mut input);
        plant.step(&state, &input, &mut next);
        next.iter_mut().for_each(|value| *value += noise * rng.normal());
        controller.observe(&state, &input, &next);
        std::mem::swap(&mut state, &mut next);
    }
    controller.end_episode();
    state
}

/// Means over an episode of 256 steps, in which every entry of the plant is unknown.
pub fn time_features(bench: &mut Bench) -> Result<()> {
    for (n, m) in [(2, 1), (6, 2), (12, 4)] {
        let (size, plant) = (format!("{n}×{m}"), random_plant(n, m, 0.8, &mut Rng::new(1))?);
        let (parameterization, block) =
            (Parameterization::unstructured(n, m)?, ((n + 1) * m + n) as u64);
        for (name, noise) in [("noiseless", 0.0), ("noisy", 0.05)] {
            let learner = Ftrl::new(parameterization.clone(), 0.1)?.with_block(block)?;
            bench.time(&format!("FTRL step, in blocks, {name}"), &size, STEPS, || {
                Ok(simulate_episode(&mut RandomInputs(learner.clone(), Rng::new(3)), &plant, noise))
            })?;
        }
        if n <= 6 {
            let learner = Ftrl::new(parameterization.clone(), 0.1)?;
            bench.time("FTRL step, every step, noisy", &size, STEPS, || {
                Ok(simulate_episode(&mut RandomInputs(learner.clone(), Rng::new(3)), &plant, 0.05))
            })?;
        }
        let set = Polytope::boxed(&vec![-1.0..=1.0; m])?;
        let (mut perturbation, mut input) =
            (Perturbation::new(Rule::Printed, n, &set, 0.1)?, vec![0.0; m]);
        let mut rng = Rng::new(4);
        bench.time("printed perturbation", &size, 1, || {
            input.fill_with(|| rng.uniform());
            perturbation.excite(&mut input);
            Ok(input[0])
        })?;
        let task = Task::new(Cost::identity(n, m), STEPS)?.with_horizon(16)?;
        let task = task.with_limits(Limits::free(n, m).with_inputs(set)?)?;
        let task = task.with_targets(0, &vec![1.0; n], &vec![0.0; m])?;
        let controller =
            MetaController::builder(&task, parameterization).step_size(10.0).build()?;
        bench.time("meta-learning controller step, first episode", &size, STEPS, || {
            Ok(simulate_episode(&mut controller.clone(), &plant, 0.0))
        })?;
    }
    Ok(())
}
