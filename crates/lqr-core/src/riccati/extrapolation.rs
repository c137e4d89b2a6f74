//! Polynomial extrapolation of past solutions, as the starting point of the next solve.

use crate::Matrix;

const MAX_ORDER: usize = 4;

/// Newton's backward-difference formula `P₊ ≈ P + ∇P + ∇²P + …`, to the order at which the differences
/// stop falling. For a model that drifts smoothly, each order gains a factor of the drift per step;
/// for one that changes at random, the order is zero.
#[derive(Debug, Clone)]
pub(super) struct Predictor {
    /// `(−1)ʲ ∇ʲP`, of which the first `count` are valid.
    differences: [Matrix; MAX_ORDER + 2],
    count: usize,
    prediction: Matrix,
}

impl Predictor {
    pub fn new(size: usize) -> Self {
        let zeros = Matrix::zeros(size, size);
        Self { differences: std::array::from_fn(|_| zeros.clone()), count: 0, prediction: zeros }
    }

    /// The prediction of the solution that follows the recorded ones.
    pub fn prediction(&self) -> &Matrix {
        &self.prediction
    }

    pub fn record(&mut self, p: &Matrix) {
        let Self { differences, count, prediction: carry } = self;
        carry.copy_from(p);
        let (mut order, mut previous_norm) = (0, 0.0);
        for j in 0..differences.len().min(*count + 1) {
            std::mem::swap(carry, &mut differences[j]);
            *count = (*count).max(j + 1);
            let norm = (0..p.rows()).map(|i| differences[j][(i, i)].powi(2)).sum::<f64>();
            // `∇ʲP` is the error that order `j − 1` made in predicting `p`.
            if j >= 2 && norm >= 0.25 * previous_norm {
                *count = j + 1;
                break;
            }
            (order, previous_norm) = (j.saturating_sub(1), norm);
            carry.add_scaled(-1.0, &differences[j]);
        }
        carry.copy_from(p);
        for j in 1..=order {
            carry.add_scaled(if j % 2 == 0 { 1.0 } else { -1.0 }, &differences[j]);
        }
    }
}
