//! The results of each run, as CSV files.

use bench_report::escape_spreadsheet;
use bench_suite::Outcome;
use bench_suite::runner::{Trial, TrialResult};

use super::plan::Plan;

/// The stem and contents of each file. Every row starts with its setting's swept values, its
/// controller and the index of its run.
pub(super) fn build_data_files(
    plan: &Plan,
    results: &[TrialResult],
) -> Vec<(&'static str, Vec<u8>)> {
    let scenario = &plan.trials[0].scenario;
    let outcomes = || results.iter().flat_map(|result| &result.outcomes);
    let columns = "regret,violation,state_violation,diverged";
    let mut files = vec![(
        "runs",
        write_rows(plan, results, columns, |_, run, write| {
            write(&[run.regret, run.violation, run.state_violation, f64::from(run.diverged)]);
        }),
    )];
    if plan.records_curves && scenario.episodes().is_some() {
        let columns = "episode,regret,violation,state_violation,estimation_error,diverged";
        files.push((
            "episodes",
            write_rows(plan, results, columns, |_, run, write| {
                for (index, e) in (0u32..).zip(&run.episodes) {
                    let diverged = f64::from(e.diverged);
                    write(&[
                        index.into(),
                        e.regret,
                        e.violation,
                        e.state_violation,
                        e.estimation_error,
                        diverged,
                    ]);
                }
            }),
        ));
    } else if plan.records_curves {
        let has_suboptimality = outcomes().any(|run| !run.suboptimality.is_empty());
        let columns = if has_suboptimality { "step,regret,suboptimality" } else { "step,regret" };
        files.push((
            "curves",
            write_rows(plan, results, columns, |trial, run, write| {
                for (index, step) in trial.scenario.checkpoints().into_iter().enumerate() {
                    let suboptimality = run.suboptimality.get(index).copied().unwrap_or(f32::NAN);
                    let row = [step as f64, run.curve[index].into(), suboptimality.into()];
                    write(&row[..2 + usize::from(has_suboptimality)]);
                }
            }),
        ));
    }
    if outcomes().any(|run| !run.trajectory.is_empty()) {
        files.push(("trajectories", write_trajectories(plan, results)));
    }
    files
}

/// A sweep may change the sizes; a smaller plant's rows are then padded with empty fields.
fn write_trajectories(plan: &Plan, results: &[TrialResult]) -> Vec<u8> {
    let sizes = |trial: &Trial| (trial.scenario.cost().states(), trial.scenario.cost().inputs());
    let (max_n, max_m) =
        plan.trials.iter().map(sizes).fold((0, 0), |max, (n, m)| (n.max(max.0), m.max(max.1)));
    let names = (1..=max_n).map(|i| format!(",x{i}")).chain((1..=max_m).map(|i| format!(",u{i}")));
    let columns = format!("episode,step{}", names.collect::<String>());
    write_rows(plan, results, &columns, |trial, run, write| {
        let ((n, m), steps) = (sizes(trial), trial.scenario.steps());
        let mut row = vec![f64::NAN; 2 + max_n + max_m];
        for (index, signals) in (0..).zip(run.trajectory.chunks_exact(n + m)) {
            (row[0], row[1]) = ((index / steps) as f64, (index % steps) as f64);
            row[2..][..n].copy_from_slice(&signals[..n]);
            row[2 + max_n..][..m].copy_from_slice(&signals[n..]);
            write(&row);
        }
    })
}

/// `write_run` calls its last argument with the `columns` of each of a run's rows. NaN is an empty field.
fn write_rows(
    plan: &Plan,
    results: &[TrialResult],
    columns: &str,
    write_run: impl Fn(&Trial, &Outcome, &mut dyn FnMut(&[f64])),
) -> Vec<u8> {
    const IN_MEMORY: &str = "writing rows of one length to memory cannot fail";
    let format = |value: &f64| match value {
        value if value.is_nan() => String::new(),
        value if value.fract() == 0.0 && value.abs() < 1e15 => value.to_string(),
        value => format!("{value:?}"),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    let keys = plan.settings[0].iter().map(|(key, _)| key.as_str());
    let header = keys.chain(["controller", "run"]).chain(columns.split(','));
    writer.write_record(header.map(escape_spreadsheet)).expect(IN_MEMORY);
    for (index, (trial, result)) in plan.trials.iter().zip(results).enumerate() {
        let setting =
            plan.settings[index / plan.entries.len()].iter().map(|(_, value)| format(value));
        let prefix: Vec<_> = setting.chain([escape_spreadsheet(&result.name)]).collect();
        for (run_index, outcome) in result.outcomes.iter().enumerate() {
            write_run(trial, outcome, &mut |values| {
                let fields = prefix.iter().cloned().chain([run_index.to_string()]);
                writer.write_record(fields.chain(values.iter().map(format))).expect(IN_MEMORY);
            });
        }
    }
    writer.into_inner().expect(IN_MEMORY)
}
