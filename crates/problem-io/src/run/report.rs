//! The tables and JSON of a `run`.

use bench_report::{Axis, Cell, EpisodeMetric, Plot, Report, Section, Table};
use bench_suite::runner::{Trial, TrialResult};
use bench_suite::{RunStatistic, Scenario, Scoring, Summary, quantile};
use serde_json::{Value, json};

use super::plan::{ControllerEntry, Plan, SweepValues};
use super::{plots, raw_data};

fn format_sweep_values(values: &SweepValues) -> String {
    values.iter().map(|(key, value)| format!("{key} = {value}")).collect::<Vec<_>>().join(", ")
}

fn convert_to_json(values: &SweepValues) -> Value {
    values.iter().cloned().collect()
}

pub fn build_report(plan: &Plan, results: &[TrialResult]) -> Report {
    let entry_count = plan.entries.len();
    let (mut sections, mut controllers) = (Vec::new(), Vec::new());
    for (index, (results, trials)) in
        results.chunks(entry_count).zip(plan.trials.chunks(entry_count)).enumerate()
    {
        let summarize = |result: &TrialResult| {
            Summary::new(&result.name, &result.outcomes, &results[0].outcomes)
        };
        let summaries: Vec<_> = results.iter().map(summarize).collect();
        for ((entry, result), summary) in plan.entries.iter().zip(results).zip(&summaries) {
            let mut controller = json!({
                "kind": entry.kind,
                "name": summary.name,
                "regret": summary.regret.mean,
                "stderr": summary.regret.stderr,
                "margin": summary.regret.margin,
                "difference": summary.difference,
                "median": summary.median,
                "p90": summary.p90,
                "p99": summary.p99,
                "violation": summary.violation,
                "state_violation": summary.state_violation,
                "runs": summary.runs,
                "diverged": summary.diverged,
                "setting": convert_to_json(&plan.settings[index]),
                "tuned": convert_to_json(&entry.candidates[result.selected_index]),
            });
            if let Some([median, p90]) = compute_final_suboptimality(result) {
                controller["suboptimality"] = json!({ "median": median, "p90": p90 });
            }
            controllers.push(controller);
        }
        sections.push(build_setting_section(plan, index, &trials[0], results, &summaries));
    }
    let mut json = json!({ "controllers": controllers });
    if let Some((section, exponents)) = build_sweep_section(plan, results) {
        sections.push(section);
        json["exponents"] = exponents;
    }
    Report {
        title: plan.name.clone().unwrap_or("Trimtab run".into()),
        overviews: Vec::new(),
        sections,
        data_files: raw_data::build_data_files(plan, results),
        settings: vec![
            ("command", "trimtab run FILE".into()),
            ("seed", plan.trials[0].seed.to_string()),
            ("FILE", plan.document.text().to_owned()),
        ],
        json,
    }
}

fn build_setting_section(
    plan: &Plan,
    setting_index: usize,
    trial: &Trial,
    results: &[TrialResult],
    summaries: &[Summary],
) -> Section {
    let (stem, title) = match plan.settings.len() {
        1 => (String::new(), "Regret".to_owned()),
        _ => (
            format!("setting-{}-", setting_index + 1),
            format_sweep_values(&plan.settings[setting_index]),
        ),
    };
    let description = describe_trial(trial) + &format_warnings(trial, results);
    let mut section = Section { title, description, ..Section::default() };
    section.tables.push(tabulate_regret(&stem, &trial.scenario, summaries));
    section.tables.extend(tabulate_suboptimality(&stem, results));
    if trial.scenario.episodes().is_some() {
        for metric in [EpisodeMetric::REGRET, EpisodeMetric::ERROR] {
            section.tables.push(metric.tabulate(&stem, "", results));
            section.plots.push(metric.plot(&stem, results));
        }
    } else {
        let checkpoints = trial.scenario.checkpoints();
        section.plots.push(plots::plot_mean_regret(&stem, &checkpoints, summaries));
        section.plots.extend(plots::plot_quantiles(&stem, &checkpoints, results));
    }
    for (number, (entry, result)) in (1..).zip(plan.entries.iter().zip(results)) {
        section.tables.extend(tabulate_tuning(format!("{stem}tuning-{number}"), entry, result));
        section.plots.extend(plots::plot_estimate(format!("{stem}estimate-{number}"), result));
    }
    section
}

fn describe_trial(Trial { scenario, run_count, seed, .. }: &Trial) -> String {
    let (horizon, steps) = (scenario.horizon(), scenario.steps());
    if let Some(episode_count) = scenario.episodes() {
        return format!(
            "{run_count} runs of {episode_count} episodes of {steps} steps from seed {seed}, against \
             MPC on the true model with a horizon of {horizon} steps and no terminal cost, on the same \
             noise. Regret and violation are means over the episodes. Estimation error is summed over \
             an episode's steps, with zero as the estimate of a controller that has none."
        );
    }
    let comparator = match scenario.scoring() {
        Scoring::Identity => "the optimum that knows every model",
        Scoring::Difference if scenario.limits().is_unconstrained() => {
            "the optimum that knows every model and the predictable disturbance, on the same noise"
        }
        Scoring::Difference => &format!(
            "MPC on the current true model with a horizon of {horizon} steps, on the same noise"
        ),
    };
    let priming = scenario.priming().map_or(String::new(), |priming| {
        format!(" Each follows {} unscored priming steps and a reset of the state.", priming.steps)
    });
    format!("{run_count} runs of {steps} steps from seed {seed}, against {comparator}.{priming}")
}

/// The conditions under which the table would mislead.
fn format_warnings(trial: &Trial, results: &[TrialResult]) -> String {
    let mut text = String::new();
    if trial.scenario.noise().covariance().max_abs() == 0.0 {
        text += " There is no random noise: `plant.noise` is zero.";
    }
    let has_diverged =
        |&run: &usize| results.iter().any(|result| result.outcomes[run].comparator_diverged);
    match (0..trial.run_count).filter(has_diverged).count() {
        0 => text,
        count => format!(
            "{text} THE COMPARATOR ITSELF DIVERGED in {count} runs, so these regrets are undefined: \
             `limits` are too tight, or `run.horizon` is too short, to stabilize this plant."
        ),
    }
}

fn tabulate_regret(stem: &str, scenario: &Scenario, summaries: &[Summary]) -> Table {
    let columns = [
        "controller",
        "regret",
        "paired difference from the first",
        "median",
        "90%",
        "99%",
        "diverged",
        "input violation",
        "state violation",
    ];
    let limits = scenario.limits();
    let column_count = columns.len()
        - usize::from(limits.states().is_unconstrained())
        - usize::from(limits.is_unconstrained());
    let mut table = Table::new(
        format!("{stem}regret"),
        "Regret: mean ± 95% interval, and quantiles",
        columns.into_iter().take(column_count),
    );
    for summary in summaries {
        let is_paired = summary.diverged + summaries[0].diverged == 0;
        table.push([
            summary.name.as_str().into(),
            Cell::Estimate(summary.regret, summary.diverged),
            if is_paired { summary.difference.into() } else { "".into() },
            summary.median.into(),
            summary.p90.into(),
            summary.p99.into(),
            summary.diverged.into(),
            summary.violation.into(),
            summary.state_violation.into(),
        ]);
    }
    table
}

/// The median and 90th percentile of `J(K)/J* − 1` after the last step, if it was recorded.
fn compute_final_suboptimality(result: &TrialResult) -> Option<[f64; 2]> {
    result.outcomes[0].suboptimality.last()?;
    let values = result.outcomes.iter().filter_map(|run| run.suboptimality.last());
    Some(
        [0.5, 0.9]
            .map(|probability| quantile(values.clone().map(|&value| value.into()), probability)),
    )
}

fn tabulate_suboptimality(stem: &str, results: &[TrialResult]) -> Option<Table> {
    let caption = "J(K)/J* − 1 after the last step";
    let mut table =
        Table::new(format!("{stem}suboptimality"), caption, ["controller", "median", "90%"]);
    for result in results {
        let [median, p90] = compute_final_suboptimality(result)?;
        table.push([result.name.as_str().into(), median.into(), p90.into()]);
    }
    Some(table)
}

fn tabulate_tuning(name: String, entry: &ControllerEntry, result: &TrialResult) -> Option<Table> {
    result.tuning_regrets.first()?;
    let keys = entry.candidates[0].iter().map(|(key, _)| key.as_str());
    let caption = format!("Tuning {}, on other seeds", result.name);
    let mut table = Table::new(name, caption, keys.chain(["regret", "chosen"]));
    for (index, (candidate, &regret)) in
        entry.candidates.iter().zip(&result.tuning_regrets).enumerate()
    {
        let remark = match index == result.selected_index {
            true if is_at_sweep_edge(entry, candidate) => "yes, at an edge of the sweep",
            true => "yes",
            false => "",
        };
        let values = candidate.iter().map(|(_, value)| Cell::from(*value));
        table.push(values.chain([regret.into(), remark.into()]));
    }
    Some(table)
}

fn is_at_sweep_edge(entry: &ControllerEntry, selected: &SweepValues) -> bool {
    selected.iter().enumerate().any(|(index, &(_, selected))| {
        let values = || entry.candidates.iter().map(|candidate| candidate[index].1);
        values().any(|value| value < selected) != values().any(|value| value > selected)
    })
}

/// With one swept key outside `controllers`: regret against it, and the fitted exponents.
fn build_sweep_section(plan: &Plan, results: &[TrialResult]) -> Option<(Section, Value)> {
    let ([(key, _)], true) = (&plan.settings[0][..], plan.settings.len() > 1) else { return None };
    let values: Vec<f64> = plan.settings.iter().map(|setting| setting[0].1).collect();
    // A seed is a label, so regret has no slope in it.
    let is_seed = key.rsplit('.').next() == Some("seed");
    let title = format!("Regret against {key}");
    let x = Axis::log_if(!is_seed && values.iter().all(|&value| value > 0.0), key);
    let y = Axis::log_if(results.iter().all(|result| result.regret().mean > 0.0), "regret");
    let mut plot = Plot::new("sweep", &title, x, y);
    let columns = std::iter::once("controller".to_owned()).chain(values.iter().map(f64::to_string));
    let mut table =
        Table::new("sweep", title, columns.chain((!is_seed).then(|| "exponent".into())));
    let mut exponents = Vec::new();
    for entry_index in 0..plan.entries.len() {
        let row = || results[entry_index..].iter().step_by(plan.entries.len());
        let points =
            || values.iter().copied().zip(row()).filter(|point| point.1.diverged_count() == 0);
        let regrets = points().map(|(value, result)| {
            (value, RunStatistic::mean(result.outcomes.iter().map(|run| run.regret)))
        });
        let exponent = Some(RunStatistic::fit_exponent(regrets).estimate())
            .filter(|exponent| exponent.mean.is_finite() && points().count() == values.len());
        let name = results[entry_index].name.as_str();
        plot.add_band(name, points().map(|(value, result)| (value, result.regret())));
        table.push(
            [name.into()].into_iter().chain(row().map(Cell::from)).chain(exponent.map(Cell::from)),
        );
        exponents
            .extend((!is_seed).then(|| json!({ "name": name, "key": key, "exponent": exponent })));
    }
    let description = if is_seed {
        "Each seed is an independent replication."
    } else {
        "The exponent is the slope on logarithmic axes, where there is one and no run diverged."
    };
    let section = Section {
        title: "Across the sweep".into(),
        description: description.into(),
        tables: vec![table],
        plots: vec![plot],
        claims: Vec::new(),
    };
    Some((section, exponents.into()))
}
