//! Mehrotra's primal-dual interior-point method, with one Riccati factorization per iteration. It
//! needs no initial guess and tolerates degenerate constraints.
//!
//! A bound `b` with sign `σ` is `σ(y − b) + slack = excess + inverse_curvature · λ`, with the
//! products `slack · λ` and `excess · (penalty − λ)` driven to zero together.

mod complementarity;
mod solution_extraction;

use lqr_core::simd::{F64x8, Simd, WIDTH, padded};

use super::dual_hessian::DualHessian;
use super::penalized_kkt::PenalizedKktSystem;
use super::riccati_sweep::Trajectory;
use super::soft_penalty::PENALTY_RATIO;
use super::{Context, Problem};
use complementarity::{ComplementaryPair, Entries, StepStatistics, get};

/// The dual regularization of a row, relative to its squared norm. It bounds the penalty weights.
const REGULARIZATION: f64 = 1e-14;
/// The initial slacks and multipliers, relative to the largest violation. Several rows act together,
/// so the solution is larger than that of the worst row alone.
const INITIAL_SIZE: f64 = 3.0;
/// The fraction of the distance to the boundary that a step covers.
const FRACTION_TO_BOUNDARY: f64 = 0.995;
/// After `MAX_SHORT_STEPS` consecutive steps below `SHORT_STEP_LENGTH`, the method restarts from a
/// point `RESTART_FACTOR` times larger.
const MAX_SHORT_STEPS: usize = 5;
const SHORT_STEP_LENGTH: f64 = 0.1;
const RESTART_FACTOR: f64 = 5000.0;

/// The lower or upper bounds of eight rows.
#[derive(Debug, Clone, Copy, Default)]
#[repr(align(64))]
struct BoundBlock {
    /// `σ(y − b)` at the unconstrained solution.
    start: Entries,
    /// `Δλ = weight · (σΔy + shift)`.
    weight: Entries,
    shift: Entries,
    /// The slack and the multiplier.
    slack_pair: ComplementaryPair,
}

#[derive(Debug, Clone)]
pub(super) struct InteriorPoint {
    bounds: Vec<[BoundBlock; 2]>,
    /// The excess and `penalty − λ`; unused if every row is hard.
    excess_pair: Vec<[ComplementaryPair; 2]>,
    is_soft: bool,
    pair_count: f64,
    /// The mean complementarity product, and the remaining fraction of the initial residuals.
    pub gap: f64,
    pub residual: f64,
    /// The largest violation at the unconstrained solution, in row norms.
    pub scale: f64,
    /// The size of the initial slacks and multipliers, and the number of consecutive short steps.
    size: f64,
    short_steps: usize,
    /// Whether a long step has raised the mean product.
    is_corrector_damped: bool,
    pub correction: Trajectory,
    step: Trajectory,
}

const SIGNS: [f64; 2] = [-1.0, 1.0];

impl InteriorPoint {
    pub fn new(problem: &Problem) -> Self {
        let vectors = problem.lower.len() / WIDTH;
        Self {
            bounds: vec![Default::default(); vectors],
            excess_pair: vec![Default::default(); vectors],
            is_soft: false,
            pair_count: 0.0,
            gap: 0.0,
            residual: 0.0,
            scale: 0.0,
            size: 0.0,
            short_steps: 0,
            is_corrector_damped: false,
            correction: Trajectory::new(problem),
            step: Trajectory::new(problem),
        }
    }

    /// Starts at the unconstrained solution, with equal complementarity products.
    pub fn start(&mut self, context: &Context, dual_hessian: &DualHessian) {
        let (problem, count) = (context.problem, context.problem.row_count());
        self.scale = dual_hessian.get_max_violation(problem, context.unconstrained);
        self.is_soft = problem.penalty[..count].iter().any(|penalty| penalty.is_finite());
        // A relaxed problem is expected to have multipliers at their penalties.
        let factor = if problem.is_relaxed() { PENALTY_RATIO } else { INITIAL_SIZE };
        self.restart(context, dual_hessian, factor * self.scale);
    }

    /// Starts with slacks and multipliers of the given size.
    fn restart(&mut self, context: &Context, dual_hessian: &DualHessian, size: f64) {
        (self.size, self.gap, self.residual) = (size, size * size, 1.0);
        (self.short_steps, self.is_corrector_damped) = (0, false);
        self.correction.points.values.fill(0.0);
        self.correction.rows.fill(0.0);
        self.pair_count = lqr_core::with_simd!(|simd| self.center(simd, context, dual_hessian));
    }

    #[inline(always)]
    fn center<S: Simd>(&mut self, simd: S, context: &Context, dual_hessian: &DualHessian) -> f64 {
        let (problem, [zero, one]) =
            (context.problem, [F64x8::splat(simd, 0.0), F64x8::splat(simd, 1.0)]);
        let (gap, infinity, mut pair_count) =
            (F64x8::splat(simd, self.gap), F64x8::splat(simd, 1e150), zero);
        for index in 0..padded(problem.row_count()) / WIDTH {
            let at = index * WIDTH;
            let (value, penalty) = (
                F64x8::load(simd, context.unconstrained, at),
                F64x8::load(simd, &problem.penalty, at),
            );
            let min_slack = F64x8::load(simd, &dual_hessian.row_norm, at) * self.size;
            for (side_index, bounds) in [&problem.lower, &problem.upper].into_iter().enumerate() {
                let start = (value - F64x8::load(simd, bounds, at)) * SIGNS[side_index];
                let present = penalty.select_greater(
                    zero,
                    infinity.select_greater(start.abs(), one, zero),
                    zero,
                );
                let start = present.select_greater(zero, start, zero);
                let dual = gap / min_slack.max(start * -1.0);
                let dual = present.select_greater(
                    zero,
                    dual.select_greater(penalty * 0.5, penalty * 0.5, dual),
                    one,
                );
                let side = &mut self.bounds[index][side_index];
                (side.start, side.slack_pair.present) = (start.to_array(), present.to_array());
                (side.slack_pair.primal, side.slack_pair.dual) =
                    ((gap / dual).to_array(), dual.to_array());
                pair_count = pair_count + present;
                if self.is_soft {
                    let (excess_pair, present) = (
                        &mut self.excess_pair[index][side_index],
                        infinity.select_greater(penalty, present, zero),
                    );
                    let dual = present.select_greater(zero, penalty - dual, one);
                    (excess_pair.present, excess_pair.dual) = (present.to_array(), dual.to_array());
                    excess_pair.primal = (gap / dual).to_array();
                    pair_count = pair_count + present;
                }
            }
        }
        pair_count.sum()
    }

    /// A predictor and a corrector. Returns the length of the step.
    pub fn advance(
        &mut self,
        context: &Context,
        dual_hessian: &DualHessian,
        system: &mut PenalizedKktSystem,
    ) -> f64 {
        // Steps stay short for many iterations if the start is far smaller than the solution.
        if self.short_steps == MAX_SHORT_STEPS
            && self.residual > 1e-9
            && self.size < 1e7 * self.scale
        {
            self.restart(context, dual_hessian, RESTART_FACTOR * self.size);
        }
        let (problem, before, mut target, mut length) = (context.problem, self.gap, None, 0.0);
        for _ in 0..2 {
            lqr_core::with_simd!(|simd| self.linearize(
                simd,
                problem,
                dual_hessian,
                system,
                target
            ));
            if target.is_none() {
                system.factor(context, problem.horizon + 1);
            }
            system.solve(context, Some(&self.correction), &mut self.step);
            let (max_decrease, [now, first, second]) =
                lqr_core::with_simd!(|simd| self.find_steps(simd, problem));
            let margin = if target.is_none() { 1.0 } else { FRACTION_TO_BOUNDARY };
            length = (margin / max_decrease).min(1.0);
            self.gap = (now + length * (first + length * second)).max(0.0) / self.pair_count;
            // The undamped second-order term of a short predictor step can make the method cycle.
            let damping = if self.is_corrector_damped { length } else { 1.0 };
            target = Some((self.gap * (self.gap * self.pair_count / now).powi(2), damping));
        }
        self.short_steps = if length < SHORT_STEP_LENGTH { self.short_steps + 1 } else { 0 };
        self.is_corrector_damped |= self.gap > before && length > 0.3;
        self.residual *= 1.0 - length;
        self.correction.add_scaled(problem, length, &self.step);
        lqr_core::with_simd!(|simd| {
            for index in 0..padded(problem.row_count()) / WIDTH {
                for side_index in 0..2 {
                    self.bounds[index][side_index].slack_pair.advance(simd, length);
                    if self.is_soft {
                        self.excess_pair[index][side_index].advance(simd, length);
                    }
                }
            }
        });
        length
    }

    /// Eliminates the pairs' steps, which leaves a weight and a multiplier term on each row.
    #[inline(always)]
    fn linearize<S: Simd>(
        &mut self,
        simd: S,
        problem: &Problem,
        dual_hessian: &DualHessian,
        system: &mut PenalizedKktSystem,
        target: Option<(f64, f64)>,
    ) {
        let zero = F64x8::splat(simd, 0.0);
        for index in 0..padded(problem.row_count()) / WIDTH {
            let (at, mut weights, mut multiplier_terms) = (index * WIDTH, zero, zero);
            let (row_norm, inverse_curvature) = (
                F64x8::load(simd, &dual_hessian.row_norm, at),
                F64x8::load(simd, &problem.inverse_curvature, at),
            );
            let displacement = F64x8::load(simd, &self.correction.rows, at);
            for side_index in 0..2 {
                let (side, excess_pair) =
                    (&mut self.bounds[index][side_index], &mut self.excess_pair[index][side_index]);
                let (present, dual) =
                    (get(simd, &side.slack_pair.present), get(simd, &side.slack_pair.dual));
                if target.is_none() {
                    let mut regularization = (row_norm * REGULARIZATION)
                        .mul_add(row_norm, inverse_curvature)
                        + side.slack_pair.ratio(simd);
                    if self.is_soft {
                        regularization = regularization + excess_pair.ratio(simd);
                    }
                    side.weight = (present / regularization).to_array();
                }
                let mut shift = displacement.scale_add(SIGNS[side_index], get(simd, &side.start))
                    - inverse_curvature * dual;
                shift = shift + side.slack_pair.set_target(simd, target);
                if self.is_soft {
                    shift = shift - excess_pair.set_target(simd, target);
                }
                let (shift, weight) =
                    (present.select_greater(zero, shift, zero), get(simd, &side.weight));
                side.shift = shift.to_array();
                weights = weights + weight;
                multiplier_terms = weight
                    .mul_add(shift, dual * present)
                    .scale_add(SIGNS[side_index], multiplier_terms);
            }
            weights.store(&mut system.weights, at);
            multiplier_terms.store(&mut system.multiplier_terms, at);
        }
    }

    #[inline(always)]
    fn find_steps<S: Simd>(&mut self, simd: S, problem: &Problem) -> (f64, [f64; 3]) {
        let (zero, count) = (F64x8::splat(simd, 0.0), problem.row_count());
        self.step.rows[count..padded(count)].fill(0.0);
        let mut statistics = StepStatistics { max_decrease: zero, terms: [zero; 3] };
        for index in 0..padded(count) / WIDTH {
            let displacement = F64x8::load(simd, &self.step.rows, index * WIDTH);
            for side_index in 0..2 {
                let side = &mut self.bounds[index][side_index];
                let step = displacement.scale_add(SIGNS[side_index], get(simd, &side.shift))
                    * get(simd, &side.weight);
                side.slack_pair.set_steps(simd, step, &mut statistics);
                if self.is_soft {
                    self.excess_pair[index][side_index].set_steps(
                        simd,
                        step * -1.0,
                        &mut statistics,
                    );
                }
            }
        }
        (
            statistics.max_decrease.reduce_max(),
            [statistics.terms[0].sum(), statistics.terms[1].sum(), statistics.terms[2].sum()],
        )
    }
}
