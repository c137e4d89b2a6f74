//! Scores every dead time of one signal at once, given the rest of a model.

use lqr_core::lanes::dispatch_simd;

use super::history::MAX_LAGS;
use super::normal_equations::NormalEquations;
use super::posterior::{PRIOR_DECAY, Posterior, PriorScale};
use super::structure::{Layout, MAX_SIZE, compute_dead_time_penalty, compute_size_penalty};

/// The most coefficients in a window.
const MAX_WIDTH: usize = 4;

type Row = [f64; MAX_LAGS + MAX_WIDTH];

/// The best window of a term that starts at some column.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Window {
    pub offset: usize,
    pub width: usize,
    /// As [`Posterior::score`].
    pub score: f64,
}

/// A window's evidence follows from the Schur complement of the other regressors, which is formed
/// for all windows together. That costs about as much as one evaluation of a structure.
#[derive(Debug, Clone)]
pub(super) struct WindowScan {
    /// `L⁻¹ Φᵀφ` for each of the term's columns `φ`.
    projections: Vec<Row>,
    windows: [Window; MAX_LAGS],
}

impl WindowScan {
    pub fn new() -> Self {
        Self { projections: vec![[0.0; _]; MAX_SIZE], windows: [Window::default(); _] }
    }

    /// The best window of `term` at each offset, in one lane. `base` must not have that term.
    pub fn score_windows(
        &mut self,
        base: &Posterior,
        (term, lane): (usize, usize),
        layout: &Layout,
        equations: &NormalEquations,
        scale: PriorScale,
    ) -> &[Window] {
        let (columns, size) = (layout.columns[term].clone(), base.structure.size());
        let get_sum = |a: usize, b: usize| equations.get_row(a.max(b))[a.min(b)].0[lane];
        // The complement's diagonals, and its column for the response.
        let (mut bands, mut products): ([Row; MAX_WIDTH], Row) = ([[0.0; _]; _], [0.0; _]);
        for (offset, column) in columns.clone().enumerate() {
            products[offset] = get_sum(column, layout.response());
            for (band, other) in bands.iter_mut().zip(column..columns.end) {
                band[offset] = get_sum(column, other);
            }
        }
        let squares = bands[0];
        dispatch_simd(
            #[inline(always)]
            || {
                for i in 0..size {
                    let (mut row, factor): (Row, _) = ([0.0; _], base.get_factor_row(i));
                    for (entry, column) in row.iter_mut().zip(columns.clone()) {
                        *entry = get_sum(column, base.columns[i]);
                    }
                    for (earlier, entry) in self.projections[..i].iter().zip(factor) {
                        (0..MAX_LAGS).for_each(|k| row[k] -= entry.0[lane] * earlier[k]);
                    }
                    let response = base.get_factor_row(size)[i].0[lane];
                    (0..MAX_LAGS).for_each(|k| products[k] -= response * row[k]);
                    let scaled = row.map(|entry| entry * factor[i].0[lane]);
                    for (distance, band) in bands.iter_mut().enumerate() {
                        (0..MAX_LAGS).for_each(|k| band[k] -= scaled[k] * row[k + distance]);
                    }
                    self.projections[i] = row;
                }
            },
        );
        let count = equations.sample_count;
        let (residual, relative_precision) =
            (base.noise_variance.0[lane] * count, scale.compute_signal_precision().0[lane]);
        let base_score = base.scores.0[lane] - compute_size_penalty(size, count);
        for offset in 0..columns.len() {
            let mut best = Window { offset, width: 0, score: f64::INFINITY };
            let mut precision = relative_precision * squares[offset];
            let (mut factor, mut pivots) = ([[0.0; MAX_WIDTH]; MAX_WIDTH], [0.0; MAX_WIDTH]);
            let (mut solved, mut fraction, mut determinant) = ([0.0; MAX_WIDTH], 1.0, 1.0);
            for i in 0..MAX_WIDTH.min(columns.len() - offset).min(MAX_SIZE - size) {
                let (mut pivot, mut product) = (bands[0][offset + i], products[offset + i]);
                for j in 0..i {
                    let known: f64 = (0..j).map(|k| factor[i][k] * factor[j][k] * pivots[k]).sum();
                    factor[i][j] = (bands[i - j][offset + j] - known) / pivots[j];
                    pivot -= factor[i][j] * factor[i][j] * pivots[j];
                    product -= factor[i][j] * solved[j];
                }
                (pivots[i], solved[i]) = (pivot.max(0.0) + precision, product);
                fraction -= product * product / (pivots[i] * residual);
                determinant *= pivots[i] / precision;
                precision /= PRIOR_DECAY;
                // NaN for a signal that has not moved.
                let score = 0.5 * (count * fraction.ln() + determinant.ln())
                    + compute_size_penalty(size + i + 1, count);
                if score < best.score {
                    (best.width, best.score) = (i + 1, score);
                }
            }
            best.score += base_score + compute_dead_time_penalty(offset);
            self.windows[offset] = best;
        }
        &self.windows[..columns.len()]
    }
}
