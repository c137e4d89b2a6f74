//! The claims of Muthirayan and Khargonekar, *A Meta-Learning Control Algorithm with Provable
//! Finite-Time Guarantees*.

pub mod across_episodes;
pub mod excitation;
pub mod single_episode;

use anyhow::Result;
use bench_report::{Claim, Prediction};
use lqr_core::Plant;
use meta::Rule;
use problem_io::registry::meta::Meta;

use super::support::episode_setups::build_nominal_plant;
use super::support::sweep::{Quantity, Sweep};

/// A target that holds the input at its limit, where the perturbation costs most.
const SATURATING_TARGET: [f64; 2] = [3.0; 2];
/// A target that the input can reach, so that regret depends on the model.
const REACHABLE_TARGET: [f64; 2] = [1.5, 0.8];
/// The error of each entry of a wrong prior.
const PRIOR_ERROR: f64 = 0.2;
const INITIAL_STATE: [f64; 2] = [1.0; 2];
const PUBLISHED: &str = "published rule";
/// The negative control of the rates that need the perturbation to shrink with `T`.
const CONSTANT_AMPLITUDE: &str = "published rule, amplitude 0.3 at every T";
const EXPONENT_TOLERANCE: f64 = 0.05;

/// The published controller with `e₀ = a₀ = 1`, whose first prior is the family's mean.
fn configure_published() -> Result<Meta> {
    let prior = Some(serde_json::to_value(build_nominal_plant()?)?);
    Ok(Meta { rule: Rule::Printed, amplitude: Some(1.0), prior, ..Meta::default() })
}

/// The same, with an `a₀` that cancels the factor `T^(−1/4)`.
fn configure_constant_amplitude(steps: f64) -> Result<Meta> {
    Ok(Meta { amplitude: Some(0.3 * steps.powf(0.25)), ..configure_published()? })
}

/// The family's mean, with each entry off by [`PRIOR_ERROR`].
fn build_wrong_prior() -> Result<serde_json::Value> {
    let mut prior = build_nominal_plant()?;
    prior.add_scaled(PRIOR_ERROR, &Plant::new([[1.0, -1.0], [1.0, 1.0]], [[1.0], [-1.0]])?);
    Ok(serde_json::to_value(prior)?)
}

/// The claim that `quantity` grows at most as `T^bound` in the row `label`, and not in `control`.
fn claim_exponent(
    sweep: &Sweep,
    source: &str,
    (quantity, bound): (Quantity, f64),
    [label, control]: [&str; 2],
) -> Claim {
    Claim::new(
        format!("exponent in T of {} ({source})", quantity.0),
        Prediction::at_most(bound).with_tolerance(EXPONENT_TOLERANCE),
        sweep.fit_exponent(label, quantity),
        (control, sweep.fit_exponent(control, quantity)),
    )
}
