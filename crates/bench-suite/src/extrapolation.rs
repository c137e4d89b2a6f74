//! Skips steps of the Riccati recursion on a plant that drifts slowly.
//!
//! Once the recursion's transient has decayed, `(K, H, P)` is a smooth function `v` of the step.
//! Newton's formula then gives `v(t − h) = v − hΔv + h(h + 1)Δ²v/2`, with an error of
//! `(h + 1)³Δ³v/6`. That error is a new transient, which the next exact steps remove.

use lqr_core::{Lqr, Matrix, vector};

/// The bound on the error of one extrapolation, relative to the norm of each of `K`, `H` and `P`.
const RELATIVE_TOLERANCE: f64 = 1e-6;
/// Exact steps continue while each reduces `‖Δ³v‖²` below this fraction of its previous value.
const TRANSIENT_DECAY_RATIO: f64 = 0.9;

pub(crate) struct Extrapolator {
    /// The forward differences of `v` at the last step pushed, of orders 0 to 3.
    differences: [Vec<f64>; 4],
    /// The offsets of `K`, `H` and `P` in `v`, and its length.
    offsets: [usize; 4],
    sample_count: usize,
    previous_squared_error: f64,
    cost_to_go: Matrix,
}

impl Extrapolator {
    pub fn new(n: usize, m: usize) -> Self {
        let offsets = [0, m * n, m * (n + m), m * (n + m) + n * n];
        Self {
            differences: std::array::from_fn(|_| vec![0.0; offsets[3]]),
            offsets,
            sample_count: 0,
            previous_squared_error: f64::INFINITY,
            cost_to_go: Matrix::zeros(n, n),
        }
    }

    /// Discards the samples.
    pub fn clear(&mut self) {
        (self.sample_count, self.previous_squared_error) = (0, f64::INFINITY);
    }

    /// Takes the next earlier step's solution. Returns how many steps before it can be skipped.
    pub fn push(&mut self, lqr: &Lqr, max_steps: u64) -> u64 {
        let [value, first, second, third] = &mut self.differences;
        let mut index = 0;
        for matrix in [lqr.gain(), lqr.input_hessian(), lqr.cost_to_go()] {
            for j in 0..matrix.cols() {
                for &entry in matrix.col(j) {
                    let first_difference = std::mem::replace(&mut value[index], entry) - entry;
                    let second_difference = first[index] - first_difference;
                    third[index] = second[index] - second_difference;
                    (first[index], second[index]) = (first_difference, second_difference);
                    index += 1;
                }
            }
        }
        self.sample_count += 1;
        if self.sample_count < 4 {
            return 0;
        }
        let squared_errors = self.offsets.windows(2).map(|ends| {
            let (third, value) = (&third[ends[0]..ends[1]], &value[ends[0]..ends[1]]);
            vector::dot(third, third) / (vector::dot(value, value) + f64::MIN_POSITIVE)
        });
        // Rounding hides a smaller difference, which a long extrapolation would magnify.
        let squared_error = squared_errors.fold(f64::EPSILON.powi(2), f64::max);
        let previous = std::mem::replace(&mut self.previous_squared_error, squared_error);
        if squared_error < TRANSIENT_DECAY_RATIO * previous {
            return 0;
        }
        let steps = (6.0 * RELATIVE_TOLERANCE / squared_error.max(previous).sqrt()).cbrt() - 1.0;
        (steps as u64).min(max_steps)
    }

    /// Appends `(K, H)` and its two differences `steps` steps earlier to `coefficients`, and
    /// returns `P` there.
    pub fn extrapolate(&mut self, steps: u64, coefficients: &mut Vec<f64>) -> &Matrix {
        let ([value, first, second, _], h) = (&mut self.differences, steps as f64);
        vector::add_scaled(value, -h, first);
        vector::add_scaled(value, h * (h + 1.0) / 2.0, second);
        vector::add_scaled(first, -h, second);
        let (start, n) = (self.offsets[2], self.cost_to_go.rows());
        self.cost_to_go.set_from_fn(|i, j| value[start + j * n + i]);
        self.differences[..3].iter().for_each(|term| coefficients.extend(&term[..start]));
        self.clear();
        &self.cost_to_go
    }
}
