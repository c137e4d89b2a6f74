//! Estimates the work of the constrained methods, and chooses the cheapest. Work is counted in
//! multiplications, with small sweeps charged for their latency.

use crate::qp::dual_active_set::MAX_WORKING_SET_SIZE;
use crate::qp::dual_hessian::DualHessian;
use crate::qp::size_specialization::MAX_FIXED_LEN;
use crate::qp::{Context, estimate_streaming_work};

/// An active set up to this size always goes to the dual method.
const SMALL_ACTIVE_SET: usize = 32;
/// The typical work of the interior-point method, in factorizations.
const INTERIOR_FACTORIZATIONS: f64 = 15.0;
/// The work that one solve may spend on the dual method's factor, in factorizations. More would make
/// it the worst step, so a larger factor is built over several solves.
const MAX_PRELOAD_FACTORIZATIONS: f64 = 8.0;
/// The number of solves over which a factor of the dual method is expected to be reused.
const REUSE_COUNT: f64 = 30.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Choice {
    /// The dual method, until it has done so much work that the others would be faster.
    Dual { work_limit: f64 },
    /// The primal-dual active-set or the interior-point method.
    Sweeps,
    /// Those, and then a part of the dual method's factor for later solves.
    SweepsThenPreload,
}

/// Moving averages over recent warm starts.
#[derive(Debug, Clone)]
pub(super) struct WarmStartHistory {
    /// The fraction from which the primal-dual method did not converge.
    pub failure_rate: f64,
    /// The rows that the dual method added or removed.
    pub update_count: f64,
}

/// What is known before a solve.
pub(super) struct Situation<'a> {
    /// The rows that the unconstrained solution violates.
    pub violated_count: usize,
    /// The rows in the warm start, and in the dual method's factor.
    pub guess_size: usize,
    pub factored_size: usize,
    pub history: &'a WarmStartHistory,
}

/// The work of building the dual method's factor for `size` rows.
fn estimate_factor_work(size: usize) -> f64 {
    (size as f64).powi(3) / 4.0
}

/// An interrupted sweep-based solve is lost, whereas the dual method resumes.
fn is_budget_small(context: &Context) -> bool {
    (context.max_iterations as f64) < INTERIOR_FACTORIZATIONS
}

#[inline]
pub(super) fn choose_method(
    context: &Context,
    dual_hessian: &DualHessian,
    situation: &Situation,
) -> Choice {
    let (problem, guess_size) = (context.problem, situation.guess_size);
    let sweep = problem.factor_work();
    // Abandoning the dual method also loses its factor.
    let work_limit = 0.8 * INTERIOR_FACTORIZATIONS * sweep + 1e6 + estimate_factor_work(guess_size);
    let dual = Choice::Dual { work_limit };
    let size = match guess_size {
        0 => situation.violated_count.min(problem.horizon * problem.dims.inputs),
        _ => guess_size,
    };
    if size <= SMALL_ACTIVE_SET {
        return dual;
    }
    let capacity = MAX_WORKING_SET_SIZE.min(dual_hessian.capacity());
    if is_budget_small(context) && guess_size < capacity {
        return dual;
    } else if size > capacity {
        return Choice::Sweeps;
    }
    let evaluation = estimate_streaming_work(size * problem.row_count()).min(problem.solve_work());
    let update = 2.0 * estimate_streaming_work(size * size);
    let columns =
        if dual_hessian.is_new { size as f64 * dual_hessian.column_work(problem) } else { 0.0 };
    if guess_size == 0 {
        // Input bounds are linearly independent, so all that are violated enter, and some leave
        // again. With other rows `size` is an overestimate, which offsets that.
        let changes =
            size as f64 * if problem.rows_per_step == problem.dims.inputs { 2.5 } else { 1.0 };
        let is_cheaper =
            changes * (update + evaluation / 4.0) + columns <= INTERIOR_FACTORIZATIONS * sweep;
        return if is_cheaper { dual } else { Choice::Sweeps };
    }
    let remaining =
        (estimate_factor_work(size) - estimate_factor_work(situation.factored_size)).max(0.0);
    let is_reused = !dual_hessian.is_new && remaining <= 3.0 * INTERIOR_FACTORIZATIONS * sweep;
    let WarmStartHistory { failure_rate, update_count } = *situation.history;
    let work = (2.0 + update_count) * update
        + 3.0 * evaluation
        + columns
        + remaining / if is_reused { REUSE_COUNT } else { 1.0 };
    // If the primal-dual method runs first anyway, the choice is that of its fallback.
    let failure_rate =
        if count_rounds_before_dual(context, dual_hessian, size) > 0 { 1.0 } else { failure_rate };
    if work > (3.0 + INTERIOR_FACTORIZATIONS * failure_rate) * sweep {
        Choice::Sweeps
    } else if is_reused && remaining > MAX_PRELOAD_FACTORIZATIONS * sweep {
        Choice::SweepsThenPreload
    } else {
        dual
    }
}

/// The iterations of the primal-dual method that should precede the dual method, which after a change
/// of the matrices must compute a column for each row of the guess, and factor them. Only the sweeps
/// of small plants are cheap enough.
#[inline]
pub(super) fn count_rounds_before_dual(
    context: &Context,
    dual_hessian: &DualHessian,
    guess_size: usize,
) -> usize {
    let problem = context.problem;
    if !dual_hessian.is_new
        || problem.dims.variable_count() > MAX_FIXED_LEN
        || is_budget_small(context)
    {
        return 0;
    }
    let columns = guess_size as f64 * (dual_hessian.column_work(problem) + 1500.0);
    let ratio = (columns + estimate_factor_work(guess_size)) / problem.factor_work();
    if ratio > 2.0 { ratio.ceil() as usize } else { 0 }
}

/// The size to which this solve may grow the dual method's factor from `factored_size`.
pub(super) fn get_preload_size(context: &Context, factored_size: usize) -> usize {
    let factorizations = (MAX_PRELOAD_FACTORIZATIONS - context.iterations as f64).max(3.0);
    let limit =
        estimate_factor_work(factored_size) + factorizations * context.problem.factor_work();
    (factored_size..MAX_WORKING_SET_SIZE)
        .find(|&size| estimate_factor_work(size) > limit)
        .unwrap_or(MAX_WORKING_SET_SIZE)
}
