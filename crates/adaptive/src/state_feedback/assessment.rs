//! How much the plan is predicted to save over the given gain, and how much of that prediction is
//! estimation error.
//!
//! To first order, an error `Δ` of `[A B D]` moves the optimal input at `z` by
//! `H⁻¹(Δ_Bᵀp + BᵀPΔz + BᵀδP x')`, where `p` is the costate and `δP` the error of the cost-to-go.
//! The costs of the first two terms have closed forms. [`SensitivityAnalysis`] accounts for the third.

use lqr_core::{Cholesky, Cost, Matrix, vector};
use nonstat::ChangeBelief;

use super::compute_reduced_chi_squared_quantile;
use super::policy::Policy;
use super::posterior::ModelPosterior;
use super::sensitivity::SensitivityAnalysis;
use super::sinusoids::SIGNAL_COUNT;
use super::supervisor::Supervisor;

/// The confidence level at which the effect of a deviation from the baseline is judged.
const EFFECT_CONFIDENCE: f64 = 0.9;
/// `J` is `tr(PW)`, but from this fraction of the mean stage cost to all of it: targets and
/// transients add to the optimal cost, and an early model can overestimate it.
const MIN_OPTIMAL_COST_FRACTION: f64 = 0.3;

/// Costs per step, averaged over the recent states.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Assessment {
    /// `D`: the cost of the baseline's input over the plan's, if the model is exact.
    pub saving: f64,
    /// `b`: the part of `D` that is only the baseline's penalty for model error.
    pub saving_bias: f64,
    /// `σ`: the posterior standard deviation of `D`.
    pub saving_deviation: f64,
    /// `D₀`: the saving at the states that the baseline would visit.
    pub stationary_saving: f64,
    /// `N`: the posterior mean of the cost of the plan's input over the optimal one.
    pub loss: f64,
    /// The part of `N` that is due to `BᵀPΔz`.
    pub prediction_loss: f64,
    /// `c = E pᵀWp`.
    pub sensitivity: f64,
    /// `e`: the fraction of the squared effect `‖Bv‖²` of the deviation `v` from the baseline that
    /// estimation error could explain.
    pub effect_error: f64,
    /// `κ²`: near 1, an error of the posterior's size can destabilize the plan.
    pub instability_risk: f64,
    /// `J`: the estimated cost of the optimal policy.
    pub optimal_cost: f64,
}

#[derive(Debug, Clone)]
pub(super) struct Assessor {
    moment_factor: Cholesky,
    /// `Yᵀ`, whose rows are regressors `z` under the plan with `YYᵀ = E zzᵀ`. The rows after the first
    /// `SIGNAL_COUNT` are the part of the state that the noise causes.
    points: Matrix,
    /// The images of those rows under maps to a regressor, a state and an input.
    regressors: Matrix,
    states: [Matrix; 2],
    inputs: [Matrix; 2],
    /// `PBH^(−1/2)`, and its product with its transpose.
    scaled_input_matrix: Matrix,
    state_square: Matrix,
    input_square: Matrix,
    effect_threshold: f64,
    pub analysis: SensitivityAnalysis,
}

impl Assessor {
    pub fn new(n: usize, m: usize) -> Self {
        let (count, d) = (SIGNAL_COUNT + n, n + m + SIGNAL_COUNT);
        Self {
            moment_factor: Cholesky::new(count),
            points: Matrix::zeros(count, d),
            regressors: Matrix::zeros(count, d),
            states: [(); 2].map(|()| Matrix::zeros(count, n)),
            inputs: [(); 2].map(|()| Matrix::zeros(count, m)),
            scaled_input_matrix: Matrix::zeros(n, m),
            state_square: Matrix::zeros(n, n),
            input_square: Matrix::zeros(m, m),
            effect_threshold: n as f64 * compute_reduced_chi_squared_quantile(n, EFFECT_CONFIDENCE),
            analysis: SensitivityAnalysis::new(n, m),
        }
    }

    /// Factors the second moment of the recent states into regressors under `policy`.
    pub fn load_states(&mut self, supervisor: &Supervisor, target: &[f64], policy: &Policy) {
        let (n, width) = (self.state_square.rows(), target.len());
        self.moment_factor.factor_semidefinite(&supervisor.moment);
        let lower = self.moment_factor.lower();
        self.points.set_from_fn(|k, j| match j {
            _ if j < n => lower[(SIGNAL_COUNT + j, k)] + target[j] * lower[(0, k)],
            _ if j < width => 0.0,
            _ => lower[(j - width, k)],
        });
        self.inputs[0].set_zero();
        self.inputs[0].add_product(-1.0, &self.points, policy.residual_map.t());
        self.points.set_block(0, n, &self.inputs[0]);
    }

    /// `E vᵀHv` for `v = residual_map · z`, over the loaded states.
    pub fn compute_deviation_cost(&mut self, residual_map: &Matrix, policy: &Policy) -> f64 {
        let [deviations, weighted] = &mut self.inputs;
        deviations.set_product(&self.points, residual_map.t());
        weighted.set_product(deviations, &policy.input_hessian);
        deviations.inner(weighted)
    }

    /// The mean stage cost of the plan at the recent states. The input's part counts up to the
    /// state's, since a plan that stays near a high gain overstates the optimal input cost.
    fn compute_mean_cost(&mut self, cost: &Cost, target: &[f64]) -> f64 {
        let ([states, weighted_states], [inputs, weighted_inputs]) =
            (&mut self.states, &mut self.inputs);
        let (n, width) = (states.cols(), target.len());
        states.copy_from_block(&self.points, 0, 0);
        inputs.copy_from_block(&self.points, 0, n);
        let constant = self.points[(0, width)];
        (0..n).for_each(|i| states[(0, i)] -= constant * target[i]);
        (n..width).for_each(|j| inputs[(0, j - n)] -= constant * target[j]);
        weighted_states.set_product(states, cost.q());
        weighted_inputs.set_product(inputs, cost.r());
        weighted_inputs.add_product(2.0, states, cost.s());
        let state_cost = states.inner(weighted_states);
        state_cost + inputs.inner(weighted_inputs).min(state_cost)
    }

    /// Assesses `policy` against the `baseline` residual map, by the closed forms alone.
    pub fn assess_plan(
        &mut self,
        policy: &Policy,
        posterior: &ModelPosterior,
        estimator: &ChangeBelief,
        baseline: &Matrix,
        target: &[f64],
    ) -> Assessment {
        let (noise, covariance) = (estimator.noise(), &posterior.parameters.column_covariance);
        let (n, mean_cost) = (noise.rows(), self.compute_mean_cost(&policy.cost, target));
        let noise_cost = policy.noise_cost * estimator.noise_level();
        let optimal_cost = noise_cost.min(mean_cost).max(MIN_OPTIMAL_COST_FRACTION * mean_cost);

        let saving = self.compute_deviation_cost(baseline, policy);
        let ([deviations, weighted_inputs], [states, weighted]) =
            (&mut self.inputs, &mut self.states);
        self.input_square.copy_from_block(covariance, n, n);
        weighted_inputs.set_product(deviations, &self.input_square);
        states.set_product(deviations, posterior.model.b().t());
        weighted.set_product(states, estimator.inverse_noise());
        let effect_error =
            self.effect_threshold * deviations.inner(weighted_inputs) / states.inner(weighted);

        states.set_product(&self.points, policy.costate_map.t());
        weighted.set_product(states, noise);
        let sensitivity = states.inner(weighted);
        policy.hessian_factor.right_solve(&mut self.input_square);

        self.scaled_input_matrix.copy_from_block(&policy.costate_map, 0, n);
        policy.hessian_factor.right_solve_lower_transpose(&mut self.scaled_input_matrix);
        self.state_square.set_product(&self.scaled_input_matrix, self.scaled_input_matrix.t());
        self.regressors.set_product(&self.points, covariance);
        let prediction_loss = self.state_square.inner(noise) * self.regressors.inner(&self.points);
        let loss = sensitivity * self.input_square.trace() + prediction_loss;

        self.analysis.load_closed_loop(&policy.residual_map, covariance);
        Assessment {
            saving,
            saving_bias: 0.0,
            saving_deviation: 2.0 * (saving * loss).sqrt(),
            stationary_saving: saving,
            loss,
            prediction_loss,
            sensitivity,
            effect_error,
            instability_risk: 0.0,
            optimal_cost,
        }
    }

    /// Adds to the last `assessment` the terms that need Lyapunov equations.
    pub fn refine_assessment(
        &mut self,
        assessment: &mut Assessment,
        policy: &Policy,
        posterior: &ModelPosterior,
        estimator: &ChangeBelief,
        baseline: &Matrix,
    ) {
        let (analysis, noise) = (&mut self.analysis, estimator.noise());
        analysis.load_regressors(&self.points, &self.inputs[0]);
        analysis.analyze_plan(assessment, policy, &posterior.parameters, noise);
        let [deviations, weighted] = &mut self.inputs;
        weighted.set_product(deviations, &policy.input_hessian);
        let compute_signal_cost =
            |j| vector::dot(&deviations.col(j)[..SIGNAL_COUNT], &weighted.col(j)[..SIGNAL_COUNT]);
        assessment.stationary_saving = (0..deviations.cols()).map(compute_signal_cost).sum::<f64>()
            + estimator.noise_level()
                * analysis.analyze_baseline(baseline, policy, posterior.model.b(), noise);
    }
}
