//! Hewer's iteration in double-double arithmetic (about 32 digits), on naive matrices.

use std::ops::{Add, Mul};

use lqr_core::{Cost, Matrix, Plant};

/// The unevaluated sum of two `f64` (Dekker, "A floating-point technique for extending the available
/// precision").
#[derive(Clone, Copy)]
struct Double(f64, f64);

fn add_exactly(a: f64, b: f64) -> Double {
    let (sum, b_part) = (a + b, (a + b) - a);
    Double(sum, (a - (sum - b_part)) + (b - b_part))
}

impl Add for Double {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let high = add_exactly(self.0, other.0);
        add_exactly(high.0, high.1 + (self.1 + other.1))
    }
}

impl Mul for Double {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        add_exactly(high, self.0.mul_add(other.0, -high) + (self.0 * other.1 + self.1 * other.0))
    }
}

type Rows = Vec<Vec<Double>>;

fn build(rows: usize, cols: usize, entry: impl Fn(usize, usize) -> Double) -> Rows {
    (0..rows).map(|i| (0..cols).map(|j| entry(i, j)).collect()).collect()
}

fn widen(matrix: &Matrix) -> Rows {
    build(matrix.rows(), matrix.cols(), |i, j| Double(matrix[(i, j)], 0.0))
}

fn narrow(a: &Rows) -> Matrix {
    Matrix::from_fn(a.len(), a[0].len(), |i, j| a[i][j].0)
}

fn transpose(a: &Rows) -> Rows {
    build(a[0].len(), a.len(), |i, j| a[j][i])
}

fn multiply(a: &Rows, b: &Rows) -> Rows {
    let entry =
        |i: usize, j: usize| (0..b.len()).fold(Double(0.0, 0.0), |sum, k| sum + a[i][k] * b[k][j]);
    build(a.len(), b[0].len(), entry)
}

/// `a + factor · b`.
fn add(a: &Rows, factor: f64, b: &Rows) -> Rows {
    build(a.len(), a[0].len(), |i, j| a[i][j] + Double(factor, 0.0) * b[i][j])
}

/// `H⁻¹X` for a positive definite `H`, by Gauss-Jordan elimination.
fn solve(mut h: Rows, mut x: Rows) -> Rows {
    for k in 0..h.len() {
        let guess = Double(1.0 / h[k][k].0, 0.0);
        let reciprocal = guess * (Double(2.0, 0.0) + Double(-guess.0, 0.0) * h[k][k]);
        for i in (0..h.len()).filter(|&i| i != k).chain([k]) {
            let factor = Double(-1.0, 0.0) * h[i][k] * reciprocal;
            for rows in [&mut h, &mut x] {
                for j in 0..rows[0].len() {
                    rows[i][j] = if i == k {
                        rows[k][j] * reciprocal
                    } else {
                        rows[i][j] + factor * rows[k][j]
                    };
                }
            }
        }
    }
    x
}

/// `P` and `K` after a few steps from `gain`. Panics unless `gain` stabilizes the plant.
pub fn refine(plant: &Plant, cost: &Cost, gain: &Matrix) -> (Matrix, Matrix) {
    let [a, b, q, r, s] = [plant.a(), plant.b(), cost.q(), cost.r(), cost.s()].map(widen);
    let (mut k, mut p) = (widen(gain), q.clone());
    for _ in 0..3 {
        let (mut power, cross) = (add(&a, -1.0, &multiply(&b, &k)), multiply(&s, &k));
        p = add(&q, 1.0, &multiply(&transpose(&k), &multiply(&r, &k)));
        p = add(&add(&p, -1.0, &cross), -1.0, &transpose(&cross));
        for doublings in 0.. {
            let norm = narrow(&power).norm();
            assert!(doublings < 60 && norm.is_finite(), "the gain does not stabilize the plant");
            if norm < 1e-40 {
                break;
            }
            p = add(&p, 1.0, &multiply(&transpose(&power), &multiply(&p, &power)));
            power = multiply(&power, &power);
        }
        let b_t_p = multiply(&transpose(&b), &p);
        k = solve(
            add(&r, 1.0, &multiply(&b_t_p, &b)),
            add(&transpose(&s), 1.0, &multiply(&b_t_p, &a)),
        );
    }
    (narrow(&p), narrow(&k))
}
