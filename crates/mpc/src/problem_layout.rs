//! The mapping from a controller's configuration to the states and rows of the solver's problem.
//!
//! Dead times and moves need earlier inputs, which are appended to the plant's state. The rows of a
//! time step are its inputs, the polytope's faces, the moves, the bounded states, the constraints
//! and the terms. The solver's cost is half the user's.

use std::ops::Range;

use lqr_core::check::ValidationResult;
use lqr_core::vector::{add_scaled, dot};
use lqr_core::{Cost, Matrix, Plant, Polytope, ProblemError, check};

use crate::constraint::{ConstraintKind, StageRange};
use crate::qp::{Dimensions, Panel, Problem, StageModel};
use crate::{Constraint, MpcBuilder};

#[derive(Debug, Clone)]
pub(crate) struct ProblemLayout {
    pub states: usize,
    pub inputs: usize,
    pub dims: Dimensions,
    /// The entries of the solver's state that hold each input's history, newest first.
    pub input_histories: Vec<Range<usize>>,
    /// The entry of `z` by which each input acts on the plant.
    pub applied_inputs: Vec<usize>,
    pub faces: Range<usize>,
    pub moves: Range<usize>,
    /// The row of each bounded state.
    pub state_rows: Vec<Option<usize>>,
    /// The row of each constraint, within a time step or among the terminal rows.
    pub constraint_rows: Vec<(StageRange, usize)>,
    /// The rows of the output constraints, with their coefficients.
    outputs: Vec<(usize, Vec<f64>)>,
    pub terms: Range<usize>,
    pub terminal_row_count: usize,
    max_dead_time: usize,
}

impl ProblemLayout {
    pub fn new(builder: &MpcBuilder) -> Self {
        let (n, m) = (builder.plant.states(), builder.plant.inputs());
        let has_moves = builder.move_weight.is_some() || builder.move_limits.is_some();
        let mut entries = IndexAllocator(n);
        let input_histories: Vec<_> = builder
            .dead_times
            .iter()
            .map(|&delay| entries.take(delay.max(has_moves.into())))
            .collect();
        let applied_inputs = (0..m).map(|i| match builder.dead_times[i] {
            0 => entries.0 + i,
            delay => input_histories[i].start + delay - 1,
        });
        let (mut rows, mut terminal_rows) = (IndexAllocator(m), IndexAllocator(0));
        let faces = rows.take(builder.limits.inputs().rows().len());
        let moves = rows.take(builder.move_limits.as_ref().map_or(0, Vec::len));
        let state_rows = (0..n)
            .map(|i| is_bounded(builder.limits.states(), i).then(|| rows.take(1).start))
            .collect();
        let allocate_row = |&Constraint { stage_range, .. }: &Constraint| match stage_range {
            StageRange::Terminal => (stage_range, terminal_rows.take(1).start),
            _ => (stage_range, rows.take(1).start),
        };
        let constraint_rows: Vec<_> = builder.constraints.iter().map(allocate_row).collect();
        let outputs = builder.constraints.iter().zip(&constraint_rows);
        let outputs =
            outputs.filter(|(constraint, _)| constraint.stage_range == StageRange::Output);
        let outputs = outputs.map(|(constraint, &(_, row))| (row, constraint.on_state.clone()));
        Self {
            states: n,
            inputs: m,
            dims: Dimensions { states: entries.0, inputs: m },
            applied_inputs: applied_inputs.collect(),
            outputs: outputs.collect(),
            terms: rows.take(builder.terms.len()),
            terminal_row_count: terminal_rows.0,
            max_dead_time: builder.dead_times.iter().copied().max().unwrap_or(0),
            input_histories,
            faces,
            moves,
            state_rows,
            constraint_rows,
        }
    }

    pub fn rows_per_step(&self) -> usize {
        self.terms.end
    }

    /// Creates the problem, with the parts that no setter changes.
    pub fn create_problem(&self, builder: &MpcBuilder) -> Problem {
        let mut problem =
            Problem::new(self.dims, self.rows_per_step(), self.terminal_row_count, builder.horizon);
        let (model, input) = (problem.models.shared_mut(), |i: usize| self.dims.states + i);
        for (i, history) in self.input_histories.iter().enumerate() {
            model.rows.set(i, input(i), 1.0);
            for entry in history.clone() {
                model.next.set(
                    entry,
                    if entry == history.start { input(i) } else { entry - 1 },
                    1.0,
                );
            }
        }
        for (i, index) in self.moves.clone().enumerate() {
            model.rows.set(index, input(i), 1.0);
            model.rows.set(index, self.input_histories[i].start, -1.0);
        }
        let mut set_row = |index: usize, on_state: &[f64], on_input: &[f64]| {
            on_state.iter().enumerate().for_each(|(j, &entry)| model.rows.set(index, j, entry));
            on_input
                .iter()
                .enumerate()
                .for_each(|(j, &entry)| model.rows.set(index, input(j), entry));
        };
        for (index, term) in self.terms.clone().zip(&builder.terms) {
            set_row(index, &term.on_state, &term.on_input);
        }
        for (&(stage_range, row), constraint) in
            self.constraint_rows.iter().zip(&builder.constraints)
        {
            match stage_range {
                StageRange::Terminal => problem.terminal_map.set_row(row, &constraint.on_state),
                StageRange::Mixed => set_row(row, &constraint.on_state, &constraint.on_input),
                StageRange::Output => {}
            }
        }
        self.write_faces(builder.limits.inputs(), problem.models.shared_mut());
        self.write_penalties(builder, &mut problem);
        problem.next_state_rows = vec![None; self.rows_per_step()];
        self.bounded_states().for_each(|(i, index)| problem.next_state_rows[index] = Some(i));
        problem.has_only_bounds =
            problem.next_state_rows[self.inputs..].iter().all(Option::is_some);
        problem
    }

    fn write_penalties(&self, builder: &MpcBuilder, problem: &mut Problem) {
        let states = self
            .bounded_states()
            .map(|(_, row)| ((StageRange::Output, row), builder.state_constraint_kind));
        let kinds = builder.constraints.iter().map(|constraint| constraint.kind);
        for ((stage_range, index), kind) in
            states.chain(self.constraint_rows.iter().copied().zip(kinds))
        {
            problem.has_soft_rows |= kind.is_soft();
            for stage in 0..if stage_range == StageRange::Terminal { 1 } else { builder.horizon } {
                let row = get_row(problem, stage, (stage_range, index));
                match kind {
                    ConstraintKind::Hard => {}
                    ConstraintKind::Soft(None) => problem.relaxable_rows.push(row),
                    ConstraintKind::Soft(Some(penalty)) => problem.penalty[row] = penalty / 2.0,
                }
            }
        }
        problem.relaxable_rows.sort_unstable();
        problem.cost_term_rows = self.terms.clone();
        for (index, term) in self.terms.clone().zip(&builder.terms) {
            for stage in 0..builder.horizon {
                let row = problem.first_row(stage) + index;
                problem.penalty[row] = term.weight / 2.0;
                problem.inverse_curvature[row] = 2.0 * term.width / term.weight;
            }
        }
    }

    /// Each bounded state, with its row.
    pub fn bounded_states(&self) -> impl Iterator<Item = (usize, usize)> {
        self.state_rows.iter().enumerate().filter_map(|(i, &index)| Some((i, index?)))
    }

    pub fn write_model(&self, plant: &Plant, model: &mut StageModel) {
        let (a, b) = (plant.a(), plant.b());
        let states = (0..self.states).map(|j| (j, a.col(j)));
        for (j, column) in
            states.chain(self.applied_inputs.iter().enumerate().map(|(i, &j)| (j, b.col(i))))
        {
            model.next.plain.set_column(j, column);
        }
        let StageModel { next, rows } = model;
        next.update_transposed();
        for (i, index) in self.bounded_states() {
            rows.transposed.set_column(index, next.row(i));
        }
        for (index, on_state) in &self.outputs {
            let row = rows.transposed.col_mut(*index);
            row.fill(0.0);
            on_state.iter().enumerate().for_each(|(i, &entry)| add_scaled(row, entry, next.row(i)));
        }
        rows.update_plain();
    }

    /// Adds to a time step's `rows` the effect of the model's `affine` term on the next state.
    pub fn add_row_affine(&self, affine: &[f64], rows: &mut [f64]) {
        self.bounded_states().for_each(|(i, index)| rows[index] += affine[i]);
        self.outputs.iter().for_each(|(index, on_state)| rows[*index] += dot(on_state, affine));
    }

    /// Writes `Θ = [A B]` of the plant augmented with the input histories.
    pub fn write_theta(&self, plant: &Plant, theta: &mut Matrix) {
        theta.set_block(0, 0, plant.a());
        for (i, &j) in self.applied_inputs.iter().enumerate() {
            theta.col_mut(j)[..self.states].copy_from_slice(plant.b().col(i));
        }
    }

    /// The weight on `z`, through `set(row, column, entry)`.
    pub fn write_weight(
        &self,
        cost: &Cost,
        moves: Option<&Matrix>,
        mut set: impl FnMut(usize, usize, f64),
    ) {
        let input = |i: usize| self.dims.states + i;
        for j in 0..self.states {
            cost.q().col(j).iter().enumerate().for_each(|(i, &entry)| set(i, j, entry));
        }
        for j in 0..self.inputs {
            for (i, &entry) in cost.s().col(j).iter().enumerate() {
                set(i, input(j), entry);
                set(input(j), i, entry);
            }
            for i in 0..self.inputs {
                let rate = moves.map_or(0.0, |moves| (moves[(i, j)] + moves[(j, i)]) / 2.0);
                set(input(i), input(j), cost.r()[(i, j)] + rate);
                if moves.is_some() {
                    let (last_i, last_j) =
                        (self.input_histories[i].start, self.input_histories[j].start);
                    set(last_i, last_j, rate);
                    set(last_i, input(j), -rate);
                    set(input(i), last_j, -rate);
                }
            }
        }
    }

    pub fn write_weight_to(&self, cost: &Cost, moves: Option<&Matrix>, weight: &mut Panel) {
        self.write_weight(cost, moves, |i, j, entry| weight[(i, j)] = entry);
    }

    /// Whether `model` has the normals of the set's faces.
    pub fn has_faces(&self, set: &Polytope, model: &StageModel) -> bool {
        let on_inputs =
            |index| &model.rows.row(index)[self.dims.states..self.dims.variable_count()];
        self.faces.clone().zip(set.rows()).all(|(index, (normal, _))| on_inputs(index) == normal)
    }

    pub fn write_faces(&self, set: &Polytope, model: &mut StageModel) {
        for (index, (normal, _)) in self.faces.clone().zip(set.rows()) {
            for (j, &entry) in normal.iter().enumerate() {
                model.rows.set(index, self.dims.states + j, entry);
            }
        }
    }

    /// Checks that `horizon` exceeds the dead times, unless only a Riccati terminal weight looks
    /// beyond it. That covers the later steps, but ignores their constraints.
    pub fn check_horizon(&self, horizon: usize, has_riccati_terminal: bool) -> ValidationResult {
        let is_valid = horizon > self.max_dead_time
            || has_riccati_terminal
                && self.constraint_rows.is_empty()
                && self.bounded_states().next().is_none();
        let expected =
            "above the longest dead time, so that the inputs affect the predicted states";
        check::range("horizon", horizon as f64, is_valid, expected)
    }

    /// Checks that `set` has as many faces as at construction.
    pub fn check_inputs(&self, name: &'static str, set: &Polytope) -> ValidationResult {
        check::length(name, set.dimension(), self.inputs)?;
        check::length("b_u", set.rows().len(), self.faces.len())
    }

    /// Checks that `set` is a box that bounds only states that were bounded at construction.
    pub fn check_states(&self, name: &'static str, set: &Polytope) -> ValidationResult {
        check::length(name, set.dimension(), self.states)?;
        let is_new = |i: usize| is_bounded(set, i) && self.state_rows[i].is_none();
        if set.rows().len() > 0 || (0..self.states).any(is_new) {
            let cause = "may only bound states that had a bound when the controller was built";
            return Err(ProblemError::Invalid { name, cause });
        }
        Ok(())
    }

    pub fn write_input_limits(&self, set: &Polytope, stage: usize, problem: &mut Problem) {
        let first = problem.first_row(stage);
        for i in 0..self.inputs {
            problem.set_bounds(first + i, &(set.lower()[i]..=set.upper()[i]));
        }
        for (index, (_, offset)) in self.faces.clone().zip(set.rows()) {
            problem.set_bounds(first + index, &(f64::NEG_INFINITY..=offset));
        }
    }

    pub fn write_state_limits(&self, set: &Polytope, stage: usize, problem: &mut Problem) {
        for (i, index) in self.bounded_states() {
            problem
                .set_bounds(problem.first_row(stage) + index, &(set.lower()[i]..=set.upper()[i]));
        }
    }
}

/// The row of an entry of [`ProblemLayout::constraint_rows`] at `stage`.
pub(crate) fn get_row(
    problem: &Problem,
    stage: usize,
    (stage_range, index): (StageRange, usize),
) -> usize {
    if stage_range == StageRange::Terminal { index } else { problem.first_row(stage) + index }
}

fn is_bounded(set: &Polytope, state: usize) -> bool {
    set.lower()[state].is_finite() || set.upper()[state].is_finite()
}

/// Allocates consecutive indices.
struct IndexAllocator(usize);

impl IndexAllocator {
    fn take(&mut self, count: usize) -> Range<usize> {
        self.0 += count;
        self.0 - count..self.0
    }
}
