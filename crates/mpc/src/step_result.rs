//! What a step returns.

use crate::Mpc;
use crate::problem_layout::get_row;

/// The status of a solve. After the last three, [`Mpc::step`] returns the next input of the last
/// plan or, past its end, the first input of the solver's last iterate. Either is projected into
/// the hard constraints on inputs and moves.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The solution is optimal and satisfies every constraint.
    Optimal,
    /// The solution is optimal and violates a soft constraint.
    Softened {
        /// The largest violation of a soft constraint at any stage, in that constraint's units.
        violation: f64,
    },
    /// The iteration limit was reached. The next solve continues from the current active set.
    OutOfBudget,
    /// The hard constraints are infeasible, as proved by a Farkas certificate.
    Infeasible,
    /// The solution overflows or has no correct digits, as when an unstable plant is beyond
    /// recovery.
    IllConditioned,
}

impl Outcome {
    /// Whether the solve found the optimum.
    pub fn is_solved(self) -> bool {
        matches!(self, Self::Optimal | Self::Softened { .. })
    }

    /// The status as the `mpc` command prints it, such as `"out-of-budget"`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Optimal => "optimal",
            Self::Softened { .. } => "softened",
            Self::OutOfBudget => "out-of-budget",
            Self::Infeasible => "infeasible",
            Self::IllConditioned => "ill-conditioned",
        }
    }
}

/// The result of [`Mpc::step`].
#[derive(Debug)]
pub struct Step<'a> {
    mpc: &'a mut Mpc,
    outcome: Outcome,
}

impl<'a> Step<'a> {
    pub(crate) fn new(mpc: &'a mut Mpc, outcome: Outcome) -> Self {
        Self { mpc, outcome }
    }

    /// The input to apply. It is finite and within the hard input limits, whatever the outcome.
    #[inline]
    pub fn input(&self) -> &[f64] {
        &self.mpc.input
    }

    /// The status of the solve.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The largest violation of a soft constraint in the plan, as a fraction of its scale: the larger
    /// of its bound and the signal's recent magnitude. Zero unless the outcome is [`Outcome::Softened`].
    pub fn relative_violation(&self) -> f64 {
        let violations = self.mpc.solver.soft_violations().filter(|_| self.outcome.is_solved());
        violations.map(|(violation, scale)| violation / scale).fold(0.0, f64::max)
    }

    /// The number of iterations, as [`MpcBuilder::budget`](crate::MpcBuilder::budget) counts them.
    pub fn iterations(&self) -> usize {
        self.mpc.iterations
    }

    /// Computes the predicted trajectory, if the step was solved. This takes one sweep and no
    /// allocation.
    pub fn prediction(self) -> Option<Prediction<'a>> {
        let mpc = self.outcome.is_solved().then_some(self.mpc)?;
        mpc.solver.write_points(&mpc.state, &mut mpc.trajectory);
        mpc.trajectory.rows.fill(0.0);
        mpc.solver
            .active_set()
            .iter()
            .for_each(|active| mpc.trajectory.rows[active.row] = 2.0 * active.multiplier);
        Some(Prediction { mpc })
    }
}

/// A constraint of a stage, indexed from 0 within its kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// The bounds of an input.
    Input(usize),
    /// A face of the input polytope.
    Face(usize),
    /// The bounds of an input's move.
    Move(usize),
    /// The bounds of an entry of the state that the stage leads to.
    State(usize),
    /// A constraint. A terminal one belongs to the last stage.
    Constraint(usize),
}

/// The predicted trajectory of a step. Like a slice, it panics on a stage or index out of range.
#[derive(Debug, Clone, Copy)]
pub struct Prediction<'a> {
    mpc: &'a Mpc,
}

impl<'a> Prediction<'a> {
    /// The number of inputs in the plan.
    pub fn horizon(&self) -> usize {
        self.mpc.solver.problem.horizon
    }

    /// The state after `stage` steps, from 0 to the horizon.
    pub fn state(&self, stage: usize) -> &'a [f64] {
        assert!(stage <= self.horizon(), "`stage` is {stage}, past the horizon");
        &self.mpc.trajectory.points.col(stage)[..self.mpc.layout.states]
    }

    /// The input of a stage.
    pub fn input(&self, stage: usize) -> &'a [f64] {
        assert!(stage < self.horizon(), "`stage` is {stage}, past the horizon");
        let dims = self.mpc.layout.dims;
        &self.mpc.trajectory.points.col(stage)[dims.states..dims.variable_count()]
    }

    /// The rate at which the cost decreases as the constraint's bounds increase: positive at an
    /// upper bound, negative at a lower one, and zero if it is inactive.
    pub fn multiplier(&self, stage: usize, limit: Limit) -> f64 {
        assert!(stage < self.horizon(), "`stage` is {stage}, past the horizon");
        let (layout, first) = (&self.mpc.layout, self.mpc.solver.problem.first_row(stage));
        let within = |mut indices: std::ops::Range<usize>, i| {
            first + indices.nth(i).expect("the index in `limit` is out of range")
        };
        let row = match limit {
            Limit::Input(i) => Some(within(0..layout.inputs, i)),
            Limit::Face(i) => Some(within(layout.faces.clone(), i)),
            Limit::Move(i) => Some(within(layout.moves.clone(), i)),
            Limit::State(i) => layout.state_rows[i].map(|index| first + index),
            Limit::Constraint(i) => {
                Some(get_row(&self.mpc.solver.problem, stage, layout.constraint_rows[i]))
                    .filter(|&row| row >= first || stage + 1 == self.horizon())
            }
        };
        row.map_or(0.0, |row| self.mpc.trajectory.rows[row])
    }
}
