//! The regressors available to one output, and the subsets of them that form a model.

use std::ops::Range;

use lqr_core::Rng;

use super::Forecaster;
use super::history::{MAX_LAGS, NOISE_ORDER};

/// The most lags of an output in its own equation.
pub(super) const MAX_ORDER: usize = 8;
/// The most coefficients of a model.
pub(super) const MAX_SIZE: usize = 56;
/// The outputs, the inputs, the disturbances and the transient.
pub(super) const MAX_TERMS: usize = 3 * Forecaster::MAX_SIGNALS + 1;
/// The negative log prior, in nats, of a coefficient and of another output as a regressor, and its
/// slope in the logarithm of a dead time.
const SIZE_PENALTY: f64 = 0.7;
const CROSS_PENALTY: f64 = 4.0;
const DEAD_TIME_PENALTY: f64 = 1.5;

/// The columns of one output's regression. A *term* is a signal: the outputs, then the inputs and
/// disturbances, then the transient. A column is the sum of some consecutive lags of a term.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub output: usize,
    pub output_count: usize,
    /// The lags of each column.
    pub lags: Vec<Range<usize>>,
    /// The columns of each term.
    pub columns: Vec<Range<usize>>,
}

impl Layout {
    /// With many signals, long lags share a column, which bounds the size of the normal equations.
    pub fn new(output: usize, output_count: usize, exogenous_count: usize) -> Self {
        let cross_order = (12 / output_count).clamp(2, 4);
        let tap_count = (4 * MAX_LAGS / (exogenous_count + 1)).clamp(10, MAX_LAGS);
        let get_edge = |tap: usize| tap + (MAX_LAGS - tap_count) * tap.pow(3) / tap_count.pow(3);
        let (mut lags, mut columns) = (Vec::new(), Vec::new());
        for term in 0..=output_count + exogenous_count {
            let first = lags.len();
            let order = match term {
                _ if term == output => MAX_ORDER,
                _ if term < output_count => cross_order,
                _ if term < output_count + exogenous_count => 0,
                _ => NOISE_ORDER,
            };
            match order {
                0 => lags.extend((0..tap_count).map(|tap| get_edge(tap)..get_edge(tap + 1))),
                _ => lags.extend((0..order).map(|lag| lag..lag + 1)),
            }
            columns.push(first..lags.len());
        }
        Self { output, output_count, lags, columns }
    }

    /// The index of the last term.
    pub fn transient(&self) -> usize {
        self.columns.len() - 1
    }

    /// The terms of the inputs and disturbances.
    pub fn exogenous(&self) -> Range<usize> {
        self.output_count..self.transient()
    }

    /// The column after all regressors, which holds the output's next move filtered by `A₀`.
    pub fn response(&self) -> usize {
        self.lags.len()
    }
}

/// For each term, the first of its columns that a model uses, and their number.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Structure([[u8; 2]; MAX_TERMS]);

impl Structure {
    /// The model in which no signal has an effect.
    pub fn new(layout: &Layout) -> Self {
        let mut windows = [[0; 2]; MAX_TERMS];
        windows[layout.transient()] = [0, NOISE_ORDER as u8];
        Self(windows)
    }

    #[inline(always)]
    pub fn get_columns(&self, layout: &Layout, term: usize) -> Range<usize> {
        let [offset, width] = self.0[term].map(usize::from);
        let first = layout.columns[term].start + offset;
        first..first + width
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|&[_, width]| usize::from(width)).sum()
    }

    /// The negative log prior probability, plus the small-sample correction of AICc.
    pub fn compute_penalty(&self, layout: &Layout, sample_count: f64) -> f64 {
        let offsets = layout.exogenous().map(|term| usize::from(self.0[term][0]));
        let others =
            (0..layout.output_count).filter(|&term| term != layout.output && self.0[term][1] > 0);
        compute_size_penalty(self.size(), sample_count)
            + CROSS_PENALTY * others.count() as f64
            + offsets.filter(|&offset| offset > 0).map(compute_dead_time_penalty).sum::<f64>()
    }

    pub fn with_window(
        mut self,
        layout: &Layout,
        term: usize,
        offset: usize,
        width: usize,
    ) -> Self {
        self.set_window(layout, term, offset as isize, width as isize);
        self
    }

    /// A random neighbor: one term is added, moved, resized or removed, or all terms change together.
    pub fn propose(mut self, layout: &Layout, rng: &mut Rng) -> Self {
        let exogenous = layout.exogenous();
        let change = [-2, -1, -1, 1, 1, 2][rng.uniform_index(6)];
        let term = exogenous.start + rng.uniform_index(exogenous.len());
        let [offset, width] = self.0[term].map(isize::from);
        match rng.uniform_index(9) {
            0 => self.resize(layout, rng.uniform_index(layout.output_count), change),
            1 => self.resize(layout, layout.output, change),
            kind @ (2 | 3) => {
                // A pole that belongs to one signal is a common factor in the numerators of the others.
                self.resize(layout, layout.output, if kind == 2 { change } else { 0 });
                for term in exogenous {
                    let width = isize::from(self.0[term][1]);
                    self.resize(layout, term, if width > 0 { change.max(1 - width) } else { 0 });
                }
            }
            4 => {
                // A dense model of low order, from which the search can leave a local optimum.
                let order = rng.uniform_index(5) as isize;
                let width = order.max(1) + rng.uniform_index(2) as isize;
                (0..layout.output_count).for_each(|term| self.set_window(layout, term, 0, 0));
                self.set_window(layout, layout.output, 0, order);
                exogenous
                    .for_each(|term| self.set_window(layout, term, self.0[term][0].into(), width));
            }
            _ if width == 0 => self.set_window(layout, term, 0, change.abs()),
            5 => self.resize(layout, term, change),
            6 => self.set_window(layout, term, offset - change, width + change),
            7 => self.set_window(layout, term, offset + change, width),
            _ => self.set_window(layout, term, 0, offset + width),
        }
        self
    }

    fn resize(&mut self, layout: &Layout, term: usize, change: isize) {
        let [offset, width] = self.0[term].map(isize::from);
        self.set_window(layout, term, offset, width + change);
    }

    fn set_window(&mut self, layout: &Layout, term: usize, offset: isize, width: isize) {
        let count = layout.columns[term].len() as isize;
        let offset = if width > 0 { offset.clamp(0, count - 1) } else { 0 };
        let width = width.clamp(0, count - offset);
        self.0[term] = [offset as u8, width as u8];
    }
}

/// The negative log prior of this many coefficients, plus the small-sample correction of AICc. It
/// grows with the record, which makes even negligible model errors significant.
pub(super) fn compute_size_penalty(size: usize, sample_count: f64) -> f64 {
    size as f64
        * (SIZE_PENALTY * sample_count / (sample_count + 200.0) + size as f64 / sample_count)
}

pub(super) fn compute_dead_time_penalty(offset: usize) -> f64 {
    DEAD_TIME_PENALTY * (1.0 + offset as f64).ln()
}
