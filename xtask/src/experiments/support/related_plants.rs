//! Families of related plants with a target state, for episodes of the adaptive controller.

use anyhow::Result;
use bench_suite::{Instance, PlantFamily};
use lqr_core::{Matrix, Plant};
use problem_io::registry::meta::Meta;
use problem_io::registry::{ControllerKind, SimulationSetup};

use super::baselines::declare_scale;
use super::episode_setups;
use super::evaluation::{Entry, RunCounts};

pub struct RelatedPlants {
    pub center: Plant,
    pub family: PlantFamily,
    pub target: Vec<f64>,
}

impl RelatedPlants {
    pub const DESCRIPTION: &str = "Each draws a plant whose poles and input gain (±50%) differ from the family's mean, and \
        steers it from the origin to a target, with |u| ≤ 1 and noise of deviation σ.";

    /// The poles move by up to `pole_shift`, and `B` by up to half.
    fn new(center: Plant, pole_shift: f64, target: &[f64]) -> Result<Self> {
        let (a, b) = (center.a(), center.b());
        let directions = vec![
            Plant::new(&Matrix::identity(a.rows()) * pole_shift, b * 0.0)?,
            Plant::new(a * 0.0, b * 0.5)?,
        ];
        let family = PlantFamily::new(center.clone(), directions, 0.005)?;
        Ok(Self { center, family, target: target.to_vec() })
    }

    pub fn with_two_states() -> Result<Self> {
        Self::new(episode_setups::build_nominal_plant()?, 0.2, &[1.5, 0.8])
    }

    /// A chain with an input at each end.
    pub fn with_six_states() -> Result<Self> {
        let a =
            |i: usize, j: usize| [0.1, 0.55, 0.2].get((j + 1).wrapping_sub(i)).map_or(0.0, |&a| a);
        let b = |i: usize, j: usize| 0.6_f64.powi(i.abs_diff(5 * j) as i32);
        let center = Plant::new(Matrix::from_fn(6, 6, a), Matrix::from_fn(6, 2, b))?;
        Self::new(center, 0.08, &[1.5, 1.5, 1.2, 1.0, 0.8, 0.8])
    }

    /// `episode_count` episodes of `steps` steps on `plants`, with noise of deviation `sigma`.
    pub fn build_setup(
        &self,
        plants: impl Instance + 'static,
        steps: u64,
        sigma: f64,
        episode_count: usize,
    ) -> Result<SimulationSetup> {
        let task = episode_setups::build_task(steps, &self.target, self.center.inputs())?;
        episode_setups::build_setup(
            plants,
            task,
            &vec![0.0; self.target.len()],
            sigma,
            episode_count,
        )
    }

    /// The controller of Muthirayan and Khargonekar, with the family's mean as its fixed prior. Its
    /// episodes are then independent, so each run of `setup` needs only a few.
    pub fn tune_meta(
        &self,
        setup: &SimulationSetup,
        every_step: bool,
        run_counts: RunCounts,
    ) -> Result<Entry> {
        let prior = Some(serde_json::to_value(&self.center)?);
        let label = if every_step { "FTRL at every step, tuned" } else { "FTRL in blocks, tuned" };
        let parameters = [declare_scale("e₀", 256.0), ("a₀", 1e-4, 1e-9..=1.0)];
        Ok(Entry::tuned(
            label,
            setup,
            run_counts,
            parameters,
            move |[step_size, amplitude], config| {
                let (amplitude, prior) = (Some(amplitude), prior.clone());
                let kind = Meta {
                    step_size,
                    amplitude,
                    every_step,
                    learn_prior: false,
                    prior,
                    ..Meta::default()
                };
                Ok(kind.build_contender(config)?)
            },
        ))
    }
}
