//! The baselines for changing plants, each with the parameters over which it is tuned.

use anyhow::Result;
use bench_suite::Contender;
use lqr_core::{GainSchedule, Plant};
use nonstat::{Explorer, PhaseCommand, PhaseTransition, RestartLqr, Schedule};
use problem_io::registry::learners::Forgetting;
use problem_io::registry::nonstationary_lqr::{AdaptiveRestart, Restart};
use problem_io::registry::{ControllerConfig, ControllerKind, SimulationSetup};
use rivals::WarmUp;
use sysid::LeastSquares;

use super::evaluation::{Entry, Parameter, RunCounts};

pub const TUNED_RESTART: &str = "RestartLQR, tuned";
pub const TUNED_ADAPTIVE_RESTART: &str = "adaptive restart, tuned";
pub const TUNED_FORGETTING: &str = "forgetting, tuned";

/// An amplitude or a factor, whose range is too wide to constrain a search.
pub fn declare_scale(name: &'static str, initial: f64) -> Parameter {
    (name, initial, 1e-9..=1e9)
}

/// A number of steps, from the fewest that determine a model to far more than a run has.
pub fn declare_length(name: &'static str, initial: f64, setup: &SimulationSetup) -> Parameter {
    let cost = &setup.config.cost;
    (name, initial, (cost.states() + cost.inputs()) as f64..=1e9)
}

/// The length and the dither of a warm-up, which starts with `steps_per_signal` for each state and input.
pub fn declare_warm_up(steps_per_signal: f64, setup: &SimulationSetup) -> [Parameter; 2] {
    let signal_count = (setup.config.cost.states() + setup.config.cost.inputs()) as f64;
    [
        declare_length("warm-up", steps_per_signal * signal_count, setup),
        declare_scale("warm-up σ", 1.0),
    ]
}

pub fn build_warm_up(steps: f64, sigma: f64) -> WarmUp {
    WarmUp { steps: Some(steps.round() as u64), sigma }
}

pub fn get_baseline_gains(config: &ControllerConfig) -> Result<GainSchedule> {
    anyhow::Context::context(config.gains.clone(), "the setup has no baseline gain")
}

/// RestartLQR with the orders `τ ∝ (T/V)^(2/3)` and `σ ∝ (V/T)^(1/6)` of Luo, Gupta and Kolar.
pub fn scale_restart(steps_per_variation: f64) -> Restart {
    Restart {
        window: (3.0 * steps_per_variation.powf(2.0 / 3.0)).round() as u64,
        sigma: 0.6 * steps_per_variation.powf(-1.0 / 6.0),
    }
}

/// RestartLQR as published, tuned from `initial`.
pub fn tune_restart(setup: &SimulationSetup, initial: &Restart, run_counts: RunCounts) -> Entry {
    let parameters =
        [declare_length("window", initial.window as f64, setup), declare_scale("σ", initial.sigma)];
    Entry::tuned(TUNED_RESTART, setup, run_counts, parameters, |[window, sigma], config| {
        Ok(Restart { window: window.round() as u64, sigma }.build_contender(config)?)
    })
}

/// RestartLQR whose first window has a length and a dither of its own.
#[derive(Clone)]
struct RestartWithWarmUp {
    first_command: PhaseCommand,
    restart: RestartLqr,
}

impl Schedule for RestartWithWarmUp {
    fn begin(&mut self, _: usize, _: usize, _: u64) -> PhaseCommand {
        self.first_command
    }

    fn advance(&mut self, phase: &mut LeastSquares, model: Option<&Plant>) -> PhaseCommand {
        self.restart.advance(phase, model)
    }
}

pub fn tune_restart_with_warm_up(setup: &SimulationSetup, run_counts: RunCounts) -> Entry {
    let [warm_up_steps, warm_up_sigma] = declare_warm_up(24.0, setup);
    let parameters = [
        declare_length("window", 1024.0, setup),
        declare_scale("σ", 0.25),
        warm_up_steps,
        warm_up_sigma,
    ];
    Entry::tuned(
        TUNED_RESTART,
        setup,
        run_counts,
        parameters,
        |[window, sigma, steps, first_sigma], config| {
            let (transition, steps) = (PhaseTransition::Restart, steps.round() as u64);
            let schedule = RestartWithWarmUp {
                first_command: PhaseCommand { transition, sigma: first_sigma, steps },
                restart: RestartLqr::new(window.round() as u64, sigma)?,
            };
            let (cost, gains) = (config.cost.clone(), get_baseline_gains(config)?);
            Ok(Contender::vectorized("restart", move |seeds| {
                Explorer::lanes(schedule.clone(), &cost, gains.clone(), seeds)
            }))
        },
    )
}

/// Adaptive restart, tuned from `initial`. The first phase of each epoch is its warm-up.
pub fn tune_adaptive_restart(
    setup: &SimulationSetup,
    initial: &AdaptiveRestart,
    run_counts: RunCounts,
) -> Entry {
    let parameters = [
        declare_length("L", initial.first_phase as f64, setup),
        declare_scale("c", initial.exploration),
        declare_scale("C", initial.threshold),
    ];
    Entry::tuned(
        TUNED_ADAPTIVE_RESTART,
        setup,
        run_counts,
        parameters,
        |[length, exploration, threshold], config| {
            Ok(AdaptiveRestart { first_phase: length.round() as u64, exploration, threshold }
                .build_contender(config)?)
        },
    )
}

/// Certainty equivalence with exponential forgetting, constant dither and a warm-up.
pub fn tune_forgetting(
    setup: &SimulationSetup,
    initial_memory: f64,
    run_counts: RunCounts,
) -> Entry {
    let [warm_up_steps, warm_up_sigma] = declare_warm_up(8.0, setup);
    let parameters = [
        declare_length("memory", initial_memory, setup),
        declare_scale("σ", 0.125),
        warm_up_steps,
        warm_up_sigma,
    ];
    Entry::tuned(
        TUNED_FORGETTING,
        setup,
        run_counts,
        parameters,
        |[memory, sigma, steps, first_sigma], config| {
            let warm_up = Some(build_warm_up(steps, first_sigma));
            Ok(Forgetting { memory, sigma, warm_up }.build_contender(config)?)
        },
    )
}
