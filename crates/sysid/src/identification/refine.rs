//! Minimizes the prediction error by the Levenberg-Marquardt method.
//!
//! The cost is `Σ Nᵢ ln σᵢ²` over the outputs: twice the negative Gaussian log-likelihood. Each
//! segment has its own initial state, which a Schur complement eliminates from the step.

use lqr_core::simd::padded;
use lqr_core::vector::{add_scaled, dot};
use lqr_core::{Cholesky, Matrix};

use super::filter::Filter;
use super::predictor::Predictor;
use super::sensitivity::{Parameter, visit_jacobian};
use super::signals::Problem;

/// Prediction error variances below this fraction of the output's are rounding errors.
pub(super) const VARIANCE_FLOOR: f64 = 1e-15;
pub(super) const MIN_DAMPING: f64 = 1e-11;
const INITIAL_DAMPING: f64 = 1e-4;
const MAX_DAMPING: f64 = 1e4;

/// A predictor with the initial state of each segment.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Estimate {
    pub predictor: Predictor,
    pub initial_states: Vec<Vec<f64>>,
    /// Of each output's one-step error.
    pub variances: Vec<f64>,
    pub cost: f64,
    /// Carried from one call of `refine` to the next.
    damping: f64,
}

/// For each segment, the Gram matrix of the Jacobian of `[initial state, parameters]` and the error.
pub(super) struct NormalEquations {
    pub grams: Vec<Matrix>,
    pub state_count: usize,
}

impl Estimate {
    pub fn new(predictor: Predictor, problem: &Problem) -> Self {
        let Self { predictor, initial_states, .. } = Self::with_zero_state(predictor, problem);
        Self::evaluate(predictor, initial_states, problem)
    }

    /// Zero initial states, with the errors not evaluated.
    pub fn with_zero_state(predictor: Predictor, problem: &Problem) -> Self {
        let initial_states =
            vec![vec![0.0; predictor.layout.state_count()]; problem.segments.len()];
        let variances = vec![1.0; problem.outputs.len()];
        Self { predictor, initial_states, variances, cost: f64::INFINITY, damping: INITIAL_DAMPING }
    }

    fn evaluate(predictor: Predictor, initial_states: Vec<Vec<f64>>, problem: &Problem) -> Self {
        let mut filter = Filter::new(&predictor, problem);
        for (segment, state) in problem.segments.iter().zip(&initial_states) {
            filter.set_state(state);
            filter.run(segment, segment.rows.clone(), true, |_, _| {});
        }
        let counts = || problem.sample_counts.iter().map(|&count| count as f64);
        let variances: Vec<f64> = filter
            .squared_errors
            .iter()
            .zip(counts())
            .map(|(sum, count)| sum / count.max(1.0) + VARIANCE_FLOOR)
            .collect();
        let cost: f64 =
            variances.iter().zip(counts()).map(|(variance, count)| count * variance.ln()).sum();
        let cost = if cost.is_nan() { f64::INFINITY } else { cost };
        Self { predictor, initial_states, variances, cost, damping: INITIAL_DAMPING }
    }

    pub fn compute_output_weights(&self) -> Vec<f64> {
        self.variances.iter().map(|variance| variance.sqrt().recip()).collect()
    }

    /// Returns the initial states, then `parameters`.
    pub fn prepend_states(&self, parameters: &[Parameter]) -> Vec<Parameter> {
        (0..self.predictor.layout.state_count())
            .map(Parameter::InitialState)
            .chain(parameters.iter().copied())
            .collect()
    }

    pub fn linearize(&self, problem: &Problem, parameters: &[Parameter]) -> NormalEquations {
        let (all, weights) = (self.prepend_states(parameters), self.compute_output_weights());
        let size = all.len() + 1;
        let compute_gram = |(segment, state): (_, &Vec<f64>)| {
            let mut gram = Matrix::zeros(padded(size), padded(size));
            visit_jacobian(&self.predictor, problem, (segment, state), &all, &weights, |block| {
                block.add_gram(&mut gram)
            });
            extract_symmetric(&gram, size)
        };
        let grams = problem.segments.iter().zip(&self.initial_states).map(compute_gram).collect();
        NormalEquations { grams, state_count: self.predictor.layout.state_count() }
    }

    /// Sets the initial states and `parameters`, in which the prediction must be linear, to their
    /// least-squares values.
    pub fn solve_linear(&mut self, problem: &Problem, parameters: &[Parameter]) {
        let equations = self.linearize(problem, parameters);
        let (predictor, states, _) = self.take_step(&equations, parameters, 1e-9);
        let trial = Self::evaluate(predictor, states, problem);
        if trial.cost < self.cost {
            *self = trial;
        }
    }

    /// Iterates until a step is predicted to lower the cost by less than `tolerance`, over the
    /// predictors for which `is_feasible` holds.
    pub fn refine(
        &mut self,
        problem: &Problem,
        parameters: &[Parameter],
        (max_iterations, tolerance): (usize, f64),
        is_feasible: impl Fn(&Predictor) -> bool,
    ) {
        let mut damping = self.damping.min(INITIAL_DAMPING);
        for _ in 0..max_iterations {
            let (equations, previous_cost) = (self.linearize(problem, parameters), self.cost);
            let predicted_decrease = loop {
                let (predictor, states, predicted_decrease) =
                    self.take_step(&equations, parameters, damping);
                let trial =
                    is_feasible(&predictor).then(|| Self::evaluate(predictor, states, problem));
                if let Some(trial) = trial.filter(|trial| trial.cost < self.cost) {
                    *self = trial;
                    break predicted_decrease;
                }
                damping = (damping * 10.0).max(1e-7);
                if damping > MAX_DAMPING || predicted_decrease < tolerance {
                    return;
                }
            };
            let decrease = previous_cost - self.cost;
            let is_model_accurate = decrease > 0.5 * predicted_decrease;
            let is_converged = decrease < tolerance && (!is_model_accurate || damping <= 1e-6);
            damping = (damping * if is_model_accurate { 0.1 } else { 2.0 }).max(MIN_DAMPING);
            self.damping = damping;
            if is_converged {
                return;
            }
        }
    }

    /// Returns the point after a damped Gauss-Newton step, and the predicted decrease of the cost.
    fn take_step(
        &self,
        equations: &NormalEquations,
        parameters: &[Parameter],
        damping: f64,
    ) -> (Predictor, Vec<Vec<f64>>, f64) {
        let (state_count, count) = (equations.state_count, parameters.len());
        let (eliminated, mut reduced) = equations.eliminate_states(damping);
        let solve = |reduced: &Matrix| {
            let (mut factor, mut step) =
                (Cholesky::new(count), reduced.col(count)[..count].to_vec());
            factor.factor_semidefinite(&extract_symmetric(reduced, count));
            factor.solve(&mut step);
            step
        };
        let mut step = solve(&reduced);
        // A delay that is at its bound and would cross it is fixed for this step.
        let is_blocked = |&k: &usize| matches!(parameters[k], Parameter::Delay(j) if self.predictor.delays[j] == 0.0 && step[k] < 0.0);
        let blocked: Vec<usize> = (0..count).filter(is_blocked).collect();
        if !blocked.is_empty() {
            blocked.iter().for_each(|&k| reduced[(k, k)] *= 1e20);
            step = solve(&reduced);
        }
        let predictor = self.predictor.displace(parameters, &step, 1.0);
        let (mut states, mut decrease) = (self.initial_states.clone(), 0.0);
        for ((state, eliminated), gram) in states.iter_mut().zip(&eliminated).zip(&equations.grams)
        {
            let full_step = substitute_states(eliminated, state_count, &step, -1.0);
            add_scaled(state, 1.0, &full_step);
            let size = full_step.len();
            decrease += gram[(size - 1, size - 1)] - gram.bilinear(&full_step, &full_step);
        }
        (predictor, states, decrease)
    }
}

impl NormalEquations {
    /// Multiplies each diagonal entry but the error's by `1 + damping`, and eliminates the initial
    /// states. Returns each segment's partial `LDLᵀ` factor, and the sum of the Schur complements.
    pub fn eliminate_states(&self, damping: f64) -> (Vec<Matrix>, Matrix) {
        let (first, size) = (self.state_count, self.grams[0].rows());
        let (mut factors, mut reduced) =
            (self.grams.clone(), Matrix::zeros(size - first, size - first));
        for factor in &mut factors {
            (0..size - 1).for_each(|i| factor[(i, i)] *= 1.0 + damping);
            for k in 0..first {
                let (column, pivot) = (factor.col(k).to_vec(), factor[(k, k)]);
                let multipliers: Vec<f64> = column
                    .iter()
                    .map(|value| if pivot > 0.0 { value / pivot } else { 0.0 })
                    .collect();
                factor.add_outer(-1.0, &multipliers, &column);
                factor.col_mut(k).copy_from_slice(&multipliers);
            }
            (first..size)
                .for_each(|j| add_scaled(reduced.col_mut(j - first), 1.0, &factor.col(j)[first..]));
        }
        (factors, reduced)
    }

    /// The inverse Hessian: the parameters' covariance if the errors are white.
    pub fn compute_covariance(&self) -> Matrix {
        let reduced = self.eliminate_states(MIN_DAMPING).1;
        let count = reduced.rows() - 1;
        let (mut factor, mut covariance) = (Cholesky::new(count), Matrix::identity(count));
        factor.factor_semidefinite(&extract_symmetric(&reduced, count));
        factor.right_solve(&mut covariance);
        covariance
    }
}

/// Returns `[s, step, error_weight]`, with the `s` that minimizes the segment's quadratic form.
pub(super) fn substitute_states(
    factor: &Matrix,
    state_count: usize,
    step: &[f64],
    error_weight: f64,
) -> Vec<f64> {
    let mut full = [&vec![0.0; state_count], step, &[error_weight]].concat();
    for k in (0..state_count).rev() {
        full[k] = -dot(&factor.col(k)[k + 1..], &full[k + 1..]);
    }
    full
}

/// The leading `size` rows and columns of the symmetric matrix whose lower triangle is given.
pub(super) fn extract_symmetric(lower: &Matrix, size: usize) -> Matrix {
    Matrix::from_fn(size, size, |i, j| lower[(i.max(j), i.min(j))])
}

impl Estimate {
    /// Estimates the initial states of `predictor` for the segments of `problem`.
    pub fn fit_initial_states(predictor: Predictor, problem: &Problem) -> Self {
        let mut estimate = Self::new(predictor, problem);
        if estimate.predictor.shift != 0.0 {
            estimate.solve_linear(problem, &[]);
            return estimate;
        }
        // An ARX predictor forgets its state after `order` rows. The state that reproduces these is
        // their errors from a zero state.
        let layout = estimate.predictor.layout;
        let residuals = super::simulation::compute_residuals(&estimate, problem);
        for (segment, state) in problem.segments.iter().zip(&mut estimate.initial_states) {
            for (i, (k, t)) in (0..layout.output_count).flat_map(|i| {
                segment.rows.clone().take(layout.order).enumerate().map(move |pair| (i, pair))
            }) {
                state[layout.plant_state(i, k)] =
                    if residuals[i][t].is_nan() { 0.0 } else { residuals[i][t] };
            }
        }
        estimate
    }
}
