//! A user-defined smooth cost, minimized by Newton's method with one QP per iteration.

use std::fmt;
use std::sync::Arc;

use lqr_core::Matrix;
use lqr_core::vector::{add_scaled, dot};

use crate::constraint::huber;
use crate::problem_layout::ProblemLayout;
use crate::qp::{Change, Panel, PerStage, Problem, SolveError, Solver, Trajectory};
use crate::references::References;

const MAX_ITERATIONS: usize = 200;
/// Convergence is quadratic, so a relative step of this size leaves an error near rounding.
const STEP_TOLERANCE: f64 = 1e-6;
/// The fraction of the predicted decrease that a step must achieve (Armijo's condition).
const SUFFICIENT_DECREASE: f64 = 1e-4;

/// A convex, twice differentiable part of the stage cost. `time` counts steps since the controller
/// was built or reset, so the cost may vary with it.
pub trait SmoothCost: Send + Sync {
    /// The cost.
    fn value(&self, time: usize, state: &[f64], input: &[f64]) -> f64;

    /// Writes the gradient and Hessian in `(x, u)`, the state's entries first. Both start at zero.
    fn derivatives(
        &self,
        time: usize,
        state: &[f64],
        input: &[f64],
        gradient: &mut [f64],
        hessian: &mut Matrix,
    );
}

impl fmt::Debug for dyn SmoothCost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("SmoothCost")
    }
}

#[derive(Debug, Clone)]
pub(crate) struct NewtonSolver {
    cost: Arc<dyn SmoothCost>,
    /// The quadratic weights and their gradients, without the smooth cost.
    pub weights: PerStage<Panel>,
    quadratic_gradients: Panel,
    /// The entry of `z` for each of `(x, u)`.
    entries: Vec<usize>,
    /// The current iterate, and the solution of its quadratic model.
    point: Trajectory,
    trial: Trajectory,
    /// The number of valid stages in `point` from the previous step.
    valid_stage_count: usize,
    gradients: Matrix,
    hessian: Matrix,
    scratch: Vec<f64>,
    /// The iterations of the last solve: those of its QPs, and one for each.
    pub iterations: usize,
}

impl NewtonSolver {
    pub fn new(cost: Arc<dyn SmoothCost>, layout: &ProblemLayout, problem: &mut Problem) -> Self {
        let (weights, size) = (problem.weights.clone(), layout.states + layout.inputs);
        problem.weights.stage_mut(0, problem.max_horizon);
        Self {
            cost,
            weights,
            quadratic_gradients: problem.gradients.clone(),
            entries: (0..layout.states)
                .chain(layout.dims.states..layout.dims.variable_count())
                .collect(),
            point: Trajectory::new(problem),
            trial: Trajectory::new(problem),
            valid_stage_count: 0,
            iterations: 0,
            gradients: Matrix::zeros(size, problem.max_horizon),
            hessian: Matrix::zeros(size, size),
            scratch: vec![0.0; layout.dims.variable_count()],
        }
    }

    pub fn clear(&mut self) {
        self.valid_stage_count = 0;
    }

    /// Leaves `solver` with the solution of the last quadratic model. Its gradients must be up to
    /// date.
    pub fn solve(
        &mut self,
        layout: &ProblemLayout,
        references: &References,
        solver: &mut Solver,
        (time, state, previous): (usize, &[f64], &[f64]),
        max_iterations: usize,
    ) -> Result<(), SolveError> {
        self.quadratic_gradients.copy_from(&solver.problem.gradients);
        self.initialize(&solver.problem, state, previous);
        let result = self.iterate(layout, references, solver, (time, state), max_iterations);
        // An interrupted solve continues from its iterate at the next step.
        if let Ok(()) | Err(SolveError::MaxIterations) = result {
            self.valid_stage_count = solver.problem.horizon;
        }
        result
    }

    fn iterate(
        &mut self,
        layout: &ProblemLayout,
        references: &References,
        solver: &mut Solver,
        (time, state): (usize, &[f64]),
        max_iterations: usize,
    ) -> Result<(), SolveError> {
        self.iterations = 0;
        for iteration in 0..MAX_ITERATIONS {
            self.write_quadratic_model(layout, &mut solver.problem, time);
            let result = solver.solve(
                state,
                usize::from(iteration == 0),
                max_iterations - self.iterations - 1,
            );
            self.iterations += solver.iterations() + 1;

            result?;
            solver.write_points(state, &mut self.trial);
            self.trial.rows.copy_from_slice(solver.rows());
            let problem = &solver.problem;
            // The initial point need not satisfy the model, so its cost is not comparable.
            if iteration == 0 || self.has_converged(problem) {
                std::mem::swap(&mut self.point, &mut self.trial);
                if iteration > 0 {
                    return Ok(());
                }
            } else {
                self.trial.add_scaled(problem, -1.0, &self.point);
                let length = self
                    .search_line(layout, references, solver, time)
                    .ok_or(SolveError::NoProgress)?;
                self.point.add_scaled(problem, length, &self.trial);
            }
            if self.iterations == max_iterations {
                return Err(SolveError::MaxIterations);
            }
        }
        Err(SolveError::NoProgress)
    }

    /// Initializes `point` with the last plan, shifted; or else with the current state and input.
    fn initialize(&mut self, problem: &Problem, state: &[f64], previous: &[f64]) {
        let (points, valid_stage_count) =
            (&mut self.point.points, std::mem::take(&mut self.valid_stage_count));
        if valid_stage_count == 0 {
            points.col_mut(0)[state.len()..][..previous.len()].copy_from_slice(previous);
        }
        points.col_mut(0)[..state.len()].copy_from_slice(state);
        for stage in 0..problem.horizon {
            let from = (stage + 1).min(valid_stage_count.max(1) - 1) * points.stride;
            points.values.copy_within(from..from + points.stride, stage * points.stride);
        }
    }

    /// Makes the problem's cost the second-order model at `point`.
    fn write_quadratic_model(
        &mut self,
        layout: &ProblemLayout,
        problem: &mut Problem,
        time: usize,
    ) {
        for stage in 0..problem.horizon {
            let (point, gradient) = (self.point.points.col(stage), self.gradients.col_mut(stage));
            gradient.fill(0.0);
            self.hessian.set_zero();
            let (state, input) = split(layout, point);
            self.cost.derivatives(time + stage, state, input, gradient, &mut self.hessian);
            let weight = problem.weights.stage_mut(stage, problem.max_horizon);
            let stage_gradient = problem.gradients.col_mut(stage);
            weight.copy_from(self.weights.at(stage));
            stage_gradient.copy_from_slice(self.quadratic_gradients.col(stage));
            for (j, &column) in self.entries.iter().enumerate() {
                stage_gradient[column] += gradient[j] / 2.0;
                for (&row, curvature) in self.entries.iter().zip(self.hessian.col(j)) {
                    weight[(row, column)] += curvature / 2.0;
                    stage_gradient[row] -= curvature / 2.0 * point[column];
                }
            }
        }
        problem.mark_changed(Change::Matrices);
    }

    fn has_converged(&self, problem: &Problem) -> bool {
        (problem.dims.states..problem.dims.variable_count()).all(|entry| {
            let (mut size, mut step) = (0.0_f64, 0.0_f64);
            for stage in 0..problem.horizon {
                let (old, new) =
                    (self.point.points[(entry, stage)], self.trial.points[(entry, stage)]);
                (size, step) = (size.max(new.abs()), step.max((new - old).abs()));
            }
            step <= STEP_TOLERANCE * size + 1e-13
        })
    }

    /// Backtracks along `trial`, which holds the step.
    fn search_line(
        &mut self,
        layout: &ProblemLayout,
        references: &References,
        solver: &Solver,
        time: usize,
    ) -> Option<f64> {
        let problem = &solver.problem;
        let mut evaluate_cost =
            |length| self.evaluate_cost(layout, references, solver, time, length);
        let ((qp_cost, smooth), (qp_cost_after, _)) = (evaluate_cost(0.0), evaluate_cost(1.0));
        let directional_derivative = |stage: usize| {
            let terms = self.entries.iter().zip(self.gradients.col(stage));
            terms
                .map(|(&entry, gradient)| gradient * self.trial.points[(entry, stage)])
                .sum::<f64>()
        };
        let predicted =
            qp_cost_after - qp_cost + (0..problem.horizon).map(directional_derivative).sum::<f64>();
        let threshold = qp_cost + smooth + 1e-13 * (qp_cost.abs() + smooth.abs());
        std::iter::successors(Some(1.0), |length| Some(length / 2.0)).take(60).find(|&length| {
            let (qp_cost, smooth) = self.evaluate_cost(layout, references, solver, time, length);
            qp_cost + smooth <= threshold + SUFFICIENT_DECREASE * length * predicted.min(0.0)
        })
    }

    /// The solver's part of the cost and the smooth part, at `point + length · trial`.
    fn evaluate_cost(
        &mut self,
        layout: &ProblemLayout,
        references: &References,
        solver: &Solver,
        time: usize,
        length: f64,
    ) -> (f64, f64) {
        let (problem, penalties) = (&solver.problem, solver.penalties());
        let (mut qp_cost, mut smooth, z) = (0.0, 0.0, &mut self.scratch);
        for stage in 0..=problem.horizon {
            z.copy_from_slice(&self.point.points.col(stage)[..problem.dims.variable_count()]);
            add_scaled(z, length, self.trial.points.col(stage));
            let (weight, size) = if stage < problem.horizon {
                let (state, input) = split(layout, z);
                smooth += self.cost.value(time + stage, state, input);
                (self.weights.at(stage), problem.dims.variable_count())
            } else {
                (&problem.terminal_weight, problem.dims.states)
            };
            add_scaled(z, -1.0, references.targets.at(stage));
            qp_cost += (0..size).map(|j| z[j] * dot(weight.col(j), &z[..size])).sum::<f64>();
        }
        for row in (0..problem.row_count()).filter(|&row| penalties[row].is_finite()) {
            let (value, penalty) =
                (self.point.rows[row] + length * self.trial.rows[row], penalties[row]);
            let excess = (value - problem.upper[row]).max(problem.lower[row] - value).max(0.0);
            qp_cost += 2.0 * penalty * huber(excess, problem.inverse_curvature[row] * penalty);
        }
        (qp_cost, smooth)
    }
}

/// The plant's state and the input in a `z`.
fn split<'a>(layout: &ProblemLayout, point: &'a [f64]) -> (&'a [f64], &'a [f64]) {
    (&point[..layout.states], &point[layout.dims.states..layout.dims.variable_count()])
}
