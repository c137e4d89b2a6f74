//! The main theorem: adaptive restart, with constants that depend on neither `T` nor `V`, against
//! RestartLQR that is tuned for both.

use anyhow::Result;
use bench_report::{Claim, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Interpolation, RunStatistic};
use problem_io::registry::instances::Random;
use problem_io::registry::nonstationary_lqr::{AdaptiveRestart, Doubling, FixedGain, Restart};
use problem_io::registry::{ControllerKind, InstanceKind};

use super::EXPONENT_TOLERANCE;
use super::instances::{StratifiedFlips, build_setup};
use super::restart_timeline::Timeline;
use crate::experiments::Options;
use crate::experiments::support::baselines::{TUNED_RESTART, scale_restart, tune_restart};
use crate::experiments::support::evaluation::{Entry, RunCounts};
use crate::experiments::support::sweep::{REGRET, Sweep, add_slope_guide, list_powers_of_two};

const VARIATION: f64 = 4.0;
/// The constants for the flips, at every `T`. In a pilot of six settings on another seed, this one had
/// low regret at both 2¹⁸ and 2²² steps. A smaller `C` restarts on noise in long runs.
const CONSTANTS: AdaptiveRestart =
    AdaptiveRestart { first_phase: 1024, exploration: 0.125, threshold: 14.0 };

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let timeline = runner
        .measure("adaptive-restart-timeline", &[options.seed], |&seed| Timeline::record(seed));
    let mut section =
        Section::join([run_flips(runner, options), run_multivariable(runner, options)])?;
    section.plots.extend(timeline?.iter().map(Timeline::plot));
    Ok(section)
}

fn run_flips(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(13, 16, 18), options.select(17, 20, 24), 2);
    let sweep =
        Sweep::measure(runner, "adaptive-restart-flips", ("T", &lengths), options, |steps| {
            let setup = build_setup(StratifiedFlips { variation: VARIATION }, [[0.0]], steps)?;
            // The cheaper lengths get more runs.
            let scored =
                (options.select(1 << 22, 1 << 25, 1 << 28) / steps as usize).clamp(64, 512);
            let (tuning, replicate_count) = ((scored / 8).max(16), options.select(1, 4, 6));
            let run_counts = RunCounts { tuning, scored: (scored / replicate_count).max(32) };
            Ok(vec![
                tune_restart(
                    &setup,
                    &Restart { sigma: 0.3 * steps.powf(-1.0 / 6.0), ..scale_restart(steps / 32.0) },
                    run_counts,
                )
                .with_replicates(replicate_count),
                Entry::from_kind(&CONSTANTS, &setup, options.select(1, 2, 2) * scored)?,
            ])
        })?;
    let title = format!("Regret when b flips, at V = {VARIATION}");
    let mut plot = sweep.plot(&title, REGRET);
    add_slope_guide(&mut plot, "T^(3/5)", 0.6, &sweep.compute_means(AdaptiveRestart::NAME, REGRET));
    let [adaptive, restart] =
        [AdaptiveRestart::NAME, TUNED_RESTART].map(|label| sweep.fit_exponent(label, REGRET));
    let ratios = sweep.compute_ratios([AdaptiveRestart::NAME, TUNED_RESTART], REGRET);
    let caption = "Adaptive restart's regret over tuned RestartLQR's";
    let mut ratio_table = Table::new("adaptive-restart-ratio", caption, ["T", "ratio"]);
    for (steps, ratio) in &ratios {
        ratio_table.push([sweep.format_heading(*steps).into(), ratio.clone().into()]);
    }
    let AdaptiveRestart { first_phase, exploration, threshold } = CONSTANTS;
    Ok(Section {
        description: format!(
            "First, x' = x/3 + bu + w, where b = ±1 flips at a random step in each half of the run. RestartLQR is tuned at each T, in independent replicates; adaptive \
             restart has L = {first_phase}, c = {exploration} and C = {threshold} throughout. These exponents are raw: no logarithm is divided out."
        ),
        tables: vec![sweep.tabulate(&title, REGRET), ratio_table, sweep.tabulate_tuning()],
        plots: vec![plot],
        claims: vec![
            Claim::new(
                "exponent in T of adaptive restart, flips",
                Prediction::at_most(0.6),
                adaptive.clone(),
                (TUNED_RESTART, restart.clone()),
            ),
            Claim::new(
                "exponent in T of tuned RestartLQR, flips",
                Prediction::near(2.0 / 3.0, EXPONENT_TOLERANCE),
                restart,
                ("adaptive restart", adaptive),
            ),
            Claim::new(
                "adaptive restart's regret over tuned RestartLQR's at the largest T, flips",
                Prediction::at_most(1.0),
                ratios[ratios.len() - 1].1.clone(),
                ("the same at the smallest T", ratios[0].1.clone()),
            ),
        ],
        ..Section::default()
    })
}

fn run_multivariable(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(12, 14, 16), options.select(14, 18, 20), 2);
    let cases = [("jumps", Interpolation::Hold), ("drift", Interpolation::Linear)];
    let sweeps = cases.map(|(name, between)| {
        Sweep::measure(
            runner,
            &format!("adaptive-restart-{name}"),
            ("T", &lengths),
            options,
            |steps| {
                let environment =
                    Random { changes: 4, between, ..Random::default() }.build_environment(0)?;
                let (setup, run_count) =
                    (environment.build_setup(steps as u64)?, options.select(16, 64, 64));
                Ok(vec![
                    Entry::from_kind(&FixedGain {}, &setup, 16)?,
                    Entry::from_kind(&Doubling::default(), &setup, 16)?,
                    Entry::from_kind(&scale_restart(steps / 2.8), &setup, 16)?,
                    Entry::from_kind(&AdaptiveRestart::default(), &setup, run_count)?,
                ])
            },
        )
    });
    let description = "Then a random plant with four states has four jumps, or four segments of drift. Adaptive restart has its defaults, \
        and RestartLQR the window and dither that theory gives for the known V. These runs are too short to separate the two rates: dividing \
        by the theorem's logarithm, as the claims do, tests only that regret is sublinear at about the predicted rate.";
    let mut section = Section { description: description.into(), ..Section::default() };
    for ((name, _), sweep) in cases.into_iter().zip(sweeps) {
        let (sweep, title) = (sweep?, format!("Regret with four states: {name}"));
        let fit_exponent = |label| {
            let means = sweep.compute_means(label, REGRET).into_iter();
            RunStatistic::fit_exponent(
                means.map(|(steps, regret)| (steps, &regret * (1.0 / (steps / 32.0).ln()))),
            )
        };
        section.tables.push(sweep.tabulate(&title, REGRET));
        section.claims.push(Claim::new(
            format!("exponent in T of adaptive restart's regret/log(T/L), {name}"),
            Prediction::at_most(0.6).with_tolerance(EXPONENT_TOLERANCE),
            fit_exponent(AdaptiveRestart::NAME),
            ("the fixed gain", fit_exponent(FixedGain::NAME)),
        ));
    }
    Ok(section)
}
