//! The fixed gain and the non-stationary LQR algorithms of Luo, Gupta and Kolar.

use bench_suite::Contender;
use lqr_core::ProblemError;
use nonstat::{DoublingPhases, Explorer, RestartLqr, Schedule};
use serde::{Deserialize, Serialize};

use super::{ControllerConfig, ControllerKind};
use crate::Result;

fn build_phased_contender<S: Schedule + Send + Sync + 'static>(
    name: &str,
    schedule: S,
    config: &ControllerConfig,
) -> Result<Contender> {
    let (cost, gains) = (config.cost.clone(), config.gains_or_zero()?);
    Ok(if config.limits.inputs().is_unconstrained() {
        let parts = (schedule.clone(), cost.clone(), gains.clone());
        Contender::vectorized(name, move |seeds| {
            Explorer::lanes(parts.0.clone(), &parts.1, parts.2.clone(), seeds)
        })
        .with_scalar_version(move |seed| {
            Explorer::new(schedule.clone(), &cost, gains.clone(), seed)
        })
    } else {
        config.build_projected_contender(name, move |seed| {
            Explorer::new(schedule.clone(), &cost, gains.clone(), seed)
        })
    })
}

/// The known gain, with no learning.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FixedGain {}

impl ControllerKind for FixedGain {
    const NAME: &str = "fixed-gain";
    const DESCRIPTION: &str = "applies the known gain, or no feedback if there is none";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        let gains = config.gains_or_zero()?;
        Ok(if config.limits.inputs().is_unconstrained() {
            Contender::fixed_gain(gains)
        } else {
            config.build_projected_contender(Self::NAME, move |_| {
                Ok::<_, ProblemError>(lqr_core::FixedGain::<f64>::new(gains.clone()))
            })
        })
    }
}

/// Naive exploration in phases of doubling length.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Doubling {
    /// The number of steps in the first phase.
    pub first_phase: u64,
    /// The excitation variance times the square root of the phase length.
    pub exploration: f64,
}

impl Default for Doubling {
    fn default() -> Self {
        Self { first_phase: DoublingPhases::FIRST_PHASE, exploration: DoublingPhases::EXPLORATION }
    }
}

impl ControllerKind for Doubling {
    const NAME: &str = "doubling";
    const DESCRIPTION: &str = "naive exploration: phases double from `first_phase` steps, with noise variance `exploration`/√length";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        build_phased_contender(
            Self::NAME,
            DoublingPhases::new(self.first_phase, self.exploration)?,
            config,
        )
    }
}

/// RestartLQR: a new estimate from each window.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    /// The number of steps in a window.
    pub window: u64,
    /// The standard deviation of the excitation.
    pub sigma: f64,
}

impl Default for Restart {
    fn default() -> Self {
        Self { window: 1000, sigma: 0.2 }
    }
}

impl ControllerKind for Restart {
    const NAME: &str = "restart";
    const DESCRIPTION: &str =
        "RestartLQR: a new estimate from each `window` steps, with noise of deviation `sigma`";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        build_phased_contender(Self::NAME, RestartLqr::new(self.window, self.sigma)?, config)
    }
}

/// Doubling phases that restart when a multi-scale test detects a change.
#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdaptiveRestart {
    /// The number of steps in the first phase.
    pub first_phase: u64,
    /// The excitation variance times the square root of the phase length.
    pub exploration: f64,
    /// The threshold of that test.
    pub threshold: f64,
}

impl Default for AdaptiveRestart {
    fn default() -> Self {
        let Doubling { first_phase, exploration } = Doubling::default();
        Self { first_phase, exploration, threshold: nonstat::AdaptiveRestart::THRESHOLD }
    }
}

impl ControllerKind for AdaptiveRestart {
    const NAME: &str = "adaptive-restart";
    const DESCRIPTION: &str =
        "epochs of `doubling` that end when a multi-scale test exceeds its `threshold`";

    fn build_contender(&self, config: &ControllerConfig) -> Result<Contender> {
        let phases = DoublingPhases::new(self.first_phase, self.exploration)?;
        build_phased_contender(
            Self::NAME,
            nonstat::AdaptiveRestart::new(phases, self.threshold)?,
            config,
        )
    }
}
