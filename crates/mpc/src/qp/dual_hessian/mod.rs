//! The dual Hessian `G = CH⁻¹Cᵀ`: multipliers `λ` move the rows from the unconstrained solution by
//! `−Gλ`. Columns are computed on demand and cached until a matrix changes.

mod batched_sweeps;
mod toeplitz_columns;

use batched_sweeps::ColumnBatch;
use lqr_core::PreallocatedVec;
use lqr_core::simd::{Buffer, WIDTH};

use super::riccati_factor::RiccatiFactor;
use super::riccati_sweep::{Feedforward, LinearTerm, Trajectory};
use super::{ActiveConstraint, Change, Panel, Problem};

/// The maximum number of cached entries, which bounds the memory for long horizons.
const CAPACITY: usize = 1 << 21;
/// A row is uncontrollable if its diagonal entry is below this fraction of its squared norm.
pub(super) const UNCONTROLLABLE_RATIO: f64 = 1e-24;
const ABSENT: usize = usize::MAX;

#[derive(Debug, Clone)]
pub(super) struct DualHessian {
    pub columns: Panel,
    /// The offset of each row's column in `columns`, and the row of each cached column.
    starts: Vec<usize>,
    column_rows: PreallocatedVec<usize>,
    /// `√Gᵢᵢ` at the last time step, repeated for every step: the change of a row per unit of
    /// `√cost`. It makes violations and multipliers comparable in any units.
    pub row_norm: Buffer,
    pub inverse_row_norm: Buffer,
    /// With a stationary gain `G = MMᵀ` for a block Toeplitz `M`. These are the first columns of
    /// `M`, each preceded by as many zeros.
    impulses: Panel,
    is_toeplitz: bool,
    terms: PreallocatedVec<(usize, f64)>,
    batch: ColumnBatch,
    feedforward: Feedforward,
    trajectory: Trajectory,
    /// Zero between uses.
    multiplier_terms: Buffer,
    pub is_stale: bool,
    /// Whether the cache was cleared for the current solve.
    pub is_new: bool,
}

impl DualHessian {
    pub fn new(problem: &Problem) -> Self {
        let rows = problem.lower.len();
        // An odd number of vectors keeps the columns from sharing cache sets.
        let (slots, stride) =
            ((CAPACITY / rows).clamp(2 * WIDTH, rows.max(2 * WIDTH)), rows | WIDTH);
        Self {
            columns: Panel::zeros(stride, slots),
            starts: vec![ABSENT; rows],
            column_rows: PreallocatedVec::new(slots),
            row_norm: Buffer::filled(rows, 1.0),
            inverse_row_norm: Buffer::filled(rows, 1.0),
            impulses: Panel::zeros(2 * rows, problem.dims.inputs),
            is_toeplitz: false,
            terms: PreallocatedVec::new(problem.max_horizon * problem.dims.inputs),
            batch: ColumnBatch::new(problem),
            feedforward: Feedforward::new(problem),
            trajectory: Trajectory::new(problem),
            multiplier_terms: problem.row_buffer(),
            is_stale: true,
            is_new: false,
        }
    }

    /// The maximum number of cached columns.
    pub fn capacity(&self) -> usize {
        self.columns.values.len() / self.columns.stride
    }

    /// The columns that can still be added.
    pub fn spare_capacity(&self) -> usize {
        self.capacity() - self.column_rows.len()
    }

    /// The multiplications that a new column takes.
    pub fn column_work(&self, problem: &Problem) -> f64 {
        let rows = problem.row_count() as f64;
        if self.is_toeplitz {
            6.0 * rows * problem.dims.inputs as f64
        } else {
            25.0 * rows + problem.factor_work() / 16.0
        }
    }

    /// Whether the cached columns are still valid after `change`.
    pub fn is_valid_after(&self, change: Change) -> bool {
        change <= Change::Vectors || (change == Change::Shortened && self.is_toeplitz)
    }

    pub fn clear_columns(&mut self) {
        self.column_rows.drain(..).for_each(|row| self.starts[row] = ABSENT);
    }

    /// Clears the cache and recomputes the row norms for new matrices.
    pub fn refresh(&mut self, problem: &Problem, factor: &RiccatiFactor) {
        self.clear_columns();
        self.is_stale = false;
        self.is_toeplitz = factor.is_stationary() && problem.terminal_row_count == 0;
        let (first, r) = (problem.first_row(0), problem.rows_per_step);
        if self.is_toeplitz {
            self.compute_impulse_responses(problem, factor);
        } else {
            let last = problem.row_count() - r;
            for (from, to, len) in [(last, first, r), (0, 0, problem.terminal_row_count)] {
                for at in (0..len).step_by(WIDTH) {
                    let rows: [usize; WIDTH] = std::array::from_fn(|lane| from + at + lane);
                    let count = WIDTH.min(len - at);
                    let diagonal =
                        self.batch.load_multipliers(problem, factor.gains(), &rows[..count]);
                    self.row_norm[to + at..][..count].copy_from_slice(&diagonal[..count]);
                }
            }
        }
        for row in (0..problem.terminal_row_count).chain(first..first + r) {
            self.row_norm[row] =
                if self.row_norm[row] > 0.0 { self.row_norm[row].sqrt() } else { 1.0 };
            self.inverse_row_norm[row] = 1.0 / self.row_norm[row];
        }
        for values in [&mut self.row_norm, &mut self.inverse_row_norm] {
            super::repeat_prefix(&mut values[first..problem.row_count()], r);
        }
    }

    /// The largest violation of `rows` in row norms, with a soft row's capped by its penalty: the
    /// `√cost` of enforcing the worst row alone. It is above zero.
    pub fn get_max_violation(&self, problem: &Problem, rows: &[f64]) -> f64 {
        let violation = |row: usize| {
            let violation = (rows[row] - problem.upper[row]).max(problem.lower[row] - rows[row]);
            (violation * self.inverse_row_norm[row]).min(problem.penalty[row] * self.row_norm[row])
        };
        problem.rows().map(violation).fold(f64::MIN_POSITIVE.sqrt().sqrt(), f64::max)
    }

    /// Computes the primal correction, whose rows are `−Gλ`, by a pair of sweeps.
    pub fn compute_correction(
        &mut self,
        problem: &Problem,
        factor: &RiccatiFactor,
        active: impl Iterator<Item = ActiveConstraint>,
    ) -> &Trajectory {
        let (mut first, mut last) = (usize::MAX, 0);
        for ActiveConstraint { row, multiplier } in active {
            (self.multiplier_terms[row], first, last) = (multiplier, first.min(row), last.max(row));
        }
        let (gains, count) = (factor.gains(), problem.count_stages(first, last));
        self.feedforward.sweep_backward(
            problem,
            gains,
            LinearTerm::Multipliers(&self.multiplier_terms),
            count,
        );
        self.feedforward.roll_forward(problem, gains, None, &mut self.trajectory);
        self.multiplier_terms[..=last].fill(0.0);
        &self.trajectory
    }

    /// The offset of the column of `row` in `columns`, if it is cached.
    #[inline(always)]
    pub fn find(&self, row: usize) -> Option<usize> {
        Some(self.starts[row]).filter(|&start| start != ABSENT)
    }

    /// Whether the diagonal entry in the cached `column` of `row` is `margin` times what rounding gives
    /// a row that no input affects.
    #[inline(always)]
    pub fn is_controllable(&self, (row, column): (usize, usize), margin: f64) -> bool {
        self.columns.values[column + row]
            > margin * UNCONTROLLABLE_RATIO * self.row_norm[row].powi(2)
    }

    /// Computes the column of `row`. Spare SIMD lanes take the same constraint at the nearest time
    /// steps, which is likely to be needed next. Returns `None` if the cache is full.
    pub fn compute_column(
        &mut self,
        problem: &Problem,
        factor: &RiccatiFactor,
        row: usize,
    ) -> Option<usize> {
        let (stages, r) = (problem.first_row(0)..problem.row_count(), problem.rows_per_step);
        let radius = if self.is_toeplitz || !stages.contains(&row) { 0 } else { 2 * WIDTH };
        let near = (1..radius).flat_map(|gap| [row + gap * r, row.wrapping_sub(gap * r)]);
        let rows = std::iter::once(row).chain(near.filter(|near| stages.contains(near)));
        self.compute_batch(problem, factor, &mut { rows });
        self.find(row)
    }

    /// Computes the columns of `rows` until the cache is full. Ascending order is the cheapest.
    pub fn compute_columns(
        &mut self,
        problem: &Problem,
        factor: &RiccatiFactor,
        mut rows: impl Iterator<Item = usize>,
    ) {
        while self.compute_batch(problem, factor, &mut rows) {}
    }

    /// Computes up to eight of the uncached columns of `rows`. Returns whether more may remain.
    fn compute_batch(
        &mut self,
        problem: &Problem,
        factor: &RiccatiFactor,
        rows: &mut dyn Iterator<Item = usize>,
    ) -> bool {
        let (mut batch, mut count) = ([0; WIDTH], 0);
        while count < WIDTH
            && self.spare_capacity() > 0
            && let Some(row) = rows.next()
        {
            if self.starts[row] == ABSENT {
                if self.is_toeplitz {
                    self.compute_toeplitz_column(problem, row);
                } else {
                    self.allocate_column(row);
                }
                batch[count] = row;
                count += 1;
            }
        }
        if count > 0 && !self.is_toeplitz {
            self.batch.load_multipliers(problem, factor.gains(), &batch[..count]);
            let (start, (columns, stride)) = (self.starts[batch[0]], self.columns.columns_mut());
            self.batch.compute_response(problem, factor.gains(), (&mut columns[start..], stride));
        }
        count == WIDTH
    }

    fn allocate_column(&mut self, row: usize) {
        self.starts[row] = self.column_rows.len() * self.columns.stride;
        self.column_rows.push(row);
    }
}
