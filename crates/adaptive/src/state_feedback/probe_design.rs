//! The uncertainty that a probe reduces, and the metric of its cost.

use lqr_core::{Cholesky, Matrix};

use super::assessment::Assessment;
use super::policy::Policy;
use super::posterior::ModelPosterior;
use super::sensitivity::SensitivityAnalysis;

/// The multiple of its expected squared error that is removed from a column of `B`, and `ρ`; see
/// [`ProbeDesign::update_hessian`].
const COLUMN_ERROR_MARGIN: f64 = 1.5;
const PROBE_CAUTION: f64 = 0.05;

#[derive(Debug, Clone)]
pub(super) struct ProbeDesign {
    /// The part of the column covariance of `B` that feedback alone does not reveal.
    pub input_covariance: Matrix,
    /// A probe `v` costs `vᵀ · hessian · v`.
    pub hessian: Matrix,
    closed_loop_factor: Cholesky,
    input_rows: [Matrix; 2],
    input_square: Matrix,
}

impl ProbeDesign {
    pub fn new(n: usize, m: usize) -> Self {
        Self {
            input_covariance: Matrix::zeros(m, m),
            hessian: Matrix::zeros(m, m),
            closed_loop_factor: Cholesky::new(n),
            input_rows: [(); 2].map(|()| Matrix::zeros(m, n)),
            input_square: Matrix::zeros(m, m),
        }
    }

    /// Sets `input_covariance` to that of `B` given the plan's `A − BK`, for `S = covariance`.
    pub fn condition_on_closed_loop(
        &mut self,
        analysis: &SensitivityAnalysis,
        covariance: &Matrix,
    ) {
        let (n, rows) = (analysis.cross_covariance.rows(), &mut self.input_rows[0]);
        self.closed_loop_factor.factor_semidefinite(&analysis.closed_loop_covariance);
        rows.set_from_fn(|j, i| analysis.cross_covariance[(i, n + j)]);
        self.closed_loop_factor.right_solve_lower_transpose(rows);
        self.input_covariance.copy_from_block(covariance, n, n);
        self.input_covariance.add_product(-1.0, rows, rows.t());
    }

    /// While the baseline is applied, feedback reveals nothing of `B`, and not knowing it may cost all
    /// of the predicted saving. Sets `input_covariance`, and returns the sensitivity, accordingly.
    pub fn prepare_baseline_probe(
        &mut self,
        policy: &Policy,
        covariance: &Matrix,
        assessment: &Assessment,
    ) -> f64 {
        let n = policy.closed_loop.rows();
        self.input_covariance.copy_from_block(covariance, n, n);
        self.input_square.copy_from(&self.input_covariance);
        policy.hessian_factor.right_solve(&mut self.input_square);
        assessment.sensitivity.max(assessment.saving / self.input_square.trace())
    }

    /// `R + Bᵀ(P + (1 − α)²(P₀ − P))B + ρ tr(PW) S_B`, for `α = plan_weight`: the law that is applied
    /// has to reject the probe. Each column of `B` is shrunk by the fraction of it that its estimation
    /// error explains. Without this, a probe that is too small to show `B` would stay so.
    pub fn update_hessian(
        &mut self,
        policy: &Policy,
        posterior: &ModelPosterior,
        analysis: &SensitivityAnalysis,
        inverse_noise: &Matrix,
        plan_weight: f64,
    ) {
        let [rows, weighted] = &mut self.input_rows;
        let ((m, n), covariance) = (rows.shape(), &posterior.parameters.column_covariance);
        for j in 0..m {
            let column = posterior.model.b().col(j);
            let error = COLUMN_ERROR_MARGIN * n as f64 * covariance[(n + j, n + j)]
                / inverse_noise.bilinear(column, column);
            let factor = (1.0 - error).max(0.0).sqrt();
            (0..n).for_each(|i| rows[(j, i)] = factor * column[i]);
        }
        weighted.set_product(rows, policy.state_weight());
        weighted.add_product((1.0 - plan_weight).powi(2), rows, &analysis.excess_cost_to_go);
        self.hessian.copy_from_block(covariance, n, n);
        self.hessian.scale(PROBE_CAUTION * policy.noise_cost);
        self.hessian.add_scaled(1.0, policy.cost.r());
        self.hessian.add_product(1.0, weighted, rows.t());
    }
}
