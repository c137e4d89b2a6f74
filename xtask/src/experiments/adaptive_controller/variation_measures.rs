//! Candidate measures of how hard a changing plant is, for open question Q3.

use anyhow::Result;
use bench_report::Interval;
use bench_suite::RandomProblem;
use lqr_core::{Matrix, solve_dare, solve_lyapunov, vector};

pub const MEASURE_NAMES: [&str; 3] = ["jumps", "variation V", "gain variation G"];

/// The number of jumps, `V = Σ ‖ΔΘ‖_F`, and `G = Σ √tr(ΔKᵀ H ΔK Σ)` over the optimal gains `K`.
///
/// Each term of `G` is, to second order, the root of the excess cost per step of keeping the old
/// gain. So `G` ignores changes that do not matter for control, and the choice of state coordinates.
pub fn compute_measures(
    RandomProblem { path, cost, .. }: &RandomProblem,
    steps: u64,
) -> Result<[f64; 3]> {
    let is_jump = |pair: &&[(u64, _)]| !path.is_drifting() || pair[1].0 == pair[0].0 + 1;
    let (mut gain_variation, mut previous_gain) =
        (0.0, solve_dare(path.first(), cost)?.gain().clone());
    for (_, plant) in &path.frames()[1..] {
        let lqr = solve_dare(plant, cost)?;
        let covariance =
            solve_lyapunov(&plant.closed_loop(lqr.gain()), &Matrix::identity(plant.states()))?;
        let change = lqr.gain() - &previous_gain;
        gain_variation += (lqr.input_hessian() * &change).inner(&(&change * &covariance)).sqrt();
        previous_gain.copy_from(lqr.gain());
    }
    Ok([
        path.frames().windows(2).filter(is_jump).count() as f64,
        path.variation(steps),
        gain_variation,
    ])
}

/// Pearson's correlation, with the 95% interval of Fisher's transformation.
pub fn compute_correlation(samples: [Vec<f64>; 2]) -> Interval {
    let count = samples[0].len() as f64;
    let [x, y] = samples.map(|values| {
        let mean = values.iter().sum::<f64>() / count;
        Vec::from_iter(values.iter().map(|value| value - mean))
    });
    let (value, margin) =
        (vector::dot(&x, &y) / (vector::norm(&x) * vector::norm(&y)), 1.96 / (count - 3.0).sqrt());
    Interval {
        value,
        lower: (value.atanh() - margin).tanh(),
        upper: (value.atanh() + margin).tanh(),
    }
}
