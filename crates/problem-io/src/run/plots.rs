//! The plots of one setting of a `run`.

use bench_report::{Axis, Plot};
use bench_suite::runner::TrialResult;
use bench_suite::{Outcome, Summary};

/// The maximum number of entries of `[A B]` in the plot of an estimate.
const MAX_PLOTTED_ENTRIES: usize = 6;
/// With fewer runs, a 90th percentile is not plotted.
const MIN_QUANTILE_RUNS: usize = 10;

pub(super) fn plot_mean_regret(stem: &str, checkpoints: &[u64], summaries: &[Summary]) -> Plot {
    let is_positive = summaries.iter().all(|summary| summary.regret.mean > 0.0);
    let y = Axis::log_if(is_positive, "cumulative regret");
    let mut plot =
        Plot::new(format!("{stem}regret"), "Mean regret over the run", Axis::linear("step"), y);
    for Summary { name, diverged, curve, .. } in summaries {
        if *diverged == 0 {
            plot.add_band(
                name,
                checkpoints.iter().map(|&step| step as f64).zip(curve.iter().copied()),
            );
        } else {
            plot.add_line(&format!("{name} ({diverged} diverged: off the scale)"), []);
        }
    }
    plot
}

/// The median and 90th percentile of regret, and of `J(K)/J* − 1` if it was recorded.
pub(super) fn plot_quantiles(
    stem: &str,
    checkpoints: &[u64],
    results: &[TrialResult],
) -> Vec<Plot> {
    let plot_metric = |name: &str, label: &str, get_curve: fn(&Outcome) -> &[f32]| {
        let final_values =
            results.iter().flat_map(|result| &result.outcomes).map(|run| get_curve(run).last());
        let is_positive = !final_values.flatten().any(|&value| value < 0.0);
        let title = format!("Median and 90th percentile (dashed) of {label}");
        let y = Axis::log_if(is_positive, label);
        let mut plot = Plot::new(format!("{stem}{name}-quantiles"), title, Axis::linear("step"), y);
        for result in results {
            let curves: Vec<_> = result.outcomes.iter().map(get_curve).collect();
            plot.add_quantiles(&result.name, checkpoints, &curves);
        }
        plot
    };
    let outcomes = &results[0].outcomes;
    let regret = (outcomes.len() >= MIN_QUANTILE_RUNS)
        .then(|| plot_metric("regret", "regret", |run| &run.curve));
    let suboptimality = (!outcomes[0].suboptimality.is_empty())
        .then(|| plot_metric("suboptimality", "J(K)/J* − 1", |run| &run.suboptimality));
    regret.into_iter().chain(suboptimality).collect()
}

/// The entries of `[A B]` that change most in the first run, and then those with the largest error.
pub(super) fn plot_estimate(name: String, result: &TrialResult) -> Option<Plot> {
    let snapshots = &result.outcomes[0].snapshots;
    let estimates: Vec<_> = (snapshots.iter())
        .filter_map(|at| Some((at.step as f64, at.estimate.as_ref()?.theta(), at.truth.theta())))
        .collect();
    let (n, cols) = estimates.first()?.2.shape();
    estimates.iter().all(|(_, estimate, _)| estimate.shape() == (n, cols)).then_some(())?;
    let compute_priority = |entry: (usize, usize)| -> f64 {
        let changes =
            estimates.windows(2).map(|pair| 1e3 * (pair[1].2[entry] - pair[0].2[entry]).abs());
        let errors =
            estimates.iter().map(|(_, estimate, truth)| (estimate[entry] - truth[entry]).abs());
        changes.chain(errors).sum()
    };
    let mut entries: Vec<_> = (0..n * cols)
        .map(|k| (k % n, k / n))
        .map(|entry| (compute_priority(entry), entry))
        .collect();
    entries.sort_by(|a, b| b.0.total_cmp(&a.0));
    let title = format!("{}: estimate and truth (dashed) in the first run", result.name);
    let mut plot = Plot::new(name, title, Axis::linear("step"), Axis::linear("entry"));
    for (_, (i, j)) in entries.into_iter().take(MAX_PLOTTED_ENTRIES) {
        let label = if j < n {
            format!("A[{}, {}]", i + 1, j + 1)
        } else {
            format!("B[{}, {}]", i + 1, j - n + 1)
        };
        plot.add_line(
            &label,
            estimates.iter().map(|(step, estimate, _)| (*step, estimate[(i, j)])),
        );
        plot.add_dashed_line(
            "",
            snapshots.iter().map(|at| (at.step as f64, at.truth.theta()[(i, j)])),
        );
    }
    Some(plot)
}
