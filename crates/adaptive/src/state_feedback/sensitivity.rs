//! The effects of model error, and of applying the baseline, that accumulate through the closed loop.
//!
//! Under the plan the closed loop is `F = A − BK = ΘT`, and its error has the covariance
//! `S_F ⊗ W` with `S_F = TᵀST`.

use lqr_core::Matrix;
use sysid::MatrixNormal;

use super::assessment::Assessment;
use super::lyapunov_series::LyapunovSeries;
use super::policy::Policy;
use super::sinusoids::SIGNAL_COUNT;

/// `κ` is the gain of the error loop times `MIN_MARGIN + EFFORT_MARGIN · f²`, where `f` is the
/// baseline's fraction of the two laws' input costs. Added feedback that destabilizes is evident at
/// once; removed feedback can let a barely controllable mode grow unseen, at a large later cost.
const MIN_MARGIN: f64 = 0.8;
const EFFORT_MARGIN: f64 = 2.0;
/// The baseline is stabilizing, so its series ends where the model's error makes it grow by this.
const MAX_BASELINE_GROWTH: f64 = 2.0;

#[derive(Debug, Clone)]
pub(super) struct SensitivityAnalysis {
    /// `Tᵀ = [I −Kᵀ 0]`, `TᵀS` and `S_F`.
    closed_loop_map: Matrix,
    pub cross_covariance: Matrix,
    pub closed_loop_covariance: Matrix,
    /// `P₀ − P`: the cost-to-go of the baseline over the plan's, or zero if that is not computed.
    pub excess_cost_to_go: Matrix,
    /// Factors of `E zzᵀ` under the plan and under the baseline, and the latter moment minus the former.
    regressors: [Matrix; 2],
    moment_difference: Matrix,
    /// Half the gradient of the saving in `Θ`, and workspaces of that shape.
    gradients: [Matrix; 3],
    gain_differences: [Matrix; 2],
    squares: [Matrix; 2],
    series: LyapunovSeries,
}

impl SensitivityAnalysis {
    pub fn new(n: usize, m: usize) -> Self {
        let d = n + m + SIGNAL_COUNT;
        Self {
            closed_loop_map: Matrix::from_fn(n, d, |i, j| f64::from(i == j)),
            cross_covariance: Matrix::zeros(n, d),
            closed_loop_covariance: Matrix::zeros(n, n),
            excess_cost_to_go: Matrix::zeros(n, n),
            regressors: [(); 2].map(|()| Matrix::zeros(d, SIGNAL_COUNT + n)),
            moment_difference: Matrix::zeros(d, d),
            gradients: [(); 3].map(|()| Matrix::zeros(n, d)),
            gain_differences: [(); 2].map(|()| Matrix::zeros(n, m)),
            squares: [(); 2].map(|()| Matrix::zeros(n, n)),
            series: LyapunovSeries::new(n),
        }
    }

    /// Computes the covariances of the closed loop of `residual_map`, for `S = covariance`.
    pub fn load_closed_loop(&mut self, residual_map: &Matrix, covariance: &Matrix) {
        let (n, m) = self.gain_differences[0].shape();
        for i in 0..n {
            (0..m).for_each(|j| self.closed_loop_map[(i, n + j)] = -residual_map[(j, i)]);
        }
        self.cross_covariance.set_product(&self.closed_loop_map, covariance);
        self.closed_loop_covariance.set_product(&self.cross_covariance, self.closed_loop_map.t());
        self.excess_cost_to_go.set_zero();
    }

    /// The rows of `points` are regressors under the plan, whose inputs exceed the baseline's by the
    /// rows of `deviations`.
    pub fn load_regressors(&mut self, points: &Matrix, deviations: &Matrix) {
        let ([plan, baseline], n) = (&mut self.regressors, self.excess_cost_to_go.rows());
        plan.set_transpose(points);
        baseline.copy_from(plan);
        for k in 0..deviations.rows() {
            (0..deviations.cols()).for_each(|j| baseline[(n + j, k)] -= deviations[(k, j)]);
        }
    }

    /// Sets the `saving_bias`, `saving_deviation` and `instability_risk` of `assessment`, and scales
    /// its `loss` by the factor by which `δP` changes the variance of the saving.
    ///
    /// For the difference `Z` of the moments, the gradient of the saving is `2P(ΘZ + FΛTᵀ)`. The
    /// second term is that of `δP`, with the adjoint `Λ = FΛFᵀ + ΘZΘᵀ`.
    pub fn analyze_plan(
        &mut self,
        assessment: &mut Assessment,
        policy: &Policy,
        parameters: &MatrixNormal,
        noise: &Matrix,
    ) {
        let (mean, covariance) = (&parameters.mean, &parameters.column_covariance);
        self.series.load_matrix(&policy.closed_loop, [policy.state_weight(), noise], f64::INFINITY);
        let margin = MIN_MARGIN + EFFORT_MARGIN * self.compute_effort_fraction(policy).powi(2);
        assessment.instability_risk = margin * margin * self.compute_squared_loop_gain(noise);

        self.update_moment_difference();
        let direct_bias = self.moment_difference.inner(covariance);
        self.gradients[0].set_product(&policy.costate_map, &self.moment_difference);
        let direct_variance = self.compute_saving_variance(covariance, noise);

        // `P` applies only to the part of the state that the noise causes.
        for regressors in &mut self.regressors {
            (0..SIGNAL_COUNT).for_each(|k| regressors.col_mut(k).fill(0.0));
        }
        self.update_moment_difference();
        let ([gradient, product, _], [adjoint, factor]) = (&mut self.gradients, &mut self.squares);
        product.set_product(mean, &self.moment_difference);
        adjoint.set_product(product, mean.t());
        self.series.accumulate(adjoint);
        let bias = direct_bias + adjoint.inner(&self.closed_loop_covariance);
        product.set_product(adjoint, &self.closed_loop_map);
        factor.set_product(policy.state_weight(), &policy.closed_loop);
        gradient.add_product(1.0, factor, &*product);
        let variance = self.compute_saving_variance(covariance, noise);

        assessment.saving_bias = (policy.caution_weight * bias).max(0.0);
        assessment.saving_deviation = variance.sqrt();
        if direct_variance > 0.0 {
            assessment.loss *= variance / direct_variance;
        }
    }

    /// Computes `excess_cost_to_go = Σₖ (F₀ᵏ)ᵀ(K − K₀)ᵀH(K − K₀)F₀ᵏ`, and returns its cost per step
    /// under `noise`.
    pub fn analyze_baseline(
        &mut self,
        baseline: &Matrix,
        policy: &Policy,
        input_matrix: &Matrix,
        noise: &Matrix,
    ) -> f64 {
        let ([difference, weighted], [transposed_loop, _]) =
            (&mut self.gain_differences, &mut self.squares);
        difference.set_from_fn(|i, j| policy.residual_map[(j, i)] - baseline[(j, i)]);
        transposed_loop.set_transpose(&policy.closed_loop);
        transposed_loop.add_product(1.0, difference, input_matrix.t());
        weighted.set_product(difference, &policy.input_hessian);
        self.excess_cost_to_go.set_product(weighted, difference.t());
        let weights = [noise, policy.state_weight()];
        self.series.load_matrix(transposed_loop, weights, MAX_BASELINE_GROWTH);
        self.series.accumulate(&mut self.excess_cost_to_go);
        self.excess_cost_to_go.inner(noise)
    }

    /// The squared peak of `‖S_F^½ (zI − F)⁻¹ W^½‖_F` on the unit circle, which is exact for one slow
    /// pole: `Σₖ (4k + 1) tr(S_F FᵏW(Fᵏ)ᵀ)`. A typical posterior error destabilizes `F` if it exceeds 1.
    fn compute_squared_loop_gain(&mut self, noise: &Matrix) -> f64 {
        let sum = &mut self.squares[0];
        sum.copy_from(noise);
        self.series.accumulate(sum);
        let leverage = sum.inner(&self.closed_loop_covariance);
        self.series.accumulate(sum);
        // Rounding decides the sign if `F` is unstable.
        (4.0 * sum.inner(&self.closed_loop_covariance) - 3.0 * leverage).abs()
    }

    /// The baseline's input cost, over the sum of that and the plan's.
    fn compute_effort_fraction(&self, policy: &Policy) -> f64 {
        let (n, m) = self.gain_differences[0].shape();
        let [plan, baseline] = self.regressors.each_ref().map(|regressors| {
            let inputs = (SIGNAL_COUNT..regressors.cols()).map(|k| &regressors.col(k)[n..n + m]);
            inputs.map(|input| policy.cost.r().bilinear(input, input)).sum::<f64>()
        });
        baseline / (plan + baseline + f64::MIN_POSITIVE)
    }

    fn update_moment_difference(&mut self) {
        let [plan, baseline] = &self.regressors;
        self.moment_difference.set_product(baseline, baseline.t());
        self.moment_difference.add_product(-1.0, plan, plan.t());
    }

    /// `4 tr(GᵀWGS)`, for half the gradient `G`.
    fn compute_saving_variance(&mut self, covariance: &Matrix, noise: &Matrix) -> f64 {
        let [gradient, left, right] = &mut self.gradients;
        left.set_product(noise, &*gradient);
        right.set_product(gradient, covariance);
        4.0 * left.inner(right).abs()
    }
}
