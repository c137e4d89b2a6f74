//! The matrices of one stage as slices of exact length, which keeps bounds checks and pointer loads
//! out of the sweeps' loops.

use std::ops::Range;

use lqr_core::simd::padded;

use super::{Dimensions, Problem};

pub(super) struct StageView<'a> {
    /// `F` and `Fᵀ`.
    pub model: &'a [f64],
    pub transposed_model: &'a [f64],
    /// `C` with its column stride, and `Cᵀ`.
    pub row_map: (&'a [f64], usize),
    pub transposed_row_map: &'a [f64],
    /// `H`.
    pub weight: &'a [f64],
    first_row: usize,
    row_count: usize,
    stage: usize,
    is_time_varying: bool,
}

impl<'a> StageView<'a> {
    /// `dims` are those of `problem`, and may be compile-time constants.
    #[inline(always)]
    pub fn new(problem: &'a Problem, dims: Dimensions, stage: usize) -> Self {
        let (model, rows) = (problem.models.at(stage), problem.stage_rows(stage));
        let (n, p, stride) = (dims.states, dims.variable_count(), dims.stride());
        Self {
            model: &model.next.plain.values[..p * padded(n)],
            transposed_model: &model.next.transposed.values[..n * stride],
            row_map: model.rows.plain.columns(),
            transposed_row_map: &model.rows.transposed.values,
            weight: &problem.weights.at(stage).values[..p * stride],
            first_row: rows.start,
            row_count: rows.len(),
            stage,
            is_time_varying: problem.is_time_varying(),
        }
    }

    #[inline(always)]
    pub fn move_to(&mut self, problem: &'a Problem, dims: Dimensions, stage: usize) {
        if self.is_time_varying {
            *self = Self::new(problem, dims, stage);
        } else {
            self.first_row = self.first_row + stage * self.row_count - self.stage * self.row_count;
            self.stage = stage;
        }
    }

    #[inline(always)]
    pub fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.row_count
    }
}
