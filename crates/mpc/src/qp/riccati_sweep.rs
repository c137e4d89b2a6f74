//! Solves with a Riccati factorization: a backward sweep turns gradients into feedforward inputs,
//! and a forward sweep simulates the model under the feedback gains.

use lqr_core::simd::{Accumulator, Buffer, Register, Simd, WIDTH, multiply, padded};

use super::riccati_factor::FeedbackGains;
use super::riccati_stage::eliminate;
use super::size_specialization::{LocalVector, MAX_FIXED_LEN, copy_registers, with_sizes};
use super::stage_view::StageView;
use super::{Dimensions, Panel, Problem};

/// `z` at each stage and then the last state, with the rows' values.
#[derive(Debug, Clone)]
pub(crate) struct Trajectory {
    pub points: Panel,
    pub rows: Buffer,
}

impl Trajectory {
    pub fn new(problem: &Problem) -> Self {
        let points = Panel::zeros(problem.dims.variable_count(), problem.max_horizon + 1);
        Self { points, rows: problem.row_buffer() }
    }

    /// `self += factor · other`.
    pub fn add_scaled(&mut self, problem: &Problem, factor: f64, other: &Trajectory) {
        let (points, rows) =
            ((problem.horizon + 1) * self.points.stride, padded(problem.row_count()));
        lqr_core::with_simd!(|simd| {
            use lqr_core::simd::add_scaled;
            add_scaled(simd, &mut self.points.values[..points], factor, &other.points.values);
            add_scaled(simd, &mut self.rows[..rows], factor, &other.rows);
        });
    }
}

/// The linear term of the cost that a backward sweep minimizes.
#[derive(Clone, Copy)]
pub(super) enum LinearTerm<'a> {
    /// The problem's gradients and affine terms.
    Cost,
    /// `λᵀy`.
    Multipliers(&'a [f64]),
    /// `λᵀy`, plus the gradient of the quadratic cost at a primal correction.
    MultipliersAt(&'a [f64], &'a Trajectory),
}

/// The result of a backward sweep: the gradient of the cost-to-go and the feedforward at each
/// stage.
#[derive(Debug, Clone)]
pub(super) struct Feedforward {
    columns: Panel,
    /// The number of stages with a nonzero feedforward.
    count: usize,
    /// Whether the affine term applies.
    has_affine: bool,
    scratch: Buffer,
}

impl Feedforward {
    pub fn new(problem: &Problem) -> Self {
        let columns = Panel::zeros(problem.dims.variable_count(), problem.max_horizon + 1);
        Self {
            columns,
            count: 0,
            has_affine: false,
            scratch: Buffer::zeros(problem.dims.variable_count()),
        }
    }

    /// No feedforward.
    pub fn clear(&mut self) {
        (self.count, self.has_affine) = (0, false);
    }

    /// Sweeps back over the first `count` stages, after which the linear term is zero; a count past
    /// the horizon includes the terminal state. Returns twice the decrease in cost: `λᵀGλ` for
    /// multipliers.
    pub fn sweep_backward(
        &mut self,
        problem: &Problem,
        gains: FeedbackGains,
        linear_term: LinearTerm,
        count: usize,
    ) -> f64 {
        (self.count, self.has_affine) = (
            count.min(problem.horizon),
            matches!(linear_term, LinearTerm::Cost) && problem.has_affine,
        );
        self.start(problem, gains, linear_term, count);
        with_sizes!(problem.dims, |simd, dims| self.run_recursion(
            simd,
            dims,
            problem,
            gains,
            linear_term
        ))
    }

    /// Sets the gradient of the cost-to-go at the stage where the sweep starts.
    fn start(
        &mut self,
        problem: &Problem,
        gains: FeedbackGains,
        linear_term: LinearTerm,
        count: usize,
    ) {
        use lqr_core::vector::add_scaled;
        let (dims, last) = (problem.dims, self.count);
        let costate = self.columns.col_mut(last);
        let (LinearTerm::Multipliers(multiplier_terms)
        | LinearTerm::MultipliersAt(multiplier_terms, _)) = linear_term
        else {
            return costate.copy_from_slice(&problem.terminal_gradient);
        };
        costate.fill(0.0);
        for i in 0..if count > problem.horizon { problem.terminal_row_count } else { 0 } {
            add_scaled(costate, multiplier_terms[i], problem.terminal_map.row(i));
        }
        if let LinearTerm::MultipliersAt(_, trajectory) = linear_term {
            let value = gains.cost_to_go(dims, problem.horizon, last);
            for (column, &state) in
                value.chunks_exact(dims.stride()).zip(trajectory.points.col(last))
            {
                add_scaled(costate, state, column);
            }
        }
    }

    #[inline(always)]
    fn run_recursion<S: Simd>(
        &mut self,
        simd: S,
        dims: Dimensions,
        problem: &Problem,
        gains: FeedbackGains,
        linear_term: LinearTerm,
    ) -> f64 {
        let (n, p, stride) = (dims.states, dims.variable_count(), dims.stride());
        let (horizon, columns) = (problem.horizon, &mut *self.columns.values);
        let (mut view, mut quadratic_form) = (StageView::new(problem, dims, 0), 0.0);
        let (multipliers, points) = match linear_term {
            LinearTerm::Cost => (None, None),
            LinearTerm::Multipliers(multipliers) => (Some(multipliers), None),
            LinearTerm::MultipliersAt(multipliers, at) => {
                (Some(multipliers), Some(&*at.points.values))
            }
        };
        let (gradients, has_affine) = (&*problem.gradients.values, self.has_affine);
        let (is_local, [mut local, mut local_later]) =
            (p <= MAX_FIXED_LEN, [LocalVector::default(); 2]);
        if is_local {
            copy_registers(simd, &mut local_later, &columns[self.count * stride..], n);
        }
        for stage in (0..self.count).rev() {
            view.move_to(problem, dims, stage);
            let (stored, later) = columns[stage * stride..][..2 * stride].split_at_mut(stride);
            let (gradient, later) = if is_local {
                (&mut local[..], &mut local_later[..])
            } else {
                (&mut *stored, later)
            };
            let gradient = &mut gradient[..Register::<S>::round_up(p)];
            match multipliers {
                None => gradient.copy_from_slice(&gradients[stage * stride..][..gradient.len()]),
                Some(multipliers) => {
                    let rows = (view.transposed_row_map, stride);
                    multiply(simd, gradient, Accumulator::Zero, rows, &multipliers[view.rows()]);
                }
            }
            if let Some(points) = points {
                let point = &points[stage * stride..][..p];
                multiply(simd, gradient, Accumulator::Itself, (view.weight, stride), point);
            }
            // The states' entries of `later` are not needed again.
            if has_affine {
                let cost_to_go = (gains.cost_to_go(dims, horizon, stage + 1), stride);
                let (sum, affine) =
                    (&mut self.scratch[..Register::<S>::round_up(n)], problem.affine.col(stage));
                multiply(simd, sum, Accumulator::Zero, cost_to_go, &affine[..n]);
                (0..n).for_each(|i| later[i] += sum[i]);
            }
            multiply(
                simd,
                gradient,
                Accumulator::Itself,
                (view.transposed_model, stride),
                &later[..n],
            );
            let stage_factor = gains.at(dims, horizon, stage);
            for e in (n..p).rev() {
                quadratic_form += gradient[e] * gradient[e] * stage_factor[p * stride + e - n];
                eliminate(simd, gradient, e, &stage_factor[e * stride..][..stride]);
            }
            if is_local {
                copy_registers(simd, stored, &local, p);
                copy_registers(simd, &mut local_later, &local, n);
            }
        }
        quadratic_form
    }

    /// Simulates from `state`, or from zero. The padding after the last row is NaN, which no
    /// comparison reports as a violation.
    pub fn roll_forward(
        &self,
        problem: &Problem,
        gains: FeedbackGains,
        state: Option<&[f64]>,
        trajectory: &mut Trajectory,
    ) {
        let n = problem.dims.states;
        match state {
            Some(state) => trajectory.points.col_mut(0)[..n].copy_from_slice(&state[..n]),
            None => trajectory.points.col_mut(0).fill(0.0),
        }
        with_sizes!(problem.dims, |simd, dims| self
            .forward(simd, dims, problem, gains, trajectory));
        let (last, count) = (trajectory.points.col(problem.horizon), problem.row_count());
        for i in 0..problem.terminal_row_count {
            trajectory.rows[i] = lqr_core::vector::dot(&last[..n], problem.terminal_map.row(i));
        }
        trajectory.rows[count..count + WIDTH].fill(f64::NAN);
    }

    #[inline(always)]
    fn forward<S: Simd>(
        &self,
        simd: S,
        dims: Dimensions,
        problem: &Problem,
        gains: FeedbackGains,
        trajectory: &mut Trajectory,
    ) {
        let (n, p, state_stride, stride) =
            (dims.states, dims.variable_count(), padded(dims.states), dims.stride());
        let (points, rows) = (&mut *trajectory.points.values, &mut *trajectory.rows);
        let (lanes, mut view) = (Register::<S>::LANES, StageView::new(problem, dims, 0));
        let (from, to) = (n / lanes * lanes, Register::<S>::round_up(p));
        let (horizon, feedforward, count, has_affine) =
            (problem.horizon, &*self.columns.values, self.count, self.has_affine);
        let (is_local, [mut local, mut local_next]) =
            (p <= MAX_FIXED_LEN, [LocalVector::default(); 2]);
        if is_local {
            copy_registers(simd, &mut local, points, n);
        }
        for stage in 0..horizon {
            view.move_to(problem, dims, stage);
            let (stored, next) = points[stage * stride..][..2 * stride].split_at_mut(stride);
            let (point, next) =
                if is_local { (&mut local[..], &mut local_next[..]) } else { (&mut *stored, next) };
            let gain = (&gains.at(dims, horizon, stage)[from..][..n * stride], stride);
            // u = feedforward − Kx, with the next point as scratch.
            let accumulator = match stage < count {
                true => Accumulator::Values(&feedforward[stage * stride..][from..to]),
                false => Accumulator::Zero,
            };
            multiply(simd, &mut next[from..to], accumulator, gain, &point[..n]);
            #[allow(clippy::manual_memcpy, reason = "a call takes longer than these few entries")]
            for i in n..p {
                point[i] = next[i];
            }
            let (first_row, next) = (view.rows().start, &mut next[..Register::<S>::round_up(n)]);
            let accumulator = match has_affine {
                true => Accumulator::Values(problem.affine.col(stage)),
                false => Accumulator::Zero,
            };
            multiply(simd, next, accumulator, (view.model, state_stride), &point[..p]);
            let (values, row_count) = (&mut rows[first_row..], view.rows().len());
            let accumulator = match has_affine {
                true => Accumulator::Values(&problem.row_affine[first_row..]),
                false => Accumulator::Zero,
            };
            // For a short `z`, a product is faster than a gather.
            if !is_local && problem.has_only_bounds {
                for (index, (value, state)) in
                    values.iter_mut().zip(&problem.next_state_rows).enumerate()
                {
                    *value = state.map_or_else(|| point[n + index], |state| next[state]);
                }
            } else if view.row_map.1 == WIDTH {
                // Constant sizes remove the bounds checks in the common case of few rows.
                let row_map = (&view.row_map.0[..p * WIDTH], WIDTH);
                match row_count <= lanes {
                    true => multiply(simd, &mut values[..lanes], accumulator, row_map, &point[..p]),
                    false => {
                        multiply(simd, &mut values[..WIDTH], accumulator, row_map, &point[..p])
                    }
                }
            }
            if is_local {
                copy_registers(simd, stored, &local, p);
                copy_registers(simd, &mut local, &local_next, n);
            }
            if view.row_map.1 != WIDTH && (is_local || !problem.has_only_bounds) {
                let values = &mut values[..Register::<S>::round_up(row_count)];
                multiply(simd, values, accumulator, view.row_map, &stored[..p]);
            }
        }
        if is_local {
            copy_registers(simd, &mut points[horizon * stride..], &local, n);
        }
    }
}
