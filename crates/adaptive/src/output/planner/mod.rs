//! Model predictive control over step responses, as a dense quadratic program.
//!
//! Variable `block · m + j` is input `j` at the end of that block, relative to the input in force
//! and in units of its range.

mod blocks;
mod constraints;
mod objective;

use lqr_core::{Cholesky, Matrix, ProblemError};
use mpc::{DenseQp, Outcome};
use nonstat::ResponsePrediction;

use super::settings::{Bounds, Settings};
use blocks::{Blocks, Integral};
use constraints::CONSTRAINT_STEPS;
use objective::COST_STEPS;

pub(super) const HORIZON: usize = 100;

/// One sample's planning problem.
#[derive(Debug, Clone)]
pub(super) struct Problem {
    /// `y − r` with constant inputs, for each future sample (row) and output.
    pub errors: Matrix,
    /// The range of each output's change, tightened for uncertainty.
    pub output_changes: Vec<Bounds>,
    pub inputs: Vec<InputProblem>,
}

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct InputProblem {
    /// The input in force, and the value from which the first move is measured.
    pub current: f64,
    pub nominal: f64,
    /// The value of an input that the plan must not change.
    pub fixed_value: Option<f64>,
    /// The trust region. Its radius is a fraction of the range, and grows by `growth` in each sample.
    pub center: f64,
    pub radius: f64,
    pub growth: f64,
    /// The expected cost of a unit move that is due to the model's variance.
    pub variance_weight: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Planner {
    qp: DenseQp,
    blocks: Blocks,
    output_root: Matrix,
    /// Column `point · p + i` maps `(1, x)` to the sum of output `i`'s errors in that interval.
    effects: Matrix,
    /// The same, weighted so that the cost is `(1, x)ᵀ gram (1, x)` with `gram = weighted · weightedᵀ`.
    weighted: Matrix,
    gram: Matrix,
    hessian: Matrix,
    row: Vec<f64>,
    /// `(1, x)` of the last plan.
    solution: Vec<f64>,
    /// The inputs' ranges when the last plan was made.
    spans: Vec<f64>,
    /// The response of each output (row by row) to a ramp of each input by its range per sample.
    ramp_responses: Vec<Integral>,
    horizon: usize,
    /// The factor between the cost and the objective of `qp`.
    cost_scale: f64,
}

impl Planner {
    pub fn new(settings: &Settings) -> Result<Self, ProblemError> {
        let (m, p) = settings.size();
        let blocks = Blocks::new(m);
        let size = blocks.count() * m;
        let row_count =
            size + blocks.count() * settings.input_constraints.len() + CONSTRAINT_STEPS.len() * p;
        let mut planner = Self {
            qp: DenseQp::new(size, row_count)?,
            blocks,
            output_root: Cholesky::square_root(&settings.output_weight),
            effects: Matrix::zeros(1 + size, COST_STEPS.len() * p),
            weighted: Matrix::zeros(1 + size, COST_STEPS.len() * p),
            gram: Matrix::zeros(1 + size, 1 + size),
            hessian: Matrix::zeros(size, size),
            row: vec![0.0; size],
            solution: vec![0.0; 1 + size],
            spans: vec![0.0; m],
            ramp_responses: vec![[0.0; 2 * HORIZON]; p * m],
            horizon: HORIZON,
            cost_scale: 1.0,
        };
        // The first rows are the moves.
        for index in 0..size {
            let get_entry =
                |column: usize| f64::from(column == index) - f64::from(column + m == index);
            planner.qp.set_row(index, &(0..size).map(get_entry).collect::<Vec<_>>())?;
        }
        planner.solution[0] = 1.0;
        Ok(planner)
    }

    /// Solves the problem. If there is no solution, the plan keeps the inputs constant.
    pub fn plan(
        &mut self,
        settings: &Settings,
        responses: &ResponsePrediction,
        problem: &Problem,
    ) -> Option<Outcome> {
        self.spans.iter_mut().enumerate().for_each(|(j, span)| *span = settings.get_span(j));
        self.solution[1..].fill(0.0);
        self.load_tracking_cost(responses, problem);
        self.add_input_cost(settings, problem);
        self.load_objective().ok()?;
        self.load_input_bounds(settings, problem).ok()?;
        self.load_input_constraints(settings, problem).ok()?;
        self.load_output_constraints(settings, responses, problem).ok()?;
        let outcome = self.qp.solve();
        self.solution[1..].copy_from_slice(self.qp.solution().filter(|_| outcome.is_solved())?);
        Some(outcome)
    }

    /// The plan's first move of an input.
    pub fn get_move(&self, input: usize) -> f64 {
        self.spans[input] * self.solution[1 + input]
    }

    /// The plan's mean stage cost.
    pub fn compute_cost(&self) -> f64 {
        self.gram.bilinear(&self.solution, &self.solution) / self.horizon as f64
    }

    /// An output's change under the plan after `step + 1` samples.
    pub fn predict_change(
        &self,
        responses: &ResponsePrediction,
        output: usize,
        step: usize,
    ) -> f64 {
        let (m, mut change) = (self.spans.len(), responses.get_response(output, 0)[step]);
        for j in 0..m {
            let levels = self.solution[1 + j..].iter().step_by(m);
            let effects = self.blocks.compute_effects(&self.ramp_responses[output * m + j], step);
            change += levels.zip(effects).map(|(x, effect)| x * effect).sum::<f64>();
        }
        change
    }

    /// The smallest distance of an output's planned changes from `bounds`.
    pub fn compute_margin(
        &self,
        responses: &ResponsePrediction,
        output: usize,
        [low, high]: Bounds,
    ) -> f64 {
        let margins =
            CONSTRAINT_STEPS.iter().take_while(|&&step| step < self.horizon / 2).map(|&step| {
                let change = self.predict_change(responses, output, step);
                (change - low).min(high - change)
            });
        margins.fold(f64::INFINITY, f64::min)
    }
}

/// The value with the largest magnitude.
pub(super) fn find_peak(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |peak: f64, &value| if value.abs() > peak.abs() { value } else { peak })
}
