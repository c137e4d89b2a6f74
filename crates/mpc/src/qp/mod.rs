//! The quadratic program of one step, and its solver.
//!
//! A Riccati sweep gives the unconstrained solution. If that violates constraints,
//! [`method_selection`] chooses [`dual_active_set`] for small active sets, and for large ones a method
//! that is linear in the horizon: [`primal_dual_active_set`] from a guess, or [`interior_point`].
//! [`extended_precision`] solves what is too ill-conditioned for those.

mod dual_active_set;
mod dual_hessian;
mod extended_precision;
mod infeasibility_certificate;
mod interior_point;
mod method_selection;
mod move_blocking;
mod panel_product;
mod panel_storage;
mod penalized_kkt;
mod primal_dual_active_set;
mod problem;
mod riccati_factor;
mod riccati_stage;
mod riccati_sweep;
mod size_specialization;
mod soft_penalty;
mod solve_context;
mod solve_sequence;
mod solver;
mod stage_view;
mod unconstrained_solution;
mod warm_start;

pub(crate) use move_blocking::MoveBlocking;
pub(crate) use panel_storage::{Panel, PerStage, StageModel, repeat_prefix};
pub(crate) use problem::{Change, Dimensions, Problem};
pub(crate) use riccati_sweep::Trajectory;
use solve_context::Context;
pub(crate) use solver::Solver;

/// The work of one multiplication with each of `entry_count` stored numbers. Beyond the size of a
/// core's cache it is bound by memory bandwidth.
#[inline(always)]
fn estimate_streaming_work(entry_count: usize) -> f64 {
    (if entry_count > 100_000 { 3 * entry_count } else { entry_count }) as f64
}

/// A row with a multiplier, which is positive at an upper bound and negative at a lower one.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ActiveConstraint {
    pub row: usize,
    pub multiplier: f64,
}

/// Why a method ended without a solution.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SolveError {
    MaxIterations,
    Infeasible,
    /// The method cannot reach the required accuracy, or another would be faster.
    NoProgress,
}
