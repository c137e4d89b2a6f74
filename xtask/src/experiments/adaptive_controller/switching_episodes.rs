//! Episodes in which the plant is replaced by another of its family.

use anyhow::Result;
use bench_report::{Claim, EpisodeMetric, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Instance, Interpolation, PlantFamily, PlantPath};
use lqr_core::{ProblemError, Rng};
use problem_io::registry::nonstationary_lqr::FixedGain;

use crate::experiments::Options;
use crate::experiments::support::episode_setups::build_adaptive;
use crate::experiments::support::evaluation::{Entry, RunCounts, evaluate_entries};
use crate::experiments::support::related_plants::RelatedPlants;

const SIGMA: f64 = 0.02;

/// A plant of the family, which is redrawn at a random step in the middle half of the episode.
struct Switching(PlantFamily);

impl Instance for Switching {
    fn draw(&self, steps: u64, rng: &mut Rng) -> Result<PlantPath, ProblemError> {
        let switch_step = (steps as f64 * rng.between(0.25, 0.75)) as u64;
        let frames = [0, switch_step]
            .into_iter()
            .map(|step| Ok((step, self.0.draw(steps, rng)?.first().clone())));
        PlantPath::new(frames.collect::<Result<_, ProblemError>>()?, Interpolation::Hold)
    }
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let plants = RelatedPlants::with_two_states()?;
    let (steps, episode_count, run_count) =
        options.select((32, 4, 32), (128, 32, 16), (128, 64, 32));
    let build_setup = |episode_count| {
        plants.build_setup(Switching(plants.family.clone()), steps, SIGMA, episode_count)
    };
    let (setup, single_setup, short_setup) =
        (build_setup(episode_count)?, build_setup(1)?, build_setup(4)?);
    let adaptive = build_adaptive(&setup, &plants.target);
    let entries = [
        Entry::new("adaptive, later episodes", &setup.scenario, adaptive.clone(), run_count),
        Entry::new("adaptive, first episode", &single_setup.scenario, adaptive, 8 * run_count),
        plants.tune_meta(
            &short_setup,
            true,
            RunCounts { tuning: options.select(1, 3, 6), scored: run_count },
        )?,
        Entry::from_kind(&FixedGain {}, &short_setup, run_count)?.with_label("the input 0"),
    ];
    let evaluations = evaluate_entries(runner, "meta-nonstationary-episodes", &entries, options)?;
    let later = evaluations[0]
        .episode_mean(episode_count / 2..episode_count, EpisodeMetric::REGRET.extract);
    let [first, meta, zero_input] = [1, 2, 3].map(|index| evaluations[index].regret());
    let mut table = Table::new(
        "meta-nonstationary-episodes",
        "Mean regret of an episode",
        ["controller", "regret", "parameters"],
    );
    for (evaluation, regret) in evaluations.iter().zip([&later, &first, &meta, &zero_input]) {
        table.push([
            evaluation.label.as_str().into(),
            regret.clone().into(),
            evaluation.tuning.as_str().into(),
        ]);
    }
    let other_first = evaluations[0].episode_mean(0..1, EpisodeMetric::REGRET.extract);
    Ok(Section {
        description: format!(
            "Then {episode_count} episodes of {steps} steps, of which the second half are the later ones. {} Here σ = {SIGMA}, and the plant is redrawn in \
             mid-episode. FTRL is given the family's mean, and is tuned.",
            RelatedPlants::DESCRIPTION
        ),
        tables: vec![table],
        claims: vec![
            Claim::new(
                "adaptive's regret in its first episode over that in later ones",
                Prediction::at_least(2.0),
                &first / &later,
                ("a controller that is reset for each episode", &first / &other_first),
            ),
            Claim::new(
                "FTRL's regret over adaptive's in later episodes",
                Prediction::at_least(1.0),
                &meta / &later,
                ("the input 0", &meta / &zero_input),
            ),
        ],
        ..Section::default()
    })
}
