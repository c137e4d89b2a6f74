//! The experiments of `reproduce`.

mod adaptive_controller;
mod meta_learning;
mod nonstationary_lqr;
mod rival_controllers;
mod run_and_summarize;
mod support;

use anyhow::Result;
use bench_report::Section;
use bench_suite::runner::JobRunner;
use serde::{Deserialize, Serialize};

use run_and_summarize::Source;
pub use run_and_summarize::build_report;

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment {
        name: "stationary",
        source: Source::LuoGuptaKolar,
        description: "naive exploration has √T regret on a time-invariant plant",
        run: nonstationary_lqr::stationary::run,
    },
    Experiment {
        name: "suboptimality",
        source: Source::LuoGuptaKolar,
        description: "excess cost is quadratic in the model error",
        run: nonstationary_lqr::suboptimality::run,
    },
    Experiment {
        name: "cassel",
        source: Source::LuoGuptaKolar,
        description: "regret is Ω(√T) on Cassel's instance",
        run: nonstationary_lqr::lower_bounds::run_cassel,
    },
    Experiment {
        name: "lower-bound",
        source: Source::LuoGuptaKolar,
        description: "regret is Ω(V^(2/5) T^(3/5)) under variation V",
        run: nonstationary_lqr::lower_bounds::run_phases,
    },
    Experiment {
        name: "window-failure",
        source: Source::LuoGuptaKolar,
        description: "tuned RestartLQR has V^(1/3) T^(2/3) on the two-scale instance",
        run: nonstationary_lqr::window_failure::run,
    },
    Experiment {
        name: "adaptive-restart",
        source: Source::LuoGuptaKolar,
        description: "main theorem: adaptive restart stays within T^(3/5) without knowing V",
        run: nonstationary_lqr::adaptive_restart::run,
    },
    Experiment {
        name: "decomposition",
        source: Source::LuoGuptaKolar,
        description: "the proof's comparator inequality and three terms of regret",
        run: nonstationary_lqr::decomposition::run,
    },
    Experiment {
        name: "ols-bias",
        source: Source::LuoGuptaKolar,
        description: "close models bias least squares greatly, unless the input is excited",
        run: nonstationary_lqr::ols_bias::run,
    },
    Experiment {
        name: "excitation",
        source: Source::MuthirayanKhargonekar,
        description: "Eq. 90: the perturbation is persistently exciting",
        run: meta_learning::excitation::run,
    },
    Experiment {
        name: "episode",
        source: Source::MuthirayanKhargonekar,
        description: "Lemma 1, Theorems 1 and 3: the rates within an episode",
        run: meta_learning::single_episode::run,
    },
    Experiment {
        name: "meta",
        source: Source::MuthirayanKhargonekar,
        description: "Theorems 2 and 4: the means over N episodes, in T and in N",
        run: meta_learning::across_episodes::run,
    },
    Experiment {
        name: "rivals",
        source: Source::OtherPapers,
        description: "the rivals' √T regret, and the comparison of Dean et al.",
        run: rival_controllers::run,
    },
    Experiment {
        name: "untuned",
        source: Source::Trimtab,
        description: "the adaptive controller against baselines tuned in hindsight",
        run: adaptive_controller::run_untuned,
    },
    Experiment {
        name: "linear-variation",
        source: Source::Trimtab,
        description: "regret per step against ε, when V = εT",
        run: adaptive_controller::linear_variation::run,
    },
    Experiment {
        name: "disturbances",
        source: Source::Trimtab,
        description: "constant and periodic disturbances, heavy tails, noise changes, constraints",
        run: adaptive_controller::run_disturbances,
    },
    Experiment {
        name: "meta-nonstationary",
        source: Source::Trimtab,
        description: "recurring regimes, and episodes in which the plant changes",
        run: adaptive_controller::run_meta_nonstationary,
    },
    Experiment {
        name: "forecasts",
        source: Source::Trimtab,
        description: "exact, noisy and misleading forecasts of the disturbance",
        run: adaptive_controller::disturbance_forecasts::run,
    },
];

pub struct Experiment {
    pub name: &'static str,
    /// The source of its claims, except those that name their own.
    source: Source,
    pub description: &'static str,
    /// Leaves the section's title empty. The names of its measurements, tables and plots start with
    /// the experiment's name; the report adds that prefix to its claims.
    run: fn(&JobRunner, Options) -> Result<Section>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scale {
    Small,
    Default,
    Full,
}

/// The scale and seed of an experiment.
#[derive(Clone, Copy)]
pub struct Options {
    scale: Scale,
    pub seed: u64,
}

impl Options {
    /// Returns the value for `--small`, the default scale or `--full`.
    pub fn select<T>(self, small: T, default: T, full: T) -> T {
        match self.scale {
            Scale::Small => small,
            Scale::Default => default,
            Scale::Full => full,
        }
    }
}

/// The description of a `reproduce` job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Selection {
    pub experiments: Vec<String>,
    pub scale: Scale,
    pub seed: u64,
}
