//! Predicts a measured disturbance from its own past.

const ORDER: usize = 6;

/// `Δd[t+1] = Σ aₖ Δd[t−k] + e`, fitted by least squares with exponential forgetting.
#[derive(Debug, Clone, Default)]
pub(super) struct Autoregression {
    /// Newest first.
    moves: [f64; ORDER],
    /// The normal equations, with the right side in the last column.
    sums: [[f64; ORDER + 1]; ORDER],
    sample_count: f64,
    coefficients: [f64; ORDER],
}

impl Autoregression {
    /// Takes a move, and refines the coefficients by one Gauss-Seidel sweep.
    pub fn push_move(&mut self, value: f64, forgetting_factor: f64) {
        self.sample_count = forgetting_factor * self.sample_count + 1.0;
        for (i, sums) in self.sums.iter_mut().enumerate() {
            for (sum, other) in sums.iter_mut().zip(self.moves.into_iter().chain([value])) {
                *sum = forgetting_factor * *sum + self.moves[i] * other;
            }
        }
        // The prior is worth `ORDER` samples, with the scale of the moves that were to be predicted.
        let ridge = self.sums[0][0].max(value * value) * ORDER as f64 / self.sample_count + 1e-200;
        for (i, sums) in self.sums.iter().enumerate() {
            self.coefficients[i] = 0.0;
            let known = lqr_core::vector::dot(&sums[..ORDER], &self.coefficients);
            self.coefficients[i] = (sums[ORDER] - known) / (sums[i] + ridge);
        }
        self.moves.rotate_right(1);
        self.moves[0] = value;
    }

    /// Writes the expected change after `k + 1` samples. No predicted move exceeds the largest recent one.
    pub fn predict_changes(&self, changes: &mut [f64]) {
        let (mut moves, mut total) = (self.moves, 0.0);
        let limit = super::planner::find_peak(&moves).abs();
        for change in changes {
            let next = lqr_core::vector::dot(&moves, &self.coefficients).clamp(-limit, limit);
            moves.rotate_right(1);
            (moves[0], total) = (next, total + next);
            *change = total;
        }
    }
}
