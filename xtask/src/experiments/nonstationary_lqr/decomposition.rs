//! The first two steps of the proof: the comparator inequality, and the three terms of regret.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, Plot, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Instance, Interpolation, PlantPath, RunStatistic, Scenario};
use lqr_core::{
    Controller, Cost, GainSchedule, Matrix, Plant, Rng, average_cost, derive_seed, solve_dare,
};
use nonstat::{AdaptiveRestart, DoublingPhases, Explorer};
use serde::{Deserialize, Serialize};

use super::instances::StratifiedFlips;
use crate::experiments::Options;
use crate::experiments::support::sweep::list_powers_of_two;

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    Section::join([run_comparator_gap(runner), run_regret_terms(runner, options)])
}

/// `V`, `Σ J*(Θₜ)` minus the optimal cost, and the same for the gain 0's `Σ J(Θₜ, 0)`, on a plant
/// that alternates `change_count` times between a fast and a slow model.
fn compute_gaps(steps: u64, change_count: u64) -> Result<[f64; 3]> {
    let models = [Plant::new([[0.2]], [[1.0]])?, Plant::new([[0.95]], [[0.1]])?];
    let (cost, length) = (Cost::identity(1, 1), steps / change_count);
    // The last model is the first, and lasts half as long as the others, as the first does.
    let frames = (0..=change_count)
        .map(|k| ((k * length).saturating_sub(length / 2), models[k as usize % 2].clone()));
    let path = PlantPath::new(frames.collect(), Interpolation::Hold)?;
    let benchmarks = Scenario::new(path.clone(), cost.clone(), steps)?.benchmarks(&path)?;
    let mut zero_gain_cost = 0.0;
    for model in &models {
        zero_gain_cost += 0.5
            * steps as f64
            * average_cost(model, &cost, &Matrix::zeros(1, 1), &Matrix::identity(1))?;
    }
    Ok([
        path.variation(steps),
        benchmarks.steady_cost - benchmarks.optimal_cost,
        zero_gain_cost - benchmarks.optimal_cost,
    ])
}

fn run_comparator_gap(runner: &JobRunner) -> Result<Section> {
    let cases = [(1 << 14, 16), (1 << 17, 16), (1 << 20, 16), (1 << 20, 128), (1 << 20, 1024)];
    let gaps = runner
        .measure("decomposition-gap", &cases, |&(steps, count)| compute_gaps(steps, count))?;
    let columns = ["T", "changes", "V", "Σ J*(Θt) − optimal cost", "that over V"];
    let mut table = Table::new("decomposition-gap", "The gap between the two comparators", columns);
    for (&(steps, count), &[variation, gap, _]) in cases.iter().zip(&gaps) {
        table.push([
            steps.into(),
            count.into(),
            variation.into(),
            gap.into(),
            (gap / variation).into(),
        ]);
    }
    let fit_in_t = |column: usize| {
        RunStatistic::fit_exponent(
            (0..3).map(|k| (cases[k].0 as f64, RunStatistic::exact(gaps[k][column]))),
        )
    };
    let fit_in_v = |column: usize| {
        RunStatistic::fit_exponent(
            gaps[2..].iter().map(|row| (row[0], RunStatistic::exact(row[column]))),
        )
    };
    let control = "Σ J(Θt, 0) in place of Σ J*(Θt)";
    Ok(Section {
        description: "The proof compares with Σ J*(Θt), which exceeds the optimal cost by O(V + 1). Both are computed exactly, on a \
            plant that alternates between (a, b) = (0.2, 1) and (0.95, 0.1).".into(),
        tables: vec![table],
        claims: vec![
            Claim::new("exponent in T of the comparators' gap", Prediction::near(0.0, 0.05), fit_in_t(1), (control, fit_in_t(2))),
            Claim::new("exponent in V of the comparators' gap", Prediction::near(1.0, 0.05), fit_in_v(1), (control, fit_in_v(2))),
        ],
        ..Section::default()
    })
}

/// Cumulative sums over a run.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Terms {
    /// `Σ J(Θₜ, Kₜ) − J*(Θₜ)`.
    estimation: f64,
    /// `Σ eₜᵀ(R + BₜᵀPₜBₜ)eₜ`, for the dither `eₜ`.
    exploration: f64,
    /// `Σ |xₜᵀ(Pₜ − Pₜ₋₁)xₜ|`, for `Pₜ = P(Θₜ, Kₜ)`.
    switching: f64,
    /// The number of changes of `Kₜ` or `Θₜ`.
    change_count: f64,
    /// By the cost-difference identity, which uses none of the above.
    regret: f64,
}

const VARIATION: f64 = 8.0;
const CHECKPOINT_COUNT: u64 = 64;

/// The terms at each checkpoint of one run of adaptive restart on the flips.
fn decompose_run(steps: u64, seed: u64) -> Result<Vec<Terms>> {
    let (cost, mut rng) = (Cost::identity(1, 1), Rng::new(derive_seed(seed, 1)));
    let path = StratifiedFlips { variation: VARIATION }.draw(steps, &mut rng)?;
    let schedule = AdaptiveRestart::new(DoublingPhases::new(128, 1.0)?, 20.0)?;
    let mut controller = Explorer::new(schedule, &cost, GainSchedule::constant([[0.0]])?, seed)?;
    let (mut plant, mut valid_until) = (path.first().clone(), 0);
    let mut optimum = solve_dare(&plant, &cost)?;
    let (mut state, mut input, mut cost_to_go) = ([0.0], [0.0], 0.0);
    let (mut model, mut gain) = (None, 0.0);
    let (mut terms, mut checkpoints) = (Terms::default(), Vec::new());
    for step in 0..steps {
        if step == valid_until {
            valid_until = path.write_model_at(step, &mut plant).end;
            optimum = solve_dare(&plant, &cost)?;
        }
        controller.act(&state, &mut input);
        let [a, b, x, u] = [plant.a()[(0, 0)], plant.b()[(0, 0)], state[0], input[0]];
        if controller.model() != model.as_ref() {
            model = controller.model().cloned();
            gain = model
                .as_ref()
                .and_then(|model| solve_dare(model, &cost).ok())
                .map_or(0.0, |lqr| lqr.gain()[(0, 0)]);
        }
        let previous = std::mem::replace(
            &mut cost_to_go,
            (1.0 + gain * gain) / (1.0 - (a - b * gain).powi(2)),
        );
        anyhow::ensure!(
            cost_to_go > 0.0,
            "the gain {gain} at step {step} is not stabilizing, so J is infinite"
        );
        terms.estimation += cost_to_go - optimum.cost_to_go()[(0, 0)];
        terms.exploration += (u + gain * x).powi(2) * (1.0 + b * b * cost_to_go);
        terms.switching += (x * x * (cost_to_go - previous)).abs();
        terms.change_count += f64::from(cost_to_go != previous);
        terms.regret += (u + optimum.gain()[(0, 0)] * x).powi(2) * optimum.input_hessian()[(0, 0)];
        let next = [a * x + b * u + rng.normal()];
        controller.observe(&state, &input, &next);
        state = next;
        if (step + 1).is_multiple_of(steps / CHECKPOINT_COUNT) {
            checkpoints.push(terms);
        }
    }
    Ok(checkpoints)
}

fn run_regret_terms(runner: &JobRunner, options: Options) -> Result<Section> {
    let lengths = list_powers_of_two(options.select(12, 14, 14), options.select(14, 18, 20), 2);
    let runs = runner.measure("decomposition-terms", &lengths, |&steps| {
        let seeds = (0..options.select(24, 48, 64)).map(|run| derive_seed(options.seed, run));
        seeds.map(|seed| decompose_run(steps as u64, seed)).collect::<Result<Vec<_>>>()
    })?;
    let compute_mean = |runs: &[Vec<Terms>], checkpoint: u64, term: fn(&Terms) -> f64| {
        RunStatistic::mean(runs.iter().map(|run| term(&run[checkpoint as usize - 1])))
    };
    let compute_total = |runs: &[Vec<Terms>], term| compute_mean(runs, CHECKPOINT_COUNT, term);
    type TermSelector = fn(&Terms) -> f64;
    let columns: [(&str, TermSelector); 5] = [
        ("estimation error", |terms| terms.estimation),
        ("exploration", |terms| terms.exploration),
        ("policy switching", |terms| terms.switching),
        ("regret", |terms| terms.regret),
        ("changes of gain or plant", |terms| terms.change_count),
    ];
    let [(_, estimation), (_, exploration), (_, switching), (_, regret), (_, change_count)] =
        columns;
    let title = "The three terms of adaptive restart's regret";
    let mut table = Table::new(
        "decomposition-terms",
        title,
        ["T"].into_iter().chain(columns.map(|column| column.0)),
    );
    for (&steps, runs) in lengths.iter().zip(&runs) {
        table.push(
            [(steps as u64).into()]
                .into_iter()
                .chain(columns.map(|column| Cell::from(compute_total(runs, column.1)))),
        );
    }
    let (steps, longest_runs) = (lengths[lengths.len() - 1], &runs[runs.len() - 1]);
    let compute_curve = |term| {
        let points = (1..=CHECKPOINT_COUNT).map(move |k| {
            (
                steps * k as f64 / CHECKPOINT_COUNT as f64,
                compute_mean(longest_runs, k, term).value(),
            )
        });
        [(0.0, 0.0)].into_iter().chain(points)
    };
    let mut plot = Plot::new(
        "decomposition-terms",
        title,
        Axis::linear("step"),
        Axis::linear("cumulative cost"),
    );
    columns[..3].iter().for_each(|&(name, term)| plot.add_stacked_area(name, compute_curve(term)));
    plot.add_guide("regret, measured separately", compute_curve(regret));
    // The estimation term is the smaller, so it is the scale on which the sum is tested.
    let divide_by_estimation =
        |term| &compute_total(longest_runs, term) / &compute_total(longest_runs, estimation);
    let fit_per_change = |term| {
        let ratios =
            runs.iter().map(|runs| &compute_total(runs, term) / &compute_total(runs, change_count));
        RunStatistic::fit_exponent(lengths.iter().copied().zip(ratios))
    };
    Ok(Section {
        description: format!(
            "Then adaptive restart (L = 128, c = 1, C = 20) runs on a scalar plant whose b = ±1 flips, with V = {VARIATION}. The \
             switching term sums absolute values, and is too small to see in the plot."
        ),
        tables: vec![table],
        plots: vec![plot],
        claims: vec![
            Claim::new(
                "regret minus the exploration term, over the estimation term",
                Prediction::near(1.0, 0.1),
                divide_by_estimation(|terms| terms.regret - terms.exploration),
                ("the whole regret", divide_by_estimation(regret)),
            ),
            Claim::new(
                "exponent in T of the switching term per change of gain or plant",
                Prediction::at_most(0.0).with_tolerance(0.1),
                fit_per_change(switching),
                ("the exploration term", fit_per_change(exploration)),
            ),
        ],
        ..Section::default()
    })
}
