//! The KKT system of the sweep-based methods: the unconstrained problem with a quadratic penalty on
//! some rows.

use lqr_core::simd::Buffer;

use super::riccati_factor::RiccatiFactor;
use super::riccati_sweep::{Feedforward, LinearTerm, Trajectory};
use super::{ActiveConstraint, Context, Problem};

#[derive(Debug, Clone)]
pub(super) struct PenalizedKktSystem {
    /// Each row `y` adds `½ weight · y² + multiplier_term · y` to the cost.
    pub weights: Buffer,
    pub multiplier_terms: Buffer,
    factor: RiccatiFactor,
    /// The weights that `factor` was computed for, and the number of stages that it covers.
    factored: Buffer,
    count: usize,
    feedforward: Feedforward,
}

impl PenalizedKktSystem {
    pub fn new(problem: &Problem) -> Self {
        let [weights, multiplier_terms, factored] = [0; 3].map(|_| problem.row_buffer());
        let (factor, feedforward) = (RiccatiFactor::new(problem), Feedforward::new(problem));
        Self { weights, multiplier_terms, factor, factored, count: 0, feedforward }
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// Factors for `weights`, which like `multiplier_terms` are zero after the first `count`
    /// stages. The factors of stages after the last changed weight are reused.
    pub fn factor(&mut self, context: &Context, count: usize) {
        let (problem, mut changed_count) = (context.problem, count);
        let rows = problem.first_row(count.min(problem.horizon)).min(problem.row_count());
        if count == self.count
            && self.weights[..problem.terminal_row_count]
                == self.factored[..problem.terminal_row_count]
        {
            let mut pairs = self.weights[..rows].iter().zip(&self.factored[..rows]);
            changed_count = pairs
                .rposition(|(new, old)| new != old)
                .map_or(0, |row| problem.count_stages(row, row));
        }
        self.factored[..rows].copy_from_slice(&self.weights[..rows]);
        self.factor.factor_penalized(
            problem,
            context.factor,
            &self.weights,
            (changed_count, count),
        );
        self.count = count;
    }

    /// Computes the Newton step from the primal correction `point`, or from zero.
    pub fn solve(&mut self, context: &Context, point: Option<&Trajectory>, step: &mut Trajectory) {
        let gains = context.factor.gains_after(&self.factor, self.count);
        let linear_term = point.map_or(LinearTerm::Multipliers(&self.multiplier_terms), |point| {
            LinearTerm::MultipliersAt(&self.multiplier_terms, point)
        });
        self.feedforward.sweep_backward(context.problem, gains, linear_term, self.count);
        self.feedforward.roll_forward(context.problem, gains, None, step);
    }

    /// A lower bound on the `H`-norm of any primal correction that satisfies the rows of
    /// `multipliers`: `λᵀ(y − b) / √(λᵀGλ)`. It diverges with `λ` if they are infeasible.
    pub fn bound_feasible_correction(
        &mut self,
        context: &Context,
        multipliers: &[ActiveConstraint],
    ) -> f64 {
        let (problem, mut violation) = (context.problem, 0.0);
        self.multiplier_terms[..problem.row_count()].fill(0.0);
        for &ActiveConstraint { row, multiplier } in multipliers {
            violation += multiplier
                * (context.unconstrained[row] - problem.get_active_bound(row, multiplier).0);
            self.multiplier_terms[row] = multiplier;
        }
        let (gains, term) =
            (context.factor.gains(), LinearTerm::Multipliers(&self.multiplier_terms));
        violation
            / self.feedforward.sweep_backward(problem, gains, term, problem.horizon + 1).sqrt()
    }
}
