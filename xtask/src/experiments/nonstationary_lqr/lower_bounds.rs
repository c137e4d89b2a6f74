//! The instances on which learning `b` costs as much as not knowing it.

use anyhow::Result;
use bench_report::{Claim, Interval, Prediction, Section};
use bench_suite::runner::JobRunner;
use bench_suite::{Contender, HardInstance};
use lqr_core::{Cost, GainSchedule, solve_dare};
use problem_io::registry::ControllerKind;
use problem_io::registry::learners::Adaptive;
use problem_io::registry::nonstationary_lqr::{AdaptiveRestart, Doubling, FixedGain};

use super::instances::{build_scalar_plant, build_setup};
use crate::experiments::Options;
use crate::experiments::support::baselines::scale_restart;
use crate::experiments::support::evaluation::Entry;
use crate::experiments::support::sweep::{REGRET, Sweep, add_slope_guide, list_powers_of_two};

/// For `a = 1/3` and small `b`, the input 0 has regret `a²b²/(1 − a²)³` per step.
const ZERO_INPUT_COEFFICIENT: f64 = 81.0 / 512.0;
const VARIATION: f64 = 16.0;
/// The negative control. The lower bounds assume that the sign of `b` is hidden.
const KNOWN_SIGN: &str = "b always positive, 0.9 times its optimal gain";

/// `magnitude` is the instance's `|b|`.
fn build_entries(
    instance: HardInstance,
    magnitude: f64,
    steps: f64,
    options: Options,
) -> Result<Vec<Entry>> {
    let variation = if let HardInstance::Phases { variation } = instance { variation } else { 1.0 };
    let (setup, run_count) = (build_setup(instance, [[0.0]], steps)?, options.select(16, 32, 64));
    let plant = build_scalar_plant(magnitude)?;
    let gain = solve_dare(&plant, &Cost::identity(1, 1))?.gain() * 0.9;
    let scaled_gain = Contender::fixed_gain(GainSchedule::constant(gain)?);
    let mut entries = vec![
        Entry::from_kind(&FixedGain {}, &setup, run_count)?,
        Entry::new(
            "the same gain, with a random sign of b",
            &setup.scenario,
            scaled_gain.clone(),
            run_count,
        ),
        Entry::from_kind(&Doubling::default(), &setup, run_count)?,
        Entry::from_kind(&scale_restart(steps / variation), &setup, run_count)?,
        Entry::from_kind(&AdaptiveRestart::default(), &setup, run_count)?,
    ];
    entries.insert(
        0,
        Entry::new(KNOWN_SIGN, &build_setup(plant, [[0.0]], steps)?.scenario, scaled_gain, 16),
    );
    // The adaptive controller is not vectorized, so it makes only the shorter runs.
    if steps <= options.select(0.0, 65_536.0, 262_144.0) {
        entries.push(Entry::from_kind(&Adaptive::default(), &setup, 16)?);
    }
    Ok(entries)
}

/// The claim that no controller's regret is below half that of the input 0, which is of order `rate`.
fn add_lower_bound(
    section: &mut Section,
    sweep: &Sweep,
    title: &str,
    (rate_name, exponent): (&str, f64),
    rate: impl Fn(f64) -> f64,
) {
    let compute_minimum = |is_control: bool| {
        let labels = sweep.labels().filter(|&label| (label == KNOWN_SIGN) == is_control);
        let means = labels.flat_map(|label| sweep.compute_means(label, REGRET));
        Interval::min(means.map(|(value, regret)| &regret * (1.0 / rate(value))))
    };
    section.claims.push(Claim::new(
        format!("least regret/({rate_name}) of any controller, {title}"),
        Prediction::at_least(ZERO_INPUT_COEFFICIENT / 2.0),
        compute_minimum(false),
        ("the sign of b is known", compute_minimum(true)),
    ));
    let title = format!("Regret {title}");
    let mut plot = sweep.plot(&title, REGRET);
    add_slope_guide(&mut plot, rate_name, exponent, &sweep.compute_means(FixedGain::NAME, REGRET));
    section.plots.push(plot);
    section.tables.push(sweep.tabulate(&title, REGRET));
}

const REMARK: &str = "The fixed gain u = 0 attains the rate, with the coefficient 81/512. The theorem gives no constant, so the \
    claim uses half of that one. A simulation tests a lower bound only against the controllers that it runs.";

pub fn run_cassel(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(10, 12, 12), options.select(12, 20, 22), 2);
    let sweep = Sweep::measure(runner, "cassel", ("T", &lengths), options, |steps| {
        build_entries(HardInstance::Cassel, steps.powf(-0.25), steps, options)
    })?;
    let description = format!("x' = x/3 + bu + w, with b = ±T^(−1/4). {REMARK}");
    let mut section = Section { description, ..Section::default() };
    add_lower_bound(&mut section, &sweep, "against T", ("√T", 0.5), f64::sqrt);
    Ok(section)
}

pub fn run_phases(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(10, 12, 12), options.select(12, 20, 22), 2);
    let (variations, fixed_length) =
        (list_powers_of_two(2, options.select(4, 8, 8), 2), 2f64.powi(options.select(12, 16, 18)));
    let build = |variation: f64, steps: f64| {
        build_entries(
            HardInstance::Phases { variation },
            (variation / steps).powf(0.2),
            steps,
            options,
        )
    };
    let in_t = Sweep::measure(runner, "lower-bound-t", ("T", &lengths), options, |steps| {
        build(VARIATION, steps)
    });
    let in_v = Sweep::measure(runner, "lower-bound-v", ("V", &variations), options, |variation| {
        build(variation, fixed_length)
    });
    let (in_t, in_v) = (in_t?, in_v?);
    let description = format!(
        "b = ±ε with ε = (V/T)^(1/5), redrawn every 1/ε⁴ steps, at V = {VARIATION} and at {}. {REMARK}",
        in_t.format_heading(fixed_length)
    );
    let mut section = Section { description, ..Section::default() };
    let rate = |variation: f64, steps: f64| variation.powf(0.4) * steps.powf(0.6);
    add_lower_bound(&mut section, &in_t, "against T", ("V^(2/5) T^(3/5)", 0.6), |steps| {
        rate(VARIATION, steps)
    });
    add_lower_bound(&mut section, &in_v, "against V", ("V^(2/5) T^(3/5)", 0.4), |variation| {
        rate(variation, fixed_length)
    });
    Ok(section)
}
