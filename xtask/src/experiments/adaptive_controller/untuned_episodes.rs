//! Episodes on related plants, against the tuned controller of Muthirayan and Khargonekar.

use anyhow::Result;
use bench_report::{Claim, EpisodeMetric, Interval, Prediction, Section, Table, format_number};
use bench_suite::runner::JobRunner;

use crate::experiments::Options;
use crate::experiments::support::episode_setups::build_adaptive;
use crate::experiments::support::evaluation::{Entry, Evaluation, RunCounts, evaluate_entries};
use crate::experiments::support::related_plants::RelatedPlants;

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let (two_states, six_states) =
        (RelatedPlants::with_two_states()?, RelatedPlants::with_six_states()?);
    let settings =
        [(&two_states, 0.01), (&two_states, 0.05), (&two_states, 0.0), (&six_states, 0.01)];
    let settings = &settings[..options.select(1, 2, 4)];
    let (steps, episode_count, run_count) =
        options.select((32, 6, 12), (128, 48, 8), (128, 48, 12));
    let mut entries = Vec::new();
    for &(plants, sigma) in settings {
        let build_setup =
            |episode_count| plants.build_setup(plants.family.clone(), steps, sigma, episode_count);
        let (setup, short_setup) =
            (build_setup(episode_count)?, build_setup(options.select(2, 4, 4))?);
        let run_counts =
            RunCounts { tuning: options.select(1, 3, 3), scored: options.select(12, 48, 96) };
        entries.extend([
            plants.tune_meta(&short_setup, false, run_counts)?,
            plants.tune_meta(&short_setup, true, run_counts)?,
            Entry::new(
                "adaptive",
                &setup.scenario,
                build_adaptive(&setup, &plants.target),
                run_count,
            ),
        ]);
    }
    let evaluations = evaluate_entries(runner, "untuned-episodes", &entries, options)?;
    let rows: &[[Evaluation; 3]] = evaluations.as_chunks().0;

    let (first, later) = (0..1, episode_count / 3..episode_count);
    let caption = format!(
        "Mean regret of an episode; for the adaptive controller, of episodes {} to {episode_count}",
        later.start + 1
    );
    let columns = [
        "plant",
        "FTRL in blocks",
        "its parameters",
        "FTRL at every step",
        "its parameters",
        "adaptive",
        "its first episode",
    ];
    let mut table = Table::new("untuned-episodes", caption, columns);
    for ((plants, sigma), [blocks, every_step, adaptive]) in settings.iter().zip(rows) {
        table.push([
            format!("{} states, σ = {}", plants.center.states(), format_number(*sigma)).into(),
            blocks.into(),
            blocks.tuning.as_str().into(),
            every_step.into(),
            every_step.tuning.as_str().into(),
            adaptive.episode_mean(later.clone(), EpisodeMetric::REGRET.extract).into(),
            adaptive.episode_mean(first.clone(), EpisodeMetric::REGRET.extract).into(),
        ]);
    }
    let claims = [("in blocks", 0, 5.0), ("at every step", 1, 1.0)].map(|(name, index, bound)| {
        let find_worst_ratio = |episodes: &std::ops::Range<usize>| {
            Interval::min(rows.iter().map(|row| {
                &row[index].regret()
                    / &row[2].episode_mean(episodes.clone(), EpisodeMetric::REGRET.extract)
            }))
        };
        Claim::new(
            format!("regret of FTRL {name} over adaptive's in later episodes, worst setting"),
            Prediction::at_least(bound),
            find_worst_ratio(&later),
            ("adaptive's first episode", find_worst_ratio(&first)),
        )
    });
    let description = format!(
        "Then episodes of {steps} steps. {} The controller of Muthirayan and Khargonekar is given the family's mean and is tuned; \
         the adaptive controller starts with no prior.",
        RelatedPlants::DESCRIPTION
    );
    Ok(Section { description, tables: vec![table], claims: claims.into(), ..Section::default() })
}
