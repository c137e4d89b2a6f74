//! Move blocking: the problem in which each stage is a block of time steps with one input.
//!
//! Within a block `zⱼ = Tⱼz + tⱼ`, where `z` holds the block's first state and its input. The block's
//! stage has the model of its last state, the weight `Σ TⱼᵀHⱼTⱼ`, and the rows of all its time steps
//! at their original indices. So sweeps are linear in the number of blocks, and an input bound
//! enters the active set once per block.

use std::ops::Range;

use lqr_core::Matrix;
use lqr_core::vector::{add_scaled, dot};

use super::panel_storage::{LinearMap, PerStage, StageModel};
use super::{Change, Panel, Problem};

/// Consecutive time steps under one input: the transposed map from the first `z` to the one after
/// the last, and the sum of their weights, on the first `z`.
#[derive(Debug, Clone)]
struct Segment {
    transition: Matrix,
    weight: Matrix,
}

impl Segment {
    fn copy_from(&mut self, other: &Self) {
        self.transition.copy_from(&other.transition);
        self.weight.copy_from(&other.weight);
    }

    /// Extends the segment by `next`.
    fn append(&mut self, next: &Self, product: &mut Matrix) {
        product.set_product(&next.weight, self.transition.t());
        self.weight.add_product(1.0, &self.transition, &*product);
        product.set_product(&self.transition, &next.transition);
        std::mem::swap(&mut self.transition, product);
    }
}

#[derive(Debug, Clone)]
pub(crate) struct MoveBlocking {
    pub problem: Problem,
    /// The first time step of each block, and then the maximum horizon.
    boundaries: Vec<usize>,
    /// The rows of a time step that bound moves. Those before them depend on the input alone.
    move_rows: Range<usize>,
    step: Segment,
    block: Segment,
    block_copy: Segment,
    product: Matrix,
    /// `Cᵀ` of a time step, on its own `z` and on the block's.
    step_rows: Matrix,
    block_rows: Matrix,
    /// `tⱼ` of each time step, and two vectors over `z`.
    offsets: Panel,
    gradients: [Vec<f64>; 2],
}

impl MoveBlocking {
    /// `lengths` must sum to the horizon of `source`, whose penalties must be final.
    pub fn new(source: &Problem, lengths: &[usize], move_rows: Range<usize>) -> Self {
        let (n, p, r) = (source.dims.states, source.dims.variable_count(), source.rows_per_step);
        let mut problem =
            Problem::with_stage_lengths(source.dims, r, source.terminal_row_count, lengths);
        let model = |length: &usize| StageModel {
            next: LinearMap::zeros(n, p),
            rows: LinearMap::zeros(length * r, p),
        };
        problem.models = PerStage::from_values(lengths.iter().map(model).collect());
        problem.weights = PerStage::from_values(vec![Panel::zeros(p, p); lengths.len()]);
        problem.terminal_map = source.terminal_map.clone();
        problem.penalty = source.penalty.clone();
        problem.inverse_curvature = source.inverse_curvature.clone();
        problem.relaxable_rows = source.relaxable_rows.clone();
        let ends = lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        let segment = Segment { transition: Matrix::identity(p), weight: Matrix::zeros(p, p) };
        Self {
            problem,
            boundaries: std::iter::once(0).chain(ends).collect(),
            move_rows,
            step: segment.clone(),
            block: segment.clone(),
            block_copy: segment,
            product: Matrix::zeros(p, p),
            step_rows: Matrix::zeros(p, r),
            block_rows: Matrix::zeros(p, r),
            offsets: Panel::zeros(n, source.max_horizon),
            gradients: [0; 2].map(|_| vec![0.0; p]),
        }
    }

    /// The time steps of `block`, which the horizon of `source` may cut short.
    fn get_steps(&self, source: &Problem, block: usize) -> Range<usize> {
        self.boundaries[block]..self.boundaries[block + 1].min(source.horizon)
    }

    /// Brings the blocked problem up to date with `source`, and clears its change marks.
    #[inline]
    pub fn apply_changes(&mut self, source: &mut Problem) {
        let change = std::mem::replace(&mut source.change, Change::Nothing);
        if change > Change::Vectors {
            self.write_matrices(source);
        }
        if change > Change::Nothing {
            self.write_vectors(source);
        }
        if std::mem::take(&mut source.has_new_bounds) {
            self.write_bounds(source);
        }
    }

    fn write_matrices(&mut self, source: &Problem) {
        let block_count = self.boundaries.partition_point(|&start| start < source.horizon);
        self.problem.truncate(block_count, source.row_count());
        self.problem.terminal_weight.copy_from(&source.terminal_weight);
        self.problem.mark_changed(Change::Matrices);
        for block in 0..block_count {
            let steps = self.get_steps(source, block);
            if steps.len() == 1 && self.boundaries[block + 1] == steps.end {
                self.copy_step(source, block, steps.start);
                continue;
            } else if source.is_time_varying() {
                self.compose_varying(source, block, steps);
            } else {
                self.compose_invariant(source, block, steps.len());
            }
            self.block.weight.symmetrize();
            let (model, weight) = (
                self.problem.models.stage_mut(block, block_count),
                self.problem.weights.stage_mut(block, block_count),
            );
            (0..source.dims.states)
                .for_each(|i| model.next.transposed.set_column(i, self.block.transition.col(i)));
            model.next.update_plain();
            model.rows.update_plain();
            (0..source.dims.variable_count())
                .for_each(|j| weight.set_column(j, self.block.weight.col(j)));
        }
    }

    /// A block of one time step is that step.
    fn copy_step(&mut self, source: &Problem, block: usize, time: usize) {
        let (step, block_count) = (source.models.at(time), self.problem.max_horizon);
        let model = self.problem.models.stage_mut(block, block_count);
        for (target, source) in [(&mut model.next, &step.next), (&mut model.rows, &step.rows)] {
            target.plain.copy_from(&source.plain);
            target.transposed.copy_from(&source.transposed);
        }
        self.problem.weights.stage_mut(block, block_count).copy_from(source.weights.at(time));
    }

    fn load_step(&mut self, source: &Problem, time: usize) {
        let (model, n, p) =
            (source.models.at(time), source.dims.states, source.dims.variable_count());
        (0..n)
            .for_each(|i| self.step.transition.col_mut(i).copy_from_slice(&model.next.row(i)[..p]));
        for j in 0..p {
            self.step.weight.col_mut(j).copy_from_slice(&source.weights.at(time).col(j)[..p]);
        }
        for index in 0..source.rows_per_step {
            self.step_rows.col_mut(index).copy_from_slice(&model.rows.row(index)[..p]);
        }
    }

    /// Writes `block_rows` as the rows of time step `offset` within `block`.
    fn write_rows(&mut self, block: usize, offset: usize) {
        let (r, block_count) = (self.block_rows.cols(), self.problem.max_horizon);
        let rows = &mut self.problem.models.stage_mut(block, block_count).rows.transposed;
        (0..r).for_each(|index| rows.set_column(offset * r + index, self.block_rows.col(index)));
    }

    fn compose_varying(&mut self, source: &Problem, block: usize, steps: Range<usize>) {
        self.block.weight.set_zero();
        self.block.transition.set_zero();
        self.block.transition.add_diagonal(1.0);
        for (offset, time) in steps.enumerate() {
            self.load_step(source, time);
            self.block_rows.set_product(&self.block.transition, &self.step_rows);
            self.write_rows(block, offset);
            self.block.append(&self.step, &mut self.product);
        }
    }

    /// With equal time steps, the segment takes `O(log length)` products by repeated squaring.
    fn compose_invariant(&mut self, source: &Problem, block: usize, length: usize) {
        self.load_step(source, 0);
        self.block_rows.copy_from(&self.step_rows);
        self.write_rows(block, 0);
        for offset in 1..length {
            std::mem::swap(&mut self.block_rows, &mut self.step_rows);
            self.block_rows.set_product(&self.step.transition, &self.step_rows);
            self.write_rows(block, offset);
        }
        self.block.copy_from(&self.step);
        for bit in (0..length.ilog2()).rev() {
            self.block_copy.copy_from(&self.block);
            self.block.append(&self.block_copy, &mut self.product);
            if length >> bit & 1 == 1 {
                self.block.append(&self.step, &mut self.product);
            }
        }
    }

    fn write_vectors(&mut self, source: &Problem) {
        self.problem.terminal_gradient.copy_from_slice(&source.terminal_gradient);
        self.problem.has_affine = source.has_affine;
        self.problem.mark_changed(Change::Vectors);
        let (n, has_gradients) = (source.dims.states, source.has_affine || source.has_gradients());
        for block in 0..self.problem.horizon {
            let steps = self.get_steps(source, block);
            if source.has_affine {
                self.write_affine(source, block, steps.clone());
            }
            // Σ Tⱼᵀ(hⱼ + Hⱼtⱼ), by Horner's rule.
            let [gradient, later] = &mut self.gradients;
            gradient.fill(0.0);
            for time in steps.rev().take_while(|_| has_gradients) {
                std::mem::swap(gradient, later);
                gradient[..n].fill(0.0);
                gradient[n..].copy_from_slice(&later[n..]);
                add_scaled(gradient, 1.0, source.gradients.col(time));
                for i in 0..n {
                    add_scaled(gradient, later[i], source.models.at(time).next.row(i));
                    if source.has_affine {
                        add_scaled(
                            gradient,
                            self.offsets[(i, time)],
                            source.weights.at(time).col(i),
                        );
                    }
                }
            }
            self.problem.gradients.col_mut(block)[..gradient.len()].copy_from_slice(gradient);
        }
    }

    /// Simulates a block from zero, which gives each `tⱼ` and the affine terms.
    fn write_affine(&mut self, source: &Problem, block: usize, steps: Range<usize>) {
        let state = self.problem.affine.col_mut(block);
        state.fill(0.0);
        for time in steps {
            let (model, rows) = (source.models.at(time), source.stage_rows(time));
            self.offsets.col_mut(time).copy_from_slice(state);
            state.copy_from_slice(source.affine.col(time));
            let row_affine = &mut self.problem.row_affine[rows.clone()];
            row_affine.copy_from_slice(&source.row_affine[rows]);
            for (j, &entry) in self.offsets.col(time)[..source.dims.states].iter().enumerate() {
                add_scaled(state, entry, model.next.plain.col(j));
                add_scaled(row_affine, entry, model.rows.plain.col(j));
            }
        }
    }

    /// Within a block the moves are zero, and the input constraints merge into the first time step's.
    fn write_bounds(&mut self, source: &Problem) {
        self.problem.lower.copy_from_slice(&source.lower);
        self.problem.upper.copy_from_slice(&source.upper);
        for block in 0..self.problem.horizon {
            let first = self.problem.first_row(block);
            for time in self.get_steps(source, block).skip(1) {
                for (index, row) in (source.first_row(time)..).take(self.move_rows.end).enumerate()
                {
                    if index < self.move_rows.start {
                        let lower = self.problem.lower[first + index].max(source.lower[row]);
                        let upper = self.problem.upper[first + index].min(source.upper[row]);
                        // Disjoint bounds stay separate rows, which the solver proves infeasible.
                        if lower > upper {
                            continue;
                        }
                        self.problem.set_bounds(first + index, &(lower..=upper));
                    }
                    self.problem.set_bounds(row, &(f64::NEG_INFINITY..=f64::INFINITY));
                }
            }
        }
    }

    /// Turns a point for each block into a point for each time step of `source`.
    pub fn expand_points(&self, source: &Problem, points: &mut Panel) {
        let (n, p, stride) = (source.dims.states, source.dims.variable_count(), points.stride);
        for block in (0..=self.problem.horizon).rev() {
            let start = self.boundaries[block].min(source.horizon);
            points.values.copy_within(block * stride..(block + 1) * stride, start * stride);
        }
        for block in 0..self.problem.horizon {
            for time in self.get_steps(source, block).skip(1) {
                let (previous, point) = points.values[(time - 1) * stride..].split_at_mut(stride);
                point[n..p].copy_from_slice(&previous[n..p]);
                for i in 0..n {
                    let affine = if source.has_affine { source.affine[(i, time - 1)] } else { 0.0 };
                    point[i] = dot(source.models.at(time - 1).next.row(i), &previous[..p]) + affine;
                }
            }
        }
    }
}
