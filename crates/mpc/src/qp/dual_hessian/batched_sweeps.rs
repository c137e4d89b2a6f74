//! Riccati sweeps for up to eight columns of the dual Hessian at once, one in each SIMD lane.

use std::ops::Range;

use lqr_core::simd::{Buffer, F64x8, Simd, WIDTH, padded, transpose_columns};

use crate::qp::panel_product::PanelProduct;
use crate::qp::riccati_factor::FeedbackGains;
use crate::qp::size_specialization::with_sizes;
use crate::qp::stage_view::StageView;
use crate::qp::{Dimensions, Problem};

#[derive(Debug, Clone)]
pub(super) struct ColumnBatch {
    /// A vector for each input of each stage.
    feedforward: Buffer,
    /// A vector for each entry of `z`, for two stages.
    points: [Buffer; 2],
    /// A vector for each row.
    rows: Buffer,
    /// The stages that have a feedforward, and the lanes in use.
    stage_count: usize,
    lane_count: usize,
}

impl ColumnBatch {
    pub fn new(problem: &Problem) -> Self {
        Self {
            feedforward: Buffer::zeros(problem.max_horizon * problem.dims.inputs * WIDTH),
            points: [0; 2].map(|_| Buffer::zeros(problem.dims.variable_count() * WIDTH)),
            rows: Buffer::zeros(problem.row_count() * WIDTH),
            stage_count: 0,
            lane_count: 0,
        }
    }

    /// Loads a feedforward of one unit of `√cost` in each of `inputs`, at the first stage.
    pub fn load_impulses(&mut self, problem: &Problem, gains: FeedbackGains, inputs: Range<usize>) {
        let (dims, stride) = (problem.dims, problem.dims.stride());
        let stage_factor = gains.at(dims, problem.horizon, 0);
        (self.stage_count, self.lane_count) = (1, inputs.len());
        self.feedforward[..dims.inputs * WIDTH].fill(0.0);
        for (lane, input) in inputs.enumerate() {
            let column =
                &stage_factor[(dims.states + input) * stride + dims.states..][..dims.inputs];
            let scale = 1.0 / (-column[input]).sqrt();
            (input..dims.inputs)
                .for_each(|i| self.feedforward[i * WIDTH + lane] = scale * column[i]);
        }
    }

    /// Loads the feedforward for a multiplier of −1 on each of `rows`, by a backward sweep. Returns
    /// their diagonal entries.
    pub fn load_multipliers(
        &mut self,
        problem: &Problem,
        gains: FeedbackGains,
        rows: &[usize],
    ) -> [f64; WIDTH] {
        let mut locations = [(0, 0); WIDTH];
        self.points.iter_mut().for_each(|point| point.fill(0.0));
        (self.stage_count, self.lane_count) = (0, rows.len());
        for (lane, &row) in rows.iter().enumerate() {
            let (stage, index) = problem.locate(row);
            locations[lane] = (stage, index);
            self.stage_count = self.stage_count.max((stage + 1).min(problem.horizon));
            for j in 0..if stage == problem.horizon { problem.dims.states } else { 0 } {
                self.points[1][j * WIDTH + lane] = -problem.terminal_map.row(index)[j];
            }
        }
        let locations = &locations[..rows.len()];
        with_sizes!(problem.dims, |simd, dims| self
            .sweep_backward(simd, dims, problem, gains, locations))
    }

    /// `locations` holds each lane's stage, and its row's index there.
    #[inline(always)]
    fn sweep_backward<S: Simd>(
        &mut self,
        simd: S,
        dims: Dimensions,
        problem: &Problem,
        gains: FeedbackGains,
        locations: &[(usize, usize)],
    ) -> [f64; WIDTH] {
        let (n, m, p, stride) = (dims.states, dims.inputs, dims.variable_count(), dims.stride());
        let [gradient, costate] = &mut self.points;
        let (mut gradient, mut costate) = (&mut gradient[..p * WIDTH], &mut costate[..p * WIDTH]);
        let (mut view, mut quadratic_form) =
            (StageView::new(problem, dims, 0), F64x8::splat(simd, 0.0));
        let first_stage = locations.iter().map(|location| location.0).min().unwrap_or(0);
        for stage in (0..self.stage_count).rev() {
            view.move_to(problem, dims, stage);
            let stage_factor = gains.at(dims, problem.horizon, stage);
            PanelProduct::new((WIDTH, n), (costate, WIDTH), (view.model, padded(n))).write_to(
                simd,
                (gradient, WIDTH),
                p,
            );
            for lane in 0..if stage >= first_stage { locations.len() } else { 0 } {
                if locations[lane].0 == stage {
                    let unit = F64x8::load(simd, &NEGATIVE_UNITS, WIDTH - lane % WIDTH);
                    let row = &view.transposed_row_map[locations[lane].1 * stride..][..p];
                    add_outer_product(simd, gradient, unit, row);
                }
            }
            for e in (n..p).rev() {
                let entry = F64x8::load(simd, gradient, e * WIDTH);
                quadratic_form =
                    entry.mul_add(entry * stage_factor[p * stride + e - n], quadratic_form);
                F64x8::splat(simd, 0.0).store(gradient, e * WIDTH);
                add_outer_product(simd, gradient, entry, &stage_factor[e * stride..][..p]);
            }
            copy_vectors(simd, &mut self.feedforward[stage * m * WIDTH..], &gradient[n * WIDTH..]);
            std::mem::swap(&mut gradient, &mut costate);
        }
        quadratic_form.to_array()
    }

    /// Writes the rows' response to each loaded lane to a column of `columns`, which is
    /// `(values, column stride)`.
    pub fn compute_response(
        &mut self,
        problem: &Problem,
        gains: FeedbackGains,
        (columns, stride): (&mut [f64], usize),
    ) {
        with_sizes!(problem.dims, |simd, dims| match self.lane_count <= WIDTH / 2 {
            true => self.sweep_forward::<_, { WIDTH / 2 }>(simd, dims, problem, gains),
            false => self.sweep_forward::<_, WIDTH>(simd, dims, problem, gains),
        });
        let columns = &mut columns[..(self.lane_count - 1) * stride + padded(problem.row_count())];
        transpose_columns(
            (&self.rows[..problem.row_count() * WIDTH], WIDTH),
            (columns, stride),
            (problem.row_count(), self.lane_count),
        );
    }

    /// Adds to each of `sums` the squares of that row of every time step in the last response.
    pub fn add_squared_responses(&self, problem: &Problem, sums: &mut [f64]) {
        let rows = &self.rows.as_chunks::<WIDTH>().0[..problem.row_count()];
        let row_count = sums.len();
        lqr_core::with_simd!(|simd| for (index, sum) in sums.iter_mut().enumerate() {
            let mut total = F64x8::splat(simd, 0.0);
            for lanes in rows[index..].iter().step_by(row_count) {
                let values = F64x8::load(simd, lanes, 0);
                total = values.mul_add(values, total);
            }
            *sum += total.to_array()[..self.lane_count].iter().sum::<f64>();
        });
    }

    /// Simulates the first `LANES` lanes.
    #[inline(always)]
    fn sweep_forward<S: Simd, const LANES: usize>(
        &mut self,
        simd: S,
        dims: Dimensions,
        problem: &Problem,
        gains: FeedbackGains,
    ) {
        let (n, m, p, stride) = (dims.states, dims.inputs, dims.variable_count(), dims.stride());
        let [point, next] = &mut self.points;
        let (mut point, mut next) = (&mut point[..p * WIDTH], &mut next[..p * WIDTH]);
        let (rows, mut view) = (&mut *self.rows, StageView::new(problem, dims, 0));
        point.fill(0.0);
        for stage in 0..problem.horizon {
            view.move_to(problem, dims, stage);
            let gain = (&gains.at(dims, problem.horizon, stage)[n..n * stride], stride);
            let (states, inputs) = point.split_at_mut(n * WIDTH);
            match stage < self.stage_count {
                true => {
                    copy_vectors(simd, inputs, &self.feedforward[stage * m * WIDTH..][..m * WIDTH])
                }
                false => (0..m).for_each(|i| inputs[i * WIDTH..][..WIDTH].fill(0.0)),
            }
            PanelProduct::new((LANES, n), (states, WIDTH), gain).transpose_right().add_to(
                simd,
                (inputs, WIDTH),
                m,
            );
            let (input_rows, other_rows) =
                rows[view.rows().start * WIDTH..].split_at_mut(m * WIDTH);
            copy_vectors(simd, input_rows, inputs);
            PanelProduct::new((LANES, p), (point, WIDTH), (view.transposed_model, stride))
                .write_to(simd, (next, WIDTH), n);
            if problem.has_only_bounds {
                let targets = other_rows.as_chunks_mut::<WIDTH>().0;
                for (target, state) in targets.iter_mut().zip(&problem.next_state_rows[m..]) {
                    F64x8::load(simd, next, state.unwrap_or(0) * WIDTH).store(target, 0);
                }
            } else {
                let others = (&view.transposed_row_map[m * stride..], stride);
                PanelProduct::new((LANES, p), (point, WIDTH), others).write_to(
                    simd,
                    (other_rows, WIDTH),
                    view.rows().len() - m,
                );
            }
            std::mem::swap(&mut point, &mut next);
        }
        for i in 0..problem.terminal_row_count {
            let row = (&problem.terminal_map.row(i)[..n], n);
            PanelProduct::new((LANES, n), (point, WIDTH), row).write_to(
                simd,
                (&mut rows[i * WIDTH..], WIDTH),
                1,
            );
        }
    }
}

/// Each window of `WIDTH` entries is the negative of a unit vector.
const NEGATIVE_UNITS: [f64; 2 * WIDTH] =
    [0., 0., 0., 0., 0., 0., 0., 0., -1., 0., 0., 0., 0., 0., 0., 0.];

/// Adds `factors[j] · lanes` to vector `j` of `vectors`.
#[inline(always)]
fn add_outer_product<S: Simd>(simd: S, vectors: &mut [f64], lanes: F64x8<S>, factors: &[f64]) {
    let vectors = &mut vectors.as_chunks_mut::<WIDTH>().0[..factors.len()];
    for j in 0..factors.len() {
        lanes.scale_add(factors[j], F64x8::load(simd, &vectors[j], 0)).store(&mut vectors[j], 0);
    }
}

/// Copies `source` to the start of `target`.
#[inline(always)]
fn copy_vectors<S: Simd>(simd: S, target: &mut [f64], source: &[f64]) {
    let target = &mut target[..source.len()];
    for at in (0..source.len() / WIDTH).map(|i| i * WIDTH) {
        F64x8::load(simd, source, at).store(target, at);
    }
}
