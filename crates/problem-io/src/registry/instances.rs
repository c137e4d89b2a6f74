//! The lower-bound instances of Luo, Gupta and Kolar, and random plants of any size.

use std::sync::Arc;

use bench_suite::{HardInstance, Instance, Interpolation, Wandering, random_plant};
use lqr_core::{Cost, GainSchedule, Matrix, Rng, check, solve_dare};
use serde::{Deserialize, Serialize};

use super::{Environment, InstanceKind};
use crate::Result;

impl Environment {
    /// A lower-bound instance, with unit weights and noise, and the gain 0.
    ///
    /// # Errors
    /// If the instance is invalid.
    pub fn from_hard_instance(instance: HardInstance) -> Result<Self> {
        let gains = Some(GainSchedule::constant([[0.0]])?);
        Ok(Self {
            instance: Arc::new(instance),
            cost: Cost::identity(1, 1),
            noise: Matrix::identity(1),
            gains,
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Cassel {}

impl InstanceKind for Cassel {
    const NAME: &str = "cassel";
    const DESCRIPTION: &str = "x' = x/3 + bu + w with b = ±T^(-1/4)";

    fn build_environment(&self, _: u64) -> Result<Environment> {
        Environment::from_hard_instance(HardInstance::Cassel)
    }
}

macro_rules! define_hard_instances {
    ($($kind:ident $name:literal $description:literal)*) => {$(
        #[derive(Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(super) struct $kind {
            variation: f64,
        }

        impl Default for $kind {
            fn default() -> Self {
                Self { variation: 16.0 }
            }
        }

        impl InstanceKind for $kind {
            const NAME: &str = $name;
            const DESCRIPTION: &str = $description;

            fn build_environment(&self, _: u64) -> Result<Environment> {
                Environment::from_hard_instance(HardInstance::$kind { variation: self.variation })
            }
        }
    )*};
}

define_hard_instances! {
    Phases "phases" "as `cassel`, with b = ±(V/T)^(1/5) drawn anew in each phase; V is the `variation`"
    TwoScale "two-scale" "as `cassel`, with rare changes to b = ±1 among frequent ones to ±(V/T)^(1/6)"
    Flips "flips" "as `cassel`, with b = ±1 drawn anew with probability V/T at each step"
}

/// A random plant of any size, which may jump or drift.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Random {
    /// The number of states.
    pub states: usize,
    /// The number of inputs.
    pub inputs: usize,
    /// The spectral radius of `A`.
    pub radius: f64,
    /// The seed of the nominal plant.
    pub seed: u64,
    /// The number of jumps or drift segments in a run.
    pub changes: u64,
    /// The largest distance from the nominal plant.
    pub size: f64,
    /// Whether the plant jumps or drifts.
    pub between: Interpolation,
}

impl Default for Random {
    fn default() -> Self {
        Self {
            states: 4,
            inputs: 2,
            radius: 1.05,
            seed: 1,
            changes: 0,
            size: 0.5,
            between: Interpolation::Hold,
        }
    }
}

impl InstanceKind for Random {
    const NAME: &str = "random";
    const DESCRIPTION: &str = "a plant of spectral `radius` from `seed`, with `changes` jumps (`between` = \"hold\") or segments of drift (\"linear\") within `size` of it";

    /// The known gain is optimal for inputs that cost 30 times as much: stabilizing, and far from optimal.
    fn build_environment(&self, _: u64) -> Result<Environment> {
        let (n, m) = (self.states, self.inputs);
        check::count(
            "states and inputs",
            n.saturating_add(m) as u64,
            bench_suite::Scenario::MAX_SIZE,
        )?;
        let centre = random_plant(n, m, self.radius, &mut Rng::new(self.seed))?;
        let gain =
            solve_dare(&centre, &Cost::new(Matrix::identity(n), &Matrix::identity(m) * 30.0)?)?
                .gain()
                .clone();
        let instance: Arc<dyn Instance> = match self.changes {
            0 => Arc::new(centre),
            changes => {
                Arc::new(Wandering::new(centre, gain.clone(), changes, self.size, self.between)?)
            }
        };
        Ok(Environment {
            instance,
            cost: Cost::identity(n, m),
            noise: Matrix::identity(n),
            gains: Some(GainSchedule::constant(gain)?),
        })
    }
}
