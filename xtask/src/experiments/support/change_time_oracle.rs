//! A learner that is told when the plant changes and by how much, but not the new model.
//!
//! It incurs regret from identification and not from detection, so it is a reference. It is not
//! a lower bound: its excitation is isotropic, and it remembers no earlier regime.

use std::sync::Arc;

use bench_suite::{Contender, PlantPath};
use lqr_core::{Controller, Estimator, Matrix, Plant, Riccati, Rng, derive_seed, vector};
use nonstat::CertaintyEquivalent;
use problem_io::registry::SimulationSetup;
use rivals::WithWarmUp;

use super::baselines::{build_warm_up, declare_scale, declare_warm_up, get_baseline_gains};
use super::evaluation::{Entry, RunCounts};

/// The prior variance of each entry of `[A B]`, relative to the noise's.
const PRIOR_VARIANCE: f64 = 100.0;

/// Steps over which `[A B]` changes, with the variance that each adds to each column's entries.
struct Change {
    steps: std::ops::Range<u64>,
    column_variances: Vec<f64>,
}

/// `scale` multiplies the variances of a drift or, on a path without one, of the jumps.
fn list_changes(path: &PlantPath, scale: f64) -> Arc<[Change]> {
    let describe = |pair: &[(u64, Plant)]| {
        let steps = if path.is_drifting() { pair[0].0 + 1 } else { pair[1].0 }..pair[1].0 + 1;
        let (difference, length) =
            (&pair[1].1.theta() - &pair[0].1.theta(), (steps.end - steps.start) as f64);
        let scale = if path.is_drifting() && length == 1.0 { 1.0 } else { scale };
        let compute_variance = |j| {
            scale * vector::norm(difference.col(j)).powi(2) / (length * difference.rows() as f64)
        };
        Change { steps, column_variances: (0..difference.cols()).map(compute_variance).collect() }
    };
    path.frames().windows(2).map(describe).collect()
}

fn find_change(changes: &[Change], step: u64) -> Option<&Change> {
    let index = changes.partition_point(|change| change.steps.end <= step);
    changes.get(index).filter(|change| change.steps.contains(&step))
}

/// A Kalman filter for the rows of `[A B]` under unit noise, with the changes as its process noise.
struct ParameterFilter {
    changes: Arc<[Change]>,
    step: u64,
    theta: Matrix,
    covariance: Matrix,
    model: Plant,
    /// `z`, `Pz` and the innovation.
    buffers: [Vec<f64>; 3],
}

impl Estimator for ParameterFilter {
    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        if let Some(change) = find_change(&self.changes, self.step) {
            (change.column_variances.iter().enumerate())
                .for_each(|(j, variance)| self.covariance[(j, j)] += variance);
        }
        self.step += 1;
        let [regressor, direction, innovation] = &mut self.buffers;
        regressor[..state.len()].copy_from_slice(state);
        regressor[state.len()..].copy_from_slice(input);
        self.covariance.mul_vec(regressor, direction);
        let precision = 1.0 / (1.0 + vector::dot(regressor, direction));
        innovation.copy_from_slice(next);
        self.theta.add_mul_vec(-1.0, regressor, innovation);
        self.theta.add_outer(precision, innovation, direction);
        self.covariance.add_outer(-precision, direction, direction);
    }

    fn estimate(&mut self) -> &Plant {
        self.covariance.symmetrize();
        self.model.set_theta(&self.theta).ok();
        &self.model
    }
}

/// Certainty equivalence on the filter, with a dither that decays as `t^(−1/4)` from each jump.
struct ChangeTimeOracle {
    controller: CertaintyEquivalent<ParameterFilter, Riccati>,
    changes: Arc<[Change]>,
    sigma: f64,
    step: u64,
    last_jump_step: u64,
    rng: Rng,
}

impl Controller for ChangeTimeOracle {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        if find_change(&self.changes, self.step)
            .is_some_and(|change| change.steps == (self.step..self.step + 1))
        {
            self.last_jump_step = self.step;
        }
        self.step += 1;
        self.controller.act(state, input);
        let deviation = self.sigma / ((self.step - self.last_jump_step) as f64).sqrt().sqrt();
        input.iter_mut().for_each(|input| *input += deviation * self.rng.normal());
    }

    fn observe(&mut self, state: &[f64], input: &[f64], next: &[f64]) {
        self.controller.observe(state, input, next);
    }
}

/// The oracle for `path`, which must be the plant of every run of `setup`.
pub fn tune_change_time_oracle(
    setup: &SimulationSetup,
    path: &PlantPath,
    run_counts: RunCounts,
) -> Entry {
    let ([warm_up_steps, warm_up_sigma], path) = (declare_warm_up(8.0, setup), path.clone());
    let parameters = [
        declare_scale("variance factor", 1.0),
        declare_scale("σ", 0.5),
        warm_up_steps,
        warm_up_sigma,
    ];
    Entry::tuned(
        "change-time oracle, tuned",
        setup,
        run_counts,
        parameters,
        move |[scale, sigma, steps, first_sigma], config| {
            let (cost, gains, changes) =
                (config.cost.clone(), get_baseline_gains(config)?, list_changes(&path, scale));
            Ok(Contender::new("oracle", move |seed| {
                let (n, m) = (cost.states(), cost.inputs());
                let filter = ParameterFilter {
                    changes: changes.clone(),
                    step: 0,
                    theta: Matrix::zeros(n, n + m),
                    covariance: &Matrix::identity(n + m) * PRIOR_VARIANCE,
                    model: Plant::zeros(n, m),
                    buffers: [n + m, n + m, n].map(|length| vec![0.0; length]),
                };
                let oracle = ChangeTimeOracle {
                    controller: CertaintyEquivalent::new(
                        filter,
                        Riccati::new(&cost),
                        0.0,
                        gains.clone(),
                        seed,
                    )?,
                    changes: changes.clone(),
                    sigma,
                    step: 0,
                    last_jump_step: 0,
                    rng: Rng::new(derive_seed(seed, 1)),
                };
                WithWarmUp::new(
                    oracle,
                    Some(build_warm_up(steps, first_sigma)),
                    gains.clone(),
                    seed,
                )
            }))
        },
    )
}
