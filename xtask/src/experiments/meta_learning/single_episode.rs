//! The growth of regret, violation and estimation error within one episode.

use anyhow::Result;
use bench_report::{Axis, Claim, Interval, Plot, Prediction, Section};
use bench_suite::runner::JobRunner;
use meta::Rule;
use problem_io::registry::meta::Meta;

use super::{
    CONSTANT_AMPLITUDE, INITIAL_STATE, PRIOR_ERROR, PUBLISHED, REACHABLE_TARGET, SATURATING_TARGET,
    build_wrong_prior, claim_exponent, configure_constant_amplitude, configure_published,
};
use crate::experiments::support::episode_setups::{
    DESCRIPTION, build_family, build_setup, build_task,
};
use crate::experiments::support::evaluation::Entry;
use crate::experiments::support::sweep::{
    Quantity, REGRET, Sweep, add_points, add_slope_guide, list_powers_of_two,
};
use crate::experiments::{Options, Source};

const VIOLATION: Quantity = Quantity("violation", |run| run.violation);
const ESTIMATION_ERROR: Quantity =
    Quantity("estimation error", |run| run.episodes[0].estimation_error);
const PREDICTION_REGRET: Quantity =
    Quantity("prediction regret", |run| run.episodes[0].prediction_regret);
const TIGHTENED: &str = "tightened rule";
const EVERY_STEP: &str = "tightened rule, FTRL at every step";
const NO_LEARNING: &str = "published rule, no learning";
const UNSATURATED: &str = "published rule, r = 0";
const MIRRORED: &str = "published rule, r = (−3, −3)";
const WRONG_PRIOR: &str = "wrong prior";
const WRONG_MODEL: &str = "wrong prior, no learning";
/// The `e₀` that leaves the estimate at the prior.
const NEGLIGIBLE_STEP_SIZE: f64 = 1e-6;
/// An `e₀` with which the estimate covers the wrong prior's distance within the shortest episode.
const WRONG_PRIOR_STEP_SIZE: f64 = 16.0;

fn build_entries(steps: f64, options: Options) -> Result<Vec<Entry>> {
    let published = configure_published()?;
    let tightened = Meta { rule: Rule::Tightened, ..published.clone() };
    let wrong_prior =
        Meta { prior: Some(build_wrong_prior()?), amplitude: Some(0.25), ..published.clone() };
    let rows = [
        (PUBLISHED, published.clone()),
        (CONSTANT_AMPLITUDE, configure_constant_amplitude(steps)?),
        (NO_LEARNING, Meta { step_size: NEGLIGIBLE_STEP_SIZE, ..published.clone() }),
        (UNSATURATED, published.clone()),
        (MIRRORED, published.clone()),
        (WRONG_PRIOR, Meta { step_size: WRONG_PRIOR_STEP_SIZE, ..wrong_prior.clone() }),
        (WRONG_MODEL, Meta { step_size: NEGLIGIBLE_STEP_SIZE, ..wrong_prior }),
        ("alternating rule", Meta { rule: Rule::Alternating, ..published }),
        (TIGHTENED, tightened.clone()),
        (EVERY_STEP, Meta { every_step: true, ..tightened }),
    ];
    let build_entry = |(label, kind): (&'static str, Meta)| {
        let target = match label {
            UNSATURATED => [0.0; 2],
            MIRRORED => SATURATING_TARGET.map(|entry| -entry),
            WRONG_PRIOR | WRONG_MODEL => REACHABLE_TARGET,
            _ => SATURATING_TARGET,
        };
        let setup = build_setup(
            build_family()?,
            build_task(steps as u64, &target, 1)?,
            &INITIAL_STATE,
            0.0,
            1,
        )?;
        // FTRL that never converges takes time quadratic in T.
        let run_count =
            if kind.step_size == NEGLIGIBLE_STEP_SIZE { 3 } else { options.select(6, 48, 48) };
        Ok(Entry::from_kind(&kind, &setup, run_count)?.with_label(label))
    };
    rows.into_iter()
        .filter(|row| row.1.step_size != NEGLIGIBLE_STEP_SIZE || steps <= 1024.0)
        .map(build_entry)
        .collect()
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(8, options.select(10, 12, 14), 2);
    let sweep = Sweep::measure(runner, "episode", ("T", &lengths), options, |steps| {
        build_entries(steps, options)
    })?;
    let mut plot = Plot::new(
        "episode",
        "The three rates of the published rule",
        Axis::log("T"),
        Axis::log("sum over the episode"),
    );
    for quantity in [REGRET, VIOLATION, ESTIMATION_ERROR] {
        add_points(&mut plot, quantity.0, &sweep.compute_means(PUBLISHED, quantity));
    }
    add_slope_guide(&mut plot, "T^(3/4)", 0.75, &sweep.compute_means(PUBLISHED, REGRET));
    let find_largest_violation = |label| {
        Interval::max(sweep.compute_means(label, VIOLATION).into_iter().map(|point| point.1))
    };
    let claims = vec![
        claim_exponent(&sweep, "Lemma 1", (PREDICTION_REGRET, 0.5), [EVERY_STEP, NO_LEARNING]),
        claim_exponent(&sweep, "Theorem 1", (ESTIMATION_ERROR, 0.75), [PUBLISHED, NO_LEARNING]),
        claim_exponent(&sweep, "Theorem 3", (REGRET, 0.75), [PUBLISHED, CONSTANT_AMPLITUDE]),
        claim_exponent(&sweep, "Theorem 3", (VIOLATION, 0.75), [PUBLISHED, CONSTANT_AMPLITUDE]),
        claim_exponent(
            &sweep,
            "Theorem 3, wrong prior",
            (REGRET, 0.75),
            [WRONG_PRIOR, WRONG_MODEL],
        ),
        Source::Trimtab.assign(claim_exponent(
            &sweep,
            TIGHTENED,
            (REGRET, 0.75),
            [TIGHTENED, CONSTANT_AMPLITUDE],
        )),
        Source::Trimtab.assign(Claim::new(
            "violation under the tightened rule",
            Prediction::at_most(0.0),
            find_largest_violation(TIGHTENED),
            ("the published rule", find_largest_violation(PUBLISHED)),
        )),
    ];
    let quantities = [REGRET, VIOLATION, ESTIMATION_ERROR, PREDICTION_REGRET];
    Ok(Section {
        description: format!(
            "{DESCRIPTION} The prior is the family's mean, e₀ = a₀ = 1 and x₀ = (1, 1). The target r = (3, 3) holds the input at \
             its limit. Regret can be negative, since the comparator may not violate that limit. There regret measures the \
             perturbation and not learning, so another case has r = (1.5, 0.8), each entry of the prior off by {PRIOR_ERROR}, \
             e₀ = {WRONG_PRIOR_STEP_SIZE} and a₀ = 0.25."
        ),
        tables: quantities
            .map(|quantity| sweep.tabulate(&format!("One episode's {}", quantity.0), quantity))
            .into(),
        plots: vec![plot],
        claims,
        ..Section::default()
    })
}
