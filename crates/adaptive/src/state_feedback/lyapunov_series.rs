//! Truncated solutions of Lyapunov equations, by doubling. They exist for an unstable matrix too.

use lqr_core::Matrix;

/// A series has `2^MAX_DOUBLINGS` terms, or fewer if they decay to `DECAY_TOLERANCE`.
const MAX_DOUBLINGS: usize = 9;
const DECAY_TOLERANCE: f64 = 0.02;
/// Growth during the first `2^TRANSIENT_DOUBLINGS` steps may be that of a stable, non-normal matrix.
const TRANSIENT_DOUBLINGS: usize = 4;

#[derive(Debug, Clone)]
pub(super) struct LyapunovSeries {
    /// `F`, `F²`, `F⁴`, .., of which the first `count` are used.
    powers: Vec<Matrix>,
    count: usize,
    product: Matrix,
}

impl LyapunovSeries {
    pub fn new(size: usize) -> Self {
        let product = Matrix::zeros(size, size);
        Self { powers: vec![product.clone(); MAX_DOUBLINGS], count: 0, product }
    }

    /// Loads `F = matrix`. A power is measured by `Σ LᵢᵢFᵢⱼ²Rⱼⱼ` for `[L, R] = weights`, which has no
    /// units. The series ends before a power that exceeds `max_growth` times the previous one.
    pub fn load_matrix(&mut self, matrix: &Matrix, weights: [&Matrix; 2], max_growth: f64) {
        let ([left, right], n) = (weights, matrix.rows());
        let tolerance = DECAY_TOLERANCE * (0..n).map(|i| left[(i, i)] * right[(i, i)]).sum::<f64>();
        self.powers[0].copy_from(matrix);
        self.count = 1;
        let mut previous_size = f64::INFINITY;
        while self.count < MAX_DOUBLINGS {
            let (used, unused) = self.powers.split_at_mut(self.count);
            let (last, power) = (&used[self.count - 1], &mut unused[0]);
            power.set_product(last, last);
            let compute_column_size = |j| {
                let squares = power.col(j).iter().enumerate().map(|(i, x)| left[(i, i)] * x * x);
                right[(j, j)] * squares.sum::<f64>()
            };
            let size: f64 = (0..n).map(compute_column_size).sum();
            let is_growing = self.count >= TRANSIENT_DOUBLINGS && size > max_growth * previous_size;
            if size < tolerance || is_growing {
                break;
            }
            (self.count, previous_size) = (self.count + 1, size);
        }
    }

    /// Replaces `X = sum` by `Σₖ FᵏX(Fᵏ)ᵀ`.
    pub fn accumulate(&mut self, sum: &mut Matrix) {
        for power in &self.powers[..self.count] {
            self.product.set_product(power, &*sum);
            sum.add_product(1.0, &self.product, power.t());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_approximates_the_lyapunov_solution() {
        let (matrix, noise) = (Matrix::from([[0.95, 2.0], [0.0, 0.8]]), Matrix::identity(2));
        let (mut series, mut sum) = (LyapunovSeries::new(2), noise.clone());
        series.load_matrix(&matrix, [&noise, &noise], f64::INFINITY);
        series.accumulate(&mut sum);
        let expected = lqr_core::solve_lyapunov(&matrix, &noise).unwrap();
        assert!(sum.distance(&expected) < DECAY_TOLERANCE * expected.norm(), "{sum:?}");
    }
}
