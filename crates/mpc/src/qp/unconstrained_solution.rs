//! The unconstrained solution. Every other method computes a correction to it.

use lqr_core::simd::{Accumulator, Buffer, F64x8, Simd, WIDTH, multiply, padded};
use lqr_core::vector::dot;

use super::riccati_factor::RiccatiFactor;
use super::riccati_sweep::{Feedforward, LinearTerm, Trajectory};
use super::{Change, Panel, Problem, repeat_prefix};

/// The rows of the unconstrained solution are affine in the state. While the problem is unchanged,
/// each solve adds a column to that map, and once it is complete a product replaces the sweep.
#[derive(Debug, Clone)]
pub(super) struct UnconstrainedSolution {
    feedforward: Feedforward,
    is_feedforward_stale: bool,
    zero_feedforward: Feedforward,
    /// The rows are always up to date, the points only after `simulate`.
    trajectory: Trajectory,
    /// The rows' response to each state entry, and the number of columns computed.
    map: Panel,
    column_count: usize,
    /// The rows from the zero state.
    offset: Buffer,
    has_offset: bool,
    /// The number of solves since the problem last changed.
    unchanged_count: usize,
    unit: Buffer,
}

impl UnconstrainedSolution {
    pub fn new(problem: &Problem) -> Self {
        Self {
            feedforward: Feedforward::new(problem),
            is_feedforward_stale: true,
            zero_feedforward: Feedforward::new(problem),
            trajectory: Trajectory::new(problem),
            map: Panel::zeros(problem.lower.len(), problem.dims.states),
            column_count: 0,
            offset: problem.row_buffer(),
            has_offset: false,
            unchanged_count: 0,
            unit: Buffer::zeros(problem.dims.states),
        }
    }

    /// Updates for a change of the problem.
    pub fn apply_changes(&mut self, problem: &Problem) {
        (self.is_feedforward_stale, self.has_offset, self.unchanged_count) = (true, false, 0);
        if problem.change > Change::Vectors {
            self.column_count = 0;
        } else if problem.has_equilibrium && self.column_count == problem.dims.states {
            self.compute_offset_from_equilibrium(problem);
        }
    }

    /// The solution from the equilibrium state stays there, which gives the offset without a sweep.
    fn compute_offset_from_equilibrium(&mut self, problem: &Problem) {
        let (point, first, count) =
            (&problem.equilibrium, problem.first_row(0), problem.row_count());
        for row in problem.rows().take(problem.terminal_row_count + problem.rows_per_step) {
            let affine = if problem.has_affine { problem.row_affine[row] } else { 0.0 };
            self.offset[row] = dot(problem.coefficients(row), point) + affine;
        }
        repeat_prefix(&mut self.offset[first..count], problem.rows_per_step);
        self.unit.iter_mut().zip(point).for_each(|(entry, value)| *entry = -value);
        let (offset, state) =
            (&mut self.offset[..padded(count)], &self.unit[..problem.dims.states]);
        lqr_core::with_simd!(|simd| multiply(
            simd,
            offset,
            Accumulator::Itself,
            self.map.columns(),
            state
        ));
        self.has_offset = true;
    }

    fn refresh_feedforward(&mut self, problem: &Problem, factor: &RiccatiFactor) {
        if !std::mem::take(&mut self.is_feedforward_stale) {
            return;
        }
        if problem.has_affine || problem.has_gradients() {
            let stage_count = problem.horizon + 1;
            self.feedforward.sweep_backward(problem, factor.gains(), LinearTerm::Cost, stage_count);
        } else {
            self.feedforward.clear();
        }
    }

    /// Computes one more column of the map. Returns false if it was complete.
    pub fn extend_map(&mut self, problem: &Problem, factor: &RiccatiFactor) -> bool {
        self.refresh_feedforward(problem, factor);
        let (gains, trajectory) = (factor.gains(), &mut self.trajectory);
        if self.column_count < problem.dims.states {
            self.unit.fill(0.0);
            self.unit[self.column_count] = 1.0;
            self.zero_feedforward.roll_forward(problem, gains, Some(&self.unit), trajectory);
            self.map.col_mut(self.column_count).copy_from_slice(&trajectory.rows);
            self.column_count += 1;
        } else if !self.has_offset {
            self.feedforward.roll_forward(problem, gains, None, trajectory);
            self.offset.copy_from_slice(&trajectory.rows);
            self.has_offset = true;
        } else {
            return false;
        }
        true
    }

    /// Computes the rows from `state`. Returns the number that violate their bounds.
    #[inline]
    pub fn solve(&mut self, problem: &Problem, factor: &RiccatiFactor, state: &[f64]) -> usize {
        let uses_map = self.has_offset;
        if !uses_map {
            if self.unchanged_count > 1 {
                self.extend_map(problem, factor);
            }
            self.unchanged_count += 1;
            self.simulate(problem, factor, state);
        }
        let rows = &mut self.trajectory.rows[..padded(problem.row_count())];
        lqr_core::with_simd!(|simd| {
            if uses_map {
                multiply(simd, rows, Accumulator::Values(&self.offset), self.map.columns(), state);
            }
            count_violated(simd, problem, rows)
        })
    }

    /// Computes the rows and the points from `state`.
    pub fn simulate(
        &mut self,
        problem: &Problem,
        factor: &RiccatiFactor,
        state: &[f64],
    ) -> &Trajectory {
        self.refresh_feedforward(problem, factor);
        self.feedforward.roll_forward(problem, factor.gains(), Some(state), &mut self.trajectory);
        &self.trajectory
    }

    #[inline]
    pub fn rows(&self) -> &[f64] {
        &self.trajectory.rows
    }
}

#[inline(always)]
fn count_violated<S: Simd>(simd: S, problem: &Problem, rows: &[f64]) -> usize {
    let (lower, upper) = (&problem.lower[..rows.len()], &problem.upper[..rows.len()]);
    let (zero, one) = (F64x8::splat(simd, 0.0), F64x8::splat(simd, 1.0));
    let mut count = zero;
    for at in (0..rows.len() / WIDTH).map(|i| i * WIDTH) {
        let value = F64x8::load(simd, rows, at);
        let below = F64x8::load(simd, lower, at).select_greater(value, one, zero);
        count = count + value.select_greater(F64x8::load(simd, upper, at), one, below);
    }
    count.sum() as u32 as usize
}
