//! Changes to single stages of the horizon, such as previews. Each changes nothing if it fails.

use std::ops::RangeInclusive;

use lqr_core::{Cost, Plant, Polytope, ProblemError, check};

use crate::Mpc;
use crate::constraint::check_range;
use crate::error::check_index;
use crate::problem_layout::get_row;
use crate::qp::Change;
use crate::setters::{UpdateResult, get_stage_weights};

/// Changes to one stage, which leads from state `stage` to state `stage + 1`. Each also fails if
/// the stage is past the horizon that the controller was built with.
impl Mpc {
    /// The model of a stage. A Riccati terminal weight stays that of the last
    /// [`set_model`](Self::set_model).
    pub fn set_stage_model(&mut self, stage: usize, plant: &Plant) -> UpdateResult {
        self.check_stage(stage)?;
        plant.check_size(self.layout.states, self.layout.inputs)?;
        let problem = &mut self.solver.problem;
        self.layout.write_model(plant, problem.models.stage_mut(stage, problem.max_horizon));
        problem.mark_changed(Change::Matrices);
        Ok(())
    }

    /// The cost of a stage. The terminal weight stays.
    pub fn set_stage_cost(&mut self, stage: usize, cost: &Cost) -> UpdateResult {
        self.check_stage(stage)?;
        cost.check_plant_size(&self.plant)?;
        let stages = self.solver.problem.max_horizon;
        let weight =
            get_stage_weights(&mut self.newton, &mut self.solver.problem).stage_mut(stage, stages);
        self.layout.write_weight_to(cost, self.move_weight.as_ref(), weight);
        Ok(())
    }

    /// The targets of state and input `stage`. The stage may be the [`horizon`](Self::horizon), for
    /// the terminal cost.
    pub fn set_stage_targets(
        &mut self,
        stage: usize,
        x_ref: &[f64],
        u_ref: &[f64],
    ) -> UpdateResult {
        self.check_stage(stage.saturating_sub(1))?;
        self.write_targets(Some(stage), x_ref, u_ref)
    }

    /// The affine term of a stage: a previewed disturbance.
    pub fn set_stage_affine(&mut self, stage: usize, affine: &[f64]) -> UpdateResult {
        self.check_stage(stage)?;
        check::vector("affine", affine, self.layout.states)?;
        self.references.set_affine(Some(stage), affine);
        Ok(())
    }

    /// The limits on the input of a stage.
    ///
    /// # Errors
    /// Unless the set's faces have the normals that those of the other stages have.
    pub fn set_stage_input_limits(&mut self, stage: usize, set: &Polytope) -> UpdateResult {
        self.check_stage(stage)?;
        self.layout.check_inputs("set", set)?;
        if !self.layout.has_faces(set, self.solver.problem.models.at(0)) {
            let cause = "must be the same at every stage; only `b_u` may vary";
            return Err(ProblemError::Invalid { name: "f_u", cause }.into());
        }
        self.layout.write_input_limits(set, stage, &mut self.solver.problem);
        if stage == 0 {
            self.fallback.set_input_set(set);
        }
        Ok(())
    }

    /// The limits on the state that a stage leads to.
    ///
    /// # Errors
    /// Unless the set is a box, and bounds only states that had a limit at the start.
    pub fn set_stage_state_limits(&mut self, stage: usize, set: &Polytope) -> UpdateResult {
        self.check_stage(stage)?;
        self.layout.check_states("set", set)?;
        self.layout.write_state_limits(set, stage, &mut self.solver.problem);
        Ok(())
    }

    /// The range of constraint number `index` at a stage. A terminal constraint has only one.
    pub fn set_stage_constraint(
        &mut self,
        stage: usize,
        index: usize,
        range: RangeInclusive<f64>,
    ) -> UpdateResult {
        self.check_stage(stage)?;
        check_index("index", index, self.layout.constraint_rows.len())?;
        check_range("range", &range)?;
        let problem = &mut self.solver.problem;
        let row = get_row(problem, stage, self.layout.constraint_rows[index]);
        problem.set_bounds(row, &range);
        Ok(())
    }

    fn check_stage(&self, stage: usize) -> UpdateResult {
        check_index("stage", stage, self.solver.problem.max_horizon)
    }
}
