//! The level of excitation that each rule achieves, and the published rule's counterexample.

use anyhow::Result;
use bench_report::{Axis, Cell, Claim, Interval, Plot, Prediction, Section, Table};
use bench_suite::Estimate;
use bench_suite::runner::JobRunner;
use excitation::{Perturbation, Rule, excitation_level};
use lqr_core::{Cost, Exciter, Matrix, Plant, Polytope, Rng, derive_seed, solve_dare};
use serde::{Deserialize, Serialize};

use crate::experiments::support::episode_setups::build_nominal_plant;
use crate::experiments::{Options, Source};

const RULES: [Rule; 3] = [Rule::Printed, Rule::Alternating, Rule::Tightened];
const NOMINAL_INPUTS: [(&str, NominalInput); 4] = [
    ("planned 0", NominalInput::Constant(0.0)),
    ("planned 1", NominalInput::Constant(1.0)),
    ("feedback", NominalInput::Feedback),
    ("random", NominalInput::Random),
];

/// The input before it is perturbed.
#[derive(Clone, Copy, PartialEq)]
enum NominalInput {
    Constant(f64),
    Feedback,
    Random,
}

#[derive(Clone, Copy, PartialEq)]
struct Case {
    rule: Rule,
    inputs: usize,
    nominal: NominalInput,
}

/// The worst window's `λ_min / c_p`, for the inputs and for the states and inputs.
#[derive(Serialize, Deserialize)]
struct WorstWindow {
    inputs: f64,
    data: f64,
}

fn measure_worst_window(
    Case { rule, inputs: m, nominal }: Case,
    steps: usize,
    seed: u64,
) -> Result<WorstWindow> {
    let b = Matrix::from([[0.5, 1.0], [1.0, -0.3]]);
    let plant = Plant::new(build_nominal_plant()?.a(), Matrix::from_fn(2, m, |i, j| b[(i, j)]))?;
    let lqr = solve_dare(&plant, &Cost::new(Matrix::identity(2), &Matrix::identity(m) * 0.1)?)?;
    let (set, mut rng) = (Polytope::boxed(&vec![-1.0..=1.0; m])?, Rng::new(seed));
    let window = if rule == Rule::Printed { 3 * m } else { 6 * m };
    let mut worst = WorstWindow { inputs: f64::INFINITY, data: f64::INFINITY };
    for amplitude in [0.1, 0.01] {
        let mut perturbation = Perturbation::new(rule, 2, &set, amplitude)?;
        let (mut data, mut next) = (Matrix::zeros(2 + m, steps), [1.0; 2]);
        for step in 0..steps {
            let (state, input) = data.col_mut(step).split_at_mut(2);
            state.copy_from_slice(&next);
            match nominal {
                NominalInput::Constant(value) => input.fill(value),
                NominalInput::Feedback => lqr.gain().add_mul_vec(-1.0, state, input),
                NominalInput::Random => input.fill_with(|| rng.between(-1.0, 1.0)),
            }
            perturbation.excite(input);
            plant.step(state, input, &mut next);
        }
        let (inputs, claimed) =
            (Matrix::from_fn(m, steps, |i, t| data[(2 + i, t)]), amplitude * amplitude);
        worst.inputs = worst.inputs.min(excitation_level(&inputs, 3, window)? / claimed);
        worst.data = worst.data.min(excitation_level(&data, 1, window + 2)? / claimed);
    }
    Ok(worst)
}

/// `λ_min` of the last full window that `rule` makes of the `planned` inputs of a scalar plant.
fn compute_scalar_level(rule: Rule, amplitude: f64, planned: &[f64], window: usize) -> Result<f64> {
    let mut perturbation = Perturbation::new(rule, 1, &Polytope::free(1), amplitude)?;
    let mut inputs = planned.to_vec();
    inputs.chunks_mut(1).for_each(|input| perturbation.excite(input));
    Ok(excitation_level(&Matrix::from_rows(&[&inputs[inputs.len() - window - 1..]])?, 2, window)?)
}

/// After the inputs (0, −1, −1), the published rule turns these into `(a², a, 1 + a)`.
fn evaluate_counterexample(a: f64) -> Result<f64> {
    compute_scalar_level(Rule::Printed, a, &[0.0, -1.0 - a, -1.0, a * a - a, 0.0, 1.0], 2)
}

fn plot_counterexample() -> Result<Plot> {
    let amplitudes = (0..=8).map(|k| 0.3 * 0.6f64.powi(k));
    let curve = |level: &dyn Fn(f64) -> Result<f64>| {
        amplitudes.clone().map(|a| Ok((a * a, level(a)?))).collect::<Result<Vec<_>>>()
    };
    let mut plot = Plot::new(
        "excitation",
        "The smallest eigenvalue of a window",
        Axis::log("c_p"),
        Axis::log("λ_min"),
    );
    plot.add_line("published rule, on its counterexample", curve(&evaluate_counterexample)?);
    plot.add_line(
        "alternating rule, around a constant",
        curve(&|a| compute_scalar_level(Rule::Alternating, a, &[1.0; 8], 4))?,
    );
    plot.add_guide("the paper's claim, c_p", amplitudes.map(|a| (a * a, a * a)));
    Ok(plot)
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let (steps, runs) = options.select((500, 2), (30_000, 8), (100_000, 32));
    let rows = || RULES.into_iter().flat_map(|rule| [(rule, 1), (rule, 2)]);
    let cases = rows().flat_map(|(rule, inputs)| {
        NOMINAL_INPUTS.map(|(_, nominal)| Case { rule, inputs, nominal })
    });
    let items: Vec<_> = cases
        .flat_map(|case| {
            (0..if case.nominal == NominalInput::Random { runs } else { 1 })
                .map(move |run| (case, run))
        })
        .collect();
    let results = runner.measure("excitation", &items, |&(case, run)| {
        measure_worst_window(case, steps, derive_seed(options.seed, run))
    })?;
    let select =
        |is_included: &dyn Fn(Case) -> bool, metric: fn(&WorstWindow) -> f64| -> Vec<f64> {
            items
                .iter()
                .zip(&results)
                .filter(|(item, _)| is_included(item.0))
                .map(|(_, levels)| metric(levels))
                .collect()
        };
    let table = |name: &str, caption: &str, metric| {
        let mut table = Table::new(
            name,
            caption,
            ["rule", "inputs"].into_iter().chain(NOMINAL_INPUTS.map(|nominal| nominal.0)),
        );
        for (rule, inputs) in rows() {
            let cell = |(_, nominal)| {
                Cell::from(Estimate::from_samples(select(
                    &|case| case == Case { rule, inputs, nominal },
                    metric,
                )))
            };
            table.push(
                [format!("{rule:?}").to_lowercase().into(), inputs.into()]
                    .into_iter()
                    .chain(NOMINAL_INPUTS.map(cell)),
            );
        }
        table
    };
    let find_least =
        |is_included: &dyn Fn(Case) -> bool, metric| Interval::min(select(is_included, metric));
    let is_constant = |case: Case| matches!(case.nominal, NominalInput::Constant(_));
    let find_input_level =
        |is_included: &dyn Fn(Case) -> bool| find_least(is_included, |levels| levels.inputs);
    let unperturbed_level = excitation_level(&Matrix::from_fn(1, 8, |_, _| 1.0), 3, 6)? / 0.01;
    let description = format!(
        "The worst window of {steps} steps, over the amplitudes 0.1 and 0.01, on a plant with two states and |u| ≤ 1. The planned input is \
        constant, LQR feedback, or uniform noise. A window has q = (n + 1)m columns for the published rule and 2q for the others. \
        The paper's Eq. 90 says that the published (printed) rule's rows of the first table are at least 1."
    );
    Ok(Section {
        description,
        tables: vec![
            table("excitation-inputs", "λ_min / c_p of the stacked inputs (Eq. 71)", |levels| {
                levels.inputs
            }),
            table("excitation-data", "λ_min / c_p of the states and inputs (Eq. 17)", |levels| {
                levels.data
            }),
        ],
        plots: vec![plot_counterexample()?],
        claims: vec![
            Claim::new(
                "least λ_min / c_p of the published rule's inputs (Eq. 90)",
                Prediction::at_least(1.0),
                find_input_level(&|case| case.rule == Rule::Printed),
                ("no perturbation", unperturbed_level),
            ),
            Source::Trimtab.assign(Claim::new(
                "least λ_min / c_p of alternating impulses around a constant",
                Prediction::at_least(2.0).with_tolerance(1e-6),
                find_input_level(&|case| case.rule != Rule::Printed && is_constant(case)),
                (
                    "the published rule",
                    find_input_level(&|case| case.rule == Rule::Printed && is_constant(case)),
                ),
            )),
        ],
        ..Section::default()
    })
}
