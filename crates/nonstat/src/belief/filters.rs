//! Sixteen Kalman filters for `y = Θz + w`, one in each vector lane.
//!
//! Each holds a [`MatrixNormal`]. The kernels are inlined into their caller, which chooses the
//! instruction set. A regressor may be shorter than the filters; the rest then counts as zero.

use lqr_core::Matrix;
use lqr_core::lanes::{LANES, Lanes, Pack, dot};
use sysid::MatrixNormal;

use super::StateVisitor;

#[derive(Debug, Clone)]
pub(super) struct Filters {
    outputs: usize,
    /// Column after column.
    mean: Vec<Lanes>,
    /// The lower triangle, row after row.
    column_covariance: Vec<Lanes>,
    /// `Sz` and `y − Θz` of the last prediction.
    gain: Vec<Lanes>,
    pub error: Vec<Lanes>,
}

/// How a row fits each filter.
#[derive(Clone, Copy)]
pub(super) struct Fit {
    /// `zᵀSz`.
    pub leverage: Lanes,
    /// `eᵀW⁻¹e`.
    pub mahalanobis_squared: Lanes,
}

impl Filters {
    pub fn new(outputs: usize, regressors: usize) -> Self {
        let zeros = |count| vec![Lanes::default(); count];
        Self {
            outputs,
            mean: zeros(outputs * regressors),
            column_covariance: zeros(row_start(regressors)),
            gain: zeros(regressors),
            error: zeros(outputs),
        }
    }

    /// Compares `y` with each filter's prediction. `whitener` is an upper triangle `U` with
    /// `UUᵀ = W⁻¹`.
    #[inline(always)]
    pub fn predict(&mut self, z: &[f64], y: &[f64], whitener: &Matrix) -> Fit {
        for (error, &y) in self.error.iter_mut().zip(y) {
            store(error, splat(y));
        }
        for (j, &z_j) in z.iter().enumerate() {
            let row = &self.column_covariance[row_start(j)..][..=j];
            let mut sum = row[j] * z_j;
            for ((gain, &entry), &z_k) in self.gain[..j].iter_mut().zip(row).zip(z) {
                sum = sum + entry * z_k;
                store(gain, *gain + entry * z_j);
            }
            self.gain[j] = sum;
            for (error, &entry) in self.error.iter_mut().zip(&self.mean[j * self.outputs..]) {
                store(error, *error - entry * z_j);
            }
        }
        let mut mahalanobis_squared = Lanes::default();
        for i in 0..self.outputs {
            let white = dot::<Lanes, f64>(&self.error[..=i], whitener.col(i));
            mahalanobis_squared = mahalanobis_squared + white * white;
        }
        let leverage = dot::<Lanes, f64>(&self.gain[..z.len()], z);
        Fit {
            leverage: map(leverage, |value| if value > 0.0 { value } else { 0.0 }),
            mahalanobis_squared,
        }
    }

    /// Conditions on the row last predicted. `inverse` is one over its predictive variance.
    #[inline(always)]
    pub fn correct(&mut self, active: usize, inverse: Lanes) {
        for j in 0..active {
            let step = self.gain[j] * inverse;
            for (entry, &gain) in
                self.column_covariance[row_start(j)..][..=j].iter_mut().zip(&self.gain)
            {
                store(entry, *entry - step * gain);
            }
            for (entry, &error) in self.mean[j * self.outputs..].iter_mut().zip(&self.error) {
                store(entry, *entry + step * error);
            }
        }
    }

    pub fn visit_state(&mut self, visitor: &mut dyn StateVisitor) {
        self.mean.iter_mut().for_each(|entry| visitor.visit_numbers("bank.means", &mut entry.0));
        for entry in &mut self.column_covariance {
            visitor.visit_numbers("bank.covariances", &mut entry.0);
        }
    }

    /// `Sⱼⱼ`.
    #[inline(always)]
    pub fn variance(&mut self, j: usize) -> &mut Lanes {
        &mut self.column_covariance[row_start(j) + j]
    }

    /// Gives every lane the same distribution.
    #[inline(always)]
    pub fn fill(&mut self, belief: &MatrixNormal) {
        self.load(
            belief,
            #[inline(always)]
            |entry, value| store(entry, splat(value)),
        );
    }

    pub fn set_lane(&mut self, lane: usize, belief: &MatrixNormal) {
        self.load(belief, |entry, value| entry.0[lane] = value);
    }

    #[inline(always)]
    fn load(&mut self, belief: &MatrixNormal, set: impl Fn(&mut Lanes, f64)) {
        for j in 0..self.gain.len() {
            for (entry, &value) in self.mean[j * self.outputs..].iter_mut().zip(belief.mean.col(j))
            {
                set(entry, value);
            }
            let row = &mut self.column_covariance[row_start(j)..][..=j];
            for (entry, &value) in row.iter_mut().zip(belief.column_covariance.col(j)) {
                set(entry, value);
            }
        }
    }

    pub fn copy_lane(&mut self, to: usize, from: usize) {
        self.mean
            .iter_mut()
            .chain(&mut self.column_covariance)
            .for_each(|entry| entry.0[to] = entry.0[from]);
    }

    pub fn copy_lane_from(&mut self, to: usize, other: &Self, from: usize) {
        for (destination, source) in
            [(&mut self.mean, &other.mean), (&mut self.column_covariance, &other.column_covariance)]
        {
            destination
                .iter_mut()
                .zip(source)
                .for_each(|(destination, source)| destination.0[to] = source.0[from]);
        }
    }

    /// The mean and column covariance of the mixture, over the first `active` regressors. The filters'
    /// disagreement `Δ` adds `ΔᵀW⁻¹Δ / n` to the latter.
    #[inline(always)]
    pub fn collapse(
        &mut self,
        weights: Lanes,
        active: usize,
        whitener: &Matrix,
        deviations: &mut [Lanes],
        out: &mut MatrixNormal,
    ) {
        let n = self.outputs;
        for j in 0..active {
            let column = &mut deviations[j * n..][..n];
            for (i, mean) in out.mean.col_mut(j).iter_mut().enumerate() {
                *mean = total(weights * self.mean[j * n + i]);
                store(&mut column[i], self.mean[j * n + i] - splat(*mean));
            }
            for i in (0..n).rev() {
                column[i] = dot::<Lanes, f64>(&column[..=i], whitener.col(i));
            }
            for k in 0..=j {
                let between = dot::<Lanes, Lanes>(&deviations[j * n..][..n], &deviations[k * n..]);
                let entry = self.column_covariance[row_start(j) + k] + between * (1.0 / n as f64);
                let value = total(weights * entry);
                (out.column_covariance[(j, k)], out.column_covariance[(k, j)]) = (value, value);
            }
            out.column_covariance[(j, j)] = out.column_covariance[(j, j)].abs();
        }
    }
}

/// An assignment that keeps the compiler from vectorizing the loop around it. The lanes are the
/// vectors already; across a loop it would gather and scatter, many times slower.
#[inline(always)]
pub(super) fn store(destination: &mut Lanes, value: Lanes) {
    *destination = value;
    std::hint::black_box(());
}

#[inline(always)]
fn row_start(j: usize) -> usize {
    j * (j + 1) / 2
}

#[inline(always)]
pub(super) fn splat(value: f64) -> Lanes {
    Lanes([value; LANES])
}

#[inline(always)]
pub(super) fn map(lanes: Lanes, function: impl Fn(f64) -> f64) -> Lanes {
    Lanes::from_fn(
        #[inline(always)]
        |l| function(lanes.0[l]),
    )
}

/// The sum over the lanes, in an order that vectorizes.
#[inline(always)]
pub(super) fn total(lanes: Lanes) -> f64 {
    let mut sums = [0.0; 4];
    for l in 0..4 {
        sums[l] = (lanes.0[l] + lanes.0[l + 8]) + (lanes.0[l + 4] + lanes.0[l + 12]);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
