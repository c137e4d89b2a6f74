//! Changes to the whole horizon between steps. Each setter validates its arguments first, and changes
//! nothing if it fails.

use std::ops::RangeInclusive;

use lqr_core::check;
use lqr_core::{Cost, Limits, Matrix, Plant, ProblemError};

use crate::error::check_configured;
use crate::qp::{Change, Panel, PerStage};
use crate::{Mpc, MpcError, terminal_cost};

pub(crate) type UpdateResult = Result<(), MpcError>;

/// Changes to every stage. Each fails if its argument has the wrong shape or is not finite.
impl Mpc {
    /// Plans with `plant`.
    ///
    /// # Errors
    /// Also if the terminal weight is the Riccati solution, and there is none.
    pub fn set_model(&mut self, plant: &Plant) -> UpdateResult {
        self.solve_terminal(plant)?;
        self.plant.copy_from(plant);
        let problem = &mut self.solver.problem;
        self.layout.write_model(plant, problem.models.shared_mut());
        self.terminal_dare.iter().for_each(|terminal_dare| terminal_dare.write(problem));
        problem.mark_changed(Change::Matrices);
        Ok(())
    }

    /// Solves ahead of time the Riccati equation that [`set_model`](Self::set_model) would solve for
    /// `plant`, if any. It changes no plan.
    ///
    /// # Errors
    /// As `set_model`.
    pub fn solve_terminal(&mut self, plant: &Plant) -> UpdateResult {
        plant.check_size(self.layout.states, self.layout.inputs)?;
        match &mut self.terminal_dare {
            Some(terminal_dare) if !terminal_dare.is_solved_for(plant) => {
                terminal_dare.solve(&self.layout, plant)
            }
            _ => Ok(()),
        }
    }

    /// Sets the stage cost.
    ///
    /// # Errors
    /// Also if the terminal weight is the Riccati solution, and there is none.
    pub fn set_cost(&mut self, cost: &Cost) -> UpdateResult {
        cost.check_plant_size(&self.plant)?;
        self.set_weights(Some(cost), None)
    }

    /// Sets the weight on moves.
    ///
    /// # Errors
    /// As [`set_cost`](Self::set_cost), or if the controller was built without a weight on moves.
    pub fn set_move_weight(&mut self, weight: &Matrix) -> UpdateResult {
        check_configured("move_weight", self.move_weight.is_some())?;
        self.weight_checks[1].check("move_weight", weight)?;
        self.set_weights(None, Some(weight))
    }

    fn set_weights(&mut self, cost: Option<&Cost>, moves: Option<&Matrix>) -> UpdateResult {
        if let Some(terminal_dare) = &mut self.terminal_dare {
            let old_moves = self.move_weight.as_ref();
            terminal_dare.load_cost(&self.layout, cost.unwrap_or(&self.cost), moves.or(old_moves));
            if let Err(error) = terminal_dare.solve(&self.layout, &self.plant) {
                terminal_dare.load_cost(&self.layout, &self.cost, old_moves);
                return Err(error);
            }
            terminal_dare.write(&mut self.solver.problem);
        }
        cost.inspect(|cost| self.cost.copy_from(cost));
        self.move_weight.iter_mut().zip(moves).for_each(|(old, new)| old.copy_from(new));
        if self.is_terminal_stage_weight {
            terminal_cost::write_weight(self.cost.q(), &mut self.solver.problem);
        }
        let weights = get_stage_weights(&mut self.newton, &mut self.solver.problem);
        self.layout.write_weight_to(&self.cost, self.move_weight.as_ref(), weights.shared_mut());
        Ok(())
    }

    /// Replaces the terminal weight, of any kind, by `weight`.
    ///
    /// # Errors
    /// Unless it is symmetric and positive semidefinite, and the horizon is above the longest dead time.
    pub fn set_terminal_weight(&mut self, weight: &Matrix) -> UpdateResult {
        self.layout.check_horizon(self.horizon, false)?;
        self.weight_checks[0].check("terminal", weight)?;
        (self.terminal_dare, self.is_terminal_stage_weight) = (None, false);
        terminal_cost::write_weight(weight, &mut self.solver.problem);
        Ok(())
    }

    /// Measures the cost from `x_ref` and `u_ref`.
    pub fn set_targets(&mut self, x_ref: &[f64], u_ref: &[f64]) -> UpdateResult {
        self.write_targets(None, x_ref, u_ref)
    }

    /// Makes the model `x' = Ax + Bu + affine`.
    pub fn set_affine(&mut self, affine: &[f64]) -> UpdateResult {
        check::vector("affine", affine, self.layout.states)?;
        self.references.set_affine(None, affine);
        Ok(())
    }

    /// Sets the input and state constraints.
    ///
    /// # Errors
    /// Also unless the polytope has as many faces as at the start, and only states that had a limit
    /// then have one.
    pub fn set_limits(&mut self, limits: &Limits) -> UpdateResult {
        self.layout.check_inputs("limits", limits.inputs())?;
        self.layout.check_states("limits", limits.states())?;
        let problem = &mut self.solver.problem;
        if !self.layout.has_faces(limits.inputs(), problem.models.at(0)) {
            problem
                .models
                .iter_mut()
                .for_each(|model| self.layout.write_faces(limits.inputs(), model));
            problem.mark_changed(Change::Matrices);
        }
        for stage in 0..problem.max_horizon {
            self.layout.write_input_limits(limits.inputs(), stage, problem);
            self.layout.write_state_limits(limits.states(), stage, problem);
        }
        self.fallback.set_input_set(limits.inputs());
        Ok(())
    }

    /// Sets the bounds of each input's move.
    ///
    /// # Errors
    /// Also unless each holds zero, and the controller was built with limits on moves.
    pub fn set_move_limits(&mut self, ranges: &[RangeInclusive<f64>]) -> UpdateResult {
        check::length("move_limits", ranges.len(), self.layout.inputs)?;
        check_configured("move_limits", !self.layout.moves.is_empty())?;
        if !ranges.iter().all(|range| range.contains(&0.0)) {
            let cause = "must contain 0 for every input";
            return Err(ProblemError::Invalid { name: "move_limits", cause }.into());
        }
        let problem = &mut self.solver.problem;
        for stage in 0..problem.max_horizon {
            for (index, range) in self.layout.moves.clone().zip(ranges) {
                problem.set_bounds(problem.first_row(stage) + index, range);
            }
        }
        self.fallback.moves.clone_from_slice(ranges);
        Ok(())
    }

    /// Gives constraint number `index` a new range.
    pub fn set_constraint(&mut self, index: usize, range: RangeInclusive<f64>) -> UpdateResult {
        let mut stages = 0..self.solver.problem.max_horizon;
        stages.try_for_each(|stage| self.set_stage_constraint(stage, index, range.clone()))
    }

    /// Sets the horizon.
    ///
    /// # Errors
    /// Unless that is from 1 to the horizon that the controller was built with, and with dead times as
    /// long as [`build`](crate::MpcBuilder::build) requires.
    pub fn set_horizon(&mut self, horizon: usize) -> UpdateResult {
        check::count("horizon", horizon as u64, self.solver.problem.max_horizon as u64)?;
        self.layout.check_horizon(horizon, self.terminal_dare.is_some())?;
        self.horizon = horizon;
        Ok(())
    }

    /// Sets the input that was applied after the last step, if it differs from the planned one.
    /// Moves are measured from it. Before the first step it is also the input during the dead
    /// times.
    pub fn set_previous_input(&mut self, input: &[f64]) -> UpdateResult {
        check::vector("input", input, self.layout.inputs)?;
        self.previous_input.copy_from_slice(input);
        Ok(())
    }

    pub(crate) fn write_targets(
        &mut self,
        stage: Option<usize>,
        x_ref: &[f64],
        u_ref: &[f64],
    ) -> UpdateResult {
        check::vector("x_ref", x_ref, self.layout.states)?;
        check::vector("u_ref", u_ref, self.layout.inputs)?;
        self.references.set_targets(&self.layout, stage, x_ref, u_ref);
        Ok(())
    }
}

/// The quadratic weights, marked as changed. With a smooth cost they are stored apart from its
/// Hessian.
pub(crate) fn get_stage_weights<'a>(
    newton: &'a mut Option<crate::smooth_cost::NewtonSolver>,
    problem: &'a mut crate::qp::Problem,
) -> &'a mut PerStage<Panel> {
    problem.mark_changed(Change::Matrices);
    newton.as_mut().map_or(&mut problem.weights, |newton| &mut newton.weights)
}
