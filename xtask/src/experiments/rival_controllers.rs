//! Other papers' controllers: their rates, the comparison of Dean et al., and a plant that changes.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, Interval, Plot, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Priming, RunStatistic, quantile};
use lqr_core::Plant;
use problem_io::registry::learners::{Adaptive, Forgetting};
use problem_io::registry::nonstationary_lqr::FixedGain;
use problem_io::registry::rivals::{Laplacian, LargeTransient};
use problem_io::registry::{ControllerKind, InstanceKind, SimulationSetup};
use rivals::{
    CertaintyEquivalence, Deepo, GradientPerturbation, Optimism, RewardBiased, Stabl, Thompson,
    WarmUp,
};

use super::nonstationary_lqr::instances::build_setup;
use super::support::baselines::{build_warm_up, declare_length, declare_scale, get_baseline_gains};
use super::support::evaluation::{Entry, Evaluation, Parameter, RunCounts, evaluate_entries};
use super::support::sweep::{add_points, add_slope_guide};
use super::{Options, Source};

const NO_EXPLORATION: &str = "certainty equivalence without dither";

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    Section::join([run_rates(runner, options), run_comparisons(runner, options)])
}

fn run_rates(runner: &JobRunner, options: Options) -> Result<Section> {
    let (steps, run_count) = options.select((1 << 16, 8), (1 << 17, 64), (1 << 19, 96));
    let setup = build_setup(Plant::new([[0.9]], [[1.0]])?, [[0.5]], f64::from(steps))?;
    let warm_up = build_warm_up(8.0, 0.5);
    let certainty_equivalence =
        |sigma| CertaintyEquivalence { sigma, warm_up, ..Default::default() };
    let entries = [
        Entry::from_kind(&certainty_equivalence(0.0), &setup, run_count.max(96))?
            .with_label(NO_EXPLORATION),
        Entry::from_kind(&certainty_equivalence(1.0), &setup, run_count)?,
        Entry::from_kind(&Thompson { warm_up, ..Default::default() }, &setup, run_count)?,
        Entry::from_kind(&Optimism { radius: 2.0, warm_up }, &setup, run_count)?,
        Entry::from_kind(
            &Stabl { radius: 2.0, sigma: 0.5, warm_up, ..Default::default() },
            &setup,
            run_count,
        )?,
        Entry::from_kind(&RewardBiased { bias: 1.0, radius: 2.0, warm_up }, &setup, run_count)?,
    ];
    let evaluations = evaluate_entries(runner, "rivals-rates", &entries, options)?;
    let compute_curve = |evaluation: &Evaluation| {
        [6, 12, 25, 50, 100].map(|percent| {
            (
                f64::from(steps) * percent as f64 / 100.0,
                evaluation.mean(|run| run.curve[percent - 1].into()),
            )
        })
    };
    let mut plot =
        Plot::new("rivals-rates", "Regret on a scalar plant", Axis::log("T"), Axis::log("regret"));
    evaluations.iter().for_each(|evaluation| {
        add_points(&mut plot, &evaluation.label, &compute_curve(evaluation))
    });
    add_slope_guide(&mut plot, "√T", 0.5, &compute_curve(&evaluations[1]));
    let fit_exponent = |evaluation| RunStatistic::fit_exponent(compute_curve(evaluation));
    let claims = evaluations[1..].iter().map(|evaluation| {
        Claim::new(
            format!("exponent in T of regret, {}", evaluation.label),
            Prediction::at_most(0.5).with_tolerance(0.1),
            fit_exponent(evaluation),
            ("no exploration", fit_exponent(&evaluations[0])),
        )
    });
    Ok(Section {
        description: "The rates are on a scalar plant (a = 0.9, b = 1) after a warm-up of 8 steps, where a learner that does not explore \
            keeps its first error. The confidence sets have radius 2, so that they contain the true model as the theorems assume. The \
            tolerance of 0.1 is about what one factor of log T adds to the exponent at these lengths.".into(),
        claims: claims.collect(),
        plots: vec![plot],
        ..Section::default()
    })
}

/// Tunes `build(value)` over its one parameter.
fn tune_rival<K: ControllerKind>(
    setup: &SimulationSetup,
    run_counts: RunCounts,
    parameter: Parameter,
    build: impl Fn(f64) -> K + Sync + 'static,
) -> Entry {
    Entry::tuned(K::NAME, setup, run_counts, [parameter], move |[value], config| {
        Ok(build(value).build_contender(config)?)
    })
}

/// The fixed gain, the tuned rivals and the adaptive controller, in that order.
fn build_entries(
    setup: &SimulationSetup,
    warm_up: WarmUp,
    run_counts: RunCounts,
) -> Result<Vec<Entry>> {
    let [memory, sigma] = [declare_length("memory", 512.0, setup), declare_scale("σ", 0.03)];
    let parameters = [memory.clone(), sigma.clone(), declare_scale("rate", 1.0)];
    let tune_deepo = Entry::tuned(
        Deepo::NAME,
        setup,
        run_counts,
        parameters,
        move |[memory, sigma, rate], config| {
            Ok(Deepo { memory, sigma, rate, warm_up }.build_contender(config)?)
        },
    );
    let tune_forgetting = Entry::tuned(
        Forgetting::NAME,
        setup,
        run_counts,
        [memory, sigma],
        move |[memory, sigma], config| {
            Ok(Forgetting { memory, sigma, warm_up: Some(warm_up) }.build_contender(config)?)
        },
    );
    Ok(vec![
        Entry::from_kind(&FixedGain {}, setup, 16)?,
        tune_rival(setup, run_counts, declare_scale("σ", 0.03), move |sigma| {
            CertaintyEquivalence { sigma, warm_up, ..Default::default() }
        }),
        tune_rival(setup, run_counts, declare_scale("spread", 0.0625), move |spread| Thompson {
            spread,
            warm_up,
            ..Default::default()
        }),
        tune_rival(setup, run_counts, declare_scale("radius", 0.0625), move |radius| Optimism {
            radius,
            warm_up,
        }),
        Entry::tuned(
            Stabl::NAME,
            setup,
            run_counts,
            [declare_scale("σ", 0.03), declare_scale("radius", 0.0625)],
            move |[sigma, radius], config| {
                Ok(Stabl { sigma, radius, warm_up, ..Default::default() }
                    .build_contender(config)?)
            },
        ),
        tune_rival(setup, run_counts, declare_scale("bias", 0.01), move |bias| RewardBiased {
            bias,
            warm_up,
            ..Default::default()
        }),
        tune_rival(setup, run_counts, declare_scale("rate", 0.025), move |rate| {
            GradientPerturbation { rate, warm_up, ..Default::default() }
        }),
        tune_deepo,
        tune_forgetting,
        Entry::from_kind(&Adaptive::default(), setup, run_counts.scored)?,
    ])
}

fn tabulate_comparison(name: &str, title: &str, evaluations: &[Evaluation]) -> Table {
    let columns = [
        "controller",
        "regret",
        "median",
        "90%",
        "final J/J* − 1, median",
        "90%, of the same",
        "parameters",
    ];
    let mut table = Table::new(name, title, columns);
    for evaluation in evaluations {
        let regrets = evaluation.outcomes.iter().map(|run| run.regret);
        let suboptimalities = evaluation
            .outcomes
            .iter()
            .filter_map(|run| run.suboptimality.last().map(|&value| f64::from(value)));
        let quantiles = [0.5, 0.9]
            .map(|p| quantile(regrets.clone(), p))
            .into_iter()
            .chain([0.5, 0.9].map(|p| quantile(suboptimalities.clone(), p)));
        let cells = [evaluation.label.as_str().into(), evaluation.into()]
            .into_iter()
            .chain(quantiles.map(Cell::from));
        table.push(cells.chain([evaluation.tuning.as_str().into()]));
    }
    table
}

fn run_comparisons(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps = options.select(100, 1000, 1000);
    let (tuning, scored) = options.select((1, 6), (12, 96), (48, 400));
    let cases = [
        (
            "laplacian",
            "Laplacian plant",
            Laplacian::default().build_environment(steps)?,
            (100, 1.0),
        ),
        (
            "large-transient",
            "Large-transient plant",
            LargeTransient {}.build_environment(steps)?,
            (250, 2.0),
        ),
        (
            "fault",
            "Laplacian plant with a fault",
            Laplacian { change: 1.0, states: 3 }.build_environment(steps)?,
            (100, 1.0),
        ),
    ];
    let results = cases.each_ref().map(|&(name, _, ref environment, (priming_steps, sigma))| {
        let mut setup = environment.build_setup(steps)?;
        let gain = get_baseline_gains(&setup.config)?.at(0).0.clone();
        let tuning_scenario =
            setup.scenario.with_priming(Priming { steps: priming_steps, gain, sigma })?;
        setup.scenario = tuning_scenario.clone().with_suboptimality();
        let warm_up = WarmUp { steps: Some(priming_steps), sigma };
        let entries = build_entries(&setup, warm_up, RunCounts { tuning, scored })?;
        let entries: Vec<_> =
            entries.into_iter().map(|entry| entry.with_tuning_scenario(&tuning_scenario)).collect();
        anyhow::Ok((
            evaluate_entries(runner, &format!("rivals-{name}"), &entries, options)?,
            setup.scenario.checkpoints(),
        ))
    });
    let mut section = Section {
        description: format!(
            "The comparison of Dean et al. has {steps} scored steps. They follow 100 unscored priming steps with dither of deviation 1 on the Laplacian \
             plant, or 250 with deviation 2 on the large-transient plant, and a reset of the state. In the third case three of the Laplacian \
             plant's actuators change halfway. Each rival's main parameters are tuned on other seeds; the adaptive controller has its defaults."
        ),
        ..Section::default()
    };
    for ((name, title, ..), result) in cases.iter().zip(results) {
        let (evaluations, checkpoints) = result?;
        section.tables.push(tabulate_comparison(&format!("rivals-{name}"), title, &evaluations));
        for (stem, label, is_regret) in
            [("regret", "regret", true), ("suboptimality", "J(K)/J* − 1", false)]
        {
            let title = format!("{title}: median and 90% (dashed)");
            let mut plot = Plot::new(
                format!("rivals-{name}-{stem}"),
                title,
                Axis::linear("step"),
                Axis::log(label),
            );
            for evaluation in &evaluations[1..] {
                let curves = evaluation
                    .outcomes
                    .iter()
                    .map(|run| if is_regret { &run.curve[..] } else { &run.suboptimality[..] });
                plot.add_quantiles(&evaluation.label, &checkpoints, &curves.collect::<Vec<_>>());
            }
            section.plots.push(plot);
        }
        let [fixed_gain, rivals @ .., adaptive] = &evaluations[..] else {
            unreachable!("there are ten entries")
        };
        let compare = |evaluation: &Evaluation| {
            Interval::max(rivals.iter().map(|rival| &evaluation.regret() / &rival.regret()))
        };
        section.claims.push(Source::Trimtab.assign(Claim::new(
            format!("adaptive's regret over the best tuned rival's, {name}"),
            Prediction::at_most(if *name == "fault" { 1.0 } else { 1.5 }),
            compare(adaptive),
            ("the fixed gain", compare(fixed_gain)),
        )));
    }
    Ok(section)
}
