//! Least squares by QR factorization of a tall matrix that arrives row by row.

use lqr_core::Matrix;
use lqr_core::lanes::{self, LANES, Lanes};
use lqr_core::vector::{add_scaled, dot, norm};

const VECTORS_PER_COLUMN: usize = 8;
const BLOCK_ROWS: usize = VECTORS_PER_COLUMN * LANES;
type Column = [Lanes; VECTORS_PER_COLUMN];
/// A regressor is dependent if the earlier ones explain all but this fraction of its norm.
const RANK_TOLERANCE: f64 = 1e-12;

/// `R` in `X = QR`, by Householder reflections of a block of rows at a time. Unlike `XᵀX`, it
/// does not square the condition number.
#[derive(Debug, Clone)]
pub(crate) struct StreamingQr {
    /// `Rᵀ`, so that a reflection changes one column.
    lower: Matrix,
    /// Pending rows, column-major.
    block: Vec<Column>,
    pending_count: usize,
    row_count: usize,
}

impl StreamingQr {
    pub fn new(column_count: usize) -> Self {
        let lower = Matrix::zeros(column_count, column_count);
        let block = vec![Column::default(); column_count];
        Self { lower, block, pending_count: 0, row_count: 0 }
    }

    #[inline]
    pub fn push(&mut self, row: &[f64]) {
        let (vector, lane) =
            (self.pending_count / LANES % VECTORS_PER_COLUMN, self.pending_count % LANES);
        for (column, &value) in self.block.iter_mut().zip(row) {
            column[vector].0[lane] = value;
        }
        self.pending_count += 1;
        self.row_count += 1;
        if self.pending_count == BLOCK_ROWS {
            self.flush();
        }
    }

    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// Returns `R`, whose columns have the same inner products as those of `X`.
    pub fn compute_factor(&mut self) -> Matrix {
        self.flush();
        self.lower.transpose()
    }

    /// Regresses the remaining columns on the first `regressor_count`.
    pub fn solve(&mut self, regressor_count: usize) -> Regression {
        let (mut r, mut pivots) = (self.compute_factor(), Vec::new());
        for j in 0..regressor_count {
            let rank = pivots.len();
            if norm(&r.col(j)[rank..]) > RANK_TOLERANCE * norm(r.col(j)) {
                (rank + 1..=j).for_each(|below| rotate_rows(&mut r, j, rank, below));
                pivots.push(j);
            }
        }
        Regression { r, regressor_count, pivots, row_count: self.row_count }
    }

    fn flush(&mut self) {
        for row in std::mem::take(&mut self.pending_count)..BLOCK_ROWS {
            self.block.iter_mut().for_each(|column| column[row / LANES].0[row % LANES] = 0.0);
        }
        lanes::dispatch_simd(
            #[inline(always)]
            || {
                for j in 0..self.block.len() {
                    reflect(&mut self.lower.col_mut(j)[j..], &mut self.block[j..]);
                }
            },
        );
    }
}

/// Eliminates the first of `columns` against `row[0]`, and reflects the others to match.
#[inline(always)]
fn reflect(row: &mut [f64], columns: &mut [Column]) {
    let Some((pivot, rest)) = columns.split_first_mut() else { return };
    let pivot_square = dot_columns(pivot, pivot);
    if pivot_square < f64::MIN_POSITIVE {
        return;
    }
    // H = I − vvᵀ/(−βv₀) with v = (row₀ − β, pivot) maps (row₀, pivot) to (β, 0).
    let beta = -(row[0] * row[0] + pivot_square).sqrt().copysign(row[0]);
    let head = row[0] - beta;
    let scale = 1.0 / (beta * head);
    row[0] = beta;
    for (entry, column) in row[1..].iter_mut().zip(rest) {
        let projection = scale * (head * *entry + dot_columns(pivot, column));
        *entry += projection * head;
        for k in 0..VECTORS_PER_COLUMN {
            column[k] = column[k] + pivot[k] * projection;
        }
    }
}

#[inline(always)]
fn dot_columns(a: &Column, b: &Column) -> f64 {
    // Without the barrier, the compiler narrows all products to the width of the final sum.
    let Lanes(sums) = std::hint::black_box(lanes::dot(a, b));
    let eight: [f64; 8] = std::array::from_fn(|i| sums[i] + sums[i + 8]);
    let four: [f64; 4] = std::array::from_fn(|i| eight[i] + eight[i + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

/// The Givens rotation of two rows that zeroes `r[(below, column)]`.
fn rotate_rows(r: &mut Matrix, column: usize, above: usize, below: usize) {
    let (a, b) = (r[(above, column)], r[(below, column)]);
    if b == 0.0 {
        return;
    }
    let (cos, sin) = (a / a.hypot(b), b / a.hypot(b));
    for j in column..r.cols() {
        let (a, b) = (r[(above, j)], r[(below, j)]);
        (r[(above, j)], r[(below, j)]) = (cos * a + sin * b, cos * b - sin * a);
    }
}

/// The regressions of each target on every prefix of the regressors, without the dependent ones.
pub(crate) struct Regression {
    r: Matrix,
    regressor_count: usize,
    /// `pivots[k]` is the regressor whose diagonal entry is in row `k`.
    pivots: Vec<usize>,
    pub row_count: usize,
}

impl Regression {
    /// The rank of the first `prefix` regressors.
    pub fn count_independent(&self, prefix: usize) -> usize {
        self.pivots.partition_point(|&j| j < prefix)
    }

    pub fn is_independent(&self, regressor: usize) -> bool {
        self.pivots.binary_search(&regressor).is_ok()
    }

    /// The coefficients of `target` on all regressors; zero for a dependent one.
    pub fn compute_coefficients(&self, target: usize) -> Vec<f64> {
        self.solve_upper(self.r.col(self.regressor_count + target)[..self.pivots.len()].to_vec())
    }

    /// `R⁻¹ x`, with an entry for each regressor.
    pub fn solve_upper(&self, mut x: Vec<f64>) -> Vec<f64> {
        let mut solution = vec![0.0; self.regressor_count];
        for (k, &j) in self.pivots.iter().enumerate().rev() {
            solution[j] = x[k] / self.r[(k, j)];
            add_scaled(&mut x[..k], -solution[j], self.r.col(j));
        }
        solution
    }

    /// The residuals of `target` on the first `prefix` regressors, in an orthonormal basis.
    pub fn get_residuals(&self, target: usize, prefix: usize) -> &[f64] {
        &self.r.col(self.regressor_count + target)[self.count_independent(prefix)..]
    }

    /// The unbiased estimate of the variance of those residuals.
    pub fn estimate_variance(&self, target: usize, prefix: usize) -> f64 {
        let degrees_of_freedom = self.row_count.saturating_sub(self.count_independent(prefix));
        norm(self.get_residuals(target, prefix)).powi(2) / degrees_of_freedom as f64
    }

    /// `‖R⁻ᵀw‖`: the standard error of `weightsᵀ · coefficients` under noise of variance 1.
    pub fn compute_standard_error(&self, weights: &[f64]) -> f64 {
        let mut solved = Vec::with_capacity(self.pivots.len());
        for (k, &j) in self.pivots.iter().enumerate() {
            solved.push((weights[j] - dot(&solved, self.r.col(j))) / self.r[(k, j)]);
        }
        norm(&solved)
    }
}
