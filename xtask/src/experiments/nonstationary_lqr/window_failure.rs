//! On the two-scale instance, no fixed window suits the changes of both sizes.

use anyhow::Result;
use bench_report::{Axis, Claim, Plot, Prediction, Section, Table};
use bench_suite::HardInstance;
use bench_suite::runner::JobRunner;
use problem_io::registry::ControllerKind;
use problem_io::registry::nonstationary_lqr::{AdaptiveRestart, FixedGain};

use super::EXPONENT_TOLERANCE;
use super::instances::{ConditionedTwoScale, build_setup};
use crate::experiments::Options;
use crate::experiments::support::baselines::{
    TUNED_ADAPTIVE_RESTART, TUNED_RESTART, scale_restart, tune_adaptive_restart, tune_restart,
};
use crate::experiments::support::evaluation::{Entry, RunCounts};
use crate::experiments::support::sweep::{
    REGRET, Sweep, add_points, add_slope_guide, list_powers_of_two,
};

/// Regret is `V` times a function of `T/V`, so a small `V` reaches a given `T/V` in fewer steps.
const VARIATION: f64 = 8.0;

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(13, 15, 19), options.select(15, 19, 23), 2);
    let (tuning, scored, replicate_count) = options.select((16, 32, 1), (16, 32, 4), (16, 32, 6));
    let run_counts = RunCounts { tuning, scored };
    let in_t = Sweep::measure(runner, "window-failure-t", ("T", &lengths), options, |steps| {
        let setup = build_setup(ConditionedTwoScale { variation: VARIATION }, [[0.0]], steps)?;
        let initial = AdaptiveRestart {
            first_phase: steps as u64 / 2048,
            exploration: 0.125,
            threshold: 8.0,
        };
        Ok(vec![
            Entry::from_kind(&FixedGain {}, &setup, 32)?,
            tune_restart(&setup, &scale_restart(steps / VARIATION), run_counts)
                .with_replicates(replicate_count),
            tune_adaptive_restart(&setup, &initial, run_counts).with_replicates(replicate_count),
            Entry::from_kind(&AdaptiveRestart::default(), &setup, 16)?,
        ])
    });
    // With only small changes, the input 0 has the optimal rate 3/5.
    let control = Sweep::measure(
        runner,
        "window-failure-control-t",
        ("T", &[4096.0, 65_536.0]),
        options,
        |steps| {
            let setup = build_setup(HardInstance::Phases { variation: 1.0 }, [[0.0]], steps)?;
            Ok(vec![Entry::from_kind(&FixedGain {}, &setup, 16)?])
        },
    );
    let in_t = in_t?;

    let [tuned_ratios, default_ratios] = [TUNED_ADAPTIVE_RESTART, AdaptiveRestart::NAME]
        .map(|label| in_t.compute_ratios([label, TUNED_RESTART], REGRET));
    let titles = [
        format!("Regret on the two-scale instance, at V = {VARIATION}"),
        "Adaptive restart's regret over tuned RestartLQR's".into(),
    ];
    let mut plot = in_t.plot(&titles[0], REGRET);
    add_slope_guide(&mut plot, "T^(2/3)", 2.0 / 3.0, &in_t.compute_means(TUNED_RESTART, REGRET));
    let mut ratio_plot =
        Plot::new("window-failure-ratio", &titles[1], Axis::log("T"), Axis::linear("ratio"));
    add_points(&mut ratio_plot, "tuned", &tuned_ratios);
    add_points(&mut ratio_plot, "with its defaults", &default_ratios);
    ratio_plot.add_guide("equal", lengths.iter().map(|&steps| (steps, 1.0)));
    let mut ratio_table =
        Table::new("window-failure-ratio", &titles[1], ["T", "tuned", "with its defaults"]);
    for ((steps, tuned), (_, default)) in tuned_ratios.iter().zip(&default_ratios) {
        ratio_table.push([
            in_t.format_heading(*steps).into(),
            tuned.clone().into(),
            default.clone().into(),
        ]);
    }
    let last = lengths.len() - 1;
    Ok(Section {
        description: "The two-scale instance, conditioned on its expected number of large changes. RestartLQR's window and dither, and \
            adaptive restart's three constants, are tuned at each T on other seeds, in independent replicates whose variation \
            is in the intervals. The searches are local: a RestartLQR with no dither and an endless window is the fixed gain, which has its \
            own row. Regret is V times a function of T/V, so the exponent in V is 1 minus that in T.".into(),
        tables: vec![in_t.tabulate(&titles[0], REGRET), ratio_table, in_t.tabulate_tuning()],
        plots: vec![plot, ratio_plot],
        claims: vec![
            Claim::new(
                "exponent in T of tuned RestartLQR",
                Prediction::at_least(2.0 / 3.0).with_tolerance(EXPONENT_TOLERANCE),
                in_t.fit_exponent(TUNED_RESTART, REGRET),
                ("the input 0 on the lower-bound instance", control?.fit_exponent(FixedGain::NAME, REGRET)),
            ),
            Claim::new(
                "exponent in T of tuned adaptive restart",
                Prediction::at_most(0.6).with_tolerance(EXPONENT_TOLERANCE),
                in_t.fit_exponent(TUNED_ADAPTIVE_RESTART, REGRET),
                (TUNED_RESTART, in_t.fit_exponent(TUNED_RESTART, REGRET)),
            ),
            Claim::new(
                "tuned adaptive restart's regret over tuned RestartLQR's at the largest T",
                Prediction::at_most(1.0),
                tuned_ratios[last].1.clone(),
                ("adaptive restart with its defaults", default_ratios[last].1.clone()),
            ),
        ],
        ..Section::default()
    })
}
