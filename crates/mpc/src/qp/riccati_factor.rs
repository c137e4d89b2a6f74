//! The backward Riccati recursion, as a factorization of the unconstrained problem.
//!
//! A stage forms `H + FᵀP₊F` and eliminates its inputs, last to first. Its *stage factor* then
//! holds the columns `[P; −K]`, a column for each input that `eliminate` applies to a gradient,
//! and the inverse pivots. No inverse is formed, so solves stay accurate under large row penalties.

use lqr_core::simd::{Buffer, Register, Simd, align_stack, padded};

use super::panel_product::PanelProduct;
use super::riccati_stage::{
    eliminate_inputs, update_error_scales, write_scaled, write_stage_weight,
};
use super::size_specialization::with_sizes;
use super::stage_view::StageView;
use super::{Dimensions, Problem};

/// The pivot of an input that has no cost and no effect on the cost, relative to the largest
/// weight.
const RIDGE: f64 = 1e-9;

/// The number of entries in a stage factor.
#[inline(always)]
fn stage_factor_len(dims: Dimensions) -> usize {
    dims.variable_count() * dims.stride() + padded(dims.inputs)
}

/// The stage factors, stored from the end of the horizon so that they stay valid when it shrinks.
#[derive(Debug, Clone)]
pub(super) struct RiccatiFactor {
    stage_factors: Buffer,
    /// `P` with the weights of the rows on the last state.
    terminal_weight: Buffer,
    /// Whether all stages share one stage factor.
    is_stationary: bool,
    /// `Fᵀ(P₊ + diag(state_weights))`.
    product: Buffer,
    state_weights: Vec<f64>,
    /// The pivot that replaces one lost to rounding.
    min_pivot: f64,
    /// The largest diagonal entry of `H + FᵀP₊F` so far, for each state: the scale of the rounding
    /// error in `P`. The inputs' entries are the terms of their pivots.
    error_scales: Vec<f64>,
    is_accurate: bool,
}

/// The stage factors of `penalized` for the first `count` stages, then those of `unconstrained`.
#[derive(Clone, Copy)]
pub(super) struct FeedbackGains<'a> {
    penalized: &'a [f64],
    count: usize,
    unconstrained: &'a [f64],
    /// Zero if all stages share one unconstrained factor, else one.
    unconstrained_step: usize,
    /// `P` after the last stage, without row penalties.
    terminal_weight: &'a [f64],
}

impl<'a> FeedbackGains<'a> {
    /// The stage factor of `stage`.
    #[inline(always)]
    pub fn at(self, dims: Dimensions, horizon: usize, stage: usize) -> &'a [f64] {
        let (len, from_end) = (stage_factor_len(dims), horizon - 1 - stage);
        match stage < self.count {
            true => &self.penalized[from_end * len..][..len],
            false => &self.unconstrained[self.unconstrained_step * from_end * len..][..len],
        }
    }

    /// The columns of `P` without row penalties, at a stage or after the last.
    #[inline(always)]
    pub fn cost_to_go(self, dims: Dimensions, horizon: usize, stage: usize) -> &'a [f64] {
        let columns = match stage < horizon {
            true => Self { count: 0, ..self }.at(dims, horizon, stage),
            false => self.terminal_weight,
        };
        &columns[..dims.states * dims.stride()]
    }
}

impl RiccatiFactor {
    pub fn new(problem: &Problem) -> Self {
        let dims = problem.dims;
        Self {
            stage_factors: Buffer::zeros(problem.max_horizon * stage_factor_len(dims)),
            terminal_weight: Buffer::zeros(dims.states * dims.stride()),
            is_stationary: false,
            product: Buffer::zeros(dims.states * dims.stride()),
            state_weights: vec![0.0; dims.states],
            min_pivot: 0.0,
            error_scales: vec![0.0; dims.variable_count()],
            is_accurate: true,
        }
    }

    pub fn gains(&self) -> FeedbackGains<'_> {
        self.gains_after(self, 0)
    }

    /// The gains of `penalized` for the first `count` stages, and then these.
    pub fn gains_after<'a>(&'a self, penalized: &'a Self, count: usize) -> FeedbackGains<'a> {
        FeedbackGains {
            penalized: &penalized.stage_factors,
            count,
            unconstrained: &self.stage_factors,
            unconstrained_step: usize::from(!self.is_stationary),
            terminal_weight: &self.terminal_weight,
        }
    }

    #[inline]
    pub fn is_accurate(&self) -> bool {
        self.is_accurate
    }

    pub fn min_pivot(&self) -> f64 {
        self.min_pivot
    }

    pub fn is_stationary(&self) -> bool {
        self.is_stationary
    }

    /// Factors the problem without row penalties.
    pub fn factor_unconstrained(&mut self, problem: &Problem) {
        let (dims, weight) = (problem.dims, problem.weights.at(0));
        let diagonal = (0..dims.variable_count()).map(|i| weight[(i, i)]);
        let largest = diagonal.chain((0..dims.states).map(|i| problem.terminal_weight[(i, i)]));
        let largest = largest.fold(0.0, f64::max);
        self.min_pivot = RIDGE * if largest > 0.0 { largest } else { 1.0 };
        self.is_stationary = problem.is_stationary();
        self.terminal_weight.copy_from_slice(&problem.terminal_weight.values);
        (0..dims.states).for_each(|i| self.error_scales[i] = problem.terminal_weight[(i, i)]);
        let first = if self.is_stationary { problem.horizon - 1 } else { 0 };
        self.run_recursion(problem, first..problem.horizon, None, None);
    }

    /// Factors the first `count` stages with `½ weightᵢ yᵢ²` added for each row; a count past the
    /// horizon includes the terminal rows. Later stages are as in `unconstrained`. Only the first
    /// `changed_count` stages differ from the previous call.
    pub fn factor_penalized(
        &mut self,
        problem: &Problem,
        unconstrained: &RiccatiFactor,
        weights: &[f64],
        (changed_count, count): (usize, usize),
    ) {
        let (dims, horizon) = (problem.dims, problem.horizon);
        self.min_pivot = unconstrained.min_pivot;
        if changed_count > horizon {
            self.terminal_weight.copy_from_slice(&unconstrained.terminal_weight);
            for (i, &weight) in weights[..problem.terminal_row_count].iter().enumerate() {
                let row = &problem.terminal_map.row(i)[..dims.states];
                for (column, &entry) in self.terminal_weight.chunks_mut(dims.stride()).zip(row) {
                    lqr_core::vector::add_scaled(column, weight * entry, row);
                }
            }
        }
        let next = (changed_count == count && count <= horizon)
            .then(|| unconstrained.gains().cost_to_go(dims, horizon, count));
        self.run_recursion(problem, 0..changed_count.min(horizon), Some(weights), next);
    }

    /// Factors `stages` in reverse order, from the cost-to-go `last` or else from the stored one.
    fn run_recursion(
        &mut self,
        problem: &Problem,
        stages: std::ops::Range<usize>,
        weights: Option<&[f64]>,
        last: Option<&[f64]>,
    ) {
        with_sizes!(problem.dims, |simd, dims| self.factor_stages(
            simd,
            dims,
            problem,
            stages.clone(),
            weights,
            last
        ));
    }

    #[inline(always)]
    fn factor_stages<S: Simd>(
        &mut self,
        simd: S,
        dims: Dimensions,
        problem: &Problem,
        stages: std::ops::Range<usize>,
        weights: Option<&[f64]>,
        last: Option<&[f64]>,
    ) {
        align_stack();
        let (n, p, stride) = (dims.states, dims.variable_count(), dims.stride());
        let (len, mut view) = (stage_factor_len(dims), StageView::new(problem, dims, 0));
        let (stage_factors, scales) = (&mut *self.stage_factors, &mut self.error_scales[..p]);
        let (product, min_pivot, mut is_accurate) =
            (&mut self.product[..n * stride], self.min_pivot, true);
        for stage in stages.clone().rev() {
            view.move_to(problem, dims, stage);
            let (later, stage_factor) =
                stage_factors.split_at_mut((problem.horizon - 1 - stage) * len);
            let next = match last {
                Some(last) if stage + 1 == stages.end => last,
                _ if later.is_empty() => &self.terminal_weight,
                _ => &later[later.len() - len..],
            };
            let (stage_factor, next) = (&mut stage_factor[..len], (&next[..n * stride], stride));
            let row_weights = weights.map_or(&[][..], |weights| &weights[view.rows()]);
            // The weight of a row that is a next state adds to the diagonal of P₊.
            for (state, &weight) in problem.next_state_rows.iter().zip(row_weights) {
                state.iter().for_each(|&state| self.state_weights[state] = weight);
            }
            for (i, &weight) in self.state_weights[..n].iter().enumerate() {
                let column = &mut product[i * stride..][..Register::<S>::round_up(p)];
                write_scaled(simd, column, weight, &view.transposed_model[i * stride..]);
            }
            // H + CᵀWC + FᵀP₊F
            PanelProduct::new((p, n), (view.transposed_model, stride), next).add_to(
                simd,
                (product, stride),
                n,
            );
            write_stage_weight(simd, dims, &view, (row_weights, problem), stage_factor);
            PanelProduct::new((p, n), (product, stride), (view.model, padded(n))).add_to(
                simd,
                (stage_factor, stride),
                p,
            );
            if weights.is_none() {
                update_error_scales(dims, view.model, stage_factor, scales);
            }
            is_accurate &= eliminate_inputs(simd, dims, min_pivot, &scales[n..], stage_factor);
        }
        self.is_accurate = is_accurate;
    }
}
