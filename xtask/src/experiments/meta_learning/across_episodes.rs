//! Theorems 2 and 4: the means over `N` episodes are `O(1 + log N/N)` times a power of `T`.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, EpisodeMetric, Plot, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Episode, Outcome, RunStatistic};
use problem_io::registry::meta::Meta;

use super::{
    CONSTANT_AMPLITUDE, INITIAL_STATE, PRIOR_ERROR, PUBLISHED, REACHABLE_TARGET, SATURATING_TARGET,
    build_wrong_prior, claim_exponent, configure_constant_amplitude, configure_published,
};
use crate::experiments::Options;
use crate::experiments::support::episode_setups::{
    DESCRIPTION, build_family, build_setup, build_task,
};
use crate::experiments::support::evaluation::{Entry, Evaluation, evaluate_entries};
use crate::experiments::support::sweep::{
    Quantity, Sweep, add_points, add_slope_guide, list_powers_of_two,
};

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    Section::join([run_in_t(runner, options), run_in_n(runner, options)])
}

/// The mean from the second episode on. The theorems take the first prior from the first episode.
fn average_later_episodes(run: &Outcome, metric: fn(&Episode) -> f64) -> f64 {
    run.episodes[1..].iter().map(metric).sum::<f64>() / (run.episodes.len() - 1) as f64
}

const REGRET: Quantity =
    Quantity("mean regret", |run| average_later_episodes(run, EpisodeMetric::REGRET.extract));
const VIOLATION: Quantity =
    Quantity("mean violation", |run| average_later_episodes(run, EpisodeMetric::VIOLATION.extract));
const ERROR: Quantity = Quantity("mean estimation error", |run| {
    average_later_episodes(run, EpisodeMetric::ERROR.extract)
});

fn run_in_t(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(8, options.select(10, 12, 14), 2);
    let (episode_count, run_count) = options.select((5, 8), (9, 24), (9, 24));
    let sweep = Sweep::measure(runner, "meta-t", ("T", &lengths), options, |steps| {
        let task = build_task(steps as u64, &SATURATING_TARGET, 1)?;
        let setup = build_setup(build_family()?, task, &INITIAL_STATE, 0.0, episode_count)?;
        Ok(vec![
            Entry::from_kind(&configure_published()?, &setup, run_count)?.with_label(PUBLISHED),
            Entry::from_kind(&configure_constant_amplitude(steps)?, &setup, run_count)?
                .with_label(CONSTANT_AMPLITUDE),
        ])
    })?;
    let title = format!("Means over episodes 2 to {episode_count}");
    let mut plot =
        Plot::new("meta-rates-in-t", &title, Axis::log("T"), Axis::log("sum over an episode"));
    for quantity in [REGRET, VIOLATION] {
        add_points(&mut plot, quantity.0, &sweep.compute_means(PUBLISHED, quantity));
    }
    add_points(
        &mut plot,
        "mean estimation error, constant amplitude",
        &sweep.compute_means(CONSTANT_AMPLITUDE, ERROR),
    );
    add_slope_guide(&mut plot, "T^(3/4)", 0.75, &sweep.compute_means(PUBLISHED, REGRET));
    add_slope_guide(
        &mut plot,
        "√T, the lower guide",
        0.5,
        &sweep.compute_means(CONSTANT_AMPLITUDE, ERROR),
    );
    Ok(Section {
        description: format!(
            "{DESCRIPTION} The rates in T are for r = (3, 3), which holds the input at its limit. Theorem 2 assumes a constant level \
             of excitation, and Theorem 4 an amplitude of T^(−1/4), so each is the other's negative control."
        ),
        tables: [REGRET, VIOLATION, ERROR]
            .map(|quantity| sweep.tabulate(&format!("{title}: {}", quantity.0), quantity))
            .into(),
        plots: vec![plot],
        claims: vec![
            claim_exponent(&sweep, "Theorem 2", (ERROR, 0.5), [CONSTANT_AMPLITUDE, PUBLISHED]),
            claim_exponent(&sweep, "Theorem 4", (REGRET, 0.75), [PUBLISHED, CONSTANT_AMPLITUDE]),
            claim_exponent(&sweep, "Theorem 4", (VIOLATION, 0.75), [PUBLISHED, CONSTANT_AMPLITUDE]),
        ],
        ..Section::default()
    })
}

/// For blocks of episodes that grow fourfold: the harmonic mean of the number of earlier episodes,
/// and the mean excess of `metric` over the oracle's in the same episodes.
fn compute_excess(
    evaluation: &Evaluation,
    oracle: &Evaluation,
    metric: EpisodeMetric,
) -> Vec<(f64, RunStatistic)> {
    let episode_count = oracle.outcomes[0].episodes.len();
    let blocks = (0..episode_count.ilog(4)).map(|power| 4usize.pow(power)..4usize.pow(power + 1));
    let compute_point = |block: std::ops::Range<usize>| {
        let harmonic_mean =
            block.len() as f64 / block.clone().map(|count| 1.0 / count as f64).sum::<f64>();
        (
            harmonic_mean,
            &evaluation.episode_mean(block.clone(), metric.extract)
                - &oracle.episode_mean(block, metric.extract),
        )
    };
    blocks.map(compute_point).collect()
}

fn run_in_n(runner: &JobRunner, options: Options) -> Result<Section> {
    const STEPS: u64 = 64;
    let (episode_count, run_count) = options.select((16, 24), (64, 256), (64, 1024));
    let setup = build_setup(
        build_family()?,
        build_task(STEPS, &REACHABLE_TARGET, 1)?,
        &[0.0; 2],
        0.0,
        episode_count,
    )?;
    let oracle = Meta { amplitude: Some(0.25), learn_prior: false, ..configure_published()? };
    let fixed = Meta { prior: Some(build_wrong_prior()?), ..oracle.clone() };
    let entries = [
        Entry::from_kind(&Meta { learn_prior: true, ..fixed.clone() }, &setup, run_count)?
            .with_label("learned prior"),
        Entry::from_kind(&fixed, &setup, run_count.min(24))?.with_label("first prior throughout"),
        Entry::from_kind(&oracle, &setup, run_count)?.with_label("the family's mean"),
    ];
    let evaluations = evaluate_entries(runner, "meta-n", &entries, options)?;
    let (learned, fixed, oracle) = (&evaluations[0], &evaluations[1], &evaluations[2]);
    let mut section = Section {
        description: format!(
            "The rates in N are for T = {STEPS}, r = (1.5, 0.8), e₀ = 1 and a₀ = 0.25, with each entry of the first prior off by {PRIOR_ERROR}. The \
             term log N/N is the mean of an excess that falls as 1/i after i episodes. That excess is measured against the \
             family's mean as the prior, on the same plants, and without the first episode."
        ),
        ..Section::default()
    };
    let counts: Vec<_> = (0..=episode_count.ilog(4)).map(|power| 4usize.pow(power)).collect();
    let headings = counts.iter().map(|count| format!("N = {count}"));
    let mut table = Table::new(
        "meta-n",
        "Means over the first N episodes",
        ["quantity".into(), "prior".into()].into_iter().chain(headings),
    );
    for metric in [EpisodeMetric::ERROR, EpisodeMetric::REGRET, EpisodeMetric::VIOLATION] {
        for evaluation in &evaluations {
            let means = counts
                .iter()
                .map(|&count| Cell::from(evaluation.episode_mean(0..count, metric.extract)));
            table.push(
                [metric.name.into(), evaluation.label.as_str().into()].into_iter().chain(means),
            );
        }
    }
    section.tables.push(table);
    let title = "Excess of an episode over that with the family's mean as its prior";
    let mut plot =
        Plot::new("meta-rates-in-n", title, Axis::log("earlier episodes i"), Axis::log("excess"));
    for (metric, theorem) in
        [(EpisodeMetric::ERROR, "Theorem 2"), (EpisodeMetric::REGRET, "Theorem 4")]
    {
        let excess = compute_excess(learned, oracle, metric);
        add_points(&mut plot, metric.name, &excess);
        add_slope_guide(
            &mut plot,
            if section.claims.is_empty() { "1/i" } else { "" },
            -1.0,
            &excess,
        );
        section.claims.push(Claim::new(
            format!("exponent in i of episode i's excess {} ({theorem})", metric.name),
            Prediction::at_most(-1.0).with_tolerance(0.25),
            RunStatistic::fit_exponent(excess),
            ("no outer learner", RunStatistic::fit_exponent(compute_excess(fixed, oracle, metric))),
        ));
    }
    section.plots.push(plot);
    Ok(section)
}
