//! The sufficient statistics of one output's regression, with one noise polynomial in each SIMD lane.

use lqr_core::lanes::{LANES, Lanes, Pack};
use lqr_core::simd::{F64x8, Simd, WIDTH};
use lqr_core::with_simd;

use super::structure::Layout;

/// The most rows that are added in one pass over the sums, which is limited by memory bandwidth.
pub(super) const MAX_BATCH: usize = 4;

/// The start of a row of a packed lower triangle.
#[inline(always)]
pub(super) fn locate_row(row: usize) -> usize {
    row * (row + 1) / 2
}

#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &Lanes, half: usize) -> F64x8<S> {
    const { assert!(LANES == 2 * WIDTH) };
    F64x8::load(simd, &values.0, half * WIDTH)
}

#[inline(always)]
pub(super) fn invert(values: Lanes) -> Lanes {
    Lanes::from_fn(|lane| values.0[lane].recip())
}

/// The discounted sums `Σ φφᵀ` over all columns of a [`Layout`], followed by the response.
#[derive(Debug, Clone)]
pub(super) struct NormalEquations {
    /// The lower triangle, row by row.
    sums: Vec<Lanes>,
    pub sample_count: f64,
    /// A lower bound on the noise variance, from the sensor's resolution.
    pub quantization_variance: f64,
    /// The squared residual with which the transient began.
    pub transient_square: Lanes,
    /// The part of the negative log evidence that belongs to marginalized transients.
    pub evidence_offset: Lanes,
    /// Rows that are not in the sums yet, stored column by column, with their weights, their number
    /// and the forgetting factor that is due.
    batch: Vec<[Lanes; MAX_BATCH]>,
    weights: [Lanes; MAX_BATCH],
    batch_size: usize,
    forgetting_factor: f64,
}

impl NormalEquations {
    pub fn new(layout: &Layout) -> Self {
        Self {
            sums: vec![Lanes::default(); locate_row(layout.response() + 1)],
            sample_count: 0.0,
            quantization_variance: 0.0,
            transient_square: Lanes::default(),
            evidence_offset: Lanes::default(),
            batch: vec![Default::default(); layout.response() + 1],
            weights: Default::default(),
            batch_size: 0,
            forgetting_factor: 1.0,
        }
    }

    pub fn clear(&mut self) {
        self.sums.fill(Lanes::default());
        (self.sample_count, self.evidence_offset) = Default::default();
    }

    /// Copies the sums, without the batch.
    pub fn copy_from(&mut self, other: &Self) {
        self.sums.copy_from_slice(&other.sums);
        self.sample_count = other.sample_count;
        self.transient_square = other.transient_square;
        self.evidence_offset = other.evidence_offset;
        (self.batch_size, self.forgetting_factor) = (0, 1.0);
    }

    #[inline(always)]
    pub fn get_row(&self, row: usize) -> &[Lanes] {
        &self.sums[locate_row(row)..][..=row]
    }

    #[inline(always)]
    pub fn get_square(&self, column: usize) -> Lanes {
        self.sums[locate_row(column) + column]
    }

    /// Discounts the earlier data by `forgetting_factor`, and adds a row to the batch.
    pub fn push_row(&mut self, row: &[Lanes], weight: f64, forgetting_factor: f64) {
        if self.batch_size == MAX_BATCH {
            self.flush();
        }
        self.batch.iter_mut().zip(row).for_each(|(rows, &entry)| rows[self.batch_size] = entry);
        self.weights[self.batch_size] = Lanes([weight; LANES]);
        self.batch_size += 1;
        self.forgetting_factor *= forgetting_factor;
    }

    /// Adds the batch to the sums.
    pub fn flush(&mut self) {
        match self.batch_size {
            0 => return,
            1 => self.add_batch::<1>(),
            2 => self.add_batch::<2>(),
            3 => self.add_batch::<3>(),
            _ => self.add_batch::<MAX_BATCH>(),
        }
        self.sample_count = self.forgetting_factor * self.sample_count + self.batch_size as f64;
        self.evidence_offset = self.evidence_offset * self.forgetting_factor;
        (self.batch_size, self.forgetting_factor) = (0, 1.0);
    }

    fn add_batch<const SIZE: usize>(&mut self) {
        let (batch, factor) = (&self.batch[..], self.forgetting_factor);
        with_simd!(|simd| for (i, rows) in batch.iter().enumerate() {
            let sums = &mut self.sums[locate_row(i)..][..=i];
            for half in 0..2 {
                let mut scaled = [F64x8::splat(simd, 0.0); SIZE];
                for k in 0..SIZE {
                    scaled[k] = load(simd, &rows[k], half) * load(simd, &self.weights[k], half);
                }
                for (sum, entries) in sums.iter_mut().zip(batch) {
                    let mut total = load(simd, sum, half) * F64x8::splat(simd, factor);
                    for k in 0..SIZE {
                        total = scaled[k].mul_add(load(simd, &entries[k], half), total);
                    }
                    total.store(&mut sum.0, half * WIDTH);
                }
            }
        });
    }

    /// Adds residual energy that is orthogonal to every regressor.
    pub fn add_residual(&mut self, residual: Lanes) {
        let last = self.sums.len() - 1;
        self.sums[last] = self.sums[last] + residual * residual;
    }

    /// The noise variance over the prior variance of the transient's coefficients, which is wide
    /// enough for its first residual, a typical move and the noise.
    #[inline(always)]
    pub fn compute_transient_precision(&self, noise_variance: Lanes) -> Lanes {
        let mean_square = self.sums[self.sums.len() - 1].0[0] / self.sample_count;
        Lanes::from_fn(|lane| {
            let ratio = (self.transient_square.0[lane] + mean_square) / noise_variance.0[lane];
            (4.0 * (1.0 + ratio.min(1e9))).recip()
        })
    }

    /// Integrates out the transient's coefficients (a Schur complement), which frees its columns.
    pub fn marginalize_transient(&mut self, layout: &Layout, noise_variance: Lanes) {
        self.flush();
        let precision = self.compute_transient_precision(noise_variance);
        let columns = layout.columns[layout.transient()].clone();
        if self.get_square(columns.start).0[0] == 0.0 {
            return;
        }
        for (k, column) in columns.clone().enumerate() {
            for (other, rows) in self.batch.iter_mut().enumerate() {
                rows[k] = self.sums[locate_row(other.max(column)) + other.min(column)];
            }
            for earlier in 0..k {
                let scale = self.weights[earlier] * self.batch[column][earlier];
                self.batch.iter_mut().for_each(|rows| rows[k] = rows[k] + scale * rows[earlier]);
            }
            let square = self.batch[column][k];
            let pivot = Lanes::from_fn(|l| square.0[l].max(0.0)) + precision;
            self.weights[k] = invert(pivot) * -1.0;
            let ratio = pivot * invert(precision);
            self.evidence_offset = self.evidence_offset + Lanes::from_fn(|l| 0.5 * ratio.0[l].ln());
        }
        self.add_batch::<{ super::history::NOISE_ORDER }>();
        for (column, other) in columns.flat_map(|c| (0..self.batch.len()).map(move |o| (c, o))) {
            self.sums[locate_row(other.max(column)) + other.min(column)] = Lanes::default();
        }
    }
}
