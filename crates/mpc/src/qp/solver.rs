//! The solver's interface: a problem with one stage per time step in, a solution of it out.

use super::solve_sequence::SolveSequence;
use super::{ActiveConstraint, MoveBlocking, Problem, SolveError, Trajectory};
use crate::Outcome;

/// A violation of a soft constraint below this fraction of its scale is rounding error.
const VIOLATION_TOLERANCE: f64 = 1e-9;

#[derive(Debug, Clone)]
pub(crate) struct Solver {
    pub problem: Problem,
    /// With move blocking, the sequence solves the blocked problem, which has the same rows.
    blocking: Option<Box<MoveBlocking>>,
    sequence: SolveSequence,
}

impl Solver {
    pub fn new(problem: Problem, blocking: Option<MoveBlocking>) -> Self {
        let sequence = SolveSequence::new(blocking.as_ref().map_or(&problem, |b| &b.problem));
        Self { problem, blocking: blocking.map(Box::new), sequence }
    }

    /// The sequence, and the up-to-date problem that it solves.
    #[inline]
    fn split(&mut self) -> (&mut SolveSequence, &mut Problem) {
        let Some(blocking) = &mut self.blocking else {
            return (&mut self.sequence, &mut self.problem);
        };
        blocking.apply_changes(&mut self.problem);
        (&mut self.sequence, &mut blocking.problem)
    }

    /// Precomputes what does not depend on the state, so that the first steps need not.
    pub fn prepare(&mut self) {
        let (sequence, problem) = self.split();
        sequence.prepare(problem);
    }

    /// Discards the warm start.
    pub fn reset(&mut self) {
        self.sequence.reset();
    }

    /// Solves from `state`, `shift` time steps after the previous solve.
    #[inline]
    pub fn solve(
        &mut self,
        state: &[f64],
        shift: usize,
        max_iterations: usize,
    ) -> Result<(), SolveError> {
        let (sequence, problem) = self.split();
        sequence.solve(problem, state, shift, max_iterations)
    }

    /// The iterations of the last solve.
    pub fn iterations(&self) -> usize {
        self.sequence.iterations
    }

    /// The rows at the solution; after a failure, at the last usable iterate.
    #[inline]
    pub fn rows(&self) -> &[f64] {
        self.sequence.rows()
    }

    /// The rows with a multiplier at the solution.
    #[inline]
    pub fn active_set(&self) -> &[ActiveConstraint] {
        self.sequence.active_set()
    }

    /// The penalty of each row in the last solve.
    #[inline]
    pub fn penalties(&self) -> &[f64] {
        &self.blocking.as_ref().map_or(&self.problem, |blocking| &blocking.problem).penalty
    }

    /// Writes the points of the solution from `state`, one for each time step.
    pub fn write_points(&mut self, state: &[f64], trajectory: &mut Trajectory) {
        let (sequence, problem) = self.split();
        sequence.write_points(problem, state, trajectory);
        if let Some(blocking) = &self.blocking {
            blocking.expand_points(&self.problem, &mut trajectory.points);
        }
    }

    /// The status of the last solve, given its `result`.
    #[inline]
    pub fn get_outcome(&self, result: Result<(), SolveError>) -> Outcome {
        match result {
            Ok(()) if !self.problem.has_soft_rows => Outcome::Optimal,
            Ok(()) => match self.soft_violations().map(|pair| pair.0).reduce(f64::max) {
                Some(violation) => Outcome::Softened { violation },
                None => Outcome::Optimal,
            },
            Err(SolveError::MaxIterations) => Outcome::OutOfBudget,
            Err(SolveError::Infeasible) => Outcome::Infeasible,
            Err(SolveError::NoProgress) => Outcome::IllConditioned,
        }
    }

    /// The violation of each violated soft constraint at the solution, with the constraint's scale.
    pub fn soft_violations(&self) -> impl Iterator<Item = (f64, f64)> {
        let (problem, rows, penalties) = (&self.problem, self.rows(), self.penalties());
        let active = self.active_set().iter();
        let saturated = active.filter(|active| active.multiplier.abs() >= penalties[active.row]);
        saturated.filter(|active| !problem.is_cost_term(active.row)).filter_map(move |active| {
            let (row, bound) =
                (active.row, problem.get_active_bound(active.row, active.multiplier).0);
            let terms = problem.sum_row_magnitudes(row, &self.sequence.magnitudes);
            let violation = (rows[row] - bound).abs();
            let scale = terms.max(bound.abs()).max(violation);
            (violation > VIOLATION_TOLERANCE * scale).then_some((violation, scale))
        })
    }
}
