//! The controller and its step.

use lqr_core::check::{self, Semidefinite};
use lqr_core::{Controller, Cost, Matrix, Planner, Plant};

use crate::fallback_input::FallbackInput;
use crate::problem_layout::ProblemLayout;
use crate::qp::{MoveBlocking, Solver, Trajectory};
use crate::references::References;
use crate::smooth_cost::NewtonSolver;
use crate::terminal_cost::{self, TerminalDare};
use crate::{MpcBuilder, MpcError, Step, Terminal};

/// A model predictive controller; [`Mpc::builder`] makes one.
///
/// The methods named `set_…` change the problem from the next step on. None allocates, except the
/// first [`set_stage_model`](Self::set_stage_model) and the first
/// [`set_stage_cost`](Self::set_stage_cost). Stages are counted from the coming step, and what is
/// set for one stays at that stage until it is set again.
#[derive(Debug, Clone)]
pub struct Mpc {
    pub(crate) layout: ProblemLayout,
    pub(crate) solver: Solver,
    pub(crate) references: References,
    pub(crate) fallback: FallbackInput,
    pub(crate) newton: Option<NewtonSolver>,
    pub(crate) plant: Plant,
    pub(crate) cost: Cost,
    pub(crate) move_weight: Option<Matrix>,
    /// Present while the terminal weight is the Riccati solution.
    pub(crate) terminal_dare: Option<TerminalDare>,
    pub(crate) is_terminal_stage_weight: bool,
    /// Workspace to validate weights on states, and on inputs.
    pub(crate) weight_checks: [Semidefinite; 2],
    pub(crate) horizon: usize,
    episode: usize,
    pub(crate) max_iterations: usize,
    time: usize,
    /// The solver's state at the last step.
    pub(crate) state: Vec<f64>,
    /// The input of the last step, the one applied since, and the one that precedes step 0.
    pub(crate) input: Vec<f64>,
    pub(crate) previous_input: Vec<f64>,
    initial_input: Vec<f64>,
    /// The iterations of the last step.
    pub(crate) iterations: usize,
    /// The points of the last prediction, with the multipliers as its rows.
    pub(crate) trajectory: Trajectory,
}

impl Mpc {
    pub(crate) fn new(builder: &MpcBuilder, layout: ProblemLayout) -> Result<Self, MpcError> {
        let (n, m, moves) = (layout.states, layout.inputs, builder.move_weight.as_ref());
        let mut problem = layout.create_problem(builder);
        layout.write_weight_to(&builder.cost, moves, problem.weights.shared_mut());
        let mut terminal_dare = None;
        match &builder.terminal {
            Terminal::Riccati => {
                terminal_dare = Some(TerminalDare::new(
                    &layout,
                    &problem,
                    &builder.plant,
                    &builder.cost,
                    moves,
                )?)
            }
            Terminal::Stage => terminal_cost::write_weight(builder.cost.q(), &mut problem),
            Terminal::Weight(weight) => terminal_cost::write_weight(weight, &mut problem),
            Terminal::Zero => {}
        }
        let blocking = builder
            .move_blocks
            .as_ref()
            .map(|lengths| MoveBlocking::new(&problem, lengths, layout.moves.clone()));
        let mut mpc = Self {
            references: References::new(&layout, builder.horizon, builder.operating_point.as_ref()),
            fallback: FallbackInput::new(builder.limits.inputs(), &problem),
            newton: builder
                .smooth_cost
                .clone()
                .map(|cost| NewtonSolver::new(cost, &layout, &mut problem)),
            plant: builder.plant.clone(),
            cost: builder.cost.clone(),
            move_weight: builder.move_weight.clone(),
            terminal_dare,
            is_terminal_stage_weight: builder.terminal == Terminal::Stage,
            weight_checks: [n, m].map(Semidefinite::new),
            horizon: builder.horizon,
            episode: builder.episode.unwrap_or(usize::MAX),
            max_iterations: builder.max_iterations,
            time: 0,
            iterations: 0,
            state: vec![0.0; layout.dims.states],
            input: vec![0.0; m],
            previous_input: vec![0.0; m],
            initial_input: builder
                .operating_point
                .as_ref()
                .map_or(vec![0.0; m], |point| point.1.clone()),
            trajectory: Trajectory::new(&problem),
            solver: Solver::new(problem, blocking),
            layout,
        };
        mpc.apply_settings(builder)?;
        mpc.fallback.project(&mut mpc.initial_input);
        mpc.reset();
        mpc.refresh();
        mpc.solver.prepare();
        Ok(mpc)
    }

    fn apply_settings(&mut self, builder: &MpcBuilder) -> Result<(), MpcError> {
        self.set_model(&builder.plant)?;
        self.set_limits(&builder.limits)?;
        if let Some((state, input)) = builder.targets.as_ref().or(builder.operating_point.as_ref())
        {
            self.set_targets(state, input)?;
        }
        builder.affine.iter().try_for_each(|affine| self.set_affine(affine))?;
        builder.move_limits.iter().try_for_each(|ranges| self.set_move_limits(ranges))?;
        let mut constraints = builder.constraints.iter().enumerate();
        constraints.try_for_each(|(index, constraint)| {
            self.set_constraint(index, constraint.range.clone())
        })
    }

    /// The horizon of the coming step.
    #[inline]
    pub fn horizon(&self) -> usize {
        self.horizon.min(self.episode.saturating_sub(self.time).max(1))
    }

    /// The stage cost of the last [`set_cost`](Self::set_cost).
    pub fn cost(&self) -> &Cost {
        &self.cost
    }

    /// `x_ref` and `u_ref` at stage 0.
    pub fn targets(&self) -> (&[f64], &[f64]) {
        let (target, layout) = (self.references.targets.at(0), &self.layout);
        (&target[..layout.states], &target[layout.dims.states..][..layout.inputs])
    }

    /// The model's affine term at stage 0.
    pub fn affine(&self) -> &[f64] {
        &self.references.affine()[..self.layout.states]
    }

    /// The input that the coming step's move is measured from.
    pub fn previous_input(&self) -> &[f64] {
        &self.previous_input
    }

    /// Returns to step 0, with no plan and the input history at the operating point (zero, if there
    /// is none), projected into the input constraints. The model, costs, targets and constraints
    /// stay.
    pub fn reset(&mut self) {
        self.time = 0;
        self.solver.reset();
        self.fallback.clear_plan();
        self.newton.iter_mut().for_each(NewtonSolver::clear);
        self.previous_input.copy_from_slice(&self.initial_input);
    }

    /// Plans from `state`, and advances one step.
    ///
    /// # Errors
    /// If `state` has the wrong length or is not finite; the controller is then as it was. A problem
    /// that cannot be solved is no error, but an [`Outcome`](crate::Outcome).
    pub fn step(&mut self, state: &[f64]) -> Result<Step<'_>, MpcError> {
        // This test has no branch per entry. `check::vector` names the cause.
        let is_finite =
            state.iter().fold(true, |all, value| all & (value.abs() <= check::MAX_ENTRY));
        if !is_finite || state.len() != self.layout.states {
            check::vector("state", state, self.layout.states)?;
        }
        self.state[..state.len()].copy_from_slice(state);
        self.update_input_histories();
        self.refresh();
        let result;
        (result, self.iterations) = match &mut self.newton {
            None => {
                (self.solver.solve(&self.state, 1, self.max_iterations), self.solver.iterations())
            }
            Some(newton) => {
                let now = (self.time, &self.state[..], &self.previous_input[..]);
                let result = newton.solve(
                    &self.layout,
                    &self.references,
                    &mut self.solver,
                    now,
                    self.max_iterations,
                );
                (result, newton.iterations)
            }
        };
        let (problem, rows) = (&self.solver.problem, self.solver.rows());
        match result {
            Ok(()) => self.fallback.accept(problem, rows, &self.previous_input, &mut self.input),
            Err(_) => self.fallback.write_fallback(
                problem,
                Some(rows),
                &self.previous_input,
                &mut self.input,
            ),
        }
        let outcome = self.solver.get_outcome(result);
        self.advance_time();
        Ok(Step::new(self, outcome))
    }

    /// Shifts the previous input into each history. Before the first step it fills them.
    #[inline]
    fn update_input_histories(&mut self) {
        for (history, &previous_input) in
            self.layout.input_histories.iter().zip(&self.previous_input)
        {
            let mut newer = previous_input;
            for entry in &mut self.state[history.clone()] {
                let older = std::mem::replace(entry, newer);
                newer = if self.time == 0 { previous_input } else { older };
            }
        }
    }

    #[inline]
    fn refresh(&mut self) {
        let horizon = self.horizon();
        self.solver.problem.set_horizon(horizon);
        self.references.is_stale |= self.newton.is_some();
        let weights = self.newton.as_ref().map(|newton| &newton.weights);
        self.references.refresh(&self.layout, weights, &mut self.solver.problem);
    }

    #[inline]
    fn advance_time(&mut self) {
        self.previous_input
            .iter_mut()
            .zip(&self.input)
            .for_each(|(previous_input, input)| *previous_input = *input);
        self.time += 1;
    }

    /// Writes the input that acted on the plant during the last step, after the dead times.
    pub(crate) fn write_applied_input(&self, input: &mut [f64]) {
        for ((input, &entry), previous_input) in
            input.iter_mut().zip(&self.layout.applied_inputs).zip(&self.previous_input)
        {
            *input = *self.state.get(entry).unwrap_or(previous_input);
        }
    }
}

impl Planner for Mpc {
    type Error = MpcError;

    fn set_model(&mut self, model: &Plant) -> Result<(), MpcError> {
        Mpc::set_model(self, model)
    }

    /// A `state` that is not finite or has the wrong length gets the fallback input.
    fn plan(&mut self, state: &[f64], input: &mut [f64]) {
        if self.step(state).is_err() {
            self.update_input_histories();
            self.fallback.write_fallback(
                &self.solver.problem,
                None,
                &self.previous_input,
                &mut self.input,
            );
            self.advance_time();
        }
        input.iter_mut().zip(&self.input).for_each(|(out, value)| *out = *value);
    }
}

impl Controller for Mpc {
    fn act(&mut self, state: &[f64], input: &mut [f64]) {
        self.plan(state, input);
    }

    fn observe(&mut self, _state: &[f64], input: &[f64], _next: &[f64]) {
        // If `input` is invalid, the planned input counts as applied.
        self.set_previous_input(input).ok();
    }

    fn end_episode(&mut self) {
        self.reset();
    }

    fn model(&self) -> Option<&Plant> {
        Some(&self.plant)
    }
}
