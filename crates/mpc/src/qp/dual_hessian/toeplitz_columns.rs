//! Columns of the dual Hessian for a stationary gain, from the rows' impulse responses `h`.

use lqr_core::simd::{Accumulator, WIDTH, combine, padded};

use super::{ABSENT, DualHessian};
use crate::qp::Problem;
use crate::qp::riccati_factor::RiccatiFactor;

/// The longest distance in time steps from which a column is derived from an earlier one.
const MAX_TOEPLITZ_STEPS: usize = 24;

impl DualHessian {
    /// Computes the rows' response to a unit of `√cost` in each input of the first stage.
    pub(super) fn compute_impulse_responses(&mut self, problem: &Problem, factor: &RiccatiFactor) {
        let (m, stride, zero_count) =
            (problem.dims.inputs, self.impulses.stride, self.starts.len());
        let squared_norms = &mut self.row_norm[..problem.rows_per_step];
        squared_norms.fill(0.0);
        for first in (0..m).step_by(WIDTH) {
            self.batch.load_impulses(problem, factor.gains(), first..m.min(first + WIDTH));
            let columns = &mut self.impulses.values[first * stride + zero_count..];
            self.batch.compute_response(problem, factor.gains(), (columns, stride));
            self.batch.add_squared_responses(problem, squared_norms);
        }
    }

    /// `G[k + 1, l + 1] = G[k, l] + hₖ₊₁hₗ₊₁ᵀ`, from the nearest earlier column of the same row.
    pub(super) fn compute_toeplitz_column(&mut self, problem: &Problem, row: usize) {
        let (r, len, zero) =
            (problem.rows_per_step, padded(problem.row_count()), self.starts.len());
        let mut step_count = (1..=row / r)
            .find(|steps| self.starts[row - steps * r] != ABSENT)
            .unwrap_or(row / r + 1);
        // Columns at halved distances keep the total work low if rows are requested in descending order.
        while step_count > MAX_TOEPLITZ_STEPS && 2 * self.spare_capacity() > self.capacity() {
            step_count /= 2;
            self.compute_toeplitz_column(problem, row - step_count * r);
        }
        self.allocate_column(row);
        let shift = step_count * r;
        self.terms.clear();
        for step in 0..step_count {
            for input in 0..problem.dims.inputs {
                let start = input * self.impulses.stride + zero - step * r;
                self.terms.push((start, self.impulses.values[start + row]));
            }
        }
        let (earlier, column) = self.columns.values.split_at_mut(self.starts[row]);
        let (earlier, head_len) = match shift <= row {
            true => (&earlier[self.starts[row - shift]..], padded(shift).min(len)),
            false => (&[][..], len),
        };
        let ((head, tail), terms) = (column[..len].split_at_mut(head_len), &self.terms[..]);
        let (impulses, shifted) = (
            &*self.impulses.values,
            earlier.get(head_len.saturating_sub(shift)..).unwrap_or_default(),
        );
        lqr_core::with_simd!(|simd| {
            combine(
                simd,
                head,
                Accumulator::Zero,
                impulses,
                terms.len(),
                #[inline(always)]
                |j| terms[j],
            );
            combine(
                simd,
                tail,
                Accumulator::Values(shifted),
                &impulses[head_len..],
                terms.len(),
                #[inline(always)]
                |j| terms[j],
            );
        });
        head.iter_mut().skip(shift).zip(earlier).for_each(|(entry, part)| *entry += part);
    }
}
