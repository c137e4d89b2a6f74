//! The standard form to which every feature is reduced. With `zₖ = (xₖ, uₖ)`:
//!
//! ```text
//! minimize    Σₖ (½ zₖᵀHₖzₖ + hₖᵀzₖ) + ½ x_NᵀPx_N + pᵀx_N + Σᵢ φᵢ(yᵢ)
//! subject to  xₖ₊₁ = Fₖzₖ + cₖ
//! ```
//!
//! The *rows* `y` are `T x_N`, then `Cₖzₖ + dₖ` stage by stage, and each stage's begin with its
//! inputs. `φᵢ` is zero between the row's bounds. Outside, its slope (the row's multiplier) is the
//! distance divided by `inverse_curvature`, up to `penalty`. A hard constraint has zero
//! `inverse_curvature` and an infinite penalty; a soft constraint or an absolute value has a finite
//! penalty; a Huber term has both. A stage is one time step, or with move blocking several.

use std::ops::{Range, RangeInclusive};

use lqr_core::simd::{Buffer, padded};

use super::panel_storage::{LinearMap, Panel, PerStage, StageModel};

/// The dimensions of a stage.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Dimensions {
    pub states: usize,
    pub inputs: usize,
}

impl Dimensions {
    /// The length of `z`.
    #[inline(always)]
    pub fn variable_count(self) -> usize {
        self.states + self.inputs
    }

    /// The padded length of `z`.
    #[inline(always)]
    pub fn stride(self) -> usize {
        padded(self.variable_count())
    }
}

/// What has changed since the last solve; each level implies those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Change {
    Nothing,
    /// `h`, `p`, `c` or `d`.
    Vectors,
    /// The horizon is shorter.
    Shortened,
    /// `F`, `C`, `H` or `P`, or a longer horizon.
    Matrices,
}

#[derive(Debug, Clone)]
pub(crate) struct Problem {
    pub dims: Dimensions,
    pub rows_per_step: usize,
    pub terminal_row_count: usize,
    /// The number of stages, and its maximum.
    pub horizon: usize,
    pub max_horizon: usize,
    /// The first row of each stage, and the stage of each row.
    first_rows: Vec<usize>,
    row_stages: Vec<u32>,
    row_count: usize,
    pub models: PerStage<StageModel>,
    /// `H`.
    pub weights: PerStage<Panel>,
    /// `P`, with the column stride of `H`.
    pub terminal_weight: Panel,
    /// Whether `P` solves the Riccati equation of the last stage.
    pub is_terminal_stationary: bool,
    /// `T`.
    pub terminal_map: LinearMap,
    /// `h`, a column for each stage, and `p`.
    pub gradients: Panel,
    pub terminal_gradient: Buffer,
    /// `c`, a column for each stage, and `d`. Both count as zero unless `has_affine`.
    pub affine: Panel,
    pub row_affine: Buffer,
    pub has_affine: bool,
    pub lower: Buffer,
    pub upper: Buffer,
    pub has_new_bounds: bool,
    pub penalty: Buffer,
    pub inverse_curvature: Buffer,
    /// The rows that are hard if that is feasible, and otherwise soft, in ascending order.
    pub relaxable_rows: Vec<usize>,
    pub has_soft_rows: bool,
    /// The rows of a time step that are cost terms, not constraints.
    pub cost_term_rows: Range<usize>,
    /// The state that each row of a stage equals after the stage, if any: its row of `C` is that of
    /// `F`. Empty if unknown.
    pub next_state_rows: Vec<Option<usize>>,
    /// Whether every row of a stage is an input or one of those states.
    pub has_only_bounds: bool,
    /// If `has_equilibrium`, a `z` that minimizes every stage's cost and that the model keeps constant.
    pub equilibrium: Vec<f64>,
    pub has_equilibrium: bool,
    pub change: Change,
}

impl Problem {
    /// A zero problem with one time step per stage.
    pub fn new(
        dims: Dimensions,
        rows_per_step: usize,
        terminal_row_count: usize,
        horizon: usize,
    ) -> Self {
        Self::with_stage_lengths(dims, rows_per_step, terminal_row_count, &vec![1; horizon])
    }

    /// A zero problem whose stages have the rows of `lengths` time steps.
    pub fn with_stage_lengths(
        dims: Dimensions,
        rows_per_step: usize,
        terminal_row_count: usize,
        lengths: &[usize],
    ) -> Self {
        let (n, p, horizon) = (dims.states, dims.variable_count(), lengths.len());
        let (mut first_rows, mut row_stages) = (Vec::new(), vec![0; padded(terminal_row_count)]);
        for (stage, length) in (0..).zip(lengths) {
            first_rows.push(row_stages.len());
            row_stages.resize(row_stages.len() + length * rows_per_step, stage);
        }
        let row_count = row_stages.len();
        first_rows.push(row_count);
        // The last stage writes whole vectors, so it may overrun by one.
        let capacity = padded(row_count) + padded(1);
        let model =
            StageModel { next: LinearMap::zeros(n, p), rows: LinearMap::zeros(rows_per_step, p) };
        Self {
            dims,
            rows_per_step,
            terminal_row_count,
            horizon,
            max_horizon: horizon,
            first_rows,
            row_stages,
            row_count,
            models: PerStage::new(model),
            weights: PerStage::new(Panel::zeros(p, p)),
            terminal_weight: Panel::zeros(p, n),
            is_terminal_stationary: false,
            terminal_map: LinearMap::zeros(terminal_row_count, n),
            gradients: Panel::zeros(p, horizon),
            terminal_gradient: Buffer::zeros(p),
            affine: Panel::zeros(n, horizon),
            row_affine: Buffer::zeros(capacity),
            has_affine: false,
            lower: Buffer::filled(capacity, f64::NEG_INFINITY),
            upper: Buffer::filled(capacity, f64::INFINITY),
            has_new_bounds: true,
            penalty: Buffer::filled(capacity, f64::INFINITY),
            inverse_curvature: Buffer::zeros(capacity),
            relaxable_rows: Vec::new(),
            has_soft_rows: false,
            cost_term_rows: 0..0,
            next_state_rows: Vec::new(),
            has_only_bounds: false,
            equilibrium: vec![0.0; p],
            has_equilibrium: false,
            change: Change::Matrices,
        }
    }

    #[inline]
    pub fn mark_changed(&mut self, change: Change) {
        self.change = self.change.max(change);
    }

    #[inline]
    pub fn set_horizon(&mut self, horizon: usize) {
        if horizon != self.horizon {
            let is_reusable = horizon < self.horizon && !self.is_time_varying();
            self.mark_changed(if is_reusable { Change::Shortened } else { Change::Matrices });
            self.truncate(horizon, self.first_rows[horizon]);
        }
    }

    /// Keeps `horizon` stages, and of the last only the rows below `row_count`.
    pub fn truncate(&mut self, horizon: usize, row_count: usize) {
        (self.horizon, self.row_count, self.has_new_bounds) = (horizon, row_count, true);
    }

    #[inline]
    pub fn set_bounds(&mut self, row: usize, bounds: &RangeInclusive<f64>) {
        (self.lower[row], self.upper[row]) = (*bounds.start(), *bounds.end());
        self.has_new_bounds = true;
    }

    #[inline]
    pub fn is_time_varying(&self) -> bool {
        self.models.is_time_varying() || self.weights.is_time_varying()
    }

    /// Whether every stage has the same feedback gain.
    pub fn is_stationary(&self) -> bool {
        self.is_terminal_stationary && !self.is_time_varying()
    }

    /// Whether `h` or `p` is nonzero.
    pub fn has_gradients(&self) -> bool {
        let gradients = &self.gradients.values[..self.horizon * self.gradients.stride];
        let is_nonzero =
            |chunk: &[f64]| chunk.iter().fold(false, |any, &value| any | (value != 0.0));
        is_nonzero(&self.terminal_gradient) || gradients.chunks(64).any(is_nonzero)
    }

    /// The work of a factorization in multiplications, with small stages charged for their latency.
    #[inline]
    pub fn factor_work(&self) -> f64 {
        let (n, p, stride) = (self.dims.states, self.dims.variable_count(), self.dims.stride());
        let extra_rows = self.row_count - self.first_rows[0] - self.horizon * self.rows_per_step;
        (self.horizon * (1000 + 2 * n * p * stride) + extra_rows * (300 + p * stride)) as f64
    }

    /// The work of a backward and a forward sweep.
    #[inline(always)]
    pub fn solve_work(&self) -> f64 {
        let column_count = 4 * self.horizon * self.dims.variable_count() + 2 * self.row_count;
        (700 * self.horizon + column_count * self.dims.stride()) as f64
    }

    #[inline(always)]
    pub fn first_row(&self, stage: usize) -> usize {
        self.first_rows[stage]
    }

    #[inline(always)]
    pub fn stage_rows(&self, stage: usize) -> Range<usize> {
        self.first_rows[stage]..self.first_rows[stage + 1].min(self.row_count)
    }

    /// One past the last row.
    #[inline(always)]
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// All rows, without the padding after the terminal ones.
    pub fn rows(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (0..self.terminal_row_count).chain(self.first_row(0)..self.row_count)
    }

    /// Zeros, one for each row of the maximum horizon.
    pub fn row_buffer(&self) -> Buffer {
        Buffer::zeros(self.lower.len())
    }

    /// The stage of a row, which is the horizon for a terminal row, and its index there.
    #[inline(always)]
    pub fn locate(&self, row: usize) -> (usize, usize) {
        if row < self.first_row(0) {
            return (self.horizon, row);
        }
        let stage = self.row_stages[row] as usize;
        (stage, row - self.first_rows[stage])
    }

    /// The number of stages, the terminal state included, that cover rows `first` to `last`.
    pub fn count_stages(&self, first: usize, last: usize) -> usize {
        let is_terminal = first < self.terminal_row_count;
        if is_terminal { self.horizon + 1 } else { self.locate(last.max(self.first_row(0))).0 + 1 }
    }

    /// A row's coefficients, on `z` or on the terminal state.
    pub fn coefficients(&self, row: usize) -> &[f64] {
        match self.locate(row) {
            (stage, index) if stage == self.horizon => self.terminal_map.row(index),
            (stage, index) => self.models.at(stage).rows.row(index),
        }
    }

    /// `Σ |coefficient| · magnitude` over the entries of `z`. `magnitudes` must be padded.
    pub fn sum_row_magnitudes(&self, row: usize, magnitudes: &[f64]) -> f64 {
        // Four independent sums, which the compiler vectorizes.
        let (mut sums, coefficients) = ([0.0; 4], self.coefficients(row).as_chunks::<4>().0);
        for (coefficients, magnitudes) in coefficients.iter().zip(magnitudes.as_chunks::<4>().0) {
            (0..4).for_each(|i| sums[i] += coefficients[i].abs() * magnitudes[i]);
        }
        sums.iter().sum()
    }

    pub fn is_bounded(&self, row: usize) -> bool {
        self.lower[row].is_finite() || self.upper[row].is_finite()
    }

    /// Whether `row` is an input of its stage.
    pub fn is_input(&self, row: usize) -> bool {
        row >= self.first_row(0) && self.locate(row).1 < self.dims.inputs
    }

    /// Whether the relaxable rows have finite penalties.
    pub fn is_relaxed(&self) -> bool {
        self.relaxable_rows.first().is_some_and(|&row| self.penalty[row].is_finite())
    }

    pub fn is_cost_term(&self, row: usize) -> bool {
        row >= self.first_row(0) && self.cost_term_rows.contains(&self.locate(row).1)
    }

    /// The bound at which a row is active when its multiplier has the sign of `side`, and the range
    /// of the multiplier there.
    #[inline(always)]
    pub fn get_active_bound(&self, row: usize, side: f64) -> (f64, [f64; 2]) {
        let (lower, upper, penalty) = (self.lower[row], self.upper[row], self.penalty[row]);
        if lower == upper {
            (lower, [-penalty, penalty])
        } else if side > 0.0 {
            (upper, [0.0, penalty])
        } else {
            (lower, [-penalty, 0.0])
        }
    }
}
