//! Trimtab's own aims for the adaptive controller, which always has its defaults here.

pub mod disturbance_forecasts;
mod input_constraints;
pub mod linear_variation;
mod noise_distributions;
mod predictable_disturbances;
mod recurring_regimes;
mod switching_episodes;
mod untuned_episodes;
mod untuned_plants;
mod variation_measures;

use anyhow::Result;
use bench_report::Section;
use bench_suite::runner::JobRunner;

use super::Options;

/// Open questions Q3 and Q5 of Luo, Gupta and Kolar.
pub fn run_untuned(runner: &JobRunner, options: Options) -> Result<Section> {
    Section::join([untuned_plants::run(runner, options), untuned_episodes::run(runner, options)])
}

/// Open question Q1, and other cases outside the theory's assumptions.
pub fn run_disturbances(runner: &JobRunner, options: Options) -> Result<Section> {
    Section::join([
        predictable_disturbances::run(runner, options),
        noise_distributions::run(runner, options),
        input_constraints::run(runner, options),
    ])
}

/// A model-based counterpart of open question Q8.
pub fn run_meta_nonstationary(runner: &JobRunner, options: Options) -> Result<Section> {
    Section::join([
        recurring_regimes::run(runner, options),
        switching_episodes::run(runner, options),
    ])
}
