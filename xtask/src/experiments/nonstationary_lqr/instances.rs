//! Plants for these experiments. The random ones have a fixed number of large changes: a Poisson
//! count would be the largest source of variance in their regret.

use std::sync::Arc;

use anyhow::Result;
use bench_suite::{HardInstance, Instance, Interpolation, PlantPath};
use lqr_core::{Cost, GainSchedule, Matrix, Plant, ProblemError, Rng};
use problem_io::registry::{Environment, SimulationSetup};

/// A run of `steps` steps with identity weights and noise covariance, and the baseline `gain`.
pub fn build_setup(
    instance: impl Instance + 'static,
    gain: impl Into<Matrix>,
    steps: f64,
) -> Result<SimulationSetup> {
    let gain = gain.into();
    let (m, n) = gain.shape();
    let environment = Environment {
        instance: Arc::new(instance),
        cost: Cost::identity(n, m),
        noise: Matrix::identity(n),
        gains: Some(GainSchedule::constant(gain)?),
    };
    Ok(environment.build_setup(steps as u64)?)
}

/// `x' = x/3 + bu + w`.
pub fn build_scalar_plant(b: f64) -> Result<Plant, ProblemError> {
    Plant::new([[1.0 / 3.0]], [[b]])
}

/// Three coupled states with two unstable modes, and two inputs.
pub fn build_unstable_plant() -> Result<Plant> {
    Ok(Plant::new(
        [[1.05, 0.3, 0.0], [0.0, 0.7, 0.3], [0.1, 0.0, 1.0]],
        [[1.0, 0.0], [0.3, 0.2], [0.0, 1.0]],
    )?)
}

/// A gain that stabilizes that plant, and is far from optimal.
pub const UNSTABLE_PLANT_GAIN: [[f64; 3]; 2] = [[0.3, 0.1, 0.0], [0.0, 0.0, 0.3]];

/// The scalar plant with `b = ±1`, whose sign flips once in each of `V/2` equal parts of the run, at
/// a uniformly random step.
pub struct StratifiedFlips {
    pub variation: f64,
}

impl Instance for StratifiedFlips {
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        let (flip_count, mut b) = ((self.variation / 2.0) as u64, rng.sign());
        let (length, mut frames) = (steps / flip_count, vec![(0, build_scalar_plant(b)?)]);
        for index in 0..flip_count {
            b = -b;
            frames.push((
                index * length + 1 + rng.uniform_index(length as usize - 1) as u64,
                build_scalar_plant(b)?,
            ));
        }
        PlantPath::new(frames, Interpolation::Hold)
    }
}

/// [`HardInstance::TwoScale`], conditioned on its expected number of large changes, which is `V/2`.
pub struct ConditionedTwoScale {
    pub variation: f64,
}

impl Instance for ConditionedTwoScale {
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        loop {
            let path = HardInstance::TwoScale { variation: self.variation }.draw(steps, rng)?;
            let large_count =
                path.frames().iter().filter(|(_, plant)| plant.b().norm() == 1.0).count();
            if large_count == (self.variation / 2.0) as usize {
                return Ok(path);
            }
        }
    }
}
