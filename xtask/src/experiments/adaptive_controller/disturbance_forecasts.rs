//! Open question Q7 of Luo, Gupta and Kolar: forecasts of the disturbance, of unknown quality.

use anyhow::Result;
use bench_report::{Claim, Interval, Prediction, Section, Table};
use bench_suite::runner::JobRunner;
use bench_suite::{Contender, Forecast};
use lqr_core::{Cholesky, Controller, Cost, Matrix, Plant, ProblemError, solve_dare};
use problem_io::registry::learners::Adaptive;
use problem_io::registry::{ControllerConfig, SimulationSetup};

use crate::experiments::Options;
use crate::experiments::support::evaluation::{Entry, Evaluation, evaluate_entries};
use crate::experiments::support::random_cases::{CONSTANT_DESIGNS, Case};

const HORIZON: usize = 16;
/// The name, `scale` and `error` of each forecast.
const FORECASTS: [(&str, f64, f64); 5] = [
    ("exact", 1.0, 0.0),
    ("noisy", 1.0, 1.0),
    ("useless", 0.0, 1.0),
    ("reversed and noisy", -1.0, 10.0),
    ("none", 0.0, 0.0),
];
const EXACT: usize = 0;
const NONE: usize = 4;
const MISLEADING: [usize; 2] = [2, 3];

/// The optimal controller for a known plant and an exact forecast:
/// `u = −Kx − H⁻¹Bᵀ Σₖ ((A − BK)ᵀ)ᵏ P w[t+k]`.
#[derive(Clone)]
struct PreviewController {
    gain: Matrix,
    /// Maps the concatenated forecast to minus the feedforward input.
    preview_gain: Matrix,
    feedforward: Vec<f64>,
}

impl PreviewController {
    fn new(plant: &Plant, cost: &Cost) -> Result<Self> {
        let (lqr, n, m) = (solve_dare(plant, cost)?, plant.states(), plant.inputs());
        let (closed_loop, mut factor) = (plant.closed_loop(lqr.gain()), Cholesky::new(m));
        factor.factor_semidefinite(lqr.input_hessian());
        let (mut response, mut preview_gain) = (plant.b().clone(), Matrix::zeros(m, n * HORIZON));
        factor.right_solve(&mut response);
        for k in 0..HORIZON {
            preview_gain.set_block(0, n * k, &(&response.transpose() * lqr.cost_to_go()));
            response = &closed_loop * &response;
        }
        Ok(Self { gain: lqr.gain().clone(), preview_gain, feedforward: vec![0.0; m] })
    }
}

impl Controller for PreviewController {
    fn observe_forecast(&mut self, forecast: &[f64]) {
        self.preview_gain.mul_vec(forecast, &mut self.feedforward);
    }

    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        input.iter_mut().zip(&self.feedforward).for_each(|(input, value)| *input = -value);
        self.gain.add_mul_vec(-1.0, state, input);
    }
}

/// For each forecast, the adaptive controller and then the preview controller.
fn build_entries(case: &Case, options: Options) -> Result<Vec<Entry>> {
    let preview = PreviewController::new(case.problem.path.first(), &case.problem.cost)?;
    let preview = Contender::new("preview", move |_| Ok::<_, ProblemError>(preview.clone()));
    let (run_count, mut entries) = (case.allocate_runs(options.select(8, 16, 48)), Vec::new());
    for (_, scale, error) in FORECASTS {
        let forecast = Forecast { horizon: HORIZON, scale, error };
        let setup = SimulationSetup {
            scenario: case.setup.scenario.clone().with_forecast(forecast)?,
            config: ControllerConfig { forecast_horizon: HORIZON, ..case.setup.config.clone() },
        };
        entries.push(Entry::from_kind(&Adaptive::default(), &setup, run_count)?);
        entries.push(Entry::new("preview", &setup.scenario, preview.clone(), run_count));
    }
    Ok(entries)
}

pub fn run(runner: &JobRunner, options: Options) -> Result<Section> {
    let steps = options.select(1 << 10, 1 << 14, 1 << 15);
    let cases = Case::draw(&CONSTANT_DESIGNS[..options.select(1, 4, 4)], steps, options.seed)?;
    let entries = cases.iter().map(|case| build_entries(case, options));
    let entries: Vec<_> = entries.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    let evaluations = evaluate_entries(runner, "forecasts", &entries, options)?;
    let rows: &[[Evaluation; 2 * FORECASTS.len()]] = evaluations.as_chunks().0;

    let (adaptive, preview) = (|forecast: usize| 2 * forecast, |forecast: usize| 2 * forecast + 1);
    let compute_cost_ratio = |row: &[Evaluation; 2 * FORECASTS.len()], indices: [usize; 2]| {
        let [cost, reference] = indices.map(|k| row[k].cost());
        &cost / &reference
    };
    let mut table = Table::new(
        "forecasts",
        "Adaptive's cost with each forecast, over that of the optimum with exact preview",
        ["plant"].into_iter().chain(FORECASTS.map(|forecast| forecast.0)),
    );
    for (case, row) in cases.iter().zip(rows) {
        let ratios = (0..FORECASTS.len())
            .map(|k| compute_cost_ratio(row, [adaptive(k), preview(EXACT)]).into());
        table.push([case.name.as_str().into()].into_iter().chain(ratios));
    }
    let find_worst_ratio = |indices: &[usize], reference: usize| {
        let pairs = rows.iter().flat_map(|row| indices.iter().map(move |&index| (row, index)));
        Interval::max(pairs.map(|(row, index)| compute_cost_ratio(row, [index, reference])))
    };
    let claims = vec![
        Claim::new(
            "cost with an exact forecast over the optimum's with preview, worst plant",
            Prediction::at_most(1.1),
            find_worst_ratio(&[adaptive(EXACT)], preview(EXACT)),
            ("no forecast", find_worst_ratio(&[adaptive(NONE)], preview(EXACT))),
        ),
        Claim::new(
            "cost with a misleading forecast over that with none, worst plant",
            Prediction::at_most(1.05),
            find_worst_ratio(&MISLEADING.map(adaptive), adaptive(NONE)),
            ("full trust", find_worst_ratio(&MISLEADING.map(preview), adaptive(NONE))),
        ),
    ];
    let description = format!(
        "Random plants with unit noise, for {steps} steps. Before each step, the controller receives a forecast of the next \
         {HORIZON} disturbances, and is not told its quality. The noisy forecast has an error as large as the disturbance."
    );
    Ok(Section { description, tables: vec![table], claims, ..Section::default() })
}
