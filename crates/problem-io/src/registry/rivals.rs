//! Other papers' controllers, and the plants on which they are usually compared.

use std::sync::Arc;

use bench_suite::{Contender, Interpolation, PlantPath, Scenario};
use lqr_core::{Cost, GainSchedule, Matrix, Plant, check, solve_dare};
use rivals::{
    CertaintyEquivalence, Deepo, GradientPerturbation, Optimism, RewardBiased, Stabl, Thompson,
};
use serde::{Deserialize, Serialize};

use super::{ControllerConfig, ControllerKind, Environment, InstanceKind};
use crate::Result;

macro_rules! impl_rival_kinds {
    ($($kind:ident $name:literal $description:literal $(takes $model:ident)?;)*) => {$(
        impl ControllerKind for $kind {
            const NAME: &str = $name;
            const DESCRIPTION: &str = $description;

            fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
                let kind = Self { $($model: config.model.clone(),)? ..self.clone() };
                let (cost, gains) = (config.cost.clone(), config.gains_or_zero()?);
                let build = move |seed| kind.build(&cost, gains.clone(), seed);
                build(0)?;
                Ok(config.build_projected_contender($name, build))
            }
        }
    )*};
}

impl_rival_kinds! {
    CertaintyEquivalence "certainty-equivalence" "Mania et al.: the estimate's gain, refitted as the data grow by `growth`, plus noise of deviation `sigma`·t^(-1/4)";
    Thompson "thompson" "Abeille and Lazaric: the gain of a model drawn with `spread` times the posterior's deviation, for at most `period` steps";
    Optimism "optimism" "Abbasi-Yadkori and Szepesvári: the gain of the lowest-cost model within `radius` times the estimate's typical error";
    GradientPerturbation "gradient-perturbation" "Agarwal et al.: feedback on the last `memory` disturbances, learned at `rate`, around the known model or else the warm-up's estimate" takes model;
    Stabl "stabl" "Lale et al.: `optimism`, plus noise of deviation `sigma` for `exploration_steps` steps, keeping each gain for `min_epoch_steps` steps";
    RewardBiased "reward-biased" "Mete et al.: the gain of the model within `radius` that minimizes the squared error plus `bias`·√t times its optimal cost";
    Deepo "deepo" "Zhao et al.: a policy gradient step at `rate` after each sample, from the covariances of about `memory` steps, plus noise of deviation `sigma`";
}

/// The example of Dean et al., *Regret Bounds for Robust Adaptive Control of the Linear Quadratic
/// Regulator*, with their weights and first gain. The fault is an addition.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Laplacian {
    /// The number of states, and of inputs.
    pub states: usize,
    /// The severity of the actuator fault half way through the run, from 0 to 1.
    pub change: f64,
}

impl Default for Laplacian {
    fn default() -> Self {
        Self { states: 3, change: 0.0 }
    }
}

impl InstanceKind for Laplacian {
    const NAME: &str = "laplacian";
    const DESCRIPTION: &str = "Dean et al.'s chain of unstable `states`; half way, its first three actuators have a fault of severity `change`";

    fn build_environment(&self, steps: u64) -> Result<Environment> {
        let (n, change) = (self.states, self.change);
        check::count("states", n as u64, Scenario::MAX_SIZE / 2)?;
        check::range("states", n as f64, n >= 3, "at least 3")?;
        check::range("change", change, (0.0..=1.0).contains(&change), "from 0 to 1")?;
        let a =
            Matrix::from_fn(n, n, |i, j| [1.01, 0.01].get(i.abs_diff(j)).copied().unwrap_or(0.0));
        let (identity, mut b) = (Matrix::identity(n), Matrix::identity(n));
        (b[(0, 0)], b[(1, 1)], b[(1, 2)]) = (1.0 + change, 1.0 - 0.3 * change, 0.5 * change);
        let (plant, changed) = (Plant::new(&a, &identity)?, Plant::new(a, b)?);
        build_dean_environment(vec![(0, plant), (steps.div_ceil(2).max(1), changed)])
    }
}

/// The second example of Dean et al., whose open loop has large transients.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LargeTransient {}

impl InstanceKind for LargeTransient {
    const NAME: &str = "large-transient";
    const DESCRIPTION: &str =
        "Dean et al.'s three states, with 2 on the diagonal of A and 4 below it";

    fn build_environment(&self, _: u64) -> Result<Environment> {
        let a = [[2.0, 0.0, 0.0], [4.0, 2.0, 0.0], [0.0, 4.0, 2.0]];
        build_dean_environment(vec![(0, Plant::new(a, Matrix::identity(3))?)])
    }
}

/// `Q = 10I`, `R = I` and unit noise, with the optimal gain for `Q = 0.001I` as the known one.
fn build_dean_environment(frames: Vec<(u64, Plant)>) -> Result<Environment> {
    let identity = Matrix::identity(frames[0].1.states());
    let low_gain_solution = solve_dare(&frames[0].1, &Cost::new(&identity * 1e-3, &identity)?)?;
    Ok(Environment {
        instance: Arc::new(PlantPath::new(frames, Interpolation::Hold)?),
        cost: Cost::new(&identity * 10.0, &identity)?,
        gains: Some(GainSchedule::constant(low_gain_solution.gain())?),
        noise: identity,
    })
}
