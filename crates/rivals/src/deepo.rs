//! Data-enabled policy optimization, with exponential forgetting.

use lqr_core::{
    Cholesky, Controller, Cost, GainSchedule, Lyapunov, Matrix, Plant, ProblemError, check,
};
use serde::{Deserialize, Serialize};

use crate::WarmUp;
use crate::learner::{Learner, LearnerState, Strategy};

/// Applies `u = −Kx + ση`, and after each sample takes one projected gradient step on `K` in the
/// covariance parameterization `[I; −K] = ΦV`, where `Φ = Σ λᵗ⁻ˢ zₛzₛᵀ` (Zhao, Dörfler, Chiuso and
/// You, *Data-Enabled Policy Optimization for Direct Adaptive Learning of the LQR*).
///
/// It solves a Riccati equation only for its first gain, and when the data show `K` to be unstable.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Deepo {
    /// `1/(1 − λ)`, in steps; by default 1000.
    pub memory: f64,
    /// `σ`, in the units of the inputs; by default 0.1.
    pub sigma: f64,
    /// The step size, in units of the inverse of a bound on the cost's curvature; by default 1.
    pub rate: f64,
    /// How the first gain is computed.
    pub warm_up: WarmUp,
}

impl Default for Deepo {
    fn default() -> Self {
        Self { memory: 1000.0, sigma: 0.1, rate: 1.0, warm_up: WarmUp::default() }
    }
}

impl Deepo {
    /// The controller for `cost`, given gains that stabilize the plant.
    ///
    /// # Errors
    /// If sizes disagree or a setting is out of range.
    pub fn build(
        &self,
        cost: &Cost,
        baseline: GainSchedule,
        seed: u64,
    ) -> Result<impl Controller + use<>, ProblemError> {
        check::range("memory", self.memory, self.memory > 1.0, "above 1")?;
        check::non_negative("sigma", self.sigma)?;
        check::non_negative("rate", self.rate)?;
        Learner::new(PolicyGradient::new(*self, cost), self.warm_up, cost, baseline, seed)
    }
}

struct PolicyGradient {
    settings: Deepo,
    cost: Cost,
    gain: Matrix,
    /// `F = A − BK` and its transpose, for the closed loop that the data imply.
    closed_loop: [Matrix; 2],
    /// `P` and `Σ`, the cost-to-go and state covariance of `K`.
    cost_to_go: Matrix,
    covariance: Matrix,
    /// `Bᵀ`, `BᵀP`, `(R + BᵀPB)K − BᵀPA − Sᵀ` and the gradient: all `m × n`.
    buffers: [Matrix; 4],
    gain_transpose: Matrix,
    input_hessian: Matrix,
    /// `Φ²` and its factor, then the factor `L` and the product of the preconditioner `M = LLᵀ`.
    squared_design: Matrix,
    factor: Cholesky,
    preconditioner: [Matrix; 2],
    lyapunov: Lyapunov,
}

impl PolicyGradient {
    fn new(settings: Deepo, cost: &Cost) -> Self {
        let (n, m) = (cost.states(), cost.inputs());
        Self {
            settings,
            cost: cost.clone(),
            gain: Matrix::zeros(m, n),
            closed_loop: std::array::from_fn(|_| Matrix::zeros(n, n)),
            cost_to_go: Matrix::zeros(n, n),
            covariance: Matrix::zeros(n, n),
            buffers: std::array::from_fn(|_| Matrix::zeros(m, n)),
            gain_transpose: Matrix::zeros(n, m),
            input_hessian: Matrix::zeros(m, m),
            squared_design: Matrix::zeros(n + m, n + m),
            factor: Cholesky::new(n + m),
            preconditioner: std::array::from_fn(|_| Matrix::zeros(m, m)),
            lyapunov: Lyapunov::new(n),
        }
    }

    /// The paper's step `V ← V − ηΠ∇J(V)`, written for `K`. With `[A B] = X̄₁Φ⁻¹` it is
    /// `K ← K − ηM∇J(K)`, where `M = Ū₀ΠŪ₀ᵀ` is the Schur complement of the states in `Φ²`.
    /// Returns `None` if `A − BK` is unstable.
    fn take_step(&mut self, data_model: &Plant, design: &Matrix) -> Option<()> {
        let Self { cost, gain, cost_to_go, covariance, input_hessian, .. } = self;
        let [closed_loop, closed_loop_transpose] = &mut self.closed_loop;
        let [b_transpose, b_p, residual, gradient] = &mut self.buffers;
        closed_loop.copy_from(data_model.a());
        closed_loop.add_product(-1.0, data_model.b(), &*gain);
        closed_loop_transpose.set_transpose(closed_loop);
        covariance.set_zero();
        covariance.add_diagonal(1.0);
        self.lyapunov.solve_in_place(closed_loop, covariance).ok()?;
        // P = Q − SK + Kᵀ(RK − Sᵀ) + FᵀPF
        residual.set_transpose(cost.s());
        residual.scale(-1.0);
        residual.add_product(1.0, cost.r(), &*gain);
        self.gain_transpose.set_transpose(gain);
        cost_to_go.copy_from(cost.q());
        cost_to_go.add_product(-1.0, cost.s(), &*gain);
        cost_to_go.add_product(1.0, &self.gain_transpose, &*residual);
        self.lyapunov.solve_in_place(closed_loop_transpose, cost_to_go).ok()?;
        // ∇J(K) = 2(RK − Sᵀ − BᵀPF)Σ
        b_transpose.set_transpose(data_model.b());
        b_p.set_product(b_transpose, &*cost_to_go);
        residual.add_product(-1.0, b_p, &*closed_loop);
        gradient.set_product(residual, &*covariance);
        input_hessian.copy_from(cost.r());
        input_hessian.add_product(1.0, b_p, data_model.b());

        let [root, preconditioner] = &mut self.preconditioner;
        self.squared_design.set_product(design, design);
        self.factor.factor_semidefinite(&self.squared_design);
        root.copy_from_block(self.factor.lower(), cost.states(), cost.states());
        preconditioner.set_product(root, root.t());
        let curvature_bound = preconditioner.norm() * input_hessian.norm() * covariance.norm();
        let step_size = self.settings.rate / curvature_bound;
        if step_size.is_finite() {
            gain.add_product(-step_size, preconditioner, &*gradient);
        }
        Some(())
    }
}

impl Strategy for PolicyGradient {
    fn select_model(&mut self, learner: &mut LearnerState) {
        if let Some(lqr) = learner.riccati.solution() {
            self.gain.copy_from(lqr.gain());
        }
    }

    fn gain(&self) -> Option<&Matrix> {
        Some(&self.gain)
    }

    fn perturb(&mut self, learner: &mut LearnerState, input: &mut [f64]) {
        input.iter_mut().for_each(|input| *input += self.settings.sigma * learner.rng.normal());
    }

    fn observe(&mut self, learner: &mut LearnerState, _: &[f64], _: &[f64], _: &[f64]) -> bool {
        let LearnerState { confidence_set, model, .. } = learner;
        confidence_set.scale_data(1.0 - 1.0 / self.settings.memory);
        !confidence_set.update_estimate(model)
            || self.take_step(model, &confidence_set.design).is_none()
    }
}

#[cfg(test)]
mod tests {
    use lqr_core::{Rng, solve_lyapunov};

    use super::*;

    /// The step of the paper's Algorithm 1, on `V` and in its sign convention `u = Kx`.
    #[test]
    fn step_has_the_direction_of_the_projected_gradient_in_the_covariance_parameterization() {
        let (mut rng, cost) =
            (Rng::new(1), Cost::new(Matrix::identity(3), [[2.0, 0.5], [0.5, 1.0]]).unwrap());
        let (regressors, targets) = (rng.normal_matrix(5, 30), rng.normal_matrix(3, 30));
        let (design, cross) =
            (&regressors * &regressors.transpose(), &targets * &regressors.transpose());
        let right_solve = |x: &Matrix, matrix: &Matrix| {
            let (mut factor, mut x) = (Cholesky::new(matrix.rows()), x.clone());
            factor.factor(matrix).unwrap();
            factor.right_solve(&mut x);
            x
        };
        let gain = &rng.normal_matrix(2, 3) * 0.3;
        let x0 = Matrix::from_fn(3, 5, |i, j| design[(i, j)]);
        let u0 = Matrix::from_fn(2, 5, |i, j| design[(3 + i, j)]);
        let policy =
            Matrix::from_fn(3, 5, |i, j| if j < 3 { f64::from(i == j) } else { -gain[(j - 3, i)] });
        let v = right_solve(&policy, &design).transpose();
        let (closed_loop, input_cost) = (&cross * &v, &(&u0.transpose() * cost.r()) * &u0);
        let stage_cost = cost.q() + &(&(&v.transpose() * &input_cost) * &v);
        let p = solve_lyapunov(&closed_loop.transpose(), &stage_cost).unwrap();
        let sigma = solve_lyapunov(&closed_loop, &Matrix::identity(3)).unwrap();
        let gradient = &(&(&input_cost + &(&(&cross.transpose() * &p) * &cross)) * &v) * &sigma;
        let projection =
            &Matrix::identity(5) - &(&right_solve(&x0.transpose(), &(&x0 * &x0.transpose())) * &x0);
        let expected = &(&u0 * &projection) * &gradient;

        let (mut optimizer, mut model) =
            (PolicyGradient::new(Deepo::default(), &cost), Plant::zeros(3, 2));
        model.set_theta(&right_solve(&cross, &design)).unwrap();
        optimizer.gain.copy_from(&gain);
        optimizer.take_step(&model, &design).unwrap();
        let actual = &optimizer.gain - &gain;
        assert!(actual.inner(&expected) > (1.0 - 1e-12) * actual.norm() * expected.norm());
    }
}
