//! Feedforward of a disturbance forecast of unknown quality.
//!
//! Each entry of the forecast is multiplied by a trust factor, the discounted regression coefficient
//! of the realized disturbance on it. A forecast can turn adversarial after being accurate, so the cost
//! of the feedforward input is also bounded by a fraction of what feedforward has saved so far.

use lqr_core::{Matrix, vector};
use nonstat::StateVisitor;

use super::policy::Policy;
use super::posterior::ModelPosterior;

/// The regressions average over this many steps.
const MEMORY: f64 = 128.0;
/// A coefficient is zero unless its squared t-statistic exceeds this.
const SIGNIFICANCE_THRESHOLD: f64 = 4.0;
/// The budget gains this fraction of the disturbance's cost in each step.
const REFILL_FRACTION: f64 = 0.01;
/// The largest cost of one feedforward input, as a fraction of the budget.
const MAX_INPUT_FRACTION: f64 = 0.125;

/// Matrices have a column for each lead time `k`, which refers to `w[t + k]`.
#[derive(Debug, Clone)]
pub(super) struct ForecastFeedforward {
    /// The forecasts of the last `horizon` steps; the current one is at `index`.
    forecasts: Vec<Matrix>,
    index: usize,
    /// Discounted sums of forecast times disturbance, forecast squared, disturbance squared and 1.
    cross_sums: Matrix,
    forecast_squares: Matrix,
    disturbance_squares: Vec<f64>,
    sample_count: f64,
    pub trust: Matrix,
    /// The disturbances that the plan assumes, and the inputs that compensate them.
    pub disturbances: Matrix,
    pub inputs: Matrix,
    /// The predicted response `y` of the next state to all feedforward inputs, and `Py`.
    response: Vec<f64>,
    weighted_response: Vec<f64>,
    /// The cost that feedforward has saved, plus the refills.
    budget: f64,
    costate: Vec<f64>,
    workspace: Vec<f64>,
}

impl ForecastFeedforward {
    pub fn new(states: usize, inputs: usize, horizon: usize) -> Self {
        let (zeros, vector) = (Matrix::zeros(states, horizon), vec![0.0; states]);
        Self {
            forecasts: vec![zeros.clone(); horizon],
            index: 0,
            cross_sums: zeros.clone(),
            forecast_squares: zeros.clone(),
            disturbance_squares: vector.clone(),
            sample_count: 0.0,
            trust: zeros.clone(),
            disturbances: zeros,
            inputs: Matrix::zeros(inputs, horizon),
            response: vector.clone(),
            weighted_response: vector.clone(),
            budget: 0.0,
            costate: vector.clone(),
            workspace: vector,
        }
    }

    pub fn horizon(&self) -> usize {
        self.forecasts.len()
    }

    /// Discards the forecasts of an episode. Trust and budget concern the forecaster, and remain.
    pub fn reset(&mut self) {
        self.forecasts.iter_mut().for_each(Matrix::set_zero);
        self.response.fill(0.0);
        self.weighted_response.fill(0.0);
    }

    /// Moves to the next step, whose `forecast` has up to `horizon` rows; the rest count as zero.
    pub fn push_forecast(&mut self, forecast: &[f64]) {
        self.index = (self.index + 1) % self.horizon();
        let current = &mut self.forecasts[self.index];
        current.set_zero();
        for (k, row) in forecast.chunks_exact(current.rows()).enumerate() {
            current.col_mut(k).copy_from_slice(row);
        }
    }

    /// Scores the forecasts of the transition from `regressor` to `next_state`, and subtracts the
    /// trusted forecast from `next_state`, which leaves less noise for the estimator.
    pub fn observe_transition(
        &mut self,
        regressor: &[f64],
        next_state: &mut [f64],
        posterior: &ModelPosterior,
        policy: &Policy,
        has_model: bool,
    ) {
        let (horizon, disturbance) = (self.horizon(), &mut self.workspace);
        disturbance.copy_from_slice(next_state);
        posterior.parameters.mean.add_mul_vec(-1.0, regressor, disturbance);
        for (i, value) in next_state.iter_mut().enumerate() {
            *value -= self.trust[(i, 0)] * self.forecasts[self.index][(i, 0)];
        }
        let cost = policy.state_weight().bilinear(disturbance, disturbance);
        if !(has_model && cost <= lqr_core::check::MAX_ENTRY) {
            return;
        }
        self.budget +=
            REFILL_FRACTION * cost - 2.0 * vector::dot(&self.weighted_response, disturbance);
        let discount = 1.0 - 1.0 / MEMORY.min(8.0 + 0.5 * self.sample_count * self.sample_count);
        self.sample_count = discount * self.sample_count + 1.0;
        for (i, &actual) in disturbance.iter().enumerate() {
            self.disturbance_squares[i] = discount * self.disturbance_squares[i] + actual * actual;
            for k in 0..horizon {
                let forecast = self.forecasts[(self.index + horizon - k) % horizon][(i, k)];
                let cross = discount * self.cross_sums[(i, k)] + forecast * actual;
                let square = discount * self.forecast_squares[(i, k)] + forecast * forecast;
                (self.cross_sums[(i, k)], self.forecast_squares[(i, k)]) = (cross, square);
                let explained = cross * cross / square;
                let unexplained = (self.disturbance_squares[i] - explained).max(0.0);
                let inverse_t_squared = unexplained / (explained * (self.sample_count - 1.0));
                let shrinkage = 1.0 - SIGNIFICANCE_THRESHOLD * inverse_t_squared;
                self.trust[(i, k)] = if shrinkage > 0.0 { shrinkage * cross / square } else { 0.0 };
            }
        }
    }

    /// Computes `aₖ = −H⁻¹Bᵀgₖ` with `gₖ = Pŵₖ + (A − BK)ᵀgₖ₊₁`, scaled by at most `weight`, and adds
    /// `a₀` to `input`.
    pub fn add_input(
        &mut self,
        weight: f64,
        policy: &Policy,
        posterior: &ModelPosterior,
        input: &mut [f64],
    ) {
        let (forecast, trust) = (&self.forecasts[self.index], &self.trust);
        self.disturbances.set_from_fn(|i, k| trust[(i, k)] * forecast[(i, k)]);
        self.costate.fill(0.0);
        for k in (0..self.horizon()).rev() {
            policy.state_weight().mul_vec(self.disturbances.col(k), &mut self.workspace);
            policy.closed_loop.add_transpose_mul_vec(1.0, &self.costate, &mut self.workspace);
            std::mem::swap(&mut self.costate, &mut self.workspace);
            let column = self.inputs.col_mut(k);
            column.fill(0.0);
            posterior.model.b().add_transpose_mul_vec(-1.0, &self.costate, column);
            policy.hessian_factor.solve(column);
        }
        let cost = policy.input_hessian.bilinear(self.inputs.col(0), self.inputs.col(0));
        let max_cost = MAX_INPUT_FRACTION * self.budget.max(0.0);
        if cost.is_finite() {
            let scale = if cost > max_cost { weight.min((max_cost / cost).sqrt()) } else { weight };
            self.inputs.scale(scale);
            self.disturbances.scale(scale);
            self.budget -= scale * scale * cost;
        } else {
            self.inputs.set_zero();
            self.disturbances.set_zero();
        }
        vector::add_scaled(input, 1.0, self.inputs.col(0));
        policy.closed_loop.mul_vec(&self.response, &mut self.workspace);
        posterior.model.b().add_mul_vec(1.0, self.inputs.col(0), &mut self.workspace);
        std::mem::swap(&mut self.response, &mut self.workspace);
        policy.state_weight().mul_vec(&self.response, &mut self.weighted_response);
        if !vector::is_finite(&self.weighted_response) {
            self.reset();
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        self.forecasts
            .iter_mut()
            .for_each(|forecast| visitor.visit_matrix("forecast.history", forecast));
        visitor.visit_index("forecast.index", &mut self.index, self.forecasts.len());
        visitor.visit_matrix("forecast.cross_sums", &mut self.cross_sums);
        visitor.visit_matrix("forecast.forecast_squares", &mut self.forecast_squares);
        visitor.visit_numbers("forecast.disturbance_squares", &mut self.disturbance_squares);
        visitor.visit_number("forecast.sample_count", &mut self.sample_count);
        visitor.visit_matrix("forecast.trust", &mut self.trust);
        visitor.visit_numbers("forecast.response", &mut self.response);
        visitor.visit_numbers("forecast.weighted_response", &mut self.weighted_response);
        visitor.visit_number("forecast.budget", &mut self.budget);
    }
}
