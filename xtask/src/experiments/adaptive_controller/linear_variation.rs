//! Open question Q2: the regret per step when the variation is `V = εT`.

use std::sync::Arc;

use anyhow::Result;
use bench_report::{Claim, Interval, Prediction, Section};
use bench_suite::runner::JobRunner;
use bench_suite::{Interpolation, Wandering};
use lqr_core::{Cost, GainSchedule, Matrix};
use problem_io::registry::learners::Adaptive;
use problem_io::registry::nonstationary_lqr::FixedGain;
use problem_io::registry::{ControllerKind, Environment};

use crate::experiments::Options;
use crate::experiments::support::baselines::{
    TUNED_RESTART, scale_restart, tune_forgetting, tune_restart,
};
use crate::experiments::support::episode_setups::build_nominal_plant;
use crate::experiments::support::evaluation::{Entry, RunCounts, compute_partial_regret};
use crate::experiments::support::sweep::{Quantity, Sweep, add_slope_guide, list_powers_of_two};

/// The typical distance between consecutive keyframes.
const KEYFRAME_DISTANCE: f64 = 0.5;
/// It leaves out the warm-up. With `T` fixed, it has the exponents of the regret per step.
const LATE_REGRET: Quantity = Quantity("late regret", |run| compute_partial_regret(run, 50, 100));

/// A plant with two states whose total variation is about `variation`.
fn build_environment(variation: f64, between: Interpolation) -> Result<Environment> {
    let (change_count, gain) =
        ((variation / KEYFRAME_DISTANCE).round() as u64, Matrix::zeros(1, 2));
    let radius = KEYFRAME_DISTANCE / 2f64.sqrt();
    Ok(Environment {
        instance: Arc::new(Wandering::new(
            build_nominal_plant()?,
            gain.clone(),
            change_count,
            radius,
            between,
        )?),
        cost: Cost::identity(2, 1),
        noise: Matrix::identity(2),
        gains: Some(GainSchedule::constant(gain)?),
    })
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps: u64 = options.select(1 << 12, 1 << 15, 1 << 17);
    let rates = list_powers_of_two(options.select(-10, -14, -14), -8, 2);
    let (tuning, scored) = options.select((1, 8), (2, 12), (8, 24));
    let cases = [("drift", Interpolation::Linear), ("jumps", Interpolation::Hold)];
    let sweeps = cases.map(|(name, between)| {
        Sweep::measure(
            runner,
            &format!("linear-variation-{name}"),
            ("ε", &rates),
            options,
            |rate| {
                let setup = build_environment(rate * steps as f64, between)?.build_setup(steps)?;
                let (restart, run_counts) =
                    (scale_restart(1.0 / rate), RunCounts { tuning, scored });
                Ok(vec![
                    Entry::from_kind(&FixedGain {}, &setup, scored.max(32))?,
                    tune_restart(&setup, &restart, run_counts).with_objective(LATE_REGRET.1),
                    tune_forgetting(&setup, restart.window as f64, run_counts)
                        .with_objective(LATE_REGRET.1),
                    Entry::from_kind(&Adaptive::default(), &setup, scored)?,
                ])
            },
        )
    });
    let description = format!(
        "Runs of {steps} steps with V = εT, of which the second half is scored. The plant has two states, and drifts or jumps between \
         random models about {KEYFRAME_DISTANCE} apart. The baselines are tuned for each ε."
    );
    let mut section = Section { description, ..Section::default() };
    for ((name, _), sweep) in cases.into_iter().zip(sweeps) {
        let (sweep, title) = (sweep?, format!("Regret of the second half: {name}"));
        let mut plot = sweep.plot(&title, LATE_REGRET);
        add_slope_guide(
            &mut plot,
            "ε^(2/5)",
            0.4,
            &sweep.compute_means(Adaptive::NAME, LATE_REGRET),
        );
        section.plots.push(plot);
        section.tables.extend([sweep.tabulate(&title, LATE_REGRET), sweep.tabulate_tuning()]);
        let find_worst_ratio = |label| {
            Interval::min(
                sweep
                    .compute_ratios([TUNED_RESTART, label], LATE_REGRET)
                    .into_iter()
                    .map(|point| point.1),
            )
        };
        section.claims.extend([
            Claim::new(
                format!("exponent in ε of adaptive's regret, {name}"),
                Prediction::at_least(0.4).with_tolerance(0.1),
                sweep.fit_exponent(Adaptive::NAME, LATE_REGRET),
                ("the fixed gain", sweep.fit_exponent(FixedGain::NAME, LATE_REGRET)),
            ),
            Claim::new(
                format!("tuned RestartLQR's regret over adaptive's at the worst ε, {name}"),
                Prediction::at_least(1.0),
                find_worst_ratio(Adaptive::NAME),
                ("the fixed gain in place of adaptive", find_worst_ratio(FixedGain::NAME)),
            ),
        ]);
    }
    Ok(section)
}
