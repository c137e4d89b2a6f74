//! Runs the constrained method that [`work_estimates`] chooses, and its fallbacks.

mod sweep_methods;
mod work_estimates;

use lqr_core::PreallocatedVec;
use sweep_methods::WARM_START_ROUNDS;
use work_estimates::{
    Choice, Situation, WarmStartHistory, choose_method, count_rounds_before_dual, get_preload_size,
};

use super::dual_active_set::DualActiveSet;
use super::dual_hessian::DualHessian;
use super::extended_precision::ExtendedPrecisionSolver;
use super::infeasibility_certificate::CertificateVerifier;
use super::interior_point::InteriorPoint;
use super::penalized_kkt::PenalizedKktSystem;
use super::primal_dual_active_set::PrimalDualActiveSet;
use super::riccati_factor::RiccatiFactor;
use super::{ActiveConstraint, Change, Context, Problem, SolveError, Trajectory};

/// The work limit of the dual method after the others have failed.
const LAST_RESORT_FACTORIZATIONS: f64 = 100.0;
/// A row is its unconstrained value plus a correction. One above this multiple of the row's
/// range leaves too few digits.
const MAX_CORRECTION_RATIO: f64 = 1e9;

/// The method that produced an iterate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Unconstrained,
    Dual,
    PrimalDual,
    InteriorPoint,
    ExtendedPrecision,
}

#[derive(Debug, Clone)]
pub(super) struct MethodSelector {
    pub dual_hessian: DualHessian,
    /// The guess before a solve, and the active set after it.
    pub active: PreallocatedVec<ActiveConstraint>,
    dual: DualActiveSet,
    system: PenalizedKktSystem,
    primal_dual: PrimalDualActiveSet,
    interior: InteriorPoint,
    extended: ExtendedPrecisionSolver,
    verifier: CertificateVerifier,
    history: WarmStartHistory,
}

impl MethodSelector {
    pub fn new(problem: &Problem) -> Self {
        Self {
            dual_hessian: DualHessian::new(problem),
            active: PreallocatedVec::new(problem.lower.len()),
            dual: DualActiveSet::new(problem),
            system: PenalizedKktSystem::new(problem),
            primal_dual: PrimalDualActiveSet::new(problem),
            interior: InteriorPoint::new(problem),
            extended: ExtendedPrecisionSolver::new(problem),
            verifier: CertificateVerifier::new(problem),
            history: WarmStartHistory { failure_rate: 0.1, update_count: 2.0 },
        }
    }

    /// Marks the factorizations that a change of the matrices or the horizon makes stale.
    pub fn invalidate(&mut self, change: Change) {
        self.system.clear();
        self.extended.invalidate();
        self.dual_hessian.is_stale |= !self.dual_hessian.is_valid_after(change);
    }

    /// Brings the dual Hessian up to date.
    #[inline]
    pub fn refresh(&mut self, problem: &Problem, factor: &RiccatiFactor) {
        self.dual_hessian.is_new = self.dual_hessian.is_stale;
        if self.dual_hessian.is_stale {
            self.dual_hessian.refresh(problem, factor);
            self.dual.clear();
        }
    }

    #[inline]
    pub fn needs_extended_precision(&self, factor: &RiccatiFactor) -> bool {
        !factor.is_accurate() && self.extended.is_available()
    }

    /// The rows of the last constrained iterate.
    #[inline]
    pub fn rows(&self) -> &[f64] {
        &self.dual.rows
    }

    /// Whether the multipliers in `active` prove infeasibility.
    pub fn is_active_set_certificate(&mut self, context: &Context) -> bool {
        self.verifier.verify(context, &self.dual_hessian.row_norm, &self.active)
    }

    /// Solves from the guess in `active`. Returns the method whose iterate is usable, and the result.
    #[inline]
    pub fn solve(
        &mut self,
        context: &mut Context,
        violated_count: usize,
    ) -> (Method, Result<(), SolveError>) {
        if !self.needs_extended_precision(context.factor) {
            match self.solve_in_double_precision(context, violated_count) {
                (method, Ok(())) if self.has_accurate_rows(context, method) => {
                    return (method, Ok(()));
                }
                (_, Ok(()) | Err(SolveError::NoProgress)) => {}
                result => return result,
            }
        }
        self.dual.clear();
        match self.extended.solve(context, &mut self.active, &mut self.dual.rows) {
            Ok(()) => (Method::ExtendedPrecision, Ok(())),
            Err(error) => (Method::Unconstrained, Err(self.confirm(context, error))),
        }
    }

    /// Downgrades a claim of infeasibility whose certificate, in `active`, does not verify.
    fn confirm(&mut self, context: &Context, error: SolveError) -> SolveError {
        let is_unproved =
            error == SolveError::Infeasible && !self.is_active_set_certificate(context);
        if is_unproved { SolveError::NoProgress } else { error }
    }

    /// The dual method has its own test of the rows after the first input.
    #[inline]
    fn has_accurate_rows(&self, context: &Context, method: Method) -> bool {
        let (problem, first) = (context.problem, context.problem.first_row(0));
        let end =
            if method == Method::Dual { first + problem.dims.inputs } else { problem.row_count() };
        let bounds = problem.lower[first..end].iter().zip(&problem.upper[first..end]);
        let values = context.unconstrained[first..end].iter().zip(&self.dual.rows[first..end]);
        bounds.zip(values).fold(true, |all, ((lower, upper), (unconstrained, value))| {
            all & ((lower == upper)
                | ((unconstrained - value).abs() <= MAX_CORRECTION_RATIO * (upper - lower)))
        })
    }

    #[inline]
    fn solve_in_double_precision(
        &mut self,
        context: &mut Context,
        violated_count: usize,
    ) -> (Method, Result<(), SolveError>) {
        let (guess_size, factored_size) = (self.active.len(), self.dual.working_set_size());
        let situation =
            Situation { violated_count, guess_size, factored_size, history: &self.history };
        let choice = choose_method(context, &self.dual_hessian, &situation);
        if let Choice::Dual { work_limit } = choice {
            let round_count = count_rounds_before_dual(context, &self.dual_hessian, guess_size);
            if round_count > 0 {
                match self.try_active_set(context, round_count.min(WARM_START_ROUNDS)) {
                    Ok(false) => {}
                    Ok(true) => return (self.write_rows(context, Method::PrimalDual), Ok(())),
                    Err(error) => return (Method::Unconstrained, Err(error)),
                }
            }
            let result = self.run_dual(context, work_limit);
            if guess_size > 0 {
                let count = &mut self.history.update_count;
                *count += 0.1 * (self.dual.update_count as f64 - *count);
            }
            if result.1 != Err(SolveError::NoProgress) {
                return result;
            }
            // After this failure, those of `primal_dual` count for less.
            self.history.failure_rate /= 2.0;
        }
        if choice != Choice::SweepsThenPreload {
            self.dual.clear();
        }
        let method = match self.solve_by_sweeps(context) {
            Ok(method) => method,
            // The dual method fails on other problems, and is much faster than extended precision.
            Err(SolveError::NoProgress) if !matches!(choice, Choice::Dual { .. }) => {
                self.active.clear();
                return self
                    .run_dual(context, LAST_RESORT_FACTORIZATIONS * context.problem.factor_work());
            }
            Err(error) => return (Method::Unconstrained, Err(error)),
        };
        if choice == Choice::SweepsThenPreload {
            let size = get_preload_size(context, factored_size).min(self.active.len());
            self.active.sort_unstable_by_key(|active| active.row);
            // A failure only leaves the factor smaller.
            self.dual.load_working_set(context, &mut self.dual_hessian, &self.active[..size]).ok();
        }
        (method, Ok(()))
    }

    #[inline(never)]
    fn run_dual(
        &mut self,
        context: &mut Context,
        work_limit: f64,
    ) -> (Method, Result<(), SolveError>) {
        let result = self.dual.solve(context, &mut self.dual_hessian, &mut self.active, work_limit);
        match result.map_err(|error| self.confirm(context, error)) {
            result @ Err(SolveError::NoProgress) => {
                self.active.clear();
                if self.dual_hessian.spare_capacity() == 0 {
                    self.dual_hessian.clear_columns();
                }
                (Method::Unconstrained, result)
            }
            result @ Err(SolveError::Infeasible) => (Method::Unconstrained, result),
            result => (Method::Dual, result),
        }
    }

    /// Turns the unconstrained solution in `trajectory` into that of `method`. Only its points are
    /// valid afterwards.
    pub fn correct_points(
        &mut self,
        problem: &Problem,
        factor: &RiccatiFactor,
        method: Method,
        trajectory: &mut Trajectory,
    ) {
        let correction = match method {
            Method::Unconstrained => return,
            Method::ExtendedPrecision => return self.extended.write_points(problem, trajectory),
            Method::Dual => {
                self.dual_hessian.compute_correction(problem, factor, self.active.iter().copied())
            }
            Method::PrimalDual => &self.primal_dual.correction,
            Method::InteriorPoint => &self.interior.correction,
        };
        trajectory.add_scaled(problem, 1.0, correction);
        // The sweeps round differently from the cached columns that gave the multipliers.
        if method == Method::Dual
            && let Some(changes) = self.dual.refine_multipliers(&trajectory.rows)
        {
            trajectory.add_scaled(
                problem,
                1.0,
                self.dual_hessian.compute_correction(problem, factor, changes),
            );
        }
    }
}
