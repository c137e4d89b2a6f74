//! Targets, affine terms and the operating point, from which the problem's vectors are computed.

use lqr_core::Plant;
use lqr_core::vector::{add_scaled, dot};

use crate::problem_layout::ProblemLayout;
use crate::qp::{Change, Panel, PerStage, Problem};

/// The residual of an equilibrium, relative to its terms, that counts as rounding error.
const EQUILIBRIUM_TOLERANCE: f64 = 1e-12;

/// A vector for each stage, which is stored once while they are all the same.
#[derive(Debug, Clone)]
pub(crate) struct StageVectors {
    columns: Panel,
    is_time_varying: bool,
}

impl StageVectors {
    fn zeros(len: usize, stages: usize) -> Self {
        Self { columns: Panel::zeros(len, stages), is_time_varying: false }
    }

    pub fn at(&self, stage: usize) -> &[f64] {
        self.columns.col(if self.is_time_varying { stage } else { 0 })
    }

    /// The vector of a stage, or of all.
    fn at_mut(&mut self, stage: Option<usize>) -> &mut [f64] {
        if stage.is_some() && !self.is_time_varying {
            repeat_first(&mut self.columns);
        }
        self.is_time_varying = stage.is_some();
        self.columns.col_mut(stage.unwrap_or(0))
    }
}

fn repeat_first(panel: &mut Panel) {
    crate::qp::repeat_prefix(&mut panel.values, panel.stride);
}

#[derive(Debug, Clone)]
pub(crate) struct References {
    /// The target of `z` at each stage, and after the last.
    pub targets: StageVectors,
    affine: StageVectors,
    /// The `z` of the operating point.
    operating_point: Option<Vec<f64>>,
    /// The estimated disturbance on the next state, and on each row of a time step.
    state_disturbance: Vec<f64>,
    row_disturbance: Vec<f64>,
    pub is_stale: bool,
}

impl References {
    pub fn new(
        layout: &ProblemLayout,
        horizon: usize,
        operating_point: Option<&(Vec<f64>, Vec<f64>)>,
    ) -> Self {
        let operating_point = operating_point.map(|(state, input)| {
            let mut point = vec![0.0; layout.dims.variable_count()];
            write_point(layout, state, input, &mut point);
            point
        });
        let targets = StageVectors::zeros(layout.dims.variable_count(), horizon + 1);
        Self {
            targets,
            affine: StageVectors::zeros(layout.dims.states, horizon),
            operating_point,
            state_disturbance: vec![0.0; layout.states],
            row_disturbance: vec![0.0; layout.rows_per_step()],
            is_stale: true,
        }
    }

    pub fn set_targets(
        &mut self,
        layout: &ProblemLayout,
        stage: Option<usize>,
        state: &[f64],
        input: &[f64],
    ) {
        write_point(layout, state, input, self.targets.at_mut(stage));
        self.is_stale = true;
    }

    pub fn affine(&self) -> &[f64] {
        self.affine.at(0)
    }

    pub fn set_affine(&mut self, stage: Option<usize>, affine: &[f64]) {
        self.affine.at_mut(stage)[..affine.len()].copy_from_slice(affine);
        self.is_stale = true;
    }

    pub fn set_disturbances(
        &mut self,
        on_state: &[f64],
        on_rows: impl Iterator<Item = (usize, f64)>,
    ) {
        self.state_disturbance.copy_from_slice(on_state);
        on_rows.for_each(|(row, value)| self.row_disturbance[row] = value);
        self.is_stale = true;
    }

    /// Writes the affine term of `plant` at stage 0, without the estimated disturbance.
    pub fn write_known_affine(&self, layout: &ProblemLayout, plant: &Plant, affine: &mut [f64]) {
        affine.copy_from_slice(&self.affine.at(0)[..layout.states]);
        if let Some(point) = &self.operating_point {
            let (state, input) = (&point[..layout.states], &point[layout.dims.states..]);
            add_scaled(affine, 1.0, state);
            plant.a().add_mul_vec(-1.0, state, affine);
            plant.b().add_mul_vec(-1.0, input, affine);
        }
    }

    /// Brings the vectors up to date with the references and the problem's matrices. The weights are
    /// the problem's unless given.
    #[inline]
    pub fn refresh(
        &mut self,
        layout: &ProblemLayout,
        weights: Option<&PerStage<Panel>>,
        problem: &mut Problem,
    ) {
        if self.is_stale || problem.change > Change::Vectors {
            self.write_gradients(weights, problem);
            self.write_affine(layout, problem);
            self.center_terms(layout, problem);
            self.write_equilibrium(weights.is_some(), problem);
            problem.mark_changed(Change::Vectors);
            self.is_stale = false;
        }
    }

    /// `h = −Hz_ref`.
    fn write_gradients(&self, weights: Option<&PerStage<Panel>>, problem: &mut Problem) {
        let set = |gradient: &mut [f64], weight: &Panel, target: &[f64]| {
            gradient.fill(0.0);
            for (j, &entry) in target.iter().enumerate().filter(|(_, entry)| **entry != 0.0) {
                add_scaled(gradient, -entry, weight.col(j));
            }
        };
        let (weights, dims) = (weights.unwrap_or(&problem.weights), problem.dims);
        let is_time_varying = self.targets.is_time_varying || weights.is_time_varying();
        for stage in 0..if is_time_varying { problem.horizon } else { 1 } {
            set(
                problem.gradients.col_mut(stage),
                weights.at(stage),
                &self.targets.at(stage)[..dims.variable_count()],
            );
        }
        if !is_time_varying {
            repeat_first(&mut problem.gradients);
        }
        let target = &self.targets.at(problem.horizon)[..dims.states];
        set(&mut problem.terminal_gradient, &problem.terminal_weight, target);
    }

    /// `c = affine + disturbance + x̄ − Fz̄` for the operating point `z̄`, and its effect `d` on
    /// the rows.
    fn write_affine(&self, layout: &ProblemLayout, problem: &mut Problem) {
        let n = problem.dims.states;
        let is_time_varying = self.affine.is_time_varying
            || (self.operating_point.is_some() && problem.models.is_time_varying());
        problem.has_affine = self.row_disturbance.iter().any(|&entry| entry != 0.0);
        for stage in 0..if is_time_varying { problem.horizon } else { 1 } {
            let rows = problem.stage_rows(stage);
            let affine = problem.affine.col_mut(stage);
            affine.copy_from_slice(self.affine.at(stage));
            add_scaled(affine, 1.0, &self.state_disturbance);
            if let Some(operating_point) = &self.operating_point {
                let next = &problem.models.at(stage).next;
                (0..n).for_each(|i| {
                    affine[i] += operating_point[i] - dot(next.row(i), operating_point)
                });
            }
            problem.has_affine |= affine.iter().any(|&entry| entry != 0.0);
            problem.row_affine[rows.clone()].copy_from_slice(&self.row_disturbance);
            layout.add_row_affine(affine, &mut problem.row_affine[rows]);
        }
        if !is_time_varying && problem.has_affine {
            repeat_first(&mut problem.affine);
            let rows = problem.first_row(0)..problem.row_count();
            crate::qp::repeat_prefix(&mut problem.row_affine[rows], problem.rows_per_step);
        }
    }

    /// Records whether the target is an equilibrium of the model, to rounding.
    fn write_equilibrium(&self, has_smooth_cost: bool, problem: &mut Problem) {
        let is_varying = self.targets.is_time_varying
            || self.affine.is_time_varying
            || problem.is_time_varying();
        let (next, target) =
            (&problem.models.at(0).next, &self.targets.at(0)[..problem.equilibrium.len()]);
        let is_constant = |i: usize| {
            let terms = next.row(i).iter().zip(target).map(|(coefficient, z)| coefficient * z);
            let terms = terms.chain([problem.affine[(i, 0)], -target[i]]);
            let (sum, size) =
                terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            sum.abs() <= EQUILIBRIUM_TOLERANCE * size
        };
        // The shortcut needs the map of the unconstrained solution, which new matrices invalidate.
        problem.has_equilibrium = problem.change <= Change::Vectors
            && !is_varying
            && !has_smooth_cost
            && (0..problem.dims.states).all(is_constant);
        problem.equilibrium.copy_from_slice(target);
    }

    /// Centers each cost term at the target.
    fn center_terms(&self, layout: &ProblemLayout, problem: &mut Problem) {
        for index in layout.terms.clone() {
            for stage in 0..problem.horizon {
                let center = dot(problem.models.at(stage).rows.row(index), self.targets.at(stage));
                problem.set_bounds(problem.first_row(stage) + index, &(center..=center));
            }
        }
    }
}

/// The `z` of a state and a constant input.
fn write_point(layout: &ProblemLayout, state: &[f64], input: &[f64], point: &mut [f64]) {
    point[..state.len()].copy_from_slice(state);
    point[layout.dims.states..][..input.len()].copy_from_slice(input);
    for (history, &value) in layout.input_histories.iter().zip(input) {
        point[history.clone()].fill(value);
    }
}
