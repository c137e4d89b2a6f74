//! The sequence of one solve: without constraints, then with them, then with the soft ones relaxed.

use lqr_core::simd::Buffer;

use super::method_selection::{Method, MethodSelector};
use super::riccati_factor::RiccatiFactor;
use super::soft_penalty;
use super::unconstrained_solution::UnconstrainedSolution;
use super::warm_start::WarmStart;
use super::{ActiveConstraint, Change, Context, Problem, SolveError, Trajectory};

/// The factor by which `magnitudes` decay at each solve.
const MAGNITUDE_DECAY: f64 = 0.9;

/// The factorizations and the warm start, which persist between solves.
#[derive(Debug, Clone)]
pub(super) struct SolveSequence {
    factor: RiccatiFactor,
    unconstrained: UnconstrainedSolution,
    methods: MethodSelector,
    warm_start: WarmStart,
    /// A decaying maximum of each entry of `|z|`.
    pub magnitudes: Buffer,
    /// The method whose iterate is the result.
    method: Method,
    /// The row count of the previous solve.
    row_count: usize,
    /// Whether the last solve failed with the relaxable rows hard, and so tries the relaxed problem first.
    expects_relaxed: bool,
    pub iterations: usize,
}

impl SolveSequence {
    pub fn new(problem: &Problem) -> Self {
        Self {
            factor: RiccatiFactor::new(problem),
            unconstrained: UnconstrainedSolution::new(problem),
            methods: MethodSelector::new(problem),
            warm_start: WarmStart::new(problem),
            magnitudes: Buffer::zeros(problem.dims.variable_count()),
            method: Method::Unconstrained,
            row_count: problem.row_count(),
            expects_relaxed: false,
            iterations: 0,
        }
    }

    /// Precomputes what does not depend on the state.
    pub fn prepare(&mut self, problem: &mut Problem) {
        self.apply_changes(problem);
        while self.unconstrained.extend_map(problem, &self.factor) {}
        let dual_hessian = &mut self.methods.dual_hessian;
        dual_hessian.refresh(problem, &self.factor);
        let bounded = problem.rows().filter(|&row| problem.is_bounded(row));
        if bounded.clone().count() <= dual_hessian.spare_capacity() {
            dual_hessian.compute_columns(problem, &self.factor, bounded);
        }
    }

    /// Discards the warm start.
    pub fn reset(&mut self) {
        self.warm_start.clear();
        self.magnitudes.fill(0.0);
        self.expects_relaxed = false;
    }

    fn apply_changes(&mut self, problem: &mut Problem) {
        if problem.change == Change::Matrices {
            self.factor.factor_unconstrained(problem);
        }
        if problem.change > Change::Vectors {
            self.methods.invalidate(problem.change);
        }
        self.unconstrained.apply_changes(problem);
        problem.change = Change::Nothing;
    }

    /// Solves from `state`, `shift` time steps after the previous solve.
    #[inline]
    pub fn solve(
        &mut self,
        problem: &mut Problem,
        state: &[f64],
        shift: usize,
        max_iterations: usize,
    ) -> Result<(), SolveError> {
        if problem.change != Change::Nothing {
            self.apply_changes(problem);
        }
        let expects_relaxed = std::mem::take(&mut self.expects_relaxed);
        soft_penalty::make_hard(problem);
        let has_shrunk =
            std::mem::replace(&mut self.row_count, problem.row_count()) > problem.row_count();
        let violated_count = self.unconstrained.solve(problem, &self.factor, state);
        update_magnitudes(&mut self.magnitudes, state);
        (self.method, self.iterations) = (Method::Unconstrained, 0);
        if violated_count == 0 && !self.methods.needs_extended_precision(&self.factor) {
            self.methods.active.clear();
            self.warm_start.clear();
        } else {
            let request = Request { state, shift, has_shrunk, max_iterations, violated_count };
            self.solve_constrained(problem, request, expects_relaxed)?;
        }
        let (dims, first) = (problem.dims, problem.first_row(0));
        let is_unconstrained = self.method == Method::Unconstrained;
        let rows = if is_unconstrained { self.unconstrained.rows() } else { self.methods.rows() };
        let inputs = &rows[first..first + dims.inputs];
        if !lqr_core::vector::is_finite(inputs) {
            return Err(SolveError::NoProgress);
        }
        update_magnitudes(&mut self.magnitudes[dims.states..], inputs);
        Ok(())
    }

    /// Solves with the relaxable rows hard if that is feasible, and otherwise with penalties on them.
    #[inline]
    fn solve_constrained(
        &mut self,
        problem: &mut Problem,
        mut request: Request,
        expects_relaxed: bool,
    ) -> Result<(), SolveError> {
        self.methods.refresh(problem, &self.factor);
        if expects_relaxed {
            self.solve_relaxed(problem, &request)?;
            // The solution stands if it satisfies the relaxable rows, or proves that none does.
            self.expects_relaxed = soft_penalty::is_violated(problem, &self.methods.active);
            if !self.expects_relaxed {
                return Ok(());
            }
            soft_penalty::make_hard(problem);
            let is_proved = self.with_context(problem, &request, |methods, context| {
                methods.is_active_set_certificate(context)
            });
            if is_proved {
                soft_penalty::relax(problem, self.unconstrained.rows(), &self.methods.dual_hessian);
                return Ok(());
            }
            (self.expects_relaxed, request.shift, request.has_shrunk) = (false, 0, false);
        }
        match self.run_methods(problem, &request) {
            Err(SolveError::Infeasible | SolveError::NoProgress)
                if !problem.relaxable_rows.is_empty() =>
            {
                self.solve_relaxed(problem, &request)
            }
            Err(error @ (SolveError::Infeasible | SolveError::NoProgress)) => {
                self.warm_start.clear();
                Err(error)
            }
            result => result,
        }
    }

    #[cold]
    fn solve_relaxed(
        &mut self,
        problem: &mut Problem,
        request: &Request,
    ) -> Result<(), SolveError> {
        soft_penalty::relax(problem, self.unconstrained.rows(), &self.methods.dual_hessian);
        let result = self.run_methods(problem, request);
        self.expects_relaxed = matches!(result, Ok(()) | Err(SolveError::MaxIterations));
        if !self.expects_relaxed {
            self.warm_start.clear();
        }
        result
    }

    /// Solves from the warm start, and stores the next one unless the solve fails.
    #[inline(never)]
    fn run_methods(&mut self, problem: &Problem, request: &Request) -> Result<(), SolveError> {
        self.warm_start.write_guess(
            problem,
            request.shift,
            request.has_shrunk,
            &mut self.methods.active,
        );
        let result;
        (self.method, result) = self.with_context(problem, request, |methods, context| {
            methods.solve(context, request.violated_count)
        });
        if let Ok(()) | Err(SolveError::MaxIterations) = result {
            self.warm_start.record(problem, &self.methods.active);
        }
        result
    }

    #[inline(always)]
    fn with_context<T>(
        &mut self,
        problem: &Problem,
        request: &Request,
        run: impl FnOnce(&mut MethodSelector, &mut Context) -> T,
    ) -> T {
        let mut context = Context {
            problem,
            factor: &self.factor,
            state: request.state,
            unconstrained: self.unconstrained.rows(),
            magnitudes: &self.magnitudes,
            iterations: self.iterations,
            max_iterations: request.max_iterations,
            remaining_additions: 0,
        };
        let result = run(&mut self.methods, &mut context);
        self.iterations = context.iterations;
        result
    }

    /// The rows at the solution; after a failure, at the last usable iterate.
    #[inline]
    pub fn rows(&self) -> &[f64] {
        match self.method {
            Method::Unconstrained => self.unconstrained.rows(),
            _ => self.methods.rows(),
        }
    }

    #[inline]
    pub fn active_set(&self) -> &[ActiveConstraint] {
        &self.methods.active
    }

    /// Writes the points of the solution from `state`.
    pub fn write_points(&mut self, problem: &Problem, state: &[f64], trajectory: &mut Trajectory) {
        let Trajectory { points, rows } = self.unconstrained.simulate(problem, &self.factor, state);
        trajectory.points.values[..points.values.len()].copy_from_slice(&points.values);
        trajectory.rows.copy_from_slice(rows);
        self.methods.correct_points(problem, &self.factor, self.method, trajectory);
    }
}

/// The arguments of one solve.
struct Request<'a> {
    state: &'a [f64],
    shift: usize,
    has_shrunk: bool,
    max_iterations: usize,
    violated_count: usize,
}

#[inline(always)]
fn update_magnitudes(magnitudes: &mut [f64], values: &[f64]) {
    for (magnitude, value) in magnitudes.iter_mut().zip(values) {
        let (decayed, value) = (MAGNITUDE_DECAY * *magnitude, value.abs());
        *magnitude = if value > decayed { value } else { decayed };
    }
}
