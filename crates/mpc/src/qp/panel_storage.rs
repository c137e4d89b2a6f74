//! Matrices and stages in the layout that the sweeps read.

use std::ops::{Index, IndexMut};

use lqr_core::simd::{Buffer, padded, transpose_columns};

/// A matrix stored by columns, each padded with zeros to whole vectors.
#[derive(Debug, Clone)]
pub(crate) struct Panel {
    pub values: Buffer,
    pub stride: usize,
}

impl Panel {
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self { values: Buffer::zeros(padded(rows) * cols), stride: padded(rows) }
    }

    #[inline(always)]
    pub fn col(&self, j: usize) -> &[f64] {
        &self.values[j * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn col_mut(&mut self, j: usize) -> &mut [f64] {
        &mut self.values[j * self.stride..][..self.stride]
    }

    /// Overwrites the leading entries of column `j`.
    #[inline(always)]
    pub fn set_column(&mut self, j: usize, values: &[f64]) {
        // Columns are short, so a call of `memcpy` would take longer than the copy.
        let ((chunks, rest), column) =
            (values.as_chunks::<4>(), &mut self.col_mut(j)[..values.len()]);
        let (target_chunks, target_rest) = column.as_chunks_mut::<4>();
        if chunks.len() <= 2 {
            (0..2).filter(|&i| i < chunks.len()).for_each(|i| target_chunks[i] = chunks[i]);
        } else {
            target_chunks.copy_from_slice(chunks);
        }
        (0..3).filter(|&i| i < rest.len()).for_each(|i| target_rest[i] = rest[i]);
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.values.copy_from_slice(&other.values);
    }

    #[inline(always)]
    pub fn columns(&self) -> (&[f64], usize) {
        (&self.values, self.stride)
    }

    #[inline(always)]
    pub fn columns_mut(&mut self) -> (&mut [f64], usize) {
        (&mut self.values, self.stride)
    }
}

impl Index<(usize, usize)> for Panel {
    type Output = f64;

    #[inline(always)]
    fn index(&self, (i, j): (usize, usize)) -> &f64 {
        &self.values[j * self.stride + i]
    }
}

impl IndexMut<(usize, usize)> for Panel {
    #[inline(always)]
    fn index_mut(&mut self, (i, j): (usize, usize)) -> &mut f64 {
        &mut self.values[j * self.stride + i]
    }
}

/// Fills `values` with copies of its first `period` entries.
pub(crate) fn repeat_prefix(values: &mut [f64], period: usize) {
    let mut done = period;
    while done < values.len() {
        values.copy_within(..done.min(values.len() - done), done);
        done *= 2;
    }
}

/// A matrix stored with its transpose: forward sweeps read the one, backward sweeps the other.
#[derive(Debug, Clone)]
pub(crate) struct LinearMap {
    pub plain: Panel,
    pub transposed: Panel,
    shape: (usize, usize),
}

impl LinearMap {
    pub fn zeros(rows: usize, cols: usize) -> Self {
        Self {
            plain: Panel::zeros(rows, cols),
            transposed: Panel::zeros(cols, rows),
            shape: (rows, cols),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, i: usize, j: usize, value: f64) {
        self.plain[(i, j)] = value;
        self.transposed[(j, i)] = value;
    }

    /// Sets the leading entries of row `i`.
    pub fn set_row(&mut self, i: usize, values: &[f64]) {
        values.iter().enumerate().for_each(|(j, &value)| self.set(i, j, value));
    }

    /// Call this after writing to `plain`.
    pub fn update_transposed(&mut self) {
        transpose_columns(
            self.plain.columns(),
            self.transposed.columns_mut(),
            (self.shape.1, self.shape.0),
        );
    }

    /// Call this after writing to `transposed`.
    pub fn update_plain(&mut self) {
        transpose_columns(self.transposed.columns(), self.plain.columns_mut(), self.shape);
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        self.transposed.col(i)
    }
}

/// `F` and `C` of a stage.
#[derive(Debug, Clone)]
pub(crate) struct StageModel {
    pub next: LinearMap,
    pub rows: LinearMap,
}

/// A value that all stages share, which single stages may override.
#[derive(Debug, Clone)]
pub(crate) struct PerStage<T> {
    /// The shared value, then that of each stage.
    values: Vec<T>,
    /// The index in `values` of each stage's value.
    indices: Vec<usize>,
    is_time_varying: bool,
}

impl<T: Clone> PerStage<T> {
    pub fn new(value: T) -> Self {
        Self { values: vec![value], indices: Vec::new(), is_time_varying: false }
    }

    /// Overrides every stage. `values` must not be empty.
    pub fn from_values(mut values: Vec<T>) -> Self {
        values.insert(0, values[0].clone());
        Self { indices: (1..values.len()).collect(), values, is_time_varying: true }
    }

    #[inline(always)]
    pub fn at(&self, stage: usize) -> &T {
        &self.values[if self.is_time_varying { self.indices[stage] } else { 0 }]
    }

    pub fn is_time_varying(&self) -> bool {
        self.is_time_varying
    }

    /// Removes all overrides, and returns the shared value.
    pub fn shared_mut(&mut self) -> &mut T {
        if std::mem::take(&mut self.is_time_varying) {
            self.indices.fill(0);
        }
        &mut self.values[0]
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.values.iter_mut()
    }

    /// Overrides one of `stage_count` stages. The value is a copy of an earlier one, so the caller
    /// must write all its entries that can differ. Only the first call allocates.
    #[inline]
    pub fn stage_mut(&mut self, stage: usize, stage_count: usize) -> &mut T {
        if self.indices.is_empty() {
            self.values.resize(stage_count + 1, self.values[0].clone());
            self.indices.resize(stage_count, 0);
        }
        (self.indices[stage], self.is_time_varying) = (stage + 1, true);
        &mut self.values[stage + 1]
    }
}
