//! Estimates how long information about `B` stays useful, which sets the size of the probes.

use lqr_core::Matrix;
use meta::LearnedPrior;
use nonstat::ChangeBelief;

/// A run is expected to last this many more steps than it has lasted so far.
const PRIOR_LIFETIME: f64 = 9000.0;
/// Too little information costs more than too much, and the priors can overstate it.
const LIFETIME_MARGIN: f64 = 1.4;
/// Under drift, information lasts this many times the steps in which its variance doubles.
const DRIFT_LIFETIME_FACTOR: f64 = 2.0;

/// Returns the number of steps for which information gained at `episode_step` is useful, and the
/// probability per step of a jump that matters. `input_covariance` is the column covariance of `B`.
pub(super) fn estimate_lifetime(
    estimator: &ChangeBelief,
    prior: Option<&LearnedPrior>,
    episode_step: u64,
    input_covariance: &Matrix,
    input_hessian: &Matrix,
) -> (f64, f64) {
    let (steps, mut hazard) = (estimator.steps() as f64, estimator.hazard());
    let regime_count = (hazard * steps).max(1.0 + estimator.changes().len() as f64);
    let mut lifetime = (PRIOR_LIFETIME + steps) / regime_count * LIFETIME_MARGIN;
    let episode_length = prior.map(LearnedPrior::steps);
    if let Some(length) = episode_length.filter(|&length| (episode_step as f64) < 1.5 * length) {
        let remaining = (length - episode_step as f64).max(0.0);
        lifetime = lifetime.min(remaining);
        // Detection is not worth probing for if a jump is unlikely in the rest of the episode.
        hazard *= (remaining * hazard - 0.1).clamp(0.0, 1.0);
    }
    let (mut variance, mut growth) = (0.0, 0.0);
    let diffusions = estimator.diffusion().skip(estimator.noise().rows());
    for (j, diffusion) in diffusions.take(input_hessian.rows()).enumerate() {
        variance += input_covariance[(j, j)] / input_hessian[(j, j)];
        growth += diffusion / input_hessian[(j, j)];
    }
    (lifetime.min(DRIFT_LIFETIME_FACTOR * variance / growth), hazard)
}
