//! The bias of least squares on closed-loop data from two close models.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, Interval, Plot, Prediction, Section, Table};
use bench_suite::RunStatistic;
use bench_suite::runner::JobRunner;
use lqr_core::{Estimator, Rng, derive_seed};
use sysid::LeastSquares;

use crate::experiments::Options;
use crate::experiments::support::sweep::add_points;

const A: f64 = 0.5;
const B: f64 = 1.0;
const GAIN: f64 = 0.3;
/// `δ`, the change of `a` halfway.
const MODEL_CHANGE: f64 = 0.05;
/// The values of `α`, the change of the feedback halfway.
const GAIN_CHANGES: [f64; 5] = [1e-3, 3e-3, 1e-2, 3e-2, 1e-1];
const DITHER: f64 = 0.3;
const STEPS: usize = 8000;

/// `(b̂ − b)/δ` after one run with unit process noise.
fn compute_relative_error(gain_change: f64, dither: f64, seed: u64) -> Result<f64> {
    let (mut fit, mut rng, mut state) = (LeastSquares::new(1, 1)?, Rng::new(seed), 0.0);
    for (a, feedback) in [(A, -GAIN), (A + MODEL_CHANGE, gain_change - GAIN)] {
        for _ in 0..STEPS / 2 {
            let input = feedback * state + dither * rng.normal();
            let next = a * state + B * input + rng.normal();
            fit.observe(&[state], &[input], &[next]);
            state = next;
        }
    }
    Ok((fit.estimate().b()[(0, 0)] - B) / MODEL_CHANGE)
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let run_count = options.select(100, 1000, 4000);
    let errors = runner.measure("ols-bias", &GAIN_CHANGES, |&gain_change| {
        let sample = |dither| -> Result<Vec<_>> {
            (0..run_count)
                .map(|run| {
                    compute_relative_error(gain_change, dither, derive_seed(options.seed, run))
                })
                .collect()
        };
        anyhow::Ok([sample(0.0)?, sample(DITHER)?])
    })?;
    let [undithered, dithered] = [0, 1].map(|column| {
        Vec::from_iter(
            GAIN_CHANGES
                .into_iter()
                .zip(errors.iter().map(|row| RunStatistic::mean(row[column].iter().copied()))),
        )
    });
    let title = "Bias of the fitted b, over the distance δ between the models";
    let mut table =
        Table::new("ols-bias", title, ["change of gain α", "1/α", "without dither", "with dither"]);
    for ((alpha, without), (_, with)) in undithered.iter().zip(&dithered) {
        table.push([
            Cell::from(*alpha),
            alpha.recip().into(),
            without.clone().into(),
            with.clone().into(),
        ]);
    }
    let mut plot = Plot::new("ols-bias", title, Axis::log("change of gain α"), Axis::log("bias/δ"));
    add_points(&mut plot, "without dither", &undithered);
    add_points(&mut plot, "with dither", &dithered);
    plot.add_guide("a bias of δ", GAIN_CHANGES.map(|alpha| (alpha, 1.0)));
    let find_largest = |points: &[(f64, RunStatistic)]| {
        Interval::max(points.iter().flat_map(|(_, bias)| [bias.clone(), bias * -1.0]))
    };
    Ok(Section {
        description: format!(
            "A scalar plant runs in closed loop with unit process noise. Halfway through {STEPS} steps, a grows by δ = {MODEL_CHANGE} and \
             the feedback by α. Without dither the fit tends to b + δ/α; the dither has deviation {DITHER}."
        ),
        tables: vec![table],
        plots: vec![plot],
        claims: vec![
            Claim::new(
                "bias/δ without dither, at α = 0.001",
                Prediction::near(1.0 / GAIN_CHANGES[0], 0.1 / GAIN_CHANGES[0]),
                undithered[0].1.clone(),
                ("with dither", dithered[0].1.clone()),
            ),
            Claim::new(
                "largest |bias|/δ with dither",
                Prediction::at_most(1.0),
                find_largest(&dithered),
                ("without dither", find_largest(&undithered)),
            ),
        ],
        ..Section::default()
    })
}
