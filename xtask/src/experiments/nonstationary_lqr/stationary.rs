//! Naive exploration has regret of order √T on a time-invariant plant.

use anyhow::Result;
use bench_report::{Claim, Prediction, Section};
use bench_suite::runner::JobRunner;
use lqr_core::{Matrix, Plant};
use problem_io::registry::ControllerKind;
use problem_io::registry::nonstationary_lqr::{Doubling, FixedGain, Restart};

use super::instances::{UNSTABLE_PLANT_GAIN, build_setup, build_unstable_plant};
use crate::experiments::Options;
use crate::experiments::support::evaluation::Entry;
use crate::experiments::support::sweep::{REGRET, Sweep, add_slope_guide, list_powers_of_two};

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(11, 12, 12), options.select(15, 20, 22), 2);
    let run_count = options.select(32, 48, 48);
    let plants = [
        ("scalar", Plant::new([[0.9]], [[1.0]])?, Matrix::from([[0.1]])),
        ("multivariable", build_unstable_plant()?, UNSTABLE_PLANT_GAIN.into()),
    ];
    let sweeps = plants.each_ref().map(|(name, plant, gain)| {
        Sweep::measure(runner, &format!("stationary-{name}"), ("T", &lengths), options, |steps| {
            let setup = build_setup(plant.clone(), gain, steps)?;
            Ok(vec![
                Entry::from_kind(&FixedGain {}, &setup, 16)?,
                Entry::from_kind(&Restart { window: 128, sigma: 0.4 }, &setup, 16)?,
                Entry::from_kind(
                    &Doubling { first_phase: 64, exploration: 2.0 },
                    &setup,
                    run_count,
                )?,
            ])
        })
    });
    let description = "A scalar plant (a = 0.9, b = 1), and an unstable one with three states and two inputs. Weights and \
        noise are the identity. Doubling phases have L = 64 and c = 2: the theorem needs a good first estimate, and with \
        the defaults a rare bad one outweighs the √T term. RestartLQR has a window of 128 steps and σ = 0.4.";
    let mut section = Section { description: description.into(), ..Section::default() };
    for ((name, ..), sweep) in plants.iter().zip(sweeps) {
        let (sweep, title) = (sweep?, format!("Regret on the {name} plant"));
        let mut plot = sweep.plot(&title, REGRET);
        add_slope_guide(&mut plot, "√T", 0.5, &sweep.compute_means(Doubling::NAME, REGRET));
        section.plots.push(plot);
        section.tables.push(sweep.tabulate(&title, REGRET));
        section.claims.push(Claim::new(
            format!("exponent in T of doubling phases, {name} plant"),
            Prediction::near(0.5, 0.07),
            sweep.fit_exponent(Doubling::NAME, REGRET),
            ("phases that do not grow", sweep.fit_exponent(Restart::NAME, REGRET)),
        ));
    }
    Ok(section)
}
